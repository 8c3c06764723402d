#include "connectors/mysql/origins.h"

#include <fmt/format.h>

#include <map>

#include "connectors/mysql/binlog/row_images.h"
#include "connectors/mysql/target/dialect.h"
#include "model/change/origin_marker.h"
#include "sql/state/state_store.h"

namespace tailrace::mysql {
namespace {

// Skips the state tables that the user may not read.
std::map<std::string, std::vector<PipelineState>> ReadStatesBySchema(Connection& connection) {
  std::map<std::string, std::vector<PipelineState>> states;
  for (const auto& row :
       connection.Query("SELECT table_schema FROM information_schema.tables WHERE table_name = " +
                        QuoteLiteral(sql::kPipelinesTable))) {
    CatchServerError([&] {
      states[row[0]] =
          sql::ReadPipelineStates([&](const std::string& sql) { return connection.Query(sql); },
                                  GetDialect(connection.is_mariadb()), row[0]);
    });
  }
  return states;
}

}  // namespace

// The key differs for each connection, so concurrent transactions do not wait for each other.
std::vector<std::string> BuildMarkerSql(const std::string& marker,
                                        const std::string& state_schema) {
  const std::string table = Quote({state_schema, sql::kTableStatesTable});
  const std::string pipeline = QuoteLiteral(kOriginMarkerName);
  constexpr const char* kSourceId = "CONCAT('connection ', CONNECTION_ID())";
  return {fmt::format("INSERT INTO {} (pipeline, source_id, target_schema, target_table, `state`) "
                      "VALUES ({}, {}, '', '', {})",
                      table, pipeline, kSourceId, QuoteLiteral(marker)),
          fmt::format("DELETE FROM {} WHERE pipeline = {} AND source_id = {}", table, pipeline,
                      kSourceId)};
}

bool IsMarkerTable(const TableName& name) { return name.table == sql::kTableStatesTable; }

std::optional<std::string> FindMarker(const Event& event, const TableMap& map) {
  constexpr size_t kPipelineColumn = 0;
  constexpr size_t kStateColumn = 4;
  RowImages row(event, map);
  if (row.operation != Operation::kInsert || map.columns.size() <= kStateColumn || !row.Next())
    return std::nullopt;
  const Cell pipeline = row.after[kPipelineColumn];
  const Cell state = row.after[kStateColumn];
  if (!pipeline.has_bytes() || pipeline.bytes() != kOriginMarkerName || !state.has_bytes())
    return std::nullopt;
  return std::string(state.bytes());
}

std::vector<PipelineState> ReadInboundPipelines(Connection& connection) {
  std::vector<PipelineState> pipelines;
  for (const auto& [schema, states] : ReadStatesBySchema(connection))
    pipelines.append_range(states);
  return pipelines;
}

Diagnostics CheckMarkersAreLogged(Connection& connection, const Catalog& catalog,
                                  const std::function<bool(const std::string&)>& is_logged) {
  Diagnostics diagnostics;
  for (const auto& [schema, states] : ReadStatesBySchema(connection)) {
    for (const PipelineState& state : states) {
      for (const TableState& table : state.tables) {
        const auto relation = catalog.find(table.target);
        if (relation == catalog.end()) continue;
        if (!is_logged(schema)) {
          return {
              {.message = fmt::format("the source does not log database {}, to which the origin "
                                      "markers are written",
                                      schema),
               .hint = "change binlog_do_db or binlog_ignore_db, and restart the server"}};
        }
        if (relation->second.transactional) continue;
        diagnostics.push_back(
            {.message =
                 "the table's changes are logged outside the transaction that has the origin "
                 "marker",
             .location = {.table = table.target.ToString()},
             .hint = fmt::format("run ALTER TABLE {} ENGINE = InnoDB", Quote(table.target))});
      }
    }
  }
  return diagnostics;
}

}  // namespace tailrace::mysql
