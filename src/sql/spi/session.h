#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/error.h"
#include "model/spi/target.h"
#include "model/spi/target_capabilities.h"
#include "sql/spi/dialect.h"
#include "sql/spi/statement_batch.h"

namespace tailrace::sql {

struct TargetColumn {
  std::string name;
  Type type;
  bool not_null = false;
  bool has_default = false;
  bool generated = false;  // Computed by the server; never written.
  bool always_identity = false;
  bool replaces_null = false;           // With a value of its own, where others would refuse it.
  bool has_alternate_formats = false;   // See Catalog::FindAlternateFormats().
  bool auto_updated = false;            // An UPDATE that does not set it gives it a new value.
  std::string default_sql = "DEFAULT";  // What an UPDATE assigns to reset it.
  std::string sequence;                 // That gives it values, for Session::AdvanceSequence().
  // For a generated column: SQL text that contains the name of each input. Nullopt if unknown.
  std::optional<std::string> generation_sql;
};

struct TargetTable {
  TableName name;
  std::string own_rows;  // A table reference that excludes inheritance children.
  std::vector<TargetColumn> columns;
  std::vector<std::string> primary_key;
  // Includes the primary key. A constraint that is not a plain column list has an empty list.
  std::vector<std::vector<std::string>> unique_keys;
  std::vector<ForeignKey> foreign_keys;  // Both outgoing and incoming.
  bool has_triggers = false;             // Also true if the table has rules.
  bool has_rules = false;                // Includes disabled rules.
  bool hides_triggers = false;           // This session cannot see whether the table has triggers.
  // DDL that disables and re-enables the triggers and rules, if this session needs to and may.
  std::vector<std::string> disable_triggers;
  std::vector<std::string> enable_triggers;
  // DDL that makes the table unlogged and logged again, if this session can.
  std::string set_unlogged_sql;
  std::string set_logged_sql;
  bool may_alter = true;
  // Indexes, views, grants and so on, which a DROP would remove.
  bool has_dependent_objects = false;
  // The constraint name of each key, if keys can be altered inside a transaction.
  std::optional<std::map<std::vector<std::string>, std::string>> key_names;
  // Set if the statistics are stale enough to cause bad join plans.
  std::string refresh_statistics;
  Diagnostics diagnostics;           // Why this session cannot write the table.
  Diagnostics sync_diagnostics;      // Why this session cannot write it exactly once for `sync`.
  std::map<Risk, Diagnostic> risks;  // Errors that --allow overrides. See CheckRisks().
  std::vector<std::string> warnings;
};

// For an engine that stores times and UUIDs as text, and compares that text.
struct AlternateFormats {
  bool found = false;  // `=` could miss a stored value that equals one of the source's.
  // A stored value that Dialect::ListAlternateFormats() does not produce.
  std::string unsupported;
};

struct SchemaAccess {
  bool exists = false;
  Diagnostics diagnostics;  // Why this session cannot create tables in the schema.
};

enum class AccessMode : uint8_t { kRead, kWrite };

// The catalog operations needed to create, bind and alter target tables.
class Catalog {
 public:
  virtual ~Catalog() = default;

  [[nodiscard]] virtual const TargetInfo& info() const = 0;
  [[nodiscard]] virtual const Dialect& dialect() const = 0;
  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;

  virtual TextRows Query(const std::string& sql) = 0;
  // `rows` is the text that follows FROM.
  bool HasRows(const std::string& rows) {
    return !Query(dialect().LimitRows("SELECT 1 FROM " + rows, 1)).empty();
  }
  virtual std::optional<TargetTable> Describe(const TableName& name) = 0;
  virtual SchemaAccess DescribeSchema(const std::string& name) = 0;

  // Ensures that `sequence` generates no value from `min_value` to `max_value`. Returns the highest
  // value that it has generated.
  virtual int64_t AdvanceSequence(const std::string& /*sequence*/, int64_t /*min_value*/,
                                  int64_t max_value) {
    return max_value;
  }

