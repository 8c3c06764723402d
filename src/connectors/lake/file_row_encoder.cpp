#include "connectors/lake/file_row_encoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "columnar/physical_encoding.h"
#include "common/strings.h"
#include "model/types/convert.h"

namespace tailrace::lake {

FileRowEncoder::FileRowEncoder(const TableSchema& table, const TableMetadata& table_metadata,
                               const RollingFileWriter& writer, size_t chunk_bytes,
                               WallTime loaded_at)
    : table_(table),
      table_metadata_(table_metadata),
      writer_(writer),
      chunk_bytes_(chunk_bytes),
      loaded_at_(columnar::DecodeTimestamp<int64_t>(loaded_at.time_since_epoch().count())),
      before_(table.columns.size()),
      after_(table.columns.size()) {
  for (const Field& field : table_metadata.file_schema.columns) {
    ColumnMapping& column_mapping = column_mappings_.emplace_back();
    column_mapping.index = table.GetColumnIndex(field.name);
    if (column_mapping.index == table.columns.size()) continue;
    column_mapping.column = &table.columns[column_mapping.index];
    column_mapping.converts = column_mapping.column->type.kind != field.type.kind ||
                              GetTypeCompatibility(column_mapping.column->type, field.type) !=
                                  TypeCompatibility::kAssignable;
    column_mapping.checks_text =
        table.replication_options.allows_invalid_utf8 && field.storage_type != StorageType::kBinary;
  }
  for (const Column& column : table.columns) {
    if (table_metadata.file_schema.Find(column.name) == nullptr)
      throw MakeWriteConflictError(GetTableResource(table_metadata.table.ToString()));
  }
}

void FileRowEncoder::AddChange(const Change& change, int64_t& sequence, bool may_be_replay) {
  sequence += 2;
  if (change.before) change.before.Unpack(before_);
  if (change.after) change.after.Unpack(after_);
  switch (change.operation) {
    case Operation::kInsert:
      if (may_be_replay && HasNonNullKey())
        return AddRow('U', after_, sequence, /*is_existing_row=*/true);
      return AddRow('I', after_, sequence, /*is_existing_row=*/false);
    case Operation::kDelete:
      return AddRow('D', before_, sequence, /*is_existing_row=*/true);
    case Operation::kTruncate:
      std::ranges::fill(after_, Cell());
      return AddRow('T', after_, sequence, /*is_existing_row=*/false);
    case Operation::kUpdate:
      break;
  }
  for (size_t column = 0; change.before && column < after_.size(); ++column) {
    if (after_[column].absent()) after_[column] = before_[column];
  }
  // A row with NULL in its key is identified by all of its values.
  const auto is_unchanged = [&](size_t column) {
    return before_[column].has_bytes() && after_[column].has_bytes() &&
           before_[column].bytes() == after_[column].bytes();
  };
  if (!table_.key.empty() && (!change.before || std::ranges::all_of(table_.key, is_unchanged)))
    return AddRow('U', after_, sequence, /*is_existing_row=*/true);
  if (!change.before) {
    throw Error(ErrorKind::kTable,
                {.message = "the change log is missing the old values of an updated row",
                 .location = {.table = table_.name.ToString()}});
  }
  if (may_be_replay && HasNonNullKey() && std::ranges::none_of(after_, &Cell::absent)) {
    AddRow('D', after_, sequence, /*is_existing_row=*/true);
    sequence += 2;
  }
  AddRow('D', before_, sequence, /*is_existing_row=*/true);
  AddRow('I', after_, sequence + 1, /*is_existing_row=*/true);
}

// A row with NULL in its key matches no other row.
bool FileRowEncoder::HasNonNullKey() const {
  return !table_.key.empty() &&
         std::ranges::none_of(table_.key, [&](size_t column) { return after_[column].null(); });
}

// `is_existing_row`: an earlier version of the row may have columns that have since been dropped.
void FileRowEncoder::AddRow(char operation, std::span<const Cell> cells, int64_t sequence,
                            bool is_existing_row) {
  if (chunks_.empty() || chunks_.back().rows->bytes() >= chunk_bytes_)
    chunks_.push_back(writer_.MakeChunk());
  RowBuffer& rows = *chunks_.back().rows;
  ++chunks_.back().operations[operation];
  missing_.clear();
  size_t column = 0;
  for (; column < column_mappings_.size(); ++column) {
    const ColumnMapping& column_mapping = column_mappings_[column];
    if (column_mapping.column != nullptr && cells[column_mapping.index].has_bytes()) {
      AddValue(rows, column, cells);
      continue;
    }
    rows.AppendNull(column);
    if (column_mapping.column != nullptr ? cells[column_mapping.index].absent() : is_existing_row)
      (missing_ += table_metadata_.file_schema.columns[column].name) += '\0';
  }
  if (table_metadata_.file_schema.loaded_at) rows.Append(column++, loaded_at_);
  rows.Append(column++, table_metadata_.snapshot);
  if (!writer_.is_change_file()) return;
  rows.Append(column++, Text{{&operation, 1}});
  rows.Append(column++, sequence);
  missing_.empty() ? rows.AppendNull(column) : rows.Append(column, Text{missing_});
}

void FileRowEncoder::AddValue(RowBuffer& rows, size_t column, std::span<const Cell> cells) {
  const ColumnMapping& column_mapping = column_mappings_[column];
  const Column& source = *column_mapping.column;
  const Field& field = table_metadata_.file_schema.columns[column];
  const auto get_location = [&] {
    return ErrorLocation{table_.name.ToString(), FormatRowKey(table_, cells), source.name};
  };
  // Initialized in place: copying a Value that was just written causes a store-forwarding stall.
  const Value value = [&] {
    try {
      return source.codec->Decode(cells[column_mapping.index].bytes(), source.type, decoded_);
    } catch (const Error& error) {
      throw error.WithLocation(get_location());
    }
  }();
  if (const auto* text = std::get_if<Text>(&value);
      column_mapping.checks_text && text != nullptr && !IsUtf8(text->text)) {
    throw Error(ErrorKind::kRow,
                {.message = "the text is not UTF-8",
                 .location = get_location(),
                 .hint = "correct it at the source, or copy the table as bytes with --raw-text"});
  }
  try {
    if (!column_mapping.converts) return rows.Append(column, value);
    rows.Append(column, Convert(value, source.type, field.type, converted_));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kRow) throw;
    std::string text;
    AppendText(text, value, source.type.kind);
    throw Error(
        ErrorKind::kRow,
        {.message = fmt::format("the value '{}' does not fit the lake's type {} exactly",
                                TruncateUtf8(text, 60), field.FormatStorageType()),
         .location = get_location(),
         .hint = column_mapping.converts
                     ? "correct it at the source, or reject the row with --on-error skip-row"
                     : fmt::format("reload the table with --format {}, which holds any "
                                   "value, or reject the row with --on-error skip-row",
                                   QuoteForShell(table_.name.ToString() + "=json"))});
  }
}

}  // namespace tailrace::lake
