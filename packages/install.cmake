# `cmake --install`: the program and its modules, which load their libraries from where they were
# built against them, the manual and the shells' completions.
install(TARGETS tailrace DESTINATION bin)
get_property(shared_layers GLOBAL PROPERTY TAILRACE_SHARED_LAYERS)
install(TARGETS ${shared_layers} DESTINATION lib/tailrace)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/tailrace)
install(DIRECTORY docs DESTINATION share/doc/tailrace)

set(shells bash zsh fish)
set(scripts bash-completion/completions/tailrace zsh/site-functions/_tailrace
            fish/vendor_completions.d/tailrace.fish)
foreach(shell script IN ZIP_LISTS shells scripts)
  set(file ${PROJECT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:tailrace>\" completion ${shell}
                                OUTPUT_FILE \"${file}\" COMMAND_ERROR_IS_FATAL ANY)")
  cmake_path(GET script PARENT_PATH directory)
  cmake_path(GET script FILENAME name)
  install(FILES ${file} DESTINATION share/${directory} RENAME ${name})
endforeach()
