#include "sql/write/batch_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "engine/batch/cascade_segments.h"
#include "engine/connector_support/common_errors.h"
#include "sql/dml/sql_fragments.h"
#include "sql/write/cascade_writer.h"
#include "sql/write/deferred_constraints.h"

namespace tailrace::sql {
namespace {

void WithTableLocation(const TableWriter& writer, const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    throw error.WithLocation({.table = writer.binding().GetSourceName()});
  }
}

// Returns the table's foreign key group if its changes must be ordered among other tables', else 0.
int GetOrderingGroup(const TableWriter& writer) {
  const TablePlan& plan = writer.binding().plan;
  return plan.foreign_keys.value == ForeignKeyHandling::kDeferred ? 0
                                                                  : plan.foreign_key_group.group;
}

// Throws if a row takes the key that another row vacated: after one statement cascades such a
// chain, the rows in the change log cannot be distinguished.
void CheckNoChainedKeyUpdates(const TableSchema& schema, ChangeSpan run) {
  ChangeDecoder decoder(schema);
  std::set<std::string, std::less<>> vacated;
  for (const Change* change : run) {
    decoder.Read(*change);
    if (!decoder.ChangesKey()) continue;
    if (vacated.contains(decoder.GetNewKey())) {
      throw Error(ErrorKind::kTable,
                  {.message = "chained key updates cannot be applied: ON UPDATE CASCADE reaches a "
                              "target table without a key",
                   .hint = "connect as a user with the privilege to disable foreign keys; or " +
                           MakeReloadHint(schema.name),
                   .code = ErrorCode::kReloadNeeded});
    }
    vacated.emplace(decoder.GetOldKey());
  }
}

bool IsTruncate(const Change* change) { return change->operation == Operation::kTruncate; }

}  // namespace

void BatchWriter::ScheduleTruncate(const TargetTable& table, const TableSchema& source) {
  DisableTriggers(table, source.name.ToString());
  pending_.truncates.push_back({table, source.id, source.name.ToString()});
}

// SET UNLOGGED and SET LOGGED share one transaction, so no failure can leave the table unlogged.
void BatchWriter::SetUnlogged(const TargetTable& table, const std::string& name) {
  if (pending_.set_logged_statements.emplace(table.name, Statement{table.set_logged_sql, name})
          .second)
    statement_batch_.AddDdl(table.set_unlogged_sql, name);
}

std::vector<WriteStats> BatchWriter::Write(std::span<const TableMapping> mappings,
                                           const Batch& batch, const WriteOptions& options) {
  has_written_rows_ = has_written_rows_ || !batch.changes.empty();
  RunPendingTruncates();
  std::set<size_t> used;
  for (size_t last = SIZE_MAX; const Change& change : batch.changes) {
    if (change.table != last) used.insert(last = change.table);
  }
  BindWriters(mappings, used);

  const auto changes = GroupChangesByTarget(mappings, batch);
  std::vector<WriteStats> stats(mappings.size());
  MetadataValueGenerator metadata_values(options);
  std::map<TableName, TableChanges> changes_by_table;
  std::vector<TableChanges*> by_mapping(mappings.size());
  for (const size_t mapping_index : used) {
    const TableName& target = mappings[mapping_index].target;
    const TableWriteContext write_context{options, metadata_values, stats[mapping_index], context_,
                                          created_.contains(target) && !has_savepoint_};
    const TableChanges table{writers_.at(target), write_context, changes.at(target)};
    by_mapping[mapping_index] = &changes_by_table.try_emplace(target, table).first->second;
  }
  ReserveLocks(changes_by_table);

  const DialectFeatures& features = session_.dialect().features();
  const bool enforces_constraints = !session_.capabilities().pauses_constraints;
  if (enforces_constraints) statement_batch_.Add({features.defer_constraints});
  std::map<int, std::vector<TableChanges*>> groups;
  for (auto& [name, table] : changes_by_table) {
    const int group = GetOrderingGroup(table.writer);
    DisableTriggers(table.binding.target, table.binding.GetSourceName());
    // A reload after soft-deleting all rows must not leave duplicates of them.
    if (batch.from_snapshot && options.mode != WriteMode::kLoad && table.binding.keyless()) {
      WithTableLocation(table.writer, [&] {
        table.writer.set_writer().PurgeSoftDeletedDuplicates(table.changes, table.write_context);
      });
    }
    if (options.mode == WriteMode::kLoad) {
      WithTableLocation(table.writer, [&] { WriteCopy(table, batch.complete); });
    } else if (group != 0) {
      groups[group].push_back(&table);
    } else {
      WithTableLocation(table.writer, [&] {
        table.writer.Write(table.changes, table.write_context);
        const ScopedTimer timer(table.write_context.stats.apply_seconds);
        statement_batch_.Flush();
      });
    }
  }
  for (const auto& [group, members] : groups) WriteForeignKeyGroup(members, batch, by_mapping);
  const bool check_now =
      options.mode == WriteMode::kLoad ? !options.defers_constraints : batch.complete;
  if (enforces_constraints && check_now)
    statement_batch_.Add(
        {features.check_constraints,
         changes_by_table.size() == 1 ? mappings[*used.begin()].schema->name.ToString() : ""});
  statement_batch_.Flush();
  return stats;
}

