#include "feed/event_converter.h"

#include <fmt/format.h>

#include <deque>

#include "feed/adopted_types.h"
#include "feed/exclusions.h"
#include "feed/schema_inference.h"
#include "formats/field_decoder.h"
#include "model/change/row_image.h"
#include "model/types/decimal.h"

namespace tailrace::feed {
namespace {

constexpr const char* kFullRowImageHint =
    "configure the source to log full row images (in PostgreSQL, REPLICA IDENTITY FULL)";

// Converts one table's events to changes.
class TableEventConverter {
 public:
  TableEventConverter(const ObservedSchema& observed, const TableSchema& schema, Arena& arena)
      : observed_(observed),
        schema_(schema),
        arena_(arena),
        cells_(observed.columns.size()),
        before_(schema.columns.size()),
        after_(schema.columns.size()) {
    for (const Column& column : schema.columns) {
      const size_t observed_index =
          std::ranges::find(observed.columns, column.name, &Column::name) -
          observed.columns.begin();
      has_same_layout_ =
          has_same_layout_ && observed_index == observed_indexes_.size() && !IsAdopted(column);
      normalizes_ = normalizes_ || column.zero_is_null || !column.encoding.empty();
      observed_indexes_.push_back(observed_index);
    }
  }

  // Throws a row Error if `event` does not identify its row or is missing the new values.
  Change ToChange(const DecodedEvent& event, uint32_t table) {
    Change change{event.operation, table};
    edited_ = !has_same_layout_ || event.column_count != observed_indexes_.size();
    UnpackRow(event.before, event.column_count, before_);
    UnpackRow(event.after, event.column_count, after_);
    if (normalizes_) {
      NormalizeRow(before_);
      NormalizeRow(after_);
    }
    if (event.operation == Operation::kTruncate) {
      if (event.in_order) return change;
      throw formats::MakeMessageError(
          "the event truncates the table, but the topic has several partitions, so its order "
          "relative to other events is unknown",
          "give the table's topic one partition");
    }
    if (event.operation != Operation::kDelete && !event.after)
      throw formats::MakeMessageError("the event has no new row");
    if (event.operation == Operation::kInsert) {
      CompleteInsert(event);
    } else if (schema_.key.empty()) {
      CompleteKeyless(event);
      change.before = Row::Pack(before_, arena_);
    } else if (FindOldKey(event)) {
      change.before = Row::Pack(before_, arena_);
    }
    if (event.operation != Operation::kDelete) {
      RequireKey(after_);
      change.after = edited_ ? Row::Pack(after_, arena_) : event.after;
    }
    return change;
  }

  void FillReject(const DecodedEvent& event, Reject& reject) {
    reject.operation = event.operation;
    reject.diagnostic.location.table = schema_.name.ToString();
    for (const auto& [row, image] :
         {std::pair{event.before, &reject.before}, {event.after, &reject.after}}) {
      UnpackRow(row, event.column_count, after_);
      *image = MakeTextImage(schema_, Row::Pack(after_, arena_));
    }
  }

 private:
  void UnpackRow(Row row, size_t width, std::vector<Cell>& out) {
    if (row) row.Unpack(std::span(cells_).first(width));
    for (size_t index = 0; index < out.size(); ++index)
      out[index] = row && observed_indexes_[index] < width ? cells_[observed_indexes_[index]]
                                                           : Cell::Absent();
  }

  void NormalizeRow(std::vector<Cell>& cells) {
    for (size_t index = 0; index < cells.size(); ++index) {
      if (!cells[index].has_bytes()) continue;
      try {
        NormalizeCell(index, cells[index]);
      } catch (const Error& error) {
        throw error.WithLocation({.column = schema_.columns[index].name});
      }
    }
  }

