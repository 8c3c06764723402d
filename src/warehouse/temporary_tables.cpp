#include "warehouse/temporary_tables.h"

#include <fmt/format.h>

#include "common/bytes.h"
#include "common/random_id.h"

namespace tailrace::warehouse {
namespace {

constexpr size_t kHashDigits = 12;

std::string FormatShortHash(const std::string& text) {
  return fmt::format("{:016x}", StableHash(text)).substr(0, kHashDigits);
}

}  // namespace

// Several targets may share a bucket or a volume.
TemporaryTables::TemporaryTables(Warehouse& warehouse, std::string schema,
                                 const std::string& pipeline)
    : warehouse_(warehouse),
      schema_(std::move(schema)),
      prefix_(fmt::format("_tailrace_stage_{}_",
                          FormatShortHash(Join({warehouse.info().instance, schema_, pipeline})))),
      run_id_(GenerateRandomId().substr(0, kHashDigits)),
      for_copy_(IsCopyRecord(pipeline)) {}

TableName TemporaryTables::AllocateName(const TableName& target) {
  if (!run_lock_) {
    warehouse_.EnsureSchema(schema_);
    run_lock_ = io::LockRun(run_id_);
  }
  const std::string prefix = prefix_ + FormatShortHash(target.ToString());
  // A copy has no head row to fence with. A dead copy's commit fails once its staging tables are
  // dropped.
  if (for_copy_ && !cleaned_prefixes_.contains(prefix)) RemoveOrphansWithPrefix(prefix);
  return *names_.insert({schema_, fmt::format("{}_{}_{}", prefix, run_id_, ++count_)}).first;
}

void TemporaryTables::Drop(const TableName& name) {
  warehouse_.DropTemporaryTable(name);
  names_.erase(name);
}

void TemporaryTables::DropAll() {
  for (const TableName& name : std::exchange(names_, {})) warehouse_.DropTemporaryTable(name);
}

void TemporaryTables::RemoveOrphans() {
  if (!for_copy_ && !cleaned_prefixes_.contains(prefix_)) RemoveOrphansWithPrefix(prefix_);
}

void TemporaryTables::RemoveOrphansWithPrefix(const std::string& prefix) {
  const auto is_orphan = [&](const std::string& name) {
    const size_t run_id_offset = prefix_.size() + kHashDigits + 1;
    return name.starts_with(prefix) && name.size() > run_id_offset &&
           io::LockRun(name.substr(run_id_offset, kHashDigits)) != nullptr;
  };
  for (const std::string& name : warehouse_.ListTables(schema_)) {
    if (is_orphan(name)) warehouse_.DropTemporaryTable({schema_, name});
  }
  warehouse_.RemoveFiles(is_orphan);
  cleaned_prefixes_.insert(prefix);
}

}  // namespace tailrace::warehouse
