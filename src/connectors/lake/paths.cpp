#include "connectors/lake/paths.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/bytes.h"
#include "common/strings.h"

namespace tailrace::lake {
namespace {

// File systems limit a name to 255 bytes.
constexpr size_t kMaxEntityNameLength = 200;

std::string EscapePathSegment(std::string_view name) {
  const bool unicode = IsUtf8(name);
  std::string escaped;
  for (const unsigned char c : name) {
    // Readers skip names that start with an underscore.
    const bool plain =
        c >= 0x80 ? unicode : std::isalnum(c) != 0 || c == '-' || (c == '_' && !escaped.empty());
    escaped += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

std::string MakeMonthDirectory(const std::string& key_prefix, WallTime time) {
  return fmt::format("{0}year={1:%Y}/{0}month={1:%m}/", key_prefix, time);
}

std::string MakePartSuffix(int64_t part) { return part == 0 ? "" : fmt::format("-{:04}", part); }

}  // namespace

std::string MakeEntityName(const TableName& table) {
  std::string name = EscapePathSegment(table.table);
  if (table.schema != kDefaultSchema) name = EscapePathSegment(table.schema) + "." + name;
  if (!name.empty() && name.size() <= kMaxEntityNameLength) return name;
  return fmt::format("{}~{:016x}", TruncateUtf8(name, kMaxEntityNameLength), StableHash(name));
}

std::string GetSnapshotDirectory(const std::string& entity) {
  return "raw/snapshots/" + entity + "/";
}

std::string GetChangesDirectory(const std::string& entity) { return "raw/changes/" + entity + "/"; }

std::string ChooseDirectoryKeyPrefix(std::span<const std::string> columns) {
  std::string prefix;
  const auto is_key = [&](const std::string& column) {
    const std::string name = Lowercase(column);
    return name == prefix + "year" || name == prefix + "month";
  };
  while (std::ranges::any_of(columns, is_key)) prefix += "commit_";
  return prefix;
}

std::string MakeSnapshotPath(const std::string& entity, const std::string& key_prefix,
                             WallTime time, int64_t snapshot, int64_t part) {
  return GetSnapshotDirectory(entity) + MakeMonthDirectory(key_prefix, time) + "snapshot" +
         (snapshot == 1 ? "" : fmt::format("-v{:04}", snapshot)) + MakePartSuffix(part);
}

std::string MakeChangesPath(const std::string& entity, const std::string& key_prefix, WallTime time,
                            int64_t part) {
  std::string name = fmt::format("{:%Y%m%dT%H%M%S}Z", time);
  std::erase(name, '.');  // Before the microseconds.
  return GetChangesDirectory(entity) + MakeMonthDirectory(key_prefix, time) + name +
         MakePartSuffix(part);
}

std::string MakeManifestPath(const std::string& file) {
  const size_t name = file.rfind('/') + 1;
  return file.substr(0, name) + "_" + file.substr(name) + ".json";
}

std::optional<std::string> ParseManifestPath(const std::string& name) {
  const size_t start = name.rfind('/') + 1;
  if (!name.ends_with(".parquet.json") && !name.ends_with(".jsonl.json")) return std::nullopt;
  if (name[start] != '_') return std::nullopt;
  return name.substr(0, name.rfind('.')).erase(start, 1);
}

bool IsInsideDirectory(std::string_view name, std::string_view directory) {
  return name.starts_with(directory) && !name.contains('\0') &&
         std::ranges::none_of(Split(name, '/'), [](const std::string& segment) {
           return segment.empty() || segment == "." || segment == "..";
         });
}

}  // namespace tailrace::lake
