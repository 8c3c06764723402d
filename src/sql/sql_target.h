#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/connector_support/pipeline_lock.h"
#include "model/spi/target.h"
#include "sql/ddl/alter_table.h"
#include "sql/spi/session.h"
#include "sql/state/queue_store.h"
#include "sql/state/reject_store.h"
#include "sql/state/state_store.h"
#include "sql/write/batch_writer.h"
#include "sql/write/trigger_monitor.h"

namespace tailrace::sql {

// Implements Target for every SQL database on top of its connector's Session.
class SqlTarget : public Target,
                  private LockService,
                  private MutableTables,
                  private CommitLog,
                  private DatabaseObjects,
                  private MultiWriter {
 public:
  SqlTarget(std::unique_ptr<Session> session, const StateStoreOptions& options, Context context);
  ~SqlTarget() override;

  [[nodiscard]] const TargetInfo& info() const override { return session_->info(); }
  RejectStore& rejects() override { return rejects_; }
  QueueStore& queues() override { return queues_; }
  LockService& locks() override { return *this; }
  TargetExtensions extensions() override {
    return {this, this, &writer_, this, session_.get(), this};
  }

  std::vector<TargetTableInspection> Inspect(std::span<const TableMapping> mappings) override;
  void Begin() override;
  bool Prepare(const TableMapping& mapping, LoadMode load_mode) override;
  void Alter(const TableMapping& mapping) override;
  void DropAbandonedLoad(const TableState& table) override;
  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                const WriteOptions& options) override;
  std::map<std::string, WriteStats> FlushDeferredWrites() override {
    return writer_.FlushDeferredWrites();
  }
  bool SetSavepoint() override { return writer_.SetSavepoint(); }
  void RollbackToSavepoint() override { writer_.RollbackToSavepoint(); }
  void Abort() override;
  void RestartTransaction() override;
  void Close() override {}

 protected:
  std::vector<PipelineStatus> ListPipelines() override;
  std::optional<PipelineState> LoadState() override;
  std::optional<PipelineState> LockAndLoadState() override;
  void CommitUpdate(const StateUpdate& update) override;
  void DeleteState() override;

 private:
  bool TryLock(AdvisoryLockKind kind) override {
    return session_->TryLock(GetLockName(kind, pipeline_));
  }
  void Unlock(AdvisoryLockKind kind) override { session_->Unlock(GetLockName(kind, pipeline_)); }
  bool IsLocked(AdvisoryLockKind kind) override {
    return session_->IsLocked(GetLockName(kind, pipeline_));
  }
  void PutPauseRequest(const std::string& position) override;
  std::optional<std::string> GetPauseRequest() override;
  void ClearPauseRequest() override;

  std::vector<TableName> ListTables(const std::string& schema) override;
  void SwapInShadowTable(const TableMapping& shadow, const TableName& name) override;
  int64_t ReserveKeys(const TableMapping& mapping, size_t column, int64_t count) override;

  std::string GetTransactionId() override;
  std::optional<bool> HasCommitted(const std::string& transaction_id) override {
    return session_->HasCommitted(transaction_id);
  }

  void AdvanceSequences(const TableName& table,
                        const std::map<std::string, int64_t>& last) override;
  void AdvanceSequence(const TableName& name, int64_t last) override;
  void ProtectTables(std::span<const TableName> tables) override {
    session_->ProtectTables(tables);
  }

  bool EnableMultiWriter() override;
  std::optional<PipelineState> LockState() override;

  void Protect(const TableName& name, const std::string& inherited_sql, bool is_restricted,
               const std::string& source);
  void CreateTable(const TableMapping& mapping, bool drop_existing);
  void AddBeginStatements();
  void FinishWriting();
  void FlushAndCommit();
  void RollBack();

  std::unique_ptr<Session> session_;
  Context context_;
  std::string pipeline_;
  StatementBatch statement_batch_{*session_};
  bool in_transaction_ = false;
  SqlStateStore store_;
  const MetadataConnection metadata_{*session_, statement_batch_, pipeline_, store_.schema(),
                                     in_transaction_};
  SqlRejectStore rejects_{metadata_};
  SqlQueueStore queues_{metadata_};
  BatchWriter writer_{*session_, statement_batch_, context_};
  TriggerMonitor trigger_monitor_{*session_};
  std::vector<Statement> before_commit_;
  // Backfills run after all DDL, which would otherwise block on them.
  std::vector<std::pair<TableMapping, AlterTablePlan>> pending_backfills_;
  std::vector<std::string> drop_on_rollback_;  // New tables created by non-transactional DDL.
  bool restarted_ = false;
  bool prepared_ = false;              // The transaction has prepared tables for a load.
  std::set<TableName> loaded_tables_;  // The tables that the transaction has loaded rows into.
};

}  // namespace tailrace::sql
