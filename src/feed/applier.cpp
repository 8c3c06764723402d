#include "feed/applier.h"

#include <fmt/format.h>

#include <array>
#include <numeric>
#include <ranges>

#include "common/reconnect.h"
#include "engine/runtime/plan_logging.h"
#include "engine/streaming/pending_change_queue.h"
#include "feed/exclusions.h"
#include "feed/transient_rows.h"
#include "model/schema/table_pattern.h"

namespace tailrace::feed {
namespace {

constexpr size_t kMaxCachedSignatures = 10'000;
constexpr size_t kMaxLoggedRejects = 10;

// `checkpoint` may include the progress of other processes, which `written` lacks.
void AdvanceCheckpoint(Checkpoint& checkpoint, const EventBatch& event_batch,
                       const ConvertedBatch& converted, const Checkpoint& written) {
  checkpoint.version = std::max(checkpoint.version, written.version);
  checkpoint.written_at = std::max(checkpoint.written_at, written.written_at);
  checkpoint.reject_count = written.reject_count;
  checkpoint.epochs = converted.epochs;
  for (const auto& [key, value] : converted.review.state_updates)
    checkpoint.feed_state[key] = value;
  for (const std::string& key : event_batch.new_topic_table_keys)
    checkpoint.feed_state.try_emplace(key);
  Position& position = checkpoint.position ? *checkpoint.position : checkpoint.position.emplace();
  for (const auto& [stream, token] : event_batch.end) {
    if (ParseOffset(token) > GetOffset(position, stream)) position[stream] = token;
  }
  if (event_batch.as_of != WallTime())
    checkpoint.as_of = std::min(event_batch.as_of, GetWallTime());
}

}  // namespace

void FeedApplier::Open(bool registers) {
  RunWithRetry({}, [&] {
    if (registers) ReconcileSchemas({});
    shared_status_.Update(
        [&](PipelineStatus& status) { RebuildStatus(coordinator_.state(), run_state_, status); });
  });
}

void FeedApplier::Apply(const EventBatch& event_batch) {
  RunWithRetry(event_batch.streams, [&] {
    std::optional<ConvertedBatch> converted = ReconcileSchemas(event_batch);
    if (!converted) converted = ConvertOrThrow(event_batch, coordinator_.state().tables);
    Write(event_batch, *converted);
  });
}

void FeedApplier::HandleIdle() {
  RunWithRetry({}, [&] { coordinator_.MaintainLock(); });
}

void FeedApplier::MarkPipeOpen(bool is_open) {
  RunWithRetry({}, [&] {
    ReconcileSchemas({});
    coordinator_.target().Begin();
    FeedState& state = coordinator_.state().checkpoint.feed_state;
    state.erase(kPipeOpenKey);
    if (is_open) state[kPipeOpenKey] = "";
    coordinator_.Commit("pipe");
  });
}

void FeedApplier::Close() {
  if (!coordinator_.connected()) return;
  DatabaseObjects* const objects = coordinator_.target().extensions().database_objects;
  if (objects != nullptr && options_.once && !context_.stop.stop_requested()) {
    for (const TableName& table : tables_with_sequences_) objects->AdvanceSequences(table, {});
  }
  coordinator_.target().Close();
}

void FeedApplier::RunWithRetry(std::span<const std::string> streams,
                               const std::function<void()>& action) {
  bool needs_restart = false;
  bool has_failed = false;
  const auto attempt = [&] {
    try {
      if (std::exchange(needs_restart, false)) coordinator_.Discard(/*disconnect=*/false);
      if (coordinator_.Load()) is_reconciled_ = false;
      has_connected_ = true;
      action();
      return true;
    } catch (const RestartFromCheckpoint&) {
      needs_restart = true;
    } catch (const Error& error) {
      if (!TryRecover(error, streams)) throw;
    }
    return false;
  };
  RunWithReconnect(
      coordinator_.context(), attempt,
      [&](const Error& /*error*/) {
        return RetryState{.has_connected = has_connected_,
                          .has_timeout = options_.once || context_.stop.stop_requested(),
                          .is_relocking = has_connected_ && !coordinator_.connected()};
      },
      [&](const Error& error) {
        coordinator_.Discard(/*disconnect=*/true);
        shared_status_.SetRetryError(error);
        has_failed = true;
        return "";
      });
  if (has_failed) shared_status_.ClearRetryError();
}

// Returns true to retry: another process wrote the same events or altered a table, or --on-error
// skip-table suspends the failed table.
bool FeedApplier::TryRecover(const Error& error, std::span<const std::string> streams) {
  const ErrorKind kind = error.kind();
  if (kind == ErrorKind::kTransient || kind == ErrorKind::kStopped || !coordinator_.loaded())
    return false;
  if (coordinator_.HasConflictingCommit(streams)) return true;
  const Diagnostic& diagnostic = error.diagnostics()[0];
  if (!error.is_table_scoped() || options_.on_error != OnError::kSkipTable ||
      diagnostic.location.table.empty() ||
      !run_state_.table_errors.emplace(diagnostic.location.table, diagnostic).second)
    return false;
  coordinator_.Discard(/*disconnect=*/true);
  return true;
}

// Converts the batch before altering the target, so that an invalid event has no side effects.
// Returns the converted batch if there is one and it is still valid.
std::optional<ConvertedBatch> FeedApplier::ReconcileSchemas(const EventBatch& event_batch) {
  if (!is_reconciled_ || reconciled_signatures_.size() > kMaxCachedSignatures)
    reconciled_signatures_.clear();
  const auto is_reconciled = [&](const ObservedSchema& observed) {
    return reconciled_signatures_.contains(ComputeSignature(observed));
  };
  if (is_reconciled_ && event_batch.schema_changes.empty() &&
      std::ranges::all_of(event_batch.tables, is_reconciled))
    return std::nullopt;

  if (!coordinator_.shared()) shared_status_.RecordLockAcquired();
  coordinator_.BeginAltering();
  PipelineState& state = coordinator_.state();
  FeedSchemaPlan schema_plan =
      ReconcileFeedSchemas(event_batch, coordinator_, options_, run_state_.table_errors);
  selection_ = std::move(schema_plan.selection);
  const PipelinePlan& pipeline_plan = schema_plan.pipeline_plan;
  if (!pipeline_plan.diagnostics.empty()) throw Error(ErrorKind::kTable, pipeline_plan.diagnostics);
  std::optional<ConvertedBatch> converted = ConvertOrThrow(event_batch, pipeline_plan.tables);
  const Position previous_position = state.checkpoint.position.value_or(Position());
  ApplySchemaPlan(schema_plan);
  coordinator_.EndAltering();
  if (previous_position != state.checkpoint.position.value_or(Position())) converted.reset();

  LogPlans(pipeline_plan, run_state_, *context_.log);
  mappings_ = MakeTableMappings(state.tables, options_);
  rejects_.emplace(coordinator_.target(), state.tables, run_state_.start_time);
  tables_with_sequences_.clear();
  for (const auto& [name, table_plan] : pipeline_plan.plans) {
    if (table_plan.inspection.has_sequences) tables_with_sequences_.push_back(table_plan.target);
  }
  result_.suspended_tables.clear();
  for (const auto& [id, table] : pipeline_plan.suspended)
    result_.suspended_tables.push_back(table.name.ToString());
  for (const ObservedSchema& observed : event_batch.tables)
    reconciled_signatures_.insert(ComputeSignature(observed));
  is_reconciled_ = true;
  shared_status_.Update([&](PipelineStatus& status) { RebuildStatus(state, run_state_, status); });
  return converted;
}

ConvertedBatch FeedApplier::ConvertOrThrow(const EventBatch& event_batch,
                                           std::span<const TableState> tables) {
  ConvertedBatch converted =
      ConvertEventBatch(event_batch, tables, coordinator_.state(), selection_, context_);
  if (converted.rejects.empty() || options_.on_error == OnError::kSkipRow) return converted;
  Diagnostic diagnostic = converted.rejects[0].diagnostic;
  diagnostic.hint = fmt::format("{}; or skip it with --on-error skip-row",
                                diagnostic.hint.empty() ? "correct it" : diagnostic.hint);
  throw Error(ErrorKind::kRow, diagnostic);
}

void FeedApplier::ApplySchemaPlan(FeedSchemaPlan& schema_plan) {
  PipelineState& state = coordinator_.state();
  Target& target = coordinator_.target();
  std::vector<TableState>& tables = schema_plan.pipeline_plan.tables;
  const auto serialize = [](const TableState& table) { return ToJson(table); };
  if (!coordinator_.unregistered() && schema_plan.actions.empty() &&
      std::ranges::is_permutation(tables, state.tables, {}, serialize, serialize)) {
    state.tables = tables;
    return;
  }
  std::optional<RejectTracker> outdated;
  if (coordinator_.reinitializes())
    outdated.emplace(target, std::span<const TableState>(), run_state_.start_time);
  target.Begin();
  for (auto [mapping, load_mode] : schema_plan.actions) {
    if (mapping.schema_change) target.Alter(mapping);
    if (std::exchange(mapping.schema_change, nullptr) && load_mode == LoadMode::kAdd) continue;
    const bool created = target.Prepare(mapping, load_mode);
    if (load_mode == LoadMode::kSoftDelete && !created) {
      target.Write({&mapping, 1}, {.changes = {{.operation = Operation::kTruncate}}},
                   {.loaded_at = GetWallTime(), .version = ++state.checkpoint.version});
    }
    if (!created) continue;
    for (TableState& table : tables)
      table.created = table.created || table.target == mapping.target;
  }
  coordinator_.LockState({});
  if (outdated) {
    for (const TableState& table : state.tables) {
      const auto clears = [&](const FeedSchemaPlan::DdlAction& step) {
        return step.mapping.target == table.target && ClearsRows(step.load_mode);
      };
      if (std::ranges::any_of(schema_plan.actions, clears))
        outdated->Clear(table.schema->id, table.schema->name.ToString());
    }
    if (std::ranges::all_of(schema_plan.actions, ClearsRows, &FeedSchemaPlan::DdlAction::load_mode))
      outdated->Clear("");
    outdated->Flush();
    state.checkpoint.reject_count = outdated->size();
  }
  state.tables = tables;
  for (const auto& [id, epoch] : schema_plan.epochs) state.checkpoint.epochs[id] = epoch;
  ++state.checkpoint.generation;
  if (state.checkpoint.as_of == WallTime()) state.checkpoint.as_of = GetWallTime();
  coordinator_.Commit("register");
}

void FeedApplier::Write(const EventBatch& event_batch, const ConvertedBatch& converted) {
  PipelineState& state = coordinator_.state();
  Target& target = coordinator_.target();
  for (const std::string& warning : converted.review.warnings) {
    if (run_state_.logged_messages.insert(warning).second) context_.log->Warn(warning);
  }
  std::vector<int64_t> counts(mappings_.size());
  CountChanges(converted.batch, mappings_, counts);
  const bool new_epoch = converted.epochs != state.checkpoint.epochs;
  const int64_t reject_update_count = rejects_->update_count();
  EventOriginIndex origin_index(event_batch, converted, state.tables);
  ApplyTransaction transaction(
      {.target = target,
       .log = *context_.log,
       .on_error = options_.on_error,
       .run_state = run_state_,
       .rejects = &*rejects_,
       .annotate_reject = std::bind_front(&EventOriginIndex::AddOrigin, &origin_index)},
      mappings_, state.checkpoint, [&] {
        // Otherwise the truncate would miss rows that another process commits
        // concurrently.
        if (new_epoch) coordinator_.LockState(event_batch.streams);
      });
  try {
    WriteChanges(converted, transaction);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRow) throw;
    Diagnostic diagnostic = error.diagnostics()[0];
    if (diagnostic.code == ErrorCode::kDuplicateKey) {
      diagnostic.hint =
          "name a unique key with --key, or give each table its own target with --table FROM=TO, "
          "and read the feed again with --recopy '*'; or give --on-error skip-row";
    }
    origin_index.AddOrigin(diagnostic.location.table, diagnostic);
    throw Error(error.kind(), diagnostic);
  }
  rejects_->StoreMalformedMessages(converted.rejects);
  const int64_t changes = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  Checkpoint written = state.checkpoint;
  Clock::time_point commit_start_time;
  const std::vector<WriteStats> stats = transaction.Commit(written, [&] {
    CheckKeylessTables(transaction.stats());
    coordinator_.LockState(event_batch.streams);
    Checkpoint& checkpoint = state.checkpoint;
    AdvanceCheckpoint(checkpoint, event_batch, converted, written);
    checkpoint.change_count += changes;
    RecordExclusions(event_batch, state.definition.selection, checkpoint.feed_state);
    if (new_epoch || !event_batch.schema_changes.empty() ||
        rejects_->update_count() != reject_update_count)
      ++checkpoint.generation;
    commit_start_time = Clock::now();
    coordinator_.Commit("cycle");
  });

