#include "columnar/batch_builder.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_decimal.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/util/decimal.h>

#include "columnar/arrow_status.h"
#include "columnar/physical_encoding.h"

namespace tailrace::columnar {
namespace {

std::shared_ptr<arrow::DataType> ToArrowType(const Type& type) {
  switch (type.kind) {
    case TypeKind::kBool:
      return arrow::boolean();
    case TypeKind::kInteger:
      return type.size <= 32 ? arrow::int32() : arrow::int64();
    case TypeKind::kFloat:
      return type.size == 32 ? arrow::float32() : arrow::float64();
    case TypeKind::kDecimal:
      if (!FitsDecimal128(type)) break;
      return arrow::decimal128(type.size, type.scale);
    case TypeKind::kBytes:
      return arrow::large_binary();
    case TypeKind::kDate:
      return arrow::date32();
    case TypeKind::kTime:
      return arrow::time64(arrow::TimeUnit::MICRO);
    case TypeKind::kTimestamp:
      return arrow::timestamp(arrow::TimeUnit::MICRO);
    case TypeKind::kTimestampTz:
      return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
    default:
      break;
  }
  return arrow::large_utf8();
}

}  // namespace

class BatchBuilder::ColumnBuilder {
 public:
  explicit ColumnBuilder(Field field)
      : field_(std::move(field)),
        arrow_type_(ToArrowType(field_.type)),
        builder_(Unwrap(arrow::MakeBuilder(arrow_type_, arrow::system_memory_pool()))) {}

  // Returns the approximate size of `value` in bytes.
  size_t Append(const Value& value) {
    switch (arrow_type_->id()) {
      case arrow::Type::BOOL:
        return AppendAs<arrow::BooleanBuilder>(std::get<bool>(value));
      case arrow::Type::INT32:
        return AppendAs<arrow::Int32Builder>(static_cast<int32_t>(std::get<int64_t>(value)));
      case arrow::Type::INT64:
        return AppendAs<arrow::Int64Builder>(std::get<int64_t>(value));
      case arrow::Type::FLOAT:
        return AppendAs<arrow::FloatBuilder>(std::get<float>(value));
      case arrow::Type::DOUBLE:
        return AppendAs<arrow::DoubleBuilder>(std::get<double>(value));
      case arrow::Type::DECIMAL128: {
        const __int128 unscaled = ToUnscaledInteger(value, field_.type);
        return AppendAs<arrow::Decimal128Builder>(arrow::Decimal128(
            static_cast<int64_t>(unscaled >> 64), static_cast<uint64_t>(unscaled)));
      }
      case arrow::Type::DATE32:
        return AppendAs<arrow::Date32Builder>(EncodeTimestamp<int32_t>(value, field_.type));
      case arrow::Type::TIME64:
        return AppendAs<arrow::Time64Builder>(std::get<TimeOfDay>(value).nanos / 1000);
      case arrow::Type::TIMESTAMP:
        return AppendAs<arrow::TimestampBuilder>(EncodeTimestamp<int64_t>(value, field_.type));
      case arrow::Type::LARGE_BINARY:
        return AppendBytes(std::get<Bytes>(value).bytes);
      default:
        if (const auto* text = std::get_if<Text>(&value)) return AppendBytes(text->text);
        text_.clear();
        AppendText(text_, value, field_.type.kind);
        return AppendBytes(text_);
    }
  }

  void AppendNull() { CheckStatus(builder_->AppendNull()); }

  [[nodiscard]] std::shared_ptr<arrow::Field> field() const {
    return arrow::field(field_.name, arrow_type_);
  }

  std::shared_ptr<arrow::Array> Finish() { return Unwrap(builder_->Finish()); }

 private:
  template <typename Builder, typename T>
  size_t AppendAs(const T& value) {
    CheckStatus(static_cast<Builder&>(*builder_).Append(value));
    return sizeof(T);
  }

  size_t AppendBytes(std::string_view bytes) {
    return AppendAs<arrow::LargeBinaryBuilder>(bytes) + bytes.size();
  }

  Field field_;
  std::shared_ptr<arrow::DataType> arrow_type_;
  std::unique_ptr<arrow::ArrayBuilder> builder_;
  std::string text_;
};

BatchBuilder::BatchBuilder(std::vector<Field> fields) {
  for (Field& field : fields) columns_.emplace_back(std::move(field));
}

BatchBuilder::~BatchBuilder() = default;

void BatchBuilder::Append(size_t column, const Value& value) {
  bytes_ += columns_[column].Append(value);
}

void BatchBuilder::AppendNull(size_t column) {
  columns_[column].AppendNull();
  bytes_ += sizeof(int64_t);
}

void BatchBuilder::Clear() {
  for (ColumnBuilder& column : columns_) column.Finish();
  bytes_ = 0;
}

void BatchBuilder::Export(OwnedArrowStream& stream) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (ColumnBuilder& column : columns_) {
    fields.push_back(column.field());
    arrays.push_back(column.Finish());
  }
  bytes_ = 0;
  const auto batch = arrow::RecordBatch::Make(arrow::schema(fields), arrays[0]->length(), arrays);
  CheckStatus(arrow::ExportRecordBatchReader(Unwrap(arrow::RecordBatchReader::Make({batch})),
                                             stream.get()));
}

}  // namespace tailrace::columnar