  void NormalizeCell(size_t index, Cell& cell) {
    const Column& column = schema_.columns[index];
    if (column.zero_is_null && cell.bytes().starts_with("0000-00-00")) {
      SetCell(cell, {});
    } else if (column.encoding == kTrimmedEncoding && column.type.kind == TypeKind::kDecimal) {
      TrimDecimal(cell);
    } else if (IsAdopted(column) && column.type.kind < TypeKind::kArray) {
      std::string scratch;
      std::optional<Value> value;
      if (column.encoding == kAdoptedDebeziumEncoding && observed_.has_undeclared_encodings) {
        const bool is_number =
            observed_.columns[observed_indexes_[index]].type.kind <= TypeKind::kDecimal;
        value = DecodeByTargetType(cell.bytes(), is_number, column.type, scratch);
      }
      if (!value && column.type.kind >= TypeKind::kDate)
        value = formats::ParseSourceText(cell.bytes(), column.type, scratch);
      if (!value) return;
      std::string text;
      AppendText(text, *value, column.type.kind);
      cell = Cell::FromBytes(arena_.Copy(text));
    }
  }

  void TrimDecimal(Cell& cell) {
    const std::optional<DecimalParts> parts = SplitDecimal(cell.bytes());
    if (!parts) return;
    const auto [negative, whole, fraction] = parts->Normalize();
    const std::string text =
        fmt::format("{}{}{}{}", negative ? "-" : "", whole.empty() ? "0" : whole,
                    fraction.empty() ? "" : ".", fraction);
    if (text != cell.bytes()) SetCell(cell, Cell::FromBytes(arena_.Copy(text)));
  }

  // Returns the value of column `index`, which is missing from the event's row.
  [[nodiscard]] Cell GetBackfill(const DecodedEvent& event, size_t index) const {
    const std::string& name = schema_.columns[index].name;
    const auto backfill = observed_.backfills.find(name);
    const bool precedes_column = observed_indexes_[index] >= event.column_count;
    // Another partition may have delivered the column before this partition's older events.
    const bool may_be_late = !event.in_order && event.declared != nullptr;
    if (backfill != observed_.backfills.end() && (precedes_column || may_be_late))
      return Cell::FromBytes(backfill->second);
    const auto* fill = may_be_late ? schema_.history.FindBackfillValue(name) : nullptr;
    return fill != nullptr && *fill ? Cell::FromBytes(**fill) : Cell();
  }

  void SetCell(Cell& cell, Cell value) {
    cell = value;
    edited_ = true;
  }

  void CompleteInsert(const DecodedEvent& event) {
    for (size_t index = 0; index < after_.size(); ++index) {
      if (!after_[index].absent()) continue;
      if (event.has_unavailable_value) {
        throw formats::MakeMessageError(
            "the event inserts a row without this value, as Debezium does if the key of a row with "
            "a large value changes",
            kFullRowImageHint)
            .WithLocation({.column = schema_.columns[index].name});
      }
      SetCell(after_[index], GetBackfill(event, index));
    }
  }

  void CompleteKeyless(const DecodedEvent& event) {
    if (!event.before) {
      throw formats::MakeMessageError(
          "the event is missing the old row, and the table has no key to identify the row",
          "name the key with --key");
    }
    for (size_t index = 0; index < before_.size(); ++index) {
      const std::string& name = schema_.columns[index].name;
      if (before_[index].absent() && !event.before_omits_nulls &&
          schema_.history.FindBackfillValue(name) == nullptr) {
        throw formats::MakeMessageError(
            "the event's old row is missing this value, and the table has no key to identify the "
            "row",
            "name the key with --key; or, if the column was dropped, give --exclude-columns")
            .WithLocation({.column = name});
      }
      if (before_[index].absent()) before_[index] = GetBackfill(event, index);
      if (after_[index].absent()) SetCell(after_[index], before_[index]);
    }
  }

