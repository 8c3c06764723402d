#include "connectors/mysql/binlog/binary_json.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "common/json.h"
#include "common/strings.h"
#include "connectors/mysql/binlog/packed_values.h"
#include "connectors/mysql/binlog/table_map.h"
#include "connectors/mysql/binlog/wire.h"

namespace tailrace::mysql {
namespace {

enum Tag : uint8_t {
  kSmallObject,
  kLargeObject,
  kSmallArray,
  kLargeArray,
  kLiteral,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kDouble,
  kString,
  kOpaque = 15
};
enum JsonDiffOperation : uint8_t { kReplace, kInsert, kRemove };

struct Node {
  char open_bracket = '\0';  // '{' or '[', or NUL for a scalar.
  std::string scalar;        // The scalar's JSON text.
  std::string key;           // The member name, if the parent is an object.
  std::vector<Node> children;
};

[[noreturn]] void ThrowMalformed() { throw MakeCorruptBinlogError("a malformed JSON value"); }

std::string QuoteJsonString(std::string_view text) {
  std::string quoted;
  AppendJsonString(quoted, text);
  return quoted;
}

std::string_view ReadString(ByteReader& in) {
  size_t size = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    const auto byte = in.Read<uint8_t>();
    size |= static_cast<size_t>(byte & 0x7F) << shift;
    if (byte < 0x80) break;
  }
  return in.ReadBytes(size);
}

// Formats an opaque value, which has an SQL type.
std::string FormatOpaqueValue(ByteReader& outer) {
  const auto field = static_cast<ColumnTypeCode>(outer.Read<uint8_t>());
  ByteReader in(ReadString(outer));
  std::string text;
  if (field == ColumnTypeCode::kDecimal) {
    const int digits = in.Read<uint8_t>();
    const int scale = in.Read<uint8_t>();
    AppendDecimal(text, in.rest(), digits, scale);
    return text;
  }
  const auto packed = [&] { return static_cast<int64_t>(in.ReadLittleEndian(8)); };
  if (field == ColumnTypeCode::kDate) {
    CivilTime::FromPackedDatetime(packed()).AppendDate(text);
  } else if (field == ColumnTypeCode::kOldTime) {
    CivilTime::FromPackedTime(packed()).AppendTime(text, 6);
  } else if (field == ColumnTypeCode::kOldDatetime || field == ColumnTypeCode::kOldTimestamp) {
    CivilTime::FromPackedDatetime(packed()).AppendDateTime(text, 6);
  } else {
    constexpr size_t kBytesPerLine = 57;
    text = fmt::format("base64:type{}:", static_cast<int>(field));
    for (size_t at = 0; at < in.rest().size(); at += kBytesPerLine)
      (text += at > 0 ? "\n" : "") += absl::Base64Escape(in.rest().substr(at, kBytesPerLine));
  }
  return QuoteJsonString(text);
}

std::string FormatJsonScalar(uint8_t tag, ByteReader in) {
  if (tag == kString) return QuoteJsonString(ReadString(in));
  if (tag == kOpaque) return FormatOpaqueValue(in);
  if (tag == kLiteral) {
    const auto literal_index = in.Read<uint8_t>();
    if (literal_index > 2) ThrowMalformed();
    return std::array{"null", "true", "false"}[literal_index];
  }
  if (tag == kDouble) {
    std::string text;
    AppendDouble(text, std::bit_cast<double>(in.ReadLittleEndian(8)));
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
  if (tag > kUint64) throw MakeCorruptBinlogError("a JSON value of an unknown type");
  const int size = 2 << ((tag - kInt16) / 2);
  const uint64_t number = in.ReadLittleEndian(size);
  const int unused = 64 - (8 * size);
  return (tag - kInt16) % 2 == 0 ? std::to_string(static_cast<int64_t>(number << unused) >> unused)
                                 : std::to_string(number);
}

// `nodes_left` bounds the work for a corrupt document whose offsets point to the same bytes
// repeatedly.
Node ParseJsonNode(uint8_t tag, std::string_view bytes, int depth, size_t& nodes_left) {
  constexpr int kMaxDepth = 1024;  // The server allows 100.
  if (tag > kLargeArray) return {.scalar = FormatJsonScalar(tag, ByteReader(bytes))};
  const size_t width = tag == kLargeObject || tag == kLargeArray ? 4 : 2;
  const auto slice_from = [&](size_t offset) {
    if (offset == 0 || offset > bytes.size()) ThrowMalformed();
    return bytes.substr(offset);
  };
  ByteReader in(bytes);
  Node node{.open_bracket = tag <= kLargeObject ? '{' : '['};
  const size_t count = in.ReadLittleEndian(width);
  if (count > nodes_left || depth > kMaxDepth) ThrowMalformed();
  nodes_left -= count;
  node.children.resize(count);
  in.ReadBytes(width);
  for (size_t index = 0; node.open_bracket == '{' && index < node.children.size(); ++index) {
    const std::string_view key = slice_from(in.ReadLittleEndian(width));
    node.children[index].key = key.substr(0, in.ReadLittleEndian(2));
  }
  for (Node& child : node.children) {
    const auto inner = in.Read<uint8_t>();
    const bool is_inline = inner >= kLiteral && inner <= (width == 4 ? kUint32 : kUint16);
    std::string key = std::move(child.key);
    child = ParseJsonNode(inner,
                          is_inline ? in.ReadBytes(width) : slice_from(in.ReadLittleEndian(width)),
                          depth + 1, nodes_left);
    child.key = std::move(key);
  }
  return node;
}

// A NOT NULL column that was given no value is stored as zero bytes.
Node ParseJsonDocument(std::string_view binary) {
  size_t nodes_left = binary.size();
  return binary.empty() ? Node{.scalar = "null"}
                        : ParseJsonNode(binary[0], binary.substr(1), 0, nodes_left);
}

void AppendJsonNode(std::string& out, const Node& node) {
  if (node.open_bracket == '\0') {
    out += node.scalar;
    return;
  }
  out += node.open_bracket;
  for (const Node& child : node.children) {
    if (&child != node.children.data()) out += ", ";
    if (node.open_bracket == '{') out += QuoteJsonString(child.key) + ": ";
    AppendJsonNode(out, child);
  }
  out += node.open_bracket == '{' ? '}' : ']';
}

// Consumes .name or ."name" from the front of `path`.
std::string ConsumePathMember(std::string_view& path) {
  const bool quoted = path.starts_with(".\"");
  size_t end = quoted ? 2 : std::min(path.find_first_of(".[", 1), path.size());
  while (quoted) {
    if (end >= path.size()) ThrowMalformed();
    const char c = path[end++];
    if (c == '"') break;
    if (c == '\\') ++end;
  }
  const std::string_view name = std::exchange(path, path.substr(end)).substr(1, end - 1);
  if (!quoted) return std::string(name);
  const Json text = Json::parse(name, nullptr, /*allow_exceptions=*/false);
  if (!text.is_string()) ThrowMalformed();
  return text;
}

// Consumes [N], [last] or [last-N] from the front of `path`. The result is at most `count`.
size_t ConsumePathIndex(std::string_view& path, size_t count) {
  const size_t end = path.find(']');
  if (!path.starts_with('[') || end == std::string_view::npos) ThrowMalformed();
  const std::string_view text = std::exchange(path, path.substr(end + 1)).substr(1, end - 1);
  if (!text.starts_with("last")) return std::min(ToNumber<size_t>(text).value_or(count), count);
  return count - std::min(ToNumber<size_t>(text.substr(text.find('-') + 1)).value_or(0) + 1, count);
}

void ApplyJsonDiff(Node& node, std::string_view path, uint8_t operation, Node value) {
  if (path.empty()) {
    value.key = std::move(node.key);
    node = std::move(value);
    return;
  }
  std::vector<Node>& children = node.children;
  // Index 0 of a non-array is the value itself.
  if (path[0] == '[' && node.open_bracket != '[') {
    ConsumePathIndex(path, 1);
    return ApplyJsonDiff(node, path, operation, std::move(value));
  }
  const bool in_object = path[0] == '.';
  const std::string key = in_object ? ConsumePathMember(path) : "";
  const auto make_sort_key = [](const std::string& name) {
    return std::pair<size_t, std::string_view>(name.size(), name);
  };
  const auto at =
      in_object
          ? std::ranges::lower_bound(children, make_sort_key(key), {},
                                     [&](const Node& child) { return make_sort_key(child.key); })
          : children.begin() + static_cast<ptrdiff_t>(ConsumePathIndex(path, children.size()));
  const bool found = at != children.end() && at->key == key;
  if (path.empty() && operation == kInsert && !(found && in_object)) {
    children.insert(at, std::move(value))->key = key;
  } else if (!found) {
    throw MakeCorruptBinlogError("a partial JSON update whose path is not in the document");
  } else if (path.empty() && operation == kRemove) {
    children.erase(at);
  } else {
    ApplyJsonDiff(*at, path, operation, std::move(value));
  }
}

}  // namespace

void AppendJson(std::string& out, std::string_view binary, std::string_view diffs) {
  Node document = ParseJsonDocument(binary);
  for (ByteReader in(diffs); !in.rest().empty();) {
    const auto operation = in.Read<uint8_t>();
    const std::string_view path = ReadPackedText(in);
    if (!path.starts_with('$')) ThrowMalformed();
    ApplyJsonDiff(document, path.substr(1), operation,
                  operation == kRemove ? Node() : ParseJsonDocument(ReadPackedText(in)));
  }
  AppendJsonNode(out, document);
}

}  // namespace tailrace::mysql
