#include <gtest/gtest.h>

#include <ranges>

#include "support/simulation.h"

namespace tailrace::test {
namespace {

void Replay(const TableSchema& schema, const Event& event, Rows& rows) {
  if (event.operation == Operation::kTruncate) {
    rows.clear();
  } else if (event.operation == Operation::kInsert) {
    rows.insert(event.after);
  } else {
    const std::string old =
        ExtractRow(schema, rows, event.before.empty() ? event.after : event.before);
    if (event.operation == Operation::kUpdate) rows.insert(FillAbsentCells(event.after, old));
  }
}

// One connection. A transaction is a list of operations, which its commit applies atomically.
class MemoryTarget final : public Target,
                           private RejectStore,
                           private QueueStore,
                           private MutableTables {
 public:
  explicit MemoryTarget(Simulation& simulation) : simulation_(simulation) {}

  [[nodiscard]] const TargetInfo& info() const override { return info_; }
  RejectStore& rejects() override { return *this; }
  QueueStore& queues() override { return *this; }
  LockService& locks() override { return locks_; }
  TargetExtensions extensions() override { return {.mutable_tables = this}; }

  std::vector<TargetTableInspection> Inspect(std::span<const TableMapping> mappings) override {
    const std::scoped_lock lock(simulation_.mutex);
    std::vector<TargetTableInspection> inspections;
    for (const TableMapping& mapping : mappings) {
      const auto table = simulation_.target_rows.find(mapping.target.table);
      const bool exists = table != simulation_.target_rows.end();
      inspections.push_back({.exists = exists,
                             .has_rows = exists && !table->second.empty(),
                             .matches_created_schema = exists});
    }
    return inspections;
  }

  void Begin() override {
    EXPECT_FALSE(std::exchange(in_transaction_, true)) << "Begin() was called twice";
  }

  bool Prepare(const TableMapping& mapping, LoadMode load_mode) override {
    const auto lock = simulation_.BeginCall("prepare");
    AddOperation([this, table = mapping.target.table, load_mode] {
      Rows& rows = simulation_.target_rows[table];
      if (load_mode == LoadMode::kReplace || load_mode == LoadMode::kRebuild) rows.clear();
    });
    return !simulation_.target_rows.contains(mapping.target.table);
  }

  void Alter(const TableMapping& /*mapping*/) override {
    ADD_FAILURE() << "unexpected schema change: the source's tables are never altered";
  }

  void DropAbandonedLoad(const TableState& table) override {
    AddOperation([this, shadow = table.GetShadowTableName().table] {
      simulation_.target_rows.erase(shadow);
    });
    Clear(table.queue);
  }

  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                const WriteOptions& options) override {
    const auto lock = simulation_.BeginCall(
        options.mode == WriteMode::kIdempotent ? "write idempotently" : "write");
    if (!batch.complete && options.mode != WriteMode::kLoad) ++simulation_.partial_batches;
    for (const Change& change : batch.changes) {
      const TableMapping& mapping = mappings[change.table];
      AddOperation([this, schema = mapping.schema, table = mapping.target.table,
                    event = MakeEvent(*mapping.schema, change)] {
        Replay(*schema, event, simulation_.target_rows.at(table));
      });
    }
    return std::vector<WriteStats>(mappings.size());
  }

  std::map<std::string, WriteStats> FlushDeferredWrites() override { return {}; }

  bool SetSavepoint() override {
    savepoint_ = operations_.size();
    return info_.supports_savepoints;
  }
  void RollbackToSavepoint() override { operations_.resize(savepoint_); }

  void Abort() override {
    in_transaction_ = false;
    operations_.clear();
  }

  void Close() override {}

 protected:
  std::vector<PipelineStatus> ListPipelines() override { return {}; }

  std::optional<PipelineState> LoadState() override {
    const std::scoped_lock lock(simulation_.mutex);
    revision_ = simulation_.revision;
    return simulation_.state;
  }

  std::optional<PipelineState> LockAndLoadState() override {
    const auto lock = simulation_.BeginCall("lock");
    return LoadState();
  }

