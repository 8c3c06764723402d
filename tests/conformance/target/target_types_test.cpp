// Conformance: each value is replicated exactly or causes a row error.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "conformance/target/target_fixture.h"

namespace tailrace::test {
namespace {

std::string ToSqliteText(const std::string& text) {
  static const std::map<std::string, std::string> representations = {
      {"true", "1"},
      {"false", "0"},
      {"Infinity", "Inf"},
      {"-Infinity", "-Inf"},
      {"5e-324", "4.9406564584124654e-324"},
      {"3.4028235e+38", "3.4028234663852886e+38"},
      {"1e-45", "1.4012984643248171e-45"}};
  if (const auto found = representations.find(text); found != representations.end())
    return found->second;
  return text.ends_with("+00") ? text + ":00" : text;
}

// MySQL prints a FLOAT with six digits, and keeps trailing zeros in fractional seconds.
std::string ToMysqlText(const std::string& text) {
  static const std::map<std::string, std::string> representations = {
      {"true", "1"},
      {"false", "0"},
      {"3.4028235e+38", "3.40282e38"},
      {"1e-45", "1.4013e-45"},
      {"1.7976931348623157e+308", "1.7976931348623157e308"},
      {"2026-03-29 01:30:00.5+00", "2026-03-29 01:30:00.500000"},
      {"1999-12-31 23:59:59.999999+00", "1999-12-31 23:59:59.999999"}};
  const auto found = representations.find(text);
  return found != representations.end() ? found->second : text;
}

// For targets whose only float type has 64 bits.
std::string ToFloat64Text(const std::string& text) {
  if (text == "3.4028235e+38") return "3.4028234663852886e+38";
  return text == "1e-45" ? "1.401298464324817e-45" : text;
}

struct Sample {
  Sample(const char* neutral) : Sample(neutral, neutral) {}
  Sample(const char* neutral, const char* in_duckdb) : text(neutral), duckdb(in_duckdb) {}

