#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "columnar/arrow_c.h"
#include "model/change/row.h"

namespace tailrace::columnar {

// Reads an Arrow stream row by row. A cell holds the bytes of a string or binary value, or a number
// in native byte order. Other types are not supported.
class RowStream {
 public:
  explicit RowStream(OwnedArrowStream& stream);
  ~RowStream();

  // Reads the next row into `cells`, which are valid until the next call. Returns false at the end.
  bool Next(std::span<Cell> cells);
  // Like Next(), but reads all columns, of any type, in Arrow's text format.
  bool NextAsText(std::vector<std::optional<std::string>>& texts);

 private:
  struct Impl;

  bool Advance();

  std::unique_ptr<Impl> impl_;
};

}  // namespace tailrace::columnar