  void CommitUpdate(const StateUpdate& update) override {
    const auto lock = simulation_.BeginCall("commit");
    EXPECT_TRUE(in_transaction_);
    std::optional<PipelineState>& stored = simulation_.state;
    update.CheckExpected([&](const TableState& table) {
      const TableState* found = FindTable(stored.value().tables, table.schema->id);
      return found != nullptr ? ToJson(*found) : "";
    });
    if (update.is_new_pipeline) stored.emplace(update.pipeline->name);
    if (update.pipeline != nullptr) {
      EXPECT_EQ(revision_++, simulation_.revision++) << "two connections committed checkpoints";
      if (update.has_new_definition) stored.value().definition = update.pipeline->definition;
      stored.value().checkpoint = update.pipeline->checkpoint;
    }
    for (const TableState* table : update.removed) {
      std::erase_if(stored.value().tables,
                    [&](const TableState& other) { return other.schema->id == table->schema->id; });
    }
    for (const TableState* table : update.changed)
      *FindTable(stored.value().tables, table->schema->id) = *table;
    for (const TableState* table : update.added) stored.value().tables.push_back(*table);
    for (const std::function<void()>& operation : operations_) operation();
    Abort();
    simulation_.on_call("committed");
  }

  void DeleteState() override {
    const auto lock = simulation_.BeginCall("forget");
    EXPECT_FALSE(simulation_.acknowledged)
        << "the source retains its change log for a deleted pipeline";
    simulation_.state.reset();
  }

 private:
  void AddOperation(std::function<void()> operation) {
    EXPECT_TRUE(in_transaction_) << "a write was outside a transaction";
    operations_.push_back(std::move(operation));
  }

  std::vector<int64_t> ListIds(size_t /*limit*/) override { return {}; }
  std::vector<Reject> Fetch(std::span<const int64_t> /*ids*/) override { return {}; }
  void Update(std::span<const Reject> /*added*/, std::span<const int64_t> /*removed*/) override {
    ADD_FAILURE() << "unexpected rejected rows: this target accepts every row";
  }

  void Append(const std::string& queue, const std::string& text) override {
    AddOperation(
        [this, queue, text] { simulation_.queues[queue][++simulation_.queued_entries] = text; });
  }

  std::vector<int64_t> ListIds(const std::string& queue) override {
    const std::scoped_lock lock(simulation_.mutex);
    const auto entries = simulation_.queues.find(queue);
    if (entries == simulation_.queues.end()) return {};
    return entries->second | std::views::keys | std::ranges::to<std::vector>();
  }

  std::string Fetch(const std::string& queue, int64_t id) override {
    const auto lock = simulation_.BeginCall("fetch");
    return simulation_.queues.at(queue).at(id);
  }

  void Remove(const std::string& queue, int64_t id) override {
    AddOperation([this, queue, id] {
      EXPECT_EQ(simulation_.queues[queue].erase(id), 1) << "a queue entry was applied twice";
      if (simulation_.queues[queue].empty()) simulation_.queues.erase(queue);
    });
  }

  void Clear(const std::string& queue) override {
    AddOperation([this, queue] { simulation_.queues.erase(queue); });
  }

  std::vector<TableName> ListTables(const std::string& /*schema*/) override { return {}; }

  void SwapInShadowTable(const TableMapping& shadow, const TableName& name) override {
    AddOperation([this, from = shadow.target.table, to = name.table] {
      simulation_.target_rows[to] = simulation_.target_rows.at(from);
      simulation_.target_rows.erase(from);
    });
  }

  int64_t ReserveKeys(const TableMapping& /*mapping*/, size_t /*column*/,
                      int64_t /*count*/) override {
    ADD_FAILURE() << "unexpected key reservation: only `copy` reserves keys";
    return 1;
  }

  Simulation& simulation_;
  const TargetInfo info_{.instance = "target",
                         .display_name = "target",
                         .default_schema = "main",
                         .supports_savepoints = simulation_.supports_savepoints,
                         .interval = Duration::zero()};
  NullLockService locks_;
  int64_t revision_ = 0;
  bool in_transaction_ = false;
  std::vector<std::function<void()>> operations_;
  size_t savepoint_ = 0;
};

}  // namespace

std::unique_ptr<Target> OpenMemoryTarget(Simulation& simulation) {
  return std::make_unique<MemoryTarget>(simulation);
}

}  // namespace tailrace::test