  result_.changes += changes;
  for (const Reject& reject : converted.rejects | std::views::take(kMaxLoggedRejects))
    context_.log->Warn(
        "rejected: " +
        Diagnostic{reject.diagnostic.message, reject.diagnostic.location}.ToString());
  if (changes > 0) shared_status_.RecordCycle(changes, stats, SecondsSince(commit_start_time));
  UpdateStatus(counts, stats);
}

// An insert that may be replayed replaces the row with its key, also if that key is not enforced.
void FeedApplier::WriteChanges(const ConvertedBatch& converted, ApplyTransaction& transaction) {
  const auto check_keys = [&](bool is_replay) {
    for (size_t index = 0; index < mappings_.size(); ++index) {
      TableMapping& mapping = mappings_[index];
      mapping.rejects_duplicate_keys =
          coordinator_.state().tables[index].rejects_duplicate_keys &&
          !(is_replay && converted.review.replayed_targets.contains(mapping.target));
    }
  };
  const auto write = [&](const Batch& batch, bool is_replay) {
    check_keys(is_replay);
    transaction.Write(batch, WriteMode::kOptimistic);
    if (!coordinator_.target().info().append_only)
      transaction.DeleteIfExists(MakeTransientRowDeletes(mappings_, batch));
  };
  if (converted.review.replayed_targets.empty()) return write(converted.batch, /*is_replay=*/false);
  const std::span<const Change> changes = converted.batch.changes;
  const std::array bounds{size_t{0}, converted.replay_begin, converted.replay_end, changes.size()};
  for (size_t part = 0; part + 1 < bounds.size(); ++part) {
    const auto range = changes.first(bounds[part + 1]).subspan(bounds[part]);
    if (range.empty()) continue;
    write({.changes = {range.begin(), range.end()},
           .complete = converted.batch.complete && bounds[part + 1] == changes.size()},
          /*is_replay=*/part == 1);
  }
  // ApplyTransaction::Commit() checks the upserts of all three parts.
  check_keys(/*is_replay=*/true);
}

