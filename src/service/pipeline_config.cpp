#include "service/pipeline_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <ranges>
#include <set>

#include "app/endpoints.h"
#include "app/redaction.h"
#include "common/edit_distance.h"
#include "common/map_to_vector.h"
#include "service/interpolation.h"
#include "service/yaml_node.h"

namespace tailrace::service {
namespace {

using app::Command;
using app::Option;
using KeyNames = std::vector<std::string>;
using Section = std::map<std::string, const YamlNode*>;  // By normalised key.

// Returns the element of `keys`, which must not be empty, that is most similar to `typed`.
const std::string& FindClosestKey(std::string_view typed, const KeyNames& keys) {
  // Divides by the combined length; otherwise a short key would be close to everything.
  return *std::ranges::min_element(keys, {}, [&](const std::string& key) {
    return static_cast<double>(CountEdits(typed, key)) /
           static_cast<double>(typed.size() + key.size());
  });
}

const Option* FindOption(const std::string& name) {
  const auto found = std::ranges::find(app::GetAllOptions(), name, &Option::name);
  return found != app::GetAllOptions().end() ? &*found : nullptr;
}

// Returns true for an option that controls the output of one invocation or applies to the whole
// process.
bool IsProcessOption(const Option& option) { return option.SupportsCommand(Command::kRun); }

KeyNames AppendOptionKeys(KeyNames keys, const std::function<bool(const Option&)>& predicate) {
  for (const Option& option : app::GetAllOptions()) {
    if (predicate(option)) keys.emplace_back(option.name);
  }
  return keys;
}

std::string DescribeOptionScope(const Option& option, Command command) {
  if (IsProcessOption(option)) {
    return option.arity == app::Arity::kFlag ? "it is for the command line"
                                             : "it is for the top of the file";
  }
  if (option.SupportsCommand(command)) return "it is for a pipeline as a whole";
  const auto get_name = [](Command other) { return std::string(ToString(other)); };
  return "it is for " + Join(MapToVector(option.commands, get_name), " and ");
}

bool ParseBoolean(std::string_view text) {
  return app::ParseChoice<bool>(text,
                                {{"true", true}, {"false", false}, {"yes", true}, {"no", false}});
}

class PipelinesFileParser {
 public:
  explicit PipelinesFileParser(const std::string& path) : path_(path) {}

  PipelinesFile Parse(const YamlNode& root) && {
    app::Request global_request;
    const auto is_top_level = [](const Option& option) {
      return IsProcessOption(option) && option.arity != app::Arity::kFlag;
    };
    const Section top =
        ParseSection(root, AppendOptionKeys({"pipelines"}, is_top_level), Command::kRun);
    ApplyOptions(top, global_request, "");
    if (top.contains("pipelines")) {
      for (const YamlNode* pipeline : GetMembers(*top.at("pipelines"))) ReadPipeline(*pipeline);
    }
    if (configs_.empty() && errors_.empty())
      AddError(root, "the file has no pipelines",
               "add `pipelines:`, and a section for each under its name");
    if (!errors_.empty())
      throw Error(ErrorKind::kUsage, std::ranges::to<Diagnostics>(std::views::values(errors_)));
    LinkVerificationsToSyncs();
    return {global_request.listen, std::move(configs_)};
  }

 private:
  void AddError(const YamlNode& node, const std::string& message, const std::string& hint) {
    errors_.emplace(node.line, MakeValidationError(path_, node.line, app::Redact(message), hint));
  }

  // Calls `consume` with the interpolated text of `value`, and records any error.
  void ConsumeScalar(const YamlNode& value, const std::string& key,
                     const std::function<void(const std::string&)>& consume) {
    if (value.kind != YamlNode::Kind::kScalar) {
      return AddError(
          value,
          key + (value.kind == YamlNode::Kind::kEmpty ? " has no value" : " takes one value"),
          fmt::format("write `{}: VALUE`, in quotes if it is null or has [ or {{", key));
    }
    try {
      consume(interpolator_.Interpolate(value.text));
    } catch (const std::invalid_argument& expected) {
      AddError(value, fmt::format("{} cannot be '{}'", key, value.text),
               fmt::format("specify {}", expected.what()));
    } catch (const Error& error) {
      Diagnostic problem = error.diagnostics()[0];
      problem.message = interpolator_.RedactValues(problem.message);
      // A specific code, such as missing-module, identifies a cause outside the file.
      if (problem.code != ErrorCode::kUsage && problem.code != ErrorCode::kFailed)
        throw Error(error.kind(), problem);
      AddError(value, problem.message, problem.hint);
    }
  }

