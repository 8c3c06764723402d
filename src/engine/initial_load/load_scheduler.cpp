#include "engine/initial_load/load_scheduler.h"

#include <algorithm>
#include <set>
#include <thread>

#include "common/reconnect.h"
#include "engine/initial_load/load_job_runner.h"
#include "engine/streaming/pending_change_queue.h"

namespace tailrace {
namespace {

// Enough that a new table need not wait for a long load. Each worker uses up to --memory.
constexpr int kMaxWorkers = 2;
// Streaming pauses while the end of a queue is applied, so a load first drains its queue repeatedly
// until one round takes less than this.
constexpr Duration kMaxFinalDrainTime(250);
constexpr int kMaxDrainRounds = 20;

void CatchUp(PipelineContext& pipeline, const LoadJob& job) {
  const std::string queue = pipeline.state.tables[job[0]].queue;
  for (int round = 0; round < kMaxDrainRounds;) {
    const ConnectionLease lease = pipeline.AcquireConnection();
    const Clock::time_point start_time = Clock::now();
    if (pipeline.connections.target.queues().ListIds(queue).empty()) return;
    try {
      DrainQueue(pipeline, queue, "drain", [&] {
        for (const size_t member : job)
          pipeline.state.tables[member].load_progress.version = pipeline.state.checkpoint.version;
      });
    } catch (const RestartFromCheckpoint&) {
      pipeline.connections.target.Abort();
      continue;
    }
    round = Clock::now() - start_time < kMaxFinalDrainTime ? kMaxDrainRounds : round + 1;
  }
}

}  // namespace

struct LoadScheduler::Worker {
  PipelinePlan pipeline_plan;
  std::vector<LoadJob> jobs;
  PipelineState state;
  RunState run_state;
  SnapshotFactory take_snapshot;
  std::unique_ptr<Snapshot> snapshot;
  std::atomic<bool> ended = false;
  std::jthread thread;
};

LoadScheduler::LoadScheduler(PipelineContext& pipeline, const ConnectorFactory& connect)
    : pipeline_(pipeline),
      connect_(connect),
      context_{.log = pipeline.context.log,
               .failpoint = pipeline.context.failpoint,
               .allowed_risks = pipeline.context.allowed_risks},
      forward_stop_(pipeline.context.stop.get_token(), [this] { context_.stop.request_stop(); }) {}

LoadScheduler::~LoadScheduler() { context_.stop.request_stop(); }

void LoadScheduler::StartLoads(const PipelinePlan& pipeline_plan) {
  PipelineState& state = pipeline_.state;
  const ActiveLoads active = active_loads();
  std::set<std::string> undrained_queues;
  for (const TableState& table : state.tables) {
    if (table.phase == TablePhase::kStreaming && table.suspension_reason.empty() &&
        !table.queue.empty())
      undrained_queues.insert(table.queue);
  }
  for (const std::string& queue : undrained_queues) FinishQueue(queue);

  std::vector<LoadJob> jobs = BuildLoadJobs(pipeline_plan);
  std::erase_if(
      jobs, [&](const LoadJob& job) { return active.contains(state.tables[job[0]].schema->id); });
  std::vector<SchemaPtr> schemas;
  for (const LoadJob& job : jobs) {
    for (const size_t member : job) schemas.push_back(state.tables[member].schema);
  }
  std::unique_ptr<Snapshot> snapshot;
  if (!state.checkpoint.position) {
    state.checkpoint.as_of = GetWallTime();
    snapshot = pipeline_.connections.log.Start(schemas, context_);
    state.checkpoint.position = snapshot->position();
    pipeline_.connections.target.Begin();
    pipeline_.Commit("start");
  }
  if (jobs.empty()) return;
  pipeline_.shared.committed_position =
      std::make_shared<const Position>(*state.checkpoint.position);

  workers_.remove_if([](const Worker& worker) { return worker.ended.load(); });
  Worker& worker = workers_.emplace_back(pipeline_plan, std::move(jobs), state, pipeline_.run_state,
                                         pipeline_.connections.log.MakeSnapshotFactory(schemas),
                                         std::move(snapshot));
  const std::scoped_lock lock(mutex_);
  for (const SchemaPtr& schema : schemas)
    active_loads_[schema->id] = pipeline_plan.plans.at(schema->name).inspection;
  worker.thread = std::jthread([this, &worker] { RunWorker(worker); });
}

void LoadScheduler::RunWorker(Worker& worker) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, context_.stop.get_token(),
                [&] { return running_worker_count_ < kMaxWorkers; });
  ++running_worker_count_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    RunLoadJobs(worker);
  } catch (...) {
    failure = std::current_exception();
  }
  worker.snapshot.reset();
  lock.lock();
  --running_worker_count_;
  if (!failure_) failure_ = failure;
  worker.ended = true;
  changed_.notify_all();
}

