#include <fmt/format.h>
#include <gtest/gtest.h>

#include "formats/decoder.h"
#include "formats/event.h"
#include "formats/message_framing.h"
#include "formats/types.h"

namespace tailrace::test {
namespace {

// Writes each event as "U s.t key(id) id:integer=1 -> id:integer=2".
class EventFormatter final : public formats::Listener {
 public:
  static std::string DecodeToText(std::string_view value, std::string_view key = "") {
    EventFormatter formatter;
    try {
      formats::Decoder(formats::Format::kAuto).Decode(key, value, formatter);
    } catch (const Error& error) {
      return "error: " + error.diagnostics()[0].message;
    }
    return formatter.text_;
  }

  void HandleEvent(const formats::Event& event) override {
    text_ += fmt::format("{}{} {}.{}", text_.empty() ? "" : "; ",
                         "IUDT"[static_cast<int>(event.operation)], event.schema, event.table);
    for (const std::string_view name : event.key) text_ += fmt::format(" key({})", name);
    AppendFields(event.before);
    if (!event.after.empty()) text_ += " ->";
    AppendFields(event.after);
  }
  void HandleWarning(const std::string& /*warning*/) override {}

 private:
  void AppendFields(const std::vector<formats::Field>& fields) {
    for (const auto& [name, type, cell, is_required] : fields) {
      const std::string_view none = cell.null() ? "<null>" : "<absent>";
      text_ += fmt::format(" {}:{}={}", name, type != nullptr ? type->native : "?",
                           cell.has_bytes() ? cell.bytes() : none);
    }
  }

