#include "engine/batch/expression_batch.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "common/bytes.h"

namespace tailrace {
namespace {

// Limits one query, which MariaDB caps at 16 MiB by default.
constexpr size_t kMaxQueryBytes = size_t{4} << 20;
constexpr size_t kQueryBytesPerCell = 16;

class ExpressionBatch {
 public:
  ExpressionBatch(ExpressionEvaluator& evaluator, const TableSchema& table, const Column& output,
                  Arena& arena)
      : evaluator_(evaluator),
        table_(table),
        output_(output),
        arena_(arena),
        row_cells_(table.columns.size()) {
    for (const Column& input : output.source_expression->inputs)
      input_indexes_.push_back(FindInputIndex(table, input));
  }

  std::vector<ExpressionResult> EvaluateChanges(std::span<Change* const> changes) {
    // With one input, an update either has all inputs or leaves the result unchanged.
    tracks_inputs_ = input_indexes_.size() > 1 && !table_.key.empty() &&
                     std::ranges::any_of(changes, [&](const Change* change) {
                       return change->after && !ReadInputs(change->after);
                     });
    std::vector<ExpressionResult> results(changes.size());
    for (size_t index = 0; index < changes.size(); ++index)
      AddChange(*changes[index], results[index]);
    FlushQuery();
    return results;
  }

 private:
  void AddChange(const Change& change, ExpressionResult& result) {
    if (change.operation == Operation::kTruncate) return latest_inputs_.clear();
    std::string old_key;
    if (change.before) {
      if (ReadInputs(change.before)) AddRow(result.before);
      if (tracks_inputs_) old_key = EncodeKey();
    }
    if (!change.after) return;
    const bool has_all_inputs = ReadInputs(change.after);
    if (!tracks_inputs_) {
      if (has_all_inputs) AddRow(result.after);
      return;
    }
    // A key change is evaluated even without inputs, because the lookup for an earlier update
    // cannot find the row under its old key.
    const bool needs_result = change.before || !std::ranges::all_of(inputs_, &Cell::absent);
    const std::string new_key = EncodeKey();
    if (const auto previous = latest_inputs_.extract(change.before ? old_key : new_key)) {
      for (size_t index = 0; index < inputs_.size(); ++index) {
        if (inputs_[index].absent()) inputs_[index] = previous.mapped()[index];
      }
    }
    latest_inputs_[new_key] = inputs_;
    if (needs_result) AddRow(result.after);
  }

  // Unpacks `row` into `row_cells_` and `inputs_`. Returns whether no input is absent.
  bool ReadInputs(Row row) {
    row.Unpack(row_cells_);
    inputs_.clear();
    for (const size_t index : input_indexes_) inputs_.push_back(row_cells_[index]);
    return std::ranges::none_of(inputs_, &Cell::absent);
  }

  [[nodiscard]] std::string EncodeKey() const {
    std::string key;
    for (const size_t index : table_.key) {
      AppendBigEndian(key, row_cells_[index].size);
      if (row_cells_[index].has_bytes()) key += row_cells_[index].bytes();
    }
    return key;
  }

  void AddRow(Cell& result) {
    const auto add_cell = [&](Cell cell) {
      query_cells_.push_back(cell);
      query_bytes_ += kQueryBytesPerCell + (cell.has_bytes() ? cell.bytes().size() : 0);
    };
    for (const Cell input : inputs_) add_cell(input);
    for (const size_t index : table_.key) add_cell(row_cells_[index]);
    pending_results_.push_back(&result);
    query_bytes_ += kQueryBytesPerCell;
    if (query_bytes_ >= kMaxQueryBytes) FlushQuery();
  }

  void FlushQuery() {
    if (pending_results_.empty()) return;
    const std::vector<Cell> values =
        evaluator_.Evaluate(table_, output_, query_cells_, pending_results_.size(), arena_);
    for (size_t index = 0; index < pending_results_.size(); ++index)
      *pending_results_[index] = values.at(index);
    pending_results_.clear();
    query_cells_.clear();
    query_bytes_ = 0;
  }

  ExpressionEvaluator& evaluator_;
  const TableSchema& table_;
  const Column& output_;
  Arena& arena_;
  std::vector<size_t> input_indexes_;
  std::vector<Cell> row_cells_;
  std::vector<Cell> inputs_;
  bool tracks_inputs_ = false;
  std::unordered_map<std::string, std::vector<Cell>> latest_inputs_;  // By encoded key.
  std::vector<Cell> query_cells_;
  std::vector<Cell*> pending_results_;
  size_t query_bytes_ = 0;
};

}  // namespace

size_t FindInputIndex(const TableSchema& table, const Column& input) {
  const auto is_input = [&](const Column& column) {
    return column.name == input.name && !column.zero_is_null;
  };
  return std::ranges::find_if(table.columns, is_input) - table.columns.begin();
}

std::vector<ExpressionResult> EvaluateForChanges(ExpressionEvaluator& evaluator,
                                                 const TableSchema& table, const Column& output,
                                                 std::span<Change* const> changes, Arena& arena) {
  return ExpressionBatch(evaluator, table, output, arena).EvaluateChanges(changes);
}

}  // namespace tailrace
