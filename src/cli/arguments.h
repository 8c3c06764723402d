#pragma once

#include <optional>

#include "app/options.h"

namespace tailrace::cli {

// Returns nullopt after printing the help or the version. Throws a usage Error for invalid
// arguments.
std::optional<app::Request> ParseArguments(int argc, const char* const* argv);

// Returns the completion script for bash, zsh or fish. Throws a usage Error for any other `shell`.
std::string GenerateCompletionScript(const std::string& shell);

}  // namespace tailrace::cli
