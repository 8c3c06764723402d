#include "common/bytes.h"

#include "common/error.h"

namespace tailrace {

void ByteReader::ThrowTruncated() {
  throw Error(ErrorKind::kFatal, {.message = "the source sent a truncated message"});
}

uint64_t StableHash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace tailrace
