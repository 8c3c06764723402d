#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tailrace::mysql {

enum class Tls : uint8_t { kDisabled, kPreferred, kRequired, kVerifyCa, kVerifyIdentity };

// Connection parameters from the URL, with defaults from the option file.
struct Url {
  // Throws a usage Error that does not quote `text`, which may contain a password.
  explicit Url(std::string_view text);

  // Returns the URL without the password and parameters.
  [[nodiscard]] std::string ToDisplayString() const;

  std::string scheme;
  std::string user;
  std::optional<std::string> password;
  std::string host;
  uint16_t port = 0;
  std::string socket;  // If not empty, used instead of `host`.
  std::string database;
  Tls tls = Tls::kPreferred;
  std::string tls_ca;
  std::string tls_certificate;
  std::string tls_key;
};

}  // namespace tailrace::mysql
