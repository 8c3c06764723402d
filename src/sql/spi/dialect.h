#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/strings.h"
#include "model/schema/table_schema.h"
#include "sql/spi/statement_batch.h"

namespace tailrace::sql {

// Constant true and false conditions. Not every engine has boolean literals.
inline constexpr const char* kTrueCondition = "1 = 1";
inline constexpr const char* kFalseCondition = "1 = 0";

struct TypedSql {
  std::string sql;
  const Type* type;
};

// Returns the column list of a CREATE TABLE: each quoted name with its type.
std::string FormatColumnDefinitions(const std::vector<TypedSql>& columns);

struct DialectFeatures {
  size_t max_name_bytes;
  size_t max_columns;
  bool deferrable_keys;
  bool keys_after_load;  // A new table loads faster if its keys are added afterwards.
  std::string text_type;
  std::string insert_override;  // Lets an INSERT set GENERATED ALWAYS identity columns.
  // Pseudo-columns that distinguish duplicate rows, if any.
  std::vector<std::string> row_address;
  // NULL-safe equality operator for BuildFingerprint() parts.
  std::string fingerprint_equals;
  std::string lock_state;  // If not empty, blocks other pipelines until the commit.
  // If not empty, the engine supports concurrent writer processes, and this statement makes the
  // server terminate a session that is idle while holding locks.
  std::string set_idle_timeout;
  std::string begin = "BEGIN";
  bool delete_using = true;      // DELETE supports a join.
  bool casts_parameters = true;  // A parameter in a comparison needs a CAST.
  bool unlogged_tables = false;
  // Updating an indexed column deletes and reinserts the row, which triggers foreign key checks.
  bool updates_reinsert = false;
  // If not empty, statements that defer the deferrable constraints, and that check them
  // immediately.
  std::string defer_constraints;
  std::string check_constraints;
  // If not empty, foreign keys are checked row by row, even within a statement; these statements
  // disable and enable the checks.
  std::string disable_constraints;
  std::string enable_constraints;
  bool transactional_ddl = true;
  bool alters_columns = true;        // Can change a column's type and nullability.
  bool alters_keyed_columns = true;  // Can also do so for a key column.
  bool drops_before_keys = true;     // Can drop a column that precedes a key column.
  // Can change a column to any type once the transaction has deleted the rows.
  bool converts_to_any_type = false;
  // A new column's DEFAULT applies without rewriting the rows.
  bool instant_defaults = false;
  bool names_in_characters = false;  // `max_name_bytes` counts characters instead.
  // A statement may reference a temporary table twice.
  bool reopens_temporary_tables = true;
  // A subquery may read the modified table without a derived table.
  bool reads_changed_table = true;
  bool indexes_expressions = true;
  bool aliases_deleted_table = true;      // A DELETE with a LIMIT accepts a table alias.
  std::string key_text_type = text_type;  // For text in the keys of the metadata tables.
  std::string flag_type = text_type;
  std::string cast_text_type = text_type;
  bool declares_keys = true;    // Declared keys are enforced.
  bool column_defaults = true;  // A column can be added with a default.
  bool nullable_keys = true;    // A unique key may include a nullable column.
  bool empty_is_null = false;   // An empty text or byte string is stored as NULL.
  bool has_booleans = true;     // If false, booleans are the numbers 0 and 1.
  // MERGE, if supported, has conditional WHEN clauses that delete.
  bool merge_deletes = true;
  bool loads_row_by_row = false;  // The bulk loader checks foreign keys after each row.
  // INSERT ... SELECT accepts any parameter in its select list.
  bool selects_parameters = true;
  std::string flags_type = text_type;  // Holds one flag character per table column.
  std::string long_type = "BIGINT";
  std::string substring = "substr";
  std::string dummy_from_clause;  // For a SELECT that needs no table.
  std::string merge_terminator;
  std::string create_table = "CREATE TABLE";
  std::string add_column = "ADD COLUMN";
  std::string drop_column = "DROP COLUMN";
  std::string drop_temporary_tables;    // Needed by an engine that sets TargetInfo::max_locks.
  std::string default_backfill_clause;  // Follows the DEFAULT of an added column.
  // An UPDATE keeps a value that compares equal to the new one, so 0 would not become -0.
  bool skips_equal_updates = false;
  bool nan_equals_itself = true;  // If false, float keys are compared by their fingerprints.
  std::string false_condition = kFalseCondition;
  std::string change_type = "TYPE";  // Precedes the new type in ALTER COLUMN.

  // The format strings of statements that Dialect builds.
  std::string update = "UPDATE {table} AS {alias} SET {assignments}";
  std::string update_from =
      "UPDATE {table} AS {alias} SET {assignments} FROM {other} AS {other_alias} WHERE {condition}";
  std::string delete_from = "DELETE FROM {table} AS {alias} WHERE {condition}";
  // {new_table} is available too, and is qualified by the schema.
  std::string rename_table = "ALTER TABLE {table} RENAME TO {new_name}";
  std::string rename_column = "ALTER TABLE {table} RENAME COLUMN {column} TO {new_name}";

