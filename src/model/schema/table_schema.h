#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/change/position.h"
#include "model/types/type.h"
#include "model/types/value.h"

namespace tailrace {

struct TableName {
  std::string schema;
  std::string table;

  auto operator<=>(const TableName&) const = default;
  [[nodiscard]] std::string ToString() const { return schema + "." + table; }
};

// Decodes the bytes in which a source delivers a column. Codecs are singletons, so a target that
// finds its own codec on a column can pass the bytes through.
class Codec {
 public:
  virtual ~Codec() = default;

  // The result may point into `bytes` or `scratch`.
  virtual Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const = 0;

  // Returns bytes that are equal if and only if two values identify the same row in the change log.
  virtual std::string_view NormalizeKey(std::string_view bytes, std::string& /*scratch*/) const {
    return bytes;
  }
};

// Returns the codec for values in the format of ParseText().
const Codec& GetTextCodec();

enum class IdentityGeneration : uint8_t { kNone, kByDefault, kAlways };

struct SourceExpression;

struct Column {
  int id = 0;  // Stable across renames, and never reused.
  std::string name;
  Type type;
  bool nullable = true;
  IdentityGeneration identity = IdentityGeneration::kNone;
  // For a generated column: the expression by which another database of the same engine can compute
  // it, or empty if there is none.
  std::string expression;
  std::vector<int> computed_from;  // The ids of a generated column's inputs, or a superset.
  std::string locale;  // If not empty, only a database with this one gets the same result.

  std::vector<std::string> labels;  // The labels of a named enum type, in order.

  std::string encoding;  // Source-specific tag from which the source selects the codec.
  const Codec* codec = &GetTextCodec();
  const Codec* raw_codec = nullptr;  // If `codec` transcodes text: a codec that does not.
  bool zero_is_null = false;         // The source must return NULL for the date 0000-00-00.

  bool generated = false;  // Generated at the source. Not serialized.
  // Set for a generated column whose values the log omits, unless the target computes them.
  std::shared_ptr<const SourceExpression> source_expression;
};

// An expression over the columns of one row, in the source's SQL. See ExpressionEvaluator.
struct SourceExpression {
  std::string sql;  // Empty if the source cannot evaluate it outside its table.
  // The columns that `sql` references, including excluded ones. Each native type includes the
  // column's collation.
  std::vector<Column> inputs;
  // The log has the value in every row that it contains, and omits only the effect of cascades.
  bool is_logged = false;
};

// Returns whether both columns have an equal `source_expression`, or neither has one.
bool HaveSameSourceExpression(const Column& left, const Column& right);

// Per-table user options that affect how rows are written.
struct ReplicationOptions {
  bool soft_deletes = false;
  bool loaded_at = false;
  bool raw_text = false;
  bool allows_invalid_utf8 = false;  // Because of `raw_text` or the source's encoding.
  bool json_lines = false;           // Lake files use JSON Lines instead of Parquet.

  bool operator==(const ReplicationOptions&) const = default;
  // Returns whether a target that validates or transcodes text should store the text as binary.
  [[nodiscard]] bool stores_text_as_bytes() const { return raw_text && allows_invalid_utf8; }
};

// The values for which a comparison gives the same result as at the source, in ascending order.
enum class ComparableValues : uint8_t { kNone, kPrintableAscii, kAll };

// A foreign key whose referential actions modify a table's rows without appearing in the source's
// change log.
struct CascadeRule {
  enum class Action : uint8_t { kNone, kCascade, kSetNull };
  struct ColumnPair {
    std::string column;
    std::string parent_column;
    bool ignores_case = false;
    bool ignores_padding = false;
    // The values for which these two flags describe the source's collation completely.
    ComparableValues comparable_values = ComparableValues::kAll;
  };

  TableName parent;
  std::vector<ColumnPair> column_pairs;
  Action on_delete = Action::kNone;
  Action on_update = Action::kNone;
};

// A row's values by column name. Absent columns are omitted.
using TextRowImage = std::vector<std::pair<std::string, std::optional<std::string>>>;

// A table's earlier schemas, from before its target table was altered. Allows older rows in the
// change log to be decoded as rows of the current schema.
struct SchemaHistory {
  Position until;  // The change log has no rows of an earlier schema after this position.
  std::vector<TableName> names;
  // Earlier definitions, by current column name.
  std::map<std::string, std::vector<Column>> column_versions;
  std::vector<std::string> dropped;
  TextRowImage backfill_values;  // The values of added columns in older rows.

