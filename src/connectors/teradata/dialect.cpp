#include <fmt/format.h>

#include "connectors/teradata/teradata.h"
#include "odbc/connection.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::teradata {
namespace {

class Dialect final : public odbc::Dialect {
 public:
  Dialect() : odbc::Dialect(CreateTypeMap()) {
    features_.names_in_characters = true;
    features_.alters_keyed_columns = false;
    features_.nullable_keys = false;
    features_.dummy_from_clause = " FROM (SELECT 1 AS one) d";
    features_.create_table = "CREATE MULTISET TABLE";
    features_.drop_column = "DROP";
    features_.cast_text_type = "VARCHAR(2000) CHARACTER SET UNICODE";
    features_.update = "UPDATE {alias} FROM {table} {alias} SET {assignments}";
    features_.update_from =
        "UPDATE {alias} FROM {table} {alias}, {other} {other_alias} "
        "SET {assignments} WHERE {condition}";
    features_.rename_table = "RENAME TABLE {table} TO {new_table}";
    features_.rename_column = "ALTER TABLE {table} RENAME {column} TO {new_name}";
    options_.lob_compare_length = 1000;
    options_.has_global_temporary_tables = true;
    options_.drop_temporary_suffix = " ALL";
    options_.overrides_identity = false;
    options_.create_schema_hint = "create a database of that name, with PERM space";
    options_.max_array_bytes = 800'000;  // A request is limited to 1 MB, including its SQL text.
    // Teradata's MERGE must join on the primary index, and cannot both update and delete.
    options_.capabilities.merge = false;
    options_.capabilities.max_parameters = 2536;
    options_.capabilities.max_insert_rows = 1;
    options_.capabilities.supports_single_row_dml = false;
    options_.limits_rows_with_top = true;
    options_.create_index = "CREATE INDEX {name} ({columns}) ON {table}";
    options_.create_temporary_table =
        "CREATE MULTISET GLOBAL TEMPORARY TABLE {table} ({columns}) "
        "NO PRIMARY INDEX ON COMMIT DELETE ROWS";
    options_.blocking_reads_hint =
        "run copy with --isolation read-uncommitted, which takes no read locks";
  }

  // In ANSI mode, catalog names would otherwise be compared case-sensitively.
  [[nodiscard]] std::string BuildNameEquals(const std::string& column,
                                            const std::string& catalog_name) const override {
    return fmt::format("{} (NOT CASESPECIFIC) = {} (NOT CASESPECIFIC)", column,
                       QuoteLiteral(catalog_name));
  }

  [[nodiscard]] std::string BuildDeleteUsing(const std::string& table, const std::string& rows,
                                             const std::string& condition,
                                             bool /*unique_match*/) const override {
    return fmt::format("DELETE t FROM {} t, {} s WHERE {}", table, rows, condition);
  }

  // Otherwise the first column becomes the primary index, however few distinct values it has.
  [[nodiscard]] std::string BuildTableOptions(const TableSchema& table) const override {
    return table.key.empty() && (table.primary_key.empty() || table.primary_key_deferrable ||
                                 table.replication_options.soft_deletes)
               ? " NO PRIMARY INDEX"
               : "";
  }

  // Teradata can widen a string column in place, but not a numeric one.
  [[nodiscard]] bool CanChangeType(const std::string& from, const std::string& to) const override {
    return from.starts_with("VAR") && odbc::Dialect::CanChangeType(from, to);
  }

  [[nodiscard]] std::vector<std::string> BuildModifyColumn(
      const sql::ColumnModification& change) const override {
    return {fmt::format("ADD {}{}{}", change.column, change.changes_type ? " " + change.type : "",
                        change.drops_not_null ? " NULL" : "")};
  }

  void CheckTargetTable(odbc::Connection& connection, sql::TargetTable& table) const override {
    if (!table.unique_keys.empty() ||
        connection.QueryScalar(fmt::format("SELECT CheckOpt FROM DBC.TablesV WHERE {} AND {}",
                                           BuildNameEquals("DataBaseName", table.name.schema),
                                           BuildNameEquals("TableName", table.name.table))) == "Y")
      return;
    table.warnings.emplace_back(
        "the target is a SET table, so the second of two equal rows is rejected");
  }

  // Teradata has only two isolation levels: one takes table read locks, and the other takes none.
  void BeginReadTransaction(odbc::Connection& connection, Isolation isolation) const override {
    const Isolation level =
        isolation == Isolation::kReadUncommitted ? isolation : Isolation::kSerializable;
    connection.Execute(fmt::format("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL {}",
                                   sql::FormatIsolationLevel(level)));
    connection.Begin();
  }

 private:
  [[nodiscard]] std::string BuildComparableText(const std::string& sql,
                                                const odbc::ColumnType& type) const override {
    const size_t length = type.large ? options_.lob_compare_length : type.type.size;
    const std::string prefix = type.large ? fmt::format("SUBSTR({}, 1, {})", sql, length) : sql;
    if (type.type.kind == TypeKind::kText)
      return fmt::format("CAST({} AS VARCHAR({}) CHARACTER SET UNICODE CASESPECIFIC)", prefix,
                         length);
    if (type.type.kind != TypeKind::kBytes) return types().BuildTextExpression(sql, type);
    // FROM_BYTES omits leading zeros, so the length is included.
    return fmt::format(
        "TO_CHAR(BYTES({0})) || ':' || FROM_BYTES(CAST({1} AS VARBYTE({2})), 'base16')", sql,
        prefix, length);
  }
};

}  // namespace

std::unique_ptr<odbc::Dialect> CreateDialect() { return std::make_unique<Dialect>(); }

}  // namespace tailrace::teradata
