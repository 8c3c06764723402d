#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/types/value.h"
#include "sql/spi/dialect.h"
#include "sql/spi/type_name.h"

namespace tailrace::warehouse {

class Dialect : public sql::Dialect {
 public:
  [[nodiscard]] const sql::DialectFeatures& features() const final { return features_; }
  // Uses backslash escapes, so the literal stays on one line.
  [[nodiscard]] std::string QuoteLiteral(std::string_view text) const override;
  [[nodiscard]] std::string FormatConstant(std::string_view text, TypeKind kind) const override;
  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override;
  [[nodiscard]] std::string BuildIsTrue(const std::string& value) const final {
    return "coalesce(" + value + ", FALSE)";
  }
  // The condition is never NULL, so it can be negated.
  [[nodiscard]] std::string BuildFlagTest(const std::vector<std::string>& flags) const final {
    return (flags.size() == 1 ? flags[0] : "coalesce(" + Join(flags) + ")") + " IS NOT NULL";
  }
  // Allows only increasing the precision of a numeric type.
  [[nodiscard]] bool CanChangeType(const std::string& from, const std::string& to) const override;

  // Returns the narrowest type that holds every value of the source `type`, in ParseType()'s
  // format.
  [[nodiscard]] std::string MapType(const Type& type) const;
  [[nodiscard]] virtual Type ParseType(const std::string& native) const = 0;
  // Returns an expression whose Warehouse::Select() result GetTextCodec() can decode, except that a
  // timestamp may be a count of microseconds.
  [[nodiscard]] virtual std::string CastToText(const std::string& sql, const Type& type) const = 0;

  // Throws a row Error for a value that fits the engine-neutral type but not the warehouse's.
  void CheckValue(const Value& value, const Type& type) const;

 protected:
  // Initializes the features that all warehouses share.
  Dialect(size_t max_name_characters, const char* text_type);

  // Returns an empty string if only text can hold `type`. A decimal has a precision of at most 38,
  // and a time has at most six fractional digits.
  [[nodiscard]] virtual std::string MapNativeType(const Type& type) const = 0;
  [[nodiscard]] virtual size_t GetMaxBytes(const Type& /*type*/) const { return SIZE_MAX; }

  // Returns the leading key columns by which every warehouse can cluster, quoted.
  [[nodiscard]] std::string BuildClusterKey(const TableSchema& table) const;

  sql::DialectFeatures features_;
};

}  // namespace tailrace::warehouse
