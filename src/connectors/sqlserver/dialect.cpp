#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/strings.h"
#include "connectors/sqlserver/sqlserver.h"
#include "odbc/connection.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::sqlserver {
namespace {

constexpr const char* kIdentityInsert = "SET IDENTITY_INSERT ";

bool AllowsSnapshots(odbc::Connection& connection) {
  return connection.QueryScalar(
             "SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()") == "1";
}

class Dialect final : public odbc::Dialect {
 public:
  Dialect() : odbc::Dialect(CreateTypeMap()) {
    features_.names_in_characters = true;
    features_.alters_keyed_columns = false;
    features_.substring = "substring";
    features_.merge_terminator = ";";
    features_.default_backfill_clause = " WITH VALUES";
    features_.cast_text_type = "NVARCHAR(1000)";
    features_.update = "UPDATE {alias} SET {assignments} FROM {table} {alias}";
    features_.update_from = features_.update + ", {other} {other_alias} WHERE {condition}";
    features_.delete_from = "DELETE {alias} FROM {table} {alias} WHERE {condition}";
    options_.concatenation = " + ";
    options_.schemas_share_database = true;
    // The RPC call itself uses some of the 2,100.
    options_.capabilities.max_parameters = 2090;
    options_.capabilities.max_insert_rows = 1000;
    options_.identity_clause = "IDENTITY";
    options_.limits_rows_with_top = true;
    // Checks for existence first, since an error would abort the transaction.
    options_.create_temporary_table =
        "IF OBJECT_ID('tempdb..{table}') IS NULL CREATE TABLE {table} ({columns})";
  }

  [[nodiscard]] std::string QuoteLiteral(std::string_view text) const override {
    return "N" + QuoteWith(text, '\'');
  }

  [[nodiscard]] std::string LimitToOneRow(const std::string& statement) const override {
    return std::string(statement).insert(statement.find(' '), " TOP (1)");
  }

  [[nodiscard]] std::string BuildInsertPrefix(const std::string& table, const std::string& columns,
                                              bool identity) const override {
    const std::string insert = odbc::Dialect::BuildInsertPrefix(table, columns, identity);
    return identity ? fmt::format("{}{} ON; {}", kIdentityInsert, table, insert) : insert;
  }

  // Only one table can have IDENTITY_INSERT on. Inside a procedure call the setting ends with the
  // call, even after a failure; and only there does FreeTDS report a statement's row count rather
  // than its trigger's. A statement with parameters is already a procedure call.
  [[nodiscard]] std::string WrapStatement(std::string sql, bool has_parameters) const override {
    const auto prefixes =
        std::to_array({kIdentityInsert, "INSERT ", "UPDATE ", "DELETE ", "MERGE "});
    const bool is_write =
        std::ranges::any_of(prefixes, [&](const char* prefix) { return sql.starts_with(prefix); });
    return is_write && !has_parameters ? "EXEC sp_executesql " + QuoteLiteral(sql) : sql;
  }

  [[nodiscard]] std::string ValidateName(std::string_view name, sql::NameKind kind) const override {
    if (name.ends_with(' ')) return "ends with a space";
    return kind == sql::NameKind::kTable && name.starts_with('#') ? "would make it temporary" : "";
  }

  [[nodiscard]] std::vector<std::string> BuildModifyColumn(
      const sql::ColumnModification& change) const override {
    return {fmt::format("ALTER COLUMN {} {} {}NULL", change.column, change.type,
                        change.not_null ? "NOT " : "")};
  }

  [[nodiscard]] std::string BuildRenameColumn(const TableName& table, const std::string& from,
                                              const std::string& to) const override {
    return fmt::format("EXEC sp_rename {}, {}, 'COLUMN'",
                       QuoteLiteral(QuoteTable(table) + "." + Quote(from)), QuoteLiteral(to));
  }

  [[nodiscard]] std::vector<std::string> BuildRenameTable(const TableName& from,
                                                          const TableName& to,
                                                          bool replaces) const override {
    const std::string rename = fmt::format("EXEC sp_rename {}, {}", QuoteLiteral(QuoteTable(from)),
                                           QuoteLiteral(to.table));
    return {replaces ? fmt::format("BEGIN TRANSACTION; DROP TABLE {}; {}; COMMIT TRANSACTION",
                                   QuoteTable(to), rename)
                     : rename};
  }

  [[nodiscard]] std::string QuoteTemporaryTable(std::string_view name) const override {
    return fmt::format("#{}", name);
  }

