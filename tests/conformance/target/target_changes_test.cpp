// Conformance: changes, under every strategy and write mode.

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "common/strings.h"
#include "conformance/target/target_fixture.h"
#include "support/table_model.h"

namespace tailrace::test {
namespace {

struct ApplyMethod {
  std::string name;
  ApplyStrategy strategy;
  WriteMode mode;
};

std::vector<ApplyStrategy> GetTestStrategies(const Backend& backend) {
  std::vector<ApplyStrategy> strategies{ApplyStrategy::kStaged, ApplyStrategy::kMerge,
                                        ApplyStrategy::kInsertDelete, ApplyStrategy::kInsertMerge,
                                        ApplyStrategy::kGrouped};
  if (!backend.is_warehouse) strategies.push_back(ApplyStrategy::kOrdered);
  if (std::getenv("TAILRACE_TEST_SAMPLE") == nullptr) return strategies;
  // Samples two strategies, chosen by a hash of the test name, which includes the backend.
  const std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
  const size_t index = std::hash<std::string>()(test) % strategies.size();
  return {strategies[index], strategies[(index + 1) % strategies.size()]};
}

std::vector<ApplyMethod> GetApplyMethods(const Backend& backend) {
  std::vector<ApplyMethod> methods;
  for (const ApplyStrategy strategy : GetTestStrategies(backend)) {
    std::string name = GetName(strategy);
    std::ranges::replace(name, '-', '_');
    methods.push_back({name + "_fast", strategy, WriteMode::kOptimistic});
    if (!backend.is_warehouse)
      methods.push_back({name + "_careful", strategy, WriteMode::kIdempotent});
  }
  return methods;
}

// Covers each strategy in each send mode, optimistic and idempotent, with hard and soft deletes.
TEST_P(TargetTest, RandomHistoriesMatchModel) {
  uint32_t seed = 0;
  const auto check = [&](const ApplyMethod& method, SendMode send, bool soft_deletes, int cycles) {
    SCOPED_TRACE(
        fmt::format("{}, {}, marks {}, seed {}", method.name, GetName(send), soft_deletes, ++seed));
    SeededRandom random(seed, GetParam().supports_empty_strings());
    std::vector<TableModel> models;
    std::vector<TableMapping> mappings;
    target_->Begin();
    for (const SchemaPtr& plain : MakeModelSchemas()) {
      const SchemaPtr schema = soft_deletes ? EnableSoftDeletes(plain) : plain;
      models.emplace_back(schema, mappings.size(), random, IsVersioned(method.strategy));
      const bool impossible = schema->key.empty() && method.strategy == ApplyStrategy::kMerge;
      TableMapping& mapping = mappings.emplace_back(
          MakeMapping(schema, impossible ? ApplyStrategy::kAuto : method.strategy));
      mapping.send = send;
      mapping.batch_size = random.OneIn(2) ? 7 : 0;
      target_->Prepare(mapping, LoadMode::kRebuild);
    }
    target_->state().Commit(state_);
    for (int cycle = 0; cycle < cycles; ++cycle) {
      Events log;
      for (size_t steps = 30 + random.NextBelow(70); steps > 0; --steps)
        models[random.NextBelow(models.size())].ApplyRandomStatement(log);
      target_->Begin();
      for (const Events& part : SplitRandomly(log, random)) {
        for (const WriteStats& stats :
             target_->Write(mappings, MakeBatch(part), {.mode = method.mode, .version = 1})) {
          ASSERT_EQ(stats.upserts + stats.restored + stats.discarded, 0) << "nothing needed repair";
          if (method.strategy == ApplyStrategy::kOrdered || stats.modes.empty()) continue;
          ASSERT_EQ(stats.modes, std::set{send});
        }
      }
      for (const auto& [id, stats] : target_->FlushDeferredWrites())
        ASSERT_EQ(stats.upserts + stats.restored + stats.discarded, 0) << "nothing needed repair";
      target_->state().Commit(state_);
    }
    for (size_t i = 0; i < mappings.size(); ++i)
      ASSERT_EQ(ReadRows(mappings[i]), models[i].GetExpectedRows()) << mappings[i].target.table;
  };
  for (const ApplyMethod& method : GetApplyMethods(GetParam())) {
    // The emulators are slow, so a warehouse tests each strategy with either hard or soft deletes.
    for (const bool soft_deletes :
         GetParam().is_warehouse ? std::vector{seed % 2 == 1} : std::vector{false, true})
      EXPECT_NO_THROW(check(method, SendMode::kBulk, soft_deletes, 3));
    for (const SendMode send : {SendMode::kMultiRow, SendMode::kBatch, SendMode::kSingle}) {
      if (method.mode == WriteMode::kOptimistic && !GetParam().is_warehouse) {
        EXPECT_NO_THROW(check(method, send, seed % 2 == 0, 2));
      }
    }
    if (HasFailure()) return;
  }
}

TEST_P(TargetTest, DriftIsRepairedAndLogged) {
  const struct {
    Event change;
    Rows expected;
    const char* warning;
  } cases[] = {
      {Insert("1|x|y"), {"1|x|y", "2|c|d"}, "upsert"},
      {Update("2|?|?", "1|c|y"), {"1|c|y"}, "upsert"},
      {Update("2|?|?", "1|?|y"), {"1|c|y"}, "upsert"},
      {Update("3|x|y"), {"1|a|b", "2|c|d", "3|x|y"}, "inserted 1 updated row"},
      {Delete("3|?|?"), {"1|a|b", "2|c|d"}, "target was missing 1 deleted"},
  };
  for (const ApplyStrategy strategy : GetTestStrategies(GetParam())) {
    const TableMapping mapping = MakeMapping(MakeKeyedTable(), strategy);
    for (const auto& c : cases) {
      SCOPED_TRACE(GetName(strategy) + (", " + testing::PrintToString(c.change)));
      LoadRows(mapping, {"1|a|b", "2|c|d"}, LoadMode::kReplace);
      const size_t logged = log_.warnings().size();
      ApplyCycle({&mapping, 1}, {{c.change}});
      EXPECT_EQ(ReadRows(mapping), c.expected);
      EXPECT_TRUE(ContainsAll(log_.warnings().substr(logged), {"items", c.warning}));
    }
  }
}

TEST_P(TargetTest, APartialUpdateOfAMissingRowIsARowError) {
  for (const ApplyStrategy strategy : GetTestStrategies(GetParam())) {
    const TableMapping mapping = MakeMapping(MakeKeyedTable(), strategy);
    LoadRows(mapping, {"1|a|b"}, LoadMode::kReplace);
    EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {"items", "row id=7", "--recopy"}, [&] {
      ApplyCycle({&mapping, 1}, {{Update("7|x|?")}});
    })) << GetName(strategy);
    target_->Abort();
  }
}

