#include "connectors/kafka/event_serializer.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/json.h"
#include "common/strings.h"
#include "connectors/kafka/names.h"
#include "formats/debezium_sentinels.h"
#include "model/types/decimal.h"

namespace tailrace::kafka {
namespace {

using formats::kUnavailableValue;

constexpr std::string_view kSourceSchema =
    R"({"type":"struct","fields":[{"type":"string","optional":false,"field":"connector"},)"
    R"({"type":"string","optional":false,"field":"name"},)"
    R"({"type":"string","optional":false,"field":"db"},)"
    R"({"type":"string","optional":false,"field":"schema"},)"
    R"({"type":"string","optional":false,"field":"table"},)"
    R"({"type":"int64","optional":false,"field":"ts_ms"},)"
    R"({"type":"string","optional":true,"field":"snapshot"},)"
    R"({"type":"string","optional":true,"field":"position"},)"
    R"({"type":"int64","optional":false,"field":"epoch"},)"
    R"({"type":"boolean","optional":true,"field":"literal"}],)"
    R"("optional":false,"name":"tailrace.Source","field":"source"})";

constexpr std::string_view kEpochLabel = R"(,"epoch":)";
constexpr std::string_view kOpLabel = R"(},"op":")";

int64_t ToUnixMilliseconds(WallTime time) {
  return std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count();
}

// Consumers recognize the placeholder as text, as base64 or hexadecimal bytes, and as an hstore.
bool IsUnavailablePlaceholder(std::string_view json) {
  static const std::array placeholders{
      DumpJson(kUnavailableValue), DumpJson(absl::Base64Escape(kUnavailableValue)),
      DumpJson(absl::BytesToHexString(kUnavailableValue)),
      DumpJson(DumpJson(Json::object({{kUnavailableValue, kUnavailableValue}})))};
  return std::ranges::contains(placeholders, json);
}

// Values that a database may compare as equal get the same encoding, so that an update from one to
// the other stays in one partition.
void AppendPartitionKey(std::string& out, const Value& value, const Type& type) {
  const auto* decimal = std::get_if<Decimal>(&value);
  if (const auto split = decimal != nullptr ? SplitDecimal(decimal->digits) : std::nullopt) {
    const DecimalParts parts = split->Normalize();
    absl::StrAppend(&out, parts.negative ? "-" : "", parts.whole.empty() ? "0" : parts.whole,
                    parts.fraction.empty() ? "" : ".", parts.fraction);
    return;
  }
  if (const auto* interval = std::get_if<Interval>(&value)) {
    const uint64_t days = (static_cast<uint64_t>(interval->months) * 30) + interval->days;
    return absl::StrAppend(&out, (days * Timestamp::kSecondsPerDay * 1'000'000) + interval->micros);
  }
  if (type.kind == TypeKind::kJson) return;
  std::string text;
  AppendText(text, value, type.kind);
  out += type.kind == TypeKind::kFloat && text == "-0" ? "0" : Lowercase(text);
  // Trailing padding depends on the column width.
  out.erase(out.find_last_not_of(' ') + 1);
}

}  // namespace

std::optional<EventSummary> SummarizeEvent(std::string_view value) {
  constexpr size_t kMaxSuffixBytes = 96;
  value.remove_prefix(value.size() - std::min(value.size(), kMaxSuffixBytes));
  const size_t op = value.rfind(kOpLabel);
  const size_t epoch = value.rfind(kEpochLabel, op);
  if (op == std::string_view::npos || epoch == std::string_view::npos ||
      op + kOpLabel.size() == value.size())
    return std::nullopt;
  const std::string_view digits = value.substr(epoch + kEpochLabel.size());
  const auto number = ToNumber<int64_t>(digits.substr(0, digits.find_first_of(",}")));
  if (!number) return std::nullopt;
  return EventSummary{value[op + kOpLabel.size()], *number};
}

EventSerializer::EventSerializer(SchemaPtr table, const std::string& prefix,
                                 const std::string& database, const TableName& target)
    : table_(std::move(table)),
      schema_name_(MakeTopicName(prefix, target)),
      source_(DumpJson({{"connector", "tailrace"},
                        {"name", prefix},
                        {"db", database},
                        {"schema", target.schema},
                        {"table", target.table}})) {
  source_.pop_back();
  for (const Column& column : table_->columns) {
    value_.columns.push_back(labels_.size());
    labels_.push_back(DumpJson(column.name) + ":");
    default_field_types_.push_back(GetFieldType(column.type));
  }
  key_.columns = table_->key;
}

EventSerializer::SchemaAndPayload EventSerializer::SerializeKey(std::span<const Cell> row) {
  key_.field_types = default_field_types_;
  do {
    key_.payload.clear();
  } while (!AppendStruct(key_, row, /*use_placeholder=*/false));
  key_.payload += '}';
  if (key_.field_types != key_.cached_field_types) {
    key_.schema = fmt::format(R"({{"schema":{}}},"payload":)",
                              FormatStructSchema(key_, "Key", /*optional=*/false));
    key_.cached_field_types = key_.field_types;
  }
  return {key_.schema, key_.payload};
}

