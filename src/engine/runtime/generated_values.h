#pragma once

#include <memory>
#include <span>
#include <vector>

#include "model/change/batch.h"
#include "model/spi/source.h"
#include "model/state/pipeline_state.h"

namespace tailrace {

// Returns the tables as the change log contains them: without the generated columns that it omits,
// and with the inputs of those columns, even if the user excluded them.
std::vector<TableState> ToLoggedTables(std::span<const TableState> tables, const Source& source);

// Turns the rows of a batch that was read with logged_tables() into rows of the pipeline's tables.
// The source evaluates each omitted generated column, and excluded inputs are removed.
class GeneratedValueFiller {
 public:
  // The arguments must outlive this object.
  GeneratedValueFiller(std::span<const TableState> tables, const Source& source, ChangeLog& log);

  [[nodiscard]] std::span<const TableState> logged_tables() const { return logged_tables_; }
  // Whether FillBatch() copies any table's rows, which doubles their memory.
  [[nodiscard]] bool copies_rows() const { return !affected_tables_.empty(); }

  // Call it once per batch. Returns false if it has reported missed rows to the log, in which case
  // the catalog must be checked before the batch is written.
  bool FillBatch(Batch& batch);

 private:
  bool FillTable(uint32_t table_index, Batch& batch);

  std::span<const TableState> tables_;
  std::vector<TableState> logged_tables_;
  std::vector<uint32_t> affected_tables_;
  ChangeLog& log_;
  std::unique_ptr<ExpressionEvaluator> evaluator_;
};

}  // namespace tailrace
