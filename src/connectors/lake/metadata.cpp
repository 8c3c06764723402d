#include "connectors/lake/metadata.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <ranges>
#include <stdexcept>

#include "connectors/lake/paths.h"
#include "model/state/serialization.h"

namespace tailrace {

template <>
constexpr auto kStoredFields<lake::Field> = std::tuple{
    RequiredField("name", &lake::Field::name),
    RequiredField("stored", &lake::Field::storage_type),
    RequiredField("type", &lake::Field::type),
    RequiredField("nullable", &lake::Field::nullable),
    RequiredField("identity", &lake::Field::identity),
};

template <>
constexpr auto kStoredFields<lake::FileSchema> = std::tuple{
    RequiredField("format", &lake::FileSchema::format),
    RequiredField("columns", &lake::FileSchema::columns),
    RequiredField("key", &lake::FileSchema::key),
    RequiredField("key_on_trust", &lake::FileSchema::is_key_unenforced),
    RequiredField("primary_key", &lake::FileSchema::primary_key),
    RequiredField("primary_key_deferrable", &lake::FileSchema::primary_key_deferrable),
    RequiredField("loaded_at", &lake::FileSchema::loaded_at),
};

template <>
constexpr auto kStoredFields<lake::Manifest> = std::tuple{
    RequiredField("entity", &lake::Manifest::entity),
    RequiredField("file", &lake::Manifest::file),
    RequiredField("changes", &lake::Manifest::is_change_file),
    RequiredField("timestamp", &lake::Manifest::timestamp),
    RequiredField("row_count", &lake::Manifest::row_count),
    RequiredField("operations", &lake::Manifest::operations),
    RequiredField("schema_version", &lake::Manifest::schema_version),
    RequiredField("snapshot", &lake::Manifest::snapshot),
    RequiredField("position", &lake::Manifest::position),
    RequiredField("size", &lake::Manifest::size),
    RequiredField("checksum", &lake::Manifest::checksum),
    RequiredField("commit", &lake::Manifest::commit),
    RequiredField("index", &lake::Manifest::index),
    RequiredField("previous", &lake::Manifest::previous_file),
};

template <>
constexpr auto kStoredFields<lake::PendingFile> = std::tuple{
    RequiredField("manifest", &lake::PendingFile::manifest),
    RequiredField("staged", &lake::PendingFile::staging_name),
};

template <>
constexpr auto kStoredFields<lake::TableMetadata> = std::tuple{
    RequiredField("table", &lake::TableMetadata::table),
    RequiredField("shape", &lake::TableMetadata::file_schema),
    RequiredField("schema_version", &lake::TableMetadata::schema_version),
    RequiredField("snapshot", &lake::TableMetadata::snapshot),
    RequiredField("files", &lake::TableMetadata::file_count),
    RequiredField("last_file", &lake::TableMetadata::last_file),
    RequiredField("last_commit", &lake::TableMetadata::last_commit),
    RequiredField("estimated_rows", &lake::TableMetadata::estimated_rows),
    RequiredField("has_changes", &lake::TableMetadata::has_changes),
    RequiredField("dropped", &lake::TableMetadata::dropped_columns),
    OptionalField("audited_filter", &lake::TableMetadata::audited_filter),
    OptionalField("expired_snapshot", &lake::TableMetadata::expired_snapshot),
    OptionalField("unenforced_key_from", &lake::TableMetadata::unenforced_key_from),
};

template <>
constexpr auto kStoredFields<lake::StoredTable> = std::tuple{
    RequiredField("entity", &lake::StoredTable::entity),
    RequiredField("state", &lake::StoredTable::state),
};

template <>
constexpr auto kStoredFields<lake::QueueEntry> = std::tuple{
    RequiredField("id", &lake::QueueEntry::id),
    RequiredField("object", &lake::QueueEntry::object),
};

template <>
constexpr auto kStoredFields<lake::RejectSegment> = std::tuple{
    RequiredField("object", &lake::RejectSegment::object),
    RequiredField("ids", &lake::RejectSegment::ids),
};

template <>
constexpr auto kStoredFields<lake::StoredPipeline> = std::tuple{
    RequiredField("format", &lake::StoredPipeline::format),
    RequiredField("revision", &lake::StoredPipeline::revision),
    RequiredField("running", &lake::StoredPipeline::running),
    RequiredField("definition", &lake::StoredPipeline::definition),
    RequiredField("checkpoint", &lake::StoredPipeline::checkpoint),
    RequiredField("tables", &lake::StoredPipeline::tables),
    RequiredField("queues", &lake::StoredPipeline::queues),
    RequiredField("rejects", &lake::StoredPipeline::rejects),
};

template <>
constexpr auto kStoredFields<lake::LakeMetadata> = std::tuple{
    RequiredField("id", &lake::LakeMetadata::id),
    RequiredField("generation", &lake::LakeMetadata::generation),
    RequiredField("receipts", &lake::LakeMetadata::transaction_ids),
    RequiredField("commit", &lake::LakeMetadata::commit),
    RequiredField("time", &lake::LakeMetadata::commit_time),
    RequiredField("sequence", &lake::LakeMetadata::sequence),
    RequiredField("revisions", &lake::LakeMetadata::revisions),
    RequiredField("entities", &lake::LakeMetadata::tables),
    RequiredField("pipelines", &lake::LakeMetadata::pipelines),
    RequiredField("pending", &lake::LakeMetadata::pending_files),
};

}  // namespace tailrace

