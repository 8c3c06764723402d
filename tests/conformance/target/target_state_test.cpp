// Conformance: pipeline locks, state, transactions and the table lifecycle.

#include <fmt/format.h>

#include "conformance/target/target_fixture.h"

namespace tailrace::test {
namespace {

std::string SerializeTestState(const std::optional<PipelineState>& state) {
  if (!state) return "no state";
  std::string text = state->name + ToJson(state->definition) + ToJson(state->checkpoint);
  for (const TableState& table : state->tables) text += ToJson(table);
  return text;
}

TEST_P(TargetTest, LockingAndInspectingCreateNoTables) {
  const TargetTableInspection inspection = Inspect(MakeMapping(MakeKeyedTable()));
  EXPECT_FALSE(inspection.exists);
  EXPECT_EQ(FormatDiagnostics(inspection.diagnostics) +
                FormatDiagnostics(inspection.schema_mismatches) + inspection.owner,
            "");
  EXPECT_EQ(ListTables(), Rows());
}

// This test waits for five seconds, so it runs on one version of each database.
class PipelineLockTest : public TargetTest {};

// Includes two ODBC backends: one with server locks and one with lock files.
std::vector<Backend> GetLockTestBackends() {
  std::vector<Backend> backends = GetNewestBackends();
  std::ranges::copy_if(GetDatabaseBackends(), std::back_inserter(backends),
                       [](const Backend& backend) {
                         return backend.name == "sqlserver" || backend.name == "oracle";
                       });
  return backends;
}

INSTANTIATE_TEST_SUITE_P(Conformance, PipelineLockTest, testing::ValuesIn(GetLockTestBackends()),
                         testing::PrintToStringParamName());

TEST_P(PipelineLockTest, SecondLockFailsUntilFirstIsReleased) {
  CommitState();
  const auto second = OpenUnlockedTarget("default");
  EXPECT_TRUE(ThrowsError(ErrorKind::kFenced, {"already running", "'default'"},
                          [&] { second->state().LockAndRead(); }));
  EXPECT_FALSE(OpenUnlockedTarget("other")->state().LockAndRead());
  target_.reset();
  EXPECT_TRUE(second->state().LockAndRead());
}

TEST_P(TargetTest, CommitIsFencedAfterAnotherProcessCommits) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  LoadRows(mapping, {"1|a|b"});
  const std::string committed = SerializeTestState(state_);
  database_->Execute(fmt::format("UPDATE _tailrace_{} SET revision = revision + 1 WHERE true",
                                 GetParam().is_warehouse ? "state_default" : "pipelines"));
  state_.checkpoint.change_count = 1;
  EXPECT_TRUE(ThrowsError(ErrorKind::kFenced, {"another process"},
                          [&] { ApplyEvents(mapping, {Insert("2|c|d")}); }));
  EXPECT_EQ(SerializeTestState(Reconnect()), committed);
  EXPECT_EQ(ReadRows(mapping), Rows{"1|a|b"});
}

TEST_P(DatabaseTest, FirstCommitIsFencedAfterConcurrentCreation) {
  const auto other_target = OpenUnlockedTarget("other");
  other_target->state().LockAndRead();
  other_target->Begin();
  other_target->state().Commit({.name = "other"});
  database_->Execute("UPDATE _tailrace_pipelines SET name = 'default'");
  EXPECT_TRUE(ThrowsError(ErrorKind::kFenced, {"another process"}, [&] { CommitState(); }));
}

TEST_P(WarehouseTest, FirstCommitIsFencedAfterConcurrentCreation) {
  const auto other_target = OpenUnlockedTarget("default");
  other_target->Begin();
  other_target->state().Commit(state_);
  EXPECT_TRUE(ThrowsError(ErrorKind::kFenced, {"another process"}, [&] { CommitState(); }));
}

TEST_P(TargetTest, LockingReturnsLastCommittedState) {
  const std::string special_text = "it's \\ \"é\"";
  state_.name = special_text;
  ASSERT_FALSE(Reconnect());
  state_.definition = {
      .id = "1", .source = special_text, .selection = {.publication = special_text}};
  state_.tables = {{.schema = MakeKeyedTable("a"), .target = {"x", special_text}},
                   {.schema = MakeKeylessTable("b"), .target = {"x", "b"}},
                   {.schema = MakeKeyedTable("c"), .target = {"x", "c"}}};
  CommitState();
  EXPECT_EQ(SerializeTestState(Reconnect()), SerializeTestState(state_));

  state_.definition.source = "moved";
  state_.checkpoint = {.position = Position{{"p", "1"}, {"q", special_text}},
                       .as_of = GetWallTime(),
                       .change_count = int64_t{1} << 40};
  state_.tables[1].phase = TablePhase::kStreaming;
  state_.tables[2] = {.schema = MakeKeyedTable("d"), .target = {"x", "c"}};
  CommitState();
  EXPECT_EQ(SerializeTestState(Reconnect()), SerializeTestState(state_));
}

TEST_P(DatabaseTest, NewerStateFormatIsRejected) {
  CommitState();
  database_->Execute("UPDATE _tailrace_pipelines SET format_version = 99, definition = 'new'");
  EXPECT_TRUE(ThrowsError(ErrorKind::kFatal, {"'default'", "format version 99", "upgrade"},
                          [&] { Reconnect(); }));
}

TEST_P(WarehouseTest, NewerStateFormatIsRejected) {
  CommitState();
  database_->Execute(fmt::format(
      "UPDATE _tailrace_state_default SET body = replace(body, ':{},', ':99,') WHERE id = 'head'",
      kStateFormat));
  EXPECT_TRUE(ThrowsError(ErrorKind::kFatal, {"'default'", "format version 99", "upgrade"},
                          [&] { Reconnect(); }));
}

TEST_P(WarehouseTest, StateThatIsTooLongForAStatementIsStoredWhole) {
  state_.definition.source = std::string(1'500'000, 'x') + "é";
  state_.checkpoint.position = Position{{"p", std::string(200'000, '\'')}};
  CommitState();
  EXPECT_TRUE(SerializeTestState(Reconnect()) == SerializeTestState(state_));
}

TEST_P(WarehouseTest, PositionOnlyCommitIsKeptUntilNextCommit) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  state_.checkpoint.position = Position{{"p", "1"}};
  LoadRows(mapping, {});
  state_.checkpoint.position = Position{{"p", "2"}};
  CommitState();
  EXPECT_EQ(SerializeTestState(Reconnect()), SerializeTestState(state_));
  state_.checkpoint = {.position = Position{{"p", "3"}}, .change_count = 1};
  ApplyEvents(mapping, {Insert("1|a|b")});
  EXPECT_EQ(SerializeTestState(Reconnect()), SerializeTestState(state_));
}

