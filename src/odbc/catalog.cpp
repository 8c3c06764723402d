#include "odbc/catalog.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "common/strings.h"

namespace tailrace::odbc {
namespace {

using TextRow = std::vector<std::string>;

bool IsFlagSet(const std::string& flag) { return !flag.empty() && flag != "0"; }

void AddColumn(const TextRow& row, const TypeMap& types, Relation& relation) {
  const CatalogType type{std::string(absl::StripAsciiWhitespace(row[4])),
                         ToNumber<int64_t>(row[5]).value_or(-1), ToNumber<int>(row[6]).value_or(-1),
                         ToNumber<int>(row[7]).value_or(-1),
                         std::string(absl::StripAsciiWhitespace(row[8]))};
  const auto identity = static_cast<IdentityGeneration>(ToNumber<uint8_t>(row[12]).value_or(0));
  relation.identities.push_back(identity);
  relation.table.columns.push_back(
      {.name = row[3],
       .type = types.GetColumnType(types.FormatType(type)).type,
       .not_null = IsFlagSet(row[9]),
       .has_default = IsFlagSet(row[10]) || identity != IdentityGeneration::kNone,
       .generated = IsFlagSet(row[11]),
       .always_identity = identity == IdentityGeneration::kAlways});
  // 2 marks a value that the server maintains without inputs, such as a row version.
  if (row[11] == "2") relation.table.columns.back().generation_sql.emplace();
}

void AddKey(std::span<const TextRow> parts, sql::TargetTable& table) {
  std::vector<std::string> columns;
  for (const TextRow& part : parts) {
    if (std::ranges::contains(table.columns, part[5], &sql::TargetColumn::name))
      columns.push_back(part[5]);
  }
  if (columns.size() < parts.size()) columns.clear();
  if (IsFlagSet(parts[0][4]) && table.primary_key.empty()) table.primary_key = columns;
  if (!std::ranges::contains(table.unique_keys, columns)) table.unique_keys.push_back(columns);
}

// Splits `rows` into runs of consecutive rows whose first three columns are equal.
auto GroupByConstraint(const sql::TextRows& rows) {
  return std::views::chunk_by(rows, [](const TextRow& left, const TextRow& right) {
    return std::equal(left.begin(), left.begin() + 3, right.begin());
  });
}

}  // namespace

std::vector<std::string> Catalog::ListSchemas() {
  return MapToVector(Select(sql_.schemas, sql::kTrueCondition, "1"),
                     [](const TextRow& row) { return row[0]; });
}

bool Catalog::HasSchema(const std::string& name) {
  return !Select(sql_.schemas, dialect_.BuildNameEquals("sch", name), "1").empty();
}

std::vector<TableName> Catalog::FindTablesByName(const TableName& name) {
  return QueryTableNames(name.schema.empty() ? dialect_.BuildNameEquals("tab", name.table)
                                             : BuildNameCondition(name));
}

std::vector<TableName> Catalog::FindTablesByPrefix(const TableName& prefix) {
  std::vector<TableName> names = QueryTableNames(
      fmt::format("{} AND tab LIKE {}", dialect_.BuildNameEquals("sch", prefix.schema),
                  dialect_.QuoteLiteral(prefix.table + "%")));
  // In a LIKE pattern, an underscore matches any character.
  std::erase_if(names,
                [&](const TableName& name) { return !name.table.starts_with(prefix.table); });
  return names;
}

std::vector<Relation> Catalog::ListRelations(const std::string& schema) {
  return ReadRelations(dialect_.BuildNameEquals("sch", schema));
}

std::optional<Relation> Catalog::FindRelation(const TableName& name) {
  std::vector<Relation> found = ReadRelations(BuildNameCondition(name));
  if (found.empty()) return std::nullopt;
  for (ForeignKey& key : ReadForeignKeys(BuildNameCondition(name, "parent_"))) {
    if (key.child != key.parent) found[0].table.foreign_keys.push_back(std::move(key));
  }
  return std::move(found[0]);
}

sql::TextRows Catalog::Select(const char* query, const std::string& condition,
                              const char* order_by) {
  return connection_.Query(
      fmt::format("SELECT * FROM ({}) x WHERE {} ORDER BY {}", query, condition, order_by));
}

std::string Catalog::BuildNameCondition(const TableName& name, const char* prefix) const {
  return fmt::format("{} AND {}",
                     dialect_.BuildNameEquals(fmt::format("{}sch", prefix), name.schema),
                     dialect_.BuildNameEquals(fmt::format("{}tab", prefix), name.table));
}

std::vector<TableName> Catalog::QueryTableNames(const std::string& condition) {
  std::vector<TableName> names;
  for (const TextRow& row : connection_.Query(
           fmt::format("SELECT sch, tab FROM ({}) x WHERE {}", sql_.tables, condition)))
    names.push_back({row[0], row[1]});
  return names;
}

std::vector<Relation> Catalog::ReadRelations(const std::string& condition) {
  std::map<TableName, Relation> found;
  for (const TextRow& row : Select(sql_.tables, condition, "1, 2")) {
    const TableName name{row[0], row[1]};
    found[name] = {
        .table = {.name = name,
                  .own_rows = Dialect::QuoteExactly(row[0]) + "." + Dialect::QuoteExactly(row[1]),
                  .has_triggers = IsFlagSet(row[3]),
                  .has_dependent_objects = IsFlagSet(row[4])},
        .is_view = IsFlagSet(row[2]),
        .has_access_policy = IsFlagSet(row[5])};
  }
  if (found.empty()) return {};
  // Absorbs the rows of any table that was created after the query above.
  Relation unlisted;
  const auto get_relation = [&](const TableName& name) -> Relation& {
    return found.contains(name) ? found[name] : unlisted;
  };
  for (const TextRow& row : Select(sql_.columns, condition, "1, 2, 3"))
    AddColumn(row, dialect_.types(), get_relation({row[0], row[1]}));
  const sql::TextRows keys = Select(sql_.unique_keys, condition, "1, 2, 3, 4");
  for (const auto parts : GroupByConstraint(keys))
    AddKey(parts, get_relation({parts[0][0], parts[0][1]}).table);
  for (const ForeignKey& key : ReadForeignKeys(condition))
    get_relation(key.child).table.foreign_keys.push_back(key);
  return found | std::views::values | std::views::as_rvalue | std::ranges::to<std::vector>();
}

std::vector<ForeignKey> Catalog::ReadForeignKeys(const std::string& condition) {
  std::vector<ForeignKey> keys;
  const sql::TextRows rows = Select(sql_.foreign_keys, condition, "1, 2, 3, 4");
  for (const auto parts : GroupByConstraint(rows)) {
    const TextRow& first = parts[0];
    const bool has_action = IsFlagSet(first[8]) || IsFlagSet(first[9]);
    ForeignKey& key =
        keys.emplace_back(ForeignKey{.child = {first[0], first[1]},
                                     .parent = {first[5], first[6]},
                                     .deferrable = IsFlagSet(first[10]) && !has_action,
                                     .acts_on_delete = IsFlagSet(first[8]),
                                     .acts_on_update = IsFlagSet(first[9])});
    for (const TextRow& part : parts) {
      key.columns.push_back(part[4]);
      key.parent_columns.push_back(part[7]);
    }
  }
  return keys;
}

void ConvertToDisplayNames(sql::TargetTable& table, const Dialect& dialect) {
  if (!dialect.options().folds_names) return;
  const std::vector<sql::TargetColumn> catalog_columns = table.columns;
  const auto convert_name = [&](std::string& name) { name = dialect.ToDisplayName(name); };
  const auto convert_column_name = [&](std::string& name) {
    if (!std::ranges::contains(catalog_columns, dialect.ToDisplayName(name),
                               &sql::TargetColumn::name))
      convert_name(name);
  };
  for (sql::TargetColumn& column : table.columns) convert_column_name(column.name);
  std::ranges::for_each(table.primary_key, convert_column_name);
  for (std::vector<std::string>& key : table.unique_keys)
    std::ranges::for_each(key, convert_column_name);
  for (ForeignKey& key : table.foreign_keys) {
    std::ranges::for_each(key.columns, convert_name);
    std::ranges::for_each(key.parent_columns, convert_name);
    for (std::string* name :
         {&key.child.schema, &key.child.table, &key.parent.schema, &key.parent.table})
      convert_name(*name);
  }
  convert_name(table.name.schema);
  convert_name(table.name.table);
}

}  // namespace tailrace::odbc
