#include "feed/event_batch_builder.h"

#include "engine/reconcile/exclusions.h"
#include "feed/exclusions.h"
#include "formats/types.h"

namespace tailrace::feed {
namespace {

constexpr size_t kMaxStoredMessageBytes = size_t{1} << 20;

void CheckName(std::string_view name) {
  if (name.empty() || name.contains('\0'))
    throw formats::MakeMessageError("the event has a name that is empty or contains a NUL");
}

void FormatTableId(const formats::Event& event, std::string& id) {
  id.clear();
  for (const std::string_view part : {event.database, event.schema, event.table}) {
    if (!id.empty()) id += '.';
    std::ranges::none_of(part, [](char c) { return c == '.' || c == '"'; })
        ? id += part
        : id += QuoteWith(part, '"');
  }
}

// Whether gh-ost, pt-online-schema-change, Spirit or LHM builds the new version of `original` under
// `name`. pt-online-schema-change adds leading underscores until the name is unused.
bool IsNewVersionName(const std::string& name, const std::string& original) {
  const std::string suffix = "_" + original + "_new";
  return name == "_" + original + "_gho" || name == "lhmn_" + original ||
         (name.ends_with(suffix) && name.find_first_not_of('_') > name.size() - suffix.size());
}

// Whether those tools rename `original` to `name` in the swap. The name may include a timestamp.
bool IsOldVersionName(const std::string& name, const std::string& original) {
  return IsShadowTableName(name, original) &&
         (name.ends_with("_del") || name.ends_with("_old") || name.starts_with("lhma_"));
}

void RecordKeys(const formats::Event& event, ObservedSchema& table) {
  if (event.epoch > table.epoch) {
    table.epoch = event.epoch;
    table.key = table.conflicting_key = {};
    table.keyless = false;
  }
  if (event.epoch < table.epoch) return;
  if (event.epoch != 0 && event.key.empty() && event.operation != Operation::kTruncate)
    table.keyless = true;
  if (!event.key.empty() && !std::ranges::is_permutation(event.key, table.key))
    (table.key.empty() ? table.key : table.conflicting_key)
        .assign(event.key.begin(), event.key.end());
  // A before image that omits NULLs is indistinguishable from a key.
  if (!event.before_is_identity || event.before_omits_nulls ||
      event.before.size() <= table.identity.size())
    return;
  table.identity.clear();
  for (const formats::Field& field : event.before) table.identity.emplace_back(field.name);
}

}  // namespace

EventBatchBuilder::EventBatchBuilder(formats::Format format, const PipelineState& state,
                                     Logger& log)
    : decoder_(format),
      log_(log),
      event_batch_{.is_first = true},
      given_selection_(state.definition.selection),
      selection_(ApplyRenames(given_selection_, state.checkpoint.feed_state)),
      start_position_(state.checkpoint.position),
      regressions_(state.checkpoint.feed_state) {
  for (const auto& [key, value] : FindEntries(state.checkpoint.feed_state, kTopicTablePrefix))
    tables_by_topic_[key.substr(0, key.find(' '))].insert(key.substr(key.find(' ') + 1));
  for (const auto& [key, kind] : FindEntries(state.checkpoint.feed_state, kRenamePrefix))
    renames_[kRenamePrefix + key] = kind;
  const auto record_applied = [&](const std::string& id, const Position& applied) {
    for (const auto& [stream, token] : applied) {
      if (ParseOffset(token) > std::max<int64_t>(GetOffset(state.checkpoint.position, stream), 0))
        applied_[id][stream] = token;
    }
  };
  record_applied("", FindEntries(state.checkpoint.feed_state, kRereadPrefix));
  for (const TableState& table : state.tables) {
    const TableSchema& schema = *table.schema;
    known_tables_[schema.id] = {schema.id, schema.name,
                                schema.storage_fingerprint == kInDefaultSchema};
    tables_with_rows_.insert(schema.id);
    record_applied(schema.id, table.snapshot_position);
  }
}

bool EventBatchBuilder::IsApplied(const ObservedSchema& table) const {
  const auto applied = applied_.find(table.id);
  return applied != applied_.end() &&
         origin_.offset < GetOffset(applied->second, event_batch_.streams[origin_.stream]);
}

// An earlier read did not validate the values of the tables that were not selected then.
bool EventBatchBuilder::IsErrorAlreadyHandled(const Message& message) {
  if (!IsApplied({})) return false;
  const formats::Event& event = decoder_.GetCurrentEvent();
  if (message.value.empty() || event.table.empty()) return true;
  FormatTableId(event, id_);
  return IsApplied({.id = id_}) || !IsTableSelected(event.GetTableName(), selection_);
}

formats::TransactionMarker EventBatchBuilder::AddMessage(const Message& message) {
  const auto [stream, is_new] = streams_.try_emplace(message.stream, streams_.size());
  if (is_new) event_batch_.streams.emplace_back(message.stream);
  last_events_.resize(streams_.size());
  origin_ = {stream->second, message.offset, message.line};
  in_order_ = message.in_order;
  topic_ = message.topic;
  event_batch_.as_of = std::max(event_batch_.as_of, message.timestamp);
  const size_t old_event_count = event_batch_.events.size();
  try {
    if (message.after_gap && message.value.empty()) HandleTombstone(message);
    tombstone_table_ = nullptr;
    return decoder_.Decode(message.key, message.value, *this);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRow) throw;
    Truncate(old_event_count);
    if (IsErrorAlreadyHandled(message)) return formats::TransactionMarker::kNone;
    const std::string_view text = TruncateUtf8(message.value, kMaxStoredMessageBytes);
    event_batch_.malformed_messages.push_back({origin_, error.diagnostics()[0], std::string(text)});
    CountRetainedBytes(text.size());
    return formats::TransactionMarker::kNone;
  }
}