TEST_P(TargetTest, ATableWithoutAnIndexOnTheKeyGetsNoDuplicates) {
  database_->Execute("CREATE TABLE items (id integer, a text, b text)");
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  LoadRows(mapping, {"1|a|b"});
  ApplyEvents(mapping, {Insert("1|c|d")});
  EXPECT_EQ(ReadRows(mapping), Rows{"1|c|d"});
}

TEST_P(TargetTest, TargetOnlyColumnsStayWithTheirRows) {
  for (const ApplyMethod& method : GetApplyMethods(GetParam())) {
    database_->Execute(fmt::format(
        "CREATE TABLE {0} (own text DEFAULT 'new', id integer PRIMARY KEY, a text, b text); "
        "INSERT INTO {0} VALUES ('one', 1, 'a', 'b'), ('two', 2, 'c', 'd'), ('three', 3, 'e', "
        "'f'), "
        "(NULL, 4, 'g', 'h'), ('five', 5, 'i', 'j')",
        method.name));
    const TableMapping mapping = MakeMapping(MakeKeyedTable(method.name), method.strategy);
    LoadRows(mapping, {});
    ApplyEvents(
        mapping,
        {Update("1|w|w"), Update("1|x|y"), Delete("5|?|?"), Insert("5|l|l"), Update("5|l|m")},
        method.mode);
    ApplyEvents(mapping,
                {Update("2|?|?", "9|?|z"), Update("3|?|?", "2|e|f"), Update("9|?|?", "3|?|?"),
                 Update("4|?|k")},
                method.mode);
    EXPECT_EQ(ReadRows(method.name, {"id", "a", "b", "own"}),
              (Rows{"1|x|y|one", "2|e|f|three", "3|c|z|two", "4|g|k|NULL", "5|l|m|new"}))
        << method.name;
  }
}

