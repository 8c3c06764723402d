#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <map>
#include <stdexcept>

#include "columnar/arrow_status.h"
#include "columnar/physical_encoding.h"
#include "common/bytes.h"
#include "connectors/lake/formats.h"

namespace tailrace::lake {
namespace {

constexpr int64_t kValuesPerBatch = 256;
constexpr int64_t kReadBufferBytes = 64 << 10;

// Reads one column of a row group as text.
class ColumnTextReader {
 public:
  virtual ~ColumnTextReader() = default;
  virtual Cell Next() = 0;
};

template <typename Physical>
class TypedColumnTextReader final : public ColumnTextReader {
 public:
  TypedColumnTextReader(const Field& field, std::shared_ptr<parquet::ColumnReader> reader)
      : field_(field),
        max_definition_level_(reader->descr()->max_definition_level()),
        reader_(std::move(reader)) {}

  Cell Next() override {
    if (!HasLevel()) throw std::length_error("column " + field_.name + " ends early");
    if (definitions_[level_index_++] < max_definition_level_) return {};
    text_.clear();
    AppendValue(values_[value_index_++]);
    if (field_.storage_type != StorageType::kNameList) return Cell::FromBytes(text_);
    for (text_ += '\0'; HasLevel() && repetitions_[level_index_] > 0; text_ += '\0') {
      ++level_index_;
      AppendValue(values_[value_index_++]);
    }
    return Cell::FromBytes(text_);
  }

 private:
  bool HasLevel() {
    if (level_index_ < level_count_) return true;
    int64_t values = 0;
    level_count_ = static_cast<parquet::TypedColumnReader<Physical>&>(*reader_).ReadBatch(
        kValuesPerBatch, definitions_.data(), repetitions_.data(), values_.data(), &values);
    level_index_ = value_index_ = 0;
    return level_count_ > 0;
  }

  template <typename T>
  void AppendValue(const T& value) {
    const TypeKind kind = field_.type.kind;
    if constexpr (std::is_same_v<T, parquet::ByteArray>) {
      const auto bytes = static_cast<std::string_view>(value);
      AppendText(text_, kind == TypeKind::kBytes ? Value(Bytes{bytes}) : Value(Text{bytes}), kind);
    } else if constexpr (std::is_same_v<T, parquet::FixedLenByteArray>) {
      ByteReader halves({reinterpret_cast<const char*>(value.ptr),
                         static_cast<size_t>(reader_->descr()->type_length())});
      const __int128 high = halves.Read<int64_t>();
      columnar::AppendDecimalText(text_, (high << 64) | halves.Read<uint64_t>(), field_.type.scale);
    } else if constexpr (std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>) {
      if (kind == TypeKind::kDecimal)
        return columnar::AppendDecimalText(text_, value, field_.type.scale);
      AppendText(text_,
                 kind == TypeKind::kInteger ? Value(int64_t{value})
                                            : Value(columnar::DecodeTimestamp(value)),
                 kind);
    } else {
      AppendText(text_, value, kind);
    }
  }

  const Field& field_;
  const int16_t max_definition_level_;
  const std::shared_ptr<parquet::ColumnReader> reader_;
  std::array<int16_t, kValuesPerBatch> definitions_{};
  std::array<int16_t, kValuesPerBatch> repetitions_{};
  std::array<typename Physical::c_type, kValuesPerBatch> values_{};
  int64_t level_count_ = 0;
  int64_t level_index_ = 0;
  int64_t value_index_ = 0;
  std::string text_;
};

std::unique_ptr<ColumnTextReader> MakeColumnTextReader(
    const Field& field, const std::shared_ptr<parquet::ColumnReader>& reader) {
  switch (reader->type()) {
    case parquet::Type::BOOLEAN:
      return std::make_unique<TypedColumnTextReader<parquet::BooleanType>>(field, reader);
    case parquet::Type::INT32:
      return std::make_unique<TypedColumnTextReader<parquet::Int32Type>>(field, reader);
    case parquet::Type::INT64:
      return std::make_unique<TypedColumnTextReader<parquet::Int64Type>>(field, reader);
    case parquet::Type::FLOAT:
      return std::make_unique<TypedColumnTextReader<parquet::FloatType>>(field, reader);
    case parquet::Type::DOUBLE:
      return std::make_unique<TypedColumnTextReader<parquet::DoubleType>>(field, reader);
    case parquet::Type::BYTE_ARRAY:
      return std::make_unique<TypedColumnTextReader<parquet::ByteArrayType>>(field, reader);
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return std::make_unique<TypedColumnTextReader<parquet::FLBAType>>(field, reader);
    default:
      throw std::invalid_argument("column " + field.name + " has an unsupported physical type");
  }
}

class ParquetDecoder final : public FileDecoder {
 public:
  ParquetDecoder(std::span<const Field> fields, const FileHandle& file)
      : fields_(fields), columns_(fields.size()) {
    parquet::ReaderProperties properties(arrow::system_memory_pool());
    properties.enable_buffered_stream();
    properties.set_buffer_size(kReadBufferBytes);
    reader_ = parquet::ParquetFileReader::Open(columnar::Unwrap(arrow::io::ReadableFile::Open(
                                                   file.proc_path(), arrow::system_memory_pool())),
                                               properties);
    const parquet::SchemaDescriptor& schema = *reader_->metadata()->schema();
    for (int leaf = 0; leaf < schema.num_columns(); ++leaf)
      leaves_[schema.GetColumnRoot(leaf)->name()] = leaf;
  }

  bool Next(std::span<Cell> cells) override {
    while (remaining_rows_ == 0) {
      if (next_group_ == reader_->metadata()->num_row_groups()) return false;
      const auto group = reader_->RowGroup(next_group_++);
      remaining_rows_ = group->metadata()->num_rows();
      for (size_t column = 0; column < fields_.size(); ++column) {
        if (const auto leaf = leaves_.find(fields_[column].name); leaf != leaves_.end())
          columns_[column] = MakeColumnTextReader(fields_[column], group->Column(leaf->second));
      }
    }
    --remaining_rows_;
    for (size_t column = 0; column < cells.size(); ++column)
      cells[column] = columns_[column] ? columns_[column]->Next() : Cell();
    return true;
  }

 private:
  const std::span<const Field> fields_;
  std::unique_ptr<parquet::ParquetFileReader> reader_;
  std::map<std::string, int> leaves_;
  std::vector<std::unique_ptr<ColumnTextReader>> columns_;
  int next_group_ = 0;
  int64_t remaining_rows_ = 0;
};

}  // namespace

std::unique_ptr<FileDecoder> MakeParquetDecoder(std::span<const Field> columns,
                                                const FileHandle& file) {
  return std::make_unique<ParquetDecoder>(columns, file);
}

}  // namespace tailrace::lake