// After compaction, a delete may survive only as its tombstone, which names no table. Uses the only
// table seen in the topic, or else the table whose name is the topic's suffix.
void EventBatchBuilder::HandleTombstone(const Message& tombstone) {
  const std::set<std::string>& topic_tables = tables_by_topic_[std::string(tombstone.topic)];
  size_t matches = 0;
  for (const auto& [id, table] : known_tables_) {
    if (topic_tables.size() == 1 ? !topic_tables.contains(id)
                                 : !tombstone.topic.ends_with("." + table.name.ToString()))
      continue;
    tombstone_table_ = &table;
    ++matches;
  }
  if (matches == 1) return decoder_.DecodeTombstone(tombstone.key, *this);
  // No row can match if the table is not selected, or if the topic has delivered no row yet.
  if (topic_tables.size() == 1 ||
      (topic_tables.empty() && GetOffset(start_position_, std::string(tombstone.stream)) <= 0))
    return;
  throw formats::MakeMessageError(
      "the message is a tombstone whose delete has been compacted away, and its topic identifies "
      "no single table",
      "add --recopy '*' to empty the tables and read the topics from their start");
}

void EventBatchBuilder::RecordTopicTable(const std::string& id) {
  if (!topic_.empty() && tables_by_topic_[std::string(topic_)].insert(id).second)
    event_batch_.new_topic_table_keys.push_back(kTopicTablePrefix + std::string(topic_) + " " + id);
}

EventBatch EventBatchBuilder::TakeBatch() {
  for (const ObservedSchema& table : event_batch_.tables) {
    if (!table.columns.empty()) tables_with_rows_.insert(table.id);
  }
  last_events_.clear();
  streams_.clear();
  tables_.clear();
  column_indexes_.clear();
  EventBatch result = std::exchange(event_batch_, {});
  event_batch_.events.reserve(2 * result.events.size());  // Unused capacity is never paged in.
  return result;
}

