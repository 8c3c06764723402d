#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/error.h"
#include "model/change/batch.h"
#include "model/change/position.h"
#include "model/schema/table_schema.h"

namespace tailrace {

// A change that the target rejected, or one that is blocked by such a change.
struct Reject {
  int64_t id = 0;  // Increases in the order in which the changes must be applied.
  std::string table_id;
  Operation operation = Operation::kInsert;
  TextRowImage before;  // Values are in the encoding of GetTextCodec().
  TextRowImage after;
  Diagnostic diagnostic;
  WallTime rejected_at;
};

// Conversions to and from the stored format. An empty image is stored as the empty string.
std::string ToJson(const TextRowImage& image);
TextRowImage ParseImage(std::string_view json);
const char* GetName(Operation operation);
Operation ParseOperation(std::string_view name);

}  // namespace tailrace
