#include "connectors/lake/rolling_file_writer.h"

#include <utility>

namespace tailrace::lake {

void RollingFileWriter::AddRowGroup(const std::vector<RowChunk>& chunks) {
  std::vector<const RowBuffer*> rows;
  size_t bytes = 0;
  for (const RowChunk& chunk : chunks) {
    rows.push_back(chunk.rows.get());
    bytes += chunk.rows->bytes();
  }
  // Incompressible data grows slightly.
  const size_t max_bytes = bytes + (bytes / 32);
  if (open_file_ &&
      open_file_->entry.manifest.size + max_bytes + open_file_->encoder->GetMaxOverhead() >
          options_.max_file_bytes)
    CloseFile(*open_file_);

  OpenFile& file = GetCurrentFile();
  std::string encoded;
  encoded.reserve(max_bytes);
  file.encoder->AddRowGroup(rows, encoded);
  WriteBytes(file, encoded);
  for (const RowChunk& chunk : chunks) {
    for (const auto& [operation, count] : chunk.operations) {
      file.entry.manifest.operations[std::string(1, operation)] += count;
      file.entry.manifest.row_count += count;
    }
  }
}

std::vector<PendingFile> RollingFileWriter::Finish() {
  CloseFile(GetCurrentFile());
  return std::move(files_);
}

RollingFileWriter::OpenFile& RollingFileWriter::GetCurrentFile() {
  if (open_file_) return *open_file_;
  const std::string name = transaction_.MakeStagingName(GetTableResource(entity_));
  const Manifest manifest{.entity = entity_,
                          .is_change_file = is_change_file_,
                          .operations = {{"D", 0}, {"I", 0}, {"T", 0}, {"U", 0}}};
  return open_file_.emplace(PendingFile{manifest, name}, transaction_.CreateUploadFile(name),
                            codec_factory_.make_encoder(columns_, options_.compression));
}

void RollingFileWriter::WriteBytes(OpenFile& file, std::string_view bytes) {
  file.handle.Write(bytes);
  file.checksum.Add(bytes);
  file.entry.manifest.size += bytes.size();
}

void RollingFileWriter::CloseFile(OpenFile& file) {
  std::string footer;
  file.encoder->Finish(footer);
  WriteBytes(file, footer);
  file.entry.manifest.checksum = FormatChecksum(file.checksum.Finish());
  transaction_.Upload(file.entry.staging_name, file.handle);
  files_.push_back(std::move(file.entry));
  open_file_.reset();
}

}  // namespace tailrace::lake