ComparableValues BatchWriter::GetComparableValues(std::span<const TableMapping> mappings,
                                                  size_t mapping_index,
                                                  const CascadeRule::ColumnPair& part) {
  BindWriters(mappings, {mapping_index});
  const TableBinding& binding = writers_.at(mappings[mapping_index].target).binding();
  return FindComparableValues(
      binding.load_columns[mappings[mapping_index].schema->GetColumnIndex(part.column)], part,
      session_.dialect());
}

bool BatchWriter::HasNonAsciiValues(std::span<const TableMapping> mappings, size_t mapping_index,
                                    const std::string& column) {
  BindWriters(mappings, {mapping_index});
  const TableBinding& binding = writers_.at(mappings[mapping_index].target).binding();
  const SqlFragments fragments(binding, session_.dialect());
  const std::string test = session_.dialect().FormatNonAsciiTest(
      fragments.QualifyColumn("t", mappings[mapping_index].schema->GetColumnIndex(column)));
  statement_batch_.Flush();
  return test.empty() ||
         session_.HasRows(fmt::format("{} t WHERE {} AND {}", binding.target.own_rows, test,
                                      fragments.MatchLive()));
}

std::vector<WriteStats> BatchWriter::ApplyCascades(std::span<const TableMapping> mappings,
                                                   std::span<const CascadeEvent> cascades,
                                                   const WriteOptions& options) {
  has_written_rows_ = true;
  const std::set<size_t> reachable = FindReachedTables(mappings, cascades);
  BindWriters(mappings, reachable);
  std::vector<WriteStats> stats(mappings.size());
  std::map<size_t, CascadeTable> tables;
  for (const size_t mapping_index : reachable) {
    const TableBinding& binding = writers_.at(mappings[mapping_index].target).binding();
    DisableTriggers(binding.target, binding.GetSourceName());
    tables.try_emplace(mapping_index, binding, *mappings[mapping_index].schema,
                       stats[mapping_index], SqlFragments(binding, session_.dialect()));
  }
  PromoteRowErrorsToTable(
      [&] { WriteCascades(cascades, tables, session_.dialect(), statement_batch_, options); });
  return stats;
}

