#pragma once

#include <cstdint>
#include <string>

namespace tailrace::mysql {

// Formats values whose packed encoding is shared by row events and binary JSON, as the server
// prints them.

inline uint64_t GetMagnitude(int64_t number) {
  return number < 0 ? -static_cast<uint64_t>(number) : number;
}

void AppendDecimal(std::string& out, std::string_view packed, int precision, int scale);
void AppendDouble(std::string& out, double number);

struct CivilTime {
  // `packed` holds bit fields above 24 bits of microseconds.
  static CivilTime FromPackedDatetime(int64_t packed);
  static CivilTime FromPackedTime(int64_t packed);

  void AppendDate(std::string& out) const;
  void AppendTime(std::string& out, int scale) const;
  void AppendDateTime(std::string& out, int scale) const;

  uint64_t year = 0;
  uint64_t month = 0;
  uint64_t day = 0;
  uint64_t hour = 0;
  uint64_t minute = 0;
  uint64_t second = 0;
  uint64_t micros = 0;
  bool negative = false;
};

}  // namespace tailrace::mysql
