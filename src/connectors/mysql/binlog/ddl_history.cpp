#include "connectors/mysql/binlog/ddl_history.h"

#include <algorithm>
#include <set>

#include "connectors/mysql/binlog/binlog_status.h"
#include "connectors/mysql/binlog/transaction_assembler.h"

namespace tailrace::mysql {

DdlHistory::DdlHistory(Connection& connection, BinlogPosition from)
    : comparator_(connection), end_(std::move(from)) {
  Extend(connection);
}

void DdlHistory::Extend(Connection& connection) {
  const BinlogPosition start = ResolveResumePosition(connection, end_);
  end_ = CompletePosition(connection, QueryBinlogEnd(connection));
  if (start.Covers(end_)) return;
  TransactionAssembler assembler([](const TableName&) { return false; });
  for (EventStream stream(connection.Clone(), start); stream.coordinates() < end_.coordinates;) {
    connection.context().ThrowIfStopped();
    if (!assembler.AddEvent(stream.Next(assembler.in_transaction())) || !assembler.group().events)
      continue;
    while (const std::optional<Event> event = assembler.group().events->Next()) {
      if (event->type == EventType::kAnnotateRows) continue;
      const QueryEvent query(*event);
      for (DdlOperation& operation :
           ParseStatement(query.Tokenize(connection), query.database).operations)
        entries_.push_back({stream.coordinates(), assembler.group().gtid, std::move(operation)});
    }
  }
}

DdlHistory::TableHistory DdlHistory::GetTableHistory(const TableState& table) const {
  const BinlogPosition since = BinlogPosition::Parse(table.snapshot_position);
  const BinlogPosition known = BinlogPosition::Parse(table.schema->history.until);
  TableHistory history{.name = table.schema->name};
  std::set<TableName> names{history.name};
  std::vector<const DdlOperation*> others;
  for (const auto& [end, gtid, operation] : entries_) {
    if (since.ContainsTransaction(end_.server, end, gtid) ||
        known.ContainsTransaction(end_.server, end, gtid))
      continue;
    if (!comparator_.MatchesTable(operation.table, history.name)) {
      others.push_back(&operation);
      continue;
    }
    history.operations.push_back(operation);
    if (operation.kind == DdlKind::kRenames) names.insert(history.name = operation.new_table);
  }
  // If another table has had one of these names, the two tables' binlog rows cannot be
  // distinguished.
  for (const DdlOperation* operation : others) {
    const auto is_named = [&](const TableName& name) {
      return comparator_.MatchesTable(operation->table, name) ||
             comparator_.MatchesTable(operation->new_table, name);
    };
    if (std::ranges::any_of(names, is_named))
      history.operations.push_back({history.name, DdlKind::kUnknown});
  }
  return history;
}

std::vector<TableRename> DdlHistory::ListRenames() const {
  std::vector<TableRename> renames;
  for (const Entry& entry : entries_) {
    if (entry.operation.kind != DdlKind::kRenames) continue;
    const TableName old_name = comparator_.Normalize(entry.operation.table);
    const TableName new_name = comparator_.Normalize(entry.operation.new_table);
    renames.push_back({old_name, new_name, Quote(old_name), Quote(new_name)});
  }
  return renames;
}

bool DdlHistory::ChangesDefaults(const TableSchema& table, const BinlogPosition& after) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    const DdlKind kind = entry.operation.kind;
    const auto matches_name = [&](const TableName& name) {
      return comparator_.MatchesTable(entry.operation.table, name);
    };
    return (kind == DdlKind::kChangesDefault || kind == DdlKind::kRedefinesColumn ||
            kind == DdlKind::kUnknown) &&
           (matches_name(table.name) || std::ranges::any_of(table.history.names, matches_name)) &&
           !after.ContainsTransaction(end_.server, entry.end, entry.gtid);
  });
}

}  // namespace tailrace::mysql