TEST_P(TargetTest, EachQueueKeepsItsOwnOrder) {
  CommitState();
  for (const auto& queues : {std::vector{"b"}, std::vector{"b", "a", "a"}}) {
    target_->Begin();
    for (const char* queue : queues)
      target_->queues().Append(queue,
                               queue + std::to_string(target_->queues().ListIds(queue).size()));
    target_->state().Commit(state_);
  }
  Reconnect();
  std::string texts;
  for (const char* queue : {"a", "b"}) {
    for (const int64_t id : target_->queues().ListIds(queue))
      texts += target_->queues().Fetch(queue, id);
  }
  EXPECT_EQ(texts, "a0a1b0b1");
}

TEST_P(TargetTest, StatusNeedsNoLockAndShowsRunningPipelines) {
  state_.checkpoint.change_count = 7;
  CommitState();
  const auto observer = OpenUnlockedTarget("other");
  const std::vector<PipelineStatus> report = observer->state().ListPipelines();
  ASSERT_EQ(report.size(), 1);
  EXPECT_EQ(report[0].name, "default");
  EXPECT_EQ(report[0].checkpoint.change_count, 7);
  EXPECT_TRUE(report[0].running);
}

TEST_P(TargetTest, AnAbortedCopyLeavesNothingAndCanBeRepeated) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  target_->Begin();
  target_->Prepare(mapping, LoadMode::kAdd);
  Write(mapping, {Insert("1|a|b")}, WriteMode::kLoad);
  target_->Abort();
  EXPECT_EQ(ListTables(), Rows());
  EXPECT_TRUE(LoadRows(mapping, {"2|c|d"}));
  EXPECT_EQ(ReadRows(mapping), Rows{"2|c|d"});
}