TEST_P(DatabaseTest, RowsMaySwapSecondaryUniqueValues) {
  database_->Execute("CREATE TABLE items (id integer PRIMARY KEY, a text UNIQUE, b text)");
  for (const ApplyStrategy strategy : GetTestStrategies(GetParam())) {
    const TableMapping mapping = MakeMapping(MakeKeyedTable(), strategy);
    LoadRows(mapping, {"1|a|b", "2|c|d"}, LoadMode::kReplace);
    ApplyCycle({&mapping, 1}, {{Update("1|spare|b"), Update("2|a|d"), Update("1|c|b")}});
    EXPECT_EQ(ReadRows(mapping), (Rows{"1|c|b", "2|a|d"})) << GetName(strategy);
  }
}

TEST_P(TargetTest, RowMayMoveBetweenTablesThatShareATarget) {
  std::vector<TableMapping> mappings = {MakeMapping(MakeKeyedTable("east")),
                                        MakeMapping(MakeKeyedTable("west"))};
  mappings[1].target = mappings[0].target;
  LoadRows(mappings[0], {"1|a|b"});
  Events events = {Insert("2|c|d"), Delete("1|?|?"), Insert("1|e|f")};
  events[1].table = 1;
  target_->Begin();
  target_->Write(mappings, MakeBatch(events), {});
  target_->state().Commit(state_);
  EXPECT_EQ(ReadRows(mappings[0]), (Rows{"1|e|f", "2|c|d"}));
}

TEST_P(TargetTest, StagingNamesAvoidUserColumnNames) {
  const std::string longest_name(63, 'x');
  const char* odd = GetParam().name == "oracle" ? "it's odd?1; {}" : "it's \"odd\"?1; {}";
  const TableMapping mapping = MakeMapping(MakeTable(GetParam().is_warehouse ? "odd-one" : odd,
                                                     {{.name = "id"},
                                                      {.name = "id_OLD"},
                                                      {.name = "operation"},
                                                      {.name = "operation_UP"},
                                                      {.name = "REINSERT"},
                                                      {.name = longest_name}},
                                                     {0}));
  LoadRows(mapping, {"1|a|b|c|d|e"});
  ApplyEvents(mapping, {Update("1|?|?|?|?|?", "2|?|D|Y|?|?")});
  EXPECT_EQ(ReadRows(mapping), Rows{"2|a|D|Y|d|e"});
}

// One flag column per column would exceed PostgreSQL's limit of 1,600, so the flags are packed.
TEST_P(DatabaseTest, AVeryWideTableAcceptsPartialUpdates) {
  constexpr size_t kWidth = 810;
  std::vector<Column> columns(kWidth, {.type = MakeIntegerType(16)});
  for (size_t i = 0; i < kWidth; ++i) columns[i].name = fmt::format("c{}", i);
  const auto row = [&](const char* key, const char* second, const char* rest, const char* last) {
    return fmt::format("{}|{}|{}|{}", key, second,
                       Join(std::vector<std::string>(kWidth - 3, rest), "|"), last);
  };
  const TableMapping mapping = MakeMapping(MakeTable("wide", columns, {0}), ApplyStrategy::kMerge);
  LoadRows(mapping, {row("1", "10", "11", "12"), row("2", "20", "21", "22")});
  ApplyEvents(mapping, {Update(row("1", "?", "7", "NULL")),
                        Update(row("2", "?", "?", "?"), row("3", "8", "9", "?"))});
  EXPECT_EQ(ReadRows(mapping), (Rows{row("1", "10", "7", "NULL"), row("3", "8", "9", "22")}));
}

}  // namespace
}  // namespace tailrace::test
