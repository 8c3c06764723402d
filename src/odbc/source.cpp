#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "engine/connector_support/common_errors.h"
#include "model/schema/table_pattern.h"
#include "odbc/catalog.h"
#include "odbc/odbc.h"
#include "odbc/values.h"
#include "sql/spi/source_queries.h"

namespace tailrace::odbc {
namespace {

// TableSchema::id holds the table's quoted name, and Column::encoding the column's catalog name.
std::string BuildScanQuery(const ScanRequest& scan, const Dialect& dialect,
                           const std::string& condition) {
  const TypeMap& types = dialect.types();
  const auto items = MapToVector(scan.table->columns, [&](const Column& column) {
    return types.BuildTextExpression(Dialect::QuoteExactly(column.encoding),
                                     types.GetColumnType(column.type.native));
  });
  return sql::BuildSelectQuery(Join(items), scan.table->id, condition);
}

class OdbcReader final : public TableReader {
 public:
  OdbcReader(Connection& connection, const Dialect& dialect, Isolation isolation)
      : connection_(connection), dialect_(dialect) {
    connection_.Rollback();
    dialect_.BeginReadTransaction(connection_, isolation);
  }

  ~OdbcReader() override {
    cursor_.reset();
    try {
      connection_.Rollback();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next call reports it.
    }
  }

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& stop_token) override {
    if (!cursor_)
      cursor_.emplace(connection_, BuildScanQuery(scan, dialect_, scan.condition), nullptr,
                      stop_token);
    const std::vector<Column>& columns = scan.table->columns;
    std::vector<std::string> values(columns.size());
    std::vector<Cell> cells(columns.size());
    while (batch.bytes() < bytes) {
      if (!cursor_->Next()) {
        cursor_->Finish();
        cursor_.reset();
        return false;
      }
      for (size_t column = 0; column < columns.size(); ++column) {
        values[column].clear();
        try {
          const bool has_value =
              ReadCell(*cursor_, column, columns[column].type, dialect_.types(), values[column]);
          cells[column] = has_value ? Cell::FromBytes(values[column]) : Cell();
        } catch (const Error& error) {
          throw error.WithLocation({.column = columns[column].name});
        }
      }
      batch.changes.push_back(
          {.operation = Operation::kInsert, .after = Row::Pack(cells, batch.arena)});
    }
    connection_.context().ThrowIfStopped();
    return true;
  }

  void AbandonScan() override { cursor_.reset(); }

 private:
  Connection& connection_;
  const Dialect& dialect_;
  std::optional<Cursor> cursor_;
};

class OdbcSource final : public Source {
 public:
  OdbcSource(const Url& url, bool accepts_locks, const Context& context)
      : accepts_locks_(accepts_locks),
        connection_(url, ConnectionRole::kSource, context),
        server_(VerifyValueRoundTrip(connection_)),
        dialect_(*server_.dialect),
        catalog_(connection_, dialect_),
        info_{.identity = server_.instance,
              .instance = server_.instance,
              .display_name = url.ToDisplayString(),
              .default_schema = server_.default_schema} {
    if (dialect_.options().schemas_share_database) globs_.insert("*");
  }

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  void IncludeSchemas(const std::string& schemas) override { globs_.insert(Lowercase(schemas)); }

  std::vector<SourceTable> List() override {
    CheckBlockingReads();
    policy_problems_ = dialect_.CheckPolicyVisibility(connection_);
    relations_.clear();
    std::vector<SourceTable> tables;
    for (const std::string& schema : ListSelectedSchemas()) {
      const std::vector<Relation> relations = catalog_.ListRelations(schema);
      for (const Relation& relation : relations) {
        const std::string& name = relation.table.name.table;
        if (absl::StartsWithIgnoreCase(name, "_tailrace")) continue;
        TableName& display_name = tables.emplace_back(MakeSourceTable(relation)).schema.name;
        const auto has_display_name = [&](const Relation& other) {
          return other.table.name.table == display_name.table;
        };
        if (display_name.table != name && std::ranges::any_of(relations, has_display_name))
          display_name.table = name;
        relations_[relation.table.own_rows] = relation;
      }
    }
    return tables;
  }

  [[nodiscard]] std::string MakeIsTruePredicate(const std::string& column) const override {
    return dialect_.Quote(column) + " <> 0";
  }

