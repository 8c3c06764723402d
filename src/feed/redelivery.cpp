#include "feed/redelivery.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "common/bytes.h"
#include "feed/event_batch_review.h"
#include "feed/input.h"

namespace tailrace::feed {
namespace {

// Every cycle stores all windows, so they share this number of records.
constexpr size_t kTotalRecordCount = 4096;
// The maximum window size for a table with a key, which can reapply older duplicates, and the
// minimum for a table without one.
constexpr size_t kSmallWindowSize = 64;
// A producer takes longer than this to restart, though it may also pause for longer.
constexpr int64_t kMaxGroupPauseMs = 1000;
// Bits of the third byte of a serialized window.
constexpr uint8_t kOutOfOrderFlag = 1;
constexpr uint8_t kCompressedFlag = 2;

constexpr const char* kSpecifyKeyHint =
    "name its key with --key, and read the feed again with --recopy '*'";

// The latest events of one table in one stream. A producer that restarts sends a suffix of its
// events again, so an event is a duplicate if it is in this window, or if it is older than the
// window and the whole window follows it. A position below the highest proves nothing by itself:
// transactions interleave, logs are reset, and a file may merge several partitions.
class DeliveryWindow {
 public:
  DeliveryWindow() = default;

  explicit DeliveryWindow(std::string_view stored) {
    ByteReader in(stored);
    resolution_ = static_cast<Resolution>(in.Read<uint8_t>());
    has_evicted_ = in.Read<uint8_t>() != 0;
    const auto flags = in.Read<uint8_t>();
    is_out_of_order_ = (flags & kOutOfOrderFlag) != 0;
    has_compressed_transactions_ = (flags & kCompressedFlag) != 0;
    evicted_order_ = in.Read<uint64_t>();
    latest_source_time_ = in.Read<int64_t>();
    group_id_ = in.Read<uint64_t>();
    group_emitted_at_ms_ = in.Read<int64_t>();
    while (!in.rest().empty()) {
      records_.push_back({in.Read<uint64_t>(), in.Read<uint64_t>()});
      fingerprints_.insert(records_.back().fingerprint);
      if (in.Read<uint8_t>() != 0) group_fingerprints_.insert(records_.back().fingerprint);
    }
  }

  struct EventIdentity {
    uint64_t fingerprint;
    bool is_ambiguous = false;  // The event is treated as new, but may be a redelivery.
  };

  // Must be called once for each event that has a position, in order.
  EventIdentity IdentifyEvent(const DecodedEvent& event, bool has_key, bool is_first_of_process) {
    const formats::SourcePosition& position = event.position;
    const bool is_later = position.source_time > latest_source_time_;
    if (position.is_ordered && is_later && has_evicted_ && position.order < evicted_order_)
      *this = {};  // The source has started a new log.

    const bool has_row_index = position.row_index >= 0;
    const bool may_have_restarted =
        position.emitted_at_ms == 0
            ? is_first_of_process || has_row_index
            : __int128_t{position.emitted_at_ms} - group_emitted_at_ms_ > kMaxGroupPauseMs;
    if (position.id != group_id_) {
      ClearGroup();
    } else if (position.row_index == 0 && !may_have_restarted) {
      has_compressed_transactions_ = true;
    }
    group_id_ = position.id;
    group_emitted_at_ms_ = position.emitted_at_ms;
    if (position.is_unique) return {event.fingerprint};
    const uint64_t fingerprint = ComputeNextFingerprint(event);
    if (group_counts_[event.fingerprint] == 1 || Contains(fingerprint)) return {fingerprint};

    // The event repeats one of its group. A group that other events have followed cannot grow.
    const bool is_group_complete =
        !records_.empty() && !group_fingerprints_.contains(records_.back().fingerprint);
    if (!is_group_complete) {
      if (has_key || !may_have_restarted) return {fingerprint};
      if (!has_row_index || has_compressed_transactions_) return {fingerprint, true};
    }
    ClearGroup();
    return {ComputeNextFingerprint(event)};
  }

  [[nodiscard]] bool Contains(uint64_t fingerprint) const {
    return fingerprints_.contains(fingerprint);
  }

  // Whether an event at `position` may be new although the window has its fingerprint.
  [[nodiscard]] bool MaySharePosition(const formats::SourcePosition& position) const {
    if (position.is_unique) return false;
    const __int128_t pause_ms = __int128_t{position.emitted_at_ms} - group_emitted_at_ms_;
    return has_compressed_transactions_ ||
           (position.id == group_id_ && position.emitted_at_ms != 0 &&
            pause_ms >= -kMaxGroupPauseMs && pause_ms <= kMaxGroupPauseMs);
  }

