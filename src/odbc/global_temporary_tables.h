#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "io/lock_file.h"
#include "odbc/catalog.h"

namespace tailrace::odbc {

// Tracks one session's global temporary tables, whose definitions persist until they are dropped.
class GlobalTemporaryTables {
 public:
  // `catalog` and `dialect` must outlive this object.
  GlobalTemporaryTables(Catalog& catalog, Dialect& dialect, const std::string& schema,
                        const std::string& pipeline);

  // Records the executed CREATE TABLE `sql`, if it created one of this session's temporary tables.
  void RecordCreation(const std::string& sql);
  [[nodiscard]] bool WasExecuted(const std::string& sql) const {
    return executed_ddl_.contains(sql);
  }

  // Returns DROP statements for the tables left by the pipeline's ended sessions.
  std::vector<std::string> BuildOrphanDrops();
  // Returns DROP statements for this session's tables, and clears the record of them.
  std::vector<std::string> BuildSessionDrops();

 private:
  [[nodiscard]] std::string BuildDropStatement(const TableName& name) const;

  Catalog& catalog_;
  const Dialect& dialect_;
  const TableName prefix_;  // The catalog name prefix of the pipeline's tables.
  const std::string run_id_;
  const std::unique_ptr<io::LockFile> run_lock_;
  std::set<std::string> executed_ddl_;
};

}  // namespace tailrace::odbc
