#pragma once

#include <string>

#include "connectors/postgres/codecs.h"
#include "sql/spi/bulk_load.h"

namespace tailrace::postgres {

// Encodes one column's values for COPY or for statement parameters.
class ValueEncoder {
 public:
  // `column` must outlive the encoder.
  ValueEncoder(const sql::LoadColumn& column, int server_version);

  [[nodiscard]] bool has_binary() const { return codec_ != nullptr; }
  // Whether the source's bytes are already in the binary format.
  [[nodiscard]] bool passes_through() const { return passes_through_; }

  // `cell` must have bytes. Both methods throw a row-level Error if the value does not fit the
  // column.
  void AppendBinary(std::string& out, Cell cell, sql::ConversionBuffers& scratch) const;
  void AppendText(std::string& out, Cell cell, sql::ConversionBuffers& scratch) const;

 private:
  const sql::LoadColumn* column_;
  const BinaryCodec* codec_;  // For the target's type.
  // The server would read an infinite interval as a very long finite one.
  bool finite_intervals_;
  bool passes_through_;
};

}  // namespace tailrace::postgres