TEST_P(TargetTest, AbortedChangesDoNotReachALaterCycle) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  LoadRows(mapping, {"1|a|b", "2|c|d"});
  target_->Begin();
  Write(mapping, {Delete("1|?|?"), Insert("3|e|f"), Update("2|x|x")}, WriteMode::kOptimistic);
  target_->Abort();
  ApplyEvents(mapping, {Update("2|?|y")});
  EXPECT_EQ(ReadRows(mapping), (Rows{"1|a|b", "2|c|y"}));
}

TEST_P(TargetTest, DisconnectRollsBackUncommittedChanges) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  LoadRows(mapping, {"1|a|b"});
  target_->Begin();
  Write(mapping, {Delete("1|?|?"), Insert("2|c|d")}, WriteMode::kOptimistic);
  EXPECT_EQ(SerializeTestState(Reconnect()), SerializeTestState(state_));
  EXPECT_EQ(ReadRows(mapping), Rows{"1|a|b"});
}

TEST_P(TargetTest, BatchesAreInvisibleBeforeCommit) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  LoadRows(mapping, {"1|a|b"});
  target_->Begin();
  Write(mapping, {Truncate(), Insert("2|c|d")}, WriteMode::kOptimistic);
  Write(mapping, {Update("2|?|?", "1|?|e"), Insert("2|f|g")}, WriteMode::kOptimistic);
  EXPECT_EQ(ReadRows(mapping), Rows{"1|a|b"});
  target_->state().Commit(state_);
  EXPECT_EQ(ReadRows(mapping), (Rows{"1|c|e", "2|f|g"}));
}

TEST_P(DatabaseTest, LoadCreatesMissingTableWithItsKey) {
  for (const LoadMode load_mode :
       {LoadMode::kAdd, LoadMode::kReplace, LoadMode::kRebuild, LoadMode::kNone}) {
    TableMapping mapping =
        MakeMapping(MakeKeyedTable("t" + std::to_string(static_cast<int>(load_mode))));
    // In Oracle and Teradata, only an administrator can create a schema.
    const bool schema_is_account = GetParam().name == "oracle" || GetParam().name == "teradata";
    if (target_->info().has_schemas && !schema_is_account) mapping.target.schema = "new schema";
    EXPECT_TRUE(LoadRows(mapping, {}, load_mode)) << mapping.target.table;
    EXPECT_TRUE(Inspect(mapping).matches_created_schema) << mapping.target.table;
    EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {}, [&] { LoadRows(mapping, {"1|a|b", "1|c|d"}); }));
    target_->Abort();
  }
}

TEST_P(WarehouseTest, LoadRejectsDuplicateKey) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  LoadRows(mapping, {"1|a|b"});
  for (const Rows& rows : {Rows{"2|c|d", "2|e|f"}, Rows{"1|c|d", "2|e|f"}}) {
    Batch batch{.from_snapshot = true};
    for (const std::string& row : rows) AppendEvent(batch, Insert(row));
    target_->Begin();
    target_->Write({&mapping, 1}, batch, {.mode = WriteMode::kLoad});
    EXPECT_TRUE(ThrowsError(ErrorKind::kTable, {"items", "same key", "id="},
                            [&] { target_->state().Commit(state_); }));
    target_->Abort();
  }
  EXPECT_EQ(ReadRows(mapping), Rows{"1|a|b"});
}

