#include "stores/cloud_store.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "common/retry_policy.h"
#include "common/strings.h"

namespace tailrace::stores {
namespace {

constexpr Duration kStopGracePeriod(250);

// Not every SDK can be interrupted, so `work` runs in a thread that is detached on a stop request.
// `work` must own everything that it uses.
void RunUntilStopped(std::function<void()> work, const Context& context) {
  std::packaged_task<void()> task(std::move(work));
  std::future<void> result = task.get_future();
  std::jthread thread(std::move(task));
  for (bool stopped = false; result.wait_for(kStopGracePeriod) != std::future_status::ready;) {
    if (std::exchange(stopped, context.stop.stop_requested())) {
      thread.detach();
      // Skips library teardown at exit, since the detached thread may still be running.
      on_exit(
          [](int status, void*) {
            std::fflush(nullptr);
            std::_Exit(status);
          },
          nullptr);
      throw MakeInterruptedError();
    }
  }
  result.get();
}

class CloudStore final : public ObjectStore {
 public:
  CloudStore(std::shared_ptr<Bucket> bucket, BucketConfig config, Context context)
      : bucket_(std::move(bucket)), config_(std::move(config)), context_(std::move(context)) {}

  std::optional<Object> Get(const std::string& name) override {
    const auto fetched = Fetch(name);
    if (!fetched) return std::nullopt;
    Object object{.version = fetched->second.version};
    fetched->first.Read(0, fetched->first.size(), object.bytes);
    return object;
  }

  std::optional<std::string> CompareAndSwap(const std::string& name, std::string_view bytes,
                                            const std::string& version) override {
    return preconditions_verified_ ? PutIfVersion(name, bytes, version)
                                   : VerifyPreconditionsAndSwap(name, bytes, version);
  }

  void Upload(const std::string& name, const FileHandle& file) override {
    Put(name, FileHandle(file.proc_path(), O_RDONLY), std::nullopt);
  }

  std::optional<FileHandle> Download(const std::string& name) override {
    auto fetched = Fetch(name);
    if (!fetched) return std::nullopt;
    return std::move(fetched->first);
  }

  bool Move(const std::string& from, const std::string& to) override {
    const auto copy = [from = MakeKey(from), to = MakeKey(to)](Bucket& bucket) {
      bucket.Copy(from, to);
    };
    if (!RunWithRetries("move", from, {ErrorCause::kNoObject}, copy)) return false;
    Remove(from);
    return true;
  }

  void Remove(const std::string& name) override {
    RunWithRetries("remove", name, {ErrorCause::kNoObject},
                   [key = MakeKey(name)](Bucket& bucket) { bucket.Remove(key); });
  }

  std::vector<std::string> List(const std::string& name_prefix, size_t max_count) override {
    std::vector<std::string> names;
    const auto page = std::make_shared<Bucket::Page>();
    while (names.size() < max_count) {
      // At least 100 per page; otherwise each directory placeholder could cost a request.
      const auto size = static_cast<int>(std::clamp<size_t>(max_count - names.size(), 100, 1000));
      RunWithRetries("list", name_prefix, {},
                     [page, size, prefix = MakeKey(name_prefix)](Bucket& bucket) {
                       *page = bucket.List(prefix, page->next, size);
                     });
      for (const std::string& key : page->keys) {
        // Web consoles and Hadoop represent a directory as an object whose key ends in a slash.
        if (!key.ends_with('/') && names.size() < max_count)
          names.push_back(key.substr(config_.prefix.size()));
      }
      if (page->next.empty()) break;
    }
    return names;
  }

 private:
  using Fetched = std::optional<std::pair<FileHandle, Bucket::ObjectMetadata>>;

  [[nodiscard]] std::string MakeKey(const std::string& name) const { return config_.prefix + name; }

  Fetched Fetch(const std::string& name) {
    const auto fetched = std::make_shared<Fetched>();
    RunWithRetries(
        "read", name, {ErrorCause::kNoObject},
        [fetched, key = MakeKey(name)](Bucket& bucket) { *fetched = bucket.Fetch(key); });
    return std::move(*fetched);
  }

  // Tests the store with two conditional writes that it must reject. Both rewrite the object's
  // current content, so they are harmless if accepted, and a crash leaves no test object behind.
  std::optional<std::string> VerifyPreconditionsAndSwap(const std::string& name,
                                                        std::string_view bytes,
                                                        const std::string& version) {
    const std::optional<Object> present = Get(name);
    if (present.value_or(Object()).version != version) return std::nullopt;
    std::optional<std::string> created;
    if (!present) {
      created = PutIfVersion(name, bytes, version);
      if (!created) return std::nullopt;
    }
    const std::string_view current_bytes = present ? present->bytes : bytes;
    if (PutIfVersion(name, current_bytes, bucket_->stale_version()) ||
        PutIfVersion(name, current_bytes, "")) {
      if (created) Remove(name);
      throw Error(
          ErrorKind::kFatal,
          {.message = fmt::format("the store of {} ignores the conditions of writes, so two "
                                  "processes could overwrite each other's work",
                                  config_.display),
           .hint = "upgrade it, or use one that has conditional writes"});
    }
    preconditions_verified_ = true;
    return created ? created : PutIfVersion(name, bytes, version);
  }