EventSerializer::SchemaAndPayload EventSerializer::SerializeValue(const ChangeEvent& event) {
  std::string& out = value_.payload;
  value_.field_types = default_field_types_;
  literal_ = false;
  const auto append_rows = [&] {
    out = R"({"before":)";
    if (!AppendStruct(value_, event.before, /*use_placeholder=*/false)) return false;
    out += R"(,"after":)";
    return AppendStruct(value_, event.after, /*use_placeholder=*/!literal_);
  };
  while (!append_rows()) {
  }
  absl::StrAppend(&out, R"(,"source":)", source_, R"(,"ts_ms":)",
                  ToUnixMilliseconds(event.commit ? event.commit.time() : event.written_at),
                  R"(,"snapshot":")", event.op == 'r' ? "true" : "false", R"(","position":)");
  if (event.commit) {
    AppendQuoted(out, event.commit.position());
  } else {
    out += "null";
  }
  if (event.has_unenforced_key) out += R"(,"unenforced_key":true)";
  absl::StrAppend(&out, kEpochLabel, event.epoch, literal_ ? R"(,"literal":true)" : "", kOpLabel,
                  std::string_view(&event.op, 1), R"(","ts_ms":)",
                  ToUnixMilliseconds(event.written_at), "}}");
  if (value_.field_types != value_.cached_field_types) {
    value_.schema = fmt::format(
        R"({{"schema":{{"type":"struct","fields":[{0},"field":"before"}},{0},"field":"after"}},{1},)"
        R"({{"type":"string","optional":false,"field":"op"}},)"
        R"({{"type":"int64","optional":true,"field":"ts_ms"}}],)"
        R"("optional":false,"name":"{2}.Envelope"}},"payload":)",
        FormatStructSchema(value_, "Value", /*optional=*/true), kSourceSchema, schema_name_);
    value_.cached_field_types = value_.field_types;
  }
  return {value_.schema, out};
}

std::string_view EventSerializer::EncodePartitionKey(std::span<const Cell> row) {
  partition_key_.clear();
  for (const size_t column : table_->key) {
    if (column != table_->key[0]) partition_key_ += '\0';
    if (row[column].has_bytes())
      AppendPartitionKey(partition_key_, DecodeCell(row, column), table_->columns[column].type);
  }
  return partition_key_;
}

bool EventSerializer::AppendStruct(StructSchemaCache& cache, std::span<const Cell> row,
                                   bool use_placeholder) {
  std::string& out = cache.payload;
  out += row.empty() ? "null" : "{";
  if (row.empty()) return true;
  for (const size_t column : cache.columns) {
    ConnectFieldType& field_type = cache.field_types[column];
    const Cell& cell = row[column];
    if (cell.absent() && (!use_placeholder || (field_type != ConnectFieldType::kBytes &&
                                               GetConnectTypeName(field_type) != "string")))
      continue;
    if (out.back() != '{') out += ',';
    out += labels_[column];
    if (cell.null()) {
      out += "null";
    } else if (cell.absent()) {
      AppendQuoted(out, field_type == ConnectFieldType::kBytes
                            ? absl::Base64Escape(kUnavailableValue)
                            : kUnavailableValue);
    } else if (const size_t start = out.size(); !AppendValue(out, row, column, field_type)) {
      field_type = ConnectFieldType::kText;
      return false;
    } else if (IsUnavailablePlaceholder(std::string_view(out).substr(start)) && !literal_) {
      literal_ = true;
      return false;
    }
  }
  out += '}';
  return true;
}

bool EventSerializer::AppendValue(std::string& out, std::span<const Cell> row, size_t column,
                                  ConnectFieldType field_type) {
  const Column& definition = table_->columns[column];
  try {
    return AppendField(out, DecodeCell(row, column), definition.type, field_type);
  } catch (const Error& error) {
    throw error.WithLocation({.column = definition.name});
  }
}

Value EventSerializer::DecodeCell(std::span<const Cell> row, size_t column) {
  const Column& definition = table_->columns[column];
  return definition.codec->Decode(row[column].bytes(), definition.type, buffer_);
}

// Omits the closing brace. Only key fields are required, because any other value may be absent.
std::string EventSerializer::FormatStructSchema(const StructSchemaCache& cache, const char* suffix,
                                                bool optional) const {
  std::vector<std::string> fields;
  for (const size_t index : cache.columns) {
    const Column& column = table_->columns[index];
    const bool required = !column.nullable && std::ranges::contains(table_->key, index);
    fields.push_back(FormatFieldSchema(column, cache.field_types[index], !required));
  }
  return fmt::format(R"({{"type":"struct","fields":[{}],"optional":{},"name":"{}.{}")",
                     Join(fields, ","), optional, schema_name_, suffix);
}

// MurmurHash2, with Kafka's seed.
int ComputePartition(std::string_view key, int partition_count) {
  constexpr uint32_t kFactor = 0x5bd1e995;
  uint32_t hash = 0x9747b28c ^ static_cast<uint32_t>(key.size());
  ByteReader in(key);
  while (in.rest().size() >= 4) {
    const uint32_t word = static_cast<uint32_t>(in.ReadLittleEndian(4)) * kFactor;
    hash = (hash * kFactor) ^ ((word ^ (word >> 24)) * kFactor);
  }
  if (const size_t remaining = in.rest().size(); remaining > 0)
    hash = (hash ^ static_cast<uint32_t>(in.ReadLittleEndian(remaining))) * kFactor;
  hash = (hash ^ (hash >> 13)) * kFactor;
  return static_cast<int>((hash ^ (hash >> 15)) & 0x7fffffff) % partition_count;
}

}  // namespace tailrace::kafka
