#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/schema/table_schema.h"

// Encodes values as Kafka Connect JSON with Debezium's logical types.
namespace tailrace::kafka {

enum class ConnectFieldType : uint8_t {
  kText,  // The output of AppendText(), which can represent any value.
  kBoolean,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat,
  kDouble,
  kDecimal,
  kBytes,
  kJson,
  kUuid,
  kDate,
  kMicroTime,
  kNanoTime,
  kMicroTimestamp,
  kNanoTimestamp,
  kZonedTimestamp,
};

ConnectFieldType GetFieldType(const Type& type);

// Return the Connect schema type, and the logical type name (empty if there is none).
std::string_view GetConnectTypeName(ConnectFieldType field_type);
std::string_view GetLogicalTypeName(ConnectFieldType field_type);

// Returns the JSON schema of the struct field for `column`.
std::string FormatFieldSchema(const Column& column, ConnectFieldType field_type, bool optional);

// Appends `value` as JSON. Returns false, and appends nothing, if `field_type` cannot represent it
// exactly; kText always can. Throws a row Error for invalid UTF-8.
bool AppendField(std::string& out, const Value& value, const Type& type,
                 ConnectFieldType field_type);

// Appends `text` as a JSON string. Throws a row Error for invalid UTF-8.
void AppendQuoted(std::string& out, std::string_view text);

}  // namespace tailrace::kafka