  Diagnostics Check(const ScanRequest& scan) override {
    Diagnostics problems;
    for (const Column& column : scan.table->columns) {
      if (dialect_.types().GetColumnType(column.type.native).readable) continue;
      problems.push_back(
          {.message =
               fmt::format("tailrace cannot read the type {} without loss", column.type.native),
           .location = {.column = column.name},
           .hint = "exclude the column with --exclude-columns, or copy a view or a table that "
                   "converts it",
           .code = ErrorCode::kUnsupportedType});
    }
    if (relations_.at(scan.table->id).has_access_policy) {
      problems.push_back(
          {.message = fmt::format("{} may hide some of the table's rows or values from this user",
                                  connection_.url().vendor->access_policy_description),
           .hint = "copy a view of the table, if the rows and values that this user sees are "
                   "sufficient",
           .code = ErrorCode::kMissingPrivilege});
    }
    if (!relations_.at(scan.table->id).is_view) Append(problems, policy_problems_);
    if (sql::EscapesWhereClause(scan.condition))
      problems.push_back(DescribeInvalidCondition("it is not one plain condition"));
    if (!problems.empty()) return problems;
    if (const auto query_error = GetQueryError(scan, sql::kFalseCondition))
      return {{.message = *query_error,
               .hint = "grant this user SELECT on the table, or exclude it with --exclude",
               .code = ErrorCode::kMissingPrivilege}};
    if (scan.condition.empty()) return {};
    const auto query_error =
        GetQueryError(scan, fmt::format("({}\n) AND {}", scan.condition, sql::kFalseCondition));
    return query_error ? Diagnostics{DescribeInvalidCondition(*query_error)} : Diagnostics();
  }

  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> /*scans*/,
                                            Isolation isolation) override {
    return std::make_unique<OdbcReader>(connection_, dialect_, isolation);
  }

 private:
  void CheckBlockingReads() {
    if (accepts_locks_ || connection_.context().Allows(Risk::kBlockingReads)) return;
    const std::optional<std::string> fix = dialect_.FindBlockingReadsFix(connection_);
    if (!fix) return;
    ThrowIfAnyError({{.message = fmt::format(
                          "a consistent read of {} would block its writers until the read ends",
                          info_.display_name),
                      .hint = fmt::format("{}; or accept the risk with {}", *fix,
                                          FormatAllowOption(Risk::kBlockingReads)),
                      .code = ErrorCode::kRiskNotAllowed}});
  }

  std::vector<std::string> ListSelectedSchemas() {
    const std::string default_schema = dialect_.ToCatalogName(info_.default_schema);
    std::vector<std::string> schemas{default_schema};
    if (globs_.empty()) return schemas;
    for (const std::string& schema : catalog_.ListSchemas()) {
      const auto matches = [&](const std::string& glob) {
        return Matches(glob, {"", Lowercase(schema)});
      };
      if (Lowercase(schema) != Lowercase(default_schema) && std::ranges::any_of(globs_, matches))
        schemas.push_back(schema);
    }
    return schemas;
  }

  [[nodiscard]] SourceTable MakeSourceTable(const Relation& relation) const {
    sql::TargetTable display_table = relation.table;
    ConvertToDisplayNames(display_table, dialect_);
    SourceTable table = sql::ToSourceTable(display_table, GetCellCodec());
    table.selected_by_default = !relation.is_view;
    table.schema.id = relation.table.own_rows;
    for (size_t index = 0; index < display_table.columns.size(); ++index) {
      Column& column = table.schema.columns[index];
      column.encoding = relation.table.columns[index].name;
      column.identity = relation.identities[index];
      if (column.type.kind == TypeKind::kTimestampTz)
        table.schema.unreplicated_objects.push_back("the offsets of column " + column.name +
                                                    ", unless the target's type stores offsets");
    }
    return table;
  }

  std::optional<std::string> GetQueryError(const ScanRequest& scan, const std::string& condition) {
    try {
      connection_.Execute(BuildScanQuery(scan, dialect_, condition));
      return std::nullopt;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal) throw;
      return error.diagnostics()[0].message;
    }
  }

  const bool accepts_locks_;
  Connection connection_;
  const ServerInfo server_;
  const Dialect& dialect_;
  Catalog catalog_;
  const SourceInfo info_;
  Diagnostics policy_problems_;
  std::set<std::string> globs_;
  std::map<std::string, Relation> relations_;  // By table id.
};

}  // namespace

std::unique_ptr<Source> OpenSource(const Url& url, bool accepts_locks, const Context& context) {
  return std::make_unique<OdbcSource>(url, accepts_locks, context);
}

}  // namespace tailrace::odbc
