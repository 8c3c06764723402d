#include "connectors/mysql/target/encoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/strings.h"
#include "connectors/mysql/connection.h"
#include "connectors/mysql/target/json_numbers.h"
#include "model/types/convert.h"
#include "model/types/decimal.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::mysql {
namespace {

bool CanPassBytesThrough(const sql::LoadColumn& column, const ParsedColumnType& native,
                         bool same_type) {
  const Column& source = *column.source;
  if (source.type.engine != kEngine || source.codec == &GetTextCodec() ||
      column.key_remapper != nullptr || column.type.kind == TypeKind::kJson)
    return false;
  // Some character sets have two encodings of one character.
  return same_type || (source.encoding == native.charset &&
                       (native.name == "varchar" || native.name.ends_with("text")));
}

bool IsNumber(TypeKind kind) {
  return kind == TypeKind::kBool || kind == TypeKind::kInteger || kind == TypeKind::kFloat ||
         kind == TypeKind::kDecimal;
}

// FLOAT(M,D) rounds to `scale` digits, then stores the nearest float.
bool SurvivesRounding(double number, const Type& type, int scale) {
  const double rounded = ToNumber<double>(fmt::format("{:.{}f}", number, scale)).value_or(0);
  return (type.size == 32 ? static_cast<float>(rounded) : rounded) == number;
}

}  // namespace

Encoder::Encoder(const sql::LoadColumn& column, bool misreads_json, bool is_mariadb)
    : column_(column),
      native_(column.type.native),
      same_type_(column.source->type.engine == kEngine &&
                 column.source->type.native == column.type.native),
      passes_bytes_(CanPassBytesThrough(column, native_, same_type_)),
      empty_is_error_value_(native_.name == "enum" && !std::ranges::contains(native_.labels, "") &&
                            column.source->type.engine == kEngine &&
                            column.source->type.native.starts_with("enum(")),
      misreads_json_(misreads_json),
      is_mariadb_(is_mariadb) {}

std::string Encoder::FormatAssignment(const std::string& variable) const {
  const TypeKind kind = column_.type.kind;
  // As text, a BIT value would be read as bytes, and a YEAR of 0 as 2000.
  if (native_.name == "bit" || native_.name == "year")
    return fmt::format("CAST({} AS UNSIGNED)", variable);
  const bool converts = !native_.charset.empty() && !native_.charset.starts_with("utf8") &&
                        native_.charset != "binary" && (!passes_bytes_ || native_.HasLabels());
  return converts || kind == TypeKind::kJson || kind == TypeKind::kUuid || kind == TypeKind::kOther
             ? fmt::format("CONVERT({} USING utf8mb4)", variable)
             : "";
}

void Encoder::AppendField(std::string& out, Cell cell) {
  if (cell.null()) {
    out += "\\N";
  } else {
    AppendEscaped(out, EncodeCell(cell));
  }
}

void Encoder::AppendLiteral(std::string& out, Cell cell) {
  if (cell.null()) {
    out += "NULL";
    return;
  }
  const TypeKind kind = column_.type.kind;
  const std::string_view text = EncodeCell(cell);
  if (IsNumber(kind)) {
    out += text;
    if (kind == TypeKind::kFloat && !text.contains('e')) out += "e0";
    return;
  }
  if (kind == TypeKind::kJson) out += "CAST(";
  if (kind == TypeKind::kBytes || native_.charset == "binary") {
    out += "_binary";
  } else if (passes_bytes_ && !native_.HasLabels() && !native_.charset.empty()) {
    (out += '_') += native_.charset;
  }
  AppendEscaped(out += '\'', text);
  out += kind == TypeKind::kJson ? "' AS JSON)" : "'";
}

std::string_view Encoder::EncodeCell(Cell cell) {
  if (passes_bytes_ || IsEnumErrorValue(cell)) return cell.bytes();
  const Value value = column_.ConvertCell(cell, scratch_);
  const std::string_view text = FormatValue(value);
  if (!IsStoredExactly(value, text))
    throw MakeConversionError(value, column_.type.kind, column_.type);
  return text;
}

std::string_view Encoder::FormatValue(const Value& value) {
  const TypeKind kind = column_.type.kind;
  if (const auto* text = std::get_if<Text>(&value))
    return kind == TypeKind::kJson
               ? text_ = RewriteJsonNumbers(text->text, column_.type, misreads_json_)
               : text->text;
  if (const auto* bytes = std::get_if<Bytes>(&value)) return bytes->bytes;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "1" : "0";
  text_.clear();
  // The server parses a double, and a float's shortest text could round to an adjacent float.
  const auto* narrow = std::get_if<float>(&value);
  AppendText(text_, narrow != nullptr ? Value(static_cast<double>(*narrow)) : value,
             kind == TypeKind::kTimestampTz ? TypeKind::kTimestamp : kind);
  // The server would report trailing zeros as truncated digits.
  if (kind == TypeKind::kDecimal) return sql::TrimTrailingZeros(text_);
  return text_;
}

bool Encoder::IsStoredExactly(const Value& value, std::string_view text) const {
  const Type& type = column_.type;
  if (native_.HasLabels()) return HasValidLabels(text);
  if (native_.name == "char")
    return !text.ends_with(' ') || column_.source->type.modifier == kPadded;
  if (native_.name == "binary") return std::ssize(text) == native_.size;
  if (native_.name == "bit") return !text.starts_with('-');
  if (native_.name == "year") return text == "0" || text.size() == 4;
  if (type.kind == TypeKind::kDecimal) return SplitDecimal(text).has_value();
  if (type.kind == TypeKind::kFloat) {
    const double number = ToNumber<double>(text).value_or(NAN);
    // MariaDB stores -0 as 0.
    if (is_mariadb_ && number == 0 && std::signbit(number)) return false;
    return std::isfinite(number) &&
           (native_.scale < 0 || SurvivesRounding(number, type, native_.scale));
  }
  // The server would clamp some years outside 0000-9999.
  if (std::holds_alternative<Timestamp>(value)) return text.find('-') == 4 && !text.ends_with("BC");
  return true;
}

// Requires exact labels. The server would also accept a different case or a label's index, and it
// reorders the members of a SET.
bool Encoder::HasValidLabels(std::string_view text) const {
  if (same_type_ && !text.empty()) return true;
  if (native_.name == "enum") return std::ranges::contains(native_.labels, text);
  auto next = native_.labels.begin();
  for (const std::string& member : Split(text, ',')) {
    next = std::find(next, native_.labels.end(), member);
    if (next++ == native_.labels.end()) return false;
  }
  return true;
}

}  // namespace tailrace::mysql
