#include "feed/transient_rows.h"

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "model/change/row_key.h"

namespace tailrace::feed {
namespace {

// The effect of the batch on one key.
struct KeyLifecycle {
  bool was_inserted = false;  // The first change created a row with this key.
  uint32_t table = 0;         // The last table that wrote this key.
  Row deleted_row;            // Set if that row was then deleted or rekeyed.
};

}  // namespace

Batch MakeTransientRowDeletes(std::span<const TableMapping> mappings, const Batch& batch) {
  // Tracks only the keys that some change removes, so most batches cost one check per change.
  std::map<TableName, absl::flat_hash_map<std::string, std::optional<KeyLifecycle>>> by_target;
  std::deque<ChangeDecoder> decoders;
  std::vector<decltype(by_target)::mapped_type*> lifecycles;
  for (const TableMapping& mapping : mappings) {
    decoders.emplace_back(*mapping.schema);
    const bool collapses = !mapping.schema->key.empty() &&
                           !mapping.schema->replication_options.soft_deletes &&
                           !mapping.rejects_duplicate_keys;
    lifecycles.push_back(collapses ? &by_target[mapping.target] : nullptr);
  }
  for (const Change& change : batch.changes) {
    if (!change.before || lifecycles[change.table] == nullptr) continue;
    decoders[change.table].Read(change);
    lifecycles[change.table]->try_emplace(decoders[change.table].GetOldKey());
  }

  for (const Change& change : batch.changes) {
    auto* keys = lifecycles[change.table];
    if (keys == nullptr || keys->empty()) continue;
    if (change.operation == Operation::kTruncate) {
      keys->clear();
      continue;
    }
    ChangeDecoder& row = decoders[change.table];
    row.Read(change);
    if (const auto old = change.before ? keys->find(row.GetOldKey()) : keys->end();
        old != keys->end()) {
      if (!old->second) old->second.emplace();
      if (old->second->table == change.table) old->second->deleted_row = change.before;
    }
    if (const auto new_key = change.after ? keys->find(row.GetNewKey()) : keys->end();
        new_key != keys->end()) {
      const bool is_inserted = change.operation == Operation::kInsert || change.before;
      new_key->second = {new_key->second ? new_key->second->was_inserted : is_inserted,
                         change.table};
    }
  }

  Batch deletes;
  for (const auto& [target, keys] : by_target) {
    for (const auto& [key, lifecycle] : keys) {
      if (lifecycle && lifecycle->was_inserted && lifecycle->deleted_row)
        deletes.changes.push_back({Operation::kDelete, lifecycle->table, lifecycle->deleted_row});
    }
  }
  return deletes;
}

}  // namespace tailrace::feed
