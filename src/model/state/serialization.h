#pragma once

// JSON serialization of the types that several stored formats share. Include it from source files
// only.

#include <memory>
#include <optional>

#include "common/json.h"
#include "common/stored_fields.h"
#include "model/change/position.h"
#include "model/schema/table_schema.h"
#include "model/state/reject.h"

NLOHMANN_JSON_NAMESPACE_BEGIN

template <typename T>
struct adl_serializer<std::shared_ptr<const T>> {
  static void to_json(tailrace::Json& json, const std::shared_ptr<const T>& value) {
    json = value ? tailrace::Json(*value) : tailrace::Json();
  }
  static void from_json(const tailrace::Json& json, std::shared_ptr<const T>& value) {
    value = json.is_null() ? nullptr : std::make_shared<const T>(json.get<T>());
  }
};

template <typename T>
struct adl_serializer<std::optional<T>> {
  static void to_json(tailrace::Json& json, const std::optional<T>& value) {
    json = value ? tailrace::Json(*value) : tailrace::Json();
  }
  static void from_json(const tailrace::Json& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.get<T>());
  }
};

template <>
struct adl_serializer<tailrace::WallTime> {
  static void to_json(tailrace::Json& json, tailrace::WallTime time) {
    json = time.time_since_epoch().count();
  }
  static void from_json(const tailrace::Json& json, tailrace::WallTime& time) {
    time = tailrace::WallTime(std::chrono::microseconds(json.get<int64_t>()));
  }
};

NLOHMANN_JSON_NAMESPACE_END

namespace tailrace {

// NOLINTBEGIN: the library's macros.
NLOHMANN_JSON_SERIALIZE_ENUM(TypeKind, {{TypeKind::kOther, "other"},
                                        {TypeKind::kBool, "bool"},
                                        {TypeKind::kInteger, "integer"},
                                        {TypeKind::kFloat, "float"},
                                        {TypeKind::kDecimal, "decimal"},
                                        {TypeKind::kText, "text"},
                                        {TypeKind::kJson, "json"},
                                        {TypeKind::kBytes, "bytes"},
                                        {TypeKind::kDate, "date"},
                                        {TypeKind::kTime, "time"},
                                        {TypeKind::kTimestamp, "timestamp"},
                                        {TypeKind::kTimestampTz, "timestamptz"},
                                        {TypeKind::kInterval, "interval"},
                                        {TypeKind::kUuid, "uuid"},
                                        {TypeKind::kArray, "array"}})
NLOHMANN_JSON_SERIALIZE_ENUM(IdentityGeneration, {{IdentityGeneration::kNone, "none"},
                                                  {IdentityGeneration::kByDefault, "by-default"},
                                                  {IdentityGeneration::kAlways, "always"}})
// NOLINTEND

template <>
inline constexpr auto kStoredFields<TableName> = std::tuple{
    RequiredField("schema", &TableName::schema),
    RequiredField("table", &TableName::table),
};

template <>
inline constexpr auto kStoredFields<Type> = std::tuple{
    RequiredField("kind", &Type::kind),       RequiredField("size", &Type::size),
    RequiredField("scale", &Type::scale),     RequiredField("shape", &Type::modifier),
    RequiredField("element", &Type::element), RequiredField("engine", &Type::engine),
    RequiredField("native", &Type::native),   RequiredField("portable", &Type::portable),
};

inline void to_json(Json& json, const Reject& reject) {
  const ErrorLocation& location = reject.diagnostic.location;
  json = {{"id", reject.id},
          {"source_id", reject.table_id},
          {"source_table", location.table},
          {"operation", GetName(reject.operation)},
          {"row_key", location.key},
          {"column_name", location.column},
          {"error", reject.diagnostic.message},
          {"old_row", ToJson(reject.before)},
          {"new_row", ToJson(reject.after)},
          {"rejected_at", reject.rejected_at}};
}

inline void from_json(const Json& json, Reject& reject) {
  const auto get_string = [&](const char* name) { return json.at(name).get<std::string>(); };
  reject = {.id = json.at("id").get<int64_t>(),
            .table_id = get_string("source_id"),
            .operation = ParseOperation(get_string("operation")),
            .before = ParseImage(get_string("old_row")),
            .after = ParseImage(get_string("new_row")),
            .diagnostic = {.message = get_string("error"),
                           .location = {get_string("source_table"), get_string("row_key"),
                                        get_string("column_name")}},
            .rejected_at = json.at("rejected_at").get<WallTime>()};
}

}  // namespace tailrace
