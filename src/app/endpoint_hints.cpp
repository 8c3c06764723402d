#include "app/endpoint_hints.h"

#include <fmt/format.h>

#include <initializer_list>
#include <vector>

#include "app/connector_registry.h"
#include "common/strings.h"

namespace tailrace::app {
namespace {

// Returns "a, b or c".
std::string JoinAlternatives(std::vector<std::string> alternatives) {
  std::string last = alternatives.back();
  alternatives.pop_back();
  return alternatives.empty() ? last : Join(alternatives) + " or " + last;
}

// Lists the schemes and path suffixes of the connectors of `kinds`.
std::vector<std::string> ListForms(std::initializer_list<ConnectorKind> kinds,
                                   bool needs_log = false) {
  std::vector<std::string> forms;
  std::vector<std::string> suffixes;
  for (const ConnectorKind kind : kinds) {
    for (const ConnectorDescriptor& connector : ListConnectors()) {
      if (connector.kind != kind || (needs_log && !connector.has_change_log)) continue;
      forms.append_range(connector.schemes);
      suffixes.append_range(connector.path_suffixes);
    }
  }
  if (!suffixes.empty()) forms.push_back("a path ending in " + JoinAlternatives(suffixes));
  return forms;
}

std::string FormatServerForms(bool needs_log) {
  const std::vector<std::string> schemes = ListForms({ConnectorKind::kServer}, needs_log);
  return fmt::format("{}USER@HOST:PORT/DATABASE (likewise {})", schemes.front(),
                     JoinAlternatives({schemes.begin() + 1, schemes.end()}));
}

}  // namespace

std::string FormatAllEndpointForms() {
  using enum ConnectorKind;
  return fmt::format("{}, {}, a lake ({}), or as the target {}",
                     FormatServerForms(/*needs_log=*/false), Join(ListForms({kFile})),
                     FormatLakeForms(), JoinAlternatives(ListForms({kBroker, kWarehouse})));
}

std::string FormatSyncSourceForms() {
  std::vector<std::string> file_titles;
  for (const ConnectorDescriptor& connector : ListConnectors()) {
    if (connector.kind == ConnectorKind::kFile) file_titles.push_back(connector.title);
  }
  return fmt::format("{}, a lake, or a feed ({}); only copy and verify read {}",
                     FormatServerForms(/*needs_log=*/true), FormatFeedForms(),
                     Join(file_titles, " and "));
}

std::string FormatFeedForms() {
  return Join(ListForms({ConnectorKind::kBroker})) +
         ", - or a file ending in .jsonl, .json or .txt";
}

std::string FormatLakeForms() { return JoinAlternatives(ListForms({ConnectorKind::kLake})); }

}  // namespace tailrace::app
