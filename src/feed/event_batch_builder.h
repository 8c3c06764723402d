#pragma once

#include <absl/container/flat_hash_map.h>

#include <set>

#include "feed/event_batch.h"
#include "feed/feed_state.h"
#include "feed/input.h"
#include "feed/redelivery.h"
#include "formats/decoder.h"
#include "formats/event.h"
#include "model/state/pipeline_state.h"

namespace tailrace::feed {

// Decodes messages into an EventBatch.
class EventBatchBuilder final : private formats::Listener {
 public:
  EventBatchBuilder(formats::Format format, const PipelineState& state, Logger& log);

  // A message that cannot be decoded is recorded as a MalformedMessage.
  formats::TransactionMarker AddMessage(const Message& message);
  // Discards all but the first `event_count` events.
  void Truncate(size_t event_count) { event_batch_.events.resize(event_count); }

  void CountRetainedBytes(size_t size) { event_batch_.retained_bytes += size; }

  [[nodiscard]] const EventBatch& event_batch() const { return event_batch_; }
  [[nodiscard]] bool may_be_in_redelivery() const { return regressions_.is_behind(); }
  EventBatch TakeBatch();

 private:
  struct ColumnIndex {
    absl::flat_hash_map<std::string, size_t> columns;
    std::vector<const Type*> types;                     // The last type seen for each column.
    std::vector<uint8_t> is_selected;                   // By column.
    const formats::DeclaredSchema* declared = nullptr;  // Of the last event.
    std::set<std::string> declared_columns;             // By any schema of the event batch.
  };

  struct LastStreamEvent {
    uint32_t table = UINT32_MAX;
    std::string key_change_id;
    size_t event_index = SIZE_MAX;
  };

  void HandleEvent(const formats::Event& event) override;
  void HandleWarning(const std::string& warning) override;
  void HandleSchemaChange(const formats::Event& event, const formats::DdlChange& change) override;
  bool IsColumnExcluded(const formats::Event& event, std::string_view column) override;
  void AddSchemaChange(const formats::Event& event, formats::DdlChange change);
  void RecordDeclaredSchema(const formats::Event& event, uint32_t table);
  const formats::DeclaredSchema* InferSchema(const formats::Event& event, uint32_t table);
  uint32_t GetDdlTableIndex(formats::Event event, const TableName& name);
  [[nodiscard]] bool IsApplied(const ObservedSchema& table) const;
  // Returns true if an earlier read of the feed already handled the row Error from `message`.
  bool IsErrorAlreadyHandled(const Message& message);
  void HandleTombstone(const Message& tombstone);
  void RecordTopicTable(const std::string& id);
  bool MergeKeyChange(std::string_view key_change_id, const DecodedEvent& decoded);
  uint32_t RegisterTable(const ObservedSchema& table);
  uint32_t GetTableIndex(const formats::Event& event);
  // Stores `fields` in `cells` by column index, adding new columns. Returns a hash of the selected
  // values.
  uint64_t MapFieldsToCells(std::span<const formats::Field> fields, uint32_t table,
                            std::vector<Cell>& cells);

  formats::Decoder decoder_;
  Logger& log_;
  std::set<std::string> logged_warnings_;
  EventBatch event_batch_;
  absl::flat_hash_map<std::string, uint32_t> streams_;
  absl::flat_hash_map<std::string, uint32_t> tables_;
  std::vector<ColumnIndex> column_indexes_;
  std::vector<LastStreamEvent> last_events_;  // By stream.
  // By id: every table so far, without its columns.
  std::map<std::string, ObservedSchema> known_tables_;
  std::set<std::string> tables_with_rows_;  // Ids, as of the last batch.
  const TableSelection given_selection_;
  TableSelection selection_;  // Includes exclusions for renamed tables and columns.
  FeedState renames_;
  // While the feed is reread for newly selected tables: the applied position by table id. The empty
  // id stands for malformed messages.
  std::map<std::string, Position> applied_;

  std::map<std::string, std::set<std::string>> tables_by_topic_;  // Ids.
  const std::optional<Position> start_position_;
  RegressionTracker regressions_;

  std::string_view topic_;  // Of the current message.
  MessageOffset origin_;    // Of the current message.
  bool in_order_ = true;
  const ObservedSchema* tombstone_table_ = nullptr;
  std::string id_;
  std::vector<Cell> before_;
  std::vector<Cell> after_;
};

}  // namespace tailrace::feed
