#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace tailrace {

// Engine-independent types, through which values are converted between different engines.
enum class TypeKind : uint8_t {
  kBool,
  kInteger,      // size: bits, signed.
  kFloat,        // size: bits.
  kDecimal,      // size: precision, or 0 if unbounded. scale: fractional digits.
  kText,         // size: maximum characters, or 0. modifier: kPadded, kCaseless or empty.
  kJson,         // modifier: kParsed if the engine normalizes the text.
  kBytes,        //
  kDate,         //
  kTime,         // scale: fractional digits of the seconds.
  kTimestamp,    // scale: as for kTime.
  kTimestampTz,  // scale: as for kTime. Values are in UTC.
  kInterval,     // modifier: the engine's restriction on fields or precision, if any.
  kUuid,         //
  kArray,        // element. size: the required depth, or 0 for any depth and bounds.
  kOther,        // Uses the engine's text format. modifier: equal for equivalent types.
};

// Returns whether all values of `kind` are represented as Text: see value.h.
constexpr bool IsRepresentedAsText(TypeKind kind) {
  return kind == TypeKind::kText || kind == TypeKind::kJson || kind == TypeKind::kArray ||
         kind == TypeKind::kOther;
}

inline constexpr const char* kPadded = "padded";  // Trailing spaces are insignificant.
// Different strings may compare as equal.
inline constexpr const char* kCaseless = "caseless";
inline constexpr const char* kParsed = "parsed";
// For a date or timestamp: invalid dates are allowed, and are represented as Text.
inline constexpr const char* kLenient = "lenient";
// For an interval: it has no months or days, and its seconds have `scale` fractional digits.
inline constexpr const char* kClock = "clock";

// How a database encodes text.
enum class Charset : uint8_t {
  kUnicode,
  kAnyBytes,  // Text is neither validated nor transcoded.
  kOther,     // Text is transcoded to and from UTF-8, unless that is disabled.
};

struct Type {
  TypeKind kind = TypeKind::kText;
  int size = 0;
  int scale = 0;
  std::string modifier;
  std::shared_ptr<const Type> element;

  std::string engine;          // The engine that defines this type.
  std::string native;          // The type's name in that engine.
  bool portable = false;       // `native` denotes the same type in all databases of that engine.
  bool empty_is_null = false;  // The empty string is stored as NULL.

  // Compares the types' value domains, not their native names.
  bool operator==(const Type& other) const;
};

// Returns whether `type` can store an empty text or byte string. A large object can in any engine.
inline bool CanBeEmpty(const Type& type) {
  return (type.kind == TypeKind::kText || type.kind == TypeKind::kBytes) &&
         (!type.empty_is_null || type.size == 0);
}

enum class TypeCompatibility : uint8_t {
  kAssignable,    // Every value can be stored unchanged.
  kConvertible,   // Each value needs Convert(), which may reject it.
  kIncompatible,  // Lossless conversion cannot be verified.
};

TypeCompatibility GetTypeCompatibility(const Type& from, const Type& to);

}  // namespace tailrace
