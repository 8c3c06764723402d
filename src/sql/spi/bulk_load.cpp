#include "sql/spi/bulk_load.h"

#include "common/strings.h"
#include "model/types/convert.h"

namespace tailrace::sql {

Value LoadColumn::ConvertCell(Cell cell, ConversionBuffers& buffers) const {
  const Value value = source->codec->Decode(cell.bytes(), source->type, buffers.decoded);
  if (compatibility == TypeCompatibility::kAssignable) return value;
  if (key_remapper != nullptr)
    return Convert((*key_remapper)(value), source->type, type, buffers.converted);
  const auto* text = std::get_if<Text>(&value);
  if (text != nullptr && invalid_utf8 == InvalidUtf8Policy::kStoreAsBytes) return Bytes{text->text};
  if (text != nullptr && invalid_utf8 == InvalidUtf8Policy::kReject && !IsUtf8(text->text)) {
    throw Error(ErrorKind::kRow,
                {.message = "the text is not UTF-8, which the target requires",
                 .hint = "correct the value at the source; or keep the table's text as bytes, with "
                         "--raw-text TABLE=yes and --recopy TABLE"});
  }
  return Convert(value, source->type, type, buffers.converted);
}

bool LoadColumn::IsStoredAsNull(Cell cell) const {
  if (!type.empty_is_null || !cell.has_bytes()) return cell.null();
  std::string scratch;
  return IsEmpty(source->codec->Decode(cell.bytes(), source->type, scratch));
}

}  // namespace tailrace::sql
