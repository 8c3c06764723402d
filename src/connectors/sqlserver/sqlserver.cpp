#include "connectors/sqlserver/sqlserver.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "common/freetds_config.h"
#include "odbc/connection.h"

namespace tailrace::sqlserver {
namespace {

constexpr odbc::CatalogSql kCatalog{
    .schemas =
        "SELECT name AS sch FROM sys.schemas WHERE schema_id < 16384 AND name NOT IN "
        "('sys', 'INFORMATION_SCHEMA', 'guest', 'cdc')",
    .tables = R"(
      SELECT s.name AS sch, o.name AS tab, CASE WHEN o.type = 'V' THEN 1 ELSE 0 END AS is_view,
        (SELECT count(*) FROM sys.triggers g WHERE g.parent_id = o.object_id AND g.is_disabled = 0) AS fires,
        (SELECT count(*) FROM sys.indexes i WHERE i.object_id = o.object_id AND i.index_id > 0
           AND i.is_primary_key = 0 AND i.is_unique_constraint = 0 AND i.name NOT LIKE '_tailrace%')
          + (SELECT count(*) FROM sys.database_permissions p WHERE p.class = 1 AND p.major_id = o.object_id)
          + (SELECT count(*) FROM sys.check_constraints k WHERE k.parent_object_id = o.object_id) AS additions,
        (SELECT count(*) FROM sys.security_predicates r JOIN sys.security_policies y ON y.object_id = r.object_id
           WHERE r.target_object_id = o.object_id AND r.predicate_type = 0 AND y.is_enabled = 1)
          + (SELECT count(*) FROM sys.columns c WHERE c.object_id = o.object_id AND c.is_masked = 1
               AND HAS_PERMS_BY_NAME(DB_NAME(), 'DATABASE', 'UNMASK') = 0) AS hides
      FROM sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id
      WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0)",
    .columns = R"(
      SELECT s.name AS sch, o.name AS tab, c.column_id AS pos, c.name AS col,
        coalesce(TYPE_NAME(c.system_type_id), TYPE_NAME(c.user_type_id)) AS kind, c.max_length AS size,
        c.precision AS digits, c.scale AS fraction,
        c.collation_name + ' ' + CAST(COLLATIONPROPERTY(c.collation_name, 'CodePage') AS VARCHAR(8)) AS extra,
        CASE WHEN c.is_nullable = 0 THEN 1 ELSE 0 END AS required, c.default_object_id AS defaults,
        CASE WHEN c.is_computed = 1 THEN 1
          WHEN c.generated_always_type <> 0 OR c.system_type_id = 189 THEN 2 ELSE 0 END AS computed,
        CASE WHEN c.is_identity = 1 THEN 2 ELSE 0 END AS numbered
      FROM sys.columns c JOIN sys.objects o ON o.object_id = c.object_id
        JOIN sys.schemas s ON s.schema_id = o.schema_id
      WHERE o.type IN ('U', 'V'))",
    .unique_keys = R"(
      SELECT s.name AS sch, o.name AS tab, i.name AS item, k.key_ordinal AS pos,
        CASE WHEN i.is_primary_key = 1 THEN 1 ELSE 0 END AS is_primary,
        CASE WHEN i.has_filter = 0 THEN c.name END AS col
      FROM sys.indexes i JOIN sys.objects o ON o.object_id = i.object_id
        JOIN sys.schemas s ON s.schema_id = o.schema_id
        JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
        JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
      WHERE i.is_unique = 1 AND i.is_disabled = 0 AND k.key_ordinal > 0)",
    .foreign_keys = R"(
      SELECT s.name AS sch, o.name AS tab, f.name AS item, k.constraint_column_id AS pos, c.name AS col,
        ps.name AS parent_sch, po.name AS parent_tab, pc.name AS parent_col,
        f.delete_referential_action AS on_delete, f.update_referential_action AS on_update, 0 AS defers
      FROM sys.foreign_keys f JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id
        JOIN sys.objects o ON o.object_id = f.parent_object_id
        JOIN sys.schemas s ON s.schema_id = o.schema_id
        JOIN sys.columns c ON c.object_id = o.object_id AND c.column_id = k.parent_column_id
        JOIN sys.objects po ON po.object_id = f.referenced_object_id
        JOIN sys.schemas ps ON ps.schema_id = po.schema_id
        JOIN sys.columns pc ON pc.object_id = po.object_id AND pc.column_id = k.referenced_column_id
      WHERE f.is_disabled = 0)"};

// TrustServerCertificate is a key of Microsoft's driver, which FreeTDS ignores.
bool TrustsServerCertificate(const odbc::Url& url) {
  return std::ranges::any_of(url.attributes, [](const auto& key) {
    return absl::EqualsIgnoreCase(key.first, "TrustServerCertificate") &&
           absl::EqualsIgnoreCase(key.second, "yes");
  });
}

