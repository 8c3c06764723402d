#include "connectors/postgres/target/target_catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "connectors/postgres/codecs.h"
#include "engine/connector_support/common_errors.h"
#include "sql/ddl/risk_checks.h"
#include "sql/spi/type_name.h"

namespace tailrace::postgres {
namespace {

constexpr const char* kPrivilegeColumns = R"(
  current_user AS role, current_database() AS database,
  has_database_privilege(current_database(), 'TEMPORARY') AS may_stage
)";

// The queries about a table take its schema and its name.
constexpr const char* kTableOid = R"(
  (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
   WHERE nspname = $1 AND relname = $2)
)";

constexpr const char* kTable = R"(
  SELECT c.oid, relkind, relpersistence, {},
    relrowsecurity AND row_security_active(c.oid) AS hides_rows,
    has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
      AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE')
      AND has_table_privilege(c.oid, 'DELETE') AS writable,
    pg_has_role(relowner, 'USAGE') AS owned, relhasrules,
    relkind = 'r' AND relpages > 10 AND reltuples = 0 AS seems_empty,
    relkind = 'r' AND relpersistence = 'p'
      AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid)
      AND NOT EXISTS (SELECT FROM pg_publication WHERE puballtables)
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND conrelid <> c.oid) AS may_unlog,
    relhasrules OR relhastriggers OR relkind = 'p' AS may_react,
         relkind = 'p' OR relispartition OR relhassubclass OR relacl IS NOT NULL OR relrowsecurity
           OR reloptions IS NOT NULL OR relreplident <> 'd' OR pg_get_userbyid(relowner) <> current_user
           OR (SELECT count(*) > 1 OR NOT bool_and(indisunique) FROM pg_index JOIN pg_class i
               ON i.oid = indexrelid WHERE indrelid = c.oid AND i.relname !~ '^_tailrace')
           OR EXISTS (SELECT FROM pg_description WHERE objoid = c.oid)
           OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c')
           OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid
                      AND (attacl IS NOT NULL OR (atthasdef AND attgenerated = '')))
           OR EXISTS (SELECT FROM pg_depend
                      WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid
                        AND classid <> ALL ('{{pg_class,pg_type,pg_constraint,pg_attrdef}}'::regclass[]))
           AS has_additions
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname = $1 AND relname = $2
)";

constexpr const char* kColumns = R"(
  SELECT attnum, attname, attnotnull, atthasdef, attidentity, attgenerated, {}
  FROM pg_attribute a WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped ORDER BY attnum
)";

// The sequences of identity columns, and those that a default uses.
constexpr const char* kSequences = R"(
  SELECT attnum, format('%I.%I', nspname, relname) AS name,
    has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(s.oid, 'UPDATE') AND has_table_privilege(s.oid, 'SELECT') AS ours
  FROM (SELECT refobjsubid AS attnum, objid AS sequence FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = {0} AND deptype = 'i'
        UNION SELECT adnum, refobjid FROM pg_attrdef a
        JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = a.oid AND refclassid = 'pg_class'::regclass
        WHERE adrelid = {0}) AS used
  JOIN pg_class s ON s.oid = sequence AND relkind = 'S' JOIN pg_namespace n ON n.oid = relnamespace
)";

// A deferrable key is checked by a trigger, so it is not enforced while triggers are disabled.
constexpr const char* kUniqueKeys = R"(
  SELECT (SELECT conname FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid
          AND contype IN ('p', 'u')) AS constraint,
         indisprimary, CASE WHEN indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL
    AND (indisprimary OR NOT indisexclusion)
    THEN array_to_string(indkey[0:indnkeyatts - 1], ' ') END AS columns
  FROM pg_index WHERE indrelid = {} AND (indisunique OR indisexclusion)
)";

constexpr const char* kLabelsOfColumn = R"(
  SELECT format('%I.%I', nspname, e.typname) AS type, enumlabel
  FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
  JOIN pg_type e ON e.oid IN (t.oid, t.typelem, t.typbasetype) JOIN pg_enum ON enumtypid = e.oid
  JOIN pg_namespace n ON n.oid = e.typnamespace
  WHERE attrelid = {}::regclass AND attname = {}
)";

