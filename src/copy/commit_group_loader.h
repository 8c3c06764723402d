#pragma once

#include <optional>
#include <set>
#include <vector>

#include "copy/reconnecting_target.h"
#include "copy/result.h"
#include "engine/initial_load/table_loader.h"
#include "engine/runtime/shared_status.h"

namespace tailrace {

// State shared by all commit groups of one copy.
struct CopyRun {
  const TransferOptions& options;
  const CopyOptions& copy;
  const Context& context;
  SharedStatus& shared_status;
  ReconnectingTarget connection;
  CopyPlan plan;
  std::vector<TableResult> results;  // Indexed like `plan.tables`.
  std::set<TableName> cleared;       // Target tables whose clearing is committed.
  RunState run_state;
  int64_t commit_count = 0;
};

// One attempt at writing the tables of a commit group, in order.
class CommitGroupLoader final : private TableLoader {
 public:
  // If `commit_rows` is not 0, a transaction has at most that many rows.
  CommitGroupLoader(CopyRun& run, const std::vector<size_t>& tables, size_t commit_rows);

  // `index` is an index into the plan's tables.
  void CopyTableRows(size_t index, TableReader& reader);
  void Finish();

  // True if part of the group is committed.
  [[nodiscard]] bool has_committed() const { return has_committed_; }
  // After a failure of CopyTableRows(): true if it was the target's, and left the reader usable.
  [[nodiscard]] bool is_writing() const { return is_writing_; }

 private:
  void AddDependents();

  std::optional<WriteMode> BeginBatch(uint32_t member, const Batch& batch) override;
  void EndBatch(uint32_t member, const Batch& batch, double seconds) override;
  bool HasPreparedTables() override { return has_committed_; }
  LoadMode GetPrepareMode(size_t member) override;
  ApplyContext OpenTransaction() override;
  Checkpoint& GetCheckpoint() override { return run_.connection.checkpoint(); }
  void CommitProgress(bool is_last, std::span<const WriteStats> stats) override;

  CopyRun& run_;
  // The loaded tables, followed by dependent tables that are only cleared.
  std::vector<size_t> indexes_;
  std::vector<const CopyTable*> loaded_;
  std::set<size_t> finished_;
  size_t current_index_ = 0;
  KeyHashes committed_keys_;
  int64_t deleted_rejects_ = 0;
  bool has_committed_ = false;
  bool has_uncommitted_writes_ = false;
  bool is_writing_ = false;
};

}  // namespace tailrace