  [[nodiscard]] uint64_t GetHighestOrder() const {
    uint64_t highest = evicted_order_;
    for (const Record& record : records_) highest = std::max(highest, record.order);
    return highest;
  }

  // Whether events were skipped for preceding the window, and the window has not followed them yet.
  [[nodiscard]] bool HasUnconfirmedSkips() const { return resolution_ == Resolution::kSkipped; }

  // Returns the index of the first such event that Finish() would skip in a table without a key.
  [[nodiscard]] std::optional<size_t> FindFirstSkippableEvent() const {
    const auto first_older =
        std::ranges::find_if(possible_duplicates_, &PossibleDuplicate::precedes_window);
    if (is_out_of_order_ || first_older == possible_duplicates_.end()) return std::nullopt;
    return first_older->index;
  }

  // The index of the first event that Finish() would apply although it may have been evicted.
  [[nodiscard]] std::optional<size_t> FindFirstAmbiguousEvent() const {
    const auto first = std::ranges::find_if(possible_duplicates_, &PossibleDuplicate::is_ambiguous);
    if (first == possible_duplicates_.end() || HasUnconfirmedSkips() || FindFirstSkippableEvent())
      return std::nullopt;
    return first->index;
  }

  // Sets the elements of `duplicates` for the event at `index`, and for earlier events that it
  // proves to be duplicates. Returns false if it shows that an earlier cycle misclassified its last
  // events.
  bool Classify(size_t index, uint64_t fingerprint, const formats::SourcePosition& position,
                std::vector<bool>& duplicates) {
    if (!fingerprints_.insert(fingerprint).second) {
      duplicates[index] = true;
      const bool starts_window = has_evicted_ && records_.size() > possible_duplicates_.size() &&
                                 fingerprint == records_.front().fingerprint;
      if (starts_window) DiscardPossibleDuplicates(0, duplicates);
      if (resolution_ == Resolution::kApplied && !starts_window) return true;
      return std::exchange(resolution_, Resolution::kNone) != Resolution::kApplied;
    }

    const bool is_later = position.source_time > latest_source_time_;
    latest_source_time_ = std::max(latest_source_time_, position.source_time);
    const bool may_be_duplicate = has_evicted_ && position.order <= evicted_order_;
    if (may_be_duplicate) {
      possible_duplicates_.push_back({index, position.is_ordered && position.order < evicted_order_,
                                      position.order < evicted_order_ && !is_later});
    } else {
      is_out_of_order_ =
          is_out_of_order_ ||
          std::ranges::any_of(possible_duplicates_, &PossibleDuplicate::precedes_window) ||
          (position.is_ordered && !records_.empty() && position.order < records_.back().order);
      possible_duplicates_.clear();
    }
    records_.push_back({fingerprint, position.order});
    return may_be_duplicate ||
           std::exchange(resolution_, Resolution::kNone) != Resolution::kSkipped;
  }

  // At the end of a cycle, classifies the events that are older than the window, and evicts all but
  // `capacity` records. Returns the serialized window. Starts skipping only if `may_skip`.
  std::string Finish(bool has_key, bool may_skip, size_t capacity, std::vector<bool>& duplicates) {
    if (!possible_duplicates_.empty() && has_key) {
      // The possible duplicates are applied, so the events that follow them in a redelivery must be
      // too.
      Evict(records_.size() - possible_duplicates_.size());
    } else if (!possible_duplicates_.empty()) {
      const auto first_older =
          std::ranges::find_if(possible_duplicates_, &PossibleDuplicate::precedes_window);
      const bool continues = resolution_ == Resolution::kSkipped;
      const bool skips = continues || (may_skip && FindFirstSkippableEvent());
      if (skips)
        DiscardPossibleDuplicates(continues ? 0 : first_older - possible_duplicates_.begin(),
                                  duplicates);
      resolution_ = skips ? Resolution::kSkipped : Resolution::kApplied;
    }
    Evict(records_.size() - std::min(records_.size(), capacity));

    std::string stored{static_cast<char>(resolution_), static_cast<char>(has_evicted_),
                       static_cast<char>((is_out_of_order_ ? kOutOfOrderFlag : 0) |
                                         (has_compressed_transactions_ ? kCompressedFlag : 0))};
    AppendBigEndian(stored, evicted_order_);
    AppendBigEndian(stored, latest_source_time_);
    AppendBigEndian(stored, group_id_);
    AppendBigEndian(stored, group_emitted_at_ms_);
    for (const Record& record : records_) {
      AppendBigEndian(stored, record.fingerprint);
      AppendBigEndian(stored, record.order);
      stored += static_cast<char>(group_fingerprints_.contains(record.fingerprint));
    }
    return stored;
  }