void BatchWriter::BindWriters(std::span<const TableMapping> mappings,
                              const std::set<size_t>& used) {
  std::vector<TableMapping> unbound;
  std::vector<TargetTable> tables;
  std::set<TableName> seen;
  const auto describe = [&](const TableMapping& mapping) {
    if (!seen.insert(mapping.target).second) return true;
    statement_batch_.Flush();
    std::optional<TargetTable> table = session_.Describe(mapping.target);
    if (!table) return false;
    NormalizeForeignKeyNames(*table, mappings, session_);
    unbound.push_back(mapping);
    tables.push_back(std::move(*table));
    return true;
  };
  for (const size_t index : used) {
    const TableMapping& mapping = mappings[index];
    const auto existing = writers_.find(mapping.target);
    if (existing != writers_.end() &&
        IsBindingReusable(existing->second.binding().mapping, mapping))
      continue;
    if (pending_.staged_row_counts.contains(mapping.target))
      PromoteRowErrorsToTable([&] { ApplyStagedRows(); });
    if (!describe(mapping)) throw MakeMissingTableError(mapping);
  }
  if (!session_.capabilities().pauses_constraints &&
      !std::ranges::all_of(tables, &std::vector<ForeignKey>::empty, &TargetTable::foreign_keys)) {
    std::ranges::for_each(mappings, describe);
  }
  for (TableBinding& binding : BindTables(unbound, tables, session_)) {
    const TableName target = binding.mapping.target;
    // The existing writer owns the staged rows.
    if (pending_.staged_row_counts.contains(target)) continue;
    writers_.erase(target);
    Diagnostics diagnostics = binding.schema_mismatches;
    Append(diagnostics, binding.plan.diagnostics);
    if (diagnostics.empty()) {
      statement_batch_.Add({binding.target.refresh_statistics, binding.GetSourceName()});
      writers_.try_emplace(
          target, std::move(binding),
          RowSender{statement_batch_, session_.dialect(), session_.capabilities()});
    } else if (std::ranges::any_of(
                   used, [&](size_t index) { return mappings[index].target == target; })) {
      throw Error(ErrorKind::kTable, diagnostics).WithLocation({.table = binding.GetSourceName()});
    }
  }
}

// The tables with the most changes gain the most from staging, so they reserve locks first.
void BatchWriter::ReserveLocks(std::map<TableName, TableChanges>& changes_by_table) {
  if (!lock_budget_) return;
  std::vector<TableChanges*> staged;
  for (auto& [name, table] : changes_by_table) {
    lock_budget_->AddTable(name);
    if (table.writer.UsesStaging(table.changes, table.write_context)) staged.push_back(&table);
  }
  std::ranges::stable_sort(staged, std::greater(),
                           [](const TableChanges* table) { return table->changes.size(); });
  for (TableChanges* table : staged) {
    const TableName& name = table->binding.mapping.target;
    if (table->write_context.options.mode == WriteMode::kLoad) {
      lock_budget_->ReserveStaging(name);
    } else {
      table->write_context.avoids_staging = !lock_budget_->TryReserveStaging(name);
    }
  }
}

// Drops the session's staging tables if the LockBudget requires it.
void BatchWriter::Begin() {
  has_written_rows_ = false;
  if (!lock_budget_) return;
  lock_budget_->EndTransaction();
  if (!lock_budget_->IsSessionFull()) return;
  session_.Query(session_.dialect().features().drop_temporary_tables);
  for (auto& [name, writer] : writers_) writer.Reset();
  lock_budget_->ResetSession();
}

void BatchWriter::DisableTriggers(const TargetTable& table, const std::string& name) {
  if (table.disable_triggers.empty() ||
      !pending_.enable_triggers.emplace(table.name, table.enable_triggers).second)
    return;
  for (const std::string& sql : table.disable_triggers) statement_batch_.Add({sql, name});
}

