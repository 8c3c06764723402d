#include <functional>
#include <thread>

#include "connectors/lake/batch_writer.h"
#include "connectors/lake/exclusion_audit.h"
#include "connectors/lake/inspection.h"
#include "connectors/lake/lake.h"
#include "connectors/lake/paths.h"
#include "connectors/lake/state_store.h"
#include "engine/connector_support/pipeline_lock.h"
#include "io/file_lock_service.h"

namespace tailrace::lake {
namespace {

// A context that stops 3 s after `outer`, so that a commit in progress can finish.
class DelayedStopContext {
 public:
  explicit DelayedStopContext(const Context& outer)
      : context_{outer.log, {}, outer.failpoint}, on_stop_(outer.stop.get_token(), [this] {
          timer_ = std::jthread([this](const std::stop_token& done) {
            if (SleepUnlessStopped(done, std::chrono::seconds(3))) context_.stop.request_stop();
          });
        }) {}

  [[nodiscard]] const Context& context() const { return context_; }

 private:
  Context context_;
  std::jthread timer_;
  std::stop_callback<std::function<void()>> on_stop_;
};

class LakeTarget final : public Target, public CommitLog {
 public:
  LakeTarget(const stores::Location& location, TargetOptions options, const Context& context)
      : options_(std::move(options)),
        context_(context),
        info_{.instance = location.instance,
              .display_name = location.display,
              .default_schema = kDefaultSchema,
              .supports_savepoints = true,
              .interval = std::chrono::seconds(location.directory ? 1 : 60),
              .has_send_modes = false,
              .append_only = true,
              .fixed_types = true},
        delayed_stop_(context),
        file_locks_(location.directory ? std::make_unique<io::FileLockService>(
                                             *location.directory / "lake", options_.pipeline)
                                       : nullptr),
        client_(location, delayed_stop_.context()),
        transaction_(client_, context),
        state_store_(client_, transaction_, options_.pipeline) {}

  [[nodiscard]] const TargetInfo& info() const override { return info_; }
  RejectStore& rejects() override { return state_store_; }
  QueueStore& queues() override { return state_store_; }
  LockService& locks() override {
    if (file_locks_) return *file_locks_;
    return null_locks_;
  }
  TargetExtensions extensions() override { return {.commit_log = this}; }

  std::vector<TargetTableInspection> Inspect(std::span<const TableMapping> mappings) override {
    std::vector<TargetTableInspection> inspections =
        InspectLakeTables(mappings, client_, options_.pipeline);
    AuditExclusions(mappings, inspections, client_, audit_results_);
    return inspections;
  }

  void Begin() override {
    Abort();
    transaction_.Begin();
    writer_ = std::make_unique<LakeBatchWriter>(client_, transaction_, options_);
  }

  bool Prepare(const TableMapping& mapping, LoadMode load_mode) override {
    writer_->PrepareTable(mapping, load_mode);
    if (IsCopyRecord(options_.pipeline)) {
      transaction_.ApplyEdit([this, table = mapping.target](LakeMetadata& metadata) {
        const std::string owner =
            FindOtherOwner(MakeEntityName(table), metadata, options_.pipeline);
        if (!owner.empty()) ThrowIfAnyError({DescribeOwnershipConflict(table, owner)});
      });
    }
    return true;  // The table has no other writer, so a new snapshot is always allowed.
  }

  void Alter(const TableMapping& mapping) override { writer_->AlterTable(mapping); }

  void DropAbandonedLoad(const TableState& table) override {
    if (table.queue.empty()) return;
    state_store_.Clear(table.queue);
    transaction_.GuardRevision(GetTableResource(MakeEntityName(table.target)));
  }

  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                const WriteOptions& options) override {
    return writer_->Write(mappings, batch, options.loaded_at);
  }

  std::map<std::string, WriteStats> FlushDeferredWrites() override { return {}; }

  // A failed write has no effect, so no savepoint is needed.
  bool SetSavepoint() override { return true; }
  void RollbackToSavepoint() override {}

  std::string GetTransactionId() override { return transaction_.GetTransactionId(); }
  std::optional<bool> HasCommitted(const std::string& transaction_id) override {
    const std::optional<bool> committed = transaction_.HasCommitted(transaction_id);
    RemoveExpiredSnapshots(client_, transaction_, context_);
    return committed;
  }

  void Abort() override {
    writer_.reset();
    transaction_.Abort();
  }

