#include "feed/event_batch_review.h"

#include <fmt/format.h>

#include "common/map_to_vector.h"
#include "feed/exclusions.h"
#include "feed/input.h"

namespace tailrace::feed {
namespace {

void SkipAppliedMessages(ReviewContext& review, const std::optional<Position>& position) {
  const std::vector<int64_t> applied_offsets = MapToVector(
      review.event_batch.streams, [&](const auto& stream) { return GetOffset(position, stream); });
  const auto is_applied = [&](const auto& message) {
    return message.origin.offset < applied_offsets[message.origin.stream];
  };
  review.result.skipped_malformed = MapToVector(review.event_batch.malformed_messages, is_applied);
  review.result.skipped = MapToVector(review.event_batch.events, is_applied);
}

// One NULL in a column that has a default proves that the converter substitutes none.
void CheckNullSubstitutes(ReviewContext& review) {
  const EventBatch& event_batch = review.event_batch;
  if (event_batch.has_null_despite_default) review.result.state_updates[kKeepsNullsKey] = "";
  if (event_batch.has_null_despite_default || review.state.contains(kKeepsNullsKey)) return;
  for (size_t index = 0; index < review.tables.size(); ++index) {
    const TableState* table = review.tables[index].stored;
    for (const std::string& column : event_batch.tables[index].columns_with_default_value) {
      if (table == nullptr || !table->schema->HasColumn(column)) continue;
      review.ReportGap(
          {.message = "an event has the column's default, which Kafka Connect's JsonConverter "
                      "also writes for NULL unless replace.null.with.default is false",
           .location = {.table = table->schema->name.ToString(), .column = column},
           .hint = fmt::format("unless it is false already, set it so, {}", kNewSnapshotHint)},
          Risk::kDefaultForNull);
    }
  }
}

}  // namespace

void ReviewContext::ReportGap(const Diagnostic& diagnostic, Risk risk) {
  if (!context.Allows(risk)) throw Error(ErrorKind::kTable, AddAllowHint(diagnostic, risk));
  result.warnings.push_back(Diagnostic{diagnostic.message, diagnostic.location}.ToString());
}

EventBatchReview ReviewEventBatch(const EventBatch& event_batch, std::span<const TableState> tables,
                                  const Checkpoint& checkpoint, const TableSelection& selection,
                                  const Context& context) {
  ReviewContext review{event_batch, checkpoint.feed_state, context};
  for (const ObservedSchema& observed : event_batch.tables) {
    const TableState* table = FindTable(tables, observed.id);
    // tailrace's own events are never redelivered, and their epochs replace DDL.
    const bool is_selected =
        observed.epoch == 0 && (table != nullptr ? table->suspension_reason.empty()
                                                 : IsTableSelected(observed.name, selection));
    review.tables.push_back({is_selected, is_selected ? table : nullptr});
  }
  SkipAppliedMessages(review, checkpoint.position);
  SkipRedeliveredEvents(review);
  CheckNullSubstitutes(review);
  TrackTableHistories(review);
  DetectReplays(review);
  return std::move(review.result);
}

}  // namespace tailrace::feed