 private:
  struct Record {
    uint64_t fingerprint;
    uint64_t order;
  };
  // An event that is not in the window, but may be among the evicted events.
  struct PossibleDuplicate {
    size_t index;
    bool precedes_window;
    bool is_ambiguous;  // Its order is below an evicted one, and its source time is not a new one.
  };
  // How the last cycle handled the possible duplicates at its end.
  enum class Resolution : uint8_t { kNone, kApplied, kSkipped };

  // Numbers the identical events of a group.
  uint64_t ComputeNextFingerprint(const DecodedEvent& event) {
    uint64_t& count = group_counts_[event.fingerprint];
    for (;;) {
      const uint64_t fingerprint = formats::CombineHash(event.fingerprint, count++);
      if (group_fingerprints_.insert(fingerprint).second) return fingerprint;
    }
  }

  void ClearGroup() {
    group_fingerprints_.clear();
    group_counts_.clear();
  }

  // A possible duplicate that was actually new is part of the redelivery too, and is applied there.
  void DiscardPossibleDuplicates(size_t first, std::vector<bool>& duplicates) {
    for (; possible_duplicates_.size() > first;
         possible_duplicates_.pop_back(), records_.pop_back()) {
      duplicates[possible_duplicates_.back().index] = true;
      fingerprints_.erase(records_.back().fingerprint);
    }
  }

  void Evict(size_t count) {
    if (count == 0) return;
    has_evicted_ = true;
    for (const Record& record : std::span(records_).first(count))
      evicted_order_ = std::max(evicted_order_, record.order);
    records_.erase(records_.begin(), records_.begin() + static_cast<ptrdiff_t>(count));
  }

  std::vector<Record> records_;
  absl::flat_hash_set<uint64_t> fingerprints_;
  std::vector<PossibleDuplicate> possible_duplicates_;  // They match the tail of `records_`.
  Resolution resolution_ = Resolution::kNone;
  bool has_evicted_ = false;
  bool is_out_of_order_ = false;              // New events have come out of log order.
  bool has_compressed_transactions_ = false;  // Statements have shared a binlog position.
  uint64_t evicted_order_ = 0;
  int64_t latest_source_time_ = 0;

  // Consecutive events that share a position, which may be identical rows.
  uint64_t group_id_ = 0;
  int64_t group_emitted_at_ms_ = 0;
  absl::flat_hash_set<uint64_t> group_fingerprints_;
  absl::flat_hash_map<uint64_t, uint64_t> group_counts_;  // By DecodedEvent::fingerprint.
};

// Finds the redelivered events of one table in an event batch.
class RedeliveryFilter {
 public:
  // The arguments must outlive the filter.
  RedeliveryFilter(ReviewContext& review, const TableSchema& schema)
      : review_(review), schema_(schema), used_windows_(review.event_batch.streams.size()) {
    for (const auto& [stream, stored] : LoadTableEntries(review.state, kDeliveredPrefix, schema.id))
      windows_.try_emplace(stream, stored);
  }

  // Must be called in event order.
  void CheckEvent(size_t index) {
    const DecodedEvent& event = review_.event_batch.events[index];
    if (event.position.id == 0 && windows_.empty()) return;
    DeliveryWindow*& window = used_windows_[event.origin.stream];
    const bool is_first = window == nullptr;
    if (is_first) window = &windows_[review_.event_batch.streams[event.origin.stream]];
    if (event.position.id == 0) {
      // If this is a duplicate, it undoes later events, which must then be applied again.
      const formats::DdlChange* change = review_.event_batch.FindSchemaChange(event);
      const bool overwrites = change != nullptr
                                  ? change->action <= formats::DdlChange::Action::kDropTable
                                  : event.operation == Operation::kTruncate || !schema_.key.empty();
      if (overwrites) *window = {};
      return;
    }

    const bool has_key = !schema_.key.empty();
    auto [fingerprint, is_ambiguous] =
        window->IdentifyEvent(event, has_key, is_first && review_.event_batch.is_first);
    // A message without a key may go to another partition each time.
    if (!has_key && (event.position.is_unique || event.position.row_index >= 0)) {
      for (const auto& [stream, other] : windows_) {
        if (&other == window || !other.Contains(fingerprint)) continue;
        if (!other.MaySharePosition(event.position)) {
          review_.result.skipped[index] = true;
          return;
        }
        is_ambiguous = true;
      }
    }
    if (is_ambiguous)
      ReportAmbiguity(event,
                      "the event has the source position and the values of an earlier event");
    if (!window->Classify(index, fingerprint, event.position, review_.result.skipped)) {
      review_.ReportGap(
          event, schema_.name,
          "the preceding events were too old to be recognized by their source positions, "
          "and the table has no key, so the target table may have duplicate or missing rows",
          "name its key with --key, or have the producer write binlog positions in log "
          "order, and read the feed again with --recopy '*'");
    }
  }

