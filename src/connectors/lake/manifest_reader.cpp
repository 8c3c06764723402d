#include "connectors/lake/manifest_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "common/bytes.h"
#include "common/strings.h"
#include "connectors/lake/paths.h"
#include "stores/digest.h"

namespace tailrace::lake {
namespace {

const PendingFile* FindPending(const LakeMetadata& metadata, const std::string& file) {
  for (const PendingFile& pending : metadata.pending_files) {
    if (pending.manifest.file == file) return &pending;
  }
  return nullptr;
}

// A snapshot that has been replaced since it was listed may have been removed.
Error DescribeMissing(const std::string& name, const std::string& entity, int64_t snapshot,
                      const LakeClient& client) {
  if (const std::optional<stores::Object> object = client.store().Get(kMetadataPath)) {
    const LakeMetadata current = ParseMetadata(object->bytes, client.GetDisplayPath(kMetadataPath));
    if (const auto* table = current.FindTable(entity);
        table != nullptr && table->snapshot > snapshot) {
      return {ErrorKind::kTransient,
              Diagnostic{.message = client.GetDisplayPath(name) +
                                    " has just been replaced by a new snapshot"}};
    }
  }
  return MakeCorruptFileError(client.GetDisplayPath(name), "is missing");
}

Manifest ReadManifest(const std::string& file, const TableMetadata& table_metadata,
                      const LakeMetadata& metadata, const LakeClient& client) {
  if (const PendingFile* pending = FindPending(metadata, file)) return pending->manifest;
  const std::string name = MakeManifestPath(file);
  const std::optional<stores::Object> object = client.store().Get(name);
  if (!object)
    throw DescribeMissing(name, MakeEntityName(table_metadata.table), table_metadata.snapshot,
                          client);
  return ParseManifest(object->bytes, client.GetDisplayPath(name));
}

}  // namespace

std::vector<Manifest> ReadManifests(const TableMetadata& table_metadata, int64_t after_commit,
                                    const LakeMetadata& metadata, const LakeClient& client) {
  std::vector<Manifest> files;
  if (table_metadata.last_commit <= after_commit) return files;
  std::string file = table_metadata.last_file;
  for (int64_t index = table_metadata.file_count; index-- > 0;) {
    Manifest manifest = ReadManifest(file, table_metadata, metadata, client);
    const bool in_order = files.empty() ? manifest.commit == table_metadata.last_commit
                                        : manifest.commit <= files.back().commit;
    if (manifest.file != file || manifest.index != index ||
        manifest.snapshot != table_metadata.snapshot || !in_order ||
        manifest.previous_file.empty() != (index == 0) ||
        manifest.is_change_file !=
            file.starts_with(GetChangesDirectory(MakeEntityName(table_metadata.table)))) {
      throw MakeCorruptFileError(
          client.GetDisplayPath(MakeManifestPath(file)),
          files.empty() ? "has been altered"
                        : "or the manifest of " + files.back().file + " has been altered");
    }
    if (manifest.commit <= after_commit) break;
    file = manifest.previous_file;
    files.push_back(std::move(manifest));
  }
  std::ranges::reverse(files);
  return files;
}

DataFileReader::DataFileReader(const LakeClient& client,
                               std::shared_ptr<const LakeMetadata> metadata,
                               const TableMetadata& table_metadata, std::vector<Manifest> files)
    : client_(client),
      metadata_(std::move(metadata)),
      file_schema_(table_metadata.file_schema),
      columns_(file_schema_.GetFileColumns(/*is_change_file=*/true)),
      files_(std::move(files)),
      cells_(columns_.size()) {}

bool DataFileReader::Next() {
  for (; file_index_ < files_.size(); ++file_index_) {
    const Manifest& manifest = files_[file_index_];
    try {
      if (!decoder_) OpenFile(manifest);
      if (DecodeRow(manifest)) return true;
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      throw MakeUnreadableFileError(client_.GetDisplayPath(manifest.file), error);
    }
    if (row_count_ != manifest.row_count) {
      throw MakeCorruptFileError(client_.GetDisplayPath(manifest.file),
                                 fmt::format("has {}, but its manifest says {}",
                                             FormatCount(row_count_, "row"), manifest.row_count));
    }
    decoder_.reset();
    file_.reset();
  }
  return false;
}

void DataFileReader::OpenFile(const Manifest& manifest) {
  // Tries the staged name first, because the file moves from there to its final name.
  if (const PendingFile* pending = FindPending(*metadata_, manifest.file))
    file_ = client_.store().Download(pending->staging_name);
  if (!file_) file_ = client_.store().Download(manifest.file);
  if (!file_) throw DescribeMissing(manifest.file, manifest.entity, manifest.snapshot, client_);
  const FileHandle& file = *file_;
  if (file.size() != manifest.size ||
      FormatChecksum(stores::ComputeDigest(kChecksumAlgorithm, file)) != manifest.checksum)
    throw MakeCorruptFileError(
        client_.GetDisplayPath(manifest.file),
        "has been altered: its size or checksum is not the one in its manifest");
  decoder_ = GetCodecFactory(file_schema_).make_decoder(columns_, file);
  row_count_ = 0;
}

bool DataFileReader::DecodeRow(const Manifest& manifest) {
  if (!decoder_->Next(cells_)) return false;
  ++row_count_;
  operation_ = 'I';
  sequence_ = 0;
  if (!manifest.is_change_file) return true;
  const std::span<const Cell> metadata_cells = std::span(cells_).last(3);
  const auto text = [&](size_t index) {
    return metadata_cells[index].has_bytes() ? metadata_cells[index].bytes() : "";
  };
  if (text(0).size() != 1 || text(0).find_first_of("IUDT") != 0)
    throw std::invalid_argument("a row has no operation");
  operation_ = text(0)[0];
  sequence_ = ToNumber<int64_t>(text(1)).value();
  for (ByteReader names(text(2)); !names.rest().empty();) {
    const size_t column = file_schema_.FindIndex(std::string(names.ReadTerminated()));
    if (column < file_schema_.columns.size()) cells_[column] = Cell::Absent();
  }
  return true;
}

}  // namespace tailrace::lake
