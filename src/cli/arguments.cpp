#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>

#include "app/environment.h"
#include "cli/subcommands.h"

namespace tailrace::cli {
namespace {

using app::Command;

void AddOption(CLI::App& parser, const app::Option& option, app::Request& request) {
  std::string flag = std::string("--") + option.name;
  if (*option.short_name != '\0') flag += std::string(",-") + option.short_name;
  if (option.arity == app::Arity::kFlag) {
    parser.add_flag_callback(flag, [&] { option.ApplyTo(request, ""); }, option.help);
    return;
  }
  const auto apply = [&](const CLI::results_t& values) {
    for (const std::string& value : values)
      option.ApplyTo(request, value.empty() && option.implicit_value != nullptr
                                  ? option.implicit_value
                                  : value);
    return true;
  };
  parser.add_option(flag, apply, option.help)
      ->option_text(option.value_name)
      ->type_size(option.implicit_value != nullptr ? 0 : 1, 1)
      ->multi_option_policy(option.arity == app::Arity::kRepeated
                                ? CLI::MultiOptionPolicy::TakeAll
                                : CLI::MultiOptionPolicy::TakeLast);
}

// Quotes only the name of an option or a command, since any other argument may be part of a
// password.
std::string DescribeUnexpectedArgument(const CLI::App& root) {
  const std::vector<std::string> arguments = root.remaining(/*recurse=*/true);
  if (root.get_subcommands().empty() && !arguments.empty() &&
      std::ranges::all_of(arguments[0], [](unsigned char c) { return std::isalpha(c) != 0; })) {
    return "unknown command " + arguments[0];
  }
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--"))
      return "unknown option " + argument.substr(0, argument.find('='));
  }
  return "unexpected argument";
}

const char* GetSourceHelp(Command command) {
  if (command == Command::kSlots) return "postgres://... or env:VARIABLE";
  return command == Command::kCopy || command == Command::kVerify
             ? "postgres://..., mysql://..., sqlserver://..., oracle://..., db2i://..., "
               "teradata://..., FILE.duckdb, FILE.sqlite, a lake or env:VARIABLE"
             : "postgres://..., mysql://..., a lake, a file of events, kafka://... or env:VARIABLE";
}

void AddSubcommand(CLI::App& root, const SubcommandHelp& subcommand, app::Request& request) {
  CLI::App& parser = *root.add_subcommand(ToString(subcommand.command), subcommand.summary);
  parser.footer(std::string("Examples:\n") + subcommand.examples);
  parser.callback([&] { request.command = subcommand.command; });
  const auto add_positional = [&](const char* name, auto& value, const char* help) {
    return parser.add_option(name, value, help)->option_text(" ");
  };
  if (HasSource(subcommand.command))
    add_positional("SOURCE", request.source, GetSourceHelp(subcommand.command))->required();
  if (HasTarget(subcommand.command)) {
    add_positional("TARGET", request.target,
                   "postgres://..., mysql://..., sqlserver://..., oracle://..., db2i://..., "
                   "teradata://..., FILE.duckdb, FILE.sqlite, a lake, a warehouse, "
                   "kafka://... or env:VARIABLE (./tailrace.duckdb)");
  }
  if (subcommand.command == Command::kRun)
    add_positional("FILE", request.argument, "The pipelines file, in YAML")->required();
  if (subcommand.command == Command::kCompletion)
    add_positional("SHELL", request.argument, "bash, zsh or fish")->required();
  for (const app::Option& option : app::GetAllOptions()) {
    if (option.SupportsCommand(subcommand.command)) AddOption(parser, option, request);
  }
}

}  // namespace

std::optional<app::Request> ParseArguments(int argc, const char* const* argv) {
  app::Request request;
  CLI::App root(
      "tailrace: database replication by change data capture (CDC), with exactly-once delivery.",
      "tailrace");
  root.set_version_flag("--version", std::string("tailrace ") + app::GetVersion());
  root.require_subcommand(0, 1);
  root.get_formatter()->column_width(34);
  root.get_formatter()->enable_footer_formatting(false);
  for (const SubcommandHelp& subcommand : kSubcommands) AddSubcommand(root, subcommand, request);
  root.footer(std::string("Examples:\n") + kSubcommands[0].examples);
  std::string message = "no command was given";
  try {
    root.parse(argc, argv);
    request.source = app::ResolveEndpoint(request.source);
    if (request.target) request.target = app::ResolveEndpoint(*request.target);
    if (!root.get_subcommands().empty()) return request;
  } catch (const CLI::Success& success) {
    root.exit(success);
    return std::nullopt;
  } catch (const CLI::ExtrasError&) {
    message = DescribeUnexpectedArgument(root);
  } catch (const CLI::ParseError& error) {
    message = error.what();
  }
  const auto subcommands = root.get_subcommands();
  app::ThrowUsageError(message, subcommands.empty()
                                    ? "specify sync, copy, verify, run, status, rejects, slots or "
                                      "drop; see `tailrace --help`"
                                    : "see `tailrace " + subcommands[0]->get_name() + " --help`");
}

}  // namespace tailrace::cli