namespace tailrace::lake {

// These strings are the stored format.
// NOLINTBEGIN: the library's macros.
NLOHMANN_JSON_SERIALIZE_ENUM(FileFormat,
                             {{FileFormat::kParquet, "parquet"}, {FileFormat::kJsonLines, "json"}})
NLOHMANN_JSON_SERIALIZE_ENUM(StorageType, {{StorageType::kNameList, nullptr},
                                           {StorageType::kBool, "boolean"},
                                           {StorageType::kInt32, "int32"},
                                           {StorageType::kInt64, "int64"},
                                           {StorageType::kFloat, "float"},
                                           {StorageType::kDouble, "double"},
                                           {StorageType::kDecimal, "decimal"},
                                           {StorageType::kDate, "date"},
                                           {StorageType::kTimestamp, "timestamp"},
                                           {StorageType::kTimestampTz, "timestamptz"},
                                           {StorageType::kText, "string"},
                                           {StorageType::kJson, "json"},
                                           {StorageType::kBinary, "binary"}})
// NOLINTEND

namespace {

template <typename T>
Json ToVersionedJson(const T& stored) {
  Json json{{"format_version", kLakeFormat}};
  json.update(Json(stored));
  return json;
}

void Require(bool condition, std::string_view field_name) {
  if (!condition)
    throw std::invalid_argument(fmt::format("the file has an invalid {}", field_name));
}

void Validate(const Manifest& manifest) {
  Require(IsInsideDirectory(manifest.file, "raw/"), "file name");
  Require(manifest.previous_file.empty() || IsInsideDirectory(manifest.previous_file, "raw/"),
          "file name");
}

bool IsValidType(const Type& type) {
  constexpr int kMaxScale = 1 << 20;
  return type.size >= 0 && std::abs(int64_t{type.scale}) < kMaxScale &&
         (type.kind != TypeKind::kArray || (type.element && IsValidType(*type.element)));
}

void Validate(const FileSchema& file_schema) {
  Require(!file_schema.columns.empty(), "list of columns");
  for (const Field& field : file_schema.columns)
    Require(field.storage_type != StorageType::kNameList && IsValidType(field.type), "type");
  for (const auto* key : {&file_schema.key, &file_schema.primary_key}) {
    for (const std::string& name : *key) Require(file_schema.Find(name) != nullptr, "key");
  }
}

void Validate(const LakeMetadata& metadata) {
  for (const auto& [name, table_metadata] : metadata.tables) {
    Require(name == MakeEntityName(table_metadata.table) &&
                IsInsideDirectory(table_metadata.last_file, "raw/"),
            "file name");
    Require(table_metadata.expired_snapshot < table_metadata.snapshot, "expired snapshot");
    Validate(table_metadata.file_schema);
  }
  for (const PendingFile& pending : metadata.pending_files) {
    Validate(pending.manifest);
    Require(IsInsideDirectory(pending.staging_name, kWorkDirectory) &&
                metadata.tables.contains(pending.manifest.entity),
            "file name");
  }
  for (const std::string& object : ListReferencedObjects(metadata))
    Require(IsInsideDirectory(object, kWorkDirectory), "file name");
}

template <typename T>
T ParseVersioned(std::string_view text, const std::string& path) {
  try {
    const Json json = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
      Require(depth < 64, "depth");
      return true;
    });
    if (const auto format = json.at("format_version").get<int64_t>(); format > kLakeFormat) {
      ThrowIfAnyError(
          {{.message = fmt::format("{} is in format version {}, from a newer tailrace; this one "
                                   "reads up to version {}",
                                   path, format, kLakeFormat),
            .hint = "upgrade tailrace",
            .code = ErrorCode::kNewerFormat}});
    }
    T stored = json.get<T>();
    Validate(stored);
    return stored;
  } catch (const Json::exception& error) {
    throw MakeUnreadableFileError(path, error);
  } catch (const std::invalid_argument& error) {
    throw MakeUnreadableFileError(path, error);
  }
}

}  // namespace