  std::string text;    // As PostgreSQL prints it.
  std::string duckdb;  // As DuckDB prints the same value.
  std::string sqlite = ToSqliteText(text);
  std::string mysql = ToMysqlText(text);
  std::string widened = ToFloat64Text(text);
  std::string odbc = text;
};

struct Samples {
  const char* column;
  Type type;
  std::vector<Sample> values;
};

std::vector<Samples> MakeEdgeValues() {
  return {
      {"bool", {.kind = TypeKind::kBool}, {"true", "false"}},
      {"int8", MakeIntegerType(8), {"-128", "127"}},
      {"int16", MakeIntegerType(16), {"-32768", "32767"}},
      {"int32", MakeIntegerType(32), {"-2147483648", "2147483647"}},
      {"int64", MakeIntegerType(64), {"-9223372036854775808", "9223372036854775807"}},
      {"float32",
       {.kind = TypeKind::kFloat, .size = 32},
       {"0.5", "3.4028235e+38", "1e-45", {"-0", "-0.0"}, {"NaN", "nan"}, {"-Infinity", "-inf"}}},
      {"float64",
       {.kind = TypeKind::kFloat, .size = 64},
       {"0.30000000000000004", "1.7976931348623157e+308", "5e-324", {"Infinity", "inf"}}},
      {"decimal", MakeDecimalType(4, 2), {"-99.99", "0.01", "0.00"}},
      {"decimal38", MakeDecimalType(38, 1), {"-9999999999999999999999999999999999999.9", "0.1"}},
      {"decimal_any",
       MakeDecimalType(0, 0),
       {"1000000000000000000000000000000000000000.10", "NaN"}},
      {"text", {}, {"", " a\tb\nc\r\\ ", "\\N", "\\.", "'\"é€😀"}},
      {"json", {.kind = TypeKind::kJson}, {R"({"a": 1.0,  "a": "\n"})", "null"}},
      {"bytes", {.kind = TypeKind::kBytes}, {{"\\x", ""}, {"\\x00ff5c0a", R"(\x00\xFF\x5C\x0A)"}}},
      {"date",
       {.kind = TypeKind::kDate},
       {"1969-12-31",
        "5874897-12-31",
        {"4713-01-01 BC", "4713-01-01 (BC)"},
        "infinity",
        "-infinity"}},
      {"time", {.kind = TypeKind::kTime, .scale = 6}, {"00:00:00", "23:59:59.999999", "24:00:00"}},
      {"timestamp",
       {.kind = TypeKind::kTimestamp, .scale = 6},
       {"1969-12-31 23:59:59.999999",
        "200000-01-01 00:00:00.000001",
        "infinity",
        "-infinity",
        {"0001-12-31 12:00:00 BC", "0001-12-31 (BC) 12:00:00"}}},
      {"timestamp9", {.kind = TypeKind::kTimestamp, .scale = 9}, {"2026-01-01 00:00:00.000000001"}},
      {"timestamptz",
       {.kind = TypeKind::kTimestampTz, .scale = 6},
       {"2026-03-29 01:30:00.5+00", "1999-12-31 23:59:59.999999+00", "-infinity"}},
      {"interval",
       {.kind = TypeKind::kInterval},
       {"00:00:00",
        "1 day",
        "24:00:00",
        "-00:00:00.000001",
        "178000000 years",
        {"-1 mons +2 days -03:00:00.5", "-1 month 2 days -03:00:00.5"}}},
      {"uuid",
       {.kind = TypeKind::kUuid},
       {"00000000-0000-0000-0000-000000000000", "ffffffff-0123-4567-89ab-cdef00000080"}},
  };
}

// PostgreSQL has these types too, and loads a table that has one as text, not in binary.
std::vector<Samples> MakeEdgeValuesWithNativeTypes() {
  std::vector<Samples> all = MakeEdgeValues();
  all.push_back(
      {"array", MakeArrayType({}), {"{}", R"({"a,b",NULL,"NULL","\\"})", "[0:0][2:2]={{x}}"}});
  all.back().type.native = "text[]";
  all.push_back({"other",
                 {.kind = TypeKind::kOther, .modifier = "point(-1)", .native = "point"},
                 {"(1,-2.5)"}});
  for (Samples& samples : std::span(all).last(2)) {
    samples.type.engine = "postgres";
    samples.type.portable = true;
  }
  return all;
}

bool IsUnsupportedByMysql(const Type& type, const std::string& text) {
  if (type.kind == TypeKind::kFloat) return text == "NaN" || text.ends_with("Infinity");
  const bool dated = type.kind == TypeKind::kDate || type.kind == TypeKind::kTimestamp ||
                     type.kind == TypeKind::kTimestampTz;
  return dated && (text.find('-') != 4 || text.ends_with("BC"));
}

bool IsUnsupportedByWarehouse(const Type& type, const std::string& text) {
  return type.kind != TypeKind::kFloat && type.kind != TypeKind::kInterval &&
         (IsUnsupportedByMysql(type, text) || text == "24:00:00");
}

std::vector<Samples> FilterForWarehouse(std::vector<Samples> all) {
  for (Samples& samples : all) {
    std::erase_if(samples.values, [&](const Sample& sample) {
      return IsUnsupportedByWarehouse(samples.type, sample.text);
    });
  }
  return all;
}

bool IsUnsupportedByOdbc(const Backend& backend, const Type& type, const std::string& text) {
  const bool has_nan = backend.name == "oracle";
  const bool subnormal = text == "5e-324" || (text == "1e-45" && backend.name != "teradata");
  if (type.kind == TypeKind::kFloat)
    return !has_nan && (IsUnsupportedByMysql(type, text) || subnormal);
  // Oracle and Db2 for i store a time as text.
  if (text == "24:00:00" && type.kind == TypeKind::kTime)
    return backend.name != "oracle" && backend.name != "db2i";
  return IsUnsupportedByMysql(type, text);
}

std::string ToOdbcText(const Backend& backend, const Type& type, const Sample& sample) {
  const std::string& text = sample.text;
  const std::string& name = backend.name;
  if (type.kind == TypeKind::kBool && name != "sqlserver") return sample.mysql;
  if (name == "teradata") return sample.widened;
  if (name == "oracle") {
    if (type.kind == TypeKind::kDate) return text + " 00:00:00";
    if (text.empty() || text == "\\x") return kNull;
    return text == "0.00" ? "0" : text;
  }
  const bool drops_time_zone = type.kind == TypeKind::kTimestampTz && name != "sqlserver";
  return drops_time_zone ? text.substr(0, text.find('+')) : text;
}

std::vector<Samples> FilterForOdbc(const Backend& backend, std::vector<Samples> all) {
  for (Samples& samples : all) {
    // Not every database has negative zero, and the Oracle and Db2 emulators have no nanoseconds.
    std::erase_if(samples.values, [&](const Sample& sample) {
      return IsUnsupportedByOdbc(backend, samples.type, sample.text) || sample.text == "-0" ||
             (samples.type.scale == 9 && (backend.name == "oracle" || backend.name == "db2i"));
    });
    for (Sample& sample : samples.values) sample.odbc = ToOdbcText(backend, samples.type, sample);
  }
  return all;
}

std::vector<Samples> RemoveNegativeZero(std::vector<Samples> all) {
  for (Samples& samples : all)
    std::erase_if(samples.values, [](const Sample& sample) { return sample.text == "-0"; });
  return all;
}

std::vector<Samples> FilterForMysql(std::vector<Samples> all) {
  for (Samples& samples : all) {
    std::erase_if(samples.values, [&](const Sample& sample) {
      return IsUnsupportedByMysql(samples.type, sample.text) || sample.text == "-0";
    });
    for (Sample& sample : samples.values) {
      if (samples.type.kind == TypeKind::kTime && sample.text.ends_with(":00"))
        sample.mysql += ".000000";
    }
  }
  return all;
}

// An id, then a column for each type. Row N has each type's Nth sample; the last is all NULL.
struct SampleTable {
  SampleTable(const std::vector<Samples>& all, std::string Sample::* printed) {
    size_t row_count = 0;
    for (const Samples& samples : all) {
      columns.push_back({.name = samples.column, .type = samples.type});
      row_count = std::max(row_count, samples.values.size() + 1);
    }
    for (size_t row = 0; row < row_count; ++row) {
      std::string written = std::to_string(row);
      std::string read = written;
      for (const Samples& samples : all) {
        const Sample sample = row < samples.values.size() ? samples.values[row] : Sample(kNull);
        written += "|" + sample.text;
        read += "|" + sample.*printed;
      }
      rows.insert(written);
      expected.insert(read);
    }
  }