  std::vector<const YamlNode*> GetMembers(const YamlNode& section) {
    std::vector<const YamlNode*> members;
    if (section.kind == YamlNode::Kind::kScalar || section.kind == YamlNode::Kind::kList) {
      AddError(
          section, (section.key.empty() ? "the file" : section.key) + " is not a section of keys",
          section.key == "tables" ? "to choose the tables, use `table: [A, B]`"
                                  : "write `KEY: VALUE` lines, indented below it, without dashes");
      return members;
    }
    std::set<std::string> seen;
    for (const YamlNode& member : section.children) {
      if (!seen.insert(member.key).second)
        AddError(member, member.key + " is given twice", "keep one");
      members.push_back(&member);
    }
    return members;
  }

  Section ParseSection(const YamlNode& section, const KeyNames& valid_keys, Command command) {
    Section members;
    for (const YamlNode* member : GetMembers(section)) {
      const std::string key = app::NormalizeKeyword(member->key);
      if (!std::ranges::contains(valid_keys, key)) {
        AddUnknownKeyError(*member, valid_keys, command);
      } else if (const auto [first, is_new] = members.emplace(key, member);
                 !is_new && first->second->key != member->key) {
        AddError(*member, key + " is given twice", "keep one");
      }
    }
    return members;
  }

  void AddUnknownKeyError(const YamlNode& member, const KeyNames& valid_keys, Command command) {
    const std::string key = app::NormalizeKeyword(member.key);
    // A key that is not a plain word may be part of a password.
    const bool is_word =
        key.size() < 40 &&
        key.find_first_not_of("abcdefghijklmnopqrstuvwxyz-< ") == std::string::npos;
    const Option* option = FindOption(key);
    AddError(member,
             fmt::format("there is no {} here{}", is_word ? "key " + member.key : "such key",
                         option != nullptr ? "; " + DescribeOptionScope(*option, command) : ""),
             "the nearest valid key is " + FindClosestKey(key.substr(0, 100), valid_keys));
  }

  // `prefix` is "TABLE=" in a table's section.
  void ApplyOptions(const Section& section, app::Request& request, const std::string& prefix) {
    for (const auto& [key, setting] : section) {
      const Option* option = FindOption(key);
      if (option == nullptr) continue;
      const auto apply = [&](const std::string& text) {
        if (option->arity != app::Arity::kFlag) return option->apply(request, prefix + text);
        if (ParseBoolean(text)) option->apply(request, "");
      };
      if (setting->kind != YamlNode::Kind::kList || option->arity != app::Arity::kRepeated) {
        ConsumeScalar(*setting, key, apply);
      } else if (setting->children.empty()) {
        ConsumeScalar({.kind = YamlNode::Kind::kScalar, .line = setting->line}, key, apply);
      } else {
        for (const YamlNode& item : setting->children) ConsumeScalar(item, key, apply);
      }
    }
  }

  void ReadTables(const YamlNode& tables, app::Request& request) {
    const KeyNames valid_keys = AppendOptionKeys({}, [&](const Option& option) {
      return option.SupportsCommand(request.command) && option.per_table();
    });
    for (const YamlNode* table : GetMembers(tables)) {
      if (table->kind == YamlNode::Kind::kEmpty) {
        AddError(*table, "the section of " + table->key + " is empty",
                 "to choose the tables, use `table: [A, B]`");
      } else if (table->key.empty() || table->key.contains('=')) {
        AddError(*table, "a table's section cannot have this name", "write ? instead of =");
      }
      ApplyOptions(ParseSection(*table, valid_keys, request.command), request, table->key + "=");
    }
  }

  void ReadSchedule(const Section& section, PipelineConfig& config) {
    absl::TimeZone zone;
    if (section.contains("time-zone")) {
      const YamlNode& setting = *section.at("time-zone");
      ConsumeScalar(setting, "time-zone",
                    [&](const std::string& name) { zone = ParseTimeZone(name); });
      if (!section.contains("schedule"))
        AddError(setting, "there is a time-zone, but no schedule",
                 "add a schedule, or remove time-zone");
    }
    if (!section.contains("schedule")) return;
    const YamlNode& setting = *section.at("schedule");
    ConsumeScalar(setting, "schedule",
                  [&](const std::string& text) { config.schedule.emplace(text, zone); });
    if (config.continuous()) {
      AddError(setting, "a continuous sync cannot have a schedule",
               "add `once: true`, or remove the schedule");
    } else if (config.request.command == Command::kCopy && config.request.sync.mode.empty() &&
               !section.contains("mode")) {
      AddError(setting, "the second run would fail on the rows that the first run loaded",
               "add a mode, such as `mode: replace`");
    }
  }

