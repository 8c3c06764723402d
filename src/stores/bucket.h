#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/file_handle.h"
#include "io/http_client.h"

namespace tailrace::stores {

// The settings parsed from a cloud store's URL.
struct BucketConfig {
  std::string display;
  std::string bucket;  // Or container.
  std::string host;    // Azure only: the account's host.
  std::string prefix;  // Empty, or ends in a slash.
  // Empty for the provider's default; otherwise validated by ValidateEndpoint().
  std::string endpoint;
  std::string region;
  int max_attempts = 10;
  std::chrono::seconds timeout{60};  // Idle timeout.
};

enum class ErrorCause : uint8_t {
  kNoObject,
  kNoBucket,
  kPreconditionFailed,
  kNoCredentials,
  kDenied,
  kTransient,
  kOther,
};

// A failed request, with the message of the server or SDK.
struct ObjectStoreError : std::runtime_error {
  // Keeps the first line of `text`.
  ObjectStoreError(ErrorCause cause, std::string_view text);
  ObjectStoreError(ErrorCause cause, int status, const std::string& code,
                   const std::string& message);
  static ErrorCause ClassifyHttpStatus(int status);

  ErrorCause cause;
};

// A thin wrapper over a provider's SDK. Each call makes one attempt, subject to the idle timeout,
// and throws ObjectStoreError on failure. Thread-safe.
class Bucket {
 public:
  struct ObjectMetadata {
    std::string version;
    std::string md5;  // Base64. Empty if there is no checksum left to verify.
  };

  struct Page {
    std::vector<std::string> keys;
    std::string next;  // Empty for the last page.
  };

  virtual ~Bucket() = default;

  // Downloads `key` into `file`, which must be empty.
  virtual ObjectMetadata Read(const std::string& key, const FileHandle& file) = 0;
  // Returns the new version. `version` is the precondition, as for ObjectStore::CompareAndSwap();
  // nullopt writes unconditionally.
  virtual std::string Write(const std::string& key, const FileHandle& file, const std::string& md5,
                            const std::optional<std::string>& version) = 0;
  // `to` appears atomically. The default implementation downloads and uploads the object.
  virtual void Copy(const std::string& from, const std::string& to);
  virtual void Remove(const std::string& key) = 0;
  // `start` is empty, or the previous page's `next`. `size` is a hint.
  virtual Page List(const std::string& prefix, const std::string& start, int size) = 0;

  // A well-formed version that matches no object.
  [[nodiscard]] virtual const char* stale_version() const = 0;
  [[nodiscard]] virtual const char* access_hint() const = 0;

  // Downloads `key` into a temporary file, and verifies its checksum.
  std::pair<FileHandle, ObjectMetadata> Fetch(const std::string& key);
};

// These functions make no request. They throw a usage Error if the environment's settings are
// malformed.
std::shared_ptr<Bucket> OpenS3(const BucketConfig& config);
std::shared_ptr<Bucket> OpenGcs(const BucketConfig& config);
std::shared_ptr<Bucket> OpenAzure(const BucketConfig& config);

// Returns the digest in Base64.
std::string ComputeMd5(const FileHandle& file);

}  // namespace tailrace::stores