  std::optional<std::string> PutIfVersion(const std::string& name, std::string_view bytes,
                                          const std::string& version) {
    FileHandle file = FileHandle::CreateTemporary();
    file.Write(bytes);
    return Put(name, std::move(file), version);
  }

  std::optional<std::string> Put(const std::string& name, FileHandle content,
                                 const std::optional<std::string>& version) {
    if (content.size() > kMaxObjectBytes) {
      throw Error(ErrorKind::kFatal,
                  {.message = fmt::format("cannot write {}{}: it is larger than {}",
                                          config_.display, name, FormatByteSize(kMaxObjectBytes))});
    }
    const auto file = std::make_shared<FileHandle>(std::move(content));
    const auto written = std::make_shared<std::string>();
    const auto write = [file, written, version, key = MakeKey(name)](Bucket& bucket) {
      *written = bucket.Write(key, *file, ComputeMd5(*file), version);
      if (written->empty())
        throw ObjectStoreError(ErrorCause::kOther, "the response has no version");
    };
    const bool done =
        version ? RunWithRetries("write", name,
                                 {ErrorCause::kNoObject, ErrorCause::kPreconditionFailed}, write)
                : RunWithRetries("write", name, {}, write);
    return done ? std::optional(*written) : std::nullopt;
  }

  // Retries `request` on transient errors. Returns false if it fails with an `expected` cause.
  bool RunWithRetries(const char* verb, const std::string& name,
                      std::initializer_list<ErrorCause> expected,
                      const std::function<void(Bucket&)>& request) {
    SlowWaitTimer wait_timer;
    const RetryPolicy policy{.initial_delay = Duration(50),
                             .max_delay = Duration(10'000),
                             .max_attempts = config_.max_attempts,
                             .has_jitter = true};
    for (int attempts = 1;; ++attempts) {
      try {
        RunUntilStopped([request, bucket = bucket_] { request(*bucket); }, context_);
        has_authenticated_ = true;
        return true;
      } catch (const ObjectStoreError& store_error) {
        if (std::ranges::contains(expected, store_error.cause)) {
          has_authenticated_ = true;
          return false;
        }
        const Error error = MakeError(verb, name, store_error);
        if (error.kind() != ErrorKind::kTransient || !policy.AllowsRetry(attempts))
          throw Error(error);
        if (wait_timer.ShouldLog())
          context_.log->Warn(error.diagnostics()[0].message + "; retrying");
      }
      context_.Sleep(policy.GetDelay(attempts));
    }
  }

  Error MakeError(const char* verb, const std::string& name,
                  const ObjectStoreError& store_error) const {
    Diagnostic diagnostic{.message = fmt::format("cannot {} {}{}: {}", verb, config_.display, name,
                                                 store_error.what())};
    switch (store_error.cause) {
      case ErrorCause::kTransient:
      // When unexpected, these two causes come from a race with another process.
      case ErrorCause::kPreconditionFailed:
      case ErrorCause::kNoObject:
        return {ErrorKind::kTransient, diagnostic};
      case ErrorCause::kNoCredentials:
        // Credentials that have worked before are probably only temporarily unavailable.
        if (has_authenticated_) return {ErrorKind::kTransient, diagnostic};
        [[fallthrough]];
      case ErrorCause::kDenied:
        diagnostic.hint = bucket_->access_hint();
        diagnostic.code = store_error.cause == ErrorCause::kDenied ? ErrorCode::kMissingPrivilege
                                                                   : ErrorCode::kAuthentication;
        break;
      case ErrorCause::kNoBucket:
        diagnostic.hint = fmt::format("create {}, or correct its name in the URL", config_.bucket);
        diagnostic.code = ErrorCode::kCannotConnect;
        break;
      case ErrorCause::kOther:
        diagnostic.hint =
            "check the URL and the endpoint, and that the store has conditional writes";
    }
    return {ErrorKind::kFatal, diagnostic};
  }

  const std::shared_ptr<Bucket> bucket_;
  const BucketConfig config_;
  const Context context_;
  std::atomic<bool> has_authenticated_ = false;
  std::atomic<bool> preconditions_verified_ = false;
};

}  // namespace

std::unique_ptr<ObjectStore> OpenCloudStore(std::shared_ptr<Bucket> bucket,
                                            const BucketConfig& config, const Context& context) {
  return std::make_unique<CloudStore>(std::move(bucket), config, context);
}

}  // namespace tailrace::stores