  std::vector<Column> columns = {{.name = "id", .type = MakeIntegerType()}};
  Rows rows;
  Rows expected;
};

std::vector<SampleTable> MakeSampleTables(const Backend& backend) {
  auto printed = backend.name == "duckdb" ? &Sample::duckdb : &Sample::text;
  if (backend.name.starts_with("mysql"))
    return {{FilterForMysql(MakeEdgeValuesWithNativeTypes()), &Sample::mysql}};
  if (backend.is_odbc)
    return {{FilterForOdbc(backend, MakeEdgeValuesWithNativeTypes()), &Sample::odbc}};
  if (backend.is_warehouse) {
    return {{FilterForWarehouse(MakeEdgeValuesWithNativeTypes()),
             backend.name.starts_with("databricks") ? &Sample::text : &Sample::widened}};
  }
  if (backend.name == "sqlite") {
    return {{RemoveNegativeZero(MakeEdgeValues()), &Sample::sqlite},
            {RemoveNegativeZero(MakeEdgeValuesWithNativeTypes()), &Sample::sqlite}};
  }
  return {{MakeEdgeValues(), printed}, {MakeEdgeValuesWithNativeTypes(), printed}};
}

TEST_P(TargetTest, EdgeValuesOfEveryKindArriveExactly) {
  for (const SampleTable& sample_table : MakeSampleTables(GetParam())) {
    const TableMapping mapping = MakeMapping(MakeTable("kinds", sample_table.columns, {0}));
    LoadRows(mapping, sample_table.rows, LoadMode::kRebuild);
    EXPECT_EQ(ReadRows(mapping), sample_table.expected) << "copied";

    Events events = {Truncate()};
    for (const std::string& row : sample_table.rows) events.push_back(Insert(row));
    ApplyEvents(mapping, events, WriteMode::kIdempotent);
    EXPECT_EQ(ReadRows(mapping), sample_table.expected) << "staged";
  }
}

TEST_P(TargetTest, EdgeValuesOfEveryKindIdentifyARowWithoutAKey) {
  for (const SampleTable& sample_table : MakeSampleTables(GetParam())) {
    const TableMapping mapping = MakeMapping(MakeTable("kinds", sample_table.columns, {}));
    Rows twice = sample_table.rows;
    twice.insert(sample_table.rows.begin(), sample_table.rows.end());
    LoadRows(mapping, twice, LoadMode::kRebuild);
    Events deletes;
    for (const std::string& row : sample_table.rows) deletes.push_back(Delete(row));
    ApplyEvents(mapping, deletes);
    EXPECT_EQ(ReadRows(mapping), sample_table.expected);
  }
}

TEST_P(TargetTest, ValuesThatOnlyCompareAsEqualAreDifferentRows) {
  const TableMapping mapping =
      MakeMapping(MakeTable("bag",
                            {{.name = "span", .type = {.kind = TypeKind::kInterval}},
                             {.name = "number", .type = MakeDecimalType(0, 0)}},
                            {}));
  LoadRows(mapping, {"1 day|1.0", "1 day|1.00", "24:00:00|1.0", "24:00:00|1.00"});
  ApplyEvents(mapping, {Delete("24:00:00|1.00")});
  EXPECT_EQ(ReadRows(mapping), (Rows{"1 day|1.0", "1 day|1.00", "24:00:00|1.0"}));
}

TEST_P(TargetTest, RowsOfZeroAndMinusZeroAreFoundOrRejected) {
  const TableMapping mapping = MakeMapping(
      MakeTable("bag", {{.name = "v", .type = {.kind = TypeKind::kFloat, .size = 64}}}, {}));
  if (GetParam().name == "sqlite" || GetParam().name == "mysql_mariadb") {
    EXPECT_THROW(LoadRows(mapping, {"-0"}), Error);
    return;
  }
  LoadRows(mapping, {"0", "0", "-0", "-0"});
  target_->Close();
  Reconnect();
  ApplyEvents(mapping, {Delete("0"), Delete("0"), Delete("-0")});
  EXPECT_EQ(ReadRows(mapping).size(), 1);
  EXPECT_EQ(log_.warnings(), "");
}

// Suites for, in order: targets with types of several widths, those that also have arrays, MySQL
// targets and ODBC targets.
class TypedTargetTest : public TargetTest {};
class ArrayTargetTest : public TargetTest {};
class MysqlTargetTest : public TargetTest {};
class OdbcTest : public TargetTest {};

std::vector<Backend> FilterBackends(std::initializer_list<const char*> connectors) {
  std::vector<Backend> backends = GetAllBackends();
  std::erase_if(backends, [&](const Backend& backend) {
    return std::ranges::none_of(connectors,
                                [&](const char* name) { return backend.name.starts_with(name); });
  });
  return backends;
}

INSTANTIATE_TEST_SUITE_P(Conformance, TypedTargetTest,
                         testing::ValuesIn(FilterBackends({"postgres", "duckdb", "mysql"})),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Conformance, ArrayTargetTest,
                         testing::ValuesIn(FilterBackends({"postgres", "duckdb"})),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Conformance, MysqlTargetTest, testing::ValuesIn(FilterBackends({"mysql"})),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Conformance, OdbcTest,
                         testing::ValuesIn(FilterBackends({"odbc", "sqlserver", "oracle", "db2i",
                                                           "teradata"})),
                         testing::PrintToStringParamName());

TEST_P(MysqlTargetTest, UnsupportedEdgeValuesAreRowErrors) {
  for (const Samples& samples : MakeEdgeValues()) {
    const TableMapping mapping =
        MakeMapping(MakeTable(samples.column, {{.name = "v", .type = samples.type}}, {}));
    for (const Sample& sample : samples.values) {
      if (!IsUnsupportedByMysql(samples.type, sample.text)) continue;
      EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {sample.text, "does not fit"},
                              [&] { LoadRows(mapping, {sample.text}); }));
      target_->Abort();
    }
  }
}

