#pragma once

#include <string>
#include <string_view>

#include "model/schema/table_schema.h"
#include "model/types/array_literal.h"

namespace tailrace::postgres {

inline constexpr const char* kEngine = "postgres";

// The binary wire format of a common type. All other types are transferred as text.
class BinaryCodec : public Codec {
 public:
  // `value` must have the codec's type. Throws a row-level Error if PostgreSQL cannot represent it.
  virtual void Encode(std::string& out, const Value& value) const = 0;

  // Appends the binary format of `text`, the server's text output.
  virtual void EncodeText(std::string& out, std::string_view text, const Type& type) const;
};

// Returns the codec for a PostgreSQL type, or null if the type is transferred as text.
const BinaryCodec* FindBinaryCodec(const Type& type);

// Returns whether every column of `table` has a binary codec.
bool HasOnlyBinaryColumns(const TableSchema& table);

// Returns the codec of the source's cells of `type`.
const Codec& GetSourceCodec(const Type& type);

// Every connection sets lc_monetary to C, in which the text of money has this scale.
inline constexpr int kSessionMoneyScale = 2;

// Appends the text that a connection reads as `value`, which must fit `type`.
void AppendInputText(std::string& out, const Value& value, const Type& type);
// Returns the text that a connection reads as the value of one of the source's cells.
std::string FormatCellAsInput(const Type& type, std::string_view cell);

// Calls `visit` for each non-NULL element of `text` if `type` is an array, otherwise for `text`.
template <typename Visitor>
void ForEachElement(std::string_view text, const Type& type, const Visitor& visit) {
  if (type.kind != TypeKind::kArray) return visit(text);
  RewriteArray(text, "{}", [&](std::string_view element) {
    visit(element);
    return std::string();
  });
}

// Returns the codec of text, whose binary and text formats are identical.
const BinaryCodec& GetPlainTextCodec();

// Timestamps count microseconds from 2000-01-01.
inline constexpr int64_t kSecondsTo2000 = 946'684'800;

}  // namespace tailrace::postgres
