#include <fmt/format.h>

#include <array>

#include "common/strings.h"
#include "odbc/dialect.h"
#include "odbc/odbc.h"
#include "odbc/values.h"

namespace tailrace::odbc {
namespace {

// Returns those of the test characters that the character set of `type` can represent.
std::string MakeSampleText(const ColumnType& type) {
  std::string text;
  for (const char* character : {"a", "é", "€", "😀", " "}) {
    if (std::string unused; AppendConverted(unused, character, kUtf8, type.charset))
      text += character;
  }
  return text;
}

void CheckRoundTrip(Connection& connection, const Dialect& dialect) {
  const TypeMap& types = dialect.types();
  const std::array<std::pair<Type, std::string>, 4> samples{
      {{{.kind = TypeKind::kText, .size = 8},
        MakeSampleText(types.GetColumnType(types.GetTextType(8)))},
       {{.kind = TypeKind::kDecimal, .size = 30, .scale = 10}, "-12345678901234567890.0123456789"},
       {{.kind = TypeKind::kFloat, .size = 64}, "0.30000000000000004"},
       {{.kind = TypeKind::kTimestamp, .scale = 6}, "1999-02-03 23:59:58.123456"}}};
  std::vector<std::string> items;
  std::vector<ParameterDescriptor> descriptors;
  ParameterRow row;
  for (const auto& [type, text] : samples) {
    const Column source{.type = type};
    const ColumnType& column_type = types.GetColumnType(types.MapType(type));
    const sql::LoadColumn column{.source = &source, .type = column_type.type};
    Encoder encoder(column, types, nullptr);
    encoder.Append(Cell::FromBytes(text), row);
    descriptors.push_back(encoder.descriptor());
    items.push_back(types.BuildTextExpression(column_type.FormatMarker(), column_type));
  }
  ParameterArray array(std::move(descriptors));
  array.Add(row);
  Cursor cursor(connection, "SELECT " + Join(items) + dialect.features().dummy_from_clause, &array);
  cursor.Next();
  for (size_t index = 0; const auto& [type, text] : samples) {
    std::string cell;
    std::string scratch;
    std::string actual;
    ReadCell(cursor, index++, type, types, cell);
    if (const auto value = ParseText(cell, type, scratch)) AppendText(actual, *value, type.kind);
    if (actual == text) continue;
    ThrowIfAnyError(
        {{.message = fmt::format("the ODBC driver {} alters values: '{}' came back as '{}'",
                                 connection.GetDriverName(), text, cell),
          .hint = "use the driver's Unicode version, with UTF-16 wide characters, and remove the "
                  "character set and format keys from the URL and the driver's settings"}});
  }
  cursor.Finish();
}

}  // namespace

ServerInfo VerifyValueRoundTrip(Connection& connection) {
  ServerInfo server = connection.url().vendor->query_server_info(connection);
  CheckRoundTrip(connection, *server.dialect);
  server.instance = fmt::format("{}/{}", connection.url().vendor->scheme, server.instance);
  server.default_schema = server.dialect->ToDisplayName(server.default_schema);
  return server;
}

}  // namespace tailrace::odbc
