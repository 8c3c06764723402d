#include "connectors/mysql/binlog/query_decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/strings.h"
#include "connectors/mysql/binlog/ddl_parser.h"
#include "connectors/mysql/catalog.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

// Through a trigger, view or function, the statement may have changed any table in a schema that it
// names.
void ThrowIfMayAffectTables(const QueryEvent& query, std::span<const Token> tokens,
                            const CapturedTables& tables, const IdentifierComparator& comparator) {
  std::set<std::string> schemas;
  for (size_t table = 0; table < tables.size(); ++table) {
    if (!tables.IsTransactionRelevant(table)) continue;
    schemas.insert(tables.schema(table).name.schema);
    for (const CascadeRule& rule : tables.schema(table).cascades)
      schemas.insert(rule.parent.schema);
  }
  for (const std::string& schema : schemas) {
    const auto names_schema = [&](const Token& token) {
      return token.kind != Token::Kind::kString && comparator.Equals(token.text, schema);
    };
    if (!comparator.Equals(query.database, schema) && std::ranges::none_of(tokens, names_schema))
      continue;
    // Only the verb is reported, because the statement may contain secrets.
    ThrowIfAnyError(
        {{.message = fmt::format("a change in database {} was logged as a statement ({}), so the "
                                 "rows that it changed are not known",
                                 schema, Lowercase(tokens[0].text)),
          .hint = fmt::format("ensure that binlog_format is ROW in every session, then {}",
                              kReinitializeHint),
          .code = ErrorCode::kUnreadableLog}});
  }
}

bool MayHaveChangedRows(const TableSchema& table, DdlKind kind, const Event& event,
                        Connection& connection) {
  if (kind == DdlKind::kDropsConstraint) return !table.cascades.empty();
  // Logged even if the table already existed.
  if (kind == DdlKind::kCreatesIfMissing)
    return QueryTableProperty(connection, table.name,
                              fmt::format("UNIX_TIMESTAMP(create_time) < {}", event.time)) != "1";
  return kind != DdlKind::kNone && kind != DdlKind::kChangesDefault;
}

}  // namespace

void DecodeQuery(const Event& event, CapturedTables& tables, const IdentifierComparator& comparator,
                 Connection& connection, Batch& batch) {
  const QueryEvent query(event);
  const std::vector<Token> tokens = query.Tokenize(connection);
  const ParsedStatement parsed = ParseStatement(tokens, query.database);
  if (parsed.writes_rows) ThrowIfMayAffectTables(query, tokens, tables, comparator);
  for (const DdlOperation& ddl : parsed.operations) {
    for (const auto& child : tables.GetReferencingTables(ddl.table)) {
      if (ddl.kind == DdlKind::kRenames && tables.IsTransactionRelevant(child.table))
        tables.ReportGap(child.table, ddl.table.ToString() +
                                          ", whose changes cascade to this table, was renamed");
    }
    const auto is_affected = [&](const TableName& name) {
      return comparator.MatchesTable(ddl.table, name) ||
             comparator.MatchesTable(ddl.new_table, name);
    };
    const std::string reason =
        fmt::format("a statement ({}) may have changed its rows", Lowercase(tokens[0].text));
    for (uint32_t table = 0; table < tables.size(); ++table) {
      const TableName& name = tables.schema(table).name;
      if (ddl.kind != DdlKind::kTruncates && (comparator.Equals(ddl.table.schema, name.schema) ||
                                              comparator.Equals(ddl.new_table.schema, name.schema)))
        tables.MarkCatalogStale();
      if (!tables.IsTransactionRelevant(table)) continue;
      const SchemaHistory& history = tables.GetSchemaHistory(table);
      if (!is_affected(name) && std::ranges::none_of(history.names, is_affected)) continue;
      // The statement may refer to a temporary table with the same name.
      if (ddl.kind == DdlKind::kTruncates && !query.uses_temporary_table) {
        batch.changes.push_back({.operation = Operation::kTruncate, .table = table});
      } else if (ddl.kind >= DdlKind::kRenames && ddl.kind <= DdlKind::kRedefinesColumn) {
        if (history.until.empty()) tables.ReportGap(table, reason, LogContinuity::Status::kAltered);
      } else if (MayHaveChangedRows(tables.schema(table), ddl.kind, event, connection)) {
        tables.ReportGap(table, reason);
      }
    }
  }
}

}  // namespace tailrace::mysql
