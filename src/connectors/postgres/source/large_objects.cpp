#include "connectors/postgres/source/large_objects.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "connectors/postgres/codecs.h"

namespace tailrace::postgres {
namespace {

// A domain, such as `lo`, has the type of its base.
bool IsOidColumn(const Column& column) {
  return (column.type.element ? *column.type.element : column.type).native == "oid";
}

Diagnostic DescribeDanglingReference(const TableSchema& table, const Column& column) {
  return {
      .message =
          "the column references a large object, which tailrace does not copy or compare, so "
          "the reference would be dangling in the target",
      .location = {.table = table.name.ToString(), .column = column.name},
      .hint = fmt::format("exclude the column with --exclude-columns; or copy the large objects "
                          "with pg_dump, and pass {}",
                          FormatAllowOption(Risk::kDanglingLargeObjects)),
      .code = ErrorCode::kRiskNotAllowed};
}

}  // namespace

bool HasOidColumns(const TableSchema& table) {
  return std::ranges::any_of(table.columns, IsOidColumn);
}

Diagnostics FindLargeObjectReferences(Connection& connection, const TableSchema& table,
                                      const std::string& rows) {
  Diagnostics diagnostics;
  for (const Column& column : table.columns) {
    if (!IsOidColumn(column) || connection.context().Allows(Risk::kDanglingLargeObjects)) continue;
    // The first condition is evaluated once, and skips the scan if there are no large objects.
    const bool has_references = connection.HasRows(
        fmt::format("SELECT FROM (SELECT {}({}) AS id FROM {}) AS ids "
                    "WHERE EXISTS (SELECT FROM pg_catalog.pg_largeobject_metadata) "
                    "AND id::oid IN (SELECT oid FROM pg_catalog.pg_largeobject_metadata) LIMIT 1",
                    column.type.element ? "pg_catalog.unnest" : "", Quote(column.name), rows),
        "look for large objects in " + table.name.ToString());
    if (has_references) diagnostics.push_back(DescribeDanglingReference(table, column));
  }
  return diagnostics;
}

Diagnostics CheckScanForLargeObjects(Connection& connection, const ScanRequest& scan) {
  const TableSchema& table = *scan.table;
  if (!HasOidColumns(table)) return {};
  std::string rows = Quote(table.name);
  if (!scan.condition.empty()) rows += " WHERE (" + scan.condition + "\n)";
  // The condition, and the functions behind a view, expect the user's search path.
  connection.Query("BEGIN READ ONLY; SET LOCAL search_path TO DEFAULT");
  const Diagnostics diagnostics = FindLargeObjectReferences(connection, table, rows);
  connection.Query("COMMIT");
  return diagnostics;
}

void CheckLargeObjectReferences(Connection& connection, std::span<const TableState> tables,
                                std::span<const Change> changes,
                                const RecentTransactions& transactions) {
  if (changes.empty() || connection.context().Allows(Risk::kDanglingLargeObjects)) return;
  std::map<std::pair<const TableSchema*, const Column*>, std::vector<std::string>> ids_by_column;
  std::vector<Cell> cells;
  for (const Change& change : changes) {
    const TableSchema& table = *tables[change.table].schema;
    if (!change.after || !HasOidColumns(table)) continue;
    cells.resize(table.columns.size());
    change.after.Unpack(cells);
    for (size_t index = 0; index < cells.size(); ++index) {
      const Column& column = table.columns[index];
      if (!cells[index].has_bytes() || !IsOidColumn(column) ||
          table.excluded_column_ids.contains(column.name))
        continue;
      ForEachElement(cells[index].bytes(), column.type, [&](std::string_view id) {
        ids_by_column[{&table, &column}].emplace_back(id);
      });
    }
  }
  if (!ids_by_column.empty()) transactions.WaitUntilVisible(connection);
  for (const auto& [location, ids] : ids_by_column) {
    const std::vector<Result> references = connection.QueryWithParameters(
        {"SELECT FROM pg_catalog.pg_largeobject_metadata WHERE oid = ANY ($1::oid[]) LIMIT 1"},
        {"{" + Join(ids, ",") + "}"});
    if (!references.at(0).empty())
      throw Error(ErrorKind::kTable, DescribeDanglingReference(*location.first, *location.second));
  }
}

}  // namespace tailrace::postgres
