#include "connectors/postgres/replication/pgoutput.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "connectors/postgres/codecs.h"
#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/source/catalog.h"
#include "sql/state/state_store.h"

namespace tailrace::postgres {
namespace {

[[noreturn]] void ThrowUnknownTag(const char* subject, char tag) {
  throw Error(
      ErrorKind::kFatal,
      {.message = fmt::format("the write-ahead log has {} of the unknown kind {:#x}", subject, tag),
       .code = ErrorCode::kUnreadableLog});
}

}  // namespace

WallTime FromPostgresTimestamp(int64_t micros) {
  return WallTime(std::chrono::seconds(kSecondsTo2000) + std::chrono::microseconds(micros));
}

PgoutputDecoder::PgoutputDecoder(std::span<const TableState> tables, Lsn from, Lsn until,
                                 StreamAnomalies& anomalies, const DatabaseIds& target_database_ids)
    : tables_(tables),
      until_(until),
      current_lsn_(from),
      anomalies_(anomalies),
      echo_filter_(tables, target_database_ids) {
  size_t max_column_count = 0;
  for (uint32_t table = 0; table < tables.size(); ++table) {
    if (!tables[table].suspension_reason.empty()) continue;
    for (const Oid oid : ListFingerprintedRelations(*tables[table].schema))
      table_by_relation_[oid] = table;
    max_column_count = std::max(max_column_count, tables[table].schema->columns.size());
  }
  encoded_.resize(2 * max_column_count);
}

bool PgoutputDecoder::Decode(std::string_view message, Batch& batch) {
  ByteReader in(message);
  const char tag = in.Read<char>();
  if (tag != 'R' && tag != 'Y') parent_.reset();
  const size_t first_change = batch.changes.size();
  switch (tag) {
    case 'B':
      ReadBegin(in);
      break;
    case 'C': {
      in.ReadBytes(sizeof(uint8_t) + sizeof(Lsn));
      const auto end = in.Read<Lsn>();
      if (!std::exchange(open_commit_, std::nullopt)) return false;
      current_lsn_ = end;
      as_of_ = commit_time_;
      return true;
    }
    case 'R':
      ReadRelationMessage(in);
      break;
    case 'I':
      ReadRow(Operation::kInsert, in, batch);
      break;
    case 'U':
      ReadRow(Operation::kUpdate, in, batch);
      break;
    case 'D':
      ReadRow(Operation::kDelete, in, batch);
      break;
    case 'T':
      ReadTruncate(in, batch);
      break;
    case 'M':
      ReadMarkerMessage(in);
      break;
    case 'O':  // Origin.
    case 'Y':  // Type.
      break;
    default:
      ThrowUnknownTag("a message", tag);
  }
  batch.SetCommit(first_change, commit_time_, commit_position_);
  return false;
}

void PgoutputDecoder::ReadBegin(ByteReader& in) {
  echo_filter_.BeginTransaction();
  const auto commit = in.Read<Lsn>();
  commit_time_ = FromPostgresTimestamp(in.Read<int64_t>());
  if (commit >= until_) {
    current_lsn_ = std::max(current_lsn_, until_);
  } else if (commit >= current_lsn_) {  // A slot that is behind the target resends transactions.
    open_commit_ = commit;
    anomalies_.transactions.AddTransaction(in.Read<uint32_t>());
    commit_position_ = FormatLsn(commit);
  }
}

void PgoutputDecoder::ReadMarkerMessage(ByteReader& in) {
  const bool is_transactional = (in.Read<uint8_t>() & 1) != 0;
  in.ReadBytes(sizeof(Lsn));
  if (is_transactional && in.ReadTerminated() == kOriginMarkerName)
    echo_filter_.SetMarker(in.ReadBytes(in.Read<uint32_t>()));
}

// The row's first column is the marker's name, and its last one is the marker.
void PgoutputDecoder::ReadMarkerRow(ByteReader& in) {
  in.Read<char>();
  std::vector<std::string_view> values(in.Read<uint16_t>());
  for (std::string_view& value : values) {
    if (const char kind = in.Read<char>(); kind == 't' || kind == 'b')
      value = in.ReadBytes(in.Read<uint32_t>());
  }
  if (!values.empty() && values.front() == kOriginMarkerName) echo_filter_.SetMarker(values.back());
}

bool PgoutputDecoder::SkipEcho(const RelationMapping& mapping) {
  if (!echo_filter_.IsEcho(mapping.table)) return false;
  // The pipeline that wrote the echo may be new; the engine checks inbound pipelines along with the
  // catalog.
  if (!std::exchange(has_skipped_echo_, true)) is_catalog_stale_ = true;
  return true;
}

void PgoutputDecoder::AdvanceTo(Lsn lsn, WallTime time) {
  if (open_commit_ || lsn < current_lsn_) return;
  current_lsn_ = std::max(current_lsn_, std::min(lsn, until_));
  as_of_ = time;
}

void PgoutputDecoder::SetBatchPosition(Batch& batch) const {
  batch.end = MakePosition(open_commit_ ? *open_commit_ + 1 : current_lsn_);
  batch.complete = !open_commit_;
  if (as_of_) batch.as_of = *as_of_;
}

void PgoutputDecoder::ReadRelationMessage(ByteReader& in) {
  is_catalog_stale_ = true;
  const auto relation = in.Read<uint32_t>();
  const auto found = table_by_relation_.find(relation);
  // A change that is published under a parent's name is preceded by Relation messages for both the
  // parent and the partition.
  const std::optional<uint32_t> parent = std::exchange(parent_, std::nullopt);
  in.ReadTerminated();  // The schema's name.
  if (in.ReadTerminated() == sql::kTableStatesTable) state_relations_.insert(relation);
  if (found == table_by_relation_.end()) {
    const RelationMapping* parent_mapping = parent ? FindActiveMapping(*parent) : nullptr;
    if (parent_mapping != nullptr)
      anomalies_.unknown_partitions[tables_[parent_mapping->table].schema->id].insert(relation);
    return;
  }
  const TableSchema& schema = *tables_[found->second].schema;
  RelationMapping mapping{.table = found->second,
                          .snapshot_lsn = GetLsn(tables_[found->second].snapshot_position),
                          .is_partition = std::to_string(relation) != schema.id,
                          .is_folded = HasFoldedChildren(schema)};
  const bool full = in.Read<char>() == 'f';
  const std::vector<bool> in_identity = ReadFields(in, mapping);
  // A partitioned table's Relation message has its own replica identity, but only its partitions'
  // identities apply.
  const bool is_parent = !mapping.is_partition &&
                         std::ranges::count(ListFingerprintedRelations(schema), relation) == 1;
  if (is_parent) parent_ = relation;
  mapping.identifies_rows =
      full || is_parent || (!schema.key.empty() && std::ranges::all_of(schema.key, [&](size_t c) {
        return in_identity[c];
      }));
  mappings_[relation] = std::move(mapping);
}

std::vector<bool> PgoutputDecoder::ReadFields(ByteReader& in, RelationMapping& mapping) const {
  static const SchemaHistory none;
  const TableSchema& schema = *tables_[mapping.table].schema;
  const SchemaHistory& history =
      open_commit_.value_or(0) < GetLsn(schema.history.until) ? schema.history : none;
  std::map<std::pair<std::string, std::string>, int> columns_by_version;
  for (int column = 0; column < std::ssize(schema.columns); ++column) {
    for (const Column& version : history.GetColumnVersions(schema.columns[column]))
      columns_by_version[{version.name, version.encoding}] = column;
  }
  const auto record_mismatch = [&](const std::string& name) {
    mapping.mismatch = fmt::format(
        "the write-ahead log has changes with a different definition of column {}", name);
  };

  std::vector<bool> in_identity(schema.columns.size());
  std::set<std::string> names;
  int last = -1;
  bool ends_in_dropped = false;
  for (auto fields = in.Read<uint16_t>(); fields > 0; --fields) {
    const bool identifying = (in.Read<uint8_t>() & 1) != 0;
    const std::string& name = *names.emplace(in.ReadTerminated()).first;
    const auto type = in.Read<uint32_t>();
    const auto found =
        columns_by_version.find({name, FormatTypeEncoding(type, in.Read<int32_t>())});
    mapping.columns.push_back(found != columns_by_version.end() ? found->second : -1);
    if (found == columns_by_version.end()) {
      const bool may_have_own_columns = mapping.is_folded && mapping.is_partition;
      if (!may_have_own_columns && schema.IsMissingColumn(name) &&
          !std::ranges::contains(history.dropped, name))
        record_mismatch(name);
      ends_in_dropped = ends_in_dropped || !schema.excluded_column_ids.contains(name);
      continue;
    }
    ends_in_dropped = false;
    in_identity[found->second] = identifying;
    // Columns keep their order, so out-of-order fields have swapped names. A partition's original
    // columns may have a different order.
    if (found->second <= last &&
        (!mapping.is_partition || history.FindBackfillValue(name) != nullptr))
      record_mismatch(name);
    last = found->second;
  }
  for (size_t column = 0; column < schema.columns.size(); ++column) {
    if (std::ranges::count(mapping.columns, static_cast<int>(column)) == 1) continue;
    const std::string& name = schema.columns[column].name;
    // A new column comes last, so a trailing unknown field may be this column under an earlier
    // name.
    const bool too_new = !ends_in_dropped && std::cmp_less(last, column) && !names.contains(name);
    if (const auto* backfill_value = history.FindBackfillValue(name);
        backfill_value != nullptr && too_new) {
      mapping.backfill_values.emplace_back(
          column, *backfill_value ? Cell::FromBytes(**backfill_value) : Cell());
    } else {
      record_mismatch(name);
    }
  }
  return in_identity;
}

const PgoutputDecoder::RelationMapping* PgoutputDecoder::FindActiveMapping(
    uint32_t relation) const {
  const auto found = mappings_.find(relation);
  if (found == mappings_.end() || !open_commit_ || *open_commit_ < found->second.snapshot_lsn)
    return nullptr;
  return &found->second;
}

void PgoutputDecoder::ReadRow(Operation operation, ByteReader& in, Batch& batch) {
  const auto relation = in.Read<uint32_t>();
  const RelationMapping* mapping = FindActiveMapping(relation);
  if (mapping == nullptr) {
    if (operation == Operation::kInsert && state_relations_.contains(relation)) ReadMarkerRow(in);
    return;
  }
  if (SkipEcho(*mapping)) return;
  if (!mapping->mismatch.empty()) return ReportGap(*mapping, mapping->mismatch);
  if (operation != Operation::kInsert && !mapping->identifies_rows) {
    return ReportGap(
        *mapping,
        "the write-ahead log has changes from when the table had another replica identity");
  }
  encoded_in_use_ = 0;
  const char first = in.Read<char>();
  const bool has_old = first != 'N';
  const bool has_new = operation != Operation::kDelete;
  if (has_old) ReadTuple(in, *mapping, before_);
  if (has_old && has_new) in.Read<char>();
  if (has_new) ReadTuple(in, *mapping, after_);
  if (has_old && !CompleteImages(*mapping, first, has_new))
    return ReportGap(*mapping, "the write-ahead log is missing the key of a changed row");
  if (batch.changes.empty()) relations_by_key_.clear();
  if (mapping->is_folded && !tables_[mapping->table].schema->key.empty()) {
    std::span<const Cell> old_cells = has_old ? before_ : after_;
    if (operation == Operation::kInsert) old_cells = {};
    if (!RecordChildKeys(mapping->table, relation, old_cells,
                         has_new ? after_ : std::span<const Cell>()))
      return ReportGap(*mapping,
                       "two of the table's inheritance children had rows with the same key");
  }
  batch.changes.push_back({.operation = operation,
                           .table = mapping->table,
                           .before = has_old ? Row::Pack(before_, batch.arena) : Row(),
                           .after = has_new ? Row::Pack(after_, batch.arena) : Row()});
}

// `before` is empty for an insert, and `after` for a delete.
bool PgoutputDecoder::RecordChildKeys(uint32_t table, uint32_t relation,
                                      std::span<const Cell> before, std::span<const Cell> after) {
  const auto encode_key = [&](std::span<const Cell> cells) {
    std::string bytes;
    AppendBigEndian(bytes, table);
    for (const size_t column : tables_[table].schema->key) {
      if (!cells[column].has_bytes()) continue;
      AppendBigEndian(bytes, static_cast<uint32_t>(cells[column].bytes().size()));
      bytes += cells[column].bytes();
    }
    return bytes;
  };
  if (!before.empty()) {
    const auto owner = relations_by_key_.extract(encode_key(before));
    if (owner && owner.mapped() != relation) return false;
  }
  // Within one relation a deferrable key may repeat, which the engine checks.
  return after.empty() ||
         relations_by_key_.emplace(encode_key(after), relation).first->second == relation;
}

bool PgoutputDecoder::CompleteImages(const RelationMapping& mapping, char old_kind, bool has_new) {
  const std::vector<size_t>& key = tables_[mapping.table].schema->key;
  // A key that the user declared may be NULL.
  const auto is_missing = [&](size_t column) {
    const bool nullable =
        old_kind == 'O' && tables_[mapping.table].schema->columns[column].nullable;
    return before_[column].absent() || (before_[column].null() && !nullable);
  };
  if (std::ranges::any_of(key, is_missing)) return false;
  for (size_t column = 0; column < before_.size(); ++column) {
    if (!before_[column].has_bytes()) {
      // In an old key, the other columns are sent as NULL.
      if (old_kind == 'K' && !key.empty()) before_[column] = Cell::Absent();
    } else if (has_new && after_[column].absent()) {
      after_[column] = before_[column];
    }
  }
  return true;
}

void PgoutputDecoder::ReadTuple(ByteReader& in, const RelationMapping& mapping,
                                std::vector<Cell>& cells) {
  const TableSchema& schema = *tables_[mapping.table].schema;
  cells.resize(schema.columns.size());
  if (in.Read<uint16_t>() != mapping.columns.size()) {
    throw Error(
        ErrorKind::kFatal,
        {.message = "the write-ahead log has a row with other columns than its Relation message",
         .location = {.table = schema.name.ToString()},
         .code = ErrorCode::kUnreadableLog});
  }
  for (const auto& [column, backfill_value] : mapping.backfill_values)
    cells[column] = backfill_value;
  for (const int index : mapping.columns) {
    const char kind = in.Read<char>();
    Cell cell;
    if (kind == 'b' || kind == 't') {
      cell = Cell::FromBytes(in.ReadBytes(in.Read<uint32_t>()));
    } else if (kind == 'u') {
      cell = Cell::Absent();
    } else if (kind != 'n') {
      ThrowUnknownTag("a value", kind);
    }
    if (index < 0) continue;
    const Column& column = schema.columns[index];
    if (kind == 't')
      cell = Cell::FromBytes(ConvertTextToCell(column, cell.bytes(), encoded_[encoded_in_use_++]));
    cells[index] = cell;
    if (column.labels.empty() || !cell.has_bytes()) continue;
    // pgoutput sends no message for a new enum label.
    ForEachElement(cell.bytes(), column.type, [&](std::string_view label) {
      if (std::ranges::contains(column.labels, label)) return;
      is_catalog_stale_ = true;
      if (!schema.replication_options.raw_text) anomalies_.unknown_labels[schema.id].emplace(label);
    });
  }
}

void PgoutputDecoder::ReadTruncate(ByteReader& in, Batch& batch) {
  auto count = in.Read<uint32_t>();
  in.Read<uint8_t>();  // CASCADE and RESTART IDENTITY; the list is complete without them.
  for (; count > 0; --count) {
    const RelationMapping* mapping = FindActiveMapping(in.Read<uint32_t>());
    if (mapping == nullptr || SkipEcho(*mapping)) continue;
    if (mapping->is_folded) {
      ReportGap(*mapping, "the table or one of its inheritance children was truncated");
    } else if (mapping->is_partition) {
      is_catalog_stale_ = true;  // The catalog check will schedule a reload.
    } else {
      batch.changes.push_back({.operation = Operation::kTruncate, .table = mapping->table});
    }
  }
}

void PgoutputDecoder::ReportGap(const RelationMapping& mapping, const std::string& mismatch) {
  const uint32_t table = mapping.table;
  anomalies_.schema_mismatches.emplace(tables_[table].schema->id, mismatch);
  is_catalog_stale_ = true;
  std::erase_if(table_by_relation_, [&](const auto& entry) { return entry.second == table; });
  std::erase_if(mappings_, [&](const auto& entry) { return entry.second.table == table; });
}

}  // namespace tailrace::postgres