odbc::ConnectionAttributes MakeConnectionAttributes(const odbc::Url& url,
                                                    const std::string& driver) {
  const bool names_instance = url.port.empty() && url.host.contains('\\');
  odbc::ConnectionAttributes attributes{
      {"Server",
       names_instance ? url.host : url.host + "," + (url.port.empty() ? "1433" : url.port)},
      {"Database", url.database},
      {"APP", "tailrace"}};
  if (absl::StrContainsIgnoreCase(driver, "tds")) {
    attributes.insert(attributes.end(),
                      {{"Encryption", "require"},
                       {"TDS_Version", "7.4"},
                       {"ClientCharset", "UTF-8"},
                       {"ServerName", GetFreeTdsSection(!TrustsServerCertificate(url))},
                       {"HostNameInCertificate", url.host.substr(0, url.host.find('\\'))}});
  } else {
    // The driver's automatic reconnection would silently drop the session's locks.
    attributes.insert(attributes.end(), {{"Encrypt", "yes"}, {"ConnectRetryCount", "0"}});
  }
  return attributes;
}

odbc::ServerInfo QueryServerInfo(odbc::Connection& connection) {
  const std::vector<std::string> found = connection.QueryRow(
      "SELECT CAST(SERVERPROPERTY('ServerName') AS NVARCHAR(128)), DB_NAME(), SCHEMA_NAME(), "
      "CASE WHEN 'a' = 'A' THEN 0 ELSE 1 END");
  return {CreateDialect(), found[0] + "/" + found[1], found[2].empty() ? "dbo" : found[2],
          found[3] == "1"};
}

}  // namespace

const odbc::Vendor& GetVendor() {
  constexpr const char* kGrantHint =
      "grant the privilege; docs/connectors/sqlserver.md lists the required privileges";
  static const odbc::Vendor vendor{
      .scheme = "sqlserver",
      .title = "SQL Server",
      .database = "DATABASE",
      .bundled_driver = "libtdsodbc.so",
      .driver_keywords = {"FreeTDS", "SQL Server"},
      .install_hint = "FreeTDS (the package tdsodbc or freetds), or Microsoft's (msodbcsql18)",
      .make_attributes = MakeConnectionAttributes,
      .fixed_attribute_aliases = {"clientcharset", "autotranslate", "regional"},
      // Indexed views and computed columns need the first seven settings. Without TEXTSIZE, long
      // values would be truncated.
      .settings =
          {"SET ANSI_NULLS ON; SET ANSI_PADDING ON; SET ANSI_WARNINGS ON; SET ARITHABORT ON; "
           "SET QUOTED_IDENTIFIER ON; SET CONCAT_NULL_YIELDS_NULL ON; SET NUMERIC_ROUNDABORT OFF; "
           "SET ANSI_NULL_DFLT_ON ON; SET XACT_ABORT ON; SET NOCOUNT OFF; "
           "SET IMPLICIT_TRANSACTIONS OFF; SET DATEFORMAT ymd; SET TEXTSIZE 2147483647"},
      // The server rolls back on an error, which a driver may not expect. IMPLICIT_TRANSACTIONS
      // keeps the rest of a parameter array from autocommitting.
      .begin = "BEGIN TRANSACTION; SET IMPLICIT_TRANSACTIONS ON",
      .commit = "COMMIT TRANSACTION WITH (DELAYED_DURABILITY = OFF); SET IMPLICIT_TRANSACTIONS OFF",
      .rollback = "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION; SET IMPLICIT_TRANSACTIONS OFF",
      .errors =
          {.transient = {233,   596,   701,   1105,  1204,  1205,  1222,  3960,
                         3961,  4221,  6005,  9002,  10060, 10928, 10929, 40143,
                         40197, 40501, 40540, 40613, 49918, 49919, 49920},
           .conflicts = {547, 2601, 2627},
           .non_conflict_text = " CHECK",
           .invalid_values = {220, 232,  241,  242,  244,  245,  248,  295,  511,  515,
                              550, 1946, 2628, 3609, 8114, 8115, 8152, 8169, 9400, 9402},
           .user_error_range = {50'000, INT32_MAX},
           .login_failures = {4060, 18452, 18456, 18487, 18488},
           .table_exists = {2714},
           .hints = {{229, kGrantHint},
                     {262, kGrantHint},
                     {1088, "grant ALTER on the table, which IDENTITY_INSERT needs"},
                     {8672, odbc::kDuplicateKeyHint}},
           .tls_hint =
               "; if the server is reachable, its TLS certificate may be untrusted or for another "
               "host: set SSL_CERT_FILE to its CA, or add TrustServerCertificate=yes to the URL"},
      .catalog = kCatalog,
      .query_server_info = QueryServerInfo};
  return vendor;
}

}  // namespace tailrace::sqlserver