  // Reduces before_ to the old key, because its other values may be placeholders. Returns true if
  // the change needs the old key.
  bool FindOldKey(const DecodedEvent& event) {
    bool changes_key = false;
    for (const size_t index : schema_.key) {
      if (after_[index].absent()) SetCell(after_[index], before_[index]);
      // A before image that is identified by other columns may have had any key.
      if (!event.before || before_[index].null()) before_[index] = after_[index];
    }
    RequireKey(before_);
    for (size_t index = 0; index < before_.size(); ++index) {
      if (!std::ranges::contains(schema_.key, index)) {
        before_[index] = Cell::Absent();
      } else if (after_[index].has_bytes()) {
        changes_key = changes_key || before_[index].bytes() != after_[index].bytes();
      }
    }
    return changes_key || event.operation == Operation::kDelete;
  }

  void RequireKey(std::span<const Cell> cells) const {
    for (const size_t index : schema_.key) {
      if (cells[index].has_bytes()) continue;
      throw formats::MakeMessageError(
          "the event has no value for this column of the key, and so identifies no row",
          fmt::format("check --key, keep the messages' keys, or {}", kFullRowImageHint))
          .WithLocation({.column = schema_.columns[index].name});
    }
  }

  const ObservedSchema& observed_;
  const TableSchema& schema_;
  Arena& arena_;
  std::vector<size_t> observed_indexes_;  // By schema column.
  bool has_same_layout_ = true;
  bool normalizes_ = false;
  bool edited_ = false;
  std::vector<Cell> cells_;
  std::vector<Cell> before_;
  std::vector<Cell> after_;
};

class EventBatchConverter {
 public:
  EventBatchConverter(const EventBatch& event_batch, std::span<const TableState> tables,
                      const Checkpoint& checkpoint)
      : event_batch_(event_batch), tables_(tables), result_{.epochs = checkpoint.epochs} {
    for (const ObservedSchema& observed : event_batch.tables) {
      const TableState* table = FindTable(tables, observed.id);
      TableContext& context = contexts_.emplace_back();
      if (table != nullptr && table->suspension_reason.empty()) {
        context.table = static_cast<uint32_t>(table - tables.data());
        context.converter.emplace(observed, *table->schema, result_.batch.arena);
      }
      if (observed.epoch != 0) EnterEpoch(observed, context);
    }
  }

  // With `keeps_text`, a reject may store the raw message.
  ConvertedBatch Convert(EventBatchReview batch_review, bool keeps_text) && {
    const EventBatchReview& review = result_.review = std::move(batch_review);
    result_.batch.changes.reserve(event_batch_.events.size());
    result_.origins.reserve(event_batch_.events.size());
    for (size_t index = 0; index < event_batch_.malformed_messages.size(); ++index) {
      if (review.skipped_malformed[index]) continue;
      const MalformedMessage& message = event_batch_.malformed_messages[index];
      Reject& reject = AddReject(message.origin, message.diagnostic);
      if (keeps_text) reject.after = {{"message", message.text}};
    }
    for (size_t index = 0; index < event_batch_.events.size(); ++index) {
      const DecodedEvent& event = event_batch_.events[index];
      TableContext& context = contexts_[event.table];
      if (index == review.replay_begin) result_.replay_begin = result_.batch.changes.size();
      if (!context.converter || review.skipped[index]) continue;
      if (review.truncates[index]) AddChange({Operation::kTruncate, context.table}, event.origin);
      if (event_batch_.FindSchemaChange(event) != nullptr) continue;
      if (event.epoch != 0 &&
          (event.epoch < context.epoch || event.operation == Operation::kTruncate))
        continue;
      try {
        AddChange(context.converter->ToChange(event, context.table), event.origin);
        WarnIfUnordered(event, context);
        WarnIfPositionless(event, context);
      } catch (const Error& error) {
        context.converter->FillReject(event, AddReject(event.origin, error.diagnostics()[0]));
      }
      if (index < review.replay_end) result_.replay_end = result_.batch.changes.size();
    }
    result_.replay_end = std::max(result_.replay_end, result_.replay_begin);
    std::ranges::stable_sort(result_.rejects, {}, &Reject::id);
    return std::move(result_);
  }

