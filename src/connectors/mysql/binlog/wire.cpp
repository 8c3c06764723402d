#include "connectors/mysql/binlog/wire.h"

#define ZLIB_CONST
#include <zlib.h>

#include "engine/connector_support/common_errors.h"
#include "model/types/value.h"

namespace tailrace::mysql {

uint64_t ReadPackedInteger(ByteReader& in) {
  const auto first = in.Read<uint8_t>();
  if (first < 252) return first;
  return in.ReadLittleEndian(first == 254 ? 8 : first - 250);
}

std::string Inflate(std::string_view bytes) {
  constexpr uint8_t kWithoutWrapper = 8;
  ByteReader in(bytes);
  const auto header = in.Read<uint8_t>();
  if (header == 0) return std::string(in.rest());
  uint32_t size = 0;
  for (const char byte : in.ReadBytes(header & 7)) size = (size << 8) | static_cast<uint8_t>(byte);
  constexpr size_t kMaxDeflateRatio = 1032;
  if (size / kMaxDeflateRatio > bytes.size())
    throw MakeCorruptBinlogError("compressed data of invalid size");
  std::string plain(size, '\0');
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(in.rest().data()),
                  .avail_in = static_cast<uInt>(in.rest().size()),
                  .next_out = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_out = size};
  const bool is_complete =
      inflateInit2(&stream, (header & kWithoutWrapper) != 0 ? -MAX_WBITS : MAX_WBITS) == Z_OK &&
      inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  if (!is_complete) throw MakeCorruptBinlogError("compressed data that cannot be decompressed");
  return plain;
}

std::string FormatUuid(std::string_view bytes) {
  Uuid uuid;
  bytes.copy(uuid.bytes.data(), uuid.bytes.size());
  std::string text;
  AppendText(text, uuid, TypeKind::kUuid);
  return text;
}

Error MakeCorruptBinlogError(const std::string& description) {
  return {ErrorKind::kFatal,
          {.message = "the source's binary log has " + description,
           .hint = kReinitializeHint,
           .code = ErrorCode::kUnreadableLog}};
}

}  // namespace tailrace::mysql
