#include "engine/sync/sync_coordinator.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "engine/reconcile/catalog_change_check.h"
#include "engine/reconcile/origin_tracker.h"
#include "engine/streaming/cascade_reloads.h"
#include "engine/streaming/change_streamer.h"
#include "engine/sync/pause_barrier.h"
#include "engine/sync/sequence_sync.h"

namespace tailrace {
namespace {

constexpr Duration kPauseCheckInterval(250);
constexpr std::chrono::seconds kSequenceSyncInterval(10);

struct CatalogChanged : std::exception {};

class SyncCoordinator {
 public:
  SyncCoordinator(PipelineContext& pipeline, LoadScheduler& load_scheduler,
                  const PipelinePlan& pipeline_plan, const Subscription& subscription)
      : pipeline_(pipeline),
        load_scheduler_(load_scheduler),
        pipeline_plan_(pipeline_plan),
        subscription_(subscription) {}

  void Run(const std::optional<Position>& backlog_end) && {
    const bool once = pipeline_.options.once;
    load_scheduler_.StartLoads(pipeline_plan_);
    const bool has_loads = !load_scheduler_.idle();
    const bool ends_at_snapshot = once && !pipeline_.run_state.cascade_reloads.empty();
    if (ends_at_snapshot) {
      load_scheduler_.WaitForLoads(Duration::max());
    } else if (once || std::ranges::all_of(pipeline_plan_.tables, &TableState::needs_load)) {
      load_scheduler_.WaitForLoads(pipeline_.options.streaming_start_delay);
    }
    pipeline_.run_state.has_streamed = !once;
    // Otherwise a source that keeps creating tables would never let --once end.
    ignores_new_tables_ = once && backlog_end;

    StreamingHooks hooks{
        .check_catalog = [this] { CheckCatalog(); },
        .needs_checkpoint = [this] { return load_scheduler_.needs_streaming(); },
        .merge_completed_loads = [this] { return load_scheduler_.MergeCompletedLoads(); }};
    const StreamingHooks unpausable = hooks;
    std::optional<Position> until;
    hooks.should_stop = [&] {
      pipeline_.connections.target.locks().ThrowIfFenced();
      if (!once) RunPeriodicTasks();
      needs_reload_ = needs_reload_ || (!once && StartCascadeReloads(pipeline_, pipeline_plan_));
      return needs_reload_ || IsPauseRequested() || (once && !until && load_scheduler_.idle());
    };
    if (backlog_end) {
      // The plan's catalog describes all changes up to `backlog_end`, so later DDL cannot block
      // them.
      StreamingHooks backlog_hooks = hooks;
      backlog_hooks.check_catalog = [this] { CompareCatalog(*pipeline_plan_.catalog); };
      until = backlog_end;
      if (StreamChanges(pipeline_, until, backlog_hooks) && once && !has_loads) return FinishRun();
      until.reset();
    }
    do {
      if (needs_reload_) throw CatalogChanged();
      ServePauses(pipeline_, [&](const Position& position) {
        CheckCatalog();
        StreamChanges(pipeline_, position, unpausable);
      });
      if (once && !until && load_scheduler_.idle()) {
        if (has_loads) CheckCatalog();
        until = ends_at_snapshot ? GetLatestPosition(pipeline_)
                                 : pipeline_.connections.log.GetCurrentPosition();
      }
    } while (!StreamChanges(pipeline_, until, hooks));
    FinishRun();
  }

 private:
  void FinishRun() {
    if (StartCascadeReloads(pipeline_, pipeline_plan_)) throw CatalogChanged();
    SyncSequences(pipeline_, pipeline_plan_, /*query_source=*/true);
  }

  void CheckCatalog() {
    Source& source = pipeline_.connections.source;
    if (HashInboundPipelines(source.ListInboundPipelines(), subscription_.id) !=
        pipeline_plan_.inbound_hash)
      throw CatalogChanged();
    CompareCatalog(source.Describe(subscription_));
  }

  void CompareCatalog(std::span<const SourceTable> catalog) {
    const CatalogChange change = FindCatalogChange(pipeline_plan_, load_scheduler_.active_loads(),
                                                   selection_, catalog, pipeline_.connections);
    if (change > (ignores_new_tables_ ? CatalogChange::kNewTables : CatalogChange::kNone))
      throw CatalogChanged();
  }

  bool IsPauseRequested() {
    // The check would block on a load transaction, and `verify` waits for the whole load anyway.
    if (pipeline_.connections.target.info().single_writer && !load_scheduler_.idle()) return false;
    if (Clock::now() < next_pause_check_) return false;
    next_pause_check_ = Clock::now() + kPauseCheckInterval;
    const ConnectionLease lease = pipeline_.AcquireConnection();
    return pipeline_.connections.target.locks().IsLocked(AdvisoryLockKind::kPauseRequested);
  }

  void RunPeriodicTasks() {
    if (load_scheduler_.idle() && !std::exchange(announced_, true)) {
      pipeline_.context.log->Info(fmt::format(
          "following {} of {}",
          FormatCount(std::ranges::count(pipeline_plan_.tables, false, &TableState::dropped),
                      "table"),
          pipeline_.connections.source.info().display_name));
    }
    const Clock::time_point start_time = Clock::now();
    if (start_time < next_sequence_sync_ ||
        synced_change_count_ == pipeline_.state.checkpoint.change_count)
      return;
    synced_change_count_ = pipeline_.state.checkpoint.change_count;
    SyncSequences(pipeline_, pipeline_plan_, /*query_source=*/false);
    next_sequence_sync_ = start_time + std::max<Clock::duration>(kSequenceSyncInterval,
                                                                 200 * (Clock::now() - start_time));
  }

  PipelineContext& pipeline_;
  LoadScheduler& load_scheduler_;
  const PipelinePlan& pipeline_plan_;
  const Subscription& subscription_;
  const TableSelection selection_ = pipeline_.state.definition.selection;
  bool ignores_new_tables_ = false;
  bool needs_reload_ = false;  // For a table that a cascade has suspended.
  bool announced_ = false;
  int64_t synced_change_count_ = -1;  // The change count at the last sequence sync.
  Clock::time_point next_pause_check_;
  Clock::time_point next_sequence_sync_ = Clock::now() + kSequenceSyncInterval;
};

}  // namespace

bool CoordinateSync(PipelineContext& pipeline, LoadScheduler& load_scheduler,
                    const PipelinePlan& pipeline_plan, const Subscription& subscription,
                    const std::optional<Position>& backlog_end) {
  try {
    SyncCoordinator(pipeline, load_scheduler, pipeline_plan, subscription).Run(backlog_end);
    return true;
  } catch (const CatalogChanged&) {
    return false;
  }
}

}  // namespace tailrace
