#include "warehouse/target.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/json.h"
#include "engine/connector_support/pipeline_lock.h"
#include "io/file_lock_service.h"
#include "sql/ddl/alter_table.h"
#include "sql/ddl/sequences.h"
#include "sql/ddl/target_inspection.h"
#include "warehouse/ddl_executor.h"
#include "warehouse/state_store.h"

namespace tailrace::warehouse {
namespace {

class WarehouseTarget final : public Target, public MutableTables, public CommitLog {
 public:
  WarehouseTarget(std::unique_ptr<Warehouse> warehouse, const StateStoreOptions& options,
                  PendingCommit on_pending_commit)
      : warehouse_(std::move(warehouse)),
        on_pending_commit_(on_pending_commit),
        pipeline_(options.pipeline),
        schema_(options.schema.value_or(info().default_schema)),
        locks_(io::GetLockFileStem(info().instance + "/" + NormalizeName({schema_, ""})),
               pipeline_),
        temporary_tables_(*warehouse_, schema_, pipeline_),
        state_store_(*warehouse_, temporary_tables_,
                     {schema_, WarehouseStateStore::GetTableName(pipeline_)}),
        writer_(*warehouse_, temporary_tables_),
        ddl_(*warehouse_, writer_, [this] {
          if (!std::exchange(fenced_, true)) state_store_.Fence();
        }) {
    if (on_pending_commit == PendingCommit::kFinishOrSuspend)
      state_store_.journal().AllowSuspension();
  }

  ~WarehouseTarget() override { CleanUp(); }

  [[nodiscard]] const TargetInfo& info() const override { return warehouse_->info(); }
  RejectStore& rejects() override { return rejects_; }
  QueueStore& queues() override { return queues_; }
  LockService& locks() override { return locks_; }
  TargetExtensions extensions() override { return {.mutable_tables = this, .commit_log = this}; }

  std::vector<TableName> ListTables(const std::string& schema) override {
    return MapToVector(warehouse_->ListTables(schema),
                       [&](const std::string& table) { return TableName{schema, table}; });
  }

  std::vector<TargetTableInspection> Inspect(std::span<const TableMapping> mappings) override {
    std::vector<TargetTableInspection> inspections = sql::InspectTables(
        mappings, *warehouse_, [&](const sql::TableBinding& binding, TablePlan& plan) {
          return GenerateDryRunSql(binding, *warehouse_, plan);
        });
    auto owners = LoadTableOwners();
    for (size_t index = 0; index < mappings.size(); ++index)
      inspections[index].owner = owners[NormalizeName(mappings[index].target)];
    return inspections;
  }

  void Begin() override {
    if (!IsFinished()) state_store_.Load(/*finishes=*/true);
    StartTransaction(/*is_retry=*/false);
  }
  void RestartTransaction() override { StartTransaction(/*is_retry=*/true); }

  bool Prepare(const TableMapping& mapping, LoadMode load_mode) override {
    return ddl_.Prepare(mapping, load_mode);
  }
  void Alter(const TableMapping& mapping) override {
    if (!mapping.schema_change->reloads && sql::DescribeBeforeAlter(mapping, *warehouse_))
      Prepare(mapping, LoadMode::kAdd);
  }
  void SwapInShadowTable(const TableMapping& shadow, const TableName& name) override {
    ddl_.SwapInShadowTable(shadow.target, name);
  }
  void DropAbandonedLoad(const TableState& table) override {
    ddl_.Drop(table.GetShadowTableName());
    queues_.Clear(table.queue);
  }

  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                const WriteOptions& options) override {
    return writer_.Write(mappings, batch, options);
  }
  std::map<std::string, WriteStats> FlushDeferredWrites() override {
    return writer_.FlushDeferredWrites();
  }

  int64_t ReserveKeys(const TableMapping& mapping, size_t column, int64_t count) override {
    if (!warehouse_->Describe(mapping.target)) return 1;
    return sql::ReserveKeyRange(*warehouse_, mapping.target, mapping.schema->columns[column].name,
                                count);
  }

