#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "model/schema/table_schema.h"
#include "odbc/charsets.h"

namespace tailrace::odbc {

// A column's type as the catalog reports it. Absent numbers are -1.
struct CatalogType {
  std::string name;
  int64_t length;
  int precision;
  int scale;
  std::string extra;  // Such as the collation, or the character set.
};

// A neutral type, with the vendor's additional constraints on its values.
struct ColumnType {
  Type type;
  std::string cast;      // The type name for CAST. Empty if a parameter should not be cast.
  bool readable = true;  // False if the values have no exact text form.
  size_t row_bytes = 16;

  // For text and binary types.
  std::string charset = kUtf8;
  size_t max_bytes = SIZE_MAX;  // Measured in `charset`.
  bool fixed = false;           // Shorter values are padded.
  bool large = false;
  bool national = true;  // See ParameterDescriptor.

  // For numeric types.
  bool has_nan = false;  // Also supports infinities and subnormal floats.
  int digits = 0;        // The precision of a floating-point decimal.
  int exponent = 0;      // The maximum number of its digits before or after the point.

  [[nodiscard]] std::string FormatMarker() const {
    return cast.empty() ? "?" : "CAST(? AS " + cast + ")";
  }
};

// The vendor's limits on a table's columns.
struct TableLimits {
  size_t key_characters;  // The total for all text columns of a key.
  size_t row_bytes = SIZE_MAX;
  size_t large_columns = SIZE_MAX;
  // The maximum encoded size of a parameter that is not a large object.
  size_t max_inline_bytes = 8000;
  int decimal_digits = 38;
  int fractional_second_digits;
};

// Maps one vendor's types to and from neutral types. Not thread-safe.
class TypeMap {
 public:
  TypeMap(std::string engine, TableLimits limits) : engine_(std::move(engine)), limits_(limits) {}
  virtual ~TypeMap() = default;

  [[nodiscard]] const TableLimits& limits() const { return limits_; }

  // Returns the DDL type name, in the same form as MapType().
  [[nodiscard]] virtual std::string FormatType(const CatalogType& type) const = 0;
  // Return a type that holds the given number of characters or bytes; 0 means unlimited.
  [[nodiscard]] virtual std::string GetTextType(size_t characters) const = 0;
  [[nodiscard]] virtual std::string GetBytesType(size_t bytes) const = 0;
  [[nodiscard]] const ColumnType& GetColumnType(const std::string& native) const;

  // See sql::Catalog.
  [[nodiscard]] std::string MapType(const Type& type, bool in_key = false) const;
  [[nodiscard]] std::string MapColumnType(const TableSchema& table, const Column& column) const;
  // Converts the widest non-key columns to large objects until a row fits, leaving `reserved_bytes`
  // for other columns.
  void FitToRowLimit(std::vector<std::string>& types, const std::vector<bool>& in_key,
                     size_t reserved_bytes) const;

  // Returns an expression for the exact text of `sql`, in ISO format for dates and times. Floats
  // and bytes may be left unconverted.
  [[nodiscard]] virtual std::string BuildTextExpression(const std::string& sql,
                                                        const ColumnType& type) const = 0;
  // Checks the constraints on a value that ColumnType cannot express.
  [[nodiscard]] virtual bool CanRepresent(const Value& /*value*/,
                                          const ColumnType& /*type*/) const {
    return true;
  }

  bool binds_numbers = true;  // If false, integers and floats are sent and read as text.
  std::string utc_suffix;     // Appended to the text of a timestamp with a time zone.
  std::string zero_fraction;  // Required between whole seconds and an offset.

 protected:
  // Helpers for Parse().
  static ColumnType MakeScalar(TypeKind kind, int size = 0, int scale = 0);
  static ColumnType MakeText(int characters, std::string charset, size_t bytes);
  static ColumnType MakeBytes(size_t bytes);
  static ColumnType AsLargeObject(ColumnType type);
  static ColumnType AsFixedLength(ColumnType type);
  static ColumnType MakeUnreadable();

 private:
  // Need not set Type::engine or Type::native.
  [[nodiscard]] virtual ColumnType Parse(const std::string& native) const = 0;
  // Maps a `type` that is neither text nor bytes and is within the limits. Returns an empty string
  // if it must be stored as text.
  [[nodiscard]] virtual std::string MapScalarType(const Type& type, bool in_key) const = 0;

  [[nodiscard]] std::string GetStringType(const Type& type, size_t length) const {
    return type.kind == TypeKind::kBytes ? GetBytesType(length) : GetTextType(length);
  }
  [[nodiscard]] std::vector<std::string> MapTableTypes(const TableSchema& table) const;

  const std::string engine_;
  const TableLimits limits_;
  mutable std::map<std::string, ColumnType> cache_;
};

}  // namespace tailrace::odbc