  // For an engine that modifies a column only by redefining it: returns the full definition, with
  // the type and nullability of `column`.
  virtual std::string BuildColumnDefinition(const TableName& /*table*/,
                                            const TargetColumn& /*column*/) {
    return {};
  }
  // If the target column has an enum type, returns DDL that adds the labels new in `after`.
  virtual std::vector<std::string> BuildAddEnumLabels(const TableName& /*table*/,
                                                      const Column& /*before*/,
                                                      const Column& /*after*/) {
    return {};
  }

  // Scans the matching column `column` for text formats other than that of `source` values.
  [[nodiscard]] virtual AlternateFormats FindAlternateFormats(const TargetTable& /*table*/,
                                                              const TargetColumn& /*column*/,
                                                              const Type& /*source*/) const {
    return {};
  }

  // Returns the narrowest native type that holds every value of the source `type`.
  virtual std::string MapType(const Type& type) = 0;
  // Like MapType(), but respects the engine's key and row size limits for `table`.
  virtual std::string MapColumnType(const TableSchema& /*table*/, const Column& column) {
    return MapType(column.type);
  }
  // Returns the clause that generates `column` as the source does, or an empty string.
  virtual std::string BuildGeneratedClause(const Column& /*column*/) { return {}; }
};

// The interface that a SQL connector implements: connection, catalog, type mapping and bulk loader.
class Session : public Catalog, public StatementExecutor, public OriginTracking {
 public:
  TextRows Query(const std::string& sql) override = 0;

  // Called before and after each use, so that other processes can open the database file in
  // between. A missing file reads as an empty database.
  virtual void Open(AccessMode /*access*/) {}
  virtual void Release() {}

  // Acquires the lock `name` if it is free. It is released when the session ends at the latest.
  virtual bool TryLock(const std::string& name) = 0;
  virtual void Unlock(const std::string& name) = 0;
  virtual bool IsLocked(const std::string& name) = 0;

  // Ends the transaction, if one is open.
  virtual void Rollback() = 0;

  // Returns the schemas in which this session can read a table named `table`.
  virtual std::vector<std::string> FindSchemasWithTable(const std::string& table) = 0;
  // For AdvanceSequence(). Returns an empty string unless this session may advance a sequence
  // `name`.
  virtual std::string FindSequence(const TableName& /*name*/) { return {}; }
  // Renames objects that were named after the shadow table, such as indexes, to match `name`.
  virtual void RenameShadowObjects(const TableName& /*shadow*/, const TableName& /*name*/) {}

  // Returns the statements that write `marker` (see origin_marker.h) to the database's change log
  // at the start of a transaction. `state_schema` holds the pipeline's state tables.
  virtual std::vector<std::string> BuildOriginMarkerSql(const std::string& /*marker*/,
                                                        const std::string& /*state_schema*/) {
    return {};
  }

  // Revokes the default privileges on the state, reject and queue tables that this user owns.
  virtual void ProtectOwnTables() {}
  // Returns the statement, if any, that keeps default privileges from exposing the rows of a table
  // that this transaction has created. A private table is protected from all of them.
  virtual std::string BuildProtectionSql(const TableName& /*table*/, bool /*is_private*/) {
    return {};
  }

  // Returns the statement that gives a replacement of `table` the row-level security setting that
  // `table` has now. Empty if BuildProtectionSql() is to decide.
  virtual std::string BuildInheritedProtectionSql(const TableName& /*table*/) { return {}; }

  // Returns a table name and a trigger identifier for each enabled trigger in `schema`, or nullopt
  // if there is no query that is fast enough to run in every transaction.
  virtual std::optional<TextRows> ListTriggers(const std::string& /*schema*/) {
    return std::nullopt;
  }

  bool HasSubscription(const std::string& /*pipeline_id*/) override { return true; }
  Diagnostics CheckOriginTracking(const PipelineDefinition& /*reverse*/) override { return {}; }
  void EnableOriginTracking() override {}

  // See DatabaseObjects and CommitLog.
  virtual void ProtectTables(std::span<const TableName> /*tables*/) {}
  virtual std::string GetTransactionId() { return {}; }
  virtual std::optional<bool> HasCommitted(const std::string& /*transaction_id*/) { return false; }
};

}  // namespace tailrace::sql
