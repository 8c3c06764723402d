#include "odbc/values.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/bytes.h"
#include "common/strings.h"
#include "model/types/convert.h"
#include "model/types/decimal.h"
#include "model/types/time_format.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::odbc {
namespace {

BufferType GetBufferType(TypeKind kind, const TypeMap& types) {
  switch (kind) {
    case TypeKind::kBool:
    case TypeKind::kInteger:
      return types.binds_numbers ? BufferType::kInteger : BufferType::kAscii;
    case TypeKind::kFloat:
      return types.binds_numbers ? BufferType::kDouble : BufferType::kAscii;
    case TypeKind::kBytes:
      return BufferType::kBytes;
    case TypeKind::kText:
    case TypeKind::kJson:
    case TypeKind::kOther:
      return BufferType::kWide;
    default:
      return BufferType::kAscii;
  }
}

// The cell of a timestamp with a time zone is its neutral text in UTC. A non-zero offset follows
// this separator, as "+hh:mm".
constexpr char kOffsetSeparator = '@';
constexpr size_t kOffsetLength = 6;

std::optional<int64_t> ParseOffsetSeconds(std::string_view offset) {
  const auto time = ParseTimeOfDay(std::string(offset.substr(1)) + ":00");
  if (!time || (offset[0] != '+' && offset[0] != '-')) return std::nullopt;
  return time->nanos / 1'000'000'000 * (offset[0] == '-' ? -1 : 1);
}

// Returns the offset in a cell of GetCellCodec(), or an empty string.
std::string_view GetOffsetText(std::string_view cell, const Type& type) {
  const bool has_offset = type.kind == TypeKind::kTimestampTz && cell.size() > kOffsetLength &&
                          cell[cell.size() - kOffsetLength - 1] == kOffsetSeparator;
  return has_offset ? cell.substr(cell.size() - kOffsetLength) : std::string_view();
}

class ReadCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    if (type.kind == TypeKind::kBytes) return Bytes{bytes};
    if (!GetOffsetText(bytes, type).empty()) bytes.remove_suffix(kOffsetLength + 1);
    return GetTextCodec().Decode(bytes, type, scratch);
  }
};

// Converts "[-]YYYY-MM-DD hh:mm:ss.fff[ ][+hh:mm]" to neutral text. Returns any other `text`
// unchanged.
std::string ToNeutralTimestamp(std::string_view text, TypeKind kind) {
  std::string original(text);
  std::string_view zone;
  int64_t offset = 0;
  if (kind == TypeKind::kTimestampTz && text.size() > kOffsetLength) {
    zone = text.substr(text.size() - kOffsetLength);
    const std::optional<int64_t> seconds = ParseOffsetSeconds(zone);
    if (!seconds) return original;
    offset = *seconds;
    text = absl::StripAsciiWhitespace(text.substr(0, text.size() - kOffsetLength));
  }
  const bool is_bc = absl::ConsumePrefix(&text, "-");
  auto timestamp = ParseTimestampText(std::string(text) + (is_bc ? " BC" : ""),
                                      kind == TypeKind::kDate ? kind : TypeKind::kTimestamp);
  if (!timestamp) return original;
  timestamp->seconds -= offset;
  std::string neutral;
  AppendTimestampText(neutral, *timestamp, kind);
  if (offset != 0) (neutral += kOffsetSeparator) += zone;
  return neutral;
}

std::string ToNeutralText(std::string_view text, TypeKind kind) {
  text = absl::StripAsciiWhitespace(text);
  switch (kind) {
    case TypeKind::kBool:
      return text == "0" || Lowercase(text) == "false" ? "false" : "true";
    case TypeKind::kInteger:
    case TypeKind::kDecimal:
      return NormalizeNumber(text);
    case TypeKind::kDate:
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return ToNeutralTimestamp(text, kind);
    default:
      return std::string(text);
  }
}

}  // namespace

Encoder::Encoder(const sql::LoadColumn& column, const TypeMap& types, int64_t* replacement_count)
    : column_(&column),
      types_(&types),
      type_(&types.GetColumnType(column.type.native)),
      buffer_type_(GetBufferType(type_->type.kind, types)),
      replacement_count_(column.in_key ? nullptr : replacement_count),
      keeps_offset_(column.source->codec == &GetCellCodec() &&
                    type_->type.kind == TypeKind::kTimestampTz) {}

ParameterDescriptor Encoder::descriptor() const {
  return {buffer_type_, type_->national,
          type_->large || type_->national ? types_->limits().max_inline_bytes : SIZE_MAX};
}

void Encoder::Append(Cell cell, ParameterRow& row) {
  row.lengths.push_back(SQL_NULL_DATA);
  if (!cell.has_bytes()) return;
  const Value value = column_->ConvertCell(cell, scratch_);
  if (type_->type.empty_is_null && IsEmpty(value)) return;
  if (!CanRepresent(value) || !types_->CanRepresent(value, *type_))
    throw MakeConversionError(value, type_->type.kind, type_->type);
  const size_t start = row.bytes.size();
  const std::string_view offset =
      keeps_offset_ ? GetOffsetText(cell.bytes(), column_->source->type) : std::string_view();
  if (offset.empty()) {
    AppendValue(value, row.bytes);
  } else {
    AppendWithOffset(std::get<Timestamp>(value), offset, row.bytes);
  }
  row.lengths.back() = static_cast<SQLLEN>(row.bytes.size() - start);
}