void EventBatchBuilder::HandleEvent(const formats::Event& event) {
  const uint32_t index =
      tombstone_table_ != nullptr ? RegisterTable(*tombstone_table_) : GetTableIndex(event);
  if (std::exchange(last_events_[origin_.stream].table, index) != index)
    RecordTopicTable(event_batch_.tables[index].id);
  if (IsApplied(event_batch_.tables[index])) return;
  if (std::max({event.after.size(), event.before.size(), event.key.size()}) >
      formats::kMaxColumnCount)
    throw formats::MakeColumnLimitError();
  uint64_t fingerprint =
      formats::CombineHash(event.position.id, static_cast<uint64_t>(event.operation));
  fingerprint = formats::CombineHash(fingerprint, static_cast<uint64_t>(event.position.row_index));
  fingerprint = formats::CombineHash(fingerprint, MapFieldsToCells(event.after, index, after_));
  fingerprint = formats::CombineHash(fingerprint, MapFieldsToCells(event.before, index, before_));
  ObservedSchema& table = event_batch_.tables[index];
  if (event.position.id != 0)
    regressions_.Observe(event_batch_.streams[origin_.stream], event.position.order);
  table.has_changes = true;
  table.has_undeclared_encodings = table.has_undeclared_encodings || event.has_undeclared_encodings;
  table.has_unenforced_key = table.has_unenforced_key || event.has_unenforced_key;
  if (event.declared != nullptr) RecordDeclaredSchema(event, index);
  const size_t width = table.columns.size();
  if (table.first_row_column_count == 0 && !event.after.empty())
    table.first_row_column_count = width;
  RecordKeys(event, table);
  after_.resize(width, Cell::Absent());
  const DecodedEvent decoded{
      .operation = event.operation,
      .in_order = in_order_,
      // An epoch's snapshot leaves NULL in the columns that are missing from its rows.
      .before_omits_nulls = event.before_omits_nulls || event.epoch != 0,
      .has_unavailable_value =
          std::ranges::any_of(event.after, &Cell::absent, &formats::Field::cell),
      .table = index,
      .column_count = static_cast<uint32_t>(width),
      .before = event.before.empty() ? Row() : Row::Pack(before_, event_batch_.arena),
      .after = event.after.empty() ? Row() : Row::Pack(after_, event_batch_.arena),
      .origin = origin_,
      .epoch = event.epoch,
      .position = event.position,
      .fingerprint = fingerprint,
      .declared = event.inserts_list_columns && event.operation == Operation::kInsert
                      ? InferSchema(event, index)
                      : event.declared,
      .starts_snapshot = event.starts_snapshot};
  if (MergeKeyChange(event.key_change_id, decoded)) return;
  last_events_[origin_.stream].key_change_id = event.key_change_id;
  last_events_[origin_.stream].event_index = event_batch_.events.size();
  event_batch_.events.push_back(decoded);
}

void EventBatchBuilder::RecordDeclaredSchema(const formats::Event& event, uint32_t table) {
  ObservedSchema& observed = event_batch_.tables[table];
  ColumnIndex& column_index = column_indexes_[table];
  const formats::DeclaredSchema& declared = *event.declared;
  if (std::exchange(column_index.declared, &declared) != &declared &&
      observed.declared_schemas.insert(declared.shared_from_this()).second) {
    for (const auto& column : declared.columns) {
      // Only the first schema that has the column shows its value in older rows.
      if (column_index.declared_columns.insert(column.name).second && column.backfill.text)
        observed.backfills.try_emplace(column.name, *column.backfill.text);
    }
  }
  if (!declared.has_null_substitutes) return;
  for (const auto& column : declared.columns) {
    if (!column.null_substitute) continue;
    const auto found = column_index.columns.find(column.name);
    if (found == column_index.columns.end() || found->second >= after_.size()) continue;
    const Cell cell = after_[found->second];
    if (cell.null() && column_index.is_selected[found->second] != 0)
      event_batch_.has_null_despite_default = true;
    if (cell.has_bytes() && cell.bytes() == *column.null_substitute)
      observed.columns_with_default_value.insert(column.name);
  }
}

