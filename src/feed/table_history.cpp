#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/bytes.h"
#include "feed/event_batch_review.h"

namespace tailrace::feed {
namespace {

// An event without an ordered position may precede or follow any other.
constexpr uint64_t kEarliestOrder = 1;
constexpr uint64_t kLatestOrder = UINT64_MAX;

uint32_t HashColumnName(const std::string& name) { return static_cast<uint32_t>(StableHash(name)); }

// Marks a column in StreamView::dropped_columns that DDL has added as NULL, until a schema has it.
uint32_t HashNullColumnName(const std::string& name) { return ~HashColumnName(name); }

// Returns the spelling that `schema`, which may be null, has for `name`. DDL may use any case.
std::string ResolveColumnName(const TableSchema* schema, const std::string& name) {
  if (schema == nullptr || schema->HasColumn(name) || schema->excluded_column_ids.contains(name))
    return name;
  for (const Column& column : schema->columns) {
    if (absl::EqualsIgnoreCase(column.name, name)) return column.name;
  }
  for (const auto& [excluded_name, id] : schema->excluded_column_ids) {
    if (absl::EqualsIgnoreCase(excluded_name, name)) return excluded_name;
  }
  return name;
}

// Tracks one selected table through the DDL and the declared schemas of an event batch, and reports
// changes that the target table cannot reproduce.
class TableHistory {
 public:
  // `schema` is null if there is no target table yet. The arguments must outlive the object.
  TableHistory(ReviewContext& review, const ObservedSchema& observed, const TableSchema* schema)
      : review_(review),
        observed_(observed),
        schema_(schema),
        used_views_(review.event_batch.streams.size()) {
    for (const auto& [stream, stored] :
         LoadTableEntries(review.state, kHistoryPrefix, observed.id)) {
      ByteReader in(stored);
      StreamView& view = views_[stream];
      view.content = static_cast<Content>(in.Read<uint8_t>());
      view.first_row_order = in.Read<uint64_t>();
      view.ddl_order = in.Read<uint64_t>();
      for (auto count = in.Read<uint32_t>(); count > 0; --count)
        view.columns.insert(in.Read<uint32_t>());
      while (!in.rest().empty()) view.dropped_columns.insert(in.Read<uint32_t>());
    }
  }

  // This method and the next return true if the target table must be truncated first, because the
  // source table was re-created.
  bool TrackRowChange(const DecodedEvent& event) {
    StreamView& view = GetView(event);
    const bool was_dropped = view.content == Content::kDropped;
    if (was_dropped) view.content = Content::kEmpty;
    if (event.operation == Operation::kTruncate) {
      view.content = Content::kEmpty;
      view.dropped_columns.clear();
      return false;
    }
    if (view.first_row_order == 0) CheckFirstRow(event, view);
    if (event.starts_snapshot && event.in_order && view.content == Content::kRows &&
        schema_->key.empty())
      ReportGap(
          event,
          "a new snapshot starts here, and would duplicate the rows of a table without a key");
    if (event.declared != nullptr && event.declared != view.declared) CompareSchemas(event, view);
    view.content = Content::kRows;
    return was_dropped;
  }

  bool TrackSchemaChange(const DecodedEvent& event, const formats::DdlChange& change) {
    using enum formats::DdlChange::Action;
    StreamView& view = GetView(event);
    const auto is_copied = [&](const std::string& column) {
      return schema_ == nullptr || !schema_->excluded_column_ids.contains(column);
    };
    const std::string existing_column = ResolveColumnName(schema_, change.column);
    switch (change.action) {
      case kDropTable:
        // The target table is kept until the name is reused.
        view.content = Content::kDropped;
        view.columns.clear();
        view.dropped_columns.clear();
        view.declared = nullptr;
        return false;
      case kCreateTable:
      case kCreateTableIfMissing: {
        const bool replaces = view.content == Content::kDropped ||
                              (view.content == Content::kRows && change.action == kCreateTable);
        const bool empties =
            replaces && CheckOtherStreams(event,
                                          "the table was dropped and created again, and its rows "
                                          "are in another topic or partition than that DDL");
        // A target table that the pipeline does not own yet is truncated before its first row.
        if (replaces ? schema_ != nullptr : change.action == kCreateTable)
          view.content = Content::kEmpty;
        return empties && schema_ != nullptr;
      }
      case kAddColumn:
        if (is_copied(change.column)) CheckNewColumn(event, change.column, change.backfill);
        // This DDL explains the column, so CompareSchemas() ignores its declared default.
        if (view.columns.empty()) return false;
        view.columns.insert(HashColumnName(change.column));
        if (change.backfill.is_known && !change.backfill.text)
          view.dropped_columns.insert(HashNullColumnName(change.column));
        return false;
      case kDropColumn:
        view.columns.erase(HashColumnName(existing_column));
        if (view.content != Content::kEmpty)
          view.dropped_columns.insert(HashColumnName(existing_column));
        return false;
      case kRenameColumn:
        if (is_copied(existing_column)) {
          ReportUnlessEmpty(event,
                            fmt::format("column {} was renamed to {}, which would be NULL in "
                                        "older rows",
                                        existing_column, change.new_column));
        }
        if (view.columns.erase(HashColumnName(existing_column)) > 0)
          view.columns.insert(HashColumnName(change.new_column));
        return false;
      default:
        ReportUnlessEmpty(event,
                          "DDL such as DROP PARTITION has changed rows without an event for each");
        return false;
    }
  }

