#include "columnar/row_stream.h"

#include <arrow/array/array_binary.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "columnar/arrow_status.h"

namespace tailrace::columnar {
namespace {

Cell GetCell(const arrow::Array& column, int64_t row) {
  if (column.IsNull(row)) return {};
  if (arrow::is_binary_like(column.type_id()))
    return Cell::FromBytes(static_cast<const arrow::BinaryArray&>(column).GetView(row));
  if (arrow::is_large_binary_like(column.type_id()))
    return Cell::FromBytes(static_cast<const arrow::LargeBinaryArray&>(column).GetView(row));
  const int width = column.data()->type->byte_width();
  return {column.data()->GetValues<char>(1, (column.offset() + row) * width), width};
}

}  // namespace

struct RowStream::Impl {
  std::shared_ptr<arrow::RecordBatchReader> reader;
  arrow::ArrayVector columns;
  int64_t row_count = 0;
  int64_t next_row = 0;
};

RowStream::RowStream(OwnedArrowStream& stream)
    : impl_(std::make_unique<Impl>(Unwrap(arrow::ImportRecordBatchReader(stream.get())))) {}

RowStream::~RowStream() = default;

bool RowStream::Advance() {
  Impl& impl = *impl_;
  while (impl.next_row == impl.row_count) {
    const auto batch = Unwrap(impl.reader->Next());
    if (!batch) return false;
    impl.columns = batch->columns();
    impl.row_count = batch->num_rows();
    impl.next_row = 0;
  }
  ++impl.next_row;
  return true;
}

bool RowStream::Next(std::span<Cell> cells) {
  if (!Advance()) return false;
  for (size_t column = 0; column < cells.size(); ++column)
    cells[column] = GetCell(*impl_->columns[column], impl_->next_row - 1);
  return true;
}

bool RowStream::NextAsText(std::vector<std::optional<std::string>>& texts) {
  if (!Advance()) return false;
  const int64_t row = impl_->next_row - 1;
  texts.clear();
  for (const auto& column : impl_->columns) {
    if (column->IsNull(row)) {
      texts.emplace_back();
    } else if (arrow::is_base_binary_like(column->type_id())) {
      texts.emplace_back(GetCell(*column, row).bytes());
    } else {
      texts.emplace_back(Unwrap(column->GetScalar(row))->ToString());
    }
  }
  return true;
}

}  // namespace tailrace::columnar
