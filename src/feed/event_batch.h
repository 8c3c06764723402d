#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/error.h"
#include "formats/event.h"
#include "model/change/batch.h"
#include "model/schema/table_schema.h"

namespace tailrace::feed {

// The stored TableSchema::storage_fingerprint of a table with ObservedSchema::in_default_schema.
inline constexpr const char* kInDefaultSchema = "default schema";

// A table's schema as observed in the events of one batch.
struct ObservedSchema {
  std::string id;
  TableName name;
  bool in_default_schema = false;
  std::vector<Column> columns;        // In the order in which they first appear.
  size_t first_row_column_count = 0;  // Of the first after image, or 0.
  std::vector<std::string> key;
  std::vector<std::string> conflicting_key;      // Declared by a later event.
  std::vector<std::string> identity;             // The longest: see Event::before_is_identity.
  int64_t epoch = 0;                             // The latest epoch, which alone determines `key`.
  bool keyless = false;                          // An event of that epoch has no key.
  bool has_changes = false;                      // False if the batch has only DDL for the table.
  bool has_undeclared_encodings = false;         // See Event.
  bool has_unenforced_key = false;               // See Event.
  std::map<std::string, std::string> backfills;  // By column: see formats::Backfill.
  // Columns in which a default value may stand for NULL. See DeclaredSchema.
  std::set<std::string> columns_with_default_value;
  std::set<std::shared_ptr<const formats::DeclaredSchema>> declared_schemas;
};

struct MessageOffset {
  uint32_t stream = 0;
  int64_t offset = 0;
  int64_t line = 0;
};

// One event. Its rows have a cell for each of the first `column_count` columns of its
// ObservedSchema.
struct DecodedEvent {
  static constexpr uint32_t kNoSchemaChange = UINT32_MAX;

  Operation operation;
  bool in_order;  // See Message.
  bool before_omits_nulls;
  bool has_unavailable_value;  // The after image has a placeholder.
  uint32_t table;
  uint32_t column_count;
  Row before;
  Row after;
  MessageOffset origin;
  int64_t epoch;
  formats::SourcePosition position;
  uint64_t fingerprint = 0;  // A hash of the position and the selected values.
  const formats::DeclaredSchema* declared = nullptr;
  // For DDL: an index into EventBatch::schema_changes.
  uint32_t schema_change = kNoSchemaChange;
  bool starts_snapshot = false;
};

struct SchemaChangeRecord {
  formats::DdlChange change;
  uint32_t new_table = 0;  // For a table rename: the index of the new name's ObservedSchema.
};

struct MalformedMessage {
  MessageOffset origin;
  Diagnostic diagnostic;
  std::string text;
};

// The events read for one cycle. Independent of stored state, so that it can be reapplied after
// other processes commit.
struct EventBatch {
  std::vector<ObservedSchema> tables;
  std::vector<std::string> streams;
  std::vector<DecodedEvent> events;
  std::vector<MalformedMessage> malformed_messages;
  std::vector<SchemaChangeRecord> schema_changes;
  // For Checkpoint::feed_state: see kTopicTablePrefix.
  std::vector<std::string> new_topic_table_keys;
  size_t retained_bytes = 0;      // Of malformed messages, and input that cannot be read again.
  bool is_first = false;          // The first batch of this process.
  bool is_input_drained = false;  // No further message was available when the batch ended.
  bool has_null_despite_default = false;
  Arena arena;
  Position end;
  WallTime as_of;  // See Batch. Zero if it is not known.

  [[nodiscard]] bool empty() const { return events.empty() && malformed_messages.empty(); }
  // Returns null if `event` is a row change.
  [[nodiscard]] const formats::DdlChange* FindSchemaChange(const DecodedEvent& event) const {
    return event.schema_change != DecodedEvent::kNoSchemaChange
               ? &schema_changes[event.schema_change].change
               : nullptr;
  }
  // Includes the memory needed to copy and collapse the rows.
  [[nodiscard]] size_t bytes() const {
    return arena.used() + retained_bytes +
           ((events.size() + malformed_messages.size()) *
            (sizeof(DecodedEvent) + Batch::kBytesPerChange));
  }
  // "line 7", or "orders[2] offset 7".
  [[nodiscard]] std::string FormatOrigin(const MessageOffset& origin) const {
    return origin.line > 0 ? "line " + std::to_string(origin.line)
                           : streams[origin.stream] + " offset " + std::to_string(origin.offset);
  }
};

}  // namespace tailrace::feed
