#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <map>

#include "common/strings.h"
#include "connectors/snowflake/snowflake.h"

namespace tailrace::snowflake {
namespace {

constexpr int kDefaultTextBytes = 1 << 24;
constexpr int kDefaultBinaryBytes = 1 << 23;

bool IsCaseFolded(std::string_view name) {
  return !name.starts_with('$') && sql::IsSimpleIdentifier(absl::StrReplaceAll(name, {{"$", "_"}}));
}

class Dialect final : public warehouse::Dialect {
 public:
  Dialect() : warehouse::Dialect(255, "VARCHAR") {}

  [[nodiscard]] std::string Quote(std::string_view name) const override {
    return QuoteWith(ToCatalogName(name), '"');
  }

  [[nodiscard]] std::string BuildTableOptions(const TableSchema& table) const override {
    const std::string key = BuildClusterKey(table);
    return key.empty() ? "" : " CLUSTER BY (" + key + ")";
  }

  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override {
    return MapToVector(values, [](const sql::TypedSql& value) {
      return value.type->kind == TypeKind::kText ? "HEX_ENCODE(" + value.sql + ")" : value.sql;
    });
  }

  [[nodiscard]] Type ParseType(const std::string& native) const override {
    static const std::map<std::string, TypeKind> kinds = {
        {"BOOLEAN", TypeKind::kBool},
        {"NUMBER", TypeKind::kDecimal},
        {"FLOAT", TypeKind::kFloat},
        {"VARCHAR", TypeKind::kText},
        {"BINARY", TypeKind::kBytes},
        {"DATE", TypeKind::kDate},
        {"TIME", TypeKind::kTime},
        {"TIMESTAMP_NTZ", TypeKind::kTimestamp},
        {"TIMESTAMP_TZ", TypeKind::kTimestampTz},
        {"TIMESTAMP_LTZ", TypeKind::kTimestampTz}};
    const sql::ParsedTypeName parsed(native);
    const auto kind = kinds.find(parsed.name);
    if (kind == kinds.end())
      return {
          .kind = TypeKind::kOther, .modifier = native, .engine = "snowflake", .native = native};
    Type type{.kind = kind->second, .engine = "snowflake", .native = native};
    int default_size = 0;
    if (type.kind == TypeKind::kFloat) {
      type.size = 64;
    } else if (type.kind == TypeKind::kDecimal) {
      type.size = parsed.GetArgument(0, 38);
      type.scale = parsed.GetArgument(1, 0);
    } else if (type.kind == TypeKind::kText) {
      default_size = kDefaultTextBytes;
      if (parsed.GetArgument(0, default_size) < default_size) type.size = parsed.arguments[0];
    } else if (type.kind == TypeKind::kBytes) {
      default_size = kDefaultBinaryBytes;
    } else if (parsed.name.starts_with("TIME")) {
      default_size = 9;
      // The precision of the staged Parquet.
      type.scale = std::min(parsed.GetArgument(0, default_size), 6);
    }
    if (native.contains(" COLLATE ")) {
      type.modifier = kCaseless;
    } else if (parsed.GetArgument(0, default_size) == default_size) {
      type.native = parsed.name;
    }
    return type;
  }

  // Snowflake's text for a float has too few digits, so floats are selected unconverted.
  [[nodiscard]] std::string CastToText(const std::string& sql, const Type& type) const override {
    switch (type.kind) {
      case TypeKind::kText:
      case TypeKind::kFloat:
        return sql;
      case TypeKind::kBytes:
        return fmt::format("'\\\\x' || lower(HEX_ENCODE({}))", sql);
      case TypeKind::kTimestamp:
      case TypeKind::kTimestampTz:
        return fmt::format("CAST(DATE_PART(EPOCH_MICROSECOND, {}) AS VARCHAR)", sql);
      default:
        return fmt::format("CAST({} AS VARCHAR)", sql);
    }
  }

 protected:
  [[nodiscard]] std::string MapNativeType(const Type& type) const override {
    if (type.kind == TypeKind::kInteger)
      return fmt::format("NUMBER({},0)", std::to_string(uint64_t{1} << (type.size - 1)).size());
    return sql::SelectNativeType(type, {{TypeKind::kBool, "BOOLEAN"},
                                        {TypeKind::kFloat, "FLOAT"},
                                        {TypeKind::kDecimal, "NUMBER({size},{scale})"},
                                        {TypeKind::kBytes, "BINARY"},
                                        {TypeKind::kDate, "DATE"},
                                        {TypeKind::kTime, "TIME"},
                                        {TypeKind::kTimestamp, "TIMESTAMP_NTZ"},
                                        {TypeKind::kTimestampTz, "TIMESTAMP_TZ"}});
  }

  [[nodiscard]] size_t GetMaxBytes(const Type& type) const override {
    // A staging table's columns have the default sizes.
    if (type.kind != TypeKind::kBytes) return kDefaultTextBytes;
    return std::min(sql::ParsedTypeName(type.native).GetArgument(0, kDefaultBinaryBytes),
                    kDefaultBinaryBytes);
  }
};

}  // namespace

std::string ToCatalogName(std::string_view name) {
  return IsCaseFolded(name) ? absl::AsciiStrToUpper(name) : std::string(name);
}

std::string ToDisplayName(const std::string& name) {
  return IsCaseFolded(name) ? Lowercase(name) : name;
}

std::unique_ptr<warehouse::Dialect> CreateDialect() { return std::make_unique<Dialect>(); }

}  // namespace tailrace::snowflake