  void ReadEndpoints(const YamlNode& pipeline, const Section& section, app::Request& request) {
    const size_t previous_error_count = errors_.size();
    for (const std::string key : {"source", "target"}) {
      if (!section.contains(key)) {
        if (pipeline.kind != YamlNode::Kind::kScalar && pipeline.kind != YamlNode::Kind::kList)
          AddError(pipeline, fmt::format("{} has no {}", pipeline.key, key),
                   "add `" + key + ": URL`");
        continue;
      }
      ConsumeScalar(*section.at(key), key, [&](const std::string& text) {
        if (key == "source") ThrowIfPipe(text);
        (key == "source" ? request.source : request.target.emplace()) = text;
      });
    }
    if (errors_.size() > previous_error_count || !request.target) return;
    ConsumeScalar(*section.at("source"), "source", [&](const auto&) { app::CheckSource(request); });
    ConsumeScalar(*section.at("target"), "target", [&](const auto&) { app::CheckTarget(request); });
  }

  Command ReadCommand(const YamlNode& pipeline) {
    Command command = Command::kSync;
    for (const YamlNode& member : pipeline.children) {
      if (app::NormalizeKeyword(member.key) != "command") continue;
      ConsumeScalar(member, "command", [&](const std::string& text) {
        command = app::ParseChoice<Command>(
            text,
            {{"sync", Command::kSync}, {"copy", Command::kCopy}, {"verify", Command::kVerify}});
      });
    }
    return command;
  }

  void ReadPipeline(const YamlNode& pipeline) {
    PipelineConfig config{.name = pipeline.key};
    app::Request& request = config.request;
    ConsumeScalar({YamlNode::Kind::kScalar, pipeline.line, "", config.name}, "a pipeline's name",
                  [&](const std::string& text) { config.name = app::ParseName(text); });
    const size_t previous_error_count = errors_.size();
    request.command = ReadCommand(pipeline);
    if (errors_.size() > previous_error_count) return;  // The valid keys depend on the command.
    if (request.command != Command::kVerify) request.sync.name = config.name;
    const KeyNames valid_keys = AppendOptionKeys(
        {"command", "source", "target", "schedule", "time-zone", "tables"},
        [&](const Option& option) {
          return option.SupportsCommand(request.command) && !IsProcessOption(option);
        });
    const Section section = ParseSection(pipeline, valid_keys, request.command);
    ApplyOptions(section, request, "");
    if (section.contains("tables")) ReadTables(*section.at("tables"), request);
    request.sync.recopy_in_file = request.sync.recopy;
    ReadSchedule(section, config);
    ReadEndpoints(pipeline, section, request);
    for (const PipelineConfig& other : configs_) {
      if (request.target && config.is_sync() && other.is_sync() &&
          other.request.target == request.target && other.request.sync.name == request.sync.name) {
        AddError(pipeline,
                 fmt::format("{} has the target and the name of {}", config.name, other.name),
                 "give it another `name`");
      }
    }
    configs_.push_back(std::move(config));
  }

  // A verification whose source and target match exactly one sync in the file inherits the name and
  // staging schema of that sync.
  void LinkVerificationsToSyncs() {
    for (PipelineConfig& config : configs_) {
      app::Request& request = config.request;
      if (request.command != Command::kVerify || request.has_name) continue;
      const auto is_verified = [&](const PipelineConfig& other) {
        return other.is_sync() && other.request.source == request.source &&
               other.request.target == request.target;
      };
      if (std::ranges::count_if(configs_, is_verified) != 1) continue;
      const app::Request& sync = std::ranges::find_if(configs_, is_verified)->request;
      request.sync.name = sync.sync.name;
      if (!request.staging_schema) request.staging_schema = sync.staging_schema;
      request.has_name = true;
    }
  }

  const std::string& path_;
  VariableInterpolator interpolator_;
  std::vector<PipelineConfig> configs_;
  std::multimap<int, Diagnostic> errors_;  // By line.
};

}  // namespace

void ThrowIfPipe(const std::string& source) {
  if (std::error_code ignored; source != "-" && !std::filesystem::is_other(source, ignored)) return;
  app::ThrowUsageError("the source is a pipe, which cannot be read again",
                       "specify a file, or use `tailrace sync`");
}

PipelinesFile ParsePipelinesFile(const std::string& text, const std::string& path) {
  return PipelinesFileParser(path).Parse(ParseYaml(text, path));
}

}  // namespace tailrace::service