TEST_P(OdbcTest, UnsupportedEdgeValuesAreRowErrors) {
  for (const Samples& samples : MakeEdgeValues()) {
    const TableMapping mapping =
        MakeMapping(MakeTable(samples.column, {{.name = "v", .type = samples.type}}, {}));
    for (const Sample& sample : samples.values) {
      if (!IsUnsupportedByOdbc(GetParam(), samples.type, sample.text)) continue;
      EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {"column v", "does not fit"}, [&] {
        LoadRows(mapping, {sample.text});
      })) << sample.text;
      target_->Abort();
    }
  }
}

// The lengths surround the thresholds for chunked reads and for sending a value separately. The row
// count is large enough for bcp.
TEST_P(OdbcTest, ValuesOfAnyLengthAreNotTruncated) {
  const TableMapping mapping =
      MakeMapping(MakeTable("t",
                            {{.name = "a"},
                             {.name = "id", .type = MakeIntegerType()},
                             {.name = "b", .type = {.kind = TypeKind::kBytes}}},
                            {1}));
  std::vector<size_t> lengths{999, 1000, 1001, 1999, 2000, 2001, 4000, 4001, 8001, 32'001, 600'000};
  for (size_t length = 120; length < 260; ++length) lengths.push_back(length);
  Rows rows;
  for (const size_t length : lengths)
    rows.insert(fmt::format("{}😀 |{}|\\x{}00", std::string(length - 3, 'x'), length,
                            std::string(2 * (length - 1), 'f')));
  LoadRows(mapping, rows);
  EXPECT_TRUE(ReadRows(mapping) == rows);
}

