#include "connectors/postgres/numeric.h"

#include <algorithm>
#include <cstdint>

#include "common/bytes.h"
#include "common/error.h"
#include "model/types/decimal.h"

namespace tailrace::postgres {
namespace {

// A header of four words (groups, weight of the first, sign, digits after the point) is followed
// by groups of four decimal digits.
constexpr uint16_t kNegative = 0x4000;
constexpr uint16_t kNotANumber = 0xC000;
constexpr uint16_t kInfinity = 0xD000;
constexpr uint16_t kMinusInfinity = 0xF000;
constexpr size_t kMaxIntegerDigits = 131'072;
constexpr size_t kMaxFractionDigits = 16'383;

void AppendHeader(std::string& out, size_t groups, int weight, uint16_t sign, size_t scale) {
  AppendBigEndian(out, static_cast<uint16_t>(groups));
  AppendBigEndian(out, static_cast<int16_t>(weight));
  AppendBigEndian(out, sign);
  AppendBigEndian(out, static_cast<uint16_t>(scale));
}

}  // namespace

void DecodeNumeric(std::string_view bytes, std::string& digits) {
  ByteReader in(bytes);
  const int count = in.Read<uint16_t>();
  const int weight = in.Read<int16_t>();
  const auto sign = in.Read<uint16_t>();
  const int scale = in.Read<uint16_t>();
  if (sign > kNegative) {
    const char* infinity = sign == kInfinity ? "Infinity" : "-Infinity";
    digits = sign == kNotANumber ? "NaN" : infinity;
    return;
  }
  const std::string_view groups = in.ReadBytes(count * sizeof(uint16_t));
  const auto append_group = [&](int index) {
    const int group = index >= 0 && index < count
                          ? LoadBigEndian<uint16_t>(&groups[index * sizeof(uint16_t)])
                          : 0;
    for (const int unit : {1000, 100, 10, 1})
      digits += static_cast<char>('0' + (group / unit % 10));
  };
  digits = sign == kNegative ? "-0" : "0";
  const size_t start = digits.size() - 1;
  for (int index = 0; index <= weight; ++index) append_group(index);
  digits.erase(start, std::min(digits.find_first_not_of('0', start), digits.size() - 1) - start);
  if (scale == 0) return;
  digits += '.';
  const size_t end = digits.size() + scale;
  for (int index = weight + 1; digits.size() < end; ++index) append_group(index);
  digits.resize(end);
}

void AppendNumeric(std::string& out, std::string_view digits) {
  const auto parts = SplitDecimal(digits);
  if (!parts) {
    const uint16_t infinity = digits == "Infinity" ? kInfinity : kMinusInfinity;
    // The server sends 32 in place of a scale for the infinities.
    AppendHeader(out, 0, 0, digits == "NaN" ? kNotANumber : infinity, digits == "NaN" ? 0 : 32);
    return;
  }
  const DecimalParts trimmed = parts->Normalize();
  if (trimmed.whole.size() > kMaxIntegerDigits || parts->fraction.size() > kMaxFractionDigits) {
    throw Error(ErrorKind::kRow, {.message = "the number has more digits than PostgreSQL allows",
                                  .hint = "give the target's column a text type"});
  }
  std::string padded((4 - (trimmed.whole.size() % 4)) % 4, '0');
  padded += trimmed.whole;
  int weight = static_cast<int>(padded.size() / 4) - 1;
  padded += trimmed.fraction;
  padded.append((4 - (padded.size() % 4)) % 4, '0');
  std::string_view groups = padded;
  for (; groups.starts_with("0000"); --weight) groups.remove_prefix(4);
  while (groups.ends_with("0000")) groups.remove_suffix(4);
  AppendHeader(out, groups.size() / 4, groups.empty() ? 0 : weight,
               trimmed.negative ? kNegative : 0, parts->fraction.size());
  for (; !groups.empty(); groups.remove_prefix(4)) {
    int group = 0;
    for (const char digit : groups.substr(0, 4)) group = (group * 10) + (digit - '0');
    AppendBigEndian(out, static_cast<uint16_t>(group));
  }
}

}  // namespace tailrace::postgres