const formats::DeclaredSchema* EventBatchBuilder::InferSchema(const formats::Event& event,
                                                              uint32_t table) {
  const formats::DeclaredSchema*& latest = column_indexes_[table].declared;
  if (latest != nullptr &&
      std::ranges::equal(latest->columns, event.after, {},
                         &formats::DeclaredSchema::DeclaredColumn::name, &formats::Field::name))
    return latest;
  const auto schema = std::make_shared<formats::DeclaredSchema>();
  for (const formats::Field& field : event.after) {
    schema->columns.push_back({.name = std::string(field.name),
                               .backfill = {.is_known = !field.is_required_or_defaulted}});
  }
  event_batch_.tables[table].declared_schemas.insert(schema);
  return latest = schema.get();
}

bool EventBatchBuilder::IsColumnExcluded(const formats::Event& event, std::string_view column) {
  const TableName table =
      tombstone_table_ != nullptr ? tombstone_table_->name : event.GetTableName();
  return !IsTableSelected(table, selection_) ||
         !IsColumnSelected(table, std::string(column), selection_);
}

uint32_t EventBatchBuilder::GetDdlTableIndex(formats::Event event, const TableName& name) {
  if (name.table.empty()) throw formats::MakeMessageError("the event's DDL names no table");
  event.schema = name.schema;
  event.table = name.table;
  return GetTableIndex(event);
}

void EventBatchBuilder::HandleSchemaChange(const formats::Event& event,
                                           const formats::DdlChange& change) {
  using enum formats::DdlChange::Action;
  if (change.action == kDropSchema) {
    std::vector<TableName> dropped;
    for (const auto& [id, table] : known_tables_) {
      if (table.name.schema == change.table.schema) dropped.push_back(table.name);
    }
    for (const TableName& name : dropped) AddSchemaChange(event, {kDropTable, name});
    return;
  }
  // An online schema change tool alters a shadow table, and then swaps it with the original.
  const std::string& name = change.table.table;
  if (change.action == kRenameTable && change.table.schema == change.new_table.schema &&
      (IsNewVersionName(name, change.new_table.table) ||
       IsOldVersionName(change.new_table.table, name)))
    return;
  AddSchemaChange(event, change);
  if (change.action < kAddColumn) return;
  const std::vector<TableName> candidates = ListShadowedTables(change.table);
  const auto original = std::ranges::find_if(
      candidates, [&](const TableName& table) { return IsNewVersionName(name, table.table); });
  if (original == candidates.end()) return;
  formats::DdlChange original_change = change;
  original_change.table = *original;
  // The original table's rows do not have the column until the swap.
  if (change.backfill.text) original_change.backfill = {.is_known = false};
  AddSchemaChange(event, std::move(original_change));
}

void EventBatchBuilder::AddSchemaChange(const formats::Event& event, formats::DdlChange change) {
  RecordRename(change, given_selection_, renames_);
  if (!renames_.empty()) selection_ = ApplyRenames(given_selection_, renames_);
  const uint32_t table = GetDdlTableIndex(event, change.table);
  if (IsApplied(event_batch_.tables[table])) return;
  const bool renames = change.action == formats::DdlChange::Action::kRenameTable;
  const uint32_t new_table = renames ? GetDdlTableIndex(event, change.new_table) : 0;
  ObservedSchema& observed = event_batch_.tables[table];
  if (change.backfill.text &&
      (!observed.columns.empty() || tables_with_rows_.contains(observed.id))) {
    // Adds the column to the target table now, so that only rows older than this DDL get the
    // default.
    const formats::Field column{change.column};
    MapFieldsToCells({&column, 1}, table, after_);
    Type& type = observed.columns[column_indexes_[table].columns.at(change.column)].type;
    type = formats::GetCommonSupertype(type, change.column_type);
    observed.backfills.try_emplace(change.column, *change.backfill.text);
  }
  event_batch_.events.push_back(
      {.operation = Operation::kTruncate,
       .in_order = in_order_,
       .table = table,
       .origin = origin_,
       .position = event.position,
       .fingerprint = event.position.id,
       .schema_change = static_cast<uint32_t>(event_batch_.schema_changes.size())});
  event_batch_.schema_changes.push_back({std::move(change), new_table});
}