  [[nodiscard]] bool IsTooLong(std::string_view name) const {
    return (names_in_characters ? CountCharacters(name) : name.size()) > max_name_bytes;
  }
};

// kByKey is for single-row statements on any table.
enum class JoinMethod : uint8_t { kByIndex, kByScan, kAny, kByKey };

enum class NameKind : uint8_t { kSchema, kTable, kColumn };

// A table or subquery, and its alias in a statement.
struct TableReference {
  std::string rows;
  const char* alias;
};

// The new definition of a column. `column` is quoted.
struct ColumnModification {
  std::string column;
  std::string type;
  bool not_null;
  bool changes_type;
  bool drops_not_null;
};

// The SQL syntax of one engine. Holds no connection.
class Dialect {
 public:
  virtual ~Dialect() = default;

  [[nodiscard]] virtual const DialectFeatures& features() const = 0;

  [[nodiscard]] virtual std::string Quote(std::string_view name) const {
    return QuoteWith(name, '"');
  }
  [[nodiscard]] virtual std::string QuoteLiteral(std::string_view text) const {
    return QuoteWith(text, '\'');
  }
  // Returns a literal for a non-text value, given its engine-neutral `text`.
  [[nodiscard]] virtual std::string FormatConstant(std::string_view text, TypeKind /*kind*/) const {
    return QuoteLiteral(text);
  }
  // Returns SQL for `text` of any length in a metadata table. May add a parameter to `statement`.
  [[nodiscard]] virtual std::string FormatLongText(std::string_view text,
                                                   Statement& /*statement*/) const {
    return QuoteLiteral(text);
  }
  [[nodiscard]] virtual std::string QuoteSchema(std::string_view name) const { return Quote(name); }
  [[nodiscard]] std::string QuoteTable(const TableName& name) const {
    return QuoteSchema(name.schema) + "." + Quote(name.table);
  }
  [[nodiscard]] std::string QuoteAll(const std::vector<std::string>& names) const;

  // Returns the placeholder for parameter `number`, which starts at 1.
  [[nodiscard]] virtual std::string FormatPlaceholder(size_t number) const {
    return "$" + std::to_string(number);
  }
  // Returns `select` limited to `rows` rows.
  [[nodiscard]] virtual std::string LimitRows(const std::string& select, size_t rows) const;
  // Limits an UPDATE or DELETE to one row. Unused if the engine has a row address.
  [[nodiscard]] virtual std::string LimitToOneRow(const std::string& statement) const {
    return statement + " LIMIT 1";
  }
  // Returns the columns of DialectFeatures::row_address, qualified with `t`.
  [[nodiscard]] virtual std::vector<std::string> GetRowAddressColumns() const;
  // Returns an INSERT up to its rows. `identity` is true if a column is GENERATED ALWAYS.
  [[nodiscard]] virtual std::string BuildInsertPrefix(const std::string& table,
                                                      const std::string& columns,
                                                      bool identity) const;
  [[nodiscard]] std::string BuildLoadPrefix(const BulkLoadRequest& load) const {
    return BuildInsertPrefix(load.table, QuoteAll(load.GetColumnNames()), load.sets_identity);
  }
  // Returns an UPDATE without a WHERE clause. Here and in BuildUpdateFrom(), each assignment starts
  // with an unqualified column name.
  [[nodiscard]] virtual std::string BuildUpdate(const TableReference& changed,
                                                const std::vector<std::string>& assignments) const;
  [[nodiscard]] virtual std::string BuildUpdateFrom(const TableReference& changed,
                                                    const std::vector<std::string>& assignments,
                                                    const TableReference& other,
                                                    const std::string& condition) const;
  [[nodiscard]] virtual std::string BuildDelete(const TableReference& table,
                                                const std::string& condition) const;
  // Deletes the rows `t` for which some row `s` of `rows` satisfies `condition`. `unique_match` is
  // true if at most one `s` matches each `t`.
  [[nodiscard]] virtual std::string BuildDeleteUsing(const std::string& table,
                                                     const std::string& rows,
                                                     const std::string& condition,
                                                     bool unique_match) const;
  // Returns the clause that makes a new column auto-increment, or an empty string.
  [[nodiscard]] virtual std::string BuildIdentityClause(const Column& /*column*/,
                                                        bool /*leads_key*/) const {
    return {};
  }
  // Returns an empty string if the engine performs better without the index. `parts` are quoted
  // columns or function calls.
  [[nodiscard]] virtual std::string BuildCreateIndex(
      const TableName& /*table*/, const std::string& /*name*/,
      const std::vector<std::string>& /*parts*/) const {
    return {};
  }
  // Returns an inline index on `columns` for CREATE TABLE, if the engine needs one to join
  // efficiently.
  [[nodiscard]] virtual std::string BuildIndexClause(
      const std::vector<TypedSql>& /*columns*/) const {
    return {};
  }