  bool SetSavepoint() override { return false; }
  void RollbackToSavepoint() override {}

  std::string GetTransactionId() override {
    return DumpJson({token_, writer_.ListTableStatements().empty()
                                 ? ""
                                 : GetTemporaryState().journal().table().table});
  }

  std::optional<bool> HasCommitted(const std::string& transaction_id) override {
    const Json parts = Json::parse(transaction_id);
    if (state_store_.journal().HasCommitted(parts[0])) return true;
    if (parts[1].get<std::string>().empty()) return false;
    return CommitJournal(*warehouse_, temporary_tables_, {schema_, parts[1]})
        .HasCommitted(parts[0]);
  }

  void Abort() override {
    state_store_.records().Abort();
    ddl_.DropCreatedTables();
  }

  void Close() override {
    warehouse_->IgnoreStop();
    CleanUp();
  }

 protected:
  std::vector<PipelineStatus> ListPipelines() override {
    std::vector<PipelineStatus> report;
    for (const PipelineState& state : LoadAll(/*with_own=*/true)) {
      report.push_back(MakePipelineStatus(state));
      report.back().running = locks_.IsLocked(AdvisoryLockKind::kPipeline, state.name);
    }
    return report;
  }

  // Finishes a pending commit so that the tables match the state. A running pipeline does so
  // itself.
  std::optional<PipelineState> LoadState() override {
    if (locks_.IsLocked(AdvisoryLockKind::kPipeline, pipeline_))
      return state_store_.Load(/*finishes=*/false);
    std::optional<PipelineState> state =
        state_store_.Load(on_pending_commit_ != PendingCommit::kReport);
    if (!IsFinished())
      ThrowIfAnyError(
          {{.message =
                fmt::format("the last commit of pipeline '{}' is unfinished, so its tables in {} "
                            "are partly written",
                            pipeline_, info().display_name),
            .hint = fmt::format("run `tailrace {}` without --dry-run, which finishes the commit; "
                                "if that command is running on another machine, retry later",
                                IsCopyRecord(pipeline_) ? "copy" : "sync"),
            .code = ErrorCode::kCommitInDoubt}});
    return state;
  }

  std::optional<PipelineState> LockAndLoadState() override {
    WaitForPipelineLock([&] { return locks_.TryLock(AdvisoryLockKind::kPipeline); }, pipeline_,
                        info(), warehouse_->context());
    return state_store_.Load(/*finishes=*/true);
  }

  void CommitUpdate(const StateUpdate& update) override {
    if (!update.new_targets.empty()) {
      auto owners = LoadTableOwners();
      update.CheckOwners([&](const TableName& target) { return owners[NormalizeName(target)]; });
    }
    writer_.FlushDeferredWrites();
    ddl_.KeepCreatedTables();
    const std::optional<CommitRecord>& head = state_store_.journal().head();
    const int64_t before = head ? head->token : 0;
    in_doubt_ = true;
    try {
      std::vector<TableStatements> table_statements = writer_.ListTableStatements();
      const bool has_state = update.pipeline != nullptr || !update.load_tables.empty();
      if (has_state || !table_statements.empty())
        (has_state ? state_store_ : GetTemporaryState())
            .Save(update, token_, std::move(table_statements));
    } catch (const Error& error) {
      in_doubt_ = error.kind() == ErrorKind::kTransient || error.kind() == ErrorKind::kStopped;
      throw;
    }
    in_doubt_ = false;
    // Skips cleanup if only a note was written, since that fences no other process.
    if (!head || head->token == before) return;
    try {
      temporary_tables_.RemoveOrphans();
    } catch (const Error& error) {
      warehouse_->context().log->Warn("cannot yet remove the staging data of an earlier run: " +
                                      error.diagnostics()[0].message);
    }
  }

