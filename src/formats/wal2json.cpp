#include "formats/envelopes.h"
#include "formats/types.h"

namespace tailrace::formats {
namespace {

void AddColumn(const JsonNode& name, const JsonNode& type, const JsonNode& value,
               FieldDecoder& decoder, std::vector<Field>& fields) {
  if (!name.string() || !value.present())
    throw MakeMessageError("a column of the event is missing its name or value");
  fields.push_back(type.string() ? decoder.DecodeTyped(
                                       value, decoder.GetDeclaredType(type.text, ParsePostgresType))
                                 : decoder.DecodeUntyped(value));
  fields.back().name = name.text;
}

// Format version 1 has parallel arrays of names, types and values.
void AddColumnsFromArrays(const JsonNode& names, const JsonNode& types, const JsonNode& values,
                          FieldDecoder& decoder, std::vector<Field>& fields) {
  JsonNode::Iterator name = names.begin();
  JsonNode::Iterator type = types.begin();
  JsonNode::Iterator value = values.begin();
  while (name != names.end() || value != values.end())
    AddColumn(names.TakeNext(name), types.TakeNext(type), values.TakeNext(value), decoder, fields);
}

// Sets Field::is_required_or_defaulted from the parallel arrays of format version 1.
void MarkColumns(const JsonNode& optionals, const JsonNode& defaults, std::vector<Field>& fields) {
  JsonNode::Iterator optional = optionals.begin();
  JsonNode::Iterator default_value = defaults.begin();
  for (Field& field : fields) {
    const bool is_required = optionals.TakeNext(optional).text == "false";
    field.is_required_or_defaulted = defaults.TakeNext(default_value).string() || is_required;
  }
}

Operation ParseWal2jsonOperation(std::string_view kind) {
  if (kind == "I" || kind == "insert") return Operation::kInsert;
  if (kind == "U" || kind == "update") return Operation::kUpdate;
  if (kind == "D" || kind == "delete") return Operation::kDelete;
  if (kind == "T" || kind == "truncate") return Operation::kTruncate;
  throw MakeUnknownOperationError(kind);
}

void EmitChange(const DecodeContext& context, const JsonNode& change, std::string_view kind) {
  Event& event = context.event;
  event.operation = ParseWal2jsonOperation(kind);
  event.schema = change["schema"].present() ? change["schema"].text : "public";
  event.table = change["table"].text;
  event.in_default_schema = event.schema == "public";
  event.before_is_identity = true;
  event.inserts_list_columns = true;
  context.Emit();
}

void DecodeVersion1(const DecodeContext& context) {
  Event& event = context.event;
  event.before_omits_nulls = true;
  Wal2jsonTransaction transaction(context.root);
  for (const JsonNode& change : context.root["change"]) {
    if (change["kind"].text == "message") continue;
    event.position = transaction.ReadNextPosition(change);
    const JsonNode& old = change["oldkeys"];
    AddColumnsFromArrays(old["keynames"], old["keytypes"], old["keyvalues"], context.field_decoder,
                         event.before);
    AddColumnsFromArrays(change["columnnames"], change["columntypes"], change["columnvalues"],
                         context.field_decoder, event.after);
    MarkColumns(change["columnoptionals"], change["columndefaults"], event.after);
    AddNames(change["pk"]["pknames"], event.key);
    EmitChange(context, change, change["kind"].text);
  }
}

}  // namespace

TransactionMarker DecodeWal2json(const DecodeContext& context, Wal2jsonTransaction& transaction) {
  const JsonNode& root = context.root;
  if (root["change"].array()) {
    DecodeVersion1(context);
    return TransactionMarker::kNone;
  }
  const std::string_view action = root["action"].text;
  if (action == "B" || action == "C") {
    transaction = action == "B" ? Wal2jsonTransaction(root) : Wal2jsonTransaction();
    return action == "B" ? TransactionMarker::kBegin : TransactionMarker::kCommit;
  }
  if (action == "M") return TransactionMarker::kNone;
  Event& event = context.event;
  for (const auto& [list, fields] :
       {std::pair{"identity", &event.before}, {"columns", &event.after}}) {
    for (const JsonNode& column : root[list]) {
      AddColumn(column["name"], column["type"], column["value"], context.field_decoder, *fields);
      fields->back().is_required_or_defaulted =
          column["optional"].text == "false" || column["default"].string();
    }
  }
  for (const JsonNode& column : root["pk"]) event.key.push_back(column["name"].text);
  event.position = transaction.ReadNextPosition(root);
  EmitChange(context, root, action);
  return TransactionMarker::kNone;
}

}  // namespace tailrace::formats