  std::string text_;
};

struct FeedValue {
  std::string declared;
  std::string json;
  std::string expected;  // TYPE=TEXT
};

std::string DecodeLastValue(const std::string& message) {
  const std::string text = EventFormatter::DecodeToText(message);
  return text.starts_with("error") ? "error" : text.substr(text.find(" v:") + 3);
}

std::string MakeLogicalType(const char* type, const char* name, const char* extra_fields = "") {
  return fmt::format(R"("type":"{}","name":"io.debezium.{}"{})", type, name, extra_fields);
}

void ExpectDebezium(const char* connector, const std::vector<FeedValue>& cases) {
  for (const auto& [declared, json, expected] : cases) {
    EXPECT_EQ(DecodeLastValue(fmt::format(
                  R"({{"schema":{{"fields":[{{"field":"after","fields":[{{"field":"v",{}}}]}},)"
                  R"({{"field":"source","name":"io.debezium.connector.{}.Source"}}]}},)"
                  R"("payload":{{"op":"u","source":{{"table":"t"}},"after":{{"v":{}}}}}}})",
                  declared, connector, json)),
              expected)
        << declared << " " << json;
  }
}

TEST(Debezium, DecodesNumbersExactly) {
  const auto decimal = [](const char* scale, const char* precision) {
    return fmt::format(R"("type":"bytes","name":"org.apache.kafka.connect.data.Decimal",)"
                       R"("parameters":{{"scale":"{}","connect.decimal.precision":"{}"}})",
                       scale, precision);
  };
  const std::string variable = MakeLogicalType("struct", "data.VariableScaleDecimal");
  ExpectDebezium("postgresql",
                 {{decimal("2", "9"), R"("+y4=")", "decimal(9,2)=-12.34"},
                  {decimal("4", "4"), R"("AQ==")", "decimal(4,4)=0.0001"},
                  {decimal("2", "9"), R"("AA==")", "decimal(9,2)=0.00"},
                  {decimal("0", "20"), R"("gAAAAAAAAAA=")", "decimal(20,0)=-9223372036854775808"},
                  {decimal("1", "21"), R"("/wAAAAAAAAAA")", "decimal(21,1)=-1844674407370955161.6"},
                  {decimal("-2", "5"), R"("ew==")", "decimal=12300"},
                  {decimal("2", "3"), "1.234E+2", "decimal=123.4"},
                  {decimal("2", "9"), R"("!")", "error"},
                  {variable, R"({"scale":3,"value":"BNI="})", "decimal=1.234"},
                  {variable, R"({"scale":2000000000,"value":"BNI="})", "error"},
                  {R"("type":"int16")", "70000", "integer=70000"},
                  {R"("type":"int16")", "70.0", "integer(16)=70"},
                  {R"("type":"float")", "3.4028235E38", "float(32)=3.4028235e+38"},
                  {R"("type":"double")", R"("-Infinity")", "float(64)=-Infinity"},
                  {R"("type":"double")", "-0.0", "float(64)=-0"}});
}

TEST(Debezium, DecodesEveryKindOfTime) {
  const auto time = [](const char* name) {
    return MakeLogicalType("int64", fmt::format("time.{}", name).c_str());
  };
  ExpectDebezium(
      "oracle",
      {{time("Date"), "-719163", "date=0001-12-31 BC"},
       {time("Date"), "-2147472692", "date=infinity"},
       {time("Time"), "1", "time(6)=00:00:00.001"},
       {time("MicroTime"), "86400000000", "time(6)=24:00:00"},
       {time("NanoTime"), "1", "time(9)=00:00:00.000000001"},
       {time("Timestamp"), "-1", "timestamp(6)=1969-12-31 23:59:59.999"},
       {time("Timestamp"), "-9223372036832400", "timestamp(6)=-infinity"},
       {time("MicroTimestamp"), "9223372036825200", "timestamp(6)=2262-04-11 23:47:16.8252"},
       {time("MicroTimestamp"), "9223372036825200000", "timestamp(6)=infinity"},
       {time("NanoTimestamp"), "-1", "timestamp(9)=1969-12-31 23:59:59.999999999"},
       {time("ZonedTimestamp"), R"("2024-03-01T01:00:00+05:30")",
        "timestamptz(6)=2024-02-29 19:30:00+00"},
       {time("ZonedTimestamp"), R"("2024-03-01T01:00:00.1234567Z")",
        "timestamptz(9)=2024-03-01 01:00:00.1234567+00"},
       {time("ZonedTimestamp"), R"("-0489-09-12T06:00Z")",
        "timestamptz(6)=0490-09-12 06:00:00+00 BC"},
       {time("ZonedTimestamp"), R"("2024-02-29T01:00:00.100000Z")",
        "timestamptz(6)=2024-02-29 01:00:00.1+00"},
       {time("ZonedTimestamp"), R"("2024-02-29T01:00:10.000Z")",
        "timestamptz(6)=2024-02-29 01:00:10+00"},
       {time("ZonedTimestamp"), R"("2023-02-29T01:00:00Z")", "text=2023-02-29T01:00:00Z"},
       {time("ZonedTime"), R"("10:00:00Z")", "text=10:00:00Z"},
       {time("IsoDate"), R"("+200000-01-01Z")", "date=200000-01-01"},
       {time("IsoTime"), R"("23:59:59.5Z")", "time(6)=23:59:59.5"},
       {time("IsoTimestamp"), R"("+294247-01-10T04:00:25.2Z")", "timestamp(6)=infinity"},
       {time("Year"), "2024", "integer(64)=2024"},
       {time("MicroDuration"), "-90000000000", "interval=-25:00:00"},
       {time("MicroDuration"), "9223372036854775807", "error"},
       {time("NanoDuration"), "1", "error"},
       {time("Interval"), R"("P1Y-1M3DT0H1M-0.000001S")",
        "interval=11 mons 3 days 00:00:59.999999"},
       {time("StructuredDate"), R"({"year":2024,"month":2,"day":29})", "date=2024-02-29"},
       {time("StructuredDate"), R"({"year":2023,"month":2,"day":29})", "error"},
       {time("StructuredTime"), R"({"hour":24,"nanos":0})", "time(6)=24:00:00"},
       {time("StructuredTimestamp"), R"({"specialValue":"NEGATIVE_INFINITY"})",
        "timestamp(6)=-infinity"},
       {time("StructuredZonedTimestamp"), R"({"year":2024,"month":1,"day":1,"offsetSeconds":3600})",
        "timestamptz(6)=2023-12-31 23:00:00+00"},
       {time("StructuredZonedTime"), R"({"hour":1,"offsetSeconds":-19800})", "text=01:00:00-05:30"},
       {time("StructuredDuration"), R"({"years":1,"days":-2,"seconds":3})",
        "interval=1 year -2 days +00:00:03"}});
  ExpectDebezium("mysql", {{time("MicroTime"), "-3020399000000", "interval(6)=-838:59:59"}});
}

TEST(Debezium, DecodesBitsGeometriesAndCollections) {
  const std::string bits =
      MakeLogicalType("bytes", "data.Bits", R"(,"parameters":{"length":"10"})");
  const std::string point = MakeLogicalType("struct", "data.geometry.Point");
  const std::string texts = R"("type":"array","items":{"type":"string"})";
  ExpectDebezium(
      "postgresql",
      {{bits, R"("BQE=")", "text=0100000101"},
       {bits, R"("")", "text=0000000000"},
       {point, R"({"x":1.5,"y":"NaN"})", "text=(1.5,NaN)"},
       {texts, R"(["a b",null,"null","","\\\""])", R"(text[]={"a b",NULL,"null","","\\\""})"},
       {R"("type":"array","items":{"type":"bytes"})", R"(["AP8="])", R"(bytes[]={"\\x00ff"})"},
       {R"("type":"map")", R"({"a": null})", R"(json={"a":null})"},
       {R"("type":"int32","name":"com.example.Date")", "5", "integer(32)=5"}});
  ExpectDebezium("mysql",
                 {{bits, R"("BQE=")", "decimal(20,0)=261"},
                  {point, R"({"wkb":"AQEAAAD/","srid":4326})", R"(bytes=\x0101000020e6100000ff)"}});
}

TEST(Debezium, DetectsPlaceholderInEveryType) {
  const auto array = [](const char* type) {
    return fmt::format(R"("type":"array","items":{{"type":"{}"}})", type);
  };
  ExpectDebezium(
      "postgresql",
      {{R"("type":"bytes")", R"("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")", "bytes=<absent>"},
       {array("string"), R"(["__debezium_unavailable_value"])", "text[]=<absent>"},
       {array("string"), R"(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])", "text[]=<absent>"},
       {array("int32"),
        "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,"
        "97,108,117,101]",
        "integer(32)[]=<absent>"},
       {R"("type":"map")", R"({"__debezium_unavailable_value":"__debezium_unavailable_value"})",
        "json=<absent>"},
       {R"("type":"map")", R"({"a":"__debezium_unavailable_value"})",
        R"(json={"a":"__debezium_unavailable_value"})"}});
}

TEST(Debezium, IgnoresSqlInDeclaredType) {
  const auto make_declaration = [](const char* kind, const char* native) {
    return fmt::format(R"("type":"string","parameters":{{"tailrace.type":"{{\"kind\":\"{}\",)"
                       R"(\"size\":0,\"scale\":0,\"shape\":\"\",\"element\":null,\"engine\":)"
                       R"(\"postgres\",\"native\":\"{}\",\"portable\":true}}"}})",
                       kind, native);
  };
  ExpectDebezium("tailrace",
                 {{make_declaration("other", "inet"), R"("::1")", "inet=::1"},
                  {make_declaration("other", "inet; drop table t"), R"("::1")", "text=::1"},
                  {make_declaration("decimal", "numeric default f()"), R"("NaN")", "decimal=NaN"}});
}