// Merges Debezium's delete and insert for a key change into one update, because the insert is
// missing the unchanged TOAST values.
bool EventBatchBuilder::MergeKeyChange(std::string_view key_change_id,
                                       const DecodedEvent& decoded) {
  const LastStreamEvent& latest = last_events_[origin_.stream];
  if (decoded.operation != Operation::kInsert || !decoded.has_unavailable_value ||
      key_change_id.empty() || key_change_id != latest.key_change_id ||
      latest.event_index >= event_batch_.events.size())
    return false;
  DecodedEvent& earlier = event_batch_.events[latest.event_index];
  if (earlier.operation != Operation::kDelete || earlier.table != decoded.table ||
      earlier.column_count != decoded.column_count)
    return false;
  const Row before = earlier.before;
  earlier = decoded;
  earlier.operation = Operation::kUpdate;
  earlier.before = before;
  return true;
}

void EventBatchBuilder::HandleWarning(const std::string& warning) {
  if (logged_warnings_.insert(warning).second) log_.Warn(warning);
}

uint32_t EventBatchBuilder::GetTableIndex(const formats::Event& event) {
  FormatTableId(event, id_);
  if (const auto known = tables_.find(id_); known != tables_.end()) return known->second;
  CheckName(id_);
  const TableName name = event.GetTableName();
  if (!known_tables_.contains(id_) && IsExcludedShadowTable(name, selection_)) {
    HandleWarning(
        name.ToString() +
        " is excluded, as it may be a shadow table of one with exclusions; name it with --table "
        "to include it");
  }
  return RegisterTable(known_tables_[id_] = {id_, name, event.in_default_schema});
}

uint32_t EventBatchBuilder::RegisterTable(const ObservedSchema& table) {
  const auto [position, is_new] = tables_.try_emplace(table.id, tables_.size());
  if (is_new) {
    event_batch_.tables.push_back(table);
    column_indexes_.emplace_back();
  }
  return position->second;
}

uint64_t EventBatchBuilder::MapFieldsToCells(std::span<const formats::Field> fields, uint32_t table,
                                             std::vector<Cell>& cells) {
  std::vector<Column>& columns = event_batch_.tables[table].columns;
  ColumnIndex& column_index = column_indexes_[table];
  cells.assign(columns.size(), Cell::Absent());
  size_t index = 0;
  uint64_t hash = 0;
  for (const formats::Field& field : fields) {
    if (index == columns.size() || columns[index].name != field.name) {
      CheckName(field.name);
      if (columns.size() == formats::kMaxColumnCount && !column_index.columns.contains(field.name))
        throw formats::MakeColumnLimitError();
      index = column_index.columns.try_emplace(field.name, columns.size()).first->second;
    }
    if (index == columns.size()) {
      columns.push_back({.name = std::string(field.name), .type = formats::GetUnknownType()});
      column_index.types.push_back(nullptr);
      column_index.is_selected.push_back(
          IsColumnSelected(event_batch_.tables[table].name, columns.back().name, selection_));
      cells.push_back(Cell::Absent());
    }
    if (!cells[index].absent())
      throw formats::MakeMessageError("the event's row has two values for this column")
          .WithLocation({.column = columns[index].name});
    if (field.type != nullptr && std::exchange(column_index.types[index], field.type) != field.type)
      columns[index].type = formats::GetCommonSupertype(columns[index].type, *field.type);
    if (column_index.is_selected[index] != 0)
      hash = formats::CombineHash(
          hash, field.cell.has_bytes() ? formats::CombineHash(0, field.cell.bytes()) : 0);
    cells[index++] = field.cell;
  }
  return hash;
}

}  // namespace tailrace::feed
