#include "columnar/parquet_writer.h"

#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include "columnar/arrow_status.h"

namespace tailrace::columnar {

struct ParquetWriter::Impl {
  std::shared_ptr<arrow::io::FileOutputStream> file;
  std::unique_ptr<parquet::arrow::FileWriter> writer;
};

ParquetWriter::ParquetWriter(const FileHandle& file)
    : impl_(std::make_unique<Impl>(Unwrap(arrow::io::FileOutputStream::Open(file.proc_path())))) {}

ParquetWriter::~ParquetWriter() = default;

void ParquetWriter::AddRowGroup(BatchBuilder& rows) {
  OwnedArrowStream stream;
  rows.Export(stream);
  const auto table = Unwrap(Unwrap(arrow::ImportRecordBatchReader(stream.get()))->ToTable());
  if (!impl_->writer) {
    parquet::WriterProperties::Builder properties;
    properties.compression(arrow::Compression::SNAPPY)
        ->disable_statistics()
        ->memory_pool(arrow::system_memory_pool());
    impl_->writer = Unwrap(parquet::arrow::FileWriter::Open(
        *table->schema(), arrow::system_memory_pool(), impl_->file, properties.build()));
  }
  CheckStatus(impl_->writer->WriteTable(*table, table->num_rows()));
}

void ParquetWriter::Close() {
  CheckStatus(impl_->writer->Close());
  CheckStatus(impl_->file->Close());
}

}  // namespace tailrace::columnar
