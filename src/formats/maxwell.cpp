#include "formats/envelopes.h"

namespace tailrace::formats {
namespace {

// `type` starts with "table-" or "database-".
std::vector<DdlChange> ReadMaxwellDdl(const JsonNode& root, std::string_view type) {
  using enum DdlChange::Action;
  const auto read_name = [](const JsonNode& node) {
    return TableName{std::string(node["database"].text), std::string(node["table"].text)};
  };
  const TableName table = read_name(root);
  if (type == "database-drop") return {{kDropSchema, table}};
  if (type == "table-drop") return {{kDropTable, table}};
  if (type != "table-create" && type != "table-alter") return {};
  std::vector<DdlChange> changes = ParseDdl(root["sql"].text, table.schema);
  // Maxwell sends one message for each table of a RENAME, with the names resolved.
  if (root["old"]["table"].string() && root["def"]["table"].string()) {
    std::erase_if(changes, [](const DdlChange& change) { return change.action == kRenameTable; });
    if (read_name(root["old"]) != read_name(root["def"]))
      changes.push_back({kRenameTable, read_name(root["old"]), read_name(root["def"])});
  }
  if (changes.empty() && (root["sql"].null() || root["sql"].text.empty()))
    return {{type == "table-create" ? kCreateTable : kChangeRows, table}};
  return changes;
}

}  // namespace

TransactionMarker DecodeMaxwell(const DecodeContext& context) {
  const JsonNode& root = context.root;
  Event& event = context.event;
  const std::string_view type = root["type"].text;
  event.schema = root["database"].text;
  event.table = root["table"].text;
  event.in_default_schema = true;
  if (type == "bootstrap-start" || type == "bootstrap-complete" || type == "heartbeat")
    return TransactionMarker::kNone;
  if (type != "bootstrap-insert") event.position = ReadMaxwellPosition(root);
  if (type.starts_with("table-") || type.starts_with("database-")) {
    context.EmitSchemaChanges(ReadMaxwellDdl(root, type));
    return TransactionMarker::kNone;
  }

  if (type == "insert" || type == "bootstrap-insert") {
    event.operation = Operation::kInsert;
  } else if (type == "update" || type == "delete") {
    event.operation = type == "update" ? Operation::kUpdate : Operation::kDelete;
  } else {
    throw MakeUnknownOperationError(type);
  }
  context.field_decoder.DecodeUntypedRow(root["data"],
                                         type == "delete" ? event.before : event.after);
  if (type == "update") {
    context.field_decoder.DecodeUntypedRow(root["old"], event.before);
    // Maxwell can be configured to omit NULLs.
    for (const Field& old : event.before) {
      if (!root["data"][old.name].present()) event.after.push_back({old.name});
    }
    event.before = MakeBeforeImage(event.after, event.before);
  }
  AddNames(root["primary_key_columns"], event.key);
  if (event.key.empty()) {
    // A message's key is {"database": …, "table": …, "pk.id": 1}, or ["db", "table", [{"id": 1}]].
    for (const JsonNode& part : context.key) {
      if (part.name.starts_with("pk.")) event.key.push_back(part.name.substr(3));
      if (!context.key.array()) continue;
      for (const JsonNode& pair : part) {
        for (const JsonNode& column : pair) event.key.push_back(column.name);
      }
    }
  }
  context.Emit();
  return root["xid"].present() && !root["commit"].is_true() ? TransactionMarker::kInside
                                                            : TransactionMarker::kNone;
}

}  // namespace tailrace::formats
