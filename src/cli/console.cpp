#include "cli/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "app/json_output.h"
#include "app/redaction.h"
#include "common/environment_variables.h"
#include "common/strings.h"

namespace tailrace::cli {

Console::Console()
    : is_terminal_(isatty(STDERR_FILENO) != 0 && GetEnvironmentVariable({"TERM"}) != "dumb") {}

void Console::Info(std::string_view message) {
  Log((is_terminal_ ? "" : app::FormatIsoTime(GetWallTime()) + " ") + std::string(message));
}

void Console::Warn(std::string_view message) { Info("warning: " + std::string(message)); }

void Console::Fail(const Diagnostic& diagnostic) {
  Log("error: " + diagnostic.ToString(), FormatCodeLine(diagnostic.code));
}

size_t Console::GetMaxLines() {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_row > 4 ? size.ws_row - 2 : 20;
}

void Console::Draw(std::vector<std::string> lines) {
  const std::scoped_lock lock(mutex_);
  if (lines != displayed_lines_) Repaint("", std::move(lines));
}

void Console::Log(const std::string& line, const std::string& trailer) {
  const std::scoped_lock lock(mutex_);
  Repaint(EscapeControlCharacters(app::Redact(line)) + "\n" + trailer, displayed_lines_);
}

void Console::Repaint(const std::string& above, std::vector<std::string> lines) {
  std::string out =
      displayed_lines_.empty() ? "" : fmt::format("\r\x1b[{}A\x1b[J", displayed_lines_.size());
  out += above;
  // Disables line wrapping, so that each line occupies one terminal row and can be erased.
  for (const std::string& line : lines) out += fmt::format("\x1b[?7l{}\x1b[?7h\n", line);
  displayed_lines_ = std::move(lines);
  std::fwrite(out.data(), 1, out.size(), stderr);
}

std::string EscapeControlCharacters(std::string_view text) {
  std::string printable;
  const unsigned char max_printable = IsUtf8(text) ? 0xFF : 0x7E;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    const auto byte = static_cast<unsigned char>(text[offset]);
    const bool is_printable = (byte >= ' ' && byte != 0x7F && byte <= max_printable) ||
                              text.substr(offset).starts_with("\n  fix: ");
    printable += is_printable ? std::string(1, text[offset]) : fmt::format("\\x{:02x}", byte);
  }
  return printable;
}

std::string FormatCodeLine(ErrorCode code) { return fmt::format("  code: {}\n", GetName(code)); }

}  // namespace tailrace::cli
