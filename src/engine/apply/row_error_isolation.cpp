#include "engine/apply/row_error_isolation.h"

#include <algorithm>
#include <ranges>

#include "engine/batch/dependency_groups.h"
#include "model/change/row_image.h"
#include "model/change/row_key.h"

namespace tailrace {
namespace {

// Bisecting a large batch would resend its valid rows many times, so it is first split into chunks.
constexpr size_t kBisectChunkCount = 128;
constexpr size_t kMinBisectChunkSize = 1024;
constexpr size_t kMaxUncollapsedGroupSize = 100;
constexpr size_t kMinProgressDivisor = 20;  // A round must resolve 1 in 20 conflicts.

bool IsTruncate(const Change& change) { return change.operation == Operation::kTruncate; }

SendMode GetFallbackSendMode(SendMode mode, size_t group_count) {
  if (group_count == 1) return SendMode::kSingle;
  return mode < SendMode::kMultiRow ? SendMode::kMultiRow : SendMode::kBatch;
}

// Loaded rows are independent, unless the load mode matches duplicate rows in a table without a
// key.
bool AreChangesIndependent(std::span<const Change> changes, std::span<const TableMapping> mappings,
                           WriteMode mode) {
  if (mode != WriteMode::kLoad || changes.empty()) return mode == WriteMode::kLoad;
  const TableMapping& mapping = mappings[changes[0].table];
  return !mapping.schema->key.empty() || !MatchesRows(mapping.load_mode);
}

// Finds the failing changes in a sequence without truncates.
//
// An invalid value fails in any batch, but a conflict may only mean that another change must be
// applied first or together with it. So conflicts are deferred, and are rejected only when no other
// change succeeds.
class RowErrorBisector {
 public:
  RowErrorBisector(std::span<const Change> changes, std::span<const TableMapping> mappings,
                   SpeculativeWriter& writer, const BisectOptions& options, Arena& arena)
      : changes_(changes),
        mappings_(mappings),
        writer_(writer),
        options_(options),
        arena_(arena),
        groups_(AreChangesIndependent(changes, mappings, options.mode)
                    ? MakeSingletonGroups(changes.size())
                    : FindDependencyGroups(changes, mappings)),
        is_rejected_(changes.size()) {}

  std::vector<RejectedChange> Run(std::optional<Error> initial_error) && {
    std::vector<DependencyGroup>& groups = groups_.list;
    if (!options_.error_cache.empty())
      std::erase_if(groups, [&](DependencyGroup group) { return RejectIfCached(group); });
    if (!initial_error && !groups.empty())
      initial_error = TryWrite(CollectChanges(groups), SendMode::kAuto);
    if (!initial_error) return TakeResult();
    writer_.BeginProbing();
    ProbeChunks(groups, *initial_error);
    if (!writer_.EndProbing()) {
      deferred_groups_ = groups;
      std::erase_if(deferred_groups_,
                    [&](DependencyGroup group) -> bool { return is_rejected_[group[0]]; });
    }
    if (!options_.skips_conflicts()) ResolveConflicts();
    return TakeResult();
  }

 private:
  void ProbeChunks(std::span<const DependencyGroup> groups, const Error& failure) {
    const size_t chunk_size = std::max(kMinBisectChunkSize, groups.size() / kBisectChunkCount);
    if (groups.size() <= chunk_size) return Bisect(groups, SendMode::kAuto, failure);
    for (const auto chunk : groups | std::views::chunk(chunk_size)) Probe(chunk, SendMode::kAuto);
  }

  void ResolveConflicts() {
    resolving_conflicts_ = true;
    // Stops when a round resolves only a small fraction, since too many more rounds would follow.
    for (size_t previous_count = SIZE_MAX;
         !deferred_groups_.empty() &&
         deferred_groups_.size() < previous_count - (previous_count / kMinProgressDivisor);) {
      std::vector<DependencyGroup> groups = std::exchange(deferred_groups_, {});
      std::ranges::sort(groups, {}, [](DependencyGroup group) { return group[0]; });
      previous_count = groups.size();
      Probe(groups, SendMode::kAuto);
      if (deferred_groups_.size() == previous_count) TryInterleaved();
    }
    for (const DependencyGroup group : deferred_groups_)
      RejectGroup(group, conflicts_.at(group[0]));
  }

  // Rows that swap values have interleaved changes, which bisection may have separated.
  void TryInterleaved() {
    const std::vector<DependencyGroup> groups = std::exchange(deferred_groups_, {});
    for (auto first = groups.begin(); first != groups.end();) {
      auto end = first + 1;
      for (uint32_t last = first->back(); end != groups.end() && end->front() < last; ++end)
        last = std::max(last, end->back());
      const std::span<const DependencyGroup> overlapping(std::exchange(first, end), end);
      if (overlapping.size() == 1 || TryWrite(CollectChanges(overlapping), SendMode::kBatch))
        deferred_groups_.append_range(overlapping);
    }
  }

  void Probe(std::span<const DependencyGroup> groups, SendMode max_send_mode) {
    if (const auto failure = TryWrite(CollectChanges(groups), max_send_mode))
      Bisect(groups, max_send_mode, *failure);
  }

