#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <ranges>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "common/strings.h"

namespace tailrace::cli {
namespace {

using app::Option;

bool TakesValue(const Option& option) { return option.arity != app::Arity::kFlag; }
bool TakesFile(const Option& option) { return option.value_name == std::string_view("FILE"); }

auto ListOptions(app::Command command) {
  return std::views::filter(app::GetAllOptions(), [command](const Option& option) {
    return option.SupportsCommand(command);
  });
}

std::string GenerateBashScript() {
  std::string subcommands;
  std::string flags;
  std::string values;
  for (const SubcommandHelp& subcommand : kSubcommands) {
    subcommands += fmt::format(" {}", ToString(subcommand.command));
    flags += fmt::format("      {}) words='--help", ToString(subcommand.command));
    for (const Option& option : ListOptions(subcommand.command))
      flags += fmt::format(" --{}", option.name);
    flags += "' ;;\n";
  }
  for (const Option& option : app::GetAllOptions()) {
    if (const std::vector<std::string> choices = option.ListChoices(); !choices.empty())
      values += fmt::format("      --{}) words='{}' ;;\n", option.name, Join(choices, " "));
  }
  return fmt::format(R"(_tailrace() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  if ((COMP_CWORD == 1)); then
    words='--help --version{}'
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  else
    case ${{COMP_WORDS[COMP_CWORD - 1]}} in
      completion) words='bash zsh fish' ;;
{}    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _tailrace tailrace
)",
                     subcommands, flags, values);
}

std::string FormatZshSpec(const Option& option) {
  const std::vector<std::string> choices = option.ListChoices();
  std::string action = TakesFile(option) ? "_files" : " ";
  if (!choices.empty()) action = "(" + Join(choices, " ") + ")";
  return QuoteForShell(fmt::format(
      "{}--{}{}[{}]{}", option.arity == app::Arity::kRepeated ? "*" : "", option.name,
      TakesValue(option) ? "=" : "", absl::StrReplaceAll(option.help, {{"]", "\\]"}, {":", "\\:"}}),
      TakesValue(option) ? ":value:" + action : ""));
}

std::string GenerateZshScript() {
  std::string subcommands;
  std::string cases;
  for (const SubcommandHelp& subcommand : kSubcommands) {
    subcommands += fmt::format(
        "    {}\n",
        QuoteForShell(fmt::format("{}:{}", ToString(subcommand.command), subcommand.summary)));
    cases += fmt::format("    {}) _arguments", ToString(subcommand.command));
    for (const Option& option : ListOptions(subcommand.command))
      cases += " \\\n      " + FormatZshSpec(option);
    cases += subcommand.command == app::Command::kCompletion ? " ':shell:(bash zsh fish)' ;;\n"
                                                             : " '*:file:_files' ;;\n";
  }
  return fmt::format(R"(#compdef tailrace
_tailrace() {{
  local -a subcommands=(
{}  )
  ((CURRENT > 2)) || {{ _describe command subcommands; return; }}
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _tailrace ]]; then _tailrace; else compdef _tailrace tailrace; fi
)",
                     subcommands, cases);
}

std::string GenerateFishScript() {
  const auto quote = [](const char* text) {
    return "'" + absl::StrReplaceAll(text, {{"'", "\\'"}}) + "'";
  };
  std::string script =
      "complete -c tailrace -n '__fish_seen_subcommand_from completion' -xa 'bash zsh fish'\n";
  for (const SubcommandHelp& subcommand : kSubcommands) {
    const char* name = ToString(subcommand.command);
    script += fmt::format("complete -c tailrace -n __fish_use_subcommand -xa {} -d {}\n", name,
                          quote(subcommand.summary));
    for (const Option& option : ListOptions(subcommand.command)) {
      std::string value =
          TakesFile(option) ? " -r" : " -xa '" + Join(option.ListChoices(), " ") + "'";
      script +=
          fmt::format("complete -c tailrace -n '__fish_seen_subcommand_from {}' -l {}{} -d {}\n",
                      name, option.name, TakesValue(option) ? value : "", quote(option.help));
    }
  }
  return script;
}

}  // namespace

std::string GenerateCompletionScript(const std::string& shell) {
  if (shell == "bash") return GenerateBashScript();
  if (shell == "zsh") return GenerateZshScript();
  if (shell == "fish") return GenerateFishScript();
  app::ThrowUsageError("completion is not supported for this shell", "specify bash, zsh or fish");
}

}  // namespace tailrace::cli
