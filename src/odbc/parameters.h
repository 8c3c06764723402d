#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "odbc/handle.h"

namespace tailrace::odbc {

// The C buffer type in which a value is exchanged with the driver.
enum class BufferType : uint8_t { kInteger, kDouble, kAscii, kWide, kBytes };

// Describes one parameter of a statement.
struct ParameterDescriptor {
  BufferType buffer_type;
  // Binds wide text as a national character type, not in the server's character set.
  bool national = true;
  size_t lob_threshold_bytes = SIZE_MAX;  // A longer value is sent as a large object.
};

// The concatenated values of a statement's parameters.
struct ParameterRow {
  std::string bytes;
  std::vector<SQLLEN> lengths;  // SQL_NULL_DATA for NULL.

  void Append(const ParameterRow& other) {
    bytes += other.bytes;
    lengths.insert(lengths.end(), other.lengths.begin(), other.lengths.end());
  }
  void Clear() {
    bytes.clear();
    lengths.clear();
  }
};

// Rows for one execution of a statement.
class ParameterArray {
 public:
  explicit ParameterArray(std::vector<ParameterDescriptor> descriptors)
      : descriptors_(std::move(descriptors)), buffers_(descriptors_.size()) {}

  [[nodiscard]] size_t rows() const { return rows_; }
  // Returns true if `row` can be added without exceeding `max_bytes`. A row with a large object is
  // sent alone, since not every driver accepts one in an array.
  [[nodiscard]] bool CanAdd(const ParameterRow& row, size_t max_bytes) const;
  void Add(const ParameterRow& row);
  void Clear();

  // The array must not change until `statement` has been executed. Returns the first failure.
  SQLRETURN BindTo(SQLHSTMT statement);
  // Valid after execution. A driver may report success although some rows failed.
  [[nodiscard]] bool AllSucceeded() const;
  // Valid once all results have been consumed.
  [[nodiscard]] bool AllProcessed() const { return AllSucceeded() && processed_ == rows_; }

 private:
  struct ColumnBuffer {
    size_t width = 0;
    std::vector<char> values;
    std::vector<SQLLEN> lengths;
  };

  [[nodiscard]] bool HasLongValue(const ParameterRow& row) const;
  void FillColumnBuffers();
  SQLRETURN Bind(SQLHSTMT statement, size_t index);

  const std::vector<ParameterDescriptor> descriptors_;
  ParameterRow buffered_rows_;  // Concatenated in row order.
  size_t rows_ = 0;
  bool has_long_value_ = false;
  std::vector<ColumnBuffer> buffers_;
  std::vector<SQLUSMALLINT> row_statuses_;
  SQLULEN processed_ = 0;
};

}  // namespace tailrace::odbc
