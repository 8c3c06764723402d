#include "formats/envelopes.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include "common/strings.h"

namespace tailrace::formats {

void DecodeContext::Emit() const {
  if (event.table.empty()) throw MakeMessageError("the event names no table");
  listener.HandleEvent(event);
  event.before.clear();
  event.after.clear();
  event.key.clear();
}

void DecodeContext::EmitSchemaChanges(std::vector<DdlChange> changes) const {
  const TableName reported = event.GetTableName();
  for (size_t index = 0; index < changes.size(); ++index) {
    DdlChange& change = changes[index];
    // The statement has the names as they were typed, and the server may fold their case.
    for (TableName* name : {&change.table, &change.new_table}) {
      if (absl::EqualsIgnoreCase(name->schema, reported.schema)) name->schema = reported.schema;
      if (absl::EqualsIgnoreCase(name->table, reported.table)) name->table = reported.table;
    }
    Event ddl_event = event;
    ddl_event.operation = Operation::kTruncate;
    ddl_event.schema = change.table.schema;
    ddl_event.table = change.table.table;
    if (!event.database.empty()) ddl_event.in_default_schema = IsDefaultSchema(ddl_event.schema);
    if (ddl_event.position.id != 0)
      ddl_event.position.id = CombineHash(ddl_event.position.id, index);
    ddl_event.position.is_unique = true;
    listener.HandleSchemaChange(ddl_event, change);
  }
}

Error MakeUnknownOperationError(std::string_view operation) {
  return MakeMessageError(
      fmt::format("the event's operation '{}' is not known", TruncateUtf8(operation, 40)));
}

}  // namespace tailrace::formats
