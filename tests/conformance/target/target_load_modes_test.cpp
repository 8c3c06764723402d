// Conformance: every load mode, in every send mode.

#include <fmt/format.h>

#include <array>

#include "conformance/target/target_fixture.h"
#include "engine/apply/apply_transaction.h"

namespace tailrace::test {
namespace {

using Counts = std::array<int64_t, 4>;  // Inserted, updated, deleted, discarded.

std::vector<SendMode> GetSendModes(const Backend& backend) {
  if (backend.is_warehouse) return {SendMode::kBulk};
  return {SendMode::kBulk, SendMode::kMultiRow, SendMode::kBatch, SendMode::kSingle};
}

struct Expectation {
  LoadMode load_mode;
  Rows rows;
  Counts counts;
};

class LoadModeTest : public TargetTest {
 protected:
  void SetUp() override {
    state_.name = kCopyRecord;  // Foreign keys stay enforced.
    TargetTest::SetUp();
  }

  TableMapping MakeLoadMapping(const SchemaPtr& schema, LoadMode load_mode, SendMode send) {
    TableMapping mapping = MakeMapping(schema);
    mapping.send = send;
    mapping.load_mode = load_mode;
    mapping.streams_changes = false;
    return mapping;
  }

  Counts LoadBatches(const TableMapping& mapping,
                     const std::vector<std::vector<std::string>>& batches) {
    RunState run_state;
    ApplyTransaction transaction({*target_, log_, OnError::kStop, run_state, nullptr},
                                 {&mapping, 1}, {},
                                 [&] { target_->Prepare(mapping, mapping.load_mode); });
    for (const std::vector<std::string>& rows : batches) {
      Batch batch{.from_snapshot = true, .complete = &rows == &batches.back()};
      for (const std::string& row : rows) AppendEvent(batch, Insert(row));
      if (mapping.load_mode != LoadMode::kNone) transaction.Write(batch, WriteMode::kLoad);
    }
    const WriteStats stats =
        transaction.Commit(state_.checkpoint, [&] { target_->state().CommitRows(); }).at(0);
    EXPECT_EQ(stats.modes,
              mapping.load_mode == LoadMode::kNone ? std::set<SendMode>() : std::set{mapping.send});
    return {stats.inserted, stats.updated, stats.deleted, stats.discarded};
  }

