#include "formats/field_decoder.h"

#include <absl/strings/escaping.h>

#include "common/mysql_lexer.h"
#include "common/strings.h"
#include "formats/time_parsing.h"
#include "formats/types.h"
#include "model/types/decimal.h"

namespace tailrace::formats {
namespace {

const Type& GetDefaultType(TypeKind kind) {
  static const std::array types{
      MakeNamedType({TypeKind::kBool}),      GetUndeclaredIntegerType(),
      MakeNamedType({TypeKind::kFloat, 64}), MakeNamedType({TypeKind::kDecimal}),
      MakeNamedType({TypeKind::kText}),      MakeNamedType({TypeKind::kJson})};
  return types.at(static_cast<size_t>(kind));
}

bool FitsInType(const Value& value, const Type& type) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    const int64_t high_bits = *integer >> (type.size - 1);
    return high_bits == 0 || high_bits == -1;
  }
  if (const auto* decimal = std::get_if<Decimal>(&value); decimal != nullptr && type.size > 0) {
    const auto parts = SplitDecimal(decimal->digits);
    return !parts || (std::ssize(parts->Normalize().fraction) <= type.scale &&
                      std::ssize(parts->Normalize().whole) <= type.size - type.scale);
  }
  const auto* moment = std::get_if<Timestamp>(&value);
  const auto* time = std::get_if<TimeOfDay>(&value);
  return type.scale == 9 || ((moment == nullptr || moment->nanos % 1000 == 0) &&
                             (time == nullptr || time->nanos % 1000 == 0));
}

}  // namespace

std::string& FieldDecoder::AcquireBuffer() {
  if (used_buffer_count_ == buffers_.size()) buffers_.emplace_back();
  std::string& text = buffers_[used_buffer_count_++];
  text.clear();
  return text;
}

const Type& FieldDecoder::Intern(const Type& type) {
  return types_.try_emplace(type.native + "/" + type.modifier, type).first->second;
}

const Type& FieldDecoder::GetDeclaredType(std::string_view name, Type (*parse)(std::string_view)) {
  auto& known = declared_[parse];
  const auto found = known.find(name);
  return *(found != known.end() ? found : known.emplace(name, &Intern(parse(name))).first)->second;
}

const std::vector<std::string>& FieldDecoder::GetLabels(std::string_view declaration) {
  if (const auto found = labels_.find(declaration); found != labels_.end()) return found->second;
  std::vector<std::string>& labels = labels_[std::string(declaration)];
  for (mysql::Token& token : mysql::Tokenize(declaration)) {
    if (token.kind == mysql::Token::Kind::kBare && token.text == ")") break;
    if (token.kind != mysql::Token::Kind::kBare) labels.push_back(std::move(token.text));
  }
  return labels;
}

Field FieldDecoder::DecodeUntyped(const JsonNode& value) {
  const auto make_field = [&](TypeKind kind, std::string_view text) {
    return Field{value.name, &GetDefaultType(kind), Cell::FromBytes(text)};
  };
  if (value.null()) return {value.name};
  if (value.string()) return make_field(TypeKind::kText, value.text);
  if (value.kind == JsonNode::Kind::kBool) return make_field(TypeKind::kBool, value.text);
  if (value.number() && ToNumber<int64_t>(value.text))
    return make_field(TypeKind::kInteger, value.text);
  std::string& text = AcquireBuffer();
  if (value.number())
    return AppendPlainNumber(text, value.text) ? make_field(TypeKind::kDecimal, text)
                                               : make_field(TypeKind::kText, value.text);
  value.AppendJson(text);
  return make_field(TypeKind::kJson, text);
}

Field FieldDecoder::DecodeTyped(const JsonNode& value, const Type& type) {
  if (value.null()) return {value.name, &type};
  if (value.array() || value.object()) return DecodeUntyped(value);
  if (type.kind == TypeKind::kText || (type.modifier == kLenient && value.text.find("-00") < 8))
    return {value.name, &type, Cell::FromBytes(value.text)};
  if (type.kind == TypeKind::kInteger && value.number()) {
    // JSON has one spelling for each integer but 0.
    if (const int64_t integer = ToNumber<int64_t>(value.text).value_or(0);
        integer != 0 && FitsInType(integer, type))
      return {value.name, &type, Cell::FromBytes(value.text)};
  }
  if (type.kind == TypeKind::kTimestampTz && type.scale >= 6) {
    if (std::string& text = AcquireBuffer(); CanonicalizeUtcTimestamp(value.text, text))
      return {value.name, &type, Cell::FromBytes(text)};
  }
  const std::optional<Value> read = ParseSourceText(value.text, type, AcquireBuffer());
  return read ? MakeField(value.name, *read, type) : DecodeUntyped(value);
}

Field FieldDecoder::MakeField(std::string_view name, const Value& value, const Type& type) {
  std::string& text = AcquireBuffer();
  AppendText(text, value, type.kind);
  if (FitsInType(value, type)) return {name, &type, Cell::FromBytes(text)};
  const Type& wider =
      type.kind <= TypeKind::kDecimal
          ? GetDefaultType(type.kind)
          : Intern(MakeNamedType({.kind = type.kind, .scale = 9, .modifier = type.modifier}));
  return {name, &wider, Cell::FromBytes(text)};
}

void FieldDecoder::DecodeUntypedRow(const JsonNode& row, std::vector<Field>& fields) {
  RequireRow(row);
  for (const JsonNode& value : row) fields.push_back(DecodeUntyped(value));
}

std::optional<Value> ParseSourceText(std::string_view text, const Type& type,
                                     std::string& scratch) {
  switch (type.kind) {
    case TypeKind::kDate:
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return ParseSourceTimestamp(text, type.kind);
    case TypeKind::kTime:
      return ParseSourceTimeOfDay(text);
    case TypeKind::kInterval:
      return ParseSourceInterval(text);
    case TypeKind::kInteger:  // An intermediate program may have rewritten 7 as 7.0.
      if (const size_t point = text.find('.');
          point != std::string_view::npos &&
          text.find_first_not_of('0', point + 1) == std::string_view::npos)
        text = text.substr(0, point);
      break;
    case TypeKind::kDecimal:
      if (AppendPlainNumber(scratch, text)) return Decimal{scratch};
      break;
    case TypeKind::kBytes:  // wal2json omits the \x prefix.
      if (absl::HexStringToBytes(text, &scratch)) return Bytes{scratch};
      break;
    default:
      break;
  }
  return ParseText(text, type, scratch);
}

void RequireRow(const JsonNode& row) {
  if (!row.null() && !row.object()) throw MakeMessageError("the event's row is not a JSON object");
  if (row.subtree_size <= kMaxColumnCount) return;
  size_t column_count = 0;
  for (auto member = row.begin(); member != row.end(); ++member) ++column_count;
  if (column_count > kMaxColumnCount) throw MakeColumnLimitError();
}

std::vector<Field> MakeBeforeImage(std::vector<Field> row, const std::vector<Field>& changed) {
  for (const Field& old : changed) {
    const auto existing = std::ranges::find(row, old.name, &Field::name);
    (existing != row.end() ? *existing : row.emplace_back()) = old;
  }
  return row;
}

void AddNames(const JsonNode& names, std::vector<std::string_view>& out) {
  for (const JsonNode& name : names) {
    if (name.string()) out.push_back(name.text);
  }
}

}  // namespace tailrace::formats
