#include "model/types/value.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "common/strings.h"
#include "model/types/decimal.h"
#include "model/types/time_format.h"

namespace tailrace {
namespace {

struct TextWriter {
  std::string& out;
  TypeKind kind;

  void operator()(bool value) const { out += value ? "true" : "false"; }
  void operator()(int64_t value) const { out += fmt::format_int(value).c_str(); }
  void operator()(Decimal value) const { out += value.digits; }
  void operator()(Text value) const { out += value.text; }
  void operator()(Bytes value) const { out += "\\x" + absl::BytesToHexString(value.bytes); }
  void operator()(Timestamp value) const { AppendTimestampText(out, value, kind); }
  void operator()(TimeOfDay value) const { AppendTimeOfDay(out, value); }
  void operator()(Interval value) const { AppendInterval(out, value); }

  void operator()(std::floating_point auto value) const {
    if (std::isnan(value)) {
      out += "NaN";
    } else if (std::isinf(value)) {
      out += value > 0 ? "Infinity" : "-Infinity";
    } else {
      // The shortest text that round-trips.
      fmt::format_to(std::back_inserter(out), "{}", value);
    }
  }

  void operator()(const Uuid& value) const {
    std::string hex = absl::BytesToHexString({value.bytes.data(), value.bytes.size()});
    for (const size_t dash : {8, 13, 18, 23}) hex.insert(dash, 1, '-');
    out += hex;
  }
};

std::optional<Value> ParseUuid(std::string_view text) {
  std::string hex(text);
  std::erase(hex, '-');
  std::string bytes;
  Uuid uuid;
  if (!absl::HexStringToBytes(hex, &bytes) || bytes.size() != uuid.bytes.size()) return {};
  std::ranges::copy(bytes, uuid.bytes.begin());
  return uuid;
}

}  // namespace

void AppendText(std::string& out, const Value& value, TypeKind kind) {
  std::visit(TextWriter{out, kind}, value);
}

std::optional<Value> ParseText(std::string_view text, const Type& type, std::string& scratch) {
  switch (type.kind) {
    case TypeKind::kBool:
      if (text == "t" || text == "true") return true;
      if (text == "f" || text == "false") return false;
      return {};
    case TypeKind::kInteger:
      return ToNumber<int64_t>(text);
    case TypeKind::kFloat:
      if (type.size == 32) return ToNumber<float>(text);
      return ToNumber<double>(text);
    case TypeKind::kDecimal:
      if (!SplitDecimal(text) && text != "NaN" && text != "Infinity" && text != "-Infinity") {
        return {};
      }
      return Decimal{text};
    case TypeKind::kBytes:
      if (!text.starts_with("\\x") || !absl::HexStringToBytes(text.substr(2), &scratch)) return {};
      return Bytes{scratch};
    case TypeKind::kDate:
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return ParseTimestampText(text, type.kind);
    case TypeKind::kTime:
      return ParseTimeOfDay(text);
    case TypeKind::kInterval:
      return ParseInterval(text);
    case TypeKind::kUuid:
      return ParseUuid(text);
    default:
      return Text{text};
  }
}

}  // namespace tailrace
