#pragma once

#include <functional>
#include <map>
#include <string>

#include "warehouse/writer.h"

namespace tailrace::warehouse {

// Creates, alters and renames target tables. Warehouse DDL is not transactional, so it runs
// immediately.
class DdlExecutor {
 public:
  // `fence` is called before any change that another process's commit could depend on.
  DdlExecutor(Warehouse& warehouse, Writer& writer, std::function<void()> fence)
      : warehouse_(warehouse), writer_(writer), fence_(std::move(fence)) {}

  // These implement the corresponding Target methods.
  bool Prepare(const TableMapping& mapping, LoadMode load_mode);
  void SwapInShadowTable(const TableName& shadow, const TableName& name);
  void Drop(const TableName& name);

  // Makes the created tables permanent.
  void KeepCreatedTables() { created_.clear(); }
  // Drops the created tables that are still empty.
  void DropCreatedTables();

 private:
  void ApplySchemaChange(const TableMapping& mapping, sql::TargetTable& table,
                         TextRowImage& backfill_values);
  void ExecuteDdl(const std::string& sql);

  Warehouse& warehouse_;
  Writer& writer_;
  std::function<void()> fence_;
  std::map<TableName, bool> created_;  // True if the table did not exist before.
};

}  // namespace tailrace::warehouse