TEST(Wal2json, ParsesOnlyUnambiguousPostgresOutput) {
  const std::vector<FeedValue> cases = {
      {"numeric(5,3)", "3.540", "decimal(5,3)=3.540"},
      {"numeric", R"("NaN")", "decimal=NaN"},
      {"bytea", R"("00ff")", R"(bytes=\x00ff)"},
      {"bytea", R"("\\x00ff")", R"(bytes=\x00ff)"},
      {"timestamp(3) with time zone", R"("2024-01-01 00:00:00-03:30")",
       "timestamptz(6)=2024-01-01 03:30:00+00"},
      {"timestamp", R"("Sat 02 Nov 17:30:52.5 2013")", "timestamp(6)=2013-11-02 17:30:52.5"},
      {"timestamptz", R"("Sat Nov 02 17:30:52 2013 PST")", "text=Sat Nov 02 17:30:52 2013 PST"},
      {"date", R"("02-04-2013")", "text=02-04-2013"},
      {"interval", R"("1 day -00:00:01")", "interval=1 day -00:00:01"},
      {"integer[]", R"("{1,NULL}")", "integer(32)[]={1,NULL}"},
      {"bit varying(20)", R"("0011")", "text=0011"}};
  for (const auto& [declared, json, expected] : cases) {
    EXPECT_EQ(
        DecodeLastValue(fmt::format(
            R"({{"action":"I","table":"t","columns":[{{"name":"v","type":"{}","value":{}}}]}})",
            declared, json)),
        expected);
  }
}

