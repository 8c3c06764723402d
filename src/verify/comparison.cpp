#include "verify/comparison.h"

#include <mutex>

#include "common/concurrency/task_group.h"
#include "engine/initial_load/parallel_scanner.h"
#include "verify/differ.h"

namespace tailrace {
namespace {

constexpr size_t kBucketCount = 1 << 14;

// The sum of the row hashes per bucket, which depends on row multiplicity but not on order.
using Digests = std::vector<RowHash>;

void AccumulateHash(RowHash& sum, RowHash hash) {
  sum.low += hash.low;
  sum.high += hash.high;
}

// The source or target side of a comparison.
struct ComparisonSide {
  TableReader& reader;
  const ScanSet& own;
  const ScanSet& other;
  Endpoint endpoint;
  const CompareContext& compare_context;
  // Half of --jobs, since both sides are read concurrently.
  size_t worker_count = (compare_context.options.jobs + 1) / 2;
  bool keyless = own.schema->key.empty();
  Digests digests = Digests(kBucketCount);
  std::mutex mutex;  // Guards the members below.
  int64_t row_count = 0;
  ExternalSorter sorted{compare_context.options.memory_limit_bytes / 8};

  void ComputeDigests(const std::stop_token& stop_token) {
    std::vector<Digests> worker_digests(worker_count, Digests(kBucketCount));
    const auto add_rows = [&](size_t worker, const Batch& batch, RowCanonicalizer& canonicalizer) {
      for (const Change& change : batch.changes) {
        canonicalizer.Read(change.after);
        const RowHash hash = canonicalizer.ComputeFastHash();
        const size_t bucket = keyless ? hash.low % kBucketCount : GetBucket(canonicalizer);
        AccumulateHash(worker_digests[worker][bucket], hash);
      }
      const std::scoped_lock lock(mutex);
      row_count += std::ssize(batch.changes);
      if (endpoint == Endpoint::kSource) compare_context.on_read(row_count);
    };
    for (const ScanRequest& scan : own.selected) ScanRows(scan, stop_token, add_rows);
    for (const Digests& part : worker_digests) {
      for (size_t bucket = 0; bucket < kBucketCount; ++bucket)
        AccumulateHash(digests[bucket], part[bucket]);
    }
  }

  // Sorts the rows of the buckets whose digests differ from `other_digests`.
  void SortBuckets(const Digests& other_digests, bool in_scope, const std::stop_token& stop_token) {
    const auto add_rows = [&](size_t /*worker*/, const Batch& batch,
                              RowCanonicalizer& canonicalizer) {
      for (const Change& change : batch.changes) {
        canonicalizer.Read(change.after);
        const size_t bucket = GetBucket(canonicalizer);
        if (digests[bucket] == other_digests[bucket]) continue;
        const std::string record = EncodeSortRecord(change.after, canonicalizer, keyless, in_scope);
        const std::scoped_lock lock(mutex);
        sorted.Add(record);
      }
    };
    for (const ScanRequest& scan : own.selected) ScanRows(scan, stop_token, add_rows);
    in_scope = false;  // Excluded rows only serve as matches.
    for (const ScanRequest& scan : own.excluded) ScanRows(scan, stop_token, add_rows);
  }

  // Buckets by key, so that both versions of a changed row are read again.
  size_t GetBucket(RowCanonicalizer& canonicalizer) const {
    const RowHash hash =
        keyless ? canonicalizer.ComputeFastHash() : HashBytes(canonicalizer.CanonicalizeKey());
    return hash.low % kBucketCount;
  }

  void ScanRows(const ScanRequest& scan, const std::stop_token& stop_token, const auto& on_batch) {
    try {
      ParallelScanner(reader, scan, worker_count, compare_context.options.memory_limit_bytes / 2)
          .ScanConcurrently([&](size_t worker, const Batch& batch) {
            compare_context.context.ThrowIfStopped();
            if (stop_token.stop_requested()) throw MakeInterruptedError();
            RowCanonicalizer canonicalizer(*own.schema, *other.schema, endpoint);
            on_batch(worker, batch, canonicalizer);
          });
    } catch (const Error& error) {
      throw error.WithLocation({.table = scan.table->name.ToString()});
    }
  }
};

void RunConcurrently(const TaskGroup::Task& first, const TaskGroup::Task& second) {
  TaskGroup task_group;
  task_group.Start(first);
  task_group.Finish(second);
}

}  // namespace

void CompareTables(TablePair& pair, const CompareContext& compare_context) {
  ComparisonSide source{compare_context.source, pair.source, pair.target, Endpoint::kSource,
                        compare_context};
  ComparisonSide target{compare_context.target, pair.target, pair.source, Endpoint::kTarget,
                        compare_context};
  RunConcurrently([&](const std::stop_token& stop_token) { source.ComputeDigests(stop_token); },
                  [&](const std::stop_token& stop_token) { target.ComputeDigests(stop_token); });
  pair.diff.source_rows = source.row_count;
  pair.diff.target_rows = target.row_count;
  if (source.digests == target.digests) return;
  RunConcurrently(
      [&](const std::stop_token& stop_token) {
        source.SortBuckets(target.digests, /*in_scope=*/true, stop_token);
      },
      [&](const std::stop_token& stop_token) {
        target.SortBuckets(source.digests, pair.finds_extras, stop_token);
      });
  DiffSortedRecords(source.sorted, target.sorted, pair, compare_context);
}

}  // namespace tailrace
