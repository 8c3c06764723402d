#include "engine/streaming/change_streamer.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "common/map_to_vector.h"
#include "engine/runtime/generated_values.h"
#include "engine/streaming/cycle_applier.h"
#include "engine/streaming/streamer.h"

namespace tailrace {
namespace {

using std::chrono::seconds;

constexpr Duration kMinReadPollInterval(10);
constexpr seconds kAcknowledgeInterval(1);
constexpr seconds kMinCatalogCheckInterval(10);
// Within a transaction, each update of a row must traverse all of its earlier versions. So a cycle
// ends early at this many uncollapsed updates, which are counted after every kStepBytes.
constexpr size_t kMaxUncollapsedUpdates = 5000;
constexpr size_t kStepBytes = size_t{512} << 10;

std::vector<bool> FindUncollapsedTables(const PipelineContext& pipeline) {
  return MapToVector(pipeline.state.tables, [&](const TableState& table) {
    const ApplyStrategy strategy = pipeline.run_state.GetPlan(*table.schema).strategy.value;
    return strategy == ApplyStrategy::kOrdered || strategy == ApplyStrategy::kGrouped;
  });
}

// Returns the number of changed tables at which a cycle ends, so that its transaction fits in the
// target's lock table; or nullopt if all of the pipeline's tables fit.
std::optional<size_t> GetCycleTableLimit(const PipelineContext& pipeline) {
  constexpr size_t kLocksPerChangedTable = 4;  // The table and a few indexes.
  const std::optional<size_t> max_locks = pipeline.connections.target.info().max_locks;
  if (!max_locks || pipeline.state.tables.size() * kLocksPerChangedTable <= *max_locks)
    return std::nullopt;
  return *max_locks / kLocksPerChangedTable;
}

// Streams a database's change log.
class ChangeStreamer final : private Streamer<Batch> {
 public:
  ChangeStreamer(PipelineContext& pipeline, GeneratedValueFiller& generated_values,
                 const Position& from, const std::optional<Position>& until,
                 const StreamingHooks& hooks)
      // One batch is applied while the next is collected.
      : Streamer(pipeline.options, pipeline.connections.target.info(), pipeline.context,
                 pipeline.options.memory_limit_bytes / (generated_values.copies_rows() ? 4 : 2),
                 from),
        pipeline_(pipeline),
        generated_values_(generated_values),
        hooks_(hooks),
        is_uncollapsed_(FindUncollapsedTables(pipeline)),
        table_limit_(GetCycleTableLimit(pipeline)),
        reader_(pipeline.connections.log.Read(generated_values.logged_tables(), from, until)),
        applier_(pipeline),
        durable_(from),
        records_boundaries_(applier_.needs_boundaries()),
        batch_{.end = from, .as_of = pipeline.state.checkpoint.as_of},
        acknowledged_(from) {}

  bool Run() {
    try {
      RunThreads();
    } catch (...) {
      reader_->Close(durable_);
      throw;
    }
    context().RunStep("acknowledge", [&] { reader_->Close(durable_); });
    return finished_;
  }

 private:
  void Apply(const Batch* batch) override {
    if (batch != nullptr) applier_.Write(*batch);
    if (applier_.in_cycle()) return;
    if (batch != nullptr) PublishCommitted(durable_ = batch->end);
    records_boundaries_ = applier_.needs_boundaries();
    if (hooks_.merge_completed_loads()) applier_.Refresh();
    if (!should_stop_) should_stop_ = hooks_.should_stop();
  }

  void RunReader() override {
    ReadBatches();
    while (!WaitForApplier(kPollInterval)) KeepAlive();
  }

  bool ShouldContinue() override {
    if (should_stop_ && !is_mid_cycle_) return false;
    context().ThrowIfStopped();
    if (batch_.empty()) CheckCatalogIfDue();
    if (batch_.empty() && !is_mid_cycle_ && WaitForApplier())
      pipeline_.shared.shared_status.AdvanceAsOf(batch_.as_of);
    return true;
  }

  PendingBatch GetPendingBatch() override {
    return {.bytes = batch_.bytes(),
            .is_empty = batch_.empty(),
            .at_commit = batch_.complete,
            .is_full = is_mid_cycle_ || uncollapsed_update_count_ >= kMaxUncollapsedUpdates ||
                       IsAtTableLimit(),
            .needs_checkpoint = hooks_.needs_checkpoint()};
  }

  Position GetReadPosition() override { return batch_.end; }

  bool ReadMore(bool is_flush_due) override {
    const bool was_empty = batch_.empty();
    const Clock::time_point now = Clock::now();
    Clock::time_point deadline = now + kPollInterval;
    if (!was_empty) deadline = std::clamp(flush_deadline(), now + kMinReadPollInterval, deadline);
    const bool counts_updates = std::ranges::contains(is_uncollapsed_, true);
    size_t bytes = is_flush_due ? max_batch_bytes() : soft_limit_bytes();
    if (counts_updates) bytes = std::min(bytes, batch_.bytes() + kStepBytes);
    size_t counted = batch_.changes.size();
    const ReadResult result =
        Read({.bytes = bytes, .deadline = deadline, .stop_at_commit = is_flush_due || was_empty});
    for (; counts_updates && counted < batch_.changes.size(); ++counted) {
      const Change& change = batch_.changes[counted];
      if (change.operation == Operation::kUpdate && is_uncollapsed_[change.table])
        ++uncollapsed_update_count_;
    }
    needs_catalog_check_ = needs_catalog_check_ || result.check_catalog;
    finished_ = result.finished;
    return finished_;
  }

