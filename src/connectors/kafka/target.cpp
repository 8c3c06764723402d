#include <fmt/format.h>

#include "common/random_id.h"
#include "connectors/kafka/event_writer.h"
#include "connectors/kafka/inspection.h"
#include "connectors/kafka/kafka.h"
#include "connectors/kafka/names.h"
#include "connectors/kafka/partition_consumer.h"
#include "engine/connector_support/pipeline_lock.h"

namespace tailrace::kafka {
namespace {

constexpr size_t kMaxPrefixLength = 128;

// State that persists across a process's connections.
struct OwnershipState {
  std::string token = GenerateRandomId();
  // Set on locking: the previous owner's token, until `token` is known to be committed.
  std::optional<std::string> previous_owner;
  int timeout_count = 0;
};

// Detects a new owner by reading the state topic, because an idle pipeline rarely writes.
struct FencingMonitor {
  FencingMonitor(const Url& url, const CompactedTopicStore& store, const Context& context)
      : client(MakeConsumerClient(url, Duration(500), context)),
        consumer(client, {store.topic()}, store.end_offset()) {}

  Client client;
  PartitionConsumer consumer;
};

// Returns the last path segment of the database URL `source`, or `fallback`.
std::string ParseDatabaseName(const std::string& source, const std::string& fallback) {
  const size_t scheme = source.find("://");
  const size_t slash = source.rfind('/');
  const bool has_database = scheme != std::string::npos && !IsUrl(source) && slash > scheme + 2 &&
                            slash + 1 < source.size();
  return has_database ? source.substr(slash + 1) : fallback;
}

class KafkaTarget final : public Target, public NullLockService {
 public:
  KafkaTarget(const Url& url, std::string pipeline, std::shared_ptr<OwnershipState> ownership,
              const Context& context)
      : pipeline_(std::move(pipeline)),
        ownership_(std::move(ownership)),
        info_{.instance = url.display,
              .display_name = url.display,
              .default_schema = kDefaultSchema,
              .supports_savepoints = true,
              .interval = Duration(100),
              .has_zero_dates = true,
              .has_send_modes = false,
              .single_writer = true,  // One transactional.id then fences the whole process.
              .append_only = true,
              .short_transactions = true},
        client_(MakeConsumerClient(url, Duration(10), context)),
        state_store_(MakeStateTopicName(url.path, pipeline_)),
        database_(url.path) {}

  [[nodiscard]] const TargetInfo& info() const override { return info_; }
  RejectStore& rejects() override { return rejects_; }
  QueueStore& queues() override { return queues_; }
  LockService& locks() override { return *this; }
  TargetExtensions extensions() override { return {}; }

  void ThrowIfFenced() override {
    if (!state_store_.exists()) return;
    if (!fencing_monitor_) fencing_monitor_.emplace(url(), state_store_, client_.context());
    while (const Message message = fencing_monitor_->consumer.Poll(0)) {
      const auto token = KafkaStateStore::ParseOwnerToken(GetKey(message), GetPayload(message));
      if (token && token != ownership_->token) throw MakeFencedError(pipeline_);
    }
    fencing_monitor_->client.ThrowIfFailed();
  }

  std::vector<TargetTableInspection> Inspect(std::span<const TableMapping> mappings) override {
    std::vector<TargetTableInspection> inspections = InspectTopics(mappings, client_, state_store_);
    AuditExclusions(mappings, inspections, client_, state_store_, audit_results_);
    return inspections;
  }

  void Begin() override { Abort(); }

  bool Prepare(const TableMapping& mapping, LoadMode load_mode) override {
    // If two pipelines start concurrently, at least one sees the other's tables by now.
    if (!owners_) owners_ = GetTopicOwners(client_, state_store_);
    if (const auto owner = owners_->find(MakeTopicName(url().path, mapping.target));
        owner != owners_->end())
      ThrowIfAnyError({DescribeOwnershipConflict(mapping.target, owner->second)});
    writer_.value().PrepareTopic(mapping, load_mode);
    return true;  // The topic has no other writer, so a new snapshot is always allowed.
  }

  void Alter(const TableMapping& mapping) override { writer_.value().RecordSchemaChange(mapping); }

  void DropAbandonedLoad(const TableState& table) override {
    if (!table.queue.empty()) queues_.Clear(table.queue);
  }

  std::vector<WriteStats> Write(std::span<const TableMapping> mappings, const Batch& batch,
                                const WriteOptions& options) override {
    return writer_.value().Write(mappings, batch, options.loaded_at);
  }

  std::map<std::string, WriteStats> FlushDeferredWrites() override { return {}; }

  // A failed write has no effect, so no savepoint is needed.
  bool SetSavepoint() override { return true; }
  void RollbackToSavepoint() override {}

  void Abort() override {
    state_store_.Rollback();
    if (producer_) producer_->Abort();
  }

  void Close() override {
    if (!producer_) return;
    try {
      Abort();
      if (state_store_.ReadOwner().running) CommitWithOwner(/*running=*/false);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `status` uses the heartbeat.
    }
  }

