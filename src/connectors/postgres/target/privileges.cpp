#include <fmt/format.h>

#include <vector>

#include "common/map_to_vector.h"
#include "connectors/postgres/replication/slots.h"
#include "connectors/postgres/target/dialect.h"
#include "connectors/postgres/target/target_catalog.h"

// Keeps a target's default privileges (ALTER DEFAULT PRIVILEGES), such as Supabase's grants to its
// anonymous role, from exposing the tables that tailrace creates.
namespace tailrace::postgres {
namespace {

// Joins each table `c` that this user owns with `default_grantees`: those of its grantees that the
// owner's default privileges list, or NULL.
constexpr const char* kOwnedTables = R"(
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, LATERAL (
    SELECT string_agg(DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                      ', ')
    FROM aclexplode(relacl) AS a
    WHERE a.grantee <> relowner AND a.grantee IN (
      SELECT d.grantee FROM pg_default_acl, aclexplode(defaclacl) AS d
      WHERE defaclrole = relowner AND defaclobjtype = 'r' AND defaclnamespace IN (0, n.oid))
  ) AS g (default_grantees)
  WHERE relkind = 'r' AND pg_has_role(relowner, 'USAGE')
)";

// Each row has a statement to log, which may be empty, and one that records the decision. With that
// comment on the table, an administrator's later grants are kept.
constexpr const char* kRevokeFromOwnTables = R"(
  SELECT coalesce('REVOKE ALL ON ' || c.oid::regclass || ' FROM ' || default_grantees || ' CASCADE', ''),
    format('COMMENT ON TABLE %s IS ''tailrace has revoked the default privileges''', c.oid::regclass)
  {} AND relname IN ('_tailrace_pipelines', '_tailrace_tables', '_tailrace_rejects', '_tailrace_queues')
    AND obj_description(c.oid, 'pg_class') IS NULL
)";

// A shadow table keeps its grants, since it becomes a target table. Only an earlier release leaves
// one without row-level security.
constexpr const char* kEnableOnShadowTables = R"(
  SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', c.oid::regclass), ''
  {} AND starts_with(relname, '{}') AND NOT relrowsecurity AND default_grantees IS NOT NULL
)";
constexpr std::string_view kShadowTablePrefix = "_tailrace_load_";

// A policy of this name permits nothing. It records that row-level security has been decided for
// the table, so that an administrator's later choice is kept.
constexpr const char* kDecisionPolicy = "_tailrace_row_security_decided";

constexpr const char* kUndecidedTables = R"(
  SELECT nspname, relname, NOT relrowsecurity AND default_grantees IS NOT NULL AS is_exposed
  {} AND (nspname, relname) IN (VALUES {})
    AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND polname = '{}')
)";

// The setting is decided again for a table without default grants, since its replacement may get
// some.
constexpr const char* kRowSecurityChoice = R"(
  SELECT relrowsecurity {} AND nspname = $1 AND relname = $2
    AND (relrowsecurity OR (default_grantees IS NOT NULL
      AND EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND polname = '{}')))
)";

// Supabase's API serves every table that its roles anon and authenticated can access.
constexpr const char* kNewTableGrants = R"(
  SELECT count(*) > 0 AS has_grants,
    bool_or(pg_get_userbyid(grantee) IN ('anon', 'authenticated')) AS has_api_grants,
    EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE nspname = $1 AND relname = $2 AND relrowsecurity) AS has_row_security
  FROM pg_default_acl LEFT JOIN pg_namespace n ON n.oid = defaclnamespace, aclexplode(defaclacl)
  WHERE pg_get_userbyid(defaclrole) = current_user AND defaclobjtype = 'r'
    AND (defaclnamespace = 0 OR nspname = $1) AND grantee <> defaclrole
)";

std::string BuildToggleSql(const TableName& table, bool enables) {
  return fmt::format("ALTER TABLE {} {} ROW LEVEL SECURITY", Quote(table),
                     enables ? "ENABLE" : "DISABLE");
}

std::string BuildDecisionSql(const TableName& table) {
  return fmt::format("CREATE POLICY {} ON {} USING (false)", kDecisionPolicy, Quote(table));
}

// The caller prepares the result as one statement.
std::string BuildToggleAndDecisionSql(const TableName& table, bool enables) {
  return "DO " + QuoteLiteral(fmt::format("BEGIN {}; {}; END", BuildToggleSql(table, enables),
                                          BuildDecisionSql(table)));
}

void LogStatement(Connection& connection, const std::string& sql) {
  connection.context().log->Info("ran on the target: " + sql);
}

}  // namespace

void CatalogSession::ProtectOwnTables() {
  const Result rows =
      connection_.Query(fmt::format(kRevokeFromOwnTables, kOwnedTables) + " UNION ALL " +
                        fmt::format(kEnableOnShadowTables, kOwnedTables, kShadowTablePrefix));
  if (rows.empty()) return;
  // Without the lock, two pipelines could fail with "tuple concurrently updated".
  std::string script = GetPostgresDialect().features().lock_state;
  for (const Record row : rows) script += fmt::format(";{};{}", row.GetText(0), row.GetText(1));
  connection_.Query(script, "revoke default privileges");
  for (const Record row : rows) {
    if (const std::string sql = row.GetText(0); !sql.empty()) LogStatement(connection_, sql);
  }
}

std::string CatalogSession::BuildProtectionSql(const TableName& table, bool is_private) {
  const std::vector<Result> results =
      connection_.QueryWithParameters({kNewTableGrants}, {table.schema, table.table});
  const Record grants = results[0][0];
  const bool has_grants = grants.GetBool("has_grants");
  const bool enables = is_private || (has_grants && grants.GetBool("has_api_grants"));
  std::string toggle_sql = has_grants && (enables || grants.GetBool("has_row_security"))
                               ? BuildToggleSql(table, enables)
                               : "";
  if (!enables || table.table.starts_with(kShadowTablePrefix)) return toggle_sql;
  return toggle_sql.empty() ? BuildDecisionSql(table) : BuildToggleAndDecisionSql(table, enables);
}

std::string CatalogSession::BuildInheritedProtectionSql(const TableName& table) {
  const std::vector<Result> results = connection_.QueryWithParameters(
      {fmt::format(kRowSecurityChoice, kOwnedTables, kDecisionPolicy)},
      {table.schema, table.table});
  if (results[0].empty()) return {};
  return BuildToggleAndDecisionSql(table, results[0][0].GetBool("relrowsecurity"));
}

void CatalogSession::ProtectTables(std::span<const TableName> tables) {
  const auto names = MapToVector(tables, [](const TableName& table) {
    return fmt::format("({}, {})", QuoteLiteral(table.schema), QuoteLiteral(table.table));
  });
  for (const Record row : connection_.Query(
           fmt::format(kUndecidedTables, kOwnedTables, Join(names), kDecisionPolicy))) {
    const TableName table{row.GetText(0), row.GetText(1)};
    std::vector<std::string> statements{BuildDecisionSql(table)};
    if (row.GetBool("is_exposed")) statements.push_back(BuildToggleSql(table, /*enables=*/true));
    RunDdl(connection_, statements);
    if (row.GetBool("is_exposed")) LogStatement(connection_, statements.back());
  }
}

}  // namespace tailrace::postgres
