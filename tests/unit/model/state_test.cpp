// Targets hold state in every released format, so a fixture never changes.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <tuple>

#include "model/state/pipeline_state.h"
#include "support/assertions.h"
#include "support/rows.h"

namespace tailrace::test {
namespace {

using Names = std::vector<std::string>;

std::array<std::string, 3> LinesOf(const std::string& fixture) {
  std::ifstream file(TAILRACE_FIXTURES "/" + fixture);
  std::array<std::string, 3> lines;
  for (std::string& line : lines) EXPECT_TRUE(std::getline(file, line));
  return lines;
}

class StoredState : public testing::Test {
 protected:
  void SetUp() override {
    std::tie(definition_, checkpoint_, table_) = std::tuple_cat(LinesOf("state-format-4.jsonl"));
  }

  // The table, with the first value of a field replaced.
  TableState TableWith(const std::string& field, const std::string& value) {
    const std::string label = fmt::format(R"("{}":")", field);
    const size_t at = table_.find(label) + label.size();
    return ParseTableState(table_.replace(at, table_.find('"', at) - at, value));
  }

  std::string definition_;
  std::string checkpoint_;
  std::string table_;
};

TEST_F(StoredState, GivesItsDefinition) {
  const TableSelection selection{.tables = {{{"ord*", ""}, {"users", "crm.people"}}},
                                 .schemas = {{"", "raw"}},
                                 .columns = {{"users", {"id", "name"}}},
                                 .exclude_columns = {{"", {"secret"}}},
                                 .keys = {{"orders", {"id"}}},
                                 .soft_deletes = {{"", true}},
                                 .loaded_at = {{"orders", false}},
                                 .publication = "admins"};
  EXPECT_EQ(ParseDefinition(definition_),
            (PipelineDefinition{.id = "0123456789abcdef",
                                .source_identity = "7421/16384",
                                .source = "postgres://shop@localhost:5432/shop",
                                .selection = selection}));
}

TEST_F(StoredState, GivesItsCheckpoint) {
  const WallTime new_year = std::chrono::sys_days(std::chrono::year(2026) / 1 / 1);
  const Checkpoint checkpoint = ParseCheckpoint(checkpoint_);
  EXPECT_EQ(checkpoint.position, (Position{{"wal", "1/A0000028"}}));
  EXPECT_EQ(checkpoint.as_of, new_year + std::chrono::microseconds(1));
  EXPECT_EQ(checkpoint.written_at, new_year + std::chrono::seconds(1));
  EXPECT_EQ(checkpoint.change_count, 5'000'000'000);
  EXPECT_EQ(checkpoint.version, 12);
  EXPECT_EQ(checkpoint.reject_count, 3);
}

TEST_F(StoredState, GivesItsTable) {
  const TableState table = ParseTableState(table_);
  EXPECT_EQ(table, (TableState{.schema = table.schema,
                               .target = {"raw", "orders"},
                               .phase = TablePhase::kStreaming,
                               .load_mode = LoadMode::kSoftDelete,
                               .created = true,
                               .snapshot_position = {{"wal", "0/1000000"}},
                               .rows_copied = 1200,
                               .suspension_reason = "row id=7: it does not fit",
                               .queue = "0123456789abcdef",
                               .load_progress = {{{"wal", "1/A0000028"}}, "4096 ", true, 7}}));
  const TableSchema& schema = *table.schema;
  EXPECT_EQ(schema.id, "16390");
  EXPECT_EQ(schema.name.ToString(), "public.orders");
  EXPECT_EQ(schema.GetColumnNames(schema.key), Names{});
  EXPECT_EQ(schema.GetColumnNames(schema.primary_key), Names{"id"});
  EXPECT_TRUE(schema.primary_key_deferrable);
  EXPECT_EQ(schema.storage_fingerprint, "the source's own note");
}

TEST_F(StoredState, GivesItsColumns) {
  const SchemaPtr schema = ParseTableState(table_).schema;
  const Column& id = schema->columns.at(0);
  EXPECT_EQ(id.type, MakeIntegerType(64));
  EXPECT_EQ(id.type.engine + " " + id.type.native, "postgres bigint");
  EXPECT_TRUE(id.type.portable);
  EXPECT_FALSE(id.nullable);
  EXPECT_EQ(id.identity, IdentityGeneration::kAlways);
  const Column& prices = schema->columns.at(1);
  EXPECT_EQ(prices.id, 3);
  EXPECT_EQ(prices.type, MakeArrayType(MakeDecimalType(8, 2)));
  EXPECT_EQ(prices.encoding, "1231/524294");
  const Column& code = schema->computed.at(0);
  EXPECT_EQ(code.type, (Type{.size = 20, .modifier = kPadded}));
  EXPECT_EQ(code.expression, "(id)::text");
  EXPECT_EQ(code.computed_from, std::vector{1});
}

TEST_F(StoredState, KeepsTheNamesOfItsChoices) {
  using enum TypeKind;
  const std::map<std::string, TypeKind> kinds = {{"bool", kBool},
                                                 {"integer", kInteger},
                                                 {"float", kFloat},
                                                 {"decimal", kDecimal},
                                                 {"text", kText},
                                                 {"json", kJson},
                                                 {"bytes", kBytes},
                                                 {"date", kDate},
                                                 {"time", kTime},
                                                 {"timestamp", kTimestamp},
                                                 {"timestamptz", kTimestampTz},
                                                 {"interval", kInterval},
                                                 {"uuid", kUuid},
                                                 {"array", kArray},
                                                 {"other", kOther}};
  for (const auto& [name, kind] : kinds) {
    EXPECT_EQ(TableWith("kind", name).schema->columns[0].type.kind, kind) << name;
  }
  EXPECT_EQ(TableWith("identity", "by-default").schema->columns[0].identity,
            IdentityGeneration::kByDefault);
  EXPECT_EQ(TableWith("phase", "copying").phase, TablePhase::kLoading);
}

TEST_F(StoredState, KeepsTheNamesOfLoadModes) {
  using enum LoadMode;
  const std::map<std::string, LoadMode> modes = {
      {"add", kAdd},         {"append", kAppend}, {"overwrite", kOverwrite}, {"merge", kMerge},
      {"insert", kInsert},   {"update", kUpdate}, {"delete", kDelete},       {"replace", kReplace},
      {"rebuild", kRebuild}, {"none", kNone}};
  for (const auto& [name, mode] : modes) EXPECT_EQ(TableWith("fill", name).load_mode, mode) << name;
}

TEST(StateFormat4, IsWhatThisReleaseWrites) {
  const auto lines = LinesOf("state-format-4.jsonl");
  EXPECT_EQ(kStateFormat, 4);
  EXPECT_EQ(ToJson(ParseDefinition(lines[0])), lines[0]);
  EXPECT_EQ(ToJson(ParseCheckpoint(lines[1])), lines[1]);
  EXPECT_EQ(ToJson(ParseTableState(lines[2])), lines[2]);
  EXPECT_EQ(ParseTableState(lines[2]).schema->history.backfill_values,
            (TextRowImage{{"tier", std::string("\0\0\0\xFF", 4)}}));
}

TEST(State, ThatIsDamagedIsRefusedWithAWayOut) {
  for (const char* json : {"", "{", "{}", "[]", R"({"position":7})"}) {
    EXPECT_TRUE(ThrowsError(ErrorKind::kFatal, {"corrupt", "fix:"}, [&] { ParseCheckpoint(json); }))
        << json;
  }
}

}  // namespace
}  // namespace tailrace::test
