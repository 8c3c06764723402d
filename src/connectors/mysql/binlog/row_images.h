#pragma once

#include <string>
#include <vector>

#include "connectors/mysql/binlog/events.h"
#include "connectors/mysql/binlog/table_map.h"
#include "model/change/batch.h"

namespace tailrace::mysql {

// Iterates over the rows of one event. Each image has one cell of raw binlog bytes per table map
// column; omitted columns are absent.
class RowImages {
 public:
  // `event` and `map` must outlive this object.
  RowImages(const Event& event, const TableMap& map);
  RowImages(const RowImages&) = delete;
  RowImages& operator=(const RowImages&) = delete;

  // Returns false after the last row.
  bool Next();

  // The table map indexes of the columns in the after-image.
  [[nodiscard]] const std::vector<size_t>& after_columns() const { return after_columns_; }

  Operation operation = Operation::kUpdate;
  bool cascades = true;  // The source's foreign keys may have cascaded without logging it.
  std::vector<Cell> before;
  std::vector<Cell> after;
  std::vector<bool> is_json_diff;  // By column: `after` holds only diffs to the JSON in `before`.

 private:
  std::vector<size_t> ReadColumnBitmap();
  void ReadImage(const std::vector<size_t>& present, std::vector<Cell>& cells);
  void ReadJsonDiffBitmap();

  const TableMap& map_;
  const bool partial_;
  std::string inflated_;
  ByteReader in_;
  std::vector<size_t> before_columns_;
  std::vector<size_t> after_columns_;
};

}  // namespace tailrace::mysql
