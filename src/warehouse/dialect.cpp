#include "warehouse/dialect.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "model/types/convert.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::warehouse {
namespace {

constexpr int kMaxPrecision = 38;
constexpr size_t kMaxClusterColumns = 4;
constexpr size_t kColumnsWithStatistics = 32;

}  // namespace

Dialect::Dialect(size_t max_name_characters, const char* text_type)
    : features_{.max_name_bytes = max_name_characters,
                .max_columns = 10'000,
                .deferrable_keys = false,
                .keys_after_load = false,
                .text_type = text_type,
                .fingerprint_equals = "IS NOT DISTINCT FROM",
                .transactional_ddl = false,
                .names_in_characters = true,
                .declares_keys = false,
                .column_defaults = false,
                .nan_equals_itself = false,
                .false_condition = "FALSE",
                .rename_table = "ALTER TABLE {table} RENAME TO {new_table}"} {}

std::string Dialect::QuoteLiteral(std::string_view text) const {
  return fmt::format(
      "'{}'",
      absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}, {"\n", "\\n"}, {"\r", "\\r"}}));
}

std::string Dialect::FormatConstant(std::string_view text, TypeKind kind) const {
  if (kind == TypeKind::kText) return QuoteLiteral(text);
  if (kind == TypeKind::kInteger || kind == TypeKind::kDecimal) return std::string(text);
  return fmt::format(
      "CAST({} AS {})",
      QuoteLiteral(std::string(text) + (kind == TypeKind::kTimestampTz ? ":00" : "")),
      MapType({.kind = kind}));
}

std::vector<std::string> Dialect::BuildFingerprint(const std::vector<sql::TypedSql>& values) const {
  return MapToVector(values, &sql::TypedSql::sql);
}

bool Dialect::CanChangeType(const std::string& from, const std::string& to) const {
  const Type before = ParseType(from);
  const Type after = ParseType(to);
  return before.kind == after.kind && before.scale == after.scale && after.size >= before.size &&
         (after.kind == TypeKind::kInteger || after.kind == TypeKind::kDecimal);
}

std::string Dialect::MapType(const Type& type) const {
  const Type normalized = sql::NormalizeScale(type);
  bool fits = type.scale <= 6;
  if (type.kind == TypeKind::kDecimal)
    fits = type.size > 0 && normalized.size <= kMaxPrecision && normalized.scale < kMaxPrecision;
  const std::string native = fits ? MapNativeType(normalized) : "";
  return native.empty() ? features().text_type : native;
}

void Dialect::CheckValue(const Value& value, const Type& type) const {
  bool fits = sql::IsInStandardRange(value);
  if (const auto* text = std::get_if<Text>(&value)) {
    fits = text->text.size() <= GetMaxBytes(type);
  } else if (const auto* bytes = std::get_if<Bytes>(&value)) {
    fits = bytes->bytes.size() <= GetMaxBytes(type);
  }
  if (!fits) throw MakeConversionError(value, type.kind, type);
}

std::string Dialect::BuildClusterKey(const TableSchema& table) const {
  std::vector<std::string> names;
  for (const size_t column : table.key) {
    const TypeKind kind = table.columns[column].type.kind;
    if (kind == TypeKind::kBool || kind == TypeKind::kFloat || kind == TypeKind::kBytes ||
        kind == TypeKind::kTime || table.replication_options.stores_text_as_bytes() ||
        column >= kColumnsWithStatistics || names.size() == kMaxClusterColumns)
      break;
    names.push_back(table.columns[column].name);
  }
  return QuoteAll(names);
}

}  // namespace tailrace::warehouse
