#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <array>

#include "columnar/physical_encoding.h"
#include "common/bytes.h"
#include "common/error.h"
#include "common/map_to_vector.h"
#include "connectors/lake/formats.h"

namespace tailrace::lake {
namespace {

using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;
using Physical = parquet::Type;

constexpr int kWideDecimalBytes = 16;
// Longer min/max statistics are omitted.
constexpr size_t kMaxStatisticBytes = 256;
// Small, so that high-cardinality columns soon fall back to plain encoding and skip the hashing.
constexpr int64_t kDictionaryBytes = 64 << 10;
// Small enough that a page is still in the CPU cache when it is compressed.
constexpr int64_t kPageBytes = 128 << 10;

Physical::type GetPhysicalType(const Field& field) {
  switch (field.storage_type) {
    case StorageType::kBool:
      return Physical::BOOLEAN;
    case StorageType::kInt32:
    case StorageType::kDate:
      return Physical::INT32;
    case StorageType::kInt64:
    case StorageType::kTimestamp:
    case StorageType::kTimestampTz:
      return Physical::INT64;
    case StorageType::kFloat:
      return Physical::FLOAT;
    case StorageType::kDouble:
      return Physical::DOUBLE;
    case StorageType::kDecimal:
      if (field.type.size > 18) return Physical::FIXED_LEN_BYTE_ARRAY;
      return field.type.size > 9 ? Physical::INT64 : Physical::INT32;
    default:
      return Physical::BYTE_ARRAY;
  }
}

std::shared_ptr<const LogicalType> GetLogicalType(const Field& field) {
  switch (field.storage_type) {
    case StorageType::kDecimal:
      return LogicalType::Decimal(field.type.size, field.type.scale);
    case StorageType::kDate:
      return LogicalType::Date();
    case StorageType::kTimestamp:
    case StorageType::kTimestampTz:
      return LogicalType::Timestamp(field.storage_type == StorageType::kTimestampTz,
                                    LogicalType::TimeUnit::MICROS);
    case StorageType::kText:
      return LogicalType::String();
    case StorageType::kJson:
      return LogicalType::JSON();
    default:
      return LogicalType::None();
  }
}

NodePtr MakeSchemaNode(const Field& field) {
  if (field.storage_type == StorageType::kNameList) {
    const NodePtr name = PrimitiveNode::Make("element", Repetition::REQUIRED, LogicalType::String(),
                                             Physical::BYTE_ARRAY);
    return GroupNode::Make(field.name, Repetition::OPTIONAL,
                           {GroupNode::Make("list", Repetition::REPEATED, {name})},
                           LogicalType::List());
  }
  const Physical::type physical = GetPhysicalType(field);
  return PrimitiveNode::Make(field.name, Repetition::OPTIONAL, GetLogicalType(field), physical,
                             physical == Physical::FIXED_LEN_BYTE_ARRAY ? kWideDecimalBytes : -1);
}

// One column's values in the layout that parquet::ColumnWriter accepts.
struct ColumnBuffer {
  std::vector<int16_t> definitions;
  std::vector<int16_t> repetitions;  // Only for a list.
  std::vector<int32_t> int32s;
  std::vector<int64_t> int64s;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::string bytes;
  std::vector<uint32_t> lengths;
};

class ParquetRowBuffer final : public RowBuffer {
 public:
  explicit ParquetRowBuffer(std::span<const Field> fields)
      : fields_(fields), columns_(fields.size()) {}

  [[nodiscard]] const ColumnBuffer& column(size_t index) const { return columns_[index]; }

