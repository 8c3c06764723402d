#include "support/assertions.h"

namespace tailrace::test {

testing::AssertionResult ContainsAll(std::string_view text, Substrings substrings) {
  for (const std::string_view substring : substrings) {
    if (!text.contains(substring)) {
      return testing::AssertionFailure() << "'" << substring << "' is not in: " << text;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult ThrowsError(ErrorKind kind, Substrings substrings,
                                     const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind) return ContainsAll(error.what(), substrings);
    return testing::AssertionFailure()
           << "threw an Error of kind " << static_cast<int>(error.kind()) << ", not "
           << static_cast<int>(kind) << ": " << error.what();
  }
  return testing::AssertionFailure() << "no exception was thrown";
}

std::string FormatDiagnostics(const Diagnostics& diagnostics) {
  std::string text;
  for (const Diagnostic& diagnostic : diagnostics) text += diagnostic.ToString() + "\n";
  return text;
}

void RecordingLogger::Warn(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  (warnings_ += message) += '\n';
}

void RecordingLogger::Info(std::string_view message) {
  const std::scoped_lock lock(mutex_);
  (infos_ += message) += '\n';
}

std::string RecordingLogger::infos() const {
  const std::scoped_lock lock(mutex_);
  return infos_;
}

std::string RecordingLogger::warnings() const {
  const std::scoped_lock lock(mutex_);
  return warnings_;
}

}  // namespace tailrace::test
