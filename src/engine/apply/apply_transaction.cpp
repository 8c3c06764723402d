#include "engine/apply/apply_transaction.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "engine/batch/cascade_segments.h"
#include "engine/batch/dependency_groups.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace {
namespace {

constexpr size_t kMaxRejectsLogged = 10;

// Returns a measure that increases whenever `cache` gains information.
size_t MeasureCacheProgress(const RowErrorCache& cache) {
  return cache.size() +
         std::ranges::count_if(cache, [](const auto& entry) { return entry.second.has_value(); });
}

Error MakeUnisolatedRowError(Diagnostic diagnostic, bool from_snapshot) {
  if (diagnostic.hint.empty())
    diagnostic.hint = from_snapshot ? kRejectedRowHint : "reload the table with --recopy";
  if (!from_snapshot)
    diagnostic.hint +=
        "; or raise --memory, since the row can be found only if its transaction fits";
  return {ErrorKind::kRow, diagnostic};
}

}  // namespace

ApplyTransaction::ApplyTransaction(ApplyContext context, std::span<const TableMapping> mappings,
                                   const Checkpoint& last_checkpoint, std::function<void()> prepare)
    : context_(std::move(context)),
      mappings_(mappings),
      prepare_(std::move(prepare)),
      // Downstream models require `loaded_at` to increase, even if the clock goes back.
      options_{.defers_constraints = context_.defers_constraints,
               .loaded_at = std::max(GetWallTime(),
                                     last_checkpoint.written_at + std::chrono::microseconds(1)),
               .version = last_checkpoint.version + 1},
      stats_(mappings.size()) {
  context_.target.Begin();
  prepare_();
}

void ApplyTransaction::Write(const Batch& batch, WriteMode mode) {
  if (batch.cascades.empty()) return WriteChanges(batch, mode);
  std::set<size_t> ordered = FindReachedTables(mappings_, batch.cascades);
  for (size_t mapping_index = 0; mapping_index < mappings_.size(); ++mapping_index) {
    if (context_.run_state.GetPlan(*mappings_[mapping_index].schema).foreign_key_group.group != 0)
      ordered.insert(mapping_index);
  }
  for (CascadeSegment& segment : SplitAtCascades(batch, ordered)) {
    WriteChanges({.changes = std::move(segment.changes), .complete = false}, mode);
    if (!rollback_only_ && !segment.cascades.empty()) ApplyCascades(segment.cascades);
  }
  if (batch.complete) WriteChanges(Batch(), mode);
}

void ApplyTransaction::ApplyCascades(std::span<const CascadeEvent> cascades) {
  const bool has_rejects = context_.rejects != nullptr && context_.rejects->size() > 0;
  for (const size_t mapping_index :
       has_rejects ? FindReachedTables(mappings_, cascades) : std::set<size_t>()) {
    const TableSchema& schema = *mappings_[mapping_index].schema;
    if (!context_.rejects->HasRejects(schema.id)) continue;
    throw Error(
        ErrorKind::kTable,
        {.message =
             "a foreign key cascade at the source has changed the table, and may have changed "
             "rows that are among its rejects",
         .location = {.table = schema.name.ToString()},
         .hint = "resolve them with `tailrace rejects --retry`, or " + MakeReloadHint(schema.name),
         .code = ErrorCode::kReloadNeeded});
  }
  const std::vector<WriteStats> stats =
      context_.target.extensions().cascade_replayer->ApplyCascades(mappings_, cascades, options_);
  for (auto&& [total, added] : std::views::zip(stats_, stats)) total += added;
  has_earlier_batches_ = true;
  ++options_.version;
}

void ApplyTransaction::SoftDeleteAll(uint32_t mapping_index) {
  Batch truncate{.changes = {{.operation = Operation::kTruncate, .table = mapping_index}}};
  const WriteOptions options = options_;
  Write(truncate, WriteMode::kOptimistic);
  repeated_writes_.emplace_back(std::move(truncate), options);
}

void ApplyTransaction::DeleteIfExists(const Batch& deletes) {
  if (deletes.empty()) return;
  const std::vector<WriteStats> before = stats_;
  WriteChanges(deletes, WriteMode::kIdempotent);
  for (auto&& [stats, earlier] : std::views::zip(stats_, before))
    stats.discarded = earlier.discarded;
}

void ApplyTransaction::Enqueue(const std::string& queue, const std::string& text) {
  if (!rollback_only_) context_.target.queues().Append(queue, text);
  has_earlier_batches_ = true;
}

