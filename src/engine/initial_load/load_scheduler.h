#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <vector>

#include "engine/initial_load/load_jobs.h"
#include "engine/runtime/pipeline_context.h"
#include "model/spi/connector_factory.h"

namespace tailrace {

// Runs initial loads on worker threads while the pipeline continues to stream changes. The tables
// scheduled by one call to StartLoads() share a snapshot and a thread.
class LoadScheduler {
 public:
  // The arguments must outlive the scheduler. Its destructor abandons any running loads.
  LoadScheduler(PipelineContext& pipeline, const ConnectorFactory& connect);
  ~LoadScheduler();

  // Starts loading the tables that need a load and have none running. Starts the change log first
  // if necessary.
  void StartLoads(const PipelinePlan& pipeline_plan);
  // Merges the completed loads into the pipeline's state and applies the rest of their queues.
  // Returns whether there were any. Rethrows the error of a failed load.
  bool MergeCompletedLoads();
  // Merges loads as they complete, until none is left, one is waiting for streaming, or `timeout`
  // expires.
  void WaitForLoads(Duration timeout);

  // These three are thread-safe.
  [[nodiscard]] ActiveLoads active_loads() const {
    const std::scoped_lock lock(mutex_);
    return active_loads_;
  }
  [[nodiscard]] bool idle() const {
    const std::scoped_lock lock(mutex_);
    return active_loads_.empty();
  }
  [[nodiscard]] bool needs_streaming() const { return waiting_worker_count_ > 0; }

 private:
  struct Worker;
  struct CompletedLoad {
    std::vector<TableState> tables;
    int64_t change_count;  // Changes applied to the tables since the snapshot.
  };

  void RunWorker(Worker& worker);
  void RunLoadJobs(Worker& worker);
  void FinishQueue(const std::string& queue);

  PipelineContext& pipeline_;
  const ConnectorFactory& connect_;
  Context context_;  // The context of the loads.
  const std::stop_callback<std::function<void()>> forward_stop_;
  std::atomic<int> waiting_worker_count_ = 0;

  mutable std::mutex mutex_;  // Guards the next five fields.
  std::condition_variable_any changed_;
  ActiveLoads active_loads_;
  std::vector<CompletedLoad> completed_loads_;
  std::exception_ptr failure_;
  int running_worker_count_ = 0;

  std::list<Worker> workers_;
};

}  // namespace tailrace
