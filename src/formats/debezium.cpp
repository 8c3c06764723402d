#include "formats/debezium.h"

#include "common/strings.h"
#include "formats/connect_values.h"

namespace tailrace::formats {
namespace {

constexpr size_t kMaxCachedSchemas = 10'000;

// Returns the payload, with or without the schema wrapper.
const JsonNode& GetPayload(const JsonNode& root) {
  const JsonNode& payload = root["payload"];
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): nodes live in their tree.
  return payload.object() || (payload.present() && root["schema"].present()) ? payload : root;
}

const JsonNode& GetKeyPayload(const DecodeContext& context) {
  const bool wrapped = context.key["payload"].present() && context.key["schema"].present();
  return wrapped ? context.key["payload"] : context.key;
}

// Returns true for a tombstone, a schema change, a transaction boundary or a heartbeat.
bool IsControlMessage(const JsonNode& payload) {
  if (payload["op"].present()) return false;
  return payload.null() || (payload["source"].object() && payload["ddl"].present()) ||
         (payload["status"].string() && payload["event_count"].present()) ||
         (payload.subtree_size == 2 && payload["ts_ms"].number());
}

Operation ParseDebeziumOperation(std::string_view op) {
  if (op == "c" || op == "r") return Operation::kInsert;
  if (op == "u") return Operation::kUpdate;
  if (op == "d") return Operation::kDelete;
  if (op == "t") return Operation::kTruncate;
  throw MakeUnknownOperationError(op);
}

void SetTableName(const JsonNode& source, Event& event) {
  const auto text = [&](std::string_view name) {
    const JsonNode& node = source[name];
    return node.string() ? node.text : "";
  };
  event.table = text("table");
  event.schema = text("schema");
  event.in_default_schema = IsDefaultSchema(event.schema);
  (event.schema.empty() ? event.schema : event.database) = text("db");
  // Epochs of different writers cannot be compared.
  if (event.epoch != 0) event.database = text("name");
}

void AddRow(const JsonNode& row, std::span<const ConnectField> columns, bool has_placeholders,
            const DecodeContext& context, std::vector<Field>& fields) {
  FieldDecoder& decoder = context.field_decoder;
  RequireRow(row);
  auto next = columns.begin();
  for (const JsonNode& value : row) {
    if (value.name.starts_with("__dbz__")) continue;  // Tells apart the tables of a routed topic.
    if (next == columns.end() || next->name() != value.name)
      next = std::ranges::find(columns, value.name, &ConnectField::name);
    const ConnectField* column = next != columns.end() ? &*next++ : nullptr;
    if (has_placeholders && IsPlaceholder(value)) {
      fields.push_back({value.name, column != nullptr ? &column->type() : nullptr, Cell::Absent()});
    } else {
      fields.push_back(context.DecodeField(value, [&] {
        return column != nullptr ? column->Decode(value, decoder) : decoder.DecodeUntyped(value);
      }));
    }
  }
}

// Debezium declares these in place of a default that is a function, such as now().
bool IsFunctionPlaceholder(const Type& type, std::string_view text) {
  if (type.kind == TypeKind::kUuid) return text.find_first_not_of("0-") == std::string_view::npos;
  if (type.kind == TypeKind::kText) return text.empty();
  if (type.kind == TypeKind::kJson) return text == "{}";
  if (type.kind == TypeKind::kInteger || type.kind == TypeKind::kDecimal ||
      type.kind == TypeKind::kFloat)
    return text.find_first_not_of("0.") == std::string_view::npos;
  if (type.kind == TypeKind::kTime) return text.starts_with("00:00:00");
  return type.kind >= TypeKind::kDate && type.kind <= TypeKind::kInterval &&
         text.starts_with("1970-01-01");
}

DeclaredSchema::DeclaredColumn DeclareColumn(const JsonNode& schema, const ConnectField& field,
                                             FieldDecoder& decoder) {
  const bool is_required = schema["optional"].text == "false";
  DeclaredSchema::DeclaredColumn column{.name = field.name()};
  column.backfill.is_known = !is_required && schema["default"].null();
  if (schema["default"].null()) return column;
  try {
    const Field value = field.Decode(schema["default"], decoder);
    const std::string text(value.cell.bytes());
    if (!is_required) column.null_substitute = text;
    // An optional column may have been added as NULL, and have got its default later.
    if (is_required && value.type == &field.type() && !IsFunctionPlaceholder(field.type(), text))
      column.backfill = {.text = text};
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the backfill stays unknown.
  }
  return column;
}

void DecodeSchemaChange(const DecodeContext& context, const JsonNode& payload) {
  using enum DdlChange::Action;
  const JsonNode& source = payload["source"];
  // A snapshot describes every table by a DROP and a CREATE that the source has not run.
  if (!source["snapshot"].null() && source["snapshot"].text != "false") return;
  Event& event = context.event;
  SetTableName(source, event);
  if (event.schema.empty() && payload["databaseName"].string())
    event.schema = payload["databaseName"].text;
  event.position = ReadDebeziumPosition(payload);
  const TableName table = event.GetTableName();
  std::vector<DdlChange> changes = ParseDdl(payload["ddl"].text, table.schema);
  for (const JsonNode& change : payload["tableChanges"]) {
    if (changes.empty() && change["type"].text == "DROP") changes.push_back({kDropTable, table});
  }
  for (DdlChange& change : changes) {
    const TypeKind kind = change.column_type.kind;
    if (change.action != kAddColumn || !change.backfill.text) continue;
    // Without a schema, the change events have decimals in an encoding other than the literal's.
    const bool has_schema = context.root["schema"].kind == JsonNode::Kind::kUnparsed;
    // MySQL's BOOLEAN is parsed as an integer, but its events may have true and false.
    const bool may_be_boolean = Lowercase(payload["ddl"].text).contains(" bool");
    const bool is_literal_usable = kind == TypeKind::kText ||
                                   (kind == TypeKind::kDecimal && has_schema) ||
                                   (kind == TypeKind::kInteger && !may_be_boolean);
    if (!is_literal_usable) change.backfill = {.is_known = false};
  }
  context.EmitSchemaChanges(std::move(changes));
}

}  // namespace