 protected:
  std::vector<PipelineStatus> ListPipelines() override {
    std::vector<PipelineStatus> report;
    const auto has_prefix = [&](const std::string& topic) {
      return ParseStateTopicPrefix(topic) == url().path;
    };
    for (const KafkaStateStore& state_store : ReadPipelines(client_, has_prefix)) {
      const std::optional<PipelineState> state = state_store.ReadState();
      if (!state) continue;
      // A killed process is detected by its missing heartbeat.
      report.emplace_back(MakePipelineStatus(*state)).running =
          state_store.ReadOwner().running &&
          GetWallTime() - state->checkpoint.written_at < 2 * kHeartbeatInterval;
    }
    return report;
  }

  std::optional<PipelineState> LoadState() override {
    if (!producer_) state_store_.Load(client_, ReadConsistency::kBestEffort);
    return state_store_.ReadState();
  }

  std::optional<PipelineState> LockAndLoadState() override {
    if (producer_) return state_store_.ReadState();
    if (ownership_->previous_owner) {
      state_store_.Load(client_, ReadConsistency::kBestEffort);
      ThrowIfOtherOwner();
    }
    producer_.emplace(url(), state_store_.topic(), ownership_->timeout_count, client_.context());
    state_store_.Load(client_, ReadConsistency::kExclusive);
    if (ownership_->previous_owner) ThrowIfOtherOwner();
    ownership_->previous_owner = state_store_.ReadOwner().token;
    writer_.emplace(client_, *producer_, state_store_, database_);
    const std::string& topic = state_store_.topic();
    if (state_store_.exists() && GetTopicConfigs(client_, {topic})[topic].expires) {
      ThrowIfAnyError(
          {{.message = fmt::format("topic {} would lose the pipeline's state to retention", topic),
            .hint = "set its cleanup.policy to compact"}});
    }
    std::optional<PipelineState> state = state_store_.ReadState();
    if (!state) return state;
    CacheSavedState(*state);
    CommitWithOwner(/*running=*/true);
    return state;
  }

  void CommitUpdate(const StateUpdate& update) override {
    state_store_.Save(update);
    if (update.pipeline != nullptr) {
      for (const auto& [topic, filter] : std::exchange(audit_results_, {}))
        state_store_.SetAuditedFilter(topic, filter);
    }
    CommitWithOwner(/*running=*/true);
    if (update.pipeline == nullptr) return;
    if (!update.new_targets.empty() || !update.removed.empty()) owners_.reset();
    if (update.pipeline->checkpoint.change_count != change_count_) ownership_->timeout_count = 0;
    CacheSavedState(*update.pipeline);
  }

  void DeleteState() override {
    Abort();
    // Erases the keys first, in case the topic cannot be deleted.
    for (const std::string& key : state_store_.ListKeys("")) state_store_.Erase(key);
    state_store_.Commit(client_, producer_.value());
    try {
      DeleteTopic(client_, state_store_.topic());
    } catch (const Error& error) {
      client_.context().log->Warn(fmt::format(
          "the state was deleted, but its topic could not be: {}", error.diagnostics()[0].message));
    }
  }

 private:
  [[nodiscard]] const Url& url() const { return client_.url(); }

  // Not kFenced: the engine would mistake the new owner for its own lost connection and wait.
  void ThrowIfOtherOwner() const {
    const std::string owner = state_store_.ReadOwner().token;
    if (owner != ownership_->token && owner != ownership_->previous_owner)
      ThrowIfAnyError(MakeFencedError(pipeline_).diagnostics());
  }

  void CacheSavedState(const PipelineState& state) {
    change_count_ = state.checkpoint.change_count;
    database_ = ParseDatabaseName(state.definition.source, url().path);
  }

  void CommitWithOwner(bool running) {
    state_store_.SetOwner({ownership_->token, running});
    state_store_.Commit(client_, producer_.value());
    ownership_->previous_owner = ownership_->token;
  }

  const std::string pipeline_;
  const std::shared_ptr<OwnershipState> ownership_;
  const TargetInfo info_;
  Client client_;
  KafkaStateStore state_store_;
  KeyValueRejectStore rejects_{state_store_};
  KeyValueQueueStore queues_{state_store_, pipeline_};
  AuditResults audit_results_;  // Committed, so that a clean topic is read only once.
  std::string database_;
  std::optional<Producer> producer_;  // Set once the pipeline is locked.
  std::optional<EventWriter> writer_;
  std::optional<FencingMonitor> fencing_monitor_;
  int64_t change_count_ = 0;
  std::optional<std::map<std::string, std::string>> owners_;
};

}  // namespace

EndpointFactories MakeTargetEndpoint(const Url& url) {
  if (SanitizeTopicName(url.path) != url.path || url.path.size() > kMaxPrefixLength ||
      url.path.starts_with("_tailrace")) {
    throw Error(ErrorKind::kUsage,
                {.message = fmt::format("'{}' is not a valid topic prefix", url.path),
                 .hint = fmt::format("give up to {} letters, digits, dots, dashes and underscores, "
                                     "which do not start with _tailrace",
                                     kMaxPrefixLength)});
  }
  GetProducerLimits(url);
  return {.target = [url, ownership = std::make_shared<OwnershipState>()](
                        const StateStoreOptions& store, const Context& context) {
    return std::make_unique<KafkaTarget>(url, store.pipeline, ownership, context);
  }};
}

}  // namespace tailrace::kafka
