#include "connectors/lake/client.h"

#include <atomic>

#include "common/concurrency/task_group.h"
#include "connectors/lake/paths.h"

namespace tailrace::lake {

const std::shared_ptr<const LakeMetadata>& LakeClient::ReloadMetadata() {
  const stores::Object object = store_->Get(kMetadataPath).value_or(stores::Object());
  if (object.version == version_) return metadata_;
  metadata_ = std::make_shared<const LakeMetadata>(
      object.version.empty() ? LakeMetadata()
                             : ParseMetadata(object.bytes, GetDisplayPath(kMetadataPath)));
  version_ = object.version;
  return metadata_;
}

bool LakeClient::CompareAndSwapMetadata(LakeMetadata next) {
  const std::optional<std::string> version =
      store_->CompareAndSwap(kMetadataPath, SerializeMetadata(next), version_);
  if (!version) return false;
  metadata_ = std::make_shared<const LakeMetadata>(std::move(next));
  version_ = *version;
  return true;
}

void RunInParallel(size_t count, const std::function<void(size_t)>& job) {
  constexpr size_t kMaxConcurrency = 8;
  std::atomic<size_t> next = 0;
  const auto work = [&](const std::stop_token& stop_token) {
    for (size_t index = 0; !stop_token.stop_requested() && (index = next++) < count;) job(index);
  };
  TaskGroup tasks;
  for (size_t worker = 1; worker < std::min(count, kMaxConcurrency); ++worker) tasks.Start(work);
  tasks.Finish(work);
}

}  // namespace tailrace::lake