void ApplyTransaction::WriteChanges(const Batch& batch, WriteMode mode, bool all_rejects) {
  std::optional<BatchWithRejects> with_rejects;
  is_load_ = is_load_ || mode == WriteMode::kLoad;
  if (!batch.from_snapshot && !rollback_only_ && context_.rejects != nullptr)
    with_rejects = context_.rejects->PrependRejectsForRetry(mappings_, batch, all_rejects);
  const std::span<const TableMapping> mappings = with_rejects ? with_rejects->mappings : mappings_;
  const Batch& full_batch = with_rejects ? with_rejects->batch : batch;
  KeyCheck key_check = batch.from_snapshot ? CheckCopiedKeys(mappings, full_batch, copied_keys_,
                                                             context_.committed_keys)
                                           : CheckUnenforcedKeys(mappings, full_batch);
  if (!key_check.duplicates.empty() && context_.on_error != OnError::kSkipRow)
    throw Error(ErrorKind::kRow, key_check.duplicates[0].diagnostic);
  std::optional<Batch> checked;
  if (key_check.changes && with_rejects) {
    with_rejects->batch.changes = std::move(*key_check.changes);
    with_rejects->reject_count =
        std::min(with_rejects->reject_count, with_rejects->batch.changes.size());
  } else if (key_check.changes) {
    checked = Batch{.changes = std::move(*key_check.changes),
                    .from_snapshot = full_batch.from_snapshot,
                    .complete = full_batch.complete};
  }
  if (with_rejects)
    CollapseLeadingInserts(with_rejects->batch, with_rejects->reject_count, mappings);
  const Batch& changes = checked ? *checked : full_batch;
  if (changes.changes.empty() && key_check.duplicates.empty() && !with_rejects &&
      !has_earlier_batches_)
    return;
  if (mode == WriteMode::kOptimistic && context_.run_state.needs_idempotent_writes)
    mode = WriteMode::kIdempotent;
  options_.guard_cascades =
      with_rejects || context_.rejects == nullptr || context_.rejects->size() > 0;
  fallbacks_.clear();

  Arena arena;
  std::vector<RejectedChange> rejected = WriteAndIsolateErrors(mappings, changes, mode, arena);
  has_earlier_batches_ = true;
  options_.version += std::ssize(changes.changes);
  if (rollback_only_) return;
  rejected.append_range(key_check.duplicates);
  for (auto& [change, diagnostic] : rejected)
    context_.annotate_reject(mappings[change.table].schema->name.ToString(), diagnostic);
  if (context_.rejects != nullptr) context_.rejects->StoreRejects(mappings, rejected);
  for (const auto& [change, diagnostic] : rejected) {
    ++stats_[change.table].rejected;
    context_.on_reject(change);
    if (warnings_.size() < kMaxRejectsLogged)
      warnings_.insert("rejected: " +
                       Diagnostic{diagnostic.message, diagnostic.location}.ToString());
  }
}

std::vector<RejectedChange> ApplyTransaction::WriteAndIsolateErrors(
    std::span<const TableMapping> mappings, const Batch& batch, WriteMode mode, Arena& arena) {
  SpeculativeWriter writer(context_.target, mappings, batch, options_, [this] {
    context_.target.RestartTransaction();
    prepare_();
    for (const auto& [truncate, options] : repeated_writes_)
      context_.target.Write(mappings_, truncate, options);
  });
  RowErrorCache& error_cache = context_.run_state.row_errors;
  const size_t initial_progress = MeasureCacheProgress(error_cache);
  const bool tries_whole_batch = initial_progress == 0 || batch.changes.empty();
  const std::optional<Error> failure =
      tries_whole_batch ? TryWriteBatch(writer, mode) : std::nullopt;
  const bool skips = context_.on_error == OnError::kSkipRow;
  if (failure && (batch.changes.empty() ||
                  (!skips && failure->conflict() && has_earlier_batches_ && writer.restarted()))) {
    throw Error(*failure);
  }
  std::vector<RejectedChange> rejected;
  if (failure || !tries_whole_batch) {
    const auto get_group = [&](const TableMapping& mapping) {
      return context_.run_state.GetPlan(*mapping.schema).foreign_key_group;
    };
    const bool has_foreign_keys = batch.from_snapshot && !batch.changes.empty() &&
                                  get_group(mappings[batch.changes[0].table]).group != 0;
    const BisectOptions bisect_options{
        .mode = mode,
        .stop_at_first = !skips,
        // After a rollback, rows of earlier batches are missing and would cause false
        // conflicts, unless a conflict caused the rollback.
        .skips_conflicts =
            [&] {
              const bool lost = rollback_only_ || (has_earlier_batches_ && writer.restarted());
              if (batch.from_snapshot) return lost && has_foreign_keys;
              return rollback_only_ || (lost && !writer.cause().conflict);
            },
        .error_cache = error_cache,
        .updates_cache = initial_progress > 0 || !context_.target.SetSavepoint(),
        .foreign_key_groups = MapToVector(mappings, get_group),
        .on_fallback = std::bind_front(&ApplyTransaction::LogFallback, this)};
    rejected =
        WriteIsolatingRowErrors(batch.changes, mappings, writer, bisect_options, failure, arena);
    writer.ReplayIfNeeded();
  }
  if (writer.restarted() && has_earlier_batches_ && !std::exchange(rollback_only_, true)) {
    const bool made_progress =
        MeasureCacheProgress(error_cache) > initial_progress || (mode == WriteMode::kOptimistic);
    if (!made_progress) throw MakeUnisolatedRowError(writer.cause(), batch.from_snapshot);
    context_.run_state.needs_idempotent_writes = true;
    context_.log.Info(
        "the target does not support savepoints; rolling back and reapplying the transaction");
  }
  for (auto&& [total, added] : std::views::zip(stats_, writer.stats())) total += added;
  return rejected;
}

