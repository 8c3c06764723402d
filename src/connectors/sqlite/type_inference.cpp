#include "connectors/sqlite/type_inference.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/sqlite/codec.h"
#include "connectors/sqlite/types.h"

namespace tailrace::sqlite {
namespace {

// Tracks the candidate types that hold all of a column's values so far.
class TypeInferenceState {
 public:
  explicit TypeInferenceState(const Type& declared) : declared_(declared) {
    Type intended = ApplyDeclaredPrecision(declared);
    if (intended.scale == 9 && intended.kind != TypeKind::kDecimal)
      intended.scale = 6;  // The precision of most targets.
    // A column with no declared type, or an unrecognized one, may contain only numbers.
    const bool is_unrecognized =
        intended.kind == TypeKind::kText && GetAffinity(declared.native) != Affinity::kText;
    if (intended.kind != TypeKind::kText && intended.kind != TypeKind::kBytes)
      types_ = {intended, declared};
    if (intended.kind == TypeKind::kBytes) types_ = {intended};
    if (intended.kind == TypeKind::kText && !is_unrecognized) types_ = {intended};
    declared_candidate_count_ = types_.size();
    types_.insert(types_.end(), {{.kind = TypeKind::kInteger, .size = 64},
                                 {.kind = TypeKind::kFloat, .size = 64},
                                 {.kind = TypeKind::kDecimal},
                                 {.kind = TypeKind::kBytes},
                                 {.kind = TypeKind::kText}});
    is_viable_.assign(types_.size(), true);
  }

  void Add(const Value& stored) {
    storage_class_mask_ |= 1U << stored.index();
    const auto* text = std::get_if<Text>(&stored);
    const auto* blob = std::get_if<Bytes>(&stored);
    has_binary_data_ = has_binary_data_ || (text != nullptr && !IsUtf8(text->text)) ||
                       (blob != nullptr && (!IsUtf8(blob->bytes) || blob->bytes.contains('\0')));
    const bool is_number = text == nullptr && blob == nullptr;
    bool as_declared = false;
    for (size_t index = 0; index < types_.size(); ++index) {
      const Type& type = types_[index];
      if (!is_viable_[index] || type.kind == TypeKind::kText) continue;
      if (type.kind == TypeKind::kBytes) {
        is_viable_[index] = std::holds_alternative<Bytes>(stored);
      } else if (index < declared_candidate_count_) {
        // Each declared candidate is a superset of the previous one.
        is_viable_[index] = as_declared = as_declared || AsType(stored, type, scratch_);
      } else {
        // Text remains text unless the column's declared type says otherwise.
        is_viable_[index] =
            is_number && (type.kind == TypeKind::kDecimal || AsType(stored, type, scratch_));
      }
    }
  }

  [[nodiscard]] Type GetBestType() const {
    Type best = types_[std::ranges::find(is_viable_, true) - is_viable_.begin()];
    if (storage_class_mask_ == 0 && declared_candidate_count_ == 0) best = declared_;
    if (has_binary_data_) best = {.kind = TypeKind::kBytes};
    best.engine = kEngine;
    best.portable = true;
    best.native = declared_.native;
    return best;
  }

  // Returns true if values that are distinct in SQLite could be equal in the inferred type.
  [[nodiscard]] bool MayCollide() const {
    if (!std::has_single_bit(storage_class_mask_)) return storage_class_mask_ != 0;
    const TypeKind kind = GetBestType().kind;
    return kind == TypeKind::kTimestamp || kind == TypeKind::kTimestampTz ||
           kind == TypeKind::kTime;
  }

 private:
  Type declared_;
  std::vector<Type> types_;              // In order of preference.
  size_t declared_candidate_count_ = 0;  // The leading types_ that the declaration suggests.
  std::vector<uint8_t> is_viable_;
  unsigned storage_class_mask_ = 0;
  bool has_binary_data_ = false;
  std::string scratch_;
};

}  // namespace

void InferTypesFromRows(Database& database, const std::string& select, TableSchema& table) {
  auto columns = MapToVector(table.columns,
                             [](const Column& column) { return TypeInferenceState(column.type); });
  // NOT NULL columns that contain NULL, which SQLite allows only in a primary key.
  std::vector<size_t> null_key_columns;
  const PreparedStatement rows = database.Prepare(select);
  std::string cell;
  for (table.estimated_rows = 0; database.Step(rows.get()); ++table.estimated_rows) {
    for (size_t index = 0; index < columns.size(); ++index) {
      cell.clear();
      if (AppendCell(cell, rows.get(), static_cast<int>(index))) {
        columns[index].Add(DecodeStoredValue(cell));
      } else if (!std::exchange(table.columns[index].nullable, true)) {
        null_key_columns.push_back(index);
      }
    }
  }
  for (size_t index = 0; index < columns.size(); ++index)
    table.columns[index].type = columns[index].GetBestType();
  if (!table.has_unenforced_key() &&
      std::ranges::find_first_of(table.key, null_key_columns) != table.key.end())
    table.key.clear();
  if (std::ranges::find_first_of(table.primary_key, null_key_columns) != table.primary_key.end())
    table.primary_key.clear();
  if (!table.has_unenforced_key() &&
      std::ranges::any_of(table.key, [&](size_t index) { return columns[index].MayCollide(); })) {
    table.unenforced_key_reason = "its key, although SQLite may hold one value in several forms";
  }
}

}  // namespace tailrace::sqlite
