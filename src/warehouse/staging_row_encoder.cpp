#include "warehouse/staging_row_encoder.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "model/change/row_key.h"

namespace tailrace::warehouse {

void StagingRowEncoder::AddCopied(ChangeSpan inserts) {
  const LoadMode load_mode = staged_.action == StagedOperation::Action::kMatchRows
                                 ? binding_.mapping.load_mode
                                 : LoadMode::kAdd;
  for (const Change* change : inserts) {
    change->after.Unpack(values_);
    // For a row that may be discarded, the NOT NULL check is left to the warehouse.
    binding_.CheckNulls(values_, load_mode == LoadMode::kInsert || !InsertsRows(load_mode));
    if (schema_.key.empty() &&
        (load_mode == LoadMode::kOverwrite || load_mode == LoadMode::kDelete))
      AddRow({'D'});
    if (!schema_.key.empty() || load_mode != LoadMode::kDelete) AddRow({'I'});
  }
}

// A key that is vacated and reused gets only the row that reuses it, so one MERGE suffices.
std::map<int64_t, std::string> StagingRowEncoder::AddCollapsed(const CollapsedChanges& collapsed,
                                                               const Keys& missing) {
  std::map<int64_t, std::string> partial;
  if (schema_.key.empty()) {
    AddKeyless(collapsed);
    return partial;
  }
  KeyEncoder keys(schema_);
  absl::flat_hash_set<std::string> vacated;
  absl::flat_hash_set<std::string_view> reused;
  for (const NetChange& row : collapsed.rows) {
    if (!row.origin || (row.latest && !row.key_changed)) continue;
    row.origin.Unpack(origin_);
    vacated.emplace(keys.Encode(origin_));
  }
  for (const NetChange& row : collapsed.rows) {
    if (row.latest && vacated.contains(row.key)) reused.insert(row.key);
  }
  for (const NetChange& row : collapsed.rows) {
    if (row.origin) row.origin.Unpack(origin_);
    const std::string_view old_key = row.origin ? keys.Encode(origin_) : "";
    const bool keeps_key = row.origin && row.latest && old_key == row.key;
    if (row.origin && !keeps_key && !row.is_old_key_tombstone && !reused.contains(old_key))
      AddDelete({.operation = 'D', .has_old_key = !row.latest});
    if (!row.latest) continue;

    row.UnpackLatest(values_);
    row.origin ? binding_.CheckNulls(values_) : binding_.CheckInsert(values_);
    if (!row.soft_deleted && std::ranges::any_of(values_, &Cell::absent)) {
      if (missing.contains(old_key))
        throw sql::MakeMissingRowError(binding_, FormatRowKey(schema_, origin_));
      partial.emplace_hint(partial.end(), loader_.row_count(), old_key);
      staged_.requires_old_rows = true;
    }
    staged_.has_key_updates = staged_.has_key_updates || (row.origin && !keeps_key);
    AddRow({.operation = row.origin ? 'U' : 'I',
            .has_old_key = static_cast<bool>(row.origin),
            .is_new_key = !keeps_key && !reused.contains(row.key),
            .soft_deleted = row.soft_deleted});
  }
  return partial;
}

void StagingRowEncoder::AddKeyless(const CollapsedChanges& collapsed) {
  for (const NetChange& row : collapsed.rows) {
    row.latest ? row.UnpackLatest(values_) : row.origin.Unpack(values_);
    if (row.latest) binding_.CheckInsert(values_);
    AddRow({.operation = row.latest ? 'I' : 'D', .soft_deleted = row.soft_deleted});
  }
}

void StagingRowEncoder::AddReloaded(ChangeSpan inserts) {
  staged_.precheck_done = true;  // A soft-deleted duplicate need not exist.
  for (const Change* change : inserts) {
    change->after.Unpack(values_);
    binding_.CheckInsert(values_);
    AddRow({.operation = 'D', .soft_deleted = true});
    AddRow({'I'});
  }
}

// Only a key's first version determines whether the target should already have the row.
void StagingRowEncoder::AddVersions(ChangeSpan changes) {
  ChangeDecoder decoder(schema_);
  absl::flat_hash_set<std::string> seen;
  int64_t version = metadata_values_.ReserveVersions(changes.size());
  for (const Change* change : changes) {
    decoder.Read(*change);
    const bool in_place = change->operation == Operation::kUpdate && !decoder.ChangesKey();
    if (change->operation != Operation::kInsert)
      std::ranges::copy(decoder.before(), origin_.begin());
    if (change->before && !in_place) {
      AddDelete({.operation = 'D',
                 .has_old_key = seen.emplace(decoder.GetOldKey()).second,
                 .version = version});
    }
    if (change->after) {
      std::ranges::copy(decoder.after(), values_.begin());
      binding_.CheckInsert(values_);
      const bool first = seen.emplace(decoder.GetNewKey()).second;
      AddRow({.operation = in_place ? 'U' : 'I',
              .has_old_key = first && in_place,
              .is_new_key = first && !in_place,
              .version = version});
    }
    ++version;
  }
}

void StagingRowEncoder::AddValues(const TextRowImage& values, bool soft_deleted) {
  for (const auto& [name, value] : values) {
    staged_.columns[schema_.GetColumnIndex(name)] = true;
    if (value) values_[schema_.GetColumnIndex(name)] = Cell::FromBytes(*value);
  }
  AddRow({.operation = 'U', .soft_deleted = soft_deleted});
}

void StagingRowEncoder::AddDelete(const RowFlags& flags) {
  std::ranges::fill(values_, Cell());
  for (const size_t column : schema_.key) values_[column] = origin_[column];
  AddRow(flags);
}

void StagingRowEncoder::AddRow(const RowFlags& flags) {
  metadata_values_.FillValues(binding_.metadata_columns, std::span(cells_).subspan(values_.size()),
                              flags.soft_deleted, flags.version);
  size_t field = 0;
  for (; field < cells_.size(); ++field) AppendField(field, field, cells_[field]);
  for (const size_t column : schema_.key)
    AppendField(field++, column, flags.has_old_key ? origin_[column] : Cell());
  columnar::BatchBuilder& row = loader_.row();
  const auto put_flag = [&](bool flag) {
    flag ? row.Append(field++, Text{"Y"}) : row.AppendNull(field++);
  };
  for (size_t column = 0; column < values_.size(); ++column) {
    if (staged_.layout->flags[column].empty()) continue;
    put_flag(values_[column].absent());
    if (values_[column].absent()) staged_.columns[column] = true;
  }
  row.Append(field++, Text{{&flags.operation, 1}});
  put_flag(flags.is_new_key);
  row.Append(field, loader_.row_count());
  loader_.EndRow();

  staged_.end_row = loader_.row_count();
  staged_.deletes += flags.operation == 'D' ? 1 : 0;
  staged_.has_old_keys = staged_.has_old_keys || flags.has_old_key;
  staged_.has_new_keys = staged_.has_new_keys || flags.is_new_key;
}

void StagingRowEncoder::AppendField(size_t field, size_t column, Cell cell) {
  if (!cell.has_bytes() || binding_.columns[column].generated)
    return loader_.row().AppendNull(field);
  const sql::LoadColumn& load = binding_.load_columns[column];
  try {
    const Value value = load.ConvertCell(cell, buffers_);
    dialect_.CheckValue(value, load.type);
    loader_.row().Append(field, value);
    if (!schema_.key.empty() && column == schema_.key[0]) staged_.range.Add(value, load.type);
  } catch (const Error& error) {
    throw error.WithLocation({.key = FormatRowKey(schema_, values_), .column = load.source->name});
  }
}

}  // namespace tailrace::warehouse
