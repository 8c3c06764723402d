#include <cstdlib>
#include <memory>
#include <vector>

#include "connectors/postgres/codecs.h"
#include "connectors/postgres/replication/pgoutput.h"
#include "connectors/postgres/source/catalog.h"
#include "model/types/convert.h"
#include "parsers.h"

namespace tailrace::fuzz {
namespace {

// The table from which the seeds were recorded. Its columns are called c0, c1 and so on.
const TableState& GetAllTypesTable() {
  static const TableState table = [] {
    const auto text = std::make_shared<const Type>();
    const std::vector<std::pair<uint32_t, Type>> types{
        {23, {.kind = TypeKind::kInteger, .size = 32}},
        {16, {.kind = TypeKind::kBool}},
        {21, {.kind = TypeKind::kInteger, .size = 16}},
        {20, {.kind = TypeKind::kInteger, .size = 64}},
        {700, {.kind = TypeKind::kFloat, .size = 32}},
        {701, {.kind = TypeKind::kFloat, .size = 64}},
        {1700, {.kind = TypeKind::kDecimal}},
        {790, {.kind = TypeKind::kDecimal, .size = 19, .scale = 2, .native = "money"}},
        {25, {}},
        {3802, {.kind = TypeKind::kJson, .modifier = kParsed}},
        {17, {.kind = TypeKind::kBytes}},
        {1082, {.kind = TypeKind::kDate}},
        {1083, {.kind = TypeKind::kTime, .scale = 6}},
        {1114, {.kind = TypeKind::kTimestamp, .scale = 6}},
        {1184, {.kind = TypeKind::kTimestampTz, .scale = 6}},
        {1186, {.kind = TypeKind::kInterval}},
        {2950, {.kind = TypeKind::kUuid}},
        {1009, {.kind = TypeKind::kArray, .element = text}}};
    TableSchema schema{.id = "16384", .name = {"public", "t"}, .key = {0}};
    for (const auto& [oid, type] : types) {
      schema.columns.push_back({.name = "c" + std::to_string(schema.columns.size()),
                                .type = type,
                                .encoding = postgres::FormatTypeEncoding(oid, -1),
                                .codec = &postgres::GetSourceCodec(type)});
    }
    schema.columns.back().labels = {"a"};
    return TableState{.schema = std::make_shared<const TableSchema>(std::move(schema))};
  }();
  return table;
}

std::string FormatValueText(const Value& value, const Type& type) {
  std::string text;
  AppendText(text, value, type.kind);
  return text;
}

// Aborts unless `value` round-trips through text, then converts it to every other type.
void CheckValue(const Value& value, const Type& type) {
  std::string scratch;
  const std::string text = FormatValueText(value, type);
  const std::optional<Value> reparsed = ParseText(text, type, scratch);
  if (reparsed && FormatValueText(*reparsed, type) != text) std::abort();
  for (const Column& other : GetAllTypesTable().schema->columns) {
    if (GetTypeCompatibility(type, other.type) == TypeCompatibility::kIncompatible) continue;
    CountSuccess([&] {
      const Value converted = Convert(value, type, other.type, scratch);
      std::string bytes;
      if (const auto* codec = postgres::FindBinaryCodec(other.type))
        codec->Encode(bytes, converted);
    });
  }
}

}  // namespace

size_t ReadPgoutput(std::string_view bytes) {
  const TableState& table = GetAllTypesTable();
  const std::vector<Column>& columns = table.schema->columns;
  postgres::StreamAnomalies seen;
  postgres::PgoutputDecoder decoder({&table, 1}, 0, UINT64_MAX, seen);
  Batch batch;
  CountSuccess([&] {
    for (ByteReader in(bytes); !in.rest().empty();)
      decoder.Decode(in.ReadBytes(in.Read<uint16_t>()), batch);
  });
  decoder.SetBatchPosition(batch);
  std::vector<Cell> cells(columns.size());
  std::string scratch;
  for (const Change& change : batch.changes) {
    if (!change.after) continue;
    change.after.Unpack(cells);
    for (size_t index = 0; index < cells.size(); ++index) {
      const Column& column = columns[index];
      if (cells[index].has_bytes())
        CountSuccess([&] { column.codec->Decode(cells[index].bytes(), column.type, scratch); });
    }
  }
  return batch.changes.size();
}

size_t ReadValue(std::string_view bytes) {
  const Type composite{.kind = TypeKind::kOther,
                       .modifier = "(text, money(0), (money(3)[], range of money(0)))"};
  std::string rewritten;
  size_t values = CountSuccess(
      [&] { postgres::GetSourceCodec(composite).Decode(bytes, composite, rewritten); });
  for (const Column& column : GetAllTypesTable().schema->columns) {
    for (const Codec* codec : {&GetTextCodec(), column.codec}) {
      std::string scratch;
      values += CountSuccess(
          [&] { CheckValue(codec->Decode(bytes, column.type, scratch), column.type); });
    }
  }
  return values;
}

}  // namespace tailrace::fuzz
