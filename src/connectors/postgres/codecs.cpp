#include "connectors/postgres/codecs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "common/bytes.h"
#include "common/error.h"
#include "common/strings.h"
#include "connectors/postgres/nested_money.h"
#include "connectors/postgres/numeric.h"
#include "model/types/convert.h"
#include "model/types/decimal.h"

namespace tailrace::postgres {
namespace {

template <typename Int>
Int DecodeInteger(std::string_view bytes) {
  return ByteReader(bytes).Read<Int>();
}

struct BooleanCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    return DecodeInteger<uint8_t>(bytes) != 0;
  }
  void Encode(std::string& out, const Value& value) const override {
    out += std::get<bool>(value) ? '\1' : '\0';
  }
};

template <typename Int>
struct IntegerCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    return int64_t{DecodeInteger<Int>(bytes)};
  }
  void Encode(std::string& out, const Value& value) const override {
    AppendBigEndian(out, static_cast<Int>(std::get<int64_t>(value)));
  }
};

template <typename Float, typename Bits>
struct FloatCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    return std::bit_cast<Float>(DecodeInteger<Bits>(bytes));
  }
  void Encode(std::string& out, const Value& value) const override {
    AppendBigEndian(out, std::bit_cast<Bits>(std::get<Float>(value)));
  }
};

struct NumericCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string& scratch) const override {
    DecodeNumeric(bytes, scratch);
    return Decimal{scratch};
  }
  void Encode(std::string& out, const Value& value) const override {
    AppendNumeric(out, std::get<Decimal>(value).digits);
  }
};

// The server prints money in the C locale, as in -$1,234.50. Returns its count of minor units.
int64_t ParseMoneyUnits(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '$' || c == ',' || c == '.'; });
  const auto units = ToNumber<int64_t>(digits);
  if (!units) throw MakeConversionError(Text{text}, TypeKind::kText, {.native = "money"});
  return *units;
}

std::string FormatMoneyUnits(int64_t units, int scale) {
  std::string text;
  AppendScaledDecimal(text, units < 0, std::to_string(units).substr(units < 0 ? 1 : 0), scale);
  return text;
}

// `amount` has at most `scale` significant digits after the point.
int64_t ToMoneyUnits(std::string_view amount, int scale) {
  std::string digits;
  if (const auto parts = SplitDecimal(amount)) {
    std::string fraction(parts->fraction);
    fraction.resize(scale, '0');
    digits = (parts->negative ? "-" : "") + std::string(parts->whole) + fraction;
  }
  const auto units = ToNumber<int64_t>(digits);
  if (!units) throw MakeConversionError(Decimal{amount}, TypeKind::kDecimal, {.native = "money"});
  return *units;
}

// A count of minor units, each of which is 10^-scale.
struct MoneyCodec final : BinaryCodec {
  int scale = 0;

  Value Decode(std::string_view bytes, const Type&, std::string& scratch) const override {
    scratch = FormatMoneyUnits(DecodeInteger<int64_t>(bytes), scale);
    return Decimal{scratch};
  }
  void Encode(std::string& out, const Value& value) const override {
    AppendBigEndian(out, ToMoneyUnits(std::get<Decimal>(value).digits, scale));
  }
  void EncodeText(std::string& out, std::string_view text, const Type&) const override {
    AppendBigEndian(out, ParseMoneyUnits(text));
  }
};

// One codec per scale, so that bytes pass through only between equal scales.
const BinaryCodec* GetMoneyCodec(int scale) {
  static const auto codecs = [] {
    std::array<MoneyCodec, 11> by_scale;  // The server treats a scale above 10 as 2.
    for (int index = 0; MoneyCodec& codec : by_scale) codec.scale = index++;
    return by_scale;
  }();
  return &codecs.at(scale);
}

struct NestedMoney final : Codec {
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    scratch = RewriteNestedMoney(bytes, type, [](std::string_view amount, int scale) {
      return FormatMoneyUnits(ParseMoneyUnits(amount), scale);
    });
    return Text{scratch};
  }
};

struct PlainTextCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    return Text{bytes};
  }
  void Encode(std::string& out, const Value& value) const override {
    out += std::get<Text>(value).text;
  }
};

// A version byte, then the text.
struct JsonbCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    if (!bytes.starts_with('\1')) {
      throw Error(ErrorKind::kRow, {.message = "the jsonb value is in an unknown format"});
    }
    return Text{bytes.substr(1)};
  }
  void Encode(std::string& out, const Value& value) const override {
    (out += '\1') += std::get<Text>(value).text;
  }
};

struct ByteaCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    return Bytes{bytes};
  }
  void Encode(std::string& out, const Value& value) const override {
    out += std::get<Bytes>(value).bytes;
  }
};

// Days (32 bits) or microseconds (64 bits) from 2000-01-01. The extremes are the infinities.
template <typename Int>
struct TimestampCodec final : BinaryCodec {
  static constexpr bool kDays = sizeof(Int) == 4;
  using Limits = std::numeric_limits<Int>;

  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    const auto count = DecodeInteger<Int>(bytes);
    if (count == Limits::max()) return Timestamp{.seconds = Timestamp::kInfinity};
    if (count == Limits::min()) return Timestamp{.seconds = -Timestamp::kInfinity};
    if (kDays) return Timestamp{.seconds = kSecondsTo2000 + (count * Timestamp::kSecondsPerDay)};
    return Timestamp{.seconds = kSecondsTo2000 + FloorDivide(count, 1'000'000),
                     .nanos = static_cast<int32_t>(FloorModulo(count, 1'000'000) * 1000)};
  }
  void Encode(std::string& out, const Value& value) const override {
    const auto timestamp = std::get<Timestamp>(value);
    if (timestamp.infinite())
      return AppendBigEndian(out, timestamp.seconds > 0 ? Limits::max() : Limits::min());
    const __int128 seconds = timestamp.seconds - kSecondsTo2000;
    const __int128 count = kDays ? seconds / Timestamp::kSecondsPerDay
                                 : (seconds * 1'000'000) + (timestamp.nanos / 1000);
    if (count <= Limits::min() || count >= Limits::max()) {
      throw MakeConversionError(value, TypeKind::kTimestamp,
                                {.native = kDays ? "date" : "timestamp"});
    }
    AppendBigEndian(out, static_cast<Int>(count));
  }
};

