#pragma once

#include <optional>
#include <string>

#include "formats/json_tree.h"
#include "model/types/value.h"

// Decoders for Debezium's value encodings. Each returns nullopt for a malformed value, and its
// result may point into `scratch`.
namespace tailrace::formats {

inline constexpr int64_t kNanosPerDay = Timestamp::kSecondsPerDay * 1'000'000'000;

// Decodes a date or timestamp since 1970, a time since midnight, or a duration, in units of
// `unit_nanos`.
std::optional<Value> DecodeTemporalCount(const JsonNode& count, int64_t unit_nanos, TypeKind kind);
// Returns nullopt unless `iso` is a sentinel for an infinity.
std::optional<Value> DecodeInfinity(std::string_view iso);
// Decode the members of a Structured* logical type.
std::optional<Value> DecodeStructured(const JsonNode& parts, TypeKind kind);
std::optional<Value> DecodeStructuredZonedTime(const JsonNode& parts, std::string& scratch);
std::optional<Value> DecodeUnscaled(const JsonNode& base64, int64_t scale, std::string& scratch);
std::optional<Value> DecodeVariableScale(const JsonNode& decimal, std::string& scratch);
// Returns a number, or text with at least `length` digits.
std::optional<Value> DecodeBits(const JsonNode& base64, int64_t length, TypeKind kind,
                                std::string& scratch);
// Returns WKB, or EWKB if `geometry` has an SRID.
std::optional<Value> DecodeGeometry(const JsonNode& geometry, std::string& scratch);
// Returns PostgreSQL's text format for a point.
std::optional<Value> DecodePoint(const JsonNode& point, std::string& scratch);

// Returns true if `value` is the placeholder for an unchanged TOAST value.
bool IsPlaceholder(const JsonNode& value);

}  // namespace tailrace::formats
