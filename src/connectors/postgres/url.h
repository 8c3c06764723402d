#pragma once

#include <string>

namespace tailrace::postgres {

// A libpq connection URI that libpq has accepted.
class Url {
 public:
  // Throws a usage Error that does not quote `text`, which may contain a password.
  explicit Url(std::string text);

  // For libpq only.
  [[nodiscard]] const std::string& secret_text() const { return text_; }
  // Without the password and the parameters.
  [[nodiscard]] const std::string& display() const { return display_; }
  // Whether every host in the URL is this machine.
  [[nodiscard]] bool local() const { return local_; }

 private:
  std::string text_;
  std::string display_;
  bool local_ = true;
};

}  // namespace tailrace::postgres
