#include "connectors/teradata/teradata.h"

#include "odbc/connection.h"

namespace tailrace::teradata {
namespace {

constexpr odbc::CatalogSql kCatalog{.schemas = "SELECT DatabaseName AS sch FROM DBC.DatabasesV",
                                    .tables = R"(
      SELECT o.DataBaseName AS sch, o.TableName AS tab,
        CASE WHEN o.TableKind = 'V' THEN 1 ELSE 0 END AS is_view,
        (SELECT count(*) FROM DBC.TriggersV g WHERE g.SubjectTableDataBaseName = o.DataBaseName
           AND g.TableName = o.TableName AND g.EnabledFlag = 'Y') AS fires,
        (SELECT count(*) FROM DBC.IndicesV i WHERE i.DatabaseName = o.DataBaseName
           AND i.TableName = o.TableName AND i.UniqueFlag = 'N') AS additions,
        (SELECT count(*) FROM DBC.ColumnsV s WHERE s.DatabaseName = o.DataBaseName
           AND s.TableName = o.TableName AND s.ConstraintId IS NOT NULL) AS hides
      FROM DBC.TablesV o WHERE o.TableKind IN ('T', 'O', 'V'))",
                                    .columns = R"(
      SELECT c.DatabaseName AS sch, c.TableName AS tab, c.ColumnId AS pos, c.ColumnName AS col,
        c.ColumnType AS kind, c.ColumnLength AS len, c.DecimalTotalDigits AS digits,
        c.DecimalFractionalDigits AS fraction, c.CharType AS extra,
        CASE WHEN c.Nullable = 'N' THEN 1 ELSE 0 END AS required,
        CASE WHEN c.DefaultValue IS NULL THEN 0 ELSE 1 END AS has_one, 0 AS computed,
        CASE c.IdColType WHEN 'GA' THEN 2 WHEN 'GD' THEN 1 ELSE 0 END AS numbered
      FROM DBC.ColumnsV c)",
                                    .unique_keys = R"(
      SELECT i.DatabaseName AS sch, i.TableName AS tab, i.IndexNumber AS item, i.ColumnPosition AS pos,
        CASE WHEN i.IndexType IN ('K', 'P', 'Q') THEN 1 ELSE 0 END AS is_primary, i.ColumnName AS col
      FROM DBC.IndicesV i WHERE i.UniqueFlag = 'Y')",
                                    .foreign_keys = R"(
      SELECT r.ChildDB AS sch, r.ChildTable AS tab, r.IndexID AS item, r.ChildKeyColumn AS pos,
        r.ChildKeyColumn AS col, r.ParentDB AS parent_sch, r.ParentTable AS parent_tab,
        r.ParentKeyColumn AS parent_col, 0 AS on_delete, 0 AS on_update, 0 AS defers
      FROM DBC.All_RI_ChildrenV r)"};

odbc::ConnectionAttributes MakeConnectionAttributes(const odbc::Url& url,
                                                    const std::string& /*driver*/) {
  return {{"DBCName", url.host},
          {"TdmstPortNumber", url.port},
          {"DefaultDatabase", url.database},
          {"UseDataEncryption", "1"}};
}

odbc::ServerInfo QueryServerInfo(odbc::Connection& connection) {
  const odbc::Url& url = connection.url();
  return {CreateDialect(), Lowercase(url.host) + ":" + url.port, url.database};
}

}  // namespace

const odbc::Vendor& GetVendor() {
  constexpr const char* kGrantHint =
      "grant the privilege; docs/connectors/teradata.md lists the required privileges";
  static const odbc::Vendor vendor{
      .scheme = "teradata",
      .title = "Teradata",
      .database = "DATABASE",
      .driver_keywords = {"Teradata"},
      .install_hint = "Teradata's ODBC driver for Linux (the package tdodbc)",
      .access_policy_description = "a row-level security constraint",
      .make_attributes = MakeConnectionAttributes,
      // In Teradata session mode, the server silently truncates text and drops duplicate rows.
      .fixed_attributes = {{"SessionMode", "ANSI"},
                           {"CharacterSet", "UTF16"},
                           {"EnableReconnect", "0"}},
      .fixed_attribute_aliases = {"charset"},
      .can_replace_control_characters = true,
      .settings = {"SET SESSION DATEFORM = ANSIDATE",
                   "SET TIME ZONE INTERVAL '00:00' HOUR TO MINUTE",
                   "SET SESSION CHARACTER SET UNICODE PASS THROUGH ON"},
      // 2826 means that the request completed, which the stored pipeline state will show.
      .errors = {.transient = {2631, 2639, 2641, 2825, 2826, 2828, 2835, 3111, 3120, 3598, 8024},
                 .conflicts = {2700, 2801, 2802, 2803},
                 .invalid_values = {2616, 2617, 2620, 2621, 2665, 2666, 2689, 3520, 3604, 3996,
                                    5317, 6705, 6706, 6760},
                 .login_failures = {3003, 3004, 8017},
                 .table_exists = {3803},
                 .hints = {{2644, "give the database more PERM space"},
                           {2646, "give the user more SPOOL space"},
                           {3523, kGrantHint},
                           {3524, kGrantHint},
                           {7547, odbc::kDuplicateKeyHint}}},
      .catalog = kCatalog,
      .query_server_info = QueryServerInfo};
  return vendor;
}

}  // namespace tailrace::teradata
