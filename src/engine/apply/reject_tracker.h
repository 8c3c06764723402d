#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/apply/row_error_isolation.h"
#include "model/spi/target.h"
#include "model/state/pipeline_state.h"

namespace tailrace {

// A batch with stored rejects prepended for retry.
struct BatchWithRejects {
  // The original mappings, but with text codecs for the rejects' tables.
  std::vector<TableMapping> mappings;
  Batch batch;
  size_t reject_count = 0;
};

// Tracks which rows have rejects, so that no change is applied before an earlier change to the same
// row. Invalid after a transaction that used it is rolled back.
class RejectTracker {
 public:
  // Concurrent trackers, each for its own tables, must share `last_id`.
  RejectTracker(Target& target, std::span<const TableState> tables, WallTime run_start_time,
                std::atomic<int64_t>* last_id = nullptr);

  [[nodiscard]] int64_t size() const { return std::ssize(entries_); }
  [[nodiscard]] bool HasRejects(const std::string& table_id) const;
  // The number of rejects from this run, by table id.
  [[nodiscard]] const std::map<std::string, int64_t>& recent() const { return recent_; }

  // Increases whenever the tracker modifies the stored rejects.
  [[nodiscard]] int64_t update_count() const { return update_count_; }

  // Removes the rejects of the rows that `batch` changes, or all rejects if `all` is true, and
  // prepends them to the batch. The result may point into `batch`.
  std::optional<BatchWithRejects> PrependRejectsForRetry(std::span<const TableMapping> mappings,
                                                         const Batch& batch, bool all);
  void StoreRejects(std::span<const TableMapping> mappings,
                    std::span<const RejectedChange> rejected);
  // Stores feed messages that identify no row. They belong to no table, and are never retried.
  void StoreMalformedMessages(std::vector<Reject> rejects);
  // Removes the rejects of a table that is being reloaded, matched by `id` or `name`. Returns their
  // number.
  int64_t Clear(const std::string& id, const std::string& name = {});
  // Deletes the removed rejects from the target.
  void Flush();

 private:
  struct Entry {
    std::string table_id;
    std::string table;
    bool recent;
    std::vector<uint64_t> row_hashes;  // A collision only causes an unnecessary retry.
  };

  void UpdateStored(std::span<const Reject> added, std::span<const int64_t> removed);
  void AddEntry(const Reject& reject, std::vector<uint64_t> row_hashes);
  std::vector<int64_t> FindAffectedRejects(std::span<const TableMapping> mappings,
                                           const Batch& batch, bool all) const;
  std::vector<int64_t> RemoveEntries(std::vector<int64_t> ids);

  Target& target_;
  const WallTime run_start_time_;
  std::map<std::string, int64_t> recent_;
  std::map<int64_t, Entry> entries_;
  std::unordered_map<uint64_t, std::set<int64_t>> by_row_;
  std::set<TableName> targets_;  // Target tables that have had rejects.
  std::vector<int64_t> removed_ids_;
  int64_t next_id_ = 1;
  int64_t update_count_ = 0;
  std::atomic<int64_t>* last_id_;
};

}  // namespace tailrace
