find_package(GTest CONFIG REQUIRED)

function(tailrace_test_executable name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE GTest::gtest_main)
  # Optimising the tests would cost more time than it saves.
  target_compile_options(${name} PRIVATE -O0)
endfunction()

# An object library, because nothing refers to the function that registers its vendors.
add_library(tailrace_test_vendors OBJECT conformance/target/odbc_vendors.cpp)
target_include_directories(tailrace_test_vendors PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tailrace_test_vendors PUBLIC tailrace_core tailrace_mysql tailrace_sqlserver
                      tailrace_oracle tailrace_db2i tailrace_teradata)
target_compile_options(tailrace_test_vendors PRIVATE -O0)

add_executable(tailrace_with_test_vendors ${PROJECT_SOURCE_DIR}/src/cli/main.cpp)
target_link_libraries(tailrace_with_test_vendors PRIVATE tailrace_test_vendors)

get_property(shared_layers GLOBAL PROPERTY TAILRACE_SHARED_LAYERS)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS conformance/target/*.cpp fuzz/*.cpp support/*.cpp unit/*.cpp)
list(FILTER sources EXCLUDE REGEX "/odbc_vendors\\.cpp$")
tailrace_test_executable(tailrace_tests ${sources})
target_link_libraries(tailrace_tests PRIVATE tailrace_test_vendors ${shared_layers})
set_source_files_properties(unit/model/state_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            TAILRACE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/data/state_formats")
set_source_files_properties(unit/fuzz_seeds_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            TAILRACE_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds")

# e2e/connectors/lake/test_object_stores.py runs this once for each store and fault.
tailrace_test_executable(tailrace_store_tests conformance/object_store/store_test.cpp)
target_link_libraries(tailrace_store_tests PRIVATE tailrace_core tailrace_stores)

# The subset that builds quickly, for the sanitizers in CI.
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
tailrace_test_executable(tailrace_engine_tests EXCLUDE_FROM_ALL ${support}
                         unit/engine/collapse_test.cpp unit/engine/key_sort_test.cpp
                         unit/engine/sync_test.cpp unit/spill/spill_test.cpp)
target_link_libraries(tailrace_engine_tests PRIVATE tailrace_sync tailrace_spill)
set_target_properties(tailrace_engine_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
