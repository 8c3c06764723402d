#include "connectors/postgres/type_catalog.h"

#include <fmt/format.h>

#include <string_view>

#include "connectors/postgres/codecs.h"

namespace tailrace::postgres {
namespace {

constexpr Oid kFirstUserOid = 16'384;
constexpr int32_t kModifierOffset = 4;

constexpr const char* kTypes = R"(
  SELECT oid, modifier, typname, typtype, typbasetype, typtypmod, typrelid, typdelim,
    format_type(oid, modifier) AS native,
    (SELECT e.oid FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid) AS element,
    (SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid) AS subtype
  FROM ({}) AS requested (oid, modifier) JOIN pg_type t USING (oid)
)";

Type MakeNumericType(int32_t modifier) {
  if (modifier < kModifierOffset) return {.kind = TypeKind::kDecimal};
  const int32_t bits = modifier - kModifierOffset;
  // The scale is eleven bits, signed.
  return {
      .kind = TypeKind::kDecimal, .size = bits >> 16, .scale = ((bits & 0x7FF) ^ 0x400) - 0x400};
}

Type MakeBuiltInType(std::string_view name, int32_t modifier) {
  const int length = modifier < kModifierOffset ? 0 : modifier - kModifierOffset;
  const int digits = modifier < 0 ? 6 : modifier;
  const std::map<std::string_view, Type> types = {
      {"bool", {.kind = TypeKind::kBool}},
      {"int2", {.kind = TypeKind::kInteger, .size = 16}},
      {"int4", {.kind = TypeKind::kInteger, .size = 32}},
      {"int8", {.kind = TypeKind::kInteger, .size = 64}},
      {"float4", {.kind = TypeKind::kFloat, .size = 32}},
      {"float8", {.kind = TypeKind::kFloat, .size = 64}},
      {"numeric", MakeNumericType(modifier)},
      {"money", {.kind = TypeKind::kDecimal, .size = 19}},
      {"text", {.kind = TypeKind::kText}},
      {"varchar", {.kind = TypeKind::kText, .size = length}},
      {"bpchar", {.kind = TypeKind::kText, .size = length, .modifier = kPadded}},
      {"json", {.kind = TypeKind::kJson}},
      {"jsonb", {.kind = TypeKind::kJson, .modifier = kParsed}},
      {"bytea", {.kind = TypeKind::kBytes}},
      {"date", {.kind = TypeKind::kDate}},
      {"time", {.kind = TypeKind::kTime, .scale = digits}},
      {"timestamp", {.kind = TypeKind::kTimestamp, .scale = digits}},
      {"timestamptz", {.kind = TypeKind::kTimestampTz, .scale = digits}},
      {"interval",
       {.kind = TypeKind::kInterval, .modifier = modifier < 0 ? "" : std::to_string(modifier)}},
      {"uuid", {.kind = TypeKind::kUuid}},
  };
  const auto found = types.find(name);
  return found != types.end() ? found->second : Type{.kind = TypeKind::kOther};
}

// True for types whose values name objects of the source database, or cannot be written at all.
bool IsBoundToItsDatabase(const std::string& name) {
  return name.starts_with("reg") || name == "aclitem" || name == "gtsvector" ||
         (name.starts_with("pg_") && name != "pg_lsn" && name != "pg_snapshot");
}

std::string FormatTypeSignature(const Type& type) {
  if (type.kind == TypeKind::kArray) return FormatTypeSignature(*type.element) + "[]";
  if (type.kind == TypeKind::kOther) return type.modifier;
  if (type.native == "money" && type.scale != kSessionMoneyScale)
    return fmt::format("money({})", type.scale);
  return type.kind == TypeKind::kText && type.size == 0 ? "text" : type.native;
}

}  // namespace

std::string TypeCatalog::BuildPrefetchQuery() {
  return fmt::format(
      kTypes, "SELECT DISTINCT atttypid, atttypmod FROM pg_attribute WHERE attrelid >= 16384");
}

void TypeCatalog::CacheRows(const Result& rows) {
  for (const Record row : rows)
    rows_.emplace(std::pair(row.GetNumber<Oid>("oid"), row.GetNumber<int32_t>("modifier")), row);
}

