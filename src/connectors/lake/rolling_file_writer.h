#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "connectors/lake/formats.h"
#include "connectors/lake/transaction.h"
#include "stores/digest.h"

namespace tailrace::lake {

// Buffered rows, with their count by operation.
struct RowChunk {
  std::unique_ptr<RowBuffer> rows;
  std::map<char, int64_t> operations;
};

// Stages a table's snapshot files or change files. Starts a new file at the size limit, which only
// a single oversized row group can exceed.
class RollingFileWriter {
 public:
  RollingFileWriter(LakeTransaction& transaction, const FileOptions& options, std::string entity,
                    const FileSchema& file_schema, bool is_change_file)
      : transaction_(transaction),
        options_(options),
        entity_(std::move(entity)),
        codec_factory_(GetCodecFactory(file_schema)),
        columns_(file_schema.GetFileColumns(is_change_file)),
        is_change_file_(is_change_file) {}

  [[nodiscard]] bool is_change_file() const { return is_change_file_; }
  [[nodiscard]] RowChunk MakeChunk() const { return {codec_factory_.make_row_buffer(columns_)}; }

  void AddRowGroup(const std::vector<RowChunk>& chunks);
  // Returns at least one file. Manifest fields that depend on the commit are not yet set.
  std::vector<PendingFile> Finish();

 private:
  struct OpenFile {
    PendingFile entry;
    FileHandle handle;
    std::unique_ptr<FileEncoder> encoder;
    stores::Digest checksum{kChecksumAlgorithm};
  };

  OpenFile& GetCurrentFile();
  static void WriteBytes(OpenFile& file, std::string_view bytes);
  void CloseFile(OpenFile& file);

  LakeTransaction& transaction_;
  const FileOptions& options_;
  const std::string entity_;
  const FileCodecFactory& codec_factory_;
  const std::vector<Field> columns_;
  const bool is_change_file_;
  std::optional<OpenFile> open_file_;
  std::vector<PendingFile> files_;
};

// Returns a table's resource name for LakeTransaction::GuardRevision().
inline std::string GetTableResource(const std::string& entity) { return "table " + entity; }

}  // namespace tailrace::lake
