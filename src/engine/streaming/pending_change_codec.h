#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/change/batch.h"
#include "model/state/pipeline_state.h"

// The format in which a loading table's changes are queued in the target. See
// docs/reference/state.md.
namespace tailrace {

class PendingChangeSerializer {
 public:
  [[nodiscard]] size_t bytes() const { return bytes_.size(); }

  // `end` is the position immediately after the change's transaction.
  void Add(const Change& change, const TableSchema& table, const Position& end);
  void Add(const CascadeEvent& cascade, const TableSchema& table, const Position& end);
  // Returns the serialized text of everything added so far, and resets the serializer.
  std::string Take();

 private:
  void AppendHeader(char tag, const TableSchema& table, const Position& end, SourceCommit commit);
  void AddRow(Row row, const TableSchema& table);

  std::string bytes_;
  Position end_;
  bool has_commit_ = false;  // The last position was written with its commit.
  std::string table_id_;
  std::vector<Cell> cells_;
};

// Appends to `batch` the changes in `text` for which `should_include(table, end)` is true.
void DeserializePendingChanges(
    std::string_view text, std::span<const TableState> tables,
    const std::function<bool(const TableState&, const Position&)>& should_include, Batch& batch);

}  // namespace tailrace
