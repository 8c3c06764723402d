#include "connectors/mysql/binlog/captured_tables.h"

#include "connectors/mysql/origins.h"

namespace tailrace::mysql {

CapturedTables::CapturedTables(std::span<const TableState> tables, std::string server,
                               ContinuityErrors& continuity_errors,
                               const DatabaseIds& target_database_ids)
    : tables_(tables),
      server_(std::move(server)),
      continuity_errors_(continuity_errors),
      snapshot_positions_(tables.size()),
      history_ends_(tables.size()),
      reads_markers_(!target_database_ids.empty()),
      echoes_(tables, target_database_ids) {
  for (uint32_t table = 0; table < tables.size(); ++table) {
    if (!tables[table].suspension_reason.empty() || tables[table].phase != TablePhase::kStreaming)
      continue;
    snapshot_positions_[table] = BinlogPosition::Parse(tables[table].snapshot_position);
    history_ends_[table] = BinlogPosition::Parse(schema(table).history.until);
    indexes_[schema(table).name] = table;
    for (const TableName& name : schema(table).history.names)
      indexes_by_former_name_.emplace(name, table);
    for (uint32_t rule = 0; rule < schema(table).cascades.size(); ++rule) {
      const CascadeRule& cascade = schema(table).cascades[rule];
      if (schema(table).CanApplyCascade(cascade))
        referencing_tables_[cascade.parent].push_back({table, rule});
    }
  }
}

const SchemaHistory& CapturedTables::GetSchemaHistory(size_t table) const {
  static const SchemaHistory none;
  return history_ends_[table].ContainsTransaction(server_, end_, gtid_) ? schema(table).history
                                                                        : none;
}

std::optional<uint32_t> CapturedTables::Find(const TableName& name) const {
  for (auto [old, end] = indexes_by_former_name_.equal_range(name); old != end; ++old) {
    if (!GetSchemaHistory(old->second).names.empty() && IsTransactionRelevant(old->second))
      return old->second;
  }
  const auto found = indexes_.find(name);
  return found != indexes_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<CapturedTables::ReferencingTable> CapturedTables::GetReferencingTables(
    const TableName& parent) const {
  const auto found = referencing_tables_.find(parent);
  return found != referencing_tables_.end() ? found->second : std::vector<ReferencingTable>();
}

bool CapturedTables::IsCaptured(const TableName& name) const {
  return indexes_.contains(name) || indexes_by_former_name_.contains(name) ||
         referencing_tables_.contains(name) || (reads_markers_ && IsMarkerTable(name));
}

void CapturedTables::BeginTransaction(const BinlogCoordinates& end,
                                      const std::optional<Gtid>& gtid) {
  echoes_.BeginTransaction();
  end_ = end;
  gtid_ = gtid;
}

bool CapturedTables::IsTransactionRelevant(size_t table) const {
  const std::optional<BinlogPosition>& since = snapshot_positions_[table];
  return since && !since->ContainsTransaction(server_, end_, gtid_) && !echoes_.IsEcho(table);
}

void CapturedTables::ReportGap(size_t table, const std::string& reason,
                               LogContinuity::Status status) {
  snapshot_positions_[table].reset();
  continuity_errors_.emplace(schema(table).id, LogContinuity{status, reason});
  MarkCatalogStale();
}

}  // namespace tailrace::mysql
