#pragma once

#include <string_view>

#include "common/bytes.h"

// Framing of COPY's binary format. A row's fields have the same layout as a Row's cells.
namespace tailrace::postgres {

inline constexpr std::string_view kCopyHeader("PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);
inline constexpr std::string_view kCopyTrailer("\377\377", 2);

// Returns the fields of the row in one CopyData message, or an empty view for the trailer.
inline std::string_view GetCopyRowFields(std::string_view message) {
  if (message.starts_with(kCopyHeader)) message.remove_prefix(kCopyHeader.size());
  ByteReader in(message);
  in.Read<int16_t>();
  return in.rest();
}

}  // namespace tailrace::postgres
