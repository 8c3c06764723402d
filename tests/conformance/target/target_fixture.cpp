#include "conformance/target/target_fixture.h"

#include "engine/apply/apply_transaction.h"

namespace tailrace::test {

void TargetTest::SetUp() {
  database_ = GetParam().create();
  ASSERT_FALSE(Reconnect());
}

std::unique_ptr<Target> TargetTest::OpenUnlockedTarget(const std::string& pipeline) {
  return database_->OpenTarget({.pipeline = pipeline}, {.log = &log_});
}

std::optional<PipelineState> TargetTest::Reconnect() {
  target_.reset();
  target_ = OpenUnlockedTarget(state_.name);
  return target_->state().LockAndRead();
}

TableMapping TargetTest::MakeMapping(const SchemaPtr& schema, ApplyStrategy strategy) const {
  return {schema, {target_->info().default_schema, schema->name.table}, strategy};
}

TargetTableInspection TargetTest::Inspect(const TableMapping& mapping) {
  return target_->Inspect({&mapping, 1}).at(0);
}

WriteStats TargetTest::Write(const TableMapping& mapping, const Events& events, WriteMode mode) {
  return target_->Write({&mapping, 1}, MakeBatch(events), {.mode = mode, .version = 1}).at(0);
}

bool TargetTest::LoadRows(const TableMapping& mapping, const Rows& rows, LoadMode load_mode) {
  Events inserts;
  for (const std::string& row : rows) inserts.push_back(Insert(row));
  target_->Begin();
  const bool created = target_->Prepare(mapping, load_mode);
  Write(mapping, inserts, WriteMode::kLoad);
  target_->state().Commit(state_);
  return created;
}

WriteStats TargetTest::ApplyEvents(const TableMapping& mapping, const Events& events,
                                   WriteMode mode) {
  target_->Begin();
  WriteStats stats = Write(mapping, events, mode);
  for (const auto& [id, deferred_stats] : target_->FlushDeferredWrites()) stats += deferred_stats;
  target_->state().Commit(state_);
  return stats;
}

void TargetTest::RegisterTables(std::span<const TableMapping> mappings) {
  state_.tables.clear();
  for (const TableMapping& mapping : mappings) {
    state_.tables.push_back(
        {.schema = mapping.schema, .target = mapping.target, .phase = TablePhase::kStreaming});
  }
  CommitState();
}

std::vector<WriteStats> TargetTest::ApplyCycle(std::span<const TableMapping> mappings,
                                               const std::vector<Events>& batches,
                                               OnError on_error) {
  for (RunState run_state;; target_->Abort()) {
    RejectTracker rejects(*target_, state_.tables, run_state.start_time);
    ApplyTransaction transaction({*target_, log_, on_error, run_state, &rejects}, mappings,
                                 state_.checkpoint);
    try {
      for (const Events& part : batches) {
        Batch batch = MakeBatch(part);
        batch.complete = &part == &batches.back();
        transaction.Write(batch, WriteMode::kOptimistic);
      }
      return transaction.Commit(state_.checkpoint, [&] { target_->state().Commit(state_); });
    } catch (const RestartFromCheckpoint&) {
      continue;
    }
  }
}

void TargetTest::CommitState() {
  target_->Begin();
  target_->state().Commit(state_);
}

Rows TargetTest::ReadRows(const std::string& table, const std::vector<std::string>& columns) {
  const auto lines = database_->ReadRows({"", table}, columns);
  return {lines.begin(), lines.end()};
}

Rows TargetTest::ReadRows(const TableMapping& mapping) {
  std::vector<std::string> columns;
  columns.reserve(mapping.schema->columns.size());
  for (const Column& column : mapping.schema->columns) columns.push_back(column.name);
  if (mapping.schema->replication_options.soft_deletes) columns.emplace_back("_tailrace_deleted");
  const auto lines = database_->ReadRows(mapping.target, columns);
  return {lines.begin(), lines.end()};
}

Rows TargetTest::ListTables() {
  const auto names = database_->ListTables();
  return {names.begin(), names.end()};
}

INSTANTIATE_TEST_SUITE_P(Conformance, TargetTest, testing::ValuesIn(GetAllBackends()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Conformance, DatabaseTest, testing::ValuesIn(GetDatabaseBackends()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Conformance, WarehouseTest, testing::ValuesIn(GetWarehouseBackends()),
                         testing::PrintToStringParamName());

}  // namespace tailrace::test
