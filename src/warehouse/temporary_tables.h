#pragma once

#include <memory>
#include <set>
#include <string>

#include "io/lock_file.h"
#include "warehouse/warehouse.h"

namespace tailrace::warehouse {

// The temporary tables of one connection. Their names are unique, so a load that a dead process
// left running cannot corrupt them.
class TemporaryTables {
 public:
  TemporaryTables(Warehouse& warehouse, std::string schema, const std::string& pipeline);

  // Returns a new table name for work on the table `target`.
  TableName AllocateName(const TableName& target);
  void Drop(const TableName& name);
  void DropAll();

  // Removes the tables and files of earlier connections. Call after a pipeline's commit, which
  // fences their commits. A copy instead does this per target table, in its first AllocateName().
  void RemoveOrphans();

 private:
  void RemoveOrphansWithPrefix(const std::string& prefix);
  Warehouse& warehouse_;
  const std::string schema_;
  const std::string prefix_;
  const std::string run_id_;
  const bool for_copy_;
  std::unique_ptr<io::LockFile> run_lock_;
  int count_ = 0;
  std::set<TableName> names_;
  std::set<std::string> cleaned_prefixes_;
};

}  // namespace tailrace::warehouse
