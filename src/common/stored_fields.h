#pragma once

// Maps the members of a stored struct to literal JSON keys, so that renaming a member cannot change
// a stored format. Slow to compile: include it from source files only.

#include <tuple>

#include "common/json.h"

namespace tailrace {

// A key that is always written, and whose absence is a parse error.
template <typename Record, typename Value>
struct RequiredField {
  const char* key;
  Value Record::* member;

  void Write(Json& json, const Record& record) const { json[key] = record.*member; }
  void Read(const Json& json, Record& record) const { json.at(key).get_to(record.*member); }
};

// A key that is omitted while the member is empty, zero or false. A key that is added to a released
// format must be optional.
template <typename Record, typename Value>
struct OptionalField {
  const char* key;
  Value Record::* member;

  void Write(Json& json, const Record& record) const {
    if (record.*member != Value()) json[key] = record.*member;
  }
  void Read(const Json& json, Record& record) const {
    record.*member = json.contains(key) ? json.at(key).template get<Value>() : Value();
  }
};

// A key that the format requires, and whose value is always null.
struct NullField {
  const char* key;

  void Write(Json& json, const auto& /*record*/) const { json[key] = nullptr; }
  void Read(const Json& /*json*/, auto& /*record*/) const {}
};

// Specialize it with a tuple of fields, in their stored order, to make `Record` serializable.
template <typename Record>
inline constexpr std::tuple<> kStoredFields;

template <typename Record>
concept StoredRecord = std::tuple_size_v<decltype(kStoredFields<Record>)> != 0;

}  // namespace tailrace

template <tailrace::StoredRecord Record>
struct nlohmann::adl_serializer<Record> {
  static void to_json(tailrace::Json& json, const Record& record) {
    std::apply([&](const auto&... fields) { (fields.Write(json, record), ...); },
               tailrace::kStoredFields<Record>);
  }
  static void from_json(const tailrace::Json& json, Record& record) {
    std::apply([&](const auto&... fields) { (fields.Read(json, record), ...); },
               tailrace::kStoredFields<Record>);
  }
};
