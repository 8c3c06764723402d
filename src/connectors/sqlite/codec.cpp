#include "connectors/sqlite/codec.h"

#include <fmt/format.h>

#include <cmath>

#include "common/bytes.h"
#include "connectors/sqlite/key_representations.h"
#include "model/types/convert.h"
#include "model/types/decimal.h"

namespace tailrace::sqlite {
namespace {

constexpr int64_t kMaxExactDoubleInteger = int64_t{1} << 53;

std::optional<Value> AsFloat(const Value& stored) {
  if (const auto* number = std::get_if<int64_t>(&stored)) {
    if (*number >= -kMaxExactDoubleInteger && *number <= kMaxExactDoubleInteger)
      return static_cast<double>(*number);
  }
  // SQLite cannot store NaN as a REAL.
  if (const auto* text = std::get_if<Text>(&stored); text && text->text == "NaN")
    return std::nan("");
  return std::holds_alternative<double>(stored) ? std::optional(stored) : std::nullopt;
}

std::optional<Value> AsDecimal(const Value& stored, const Type& type, std::string& scratch) {
  const auto* text = std::get_if<Text>(&stored);
  if (std::holds_alternative<Bytes>(stored)) return {};
  const std::string_view digits =
      text != nullptr ? text->text : scratch = FormatPlainNumber(stored);
  const auto parts = SplitDecimal(digits);
  if (!parts) return type.size == 0 ? ParseText(digits, type, scratch) : std::nullopt;
  // No engine prints a number as "007" or "7.".
  if ((parts->whole.size() > 1 && parts->whole[0] == '0') || digits.ends_with('.')) return {};
  const DecimalParts trimmed = parts->Normalize();
  const bool fits = type.size == 0 || (std::ssize(trimmed.fraction) <= type.scale &&
                                       std::ssize(trimmed.whole) <= type.size - type.scale);
  if (!fits) return {};
  if (type.size == 0 || std::ssize(parts->fraction) == type.scale) return Decimal{digits};
  scratch = fmt::format("{}{}{}{:0<{}}", parts->negative ? "-" : "", parts->whole,
                        type.scale > 0 ? "." : "", trimmed.fraction, type.scale);
  return Decimal{scratch};
}

std::optional<Value> ParseStoredText(std::string_view text, const Type& type,
                                     std::string& scratch) {
  // Also accepts the formats that SQLite's date functions and common drivers write.
  if (type.kind == TypeKind::kTimestamp || type.kind == TypeKind::kTimestampTz) {
    scratch = text;
    if (StartsWithPattern(text, "9999-99-99T")) scratch[10] = ' ';
    if (text.ends_with("+00:00")) scratch.resize(text.size() - 3);
    if (text.ends_with('Z')) scratch.replace(text.size() - 1, 1, "+00");
    text = scratch;
  }
  const std::optional<Value> value = ParseText(text, type, scratch);
  if (!value) return {};
  const auto* timestamp = std::get_if<Timestamp>(&*value);
  const auto* time = std::get_if<TimeOfDay>(&*value);
  const int64_t nanos =
      (timestamp != nullptr ? timestamp->nanos : 0) + (time != nullptr ? time->nanos : 0);
  if (type.scale <= 6 && nanos % 1000 != 0) return {};
  // Times and timestamps may have trailing fractional zeros. Any other text must equal the value's
  // canonical form.
  if (StartsWithPattern(text, "9999-99-99 99:99:99") ||
      (time != nullptr && StartsWithPattern(text, "99:99:99")))
    return value;
  std::string printed;
  AppendText(printed, *value, type.kind);
  return printed == text ? value : std::nullopt;
}

class StorageClassCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    if (const auto value = AsType(DecodeStoredValue(bytes), type, scratch)) return *value;
    throw Error(
        ErrorKind::kTable,
        {.message = "a value of another type was written just before the table's copy began",
         .hint = "run the command again"});
  }
};

}  // namespace

bool AppendCell(std::string& out, sqlite3_stmt* row, int column) {
  sqlite3_value* value = sqlite3_column_value(row, column);
  switch (const int type = sqlite3_value_type(value)) {
    case SQLITE_NULL:
      return false;
    case SQLITE_INTEGER:
      AppendNative<int64_t>(out += 'i', sqlite3_value_int64(value));
      break;
    case SQLITE_FLOAT:
      AppendNative(out += 'f', sqlite3_value_double(value));
      break;
    default:
      (out += type == SQLITE_BLOB ? 'b' : 't') += GetValueBytes(value);
  }
  return true;
}

Value DecodeStoredValue(std::string_view cell) {
  const std::string_view bytes = cell.substr(1);
  switch (cell[0]) {
    case 'i':
      return LoadNative<int64_t>(bytes);
    case 'f':
      return LoadNative<double>(bytes);
    case 'b':
      return Bytes{bytes};
    default:
      return Text{bytes};
  }
}

std::optional<Value> AsType(const Value& stored, const Type& type, std::string& scratch) {
  const auto* number = std::get_if<int64_t>(&stored);
  const auto* text = std::get_if<Text>(&stored);
  switch (type.kind) {
    case TypeKind::kBool:
      return number != nullptr && (*number == 0 || *number == 1)
                 ? std::optional<Value>(*number == 1)
                 : std::nullopt;
    case TypeKind::kInteger:
      return number != nullptr ? std::optional(stored) : std::nullopt;
    case TypeKind::kFloat:
      return AsFloat(stored);
    case TypeKind::kDecimal:
      return AsDecimal(stored, type, scratch);
    case TypeKind::kText:
      if (text != nullptr) return stored;
      if (const auto* blob = std::get_if<Bytes>(&stored)) return Text{blob->bytes};
      scratch.clear();
      AppendText(scratch, stored, TypeKind::kText);
      return Text{scratch};
    case TypeKind::kBytes:
      if (std::holds_alternative<Bytes>(stored)) return stored;
      return Bytes{std::get<Text>(AsType(stored, Type{}, scratch).value()).text};
    default:
      return text != nullptr ? ParseStoredText(text->text, type, scratch) : std::nullopt;
  }
}

const Codec& GetStorageClassCodec() {
  static const StorageClassCodec codec;
  return codec;
}

}  // namespace tailrace::sqlite