constexpr const char* kPartitionTreeCte = R"(
  WITH family AS (SELECT {0}::oid AS member UNION SELECT relid FROM pg_partition_tree({0})
                  UNION SELECT relid FROM pg_partition_ancestors({0}))
)";

// A partition's foreign keys are attributed to its root table.
constexpr const char* kEnforcedForeignKeys = R"(
  SELECT k.oid, cn.nspname AS child_schema, c.relname AS child, ca.attname AS child_column,
    pn.nspname AS parent_schema, p.relname AS parent, pa.attname AS parent_column,
    condeferrable AND 'r' NOT IN (confdeltype, confupdtype) AS deferrable,
    confdeltype NOT IN ('a', 'r') AS acts_on_delete, confupdtype NOT IN ('a', 'r') AS acts_on_update
  FROM pg_constraint k CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS u (child, parent, part)
  JOIN pg_attribute ca ON ca.attrelid = conrelid AND ca.attnum = u.child
  JOIN pg_attribute pa ON pa.attrelid = confrelid AND pa.attnum = u.parent
  JOIN pg_class c ON c.oid = CASE WHEN conrelid IN (TABLE family) THEN {0}
    ELSE coalesce(pg_partition_root(conrelid)::oid, conrelid) END
  JOIN pg_class p ON p.oid = CASE WHEN confrelid IN (TABLE family) THEN {0}
    ELSE coalesce(pg_partition_root(confrelid)::oid, confrelid) END
  JOIN pg_namespace cn ON cn.oid = c.relnamespace JOIN pg_namespace pn ON pn.oid = p.relnamespace
  WHERE contype = 'f' AND conparentid = 0
    AND (conrelid IN (TABLE family) OR confrelid IN (TABLE family))
  ORDER BY k.oid, part
)";

// Before version 15, a trigger that a partition inherits counts as internal. ENABLE REPLICA
// triggers are meant for replicated rows, so they are excluded.
constexpr const char* kTriggers = R"(
  SELECT kind, name, nspname, relname, pg_has_role(relowner, 'USAGE') AND NOT internal AS ours,
    current_setting('session_replication_role') = 'replica' AS paused, current_user AS role, enabled
  FROM (SELECT 'TRIGGER' AS kind, tgname AS name, tgrelid AS relation, tgisinternal AS internal,
          tgenabled AS enabled
        FROM pg_trigger WHERE tgrelid IN (TABLE family) AND tgenabled IN ('O', 'A')
          AND (NOT tgisinternal OR tgconstraint = 0)
        UNION ALL SELECT 'RULE', rulename, ev_class, false, ev_enabled
        FROM pg_rewrite WHERE ev_class IN (TABLE family) AND ev_enabled IN ('O', 'A')) AS reaction
  JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p') ORDER BY 1, 3, 4, 2
)";

void CheckStagingPrivilege(const Record& privileges, Diagnostics& diagnostics) {
  if (privileges.GetBool("may_stage")) return;
  diagnostics.push_back({.message = "this user may not create temporary tables on the target",
                         .hint = fmt::format("GRANT TEMPORARY ON DATABASE {} TO {}",
                                             Quote(privileges.GetText("database")),
                                             Quote(privileges.GetText("role"))),
                         .code = ErrorCode::kMissingPrivilege});
}

Diagnostics CheckTargetTable(const Record& table, const TableName& name) {
  const std::string role = Quote(table.GetText("role"));
  Diagnostics diagnostics;
  const auto add = [&](ErrorCode code, const char* message, std::string hint) {
    diagnostics.push_back({.message = fmt::format("the target's {} {}", name.ToString(), message),
                           .hint = std::move(hint),
                           .code = code});
  };
  if (table.GetText("relkind") != "r" && table.GetText("relkind") != "p") {
    add(ErrorCode::kSchemaMismatch, "is not a table", kNameConflictHint);
  }
  if (!table.GetBool("writable")) {
    add(ErrorCode::kMissingPrivilege, "may not be read and written by this user",
        fmt::format("GRANT USAGE ON SCHEMA {0} TO {2}; GRANT SELECT, INSERT, UPDATE, DELETE ON {1} "
                    "TO {2}",
                    Quote(name.schema), Quote(name), role));
  }
  if (table.GetBool("hides_rows")) {
    add(ErrorCode::kMissingPrivilege, "has row-level security",
        fmt::format("ALTER ROLE {} BYPASSRLS", role));
  }
  CheckStagingPrivilege(table, diagnostics);
  return diagnostics;
}

