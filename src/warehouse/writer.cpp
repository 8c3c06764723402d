#include "warehouse/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "common/strings.h"
#include "sql/dml/sql_fragments.h"
#include "sql/write/write_context.h"
#include "warehouse/apply_statements.h"
#include "warehouse/precheck.h"

namespace tailrace::warehouse {
namespace {

using Action = StagedOperation::Action;

// Each run is one statement. `grouped` collapses the changes beyond this limit into the last run.
constexpr size_t kMaxRuns = 8;
constexpr size_t kMaxPrechecksPerQuery = 40;

// Changes that versions cannot express fall back to `merge`.
bool CanApplyVersioned(const sql::TableBinding& binding, ChangeSpan changes) {
  return IsVersioned(binding.plan.strategy.value) && !binding.keyless() &&
         !binding.soft_deletes() && binding.target_only_columns.empty() &&
         !HasPartialRows(binding.schema(), changes);
}

Action GetCopyAction(const TableMapping& mapping) {
  return MatchesRows(mapping.load_mode) ? Action::kMatchRows : Action::kAdd;
}

// Outside a transaction, one statement both clears and loads a table, so that a crash cannot leave
// it empty.
std::vector<ApplyStatement> BuildStatements(const std::vector<StagedOperation>& operations,
                                            const StatementFencing* fencing) {
  std::vector<ApplyStatement> steps;
  for (size_t index = 0; index < operations.size(); ++index) {
    const bool replaces = fencing != nullptr && operations[index].action == Action::kClear &&
                          index + 1 < operations.size() &&
                          operations[index + 1].action == Action::kAdd;
    StagedOperation staged = operations[replaces ? ++index : index];
    if (replaces) staged.action = Action::kReplace;
    AppendApplyStatements(staged, fencing, steps);
  }
  return steps;
}

}  // namespace

void Writer::Begin(bool is_retry) {
  operations_.clear();
  deferred_stats_.clear();
  first_write_ = !is_retry;
  if (!is_retry) missing_keys_.clear();
  std::erase_if(tables_,
                [](const auto& entry) { return entry.second.loader->reached_load_limit(); });
  std::erase_if(loaders_, [&](const std::shared_ptr<StagingLoader>& loader) {
    loader->Reset();
    if (loader.use_count() > 1) return false;
    temporary_tables_.Drop(loader->name());
    return true;
  });
}

Writer::Table& Writer::GetTable(const TableMapping& mapping) {
  const auto existing = tables_.find(mapping.target);
  if (existing != tables_.end()) {
    const TableMapping& bound = existing->second.layout->binding.mapping;
    if (sql::IsBindingReusable(bound, mapping) && bound.strategy == mapping.strategy)
      return existing->second;
  }
  const std::optional<sql::TargetTable> described = warehouse_.Describe(mapping.target);
  if (!described) throw sql::MakeMissingTableError(mapping);
  sql::TableBinding binding =
      std::move(sql::BindTables({&mapping, 1}, {&*described, 1}, warehouse_)[0]);
  Diagnostics diagnostics = binding.schema_mismatches;
  Append(diagnostics, binding.plan.diagnostics);
  Append(diagnostics, described->diagnostics);
  if (!diagnostics.empty()) throw Error(ErrorKind::kTable, diagnostics);
  const auto layout =
      std::make_shared<const StagingLayout>(std::move(binding), warehouse_.dialect());
  loaders_.push_back(std::make_shared<StagingLoader>(
      warehouse_, StagingTable{temporary_tables_.AllocateName(mapping.target), layout->fields},
      mapping.batch_size));
  return tables_[mapping.target] = {layout, loaders_.back()};
}

// Consecutive batches of a copy extend one operation.
StagingRowEncoder Writer::BeginOperation(const TableWriteContext& write_context, Action action) {
  const Table& table = GetTable(write_context.mapping);
  std::vector<StagedOperation>& operations = operations_[write_context.mapping.target];
  const bool extends_last = !operations.empty() && operations.back().action == action &&
                            operations.back().layout == table.layout &&
                            !operations.back().precheck_done &&
                            (action == Action::kAdd || action == Action::kMatchRows);
  if (!extends_last) {
    operations.push_back({.action = action,
                          .layout = table.layout,
                          .source = write_context.mapping.schema,
                          .staging = warehouse_.dialect().QuoteTable(table.loader->name()),
                          .first_row = table.loader->row_count(),
                          .end_row = table.loader->row_count(),
                          .columns = std::vector<bool>(table.layout->values.size())});
  }
  return {operations.back(), *table.loader, write_context.metadata_values};
}

void Writer::Clear(const TableMapping& mapping) {
  WriteStats unused;
  sql::MetadataValueGenerator metadata_values({});
  BeginOperation({mapping, unused, metadata_values}, Action::kClear);
}

void Writer::BackfillColumns(const TableMapping& mapping, const TextRowImage& values) {
  WriteStats unused;
  sql::MetadataValueGenerator metadata_values({});
  BeginOperation({mapping, unused, metadata_values}, Action::kSet)
      .AddValues(values, /*soft_deleted=*/false);
}

std::vector<WriteStats> Writer::Write(std::span<const TableMapping> mappings, const Batch& batch,
                                      const WriteOptions& options) {
  std::vector<WriteStats> stats(mappings.size());
  sql::MetadataValueGenerator metadata_values(options);
  required_keys_.clear();
  for (const auto& [target, changes] : GroupChangesByTarget(mappings, batch)) {
    const TableWriteContext write_context{mappings[changes[0]->table], stats[changes[0]->table],
                                          metadata_values};
    const sql::ScopedTimer timer(write_context.stats.load_seconds);
    write_context.stats.modes = {SendMode::kBulk};
    try {
      options.mode == WriteMode::kLoad ? WriteCopy(write_context, changes)
                                       : WriteChanges(write_context, changes, batch.from_snapshot);
      GetTable(write_context.mapping).loader->Spill();
    } catch (const Error& error) {
      throw error.WithLocation({.table = write_context.mapping.schema->name.ToString()});
    }
  }
  // An error can be attributed to a row only now, and the early load is worthwhile only if no other
  // batch follows.
  if (std::exchange(first_write_, false) && batch.complete && !batch.from_snapshot)
    RunPrechecks(/*reports_row_errors=*/true);
  required_keys_.clear();
  return stats;
}

void Writer::WriteCopy(const TableWriteContext& write_context, ChangeSpan inserts) {
  BeginOperation(write_context, GetCopyAction(write_context.mapping)).AddCopied(inserts);
  if (MatchesRows(write_context.mapping.load_mode)) return;
  write_context.stats += {.written = std::ssize(inserts), .inserted = std::ssize(inserts)};
}

void Writer::WriteChanges(const TableWriteContext& write_context, ChangeSpan changes, bool copied) {
  const sql::TableBinding& binding = GetTable(write_context.mapping).layout->binding;
  if (copied && binding.keyless()) {
    write_context.stats.written += std::ssize(changes);
    return BeginOperation(write_context, Action::kChange).AddReloaded(changes);
  }
  bool truncates = false;
  for (ChangeSpan remaining : SplitAtTruncates(changes, /*all=*/binding.soft_deletes())) {
    if (std::exchange(truncates, true)) {
      StagingRowEncoder encoder = BeginOperation(
          write_context, binding.soft_deletes() ? Action::kSoftDelete : Action::kClear);
      if (binding.soft_deletes()) encoder.AddValues({}, /*soft_deleted=*/true);
      operations_[write_context.mapping.target].back().precheck_done = true;
    }
    if (binding.plan.strategy.value == ApplyStrategy::kGrouped && !remaining.empty()) {
      std::vector<ChangeSpan> runs = SplitIntoUniformRuns(binding.schema(), remaining);
      runs.resize(std::min(runs.size(), kMaxRuns) - 1);
      for (const ChangeSpan run : runs) {
        WriteRun(write_context, run);
        remaining = remaining.subspan(run.size());
      }
    }
    if (!remaining.empty()) WriteRun(write_context, remaining);
  }
}

void Writer::WriteRun(const TableWriteContext& write_context, ChangeSpan changes) {
  warehouse_.context().ThrowIfStopped();
  const TableName& target = write_context.mapping.target;
  const sql::TableBinding& binding = GetTable(write_context.mapping).layout->binding;
  if (CanApplyVersioned(binding, changes)) {
    BeginOperation(write_context, Action::kVersions).AddVersions(changes);
    write_context.stats.written += std::ssize(changes);
    return;
  }
  const CollapsedChanges collapsed = Collapse(binding.schema(), changes);
  write_context.stats += {.written = std::ssize(collapsed.rows), .upserts = collapsed.upserts};
  if (collapsed.rows.empty()) return;
  const bool first = !operations_.contains(target);
  auto required_keys = BeginOperation(write_context, Action::kChange)
                           .AddCollapsed(collapsed, first ? missing_keys_[target] : Keys());
  if (first) required_keys_[target] = std::move(required_keys);
}

std::map<std::string, WriteStats> Writer::FlushDeferredWrites() {
  RunPrechecks(/*reports_row_errors=*/false);
  return std::exchange(deferred_stats_, {});
}

// Skips later change operations, which depend on the results of earlier ones that no query can see
// yet.
void Writer::RunPrechecks(bool reports_row_errors) {
  for (const std::shared_ptr<StagingLoader>& loader : loaders_) loader->Flush();
  std::vector<std::pair<const StagedOperation*, bool>> prechecked;
  std::vector<std::string> queries;
  for (auto& [target, operations] : operations_) {
    for (StagedOperation& staged : operations) {
      const bool copies = staged.action == Action::kAdd || staged.action == Action::kMatchRows;
      const bool first = &staged == operations.data();
      const bool cleared = !first && (&staged - 1)->action == Action::kClear;
      if (std::exchange(staged.precheck_done, true) || !(first || copies)) continue;
      staged.validated = first || cleared;
      if (!staged.validated && staged.action == Action::kAdd) continue;
      std::string query = BuildPrecheckSql(staged, prechecked.size(), cleared);
      if (query.empty()) continue;
      queries.push_back(std::move(query));
      prechecked.emplace_back(&staged, cleared);
    }
  }
  for (const auto chunk : std::views::chunk(queries, kMaxPrechecksPerQuery)) {
    for (const auto& row : warehouse_.Query(Join({chunk.begin(), chunk.end()}, " UNION ALL "))) {
      const auto [staged, cleared] = prechecked.at(ToNumber<size_t>(row.at(0)).value());
      if (ReadPrecheckResult(*staged, row, deferred_stats_[staged->source->id]))
        ThrowViolation(*staged, cleared, reports_row_errors);
    }
  }
}

// Records the missing keys, so that the row error bisection finds them without further queries.
void Writer::ThrowViolation(const StagedOperation& staged, bool cleared, bool reports_row_errors) {
  const sql::TableBinding& binding = staged.layout->binding;
  const TableName& target = binding.mapping.target;
  const Cursor next = warehouse_.Select(BuildViolationsSql(staged, cleared, "") +
                                        (reports_row_errors ? "" : " LIMIT 1"));
  std::string key;
  for (TextRow row; next(row);) {
    const auto values = MapToVector(row, [](const auto& value) { return value.value(); });
    key = sql::FormatKeyValues(binding.schema(), std::span(values).subspan(1));
    if (reports_row_errors)
      missing_keys_[target].insert(required_keys_[target].at(ToNumber<int64_t>(values[0]).value()));
  }
  if (reports_row_errors) throw sql::MakeMissingRowError(binding, key);
  throw MakeValidationError(
      {.table = staged.source->name.ToString(), .failure = DescribeViolation(staged)})
      .WithLocation({.key = key});
}

std::vector<TableStatements> Writer::ListTableStatements() const {
  return MapToVector(operations_, [](const auto& entry) {
    return TableStatements{entry.first, std::bind_front(BuildStatements, std::cref(entry.second))};
  });
}

std::vector<std::string> GenerateDryRunSql(const sql::TableBinding& binding, Warehouse& warehouse,
                                           TablePlan& plan) {
  const Dialect& dialect = warehouse.dialect();
  const TableMapping& mapping = binding.mapping;
  const bool changes = mapping.streams_changes;
  StagedOperation staged{.action = GetCopyAction(mapping),
                         .layout = std::make_shared<const StagingLayout>(binding, dialect),
                         .source = mapping.schema,
                         .staging = dialect.QuoteTable({mapping.target.schema, "_tailrace_stage"}),
                         .end_row = 3,
                         .columns = std::vector<bool>(binding.columns.size()),
                         .deletes = changes || mapping.load_mode == LoadMode::kDelete ||
                                    mapping.load_mode == LoadMode::kOverwrite,
                         .has_new_keys = changes,
                         .has_old_keys = changes,
                         .validated = true};
  if (changes) staged.action = CanApplyVersioned(binding, {}) ? Action::kVersions : Action::kChange;
  std::vector<ApplyStatement> steps;
  AppendApplyStatements(staged, /*fencing=*/nullptr, steps);
  std::vector<std::string> sql{"-- load Parquet files into " + staged.staging};
  if (std::string precheck = BuildPrecheckSql(staged, 0, /*cleared=*/false); !precheck.empty())
    sql.push_back(std::move(precheck));
  for (ApplyStatement& step : steps) sql.push_back(std::move(step.sql));

  const Limits& limits = warehouse.limits();
  if (changes) {
    plan.notes.push_back(fmt::format(
        "statements per cycle: {} if it has changed, and {} for the whole pipeline; none while "
        "nothing changes",
        limits.statements_per_load + std::ssize(steps), limits.statements_per_commit + 1));
  }
  if (!warehouse.HasTransactions(mapping.target)) {
    plan.notes.emplace_back(
        "it has no transactions, so a commit is applied as idempotent steps, with one more "
        "statement for each");
  }
  return sql;
}

}  // namespace tailrace::warehouse
