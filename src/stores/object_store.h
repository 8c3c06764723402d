#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/file_handle.h"

namespace tailrace::stores {

// The largest object that every store accepts in one upload or copy request.
inline constexpr uint64_t kMaxObjectBytes = uint64_t{4} << 30;

struct Object {
  std::string bytes;
  std::string version;  // Empty only if `bytes` is empty.
};

// The objects under one root, with names such as "raw/a/b.parquet". Writes are atomic, and durable
// once the call returns. Thread-safe.
//
// A request that fails transiently is retried a few times, since the work that produced it may have
// taken hours. After that it throws a transient Error, and its outcome is unknown.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // Reads a small object. Returns nullopt if it does not exist.
  virtual std::optional<Object> Get(const std::string& name) = 0;
  // Writes the object if its version is `version`, or if `version` is empty and the object does not
  // exist. Returns the new version; or nullopt if the precondition failed, possibly because an
  // earlier attempt of this request succeeded.
  virtual std::optional<std::string> CompareAndSwap(const std::string& name, std::string_view bytes,
                                                    const std::string& version) = 0;

  // Writes an object of any size in bounded memory: write to the file from CreateUploadFile(), then
  // pass it to Upload(). In a local store the file is visible immediately, so nothing may read
  // `name` until then.
  virtual FileHandle CreateUploadFile(const std::string& /*name*/) {
    return FileHandle::CreateTemporary();
  }
  virtual void Upload(const std::string& name, const FileHandle& file) = 0;
  // Returns nullopt if the object does not exist.
  virtual std::optional<FileHandle> Download(const std::string& name) = 0;

  // Removes `from` only once `to` exists. Returns false if `from` does not exist, perhaps because
  // it was already moved. Two processes may make the same move concurrently.
  virtual bool Move(const std::string& from, const std::string& to) = 0;
  // Succeeds if the object does not exist.
  virtual void Remove(const std::string& name) = 0;
  // Returns up to `max_count` object names, at any depth, under a `prefix` such as "raw/a/".
  virtual std::vector<std::string> List(const std::string& name_prefix, size_t max_count) = 0;
};

}  // namespace tailrace::stores
