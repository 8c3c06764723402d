#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/types/value.h"

// Formatting and parsing of dates, times and intervals, for AppendText() and ParseText().
namespace tailrace {

void AppendTimestampText(std::string& out, Timestamp timestamp, TypeKind kind);
void AppendTimeOfDay(std::string& out, TimeOfDay time);
void AppendInterval(std::string& out, Interval interval);

std::optional<Timestamp> ParseTimestampText(std::string_view text, TypeKind kind);
std::optional<TimeOfDay> ParseTimeOfDay(std::string_view text);
std::optional<Interval> ParseInterval(std::string_view text);

}  // namespace tailrace