  ReadResult Read(const ReadLimit& limit) {
    if (!records_boundaries_ && !table_limit_) return reader_->Read(batch_, limit);
    for (ReadResult combined;;) {
      const size_t change_count = batch_.changes.size();
      const size_t previous_size = change_count + batch_.cascades.size();
      const ReadResult result =
          reader_->Read(batch_, {limit.bytes, limit.deadline, /*stop_at_commit=*/true});
      for (size_t index = change_count; table_limit_ && index < batch_.changes.size(); ++index)
        changed_tables_.insert(batch_.changes[index].table);
      if (records_boundaries_ && batch_.changes.size() + batch_.cascades.size() > previous_size)
        batch_.boundaries.push_back({batch_.changes.size(), batch_.cascades.size(), batch_.end});
      combined = {result.finished, combined.check_catalog || result.check_catalog};
      if (combined.finished || limit.stop_at_commit || batch_.bytes() >= limit.bytes ||
          Clock::now() >= limit.deadline || IsAtTableLimit())
        return combined;
    }
  }

  [[nodiscard]] bool IsAtTableLimit() const {
    return table_limit_ && changed_tables_.size() >= *table_limit_;
  }

  Batch TakeBatch() override {
    if (!generated_values_.FillBatch(batch_)) needs_catalog_check_ = true;
    CheckCatalogIfDue();
    uncollapsed_update_count_ = 0;
    changed_tables_.clear();
    batch_.complete = batch_.complete || finished_;
    is_mid_cycle_ = !batch_.complete;
    return std::exchange(batch_,
                         {.end = batch_.end, .complete = batch_.complete, .as_of = batch_.as_of});
  }

  void CheckCatalogIfDue() {
    if (!needs_catalog_check_ && Clock::now() < next_catalog_check_) return;
    const Clock::time_point start_time = Clock::now();
    hooks_.check_catalog();
    needs_catalog_check_ = false;
    // A large catalog is read less often, which limits the load on the source.
    const Clock::duration elapsed = Clock::now() - start_time;
    next_catalog_check_ =
        start_time + std::clamp<Clock::duration>(200 * elapsed, kMinCatalogCheckInterval,
                                                 30 * kMinCatalogCheckInterval);
  }

  void KeepAlive() override {
    context().ThrowIfStopped();
    AcknowledgeCommitted();
  }

  void Acknowledge(const std::optional<Position>& committed) override {
    const auto send = [&] { reader_->Acknowledge(acknowledged_); };
    if (committed && *committed != acknowledged_) {
      acknowledged_ = *committed;
      context().RunStep("acknowledge", send);
    } else if (Clock::now() >= next_acknowledgement_) {
      send();
    } else {
      return;
    }
    next_acknowledgement_ = Clock::now() + kAcknowledgeInterval;
  }

  PipelineContext& pipeline_;
  GeneratedValueFiller& generated_values_;
  const StreamingHooks& hooks_;
  const std::vector<bool> is_uncollapsed_;
  const std::optional<size_t> table_limit_;
  const std::unique_ptr<ChangeLogReader> reader_;

  // These two belong to the applier thread.
  CycleApplier applier_;
  Position durable_;

  std::atomic<bool> records_boundaries_;
  std::atomic<bool> should_stop_ = false;

  // The remaining fields belong to the reader thread.
  Batch batch_;
  Position acknowledged_;
  size_t uncollapsed_update_count_ = 0;
  std::set<size_t> changed_tables_;  // Of batch_. Maintained only if table_limit_ is set.
  bool is_mid_cycle_ = false;
  bool finished_ = false;
  bool needs_catalog_check_ = false;
  Clock::time_point next_acknowledgement_;
  Clock::time_point next_catalog_check_ = Clock::now() + kMinCatalogCheckInterval;
};

}  // namespace

bool StreamChanges(PipelineContext& pipeline, const std::optional<Position>& until,
                   const StreamingHooks& hooks) {
  const Position from = pipeline.state.checkpoint.position.value_or(Position());
  // A loading table is read too, so that its changes can be queued.
  std::vector<TableState> tables = pipeline.state.tables;
  for (TableState& table : tables) {
    if (!table.needs_load()) continue;
    table.phase = TablePhase::kStreaming;
    table.snapshot_position = table.load_progress.snapshot_position;
  }
  GeneratedValueFiller generated_values(tables, pipeline.connections.source,
                                        pipeline.connections.log);
  return ChangeStreamer(pipeline, generated_values, from, until, hooks).Run();
}

}  // namespace tailrace
