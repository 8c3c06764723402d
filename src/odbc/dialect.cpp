#include "odbc/dialect.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "common/strings.h"
#include "sql/spi/type_name.h"

namespace tailrace::odbc {
namespace {

constexpr size_t kMaxKeyTextLength = 200;

sql::DialectFeatures MakeCommonFeatures(const TypeMap& types) {
  return {.max_name_bytes = 128,
          .max_columns = 1000,  // Oracle's limit, the lowest of all vendors.
          .deferrable_keys = false,
          .keys_after_load = false,
          .text_type = types.GetTextType(0),
          .fingerprint_equals = "=",
          .lock_state = kLockState,
          .casts_parameters = false,  // The session adds the casts.
          .transactional_ddl = false,
          .indexes_expressions = false,
          .key_text_type = types.GetTextType(kMaxKeyTextLength),
          .flag_type = "CHAR(1)",
          .cast_text_type = "VARCHAR(1000)",
          .has_booleans = false,
          .loads_row_by_row = true,
          .selects_parameters = false,
          .flags_type = "VARCHAR(4000)",
          .add_column = "ADD",
          .update = "UPDATE {table} {alias} SET {assignments}",
          .delete_from = "DELETE FROM {table} {alias} WHERE {condition}"};
}

bool IsNumeric(TypeKind kind) {
  return kind == TypeKind::kBool || kind == TypeKind::kInteger || kind == TypeKind::kFloat ||
         kind == TypeKind::kDecimal;
}

}  // namespace

Dialect::Dialect(std::unique_ptr<TypeMap> types)
    : features_(MakeCommonFeatures(*types)),
      options_{.capabilities = {.merge = true,
                                .max_statement_bytes = size_t{1} << 20,
                                .triggers_always_fire = true}},
      types_(std::move(types)),
      // in_key prevents control characters from being replaced by spaces.
      long_text_load_{.source = &long_text_,
                      .type = types_->GetColumnType(features_.text_type).type,
                      .in_key = true} {}

std::string Dialect::ToCatalogName(std::string_view name) const {
  return options_.folds_names && sql::IsSimpleIdentifier(name) ? absl::AsciiStrToUpper(name)
                                                               : std::string(name);
}

std::string Dialect::ToDisplayName(const std::string& catalog_name) const {
  return options_.folds_names && ToCatalogName(Lowercase(catalog_name)) == catalog_name
             ? Lowercase(catalog_name)
             : catalog_name;
}

std::string Dialect::FormatConstant(std::string_view text, TypeKind kind) const {
  if (kind == TypeKind::kBool) return text == "true" ? "1" : "0";
  if (kind != TypeKind::kTimestampTz) return std::string(text);
  return QuoteLiteral(std::string(text.substr(0, text.rfind('+'))) + types_->utc_suffix);
}

std::string Dialect::FormatLongText(std::string_view text, sql::Statement& statement) const {
  statement.parameters.emplace_back(long_text_load_, Cell::FromBytes(text));
  return FormatPlaceholder(statement.parameters.size());
}

std::string Dialect::FormatPlaceholder(size_t number) const { return fmt::format("?{}", number); }

std::string Dialect::LimitRows(const std::string& select, size_t rows) const {
  if (rows > INT32_MAX) return select;
  return options_.limits_rows_with_top
             ? fmt::format("SELECT TOP {}{}", rows, select.substr(select.find(' ')))
             : fmt::format("{} FETCH FIRST {} ROWS ONLY", select, rows);
}

std::string Dialect::BuildDeleteUsing(const std::string& table, const std::string& rows,
                                      const std::string& condition, bool /*unique_match*/) const {
  return BuildDelete({table, "t"},
                     fmt::format("EXISTS (SELECT 1 FROM {} s WHERE {})", rows, condition));
}

std::string Dialect::BuildCreateIndex(const TableName& table, const std::string& name,
                                      const std::vector<std::string>& parts) const {
  return fmt::format(fmt::runtime(options_.create_index), fmt::arg("name", Quote(name)),
                     fmt::arg("qualified_name", QuoteTable({table.schema, name})),
                     fmt::arg("table", QuoteTable(table)), fmt::arg("columns", Join(parts)));
}

bool Dialect::NeedsExactMatch(const Type& source, const Type& target) const {
  return options_.ignores_padding &&
         (target.kind == TypeKind::kText || target.kind == TypeKind::kBytes) &&
         source.kind != TypeKind::kUuid && source.kind != TypeKind::kInteger;
}

bool Dialect::CanChangeType(const std::string& from, const std::string& to) const {
  const ColumnType& before = types_->GetColumnType(from);
  const ColumnType& after = types_->GetColumnType(to);
  return before.type.kind == after.type.kind && before.large == after.large && !before.fixed &&
         !after.fixed && before.charset == after.charset && before.max_bytes <= after.max_bytes &&
         GetTypeCompatibility(before.type, after.type) == TypeCompatibility::kAssignable;
}

sql::Statement Dialect::BuildCreateMetadataTable(const std::string& table,
                                                 const std::string& definitions) const {
  return {.sql = fmt::format("{} {} ({})", features_.create_table, table, definitions),
          .is_ddl = true,
          .may_exist = true};
}

sql::Statement Dialect::BuildCreateTemporaryTable(const std::string& table,
                                                  const std::vector<sql::TypedSql>& columns,
                                                  const std::vector<std::string>& /*more*/) const {
  auto definitions =
      MapToVector(columns, [](const sql::TypedSql& column) { return column.type->native; });
  // A staging table has more columns than its target table, which may already be at the row size
  // limit.
  types_->FitToRowLimit(definitions, std::vector<bool>(columns.size()), 0);
  for (size_t index = 0; index < columns.size(); ++index)
    definitions[index].insert(0, columns[index].sql + " ");
  return {.sql = fmt::format(fmt::runtime(options_.create_temporary_table),
                             fmt::arg("table", table), fmt::arg("columns", Join(definitions))),
          .is_ddl = options_.has_global_temporary_tables,
          .may_exist = true};
}

std::string Dialect::QuoteTemporaryTable(std::string_view name) const {
  return QuoteTable({temporary_prefix_.schema,
                     temporary_prefix_.table + std::string(name.substr(name.rfind('_')))});
}

// No returned expression is ever NULL, so that a join on them can be a hash join.
std::vector<std::string> Dialect::BuildFingerprint(const std::vector<sql::TypedSql>& values) const {
  std::vector<std::string> parts;
  for (const auto& [sql, type] : values) {
    const ColumnType& column_type = types_->GetColumnType(type->native);
    if (IsNumeric(column_type.type.kind)) {
      for (const int null_substitute : {0, 1})
        parts.push_back(fmt::format("coalesce({}, {})", sql, null_substitute));
      continue;
    }
    // The appended period makes trailing spaces significant.
    const std::string text = BuildComparableText(
        column_type.type.modifier == kPadded ? "rtrim(" + sql + ")" : sql, column_type);
    parts.push_back(fmt::format("coalesce({}{}'.', '-')", text, options_.concatenation));
  }
  return parts;
}

// A value that is shorter than the compared prefix cannot be mistaken for the prefix of another
// value.
size_t Dialect::GetFingerprintLimit(const Type& type) const {
  const bool is_truncated =
      options_.lob_compare_length != SIZE_MAX && types_->GetColumnType(type.native).large;
  return is_truncated ? options_.lob_compare_length - 1 : SIZE_MAX;
}

}  // namespace tailrace::odbc
