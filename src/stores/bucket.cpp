#include "stores/bucket.h"

#include <absl/strings/escaping.h>

#include "stores/digest.h"

namespace tailrace::stores {

ObjectStoreError::ObjectStoreError(ErrorCause cause, std::string_view text)
    : std::runtime_error(std::string(text.substr(0, text.find_first_of("\r\n")))), cause(cause) {}

ObjectStoreError::ObjectStoreError(ErrorCause cause, int status, const std::string& code,
                                   const std::string& message)
    : ObjectStoreError(cause, "HTTP " + std::to_string(status) + (code.empty() ? "" : " " + code) +
                                  (message.empty() ? "" : ": " + message)) {}

ErrorCause ObjectStoreError::ClassifyHttpStatus(int status) {
  if (status == 401 || status == 403) return ErrorCause::kDenied;
  if (status == 412) return ErrorCause::kPreconditionFailed;
  if (status == 408 || status == 429 || (status >= 500 && status != 501))
    return ErrorCause::kTransient;
  return ErrorCause::kOther;
}

std::pair<FileHandle, Bucket::ObjectMetadata> Bucket::Fetch(const std::string& key) {
  FileHandle file = FileHandle::CreateTemporary();
  ObjectMetadata metadata = Read(key, file);
  // Google's SDK drops the headers of an empty object. Such objects are never used for
  // compare-and-swap.
  if (metadata.version.empty() && file.size() > 0)
    throw ObjectStoreError(ErrorCause::kOther, "the response has no version");
  if (!metadata.md5.empty() && metadata.md5 != ComputeMd5(file))
    throw ObjectStoreError(ErrorCause::kTransient,
                           "the downloaded data does not match its checksum");
  return {std::move(file), std::move(metadata)};
}

void Bucket::Copy(const std::string& from, const std::string& to) {
  const auto [file, metadata] = Fetch(from);
  Write(to, file, metadata.md5.empty() ? ComputeMd5(file) : metadata.md5, std::nullopt);
}

std::string ComputeMd5(const FileHandle& file) {
  return absl::Base64Escape(ComputeDigest("MD5", file));
}

}  // namespace tailrace::stores
