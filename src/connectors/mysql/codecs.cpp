#include "connectors/mysql/codecs.h"

#include <fmt/format.h>

#include "common/strings.h"
#include "connectors/mysql/charsets.h"
#include "connectors/mysql/types.h"
#include "model/types/time_format.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::mysql {
namespace {

class PassthroughCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    if (type.kind == TypeKind::kBytes) return Bytes{bytes};
    if (type.kind == TypeKind::kBool) return bytes != "0";
    return GetTextCodec().Decode(bytes, type, scratch);
  }
};

class IntegerCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    return GetTextCodec().Decode(bytes, type, scratch);
  }

  // Sorts in numeric order, in which targets apply rows fastest.
  std::string_view NormalizeKey(std::string_view bytes, std::string& scratch) const override {
    scratch.clear();
    AppendBigEndian(scratch, ToNumber<int64_t>(bytes).value_or(0) ^ INT64_MIN);
    return scratch;
  }
};

// The server's text is always that of a double.
class FloatCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    const Value wide =
        GetTextCodec().Decode(bytes, {.kind = TypeKind::kFloat, .size = 64}, scratch);
    return type.size == 32 ? Value(static_cast<float>(std::get<double>(wide))) : wide;
  }
};

class DateTimeCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& /*scratch*/) const override {
    if (const auto timestamp = ParseTimestampText(
            bytes, type.kind == TypeKind::kDate ? TypeKind::kDate : TypeKind::kTimestamp))
      return *timestamp;
    return Text{sql::TrimTrailingZeros(bytes)};
  }
};

}  // namespace

std::string FormatSelectItem(const Column& column, const std::string& expression) {
  const ParsedColumnType native(column.type.native);
  // Otherwise FLOAT is printed with six digits.
  if (column.type.kind == TypeKind::kFloat) return expression + " * 1e0";
  if (native.name == "year" && native.size == 2) return fmt::format("YEAR({})", expression);
  if (native.name == "bit" || native.name == "year")
    return fmt::format("CAST({} AS UNSIGNED)", expression);
  if (native.zerofill) return expression + " + 0";
  if (native.HasLabels() && native.charset != "binary")
    return fmt::format("CONVERT({} USING utf8mb4)", expression);
  return expression;
}

const Codec& GetPassthroughCodec() {
  static const PassthroughCodec codec;
  return codec;
}

const Codec& SelectColumnCodec(Connection& connection, const Column& column) {
  static const IntegerCodec integer;
  static const FloatCodec floating;
  static const DateTimeCodec date_time;
  if (const Codec* codec = GetCharsetCodec(connection, column.encoding)) return *codec;
  if (column.type.kind == TypeKind::kInteger) return integer;
  if (column.type.kind == TypeKind::kFloat) return floating;
  return column.type.modifier == kLenient ? date_time : GetPassthroughCodec();
}

}  // namespace tailrace::mysql
