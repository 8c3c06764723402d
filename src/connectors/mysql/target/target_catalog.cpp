#include "connectors/mysql/target/target_catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "connectors/mysql/types.h"
#include "engine/connector_support/common_errors.h"
#include "sql/ddl/risk_checks.h"

namespace tailrace::mysql {
namespace {

sql::TargetColumn MakeTargetColumn(const Attribute& column, const TableName& table) {
  const bool is_timestamp = column.type.kind == TypeKind::kTimestampTz;
  return {.name = column.name,
          .type = column.type,
          .not_null = !column.nullable,
          .has_default = column.has_default || column.auto_increment,
          .generated = column.generated,
          .replaces_null = column.auto_increment || is_timestamp,
          .auto_updated = column.updates_timestamp,
          .default_sql = column.auto_increment ? "t." + Quote(column.name) : "DEFAULT",
          .sequence = column.auto_increment ? table.schema + '\0' + table.table : ""};
}

void CheckWritePrivileges(const Relation& relation, sql::TargetTable& table) {
  const auto may_write = [](const Attribute& column) {
    return column.privileges.starts_with("select,insert");
  };
  if (std::ranges::all_of(relation.columns, may_write)) return;
  table.diagnostics.push_back(
      {.message = fmt::format("this user may not write the target's {}", table.name.ToString()),
       .hint =
           fmt::format("GRANT SELECT, INSERT, UPDATE, DELETE ON {} to this user", table.own_rows),
       .code = ErrorCode::kMissingPrivilege});
}

}  // namespace

std::optional<sql::TargetTable> TargetCatalog::Describe(const TableName& name) {
  const Catalog catalog = ReadRelations(connection_, name.schema, name.table);
  const auto found = std::ranges::find_if(
      catalog, [&](const auto& entry) { return IsSameTable(entry.first, name); });
  if (found == catalog.end()) return std::nullopt;
  const Relation& relation = found->second;
  sql::TargetTable table{
      .name = name, .own_rows = Quote(name), .has_triggers = relation.triggers > 0};
  for (const Attribute& column : relation.columns)
    table.columns.push_back(MakeTargetColumn(column, name));
  if (relation.is_view) {
    table.diagnostics.push_back(
        {.message = fmt::format("the target's {} is a view", name.ToString()),
         .hint = kNameConflictHint,
         .code = ErrorCode::kSchemaMismatch});
    return table;
  }
  CheckWritePrivileges(relation, table);
  Append(table.diagnostics, CheckStagingPrivilege());
  if (relation.has_unguarded_trigger) {
    sql::AddTriggerRisk(table,
                        "drop them until the cut-over, or wrap each body in IF @tailrace IS NULL "
                        "THEN ... END IF, which a user with the TRIGGER privilege can see");
  } else if (!CanSeeTriggers(name)) {
    table.has_triggers = table.hides_triggers = true;
    table.risks[Risk::kTargetTriggers] = {
        .message =
            fmt::format("this user cannot see whether the target table {} has triggers, which "
                        "would fire and could alter the copied rows",
                        name.ToString()),
        .hint = fmt::format("GRANT TRIGGER ON {} to this user", table.own_rows)};
    table.warnings.push_back(
        fmt::format("this user cannot see whether the target's {} has triggers, so it is written "
                    "as if it had, which is slower; GRANT TRIGGER ON {} to this user",
                    name.ToString(), table.own_rows));
  }
  const auto is_added = [&](const Index& index) {
    return !index.name.starts_with("_tailrace") && index.name != "PRIMARY" &&
           (!index.unique || relation.indexes.size() > 1);
  };
  table.has_dependent_objects = std::ranges::any_of(relation.indexes, is_added);
  for (const Index& index : relation.indexes) {
    if (index.name == "PRIMARY") table.primary_key = index.columns;
    if (index.unique)
      table.unique_keys.push_back(index.supports_key_lookup ? index.columns
                                                            : std::vector<std::string>());
  }
  for (const ForeignKeyInfo& reference : GetForeignKeys()) {
    ForeignKey key = reference.key;
    for (TableName* end : {&key.child, &key.parent}) {
      if (IsSameTable(*end, name)) *end = name;
    }
    if (key.child == name || key.parent == name) table.foreign_keys.push_back(std::move(key));
  }
  if (!relation.transactional) {
    const Diagnostic diagnostic{
        .message =
            fmt::format("the target's {} has the engine {}, which cannot roll back, so a crash "
                        "or a row-level error may leave duplicated or truncated rows",
                        name.ToString(), relation.engine),
        .hint = fmt::format("run ALTER TABLE {} ENGINE = InnoDB", table.own_rows)};
    table.risks[Risk::kNonTransactionalTarget] = diagnostic;
    table.warnings.push_back(
        fmt::format("not exactly-once: {}; {}", diagnostic.message, diagnostic.hint));
  }
  return table;
}

sql::SchemaAccess TargetCatalog::DescribeSchema(const std::string& name) {
  const sql::TextRows schemas =
      connection_.Query("SELECT schema_name FROM information_schema.schemata WHERE schema_name = " +
                        QuoteLiteral(name));
  const auto matches = [&](const auto& row) { return IsSameTable({row[0]}, {name}); };
  sql::SchemaAccess access{.exists = std::ranges::any_of(schemas, matches)};
  if (IsDenied(access.exists
                   ? fmt::format("CREATE TABLE {} (n int)", Quote({name, "_tailrace_probe"}))
                   : "CREATE SCHEMA " + Quote(name))) {
    access.diagnostics.push_back(
        {.message =
             fmt::format("this user may not create tables in database {} on the target", name),
         .hint = fmt::format("GRANT ALL ON {}.* to this user", Quote(name)),
         .code = ErrorCode::kMissingPrivilege});
  } else {
    access.diagnostics = CheckStagingPrivilege();
  }
  return access;
}

Diagnostics TargetCatalog::CheckStagingPrivilege() {
  if (!may_stage_) may_stage_ = !IsDenied("CREATE TEMPORARY TABLE _tailrace_probe (n int)");
  if (*may_stage_) return {};
  return {{.message = "this user may not create temporary tables on the target",
           .hint = fmt::format("GRANT CREATE TEMPORARY TABLES ON {}.* to this user",
                               Quote(connection_.url().database)),
           .code = ErrorCode::kMissingPrivilege}};
}

// PREPARE checks privileges without executing the statement.
bool TargetCatalog::IsDenied(const std::string& sql) {
  const auto error = connection_.TryQuery("PREPARE _tailrace FROM " + QuoteLiteral(sql));
  return error && IsAccessDenied(error->code());
}

// MySQL's catalog hides triggers from a user without the TRIGGER privilege.
bool TargetCatalog::CanSeeTriggers(const TableName& name) {
  if (connection_.is_mariadb()) return true;
  if (grants_.empty()) grants_ = connection_.Query("SHOW GRANTS");
  return std::ranges::any_of(grants_, [&](const std::vector<std::string>& row) {
    std::string grant = row[0];
    std::erase(grant, '\\');
    const std::string privileges = grant.substr(0, grant.find(" ON "));
    const auto is_on = [&](const std::string& object) {
      return grant.substr(privileges.size()).starts_with(" ON " + object + " TO ");
    };
    return (privileges == "GRANT ALL PRIVILEGES" || privileges.contains(" TRIGGER")) &&
           (is_on("*.*") || is_on(Quote(name.schema) + ".*") || is_on(Quote(name)));
  });
}

std::string TargetCatalog::ReadColumnAttributes(const TableName& table, const std::string& column) {
  for (std::string line :
       Split(connection_.Query("SHOW CREATE TABLE " + Quote(table))[0][1], '\n')) {
    const std::string start = "  " + Quote(column) + " ";
    if (!line.starts_with(start)) continue;
    line.erase(0, start.size());
    if (line.ends_with(',')) line.pop_back();
    if (ParsedColumnType(line).HasLabels()) line.erase(0, line.find("')"));
    size_t first = line.size();
    for (const char* word :
         {" DEFAULT ", " AUTO_INCREMENT", " ON UPDATE ", " COMMENT ", " INVISIBLE", " /*!"})
      first = std::min(first, line.find(word));
    return line.substr(first);
  }
  return {};
}

std::string TargetCatalog::GetNativeTypeName(const Type& type) {
  if (type.engine != kEngine || !type.portable) return {};
  // The minimum MariaDB and MySQL versions for each type.
  static const std::map<std::string, std::pair<int, int>> min_versions = {
      {"json", {INT_MAX, 0}},
      {"inet6", {0, INT_MAX}},
      {"uuid", {100'700, INT_MAX}},
      {"inet4", {101'000, INT_MAX}},
      {"vector", {110'700, 90'000}}};
  const ParsedColumnType native(type.native);
  const bool mariadb = connection_.is_mariadb();
  if (const auto first = min_versions.find(native.name);
      first != min_versions.end() &&
      connection_.version() < (mariadb ? first->second.first : first->second.second))
    return {};
  if (!mariadb && (native.scale > 30 || type.native == "year(2)")) return {};
  if (native.collation.empty()) return type.native;
  const auto [entry, is_new] = has_collation_.try_emplace(native.collation);
  if (is_new)
    entry->second = !connection_.TryQuery(fmt::format(
        "DO CONVERT('' USING {}) COLLATE {}", Quote(native.charset), Quote(native.collation)));
  return entry->second ? type.native : "";
}

// Cached when slow: to find the foreign keys that reference a table, the server may have to open
// every other table.
const std::vector<ForeignKeyInfo>& TargetCatalog::GetForeignKeys() {
  const Clock::time_point start_time = Clock::now();
  if (start_time < foreign_keys_expiry_) return foreign_keys_;
  foreign_keys_ = ReadForeignKeys(connection_, std::nullopt);
  const Clock::duration elapsed = Clock::now() - start_time;
  if (elapsed > Duration(50)) foreign_keys_expiry_ = start_time + (20 * elapsed);
  return foreign_keys_;
}

bool TargetCatalog::IsSameTable(const TableName& left, const TableName& right) const {
  return case_sensitive_ ? left == right
                         : Lowercase(left.ToString()) == Lowercase(right.ToString());
}

}  // namespace tailrace::mysql
