#include "connectors/duckdb/codec.h"

#include <fmt/format.h>

#include "common/bytes.h"
#include "common/strings.h"
#include "connectors/duckdb/dialect.h"

namespace tailrace::duckdb {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;

std::string BuildCountOrInfinity(const std::string& value, const std::string& count) {
  return fmt::format(
      "CASE WHEN isfinite({0}) THEN CAST({1} AS BIGINT) WHEN {0} = 'infinity' THEN {2} WHEN {0} = "
      "'-infinity' THEN -{2} END",
      value, count, Timestamp::kInfinity);
}

// Returns an expression for `list` in the format of model/array_literal.h.
std::string BuildListTextExpression(const std::string& list, int depth) {
  const std::string item = fmt::format("x{}", depth);
  const std::string text =
      depth > 1
          ? BuildListTextExpression(item, depth - 1)
          : fmt::format(
                R"('"' || replace(replace(CAST({} AS VARCHAR), '\', '\\'), '"', '\"') || '"')",
                item);
  return fmt::format(
      "CASE WHEN {0} IS NOT NULL THEN '{{' || coalesce(array_to_string(list_transform({0}, lambda "
      "{1}: coalesce({2}, 'NULL')), ','), '') || '}}' END",
      list, item, text);
}

Timestamp ToTimestamp(int64_t count, const Type& type) {
  if (count == Timestamp::kInfinity || count == -Timestamp::kInfinity) return {.seconds = count};
  if (type.kind == TypeKind::kDate) return {.seconds = count * Timestamp::kSecondsPerDay};
  const int64_t per_second = type.scale > 6 ? kNanosPerSecond : 1'000'000;
  return {.seconds = FloorDivide(count, per_second),
          .nanos = static_cast<int32_t>(FloorModulo(count, per_second) *
                                        (kNanosPerSecond / per_second))};
}

class ResultCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    const auto count = LoadNative<int64_t>(bytes);
    switch (type.kind) {
      case TypeKind::kBool:
        return count != 0;
      case TypeKind::kInteger:
        return count;
      case TypeKind::kFloat:
        if (type.size == 32) return static_cast<float>(LoadNative<double>(bytes));
        return LoadNative<double>(bytes);
      case TypeKind::kBytes:
        return Bytes{bytes};
      case TypeKind::kDate:
      case TypeKind::kTimestamp:
      case TypeKind::kTimestampTz:
        return ToTimestamp(count, type);
      case TypeKind::kTime:
        return TimeOfDay{count * 1000};
      case TypeKind::kInterval: {
        const std::vector<std::string> parts = Split(bytes, ' ');
        return Interval{ToNumber<int32_t>(parts.at(0)).value(),
                        ToNumber<int32_t>(parts.at(1)).value(),
                        ToNumber<int64_t>(parts.at(2)).value()};
      }
      default:
        return GetTextCodec().Decode(bytes, type, scratch);
    }
  }
};

}  // namespace

std::string BuildSelectExpression(const Column& column) {
  const std::string name = GetDuckdbDialect().Quote(column.name);
  const Type& type = column.type;
  switch (type.kind) {
    case TypeKind::kBool:
    case TypeKind::kInteger:
      return fmt::format("CAST({} AS BIGINT)", name);
    case TypeKind::kFloat:
      return fmt::format("CAST({} AS DOUBLE)", name);
    case TypeKind::kBytes:
      return fmt::format("CAST({} AS BLOB)", name);
    case TypeKind::kDate:
      return BuildCountOrInfinity(name, name + " - DATE '1970-01-01'");
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:
      return BuildCountOrInfinity(name,
                                  fmt::format("epoch_{}({})", type.scale > 6 ? "ns" : "us", name));
    case TypeKind::kTime:
      return fmt::format("epoch_us({})", name);
    case TypeKind::kInterval:
      return fmt::format(
          "(year({0}) * 12 + month({0})) || ' ' || day({0}) || ' ' || "
          "(hour({0}) * 3600000000 + minute({0}) * 60000000 + microsecond({0}))",
          name);
    case TypeKind::kArray:
      return BuildListTextExpression(name, type.size);
    case TypeKind::kDecimal:
      // DuckDB prints 0.5 as .5 if the type has no digit before the point.
      if (type.scale == type.size)
        return fmt::format("replace(replace(CAST({} AS VARCHAR), '0.', '.'), '.', '0.')", name);
      [[fallthrough]];
    default:
      return fmt::format("CAST({} AS VARCHAR)", name);
  }
}

const Codec& GetResultCodec() {
  static const ResultCodec codec;
  return codec;
}

}  // namespace tailrace::duckdb
