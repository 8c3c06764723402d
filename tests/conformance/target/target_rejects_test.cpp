// Conformance: row-level errors and rejected rows.

#include <fmt/format.h>

#include "common/strings.h"
#include "conformance/target/target_fixture.h"
#include "engine/sync/reject_retry.h"
#include "support/table_model.h"

namespace tailrace::test {
namespace {

// Re-creates the table with the constraint `check`, since DuckDB cannot add or drop constraints.
// Column `a` is text.
void SetCheckConstraint(TestDatabase& database, const TableSchema& schema, const char* check) {
  std::vector<std::string> parts;
  parts.reserve(schema.columns.size());
  for (const Column& column : schema.columns) {
    const bool in_key = std::ranges::count(schema.key, parts.size()) > 0;
    parts.push_back(column.name + (column.type.kind == TypeKind::kText ? " text" : " integer") +
                    (in_key ? " NOT NULL" : ""));
  }
  if (schema.replication_options.soft_deletes)
    parts.emplace_back("_tailrace_deleted boolean, _tailrace_loaded_at timestamptz");
  parts.emplace_back("\"REPLICATE_IO_VERSION_METADATA\" bigint");
  if (!schema.key.empty())
    parts.push_back(fmt::format("PRIMARY KEY ({})", Join(schema.GetColumnNames(schema.key))));
  database.Execute(fmt::format(
      "CREATE TABLE IF NOT EXISTS {0} ({1}); CREATE TABLE kept AS SELECT * FROM {0}; DROP TABLE "
      "{0}; "
      "CREATE TABLE {0} ({1}, CHECK ({2})); INSERT INTO {0} SELECT * FROM kept; DROP TABLE kept",
      schema.name.table, Join(parts), check));
}

TEST_P(DatabaseTest, RejectsAndLaterChangesMatchModelAfterRetry) {
  uint32_t seed = 100;
  for (const ApplyStrategy strategy :
       {ApplyStrategy::kAuto, ApplyStrategy::kInsertDelete, ApplyStrategy::kOrdered}) {
    for (const bool soft_deletes : {false, true}) {
      SCOPED_TRACE(fmt::format("{}, marks {}, seed {}", GetName(strategy), soft_deletes, ++seed));
      SeededRandom random(seed, GetParam().supports_empty_strings());
      std::vector<TableModel> models;
      std::vector<TableMapping> mappings;
      for (const SchemaPtr& plain :
           {MakeModelSchemas()[0], MakeModelSchemas()[1], MakeKeylessTable()}) {
        const SchemaPtr schema = soft_deletes ? EnableSoftDeletes(plain) : plain;
        models.emplace_back(schema, mappings.size(), random, IsVersioned(strategy));
        mappings.push_back(MakeMapping(schema, strategy));
        database_->Execute("DROP TABLE IF EXISTS " + schema->name.table);
        SetCheckConstraint(*database_, *schema, "a <> '11'");
      }
      Reconnect();
      RegisterTables(mappings);
      for (int cycle = 0; cycle < 5; ++cycle) {
        Events log;
        for (int step = 0; step < 25; ++step)
          models[random.NextBelow(models.size())].ApplyRandomStatement(log);
        ASSERT_NO_THROW(ApplyCycle(mappings, SplitRandomly(log, random), OnError::kSkipRow));
      }
      EXPECT_GT(state_.checkpoint.reject_count, 0);
      for (const TableMapping& mapping : mappings)
        SetCheckConstraint(*database_, *mapping.schema, "true");
      Reconnect();
      EXPECT_EQ(RetryRejects(*target_, {.log = &log_}), state_.checkpoint.reject_count);
      for (size_t i = 0; i < mappings.size(); ++i)
        ASSERT_EQ(ReadRows(mappings[i]), models[i].GetExpectedRows()) << mappings[i].target.table;
    }
  }
}

// A warehouse has no constraints, so rows are rejected for non-numeric text in an integer column.
TEST_P(WarehouseTest, RejectsAndLaterChangesMatchModelAfterRetry) {
  SeededRandom random(100);
  std::vector<TableModel> models;
  std::vector<TableMapping> mappings;
  for (const SchemaPtr& schema : {MakeKeyedTable(), MakeKeylessTable()}) {
    models.emplace_back(schema, mappings.size(), random, /*full_row_images=*/false);
    mappings.push_back(MakeMapping(schema));
  }
  database_->Execute(
      "CREATE TABLE items (id integer, a integer, b text); CREATE TABLE bag (n integer, a "
      "integer)");
  RegisterTables(mappings);
  for (int cycle = 0; cycle < 5; ++cycle) {
    Events log;
    for (int step = 0; step < 25; ++step)
      models[random.NextBelow(models.size())].ApplyRandomStatement(log);
    ASSERT_NO_THROW(ApplyCycle(mappings, SplitRandomly(log, random), OnError::kSkipRow));
  }
  EXPECT_GT(state_.checkpoint.reject_count, 0);
  for (const auto& [table, others] : {std::pair("items", "id, b"), std::pair("bag", "n")}) {
    database_->Execute(fmt::format(
        "CREATE TABLE kept AS SELECT {1}, CAST(a AS text) AS a FROM {0}; DROP TABLE {0}; "
        "CREATE TABLE {0} AS SELECT * FROM kept; DROP TABLE kept",
        table, others));
  }
  Reconnect();
  EXPECT_EQ(RetryRejects(*target_, {.log = &log_}), state_.checkpoint.reject_count);
  for (size_t i = 0; i < mappings.size(); ++i)
    EXPECT_EQ(ReadRows(mappings[i]), models[i].GetExpectedRows());
}

TEST_P(DatabaseTest, ABadRowIsFoundByFallbackAndNextBatchUsesBulk) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  SetCheckConstraint(*database_, *mapping.schema, "a <> 'bad'");
  RegisterTables({&mapping, 1});
  Events events;
  for (int id = 0; id < 3000; ++id)
    events.push_back(Insert(fmt::format("{}|{}|b", id, id == 1234 ? "bad" : "a")));

  EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {"items, row id=1234"},
                          [&] { ApplyCycle({&mapping, 1}, {events}); }));
  target_->Abort();
  EXPECT_EQ(ReadRows(mapping), Rows());
  EXPECT_TRUE(
      ContainsAll(log_.infos(), {"send mode multi-row", "send mode batch", "send mode single"}));

  const WriteStats stats = ApplyCycle({&mapping, 1}, {events}, OnError::kSkipRow).at(0);
  EXPECT_EQ(stats.written, 2999);
  EXPECT_EQ(stats.rejected, 1);
  EXPECT_EQ(ReadRows(mapping).size(), 2999);
  const std::vector<Reject> rejects = target_->rejects().List(10);
  ASSERT_EQ(rejects.size(), 1);
  EXPECT_EQ(ToJson(rejects[0].after), R"({"id":"1234","a":"bad","b":"b"})");
  EXPECT_EQ(ApplyCycle({&mapping, 1}, {{Insert("-1|a|b")}}, OnError::kSkipRow).at(0).modes,
            std::set{SendMode::kBulk});
}

TEST_P(DatabaseTest, UniqueValueSwapIsNotRejectedWithInvalidRow) {
  database_->Execute(
      "CREATE TABLE items (id integer PRIMARY KEY, a text UNIQUE, b text CHECK (b <> 'bad'))");
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  LoadRows(mapping, {"1|x|b", "2|y|b", "3|z|b"});
  RegisterTables({&mapping, 1});
  ApplyCycle(
      {&mapping, 1},
      {{Update("1|spare|?"), Update("2|?|bad"), Update("3|x|?"), Update("1|z|?"), Insert("4|y|b")}},
      OnError::kSkipRow);
  EXPECT_EQ(ReadRows(mapping), (Rows{"1|z|b", "2|y|b", "3|x|b"}));
  EXPECT_EQ(state_.checkpoint.reject_count, 2);
}

TEST_P(DatabaseTest, OverwrittenInvalidValueIsNotRejectedWhenOrdered) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable(), ApplyStrategy::kOrdered);
  SetCheckConstraint(*database_, *mapping.schema, "a <> 'bad'");
  ApplyCycle({&mapping, 1}, {{Insert("1|bad|b"), Update("1|good|?")}});
  EXPECT_EQ(ReadRows(mapping), Rows{"1|good|b"});
}

TEST(Image, KeepsBytesThatAreNotText) {
  const TextRowImage image{{"a", std::string("\xff\0x", 3)},
                           {"b", std::string("é\0", 3)},
                           {"c", std::nullopt},
                           {"d", "\xed\xa0\x80"},
                           {"e", ""}};
  EXPECT_EQ(ParseImage(ToJson(image)), image);
  EXPECT_TRUE(
      ThrowsError(ErrorKind::kFatal, {"corrupt", "_tailrace_rejects"}, [] { ParseImage("[1]"); }));
}

}  // namespace
}  // namespace tailrace::test
