#include "sql/spi/source_queries.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace::sql {
namespace {

// Returns the indexes of the columns `names`, or an empty vector if any is missing or nullable.
std::vector<size_t> FindKeyColumns(const std::vector<std::string>& names,
                                   const TableSchema& schema) {
  std::vector<size_t> key;
  for (const std::string& name : names) {
    if (!schema.HasColumn(name) || schema.columns[schema.GetColumnIndex(name)].nullable) return {};
    key.push_back(schema.GetColumnIndex(name));
  }
  return key;
}

// Returns the ids of the columns that `column` may be generated from. It compares text, so the
// result may be a superset.
std::vector<int> FindInputIds(const TargetColumn& column, const TableSchema& schema) {
  if (!column.generated) return {};
  const auto normalize = [](std::string text) {
    std::erase_if(text, [](char character) { return absl::StrContains("\"'`", character); });
    return Lowercase(text);
  };
  const std::string sql = normalize(column.generation_sql.value_or(""));
  std::vector<int> ids;
  for (const Column& input : schema.columns) {
    if (!column.generation_sql || sql.contains(normalize(input.name))) ids.push_back(input.id);
  }
  return ids;
}

}  // namespace

SourceTable ToSourceTable(const TargetTable& table, const Codec& codec) {
  SourceTable listed{
      .schema = {.id = QuoteWith(table.name.schema, '"') + table.name.table, .name = table.name}};
  TableSchema& schema = listed.schema;
  for (const TargetColumn& column : table.columns) {
    const bool in_primary_key = std::ranges::contains(table.primary_key, column.name);
    schema.columns.push_back({.id = static_cast<int>(schema.columns.size()) + 1,
                              .name = column.name,
                              .type = column.type,
                              .nullable = !column.not_null && !in_primary_key,
                              .codec = &codec,
                              .generated = column.generated});
  }
  for (size_t index = 0; index < table.columns.size(); ++index)
    schema.columns[index].computed_from = FindInputIds(table.columns[index], schema);
  schema.key = schema.primary_key = FindKeyColumns(table.primary_key, schema);
  for (const std::vector<std::string>& names : table.unique_keys) {
    if (schema.key.empty()) schema.key = FindKeyColumns(names, schema);
  }
  for (const ForeignKey& key : table.foreign_keys) {
    if (key.child == table.name) listed.foreign_keys.push_back(key);
  }
  const auto add_extra = [&](const char* noun, int64_t count) {
    if (count > 0) schema.unreplicated_objects.push_back(fmt::format("{} ({})", noun, count));
  };
  add_extra("unique keys", std::ssize(table.unique_keys) - (schema.key.empty() ? 0 : 1));
  add_extra("foreign keys", std::ssize(listed.foreign_keys));
  add_extra("defaults", std::ranges::count_if(table.columns, [&](const TargetColumn& column) {
              return column.has_default && table.primary_key != std::vector{column.name};
            }));
  return listed;
}

std::string BuildSelectQuery(const std::string& items, const std::string& table,
                             const std::string& condition) {
  return fmt::format("SELECT {} FROM {}{}", items, table,
                     condition.empty() ? "" : " WHERE (" + condition + "\n)");
}

bool EscapesWhereClause(std::string_view condition) {
  int depth = 0;
  for (size_t offset = 0; offset < condition.size(); ++offset) {
    const char c = condition[offset];
    if (c == '\'' || c == '"') {
      offset = condition.find(c, offset + 1);
    } else if (condition.substr(offset, 2) == "--") {
      offset = std::min(condition.find('\n', offset), condition.size());
    } else if (condition.substr(offset, 2) == "/*") {
      offset = condition.find("*/", offset + 2);
    }
    depth += c == '(' ? 1 : 0;
    if (offset == std::string_view::npos || c == ';' || (c == ')' && --depth < 0)) return true;
  }
  return depth != 0;
}

}  // namespace tailrace::sql