// Most likely the table has a key after all, and its events have only that of the old row.
void FeedApplier::CheckKeylessTables(std::span<const WriteStats> stats) const {
  for (size_t index = 0; index < mappings_.size(); ++index) {
    const TableSchema& schema = *mappings_[index].schema;
    if (stats[index].discarded == 0 || !schema.key.empty() ||
        FindTableOption(coordinator_.state().definition.selection.keys, schema.name) != nullptr)
      continue;
    const std::string name = schema.name.ToString();
    throw Error(
        ErrorKind::kTable,
        {.message = "the table has no known key, and an event changes a row that is missing "
                    "from the target table",
         .location = {.table = name},
         .hint = fmt::format("name its key with --key; or, if it has none, give --key {} to "
                             "skip the rows that are missing",
                             QuoteForShell(name + "=")),
         .code = ErrorCode::kNoRowIdentifier});
  }
}

void FeedApplier::UpdateStatus(std::span<const int64_t> change_counts,
                               std::span<const WriteStats> stats) {
  const PipelineState& state = coordinator_.state();
  const auto recent = [&](const std::string& id) {
    const auto found = rejects_->recent().find(id);
    return found != rejects_->recent().end() ? found->second : 0;
  };
  shared_status_.Update([&](PipelineStatus& status) {
    status.checkpoint = state.checkpoint;
    status.malformed_message_count = recent("");
    for (size_t index = 0; index < change_counts.size(); ++index) {
      TableStatus& table = status.tables[index];
      table.AddChanges(change_counts[index], stats[index]);
      table.write_stats.rejected = recent(state.tables[index].schema->id);
    }
  });
}

}  // namespace tailrace::feed