std::string FormatNeutralType(const Type& type) {
  const bool has_precision = type.size > 0 && type.scale >= 0 && type.scale <= type.size;
  const bool in_microseconds = type.scale <= 6;
  return sql::SelectNativeType(
      type, {{TypeKind::kBool, "boolean"},
             {TypeKind::kInteger, "smallint", 16},
             {TypeKind::kInteger, "integer", 32},
             {TypeKind::kInteger, "bigint"},
             {TypeKind::kFloat, type.size == 32 ? "real" : "double precision"},
             {TypeKind::kDecimal, has_precision ? "numeric({size},{scale})" : "numeric"},
             {TypeKind::kJson, "json"},
             {TypeKind::kBytes, "bytea"},
             {TypeKind::kDate, "date"},
             {TypeKind::kTime, in_microseconds ? "time without time zone" : "text"},
             {TypeKind::kTimestamp, in_microseconds ? "timestamp without time zone" : "text"},
             {TypeKind::kTimestampTz, in_microseconds ? "timestamp with time zone" : "text"},
             {TypeKind::kInterval, "interval"},
             {TypeKind::kUuid, "uuid"},
             {type.kind, "text"}});
}

void ReadForeignKeys(Connection& connection, const std::string& oid, sql::TargetTable& table) {
  std::string last;
  for (const Record row : connection.Query(fmt::format(kPartitionTreeCte, oid) +
                                           fmt::format(kEnforcedForeignKeys, oid))) {
    if (std::exchange(last, row.GetText("oid")) != row.GetText("oid")) {
      table.foreign_keys.push_back({.child = {row.GetText("child_schema"), row.GetText("child")},
                                    .parent = {row.GetText("parent_schema"), row.GetText("parent")},
                                    .deferrable = row.GetBool("deferrable"),
                                    .acts_on_delete = row.GetBool("acts_on_delete"),
                                    .acts_on_update = row.GetBool("acts_on_update")});
    }
    table.foreign_keys.back().columns.push_back(row.GetText("child_column"));
    table.foreign_keys.back().parent_columns.push_back(row.GetText("parent_column"));
  }
}

std::string FormatPrivilegeAdvice(const std::string& role, bool may_disable_triggers) {
  if (!may_disable_triggers) return "connect as the table's owner";
  return fmt::format(
      "GRANT SET ON PARAMETER session_replication_role TO {} (version 15 and later), or connect as "
      "the table's owner",
      Quote(role));
}

// `may_disable_triggers`: the command disables them if the user has the privilege.
void ReadTriggers(Connection& connection, const std::string& oid, bool may_disable_triggers,
                  sql::TargetTable& table) {
  bool owns_all = true;
  for (const Record row : connection.Query(fmt::format(kPartitionTreeCte, oid) + kTriggers)) {
    const auto alter = [&](const char* verb) {
      return fmt::format("ALTER TABLE ONLY {} {} {} {}",
                         Quote({row.GetText("nspname"), row.GetText("relname")}), verb,
                         row.GetText("kind"), Quote(row.GetText("name")));
    };
    // ENABLE ALWAYS overrides session_replication_role.
    if (row.GetText("enabled") == "A") {
      sql::AddTriggerRisk(table, "run " + alter("ENABLE"));
      continue;
    }
    table.has_triggers = true;
    if (row.GetBool("paused")) continue;
    owns_all = owns_all && row.GetBool("ours");
    const std::string advice = FormatPrivilegeAdvice(row.GetText("role"), may_disable_triggers);
    if (!row.GetBool("ours") && row.GetText("kind") == "TRIGGER")
      sql::AddTriggerRisk(table, advice);
    table.disable_triggers.push_back(alter("DISABLE"));
    table.enable_triggers.push_back(alter("ENABLE"));
    if (row.GetText("kind") != "RULE" || row.GetBool("ours")) continue;
    table.diagnostics.push_back(
        {.message = fmt::format("the target's {} has the rule {}, which would rewrite its changes, "
                                "and which this user may not disable",
                                table.name.ToString(), row.GetText("name")),
         .hint = advice});
  }
  if (owns_all) return;
  table.disable_triggers.clear();
  table.enable_triggers.clear();
}

}  // namespace

