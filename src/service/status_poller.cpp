#include "service/status_poller.h"

#include <algorithm>

#include "app/endpoints.h"

namespace tailrace::service {
namespace {

constexpr std::chrono::seconds kPollInterval(10);
constexpr size_t kMaxListedRejects = 100;

class StatusPoller {
 public:
  StatusPoller(Monitor& monitor, const std::stop_source& stop)
      : monitor_(monitor), request_(monitor.config().request), context_{&null_logger_, stop} {
    context_.allowed_risks->Add(request_.sync.allowed_risks);
  }

  void Poll() {
    MonitorSnapshot snapshot = monitor_.GetSnapshot();
    const bool is_sync = monitor_.config().is_sync();
    if (is_sync && !has_loaded_status_ && snapshot.status.id.empty() && !snapshot.running_since)
      RunIfDue(next_status_poll_, [&] { LoadStoredStatus(); });
    if (app::RetainsWal(request_.source) && !snapshot.status.id.empty())
      RunIfDue(next_retention_poll_, [&] { UpdateRetainedBytes(snapshot.status.id); });
    // Lists the rejects only when they may have changed, since each query keeps a warehouse from
    // suspending.
    const RejectsVersion version =
        is_sync
            ? RejectsVersion{snapshot.status.checkpoint.reject_count,
                             snapshot.status.CountRejected()}
            : RejectsVersion{
                  snapshot.run_counts[RunStatus::kIncomplete],
                  snapshot.incomplete_summary.empty() ? snapshot.run_counts[RunStatus::kDone] : 0};
    if (request_.command != app::Command::kVerify && version != listed_version_) {
      RunIfDue(next_rejects_poll_, [&] {
        UpdateRejects(version);
        listed_version_ = version;
      });
    }
  }

 private:
  // `first` is 0 while there can be no rejects.
  using RejectsVersion = std::pair<int64_t, int64_t>;

  static void RunIfDue(Clock::time_point& next_time, const std::function<void()>& query) {
    if (Clock::now() < next_time) return;
    try {
      query();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): retried at the next poll.
    }
    next_time = Clock::now() + kPollInterval;
  }

  void LoadStoredStatus() {
    const std::vector<PipelineStatus> stored =
        app::MakeConnectorFactory(request_).target(context_)->state().ListPipelines();
    has_loaded_status_ = true;
    const auto found = std::ranges::find(stored, request_.sync.name, &PipelineStatus::name);
    if (found == stored.end()) return;
    monitor_.shared_status().Update([&](PipelineStatus& status) {
      if (!status.id.empty()) return;
      status = *found;
      status.running = false;
    });
  }

  void UpdateRetainedBytes(const std::string& id) {
    try {
      const auto source = app::MakeConnectorFactory(request_).source(context_);
      monitor_.SetRetainedBytes(source->OpenLog({.id = id})->GetRetainedBytes());
    } catch (const Error&) {
      monitor_.SetRetainedBytes(std::nullopt);
    }
  }

  void UpdateRejects(const RejectsVersion& version) {
    if (version.first == 0) return monitor_.SetRejects({});
    const auto target = app::MakeConnectorFactory(request_).target(context_);
    monitor_.SetRejects(target->state().Read() ? target->rejects().List(kMaxListedRejects)
                                               : std::vector<Reject>());
  }

  Monitor& monitor_;
  const app::Request& request_;
  NullLogger null_logger_;
  const Context context_;
  bool has_loaded_status_ = false;
  RejectsVersion listed_version_;
  Clock::time_point next_status_poll_;
  Clock::time_point next_retention_poll_;
  Clock::time_point next_rejects_poll_;
};

}  // namespace

void RunStatusPoller(Monitor& monitor, const std::stop_source& stop) {
  StatusPoller poller(monitor, stop);
  while (SleepUnlessStopped(stop.get_token(), Duration(1000))) poller.Poll();
}

}  // namespace tailrace::service
