#include "stores/digest.h"

#include <openssl/evp.h>

#include <algorithm>

namespace tailrace::stores {

Digest::Digest(const char* algorithm)
    : algorithm_(algorithm), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const std::unique_ptr<EVP_MD, void (*)(EVP_MD*)> type(EVP_MD_fetch(nullptr, algorithm, nullptr),
                                                        EVP_MD_free);
  CheckResult(context_ && type && EVP_DigestInit(context_.get(), type.get()) == 1);
}

void Digest::Add(std::string_view bytes) {
  CheckResult(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Digest::Finish() {
  std::string digest(EVP_MD_CTX_get_size(context_.get()), '\0');
  CheckResult(EVP_DigestFinal(context_.get(), reinterpret_cast<unsigned char*>(digest.data()),
                              nullptr) == 1);
  return digest;
}

void Digest::CheckResult(bool succeeded) const {
  if (!succeeded)
    ThrowIfAnyError({{.message = std::string("OpenSSL cannot compute ") + algorithm_}});
}

std::string ComputeDigest(const char* algorithm, const FileHandle& file) {
  constexpr uint64_t kChunkBytes = 256 << 10;
  Digest digest(algorithm);
  std::string bytes;
  for (uint64_t offset = 0, size = file.size(); offset < size; offset += kChunkBytes) {
    bytes.clear();
    file.Read(offset, std::min(kChunkBytes, size - offset), bytes);
    digest.Add(bytes);
  }
  return digest.Finish();
}

}  // namespace tailrace::stores