void BatchWriter::WriteCopy(TableChanges& table, bool complete) {
  const TableBinding& binding = table.binding;
  const ForeignKeyGroupInfo& links = binding.plan.foreign_key_group;
  const TableMapping& mapping = binding.mapping;
  const TableName& target = mapping.target;
  std::map<TableName, int64_t>& staged_row_counts = pending_.staged_row_counts;
  if (!staged_row_counts.empty() && !staged_row_counts.contains(target) &&
      (links.cycle_size == 0 ||
       writers_.at(staged_row_counts.begin()->first).binding().plan.foreign_key_group.rank !=
           links.rank))
    PromoteRowErrorsToTable([&] { ApplyStagedRows(); });
  const bool needs_all_rows = NeedsSingleWrite(mapping, links);
  const bool has_all_rows =
      links.cycle_size <= 1 && complete && !staged_row_counts.contains(target);
  // In a table created by this transaction, a row could only match another row of the same source
  // table.
  const bool is_new_table = created_.contains(target) && InsertsRows(mapping.load_mode) &&
                            !mapping.merged_schema && !mapping.schema->has_unenforced_key();
  if (is_new_table ||
      (!MatchesRows(mapping.load_mode) &&
       (!needs_all_rows || (has_all_rows && LoadsInOneStatement(binding, table.write_context)))))
    return table.writer.Write(table.changes, table.write_context);
  const int64_t rows = table.writer.set_writer().StageRows(table.changes, table.write_context);
  staged_row_counts[target] += rows;
  if (!needs_all_rows || has_all_rows) ApplyStagedRows();
}

void BatchWriter::WriteForeignKeyGroup(std::vector<TableChanges*> group, const Batch& batch,
                                       std::span<TableChanges* const> by_mapping) {
  const int id = GetOrderingGroup(group[0]->writer);
  // A cascade may reach any table of the group.
  for (const auto& [name, writer] : writers_) {
    if (GetOrderingGroup(writer) == id)
      DisableTriggers(writer.binding().target, writer.binding().GetSourceName());
  }
  const auto needs_order = [](const TableChanges* table) {
    return table->binding.plan.foreign_keys.value == ForeignKeyHandling::kSourceOrder ||
           std::ranges::any_of(table->changes, IsTruncate) ||
           table->writer.RequiresSourceOrder(table->changes, table->write_context);
  };
  if (std::ranges::any_of(group, needs_order)) return WriteInSourceOrder(id, batch, by_mapping);
  std::ranges::stable_sort(group, {}, [](const TableChanges* table) {
    return table->binding.plan.foreign_key_group.rank;
  });
  for (TableChanges* table : group)
    WithTableLocation(table->writer,
                      [&] { table->writer.Write(table->changes, table->write_context); });
  for (TableChanges* table : std::views::reverse(group))
    WithTableLocation(table->writer, [&] { table->writer.WriteDeletes(table->write_context); });
}

void BatchWriter::WriteInSourceOrder(int group, const Batch& batch,
                                     std::span<TableChanges* const> by_mapping) {
  std::vector<const Change*> changes;
  for (const Change& change : batch.changes) {
    if (GetOrderingGroup(by_mapping[change.table]->writer) == group) changes.push_back(&change);
  }
  for (auto next = changes.begin(); next != changes.end();) {
    std::vector<Statement> truncates;
    for (; next != changes.end() && IsTruncate(*next); ++next) {
      const TableChanges& table = *by_mapping[(*next)->table];
      truncates.push_back({table.writer.BuildTruncateSql(table.write_context.metadata_values),
                           table.binding.GetSourceName()});
    }
    RunWithDeferredConstraints(truncates, {}, session_, statement_batch_);
    if (next == changes.end()) break;
    TableChanges& table = *by_mapping[(*next)->table];
    const auto end = std::find_if(next, changes.end(), [&](const Change* change) {
      return IsTruncate(change) || by_mapping[change->table] != &table;
    });
    const ChangeSpan run(std::exchange(next, end), end);
    WithTableLocation(table.writer, [&] {
      const TableBinding& binding = table.binding;
      if (binding.cascades_to_keyless_table) CheckNoChainedKeyUpdates(binding.schema(), run);
      // Where source order is only a fallback, the runs are too short for set-based writes. Also,
      // only a row-by-row statement detects that a cascade has already changed a keyless row.
      if (binding.plan.foreign_keys.value != ForeignKeyHandling::kSourceOrder || binding.keyless())
        return table.writer.WriteInOrder(run, table.write_context);
      table.writer.Write(run, table.write_context);
      table.writer.WriteDeletes(table.write_context);
    });
  }
}