  // `setup` creates the table, with the columns of `schema` and the target-only column `own`.
  void CheckLoadModes(const SchemaPtr& schema, const std::string& setup,
                      const std::vector<std::vector<std::string>>& batches,
                      const std::vector<Expectation>& expectations) {
    std::vector<std::string> columns;
    for (const Column& column : schema->columns) columns.push_back(column.name);
    columns.emplace_back("own");
    for (const Expectation& expected : expectations) {
      for (const SendMode send : GetSendModes(GetParam())) {
        SCOPED_TRACE(fmt::format("{}, {}", GetName(expected.load_mode), GetName(send)));
        database_->Execute(fmt::format("DROP TABLE IF EXISTS {}; {}", schema->name.table, setup));
        EXPECT_EQ(LoadBatches(MakeLoadMapping(schema, expected.load_mode, send), batches),
                  expected.counts);
        EXPECT_EQ(ReadRows(schema->name.table, columns), expected.rows);
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Conformance, LoadModeTest, testing::ValuesIn(GetAllBackends()),
                         testing::PrintToStringParamName());

class ConstrainedLoadModeTest : public LoadModeTest {};

INSTANTIATE_TEST_SUITE_P(Conformance, ConstrainedLoadModeTest,
                         testing::ValuesIn(GetDatabaseBackends()),
                         testing::PrintToStringParamName());

TEST_P(LoadModeTest, RowsWithAKey) {
  const std::string one = "1|old|x|mine";
  const std::string two = "2|old|y|mine";
  const std::string three = "3|new|z|default";
  const std::string four = "4|NULL|w|default";
  CheckLoadModes(
      MakeKeyedTable(),
      "CREATE TABLE items (id integer PRIMARY KEY, a text, b text, own text DEFAULT 'default'); "
      "INSERT INTO items VALUES (1, 'old', 'x', 'mine'), (2, 'old', 'y', 'mine')",
      {{"2|new|NULL", "3|new|z"}, {"4|NULL|w"}},
      {{LoadMode::kReplace, {"2|new|NULL|default", three, four}, {3, 0, 2, 0}},
       {LoadMode::kOverwrite, {one, "2|new|NULL|default", three, four}, {2, 1, 0, 0}},
       {LoadMode::kMerge, {one, "2|new|NULL|mine", three, four}, {2, 1, 0, 0}},
       {LoadMode::kInsert, {one, two, three, four}, {2, 0, 0, 1}},
       {LoadMode::kUpdate, {one, "2|new|NULL|mine"}, {0, 1, 0, 2}},
       {LoadMode::kDelete, {one}, {0, 0, 1, 2}},
       {LoadMode::kNone, {one, two}, {0, 0, 0, 0}}});
}

TEST_P(LoadModeTest, EqualRowsMatchOneForOneAcrossBatches) {
  const std::string old = "1|NULL|mine";
  const std::string added = "1|NULL|default";
  const std::string duplicate = "2|b|mine";
  CheckLoadModes(
      MakeKeylessTable(),
      "CREATE TABLE bag (n integer, a text, own text DEFAULT 'default'); "
      "INSERT INTO bag VALUES (1, NULL, 'mine'), (2, 'b', 'mine'), (2, 'b', 'mine')",
      {{"1|NULL", "2|b"}, {"1|NULL"}, {"1|NULL"}},
      {{LoadMode::kReplace, {added, added, added, "2|b|default"}, {4, 0, 3, 0}},
       {LoadMode::kOverwrite, {added, added, added, duplicate, "2|b|default"}, {2, 2, 0, 0}},
       {LoadMode::kMerge, {old, added, added, duplicate, duplicate}, {2, 2, 0, 0}},
       {LoadMode::kInsert, {old, added, added, duplicate, duplicate}, {2, 0, 0, 2}},
       {LoadMode::kUpdate, {old, duplicate, duplicate}, {0, 2, 0, 2}},
       {LoadMode::kDelete, {duplicate}, {0, 0, 2, 2}},
       {LoadMode::kAppend,
        {old, added, added, added, duplicate, duplicate, "2|b|default"},
        {4, 0, 0, 0}}});
}

TEST_P(ConstrainedLoadModeTest, RowsSwapUniqueValues) {
  CheckLoadModes(MakeKeyedTable(),
                 "CREATE TABLE items (id integer PRIMARY KEY, a text UNIQUE, b text, own text); "
                 "INSERT INTO items VALUES (1, 'p', 'x', 'first'), (2, 'q', 'y', 'second')",
                 {{"1|q|x", "2|r|y", "3|p|z"}},
                 {{LoadMode::kMerge, {"1|q|x|first", "2|r|y|second", "3|p|z|NULL"}, {1, 2, 0, 0}},
                  {LoadMode::kUpdate, {"1|q|x|first", "2|r|y|second"}, {0, 2, 0, 1}}});
}

TEST_P(LoadModeTest, AppendedRowsTakeTheReservedKeys) {
  for (const SendMode send : GetSendModes(GetParam())) {
    SCOPED_TRACE(GetName(send));
    TableMapping mapping = MakeLoadMapping(MakeKeyedTable(), LoadMode::kAppend, send);
    LoadRows(MakeMapping(MakeKeyedTable()), {"7|old|x"}, LoadMode::kRebuild);
    const int64_t first = target_->extensions().mutable_tables->ReserveKeys(mapping, 0, 2);
    mapping.key_remappers[0] = std::make_shared<const KeyRemapper>(
        [first](const Value& old) { return first + std::get<int64_t>(old) - 7; });
    EXPECT_EQ(LoadBatches(mapping, {{"7|a|y", "8|b|z"}}), (Counts{2, 0, 0, 0}));
    EXPECT_EQ(ReadRows(mapping), (Rows{"7|old|x", "8|a|y", "9|b|z"}));
  }
}

TEST_P(ConstrainedLoadModeTest, RowWithoutParentIsRejected) {
  database_->Execute(
      "CREATE TABLE parents (name text PRIMARY KEY); INSERT INTO parents VALUES ('there'); "
      "CREATE TABLE items (id integer PRIMARY KEY, a text, b text, FOREIGN KEY (a) REFERENCES "
      "parents (name))");
  const TableMapping mapping = MakeLoadMapping(MakeKeyedTable(), LoadMode::kMerge, SendMode::kBulk);
  EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {"public.items, row id=2"},
                          [&] { LoadBatches(mapping, {{"1|there|x", "2|gone|y"}}); }));
  target_->Abort();
  EXPECT_EQ(ReadRows(mapping), Rows{});
}

}  // namespace
}  // namespace tailrace::test
