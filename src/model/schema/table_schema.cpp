#include "model/schema/table_schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/map_to_vector.h"
#include "common/strings.h"

namespace tailrace {
namespace {

class PlainTextCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    if (const auto value = ParseText(bytes, type, scratch)) return *value;
    if (type.modifier == kLenient) return Text{bytes};
    throw Error(ErrorKind::kRow, {.message = fmt::format("'{}' is not a valid {}",
                                                         TruncateUtf8(bytes, 60), type.native)});
  }
};

void CompareColumn(const Column& old, const Column& current, std::vector<std::string>& changes) {
  if (current.name != old.name) {
    changes.push_back(fmt::format("column {} was renamed to {}", old.name, current.name));
  } else if (current.id != old.id) {
    changes.push_back(fmt::format("column {} was moved or replaced", old.name));
  } else if (current.type != old.type || current.encoding != old.encoding ||
             current.type.native != old.type.native) {
    changes.push_back(fmt::format("the type of column {} changed from {} to {}", old.name,
                                  old.type.native, current.type.native));
  } else if (current.expression != old.expression || !HaveSameSourceExpression(old, current)) {
    changes.push_back(fmt::format("the generation expression of column {} changed", old.name));
  } else if (current.nullable && !old.nullable) {
    changes.push_back(fmt::format("column {} may now be NULL", old.name));
  } else if (current.labels != old.labels && !old.labels.empty()) {
    changes.push_back(fmt::format("column {} has new enum labels", old.name));
  }
}

// Matches by name first, because some sources derive column ids from ordinal positions.
void CompareColumns(const std::vector<Column>& before, const std::vector<Column>& after,
                    std::vector<std::string>& changes) {
  std::set<const Column*> matched;
  for (const Column& old : before) {
    auto current = std::ranges::find(after, old.name, &Column::name);
    if (current == after.end()) {
      current = std::ranges::find_if(after, [&](const Column& column) {
        return column.id == old.id && !std::ranges::contains(before, column.name, &Column::name);
      });
    }
    if (current == after.end()) {
      changes.push_back(fmt::format("column {} was dropped", old.name));
    } else {
      matched.insert(&*current);
      CompareColumn(old, *current, changes);
    }
  }
  for (const Column& current : after) {
    if (!matched.contains(&current))
      changes.push_back(fmt::format("column {} is new", current.name));
  }
}

}  // namespace

const Codec& GetTextCodec() {
  static const PlainTextCodec codec;
  return codec;
}

bool HaveSameSourceExpression(const Column& left, const Column& right) {
  if (!left.source_expression || !right.source_expression)
    return left.source_expression == right.source_expression;
  const auto is_same_input = [](const Column& a, const Column& b) {
    return a.name == b.name && a.type.native == b.type.native;
  };
  return left.source_expression->sql == right.source_expression->sql &&
         left.source_expression->is_logged == right.source_expression->is_logged &&
         std::ranges::equal(left.source_expression->inputs, right.source_expression->inputs,
                            is_same_input);
}

std::vector<Column> SchemaHistory::GetColumnVersions(const Column& column) const {
  std::vector<Column> versions{column};
  if (const auto found = column_versions.find(column.name); found != column_versions.end())
    versions.append_range(found->second);
  for (Column& version : versions) version.zero_is_null = column.zero_is_null;
  return versions;
}

const std::optional<std::string>* SchemaHistory::FindBackfillValue(
    const std::string& column) const {
  const auto found = std::ranges::find(backfill_values, column, &TextRowImage::value_type::first);
  return found != backfill_values.end() ? &found->second : nullptr;
}

bool ColumnFilter::Excludes(const std::string& column) const {
  return std::ranges::contains(excluded, column) ||
         (!included.empty() && !std::ranges::contains(included, column));
}

std::optional<std::string> ColumnFilter::FindExcluded(std::span<const std::string> columns) const {
  const auto found =
      std::ranges::find_if(columns, [&](const std::string& column) { return Excludes(column); });
  return found != columns.end() ? std::optional(*found) : std::nullopt;
}

std::string ColumnFilter::ToString() const {
  std::string text;
  for (const std::string& name : included) text += "+" + QuoteWith(name, '"');
  for (const std::string& name : excluded) text += "-" + QuoteWith(name, '"');
  return text;
}

size_t TableSchema::GetColumnIndex(const std::string& column) const {
  return std::ranges::find(columns, column, &Column::name) - columns.begin();
}

bool TableSchema::IsMissingColumn(const std::string& column) const {
  return excluded && !HasColumn(column) &&
         !std::ranges::contains(computed, column, &Column::name) &&
         !std::ranges::contains(*excluded, column);
}

bool TableSchema::CanApplyCascade(const CascadeRule& rule) const {
  return std::ranges::all_of(rule.column_pairs, [&](const CascadeRule::ColumnPair& pair) {
    return HasColumn(pair.column);
  });
}

std::vector<std::string> TableSchema::GetColumnNames(const std::vector<size_t>& indexes) const {
  return MapToVector(indexes, [&](size_t index) { return columns[index].name; });
}

TableSchema ProjectColumns(const TableSchema& table, const std::vector<size_t>& column_indexes) {
  TableSchema projected = table;
  projected.columns =
      MapToVector(column_indexes, [&](size_t index) { return table.columns[index]; });
  for (std::vector<size_t>* key : {&projected.key, &projected.primary_key}) {
    for (size_t& index : *key)
      index = std::ranges::find(column_indexes, index) - column_indexes.begin();
    if (std::ranges::contains(*key, column_indexes.size())) key->clear();
  }
  return projected;
}

std::vector<std::string> DescribeSchemaChanges(const TableSchema& before,
                                               const TableSchema& after) {
  if (before.id != after.id) return {"the table was replaced by another table of the same name"};
  std::vector<std::string> changes;
  if (before.name != after.name)
    changes.push_back("the table was renamed from " + before.name.ToString());
  CompareColumns(before.columns, after.columns, changes);
  // A computed column that rows now contain has already been reported as added.
  std::vector<Column> computed = before.computed;
  std::erase_if(computed, [&](const Column& column) {
    return after.HasColumn(column.name) && !before.HasColumn(column.name);
  });
  CompareColumns(computed, after.computed, changes);
  if (changes.empty() && (before.key != after.key || before.primary_key != after.primary_key)) {
    changes.emplace_back("the key changed");
  }
  for (const auto& [option, member] : {std::pair{"--deletes", &ReplicationOptions::soft_deletes},
                                       {"--loaded-at", &ReplicationOptions::loaded_at},
                                       {"--raw-text", &ReplicationOptions::raw_text},
                                       {"--format", &ReplicationOptions::json_lines}}) {
    if (before.replication_options.*member != after.replication_options.*member) {
      changes.push_back(fmt::format("{} changed", option));
    }
  }
  return changes;
}

}  // namespace tailrace
