#include "odbc/global_temporary_tables.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "common/bytes.h"
#include "common/random_id.h"

namespace tailrace::odbc {
namespace {

constexpr size_t kRunIdLength = 12;

// Includes the host name for a copy: copies take no pipeline lock, so one with the same name may be
// running on another machine.
std::string MakeOwnerId(const std::string& pipeline) {
  std::array<char, 256> host{};
  if (IsCopyRecord(pipeline)) gethostname(host.data(), host.size() - 1);
  return fmt::format("{:016x}", StableHash(pipeline + host.data()));
}

}  // namespace

GlobalTemporaryTables::GlobalTemporaryTables(Catalog& catalog, Dialect& dialect,
                                             const std::string& schema, const std::string& pipeline)
    : catalog_(catalog),
      dialect_(dialect),
      prefix_{dialect.ToCatalogName(schema),
              dialect.ToCatalogName("_tailrace_stage_" + MakeOwnerId(pipeline) + "_")},
      run_id_(GenerateRandomId().substr(0, kRunIdLength)),
      run_lock_(dialect.options().has_global_temporary_tables ? io::LockRun(run_id_) : nullptr) {
  dialect.SetTemporaryPrefix({schema, prefix_.table + run_id_});
}

void GlobalTemporaryTables::RecordCreation(const std::string& sql) {
  if (sql.contains(dialect_.ToCatalogName(prefix_.table + run_id_))) executed_ddl_.insert(sql);
}

std::vector<std::string> GlobalTemporaryTables::BuildOrphanDrops() {
  std::vector<std::string> drops;
  for (const TableName& name : catalog_.FindTablesByPrefix(prefix_)) {
    if (io::LockRun(Lowercase(name.table.substr(prefix_.table.size(), kRunIdLength))) != nullptr)
      drops.push_back(BuildDropStatement(name));
  }
  return drops;
}

std::vector<std::string> GlobalTemporaryTables::BuildSessionDrops() {
  if (std::exchange(executed_ddl_, {}).empty()) return {};
  std::vector<std::string> drops;
  for (const TableName& name : catalog_.FindTablesByPrefix(
           {prefix_.schema, dialect_.ToCatalogName(prefix_.table + run_id_)}))
    drops.push_back(BuildDropStatement(name));
  return drops;
}

std::string GlobalTemporaryTables::BuildDropStatement(const TableName& name) const {
  return "DROP TABLE " + dialect_.QuoteTable(name) + dialect_.options().drop_temporary_suffix;
}

}  // namespace tailrace::odbc
