# Each directory is a library that sees the headers of only the libraries that it USES, directly or
# indirectly, so that a dependency against the layering does not compile.
#
# The executable contains every static layer. A SHARED layer is a connector's module, or a library
# that modules use. It is loaded on demand, and resolves the static layers' symbols in the
# executable, so that there is one copy of every type and variable.
function(tailrace_layer directory)
  cmake_parse_arguments(PARSE_ARGV 1 layer "SHARED" "" "USES;LIBRARIES")
  cmake_path(GET directory FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM layer_USES PREPEND tailrace_)
  if(layer_SHARED)
    add_library(tailrace_${name} SHARED ${sources})
    set_property(GLOBAL APPEND PROPERTY TAILRACE_SHARED_LAYERS tailrace_${name})
    set_target_properties(tailrace_${name} PROPERTIES INSTALL_RPATH $ORIGIN
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tailrace)
    target_compile_definitions(tailrace_${name} PUBLIC TAILRACE_VERSION="${PROJECT_VERSION}")
    # Calls within the library remain direct, and can be inlined.
    target_compile_options(tailrace_${name} PRIVATE -fno-semantic-interposition)
    target_link_options(tailrace_${name} PRIVATE LINKER:-Bsymbolic-functions)
    list(APPEND layer_LIBRARIES ${common_libraries} ${model_libraries})
  else()
    add_library(tailrace_${name} STATIC ${sources})
    set_property(GLOBAL APPEND PROPERTY TAILRACE_STATIC_LAYERS tailrace_${name})
  endif()

  set(view ${CMAKE_CURRENT_BINARY_DIR}/include/${name})
  cmake_path(GET directory PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${directory} ${view}/${directory} SYMBOLIC)
  target_include_directories(tailrace_${name} PUBLIC ${view})

  foreach(used IN LISTS layer_USES)
    get_target_property(type ${used} TYPE)
    if(layer_SHARED AND type STREQUAL STATIC_LIBRARY)
      set(used $<COMPILE_ONLY:${used}>)
    endif()
    target_link_libraries(tailrace_${name} PUBLIC ${used})
  endforeach()
  target_link_libraries(tailrace_${name} PUBLIC ${layer_LIBRARIES})
endfunction()

set(common_libraries fmt::fmt absl::strings nlohmann_json::nlohmann_json Threads::Threads)
set(model_libraries absl::civil_time absl::flat_hash_map absl::flat_hash_set)
tailrace_layer(common LIBRARIES ${common_libraries})
target_link_libraries(tailrace_common PRIVATE simdjson::simdjson)
tailrace_layer(model USES common LIBRARIES ${model_libraries})
tailrace_layer(spill USES model)

# Connectors may use only these three parts of the engine.
tailrace_layer(engine/connector_support USES model)
tailrace_layer(engine/batch USES connector_support)
tailrace_layer(engine/planning USES connector_support)

tailrace_layer(engine/apply USES batch)
tailrace_layer(engine/reconcile USES batch)
tailrace_layer(engine/runtime USES apply reconcile)
tailrace_layer(engine/streaming USES runtime)
tailrace_layer(engine/initial_load USES streaming planning spill)
tailrace_layer(engine/sync USES initial_load)

tailrace_layer(copy USES initial_load spill LIBRARIES OpenSSL::Crypto)
tailrace_layer(verify USES copy sync)
target_include_directories(tailrace_verify SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
tailrace_layer(sql USES batch planning)
tailrace_layer(formats USES model)
target_link_libraries(tailrace_formats PRIVATE simdjson::simdjson OpenSSL::Crypto)
tailrace_layer(feed USES sync formats spill)
target_link_libraries(tailrace_feed PRIVATE absl::crc32c ZLIB::ZLIB)

tailrace_layer(io SHARED USES model LIBRARIES CURL::libcurl)
tailrace_layer(columnar SHARED USES spill LIBRARIES Arrow::arrow_shared Parquet::parquet_shared
                                                    AdbcDriverManager::adbc_driver_manager_shared)
# In a unity build, GCC warns about its private types as if they were declared in a header.
set_source_files_properties(columnar/adbc_session.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tailrace_layer(stores SHARED USES io)
target_link_libraries(tailrace_stores PRIVATE aws-cpp-sdk-core aws-cpp-sdk-s3 google-cloud-cpp::storage
                      Azure::azure-identity Azure::azure-storage-blobs OpenSSL::Crypto)
tailrace_layer(connectors/postgres SHARED USES sql LIBRARIES PostgreSQL::PostgreSQL)
tailrace_layer(connectors/mysql SHARED USES sql spill
               LIBRARIES ${MARIADB_LIBRARY} OpenSSL::SSL ZLIB::ZLIB zstd::libzstd_shared)
target_include_directories(tailrace_mysql SYSTEM PUBLIC ${MARIADB_INCLUDE_DIR})
tailrace_layer(connectors/duckdb SHARED USES sql columnar io)
tailrace_layer(connectors/sqlite SHARED USES sql io LIBRARIES SQLite3::SQLite3)
tailrace_layer(connectors/lake SHARED USES connector_support columnar stores LIBRARIES OpenSSL::Crypto)
tailrace_layer(connectors/kafka SHARED USES feed LIBRARIES ${RDKAFKA_LIBRARY})
tailrace_layer(warehouse SHARED USES sql columnar io)
tailrace_layer(connectors/snowflake SHARED USES warehouse)
tailrace_layer(connectors/bigquery SHARED USES warehouse stores)
target_link_libraries(tailrace_bigquery PRIVATE google-cloud-cpp::rest_internal)
tailrace_layer(connectors/databricks SHARED USES warehouse)
tailrace_layer(odbc SHARED USES sql io LIBRARIES ${ODBC_LIBRARY} ${ICONV_LIBRARY} ${CMAKE_DL_LIBS})
foreach(vendor sqlserver oracle db2i teradata)
  tailrace_layer(connectors/${vendor} SHARED USES odbc)
endforeach()

tailrace_layer(app USES verify feed LIBRARIES ${CMAKE_DL_LIBS})
tailrace_layer(service USES app LIBRARIES absl::time)
target_link_libraries(tailrace_service PRIVATE yaml-cpp::yaml-cpp prometheus-cpp::core OpenSSL::Crypto)
target_include_directories(tailrace_service SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
include(service/dashboard.cmake)
tailrace_layer(cli USES service LIBRARIES CLI11::CLI11)

set_source_files_properties(app/environment.cpp PROPERTIES
                            COMPILE_DEFINITIONS TAILRACE_VERSION="${PROJECT_VERSION}")

# What an executable links in order to load modules. It exports only tailrace's own symbols, so that
# its instances of standard templates do not replace those of the drivers.
get_property(static_layers GLOBAL PROPERTY TAILRACE_STATIC_LAYERS)
add_library(tailrace_core INTERFACE)
target_link_libraries(tailrace_core INTERFACE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${static_layers}>")
target_link_options(tailrace_core INTERFACE LINKER:--export-dynamic-symbol=*tailrace*)

get_property(shared_layers GLOBAL PROPERTY TAILRACE_SHARED_LAYERS)
add_custom_target(tailrace_modules)
add_dependencies(tailrace_modules ${shared_layers})

add_executable(tailrace cli/main.cpp)
target_link_libraries(tailrace PRIVATE tailrace_core)
# It links no module, so the loader must not search their directory.
set_target_properties(tailrace PROPERTIES INSTALL_RPATH "")
