#include "sql/write/row_by_row_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "model/change/row_image.h"

namespace tailrace::sql {
namespace {

bool IsCascadeTarget(const TableBinding& binding) {
  return binding.plan.foreign_key_group.group != 0 &&
         std::ranges::any_of(binding.traits.foreign_keys, [&](const ForeignKey& key) {
           return key.child == binding.mapping.target && (key.acts_on_delete || key.acts_on_update);
         });
}

}  // namespace

RowByRowWriter::RowByRowWriter(const TableBinding& binding, const Dialect& dialect,
                               StatementBatch& statement_batch)
    : binding_(binding),
      dialect_(dialect),
      statement_batch_(statement_batch),
      is_cascade_target_(IsCascadeTarget(binding)),
      values_(binding.columns.size()) {}

void RowByRowWriter::AddChange(const Change& change, const TableWriteContext& write_context,
                               bool idempotent) {
  change_ = &change;
  write_context_ = &write_context;
  idempotent_ = idempotent;
  statement_ = {};
  emitted_.clear();
  decoder_.Read(change);
  if (change.after) {
    std::ranges::copy(decoder_.after(), values_.begin());
    write_context.metadata_values.FillValues(
        binding_.metadata_columns, std::span(values_).last(binding_.metadata_columns.size()),
        /*soft_deleted=*/false);
    binding_.CheckNulls(values_);
  }
  if (change.before && binding_.keyless()) binding_.CheckComparable(decoder_.before());
  if (change.operation == Operation::kInsert) {
    AddInsert();
  } else if (change.operation == Operation::kDelete) {
    AddDelete();
  } else if (binding_.keyless()) {
    AddKeylessUpdate();
  } else {
    AddUpdate();
  }
  FinishChange();
}

void RowByRowWriter::AddInsert() {
  binding_.CheckInsert(values_);
  const bool keyed = !binding_.keyless();
  if (idempotent_ || binding_.soft_deletes()) ResetZeros();
  const bool with_key = binding_.traits.caseless_key;
  if (keyed && idempotent_)
    EmitStatement(RowEffect::kUpsert, BuildUpdate(values_, with_key) + " AND " + sql_.MatchLive());
  if (keyed && binding_.soft_deletes()) {
    EmitStatement(RowEffect::kApplied, BuildUpdate(values_, with_key, /*reset_target_only=*/true) +
                                           " AND " + sql_.MatchSoftDeleted());
  }
  InsertRow(/*unless_present=*/!emitted_.empty(), RowEffect::kApplied);
}

void RowByRowWriter::AddUpdate() {
  const bool repairs = idempotent_ && !decoder_.IsPartial();
  const bool updates_key = decoder_.ChangesKey();
  if (updates_key && idempotent_ && !links_.key_updated_by_cascade) DeleteConflictingRow();
  if (updates_key) binding_.soft_deletes() ? AddSoftDeletingKeyUpdate() : AddKeyUpdate();
  if (!updates_key) ResetZeros();
  if (!updates_key || repairs || links_.key_updated_by_cascade)
    EmitStatement(RowEffect::kApplied, BuildUpdate(values_, /*with_key=*/updates_key));
  if (repairs) InsertRow(/*unless_present=*/true, RowEffect::kRestored);
}

// See SqlFragments::BuildZeroReset().
void RowByRowWriter::ResetZeros() {
  bool has_zero = false;
  const std::vector<size_t> columns = sql_.ListSignedZeroColumns();
  for (const size_t column : columns) {
    if (!values_[column].has_bytes()) continue;
    std::string scratch;
    const Column& source = binding_.schema().columns[column];
    std::string text;
    AppendText(text, source.codec->Decode(values_[column].bytes(), source.type, scratch),
               source.type.kind);
    has_zero = has_zero || ToNumber<double>(text) == 0.0;
  }
  if (!has_zero) return;
  const auto items = MapToVector(columns, [&](size_t column) {
    const Cell cell = values_[column].absent() ? Cell() : values_[column];
    return sql_.BindTypedValue(column, cell, statement_) + " AS " + sql_.quoted_name(column);
  });
  EmitStatement(RowEffect::kNone,
                sql_.BuildZeroReset("(SELECT " + Join(items) + ")", BuildRowMatch(values_)));
}

void RowByRowWriter::AddKeylessUpdate() {
  EmitStatement(RowEffect::kApplied,
                LimitToOneRow(BuildUpdate(decoder_.before(), /*with_key=*/false)));
  if (is_cascade_target_)
    EmitStatement(RowEffect::kApplied,
                  fmt::format("SELECT 1 FROM {} t WHERE {}", rows_, BuildRowMatch(values_)));
  if (!idempotent_) return;
  // Duplicates may exist, so only the row count shows whether this row was present.
  RunEmitted();
  if (applied_) return;
  if (binding_.traits.has_immutable_columns)
    throw MakeGeneratedAlwaysError(binding_, FormatRowKey(binding_.schema(), values_));
  InsertRow(/*unless_present=*/false, RowEffect::kRestored);
}

void RowByRowWriter::AddKeyUpdate() {
  for (const size_t column : binding_.schema().key) {
    const Cell old = decoder_.before()[column];
    if (binding_.columns[column].always_identity &&
        (old.null() || old.bytes() != values_[column].bytes())) {
      throw MakeGeneratedAlwaysError(binding_, FormatRowKey(binding_.schema(), values_));
    }
  }
  std::string sql = BuildUpdate(decoder_.before(), /*with_key=*/true);
  // If a cascade has already moved the row, any row at the old key is a different row.
  if (links_.key_updated_by_cascade) sql += " AND NOT " + BuildRowExists(values_);
  EmitStatement(RowEffect::kApplied, std::move(sql));
}

void RowByRowWriter::AddSoftDeletingKeyUpdate() {
  if (links_.referenced) {
    RestoreSoftDeletedRow();
  } else {
    EmitStatement(RowEffect::kNone,
                  dialect_.BuildDelete({rows_, "t"},
                                       BuildRowMatch(values_) + " AND " + sql_.MatchSoftDeleted()));
  }
  std::vector<std::string> selected;
  for (size_t column = 0; column < values_.size(); ++column) {
    if (binding_.columns[column].generated) continue;
    selected.push_back(values_[column].absent() ? "t." + sql_.quoted_name(column)
                                                : BindValue(column, values_[column]));
  }
  for (const TargetColumn& column : binding_.target_only_columns)
    selected.push_back("t." + dialect_.Quote(column.name));
  std::string sql = fmt::format("{} SELECT {} FROM {} t WHERE {}",
                                sql_.BuildInsertPrefix(binding_.table, /*with_target_only=*/true),
                                Join(selected), rows_, BuildRowMatch(decoder_.before()));
  EmitStatement(RowEffect::kApplied, std::move(sql) + " AND NOT " + BuildRowExists(values_));
  SoftDeleteOldRow(RowEffect::kNone);
}

// Updates in place, since other rows may still reference the soft-deleted row.
void RowByRowWriter::RestoreSoftDeletedRow() {
  std::vector<std::string> assignments;
  for (size_t index = 0; index < values_.size(); ++index) {
    if (binding_.columns[index].generated || binding_.columns[index].always_identity) continue;
    const std::string& name = sql_.quoted_name(index);
    assignments.push_back(
        name + " = " + (values_[index].absent() ? "o." + name : BindValue(index, values_[index])));
  }
  assignments.append_range(sql_.BuildTargetOnlyAssignments("o"));
  const std::string old =
      fmt::format("(SELECT * FROM {} t WHERE {})", rows_, BuildRowMatch(decoder_.before()));
  const std::string condition = sql_.MatchSoftDeleted() + " AND " + BuildUpdatableRowMatch(values_);
  EmitStatement(RowEffect::kApplied,
                dialect_.BuildUpdateFrom({rows_, "t"}, assignments, {old, "o"}, condition));
}

void RowByRowWriter::AddDelete() {
  if (binding_.soft_deletes()) return SoftDeleteOldRow(RowEffect::kApplied);
  for (const ForeignKey& key : binding_.cascades) {
    if (!write_context_->options.guard_cascades) break;
    EmitStatement(RowEffect::kDependent,
                  sql_.BuildDependentRowQuery(key, BuildRowMatch(decoder_.before())));
  }
  std::string sql =
      dialect_.features().aliases_deleted_table
          ? dialect_.BuildDelete({rows_, "t"}, BuildRowMatch(decoder_.before()))
          : fmt::format("DELETE FROM {} WHERE {}", rows_, BuildRowMatch(decoder_.before(), rows_));
  EmitStatement(RowEffect::kApplied, LimitToOneRow(std::move(sql)));
}

void RowByRowWriter::InsertRow(bool unless_present, RowEffect effect) {
  if (unless_present && !dialect_.features().selects_parameters) {
    if (IsPresent()) return;
    unless_present = false;
  }
  std::vector<std::string> values;
  for (size_t column = 0; column < values_.size(); ++column) {
    if (!binding_.columns[column].generated) values.push_back(BindValue(column, values_[column]));
  }
  EmitStatement(effect, unless_present ? fmt::format("{} SELECT {} WHERE NOT {}", insert_into_,
                                                     Join(values), BuildRowExists(values_))
                                       : fmt::format("{} VALUES ({})", insert_into_, Join(values)));
}

bool RowByRowWriter::IsPresent() {
  bool present = false;
  EmitStatement(RowEffect::kNone,
                fmt::format("SELECT 1 FROM {} t WHERE {}", rows_, BuildRowMatch(values_)));
  emitted_.back().on_count = [&present](int64_t rows) { present = rows > 0; };
  RunEmitted();
  return present;
}

std::string RowByRowWriter::BuildUpdate(Cells cells, bool with_key, bool reset_target_only) {
  std::vector<std::string> assignments;
  const auto assign = [&](bool key) {
    for (size_t index = 0; index < values_.size(); ++index) {
      const TargetColumn& column = binding_.columns[index];
      if (binding_.IsKeyColumn(index) != key || values_[index].absent() || column.generated ||
          column.always_identity)
        continue;
      assignments.push_back(sql_.quoted_name(index) + " = " + BindValue(index, values_[index]));
    }
  };
  assign(/*key=*/false);
  if (with_key || assignments.empty()) assign(/*key=*/true);
  if (reset_target_only) assignments.append_range(sql_.BuildDefaultAssignments());
  const std::string condition = BuildUpdatableRowMatch(cells);
  return assignments.empty() ? fmt::format("SELECT 1 FROM {} t WHERE {}", rows_, condition)
                             : sql_.BuildUpdate(std::move(assignments)) + " WHERE " + condition;
}

// A GENERATED ALWAYS column cannot be updated, so it must already have its new value.
std::string RowByRowWriter::BuildUpdatableRowMatch(Cells cells) {
  std::string conditions;
  for (size_t index = 0; index < values_.size(); ++index) {
    if (!binding_.columns[index].always_identity || binding_.IsKeyColumn(index) ||
        values_[index].absent())
      continue;
    conditions += fmt::format("t.{} = {} AND ", sql_.quoted_name(index),
                              sql_.BindTypedValue(index, values_[index], statement_));
  }
  return conditions + BuildRowMatch(cells);
}

// Skipped for a referenced table, where the delete could cascade; the existing row is then a
// conflict.
void RowByRowWriter::DeleteConflictingRow() {
  if (links_.referenced) return;
  std::string sql =
      dialect_.BuildDelete({rows_, "t"}, sql_.MatchLive() + " AND " + BuildRowMatch(values_));
  sql += " AND NOT (" + BuildRowMatch(decoder_.before()) + ")";
  sql += " AND " + BuildRowExists(decoder_.before());
  EmitStatement(RowEffect::kKeyConflict, std::move(sql));
}

void RowByRowWriter::SoftDeleteOldRow(RowEffect effect) {
  const auto bind_value = [&](MetadataColumn metadata_column, size_t column) {
    return BindValue(
        column, write_context_->metadata_values.GetValue(metadata_column, /*soft_deleted=*/true));
  };
  std::string sql = sql_.BuildUpdate(sql_.BuildMetadataAssignments(bind_value));
  sql += " WHERE " + BuildRowMatch(decoder_.before());
  EmitStatement(effect, LimitToOneRow(std::move(sql)));
}

std::string RowByRowWriter::BuildRowMatch(Cells cells, const std::string& row) {
  const auto bind_value = [&](size_t column) {
    return sql_.BindTypedValue(column, cells[column], statement_);
  };
  const auto compare = [&](size_t column) {
    return sql_.BuildEquality(column, sql_.QualifyColumn(row, column), bind_value(column));
  };
  if (!binding_.keyless()) return Join(MapToVector(binding_.schema().key, compare), " AND ");
  const auto actual = sql_.MakeFullRowComparison(row);
  const auto expected = sql_.MakeFullRowComparison(bind_value);
  if (dialect_.features().row_address.empty())
    return sql_.MatchLive(row) + " AND " + actual.BuildEquality(expected);
  const std::string address = Join(dialect_.GetRowAddressColumns());
  return fmt::format(
      "({}) IN ({})", address,
      dialect_.LimitRows(fmt::format("SELECT {} FROM {} t WHERE {} AND {}", address, rows_,
                                     sql_.MatchLive(), actual.BuildEquality(expected)),
                         1));
}

std::string RowByRowWriter::LimitToOneRow(std::string sql) const {
  if (!binding_.keyless() || !dialect_.features().row_address.empty()) return sql;
  return sql.starts_with("SELECT") ? dialect_.LimitRows(sql, 1) : dialect_.LimitToOneRow(sql);
}

std::string RowByRowWriter::BuildRowExists(Cells cells) {
  const std::string select =
      fmt::format("SELECT 1 AS one FROM {} t WHERE {}", rows_, BuildRowMatch(cells));
  if (dialect_.features().reads_changed_table) return "EXISTS (" + select + ")";
  return fmt::format("EXISTS (SELECT 1 FROM ({}) d)", dialect_.LimitRows(select, 1));
}

void RowByRowWriter::RunEmitted() {
  for (Statement& statement : std::exchange(emitted_, {}))
    statement_batch_.Add(std::move(statement));
  statement_batch_.Flush();
}

void RowByRowWriter::EmitStatement(RowEffect effect, std::string sql) {
  statement_.sql = std::move(sql);
  statement_.table = name_;
  statement_.on_count = [this, effect, &stats = write_context_->stats](int64_t rows) {
    if (rows == 0 || effect == RowEffect::kNone) return;
    if (effect == RowEffect::kDependent) throw MakeStillReferencedError(binding_);
    if (effect == RowEffect::kUpsert || effect == RowEffect::kKeyConflict) ++stats.upserts;
    if (effect == RowEffect::kRestored) ++stats.restored;
    if (effect != RowEffect::kKeyConflict) applied_ = true;
  };
  emitted_.push_back(std::exchange(statement_, {}));
}

void RowByRowWriter::FinishChange() {
  if (emitted_.empty()) return CheckOutcome(*change_, write_context_->stats, idempotent_);
  std::function<void(int64_t)>& last = emitted_.back().on_count;
  last = [this, count = std::move(last), change = change_, &stats = write_context_->stats,
          idempotent = idempotent_](int64_t rows) {
    count(rows);
    CheckOutcome(*change, stats, idempotent);
  };
  for (Statement& statement : emitted_) statement_batch_.Add(std::move(statement));
}

void RowByRowWriter::CheckOutcome(const Change& change, WriteStats& stats, bool idempotent) {
  const bool deletes = change.operation == Operation::kDelete;
  if (std::exchange(applied_, false) || (deletes && is_cascade_target_)) {
    ++stats.written;
  } else if (deletes) {
    ++stats.discarded;
  } else if (idempotent) {
    std::string key = FormatRowKey(binding_.schema(), change);
    throw binding_.traits.has_immutable_columns ? MakeGeneratedAlwaysError(binding_, std::move(key))
                                                : MakeMissingRowError(binding_, std::move(key));
  } else {
    throw MakeConflictError(binding_,
                            fmt::format("an {} did not find the target row that the source changed",
                                        GetName(change.operation)));
  }
}

}  // namespace tailrace::sql