std::optional<sql::TargetTable> CatalogSession::Describe(const TableName& name) {
  const std::vector<Result> results = connection_.QueryWithParameters(
      {fmt::format(kTable, kPrivilegeColumns),
       fmt::format(kColumns, TypeCatalog::kColumnType, kTableOid),
       fmt::format(kSequences, kTableOid), fmt::format(kUniqueKeys, kTableOid)},
      {name.schema, name.table});
  const Result& found = results[0];
  if (found.empty()) return std::nullopt;
  sql::TargetTable table{
      .name = name,
      .own_rows = (found[0].GetText("relkind") == "p" ? "" : "ONLY ") + Quote(name),
      .has_rules = found[0].GetBool("relhasrules"),
      .may_alter = found[0].GetBool("owned"),
      .has_dependent_objects = found[0].GetBool("has_additions"),
      .diagnostics = CheckTargetTable(found[0], name)};
  const std::string alter = "ALTER TABLE " + Quote(name);
  if (found[0].GetText("relpersistence") == "u") {
    table.sync_diagnostics.push_back(
        {.message =
             fmt::format("the target's {} is unlogged, so a crash would empty it", name.ToString()),
         .hint = alter + " SET LOGGED"});
  } else if (found[0].GetBool("may_unlog") && table.may_alter) {
    table.set_unlogged_sql = alter + " SET UNLOGGED";
    table.set_logged_sql = alter + " SET LOGGED";
  }
  // Vacuum can leave such statistics on a table that was loaded with COPY FREEZE.
  if (found[0].GetBool("seems_empty") && table.may_alter) {
    table.refresh_statistics = "ANALYZE (SKIP_LOCKED) " + Quote(name);
  }
  if (found[0].GetBool("may_react")) {
    ReadForeignKeys(connection_, found[0].GetText("oid"), table);
    ReadTriggers(connection_, found[0].GetText("oid"), may_disable_triggers_, table);
  }
  std::map<std::string, std::string> names;
  for (const Record row : results[1]) {
    names[row.GetText("attnum")] = row.GetText("attname");
    table.columns.push_back(
        {.name = row.GetText("attname"),
         .type = types_.GetColumnType(row),
         .not_null = row.GetBool("attnotnull"),
         .has_default = row.GetBool("atthasdef") || !row.GetText("attidentity").empty(),
         .generated = !row.GetText("attgenerated").empty(),
         .always_identity = row.GetText("attidentity") == "a"});
  }
  for (const Record row : results[2]) {
    const auto column =
        std::ranges::find(table.columns, names[row.GetText("attnum")], &sql::TargetColumn::name);
    if (column == table.columns.end()) continue;
    if (row.GetBool("ours")) {
      column->sequence = row.GetText("name");
    } else {
      table.warnings.push_back(
          fmt::format("this user may not move sequence {0} past the copied values; GRANT SELECT, "
                      "UPDATE ON SEQUENCE {0}",
                      row.GetText("name")));
    }
  }
  table.key_names.emplace();
  for (const Record row : results[3]) {
    std::vector<std::string> columns = Split(row.GetText("columns"), ' ');
    for (std::string& column : columns) column = names[column];
    if (row.GetBool("indisprimary")) table.primary_key = columns;
    if (!row.GetText("constraint").empty())
      table.key_names->emplace(columns, row.GetText("constraint"));
    table.unique_keys.push_back(std::move(columns));
  }
  return table;
}

