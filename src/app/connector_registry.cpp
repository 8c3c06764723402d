#include "app/connector_registry.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "app/environment.h"
#include "common/strings.h"

namespace tailrace::app {
namespace {

ConnectorDescriptor DescribeOdbcConnector(const std::string& name, const char* title) {
  return {.name = name,
          .title = title,
          .kind = ConnectorKind::kServer,
          .schemes = {name + "://"},
          .has_secret_query = true};
}

std::vector<ConnectorDescriptor>& GetRegistry() {
  using enum ConnectorKind;
  static std::vector<ConnectorDescriptor> connectors{
      {.name = "postgres",
       .title = "PostgreSQL",
       .kind = kServer,
       .schemes = {"postgres://"},
       .scheme_aliases = {"postgresql://"},
       .has_change_log = true,
       .retains_wal = true},
      {.name = "mysql",
       .title = "MySQL",
       .kind = kServer,
       .schemes = {"mysql://"},
       .scheme_aliases = {"mariadb://"},
       .has_change_log = true},
      DescribeOdbcConnector("sqlserver", "SQL Server"),
      DescribeOdbcConnector("oracle", "Oracle"),
      DescribeOdbcConnector("db2i", "Db2 for i"),
      DescribeOdbcConnector("teradata", "Teradata"),
      {.name = "duckdb",
       .title = "DuckDB",
       .kind = kFile,
       .path_suffixes = {".duckdb"},
       .locks_file = true},
      {.name = "sqlite",
       .title = "SQLite",
       .kind = kFile,
       .path_suffixes = {".sqlite", ".sqlite3", ".db"}},
      {.name = "lake",
       .title = "a lake",
       .kind = kLake,
       .schemes = {"s3://", "gs://", "abfss://"},
       .path_suffixes = {"/"},
       .has_change_log = true},
      {.name = "kafka",
       .title = "Kafka",
       .kind = kBroker,
       .schemes = {"kafka://"},
       .has_secret_query = true},
      {"snowflake", "Snowflake", kWarehouse, {"snowflake://"}},
      {"bigquery", "BigQuery", kWarehouse, {"bigquery://"}},
      {"databricks", "Databricks", kWarehouse, {"databricks://"}},
  };
  return connectors;
}

[[noreturn]] void ThrowModuleError(const ConnectorDescriptor& connector, std::string_view reason) {
  throw Error(ErrorKind::kFatal,
              {.message = fmt::format("cannot load the {} module: {}", connector.name, reason),
               .hint = "install a tailrace package, or run `./dev build` in the source tree; both "
                       "provide every module, in lib/tailrace beside the program's bin directory",
               .code = ErrorCode::kMissingModule});
}

// If the executable has been copied to /tmp/bin, for example, anyone can create /tmp/lib/tailrace.
// Returns false if `path` is writable by users who cannot write to the executable.
bool IsTrustedPath(const std::filesystem::path& path) {
  struct stat program{};
  struct stat entry{};
  if (lstat(path.c_str(), &entry) != 0) return errno == ENOENT;  // dlopen() reports that.
  if (stat("/proc/self/exe", &program) != 0) return false;
  const bool has_trusted_owner =
      entry.st_uid == 0 || entry.st_uid == geteuid() || entry.st_uid == program.st_uid;
  return has_trusted_owner &&
         (S_ISLNK(entry.st_mode) || (entry.st_mode & ~program.st_mode & S_IWOTH) == 0);
}

const ConnectorModule* OpenModule(const ConnectorDescriptor& connector) {
  const std::filesystem::path path =
      GetInstallPrefix() / fmt::format("lib/tailrace/libtailrace_{}.so", connector.name);
  // A relative path would load code from the working directory.
  if (path.is_relative()) ThrowModuleError(connector, "/proc/self/exe cannot be read");
  for (const std::filesystem::path& entry :
       {path.parent_path().parent_path(), path.parent_path(), path}) {
    if (!IsTrustedPath(entry))
      ThrowModuleError(connector, fmt::format("other users can write to {}", entry.string()));
  }
  // The drivers and plug-ins that a client library loads may need that library's symbols.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) ThrowModuleError(connector, dlerror());
  const auto* loaded = static_cast<const ConnectorModule*>(
      dlsym(library, fmt::format("tailrace_{}_module", connector.name).c_str()));
  if (loaded == nullptr) ThrowModuleError(connector, dlerror());
  if (std::string_view(loaded->version) != GetVersion()) {
    ThrowModuleError(connector, fmt::format("{} has version {}, but the program has version {}",
                                            path.string(), loaded->version, GetVersion()));
  }
  return loaded;
}

}  // namespace

std::span<const ConnectorDescriptor> ListConnectors() { return GetRegistry(); }

void RegisterConnector(ConnectorDescriptor connector) {
  GetRegistry().push_back(std::move(connector));
}

const ConnectorDescriptor* FindConnector(const std::string& endpoint) {
  const std::string path = endpoint.contains("://") ? "" : Lowercase(endpoint);
  const auto is_scheme = [&](const std::string& scheme) { return endpoint.starts_with(scheme); };
  const auto is_suffix = [&](const std::string& suffix) { return path.ends_with(suffix); };
  for (const ConnectorDescriptor& connector : ListConnectors()) {
    if (std::ranges::any_of(connector.schemes, is_scheme) ||
        std::ranges::any_of(connector.scheme_aliases, is_scheme) ||
        std::ranges::any_of(connector.path_suffixes, is_suffix))
      return &connector;
  }
  return nullptr;
}

const ConnectorModule& LoadModule(const ConnectorDescriptor& connector) {
  if (connector.linked_module != nullptr) return *connector.linked_module;
  static std::mutex mutex;
  static std::map<std::string, const ConnectorModule*> modules;
  const std::scoped_lock lock(mutex);
  const ConnectorModule*& loaded = modules[connector.name];
  if (loaded == nullptr) loaded = OpenModule(connector);
  return *loaded;
}

}  // namespace tailrace::app