TEST(Canal, ParsesStringsByDeclaredType) {
  const std::vector<FeedValue> cases = {
      {"int(10) unsigned", R"("4294967295")", "integer(64)=4294967295"},
      {"BIGINT UNSIGNED", R"("18446744073709551615")", "decimal(20,0)=18446744073709551615"},
      {"int", R"("A101")", "text=A101"},
      {"varchar(9)", R"("007")", "text=007"},
      {"varbinary(9)", R"("\u0000ÿ")", R"(bytes=\x00ff)"},
      {"blob", R"("€")", "error"},
      {"time(1)", R"("-838:59:59.5")", "interval(6)=-838:59:59.5"},
      {"datetime(3)", R"("2024-02-29 01:02:03.100")", "timestamp(6)=2024-02-29 01:02:03.1"}};
  for (const auto& [declared, json, expected] : cases) {
    EXPECT_EQ(
        DecodeLastValue(fmt::format(
            R"({{"database":"s","table":"t","type":"INSERT","data":[{{"v":{}}}],"mysqlType":{{"v":"{}"}}}})",
            json, declared)),
        expected);
  }
}

TEST(Envelopes, DecodeToRowChanges) {
  const struct {
    const char* value;
    const char* expected;
    const char* key = "";
  } cases[] = {
      {R"({"op":"d","before":null,"source":{"db":"s","table":"t"}})", "D s.t key(id) id:integer=1",
       R"({"schema":{},"payload":{"id":1,"__dbz__physicalTableIdentifier":"x"}})"},
      {R"({"op":"m","source":{},"message":{}})", ""},
      {R"({"schema":null,"payload":null})", ""},
      {R"({"ts_ms":1})", ""},
      {R"({"status":"END","id":"1","event_count":2})", ""},
      {R"({"source":{},"ddl":"drop table t"})", ""},
      {R"({"op":"c","after":{"a":1},"source":{}})", "error: the event names no table"},
      {R"({"op":"c","after":"{}","source":{"table":"t"}})",
       "error: the event's row is not a JSON object"},
      {R"({"database":"s","table":"t","type":"update","data":{"id":2,"v":1e2},"old":{"id":1}})",
       "U s.t key(id) id:integer=1 v:decimal=100 -> id:integer=2 v:decimal=100",
       R"({"database":"s","table":"t","pk.id":2})"},
      {R"({"database":"s","table":"t","type":"bootstrap-insert","data":{"id":18446744073709551616}})",
       "I s.t key(id) -> id:decimal=18446744073709551616", R"(["s","t",[{"id":1}]])"},
      {R"({"database":"s","table":"t","type":"update","data":{},"old":{"a":1}})",
       "U s.t a:integer=1 -> a:?=<null>"},
      {R"({"database":"s","table":"t","type":"bootstrap-start","data":{}})", ""},
      {R"({"database":"s","table":"t","type":"UPDATE","data":[{"a":"1"},{"a":"2"}],"old":[{"a":null},{"a":"3"}]})",
       "U s.t a:?=<null> -> a:text=1; U s.t a:text=3 -> a:text=2"},
      {R"({"table":"C.S.T","op_type":"U","primary_keys":["K"],"before":{"K":1},"after":{"V":true}})",
       "U S.T key(K) K:integer=1 -> V:bool=true"},
      {R"({"table":"S.T","op_type":"T"})", "T S.T"},
      {R"({"change":[{"kind":"message"},{"kind":"delete","schema":"s","table":"t","oldkeys":{"keynames":["a"],"keyvalues":[1]}}]})",
       "D s.t a:integer=1"},
      {R"({"change":[{"kind":"insert","table":"t","columnnames":["a"],"columnvalues":[1,2]}]})",
       "error: a column of the event is missing its name or value"},
      {R"({"table":"T","op_type":"I","after":{"a":"\ud800"}})",
       "error: the message is not valid JSON"},
      {R"({"table":"T","op_type":"I","after":{"a":NaN}})", "error: the message is not valid JSON"},
      {"{\"table\":\"T\",\"op_type\":\"I\",\"after\":{\"a\":\"\xE9\"}}",
       "error: the message is not UTF-8"}};
  for (const auto& [value, expected, key] : cases)
    EXPECT_EQ(EventFormatter::DecodeToText(value, key), expected) << value;
}