TEST_P(TargetTest, LoadModeControlsExistingTable) {
  database_->Execute(
      "CREATE TABLE items (b text, own integer DEFAULT 7, a text, id integer UNIQUE)");
  database_->Execute("INSERT INTO items VALUES ('b', 0, 'a', 1)");
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  const auto read = [&] { return ReadRows("items", {"id", "a", "own"}); };
  EXPECT_FALSE(LoadRows(mapping, {}, LoadMode::kNone));
  EXPECT_EQ(read(), Rows{"1|a|0"});
  EXPECT_FALSE(LoadRows(mapping, {"2|c|d"}, LoadMode::kAdd));
  EXPECT_EQ(read(), (Rows{"1|a|0", "2|c|7"}));
  EXPECT_FALSE(LoadRows(mapping, {"1|e|f"}, LoadMode::kReplace));
  EXPECT_EQ(read(), Rows{"1|e|7"});
  EXPECT_TRUE(LoadRows(mapping, {"3|g|h"}, LoadMode::kRebuild));
  EXPECT_EQ(ReadRows(mapping), Rows{"3|g|h"});
  EXPECT_FALSE(Inspect(mapping).has_target_only_columns);
}

TEST_P(TargetTest, InspectDetectsNonEmptyTable) {
  const std::vector<TableMapping> mappings = {MakeMapping(MakeKeyedTable("full")),
                                              MakeMapping(MakeKeyedTable("bare"))};
  LoadRows(mappings[0], {"1|a|b"});
  database_->Execute("CREATE TABLE bare (id bigint, a text, b text)");
  const std::vector<TargetTableInspection> found = target_->Inspect(mappings);
  ASSERT_EQ(found.size(), 2);
  EXPECT_TRUE(found[0].exists && found[0].has_rows && found[0].matches_created_schema);
  EXPECT_TRUE(found[1].exists && !found[1].has_rows);
  EXPECT_EQ(found[1].matches_created_schema, GetParam().name == "bigquery")
      << "which has just one integer";
  EXPECT_EQ(FormatDiagnostics(found[1].schema_mismatches), "");
}

TEST_P(TargetTest, InspectReportsEverySchemaMismatch) {
  database_->Execute("CREATE TABLE items (id date, a text, needed integer NOT NULL)");
  const Diagnostics mismatches = Inspect(MakeMapping(MakeKeyedTable())).schema_mismatches;
  EXPECT_EQ(mismatches.size(), 3);
  EXPECT_TRUE(
      ContainsAll(FormatDiagnostics(mismatches), {"column id:", "column b:", "column needed:"}));
}

TEST_P(TargetTest, InspectRejectsViewAndUnsupportedStrategy) {
  database_->Execute("CREATE VIEW items AS SELECT 1 AS id, 'a' AS a, 'b' AS b");
  EXPECT_TRUE(ContainsAll(FormatDiagnostics(Inspect(MakeMapping(MakeKeyedTable())).diagnostics),
                          {"items", "--table"}));
  EXPECT_TRUE(
      ContainsAll(FormatDiagnostics(
                      Inspect(MakeMapping(MakeKeylessTable(), ApplyStrategy::kMerge)).diagnostics),
                  {"merge", "no key"}));
}

TEST_P(TargetTest, ATableBelongsToOnePipeline) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  state_.tables = {{.schema = mapping.schema, .target = mapping.target}};
  CommitState();
  EXPECT_EQ(Inspect(mapping).owner, "");
  state_.name = "other";
  ASSERT_FALSE(Reconnect());
  EXPECT_EQ(Inspect(mapping).owner, "default");
  EXPECT_TRUE(
      ThrowsError(ErrorKind::kFatal, {"belongs to pipeline 'default'"}, [&] { CommitState(); }));
  EXPECT_FALSE(Reconnect());
}

TEST_P(TargetTest, DeletingPipelineStateKeepsRows) {
  const TableMapping mapping = MakeMapping(MakeKeyedTable());
  state_.tables = {{.schema = mapping.schema, .target = mapping.target}};
  LoadRows(mapping, {"1|a|b"});
  const PipelineState first = state_;
  state_ = {.name = "other"};
  Reconnect();
  CommitState();
  target_->state().Delete();
  EXPECT_FALSE(Reconnect());

  state_ = first;
  EXPECT_EQ(SerializeTestState(Reconnect()), SerializeTestState(first));
  target_->state().Delete();
  EXPECT_EQ(ListTables(), Rows{"items"});
  EXPECT_EQ(ReadRows(mapping), Rows{"1|a|b"});
}

}  // namespace
}  // namespace tailrace::test
