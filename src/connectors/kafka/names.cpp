#include "connectors/kafka/names.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/bytes.h"

namespace tailrace::kafka {
namespace {

constexpr std::string_view kStateTopicPrefix = "_tailrace.";
constexpr size_t kMaxPipelineNameLength = 64;

}  // namespace

std::string SanitizeTopicName(std::string_view name) {
  std::string sanitized(name);
  std::ranges::replace_if(
      sanitized, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  return sanitized;
}

std::string MakeTopicName(const std::string& prefix, const TableName& table) {
  return prefix + "." + SanitizeTopicName(table.ToString());
}

std::string MakeCollisionKey(std::string topic) {
  std::ranges::replace(topic, '.', '_');
  return topic;
}

std::string MakeStateTopicName(const std::string& prefix, const std::string& pipeline) {
  // The pipeline part has no dots, so the last dot ends the prefix.
  std::string name =
      MakeCollisionKey(SanitizeTopicName(pipeline.substr(0, kMaxPipelineNameLength)));
  if (name != pipeline) name += fmt::format("-{:016x}", StableHash(pipeline));
  return fmt::format("{}{}.{}", kStateTopicPrefix, prefix, name);
}

std::string ParseStateTopicPrefix(std::string_view topic) {
  if (!topic.starts_with(kStateTopicPrefix)) return {};
  topic.remove_prefix(kStateTopicPrefix.size());
  const size_t dot = topic.rfind('.');
  return std::string(topic.substr(0, dot != std::string_view::npos ? dot : 0));
}

}  // namespace tailrace::kafka
