#include "connectors/postgres/target/encoder.h"

#include "model/types/convert.h"

namespace tailrace::postgres {

ValueEncoder::ValueEncoder(const sql::LoadColumn& column, int server_version)
    : column_(&column),
      codec_(FindBinaryCodec(column.type)),
      finite_intervals_(server_version < 17 && column.type.kind == TypeKind::kInterval) {
  const Codec* source = column.source->codec;
  const bool same_bytes = source == codec_ || (source == &GetTextCodec() &&
                                               column.source->type.kind == TypeKind::kText &&
                                               codec_ == &GetPlainTextCodec());
  passes_through_ =
      same_bytes && column.compatibility == TypeCompatibility::kAssignable && !finite_intervals_;
}

void ValueEncoder::AppendBinary(std::string& out, Cell cell,
                                sql::ConversionBuffers& scratch) const {
  if (passes_through_) {
    out += cell.bytes();
    return;
  }
  const Value value = column_->ConvertCell(cell, scratch);
  if (finite_intervals_ && std::get<Interval>(value).infinite())
    throw MakeConversionError(value, TypeKind::kInterval, column_->type);
  codec_->Encode(out, value);
}

void ValueEncoder::AppendText(std::string& out, Cell cell, sql::ConversionBuffers& scratch) const {
  const Value value = column_->ConvertCell(cell, scratch);
  const size_t start = out.size();
  AppendInputText(out, value, column_->type);
  // A text parameter would be truncated at the NUL.
  if (out.find('\0', start) != std::string::npos)
    throw MakeConversionError(value, column_->type.kind, column_->type);
}

}  // namespace tailrace::postgres
