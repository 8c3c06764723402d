#include "connectors/postgres/source/inheritance.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/target/dialect.h"

namespace tailrace::postgres {
namespace {

constexpr const char* kUnenforcedKeyReason =
    "its key, although PostgreSQL does not enforce it across inheritance children";

void CollectUnselectedDescendants(const Relation& table, const Catalog& catalog,
                                  const std::map<Oid, TableChoice>& choices, std::set<Oid>& oids) {
  for (const Oid oid : table.child_oids) {
    if (choices.at(oid) == TableChoice::kUnselected && oids.insert(oid).second)
      CollectUnselectedDescendants(catalog.relations.at(oid), catalog, choices, oids);
  }
}

bool IsChunk(const Relation* table) {
  return table->name.table.starts_with("_hyper_") && table->name.table.ends_with("_chunk");
}

// TimescaleDB moves a compressed chunk's rows into these tables, in a format of its own.
bool HasCompressedHypertable(const Catalog& catalog) {
  return std::ranges::any_of(catalog.relations, [](const auto& entry) {
    return entry.second.name.table.starts_with("_compressed_hypertable_");
  });
}

}  // namespace

void FoldChildren(Catalog& catalog, std::span<const SourceTable> tables,
                  std::span<const TableChoice> choices) {
  std::map<Oid, TableChoice> choices_by_oid;
  for (const auto [table, choice] : std::views::zip(tables, choices))
    choices_by_oid[catalog.Find(table.schema)->oid] = choice;
  for (const auto& [oid, choice] : choices_by_oid) {
    if (choice != TableChoice::kSelected) continue;
    Relation& parent = catalog.relations.at(oid);
    std::set<Oid> descendants;
    CollectUnselectedDescendants(parent, catalog, choices_by_oid, descendants);
    for (const Oid descendant : descendants) {
      Relation& child = catalog.relations.at(descendant);
      parent.folded_children.push_back(&child);
      ++child.fold_count;
      for (Attribute& attribute : parent.attributes) {
        const Attribute* inherited = child.FindColumn(attribute.column.name);
        if (inherited != nullptr && inherited->column.nullable) attribute.column.nullable = true;
      }
    }
  }
}

Diagnostics CheckFoldedChildren(const Relation& table, const Catalog& catalog) {
  Diagnostics diagnostics;
  for (const Relation* child : table.folded_children) {
    const auto add_diagnostic = [&](const std::string& cause) {
      diagnostics.push_back(
          {.message = fmt::format("the table's child {} {}", child->name.ToString(), cause),
           .hint = "select the child as a table of its own with --table, or exclude "
                   "its rows with --exclude"});
    };
    if (child->fold_count > 1) add_diagnostic("also inherits from another selected table");
    for (const Attribute& attribute : table.attributes) {
      const Attribute* inherited = child->FindColumn(attribute.column.name);
      if (inherited != nullptr && (inherited->generated != attribute.generated ||
                                   inherited->expression != attribute.expression))
        add_diagnostic(fmt::format("generates column {} differently", attribute.column.name));
    }
  }
  if (std::ranges::any_of(table.folded_children, IsChunk) && HasCompressedHypertable(catalog)) {
    diagnostics.push_back(
        {.message =
             "the table is a TimescaleDB hypertable in a database that uses compression, and "
             "the WAL does not identify the changes to compressed chunks",
         .hint = "use `tailrace copy`, or decompress the chunks and disable compression"});
  }
  return diagnostics;
}

std::string BuildFoldCondition(const TableSchema& table) {
  if (!HasFoldedChildren(table)) return {};
  return fmt::format("tableoid = ANY ('{{{}}}')",
                     fmt::join(ListFingerprintedRelations(table), ","));
}

void MarkKeyUnenforced(TableSchema& table) {
  if (!table.key.empty()) table.unenforced_key_reason = kUnenforcedKeyReason;
}

void RemoveKeys(TableSchema& table) {
  table.key.clear();
  table.primary_key.clear();
  table.unenforced_key_reason.clear();
}

void RemoveDuplicatedKey(Connection& connection, const Relation& relation, TableSchema& table) {
  if (table.unenforced_key_reason != kUnenforcedKeyReason || table.key.empty()) return;
  const bool has_duplicates = connection.HasRows(
      fmt::format("SELECT FROM {} WHERE {} GROUP BY {} HAVING count(*) > 1 LIMIT 1",
                  Quote(relation.name), BuildFoldCondition(table),
                  GetPostgresDialect().QuoteAll(table.GetColumnNames(table.key))),
      "search for duplicate keys in " + table.name.ToString());
  if (has_duplicates) RemoveKeys(table);
}

bool IsTimescaleInternal(const Relation& table) {
  return IsChunk(&table) || table.name.schema.starts_with("_timescaledb_");
}

}  // namespace tailrace::postgres
