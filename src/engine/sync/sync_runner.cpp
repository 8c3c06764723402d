#include "engine/sync/sync_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/reconnect.h"
#include "common/strings.h"
#include "engine/reconcile/preflight.h"
#include "engine/runtime/pipeline_context.h"
#include "engine/sync/pipeline_setup.h"
#include "engine/sync/sync_coordinator.h"

namespace tailrace {
namespace {

std::unique_ptr<ChangeLog> OpenLogOrThrow(Source& source, const Subscription& subscription) {
  auto log = source.OpenLog(subscription);
  if (!log)
    ThrowIfAnyError({{.message = source.info().display_name + " has no change log to stream",
                      .hint = "use `tailrace copy`"}});
  return log;
}

// One run of `sync`. Only this class decides which errors are retried.
class SyncRunner {
 public:
  SyncRunner(const ConnectorFactory& connect, SyncOptions options, const Context& context,
             SharedStatus& shared_status)
      : connect_(connect),
        options_(std::move(options)),
        context_(context),
        shared_status_(shared_status) {}

  SyncResult Run() {
    const auto try_to_finish = [&] {
      try {
        RunAttempt();
        return true;
      } catch (const RestartFromCheckpoint&) {
        return false;
      }
    };
    try {
      RunWithReconnect(
          context_, try_to_finish,
          [&](const Error& /*error*/) {
            return RetryState{.progress = counters_.commits,
                              .has_connected = has_held_lock_,
                              .has_timeout = options_.once,
                              .is_relocking = has_held_lock_ && !holds_lock_};
          },
          [&](const Error& error) {
            shared_status_.SetRetryError(error);
            const auto bytes = QueryRetainedBytes();
            return bytes ? fmt::format("; the source retains {} of change log",
                                       FormatByteSize(*bytes))
                         : "";
          });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kStopped) {
        WarnOfRetainedLog(error);
        throw;
      }
      result_.interrupted = true;
    }
    result_.rows_copied = counters_.rows_copied;
    result_.changes = counters_.changes;
    return result_;
  }

 private:
  void RunAttempt() {
    holds_lock_ = false;
    context_.ThrowIfStopped();
    Context source_context = context_;
    source_context.stop = {};
    const std::stop_callback forward(context_.stop.get_token(),
                                     [&] { source_context.stop.request_stop(); });
    const auto source = connect_.source(source_context);
    const auto target = connect_.target(context_);
    if (!has_held_lock_) CheckSourceBeforeLocking(*target, source->info(), options_);
    PipelineState state =
        target->state().LockAndRead().value_or(PipelineState{.name = options_.name});
    holds_lock_ = has_held_lock_ = true;
    shared_status_.RecordLockAcquired();
    context_.allowed_risks->Add(state.definition.allowed_risks);
    subscription_ = MakeSubscription(state, options_);
    const auto log = OpenLogOrThrow(*source, subscription_);
    SharedWriterState shared{shared_status_, counters_};
    PipelineContext pipeline{options_,         source_context, {*source, *log, *target},
                             std::move(state), run_state_,     shared};
    try {
      LoadScheduler load_scheduler(pipeline, connect_);
      std::optional<Position> backlog_end;
      while (!LoadAndStream(pipeline, load_scheduler, backlog_end)) {
        backlog_end = log->GetCurrentPosition();
        const ConnectionLease lease = pipeline.AcquireConnection();
        target->Abort();
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kStopped) target->Close();
      throw;
    }
    target->Close();
  }

  // Returns false if the source's tables have changed, and must be reconciled again.
  bool LoadAndStream(PipelineContext& pipeline, LoadScheduler& load_scheduler,
                     const std::optional<Position>& backlog_end) {
    const PipelinePlan pipeline_plan =
        SetUpPipeline(pipeline, subscription_, load_scheduler.active_loads());
    if (!options_.recopy.empty()) options_.stored_recopy = std::exchange(options_.recopy, {});
    result_.suspended_tables.clear();
    for (const auto& [id, table] : pipeline_plan.suspended)
      result_.suspended_tables.push_back(table.name.ToString());

    try {
      return CoordinateSync(pipeline, load_scheduler, pipeline_plan, subscription_, backlog_end);
    } catch (const Error& error) {
      if (TrySuspendTable(error, pipeline_plan)) throw RestartFromCheckpoint();
      throw;
    }
  }

  // Suspends the table that failed, if --on-error allows the run to continue without it, and
  // returns whether it did. Under skip-row, that applies when no single row could be isolated.
  // Tables that share its target table or foreign key group are suspended too.
  bool TrySuspendTable(const Error& error, const PipelinePlan& pipeline_plan) {
    if (options_.on_error == OnError::kStop || !error.is_table_scoped()) return false;
    const Diagnostic& diagnostic = error.diagnostics()[0];
    const auto get_name = [](const TableState& table) { return table.schema->name.ToString(); };
    const auto failed_table =
        std::ranges::find(pipeline_plan.tables, diagnostic.location.table, get_name);
    if (failed_table == pipeline_plan.tables.end() || !failed_table->suspension_reason.empty())
      return false;
    run_state_.table_errors.insert_or_assign(diagnostic.location.table, diagnostic);
    for (const TableState& table : pipeline_plan.tables) {
      if (!pipeline_plan.AreInterdependent(table, *failed_table)) continue;
      run_state_.table_errors.emplace(
          get_name(table),
          Diagnostic{.message = fmt::format("the table cannot be written without {}",
                                            diagnostic.location.table),
                     .location = {.table = get_name(table)}});
    }
    return true;
  }

  void WarnOfRetainedLog(const Error& error) {
    if (subscription_.id.empty() || error.kind() == ErrorKind::kFenced) return;
    if (const auto retained = QueryRetainedBytes()) {
      context_.log->Warn(
          fmt::format("the source retains its change log ({} so far) until this pipeline runs "
                      "again or is removed with `tailrace drop`",
                      FormatByteSize(*retained)));
    }
  }

  std::optional<int64_t> QueryRetainedBytes() {
    try {
      const auto source = connect_.source(context_);
      const auto log = source->OpenLog(subscription_);
      return log ? log->GetRetainedBytes() : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // The source is unreachable.
    }
  }

  const ConnectorFactory& connect_;
  SyncOptions options_;
  const Context& context_;
  SharedStatus& shared_status_;
  Subscription subscription_;
  RunState run_state_;
  RunCounters counters_;
  SyncResult result_;
  bool holds_lock_ = false;
  bool has_held_lock_ = false;
};

}  // namespace

SyncResult Sync(const ConnectorFactory& connect, const SyncOptions& options, const Context& context,
                SharedStatus& shared_status) {
  return SyncRunner(connect, options, context, shared_status).Run();
}

PipelinePlan DryRun(const ConnectorFactory& connect, const SyncOptions& options,
                    const Context& context) {
  const auto [source, target] = connect.ConnectBoth(context);
  PipelineState state = target->state().Read().value_or(PipelineState{.name = options.name});
  context.allowed_risks->Add(state.definition.allowed_risks);
  const Subscription subscription = MakeSubscription(state, options);
  const auto log = OpenLogOrThrow(*source, subscription);
  return PreflightCheck(state, options, subscription, {*source, *log, *target}, *context.log)
      .Run({}, {});
}

}  // namespace tailrace
