#include "connectors/mysql/binlog/row_decoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/mysql_lexer.h"
#include "common/strings.h"
#include "connectors/mysql/charsets.h"
#include "connectors/mysql/origins.h"
#include "connectors/mysql/source/tables.h"
#include "connectors/mysql/types.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

using Action = CascadeRule::Action;

void AddIncompleteChange(uint32_t table, Batch& batch) {
  batch.cascades.push_back(
      {.position = batch.changes.size(), .table = table, .rule = CascadeEvent::kIncompleteChange});
}

bool HasCellChanged(Cell before, Cell after) {
  return !after.absent() &&
         (before.size != after.size || (before.has_bytes() && before.bytes() != after.bytes()));
}

// In a system-versioned table, a current row's `row_end` is the maximum TIMESTAMP.
bool IsCurrentRow(Cell row_end) {
  return !row_end.has_bytes() || row_end.bytes().substr(1) == "\xFF\xFF\xFF\x0F\x42\x3F";
}

BinlogColumn ConvertLabelsToUtf8(BinlogColumn logged, const Column& column,
                                 Connection& connection) {
  for (std::string& label : logged.labels) {
    const CharsetCodec* codec =
        GetCharsetCodec(connection, ParsedColumnType(column.type.native).charset);
    std::string scratch;
    if (codec != nullptr) label = std::get<Text>(codec->Decode(label, {}, scratch)).text;
  }
  return logged;
}

}  // namespace

RowDecoder::RowDecoder(TableMap map, const Relation& relation, CapturedTables& captured_tables,
                       Connection& connection, DefaultsUnchangedPredicate are_defaults_unchanged)
    : map_(std::move(map)),
      transactional_(relation.transactional),
      row_end_(relation.row_end.empty() ? map_.columns.size() : map_.IndexOf(relation.row_end)),
      captured_tables_(captured_tables),
      connection_(connection),
      are_defaults_unchanged_(std::move(are_defaults_unchanged)) {
  for (const Attribute& column : relation.columns) {
    if (column.generated) generated_.insert(column.name);
    if (!column.unlogged) continue;
    unlogged_.insert(map_.IndexOf(column.name));
    for (const std::string& input : column.inputs) unlogged_inputs_.insert(map_.IndexOf(input));
  }
  unlogged_inputs_.erase(map_.columns.size());
  for (const Index& index : relation.indexes) {
    if (!index.unique) continue;
    std::vector<size_t>& columns = conflict_columns_.emplace_back();
    for (const std::string& name : index.columns) {
      const Attribute* column = relation.FindColumn(name);
      if (column != nullptr && !column->has_default && !column->generated &&
          map_.IndexOf(name) < map_.columns.size())
        columns.push_back(map_.IndexOf(name));
    }
  }
  if (const auto table = captured_tables.Find(map_.header.name)) AddOutput(*table, std::nullopt);
  for (const auto& [table, rule] : captured_tables.GetReferencingTables(map_.header.name))
    AddOutput(table, rule);
}

void RowDecoder::AddOutput(uint32_t table, std::optional<uint32_t> rule) {
  const TableSchema& schema = captured_tables_.schema(table);
  const SchemaHistory& history = captured_tables_.GetSchemaHistory(table);
  TableOutput& output = outputs_.emplace_back(
      TableOutput{table, rule, {}, std::vector(schema.columns.size(), Cell::Absent())});
  for (size_t index = 0;
       index < (rule ? schema.cascades[*rule].column_pairs.size() : schema.columns.size());
       ++index) {
    const CascadeRule::ColumnPair* part =
        rule ? &schema.cascades[*rule].column_pairs[index] : nullptr;
    const size_t column = part != nullptr ? schema.GetColumnIndex(part->column) : index;
    const auto is_compatible = [&](const Column& version) {
      const size_t logged = map_.IndexOf(part != nullptr ? part->parent_column : version.name);
      return logged < map_.columns.size() &&
             ColumnDecoder::IsCompatible(map_.columns[logged], version);
    };
    const std::vector<Column> versions = history.GetColumnVersions(schema.columns[column]);
    const auto version = std::ranges::find_if(versions, is_compatible);
    const std::optional<std::string>* backfill_value =
        rule ? nullptr : history.FindBackfillValue(versions[0].name);
    if (version != versions.end()) {
      const size_t logged = map_.IndexOf(part != nullptr ? part->parent_column : version->name);
      output.mappings.push_back(
          {column, logged,
           ColumnDecoder(ConvertLabelsToUtf8(map_.columns[logged], *version, connection_),
                         *version),
           std::ranges::contains(schema.key, column)});
    } else if (backfill_value != nullptr && map_.IndexOf(versions[0].name) == map_.columns.size()) {
      output.cells[column] = *backfill_value ? Cell::FromBytes(**backfill_value) : Cell();
    } else {
      return output.mappings.clear();
    }
  }
}

