#include "common/freetds_config.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include "common/environment_variables.h"
#include "common/error.h"

namespace tailrace {
namespace {

constexpr const char* kVerifiedSection = "tailrace";
constexpr const char* kUnverifiedSection = "tailrace-unverified";

bool has_config_failed = false;

}  // namespace

void InstallFreeTdsConfig() {
  std::ostringstream user_config;
  user_config << std::ifstream(GetEnvironmentVariable({"FREETDSCONF"})).rdbuf();
  // A later setting replaces an earlier one, so the user's `ca file` replaces the default.
  const std::string config = fmt::format("[global]\nca file = system\n{}\n[{}]\n[{}]\nca file =\n",
                                         user_config.str(), kVerifiedSection, kUnverifiedSection);
  const int descriptor = memfd_create("freetds.conf", MFD_CLOEXEC);
  has_config_failed =
      descriptor < 0 ||
      std::cmp_not_equal(write(descriptor, config.data(), config.size()), config.size()) ||
      setenv("FREETDSCONF", fmt::format("/proc/self/fd/{}", descriptor).c_str(), 1) != 0;
}

std::string GetFreeTdsSection(bool verifies_certificate) {
  if (!verifies_certificate) return kUnverifiedSection;
  if (has_config_failed) {
    ThrowIfAnyError(
        {{.message = "FreeTDS cannot be configured to verify the server's certificate, since an "
                     "in-memory file cannot be created",
          .hint = "use Microsoft's ODBC driver, or add TrustServerCertificate=yes to the URL"}});
  }
  return kVerifiedSection;
}

}  // namespace tailrace
