#include "sql/binding/metadata_columns.h"

#include <utility>

namespace tailrace::sql {

const Column& GetMetadataColumnDefinition(MetadataColumn metadata_column) {
  static const std::array<Column, kMetadataColumns.size()> columns{
      {{.name = "_tailrace_deleted", .type = {.kind = TypeKind::kBool}},
       {.name = "_tailrace_loaded_at", .type = {.kind = TypeKind::kTimestampTz, .scale = 6}},
       {.name = "REPLICATE_IO_VERSION_METADATA",
        .type = {.kind = TypeKind::kInteger, .size = 64}}}};
  return columns.at(static_cast<size_t>(metadata_column));
}

const char* DescribeMetadataColumn(MetadataColumn metadata_column) {
  constexpr std::array kPurposes{"whether the source has deleted the row",
                                 "when the row was last written", "the row's version"};
  return kPurposes.at(static_cast<size_t>(metadata_column));
}

bool RequiresMetadataColumn(const TableMapping& mapping, MetadataColumn metadata_column) {
  if (metadata_column == MetadataColumn::kVersion) return IsVersioned(mapping.strategy);
  const ReplicationOptions& options = mapping.schema->replication_options;
  return metadata_column == MetadataColumn::kDeleted ? options.soft_deletes : options.loaded_at;
}

MetadataValueGenerator::MetadataValueGenerator(const WriteOptions& options)
    : first_version_(options.version), next_version_(options.version) {
  const int64_t micros = options.loaded_at.time_since_epoch().count();
  const Timestamp timestamp{.seconds = micros / 1'000'000,
                            .nanos = static_cast<int32_t>(micros % 1'000'000 * 1000)};
  AppendText(loaded_at_, timestamp, TypeKind::kTimestampTz);
}

int64_t MetadataValueGenerator::ReserveVersions(size_t count) {
  return std::exchange(next_version_, next_version_ + static_cast<int64_t>(count));
}

Cell MetadataValueGenerator::GetValue(MetadataColumn metadata_column, bool soft_deleted,
                                      int64_t version) {
  if (metadata_column == MetadataColumn::kDeleted)
    return Cell::FromBytes(soft_deleted ? "true" : "false");
  if (metadata_column == MetadataColumn::kLoadedAt) return Cell::FromBytes(loaded_at_);
  version_ = std::to_string(version != 0 ? version : first_version_);
  return Cell::FromBytes(version_);
}

void MetadataValueGenerator::FillValues(std::span<const MetadataColumn> metadata_columns,
                                        std::span<Cell> cells, bool soft_deleted, int64_t version) {
  for (size_t index = 0; index < metadata_columns.size(); ++index)
    cells[index] = GetValue(metadata_columns[index], soft_deleted, version);
}

}  // namespace tailrace::sql
