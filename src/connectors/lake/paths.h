#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "model/change/position.h"
#include "model/schema/table_schema.h"

namespace tailrace::lake {

inline constexpr const char* kDefaultSchema = "public";
inline constexpr const char* kMetadataPath = "_tailrace/state.json";
// Contains uncommitted files, queues and rejects.
inline constexpr const char* kWorkDirectory = "_tailrace/work/";

// Returns a path segment that is unique to `table`: the `entity` of its manifests.
std::string MakeEntityName(const TableName& table);
std::string GetSnapshotDirectory(const std::string& entity);
std::string GetChangesDirectory(const std::string& entity);

// Returns a prefix for the partition keys `year` and `month` such that neither matches one of
// `columns`, ignoring case. Readers would replace that column's values with the partition's.
std::string ChooseDirectoryKeyPrefix(std::span<const std::string> columns);

// Data file paths exclude the extension. `snapshot` starts at 1, and `part` at 0.
std::string MakeSnapshotPath(const std::string& entity, const std::string& key_prefix,
                             WallTime time, int64_t snapshot, int64_t part);
std::string MakeChangesPath(const std::string& entity, const std::string& key_prefix, WallTime time,
                            int64_t part);
std::string MakeManifestPath(const std::string& file);
// Returns the data file that manifest `name` describes, or nullopt if `name` is not a manifest.
std::optional<std::string> ParseManifestPath(const std::string& name);

// Returns true if `name`, which was read from the lake, stays inside `directory`.
bool IsInsideDirectory(std::string_view name, std::string_view directory);

}  // namespace tailrace::lake
