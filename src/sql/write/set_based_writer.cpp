#include "sql/write/set_based_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>

#include "common/strings.h"
#include "model/change/row_key.h"

namespace tailrace::sql {
namespace {

// Nothing vacuums a temporary table, but reclaiming its space costs more than a small cycle.
constexpr size_t kReclaimAfterBytes = size_t{2} << 20;
constexpr size_t kReclaimAfterRescanning = size_t{8} << 20;
constexpr size_t kBytesPerStagedRow = 64;

// Rows in key order are scattered across their batch's memory.
void PrefetchRows(std::span<const NetChange* const> rows, size_t index) {
  constexpr size_t kPrefetchDistance = 8;
  if (index + kPrefetchDistance >= rows.size()) return;
  rows[index + kPrefetchDistance]->origin.Prefetch();
  rows[index + kPrefetchDistance]->latest.Prefetch();
}

}  // namespace

bool LoadsInOneStatement(const TableBinding& binding, const TableWriteContext& write_context) {
  return binding.GetMaxLoadRows() == 0 && !binding.checks_each_row &&
         std::max(binding.plan.load, write_context.options.max_send_mode) == SendMode::kBulk;
}

void SetBasedWriter::InsertDirectly(ChangeSpan inserts, const TableWriteContext& write_context) {
  const auto unpack = [&](size_t row, std::span<Cell> cells) {
    inserts[row]->after.Unpack(cells);
    return false;
  };
  Insert(inserts.size(), unpack, write_context);
}

void SetBasedWriter::ApplyCollapsed(NetChanges rows, bool merges, bool idempotent,
                                    const TableWriteContext& write_context) {
  const bool keyless = binding_.keyless();
  const bool stages_inserts = !keyless && (idempotent || binding_.soft_deletes());
  std::vector<Cell> cells(binding_.schema().columns.size());
  std::vector<const NetChange*> inserts;
  std::vector<const NetChange*> replacements;
  const bool replaces = merges && !idempotent && LoaderCanUpdate(write_context);
  const auto is_full_row_update = [&](const NetChange& row) {
    if (!row.origin || !row.latest || row.key_changed) return false;
    row.UnpackLatest(cells);
    return std::ranges::none_of(cells, &Cell::absent);
  };
  StagedRows staged(binding_.columns.size());
  staged.merges = merges;
  for (size_t index = 0; const NetChange* row : rows) {
    PrefetchRows(rows, index++);
    if (!row->origin && !stages_inserts) {
      inserts.push_back(row);
    } else if (replaces && is_full_row_update(*row)) {
      replacements.push_back(row);
    } else {
      AddStagedRow(*row, cells, staged);
    }
  }
  // An update may refer to a new row.
  if (binding_.plan.foreign_key_group.referenced && !inserts.empty()) {
    if (keyless || binding_.plan.foreign_key_group.cycle_size == 0 ||
        LoadsInOneStatement(binding_, write_context)) {
      Insert(inserts, write_context);
    } else {
      StagedRows staged_inserts(binding_.columns.size());
      for (const NetChange* row : inserts) AddStagedRow(*row, cells, staged_inserts);
      StageAndApply(staged_inserts, BuildKeyedStatements(staging_, staged_inserts), write_context);
    }
    inserts.clear();
  }
  if (!staged.rows.empty()) {
    StageAndApply(staged,
                  keyless ? BuildKeylessStatements(staging_, staged)
                          : BuildKeyedStatements(staging_, staged, idempotent,
                                                 write_context.options.guard_cascades),
                  write_context);
  }
  Insert(replacements, write_context, /*replaces=*/true);
  Insert(inserts, write_context);
}

// The bulk loader's REPLACE is usable only if it is indistinguishable from an UPDATE.
bool SetBasedWriter::LoaderCanUpdate(const TableWriteContext& write_context) const {
  const TableTraits& traits = binding_.traits;
  return sender_.capabilities.bulk_replaces &&
         std::max(binding_.plan.load, write_context.options.max_send_mode) == SendMode::kBulk &&
         traits.key_enforced && !traits.key_conflates_values && !traits.other_unique_keys &&
         !traits.has_target_only_columns && !traits.triggers &&
         binding_.plan.foreign_key_group.group == 0 && !binding_.soft_deletes();
}

void SetBasedWriter::ApplyVersions(ChangeSpan changes, const TableWriteContext& write_context) {
  const bool keyless = binding_.keyless();
  ChangeDecoder decoder(binding_.schema());
  std::deque<NetChange> rows;
  std::vector<const NetChange*> inserts;
  StagedRows staged(binding_.columns.size());
  int64_t version = keyless ? 0 : write_context.metadata_values.ReserveVersions(changes.size());
  const auto stage = [&](const NetChange& row) {
    staged.rows.push_back(&rows.emplace_back(row));
    staged.versions.push_back(version);
    staged.deletes += row.latest ? 0 : 1;
  };
  for (const Change* change : changes) {
    decoder.Read(*change);
    if (change->after) binding_.CheckNulls(decoder.after());
    if (keyless) {
      if (change->before) stage({.origin = change->before});
      if (change->after || binding_.soft_deletes()) {
        inserts.push_back(
            &rows.emplace_back(NetChange{.latest = change->after ? change->after : change->before,
                                         .soft_deleted = !change->after}));
      }
    } else if (change->operation == Operation::kUpdate && !decoder.ChangesKey()) {
      stage({.origin = change->after, .latest = change->after});
    } else {
      if (change->before) stage({.origin = change->before, .soft_deleted = true});
      if (change->after) stage({.latest = change->after});
    }
    ++version;
  }
  Insert(inserts, write_context);
  if (staged.rows.empty()) return;
  StageAndApply(
      staged,
      keyless ? BuildKeylessStatements(staging_, staged) : BuildVersionedStatements(staging_),
      write_context);
}

void SetBasedWriter::PurgeSoftDeletedDuplicates(ChangeSpan inserts,
                                                const TableWriteContext& write_context) {
  std::deque<NetChange> rows;
  StagedRows staged(binding_.columns.size());
  for (const Change* change : inserts)
    staged.rows.push_back(&rows.emplace_back(NetChange{.origin = change->after}));
  StageAndApply(staged, BuildKeylessStatements(staging_, staged, /*soft_deleted=*/true),
                write_context);
  write_context.stats.written -= std::ssize(inserts);
}

int64_t SetBasedWriter::StageRows(ChangeSpan inserts, const TableWriteContext& write_context) {
  const TableSchema& schema = binding_.schema();
  const LoadMode load_mode = binding_.mapping.load_mode;
  std::vector<const Change*> distinct;
  if (MatchesRows(load_mode) && schema.has_unenforced_key()) {
    // Gives the same result as applying the rows one at a time.
    distinct = DeduplicateByKey(
        schema, inserts, /*last=*/load_mode != LoadMode::kInsert && load_mode != LoadMode::kDelete);
    const int64_t duplicates = std::ssize(inserts) - std::ssize(distinct);
    write_context.stats += {.discarded = duplicates, .upserts = duplicates};
    inserts = distinct;
  }
  // A row that will be discarded need not satisfy the table's NOT NULL constraints.
  const bool may_be_discarded = load_mode == LoadMode::kInsert || load_mode == LoadMode::kUpdate;
  std::vector<Cell> cells(schema.columns.size());
  std::deque<NetChange> rows;
  StagedRows staged(binding_.columns.size());
  for (const Change* change : inserts) {
    staged.rows.push_back(&rows.emplace_back(NetChange{.latest = change->after}));
    change->after.Unpack(cells);
    if (MatchesRows(load_mode) && schema.key.empty()) binding_.CheckComparable(cells);
    if (load_mode != LoadMode::kDelete) binding_.CheckNulls(cells, may_be_discarded);
  }
  if (!inserts.empty()) LoadStagingTable(staged, write_context);
  return std::ssize(inserts);
}

LoadModePlan SetBasedWriter::BeginApplyStaged(int64_t rows) {
  const std::vector<ApplyStatement> matching = BuildMatchStatements(staging_);
  WriteStats unused;
  matched_rows_ = 0;
  for (const ApplyStatement& step : matching) RunStatement(step, unused);
  sender_.statement_batch.Flush();
  LoadModePlan plan = PlanLoadMode(staging_, rows, matched_rows_);
  for (const ApplyStatement& step : plan.before) RunStatement(step, plan.stats);
  sender_.statement_batch.Flush();
  return plan;
}

void SetBasedWriter::FinishApplyStaged(LoadModePlan& plan, bool may_roll_back) {
  for (const ApplyStatement& step : plan.after) RunStatement(step, plan.stats);
  rescanned_bytes_ += dead_bytes_;
  EmptyStaging(!may_roll_back || sender_.dialect.features().transactional_ddl);
}

void SetBasedWriter::Insert(NetChanges rows, const TableWriteContext& write_context,
                            bool replaces) {
  const auto unpack = [&](size_t row, std::span<Cell> cells) {
    PrefetchRows(rows, row);
    rows[row]->UnpackLatest(cells);
    return rows[row]->soft_deleted;
  };
  Insert(rows.size(), unpack, write_context, replaces);
}

void SetBasedWriter::Insert(size_t rows, const std::function<bool(size_t, std::span<Cell>)>& unpack,
                            const TableWriteContext& write_context, bool replaces) {
  if (rows == 0) return;
  const ScopedTimer timer(write_context.stats.load_seconds);
  BulkLoadRequest load{.table = binding_.table,
                       .rows = rows,
                       .into_new_table = write_context.into_new_table,
                       .sets_identity = binding_.traits.always_identity};
  if (replaces) {
    load.on_replaced = [&](size_t sent, size_t replaced) {
      CheckRowCount({.check = RowCountCheck::kMustMatch, .rows = static_cast<int64_t>(sent)},
                    static_cast<int64_t>(replaced), write_context.stats);
    };
  }
  std::vector<size_t> written;
  for (size_t column = 0; column < binding_.columns.size(); ++column) {
    if (binding_.columns[column].generated) continue;
    written.push_back(column);
    load.columns.push_back(binding_.load_columns[column]);
  }
  std::vector<Cell> all_cells(binding_.columns.size());
  const std::span<Cell> values = std::span(all_cells).first(binding_.schema().columns.size());
  const bool versioned = IsVersioned(binding_.plan.strategy.value);
  const int64_t first_version = versioned ? write_context.metadata_values.ReserveVersions(rows) : 0;
  load.format_key = [&](size_t row) {
    unpack(row, values);
    return FormatRowKey(binding_.schema(), values);
  };
  load.read_row = [&](size_t row, std::span<Cell> cells) {
    const bool soft_deleted = unpack(row, values);
    binding_.CheckInsert(values);
    if (!binding_.metadata_columns.empty()) {
      write_context.metadata_values.FillValues(
          binding_.metadata_columns, std::span(all_cells).subspan(values.size()), soft_deleted,
          versioned ? first_version + static_cast<int64_t>(row) : 0);
    }
    for (size_t column = 0; column < cells.size(); ++column)
      cells[column] = all_cells[written[column]];
  };
  sender_.Send(load, write_context.SelectSendMode(binding_.plan.load), binding_.GetMaxLoadRows());
  write_context.stats.written += static_cast<int64_t>(rows);
  if (write_context.options.mode == WriteMode::kLoad)
    write_context.stats.inserted += static_cast<int64_t>(rows);
}

void SetBasedWriter::AddStagedRow(const NetChange& row, std::span<Cell> cells,
                                  StagedRows& staged) const {
  staged.rows.push_back(&row);
  if (!row.latest) {
    ++staged.deletes;
    return;
  }
  row.UnpackLatest(cells);
  if (!row.origin) {
    binding_.CheckInsert(cells);
    ++staged.inserts;
    return;
  }
  binding_.CheckNulls(cells);
  bool partial = false;
  for (size_t column = 0; column < cells.size(); ++column) {
    if (cells[column].absent()) staged.absent[column] = partial = true;
  }
  if (staged.merges && !row.key_changed) {
    ++staged.in_place;
  } else {
    ++staged.reinserts;
    staged.partial_reinserts += partial ? 1 : 0;
  }
}

void SetBasedWriter::LoadStagingTable(const StagedRows& staged,
                                      const TableWriteContext& write_context) {
  const ScopedTimer timer(write_context.stats.load_seconds);
  if (!std::exchange(staging_exists_, true)) AddStatement(staging_.BuildCreateTable());
  BulkLoadRequest load = staging_.MakeLoadRequest(staged, write_context.metadata_values);
  load.read_row = [&, read = std::move(load.read_row)](size_t row, std::span<Cell> cells) {
    PrefetchRows(staged.rows, row);
    read(row, cells);
    dead_bytes_ += Row::GetPackedSize(cells) + kBytesPerStagedRow;
  };
  sender_.Send(load, write_context.SelectSendMode(binding_.plan.load), binding_.GetMaxLoadRows());
}

void SetBasedWriter::StageAndApply(const StagedRows& staged,
                                   const std::vector<ApplyStatement>& steps,
                                   const TableWriteContext& write_context) {
  rescanned_bytes_ += dead_bytes_;
  LoadStagingTable(staged, write_context);
  const ScopedTimer timer(write_context.stats.apply_seconds);
  write_context.stats.written += std::ssize(staged.rows);
  for (const ApplyStatement& step : steps) RunStatement(step, write_context.stats);
  EmptyStaging();
}

void SetBasedWriter::EmptyStaging(bool may_reclaim) {
  if (!may_reclaim ||
      (dead_bytes_ < kReclaimAfterBytes && rescanned_bytes_ < kReclaimAfterRescanning)) {
    AddStatement({"DELETE FROM " + staging_.table()});
  } else {
    AddStatement({sender_.dialect.BuildReclaimTemporaryTable(staging_.table())});
    dead_bytes_ = rescanned_bytes_ = 0;
    Reset();
  }
  sender_.statement_batch.Flush();
}

void SetBasedWriter::RunStatement(const ApplyStatement& step, WriteStats& stats) {
  using enum RowCountCheck;
  StatementBatch& statement_batch = sender_.statement_batch;
  if (step.create_table) return AddStatement(*step.create_table);
  if (step.check == kPlannerHint) return statement_batch.AddPlannerHint(step.sql, name_);
  constexpr std::array kQueries{kDependents, kIdentityChanged, kUnrepairable, kMatched, kDrift};
  if (!std::ranges::contains(kQueries, step.check)) {
    const auto on_count = [this, &step, &stats](int64_t rows) { CheckRowCount(step, rows, stats); };
    return statement_batch.Add({step.sql, name_, on_count});
  }
  const TextRows found = statement_batch.Flush().Query(step.sql);
  if (found.empty()) return;
  if (step.check == kDependents) throw MakeStillReferencedError(binding_);
  if (step.check == kIdentityChanged) throw MakeGeneratedAlwaysError(binding_, "");
  if (step.check == kUnrepairable)
    throw MakeMissingRowError(binding_, FormatKeyValues(binding_.schema(), found[0]));
  const std::vector<int64_t> counts = MapToVector(found[0], ParseIntegerOrZero);
  if (step.check == kMatched) {
    matched_rows_ = counts[0];
  } else {
    stats += {
        .written = -counts[2], .discarded = counts[2], .upserts = counts[0], .restored = counts[1]};
  }
}

void SetBasedWriter::CheckRowCount(const ApplyStatement& step, int64_t rows, WriteStats& stats) {
  if (step.check == RowCountCheck::kMustMatch && rows != step.rows) {
    throw MakeConflictError(binding_, fmt::format("{} found {}", FormatCount(step.rows, "change"),
                                                  FormatCount(rows, "row")));
  }
  if (step.check == RowCountCheck::kMatchesDeleted) matched_rows_ = rows;
  if (step.check == RowCountCheck::kMissing) stats.restored += rows;
  if (step.check == RowCountCheck::kKeyConflict) stats.upserts += rows;
  if (step.check == RowCountCheck::kDiscarded || step.check == RowCountCheck::kShouldMatch) {
    const int64_t discarded = step.check == RowCountCheck::kDiscarded ? rows : step.rows - rows;
    stats.discarded += discarded;
    stats.written -= discarded;
  }
}

void SetBasedWriter::AddStatement(Statement statement) {
  statement.table = name_;
  sender_.statement_batch.Add(std::move(statement));
}

}  // namespace tailrace::sql
