#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/postgres/connection.h"
#include "model/state/pipeline_state.h"

// Origin markers in PostgreSQL (see model/origin_marker.h). A marker is a transactional logical
// message. Version 13's pgoutput omits those, so there it is a row that the transaction inserts
// into the state table and deletes again, and the publications must include that table.
namespace tailrace::postgres {

inline constexpr int kFirstVersionWithMessages = 14;

// SQL for SourceInfo::database_id.
inline constexpr const char* kDatabaseId =
    "(SELECT concat_ws('/', 'postgres', system_identifier, d.oid) "
    "FROM pg_control_system(), pg_database d WHERE datname = current_database())";

// SQL for whether this session can write a marker that a pipeline could read.
inline constexpr const char* kCanMarkOrigin =
    "(SELECT current_setting('wal_level') = 'logical' AND "
    "bool_and(has_function_privilege(oid, 'EXECUTE')) "
    "FROM pg_proc WHERE proname = 'pg_logical_emit_message')";

// See sql::Session::BuildOriginMarkerSql().
std::vector<std::string> BuildMarkerSql(int server_version, const std::string& marker,
                                        const std::string& state_schema);

// Returns why a pipeline that reads this database, with an administrator's `publication` or with
// its own, cannot be made to receive markers.
Diagnostics CheckMarkerPublishing(Connection& connection,
                                  const std::optional<std::string>& publication);
// Adds the state tables to tailrace's publications, if the server's version needs that.
void PublishMarkers(Connection& connection);

// See Source::ListInboundPipelines().
std::vector<PipelineState> ReadInboundPipelines(Connection& connection);

// Call when a marker names `target_database_ids`, which physical clones share. Returns a problem
// for each unreadable state that the engine may need to tell the target from the changes' real
// origin.
Diagnostics CheckEchoOrigin(Connection& connection, const DatabaseIds& target_database_ids);

}  // namespace tailrace::postgres