  void Append(size_t column, const Value& value) override {
    const Field& field = fields_[column];
    ColumnBuffer& buffer = columns_[column];
    if (field.storage_type == StorageType::kNameList)
      return AppendNames(buffer, std::get<Text>(value).text);
    Push<int16_t>(buffer.definitions, 1);
    switch (field.storage_type) {
      case StorageType::kBool:
        return Push<int32_t>(buffer.int32s, std::get<bool>(value) ? 1 : 0);
      case StorageType::kInt32:
        return Push(buffer.int32s, static_cast<int32_t>(std::get<int64_t>(value)));
      case StorageType::kInt64:
        return Push(buffer.int64s, std::get<int64_t>(value));
      case StorageType::kFloat:
        return Push(buffer.floats, std::get<float>(value));
      case StorageType::kDouble:
        return Push(buffer.doubles, std::get<double>(value));
      case StorageType::kDecimal:
        return AppendDecimal(buffer, GetPhysicalType(field),
                             columnar::ToUnscaledInteger(value, field.type));
      case StorageType::kDate:
        return Push(buffer.int32s, columnar::EncodeTimestamp<int32_t>(value, field.type));
      case StorageType::kTimestamp:
      case StorageType::kTimestampTz:
        return Push(buffer.int64s, columnar::EncodeTimestamp<int64_t>(value, field.type));
      default:
        if (const auto* text = std::get_if<Text>(&value)) return AppendBytes(buffer, text->text);
        if (const auto* bytes = std::get_if<Bytes>(&value))
          return AppendBytes(buffer, bytes->bytes);
        text_.clear();
        AppendText(text_, value, field.type.kind);
        return AppendBytes(buffer, text_);
    }
  }

  void AppendNull(size_t column) override {
    Push<int16_t>(columns_[column].definitions, 0);
    if (fields_[column].storage_type == StorageType::kNameList)
      Push<int16_t>(columns_[column].repetitions, 0);
  }

 private:
  template <typename T>
  void Push(std::vector<T>& values, T value) {
    values.push_back(value);
    bytes_ += sizeof value;
  }

  void AppendBytes(ColumnBuffer& buffer, std::string_view bytes) {
    Push(buffer.lengths, static_cast<uint32_t>(bytes.size()));
    buffer.bytes += bytes;
    bytes_ += bytes.size();
  }

  void AppendDecimal(ColumnBuffer& buffer, Physical::type physical, __int128 unscaled) {
    if (physical == Physical::INT32) return Push(buffer.int32s, static_cast<int32_t>(unscaled));
    if (physical == Physical::INT64) return Push(buffer.int64s, static_cast<int64_t>(unscaled));
    AppendBigEndian(buffer.bytes, static_cast<int64_t>(unscaled >> 64));
    AppendBigEndian(buffer.bytes, static_cast<uint64_t>(unscaled));
    bytes_ += kWideDecimalBytes;
  }

  void AppendNames(ColumnBuffer& buffer, std::string_view names) {
    int16_t repetition = 0;
    for (ByteReader reader(names); !reader.rest().empty(); repetition = 1) {
      Push<int16_t>(buffer.definitions, 2);
      Push(buffer.repetitions, repetition);
      AppendBytes(buffer, reader.ReadTerminated());
    }
  }

  const std::span<const Field> fields_;
  std::vector<ColumnBuffer> columns_;
  std::string text_;
};

template <typename Writer, typename T>
void WriteAs(parquet::ColumnWriter& writer, const ColumnBuffer& buffer, const T* values) {
  static_cast<Writer&>(writer).WriteBatch(
      std::ssize(buffer.definitions), buffer.definitions.data(),
      buffer.repetitions.empty() ? nullptr : buffer.repetitions.data(), values);
}

void WriteValues(parquet::ColumnWriter& writer, const ColumnBuffer& buffer) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(buffer.bytes.data());
  switch (writer.type()) {
    case Physical::BOOLEAN: {
      const auto flags = std::make_unique<bool[]>(buffer.int32s.size());
      std::ranges::copy(buffer.int32s, flags.get());
      return WriteAs<parquet::BoolWriter>(writer, buffer, flags.get());
    }
    case Physical::INT32:
      return WriteAs<parquet::Int32Writer>(writer, buffer, buffer.int32s.data());
    case Physical::INT64:
      return WriteAs<parquet::Int64Writer>(writer, buffer, buffer.int64s.data());
    case Physical::FLOAT:
      return WriteAs<parquet::FloatWriter>(writer, buffer, buffer.floats.data());
    case Physical::DOUBLE:
      return WriteAs<parquet::DoubleWriter>(writer, buffer, buffer.doubles.data());
    case Physical::FIXED_LEN_BYTE_ARRAY: {
      std::vector<parquet::FixedLenByteArray> values;
      for (size_t offset = 0; offset < buffer.bytes.size(); offset += kWideDecimalBytes)
        values.emplace_back(bytes + offset);
      return WriteAs<parquet::FixedLenByteArrayWriter>(writer, buffer, values.data());
    }
    default: {
      std::vector<parquet::ByteArray> values;
      values.reserve(buffer.lengths.size());
      for (const uint32_t length : buffer.lengths)
        values.emplace_back(length, std::exchange(bytes, bytes + length));
      return WriteAs<parquet::ByteArrayWriter>(writer, buffer, values.data());
    }
  }
}

struct StringOutputStream final : arrow::io::OutputStream {
  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    bytes.append(static_cast<const char*>(data), size);
    position += size;
    return {};
  }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