bool RowDecoder::CheckDecodable(const TableOutput& output) {
  if (!captured_tables_.IsTransactionRelevant(output.table)) return false;
  if (!output.mappings.empty()) return true;
  if (map_.columns.at(0).name.empty()) {
    ThrowIfAnyError({{.message = "the table's rows were logged without column names",
                      .location = {.table = map_.header.name.ToString()},
                      .hint = "run SET GLOBAL binlog_row_metadata = FULL, then " +
                              MakeReloadHint(captured_tables_.schema(output.table).name),
                      .code = ErrorCode::kUnreadableLog}});
  }
  captured_tables_.ReportGap(
      output.table,
      fmt::format("the binlog has rows of {} with different columns", map_.header.name.ToString()));
  return false;
}

// MariaDB logs a REPLACE as an update, and a partial image then omits the columns that it reset to
// their defaults. The annotation shows only the outermost statement. But no trigger or function can
// write to a table that this statement itself updates.
bool RowDecoder::MayBeReplace(const RowImages& row, std::string_view statement) const {
  const std::vector<Token> tokens = Tokenize(statement);
  TokenStream in(tokens);
  if (in.NextIs("replace")) return true;
  if (in.Skip("update insert")) {
    while (!in.done() && !in.NextIs("set values value select (")) {
      if (Lowercase(in.Next().text) == Lowercase(map_.header.name.table)) return false;
    }
  }
  return std::ranges::any_of(conflict_columns_, [&](const std::vector<size_t>& columns) {
    return std::ranges::all_of(
        columns, [&](size_t column) { return std::ranges::contains(row.after_columns(), column); });
  });
}

void RowDecoder::Decode(const Event& event, bool rolled_back,
                        const std::optional<std::string>& statement, Batch& batch) {
  if (rolled_back && transactional_) return;
  if (IsMarkerTable(map_.header.name)) {
    if (const auto marker = FindMarker(event, map_)) captured_tables_.SetOriginMarker(*marker);
    return;
  }
  RowImages row(event, map_);
  const bool is_ambiguous =
      row.operation == Operation::kUpdate
          ? statement && row.after_columns().size() < map_.columns.size() - unlogged_.size() &&
                MayBeReplace(row, *statement)
          : row.operation == Operation::kInsert && row.after_columns().empty();
  for (const TableOutput& output : outputs_) {
    if (is_ambiguous && !output.rule && CheckDecodable(output))
      AddIncompleteChange(output.table, batch);
  }
  while (row.Next()) {
    const std::optional<Operation> operation = GetEffectiveOperation(row);
    for (TableOutput& output : outputs_) {
      if (!operation || !CheckDecodable(output)) continue;
      if (!output.rule) {
        AddChange(output, *operation, row, batch);
      } else if (row.cascades && operation != Operation::kInsert) {
        AddCascade(output, *operation, row, batch);
      }
    }
  }
}

// Returns nullopt for a history row of a system-versioned table.
std::optional<Operation> RowDecoder::GetEffectiveOperation(const RowImages& row) const {
  if (row_end_ == map_.columns.size()) return row.operation;
  const bool was_current =
      row.operation != Operation::kInsert && IsCurrentRow(row.before[row_end_]);
  const bool is_current = row.operation != Operation::kDelete && IsCurrentRow(row.after[row_end_]);
  if (was_current) return is_current ? Operation::kUpdate : Operation::kDelete;
  return is_current ? std::optional(Operation::kInsert) : std::nullopt;
}

