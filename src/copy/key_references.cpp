#include "copy/key_references.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/map_to_vector.h"
#include "common/strings.h"

namespace tailrace {
namespace {

// Accepts decimals with scale 0, because BIGINT UNSIGNED maps to one.
bool IsRemappableKeyType(const Type& key) {
  const bool is_integral =
      key.kind == TypeKind::kDecimal && key.scale == 0 && key.size > 0 && key.size <= 38;
  return is_integral || key.kind == TypeKind::kInteger || key.kind == TypeKind::kUuid;
}

struct ColumnReference {
  size_t table;
  size_t column;

  auto operator<=>(const ColumnReference&) const = default;
};

class KeyReferenceResolver {
 public:
  KeyReferenceResolver(std::span<CopyTable> tables, const TargetInfo& target)
      : tables_(tables), target_(target) {}

  void Run() && {
    for (size_t child = 0; child < tables_.size(); ++child) {
      if (tables_[child].is_written()) ReadForeignKeys(child);
    }
    for (size_t table = 0; table < tables_.size(); ++table) {
      const TableSchema& schema = tables_[table].selected.schema();
      for (size_t column = 0; tables_[table].is_written() && column < schema.columns.size();
           ++column)
        ResolveColumn({table, column});
      if (tables_[table].mode == LoadMode::kAppend) CheckKey(tables_[table]);
    }
  }

 private:
  void ReadForeignKeys(size_t child) {
    const SelectedScan& selected = tables_[child].selected;
    for (size_t parent = 0; parent < tables_.size(); ++parent) {
      for (const ForeignKey& key : selected.foreign_keys) {
        if (key.parent == tables_[parent].selected.name())
          AddEdges(child, parent, key, {}, parents_);
      }
      for (const ForeignKey& key : tables_[child].inspection.foreign_keys) {
        if (key.child == selected.target && key.parent == tables_[parent].selected.target)
          AddEdges(child, parent, key, target_, parents_on_target_);
      }
    }
  }

  using Edges = std::multimap<ColumnReference, ColumnReference>;

  void AddEdges(size_t child, size_t parent, const ForeignKey& key, const TargetInfo& name_rules,
                Edges& edges) {
    const auto find = [&](size_t table, const std::string& name) -> std::optional<ColumnReference> {
      const std::vector<Column>& columns = tables_[table].selected.schema().columns;
      const auto found = name_rules.FindColumn(columns, name);
      if (found == columns.end()) return std::nullopt;
      return ColumnReference{table, static_cast<size_t>(found - columns.begin())};
    };
    for (size_t part = 0; part < key.columns.size(); ++part) {
      const auto from = find(child, key.columns[part]);
      const auto to = find(parent, key.parent_columns[part]);
      if (from && to && tables_[parent].is_written()) edges.emplace(*from, *to);
    }
  }

  // Returns the tables whose new keys `column` holds. `path` guards against a cycle.
  std::set<size_t> FindOrigins(ColumnReference column, std::set<ColumnReference> path) const {
    std::set<size_t> origins;
    if (!path.insert(column).second) return origins;
    // If several source tables share a target table, only the source's foreign key identifies the
    // parent.
    const auto [first, end] =
        (parents_.contains(column) ? parents_ : parents_on_target_).equal_range(column);
    for (auto edge = first; edge != end; ++edge) origins.merge(FindOrigins(edge->second, path));
    // A key that references another row is remapped with that row, not generated.
    if (first == end && GetsNewKeys(column)) origins.insert(column.table);
    return origins;
  }

  [[nodiscard]] bool GetsNewKeys(ColumnReference column) const {
    const CopyTable& table = tables_[column.table];
    const TableSchema& schema = table.selected.schema();
    const Column& described = schema.columns[column.column];
    const auto includes_column = [&](const ForeignKey& key) {
      return std::ranges::count(
                 key.columns, target_.NormalizeColumnName(described.name),
                 [&](const std::string& name) { return target_.NormalizeColumnName(name); }) > 0;
    };
    const auto includes_column_on_target = [&](const ForeignKey& key) {
      return key.child == table.selected.target && includes_column(key);
    };
    return table.mode == LoadMode::kAppend && schema.key == std::vector{column.column} &&
           IsRemappableKeyType(described.type) &&
           std::ranges::none_of(table.selected.foreign_keys, includes_column) &&
           std::ranges::none_of(table.inspection.foreign_keys, includes_column_on_target);
  }

  void ResolveColumn(ColumnReference column) {
    const std::set<size_t> origins = FindOrigins(column, {});
    if (origins.empty()) return;
    CopyTable& table = tables_[column.table];
    const Column& described = table.selected.schema().columns[column.column];
    const TableSchema& first = tables_[*origins.begin()].selected.schema();
    std::string message;
    if (origins.size() > 1) {
      message =
          fmt::format("the column references both {} and {}, whose new keys will differ",
                      first.name.ToString(), tables_[*origins.rbegin()].selected.name().ToString());
    } else if (described.type.kind != first.columns[first.key[0]].type.kind) {
      message = fmt::format("the column's type {} cannot store the new keys of {}",
                            described.type.native, first.name.ToString());
    } else {
      table.key_origins[column.column] = *origins.begin();
      return;
    }
    table.selected.diagnostics.push_back(
        {.message = message,
         .location = {.column = described.name},
         .hint = "choose another --mode for the referenced table"});
  }

  // A key is new if any of its columns is.
  static void CheckKey(CopyTable& table) {
    const TableSchema& schema = table.selected.schema();
    if (schema.key.empty() || std::ranges::any_of(schema.key, [&](size_t column) {
          return table.key_origins.contains(column);
        }))
      return;
    const std::vector<std::string> parts = MapToVector(schema.key, [&](size_t column) {
      return schema.columns[column].name + " " + schema.columns[column].type.native;
    });
    table.selected.diagnostics.push_back(
        {.message =
             fmt::format("--mode append cannot generate new values for the key ({}); it "
                         "supports one integer or UUID column that references no other column, "
                         "and keys that reference such a column",
                         Join(parts)),
         .hint = fmt::format("choose another mode for the table, such as --mode {}",
                             QuoteForShell(schema.name.ToString()) + "=insert")});
  }

  std::span<CopyTable> tables_;
  const TargetInfo& target_;
  Edges parents_;
  Edges parents_on_target_;
};

}  // namespace

void ResolveKeyReferences(std::span<CopyTable> tables, const TargetInfo& target) {
  if (std::ranges::contains(tables, LoadMode::kAppend, &CopyTable::mode))
    KeyReferenceResolver(tables, target).Run();
}

}  // namespace tailrace
