#include "engine/reconcile/target_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "common/map_to_vector.h"
#include "common/strings.h"
#include "engine/reconcile/target_planner.h"

namespace tailrace {
namespace {

TableName FoldCase(const TableName& name) {
  return NormalizeTableName(name, {.case_sensitive = false});
}

// `variants` has the existing tables whose names equal the request's case-insensitively.
void ResolveName(const TargetNameRequest& request, const std::set<TableName>& variants,
                 const std::set<TableName>& reserved) {
  TableName& name = request.name;
  if (variants.contains(name)) return;
  std::set<TableName> matches = variants;
  std::erase_if(matches, [&](const TableName& table) { return reserved.contains(table); });
  if (matches.empty()) return;
  const auto competes = [&](const TableName& other) {
    return other != name && !variants.contains(other) && FoldCase(other) == FoldCase(name);
  };
  if (matches.size() == 1 && std::ranges::none_of(reserved, competes)) {
    name = *matches.begin();
    return;
  }
  request.diagnostics.push_back(
      {.message = fmt::format(
           "target name {} is ambiguous: more than one table matches {} case-insensitively",
           name.ToString(), Join(MapToVector(matches, &TableName::ToString), " or ")),
       .hint = "name its target table exactly with --table FROM=TO"});
}

}  // namespace

void ResolveTargetNames(std::span<const TargetNameRequest> requests, const TableLister& list_tables,
                        std::set<TableName> reserved) {
  for (const TargetNameRequest& request : requests) reserved.insert(request.name);
  // By requested schema, and then by the name in lower case.
  std::map<std::string, std::map<TableName, std::set<TableName>>> existing;
  for (const TargetNameRequest& request : requests) {
    if (request.stored != nullptr && FoldCase(request.stored->target) == FoldCase(request.name)) {
      request.name = request.stored->target;
      continue;
    }
    const auto [schema, is_new] = existing.try_emplace(request.name.schema);
    for (const TableName& table : is_new ? list_tables(schema->first) : std::vector<TableName>())
      schema->second[FoldCase(table)].insert(table);
    ResolveName(request, schema->second[FoldCase(request.name)], reserved);
  }
}

void ResolveTargetNames(std::span<const TargetNameRequest> requests, Target& target,
                        std::set<TableName> reserved) {
  const auto list_tables = [&](const std::string& schema) {
    MutableTables* const tables = target.extensions().mutable_tables;
    return tables != nullptr && target.info().case_sensitive ? tables->ListTables(schema)
                                                             : std::vector<TableName>();
  };
  ResolveTargetNames(requests, list_tables, std::move(reserved));
}

}  // namespace tailrace
