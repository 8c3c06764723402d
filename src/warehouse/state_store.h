#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/state/state_repository.h"
#include "warehouse/key_value_table.h"

namespace tailrace::warehouse {

// Stores one pipeline's state in a dedicated table, so that the transactions of different pipelines
// never conflict. See docs/reference/state.md.
class WarehouseStateStore {
 public:
  static constexpr std::string_view kTablePrefix = "_tailrace_state_";

  WarehouseStateStore(Warehouse& warehouse, TemporaryTables& temporary_tables,
                      const TableName& table)
      : warehouse_(warehouse),
        journal_(warehouse, temporary_tables, table),
        records_(warehouse, temporary_tables, table) {}

  static std::string GetTableName(const std::string& pipeline);

  CommitJournal& journal() { return journal_; }
  KeyValueTable& records() { return records_; }

  // If `finishes`, first executes the pending statements of the last commit.
  std::optional<PipelineState> Load(bool finishes);

  // Also commits `table_statements`. Throws if another process has committed since Load().
  void Save(const StateUpdate& update, int64_t token,
            std::vector<TableStatements> table_statements);
  // Commits the unchanged state, which invalidates the commits of other processes.
  void Fence();

 private:
  [[nodiscard]] std::string SerializeContent(const Checkpoint& checkpoint) const;
  [[nodiscard]] bool OnlyAdvancesPosition(const Checkpoint& checkpoint) const;
  void PutRecords(const StateUpdate& update);
  void ReplaceHead(const std::string& content, int64_t token,
                   const std::vector<TableStatements>& table_statements);

  Warehouse& warehouse_;
  CommitJournal journal_;
  KeyValueTable records_;
  std::string name_;
  std::optional<Checkpoint> checkpoint_;       // As it was last loaded or saved.
  std::map<std::string, std::string> tables_;  // The stored JSON, by source table ID.
  // The IDs of the tables whose suspension only the journal has recorded.
  std::set<std::string> suspended_ids_;
  WallTime loaded_at_;
  bool has_committed_ = false;
};

}  // namespace tailrace::warehouse
