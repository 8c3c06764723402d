#include "connectors/db2i/db2i.h"

#include <absl/strings/ascii.h>

#include "odbc/connection.h"

namespace tailrace::db2i {
namespace {

constexpr odbc::CatalogSql kCatalog{.schemas = "SELECT schema_name AS sch FROM qsys2.sysschemas",
                                    .tables = R"(
      SELECT o.table_schema AS sch, o.table_name AS tab,
        CASE WHEN o.table_type IN ('V', 'L') THEN 1 ELSE 0 END AS is_view,
        (SELECT count(*) FROM qsys2.systriggers g WHERE g.event_object_schema = o.table_schema
           AND g.event_object_table = o.table_name AND g.enabled = 'Y') AS fires,
        (SELECT count(*) FROM qsys2.sysindexes i WHERE i.table_schema = o.table_schema
           AND i.table_name = o.table_name AND i.index_name NOT LIKE '_TAILRACE%')
          + (SELECT count(*) FROM qsys2.sysviewdep v
               WHERE v.object_schema = o.table_schema AND v.object_name = o.table_name) AS additions,
        (SELECT count(*) FROM qsys2.syscontrols y WHERE y.table_schema = o.table_schema
           AND y.table_name = o.table_name AND y.enable = 'Y')
          + CASE WHEN o.table_type = 'P' THEN (SELECT count(*) / 2 FROM qsys2.syspartitionstat m
              WHERE m.table_schema = o.table_schema AND m.table_name = o.table_name) ELSE 0 END AS hides
      FROM qsys2.systables o
      WHERE o.table_type IN ('T', 'P', 'V', 'L') AND o.file_type = 'D' AND o.system_table = 'N')",
                                    .columns = R"(
      SELECT c.table_schema AS sch, c.table_name AS tab, c.ordinal_position AS pos, c.column_name AS col,
        c.data_type AS kind, c.length AS len, c.datetime_precision AS digits,
        c.numeric_scale AS fraction, c."CCSID" AS extra,
        CASE WHEN c.is_nullable = 'N' THEN 1 ELSE 0 END AS required,
        CASE WHEN c.has_default = 'N' THEN 0 ELSE 1 END AS has_one,
        CASE WHEN c.has_default IN ('N', 'Y', 'I', 'J', 'D', 'F') THEN 0 ELSE 1 END AS computed,
        CASE c.identity_generation WHEN 'ALWAYS' THEN 2 WHEN 'BY DEFAULT' THEN 1 ELSE 0 END AS numbered
      FROM qsys2.syscolumns c)",
                                    .unique_keys = R"(
      SELECT k.table_schema AS sch, k.table_name AS tab, k.constraint_name AS item, c.ordinal_position AS pos,
        CASE WHEN k.constraint_type = 'PRIMARY KEY' THEN 1 ELSE 0 END AS is_primary, c.column_name AS col
      FROM qsys2.syscst k JOIN qsys2.syskeycst c
        ON c.constraint_schema = k.constraint_schema AND c.constraint_name = k.constraint_name
      WHERE k.constraint_type IN ('PRIMARY KEY', 'UNIQUE')
      UNION ALL
      SELECT i.table_schema, i.table_name, 'index ' || i.index_name, c.ordinal_position, 0,
        CASE WHEN i.index_has_search_condition = 'N' THEN c.column_name END
      FROM qsys2.sysindexes i JOIN qsys2.syskeys c
        ON c.index_schema = i.index_schema AND c.index_name = i.index_name
      WHERE i.is_unique IN ('U', 'V'))",
                                    .foreign_keys = R"(
      SELECT c.table_schema AS sch, c.table_name AS tab, k.constraint_name AS item, c.ordinal_position AS pos,
        c.column_name AS col, p.table_schema AS parent_sch, p.table_name AS parent_tab,
        p.column_name AS parent_col,
        CASE WHEN k.delete_rule IN ('NO ACTION', 'RESTRICT') THEN 0 ELSE 1 END AS on_delete,
        0 AS on_update, 0 AS defers
      FROM qsys2.sysrefcst k JOIN qsys2.syskeycst c
          ON c.constraint_schema = k.constraint_schema AND c.constraint_name = k.constraint_name
        JOIN qsys2.syskeycst p ON p.constraint_schema = k.unique_constraint_schema
          AND p.constraint_name = k.unique_constraint_name AND p.ordinal_position = c.ordinal_position)"};

odbc::ConnectionAttributes MakeConnectionAttributes(const odbc::Url& url,
                                                    const std::string& /*driver*/) {
  return {{"SYSTEM", url.host}, {"SSL", "1"}};
}

odbc::ServerInfo QueryServerInfo(odbc::Connection& connection) {
  auto dialect = CreateDialect();
  std::string library = dialect->ToCatalogName(connection.url().database);
  const std::string name = connection.QueryScalar("SELECT CURRENT SERVER FROM sysibm.sysdummy1");
  return {std::move(dialect), std::string(absl::StripAsciiWhitespace(name)), std::move(library)};
}

}  // namespace

const odbc::Vendor& GetVendor() {
  constexpr const char* kGrantHint =
      "grant the privilege; docs/connectors/db2i.md lists the required privileges";
  static const odbc::Vendor vendor{
      .scheme = "db2i",
      .title = "Db2 for i",
      .database = "LIBRARY",
      .driver_keywords = {"IBM i Access", "iSeries Access"},
      .install_hint = "IBM i Access ODBC Driver (the package ibm-iaccess)",
      .access_policy_description = "a permission, a mask or a second member",
      .make_attributes = MakeConnectionAttributes,
      // With CMT=0 a commit and a rollback would do nothing.
      .fixed_attributes = {{"CMT", "1"},
                           {"TRUEAUTOCOMMIT", "1"},
                           {"NAM", "0"},
                           {"UNICODESQL", "1"},
                           {"CCSID", "1208"},
                           {"ALLOWUNSCHAR", "0"},
                           {"SORTTYPE", "0"},
                           {"DFT", "5"},
                           {"DEC", "0"},
                           {"MAXDECPREC", "63"},
                           {"MAXDECSCALE", "63"}},
      .fixed_attribute_aliases = {"commitmode", "naming", "allowunsupportedchar", "sortsequence",
                                  "dateformat", "decimal"},
      .errors =
          {.transient = {904, 911, 913, 10054, 10060, 10061, 30080, 30081},
           .conflicts = {530, 531, 532, 543, 803},
           .invalid_values = {180, 181, 302, 330, 404, 406, 407, 413, 420, 433, 545, 723, 802},
           .user_error_range = {438, 438},
           .lossy_warnings = {138, 180, 181, 183, 191, 304, 331, 335, 420, 802},
           .login_failures = {8001, 8002, 8003, 8011, 30082},
           .table_exists = {601},
           .hints =
               {{551, kGrantHint},
                {552, kGrantHint},
                {101, "exclude some of the table's columns, or make its widest ones large objects"},
                {788, odbc::kDuplicateKeyHint},
                {952,
                 "if it was an ALTER TABLE, run that in a job that can answer the inquiry CPA32B2"},
                {7008, "journal the table with STRJRNPF"}},
           .tls_hint = "; if the server is reachable but has no TLS, add SSL=0 to the URL to "
                       "connect unencrypted"},
      .catalog = kCatalog,
      .query_server_info = QueryServerInfo};
  return vendor;
}

}  // namespace tailrace::db2i
