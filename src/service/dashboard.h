#pragma once

#include <span>
#include <string_view>

namespace tailrace::service {

struct DashboardFile {
  std::string_view name;
  const char* type;
  std::string_view text;
};

// Returns the files of dashboard/, which the build embeds in the executable.
std::span<const DashboardFile> GetDashboardFiles();

}  // namespace tailrace::service