Type TypeCatalog::GetColumnType(const Record& column) {
  Type type = Resolve(column.GetNumber<Oid>("atttypid"), column.GetNumber<int32_t>("atttypmod"));
  if (type.kind == TypeKind::kText && type.modifier.empty() && column.GetBool("caseless")) {
    type.modifier = kCaseless;
  }
  return type;
}

int TypeCatalog::GetMoneyScale() {
  if (!money_scale_) {
    const Result result = connection_.Query(
        "SET lc_monetary TO DEFAULT; "
        "SELECT pg_catalog.scale(0::pg_catalog.money::numeric) AS scale");
    money_scale_ = result[0].GetNumber<int>("scale");
    connection_.Query("SET lc_monetary = 'C'");
  }
  return *money_scale_;
}

const Type& TypeCatalog::Resolve(Oid oid, int32_t modifier) {
  const std::pair key(oid, modifier);
  if (const auto found = cache_.find(key); found != cache_.end()) return found->second;
  if (const auto row = rows_.find(key); row != rows_.end())
    return cache_[key] = ParseTypeRow(row->second);
  const Result result =
      connection_.Query(fmt::format(kTypes, fmt::format("SELECT {}::oid, {}", oid, modifier)));
  if (result.empty())
    throw Error(ErrorKind::kTransient, {.message = "a type was dropped just now"});
  return cache_[key] = ParseTypeRow(result[0]);
}

Type TypeCatalog::ParseTypeRow(const Record& row) {
  const auto oid = row.GetNumber<Oid>("oid");
  const auto modifier = row.GetNumber<int32_t>("modifier");
  const std::string name = row.GetText("typname");
  const char typtype = row.GetText("typtype")[0];
  if (typtype == 'd')
    return Resolve(row.GetNumber<Oid>("typbasetype"), row.GetNumber<int32_t>("typtypmod"));

  Type type{.kind = TypeKind::kOther};
  if (const auto element_oid = row.GetNumber<Oid>("element")) {
    const Type& element = Resolve(element_oid, modifier);
    // The neutral form of an array has commas, and elements that ParseText() can read. An array of
    // money keeps the server's text if that has the right scale.
    if (row.GetText("typdelim") == "," &&
        (element.native != "money" || element.scale != kSessionMoneyScale)) {
      type = {.kind = TypeKind::kArray, .element = std::make_shared<const Type>(element)};
    } else {
      type.modifier = FormatTypeSignature(element) + "[]";
      type.portable = element.portable && oid < kFirstUserOid;
    }
  } else if (typtype == 'e') {
    type = {.kind = TypeKind::kText};
  } else if (typtype == 'c') {
    type.modifier = FormatCompositeSignature(row.GetNumber<Oid>("typrelid"));
  } else if (typtype == 'r' && oid >= kFirstUserOid) {
    type.modifier = "range of " + FormatTypeSignature(Resolve(row.GetNumber<Oid>("subtype"), -1));
  } else {
    if (oid < kFirstUserOid) type = MakeBuiltInType(name, modifier);
    if (oid < kFirstUserOid && name == "money") type.scale = GetMoneyScale();
    if (name == "citext") type = {.kind = TypeKind::kText, .modifier = kCaseless};
    if (type.kind == TypeKind::kOther) type.modifier = fmt::format("{}({})", name, modifier);
    // A base type that is not built in comes from an extension, which the target may have too.
    type.portable = oid < kFirstUserOid ? !IsBoundToItsDatabase(name) : typtype == 'b';
  }
  type.engine = kEngine;
  type.native = row.GetText("native");
  return type;
}

std::string TypeCatalog::FormatCompositeSignature(Oid relation) {
  std::vector<std::string> fields;
  for (const Record field : connection_.Query(fmt::format(
           "SELECT {} FROM pg_attribute a WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped "
           "ORDER BY attnum",
           kColumnType, relation))) {
    fields.push_back(FormatTypeSignature(GetColumnType(field)));
  }
  return "(" + Join(fields) + ")";
}

}  // namespace tailrace::postgres