struct TimeCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    const auto micros = DecodeInteger<int64_t>(bytes);
    if (micros < 0 || micros > Timestamp::kSecondsPerDay * 1'000'000)
      throw Error(ErrorKind::kRow, {.message = "the time is outside the range 00:00 to 24:00"});
    return TimeOfDay{micros * 1000};
  }
  void Encode(std::string& out, const Value& value) const override {
    AppendBigEndian(out, std::get<TimeOfDay>(value).nanos / 1000);
  }
};

struct IntervalCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    ByteReader in(bytes);
    const auto micros = in.Read<int64_t>();
    const auto days = in.Read<int32_t>();
    return Interval{.months = in.Read<int32_t>(), .days = days, .micros = micros};
  }
  void Encode(std::string& out, const Value& value) const override {
    const auto interval = std::get<Interval>(value);
    AppendBigEndian(out, interval.micros);
    AppendBigEndian(out, interval.days);
    AppendBigEndian(out, interval.months);
  }
};

struct UuidCodec final : BinaryCodec {
  Value Decode(std::string_view bytes, const Type&, std::string&) const override {
    Uuid uuid;
    std::ranges::copy(ByteReader(bytes).ReadBytes(uuid.bytes.size()), uuid.bytes.begin());
    return uuid;
  }
  void Encode(std::string& out, const Value& value) const override {
    const auto& bytes = std::get<Uuid>(value).bytes;
    out.append(bytes.begin(), bytes.end());
  }
};

template <typename C>
const BinaryCodec* GetCodecInstance() {
  static const C codec;
  return &codec;
}

}  // namespace

void BinaryCodec::EncodeText(std::string& out, std::string_view text, const Type& type) const {
  std::string scratch;
  Encode(out, GetTextCodec().Decode(text, type, scratch));
}

const BinaryCodec* FindBinaryCodec(const Type& type) {
  switch (type.kind) {
    case TypeKind::kBool:
      return GetCodecInstance<BooleanCodec>();
    case TypeKind::kInteger:
      if (type.size == 16) return GetCodecInstance<IntegerCodec<int16_t>>();
      return type.size == 32 ? GetCodecInstance<IntegerCodec<int32_t>>()
                             : GetCodecInstance<IntegerCodec<int64_t>>();
    case TypeKind::kFloat:
      return type.size == 32 ? GetCodecInstance<FloatCodec<float, uint32_t>>()
                             : GetCodecInstance<FloatCodec<double, uint64_t>>();
    case TypeKind::kDecimal:
      return type.native == "money" ? GetMoneyCodec(type.scale) : GetCodecInstance<NumericCodec>();
    case TypeKind::kText:
      return GetCodecInstance<PlainTextCodec>();
    case TypeKind::kJson:
      return type.modifier == kParsed ? GetCodecInstance<JsonbCodec>()
                                      : GetCodecInstance<PlainTextCodec>();
    case TypeKind::kBytes:
      return GetCodecInstance<ByteaCodec>();
    case TypeKind::kDate:
      return GetCodecInstance<TimestampCodec<int32_t>>();
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return GetCodecInstance<TimestampCodec<int64_t>>();
    case TypeKind::kTime:
      return GetCodecInstance<TimeCodec>();
    case TypeKind::kInterval:
      return GetCodecInstance<IntervalCodec>();
    case TypeKind::kUuid:
      return GetCodecInstance<UuidCodec>();
    case TypeKind::kArray:
    case TypeKind::kOther:
      break;
  }
  return nullptr;
}

bool HasOnlyBinaryColumns(const TableSchema& table) {
  return std::ranges::all_of(
      table.columns, [](const Column& column) { return FindBinaryCodec(column.type) != nullptr; });
}

const Codec& GetSourceCodec(const Type& type) {
  static const NestedMoney nested_money;
  if (HasNestedMoney(type)) return nested_money;
  const BinaryCodec* binary = FindBinaryCodec(type);
  return binary != nullptr ? *binary : GetTextCodec();
}

void AppendInputText(std::string& out, const Value& value, const Type& type) {
  const auto format_amount = [](std::string_view amount, int scale) {
    return FormatMoneyUnits(ToMoneyUnits(amount, scale), kSessionMoneyScale);
  };
  if (type.native == "money") {
    out += format_amount(std::get<Decimal>(value).digits, type.scale);
  } else if (HasNestedMoney(type)) {
    out += RewriteNestedMoney(std::get<Text>(value).text, type, format_amount);
  } else {
    AppendText(out, value, type.kind);
  }
}

std::string FormatCellAsInput(const Type& type, std::string_view cell) {
  const BinaryCodec* codec = FindBinaryCodec(type);
  if (codec == nullptr) return std::string(cell);
  std::string text;
  std::string scratch;
  AppendInputText(text, codec->Decode(cell, type, scratch), type);
  return text;
}

const BinaryCodec& GetPlainTextCodec() { return *GetCodecInstance<PlainTextCodec>(); }

}  // namespace tailrace::postgres
