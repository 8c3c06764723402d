#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>

#include "common/bytes.h"
#include "feed/event_batch_review.h"

namespace tailrace::feed {
namespace {

// A redelivery ends with the latest events, so a few of them identify it.
constexpr size_t kStoredFingerprintCount = 16;

// Finds the events of one table that are applied although they may have been applied before: a
// later snapshot, and a redelivery that RedeliveryFilter cannot skip. An insert among them may
// match its own row, which is not a duplicate key.
class ReplayDetector {
 public:
  // The event batch must outlive the detector.
  ReplayDetector(const EventBatch& event_batch, std::string table_id, const FeedState& state)
      : event_batch_(event_batch),
        table_id_(std::move(table_id)),
        used_streams_(event_batch.streams.size()) {
    for (const auto& [name, stored] : LoadTableEntries(state, kReplayPrefix, table_id_)) {
      ByteReader in(stored);
      StreamState& stream = streams_[name];
      stream.is_past_first_snapshot = in.Read<uint8_t>() != 0;
      stream.highest_order = in.Read<uint64_t>();
      stream.latest_source_time = in.Read<int64_t>();
      while (!in.rest().empty())
        stream.fingerprints[stream.latest_fingerprints.emplace_back(in.Read<uint64_t>())] = true;
    }
  }

  // Must be called for each row change that is applied, in order. If the event at `index` may be
  // replayed, returns the index of the event at which that replay may have started.
  std::optional<size_t> FindReplayStart(size_t index) {
    const DecodedEvent& event = event_batch_.events[index];
    const formats::SourcePosition& position = event.position;
    StreamState*& used_stream = used_streams_[event.origin.stream];
    if (used_stream == nullptr) used_stream = &streams_[event_batch_.streams[event.origin.stream]];
    StreamState& stream = *used_stream;

    if (position.id != 0 || (event.starts_snapshot && !stream.latest_fingerprints.empty()))
      stream.is_past_first_snapshot = true;
    bool may_be_old = stream.is_past_first_snapshot;
    if (position.id != 0) {
      may_be_old = position.order < stream.highest_order &&
                   position.source_time <= stream.latest_source_time;
      if (!may_be_old) stream.highest_order = position.order;
      stream.latest_source_time = std::max(stream.latest_source_time, position.source_time);
    }

    stream.latest_fingerprints.push_back(event.fingerprint);
    if (stream.latest_fingerprints.size() > kStoredFingerprintCount)
      stream.latest_fingerprints.pop_front();
    const auto [known, is_new] = stream.fingerprints.try_emplace(event.fingerprint, false);
    const bool is_from_earlier_cycle = known->second;
    stream.is_replaying = !is_new && (is_from_earlier_cycle || stream.is_replaying ||
                                      event.operation == Operation::kInsert);
    if (is_from_earlier_cycle) return 0;
    return may_be_old || stream.is_replaying ? std::optional(index) : std::nullopt;
  }

  void Store(FeedState& updates) const {
    for (size_t index = 0; index < used_streams_.size(); ++index) {
      const StreamState* stream = used_streams_[index];
      if (stream == nullptr) continue;
      std::string stored(1, static_cast<char>(stream->is_past_first_snapshot));
      AppendBigEndian(stored, stream->highest_order);
      AppendBigEndian(stored, stream->latest_source_time);
      for (const uint64_t fingerprint : stream->latest_fingerprints)
        AppendBigEndian(stored, fingerprint);
      StoreTableEntry(updates, kReplayPrefix, table_id_, event_batch_.streams[index], stored);
    }
  }

 private:
  struct StreamState {
    // Events without a position may now be a snapshot of rows that the target has.
    bool is_past_first_snapshot = false;
    uint64_t highest_order = 0;
    int64_t latest_source_time = 0;
    std::deque<uint64_t> latest_fingerprints;
    // The next members are not persisted. A fingerprint maps to whether an earlier cycle applied
    // its event.
    absl::flat_hash_map<uint64_t, bool> fingerprints;
    bool is_replaying = false;
  };

  const EventBatch& event_batch_;
  std::string table_id_;
  std::map<std::string, StreamState> streams_;
  std::vector<StreamState*> used_streams_;  // By the event batch's stream index.
};

}  // namespace

void DetectReplays(ReviewContext& review) {
  EventBatchReview& result = review.result;
  std::vector<std::optional<ReplayDetector>> detectors(review.tables.size());
  for (size_t index = 0; index < detectors.size(); ++index) {
    const TableState* table = review.tables[index].stored;
    if (table != nullptr && table->rejects_duplicate_keys)
      detectors[index].emplace(review.event_batch, table->schema->id, review.state);
  }
  for (size_t index = 0; index < review.event_batch.events.size(); ++index) {
    const DecodedEvent& event = review.event_batch.events[index];
    std::optional<ReplayDetector>& detector = detectors[event.table];
    if (!detector || result.skipped[index] || event.operation == Operation::kTruncate) continue;
    const std::optional<size_t> start = detector->FindReplayStart(index);
    if (!start) continue;
    result.replay_begin = std::min(result.replay_begin, *start);
    result.replay_end = index + 1;
    result.replayed_targets.insert(review.tables[event.table].stored->target);
  }
  for (const std::optional<ReplayDetector>& detector : detectors) {
    if (detector) detector->Store(result.state_updates);
  }
}

}  // namespace tailrace::feed
