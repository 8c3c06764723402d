#pragma once

#include <string>

#include "connectors/mysql/connection.h"
#include "model/schema/table_schema.h"

namespace tailrace::mysql {

// Decodes text in one character set. Text without a Unicode mapping is returned as 0xFF followed by
// the original bytes, which every UTF-8 target rejects.
class CharsetCodec : public Codec {
 public:
  // Whether every string in the character set has a Unicode mapping.
  [[nodiscard]] virtual bool IsAlwaysConvertible() const = 0;
  // Returns false if `bytes` has no Unicode mapping.
  virtual bool AppendUtf8(std::string& out, std::string_view bytes) const = 0;

  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const final;
};

// Returns a codec that converts like the server, whose mapping is queried once and cached. Null if
// `charset` needs no conversion.
const CharsetCodec* GetCharsetCodec(Connection& connection, const std::string& charset);

}  // namespace tailrace::mysql
