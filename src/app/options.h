#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "app/option_values.h"
#include "copy/options.h"
#include "formats/decoder.h"
#include "model/plan/file_options.h"
#include "model/plan/transfer_options.h"
#include "verify/verify.h"

namespace tailrace::app {

enum class Command : uint8_t {
  kSync,
  kCopy,
  kVerify,
  kStatus,
  kRejects,
  kSlots,
  kDrop,
  kRun,
  kCompletion
};

const char* ToString(Command command);

// Whether `command` has a SOURCE argument, and a TARGET argument.
inline bool HasSource(Command command) {
  return command != Command::kStatus && command != Command::kRejects && command < Command::kRun;
}
inline bool HasTarget(Command command) {
  return command != Command::kSlots && command < Command::kRun;
}

struct ListenOptions {
  std::optional<ListenAddress> address;
  std::optional<std::string> token_file;
};

// A parsed command with all of its options.
struct Request {
  Command command = Command::kSync;
  std::string source;
  std::optional<std::string> target;
  SyncOptions sync;  // Includes the options shared with `copy` and `verify`.
  CopyOptions copy;
  VerifyOptions verify;
  FileOptions files;
  std::optional<formats::Format> feed;
  std::string lake_option;  // The name of a lake-only option that was given, if any.
  bool has_name = false;    // --name was given.
  std::optional<std::string> staging_schema;
  std::optional<std::string> slot_to_drop;
  ListenOptions listen;
  std::string argument;  // The file of `run`, or the shell of `completion`.
  bool dry_run = false;
  bool verbose = false;
  bool has_isolation = false;  // --isolation was given.
  bool retry = false;
  bool force = false;
  bool json = false;
};

enum class Arity : uint8_t { kFlag, kOnce, kRepeated };

// One entry of the option table, from which the flags, the help, the completions and the keys of a
// pipelines file are generated.
struct Option {
  const char* name;
  Arity arity;
  const char* value_name;  // The placeholder shown in the help.
  const char* help;
  std::vector<Command> commands;
  // Throws std::invalid_argument that describes the expected value.
  void (*apply)(Request& request, const std::string& value);
  const char* short_name = "";  // Empty if there is no short form.
  // Used if the option is given without a value. Null if a value is required.
  const char* implicit_value = nullptr;

  [[nodiscard]] bool SupportsCommand(Command command) const {
    return std::ranges::contains(commands, command);
  }
  // Whether the option accepts TABLE=VALUE.
  [[nodiscard]] bool per_table() const { return std::string_view(value_name).contains("TABLE="); }
  // Returns the allowed values, or an empty list if the value is not an enumeration.
  [[nodiscard]] std::vector<std::string> ListChoices() const;
  // Throws a usage Error that names the option.
  void ApplyTo(Request& request, const std::string& text) const;
};

std::span<const Option> GetAllOptions();

[[noreturn]] void ThrowUsageError(std::string message, std::string hint);

}  // namespace tailrace::app
