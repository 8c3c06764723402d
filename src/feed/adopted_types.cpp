#include "feed/adopted_types.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "common/strings.h"
#include "formats/connect_values.h"
#include "formats/event.h"
#include "formats/types.h"
#include "model/types/decimal.h"

namespace tailrace::feed {
namespace {

using formats::JsonNode;

Error MakeAmbiguityError(const char* reason) {
  return formats::MakeMessageError(
      fmt::format("the event has no schema, and {}", reason),
      "set schemas.enable=true, or give the target's column the source's type");
}

// Debezium counts milliseconds for up to three fractional digits, and else microseconds. A count
// that is plausible only in another unit shows that the target's precision is not the source's.
std::optional<Value> DecodeCount(std::string_view text, const Type& type) {
  const std::optional<int64_t> count = ToNumber<int64_t>(text);
  if (!count || type.kind == TypeKind::kTimestampTz) return std::nullopt;
  const JsonNode node{.kind = JsonNode::Kind::kNumber, .text = text};
  if (type.kind == TypeKind::kDate)
    return formats::DecodeTemporalCount(node, formats::kNanosPerDay, type.kind);
  const bool in_millis = type.scale <= 3 && type.kind != TypeKind::kInterval;
  const auto is_within = [&](int64_t limit) { return *count > -limit && *count < limit; };
  constexpr int64_t kMillisPerDay = 86'400'000;
  constexpr int64_t kMillisToYear10000 = 253'402'300'800'000;
  constexpr int64_t kMillisToYear2286 = 10'000'000'000'000;
  bool has_other_unit = false;
  if (type.kind == TypeKind::kTimestamp) {
    has_other_unit = in_millis
                         ? !is_within(kMillisToYear10000)
                         : is_within(kMillisToYear2286) || !is_within(kMillisToYear10000 * 1000);
  } else if (type.kind == TypeKind::kTime) {
    has_other_unit = in_millis != is_within(kMillisPerDay + 1);
  }
  if (has_other_unit && *count != 0)
    throw MakeAmbiguityError(
        "the value may not be in the unit that the target's precision implies");
  return formats::DecodeTemporalCount(node, in_millis ? 1'000'000 : 1000, type.kind);
}

std::optional<Value> DecodeDecimal(std::string_view text, const Type& type, std::string& scratch) {
  if (text.starts_with('{')) {
    thread_local formats::JsonTree tree;
    return formats::DecodeVariableScale(tree.Parse(text), scratch);
  }
  if (text.size() % 4 != 0 || !absl::Base64Unescape(text, &scratch) || text.find('.') < text.size())
    return std::nullopt;
  if (SplitDecimal(text)) throw MakeAmbiguityError("the value may be digits or base64");
  if (type.size == 0) throw MakeAmbiguityError("the target's column declares no scale");
  scratch.clear();
  return formats::DecodeUnscaled({.kind = JsonNode::Kind::kString, .text = text}, type.scale,
                                 scratch);
}

}  // namespace

std::optional<Type> ChooseDecodedType(const Type& event_type, const Type& target_type) {
  const TypeKind kind = target_type.kind;
  const bool is_temporal = kind >= TypeKind::kDate && kind <= TypeKind::kInterval;
  const bool is_decoded =
      is_temporal ? event_type.kind == TypeKind::kInteger || formats::IsUnknown(event_type)
                  : (kind == TypeKind::kBytes && event_type.kind == TypeKind::kText) ||
                        (kind == TypeKind::kDecimal && (event_type.kind == TypeKind::kText ||
                                                        event_type.kind == TypeKind::kJson));
  if (!is_decoded) return std::nullopt;
  return formats::MakeNamedType({.kind = kind,
                                 .size = kind == TypeKind::kDecimal ? target_type.size : 0,
                                 .scale = target_type.scale});
}

std::optional<Value> DecodeByTargetType(std::string_view text, bool is_number, const Type& type,
                                        std::string& scratch) {
  if (type.kind >= TypeKind::kDate) return is_number ? DecodeCount(text, type) : std::nullopt;
  if (type.kind == TypeKind::kDecimal)
    return is_number ? std::nullopt : DecodeDecimal(text, type, scratch);
  if (is_number || !absl::Base64Unescape(text, &scratch))
    throw MakeAmbiguityError("the value for a binary column is not base64");
  return Bytes{scratch};
}

}  // namespace tailrace::feed
