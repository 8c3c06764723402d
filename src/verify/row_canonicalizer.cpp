#include "verify/row_canonicalizer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cmath>

#include "model/types/array_literal.h"
#include "model/types/convert.h"
#include "model/types/decimal.h"
#include "verify/json_canonicalizer.h"

namespace tailrace {
namespace {

bool IsIntegral(TypeKind kind) { return kind == TypeKind::kInteger || kind == TypeKind::kBool; }

// Parses `text` as a value of the other side's `type`, if it represents one.
std::optional<Value> ParseAsType(std::string_view text, const Type& type, std::string& scratch) {
  if (type.kind == TypeKind::kBool && (text == "0" || text == "1")) return text == "1";
  if (type.kind == TypeKind::kTimestampTz && text.ends_with("+00:00")) text.remove_suffix(3);
  const std::optional<Value> value = ParseText(text, type, scratch);
  if (!value)
    return type.kind == TypeKind::kBytes ? std::optional<Value>(Bytes{text}) : std::nullopt;
  // "007" is not 7.
  if (type.kind == TypeKind::kDecimal && IsZeroPadded(text)) return {};
  return type.kind == TypeKind::kInteger && FormatPlainNumber(*value) != text ? std::nullopt
                                                                              : value;
}

// Appends the canonical form of one value. The first byte is a type tag.
struct CanonicalValueWriter {
  std::string& out;
  const Type& own;
  const Type& other;
  bool fast;
  bool is_source;  // `own` is the source's type.
  bool in_key;

  void operator()(bool value) const { (*this)(int64_t{value ? 1 : 0}); }

  void operator()(int64_t value) const {
    if (!IsIntegral(other.kind) && !IsRepresentedAsText(other.kind))
      return (*this)(Decimal{FormatPlainNumber(value)});
    AppendBigEndian(out += 'i', static_cast<uint64_t>(value) ^ (uint64_t{1} << 63));
  }

  void operator()(std::floating_point auto value) const {
    if (other.kind != TypeKind::kFloat && !IsRepresentedAsText(other.kind))
      return (*this)(Decimal{FormatPlainNumber(value)});
    // Adding 0 turns -0 into 0, which identifies the same row.
    AppendNative<double>(out += 'f', std::isnan(value) ? NAN : value + (in_key ? 0.0 : -0.0));
  }

  void operator()(Decimal value) const {
    const auto parts = SplitDecimal(value.digits);
    const DecimalParts digits = parts ? parts->Normalize() : DecimalParts{.whole = value.digits};
    out += digits.negative ? '-' : '+';
    ((out += digits.whole) += '.') += digits.fraction;
  }

  void operator()(Bytes value) const { (out += 'b') += value.bytes; }
  void operator()(TimeOfDay value) const {
    if (other.kind == TypeKind::kInterval && value.nanos % 1000 == 0)
      return (*this)(Interval{.micros = value.nanos / 1000});
    AppendBigEndian(out += 'c', value.nanos);
  }
  void operator()(const Uuid& value) const {
    (out += 'u').append(value.bytes.begin(), value.bytes.end());
  }

  void operator()(Timestamp value) const {
    AppendBigEndian(out += 'm', value.seconds);
    AppendBigEndian(out, value.nanos);
  }

  void operator()(Interval value) const {
    AppendBigEndian(out += 'v', value.months);
    AppendBigEndian(out, value.days);
    AppendBigEndian(out, value.micros);
  }

  void operator()(Text value) const {
    std::string_view text = value.text;
    // Padding in the target does not stand for trailing spaces that are part of the source's value.
    if (own.modifier == kPadded || (other.modifier == kPadded && !is_source))
      text = text.substr(0, text.find_last_not_of(' ') + 1);
    // A target's text column holds the source's bytes themselves, and never a hex literal.
    if (other.kind == TypeKind::kBytes && !is_source) return (*this)(Bytes{text});
    std::string scratch;
    if (const auto typed =
            IsRepresentedAsText(other.kind) ? std::nullopt : ParseAsType(text, other, scratch)) {
      return std::visit(CanonicalValueWriter{out, other, own, fast, !is_source, in_key}, *typed);
    }
    out += 't';
    if (!fast && (own.modifier == kParsed || other.modifier == kParsed)) {
      out += CanonicalizeJson(text);
    } else if (!fast && (own.element || other.element)) {
      out += RewriteArray(text, "{}",
                          [&](std::string_view element) { return CanonicalizeElement(element); });
    } else {
      out += text;
    }
  }

  [[nodiscard]] std::string CanonicalizeElement(std::string_view text) const {
    const Type& own_element = own.element ? *own.element : *other.element;
    const Type& other_element = other.element ? *other.element : *own.element;
    std::string canonical;
    std::string scratch;
    std::visit(CanonicalValueWriter{canonical, own_element, other_element, fast, is_source, in_key},
               ParseText(text, own_element, scratch).value_or(Text{text}));
    return canonical;
  }
};

}  // namespace

RowCanonicalizer::RowCanonicalizer(const TableSchema& own, const TableSchema& other,
                                   Endpoint endpoint)
    : own_(own), other_(other), endpoint_(endpoint), cells_(own.columns.size()) {
  for (size_t index = 0; index < own.columns.size(); ++index) {
    const Column& left = own.columns[index];
    const Column& right = other.columns[index];
    same_encoding_.push_back(left.codec == right.codec && left.type == right.type);
    all_same_encoding_ = all_same_encoding_ && same_encoding_.back();
  }
}

std::string_view RowCanonicalizer::CanonicalizeColumn(size_t column) {
  bytes_.clear();
  AppendColumn(column, /*fast=*/false);
  return bytes_;
}

std::string_view RowCanonicalizer::CanonicalizeKey() {
  bytes_.clear();
  for (const size_t column : own_.key) AppendColumn(column, /*fast=*/false, /*in_key=*/true);
  return bytes_;
}

RowHash RowCanonicalizer::ComputeHash(bool fast) {
  if (fast && all_same_encoding_) return HashBytes(row_.GetPackedBytes(cells_));
  bytes_.clear();
  for (size_t column = 0; column < cells_.size(); ++column) AppendColumn(column, fast);
  return HashBytes(bytes_);
}

void RowCanonicalizer::AppendColumn(size_t column, bool fast, bool in_key) {
  const Cell cell = cells_[column];
  const size_t start = bytes_.size();
  AppendBigEndian(bytes_, Cell::kNull);
  if (cell.null()) return;
  const Column& own = own_.columns[column];
  const Type& other = other_.columns[column].type;
  const bool raw_text = own_.replication_options.stores_text_as_bytes() &&
                        own.type.kind == TypeKind::kText && other.kind == TypeKind::kBytes;
  if (fast && same_encoding_[column]) {
    bytes_ += cell.bytes();
  } else {
    const Value value = own.codec->Decode(cell.bytes(), own.type, scratch_);
    if (other.empty_is_null && IsEmpty(value)) return;
    std::visit(
        CanonicalValueWriter{bytes_, own.type, other, fast, endpoint_ == Endpoint::kSource, in_key},
        raw_text ? Bytes{std::get<Text>(value).text} : value);
  }
  StoreBigEndian(&bytes_[start], static_cast<int32_t>(bytes_.size() - start));
}

RowHash HashBytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(std::to_address(bytes.begin()), bytes.size());
  return {hash.low64, hash.high64};
}

}  // namespace tailrace
