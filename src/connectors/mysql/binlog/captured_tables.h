#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "connectors/mysql/binlog/position.h"
#include "model/change/origin_marker.h"
#include "model/spi/source.h"
#include "model/state/pipeline_state.h"

namespace tailrace::mysql {

// By table id: why streaming cannot continue for that table.
using ContinuityErrors = std::map<std::string, LogContinuity>;

// The captured tables. Tracks whether the current binlog transaction is after each table's snapshot
// position.
class CapturedTables {
 public:
  // A captured table and the index of its CascadeRule that references a given parent.
  struct ReferencingTable {
    uint32_t table;
    uint32_t rule;
  };

  // `tables` and `continuity_errors` must outlive it. `server` is the one whose log is read.
  // `target_database_ids` is described at ChangeLog::FilterEchoes().
  CapturedTables(std::span<const TableState> tables, std::string server,
                 ContinuityErrors& continuity_errors, const DatabaseIds& target_database_ids = {});

  [[nodiscard]] size_t size() const { return tables_.size(); }
  [[nodiscard]] const TableSchema& schema(size_t table) const { return *tables_[table].schema; }
  // The schema history of `table` that applies to the current transaction.
  [[nodiscard]] const SchemaHistory& GetSchemaHistory(size_t table) const;
  // Returns the index of the table that had `name` at the current transaction.
  [[nodiscard]] std::optional<uint32_t> Find(const TableName& name) const;
  [[nodiscard]] std::vector<ReferencingTable> GetReferencingTables(const TableName& parent) const;
  [[nodiscard]] bool IsCaptured(const TableName& name) const;

  void BeginTransaction(const BinlogCoordinates& end, const std::optional<Gtid>& gtid);
  void SetOriginMarker(std::string_view marker) { echoes_.SetMarker(marker); }
  [[nodiscard]] bool IsTransactionRelevant(size_t table) const;

  // Records a continuity error and stops capturing `table`. See LogContinuity for the arguments.
  void ReportGap(size_t table, const std::string& reason,
                 LogContinuity::Status status = LogContinuity::Status::kMissedRows);
  // Call when a table may have been created or altered.
  void MarkCatalogStale() { is_catalog_stale_ = true; }
  bool TakeCatalogStaleFlag() { return std::exchange(is_catalog_stale_, false); }

 private:
  std::span<const TableState> tables_;
  const std::string server_;
  ContinuityErrors& continuity_errors_;
  std::map<TableName, uint32_t> indexes_;
  std::multimap<TableName, uint32_t> indexes_by_former_name_;
  std::map<TableName, std::vector<ReferencingTable>> referencing_tables_;
  // Nullopt if the table is not streaming.
  std::vector<std::optional<BinlogPosition>> snapshot_positions_;
  std::vector<BinlogPosition> history_ends_;
  const bool reads_markers_;
  EchoFilter echoes_;
  BinlogCoordinates end_;
  std::optional<Gtid> gtid_;
  bool is_catalog_stale_ = false;
};

}  // namespace tailrace::mysql