  std::string bytes;
  int64_t position = 0;
};

class ParquetEncoder final : public FileEncoder {
 public:
  ParquetEncoder(std::span<const Field> fields, Compression compression)
      : fields_(fields), compression_(compression) {}

  void AddRowGroup(std::span<const RowBuffer* const> rows, std::string& out) override {
    WriteTo(out, [&] {
      parquet::RowGroupWriter& group = *writer_->AppendRowGroup();
      for (size_t column = 0; column < fields_.size(); ++column) {
        parquet::ColumnWriter& writer = *group.NextColumn();
        for (const RowBuffer* part : rows)
          WriteValues(writer, static_cast<const ParquetRowBuffer*>(part)->column(column));
      }
      group.Close();
    });
    ++row_group_count_;
  }

  void Finish(std::string& out) override {
    WriteTo(out, [&] { writer_->Close(); });
  }

  // The schema; each group's entry in the footer; and the new group's page headers.
  [[nodiscard]] size_t GetMaxOverhead() const override {
    size_t per_group = 64;
    for (const Field& field : fields_)
      per_group += 256 + field.name.size() +
                   (GetPhysicalType(field) == Physical::BYTE_ARRAY ? 2 * kMaxStatisticBytes : 0);
    return 256 + ((row_group_count_ + 4) * per_group);
  }

 private:
  template <typename Work>
  void WriteTo(std::string& out, const Work& write) {
    stream_->bytes.swap(out);
    try {
      if (!writer_) Open();
      write();
    } catch (const std::exception& error) {
      ThrowIfAnyError({{.message = std::string("cannot write Parquet: ") + error.what()}});
    }
    stream_->bytes.swap(out);
  }

  void Open() {
    constexpr std::array kCodecs{arrow::Compression::ZSTD, arrow::Compression::SNAPPY,
                                 arrow::Compression::GZIP, arrow::Compression::LZ4,
                                 arrow::Compression::UNCOMPRESSED};
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(arrow::system_memory_pool())
        ->compression(kCodecs.at(static_cast<size_t>(compression_)))
        ->dictionary_pagesize_limit(kDictionaryBytes)
        ->data_pagesize(kPageBytes)
        ->max_statistics_size(kMaxStatisticBytes)
        ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
        ->disable_write_page_index();
    const NodePtr root =
        GroupNode::Make("schema", Repetition::REQUIRED, MapToVector(fields_, MakeSchemaNode));
    writer_ = parquet::ParquetFileWriter::Open(stream_, std::static_pointer_cast<GroupNode>(root),
                                               properties.build());
  }

  const std::span<const Field> fields_;
  const Compression compression_;
  const std::shared_ptr<StringOutputStream> stream_ = std::make_shared<StringOutputStream>();
  std::unique_ptr<parquet::ParquetFileWriter> writer_;
  size_t row_group_count_ = 0;
};

}  // namespace

constexpr FileCodecFactory kParquetFactory{
    [](std::span<const Field> columns) -> std::unique_ptr<RowBuffer> {
      return std::make_unique<ParquetRowBuffer>(columns);
    },
    [](std::span<const Field> columns, Compression compression) -> std::unique_ptr<FileEncoder> {
      return std::make_unique<ParquetEncoder>(columns, compression);
    },
    MakeParquetDecoder};

}  // namespace tailrace::lake
