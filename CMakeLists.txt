cmake_minimum_required(VERSION 4.4)
project(tailrace VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "tailrace requires GCC 16, found ${CMAKE_CXX_COMPILER_VERSION}; run ./dev build")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The build directory has the layout of an installation. A separate build RPATH would be padded with
# an empty entry, which means the working directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/tailrace)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Every library that is loaded adds to the start-up time.
add_link_options(LINKER:--as-needed)

# Parsing the libraries' headers takes most of the time of a build, and of the linter.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 25)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Designated initializers leave fields out on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

find_package(absl CONFIG REQUIRED)
find_package(AdbcDriverManager CONFIG REQUIRED)
find_package(Arrow CONFIG REQUIRED)
find_package(AWSSDK CONFIG REQUIRED COMPONENTS s3)
find_package(azure-identity-cpp CONFIG REQUIRED)
find_package(azure-storage-blobs-cpp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(google_cloud_cpp_storage CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(PostgreSQL 17 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(SQLite3 3.39 REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(zstd CONFIG REQUIRED)
# Its CMake package would add TLS and compression, which are not used.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
find_path(MARIADB_INCLUDE_DIR mariadb_version.h PATH_SUFFIXES mariadb REQUIRED)
find_library(MARIADB_LIBRARY mariadb PATH_SUFFIXES mariadb REQUIRED)
find_library(ICONV_LIBRARY iconv REQUIRED)
find_library(ODBC_LIBRARY odbc REQUIRED)
find_library(RDKAFKA_LIBRARY rdkafka REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_subdirectory(src)
include(packages/install.cmake)

option(TAILRACE_TESTS "Build the C++ tests" ON)
if(TAILRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
