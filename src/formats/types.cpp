#include "formats/types.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <map>

#include "common/strings.h"
#include "formats/event.h"
#include "model/state/serialization.h"

namespace tailrace::formats {
namespace {

constexpr const char* kPostgres = "postgres";
constexpr int kMaxDeclaredPrecision = 1000;

// "decimal(8, 3) unsigned" has the words "decimal unsigned".
struct ParsedTypeName {
  explicit ParsedTypeName(std::string_view text) {
    const size_t open = std::min(text.find('('), text.size());
    const size_t close = std::min(text.find(')', open), text.size());
    words = Lowercase(text.substr(0, open));
    if (close == text.size()) return;
    words += Lowercase(text.substr(close + 1));
    for (const std::string& size : Split(text.substr(open + 1, close - open - 1), ','))
      sizes.push_back(ToNumber<int16_t>(absl::StripAsciiWhitespace(size)).value_or(0));
  }

  // Returns `type`, with the declared precision and scale if it is a decimal.
  [[nodiscard]] Type ApplyPrecision(Type type) const {
    if (type.kind == TypeKind::kDecimal && type.size == 0 && !sizes.empty()) {
      type.size = sizes[0];
      type.scale = sizes.size() > 1 ? sizes[1] : 0;
    }
    return MakeNamedType(type);
  }

  std::string words;
  std::vector<int> sizes;
};

Type ToDecimalType(const Type& type) {
  if (type.kind == TypeKind::kDecimal) return type;
  return {.kind = TypeKind::kDecimal,
          .size = static_cast<int>(std::to_string(uint64_t{1} << (type.size - 1)).size())};
}

bool IsExactNumber(const Type& type) {
  return type.kind == TypeKind::kInteger || type.kind == TypeKind::kDecimal;
}

// Keeps an untrusted native type name only for PostgreSQL types, whose existence is checked later.
Type SanitizeType(const Type& type, bool in_array) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_ (),", c);
  };
  if (type.kind == TypeKind::kOther && type.engine == kPostgres && !type.element &&
      std::ranges::all_of(type.native, is_plain))
    return type;
  if (type.kind == TypeKind::kArray && type.element && !in_array && type.size <= 1)
    return MakeArrayType(SanitizeType(*type.element, /*in_array=*/true));
  if (type.kind == TypeKind::kOther || type.kind == TypeKind::kArray) return MakeNamedType({});
  const bool keeps_shape =
      type.modifier == kLenient || type.modifier == kClock || type.modifier == kParsed;
  Type neutral{type.kind, type.size, type.scale, keeps_shape ? type.modifier : ""};
  if (type.kind == TypeKind::kInteger) neutral.size = std::clamp(type.size, 8, 64);
  if (type.kind == TypeKind::kFloat && type.size != 32) neutral.size = 64;
  if (type.kind != TypeKind::kDecimal) neutral.scale = std::clamp(type.scale, 0, 9);
  neutral.size = std::max(neutral.size, 0);
  return MakeNamedType(neutral);
}

}  // namespace

Type MakeNamedType(Type type) {
  if (type.kind == TypeKind::kDecimal && (type.size <= 0 || type.size > kMaxDeclaredPrecision ||
                                          type.scale < 0 || type.scale > type.size))
    type.size = type.scale = 0;
  type.native = type.kind == TypeKind::kArray ? type.element->native + "[]"
                                              : Json(type.kind).get<std::string>();
  if (type.kind == TypeKind::kDecimal && type.size > 0) {
    type.native += fmt::format("({},{})", type.size, type.scale);
  } else if (type.size > 0 || type.scale > 0) {
    type.native += fmt::format("({})", std::max(type.size, type.scale));
  }
  if (type.kind == TypeKind::kJson && type.modifier == kParsed) {
    type.engine = kPostgres;
    type.native = "jsonb";
    type.portable = true;
  }
  return type;
}

Type MakeArrayType(const Type& element) {
  return MakeNamedType(
      {.kind = TypeKind::kArray, .element = std::make_shared<const Type>(element)});
}

const Type& GetUnknownType() {
  static const Type unknown{.native = "unknown"};
  return unknown;
}

const Type& GetUndeclaredIntegerType() {
  static const Type integer{.kind = TypeKind::kInteger, .size = 64, .native = "integer"};
  return integer;
}

Type WidenForFixedTypes(const Type& type) {
  if (IsUnknown(type)) return MakeNamedType({});
  if (type.kind != TypeKind::kInteger) return type;
  return type.native == GetUndeclaredIntegerType().native ? MakeNamedType({TypeKind::kDecimal})
                                                          : MakeNamedType({type.kind, 64});
}

