#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/spi/table_reader.h"

namespace tailrace {

// Reads one scan, with several workers if its table is large. Buffers at most `memory_limit_bytes`.
// The reader remains usable after any failure other than the source's.
class ParallelScanner {
 public:
  ParallelScanner(TableReader& reader, ScanRequest scan, size_t jobs, size_t memory_limit_bytes);

  // Calls `consume` on this thread, with the rows in the order of a single-threaded scan. The last
  // batch is `complete`, and may be empty. `large` prefers fewer batches to speed.
  void ScanInOrder(bool large, const std::function<void(Batch&)>& consume);

  // Calls `consume` concurrently on the workers' threads.
  void ScanConcurrently(const std::function<void(size_t worker, const Batch&)>& consume);

 private:
  // Receives a batch, and whether it is the last of its range.
  using BatchCallback = std::function<void(Batch& batch, bool last)>;

  [[nodiscard]] size_t worker_count() const { return forks_.empty() ? 1 : forks_.size(); }
  void RunWorker(size_t worker, size_t first_bytes, size_t max_bytes,
                 const std::stop_token& stop_token, const BatchCallback& deliver);

  TableReader& reader_;
  const ScanRequest scan_;
  const size_t memory_limit_bytes_;
  std::vector<std::string> ranges_;  // Assigned to the workers round-robin.
  // If there are forks, they read all ranges. `reader_` may release its table lock between ranges,
  // and would then queue behind an ALTER TABLE that is waiting for the forks.
  std::vector<std::unique_ptr<TableReader>> forks_;
};

}  // namespace tailrace
