#pragma once

#include <optional>
#include <string_view>

#include "model/types/value.h"

// Parses dates and times as capture tools format them. Ambiguous formats are rejected.
namespace tailrace::formats {

// Parses ISO 8601 with T or a space, PostgreSQL's "Sun Mar 01 08:09:00 2020", or GoldenGate's
// "2020-03-01:08:09:00". The default offset is UTC; only kTimestampTz may have another.
std::optional<Timestamp> ParseSourceTimestamp(std::string_view text, TypeKind kind);

// Fast path that converts the most common format, 2024-02-29T01:02:03.456789Z, to `canonical` text.
bool CanonicalizeUtcTimestamp(std::string_view text, std::string& canonical);

std::optional<TimeOfDay> ParseSourceTimeOfDay(std::string_view text);

// ISO 8601's P1Y2M3DT4H5M6.7S, or PostgreSQL's default.
std::optional<Interval> ParseSourceInterval(std::string_view text);

}  // namespace tailrace::formats
