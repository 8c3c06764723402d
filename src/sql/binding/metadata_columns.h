#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "model/spi/target.h"

// The metadata columns that tailrace adds to target tables, and writes in any table that has them.
namespace tailrace::sql {

enum class MetadataColumn : uint8_t { kDeleted, kLoadedAt, kVersion };

inline constexpr std::array kMetadataColumns{MetadataColumn::kDeleted, MetadataColumn::kLoadedAt,
                                             MetadataColumn::kVersion};

// Returns the definition of a metadata column as a source Column with text-encoded values.
const Column& GetMetadataColumnDefinition(MetadataColumn metadata_column);
const char* DescribeMetadataColumn(MetadataColumn metadata_column);
bool RequiresMetadataColumn(const TableMapping& mapping, MetadataColumn metadata_column);

// Generates the metadata column values for the rows of one batch.
class MetadataValueGenerator {
 public:
  explicit MetadataValueGenerator(const WriteOptions& options);

  // Reserves `count` versions that are unique within the batch, and returns the first.
  int64_t ReserveVersions(size_t count);

  // The result is valid until the next call. `version` 0 means the batch's first version.
  Cell GetValue(MetadataColumn metadata_column, bool soft_deleted, int64_t version = 0);
  void FillValues(std::span<const MetadataColumn> metadata_columns, std::span<Cell> cells,
                  bool soft_deleted, int64_t version = 0);

 private:
  const int64_t first_version_;
  int64_t next_version_;
  std::string loaded_at_;
  std::string version_;
};

}  // namespace tailrace::sql
