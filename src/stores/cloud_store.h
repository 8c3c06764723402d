#pragma once

#include <memory>

#include "common/context.h"
#include "stores/bucket.h"
#include "stores/object_store.h"

namespace tailrace::stores {

// Wraps `bucket` with the logic that all providers share: the key prefix, retries, stop requests,
// errors that name the object, and a check that conditional writes work.
std::unique_ptr<ObjectStore> OpenCloudStore(std::shared_ptr<Bucket> bucket,
                                            const BucketConfig& config, const Context& context);

}  // namespace tailrace::stores
