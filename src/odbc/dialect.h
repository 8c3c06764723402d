#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/spi/table_reader.h"
#include "model/spi/target_capabilities.h"
#include "odbc/types.h"
#include "sql/spi/dialect.h"
#include "sql/spi/session.h"

namespace tailrace::odbc {

class Connection;
class Encoder;

// The ODBC layer's vendor settings, in addition to sql::DialectFeatures.
struct DialectOptions {
  bool folds_names = false;     // Unquoted identifiers are folded to uppercase.
  bool ignores_padding = true;  // String comparisons ignore trailing spaces.
  std::string concatenation = " || ";
  // How many characters of a large object are compared.
  size_t lob_compare_length = SIZE_MAX;
  // The definitions of temporary tables are visible to all sessions, and persist until dropped.
  bool has_global_temporary_tables = false;
  std::string drop_temporary_suffix;    // Appended to DROP TABLE for a global temporary table.
  bool overrides_identity = true;       // An INSERT can set a GENERATED ALWAYS column.
  bool schemas_share_database = false;  // All schemas then form one target.
  bool writers_block_readers = true;    // Reads wait for rows that an open transaction has written.
  std::string create_schema_hint;       // How to create a schema, if CREATE SCHEMA is unsupported.
  // How to read without blocking the source's writers, if a read at the default isolation level
  // does.
  std::optional<std::string> blocking_reads_hint;
  std::string identity_clause;        // For the integer column that leads a new table's key.
  bool limits_rows_with_top = false;  // Instead of FETCH FIRST.
  // Format strings. {qualified_name} is available in `create_index` too. `create_temporary_table`
  // takes {table} and {columns}, and may fail if the table already exists.
  std::string create_index = "CREATE INDEX {name} ON {table} ({columns})";
  std::string create_temporary_table;
  size_t max_array_bytes = size_t{4} << 20;
  Capabilities capabilities;
};

// The value of DialectFeatures::lock_state: a pseudo-statement that the session intercepts.
inline constexpr const char* kLockState = "-- lock the state";

// A vendor-specific bulk loader. Returns false if `load` should be sent as parameter arrays
// instead.
using BulkLoader =
    std::function<bool(const sql::BulkLoadRequest& load, std::vector<Encoder>& encoders)>;

enum class LockAction : uint8_t { kAcquire, kRelease, kTest };

// Generates standard SQL, with virtual functions where vendors differ. Each connection has its own
// instance.
class Dialect : public sql::Dialect {
 public:
  explicit Dialect(std::unique_ptr<TypeMap> types);

  [[nodiscard]] const sql::DialectFeatures& features() const final { return features_; }
  [[nodiscard]] const DialectOptions& options() const { return options_; }
  [[nodiscard]] const TypeMap& types() const { return *types_; }

  // Convert between the name that tailrace displays and the case-folded name in the catalog.
  [[nodiscard]] std::string ToCatalogName(std::string_view name) const;
  [[nodiscard]] std::string ToDisplayName(const std::string& catalog_name) const;
  // Quotes `catalog_name` without case folding.
  [[nodiscard]] static std::string QuoteExactly(std::string_view catalog_name) {
    return QuoteWith(catalog_name, '"');
  }
  // Returns a condition that the catalog column `column` equals `catalog_name`.
  [[nodiscard]] virtual std::string BuildNameEquals(const std::string& column,
                                                    const std::string& catalog_name) const {
    return column + " = " + QuoteLiteral(catalog_name);
  }

  // Sets the schema and the name prefix of global temporary tables.
  void SetTemporaryPrefix(TableName prefix) { temporary_prefix_ = std::move(prefix); }