  void Bisect(std::span<const DependencyGroup> groups, SendMode max_send_mode,
              const Error& failure) {
    if (failure.conflict() && !resolving_conflicts_) {
      deferred_groups_.append_range(groups);
    } else if (groups.size() == 1 && max_send_mode == SendMode::kSingle) {
      ClassifyFailure(groups[0], failure);
    } else {
      const size_t half = (groups.size() + 1) / 2;
      for (const auto part : {groups.first(half), groups.subspan(half)}) {
        if (part.empty()) continue;
        options_.on_fallback(failure, GetFallbackSendMode(max_send_mode, part.size()));
        Probe(part, GetFallbackSendMode(max_send_mode, part.size()));
      }
    }
  }

  void ClassifyFailure(DependencyGroup group, Error failure) {
    // The failing value may be overwritten by a later change.
    if (std::vector<Change> collapsed = CollapseGroup(group); collapsed.size() < group.size()) {
      const auto retry_error = TryWrite(collapsed, SendMode::kSingle);
      if (!retry_error) {
        collapsed_groups_[group.back()] = std::move(collapsed);
        if (options_.updates_cache) options_.error_cache.emplace(MakeCacheKey(group), std::nullopt);
        return;
      }
      failure = *retry_error;
    }
    if (failure.conflict()) {
      deferred_groups_.push_back(group);
      conflicts_[group[0]] = failure.diagnostics()[0];
    } else {
      RejectGroup(group, failure.diagnostics()[0]);
    }
  }

  void RejectGroup(DependencyGroup group, const Diagnostic& cause) {
    const Change& last = changes_[group.back()];
    const TableSchema& schema = *mappings_[last.table].schema;
    const ErrorLocation location{.table = schema.name.ToString(),
                                 .key = FormatRowKey(schema, last)};
    Diagnostic diagnostic = Error(ErrorKind::kRow, cause).WithLocation(location).diagnostics()[0];
    if (options_.stop_at_first) {
      if (!diagnostic.hint.empty())
        diagnostic.hint += "; or skip such rows with --on-error skip-row";
      throw Error(ErrorKind::kRow, diagnostic);
    }
    if (HasCascadingKeyUpdate(group)) {
      diagnostic.message +=
          "; the row cannot be rejected individually, because a foreign key cascades its key "
          "update";
      throw Error(ErrorKind::kTable, diagnostic);
    }
    if (options_.updates_cache) options_.error_cache[MakeCacheKey(group)] = diagnostic;
    is_rejected_[group[0]] = true;
    // Among tables related by foreign keys, another row's change may depend on any intermediate
    // change.
    if (options_.foreign_key_groups[last.table].group != 0 &&
        group.size() <= kMaxUncollapsedGroupSize) {
      for (const uint32_t index : group)
        rejected_.emplace(index, RejectedChange{changes_[index], diagnostic});
    } else {
      for (const Change& change : CollapseGroup(group))
        rejected_.emplace(group.back(), RejectedChange{change, diagnostic});
    }
  }

  // If applied later, a cascading key update could also move rows that have since come to reference
  // the old key.
  bool HasCascadingKeyUpdate(DependencyGroup group) {
    const uint32_t table = changes_[group[0]].table;
    const TableSchema& schema = *mappings_[table].schema;
    const ForeignKeyGroupInfo& group_info = options_.foreign_key_groups[table];
    if (schema.key.empty() ||
        !(group_info.key_updates_cascade || group_info.key_updated_by_cascade))
      return false;
    ChangeDecoder cells(schema);
    return std::ranges::any_of(CollapseGroup(group), [&](const Change& change) {
      cells.Read(change);
      return cells.ChangesKey();
    });
  }

  std::vector<RejectedChange> TakeResult() {
    return rejected_ | std::views::values | std::views::as_rvalue | std::ranges::to<std::vector>();
  }

  bool RejectIfCached(DependencyGroup group) {
    const auto cached = options_.error_cache.find(MakeCacheKey(group));
    if (cached == options_.error_cache.end()) return false;
    if (const std::optional<Diagnostic>& diagnostic = cached->second) {
      RejectGroup(group, *diagnostic);
    } else {
      collapsed_groups_[group.back()] = CollapseGroup(group);
    }
    return is_rejected_[group[0]];
  }

  std::optional<Error> TryWrite(std::vector<Change> subset, SendMode max_send_mode) {
    if (options_.mode == WriteMode::kOptimistic) {
      auto failure = writer_.TryWriteSubset(subset, WriteMode::kOptimistic, max_send_mode);
      if (!failure || !failure->conflict()) return failure;
    }
    return writer_.TryWriteSubset(
        std::move(subset),
        options_.mode == WriteMode::kLoad ? WriteMode::kLoad : WriteMode::kIdempotent,
        max_send_mode);
  }