  void DeleteState() override {
    const TableName& table = state_store_.journal().table();
    if (state_store_.journal().head())
      warehouse_->ExecuteDdl("DROP TABLE " + warehouse_->dialect().QuoteTable(table));
    warehouse_->RemoveNote(table);
    temporary_tables_.RemoveOrphans();
    state_store_.Load(/*finishes=*/false);
  }

 private:
  void CleanUp() {
    if (in_doubt_) return;  // The next connection may need the staging tables.
    try {
      ddl_.DropCreatedTables();
      temporary_tables_.DropAll();
    } catch (const Error& error) {
      warehouse_->context().log->Warn("staging tables are left for the next run to drop: " +
                                      error.diagnostics()[0].message);
    }
  }

  void StartTransaction(bool is_retry) {
    // The staged data of an in-doubt commit must not be modified.
    if (in_doubt_)
      throw Error(ErrorKind::kTransient, {.message = "the outcome of the last commit is not known",
                                          .code = ErrorCode::kCommitInDoubt});
    token_ = CommitJournal::GenerateToken();
    fenced_ = fenced_ && is_retry;
    state_store_.records().Abort();
    writer_.Begin(is_retry);
  }

  bool IsFinished() {
    return !state_store_.journal().head() || state_store_.journal().head()->is_finished();
  }

  // A copy with no state to store still needs a journal, but only while it runs.
  WarehouseStateStore& GetTemporaryState() {
    if (!temporary_state_)
      temporary_state_.emplace(
          *warehouse_, temporary_tables_,
          temporary_tables_.AllocateName(writer_.ListTableStatements().at(0).table));
    return *temporary_state_;
  }

  std::vector<PipelineState> LoadAll(bool with_own) {
    std::vector<PipelineState> states;
    for (const std::string& name : warehouse_->ListTables(schema_)) {
      if (!name.starts_with(WarehouseStateStore::kTablePrefix) ||
          (!with_own && name == state_store_.journal().table().table))
        continue;
      if (auto state = WarehouseStateStore(*warehouse_, temporary_tables_, {schema_, name})
                           .Load(/*finishes=*/false))
        states.push_back(*std::move(state));
    }
    std::ranges::sort(states, {}, &PipelineState::name);
    return states;
  }

  // Maps the NormalizeName() of each table of another pipeline to that pipeline's name.
  std::map<std::string, std::string> LoadTableOwners() {
    std::map<std::string, std::string> owners;
    for (const PipelineState& state : LoadAll(/*with_own=*/false)) {
      for (const TableState& table : state.tables) {
        if (!IsCopyRecord(state.name)) owners[NormalizeName(table.target)] = state.name;
      }
    }
    return owners;
  }

  [[nodiscard]] std::string NormalizeName(const TableName& name) const {
    const std::string key = warehouse_->dialect().QuoteTable(name);
    return info().case_sensitive ? key : Lowercase(key);
  }

  const std::unique_ptr<Warehouse> warehouse_;
  const PendingCommit on_pending_commit_;
  const std::string pipeline_;
  const std::string schema_;
  // No warehouse has locks that are released when a process exits, and polling one would prevent
  // auto-suspend.
  io::FileLockService locks_;
  TemporaryTables temporary_tables_;
  WarehouseStateStore state_store_;
  KeyValueRejectStore rejects_{state_store_.records()};
  KeyValueQueueStore queues_{state_store_.records(), pipeline_};
  std::optional<WarehouseStateStore> temporary_state_;
  Writer writer_;
  DdlExecutor ddl_;
  int64_t token_ = 0;
  bool fenced_ = false;    // The open transaction has fenced other processes.
  bool in_doubt_ = false;  // The outcome of the last commit is unknown.
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const WarehouseFactory& open, PendingCommit on_pending_commit,
                                   const StateStoreOptions& options, const Context& context) {
  return std::make_unique<WarehouseTarget>(open(context), options, on_pending_commit);
}

}  // namespace tailrace::warehouse