  // Clears the pending files, so that the next run need not check whether they were published.
  void Close() override {
    Abort();
    const LakeMetadata& metadata = *client_.metadata();
    if (metadata.pending_files.empty() && !state_store_.IsMarkedRunning(metadata)) return;
    try {
      transaction_.Begin();
      transaction_.Commit([&](LakeMetadata& next) {
        if (state_store_.IsMarkedRunning(next)) next.pipelines[options_.pipeline].running = false;
      });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kStopped) throw;
    }
  }

 protected:
  std::vector<PipelineStatus> ListPipelines() override {
    std::vector<PipelineStatus> report;
    for (const auto& [name, stored] : transaction_.GetMetadata().pipelines) {
      if (stored.revision == 0) continue;
      PipelineStatus& status =
          report.emplace_back(MakePipelineStatus(LakeStateStore::ParseState(name, stored)));
      // A killed process is detected by its missing heartbeat.
      const bool has_recent_heartbeat =
          GetWallTime() - status.checkpoint.written_at < info_.interval + (2 * kHeartbeatInterval);
      status.running = file_locks_ ? file_locks_->IsLocked(AdvisoryLockKind::kPipeline, name)
                                   : stored.running && has_recent_heartbeat;
    }
    return report;
  }

  std::optional<PipelineState> LoadState() override { return state_store_.Load(); }

  std::optional<PipelineState> LockAndLoadState() override {
    if (file_locks_)
      WaitForPipelineLock([&] { return locks().TryLock(AdvisoryLockKind::kPipeline); },
                          options_.pipeline, info_, context_);
    RemoveStaleLagLock(locks());
    std::optional<PipelineState> state = LoadState();
    transaction_.Publish();
    RemoveExpiredSnapshots(client_, transaction_, context_);
    return state;
  }

  void CommitUpdate(const StateUpdate& update) override {
    Position read_position;
    if (update.pipeline != nullptr) {
      if (!std::exchange(has_committed_, true)) state_store_.InvalidateStagedQueueObjects();
      read_position = update.pipeline->checkpoint.position.value_or(Position());
    } else if (!update.load_tables.empty()) {
      read_position = state_store_.GetStoredPosition();
    }
    const auto save_state = [&](LakeMetadata& metadata) {
      state_store_.Save(update, !file_locks_ && !IsCopyRecord(options_.pipeline), metadata);
    };
    // Change files get `read_position`. Snapshot files get their table's snapshot position.
    const auto get_position = [&](const Manifest& manifest) {
      for (const TableState& table : update.load_tables) {
        if (!manifest.is_change_file && MakeEntityName(table.target) == manifest.entity)
          return table.snapshot_position;
      }
      return read_position;
    };
    writer_->Finish();
    transaction_.Commit(save_state, [&](LakeMetadata& metadata) {
      writer_->UpdateMetadata(metadata, get_position);
      for (const auto& [entity, result] : audit_results_) {
        const auto& [snapshot, audited_filter] = result;
        const auto table = metadata.tables.find(entity);
        if (table != metadata.tables.end() && table->second.snapshot == snapshot)
          table->second.audited_filter = audited_filter;
      }
    });
    audit_results_.clear();
    if (std::exchange(writer_, nullptr)->expires_snapshots())
      RunAfterCommit([&] { RemoveExpiredSnapshots(client_, transaction_, context_); });
    if (update.pipeline != nullptr) state_store_.MarkCommitted();
  }

  void DeleteState() override {
    transaction_.Begin();
    transaction_.RequestCleanup();
    transaction_.Commit([&](LakeMetadata& metadata) { state_store_.DeleteState(metadata); });
    state_store_.Load();
  }

 private:
  const TargetOptions options_;
  const Context context_;
  const TargetInfo info_;
  DelayedStopContext delayed_stop_;
  // Null in an object store, where a concurrent process is detected only at its commit.
  const std::unique_ptr<io::FileLockService> file_locks_;
  NullLockService null_locks_;
  LakeClient client_;
  LakeTransaction transaction_;
  LakeStateStore state_store_;
  AuditResults audit_results_;  // Committed, so that a clean table's manifests are read only once.
  std::unique_ptr<LakeBatchWriter> writer_;
  bool has_committed_ = false;
};

}  // namespace

std::unique_ptr<Target> OpenTarget(const stores::Location& location, const TargetOptions& options,
                                   const Context& context) {
  return std::make_unique<LakeTarget>(location, options, context);
}

}  // namespace tailrace::lake