std::optional<Error> ApplyTransaction::TryWriteBatch(SpeculativeWriter& writer, WriteMode mode) {
  // A load is faster without savepoints, and needs them only if rows are skipped.
  const bool use_savepoint =
      has_earlier_batches_ && (mode != WriteMode::kLoad || context_.on_error == OnError::kSkipRow);
  std::optional<Error> failure = writer.TryWriteBatch(mode, use_savepoint);
  if (!failure || !failure->conflict() || mode != WriteMode::kOptimistic) return failure;
  context_.log.Info(fmt::format("{}: writing the batch again, with repairs: {}",
                                failure->diagnostics()[0].location.table,
                                failure->diagnostics()[0].message));
  if (has_earlier_batches_ && writer.restarted()) {
    context_.run_state.needs_idempotent_writes = true;
    throw RestartFromCheckpoint();
  }
  return writer.TryWriteBatch(WriteMode::kIdempotent, use_savepoint);
}

void ApplyTransaction::LogFallback(const Error& failure, SendMode mode) {
  const Diagnostic& diagnostic = failure.diagnostics()[0];
  const auto mapping = std::ranges::find(
      mappings_, diagnostic.location.table,
      [](const TableMapping& candidate) { return candidate.schema->name.ToString(); });
  if (!context_.target.info().has_send_modes || mapping == mappings_.end() ||
      mode <= context_.run_state.GetPlan(*mapping->schema).send.value ||
      !fallbacks_.emplace(diagnostic.location.table, mode).second)
    return;
  ++stats_[mapping - mappings_.begin()].fallbacks;
  context_.log.Info(fmt::format(
      "{}: falling back to send mode {}, and bisecting the batch to find the failing rows: {}",
      diagnostic.location.table, GetName(mode), diagnostic.message));
}

std::vector<WriteStats> ApplyTransaction::Commit(Checkpoint& checkpoint,
                                                 const std::function<void()>& commit) {
  if (rollback_only_) throw RestartFromCheckpoint();
  const std::map<std::string, WriteStats> deferred_stats = context_.target.FlushDeferredWrites();
  for (auto&& [total, mapping] : std::views::zip(stats_, mappings_)) {
    if (deferred_stats.contains(mapping.schema->id)) total += deferred_stats.at(mapping.schema->id);
  }
  // A warehouse reports row counts only now, when the row can no longer be isolated.
  if (!is_load_) CheckReplacedRows(mappings_, stats_, ErrorKind::kTable);
  if (context_.rejects != nullptr) {
    context_.rejects->Flush();
    checkpoint.reject_count = context_.rejects->size();
  }
  checkpoint.version = options_.version - 1;
  checkpoint.written_at = std::max(checkpoint.written_at, options_.loaded_at);

  commit();

  if (has_earlier_batches_) {
    context_.run_state.needs_idempotent_writes = false;
    context_.run_state.row_errors.clear();
  }
  if (context_.committed_keys != nullptr) context_.committed_keys->merge(copied_keys_);
  LogRepairs();
  return std::move(stats_);
}

void ApplyTransaction::LogRepairs() {
  for (const std::string& warning : warnings_) context_.log.Warn(warning);
  for (size_t mapping_index = 0; mapping_index < stats_.size(); ++mapping_index) {
    const WriteStats& stats = stats_[mapping_index];
    const auto warn = [&](int64_t count, fmt::format_string<std::string> text,
                          std::string_view noun) {
      if (count > 0)
        context_.log.Warn(mappings_[mapping_index].schema->name.ToString() + ": " +
                          fmt::format(text, FormatCount(count, noun)));
    };
    if (is_load_) {
      warn(stats.upserts, "discarded {} whose key another row of the source has too", "row");
    } else {
      warn(stats.upserts, "upsert: {} matched an existing key and replaced its row", "new row");
    }
    warn(stats.restored, "inserted {} that the target was missing", "updated row");
    if (!is_load_) warn(stats.discarded, "the target was missing {}", "deleted or updated row");
    if (context_.rejects == nullptr) continue;
    warn(stats.rejected, "rejected {}; see `tailrace rejects`", "change");
  }
}

}  // namespace tailrace
