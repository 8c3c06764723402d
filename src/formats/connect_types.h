#pragma once

#include <memory>
#include <string>

#include "formats/field_decoder.h"

namespace tailrace::formats {

// One field of a Kafka Connect schema, with Debezium's logical types.
class ConnectField {
 public:
  // The meaning of some logical types depends on the source database.
  enum class Database : uint8_t { kOther, kPostgres, kMysql };

  ConnectField(const JsonNode& schema, Database database, FieldDecoder& decoder);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Type& type() const { return *type_; }
  // Throws a row Error if `value` does not match the schema.
  Field Decode(const JsonNode& value, FieldDecoder& decoder) const;

  enum class Encoding : uint8_t {
    kText,  // In a format that ParseSourceText() accepts.
    kBase64,
    kUnscaled,
    kVariableScale,
    kCount,  // Of `unit_` nanoseconds.
    kParts,  // Of a date, a time or a duration.
    kZonedTimeParts,
    kBits,
    kGeometry,
    kPoint,
    kArray,
    kJson,
  };

 private:
  std::optional<Value> DecodeValue(const JsonNode& value, FieldDecoder& decoder) const;
  Field DecodeArray(const JsonNode& value, FieldDecoder& decoder) const;

  std::string name_;
  const Type* type_ = nullptr;
  Encoding encoding_ = Encoding::kText;
  int64_t unit_ = 0;  // Or a decimal's scale, or the number of bits.
  std::shared_ptr<const ConnectField> element_;
};

}  // namespace tailrace::formats