std::vector<std::string> TableMetadata::ListColumnNames() const {
  std::vector<std::string> names = dropped_columns;
  for (const Field& field : file_schema.columns) names.push_back(field.name);
  return names;
}

std::set<std::string> ListReferencedObjects(const LakeMetadata& metadata) {
  std::set<std::string> used;
  for (const auto& [name, pipeline] : metadata.pipelines) {
    for (const RejectSegment& segment : pipeline.rejects) used.insert(segment.object);
    for (const QueueEntry& entry : pipeline.queues | std::views::values | std::views::join)
      used.insert(entry.object);
  }
  return used;
}

std::string FormatChecksum(std::string_view digest) {
  return "sha256:" + absl::BytesToHexString(digest);
}

std::string SerializeMetadata(const LakeMetadata& metadata) {
  return DumpJson(ToVersionedJson(metadata)) + "\n";
}

std::string SerializeManifest(const Manifest& manifest, const FileSchema& file_schema) {
  Json json = ToVersionedJson(manifest);
  json["operation_column"] = file_schema.GetOperationColumn();
  json.update(Json(file_schema));
  return DumpJson(json) + "\n";
}

LakeMetadata ParseMetadata(std::string_view json, const std::string& path) {
  return ParseVersioned<LakeMetadata>(json, path);
}

Manifest ParseManifest(std::string_view json, const std::string& path) {
  return ParseVersioned<Manifest>(json, path);
}

std::vector<std::string> ParseManifestColumns(std::string_view json, const std::string& path) {
  return TableMetadata{.file_schema = ParseVersioned<FileSchema>(json, path)}.ListColumnNames();
}

Error MakeCorruptFileError(const std::string& path, const std::string& reason) {
  return {ErrorKind::kFatal,
          Diagnostic{.message = fmt::format("{} {}", path, reason),
                     .hint = "restore the file from a backup, or reload the table into a new lake",
                     .code = ErrorCode::kCorruptLakeFile}};
}

Error MakeUnreadableFileError(const std::string& path, const std::exception& cause) {
  return MakeCorruptFileError(path, fmt::format("cannot be read: {}", cause.what()));
}

}  // namespace tailrace::lake