bool DebeziumDecoder::IsDebeziumMessage(const JsonNode& root) {
  const JsonNode& payload = GetPayload(root);
  return (payload["op"].present() && (payload["source"].present() || payload["after"].present() ||
                                      payload["before"].present())) ||
         IsControlMessage(payload);
}

TransactionMarker DebeziumDecoder::Decode(const DecodeContext& context) {
  const JsonNode& payload = GetPayload(context.root);
  const std::string_view op = payload["op"].text;
  if (payload.null()) return TransactionMarker::kInside;
  if (IsControlMessage(payload) || op == "m") {
    if (payload["ddl"].present()) DecodeSchemaChange(context, payload);
    return TransactionMarker::kNone;
  }
  Event& event = context.event;
  const JsonNode& source = payload["source"];
  event.operation = ParseDebeziumOperation(op);
  event.epoch = std::max<int64_t>(ToNumber<int64_t>(source["epoch"].text).value_or(0), 0);
  if (const JsonNode& lsn = source["lsn"]; lsn.number()) event.key_change_id = lsn.text;
  SetTableName(source, event);
  // tailrace writes its own events exactly once, and starts an epoch if older rows change.
  const bool is_own = event.epoch != 0;
  event.has_unenforced_key = is_own && source["unenforced_key"].is_true();
  if (!is_own && op != "r") event.position = ReadDebeziumPosition(payload);
  if (event.position.id == 0) event.starts_snapshot = source["snapshot"].text.starts_with("first");
  if (event.operation == Operation::kTruncate) {
    context.Emit();
    return TransactionMarker::kNone;
  }

  const Columns& columns = GetColumns(context.root["schema"], context.field_decoder);
  if (!is_own) event.declared = columns.declared.get();
  event.has_undeclared_encodings = columns.fields.empty();
  if (columns.fields.empty() && !std::exchange(has_warned_, true)) {
    context.listener.HandleWarning(
        "Debezium's events have no schema, so dates, decimals and bytes arrive as the numbers and "
        "the base64 that stand for them, unless the target table declares their types; to have "
        "them decoded, set schemas.enable=true");
  }
  const bool has_placeholders = op != "r" && !source["literal"].is_true();
  const auto add = [&](const JsonNode& row, std::vector<Field>& fields) {
    AddRow(row, columns.fields, has_placeholders, context, fields);
  };
  if (event.operation != Operation::kInsert) add(payload["before"], event.before);
  if (event.operation != Operation::kDelete) add(payload["after"], event.after);

  if (const JsonNode& key = GetKeyPayload(context); key.object()) {
    for (const JsonNode& part : key) {
      if (!part.name.starts_with("__dbz__")) event.key.push_back(part.name);
    }
    if (event.operation == Operation::kDelete && event.before.empty()) add(key, event.before);
  }
  context.Emit();
  // A delete may be half of a key change.
  return op == "d" ? TransactionMarker::kInside : TransactionMarker::kNone;
}

void DebeziumDecoder::DecodeTombstone(const DecodeContext& context) {
  if (!GetKeyPayload(context).object()) return;
  context.event.operation = Operation::kDelete;
  context.event.has_undeclared_encodings = !context.key["schema"].present();
  AddRow(GetKeyPayload(context), GetColumns(context.key["schema"], context.field_decoder).fields,
         /*has_placeholders=*/false, context, context.event.before);
  context.listener.HandleEvent(context.event);
}

const DebeziumDecoder::Columns& DebeziumDecoder::GetColumns(const JsonNode& schema,
                                                            FieldDecoder& decoder) {
  static const Columns none;
  if (schema.kind != JsonNode::Kind::kUnparsed) return none;
  if (last_ != nullptr && last_->first == schema.text) return last_->second;
  if (const auto known = schemas_.find(schema.text); known != schemas_.end())
    return (last_ = &*known)->second;

  using enum ConnectField::Database;
  ConnectField::Database database = kOther;
  const JsonNode& root = tree_.Parse(schema.text);
  const JsonNode* row = &root;  // In a key's schema, the root is the row.
  for (const JsonNode& field : root["fields"]) {
    const std::string_view name = field["field"].text;
    if ((name == "after" || name == "before") && field["fields"].array()) row = &field;
    if (name != "source") continue;
    const std::string_view connector = field["name"].text;
    if (connector.contains(".postgresql.")) database = kPostgres;
    if (connector.contains(".mysql.") || connector.contains(".mariadb.")) database = kMysql;
  }
  Columns columns;
  const auto declared = std::make_shared<DeclaredSchema>();
  for (const JsonNode& field : (*row)["fields"]) {
    if (columns.fields.size() == kMaxColumnCount) throw MakeColumnLimitError();
    columns.fields.emplace_back(field, database, decoder);
    declared->columns.push_back(DeclareColumn(field, columns.fields.back(), decoder));
    if (declared->columns.back().null_substitute) declared->has_null_substitutes = true;
  }
  if (!columns.fields.empty()) columns.declared = declared;
  if (schemas_.size() >= kMaxCachedSchemas) schemas_.clear();
  last_ = &*schemas_.emplace(schema.text, std::move(columns)).first;
  return last_->second;
}

}  // namespace tailrace::formats