bool Encoder::CanRepresent(const Value& value) {
  // A value of a non-text type arrives as Text only if it is invalid, such as a zero date.
  if (const auto* text = std::get_if<Text>(&value))
    return buffer_type_ == BufferType::kWide && CanRepresentText(text->text);
  if (const auto* bytes = std::get_if<Bytes>(&value)) {
    return type_->fixed ? bytes->bytes.size() == type_->max_bytes
                        : bytes->bytes.size() <= type_->max_bytes;
  }
  if (const auto* decimal = std::get_if<Decimal>(&value))
    return CanRepresentDecimal(decimal->digits);
  if (const auto* wide = std::get_if<double>(&value))
    return type_->has_nan || *wide == 0 || std::isnormal(*wide);
  if (const auto* narrow = std::get_if<float>(&value))
    return type_->has_nan || *narrow == 0 || std::isnormal(*narrow);
  return sql::IsInStandardRange(value);
}

bool Encoder::CanRepresentText(std::string_view text) {
  if (type_->charset == kUtf8) return text.size() <= type_->max_bytes && IsUtf8(text);
  if (type_->charset == kUtf16 && text.size() <= type_->max_bytes / 2) return IsUtf8(text);
  text_.clear();
  return AppendConverted(text_, text, kUtf8, type_->charset) && text_.size() <= type_->max_bytes;
}

bool Encoder::CanRepresentDecimal(std::string_view digits) const {
  const auto parts = SplitDecimal(digits);
  if (!parts) return type_->has_nan;
  if (type_->digits == 0) return true;
  const DecimalParts trimmed = parts->Normalize();
  const std::string all_digits = std::string(trimmed.whole).append(trimmed.fraction);
  return all_digits.empty() ||
         (std::cmp_less(all_digits.find_last_not_of('0') - all_digits.find_first_not_of('0'),
                        type_->digits) &&
          std::cmp_less_equal(std::max(trimmed.whole.size(), trimmed.fraction.size()),
                              type_->exponent));
}

void Encoder::AppendValue(const Value& value, std::string& out) {
  if (buffer_type_ == BufferType::kAscii) return AppendAscii(value, out);
  if (buffer_type_ == BufferType::kBytes) {
    out += std::get<Bytes>(value).bytes;
  } else if (buffer_type_ == BufferType::kInteger) {
    const auto* flag = std::get_if<bool>(&value);
    AppendNative<int64_t>(out, flag != nullptr ? (*flag ? 1 : 0) : std::get<int64_t>(value));
  } else if (buffer_type_ == BufferType::kDouble) {
    const auto* narrow = std::get_if<float>(&value);
    AppendNative<double>(out, narrow != nullptr ? *narrow : std::get<double>(value));
  } else if (replacement_count_ == nullptr) {
    AppendWide(out, std::get<Text>(value).text);
  } else {
    text_ = std::get<Text>(value).text;
    *replacement_count_ += std::ranges::count_if(text_, absl::ascii_iscntrl);
    std::ranges::replace_if(text_, absl::ascii_iscntrl, ' ');
    AppendWide(out, text_);
  }
}

void Encoder::AppendAscii(const Value& value, std::string& out) const {
  const Type& type = type_->type;
  if (const auto* flag = std::get_if<bool>(&value)) {
    out += *flag ? '1' : '0';
    return;
  }
  const size_t start = out.size();
  AppendText(out, value, type.kind == TypeKind::kTimestampTz ? TypeKind::kTimestamp : type.kind);
  if (type.kind == TypeKind::kTimestampTz) out += types_->utc_suffix;
  if (type.kind == TypeKind::kFloat && out.ends_with("Infinity"))
    out.resize(out.size() - std::strlen("inity"));
  // A server may count trailing zeros against the precision.
  if (type.kind == TypeKind::kDecimal)
    out.resize(start + sql::TrimTrailingZeros(std::string_view(out).substr(start)).size());
}

void Encoder::AppendWithOffset(Timestamp timestamp, std::string_view offset,
                               std::string& out) const {
  timestamp.seconds += ParseOffsetSeconds(offset).value_or(0);
  AppendTimestampText(out, timestamp, TypeKind::kTimestamp);
  if (timestamp.nanos == 0) out += types_->zero_fraction;
  out += offset;
}

const Codec& GetCellCodec() {
  static const ReadCodec codec;
  return codec;
}

bool ReadCell(Cursor& cursor, size_t column, const Type& type, const TypeMap& types,
              std::string& out) {
  const BufferType buffer_type = GetBufferType(type.kind, types);
  if (buffer_type == BufferType::kWide || buffer_type == BufferType::kBytes)
    return cursor.Read(column, buffer_type, out);
  std::string buffer;
  if (!cursor.Read(column, buffer_type, buffer)) return false;
  if (buffer_type != BufferType::kDouble) {
    out += ToNeutralText(buffer, type.kind);
    return true;
  }
  const auto number = LoadNative<double>(buffer);
  AppendText(out, type.size == 32 ? Value(static_cast<float>(number)) : Value(number), type.kind);
  return true;
}

std::string NormalizeNumber(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  absl::ConsumePrefix(&text, "+");
  std::string number(text);
  if (const size_t first = text.starts_with('-') ? 1 : 0; text.substr(first).starts_with('.'))
    number.insert(first, 1, '0');
  std::string plain;
  return AppendPlainNumber(plain, number) ? plain : number;
}

}  // namespace tailrace::odbc
