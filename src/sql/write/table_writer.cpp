#include "sql/write/table_writer.h"

#include <algorithm>
#include <ranges>

namespace tailrace::sql {
namespace {

// The minimum run lengths for which an ordered write switches to a bulk load or a staged delete.
constexpr size_t kMinBulkInsertRun = 256;
constexpr size_t kMinStagedDeleteRun = 8;

bool IsInsert(const Change* change) { return change->operation == Operation::kInsert; }

bool HasKeyUpdates(const TableSchema& schema, ChangeSpan changes) {
  ChangeDecoder decoder(schema);
  return std::ranges::any_of(changes, [&](const Change* change) {
    decoder.Read(*change);
    return decoder.ChangesKey();
  });
}

}  // namespace

void TableWriter::Write(ChangeSpan changes, const TableWriteContext& write_context) {
  if (write_context.options.mode == WriteMode::kLoad)
    return set_writer_.InsertDirectly(changes, write_context);
  const ApplyStrategy strategy = binding_.plan.strategy.value;
  const std::vector<ChangeSpan> parts =
      SplitAtTruncates(changes, binding_.soft_deletes() || strategy == ApplyStrategy::kOrdered);
  for (size_t part = 0; part < parts.size(); ++part) {
    if (part > 0)
      sender_.statement_batch.Add({BuildTruncateSql(write_context.metadata_values), name_});
    if (strategy == ApplyStrategy::kOrdered) {
      WriteInOrder(parts[part], write_context);
    } else if (strategy == ApplyStrategy::kGrouped &&
               (!MustReinsert(write_context) || RequiresSourceOrder(parts[part], write_context))) {
      for (const ChangeSpan run : SplitIntoUniformRuns(binding_.schema(), parts[part])) {
        WriteRun(run, write_context);
        WriteDeletes(write_context);
      }
    } else if (!parts[part].empty()) {
      WriteRun(parts[part], write_context);
    }
  }
}

void TableWriter::WriteRun(ChangeSpan changes, const TableWriteContext& write_context) {
  write_context.context.ThrowIfStopped();
  if (!MayHaveForwardReferences() && InsertsDirectly(changes, write_context)) {
    set_writer_.InsertDirectly(changes, write_context);
  } else if (RequiresSourceOrder(changes, write_context)) {
    AddStatements(changes, write_context);
  } else if (CanApplyVersioned(changes, write_context)) {
    set_writer_.ApplyVersions(changes, write_context);
  } else {
    WriteCollapsed(changes, write_context);
  }
}

void TableWriter::WriteCollapsed(ChangeSpan changes, const TableWriteContext& write_context) {
  const bool referenced = binding_.plan.foreign_key_group.referenced;
  CollapsedChanges collapsed = [&] {
    const ScopedTimer timer(write_context.stats.collapse_seconds);
    return Collapse(binding_.schema(), changes);
  }();
  if (referenced) MergeDeleteInsertPairs(collapsed);
  write_context.stats.upserts += collapsed.upserts;
  std::vector<const NetChange*> rows;
  rows.reserve(collapsed.rows.size());
  for (const NetChange& row : collapsed.rows) {
    if (referenced && !row.latest) {
      deferred_deletes_.push_back({.origin = row.origin});
    } else {
      rows.push_back(&row);
    }
  }
  const ApplyStrategy strategy = binding_.plan.strategy.value;
  const bool merges = (strategy == ApplyStrategy::kMerge || strategy == ApplyStrategy::kGrouped) &&
                      !MustReinsert(write_context);
  set_writer_.ApplyCollapsed(rows, merges, RequiresIdempotentWrite(write_context), write_context);
}

void TableWriter::WriteDeletes(const TableWriteContext& write_context) {
  const std::vector<NetChange> deletes = std::exchange(deferred_deletes_, {});
  const auto rows = MapToVector(deletes, [](const NetChange& row) { return &row; });
  set_writer_.ApplyCollapsed(rows, /*merges=*/true, /*idempotent=*/false, write_context);
}

void TableWriter::WriteInOrder(ChangeSpan changes, const TableWriteContext& write_context) {
  if (MustReinsert(write_context) && !RequiresSourceOrder(changes, write_context) &&
      binding_.plan.triggers.value != TriggerHandling::kFire &&
      (!binding_.keyless() || binding_.target_only_columns.empty())) {
    return WriteCollapsed(changes, write_context);
  }
  const auto has_same_operation = [](const Change* left, const Change* right) {
    return left->operation == right->operation;
  };
  for (const ChangeSpan run : std::views::chunk_by(changes, has_same_operation)) {
    if (PrefersSetBasedWrite(run, write_context)) {
      WriteRun(run, write_context);
    } else {
      AddStatements(run, write_context);
    }
  }
}

// `run` is a sequence of ordered changes with the same operation.
bool TableWriter::PrefersSetBasedWrite(ChangeSpan run,
                                       const TableWriteContext& write_context) const {
  const TablePlan& plan = binding_.plan;
  const bool keyless = binding_.keyless();
  if (run[0]->operation == Operation::kDelete) {
    // Each row-by-row DELETE would scan the table. However, without a row address a set-based
    // delete removes all duplicates and reinserts some, which triggers would see.
    const bool visible_to_triggers = plan.triggers.value == TriggerHandling::kFire &&
                                     sender_.dialect.features().row_address.empty();
    return keyless && !visible_to_triggers && !plan.foreign_key_group.referenced &&
           !plan.foreign_key_group.key_updated_by_cascade && run.size() >= kMinStagedDeleteRun;
  }
  if (!InsertsDirectly(run, write_context)) return false;
  if (MayHaveForwardReferences()) return run.size() > 1;
  return run.size() >= kMinBulkInsertRun &&
         std::max(plan.load, write_context.options.max_send_mode) < SendMode::kBatch;
}

// Returns true if a new row may precede a row that it references, so that both need one statement.
bool TableWriter::MayHaveForwardReferences() const {
  return binding_.plan.foreign_key_group.referenced &&
         binding_.plan.foreign_key_group.cycle_size > 0;
}

void TableWriter::AddStatements(ChangeSpan changes, const TableWriteContext& write_context) {
  if (binding_.keyless() && !sender_.capabilities.supports_single_row_dml) {
    for (const ChangeSpan run : SplitIntoUniformRuns(binding_.schema(), changes)) {
      WriteCollapsed(run, write_context);
      WriteDeletes(write_context);
    }
    return;
  }
  const ScopedTimer timer(write_context.stats.apply_seconds);
  const SendMode mode =
      write_context.SelectSendMode(std::max(binding_.plan.send.value, SendMode::kBatch));
  const size_t statements_per_round_trip =
      GetStatementsPerRoundTrip(mode, binding_.plan.batch_size.value);
  const bool idempotent = RequiresIdempotentWrite(write_context);
  sender_.statement_batch.AddPlannerHint(sender_.dialect.GetJoinHint(JoinMethod::kByKey, ""),
                                         name_);
  for (const Change* change : changes) {
    write_context.context.ThrowIfStopped();
    row_writer_.AddChange(*change, write_context, idempotent);
    sender_.statement_batch.FlushIfFull(statements_per_round_trip);
  }
}

bool TableWriter::UsesStaging(ChangeSpan changes, const TableWriteContext& write_context) const {
  if (write_context.options.mode == WriteMode::kLoad)
    return MatchesRows(binding_.mapping.load_mode);
  return binding_.plan.strategy.value != ApplyStrategy::kOrdered &&
         !InsertsDirectly(changes, write_context);
}

bool TableWriter::RequiresSourceOrder(ChangeSpan changes,
                                      const TableWriteContext& write_context) const {
  const ForeignKeyGroupInfo& links = binding_.plan.foreign_key_group;
  if (write_context.avoids_staging && !MustReinsert(write_context) && !MayHaveForwardReferences())
    return true;
  if (links.referenced && RequiresIdempotentWrite(write_context)) return true;
  return (links.referenced || links.key_updated_by_cascade) &&
         HasKeyUpdates(binding_.schema(), changes);
}

std::string TableWriter::BuildTruncateSql(MetadataValueGenerator& metadata_values) const {
  if (!binding_.soft_deletes()) return "DELETE FROM " + binding_.target.own_rows;
  const SqlFragments fragments(binding_, sender_.dialect);
  const auto format_value = [&](MetadataColumn metadata_column, size_t /*column*/) {
    return sender_.dialect.FormatConstant(
        metadata_values.GetValue(metadata_column, /*soft_deleted=*/true).bytes(),
        GetMetadataColumnDefinition(metadata_column).type.kind);
  };
  return fragments.BuildUpdate(fragments.BuildMetadataAssignments(format_value)) + " WHERE " +
         fragments.MatchLive();
}

void TableWriter::Reset() {
  set_writer_.Reset();
  row_writer_.Reset();
  deferred_deletes_.clear();
}

bool TableWriter::RequiresIdempotentWrite(const TableWriteContext& write_context) const {
  // Without a unique index to reject a duplicate, a wrong optimistic write would go undetected.
  return write_context.options.mode == WriteMode::kIdempotent ||
         (!binding_.keyless() &&
          (!binding_.traits.key_enforced ||
           std::ranges::any_of(binding_.columns, &TargetColumn::has_alternate_formats)));
}

// Delete and reinsert lets rows swap unique values and set GENERATED ALWAYS columns.
bool TableWriter::MustReinsert(const TableWriteContext& write_context) const {
  return RequiresIdempotentWrite(write_context) &&
         (binding_.traits.other_unique_keys || binding_.traits.always_identity);
}

bool TableWriter::InsertsDirectly(ChangeSpan changes,
                                  const TableWriteContext& write_context) const {
  const bool may_conflict =
      !binding_.keyless() && (RequiresIdempotentWrite(write_context) || binding_.soft_deletes());
  return !may_conflict && std::ranges::all_of(changes, IsInsert);
}

// Falls back to `staged` for changes that versions cannot express: an update logged before full row
// images were enabled, or a key update that must move target-only columns.
bool TableWriter::CanApplyVersioned(ChangeSpan changes,
                                    const TableWriteContext& write_context) const {
  if (!IsVersioned(binding_.plan.strategy.value)) return false;
  // Without a key the inserts run first, which a unique index may reject.
  if (binding_.keyless()) return !RequiresIdempotentWrite(write_context);
  return !HasPartialRows(binding_.schema(), changes) &&
         (binding_.target_only_columns.empty() || !HasKeyUpdates(binding_.schema(), changes));
}

}  // namespace tailrace::sql
