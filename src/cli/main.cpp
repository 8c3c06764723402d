#include <algorithm>
#include <span>

#include "app/environment.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/process.h"
#include "cli/reports.h"

namespace tailrace::cli {
namespace {

ExitCode ReportError(const Error& error, std::span<char*> arguments, Console& console) {
  for (const Diagnostic& problem : error.diagnostics()) console.Fail(problem);
  // Searches the raw arguments for --json, since `error` may be a failure to parse them.
  if (std::ranges::contains(arguments, std::string_view("--json")))
    Print(FormatErrorsAsJson(error.diagnostics()));
  return error.kind() == ErrorKind::kUsage ? ExitCode::kUsage : ExitCode::kFailed;
}

ExitCode Main(std::span<char*> arguments) {
  app::PrepareLibraries();
  Console console;
  const Context context{.log = &console, .failpoint = MakeFailpointHandler()};
  StopOnSignals(context.stop);
  RaiseOpenFileLimit();
  try {
    const auto request = ParseArguments(static_cast<int>(arguments.size()), arguments.data());
    return request ? RunCommand(*request, context, console) : ExitCode::kSuccess;
  } catch (const Error& error) {
    return ReportError(error, arguments, console);
  } catch (const std::exception& error) {
    return ReportError(Error(ErrorKind::kFatal, {.message = error.what()}), arguments, console);
  }
}

}  // namespace
}  // namespace tailrace::cli

int main(int argc, char** argv) {
  return static_cast<int>(tailrace::cli::Main({argv, static_cast<size_t>(argc)}));
}
