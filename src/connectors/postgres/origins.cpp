#include "connectors/postgres/origins.h"

#include <fmt/format.h>

#include "connectors/postgres/replication/slots.h"
#include "connectors/postgres/target/dialect.h"
#include "model/change/origin_marker.h"
#include "sql/state/state_store.h"

namespace tailrace::postgres {
namespace {

// The process id keeps concurrent transactions from waiting for each other's key.
constexpr const char* kInsertMarkerRow = R"(
  INSERT INTO {0} SELECT {1}, pg_backend_pid(), '', '', {2}
  WHERE EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = {3}::regclass)
    OR EXISTS (SELECT FROM pg_publication WHERE puballtables))";

constexpr const char* kOwnsMarkerObjects = R"(
  SELECT bool_and(pg_has_role(owner, 'USAGE')) IS NOT FALSE AS is_owner
  FROM (SELECT pubowner FROM pg_publication WHERE starts_with(pubname, {})
        UNION SELECT relowner FROM pg_class WHERE relname = {} AND relkind = 'r') AS o (owner)
)";

constexpr const char* kPublishStateTables = R"(
  SELECT format('ALTER PUBLICATION %I ADD TABLE %s', pubname, c.oid::regclass)
  FROM pg_publication p, pg_class c
  WHERE starts_with(pubname, {}) AND relname = {} AND relkind = 'r' AND relpersistence = 'p'
    AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid)
)";

constexpr const char* kStateSchemas = R"(
  SELECT nspname,
    bool_and(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relname IN ({}, {}) AND relkind = 'r' AND relpersistence = 'p'
  GROUP BY nspname HAVING count(*) = 2
)";

}  // namespace

std::vector<std::string> BuildMarkerSql(int server_version, const std::string& marker,
                                        const std::string& state_schema) {
  const std::string name = QuoteLiteral(kOriginMarkerName);
  if (server_version >= kFirstVersionWithMessages) {
    return {fmt::format("SELECT pg_logical_emit_message(true, {}, {}::text)", name,
                        QuoteLiteral(marker))};
  }
  const std::string table = Quote({state_schema, sql::kTableStatesTable});
  return {fmt::format(kInsertMarkerRow, table, name, QuoteLiteral(marker), QuoteLiteral(table)),
          fmt::format("DELETE FROM {} WHERE pipeline = {}", table, name)};
}

Diagnostics CheckMarkerPublishing(Connection& connection,
                                  const std::optional<std::string>& publication) {
  if (connection.major_version() >= kFirstVersionWithMessages) return {};
  const auto build_diagnostic = [&](const std::string& cause, const std::string& hint) {
    return Diagnostic{
        .message = fmt::format("{} is PostgreSQL 13, which must publish table {} to track origins, "
                               "and {}",
                               connection.url().display(), sql::kTableStatesTable, cause),
        .hint = hint + "; or upgrade that server to 14 or later"};
  };
  Diagnostics diagnostics;
  if (publication &&
      !connection.HasRows("SELECT FROM pg_publication WHERE puballtables AND pubname = " +
                          QuoteLiteral(*publication))) {
    diagnostics.push_back(
        build_diagnostic(fmt::format("publication {} lists its tables", Quote(*publication)),
                         "use a publication FOR ALL TABLES, or remove --publication"));
  }
  const std::string query = fmt::format(kOwnsMarkerObjects, QuoteLiteral(kSlotPrefix),
                                        QuoteLiteral(sql::kTableStatesTable));
  if (!connection.QueryBool(query)) {
    diagnostics.push_back(
        build_diagnostic("another role owns that table or a publication of tailrace",
                         "connect both pipelines to it as the same role"));
  }
  return diagnostics;
}

void PublishMarkers(Connection& connection) {
  if (connection.major_version() >= kFirstVersionWithMessages) return;
  const Result found = connection.Query(fmt::format(kPublishStateTables, QuoteLiteral(kSlotPrefix),
                                                    QuoteLiteral(sql::kTableStatesTable)));
  if (!found.empty()) RunDdl(connection, found.GetFirstColumn());
}

std::vector<PipelineState> ReadInboundPipelines(Connection& connection) {
  const auto query = [&](const std::string& sql) { return connection.Query(sql).ToTextRows(); };
  std::vector<PipelineState> states;
  try {
    for (const auto& row : query(fmt::format(kStateSchemas, QuoteLiteral(sql::kPipelinesTable),
                                             QuoteLiteral(sql::kTableStatesTable)))) {
      if (row[1] == "t") {
        states.append_range(sql::ReadPipelineStates(query, GetPostgresDialect(), row[0]));
      } else {
        states.push_back({.name = row[0]});
      }
    }
  } catch (const ServerError& error) {
    if (error.sqlstate() != "42P01") throw;
    throw Error(ErrorKind::kTransient, error.diagnostics());  // `tailrace drop` removed the tables.
  }
  return states;
}

Diagnostics CheckEchoOrigin(Connection& connection, const DatabaseIds& target_database_ids) {
  Diagnostics diagnostics;
  for (const PipelineState& state : ReadInboundPipelines(connection)) {
    if (target_database_ids.contains(state.definition.origin.source_database_id)) return {};
    if (!state.definition.id.empty()) continue;
    const std::string schema = Quote(state.name);
    diagnostics.push_back(
        {.message =
             fmt::format("the source has changes that came from the target or from a physical "
                         "clone of it, and this user may not read the pipeline state in the "
                         "source's schema {}, which tells the two apart",
                         schema),
         .hint = fmt::format("on the source, run GRANT USAGE ON SCHEMA {0} TO {1}; "
                             "GRANT SELECT ON {0}.{2}, {0}.{3} TO {1}",
                             schema, Quote(connection.QueryValue("SELECT current_user")),
                             sql::kPipelinesTable, sql::kTableStatesTable),
         .code = ErrorCode::kMissingPrivilege});
  }
  return diagnostics;
}

}  // namespace tailrace::postgres