  // Returns the current definition of `column`, followed by its earlier definitions.
  [[nodiscard]] std::vector<Column> GetColumnVersions(const Column& column) const;
  // Returns null unless `column` is an added column.
  [[nodiscard]] const std::optional<std::string>* FindBackfillValue(
      const std::string& column) const;
};

// The --columns and --exclude-columns that apply to one table.
struct ColumnFilter {
  std::vector<std::string> included;  // Empty means all columns.
  std::vector<std::string> excluded;

  [[nodiscard]] bool Excludes(const std::string& column) const;
  [[nodiscard]] std::optional<std::string> FindExcluded(std::span<const std::string> columns) const;
  // Equal for equal filters, and empty for one that excludes nothing.
  [[nodiscard]] std::string ToString() const;
};

// One version of a table's schema. Immutable once shared as a SchemaPtr.
struct TableSchema {
  std::string id;  // Stable across renames, and never reused.
  TableName name;
  std::vector<Column> columns;                     // The columns that rows contain, in cell order.
  std::vector<Column> computed;                    // Generated columns that the target computes.
  std::map<std::string, int> excluded_column_ids;  // By column name.
  // Set if the pipeline replicates every new column except the listed ones. Not serialized.
  std::optional<std::vector<std::string>> excluded;
  ColumnFilter filter;  // The filter that selected `columns`. Not serialized.
  // The source's catalog omits columns that the user has no privilege on. Not serialized.
  bool has_hidden_columns = false;
  SchemaHistory history;

  // `key` and `primary_key` are indexes into `columns`.
  // Identifies a row in the change log. If empty, the table is a multiset.
  std::vector<size_t> key;
  std::vector<size_t> primary_key;
  bool primary_key_deferrable = false;
  // If the source does not enforce the uniqueness of `key`: why those columns were chosen.
  std::string unenforced_key_reason;
  ReplicationOptions replication_options;

  // Not empty if the change log may omit an update's unchanged values: a hint on how to enable full
  // row images.
  std::string full_row_image_hint;

  // Indexes, defaults and other objects that a created target table will not have.
  std::vector<std::string> unreplicated_objects;
  // Not serialized, so `storage_fingerprint` must change whenever they do.
  std::vector<CascadeRule> cascades;
  int64_t estimated_rows = 0;
  // Row-level security is enabled at the source. Not serialized.
  bool has_row_security = false;
  // Source-specific value by which the source detects changes missing from its change log.
  std::string storage_fingerprint;

  [[nodiscard]] bool has_unenforced_key() const { return !unenforced_key_reason.empty(); }
  // Returns columns.size() if there is no column named `column`.
  [[nodiscard]] size_t GetColumnIndex(const std::string& column) const;
  [[nodiscard]] bool HasColumn(const std::string& column) const {
    return GetColumnIndex(column) < columns.size();
  }
  // Returns whether a column named `column` would be replicated but is missing from this schema.
  [[nodiscard]] bool IsMissingColumn(const std::string& column) const;
  // Returns whether the table has all the referencing columns of `rule`.
  [[nodiscard]] bool CanApplyCascade(const CascadeRule& rule) const;
  [[nodiscard]] std::vector<std::string> GetColumnNames(const std::vector<size_t>& indexes) const;
};

using SchemaPtr = std::shared_ptr<const TableSchema>;

template <typename Edit>
SchemaPtr CopyAndModify(const TableSchema& schema, const Edit& edit) {
  auto copy = std::make_shared<TableSchema>(schema);
  edit(*copy);
  return copy;
}

struct ForeignKey {
  TableName child;
  std::vector<std::string> columns;
  TableName parent;
  std::vector<std::string> parent_columns;
  // Fully deferrable: no part of the constraint is checked immediately.
  bool deferrable = false;
  bool acts_on_delete = false;
  bool acts_on_update = false;
};

// Returns `table` with only the columns at `column_indexes`. Clears a key that needs any other
// column.
TableSchema ProjectColumns(const TableSchema& table, const std::vector<size_t>& column_indexes);

// Describes each difference between the schemas `before` and `after` that affects rows.
std::vector<std::string> DescribeSchemaChanges(const TableSchema& before, const TableSchema& after);

}  // namespace tailrace
