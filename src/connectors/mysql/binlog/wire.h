#pragma once

#include <cstdint>
#include <string>

#include "common/bytes.h"
#include "common/error.h"

namespace tailrace::mysql {

// Encodings shared by several binlog event types.

uint64_t ReadPackedInteger(ByteReader& in);
inline std::string_view ReadPackedText(ByteReader& in) {
  return in.ReadBytes(ReadPackedInteger(in));
}

// Decompresses an event or column value that MariaDB has compressed.
std::string Inflate(std::string_view bytes);

// `bytes` has 16 bytes.
std::string FormatUuid(std::string_view bytes);

Error MakeCorruptBinlogError(const std::string& description);

}  // namespace tailrace::mysql
