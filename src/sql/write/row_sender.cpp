#include "sql/write/row_sender.h"

#include <algorithm>

#include "engine/planning/planner.h"

namespace tailrace::sql {
namespace {

void SendInBulk(const BulkLoadRequest& load, size_t max_rows, StatementExecutor& executor) {
  if (max_rows == 0 || max_rows >= load.rows) return executor.BulkLoad(load);
  BulkLoadRequest chunk = load;
  for (size_t first = 0; first < load.rows; first += max_rows) {
    chunk.rows = std::min(max_rows, load.rows - first);
    chunk.read_row = [&](size_t row, std::span<Cell> cells) { load.read_row(first + row, cells); };
    chunk.format_key = [&](size_t row) { return load.format_key(first + row); };
    executor.BulkLoad(chunk);
  }
}

}  // namespace

size_t GetStatementsPerRoundTrip(SendMode mode, size_t batch_size) {
  if (mode != SendMode::kBatch) return 1;
  return batch_size != 0 ? batch_size : kDefaultBatchSize;
}

void RowSender::Send(const BulkLoadRequest& load, SendMode mode, size_t batch_size) const {
  if (mode == SendMode::kBulk) return SendInBulk(load, batch_size, statement_batch.Flush());
  const size_t width = load.columns.size();
  const size_t max_rows =
      mode == SendMode::kMultiRow
          ? std::min({batch_size != 0 ? batch_size : kDefaultBatchSize,
                      capabilities.max_parameters / width, capabilities.max_insert_rows})
          : 1;
  const size_t max_bytes =
      std::min(StatementBatch::kMaxBytes, capabilities.max_statement_bytes / 2);
  const std::string prefix = dialect.BuildLoadPrefix(load) + " VALUES";
  std::vector<Cell> cells(width);
  for (size_t row = 0; row < load.rows;) {
    Statement insert{.sql = prefix};
    size_t bytes = 0;
    do {
      load.read_row(row++, cells);
      insert.sql += insert.parameters.empty() ? " (" : ", (";
      for (size_t column = 0; column < width; ++column) {
        insert.parameters.emplace_back(load.columns[column], cells[column]);
        insert.sql += dialect.FormatPlaceholder(insert.parameters.size());
        insert.sql += column + 1 < width ? ", " : ")";
      }
      bytes += Row::GetPackedSize(cells);
    } while (row < load.rows && insert.parameters.size() < max_rows * width && bytes < max_bytes);
    statement_batch.Add(std::move(insert));
    statement_batch.FlushIfFull(GetStatementsPerRoundTrip(mode, batch_size));
  }
  statement_batch.Flush();
}

}  // namespace tailrace::sql
