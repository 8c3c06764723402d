#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

#include "common/file_handle.h"

namespace tailrace::stores {

// An incremental cryptographic hash. Failures throw fatal Errors.
class Digest {
 public:
  // `algorithm` is OpenSSL's name for it, such as "SHA-256".
  explicit Digest(const char* algorithm);

  void Add(std::string_view bytes);
  // Returns the digest as raw bytes.
  std::string Finish();

 private:
  void CheckResult(bool succeeded) const;

  const char* algorithm_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

// Returns the digest of all of `file` as raw bytes.
std::string ComputeDigest(const char* algorithm, const FileHandle& file);

}  // namespace tailrace::stores
