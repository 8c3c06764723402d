#include "connectors/postgres/replication/gap_detection.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "common/bytes.h"
#include "common/strings.h"

namespace tailrace::postgres {
namespace {

// A fingerprint is a space-separated list: "oid:links:file:columns:toast" for each published leaf,
// "oid=hash" for each enum label and composite type, then "#" and the highest column id.
struct LeafStorageFingerprint {
  std::string links;  // Attachments to ancestors, and publication memberships.
  std::string file;
  std::string columns;
  std::string toast;
};

LeafStorageFingerprint MakeLeafFingerprint(const Relation& leaf, const Catalog& catalog) {
  std::string links = catalog.publication.oid + "." + catalog.publication.options;
  for (const Relation* ancestor = &leaf; ancestor != nullptr; ancestor = ancestor->parent) {
    links += fmt::format(".{}.{}.{}", ancestor->attachment_xmin, ancestor->membership,
                         ancestor->schema_membership);
  }
  return {links, leaf.relfilenode, fmt::format("{:x}", StableHash(leaf.column_definitions)),
          leaf.toast_oid};
}

std::map<Oid, LeafStorageFingerprint> ParseFingerprint(const std::string& fingerprint) {
  std::map<Oid, LeafStorageFingerprint> leaves;
  for (const std::string& leaf : Split(fingerprint, ' ')) {
    std::vector<std::string> parts = Split(leaf, ':');
    if (parts.size() == 1) continue;
    parts.resize(5);
    leaves[ToNumber<Oid>(parts[0]).value_or(0)] = {parts[1], parts[2], parts[3], parts[4]};
  }
  return leaves;
}

std::string MakeTypeFingerprint(Oid oid, const std::string& text) {
  return fmt::format("{}={:x}", oid, StableHash(text));
}

// TRUNCATE, which is logged, and VACUUM FULL also assign a new relfilenode, but they keep the TOAST
// table and the column definitions. A table that is not an explicit member of the publication may
// have been UNLOGGED.
bool MayBeRewritten(const Relation& table, const LeafStorageFingerprint& before,
                    const LeafStorageFingerprint& current) {
  return (current.toast == "0" || current.toast != before.toast) &&
         (current.columns != before.columns || table.membership.empty());
}

bool IsPublishedSinceCreation(const Relation& leaf) {
  for (const Relation* ancestor = &leaf; ancestor->parent != nullptr; ancestor = ancestor->parent) {
    if (!ancestor->created_as_partition || !ancestor->membership.empty()) return false;
  }
  return leaf.parent != nullptr;
}

bool HasNeverHeldRows(const Relation& leaf, Connection& connection) {
  return connection.QueryBool(fmt::format("SELECT pg_relation_size({}) = 0 AS empty", leaf.oid),
                              "check the size of a new partition");
}

bool WasColumnAddedAndDropped(const std::string& fingerprint, const Relation& table) {
  const int stored_max_id =
      ToNumber<int>(fingerprint.substr(fingerprint.rfind('#') + 1)).value_or(table.max_column_id);
  for (int id = stored_max_id + 1; id <= table.max_column_id; ++id) {
    if (table.FindColumn(id) == nullptr) return true;
  }
  return false;
}

// Returns the current leaves that are in the stored fingerprint; or none if any has a new
// relfilenode, since any value may then have changed.
std::vector<const Relation*> ListUnrewrittenLeaves(const TableSchema& stored,
                                                   const Relation& table) {
  const std::map<Oid, LeafStorageFingerprint> stored_leaves =
      ParseFingerprint(stored.storage_fingerprint);
  std::vector<const Relation*> leaves = table.GetLeaves();
  std::erase_if(leaves, [&](const Relation* leaf) { return !stored_leaves.contains(leaf->oid); });
  const auto has_same_file = [&](const Relation* leaf) {
    return stored_leaves.at(leaf->oid).file == leaf->relfilenode;
  };
  return std::ranges::all_of(leaves, has_same_file) ? leaves : std::vector<const Relation*>();
}

LogContinuity MakeGap(std::string reason) {
  return {LogContinuity::Status::kMissedRows, std::move(reason)};
}

LogContinuity DetectTypeChanges(const TableSchema& stored, const Relation& table,
                                const StreamAnomalies& anomalies) {
  if (const auto labels = anomalies.unknown_labels.find(stored.id);
      labels != anomalies.unknown_labels.end()) {
    for (const std::string& label : labels->second) {
      if (!std::ranges::contains(std::views::values(table.enum_labels), label))
        return MakeGap(fmt::format("the enum label '{}' was renamed", label));
    }
  }
  LogContinuity continuity;
  const std::string spaced = " " + stored.storage_fingerprint + " ";
  const auto has_changed = [&](Oid oid, const std::string& text) {
    if (spaced.contains(" " + MakeTypeFingerprint(oid, text) + " ")) return false;
    continuity.status = LogContinuity::Status::kCompleteButReorganized;
    return spaced.contains(fmt::format(" {}=", oid));
  };
  for (const auto& [oid, label] : table.enum_labels) {
    if (has_changed(oid, label))
      return MakeGap(fmt::format("an enum label was renamed to '{}'", label));
  }
  for (const auto& [oid, fields] : table.composites) {
    if (has_changed(oid, fields)) return MakeGap("the fields of a composite type were changed");
  }
  return continuity;
}

// Returns the distinct values of `column` in rows that predate it, across `leaves`.
std::set<std::optional<std::string>> CollectMissingValues(const Column& column,
                                                          std::span<const Relation* const> leaves) {
  std::set<std::optional<std::string>> values;
  for (const Relation* leaf : leaves) {
    const Attribute* attribute = leaf->FindColumn(column.name);
    if (attribute == nullptr) continue;
    // An inheritance child had the column, with values, before its parent did.
    if (attribute->is_merged && leaf->fold_count > 0) return {};
    values.insert(attribute->missing_value);
  }
  return values;
}

}  // namespace

std::string MakeStorageFingerprint(const Relation& table, const Catalog& catalog) {
  std::vector<std::string> leaves;
  for (const Relation* leaf : table.GetLeaves()) {
    if (!leaf->IsPublished()) continue;
    const LeafStorageFingerprint fingerprint = MakeLeafFingerprint(*leaf, catalog);
    leaves.push_back(fmt::format("{}:{}:{}:{}:{}", leaf->oid, fingerprint.links, fingerprint.file,
                                 fingerprint.columns, fingerprint.toast));
  }
  for (const auto& [oid, label] : table.enum_labels)
    leaves.push_back(MakeTypeFingerprint(oid, label));
  for (const auto& [oid, fields] : table.composites)
    leaves.push_back(MakeTypeFingerprint(oid, fields));
  leaves.push_back(fmt::format("#{}", table.max_column_id));
  return Join(leaves, " ");
}

std::vector<Oid> ListFingerprintedRelations(const TableSchema& table) {
  std::vector<Oid> oids{ToNumber<Oid>(table.id).value_or(0)};
  oids.append_range(std::views::keys(ParseFingerprint(table.storage_fingerprint)));
  return oids;
}

bool HasFoldedChildren(const TableSchema& table) {
  const std::vector<Oid> oids = ListFingerprintedRelations(table);
  return oids.size() > 2 && std::ranges::count(oids, oids[0]) == 2;
}

std::string MakeRelationsFingerprint(const Relation& table) {
  std::string fingerprint;
  for (const Relation* leaf : table.GetLeaves()) fingerprint += fmt::format("{}: ", leaf->oid);
  return fingerprint;
}

LogContinuity DetectGaps(const TableSchema& stored, const Relation& table, const Catalog& catalog,
                         const StreamAnomalies& anomalies, Connection& connection) {
  std::map<Oid, LeafStorageFingerprint> stored_leaves =
      ParseFingerprint(stored.storage_fingerprint);
  std::set<Oid> removed_partitions = anomalies.unknown_partitions.contains(stored.id)
                                         ? anomalies.unknown_partitions.at(stored.id)
                                         : std::set<Oid>();
  LogContinuity continuity = DetectTypeChanges(stored, table, anomalies);
  if (continuity.status == LogContinuity::Status::kMissedRows) return continuity;
  // The dropped column's values in the WAL could be mistaken for those of a later column with the
  // same name.
  if (WasColumnAddedAndDropped(stored.storage_fingerprint, table))
    return MakeGap("a column was added and dropped again");
  for (const Relation* leaf : table.GetLeaves()) {
    const std::string subject = FormatLeafSubject(table, *leaf);
    removed_partitions.erase(leaf->oid);
    const auto before = stored_leaves.extract(leaf->oid);
    if (!before) {
      if (leaf != &table && leaf->relfilenode != std::to_string(leaf->oid)) {
        return MakeGap(subject + " was truncated or rewritten");
      }
      if (leaf->IsPublished() && !IsPublishedSinceCreation(*leaf) &&
          !HasNeverHeldRows(*leaf, connection)) {
        return MakeGap(subject + " was added with rows in it");
      }
      continuity.status = LogContinuity::Status::kCompleteButReorganized;
      continue;
    }
    const LeafStorageFingerprint current = MakeLeafFingerprint(*leaf, catalog);
    if (!leaf->IsPublished() || current.links != before.mapped().links) {
      return MakeGap(subject +
                     " was out of the publication for a while, or the publication was altered");
    }
    if (current.file == before.mapped().file) continue;
    if (leaf != &table) return MakeGap(subject + " was truncated or rewritten");
    if (MayBeRewritten(table, before.mapped(), current))
      return MakeGap("ALTER TABLE may have rewritten the table");
  }
  if (stored_leaves.empty() && removed_partitions.empty()) return continuity;
  return MakeGap(table.kind == 'p' ? "one of its partitions was dropped or detached"
                                   : "one of its children was dropped, detached or deselected");
}

SchemaEvolution ComputeSchemaEvolution(const TableSchema& stored, const TableSchema& current,
                                       const Relation& table) {
  if (stored.id != current.id) return {.reload_reason = "another table has taken its name"};
  SchemaEvolution evolution;
  const std::vector<const Relation*> leaves = ListUnrewrittenLeaves(stored, table);
  const auto require_reload_if = [&](bool condition, const char* reason_format,
                                     const Column& column) {
    if (condition) evolution.reload_reason = fmt::format(fmt::runtime(reason_format), column.name);
  };
  for (const Column& column : current.columns) {
    const auto old = std::ranges::find(stored.columns, column.id, &Column::id);
    const auto excluded = std::ranges::find(stored.excluded_column_ids, column.id,
                                            [](const auto& entry) { return entry.second; });
    if (old != stored.columns.end()) {
      evolution.previous_column_names[column.name] = old->name;
      require_reload_if(old->encoding != column.encoding && leaves.empty(),
                        "ALTER TABLE may have rewritten the values of column {}", column);
    } else if (excluded != stored.excluded_column_ids.end()) {
      evolution.previous_column_names[column.name] = excluded->first;
    } else {
      const std::set<std::optional<std::string>> values = CollectMissingValues(column, leaves);
      const bool was_computed = std::ranges::contains(stored.computed, column.id, &Column::id);
      require_reload_if(values.size() != 1 || was_computed,
                        "new column {} may have been filled row by row", column);
      if (!evolution.reload_reason.empty()) continue;
      std::optional<std::string> backfill_value = *values.begin();
      require_reload_if(backfill_value && current.replication_options.raw_text &&
                            CountCharacters(*backfill_value) != backfill_value->size(),
                        "the default of new column {} is not available as raw text", column);
      if (std::string scratch; backfill_value)
        backfill_value = std::string(ConvertTextToCell(column, *backfill_value, scratch));
      evolution.backfill_values.emplace_back(column.name, std::move(backfill_value));
    }
  }
  return evolution;
}

}  // namespace tailrace::postgres