void BatchWriter::RunPendingTruncates() {
  ClearTables(std::exchange(pending_.truncates, {}), session_, statement_batch_,
              pending_.deferred_stats);
}

void BatchWriter::ApplyStagedRows() {
  std::vector<std::pair<TableWriter*, LoadModePlan>> load_plans;
  std::vector<Statement> deferred_statements;
  std::vector<const TargetTable*> tables;
  for (const auto& [table, rows] : std::exchange(pending_.staged_row_counts, {})) {
    if (rows == 0) continue;
    TableWriter& writer = writers_.at(table);
    LoadModePlan& plan = load_plans.emplace_back(&writer, LoadModePlan()).second;
    WithTableLocation(writer, [&] { plan = writer.set_writer().BeginApplyStaged(rows); });
    tables.push_back(&writer.binding().target);
    const std::string& sql = plan.deferred_statement;
    if (!sql.empty()) deferred_statements.push_back({sql, writer.binding().GetSourceName()});
  }
  RunWithDeferredConstraints(deferred_statements, tables, session_, statement_batch_);
  for (auto& [writer, plan] : load_plans) {
    const bool may_roll_back = has_savepoint_ && pending_at_savepoint_.staged_row_counts.contains(
                                                     writer->binding().mapping.target);
    WithTableLocation(*writer,
                      [&] { writer->set_writer().FinishApplyStaged(plan, may_roll_back); });
    pending_.deferred_stats[writer->binding().schema().id] += plan.stats;
  }
}

std::map<std::string, WriteStats> BatchWriter::FlushDeferredWrites() {
  RunPendingTruncates();
  if (!pending_.staged_row_counts.empty()) {
    const std::string name =
        writers_.at(pending_.staged_row_counts.begin()->first).binding().GetSourceName();
    PromoteRowErrorsToTable([&] {
      ApplyStagedRows();
      if (!session_.capabilities().pauses_constraints)
        statement_batch_.Add({session_.dialect().features().check_constraints, name});
      statement_batch_.Flush();
    });
  }
  return std::exchange(pending_.deferred_stats, {});
}

bool BatchWriter::SetSavepoint() {
  if (!session_.info().supports_savepoints) return false;
  RunPendingTruncates();
  statement_batch_.Add({has_savepoint_ ? "RELEASE SAVEPOINT _tailrace" : ""});
  statement_batch_.Run({"SAVEPOINT _tailrace"});
  has_savepoint_ = true;
  pending_at_savepoint_ = pending_;
  return true;
}

void BatchWriter::RollbackToSavepoint() {
  statement_batch_.Reset();
  statement_batch_.Run({"ROLLBACK TO SAVEPOINT _tailrace"});
  pending_ = pending_at_savepoint_;
  for (auto& [name, writer] : writers_) writer.Reset();
}

void BatchWriter::Finish() {
  FlushDeferredWrites();
  // A table with pending deferred constraint checks cannot be altered.
  if (!pending_.enable_triggers.empty() || !pending_.set_logged_statements.empty())
    statement_batch_.Add({session_.dialect().features().check_constraints});
  for (const auto& [table, statements] : pending_.enable_triggers) {
    for (const std::string& sql : statements) statement_batch_.Add({sql});
  }
  for (auto& [table, statement] : pending_.set_logged_statements)
    statement_batch_.Add(std::move(statement));
  pending_ = {};
  has_savepoint_ = false;
  created_.clear();
}

void BatchWriter::Abort() {
  for (auto& [name, writer] : writers_) writer.Reset();
  pending_ = {};
  has_savepoint_ = false;
  created_.clear();
}

}  // namespace tailrace::sql
