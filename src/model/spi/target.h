#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/error.h"
#include "model/change/batch.h"
#include "model/spi/lock_service.h"
#include "model/spi/metadata_stores.h"
#include "model/spi/table_mapping.h"
#include "model/spi/target_extensions.h"
#include "model/spi/target_info.h"
#include "model/state/state_repository.h"
#include "model/state/write_stats.h"

namespace tailrace {

struct TargetTableInspection {
  bool exists = false;
  bool has_rows = false;
  // The table has the columns and keys that Prepare() would create.
  bool matches_created_schema = false;
  bool rejects_nulls = false;  // A column that is nullable at the source is NOT NULL.
  bool has_target_only_columns = false;
  std::string owner;              // Another pipeline that writes to the table.
  Diagnostics diagnostics;        // Why the table cannot be written.
  Diagnostics schema_mismatches;  // Errors that LoadMode::kRebuild would resolve.
  Diagnostics alter_errors;       // Why the mapping's schema change cannot be applied.
  // Indexes, views and other objects that LoadMode::kRebuild would drop.
  bool has_dependent_objects = false;
  bool has_sequences = false;
  bool needs_metadata_columns = false;  // Prepare() would add metadata columns.
  std::vector<std::string> primary_key;
  // Of an existing table, by TargetInfo::NormalizeColumnName().
  std::map<std::string, Type> column_types;
  std::vector<ForeignKey> foreign_keys;  // Outgoing and incoming.
  std::optional<TablePlan> plan;         // nullopt if there are schema mismatches.
  std::vector<std::string> sql;          // The statements that would be run, for display.
  // The table's generated columns, or those that it would be created with. By
  // TargetInfo::NormalizeColumnName().
  std::set<std::string> generated_columns;
};

// The interface that a target connector implements. An instance serves one pipeline and one thread,
// and is discarded after any Error other than a row error. A transaction starts with Begin(),
// includes the writes to rejects() and queues(), and ends with Abort() or a commit by state().
class Target : protected StateBackend {
 public:
  [[nodiscard]] virtual const TargetInfo& info() const = 0;
  StateRepository& state() { return state_repository_; }
  virtual RejectStore& rejects() = 0;
  virtual QueueStore& queues() = 0;
  virtual LockService& locks() = 0;
  virtual TargetExtensions extensions() = 0;

  // Returns one result per mapping. Has no side effects.
  virtual std::vector<TargetTableInspection> Inspect(std::span<const TableMapping> mappings) = 0;

  virtual void Begin() = 0;
  // Prepares the mapping's target table for a load. Call it for referencing tables first. Returns
  // whether it created the table.
  virtual bool Prepare(const TableMapping& mapping, LoadMode load_mode) = 0;
  // Applies the mapping's schema change. If the change `reloads`, steps that can be postponed are
  // left to Prepare().
  virtual void Alter(const TableMapping& mapping) = 0;
  // Drops the shadow table and the queue of an abandoned load.
  virtual void DropAbandonedLoad(const TableState& table) = 0;
  // Writes `batch` and returns the statistics for each mapping. `mappings` must include all tables
  // of each foreign key group.
  virtual std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                        const WriteOptions& options) = 0;
  // Performs the writes that this transaction's loads deferred. Returns their statistics by
  // TableSchema::id.
  virtual std::map<std::string, WriteStats> FlushDeferredWrites() = 0;

  // Sets a savepoint, replacing the previous one. Returns false if savepoints are not supported.
  virtual bool SetSavepoint() = 0;
  virtual void RollbackToSavepoint() = 0;
  virtual void Abort() = 0;
  virtual void RestartTransaction() {
    Abort();
    Begin();
  }

  // Cleans up at the end of a run.
  virtual void Close() = 0;

 private:
  StateRepository state_repository_{*this};
};

}  // namespace tailrace
