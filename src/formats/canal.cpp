#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <bit>
#include <utility>

#include "common/strings.h"
#include "formats/envelopes.h"
#include "formats/types.h"

namespace tailrace::formats {
namespace {

// Canal encodes each byte as the character with that code point.
Field DecodeBytes(const JsonNode& value, const Type& type, FieldDecoder& decoder) {
  std::string& bytes = decoder.AcquireBuffer();
  for (size_t offset = 0; offset < value.text.size(); ++offset) {
    const auto lead = static_cast<uint8_t>(value.text[offset]);
    if (lead > 0xC3)
      throw MakeMessageError(
          "the event has a binary value that is not one character for each byte");
    bytes += static_cast<char>(lead < 0x80 ? lead : (lead << 6) | (value.text[++offset] & 0x3F));
  }
  return decoder.MakeField(value.name, Bytes{bytes}, type);
}

// Canal sends an ENUM as its index from 1, and a SET as a signed bit mask. Other text is a label.
Field DecodeLabels(const JsonNode& value, std::string_view declaration, const Type& type,
                   FieldDecoder& decoder) {
  const std::vector<std::string>& labels = decoder.GetLabels(declaration);
  std::optional<uint64_t> number = ToNumber<uint64_t>(value.text);
  if (!number) number = ToNumber<int64_t>(value.text);
  if (!number || labels.empty()) return decoder.DecodeTyped(value, type);
  const bool is_enum = absl::StartsWithIgnoreCase(declaration, "enum");
  if (is_enum ? *number > labels.size() : std::cmp_greater(std::bit_width(*number), labels.size()))
    throw MakeMessageError("the value has no label in mysqlType")
        .WithLocation({.column = std::string(value.name)});
  std::string& text = decoder.AcquireBuffer();
  if (is_enum && *number > 0) text = labels[*number - 1];
  for (uint64_t bits = is_enum ? 0 : *number; bits != 0; bits &= bits - 1) {
    if (bits != *number) text += ',';
    text += labels[std::countr_zero(bits)];
  }
  return {value.name, &type, Cell::FromBytes(text)};
}

Field DecodeCanalValue(const JsonNode& value, std::string_view declaration, FieldDecoder& decoder) {
  const Type& type = decoder.GetDeclaredType(declaration, ParseMysqlType);
  if (type.kind == TypeKind::kBytes && value.string()) return DecodeBytes(value, type, decoder);
  if (type.kind == TypeKind::kText && (absl::StartsWithIgnoreCase(declaration, "enum") ||
                                       absl::StartsWithIgnoreCase(declaration, "set")))
    return DecodeLabels(value, declaration, type, decoder);
  return decoder.DecodeTyped(value, type);
}

void AddCanalRow(const JsonNode& row, const JsonNode& types, const DecodeContext& context,
                 std::vector<Field>& fields) {
  FieldDecoder& decoder = context.field_decoder;
  RequireRow(row);
  JsonNode::Iterator next = types.begin();
  for (const JsonNode& value : row) {
    const bool in_order = next != types.end() && (*next).name == value.name;
    const JsonNode& declared = in_order ? *next : types[value.name];
    if (in_order) ++next;
    const auto decode = [&] { return DecodeCanalValue(value, declared.text, decoder); };
    fields.push_back(declared.string() ? context.DecodeField(value, decode)
                                       : decoder.DecodeUntyped(value));
  }
}

// Canal's `database` is that of one table in `sql`, and need not be the session's default.
void CheckNameQualification(std::string_view sql) {
  bool has_qualified_name = false;
  bool has_unqualified_name = false;
  for (const DdlChange& change : ParseDdl(sql, "")) {
    for (const TableName* name : {&change.table, &change.new_table}) {
      if (name->table.empty()) continue;
      (name->schema.empty() ? has_unqualified_name : has_qualified_name) = true;
    }
  }
  if (has_qualified_name && has_unqualified_name) {
    throw MakeMessageError(
        "the event's DDL mixes qualified and unqualified table names, and Canal does not report "
        "the database of the unqualified ones",
        "qualify every table name in its sql");
  }
}

std::vector<DdlChange> ReadCanalDdl(const JsonNode& root, std::string_view type) {
  using enum DdlChange::Action;
  const TableName table{std::string(root["database"].text), std::string(root["table"].text)};
  const std::string_view sql = absl::StripLeadingAsciiWhitespace(root["sql"].text);
  // Canal also reports the text of row changes as a QUERY.
  if (type == "QUERY" && !root["isDdl"].is_true() && !absl::StartsWithIgnoreCase(sql, "drop"))
    return {};
  if (!sql.empty()) {
    CheckNameQualification(sql);
    return ParseDdl(sql, table.schema);
  }
  if (type == "ERASE") return {{kDropTable, table}};
  if (type == "ALTER" || type == "RENAME") return {{kChangeRows, table}};
  return {};
}

}  // namespace

void DecodeCanal(const DecodeContext& context) {
  const JsonNode& root = context.root;
  Event& event = context.event;
  const std::string_view type = root["type"].text;
  event.schema = root["database"].text;
  event.table = root["table"].text;
  event.in_default_schema = true;
  if (type == "TRUNCATE") {
    event.operation = Operation::kTruncate;
    return context.Emit();
  }
  if (root["isDdl"].is_true() || type == "QUERY")
    return context.EmitSchemaChanges(ReadCanalDdl(root, type));

  if (type == "INSERT" || type == "INIT") {
    event.operation = Operation::kInsert;
  } else if (type == "UPDATE" || type == "DELETE") {
    event.operation = type == "UPDATE" ? Operation::kUpdate : Operation::kDelete;
  } else {
    throw MakeUnknownOperationError(type);
  }
  if (!root["data"].array()) throw MakeMessageError("the event's data is not a list of rows");
  const JsonNode& types = root["mysqlType"];
  const JsonNode& old_rows = root["old"];
  JsonNode::Iterator old = old_rows.begin();
  for (const JsonNode& row : root["data"]) {
    AddCanalRow(row, types, context, type == "DELETE" ? event.before : event.after);
    if (type == "UPDATE") {
      AddCanalRow(old_rows.TakeNext(old), types, context, event.before);
      event.before = MakeBeforeImage(event.after, event.before);
    }
    AddNames(root["pkNames"], event.key);
    context.Emit();
  }
}

}  // namespace tailrace::formats
