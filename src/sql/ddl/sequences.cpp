#include "sql/ddl/sequences.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace::sql {
namespace {

using ValueRange = std::ranges::min_max_result<int64_t>;

// Returns nullopt if the column is not numeric or has no values.
std::optional<ValueRange> QueryValueRange(Catalog& catalog, const TargetTable& table,
                                          const TargetColumn& column) {
  if (column.type.kind != TypeKind::kInteger && column.type.kind != TypeKind::kDecimal)
    return std::nullopt;
  // Uses separate subqueries, because some engines read min and max from an index only in that
  // form.
  const TextRows found =
      catalog.Query(fmt::format("SELECT (SELECT min({0}) FROM {1}), (SELECT max({0}) FROM {1}){2}",
                                catalog.dialect().Quote(column.name), table.own_rows,
                                catalog.dialect().features().dummy_from_clause));
  const auto parse_integer = [](std::string_view text) {
    return ToNumber<int64_t>(text.substr(0, text.find('.')));
  };
  const auto min_value = parse_integer(found[0][0]);
  const auto max_value = parse_integer(found[0][1]);
  return min_value && max_value ? std::optional(ValueRange{*min_value, *max_value}) : std::nullopt;
}

}  // namespace

void AdvanceTableSequences(Catalog& catalog, const TableName& name,
                           const std::map<std::string, int64_t>& last_values) {
  const TargetTable table = catalog.Describe(name).value_or(TargetTable());
  for (const TargetColumn& column : table.columns) {
    if (column.sequence.empty()) continue;
    std::optional<ValueRange> range = QueryValueRange(catalog, table, column);
    for (const auto& [column_name, value] : last_values) {
      if (catalog.info().NormalizeColumnName(column_name) !=
          catalog.info().NormalizeColumnName(column.name))
        continue;
      const ValueRange previous = range.value_or(ValueRange{value, value});
      range = {std::min(previous.min, value), std::max(previous.max, value)};
    }
    if (range) catalog.AdvanceSequence(column.sequence, range->min, range->max);
  }
}

int64_t ReserveKeyRange(Catalog& catalog, const TableName& name, const std::string& column,
                        int64_t count) {
  const TargetTable table = catalog.Describe(name).value_or(TargetTable());
  const auto found = catalog.info().FindColumn(table.columns, column);
  const auto make_error = [&](const std::string& message) {
    return Error(ErrorKind::kFatal, {.message = message,
                                     .location = {.column = column},
                                     .hint = "choose another --mode for this table"});
  };
  if (found == table.columns.end() ||
      (found->type.kind != TypeKind::kInteger && found->type.kind != TypeKind::kDecimal)) {
    throw make_error(fmt::format(
        "--mode append cannot generate keys for {}, where the key column is not numeric",
        name.ToString()));
  }
  const auto range = QueryValueRange(catalog, table, *found);
  int64_t last = std::max<int64_t>(range ? range->max : 0, 0);
  const bool has_sequence = !found->sequence.empty();
  if (has_sequence) last = std::max(last, catalog.AdvanceSequence(found->sequence, last, last));
  if (last > INT64_MAX - count - 1) {
    throw make_error(fmt::format("cannot allocate {} above the maximum key of {} without overflow",
                                 FormatCount(count, "new key"), name.ToString()));
  }
  if (has_sequence) catalog.AdvanceSequence(found->sequence, last + 1, last + count);
  return last + 1;
}

}  // namespace tailrace::sql
