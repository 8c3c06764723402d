#include "connectors/mysql/charsets.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <array>
#include <map>
#include <mutex>

#include "common/strings.h"

namespace tailrace::mysql {
namespace {

// Selects every byte sequence that may be a character, with the server's conversion to UTF-8.
constexpr const char* kCharacters = R"(
  WITH digit (n) AS (SELECT 0 UNION SELECT 1 UNION SELECT 2 UNION SELECT 3),
  byte (n) AS (SELECT DISTINCT a.n * 64 + b.n * 16 + c.n * 4 + d.n FROM digit a, digit b, digit c, digit d),
  charset AS (SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = {1})
  SELECT bytes, CONVERT(CONVERT(bytes USING {0}) USING utf8mb4) FROM (
    SELECT CHAR(n) AS bytes FROM byte
    UNION ALL SELECT CHAR(a.n, b.n) FROM charset, byte a, byte b WHERE maxlen > 1 AND a.n > 128 AND b.n >= 64
    UNION ALL SELECT CHAR(143, a.n, b.n) FROM charset, byte a, byte b WHERE maxlen = 3 AND a.n > 160 AND b.n > 160
    UNION ALL SELECT CHAR(a.n, b.n, c.n, d.n) FROM charset, byte a, byte b, byte c, byte d
      WHERE maxlen = 4 AND a.n BETWEEN 129 AND 132 AND b.n BETWEEN 48 AND 57 AND c.n > 128 AND d.n BETWEEN 48 AND 57
  ) AS candidates
)";

bool AppendCodePoint(std::string& out, uint32_t point) {
  if (point > 0x10FFFF || (point >> 11) == 0x1B) return false;
  const int continuation_bytes =
      (point >= 0x80 ? 1 : 0) + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
  out += static_cast<char>((continuation_bytes == 0 ? 0 : 0xFF80 >> continuation_bytes) |
                           (point >> (6 * continuation_bytes)));
  for (int shift = 6 * (continuation_bytes - 1); shift >= 0; shift -= 6)
    out += static_cast<char>(0x80 | ((point >> shift) & 0x3F));
  return true;
}

// UCS-2, UTF-16 and UTF-32.
class WideCodec final : public CharsetCodec {
 public:
  explicit WideCodec(const std::string& name)
      : width_(name == "utf32" ? 4 : 2),
        little_endian_(name == "utf16le"),
        has_surrogate_pairs_(name.starts_with("utf16")) {}

  [[nodiscard]] bool IsAlwaysConvertible() const override { return has_surrogate_pairs_; }

  bool AppendUtf8(std::string& out, std::string_view bytes) const override {
    for (ByteReader in(bytes); !in.rest().empty();) {
      uint32_t point = ReadCodeUnit(in);
      if (has_surrogate_pairs_ && (point >> 10) == 0x36)
        point = 0x10000 + ((point & 0x3FF) << 10) + (ReadCodeUnit(in) & 0x3FF);
      if (!AppendCodePoint(out, point)) return false;
    }
    return true;
  }

 private:
  uint32_t ReadCodeUnit(ByteReader& in) const {
    if (little_endian_) return in.ReadLittleEndian(2);
    return width_ == 4 ? in.Read<uint32_t>() : in.Read<uint16_t>();
  }

  const int width_;
  const bool little_endian_;
  const bool has_surrogate_pairs_;
};

class TableCodec final : public CharsetCodec {
 public:
  TableCodec(Connection& connection, const std::string& name) : is_gb18030_(name == "gb18030") {
    for (const auto& row :
         connection.Query(fmt::format(kCharacters, Quote(name), QuoteLiteral(name)))) {
      const std::string& utf8 = row[1];
      if (CountCharacters(utf8) != 1 || (utf8 == "?" && row[0] != "?")) continue;
      (row[0].size() == 1 ? single_byte_map_.at(static_cast<uint8_t>(row[0][0]))
                          : multibyte_map_[row[0]]) = utf8;
    }
  }

  [[nodiscard]] bool IsAlwaysConvertible() const override {
    return std::ranges::none_of(single_byte_map_, &std::string::empty);
  }

  bool AppendUtf8(std::string& out, std::string_view bytes) const override {
    while (!bytes.empty()) {
      const std::string& single = single_byte_map_[static_cast<uint8_t>(bytes[0])];
      single.size() == 1 ? out += single[0] : out += single;
      const size_t size = single.empty() ? AppendMultibyte(out, bytes) : 1;
      if (size == 0) return false;
      bytes.remove_prefix(size);
    }
    return true;
  }

 private:
  // Returns the byte length of the first character, or 0 if it is invalid.
  size_t AppendMultibyte(std::string& out, std::string_view bytes) const {
    for (size_t size = 2; size <= std::min<size_t>(bytes.size(), 4); ++size) {
      const auto found = multibyte_map_.find(bytes.substr(0, size));
      if (found == multibyte_map_.end()) continue;
      out += found->second;
      return size;
    }
    // GB 18030 maps the supplementary planes linearly.
    const auto at = [&](size_t index) { return static_cast<uint8_t>(bytes[index]); };
    if (!is_gb18030_ || bytes.size() < 4 || at(0) < 0x90 || at(1) > '9') return 0;
    const int index =
        ((((((at(0) - 0x90) * 10) + at(1) - '0') * 126) + at(2) - 0x81) * 10) + at(3) - '0';
    return AppendCodePoint(out, 0x10000 + index) ? 4 : 0;
  }

  const bool is_gb18030_;
  std::array<std::string, 256> single_byte_map_;
  absl::flat_hash_map<std::string, std::string> multibyte_map_;
};

}  // namespace

Value CharsetCodec::Decode(std::string_view bytes, const Type& /*type*/,
                           std::string& scratch) const {
  scratch.clear();
  if (!AppendUtf8(scratch, bytes)) (scratch = "\xFF") += bytes;
  return Text{scratch};
}

const CharsetCodec* GetCharsetCodec(Connection& connection, const std::string& charset) {
  if (charset.empty() || charset.starts_with("utf8") || charset == "binary") return nullptr;
  static std::mutex mutex;
  static std::map<std::string, std::unique_ptr<const CharsetCodec>> codecs;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<const CharsetCodec>& codec = codecs[charset];
  if (codec) return codec.get();
  if (charset == "ucs2" || charset.starts_with("utf")) {
    codec = std::make_unique<WideCodec>(charset);
  } else {
    codec = std::make_unique<TableCodec>(connection, charset);
  }
  return codec.get();
}

}  // namespace tailrace::mysql