TEST_P(OdbcTest, KeyWithTrailingSpaceNeverMatchesAnotherKey) {
  const SchemaPtr schema = MakeTable("t", {{.name = "k"}, {.name = "v"}}, {0});
  for (const ApplyStrategy strategy :
       {ApplyStrategy::kMerge, ApplyStrategy::kInsertDelete, ApplyStrategy::kOrdered}) {
    SCOPED_TRACE(GetName(strategy));
    const TableMapping mapping = MakeMapping(schema, strategy);
    LoadRows(mapping, {"a|first"}, LoadMode::kRebuild);
    RegisterTables({&mapping, 1});
    const int64_t before = state_.checkpoint.reject_count;
    ApplyCycle({&mapping, 1}, {{Delete("a  |?"), Insert("a |second")}}, OnError::kSkipRow);
    const bool collides = GetParam().name != "oracle" && !GetParam().name.starts_with("odbc");
    EXPECT_EQ(ReadRows(mapping), collides ? Rows{"a|first"} : (Rows{"a|first", "a |second"}));
    EXPECT_EQ(state_.checkpoint.reject_count - before, collides ? 1 : 0);
  }
}

TEST_P(OdbcTest, KeylessRowsAreDistinguishedByValueSuffix) {
  const TableMapping mapping = MakeMapping(MakeTable("bag", {{.name = "v"}}, {}));
  const std::string long_text(2000, 'x');
  LoadRows(mapping, {"a", "a ", "A", long_text + "1", long_text + "2"});
  ApplyEvents(mapping, {Delete("a ")});
  Rows expected{"a", "A", long_text + "1", long_text + "2"};
  const auto remove = [&] { ApplyEvents(mapping, {Delete(long_text + "2")}); };
  if (GetParam().name == "oracle" || GetParam().name == "teradata") {
    EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {"cannot compare", "--key"}, remove));
    target_->Abort();
  } else {
    remove();
    expected.erase(long_text + "2");
  }
  EXPECT_TRUE(ReadRows(mapping) == expected);
}