 private:
  struct TableContext {
    uint32_t table = 0;
    std::optional<TableEventConverter> converter;
    int64_t epoch = 0;
    bool has_warned_of_order = false;
    bool has_checked_position = false;
  };

  // The first partition to show a new epoch truncates the table, and older events from other
  // partitions are then skipped. No partition has to wait.
  void EnterEpoch(const ObservedSchema& observed, TableContext& context) {
    int64_t& known = result_.epochs[observed.id];
    const auto truncates = [&](const DecodedEvent& event) {
      return event.operation == Operation::kTruncate && event.epoch != 0 &&
             &event_batch_.tables[event.table] == &observed;
    };
    if (observed.epoch > known && context.converter &&
        (known != 0 || std::ranges::any_of(event_batch_.events, truncates)))
      AddChange({Operation::kTruncate, context.table}, {});
    context.epoch = known = std::max(known, observed.epoch);
  }

  void AddChange(const Change& change, const MessageOffset& origin) {
    result_.batch.changes.push_back(change);
    result_.origins.push_back(origin);
  }

  // The reject's id is only a sort key.
  Reject& AddReject(const MessageOffset& origin, Diagnostic diagnostic) {
    diagnostic.message = event_batch_.FormatOrigin(origin) + ": " + diagnostic.message;
    return result_.rejects.emplace_back(
        Reject{.id = origin.offset, .diagnostic = std::move(diagnostic)});
  }

  void WarnIfUnordered(const DecodedEvent& event, TableContext& context) {
    const TableSchema& schema = *tables_[context.table].schema;
    if (event.in_order || event.epoch != 0 || event.operation == Operation::kInsert ||
        !schema.key.empty() || std::exchange(context.has_warned_of_order, true))
      return;
    result_.review.warnings.push_back(
        schema.name.ToString() +
        " has no key, and its topic has several partitions: all the events "
        "of a row must be in one");
  }

  void WarnIfPositionless(const DecodedEvent& event, TableContext& context) {
    // An insert without a position may be part of a snapshot.
    if (event.operation == Operation::kInsert || std::exchange(context.has_checked_position, true))
      return;
    const TableSchema& schema = *tables_[context.table].schema;
    if (event.position.id != 0 || event.epoch != 0 || !schema.key.empty()) return;
    result_.review.warnings.push_back(
        schema.name.ToString() +
        " has no key, and its events have no source position, so redelivered "
        "events would be applied twice; name its key with --key");
  }

  const EventBatch& event_batch_;
  std::span<const TableState> tables_;
  ConvertedBatch result_;
  std::deque<TableContext> contexts_;  // By observed schema.
};

}  // namespace

ConvertedBatch ConvertEventBatch(const EventBatch& event_batch, std::span<const TableState> tables,
                                 const PipelineState& state, const TableSelection& selection,
                                 const Context& context) {
  return EventBatchConverter(event_batch, tables, state.checkpoint)
      .Convert(ReviewEventBatch(event_batch, tables, state.checkpoint, selection, context),
               /*keeps_text=*/SelectsEverything(state.definition.selection));
}

void EventOriginIndex::AddOrigin(const std::string& table, Diagnostic& diagnostic) {
  const std::vector<Change>& changes = converted_.batch.changes;
  for (size_t index = by_key_.empty() ? 0 : changes.size(); index < changes.size(); ++index) {
    const TableSchema& schema = *tables_[changes[index].table].schema;
    if (changes[index].operation != Operation::kTruncate)
      by_key_[{schema.name.ToString(), FormatRowKey(schema, changes[index])}] =
          converted_.origins[index];
  }
  if (const auto found = by_key_.find({table, diagnostic.location.key}); found != by_key_.end())
    diagnostic.message = event_batch_.FormatOrigin(found->second) + ": " + diagnostic.message;
}

}  // namespace tailrace::feed