  [[nodiscard]] std::vector<Change> CollectChanges(std::span<const DependencyGroup> groups) const {
    std::vector<uint32_t> indexes;
    for (const DependencyGroup group : groups)
      indexes.append_range(collapsed_groups_.contains(group.back()) ? group.last(1) : group);
    std::ranges::sort(indexes);
    std::vector<Change> changes;
    changes.reserve(indexes.size());
    for (const uint32_t index : indexes) {
      if (const auto collapsed = collapsed_groups_.find(index);
          collapsed != collapsed_groups_.end()) {
        changes.append_range(collapsed->second);
      } else {
        changes.push_back(changes_[index]);
      }
    }
    return changes;
  }

  std::vector<Change> CollapseGroup(DependencyGroup group) {
    return CollapseSequentially(CollectChanges({&group, 1}), mappings_,
                                options_.foreign_key_groups[changes_[group[0]].table], arena_);
  }

  [[nodiscard]] std::string MakeCacheKey(DependencyGroup group) const {
    const Change& last = changes_[group.back()];
    const TableSchema& schema = *mappings_[last.table].schema;
    return schema.id + ToJson(MakeTextImage(schema, last.before)) + "/" +
           ToJson(MakeTextImage(schema, last.after));
  }

  std::span<const Change> changes_;
  std::span<const TableMapping> mappings_;
  SpeculativeWriter& writer_;
  const BisectOptions& options_;
  Arena& arena_;
  DependencyGroups groups_;
  std::vector<bool> is_rejected_;  // By a group's first change.
  // Replacement changes, by a group's last change.
  std::map<uint32_t, std::vector<Change>> collapsed_groups_;
  std::vector<DependencyGroup> deferred_groups_;
  std::map<uint32_t, Diagnostic> conflicts_;  // Why a group failed alone, by its first change.
  bool resolving_conflicts_ = false;
  std::multimap<uint32_t, RejectedChange> rejected_;
};

// Takes the changes in `rejected`, to be retried with the next segment. A truncate deletes their
// rows.
std::vector<Change> TakeChangesToRetry(std::vector<RejectedChange>& rejected,
                                       std::span<const Change> truncates,
                                       std::span<const TableMapping> mappings, Arena& arena) {
  std::vector<Change> changes;
  std::map<uint32_t, std::vector<Change>> to_soft_delete;
  for (const RejectedChange& rejected_change : std::exchange(rejected, {})) {
    const uint32_t table = rejected_change.change.table;
    const bool truncated = std::ranges::contains(truncates, table, &Change::table);
    if (truncated && !mappings[table].schema->replication_options.soft_deletes) continue;
    changes.push_back(rejected_change.change);
    if (truncated) to_soft_delete[table].push_back(rejected_change.change);
  }
  for (const auto& [table, table_changes] : to_soft_delete)
    changes.append_range(MakeDeletesForRemainingRows(table_changes, mappings, arena));
  return changes;
}

// Splits `changes` at ordering barriers: around truncates, and around a key update that cascades to
// other rows. Each part has either only truncates or none.
std::vector<std::span<const Change>> SplitAtBarriers(std::span<const Change> changes,
                                                     std::span<const TableMapping> mappings,
                                                     const BisectOptions& options) {
  std::vector<std::span<const Change>> parts;
  size_t start = 0;
  const auto split_at = [&](size_t end) {
    if (end > start) parts.push_back(changes.subspan(start, end - start));
    start = end;
  };
  for (size_t index = 0; index < changes.size(); ++index) {
    const Change& change = changes[index];
    if (IsTruncate(change) != IsTruncate(changes[start])) split_at(index);
    if (!options.foreign_key_groups[change.table].key_updates_cascade || !change.before ||
        !change.after)
      continue;
    ChangeDecoder cells(*mappings[change.table].schema);
    cells.Read(change);
    if (!cells.ChangesKey()) continue;
    split_at(index);
    split_at(index + 1);
  }
  split_at(changes.size());
  return parts;
}

}  // namespace

std::vector<RejectedChange> WriteIsolatingRowErrors(std::span<const Change> changes,
                                                    std::span<const TableMapping> mappings,
                                                    SpeculativeWriter& writer,
                                                    const BisectOptions& options,
                                                    const std::optional<Error>& initial_error,
                                                    Arena& arena) {
  const auto parts = SplitAtBarriers(changes, mappings, options);
  if (parts.size() == 1 && !IsTruncate(changes[0]))
    return RowErrorBisector(changes, mappings, writer, options, arena).Run(initial_error);
  BisectOptions non_stopping_options = options;
  non_stopping_options.stop_at_first = false;
  std::vector<RejectedChange> rejected;
  for (const std::span<const Change>& part : parts) {
    const bool truncates = IsTruncate(part[0]);
    if (truncates) {
      const auto failure =
          writer.TryWriteSubset({part.begin(), part.end()}, options.mode, SendMode::kAuto);
      if (failure) throw Error(ErrorKind::kTable, failure->diagnostics());
    }
    std::vector<Change> segment =
        TakeChangesToRetry(rejected, truncates ? part : part.first(0), mappings, arena);
    if (!truncates) segment.append_range(part);
    rejected = RowErrorBisector(segment, mappings, writer,
                                &part == &parts.back() ? options : non_stopping_options, arena)
                   .Run(std::nullopt);
  }
  return rejected;
}

}  // namespace tailrace