  // Completes EventBatchReview::skipped, and stores the changed windows. `window_count` is the
  // number of windows that the pipeline has stored.
  void Finish(size_t window_count) {
    const bool has_key = !schema_.key.empty();
    const size_t share = kTotalRecordCount / std::max<size_t>(window_count, 1);
    const size_t capacity = has_key ? std::clamp<size_t>(share, 2, kSmallWindowSize)
                                    : std::max(share, kSmallWindowSize);
    for (size_t stream = 0; stream < used_windows_.size(); ++stream) {
      DeliveryWindow* window = used_windows_[stream];
      if (window == nullptr) continue;
      // Only further input can confirm that the events before the window are redelivered.
      const bool may_skip = !review_.event_batch.is_input_drained;
      std::optional<size_t> index = window->FindFirstAmbiguousEvent();
      if (!index && !may_skip) index = window->FindFirstSkippableEvent();
      if (index && !has_key) {
        ReportAmbiguity(review_.event_batch.events[*index],
                        "the event's source position precedes those of the latest applied events, "
                        "which have not been sent again yet");
      }
      StoreTableEntry(review_.result.state_updates, kDeliveredPrefix, schema_.id,
                      review_.event_batch.streams[stream],
                      window->Finish(has_key, may_skip, capacity, review_.result.skipped));
    }
  }

 private:
  void ReportAmbiguity(const DecodedEvent& event, const std::string& reason) const {
    review_.ReportGap(event, schema_.name,
                      reason + ", and the table has no key, so it may be either new or redelivered",
                      kSpecifyKeyHint);
  }

  ReviewContext& review_;
  const TableSchema& schema_;
  std::map<std::string, DeliveryWindow> windows_;  // By stream.
  std::vector<DeliveryWindow*> used_windows_;      // By the batch's stream index.
};

}  // namespace

void SkipRedeliveredEvents(ReviewContext& review) {
  std::vector<std::optional<RedeliveryFilter>> filters(review.tables.size());
  for (size_t index = 0; index < filters.size(); ++index) {
    if (const TableState* table = review.tables[index].stored)
      filters[index].emplace(review, *table->schema);
  }
  for (size_t index = 0; index < review.event_batch.events.size(); ++index) {
    std::optional<RedeliveryFilter>& filter = filters[review.event_batch.events[index].table];
    if (filter && !review.result.skipped[index]) filter->CheckEvent(index);
  }
  const auto window_count = std::ranges::count_if(
      review.state, [](const auto& entry) { return entry.first.starts_with(kDeliveredPrefix); });
  for (std::optional<RedeliveryFilter>& filter : filters) {
    if (filter) filter->Finish(std::max<size_t>(window_count, filters.size()));
  }
}

RegressionTracker::RegressionTracker(const FeedState& state) {
  for (const auto& [key, text] : FindEntries(state, kDeliveredPrefix)) {
    uint64_t& highest = highest_orders_[key.substr(key.rfind(' ') + 1)];
    highest = std::max(highest, DeliveryWindow(DecodeEntry(key, text)).GetHighestOrder());
  }
}

void RegressionTracker::Observe(std::string_view stream, uint64_t order) {
  constexpr std::chrono::seconds kRegressionTimeout(5);
  uint64_t& highest = highest_orders_[stream];
  if (order >= highest || (behind_since_ && Clock::now() - *behind_since_ > kRegressionTimeout)) {
    highest = order;
    behind_since_.reset();
  } else if (!behind_since_) {
    behind_since_ = Clock::now();
  }
}

void CheckSkippedEvents(const PipelineState& state) {
  for (const TableState& table : state.tables) {
    if (!table.suspension_reason.empty()) continue;
    for (const auto& [stream, stored] :
         LoadTableEntries(state.checkpoint.feed_state, kDeliveredPrefix, table.schema->id)) {
      if (!DeliveryWindow(stored).HasUnconfirmedSkips()) continue;
      throw Error(
          ErrorKind::kTable,
          AddAllowHint({.message =
                            "events with old source positions were skipped as redelivered, but "
                            "the input ends before it repeats the latest applied events, so the "
                            "target table may be missing rows",
                        .location = {.table = table.schema->name.ToString()},
                        .hint = kSpecifyKeyHint}));
    }
  }
}

}  // namespace tailrace::feed
