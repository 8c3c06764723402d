#include "connectors/mysql/binlog/column_decoder.h"

#include <absl/time/civil_time.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "connectors/mysql/binlog/binary_json.h"
#include "connectors/mysql/binlog/packed_values.h"
#include "connectors/mysql/binlog/wire.h"
#include "connectors/mysql/codecs.h"
#include "connectors/mysql/types.h"

namespace tailrace::mysql {
namespace {

uint64_t DecodeLittleEndian(std::string_view bytes) {
  return ByteReader(bytes).ReadLittleEndian(bytes.size());
}

uint64_t DecodeBigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = (number << 8) | static_cast<uint8_t>(byte);
  return number;
}

int64_t DecodeSignedLittleEndian(std::string_view bytes) {
  const size_t unused = 64 - (8 * bytes.size());
  return static_cast<int64_t>(DecodeLittleEndian(bytes) << unused) >> unused;
}

// Each of the `size` bytes holds two decimal digits.
uint64_t FractionToMicros(uint64_t fraction, size_t size) {
  return fraction * std::array{0, 10'000, 100, 1}.at(size);
}

// A TIME or DATETIME is one big-endian number with the sign bit inverted and the fraction in the
// last bytes.
int64_t DecodePackedTime(std::string_view bytes, int scale) {
  const size_t fraction_size = (scale + 1) / 2;
  const auto number =
      static_cast<int64_t>(DecodeBigEndian(bytes) - (uint64_t{1} << ((8 * bytes.size()) - 1)));
  const auto bits = GetMagnitude(number);
  const uint64_t whole = bits >> (8 * fraction_size);
  const auto packed = static_cast<int64_t>(
      (whole << 24) + FractionToMicros(bits - (whole << (8 * fraction_size)), fraction_size));
  return number < 0 ? -packed : packed;
}

CivilTime DecodeUnixTimestamp(uint64_t seconds, uint64_t micros) {
  if (seconds == 0 && micros == 0) return {};
  const absl::CivilSecond civil = absl::CivilSecond(1970) + static_cast<int64_t>(seconds);
  const auto to_unsigned = [](int64_t part) { return static_cast<uint64_t>(part); };
  return {to_unsigned(civil.year()),
          to_unsigned(civil.month()),
          to_unsigned(civil.day()),
          to_unsigned(civil.hour()),
          to_unsigned(civil.minute()),
          to_unsigned(civil.second()),
          micros};
}

// The legacy formats store the fields as the decimal digits of `number`.
CivilTime DecodeLegacyTime(int64_t number, bool has_date) {
  const auto digits = GetMagnitude(number);
  const uint64_t date = has_date ? digits / 1'000'000 : 0;
  return {
      date / 10'000,      date / 100 % 100, date % 100, digits / 10'000 % (has_date ? 100 : 1000),
      digits / 100 % 100, digits % 100,     0,          number < 0};
}

// Unlike inet_ntop(), MariaDB shortens even a single group of zeros.
std::string FormatIpAddress(std::string_view bytes) {
  const auto byte = [&](size_t index) { return static_cast<uint8_t>(bytes[index]); };
  if (bytes.size() == 4) return fmt::format("{}.{}.{}.{}", byte(0), byte(1), byte(2), byte(3));
  const auto group = [&](size_t index) { return DecodeBigEndian(bytes.substr(2 * index, 2)); };
  size_t gap = 0;
  size_t gap_length = 0;
  for (size_t index = 0, run = 0; index < 8; ++index) {
    run = group(index) == 0 ? run + 1 : 0;
    if (run > gap_length) gap = index + 1 - (gap_length = run);
  }
  if (gap == 0 && (gap_length == 6 || (gap_length == 5 && group(5) == 0xFFFF)))
    return (gap_length == 6 ? "::" : "::ffff:") + FormatIpAddress(bytes.substr(12));
  std::string text;
  for (size_t index = 0; index < 8; ++index) {
    if (index < gap || index >= gap + gap_length) {
      text += fmt::format("{}{:x}", text.empty() || text.ends_with(':') ? "" : ":", group(index));
    } else if (index == gap) {
      text += "::";
    }
  }
  return text;
}

}  // namespace

bool ColumnDecoder::IsCompatible(const BinlogColumn& logged, const Column& column) {
  using enum ColumnTypeCode;
  static const std::map<ColumnTypeCode, std::string> names = {{kTiny, "tinyint"},
                                                              {kShort, "smallint"},
                                                              {kMedium, "mediumint"},
                                                              {kLong, "int"},
                                                              {kLongLong, "bigint"},
                                                              {kFloat, "float"},
                                                              {kDouble, "double"},
                                                              {kDecimal, "decimal"},
                                                              {kBit, "bit"},
                                                              {kYear, "year"},
                                                              {kDate, "date"},
                                                              {kTime, "time"},
                                                              {kOldTime, "time"},
                                                              {kDatetime, "datetime"},
                                                              {kOldDatetime, "datetime"},
                                                              {kTimestamp, "timestamp"},
                                                              {kOldTimestamp, "timestamp"},
                                                              {kJson, "json"},
                                                              {kEnum, "enum"},
                                                              {kSet, "set"}};
  const ParsedColumnType native(column.type.native);
  if (const auto found = names.find(logged.type_code); found != names.end())
    return found->second == native.name;
  return !std::ranges::contains(std::views::values(names), native.name);
}

ColumnDecoder::ColumnDecoder(BinlogColumn logged, const Column& column)
    : logged_(std::move(logged)),
      kind_(column.type.kind),
      is_unsigned_(ParsedColumnType(column.type.native).is_unsigned),
      zero_is_null_(column.zero_is_null) {}

Cell ColumnDecoder::Decode(Cell value) {
  using enum ColumnTypeCode;
  if (!value.has_bytes()) return value;
  const std::string_view bytes = value.bytes();
  text_.clear();
  switch (logged_.type_code) {
    case kTiny:
    case kShort:
    case kMedium:
    case kLong:
    case kLongLong:
    case kBit:
    case kYear:
      AppendInteger(bytes);
      break;
    case kFloat:
      AppendDouble(text_, std::bit_cast<float>(static_cast<uint32_t>(DecodeLittleEndian(bytes))));
      break;
    case kDouble:
      AppendDouble(text_, std::bit_cast<double>(DecodeLittleEndian(bytes)));
      break;
    case kDecimal:
      AppendDecimal(text_, bytes, logged_.precision, logged_.scale);
      break;
    case kEnum:
    case kSet:
      AppendLabels(bytes);
      break;
    case kJson:
      AppendJson(text_, bytes);
      break;
    default:
      if (logged_.length_size != 0) return Cell::FromBytes(DecodeString(bytes));
      AppendTemporal(bytes);
      if (zero_is_null_ && IsZeroDate(text_)) return {};
  }
  return Cell::FromBytes(text_);
}

Cell ColumnDecoder::DecodePartialJson(std::string_view old_document, std::string_view diffs) {
  text_.clear();
  AppendJson(text_, old_document, diffs);
  return Cell::FromBytes(text_);
}

void ColumnDecoder::AppendInteger(std::string_view bytes) {
  uint64_t number = logged_.type_code == ColumnTypeCode::kBit ? DecodeBigEndian(bytes)
                                                              : DecodeLittleEndian(bytes);
  if (logged_.type_code == ColumnTypeCode::kYear && number != 0) number += 1900;
  const bool is_signed = !is_unsigned_ && logged_.type_code != ColumnTypeCode::kBit &&
                         logged_.type_code != ColumnTypeCode::kYear;
  const fmt::format_int digits =
      is_signed ? fmt::format_int(DecodeSignedLittleEndian(bytes)) : fmt::format_int(number);
  text_.append(digits.data(), digits.size());
}

void ColumnDecoder::AppendLabels(std::string_view bytes) {
  const uint64_t number = DecodeLittleEndian(bytes);
  if (logged_.type_code == ColumnTypeCode::kEnum) {
    if (number > logged_.labels.size())
      throw MakeCorruptBinlogError("an ENUM value without a label");
    if (number > 0) text_ = logged_.labels[number - 1];
    return;
  }
  for (size_t index = 0; index < logged_.labels.size(); ++index) {
    if (((number >> index) & 1) != 0) (text_ += text_.empty() ? "" : ",") += logged_.labels[index];
  }
}

void ColumnDecoder::AppendTemporal(std::string_view bytes) {
  const int scale = logged_.scale;
  switch (logged_.type_code) {
    case ColumnTypeCode::kDate: {
      const uint64_t bits = DecodeLittleEndian(bytes);
      return CivilTime{bits >> 9, (bits >> 5) % 16, bits % 32}.AppendDate(text_);
    }
    case ColumnTypeCode::kTime:
      return CivilTime::FromPackedTime(DecodePackedTime(bytes, scale)).AppendTime(text_, scale);
    case ColumnTypeCode::kDatetime:
      return CivilTime::FromPackedDatetime(DecodePackedTime(bytes, scale))
          .AppendDateTime(text_, scale);
    case ColumnTypeCode::kTimestamp:
      return DecodeUnixTimestamp(
                 DecodeBigEndian(bytes.substr(0, 4)),
                 FractionToMicros(DecodeBigEndian(bytes.substr(4)), bytes.size() - 4))
          .AppendDateTime(text_, scale);
    case ColumnTypeCode::kOldTime:
      return DecodeLegacyTime(DecodeSignedLittleEndian(bytes), /*has_date=*/false)
          .AppendTime(text_, 0);
    case ColumnTypeCode::kOldDatetime:
      return DecodeLegacyTime(DecodeSignedLittleEndian(bytes), /*has_date=*/true)
          .AppendDateTime(text_, 0);
    default:
      return DecodeUnixTimestamp(DecodeLittleEndian(bytes), 0).AppendDateTime(text_, 0);
  }
}

std::string_view ColumnDecoder::DecodeString(std::string_view bytes) {
  const bool compressed = logged_.type_code == ColumnTypeCode::kCompressedBlob ||
                          logged_.type_code == ColumnTypeCode::kCompressedVarchar;
  if (compressed && !bytes.empty()) return text_ = Inflate(bytes);
  const bool is_uuid = kind_ == TypeKind::kUuid;
  const bool is_address = kind_ == TypeKind::kOther;
  if (logged_.type_code != ColumnTypeCode::kChar ||
      (kind_ != TypeKind::kBytes && !is_uuid && !is_address))
    return bytes;
  if (logged_.size != 16 && (is_uuid || (is_address && logged_.size != 4)))
    throw MakeCorruptBinlogError("a UUID or IP address of invalid size");
  (text_ = bytes).resize(logged_.size);  // The binlog omits trailing zero bytes.
  if (is_uuid) text_ = FormatUuid(text_);
  if (is_address) text_ = FormatIpAddress(text_);
  return text_;
}

}  // namespace tailrace::mysql
