#include "connectors/lake/exclusion_audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <vector>

#include "common/strings.h"
#include "connectors/lake/paths.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::lake {
namespace {

struct ListedFile {
  std::string name;
  int64_t snapshot = 0;  // 0 if the manifest has been removed.
  std::vector<std::string> columns;
  bool exists = false;  // False if only the manifest exists.
};

// Lists the table's files by their manifests, including those of replaced snapshots, which the lake
// metadata no longer references.
std::vector<ListedFile> ListAllFiles(const TableMetadata& table_metadata,
                                     const LakeClient& client) {
  const std::string name = MakeEntityName(table_metadata.table);
  std::set<std::string> objects;
  for (const std::string& directory : {GetSnapshotDirectory(name), GetChangesDirectory(name)})
    objects.insert_range(client.store().List(directory, SIZE_MAX));
  std::vector<ListedFile> files;
  for (const std::string& object : objects) {
    if (const std::optional<std::string> file = ParseManifestPath(object))
      files.push_back({.name = *file, .exists = objects.contains(*file)});
  }
  RunInParallel(files.size(), [&](size_t index) {
    const std::string manifest = MakeManifestPath(files[index].name);
    const std::optional<stores::Object> object = client.store().Get(manifest);
    if (!object) return;
    files[index].snapshot = ParseManifest(object->bytes, client.GetDisplayPath(manifest)).snapshot;
    files[index].columns = ParseManifestColumns(object->bytes, client.GetDisplayPath(manifest));
  });
  return files;
}

// Returns the files of replaced snapshots that hold an excluded column.
std::vector<ListedFile> ListReplacedFiles(const TableMetadata& table_metadata,
                                          const ColumnFilter& filter, const LakeClient& client) {
  if (table_metadata.snapshot < 2 || filter.ToString().empty() ||
      table_metadata.audited_filter == filter.ToString())
    return {};
  std::vector<ListedFile> files = ListAllFiles(table_metadata, client);
  std::erase_if(files, [&](const ListedFile& file) {
    return !file.exists || file.snapshot >= table_metadata.snapshot ||
           file.snapshot <= table_metadata.expired_snapshot || !filter.FindExcluded(file.columns);
  });
  return files;
}

std::optional<Diagnostic> DescribeRetainedFiles(const TableMapping& mapping,
                                                const TableMetadata& table_metadata,
                                                const LakeClient& client) {
  const ColumnFilter& filter = mapping.schema->filter;
  const std::string recopy = MakeReloadHint(mapping.schema->name) + ", which removes them";
  if (const auto column = filter.FindExcluded(table_metadata.ListColumnNames())) {
    return Diagnostic{
        .message = fmt::format("the files of its snapshot {} in {} hold the excluded column {}",
                               table_metadata.snapshot, client.location().display, *column),
        .hint = recopy};
  }
  const std::vector<ListedFile> files = ListReplacedFiles(table_metadata, filter, client);
  if (files.empty()) return std::nullopt;
  const ListedFile& last = *std::ranges::max_element(files, {}, &ListedFile::snapshot);
  return Diagnostic{.message = fmt::format(
                        "the excluded column {} is in {} of replaced snapshots, such as {}",
                        filter.FindExcluded(last.columns).value(),
                        FormatCount(std::ssize(files), "file"), client.GetDisplayPath(last.name)),
                    .hint = fmt::format(
                        "delete or move the files whose manifest has a snapshot of up to {}; or {}",
                        last.snapshot, recopy)};
}

// `entity` describes the files that were written under a former name of the table.
std::optional<Diagnostic> DescribeFormerCopy(const TableMetadata& entity,
                                             const ColumnFilter& filter, const LakeClient& client) {
  for (const ListedFile& file : ListAllFiles(entity, client)) {
    const std::optional<std::string> column = filter.FindExcluded(file.columns);
    if (!file.exists || !column) continue;
    const std::string name = MakeEntityName(entity.table);
    return Diagnostic{
        .message = fmt::format("its earlier copy {} holds the excluded column {}", name, *column),
        .hint = fmt::format("delete or move {} and {}",
                            client.GetDisplayPath(GetSnapshotDirectory(name)),
                            client.GetDisplayPath(GetChangesDirectory(name)))};
  }
  return std::nullopt;
}

}  // namespace

int64_t FindLastSnapshotToExpire(const TableMetadata& table_metadata, const ColumnFilter& filter,
                                 const LakeClient& client) {
  if (filter.FindExcluded(table_metadata.ListColumnNames())) return table_metadata.snapshot;
  int64_t last = table_metadata.expired_snapshot;
  for (const ListedFile& file : ListReplacedFiles(table_metadata, filter, client))
    last = std::max(last, file.snapshot);
  return last;
}

void RemoveExpiredSnapshots(LakeClient& client, LakeTransaction& transaction,
                            const Context& context) {
  const std::shared_ptr<const LakeMetadata> metadata = client.metadata();
  for (const auto& entry : metadata->tables) {
    const TableMetadata& table_metadata = entry.second;
    const int64_t last = table_metadata.expired_snapshot;
    if (last == 0) continue;
    // Directory readers must see the new snapshot before any file of an old one disappears.
    transaction.Publish();
    std::vector<ListedFile> files = ListAllFiles(table_metadata, client);
    std::erase_if(
        files, [&](const ListedFile& file) { return file.snapshot == 0 || file.snapshot > last; });
    RunInParallel(files.size(), [&](size_t index) {
      client.store().Remove(files[index].name);
      context.failpoint("after-remove");
      client.store().Remove(MakeManifestPath(files[index].name));
    });
    transaction.Begin();
    transaction.Commit([&](LakeMetadata& next) {
      int64_t& expired = next.tables.at(entry.first).expired_snapshot;
      if (expired == last) expired = 0;
    });
    context.log->Info(
        fmt::format("{}: removed {} of replaced snapshots, which held an excluded column",
                    table_metadata.table.ToString(), FormatCount(std::ssize(files), "file")));
  }
}

void AuditExclusions(std::span<const TableMapping> mappings,
                     std::span<TargetTableInspection> inspections, const LakeClient& client,
                     AuditResults& results) {
  const LakeMetadata& metadata = *client.metadata();
  for (auto [mapping, inspection] : std::views::zip(mappings, inspections)) {
    const ColumnFilter& filter = mapping.schema->filter;
    for (const TableName& former_target : mapping.former_targets) {
      const TableMetadata* former = metadata.FindTable(MakeEntityName(former_target));
      if (former == nullptr || filter.ToString().empty()) continue;
      if (const auto diagnostic = DescribeFormerCopy(*former, filter, client))
        inspection.plan.value().AddRetainedColumn(*diagnostic);
    }
    const std::string entity = MakeEntityName(mapping.target);
    const TableMetadata* table = metadata.FindTable(entity);
    if (table == nullptr || (ClearsRows(mapping.load_mode) && mapping.may_discard_history))
      continue;
    const std::optional<Diagnostic> diagnostic = DescribeRetainedFiles(mapping, *table, client);
    if (diagnostic) inspection.plan.value().AddRetainedColumn(*diagnostic);
    const std::string audited = diagnostic ? "" : filter.ToString();
    if (audited != table->audited_filter) results[entity] = {table->snapshot, audited};
  }
}

}  // namespace tailrace::lake
