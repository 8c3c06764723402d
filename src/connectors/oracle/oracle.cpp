#include "connectors/oracle/oracle.h"

#include <fmt/format.h>

#include "odbc/connection.h"

namespace tailrace::oracle {
namespace {

constexpr odbc::CatalogSql kCatalog{
    .schemas =
        "SELECT username AS sch FROM all_users WHERE oracle_maintained = 'N' OR username = USER",
    .tables = R"(
      SELECT o.owner AS sch, o.object_name AS tab,
        CASE WHEN o.object_type = 'VIEW' THEN 1 ELSE 0 END AS is_view,
        (SELECT count(*) FROM all_triggers g
           WHERE g.table_owner = o.owner AND g.table_name = o.object_name AND g.status = 'ENABLED') AS fires,
        (SELECT count(*) FROM all_indexes i WHERE i.table_owner = o.owner AND i.table_name = o.object_name
           AND i.generated = 'N' AND i.index_name NOT LIKE '_TAILRACE%')
          + (SELECT count(*) FROM all_tab_privs p
               WHERE p.table_schema = o.owner AND p.table_name = o.object_name) AS additions,
        (SELECT count(*) FROM all_policies y WHERE y.object_owner = o.owner
           AND y.object_name = o.object_name AND y.enable = 'YES' AND y.sel = 'YES') AS hides
      FROM all_objects o
      WHERE o.object_type IN ('TABLE', 'VIEW') AND o.secondary = 'N' AND o.generated = 'N'
        AND o.object_name NOT LIKE 'BIN$%')",
    .columns = R"(
      SELECT c.owner AS sch, c.table_name AS tab, c.internal_column_id AS pos, c.column_name AS col,
        c.data_type AS kind, CASE WHEN c.char_used = 'C' THEN c.char_length ELSE c.data_length END AS len,
        c.data_precision AS digits, c.data_scale AS fraction, c.char_used AS extra,
        CASE WHEN c.nullable = 'N' THEN 1 ELSE 0 END AS required, c.default_length AS defaults,
        CASE WHEN c.virtual_column = 'YES' THEN 1 ELSE 0 END AS computed,
        (SELECT CASE WHEN i.generation_type = 'ALWAYS' THEN 2 ELSE 1 END FROM all_tab_identity_cols i
           WHERE i.owner = c.owner AND i.table_name = c.table_name AND i.column_name = c.column_name) AS numbered
      FROM all_tab_cols c WHERE c.user_generated = 'YES')",
    // A deferrable key is not reported as a plain key, since it accepts duplicates until the
    // commit.
    .unique_keys = R"(
      SELECT k.owner AS sch, k.table_name AS tab, k.constraint_name AS item, c.position AS pos,
        CASE WHEN k.constraint_type = 'P' THEN 1 ELSE 0 END AS is_primary,
        CASE WHEN k.deferrable = 'NOT DEFERRABLE' THEN c.column_name END AS col
      FROM all_constraints k
        JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name
      WHERE k.constraint_type IN ('P', 'U') AND k.status = 'ENABLED'
      UNION ALL
      SELECT i.table_owner, i.table_name, 'index ' || i.index_name, c.column_position, 0, c.column_name
      FROM all_indexes i JOIN all_ind_columns c ON c.index_owner = i.owner AND c.index_name = i.index_name
      WHERE i.uniqueness = 'UNIQUE')",
    .foreign_keys = R"(
      SELECT k.owner AS sch, k.table_name AS tab, k.constraint_name AS item, c.position AS pos,
        c.column_name AS col, p.owner AS parent_sch, p.table_name AS parent_tab, p.column_name AS parent_col,
        CASE WHEN k.delete_rule = 'NO ACTION' THEN 0 ELSE 1 END AS on_delete, 0 AS on_update,
        CASE WHEN k.deferrable = 'DEFERRABLE' THEN 1 ELSE 0 END AS defers
      FROM all_constraints k
        JOIN all_cons_columns c ON c.owner = k.owner AND c.constraint_name = k.constraint_name
        JOIN all_cons_columns p
          ON p.owner = k.r_owner AND p.constraint_name = k.r_constraint_name AND p.position = c.position
      WHERE k.constraint_type = 'R' AND k.status = 'ENABLED')"};

odbc::ConnectionAttributes MakeConnectionAttributes(const odbc::Url& url,
                                                    const std::string& /*driver*/) {
  return {{"DBQ", fmt::format("{}:{}/{}", url.host.contains(':') ? "[" + url.host + "]" : url.host,
                              url.port.empty() ? "1521" : url.port, url.database)},
          {"FBS", "1000000"}};
}

odbc::ServerInfo QueryServerInfo(odbc::Connection& connection) {
  const std::vector<std::string> found = connection.QueryRow(
      "SELECT SYS_CONTEXT('USERENV', 'DB_UNIQUE_NAME'), SYS_CONTEXT('USERENV', 'CON_NAME'), "
      "SYS_CONTEXT('USERENV', 'SERVER_HOST'), SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), p.value "
      "FROM nls_database_parameters p WHERE p.parameter = 'NLS_CHARACTERSET'");
  return {CreateDialect(found[4]), fmt::format("{}/{}/{}", found[2], found[0], found[1]), found[3]};
}

}  // namespace

const odbc::Vendor& GetVendor() {
  constexpr const char* kGrantHint =
      "grant the privilege; docs/connectors/oracle.md lists the required privileges";
  static const odbc::Vendor vendor{
      .scheme = "oracle",
      .title = "Oracle",
      .database = "SERVICE",
      .driver_keywords = {"Oracle"},
      .install_hint =
          "Oracle Instant Client's Basic and ODBC packages, and run their odbc_update_ini.sh",
      .make_attributes = MakeConnectionAttributes,
      // A failover would continue in a new session, without the transaction and the settings.
      .fixed_attributes = {{"FEN", "F"}, {"LOB", "T"}},
      .settings =
          {"ALTER SESSION SET NLS_CALENDAR = 'GREGORIAN' NLS_NUMERIC_CHARACTERS = '.,' "
           "NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS' "
           "NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF' "
           "NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FFTZH:TZM' NLS_SORT = 'BINARY' "
           "NLS_COMP = 'BINARY'",
           "ALTER SESSION SET TIME_ZONE = '+00:00'",
           "ALTER SESSION SET COMMIT_WAIT = 'FORCE_WAIT' DDL_LOCK_TIMEOUT = 60"},
      .errors =
          {.transient = {18,    20,    28,    54,    60,    257,   1012,  1033,
                         1034,  1089,  1092,  1466,  1555,  2396,  3113,  3114,
                         3135,  4021,  4031,  8177,  12170, 12514, 12516, 12519,
                         12520, 12528, 12537, 12541, 12543, 12547, 12570, 30006},
           .conflicts = {1, 2091, 2291, 2292},
           .invalid_values = {1400, 1407, 1426, 1438, 1461, 1489, 1722, 1841, 2290, 12899, 14400},
           .user_error_range = {20'000, 20'999},
           .login_failures = {1017, 1045, 28000, 28001},
           .table_exists = {955},
           .hints = {{1031, kGrantHint}, {1950, kGrantHint}, {30926, odbc::kDuplicateKeyHint}}},
      .catalog = kCatalog,
      .query_server_info = QueryServerInfo};
  return vendor;
}

}  // namespace tailrace::oracle
