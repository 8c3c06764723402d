#pragma once

#include <cstdint>

#include "app/options.h"
#include "cli/console.h"
#include "service/monitor.h"

namespace tailrace::cli {

enum class ExitCode : uint8_t { kSuccess = 0, kFailed = 1, kUsage = 2, kIncomplete = 3 };

ExitCode ToExitCode(service::RunStatus result);

// Runs `request` and prints its result on standard output. Throws an Error on failure.
ExitCode RunCommand(const app::Request& request, const Context& context, Console& console);
// Implements `tailrace run`, with the contract of RunCommand().
ExitCode RunPipelinesFile(const app::Request& request, const Context& context);

void Print(const std::string& text);

}  // namespace tailrace::cli
