#include "engine/initial_load/parallel_scanner.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "common/concurrency/task_group.h"
#include "common/error.h"

namespace tailrace {
namespace {

// The batch size doubles: a small first batch starts the target early, and large ones pause it less
// often.
constexpr size_t kFirstBatchBytes = size_t{1} << 20;
constexpr size_t kMaxScanBatchBytes = size_t{8} << 20;
// A batch that is consumed on the thread that read it should fit in the CPU cache.
constexpr size_t kCachedBatchBytes = size_t{256} << 10;
constexpr size_t kMinRangeBytes = size_t{1} << 20;
constexpr size_t kMinParallelRanges = 4;

// The batches that each worker has read ahead.
class ReadAheadQueues {
 public:
  struct Item {
    Batch batch;
    bool last;
  };

  ReadAheadQueues(size_t count, size_t capacity) : queues_(count), capacity_(capacity) {}

  // An empty queue accepts a batch of any size.
  void Push(size_t worker, Item item, const std::stop_token& stop_token) {
    std::unique_lock lock(mutex_);
    WorkerQueue& queue = queues_[worker];
    const auto has_capacity = [&] {
      return queue.items.empty() || queue.bytes + item.batch.bytes() <= capacity_;
    };
    if (!changed_.wait(lock, stop_token, has_capacity)) throw MakeInterruptedError();
    queue.bytes += item.batch.bytes();
    queue.items.push_back(std::move(item));
    changed_.notify_all();
  }

  Item Pop(size_t worker, const std::stop_token& stop_token) {
    std::unique_lock lock(mutex_);
    WorkerQueue& queue = queues_[worker];
    if (!changed_.wait(lock, stop_token, [&] { return !queue.items.empty(); }))
      throw MakeInterruptedError();
    Item item = std::move(queue.items.front());
    queue.items.pop_front();
    queue.bytes -= item.batch.bytes();
    changed_.notify_all();
    return item;
  }

 private:
  struct WorkerQueue {
    std::deque<Item> items;
    size_t bytes = 0;
  };

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<WorkerQueue> queues_;
  const size_t capacity_;
};

}  // namespace

ParallelScanner::ParallelScanner(TableReader& reader, ScanRequest scan, size_t jobs,
                                 size_t memory_limit_bytes)
    : reader_(reader), scan_(std::move(scan)), memory_limit_bytes_(memory_limit_bytes) {
  reader.AbandonScan();
  if (jobs > 1 || scan_.resumable) {
    ranges_ = reader.Split(
        scan_, std::clamp(memory_limit_bytes / (8 * jobs), kMinRangeBytes, kMaxScanBatchBytes));
  }
  while (jobs > 1 && ranges_.size() >= kMinParallelRanges &&
         forks_.size() < std::min(jobs, ranges_.size())) {
    std::unique_ptr<TableReader> fork = reader.Fork(scan_);
    if (!fork) break;
    forks_.push_back(std::move(fork));
  }
  if (forks_.empty() && (!scan_.resumable || ranges_.size() < kMinParallelRanges)) ranges_ = {""};
}

void ParallelScanner::ScanInOrder(bool large, const std::function<void(Batch&)>& consume) {
  // Each worker has one batch in progress and one in its queue.
  const size_t bytes_per_worker = memory_limit_bytes_ / (4 * worker_count());
  const size_t max_bytes =
      large ? bytes_per_worker : std::min(bytes_per_worker, kMaxScanBatchBytes);
  ReadAheadQueues queues(worker_count(), max_bytes);
  TaskGroup tasks;
  for (size_t worker = 0; worker < worker_count(); ++worker) {
    tasks.Start([&, worker](const std::stop_token& stop_token) {
      RunWorker(worker, large ? max_bytes : std::min(max_bytes, kFirstBatchBytes), max_bytes,
                stop_token, [&](Batch& batch, bool last) {
                  queues.Push(worker, {std::move(batch), last}, stop_token);
                });
    });
  }
  tasks.Finish([&](const std::stop_token& stop_token) {
    for (size_t range = 0; range < ranges_.size();) {
      ReadAheadQueues::Item item = queues.Pop(range % worker_count(), stop_token);
      if (item.last) ++range;
      item.batch.complete = range == ranges_.size();
      if (item.batch.complete || !item.batch.changes.empty()) consume(item.batch);
    }
  });
}

void ParallelScanner::ScanConcurrently(const std::function<void(size_t, const Batch&)>& consume) {
  const size_t bytes = std::min(memory_limit_bytes_ / (4 * worker_count()), kCachedBatchBytes);
  TaskGroup tasks;
  for (size_t worker = 0; worker < worker_count(); ++worker) {
    tasks.Start([&, worker](const std::stop_token& stop_token) {
      RunWorker(worker, bytes, bytes, stop_token,
                [&](Batch& batch, bool /*last*/) { consume(worker, batch); });
    });
  }
  tasks.Finish();
}

void ParallelScanner::RunWorker(size_t worker, size_t first_bytes, size_t max_bytes,
                                const std::stop_token& stop_token, const BatchCallback& deliver) {
  TableReader& reader = forks_.empty() ? reader_ : *forks_[worker];
  ScanRequest scan = scan_;
  size_t bytes = std::max<size_t>(first_bytes, 1);
  for (size_t range = worker; range < ranges_.size(); range += worker_count()) {
    scan.range = ranges_[range];
    for (bool has_more = true; has_more; bytes = std::max(bytes, std::min(2 * bytes, max_bytes))) {
      if (stop_token.stop_requested()) throw MakeInterruptedError();
      Batch batch{.from_snapshot = true};
      has_more = reader.Read(scan, batch, bytes, stop_token);
      deliver(batch, !has_more);
    }
  }
}

}  // namespace tailrace