  [[nodiscard]] std::string Quote(std::string_view name) const final {
    return QuoteExactly(ToCatalogName(name));
  }
  [[nodiscard]] std::string FormatConstant(std::string_view text, TypeKind kind) const override;
  [[nodiscard]] std::string FormatLongText(std::string_view text,
                                           sql::Statement& statement) const final;
  [[nodiscard]] std::string FormatPlaceholder(size_t number) const final;
  [[nodiscard]] std::string LimitRows(const std::string& select, size_t rows) const final;
  [[nodiscard]] std::string BuildDeleteUsing(const std::string& table, const std::string& rows,
                                             const std::string& condition,
                                             bool unique_match) const override;
  [[nodiscard]] std::string BuildIdentityClause(const Column& column, bool leads_key) const final {
    return leads_key && column.type.kind == TypeKind::kInteger ? options_.identity_clause : "";
  }
  [[nodiscard]] std::string BuildCreateIndex(const TableName& table, const std::string& name,
                                             const std::vector<std::string>& parts) const override;
  [[nodiscard]] bool NeedsExactMatch(const Type& source, const Type& target) const final;
  // Allows only widening within one kind of type, which preserves the values.
  [[nodiscard]] bool CanChangeType(const std::string& from, const std::string& to) const override;
  [[nodiscard]] sql::Statement BuildCreateMetadataTable(const std::string& table,
                                                        const std::string& definitions) const final;
  [[nodiscard]] sql::Statement BuildDropMetadataTable(const std::string& table) const final {
    return {.sql = "DROP TABLE " + table, .is_ddl = true};
  }
  [[nodiscard]] sql::Statement BuildCreateTemporaryTable(
      const std::string& table, const std::vector<sql::TypedSql>& columns,
      const std::vector<std::string>& extra_definitions) const final;
  [[nodiscard]] std::string QuoteTemporaryTable(std::string_view name) const override;
  [[nodiscard]] std::string BuildReclaimTemporaryTable(const std::string& table) const final {
    return "DELETE FROM " + table;  // TRUNCATE or DROP would be DDL.
  }
  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const final;
  [[nodiscard]] size_t GetFingerprintLimit(const Type& type) const final;

  // Returns `sql` in the form in which it must be sent to the server.
  [[nodiscard]] virtual std::string WrapStatement(std::string sql, bool /*has_parameters*/) const {
    return sql;
  }
  // Returns the SQL for `action` on a session-scoped lock. The query returns 1 if the lock was
  // acquired (kAcquire) or is held (kTest). Empty if the server has no such locks.
  [[nodiscard]] virtual std::string BuildLockSql(LockAction /*action*/,
                                                 const std::string& /*name*/) const {
    return {};
  }
  // BuildLastIdentityQuery() selects the highest value that an identity column may have generated
  // and, if different, the highest that it certainly has. BuildRestartIdentitySql() returns DDL
  // that restarts the column above `last`. Both take catalog names.
  [[nodiscard]] virtual std::string BuildLastIdentityQuery(const TableName& /*table*/,
                                                           const std::string& /*column*/) const {
    return {};
  }
  [[nodiscard]] virtual std::string BuildRestartIdentitySql(Connection& /*connection*/,
                                                            const TableName& /*table*/,
                                                            const std::string& /*column*/,
                                                            int64_t /*last*/) const {
    return {};
  }

  // Report vendor-specific errors and warnings for an existing table or schema.
  virtual void CheckTargetTable(Connection& /*connection*/, sql::TargetTable& /*table*/) const {}
  virtual Diagnostics CheckTargetSchema(Connection& /*connection*/,
                                        const std::string& /*name*/) const {
    return {};
  }
  // Returns a hint if a read at the default isolation level blocks the source's writers.
  virtual std::optional<std::string> FindBlockingReadsFix(Connection& /*connection*/) const {
    return options_.blocking_reads_hint;
  }
  // Returns an error if this user lacks the privilege to see row-hiding policies through
  // CatalogSql::tables.
  virtual Diagnostics CheckPolicyVisibility(Connection& /*connection*/) const { return {}; }
  // Begins the source's transaction.
  virtual void BeginReadTransaction(Connection& connection, Isolation isolation) const = 0;
  // The connection must outlive the loader, and must not be in a transaction.
  virtual BulkLoader CreateBulkLoader(Connection& /*connection*/) const { return nullptr; }

 protected:
  sql::DialectFeatures features_;
  DialectOptions options_;

 private:
  // Converts the non-numeric expression `sql` to text that compares by code point.
  [[nodiscard]] virtual std::string BuildComparableText(const std::string& sql,
                                                        const ColumnType& type) const = 0;

  const std::unique_ptr<TypeMap> types_;
  const Column long_text_;
  const sql::LoadColumn long_text_load_;
  TableName temporary_prefix_;
};

}  // namespace tailrace::odbc
