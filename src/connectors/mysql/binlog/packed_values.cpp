#include "connectors/mysql/binlog/packed_values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "common/bytes.h"
#include "common/strings.h"
#include "connectors/mysql/binlog/wire.h"
#include "model/types/convert.h"

namespace tailrace::mysql {
namespace {

void AppendDigits(std::string& out, uint64_t number, int count) {
  out.append(count, '0');
  for (auto at = out.rbegin(); count-- > 0; number /= 10)
    *at++ = static_cast<char>('0' + (number % 10));
}

}  // namespace

// Digits are stored in groups of nine, counted outwards from the decimal point. A negative number
// has all bits inverted; in every number the first bit is then flipped.
void AppendDecimal(std::string& out, std::string_view packed, int precision, int scale) {
  if (packed.empty() || scale > precision) throw MakeCorruptBinlogError("a malformed decimal");
  const bool negative = (packed[0] & 0x80) == 0;
  uint8_t first_bit = 0x80;
  ByteReader in(packed);
  const auto append_group = [&](int count) {
    uint32_t group = 0;
    for (const char byte : in.ReadBytes(std::min((count + 1) / 2, 4)))
      group = (group << 8) |
              static_cast<uint8_t>(byte ^ std::exchange(first_bit, 0) ^ (negative ? 0xFF : 0));
    AppendDigits(out, group, count);
  };
  if (negative) out += '-';
  const size_t start = out.size();
  out += '0';
  append_group((precision - scale) % 9);
  for (int left = (precision - scale) / 9; left > 0; --left) append_group(9);
  out.erase(start, std::min(out.find_first_not_of('0', start), out.size() - 1) - start);
  if (scale > 0) out += '.';
  for (int left = scale; left > 0; left -= 9) append_group(std::min(left, 9));
}

void AppendDouble(std::string& out, double number) {
  if (!std::isfinite(number)) throw MakeCorruptBinlogError("a float that is not finite");
  std::array<char, 32> buffer{};
  const std::string_view text(
      buffer.data(),
      std::to_chars(buffer.begin(), buffer.end(), number, std::chars_format::scientific).ptr);
  const size_t e = text.find('e');
  const int exponent = ToNumber<int>(text.substr(e + (text[e + 1] == '+' ? 2 : 1))).value_or(0);
  const int fraction_digits = static_cast<int>(e - std::min(text.find('.') + 1, e));
  if (exponent >= -15 && (exponent < 15 || (text.find('.') < e && fraction_digits > exponent))) {
    out += FormatPlainNumber(number);
  } else {
    (out += text.substr(0, e + 1)) += std::to_string(exponent);
  }
}

CivilTime CivilTime::FromPackedDatetime(int64_t packed) {
  CivilTime time = FromPackedTime(packed & ((int64_t{1} << 41) - 1));
  const auto date = static_cast<uint64_t>(packed) >> 41;
  time.year = (date >> 5) / 13;
  time.month = (date >> 5) % 13;
  time.day = date % 32;
  return time;
}

CivilTime CivilTime::FromPackedTime(int64_t packed) {
  const auto bits = GetMagnitude(packed);
  return {.hour = (bits >> 36) % 1024,
          .minute = (bits >> 30) % 64,
          .second = (bits >> 24) % 64,
          .micros = bits % (1 << 24),
          .negative = packed < 0};
}

void CivilTime::AppendDate(std::string& out) const {
  AppendDigits(out, year, 4);
  AppendDigits(out += '-', month, 2);
  AppendDigits(out += '-', day, 2);
}

void CivilTime::AppendTime(std::string& out, int scale) const {
  if (negative) out += '-';
  AppendDigits(out, hour, hour > 99 ? 3 : 2);
  AppendDigits(out += ':', minute, 2);
  AppendDigits(out += ':', second, 2);
  if (scale == 0) return;
  AppendDigits(out += '.', micros, 6);
  out.resize(out.size() - 6 + scale);
}

void CivilTime::AppendDateTime(std::string& out, int scale) const {
  AppendDate(out);
  AppendTime(out += ' ', scale);
}

}  // namespace tailrace::mysql
