#include "copy/commit_group_loader.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "engine/planning/planner.h"

namespace tailrace {

CommitGroupLoader::CommitGroupLoader(CopyRun& run, const std::vector<size_t>& tables,
                                     size_t commit_rows)
    : TableLoader(run.options, run.context), run_(run) {
  if (commit_rows != 0) max_transaction_rows_ = commit_rows;
  uses_spool_ = run.options.on_error == OnError::kSkipRow &&
                !run.connection.GetTarget().info().supports_savepoints;
  for (const size_t index : tables) {
    const CopyTable& table = run.plan.tables[index];
    if (!table.is_written()) continue;
    indexes_.push_back(index);
    mappings_.push_back(table.mapping);
    loaded_.push_back(&table);
  }
  AddDependents();
  if (!mappings_.empty()) GetOrBeginTransaction();
}

// Adds referencing tables, which must be cleared before their parent although they load after it.
void CommitGroupLoader::AddDependents() {
  const auto needs_clearing = [&](size_t index) {
    const CopyTable& table = run_.plan.tables[index];
    return table.mode == LoadMode::kReplace && table.inspection.has_rows &&
           !run_.cleared.contains(table.selected.target) &&
           run_.results[index].suspension_reason.empty();
  };
  for (size_t member = 0; member < indexes_.size(); ++member) {
    for (size_t index = 0; needs_clearing(indexes_[member]) && index < run_.plan.tables.size();
         ++index) {
      const CopyTable& child = run_.plan.tables[index];
      if (!needs_clearing(index) || !child.References(run_.plan.tables[indexes_[member]]) ||
          std::ranges::contains(indexes_, index))
        continue;
      indexes_.push_back(index);
      mappings_.emplace_back(child.mapping).unlogged = false;
    }
  }
}

ApplyContext CommitGroupLoader::OpenTransaction() {
  ReconnectingTarget& connection = run_.connection;
  if (std::exchange(has_uncommitted_writes_, true)) connection.Abort();
  Target& target = connection.GetTarget();
  ApplyContext apply_context{
      target,
      *run_.context.log,
      run_.options.on_error,
      run_.run_state,
      &connection.GetRejectTracker(),
      /*defers_constraints=*/run_.copy.order == TableOrder::kListed &&
          run_.copy.commit == CommitScope::kAll,
      [this](const Change& row) { loaded_[row.table]->on_row_rejected(row.after); }};
  if (max_transaction_rows_ != SIZE_MAX) apply_context.committed_keys = &committed_keys_;
  if (!has_committed_) deleted_rejects_ = connection.DeleteEarlierRejects(loaded_);
  return apply_context;
}

// Of the tables that share a target table, only the first clears it.
LoadMode CommitGroupLoader::GetPrepareMode(size_t member) {
  const TableName& target = mappings_[member].target;
  const auto first = std::ranges::find_if(indexes_, [&](size_t index) {
    const CopyTable& table = run_.plan.tables[index];
    return table.mode == LoadMode::kReplace && table.selected.target == target;
  });
  const bool clears = first != indexes_.end() && *first == indexes_[member];
  return clears && !run_.cleared.contains(target) ? LoadMode::kReplace : LoadMode::kAdd;
}

void CommitGroupLoader::CopyTableRows(size_t index, TableReader& reader) {
  const CopyTable& table = run_.plan.tables[current_index_ = index];
  // Without savepoints, each batch that has a rejected row is expensive, so use fewer batches.
  LoadTable(static_cast<uint32_t>(std::ranges::find(indexes_, index) - indexes_.begin()), reader,
            table.selected.scan,
            uses_spool_ || NeedsSingleWrite(table.mapping, table.foreign_key_group()));
}

std::optional<WriteMode> CommitGroupLoader::BeginBatch(uint32_t /*member*/, const Batch& batch) {
  is_writing_ = true;
  run_.results[current_index_].rows_read += std::ssize(batch.changes);
  if (batch.changes.empty() || !run_.plan.tables[current_index_].is_written()) return std::nullopt;
  return WriteMode::kLoad;
}

void CommitGroupLoader::EndBatch(uint32_t /*member*/, const Batch& batch, double seconds) {
  if (batch.complete) finished_.insert(current_index_);
  run_.results[current_index_].seconds = seconds;
  run_.shared_status.Update([&](PipelineStatus& status) {
    TableStatus& table = status.tables[current_index_];
    table.rows_copied = run_.results[current_index_].rows_read;
    table.copy_seconds = seconds;
    table.phase = batch.complete ? TablePhase::kStreaming : TablePhase::kLoading;
    status.retry_error.clear();
  });
  is_writing_ = false;
}

void CommitGroupLoader::Finish() {
  if (in_transaction()) Commit(/*is_last=*/true);
}

void CommitGroupLoader::CommitProgress(bool is_last, std::span<const WriteStats> stats) {
  try {
    run_.connection.Commit(loaded_);
  } catch (const CommitInDoubtError&) {
    for (const size_t index : indexes_) run_.results[index].outcome = TableCopyStatus::kUnknown;
    throw;
  }
  ++run_.commit_count;
  has_committed_ = true;
  has_uncommitted_writes_ = false;
  if (const int64_t dropped = std::exchange(deleted_rejects_, 0); dropped > 0) {
    run_.context.log->Info(
        fmt::format("dropped {} of an earlier copy into {}", FormatCount(dropped, "reject"),
                    mappings_.size() == 1 ? mappings_[0].target.ToString() : "these tables"));
  }
  for (size_t member = 0; member < indexes_.size(); ++member) {
    const size_t index = indexes_[member];
    TableResult& result = run_.results[index];
    result.stats += stats[member];
    if (result.mode == LoadMode::kReplace) run_.cleared.insert(mappings_[member].target);
    const WriteStats& totals = result.stats;
    if (member < loaded_.size() && (is_last || finished_.contains(index))) {
      result.outcome = TableCopyStatus::kCopied;
    } else if (totals.written + totals.discarded + totals.rejected > 0) {
      result.outcome = TableCopyStatus::kPartial;
    } else if (result.mode == LoadMode::kReplace) {
      result.outcome = TableCopyStatus::kCleared;
    }
  }
}

}  // namespace tailrace