  [[nodiscard]] std::string BuildLockSql(odbc::LockAction action,
                                         const std::string& name) const override {
    const std::string lock =
        fmt::format("@Resource = {}, @LockOwner = 'Session'", QuoteLiteral(name));
    if (action == odbc::LockAction::kRelease) return "EXEC sp_releaseapplock " + lock;
    if (action == odbc::LockAction::kTest)
      return fmt::format("SELECT 1 - APPLOCK_TEST('public', {}, 'Exclusive', 'Session')",
                         QuoteLiteral(name));
    return fmt::format(
        "SET NOCOUNT ON; DECLARE @got INT; EXEC @got = sp_getapplock {}, @LockMode = 'Exclusive', "
        "@LockTimeout = 0; SET NOCOUNT OFF; SELECT CASE WHEN @got >= 0 THEN 1 ELSE 0 END",
        lock);
  }

  [[nodiscard]] std::string BuildLastIdentityQuery(const TableName& table,
                                                   const std::string& /*column*/) const override {
    return fmt::format("SELECT IDENT_CURRENT({})", QuoteLiteral(QuoteTable(table)));
  }

  // In a table that has never had a row, the next value is the seed itself.
  [[nodiscard]] std::string BuildRestartIdentitySql(odbc::Connection& /*connection*/,
                                                    const TableName& table,
                                                    const std::string& /*column*/,
                                                    int64_t last) const override {
    return fmt::format("DBCC CHECKIDENT ({}, RESEED, {}) WITH NO_INFOMSGS",
                       QuoteLiteral(QuoteTable(table)), last + 1);
  }

  void CheckTargetTable(odbc::Connection& connection, sql::TargetTable& table) const override {
    const std::vector<std::string> found = connection.QueryRow(fmt::format(
        "SELECT (SELECT count(*) FROM sys.indexes WHERE object_id = OBJECT_ID({}) AND "
        "ignore_dup_key = 1), (SELECT count(*) FROM sys.databases WHERE name = DB_NAME() AND "
        "delayed_durability_desc = 'FORCED')",
        QuoteLiteral(table.own_rows)));
    if (found[0] != "0") {
      table.diagnostics.push_back(
          {.message = "an index of the table has IGNORE_DUP_KEY, and would silently drop rows",
           .hint = "turn IGNORE_DUP_KEY off with ALTER INDEX"});
    }
    if (found[1] != "0") {
      table.sync_diagnostics.push_back(
          {.message =
               "the database forces delayed durability, so it could lose committed transactions",
           .hint = "run ALTER DATABASE CURRENT SET DELAYED_DURABILITY = ALLOWED"});
    }
  }

  std::optional<std::string> FindBlockingReadsFix(odbc::Connection& connection) const override {
    if (AllowsSnapshots(connection)) return std::nullopt;
    return "run ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON, or run copy with "
           "--isolation read-committed";
  }

  Diagnostics CheckPolicyVisibility(odbc::Connection& connection) const override {
    if (connection.QueryScalar(
            "SELECT HAS_PERMS_BY_NAME(DB_NAME(), 'DATABASE', 'VIEW DEFINITION')") == "1")
      return {};
    return {{.message = "this user cannot see whether a security policy hides some of its rows",
             .hint = "GRANT VIEW DEFINITION to the user on the database; or copy a view of the "
                     "table, if the rows that this user sees are sufficient",
             .code = ErrorCode::kMissingPrivilege}};
  }

  void BeginReadTransaction(odbc::Connection& connection, Isolation isolation) const override {
    const bool has_snapshots =
        isolation == Isolation::kRepeatableRead && AllowsSnapshots(connection);
    connection.Execute(
        fmt::format("SET TRANSACTION ISOLATION LEVEL {}",
                    has_snapshots ? "SNAPSHOT" : sql::FormatIsolationLevel(isolation)));
    connection.Begin();
  }

  odbc::BulkLoader CreateBulkLoader(odbc::Connection& connection) const override {
    return CreateBcpLoader(connection, *this);
  }

 private:
  [[nodiscard]] std::string BuildComparableText(const std::string& sql,
                                                const odbc::ColumnType& type) const override {
    if (type.type.kind == TypeKind::kBytes)
      return fmt::format("CONVERT(VARCHAR(MAX), CAST({} AS VARBINARY(MAX)), 2)", sql);
    if (type.type.kind != TypeKind::kText && type.type.kind != TypeKind::kOther)
      return types().BuildTextExpression(sql, type);
    const bool is_short = type.type.size > 0 && type.type.size < 4000;
    return fmt::format("CAST({} AS NVARCHAR({})) COLLATE {}", sql,
                       is_short ? std::to_string(type.type.size) : "MAX", kExactCollation);
  }
};

}  // namespace

std::unique_ptr<odbc::Dialect> CreateDialect() { return std::make_unique<Dialect>(); }

}  // namespace tailrace::sqlserver
