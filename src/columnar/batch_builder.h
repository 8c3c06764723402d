#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "columnar/arrow_c.h"
#include "model/types/type.h"
#include "model/types/value.h"

namespace tailrace::columnar {

struct Field {
  std::string name;
  Type type;
};

// Builds an Arrow record batch from Values. Times are in microseconds, and infinite dates are plus
// or minus the maximum integer. A type with no exact Arrow equivalent becomes text.
class BatchBuilder {
 public:
  explicit BatchBuilder(std::vector<Field> fields);
  ~BatchBuilder();

  // `value` must fit the field's type. Throws a row Error if the Arrow type cannot represent it.
  void Append(size_t column, const Value& value);
  void AppendNull(size_t column);

  // Approximate number of bytes appended since the last Export().
  [[nodiscard]] size_t bytes() const { return bytes_; }

  // Moves the rows into `stream` and starts a new batch.
  void Export(OwnedArrowStream& stream);
  // Discards the appended rows, including an incomplete one.
  void Clear();

 private:
  class ColumnBuilder;

  std::vector<ColumnBuilder> columns_;
  size_t bytes_ = 0;
};

}  // namespace tailrace::columnar