void RowDecoder::AddChange(TableOutput& output, Operation operation, const RowImages& row,
                           Batch& batch) {
  const TableSchema& schema = captured_tables_.schema(output.table);
  const bool needs_full_image = schema.key.empty() || schema.has_unenforced_key();
  const auto changes_key = [&](const ColumnMapping& mapping) {
    return mapping.in_key &&
           (row.before[mapping.binlog_index].absent() ||
            HasCellChanged(row.before[mapping.binlog_index], row.after[mapping.binlog_index]));
  };
  Change change{.operation = operation, .table = output.table};
  if (operation == Operation::kDelete ||
      (operation == Operation::kUpdate &&
       (needs_full_image || std::ranges::any_of(output.mappings, changes_key)))) {
    for (ColumnMapping& mapping : output.mappings)
      output.cells[mapping.column] = needs_full_image || mapping.in_key
                                         ? mapping.decoder.Decode(row.before[mapping.binlog_index])
                                         : Cell::Absent();
    if (std::ranges::any_of(output.mappings, [&](const ColumnMapping& mapping) {
          return mapping.in_key && row.before[mapping.binlog_index].absent();
        }))
      return AddIncompleteChange(output.table, batch);
    change.before = Row::Pack(output.cells, batch.arena);
  }
  if (operation != Operation::kDelete) {
    if (!BuildAfterImage(output, operation, row)) return AddIncompleteChange(output.table, batch);
    change.after = Row::Pack(output.cells, batch.arena);
  }
  batch.changes.push_back(change);
}

// Returns false if a value cannot be determined.
bool RowDecoder::BuildAfterImage(TableOutput& output, Operation operation, const RowImages& row) {
  const auto is_assigned = [&](size_t binlog_index) { return !row.after[binlog_index].absent(); };
  for (ColumnMapping& mapping : output.mappings) {
    const Cell before = row.before[mapping.binlog_index];
    const Cell after = row.after[mapping.binlog_index];
    Cell& cell = output.cells[mapping.column];
    if (after.absent() && unlogged_.contains(mapping.binlog_index) &&
        std::ranges::any_of(unlogged_inputs_, is_assigned))
      return false;
    if (after.has_bytes() && row.is_json_diff[mapping.binlog_index]) {
      if (!before.has_bytes()) return false;
      cell = mapping.decoder.DecodePartialJson(before.bytes(), after.bytes());
    } else if (!after.absent() || operation == Operation::kUpdate) {
      cell = mapping.decoder.Decode(after.absent() ? before : after);
    } else if (const std::optional<Cell> fallback = GetDefaultCell(output.table, mapping.column)) {
      cell = *fallback;
    } else {
      return false;
    }
  }
  return true;
}

void RowDecoder::AddCascade(TableOutput& output, Operation operation, const RowImages& row,
                            Batch& batch) {
  const CascadeRule& rule = captured_tables_.schema(output.table).cascades[*output.rule];
  const bool deletes = operation == Operation::kDelete;
  const auto is_changed = [&](const ColumnMapping& mapping) {
    return HasCellChanged(row.before[mapping.binlog_index], row.after[mapping.binlog_index]);
  };
  if ((deletes ? rule.on_delete : rule.on_update) == Action::kNone ||
      (!deletes && std::ranges::none_of(output.mappings, is_changed)))
    return;
  for (ColumnMapping& mapping : output.mappings) {
    const Cell value = row.before[mapping.binlog_index];
    if (value.absent()) return AddIncompleteChange(output.table, batch);
    if (value.null()) return;  // Nothing references that.
    output.cells[mapping.column] = mapping.decoder.Decode(value);
  }
  CascadeEvent cascade{.position = batch.changes.size(),
                       .table = output.table,
                       .rule = *output.rule,
                       .before = Row::Pack(output.cells, batch.arena)};
  if (!deletes) {
    for (ColumnMapping& mapping : output.mappings)
      output.cells[mapping.column] = is_changed(mapping)
                                         ? mapping.decoder.Decode(row.after[mapping.binlog_index])
                                         : Cell::Absent();
    cascade.after = Row::Pack(output.cells, batch.arena);
  }
  batch.cascades.push_back(cascade);
}

// Returns the value that an insert stored in an omitted column, or nullopt if it cannot be
// determined.
std::optional<Cell> RowDecoder::GetDefaultCell(uint32_t table_index, size_t index) {
  const TableSchema& table = captured_tables_.schema(table_index);
  const Column& column = table.columns[index];
  if (unknown_defaults_.contains(index)) return std::nullopt;
  if (!defaults_.contains(index)) {
    std::optional<std::string> value;
    if (generated_.contains(column.name) || !ReadDefault(connection_, table.name, column, value) ||
        !are_defaults_unchanged_(table)) {
      unknown_defaults_.insert(index);
      return std::nullopt;
    }
    defaults_[index] = std::move(value);
  }
  const std::optional<std::string>& value = defaults_[index];
  return value ? Cell::FromBytes(*value) : Cell();
}

}  // namespace tailrace::mysql