  // Returns the condition that the boolean `value` is true. The condition is never NULL.
  [[nodiscard]] virtual std::string BuildIsTrue(const std::string& value) const;
  // Returns the condition that any of the staging table's `flags` is 'Y'.
  [[nodiscard]] virtual std::string BuildFlagTest(const std::vector<std::string>& flags) const {
    return Join(flags, " = 'Y' OR ") + " = 'Y'";
  }
  // The condition that the text `value` has a character outside printable ASCII. Empty if the
  // engine cannot express it.
  [[nodiscard]] virtual std::string FormatNonAsciiTest(const std::string& /*value*/) const {
    return {};
  }
  // Returns true if `=` on the target column matches values that the source distinguishes, so that
  // fingerprints must be compared too.
  [[nodiscard]] virtual bool NeedsExactMatch(const Type& /*source*/, const Type& /*target*/) const {
    return false;
  }
  // For a column with TargetColumn::has_alternate_formats: an expression that is equal for all text
  // formats of `value`, and a subquery that returns those formats.
  [[nodiscard]] virtual std::string NormalizeFormat(const std::string& value) const {
    return value;
  }
  [[nodiscard]] virtual std::string ListAlternateFormats(const std::string& value) const {
    return value;
  }
  // For an engine without a row address: returns a hash expression over BuildFingerprint() parts.
  [[nodiscard]] virtual std::string BuildDigest(const std::vector<std::string>& /*parts*/) const {
    return {};
  }
  // Rewrites `statements` so that foreign keys are checked only after the last, if the engine can.
  [[nodiscard]] virtual std::vector<std::string> CombineStatements(
      std::vector<std::string> statements) const {
    return statements;
  }

  // Returns the clauses that follow the column list in the CREATE TABLE for a source table.
  [[nodiscard]] virtual std::string BuildTableOptions(const TableSchema& /*table*/) const {
    return {};
  }
  // Returns an empty string if the engine accepts `name`, or else the reason why it does not.
  [[nodiscard]] virtual std::string ValidateName(std::string_view /*name*/,
                                                 NameKind /*kind*/) const {
    return {};
  }
  // `from` and `to` are native type names.
  [[nodiscard]] virtual bool CanChangeType(const std::string& /*from*/,
                                           const std::string& /*to*/) const {
    return true;
  }
  // Returns the ALTER TABLE clauses that change the type of the quoted `column`, one per statement.
  [[nodiscard]] virtual std::vector<std::string> BuildChangeType(const std::string& column,
                                                                 const std::string& type) const {
    return {"ALTER COLUMN " + column + " " + features().change_type + " " + type};
  }

  [[nodiscard]] virtual std::vector<std::string> BuildModifyColumn(
      const ColumnModification& change) const;
  // Returns an empty string if the engine cannot rename columns.
  [[nodiscard]] virtual std::string BuildRenameColumn(const TableName& table,
                                                      const std::string& from,
                                                      const std::string& to) const;

  // Returns a statement that creates a metadata table if it does not exist.
  [[nodiscard]] virtual Statement BuildCreateMetadataTable(const std::string& table,
                                                           const std::string& definitions) const;
  [[nodiscard]] virtual Statement BuildDropMetadataTable(const std::string& table) const {
    return {"DROP TABLE " + table};
  }
  // Returns a statement that creates a temporary table if it does not exist. `table` comes from
  // QuoteTemporaryTable(), and `extra_definitions` follow the columns.
  [[nodiscard]] virtual Statement BuildCreateTemporaryTable(
      const std::string& table, const std::vector<TypedSql>& columns,
      const std::vector<std::string>& extra_definitions) const;
  [[nodiscard]] virtual std::string QuoteTemporaryTable(std::string_view name) const {
    return Quote(name);
  }
  // Renames a table within one schema. If `replaces`, drops the table `to`, atomically for readers.
  [[nodiscard]] virtual std::vector<std::string> BuildRenameTable(const TableName& from,
                                                                  const TableName& to,
                                                                  bool replaces) const;

  // Returns a statement that empties a temporary table and frees its space, possibly by dropping
  // it.
  [[nodiscard]] virtual std::string BuildReclaimTemporaryTable(const std::string& table) const {
    return "DROP TABLE " + table;
  }

  // Returns expressions that are all equal if and only if `values` are identical: 1.0 differs
  // from 1.00.
  [[nodiscard]] virtual std::vector<std::string> BuildFingerprint(
      const std::vector<TypedSql>& values) const = 0;

  // Returns the maximum size in bytes for which the fingerprint of a `type` value is exact, or
  // SIZE_MAX if the whole value is always compared.
  [[nodiscard]] virtual size_t GetFingerprintLimit(const Type& /*type*/) const { return SIZE_MAX; }

  // Returns a statement that sets the join method for later joins with `table`, or an empty string.
  [[nodiscard]] virtual std::string GetJoinHint(JoinMethod /*method*/,
                                                const std::string& /*table*/) const {
    return {};
  }
};

}  // namespace tailrace::sql