sql::SchemaAccess CatalogSession::DescribeSchema(const std::string& name) {
  const Result result = connection_.Query(fmt::format(
      "SELECT {}, n.oid IS NOT NULL AS found, CASE WHEN n.oid IS NULL "
      "THEN has_database_privilege(current_database(), 'CREATE') "
      "ELSE has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE') "
      "END AS allowed FROM (SELECT) AS one LEFT JOIN pg_namespace n ON nspname = {}",
      kPrivilegeColumns, QuoteLiteral(name)));
  const Record row = result[0];
  sql::SchemaAccess access{.exists = row.GetBool("found")};
  if (!row.GetBool("allowed")) {
    access.diagnostics.push_back(
        {.message = fmt::format("this user may not create {} schema {} on the target",
                                access.exists ? "tables in" : "the", name),
         .hint = fmt::format("GRANT {} TO {}",
                             access.exists ? "USAGE, CREATE ON SCHEMA " + Quote(name)
                                           : "CREATE ON DATABASE " + Quote(row.GetText("database")),
                             Quote(row.GetText("role"))),
         .code = ErrorCode::kMissingPrivilege});
  }
  CheckStagingPrivilege(row, access.diagnostics);
  return access;
}

std::string CatalogSession::FindSequence(const TableName& name) {
  const Result found = connection_.Query(fmt::format(
      "SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'UPDATE') "
      "AND has_table_privilege(c.oid, 'SELECT') AS ours FROM pg_class c JOIN pg_namespace n "
      "ON n.oid = relnamespace WHERE relkind = 'S' AND nspname = {} AND relname = {}",
      QuoteLiteral(name.schema), QuoteLiteral(name.table)));
  return !found.empty() && found[0].GetBool("ours") ? Quote(name) : "";
}

std::vector<std::string> CatalogSession::BuildAddEnumLabels(const TableName& table,
                                                            const Column& before,
                                                            const Column& after) {
  if (before.labels == after.labels) return {};
  std::string type;
  std::set<std::string> present;
  for (const Record row : connection_.Query(
           fmt::format(kLabelsOfColumn, QuoteLiteral(Quote(table)), QuoteLiteral(before.name)))) {
    type = row.GetText("type");
    present.insert(row.GetText("enumlabel"));
  }
  std::vector<std::string> statements;
  std::string position_clause;  // BEFORE the next label that exists.
  for (const std::string& label : std::views::reverse(after.labels)) {
    if (!type.empty() && !std::ranges::contains(before.labels, label) &&
        present.insert(label).second)
      statements.push_back(fmt::format("ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{}", type,
                                       QuoteLiteral(label), position_clause));
    if (present.contains(label)) position_clause = " BEFORE " + QuoteLiteral(label);
  }
  return statements;
}

std::string CatalogSession::MapType(const Type& type) {
  if (type.kind == TypeKind::kArray) {
    if (type.size > 1) return "text";  // Lists of lists may differ in length.
    const std::string element = MapType(*type.element);
    return element.ends_with("[]") ? "text[]" : element + "[]";
  }
  if (type.engine == kEngine && (type.native == "money" || type.native == "money[]") &&
      types_.GetMoneyScale() != (type.kind == TypeKind::kDecimal ? type.scale : kSessionMoneyScale))
    return FormatNeutralType(type);
  const bool has_nonstandard_scale =
      type.kind == TypeKind::kDecimal && (type.scale < 0 || type.scale > type.size);
  const bool maybe_missing = type.kind == TypeKind::kOther || type.modifier == kCaseless;
  if (type.engine == kEngine && type.portable &&
      (!has_nonstandard_scale || connection_.major_version() >= 15) &&
      (!maybe_missing || HasType(type.native))) {
    return type.native;
  }
  return FormatNeutralType(type);
}

bool CatalogSession::HasType(const std::string& native) {
  const auto [entry, is_new] = has_type_.try_emplace(native);
  if (is_new)
    entry->second = connection_.QueryBool(
        fmt::format("SELECT to_regtype({}) IS NOT NULL AS found", QuoteLiteral(native)));
  return entry->second;
}

}  // namespace tailrace::postgres
