#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <mutex>
#include <string>
#include <string_view>

#include "common/context.h"
#include "common/error.h"

namespace tailrace::test {

using Substrings = std::initializer_list<std::string_view>;

testing::AssertionResult ContainsAll(std::string_view text, Substrings substrings);

// Succeeds if `action` throws an Error of `kind` whose message contains all `substrings`.
testing::AssertionResult ThrowsError(ErrorKind kind, Substrings substrings,
                                     const std::function<void()>& action);

std::string FormatDiagnostics(const Diagnostics& diagnostics);

class RecordingLogger final : public Logger {
 public:
  void Info(std::string_view message) override;
  void Warn(std::string_view message) override;

  [[nodiscard]] std::string warnings() const;
  [[nodiscard]] std::string infos() const;

 private:
  mutable std::mutex mutex_;
  std::string warnings_;
  std::string infos_;
};

}  // namespace tailrace::test