  // Tracks the rename of this table. `new_history` is null if the new name is not selected.
  void TrackRename(const DecodedEvent& event, const formats::DdlChange& change,
                   TableHistory* new_history) {
    if (new_history != nullptr) {
      const Content old_content = GetView(event).content;
      const bool is_empty =
          old_content == Content::kEmpty || (schema_ == nullptr && old_content != Content::kRows);
      ReportUnlessEmpty(
          event,
          fmt::format(
              "the table was renamed to {}, whose target table would be missing the earlier rows",
              change.new_table.ToString()));
      if (Content& content = new_history->GetView(event).content; is_empty) {
        content = content == Content::kRows || content == Content::kDropped ? Content::kDropped
                                                                            : Content::kEmpty;
      } else {
        content = Content::kRows;
      }
    }
    TrackSchemaChange(event, {formats::DdlChange::Action::kDropTable});
  }

  // Tracks the rename of an unselected table to this table's name.
  void TrackIncomingRename(const DecodedEvent& event, const formats::DdlChange& change) {
    ReportGap(event, fmt::format("{} was renamed to this name, and its rows have not been copied",
                                 change.table.ToString()));
    GetView(event).content = Content::kRows;
  }

  void Store(FeedState& updates) const {
    for (size_t stream = 0; stream < used_views_.size(); ++stream) {
      const StreamView* view = used_views_[stream];
      if (view == nullptr) continue;
      std::string stored(1, static_cast<char>(view->content));
      AppendBigEndian(stored, view->first_row_order);
      AppendBigEndian(stored, view->ddl_order);
      AppendBigEndian(stored, static_cast<uint32_t>(view->columns.size()));
      for (const uint32_t hash : view->columns) AppendBigEndian(stored, hash);
      for (const uint32_t hash : view->dropped_columns) AppendBigEndian(stored, hash);
      StoreTableEntry(updates, kHistoryPrefix, observed_.id, review_.event_batch.streams[stream],
                      stored);
    }
  }

 private:
  enum class Content : uint8_t { kUnknown, kEmpty, kRows, kDropped };

  // Events are in order only within a stream, so each has its own view of the table.
  struct StreamView {
    Content content = Content::kUnknown;
    // SourcePosition::order of the first row change, and of the last DDL that was harmless only
    // because it followed none in another stream. 0: none.
    uint64_t first_row_order = 0;
    uint64_t ddl_order = 0;
    std::set<uint32_t> columns;  // Hashes of the names that were last declared.
    std::set<uint32_t> dropped_columns;
    const formats::DeclaredSchema* declared = nullptr;  // Not stored.
  };

  StreamView& GetView(const DecodedEvent& event) {
    StreamView*& view = used_views_[event.origin.stream];
    if (view == nullptr) view = &views_[review_.event_batch.streams[event.origin.stream]];
    return *view;
  }

  void ReportGap(const DecodedEvent& event, const std::string& message) const {
    review_.ReportGap(event, observed_.name, message, kNewSnapshotHint);
  }

  void ReportUnlessEmpty(const DecodedEvent& event, const std::string& message) {
    const Content content = GetView(event).content;
    const auto has_rows = [](const auto& view) { return view.second.first_row_order != 0; };
    // If no stream has recorded a row change, the target table may predate these records.
    const bool is_unrecorded = content == Content::kUnknown && schema_ != nullptr &&
                               std::ranges::none_of(views_, has_rows);
    if (content == Content::kRows || is_unrecorded) return ReportGap(event, message);
    CheckOtherStreams(event, message);
  }

  // Reports `message` and returns false if another stream has row changes that may precede `event`.
  bool CheckOtherStreams(const DecodedEvent& event, const std::string& message) {
    StreamView& view = GetView(event);
    const uint64_t order = event.position.is_ordered ? event.position.order : kLatestOrder;
    for (const auto& [stream, other] : views_) {
      if (&other == &view || other.first_row_order == 0 || other.first_row_order > order) continue;
      ReportGap(event, message);
      return false;
    }
    view.ddl_order = order;
    return true;
  }

  void CheckFirstRow(const DecodedEvent& event, StreamView& view) {
    view.first_row_order =
        event.position.is_ordered ? std::max(event.position.order, kEarliestOrder) : kEarliestOrder;
    for (const auto& [stream, other] : views_) {
      if (&other == &view || other.ddl_order < view.first_row_order) continue;
      ReportGap(event, fmt::format("{} has DDL that dropped, renamed or changed the table, and the "
                                   "order of that DDL and this event cannot be kept",
                                   stream));
    }
  }

