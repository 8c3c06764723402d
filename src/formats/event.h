#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "formats/ddl.h"
#include "formats/source_position.h"
#include "model/change/batch.h"
#include "model/types/type.h"

namespace tailrace::formats {

// No supported source allows a table more columns.
inline constexpr size_t kMaxColumnCount = 4096;

// One value of a row, as GetTextCodec() reads it.
struct Field {
  std::string_view name;
  // A type that can represent the value; lives as long as the Decoder. Null for an untyped NULL.
  const Type* type = nullptr;
  Cell cell;
  bool is_required_or_defaulted = false;  // The event declares it NOT NULL, or with a default.
};

// The columns that the schema in a Debezium message declares.
struct DeclaredSchema : std::enable_shared_from_this<DeclaredSchema> {
  struct DeclaredColumn {
    std::string name;
    Backfill backfill;
    // Set for an optional column with a default, which the converter may write in place of NULL.
    std::optional<std::string> null_substitute;
  };

  std::vector<DeclaredColumn> columns;
  bool has_null_substitutes = false;
};

// A change to one row, independent of the message format. Its views are valid only during the
// Listener call.
struct Event {
  Operation operation = Operation::kInsert;
  std::string_view database;  // Above the schema, if the source has both.
  std::string_view schema;
  std::string_view table;
  bool in_default_schema = false;
  std::vector<Field> before;  // Empty if there is no such image.
  std::vector<Field> after;
  std::vector<std::string_view> key;  // Empty if the event declares no key.
  bool before_is_identity = false;    // `before` has only the key, or else every column.
  bool before_omits_nulls = false;    // NULL columns are missing from `before`.
  // Equal for the delete and the insert that form one key change. Empty if unknown.
  std::string_view key_change_id;
  int64_t epoch = 0;  // See docs/connectors/kafka-target.md. 0: no epoch.
  SourcePosition position;
  const DeclaredSchema* declared = nullptr;  // Owned by a shared_ptr.
  bool has_undeclared_encodings = false;     // A Debezium event without a schema.
  bool starts_snapshot = false;
  bool has_unenforced_key = false;  // tailrace wrote it, and its source does not enforce `key`.
  // An insert's `after` has every column of the table, and the producer reports no DDL.
  bool inserts_list_columns = false;

  [[nodiscard]] TableName GetTableName() const { return {std::string(schema), std::string(table)}; }
};

// A message's position relative to source transaction boundaries.
enum class TransactionMarker : uint8_t {
  kNone,
  kBegin,
  kCommit,
  kInside,  // More should follow, but a commit marker is not guaranteed.
};

class Listener {
 public:
  virtual ~Listener() = default;

  // May throw a row Error.
  virtual void HandleEvent(const Event& event) = 0;
  virtual void HandleWarning(const std::string& warning) = 0;
  // `event` has no rows, and names the table of `change`. May throw a row Error.
  virtual void HandleSchemaChange(const Event& /*event*/, const DdlChange& /*change*/) {}
  // Whether `column` of the event's table is not copied, so that its value need not be valid.
  virtual bool IsColumnExcluded(const Event& /*event*/, std::string_view /*column*/) {
    return false;
  }
};

// Row Errors for a malformed message. They must not quote values.
inline Error MakeMessageError(std::string message, std::string hint = "") {
  return {ErrorKind::kRow, Diagnostic{.message = std::move(message),
                                      .hint = std::move(hint),
                                      .code = ErrorCode::kMalformedEvent}};
}

inline Error MakeColumnLimitError() {
  return MakeMessageError("the event's table has more than 4,096 columns");
}

}  // namespace tailrace::formats