TEST_P(WarehouseTest, UnsupportedDatesAreRowErrors) {
  for (const Samples& samples : MakeEdgeValues()) {
    const TableMapping mapping =
        MakeMapping(MakeTable(samples.column, {{.name = "v", .type = samples.type}}, {}));
    for (const Sample& sample : samples.values) {
      // Databricks keeps a time as text.
      if (!IsUnsupportedByWarehouse(samples.type, sample.text) ||
          (samples.type.kind == TypeKind::kTime && GetParam().name.starts_with("databricks")))
        continue;
      EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {sample.text, "does not fit"},
                              [&] { LoadRows(mapping, {sample.text}); }));
      target_->Abort();
    }
  }
}

TEST_P(ArrayTargetTest, SpecialElementsLoadIntoExistingArrayColumn) {
  database_->Execute("CREATE TABLE t (id integer PRIMARY KEY, v text[])");
  const TableMapping mapping = MakeMapping(MakeTable(
      "t", {{.name = "id", .type = MakeIntegerType()}, {.name = "v", .type = MakeArrayType({})}},
      {0}));
  LoadRows(mapping, {R"(1|{"NULL",null_,""," a ","[b,c]","{d}","\"e\"",'f',"\\n",NULL})", "2|{}"});
  EXPECT_EQ(database_->Query("SELECT coalesce(e, 'none') FROM (SELECT unnest(v) AS e FROM t) AS u"),
            (std::vector<std::string>{"NULL", "null_", "", " a ", "[b,c]", "{d}", "\"e\"", "'f'",
                                      "\\n", "none"}));
}

TEST_P(TypedTargetTest, AValueThatDoesNotFitIsARowErrorThatNamesKeyAndColumn) {
  const Type timestamp{.kind = TypeKind::kTimestamp, .scale = 6};
  const struct {
    Type from;
    const char* to;
    const char* valid;
    const char* invalid;
  } cases[] = {
      {MakeIntegerType(64), "smallint", "32767", "32768"},
      {MakeDecimalType(0, 0), "numeric(4,2)", "1.25", "1.255"},
      {MakeDecimalType(0, 0), "integer", "2.0", "2.5"},
      {{.kind = TypeKind::kFloat, .size = 64}, "real", "0.5", "0.1"},
      {{}, "integer", "7", "007"},
      {timestamp, "date", "2026-01-01 00:00:00", "2026-01-01 00:00:01"},
      {timestamp, "timestamp(3)", "2026-01-01 00:00:00.001", "2026-01-01 00:00:00.0001"},
      {timestamp, "timestamp", "2026-01-01 00:00:00", "300000-01-01 00:00:00"},
      {MakeArrayType(MakeIntegerType(64)), "smallint[]", "{1,NULL}", "{1,32768}"},
  };
  for (const auto& c : cases) {
    if (c.from.kind == TypeKind::kArray && GetParam().name.starts_with("mysql")) continue;
    SCOPED_TRACE(fmt::format("{} into {}", c.invalid, c.to));
    database_->Execute(
        fmt::format("DROP TABLE IF EXISTS t; CREATE TABLE t (id integer PRIMARY KEY, v {})", c.to));
    const TableMapping mapping = MakeMapping(MakeTable(
        "t", {{.name = "id", .type = MakeIntegerType()}, {.name = "v", .type = c.from}}, {0}));
    LoadRows(mapping, {fmt::format("1|{}", c.valid)});
    for (const WriteMode mode : {WriteMode::kOptimistic, WriteMode::kIdempotent}) {
      EXPECT_TRUE(
          ThrowsError(ErrorKind::kRow, {"public.t, row id=3, column v:", "does not fit"}, [&] {
            ApplyEvents(
                mapping,
                {Insert(fmt::format("2|{}", c.valid)), Insert(fmt::format("3|{}", c.invalid))},
                mode);
          }));
      target_->Abort();
    }
    EXPECT_EQ(ReadRows("t", {"id"}), Rows{"1"});
  }
}

}  // namespace
}  // namespace tailrace::test
