#include "connectors/mysql/source/key_conditions.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/mysql/connection.h"
#include "connectors/mysql/types.h"

namespace tailrace::mysql {
namespace {

// Whether a literal compares with `column` exactly, and consistently with its sort order.
bool IsExactlyComparable(const Column& column) {
  const ParsedColumnType native(column.type.native);
  if (native.name == "bit" || native.name == "year" || native.HasLabels()) return false;
  const TypeKind kind = column.type.kind;
  if (kind == TypeKind::kText || kind == TypeKind::kBytes) return column.type.size > 0;
  return kind == TypeKind::kInteger || kind == TypeKind::kDecimal || kind == TypeKind::kUuid ||
         column.type.modifier == kLenient;
}

std::string FormatCellLiteral(const Column& column, std::string_view cell) {
  const TypeKind kind = column.type.kind;
  if (kind == TypeKind::kText || kind == TypeKind::kBytes) {
    const std::string charset = ParsedColumnType(column.type.native).charset;
    return fmt::format("_{} x'{}'", charset.empty() ? "binary" : charset,
                       absl::BytesToHexString(cell));
  }
  const bool is_number =
      (kind == TypeKind::kInteger || kind == TypeKind::kDecimal) &&
      cell.find_last_not_of("0123456789.") + 1 <= (cell.starts_with('-') ? 1U : 0U);
  return is_number ? std::string(cell) : QuoteLiteral(cell);
}

}  // namespace

bool HasComparableKey(const TableSchema& table) {
  return !table.key.empty() && table.key == table.primary_key &&
         std::ranges::all_of(
             table.key, [&](size_t column) { return IsExactlyComparable(table.columns[column]); });
}

std::string MakeResumeToken(const TableSchema& table, Row row) {
  std::vector<Cell> cells(table.columns.size());
  row.Unpack(cells);
  const auto encode = [&](size_t column) {
    return "x" + absl::BytesToHexString(cells[column].bytes());
  };
  return Join(MapToVector(table.key, encode), ".");
}

// Expands the comparison, because MariaDB uses no index for row constructors.
std::string FormatResumePredicate(const TableSchema& table, const std::string& resume_token) {
  const std::vector<std::string> parts = Split(resume_token, '.');
  std::string condition;
  for (size_t part = table.key.size(); part-- > 0;) {
    const Column& column = table.columns[table.key[part]];
    std::string cell;
    std::ignore = absl::HexStringToBytes(parts.at(part).substr(1), &cell);
    condition = fmt::format(
        fmt::runtime(condition.empty() ? "({0} > {1})" : "({0} > {1} OR {0} = {1} AND {2})"),
        Quote(column.name), FormatCellLiteral(column, cell), condition);
  }
  return condition;
}

std::string FormatKeyPredicate(const TableSchema& table, std::span<const Row> rows) {
  std::vector<Cell> cells(table.columns.size());
  std::vector<std::string> keys;
  for (const Row row : rows) {
    row.Unpack(cells);
    std::vector<std::string> parts;
    for (const size_t index : table.key) {
      const Column& column = table.columns[index];
      parts.push_back(Quote(column.name) + " = " + FormatCellLiteral(column, cells[index].bytes()));
    }
    keys.push_back(Join(parts, " AND "));
  }
  return Join(keys, " OR ");
}

std::string FormatRowCondition(const TableSchema& table, Row row) {
  constexpr int32_t kMaxValueBytes = 3072;  // The limit of a key.
  std::vector<Cell> cells(table.columns.size());
  row.Unpack(cells);
  std::vector<std::string> parts{"TRUE"};
  for (const auto [column, cell] : std::views::zip(table.columns, cells)) {
    if (!IsExactlyComparable(column) || cell.absent() || cell.size > kMaxValueBytes ||
        (cell.null() && column.zero_is_null))
      continue;
    parts.push_back(Quote(column.name) + " <=> " +
                    (cell.null() ? "NULL" : FormatCellLiteral(column, cell.bytes())));
  }
  return Join(parts, " AND ");
}

}  // namespace tailrace::mysql