Type GetCommonSupertype(const Type& left, const Type& right) {
  if (IsUnknown(left) || IsUnknown(right)) return IsUnknown(left) ? right : left;
  if (left == right) return left;
  if (IsExactNumber(left) && IsExactNumber(right) &&
      (left.kind == TypeKind::kDecimal || right.kind == TypeKind::kDecimal)) {
    const Type left_decimal = ToDecimalType(left);
    const Type right_decimal = ToDecimalType(right);
    if (left_decimal.size == 0 || right_decimal.size == 0)
      return MakeNamedType({.kind = TypeKind::kDecimal});
    const int scale = std::max(left_decimal.scale, right_decimal.scale);
    return MakeNamedType({.kind = TypeKind::kDecimal,
                          .size = std::max(left_decimal.size - left_decimal.scale,
                                           right_decimal.size - right_decimal.scale) +
                                  scale,
                          .scale = scale});
  }
  if (left.kind != right.kind || left.kind == TypeKind::kOther) return MakeNamedType({});
  if (left.kind == TypeKind::kArray)
    return MakeArrayType(GetCommonSupertype(*left.element, *right.element));
  const bool lenient = left.modifier == kLenient || right.modifier == kLenient;
  const std::string shape = left.modifier == right.modifier ? left.modifier : "";
  return MakeNamedType(
      {.kind = left.kind,
       .size = left.size == 0 || right.size == 0 ? 0 : std::max(left.size, right.size),
       .scale = std::max(left.scale, right.scale),
       .modifier = lenient ? kLenient : shape});
}

Type ParseMysqlType(std::string_view declared) {
  using enum TypeKind;
  static const std::map<std::string, int> integer_bits = {
      {"bool", 8},       {"boolean", 8}, {"tinyint", 8},  {"smallint", 16}, {"year", 16},
      {"mediumint", 24}, {"int", 32},    {"integer", 32}, {"bigint", 64}};
  static const std::map<std::string, Type> others = {{"serial", {kDecimal, 20}},
                                                     {"bit", {kDecimal, 20}},
                                                     {"decimal", {kDecimal}},
                                                     {"dec", {kDecimal}},
                                                     {"numeric", {kDecimal}},
                                                     {"fixed", {kDecimal}},
                                                     {"float", {kFloat, 32}},
                                                     {"double", {kFloat, 64}},
                                                     {"real", {kFloat, 64}},
                                                     {"json", {kJson}},
                                                     {"date", {kDate, 0, 0, kLenient}},
                                                     {"datetime", {kTimestamp, 0, 6, kLenient}},
                                                     {"timestamp", {kTimestamp, 0, 6, kLenient}},
                                                     {"time", {kInterval, 0, 6, kClock}}};
  const ParsedTypeName declaration(declared);
  const std::string name = declaration.words.substr(0, declaration.words.find(' '));
  if (const auto found = integer_bits.find(name); found != integer_bits.end()) {
    const int bits = found->second + (declaration.words.contains("unsigned") ? 1 : 0);
    if (bits > 64) return MakeNamedType({kDecimal, 20});
    return MakeNamedType({kInteger, static_cast<int>(std::bit_ceil(static_cast<unsigned>(bits)))});
  }
  if (const auto found = others.find(name); found != others.end())
    return declaration.ApplyPrecision(found->second);
  for (const char* binary : {"binary", "blob", "geom", "point", "linestring", "polygon"}) {
    if (name.contains(binary)) return MakeNamedType({kBytes});
  }
  return MakeNamedType({});
}

Type ParsePostgresType(std::string_view declared) {
  using enum TypeKind;
  static const std::map<std::string, std::string> aliases = {
      {"boolean", "bool"},
      {"smallint", "int2"},
      {"integer", "int4"},
      {"bigint", "int8"},
      {"real", "float4"},
      {"double precision", "float8"},
      {"time without time zone", "time"},
      {"timestamp without time zone", "timestamp"},
      {"timestamp with time zone", "timestamptz"}};
  static const std::map<std::string, Type> types = {{"bool", {kBool}},
                                                    {"int2", {kInteger, 16}},
                                                    {"int4", {kInteger, 32}},
                                                    {"int8", {kInteger, 64}},
                                                    {"oid", {kInteger, 64}},
                                                    {"float4", {kFloat, 32}},
                                                    {"float8", {kFloat, 64}},
                                                    {"numeric", {kDecimal}},
                                                    {"json", {kJson}},
                                                    {"jsonb", {kJson, 0, 0, kParsed}},
                                                    {"bytea", {kBytes}},
                                                    {"date", {kDate}},
                                                    {"time", {kTime, 0, 6}},
                                                    {"timestamp", {kTimestamp, 0, 6}},
                                                    {"timestamptz", {kTimestampTz, 0, 6}},
                                                    {"interval", {kInterval}},
                                                    {"uuid", {kUuid}}};
  const bool array = absl::ConsumeSuffix(&declared, "[]") || absl::ConsumePrefix(&declared, "_");
  const ParsedTypeName declaration(declared);
  const auto alias = aliases.find(declaration.words);
  const auto found = types.find(alias != aliases.end() ? alias->second : declaration.words);
  const bool textual = declaration.words == "text" || declaration.words.contains("char");
  Type type = declaration.ApplyPrecision(found != types.end() ? found->second : Type());
  if (!array) return type;
  // The text of other elements depends on the source's settings.
  const bool plain = type.kind <= kDecimal || type.kind == kUuid || textual;
  return plain ? MakeArrayType(type) : MakeNamedType({});
}

Type ParseStoredType(std::string_view json) {
  try {
    if (json.size() < 4096) return SanitizeType(Json::parse(json).get<Type>(), /*in_array=*/false);
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): it is reported below.
  }
  throw MakeMessageError("the event's schema has a tailrace.type that cannot be read");
}

}  // namespace tailrace::formats
