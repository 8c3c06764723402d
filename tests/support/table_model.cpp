#include "support/table_model.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "common/strings.h"

namespace tailrace::test {
namespace {

// These collide when concatenated: ("1", "11") with ("11", "1"), and ("1", "") with ("", "1").
constexpr auto kTexts = std::to_array<const char*>({"", "1", "11", "it's \\ \t é"});

std::string JoinValues(const std::vector<std::string>& values) { return Join(values, "|"); }

}  // namespace

const char* SeededRandom::NextText() {
  const char* text = kTexts.at(NextBelow(kTexts.size()));
  return *text != 0 || allow_empty_strings_ ? text : " ";
}

std::vector<SchemaPtr> MakeModelSchemas() {
  const Type integer = MakeIntegerType();
  return {MakeKeyedTable(),
          MakeTable("pairs",
                    {{.name = "a"}, {.name = "k2"}, {.name = "n", .type = integer}, {.name = "k1"}},
                    {3, 1}),
          MakeTable("links", {{.name = "k1", .type = integer}, {.name = "k2"}}, {0, 1}),
          MakeKeylessTable()};
}

std::vector<Events> SplitRandomly(const Events& log, SeededRandom& random) {
  std::vector<Events> parts;
  for (std::span<const Event> rest = log; !rest.empty();) {
    const auto part = rest.first(random.OneIn(2) ? rest.size() : 1 + random.NextBelow(rest.size()));
    parts.emplace_back(part.begin(), part.end());
    rest = rest.subspan(part.size());
  }
  return parts;
}

SchemaPtr EnableSoftDeletes(const SchemaPtr& schema) {
  auto modified = std::make_shared<TableSchema>(*schema);
  modified->replication_options = {.soft_deletes = true, .loaded_at = true};
  return modified;
}

TableModel::TableModel(SchemaPtr schema, uint32_t index, SeededRandom& random, bool full_row_images)
    : schema_(std::move(schema)),
      index_(index),
      random_(random),
      full_row_images_(full_row_images) {}

Rows TableModel::GetExpectedRows() const {
  if (!schema_->replication_options.soft_deletes) return rows_;
  Rows copy;
  for (const std::string& row : rows_) copy.insert(row + "|false");
  for (const std::string& row : deleted_rows_) {
    if (IsKeyUnused(Split(row, '|'))) copy.insert(row + "|true");
  }
  return copy;
}

void TableModel::RecordDeletedRow(const std::string& row) {
  std::erase_if(deleted_rows_, [&](const std::string& other) {
    return !schema_->key.empty() && GetRowKey(*schema_, other) == GetRowKey(*schema_, row);
  });
  deleted_rows_.insert(row);
}

void TableModel::ApplyRandomStatement(Events& log) {
  const size_t percentile = random_.NextBelow(100);
  if (percentile < 30 || rows_.empty()) {
    const Values row = GenerateRow();
    if (IsKeyUnused(row)) InsertRow(row, log);
  } else if (percentile < 60) {
    const Values row = PickRandomRow();
    UpdateRow(row, row, log);
  } else if (percentile < 70) {
    DeleteRow(PickRandomRow(), log);
  } else if (percentile < 78) {
    const Values row = PickRandomRow();
    DeleteRow(row, log);
    InsertRow(ReplaceKey(GenerateRow(), row), log);
  } else if (percentile < 99) {
    ShiftKeys(log);
  } else {
    for (const std::string& row : std::exchange(rows_, {})) RecordDeletedRow(row);
    LogEvent(Truncate(), log);
  }
}

// Each row takes the previous row's old key. If the first row then takes the last row's old key,
// the chain is a swap or a rotation.
void TableModel::ShiftKeys(Events& log) {
  const Values unused_row = GenerateRow();
  if (schema_->key.empty() || !IsKeyUnused(unused_row)) return;
  Values vacant = PickRandomRow();
  const Values first = UpdateRow(vacant, unused_row, log);
  for (size_t remaining = random_.NextBelow(4); remaining > 0; --remaining) {
    const Values next = PickRandomRow();
    if (next == first) break;
    UpdateRow(next, vacant, log);
    vacant = next;
  }
  if (random_.OneIn(2)) UpdateRow(first, vacant, log);
}

TableModel::Values TableModel::GenerateRow() {
  Values row;
  for (const Column& column : schema_->columns) {
    if (column.nullable && random_.OneIn(4)) {
      row.emplace_back(kNull);
    } else if (column.type.kind == TypeKind::kInteger) {
      row.push_back(std::to_string(random_.NextBelow(schema_->key.empty() ? 2 : 12)));
    } else {
      row.emplace_back(random_.NextText());
    }
  }
  return row;
}

TableModel::Values TableModel::PickRandomRow() {
  return Split(*std::next(rows_.begin(), static_cast<int>(random_.NextBelow(rows_.size()))), '|');
}

bool TableModel::IsKeyColumn(size_t column) const {
  return std::ranges::count(schema_->key, column) > 0;
}

bool TableModel::IsKeyUnused(const Values& row) const {
  const auto get_key = [&](const std::string& line) { return GetRowKey(*schema_, line); };
  return schema_->key.empty() || std::ranges::count(rows_, get_key(JoinValues(row)), get_key) == 0;
}

TableModel::Values TableModel::ReplaceKey(Values row, const Values& other) const {
  for (const size_t column : schema_->key) row[column] = other[column];
  return row;
}

std::string TableModel::MakeBeforeImage(const Values& row) {
  if (schema_->key.empty() || random_.OneIn(3)) return JoinValues(row);
  return JoinValues(ReplaceKey(Values(row.size(), kAbsent), row));
}

void TableModel::InsertRow(const Values& row, Events& log) {
  rows_.insert(JoinValues(row));
  LogEvent(Insert(JoinValues(row)), log);
}

void TableModel::DeleteRow(const Values& row, Events& log) {
  rows_.erase(rows_.find(JoinValues(row)));
  RecordDeletedRow(JoinValues(row));
  LogEvent(Delete(MakeBeforeImage(row)), log);
}

TableModel::Values TableModel::UpdateRow(const Values& row, const Values& key, Events& log) {
  const bool keyed = !schema_->key.empty();
  const bool has_old_image = !keyed || ReplaceKey(row, key) != row || random_.OneIn(3);
  Values new_row = ReplaceKey(GenerateRow(), key);
  Values image = new_row;
  for (size_t column = 0; column < row.size(); ++column) {
    if (!IsKeyColumn(column) && random_.OneIn(2)) image[column] = new_row[column] = row[column];
    const bool may_be_absent =
        keyed && new_row[column] == row[column] && (has_old_image || !IsKeyColumn(column));
    if (may_be_absent && !full_row_images_ && random_.OneIn(2)) image[column] = kAbsent;
  }
  rows_.erase(rows_.find(JoinValues(row)));
  if (ReplaceKey(row, key) != row) RecordDeletedRow(JoinValues(row));
  rows_.insert(JoinValues(new_row));
  LogEvent(Update(has_old_image ? MakeBeforeImage(row) : "", JoinValues(image)), log);
  return new_row;
}

void TableModel::LogEvent(Event event, Events& log) const {
  event.table = index_;
  log.push_back(std::move(event));
}

}  // namespace tailrace::test
