#pragma once

#include <functional>

#include "model/change/batch.h"
#include "spill/spill_file.h"

namespace tailrace {

// Spools batches of snapshot rows to disk, so that they can be written later or retried.
class RowSpool {
 public:
  [[nodiscard]] bool empty() const { return file_.size() == 0; }
  // Returns the memory that the rows added since the last EndBatch() will need when replayed.
  [[nodiscard]] size_t pending_bytes() const { return pending_bytes_; }

  void Add(Row row, size_t column_count);
  // Ends the batch of the rows added since the last call, which belong to the table index `table`.
  void EndBatch(uint32_t table, bool complete);

  void Replay(const std::function<void(Batch&)>& consume) const;

 private:
  SpillFile file_;
  std::vector<Cell> cells_;
  std::string record_;
  size_t pending_bytes_ = 0;
};

}  // namespace tailrace
