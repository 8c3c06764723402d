#pragma once

#include <memory>
#include <span>
#include <string>

#include "common/file_handle.h"
#include "connectors/lake/file_schema.h"
#include "model/change/row.h"
#include "model/plan/file_options.h"

// The interface between the lake and its file formats.
namespace tailrace::lake {

// Buffers rows for a file. Append each row's values in column order.
class RowBuffer {
 public:
  virtual ~RowBuffer() = default;

  // The value must fit the column's type. Throws a row Error if the format cannot hold it.
  virtual void Append(size_t column, const Value& value) = 0;
  virtual void AppendNull(size_t column) = 0;

  // Memory usage, which is an upper bound on the rows' encoded size.
  [[nodiscard]] size_t bytes() const { return bytes_; }

 protected:
  size_t bytes_ = 0;
};

// Encodes one file, appending its bytes to `out`.
class FileEncoder {
 public:
  virtual ~FileEncoder() = default;

  virtual void AddRowGroup(std::span<const RowBuffer* const> rows, std::string& out) = 0;
  virtual void Finish(std::string& /*out*/) {}
  // Returns the maximum size of one more row group and the footer, excluding row data.
  [[nodiscard]] virtual size_t GetMaxOverhead() const { return 0; }
};

// Throws a std::exception other than Error for a corrupt file.
class FileDecoder {
 public:
  virtual ~FileDecoder() = default;

  // Reads the next row into `cells`, in GetTextCodec() format and valid until the next call. A
  // column missing from the file is NULL. Returns false at the end of the file.
  virtual bool Next(std::span<Cell> cells) = 0;
};

// `columns` and `file` must outlive the returned objects.
struct FileCodecFactory {
  std::unique_ptr<RowBuffer> (*make_row_buffer)(std::span<const Field> columns);
  std::unique_ptr<FileEncoder> (*make_encoder)(std::span<const Field> columns,
                                               Compression compression);
  std::unique_ptr<FileDecoder> (*make_decoder)(std::span<const Field> columns,
                                               const FileHandle& file);
};

extern const FileCodecFactory kParquetFactory;
extern const FileCodecFactory kJsonLinesFactory;
std::unique_ptr<FileDecoder> MakeParquetDecoder(std::span<const Field> columns,
                                                const FileHandle& file);

inline const FileCodecFactory& GetCodecFactory(const FileSchema& file_schema) {
  return file_schema.format == FileFormat::kParquet ? kParquetFactory : kJsonLinesFactory;
}

}  // namespace tailrace::lake
