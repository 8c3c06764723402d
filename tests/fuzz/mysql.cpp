#include <algorithm>
#include <optional>
#include <vector>

#include "connectors/mysql/binlog/binary_json.h"
#include "connectors/mysql/binlog/column_decoder.h"
#include "connectors/mysql/binlog/ddl_parser.h"
#include "connectors/mysql/binlog/row_images.h"
#include "connectors/mysql/binlog/transaction_assembler.h"
#include "connectors/mysql/types.h"
#include "parsers.h"

namespace tailrace::fuzz {
namespace {

// Decodes each value as every type that is compatible with its binlog column.
size_t MakeCells(const mysql::Event& event, const mysql::TableMap& map) {
  static const std::vector<Column> columns = [] {
    std::vector<Column> all;
    for (const char* type : {"tinyint",   "smallint unsigned",
                             "mediumint", "int",
                             "bigint",    "float",
                             "double",    "decimal(9,2)",
                             "bit(9)",    "year",
                             "date",      "time",
                             "datetime",  "timestamp",
                             "json",      "enum('a')",
                             "set('a')",  "blob",
                             "binary(3)", "uuid",
                             "inet6"})
      all.push_back({.type = mysql::ParseType(type, "", "")});
    return all;
  }();
  std::vector<std::pair<size_t, mysql::ColumnDecoder>> makers;
  for (size_t index = 0; index < map.columns.size(); ++index) {
    for (const Column& column : columns) {
      if (mysql::ColumnDecoder::IsCompatible(map.columns[index], column))
        makers.emplace_back(index, mysql::ColumnDecoder(map.columns[index], column));
    }
  }
  size_t cells = 0;
  for (mysql::RowImages row(event, map); row.Next();) {
    for (auto& entry : makers) {
      const Cell before = row.before[entry.first];
      const Cell after = row.after[entry.first];
      const bool is_edited =
          row.is_json_diff[entry.first] && before.has_bytes() && after.has_bytes();
      cells += CountSuccess([&] {
        entry.second.Decode(before);
        is_edited ? entry.second.DecodePartialJson(before.bytes(), after.bytes())
                  : entry.second.Decode(after);
      });
    }
  }
  return cells;
}

size_t ReadTransaction(mysql::EventSpool& events) {
  size_t cells = 0;
  std::optional<mysql::TableMap> map;
  while (const std::optional<mysql::Event> event = events.Next()) {
    if (event->type == mysql::EventType::kTableMap) {
      map.emplace(ByteReader(event->body()));
    } else if (event->HasRows()) {
      if (map) cells += MakeCells(*event, *map);
    } else if (event->type != mysql::EventType::kAnnotateRows) {
      const mysql::QueryEvent query(*event);
      mysql::ParseStatement(mysql::Tokenize(query.text, query.backslash_escapes), query.database);
    }
  }
  return cells;
}

}  // namespace

size_t ReadBinaryLog(std::string_view bytes) {
  mysql::TransactionAssembler assembler([](const TableName&) { return true; });
  size_t cells = 0;
  CountSuccess([&] {
    for (ByteReader in(bytes); !in.rest().empty();) {
      const mysql::Event event(in.ReadBytes(mysql::Event(in.rest()).size));
      if (assembler.AddEvent(event) && assembler.group().events)
        cells += ReadTransaction(*assembler.group().events);
    }
  });
  return cells;
}

size_t ReadBinaryJson(std::string_view bytes) {
  return CountSuccess([&] {
    ByteReader in(bytes);
    const std::string_view document = in.ReadBytes(in.Read<uint16_t>());
    std::string text;
    mysql::AppendJson(text, document, in.rest());
  });
}

}  // namespace tailrace::fuzz
