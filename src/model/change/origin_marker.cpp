#include "model/change/origin_marker.h"

#include <fmt/format.h>

#include <set>

#include "common/bytes.h"
#include "common/strings.h"

namespace tailrace {
namespace {

// Case-insensitive, because the two databases may differ in the case of a name.
std::string HashMapping(const std::string& source_database_id, const TableName& source,
                        const TableName& target) {
  constexpr uint64_t kHashModulus = (uint64_t{1} << 48) - 59;  // A prime of 12 hexadecimal digits.
  const std::string mapping = Lowercase(source.ToString() + '\n' + target.ToString());
  return fmt::format("{:012x}", StableHash(source_database_id + '\n' + mapping) % kHashModulus);
}

}  // namespace

std::string BuildOriginMarker(const PipelineState& state) {
  const std::string& database_id = state.definition.origin.source_database_id;
  if (database_id.empty()) return {};
  std::set<std::string> hashes;
  for (const TableState& table : state.tables)
    hashes.insert(HashMapping(database_id, table.schema->name, table.target));
  return Join({hashes.begin(), hashes.end()}, " ");
}

EchoFilter::EchoFilter(std::span<const TableState> tables, const DatabaseIds& target_database_ids) {
  for (const TableState& table : tables) {
    std::vector<std::string>& hashes = mapping_hashes_.emplace_back();
    const bool keeps_name = Lowercase(table.target.table) == Lowercase(table.schema->name.table);
    for (const std::string& id : target_database_ids) {
      hashes.push_back(HashMapping(id, table.target, table.schema->name));
      // An older marker names a renamed table as it was then.
      for (const TableName& former_name : table.schema->history.names) {
        hashes.push_back(HashMapping(
            id, {table.target.schema, keeps_name ? former_name.table : table.target.table},
            former_name));
      }
    }
  }
}

}  // namespace tailrace
