#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tailrace {

// How a target row differs from the source.
enum class DiffKind : uint8_t { kMissing, kExtra, kChanged };

struct RowDiff {
  DiffKind kind;
  std::string key;
  std::vector<std::string> columns;  // The differing columns of a changed row.
};

// The result of comparing one target table.
struct TableDiff {
  std::string source;  // All source tables that map to `target`.
  std::string target;
  int64_t source_rows = 0;
  int64_t target_rows = 0;
  std::array<int64_t, 3> counts{};           // By DiffKind.
  std::vector<RowDiff> row_diffs;            // The first rows of each kind.
  std::map<std::string, int64_t> columns;    // The number of differing rows, by column.
  std::vector<std::string> missing_objects;  // "the table", or its missing columns.
  std::vector<std::string> notes;
  double seconds = 0;
  bool repaired = false;  // Repaired and then verified equal.

  [[nodiscard]] int64_t count(DiffKind kind) const { return counts.at(static_cast<size_t>(kind)); }
  [[nodiscard]] bool is_equal() const {
    return missing_objects.empty() && counts == std::array<int64_t, 3>{};
  }
};

}  // namespace tailrace
