#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tailrace {

// How a load combines source rows with the rows of the target table. The load creates the table if
// it does not exist.
enum class LoadMode : uint8_t {
  kAdd,     // Inserts the source rows in addition to the existing rows.
  kAppend,  // Like kAdd, but assigns new keys.

  //             A source row with a match      | without a match
  kOverwrite,  // replaces the target row       | is inserted
  kMerge,      // updates the target row        | is inserted
  kInsert,     // is discarded                  | is inserted
  kUpdate,     // updates the target row        | is discarded
  kDelete,     // deletes the target row        | is discarded

  kSoftDelete,  // Soft-deletes the existing rows first, by a truncate that the engine writes.
  kReplace,     // Deletes the existing rows first.
  kRebuild,     // Drops the table first.
  kNone,        // Loads nothing.
};

// Returns the name used by --mode and in the stored state.
inline const char* GetName(LoadMode mode) {
  constexpr std::array kNames{"add",    "append", "overwrite", "merge",   "insert", "update",
                              "delete", "mark",   "replace",   "rebuild", "none"};
  return kNames.at(static_cast<size_t>(mode));
}

constexpr bool MatchesRows(LoadMode mode) {
  return mode >= LoadMode::kOverwrite && mode <= LoadMode::kDelete;
}
constexpr bool ClearsRows(LoadMode mode) {
  return mode >= LoadMode::kSoftDelete && mode <= LoadMode::kRebuild;
}
constexpr bool InsertsRows(LoadMode mode) {
  return mode != LoadMode::kUpdate && mode != LoadMode::kDelete && mode != LoadMode::kNone;
}
// Returns whether the loaded table may contain rows that did not come from the source.
constexpr bool KeepsRows(LoadMode mode) { return mode != LoadMode::kAdd && !ClearsRows(mode); }

}  // namespace tailrace
