#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/context.h"
#include "connectors/lake/metadata.h"
#include "stores/location.h"

namespace tailrace::lake {

// One connection to a lake: the object store and the cached metadata.
class LakeClient {
 public:
  LakeClient(stores::Location location, const Context& context)
      : location_(std::move(location)), store_(location_.open(context)) {}

  [[nodiscard]] const stores::Location& location() const { return location_; }
  [[nodiscard]] stores::ObjectStore& store() const { return *store_; }
  // Returns the full path of object `name`, for messages.
  [[nodiscard]] std::string GetDisplayPath(const std::string& name) const {
    return location_.display + name;
  }

  [[nodiscard]] const std::shared_ptr<const LakeMetadata>& metadata() const { return metadata_; }
  const std::shared_ptr<const LakeMetadata>& ReloadMetadata();
  // Returns false if the stored metadata differs from the cached version. The cause may be this
  // call's own write.
  bool CompareAndSwapMetadata(LakeMetadata next);

 private:
  const stores::Location location_;
  const std::unique_ptr<stores::ObjectStore> store_;
  std::shared_ptr<const LakeMetadata> metadata_ = std::make_shared<const LakeMetadata>();
  std::string version_;
};

// Calls `job` for each index below `count` on several threads, because jobs mostly wait for I/O.
void RunInParallel(size_t count, const std::function<void(size_t)>& job);

}  // namespace tailrace::lake
