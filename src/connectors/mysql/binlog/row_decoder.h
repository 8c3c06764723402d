#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "connectors/mysql/binlog/captured_tables.h"
#include "connectors/mysql/binlog/column_decoder.h"
#include "connectors/mysql/binlog/row_images.h"
#include "connectors/mysql/catalog.h"
#include "model/change/batch.h"

namespace tailrace::mysql {

// Converts one table's row events to changes, and to the cascades that they trigger.
class RowDecoder {
 public:
  // Whether no statement from the current one on has changed the defaults of the table.
  using DefaultsUnchangedPredicate = std::function<bool(const TableSchema&)>;

  // `captured_tables` and `connection` must outlive the decoder.
  RowDecoder(TableMap map, const Relation& relation, CapturedTables& captured_tables,
             Connection& connection, DefaultsUnchangedPredicate are_defaults_unchanged);

  // `statement` is MariaDB's annotation of an update; see TransactionAssembler::EventGroup::events.
  void Decode(const Event& event, bool rolled_back, const std::optional<std::string>& statement,
              Batch& batch);

 private:
  // Maps a captured table's column to the binlog column that supplies its values.
  struct ColumnMapping {
    size_t column;
    size_t binlog_index;
    ColumnDecoder decoder;
    bool in_key = false;
  };
  // A captured table that these events affect, and the row being built for it.
  struct TableOutput {
    uint32_t table;
    // Set if `table` references the logged table: the index of its CascadeRule.
    std::optional<uint32_t> rule;
    std::vector<ColumnMapping> mappings;  // Empty if a column is missing from the binlog.
    std::vector<Cell> cells;  // Columns added after the event keep their backfill values.
  };

  void AddOutput(uint32_t table, std::optional<uint32_t> rule);
  [[nodiscard]] bool MayBeReplace(const RowImages& row, std::string_view statement) const;
  bool CheckDecodable(const TableOutput& output);
  [[nodiscard]] std::optional<Operation> GetEffectiveOperation(const RowImages& row) const;
  void AddChange(TableOutput& output, Operation operation, const RowImages& row, Batch& batch);
  bool BuildAfterImage(TableOutput& output, Operation operation, const RowImages& row);
  void AddCascade(TableOutput& output, Operation operation, const RowImages& row, Batch& batch);
  std::optional<Cell> GetDefaultCell(uint32_t table_index, size_t index);

  const TableMap map_;
  const bool transactional_;
  const size_t row_end_;  // The index of Relation::row_end, or the column count.
  std::set<std::string> generated_;
  std::set<size_t> unlogged_;         // Table map indexes of the Attribute::unlogged columns.
  std::set<size_t> unlogged_inputs_;  // Indexes of their inputs.
  // For each unique index, the map's columns that a statement must set to cause a conflict in it.
  std::vector<std::vector<size_t>> conflict_columns_;
  CapturedTables& captured_tables_;
  Connection& connection_;
  DefaultsUnchangedPredicate are_defaults_unchanged_;
  std::vector<TableOutput> outputs_;
  std::map<size_t, std::optional<std::string>> defaults_;
  std::set<size_t> unknown_defaults_;
};

}  // namespace tailrace::mysql
