#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/mysql/binlog/events.h"
#include "connectors/mysql/binlog/table_map.h"
#include "connectors/mysql/catalog.h"
#include "model/state/pipeline_state.h"

// An origin marker (see model/change/origin_marker.h) is a row that a transaction inserts into the
// state table _tailrace_tables and deletes again, so that it exists only in the binlog.
namespace tailrace::mysql {

// See sql::Session::BuildOriginMarkerSql().
std::vector<std::string> BuildMarkerSql(const std::string& marker, const std::string& state_schema);

bool IsMarkerTable(const TableName& name);
// The marker among the rows of `event`, whose table map is that of a marker table.
std::optional<std::string> FindMarker(const Event& event, const TableMap& map);

// See Source::ListInboundPipelines().
std::vector<PipelineState> ReadInboundPipelines(Connection& connection);

// See ChangeLog::CheckOriginTracking(). `is_logged` says whether the binlog filters pass a
// database.
Diagnostics CheckMarkersAreLogged(Connection& connection, const Catalog& catalog,
                                  const std::function<bool(const std::string&)>& is_logged);

}  // namespace tailrace::mysql
