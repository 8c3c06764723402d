#include "common/strings.h"
#include "formats/envelopes.h"

namespace tailrace::formats {

void DecodeGoldenGate(const DecodeContext& context) {
  const JsonNode& root = context.root;
  Event& event = context.event;
  const std::string type = Lowercase(root["op_type"].text);
  if (type == "i" || type == "insert") {
    event.operation = Operation::kInsert;
  } else if (type == "u" || type == "update") {
    event.operation = Operation::kUpdate;
  } else if (type == "d" || type == "delete") {
    event.operation = Operation::kDelete;
  } else if (type == "t" || type == "truncate") {
    event.operation = Operation::kTruncate;
  } else {
    throw MakeUnknownOperationError(root["op_type"].text);
  }

  // [[CATALOG.]SCHEMA.]TABLE
  event.database = root["table"].text;
  for (std::string_view* part : {&event.table, &event.schema}) {
    const size_t dot = event.database.rfind('.');
    *part = event.database.substr(dot + 1);
    event.database = event.database.substr(0, dot == std::string_view::npos ? 0 : dot);
  }
  event.in_default_schema = IsDefaultSchema(event.schema);

  if (event.operation == Operation::kUpdate || event.operation == Operation::kDelete)
    context.field_decoder.DecodeUntypedRow(root["before"], event.before);
  if (event.operation == Operation::kUpdate || event.operation == Operation::kInsert)
    context.field_decoder.DecodeUntypedRow(root["after"], event.after);
  AddNames(root["primary_keys"], event.key);
  event.position = ReadGoldenGatePosition(root);
  event.inserts_list_columns = true;
  context.Emit();
}

}  // namespace tailrace::formats
