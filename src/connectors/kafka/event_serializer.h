#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "connectors/kafka/connect_fields.h"
#include "model/change/row.h"
#include "model/change/source_commit.h"

namespace tailrace::kafka {

struct ChangeEvent {
  char op;
  std::span<const Cell> before;  // Empty if the event has no before image.
  std::span<const Cell> after;
  int64_t epoch;
  WallTime written_at;
  SourceCommit commit;
  bool has_unenforced_key = false;
};

struct EventSummary {
  char op;
  int64_t epoch;
};

// Parses the suffix of a value from EventSerializer::SerializeValue(). Returns nullopt for other
// values.
std::optional<EventSummary> SummarizeEvent(std::string_view value);

// Serializes the keys and values of one table's events. A result is valid until the next call of
// the same method. Throws a row Error for a value that cannot be serialized.
class EventSerializer {
 public:
  // `prefix`, `database` and `target` are the constant fields of each event's `source` block.
  EventSerializer(SchemaPtr table, const std::string& prefix, const std::string& database,
                  const TableName& target);

  // A message's JSON, split because the schema rarely changes.
  struct SchemaAndPayload {
    std::string_view schema;
    std::string_view payload;

    [[nodiscard]] size_t size() const { return schema.size() + payload.size(); }
  };

  [[nodiscard]] const SchemaPtr& table() const { return table_; }

  SchemaAndPayload SerializeKey(std::span<const Cell> row);
  SchemaAndPayload SerializeValue(const ChangeEvent& event);

  // Returns the row's key in an encoding that is independent of column widths.
  std::string_view EncodePartitionKey(std::span<const Cell> row);

 private:
  // The fields and cached schema of a Connect struct. A value that its default field type cannot
  // represent is written as text, and that message's schema declares a string.
  struct StructSchemaCache {
    std::vector<size_t> columns;
    std::vector<ConnectFieldType> field_types;  // By column.
    std::vector<ConnectFieldType> cached_field_types;
    std::string schema;
    std::string payload;
  };

  // Returns false after changing a field type or `literal_`; the caller must rebuild the payload.
  bool AppendStruct(StructSchemaCache& cache, std::span<const Cell> row, bool use_placeholder);
  bool AppendValue(std::string& out, std::span<const Cell> row, size_t column,
                   ConnectFieldType field_type);
  Value DecodeCell(std::span<const Cell> row, size_t column);
  [[nodiscard]] std::string FormatStructSchema(const StructSchemaCache& cache, const char* suffix,
                                               bool optional) const;

  SchemaPtr table_;
  std::string schema_name_;
  std::string source_;  // The fields of `source` that never change.
  std::vector<std::string> labels_;
  std::vector<ConnectFieldType> default_field_types_;
  StructSchemaCache key_;
  StructSchemaCache value_;
  // A real value in the event equals the unavailable-value placeholder.
  bool literal_ = false;
  std::string partition_key_;
  std::string buffer_;
};

// Returns the partition that the Java client's default partitioner chooses for `key`.
int ComputePartition(std::string_view key, int partition_count);

}  // namespace tailrace::kafka