void LoadScheduler::RunLoadJobs(Worker& worker) {
  context_.ThrowIfStopped();
  const PipelineConnections connections = pipeline_.connections;
  const std::unique_ptr<Target> target =
      connections.target.info().single_writer ? nullptr : connect_.target(context_);
  if (target) target->state().Read();
  PipelineContext worker_pipeline{
      pipeline_.options,
      context_,
      {connections.source, connections.log, target ? *target : connections.target},
      worker.state,
      worker.run_state,
      pipeline_.shared,
      worker.state.tables};
  // A failure, such as no free replication slot, need not stop the other tables from streaming.
  RunWithReconnect(
      context_,
      [&] {
        if (!worker.snapshot) worker.snapshot = worker.take_snapshot(context_);
        return true;
      },
      [&](const Error& /*error*/) {
        return RetryState{.has_timeout = false, .is_retryable = !pipeline_.options.once};
      },
      [](const Error& /*error*/) { return "; an initial load is waiting"; });
  const Position position = worker.snapshot->position();
  const auto wait_for_streaming = [&] {
    ++waiting_worker_count_;
    while (!connections.log.Covers(*pipeline_.shared.committed_position.load(), position))
      context_.Sleep(Duration(20));
    --waiting_worker_count_;
  };
  const PipelineState& state = worker_pipeline.state;
  for (const LoadJob& job : worker.jobs) {
    const int64_t changes = state.checkpoint.change_count;
    try {
      RunLoadJob(worker_pipeline, worker.pipeline_plan, job, *worker.snapshot, wait_for_streaming);
      if (&job == &worker.jobs.back()) worker.snapshot.reset();
      CatchUp(worker_pipeline, job);
    } catch (const Error& error) {
      throw error.WithLocation({.table = state.tables[job[0]].schema->name.ToString()});
    }
    CompletedLoad completed{.change_count = state.checkpoint.change_count - changes};
    for (const size_t member : job) completed.tables.push_back(state.tables[member]);
    const std::scoped_lock lock(mutex_);
    completed_loads_.push_back(std::move(completed));
    changed_.notify_all();
  }
}

bool LoadScheduler::MergeCompletedLoads() {
  std::unique_lock lock(mutex_);
  const std::vector<CompletedLoad> completed_loads = std::exchange(completed_loads_, {});
  const std::exception_ptr failure = failure_;
  lock.unlock();
  PipelineState& state = pipeline_.state;
  for (const CompletedLoad& completed : completed_loads) {
    state.checkpoint.change_count += completed.change_count;
    for (const TableState& table : completed.tables) {
      *FindTable(state.tables, table.schema->id) = table;
      state.checkpoint.version = std::max(state.checkpoint.version, table.load_progress.version);
    }
    FinishQueue(completed.tables[0].queue);
    lock.lock();
    for (const TableState& table : completed.tables) active_loads_.erase(table.schema->id);
    lock.unlock();
  }
  if (failure) std::rethrow_exception(failure);
  return !completed_loads.empty();
}

void LoadScheduler::FinishQueue(const std::string& queue) {
  const ConnectionLease lease = pipeline_.AcquireConnection();
  DrainQueue(pipeline_, queue, "adopt", [&] {
    for (TableState& table : pipeline_.state.tables) {
      if (table.queue != queue || table.phase != TablePhase::kStreaming) continue;
      table.queue.clear();
      table.load_progress = {};
    }
  });
}

void LoadScheduler::WaitForLoads(Duration timeout) {
  for (const SlowWaitTimer timer;
       MergeCompletedLoads(), !idle() && !needs_streaming() && timer.elapsed() < timeout;) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, Duration(20), [&] { return !completed_loads_.empty() || failure_; });
  }
}

}  // namespace tailrace
