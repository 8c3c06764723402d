#include "connectors/sqlite/types.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>

#include "common/strings.h"
#include "sql/spi/type_name.h"

namespace tailrace::sqlite {
namespace {

bool ContainsAny(const std::string& name, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return name.contains(word); });
}

std::vector<std::string> ParseTypeArguments(const std::string& declared) {
  const size_t open = declared.find('(');
  if (open == std::string::npos || !declared.ends_with(')')) return {};
  std::string sizes = declared.substr(open + 1, declared.size() - open - 2);
  std::erase(sizes, ' ');
  return Split(sizes, ',');
}

// Quotes `declared` if needed: a declared type may be any text, and is embedded in statements.
std::string EscapeTypeName(const std::string& declared) {
  const std::vector<std::string> sizes = ParseTypeArguments(declared);
  const std::string name = sizes.empty() ? declared : declared.substr(0, declared.find('('));
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == ' '; };
  const auto is_number = [](const std::string& size) { return ToNumber<int>(size).has_value(); };
  const bool plain = std::ranges::all_of(name, is_plain) && std::ranges::all_of(sizes, is_number);
  return plain ? declared : QuoteWith(declared, '"');
}

Type InferDeclaredType(const std::string& declared) {
  static const std::map<std::string, Type> named = {
      {"bool", {.kind = TypeKind::kBool}},
      {"boolean", {.kind = TypeKind::kBool}},
      {"numeric", {.kind = TypeKind::kDecimal}},
      {"decimal", {.kind = TypeKind::kDecimal}},
      {"decimal_text", {.kind = TypeKind::kDecimal}},
      {"date", {.kind = TypeKind::kDate}},
      {"time", {.kind = TypeKind::kTime, .scale = 9}},
      {"datetime", {.kind = TypeKind::kTimestamp, .scale = 9}},
      {"timestamp", {.kind = TypeKind::kTimestamp, .scale = 9}},
      {"timestamp without time zone", {.kind = TypeKind::kTimestamp, .scale = 9}},
      {"timestamptz", {.kind = TypeKind::kTimestampTz, .scale = 9}},
      {"timestamp with time zone", {.kind = TypeKind::kTimestampTz, .scale = 9}},
      {"interval", {.kind = TypeKind::kInterval}},
      {"uuid", {.kind = TypeKind::kUuid}},
  };
  std::string name = Lowercase(declared.substr(0, declared.find('(')));
  name.erase(name.find_last_not_of(' ') + 1);
  if (const auto found = named.find(name); found != named.end()) return found->second;
  if (name.contains("int") && name != "point") return {.kind = TypeKind::kInteger, .size = 64};
  if (GetAffinity(declared) == Affinity::kReal) return {.kind = TypeKind::kFloat, .size = 64};
  return {.kind = name == "bytea" || ContainsAny(name, {"blob", "binary"}) ? TypeKind::kBytes
                                                                           : TypeKind::kText};
}

}  // namespace

Affinity GetAffinity(const std::string& declared) {
  const std::string name = Lowercase(declared);
  if (name.contains("int")) return Affinity::kNumeric;
  if (ContainsAny(name, {"char", "clob", "text"})) return Affinity::kText;
  if (name.empty() || name.contains("blob")) return Affinity::kNone;
  return ContainsAny(name, {"real", "floa", "doub"}) ? Affinity::kReal : Affinity::kNumeric;
}

Type ParseType(const std::string& declared) {
  Type type = InferDeclaredType(declared);
  type.engine = kEngine;
  type.portable = true;
  type.native = EscapeTypeName(declared);
  return type;
}

Type ApplyDeclaredPrecision(Type type) {
  const std::vector<std::string> sizes = ParseTypeArguments(type.native);
  if (type.kind != TypeKind::kDecimal || sizes.empty()) return type;
  const int size = ToNumber<int>(sizes[0]).value_or(0);
  const int scale = sizes.size() > 1 ? ToNumber<int>(sizes[1]).value_or(-1) : 0;
  if (scale < 0 || scale > size || size > 1000) return type;
  type.size = size;
  type.scale = scale;
  return type;
}

std::string ToNativeType(const Type& type) {
  // An INTEGER PRIMARY KEY would accept only integers.
  if (type.engine == kEngine)
    return Lowercase(type.native) == "integer" && type.kind != TypeKind::kInteger ? "INT"
                                                                                  : type.native;
  // Under a type name without TEXT, SQLite would convert decimals to floats.
  const char* decimal =
      type.size > 0 && type.scale >= 0 ? "DECIMAL_TEXT({size},{scale})" : "DECIMAL_TEXT";
  return sql::SelectNativeType(type, {{TypeKind::kBool, "BOOLEAN"},
                                      {TypeKind::kInteger, "INTEGER"},
                                      {TypeKind::kFloat, "REAL"},
                                      {TypeKind::kDecimal, decimal},
                                      {TypeKind::kBytes, "BLOB"},
                                      {TypeKind::kDate, "DATE"},
                                      {TypeKind::kTime, "TIME"},
                                      {TypeKind::kTimestamp, "TIMESTAMP"},
                                      {TypeKind::kTimestampTz, "TIMESTAMPTZ"},
                                      {TypeKind::kInterval, "INTERVAL"},
                                      {TypeKind::kUuid, "UUID"},
                                      {type.kind, "TEXT"}});
}

}  // namespace tailrace::sqlite