TEST(FeedTypes, WidenToCommonSupertype) {
  const std::vector<std::array<const char*, 3>> cases = {{"int2", "int8", "integer(64)"},
                                                         {"int4", "numeric(5,3)", "decimal(13,3)"},
                                                         {"numeric(5,3)", "numeric", "decimal"},
                                                         {"float4", "float8", "float(64)"},
                                                         {"float8", "int8", "text"},
                                                         {"date", "timestamp", "text"},
                                                         {"jsonb", "json", "json"},
                                                         {"int2[]", "int4[]", "integer(32)[]"}};
  for (const auto& [one, other, expected] : cases) {
    EXPECT_EQ(formats::GetCommonSupertype(formats::ParsePostgresType(one),
                                          formats::ParsePostgresType(other))
                  .native,
              expected);
    EXPECT_EQ(formats::GetCommonSupertype(formats::ParsePostgresType(other),
                                          formats::ParsePostgresType(one))
                  .native,
              expected);
  }
}

TEST(Splitter, ResynchronizesAfterTruncatedMessage) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{\"a\":\"b\n{\"c\":1}\n", R"(!{"a":"b|{"c":1}|)"},
      {"{\"a\":1,\n{\"c\":1}", R"(!{"a":1,|{"c":1}|)"},
      {"{\"a\":\n{\"c\":1}\n", R"(!{"a":|{"c":1}|)"},
      {"{\n \"a\": [\n  {\"b\n }\n{\n}\n", "!{\n \"a\": [\n  {\"b\n }|{\n}|"},
      {"{\"change\":[\n{}\n,{}\n]}\n{}{}", "{\"change\":[\n{}\n,{}\n]}|{}|{}|"},
      {"7\t{}\nnull\tnull\n[\"s\"]\t{}\n{\"a\":", "7>{}|null>null|[\"s\"]>{}|"}};
  for (const auto& [text, expected] : cases) {
    std::string found;
    for (std::string_view rest = text;;) {
      const formats::Frame frame = formats::ReadNextFrame(rest, formats::EndOfInput::kFinal, false);
      if (frame.status <= formats::Frame::Status::kIncomplete) break;
      found +=
          fmt::format("{}{}{}{}|", frame.status == formats::Frame::Status::kMalformed ? "!" : "",
                      frame.key, frame.key.empty() ? "" : ">", frame.value);
      rest.remove_prefix(frame.end);
    }
    EXPECT_EQ(found, expected);
  }
}

}  // namespace
}  // namespace tailrace::test