  // The schemas in the change events are the only sign of DDL that PostgreSQL gives.
  void CompareSchemas(const DecodedEvent& event, StreamView& view) {
    view.declared = event.declared;
    std::set<uint32_t> removed = std::exchange(view.columns, {});
    const bool compares = !removed.empty() && view.content == Content::kRows;
    std::vector<const formats::DeclaredSchema::DeclaredColumn*> added;
    for (const auto& column : event.declared->columns) {
      const uint32_t hash = HashColumnName(column.name);
      view.columns.insert(hash);
      if (view.dropped_columns.erase(HashNullColumnName(column.name)) > 0 && column.backfill.text &&
          schema_->HasColumn(column.name))
        CheckNewColumn(event, column.name, {});
      if (removed.erase(hash) == 0 && schema_->HasColumn(column.name)) added.push_back(&column);
    }
    const auto excluded = std::ranges::find_if(
        schema_->excluded_column_ids,
        [&](const auto& column) { return removed.contains(HashColumnName(column.first)); });
    if (!added.empty() && excluded != schema_->excluded_column_ids.end()) {
      throw Error(
          ErrorKind::kTable,
          {.message = fmt::format("{}: the excluded column {} is gone and column {} is new, so "
                                  "it may have been renamed",
                                  review_.event_batch.FormatOrigin(event.origin), excluded->first,
                                  added[0]->name),
           .location = {.table = observed_.name.ToString()},
           .hint = fmt::format("add {} to --exclude-columns; or, if it is another column, "
                               "remove {} from --exclude-columns",
                               added[0]->name, excluded->first),
           .code = ErrorCode::kExclusionConflict});
    }
    if (!compares) return;
    for (const auto* column : added) {
      if (removed.empty()) {
        // DDL in another stream may have supplied the value that is missing from the declared
        // schema.
        const std::optional<std::string>* fill = schema_->history.FindBackfillValue(column->name);
        const bool has_ddl_backfill =
            !column->backfill.text && fill != nullptr && fill->has_value();
        CheckNewColumn(event, column->name,
                       has_ddl_backfill ? formats::Backfill{.text = *fill} : column->backfill);
      } else {
        ReportGap(event, fmt::format("column {} is new and another is gone, so it may have been "
                                     "renamed, and would be NULL in older rows",
                                     column->name));
      }
    }
    view.dropped_columns.merge(removed);
  }

  void CheckNewColumn(const DecodedEvent& event, const std::string& column,
                      const formats::Backfill& backfill) {
    const std::optional<std::string>* fill =
        schema_ != nullptr ? schema_->history.FindBackfillValue(column) : nullptr;
    if (GetView(event).dropped_columns.erase(HashColumnName(column)) > 0) {
      ReportUnlessEmpty(
          event,
          fmt::format(
              "column {} was dropped and added again, and the target table has its earlier values",
              column));
    } else if (!backfill.is_known || (fill != nullptr && *fill != backfill.text)) {
      ReportUnlessEmpty(
          event, fmt::format("column {} is new, and the feed is missing its values in older rows",
                             column));
    }
  }

  ReviewContext& review_;
  const ObservedSchema& observed_;
  const TableSchema* schema_;
  std::map<std::string, StreamView> views_;  // By stream.
  std::vector<StreamView*> used_views_;      // By the batch's stream index.
};

}  // namespace

void TrackTableHistories(ReviewContext& review) {
  const EventBatch& event_batch = review.event_batch;
  std::vector<std::unique_ptr<TableHistory>> histories(review.tables.size());
  for (size_t index = 0; index < histories.size(); ++index) {
    const auto [is_selected, stored] = review.tables[index];
    if (!is_selected) continue;
    histories[index] = std::make_unique<TableHistory>(
        review, event_batch.tables[index], stored != nullptr ? stored->schema.get() : nullptr);
  }
  std::vector<bool>& truncates = review.result.truncates;
  truncates.resize(event_batch.events.size());
  for (size_t index = 0; index < event_batch.events.size(); ++index) {
    if (review.result.skipped[index]) continue;
    const DecodedEvent& event = event_batch.events[index];
    TableHistory* history = histories[event.table].get();
    const formats::DdlChange* change = event_batch.FindSchemaChange(event);
    if (change == nullptr) {
      truncates[index] =
          review.tables[event.table].stored != nullptr && history->TrackRowChange(event);
    } else if (change->action != formats::DdlChange::Action::kRenameTable) {
      truncates[index] = history != nullptr && history->TrackSchemaChange(event, *change);
    } else if (const auto& new_history =
                   histories[event_batch.schema_changes[event.schema_change].new_table];
               history != nullptr) {
      history->TrackRename(event, *change, new_history.get());
    } else if (new_history) {
      new_history->TrackIncomingRename(event, *change);
    }
  }
  for (const std::unique_ptr<TableHistory>& history : histories) {
    if (history) history->Store(review.result.state_updates);
  }
}

}  // namespace tailrace::feed
