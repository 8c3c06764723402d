#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "common/context.h"
#include "common/error.h"

namespace tailrace::cli {

// Writes log lines to standard error and, on a terminal, a progress display below them. Log lines
// are redacted.
class Console final : public Logger {
 public:
  Console();

  void Info(std::string_view message) override;
  void Warn(std::string_view message) override;
  void Fail(const Diagnostic& diagnostic);

  [[nodiscard]] bool is_terminal() const { return is_terminal_; }
  // Returns the maximum number of lines in the progress display.
  [[nodiscard]] static size_t GetMaxLines();
  // Replaces the progress display with `lines`.
  void Draw(std::vector<std::string> lines);

 private:
  // `trailer` is written after `line`, and is neither redacted nor escaped.
  void Log(const std::string& line, const std::string& trailer = "");
  void Repaint(const std::string& above, std::vector<std::string> lines);

  const bool is_terminal_;
  std::mutex mutex_;  // Guards displayed_lines_ and the terminal.
  std::vector<std::string> displayed_lines_;
};

// Returns `text` with hex escapes for control characters, which users' names and values may
// contain.
std::string EscapeControlCharacters(std::string_view text);

// Returns the last line of a printed error, with its newline.
std::string FormatCodeLine(ErrorCode code);

}  // namespace tailrace::cli
