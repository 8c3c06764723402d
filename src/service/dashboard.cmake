# Writes the source of GetDashboardFiles(), and adds it to the service.
set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

file(GLOB files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/dashboard/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(entries "")
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  cmake_path(GET file EXTENSION LAST_ONLY extension)
  file(READ ${file} text)
  string(APPEND entries "      {\"${name}\", \"${type${extension}}\", R\"file(${text})file\"},\n")
endforeach()

set(source ${CMAKE_CURRENT_BINARY_DIR}/dashboard.cpp)
file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "service/dashboard.h"

std::span<const tailrace::service::DashboardFile> tailrace::service::GetDashboardFiles() {
  static constexpr DashboardFile kFiles[] = {
@entries@  };
  return kFiles;
}
]])
target_sources(tailrace_service PRIVATE ${source})
set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
