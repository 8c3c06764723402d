#include "formats/time_parsing.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <array>

#include "common/strings.h"
#include "model/types/decimal.h"
#include "model/types/time_format.h"

namespace tailrace::formats {
namespace {

// Returns `text` in ISO field order, or an empty string.
std::string ConvertPostgresStyleToIso(std::string_view text) {
  constexpr std::array<std::string_view, 12> kMonths{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  std::vector<std::string> words = Split(text, ' ');
  if (words.size() < 5) return {};
  if (std::ranges::contains(kMonths, words[2])) std::swap(words[1], words[2]);
  std::string iso =
      fmt::format("{}-{}-{} {}", words[4],
                  std::ranges::find(kMonths, words[1]) - kMonths.begin() + 1, words[2], words[3]);
  for (const std::string& word : std::span(words).subspan(5)) {
    if (word != "UTC" && word != "GMT") iso += word == "BC" ? " BC" : word;
  }
  return iso;
}

// +HH, +HHMM, +HH:MM or +HH:MM:SS, in seconds.
std::optional<int> ParseUtcOffset(std::string_view text) {
  if (text.empty() || text == "Z") return 0;
  const int sign = text[0] == '-' ? -1 : 1;
  text.remove_prefix(1);
  int seconds = 0;
  for (const int unit : {3600, 60, 1}) {
    const auto part = ToNumber<uint8_t>(text.substr(0, 2));
    if (text.size() < 2 || !part || *part > 59) return std::nullopt;
    seconds += *part * unit;
    text.remove_prefix(2);
    if (text.empty()) return sign * seconds;
    absl::ConsumePrefix(&text, ":");
  }
  return std::nullopt;
}

// Java omits seconds that are zero.
std::string AddMissingSeconds(std::string_view clock) {
  return std::string(clock) + (std::ranges::count(clock, ':') == 1 ? ":00" : "");
}

// Parses a number such as -6.7 into millionths.
std::optional<int64_t> ParseMillionths(std::string_view number) {
  const auto parts = SplitDecimal(number);
  if (!parts || parts->Normalize().fraction.size() > 6) return std::nullopt;
  return ToNumber<int64_t>(fmt::format("{}{}{:0<6}", parts->negative ? "-" : "", parts->whole,
                                       parts->Normalize().fraction));
}

}  // namespace

std::optional<Timestamp> ParseSourceTimestamp(std::string_view text, TypeKind kind) {
  if (const auto canonical = ParseTimestampText(text, kind)) return canonical;
  std::string reordered;
  if (!text.empty() && absl::ascii_isalpha(text[0]))
    text = reordered = ConvertPostgresStyleToIso(text);
  bool before_christ = absl::ConsumeSuffix(&text, " BC");
  const bool negative = !absl::ConsumePrefix(&text, "+") && absl::ConsumePrefix(&text, "-");
  const size_t dash = text.find('-');
  auto year = ToNumber<uint32_t>(text.substr(0, dash));
  if (!year || dash < 4 || dash == std::string_view::npos) return std::nullopt;
  if (negative || *year == 0) {  // ISO's year 0 is 1 BC.
    if (std::exchange(before_christ, true)) return std::nullopt;
    ++*year;
  }
  text.remove_prefix(dash);
  const size_t zone = std::min(text.find_first_of("Z+-", 4), text.size());
  const size_t separator = std::min(text.find_first_of("T :"), zone);
  const auto offset = ParseUtcOffset(text.substr(zone));
  if (!offset || (*offset != 0 && kind != TypeKind::kTimestampTz)) return std::nullopt;
  const std::string clock = separator < zone
                                ? AddMissingSeconds(absl::StripAsciiWhitespace(
                                      text.substr(separator + 1, zone - separator - 1)))
                                : "00:00:00";
  auto moment = ParseTimestampText(
      fmt::format("{}{} {}{}", *year, text.substr(0, separator), clock, before_christ ? " BC" : ""),
      TypeKind::kTimestamp);
  if (!moment) return std::nullopt;
  moment->seconds -= *offset;
  const bool midnight = moment->seconds % Timestamp::kSecondsPerDay == 0 && moment->nanos == 0;
  return kind != TypeKind::kDate || midnight ? moment : std::nullopt;
}

bool CanonicalizeUtcTimestamp(std::string_view text, std::string& canonical) {
  constexpr std::string_view kPattern = "0000-00-00T00:00:00.000000";
  constexpr size_t kWholeSeconds = kPattern.find('.');
  if (!absl::ConsumeSuffix(&text, "Z") || text.size() < kWholeSeconds ||
      text.size() > kPattern.size())
    return false;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (kPattern[offset] == '0' ? !absl::ascii_isdigit(text[offset])
                                : text[offset] != kPattern[offset])
      return false;
  }
  while (text.size() > kWholeSeconds && (text.back() == '0' || text.back() == '.'))
    text.remove_suffix(1);
  canonical.assign(text).append("+00")[kPattern.find('T')] = ' ';
  return ParseTimestampText(canonical, TypeKind::kTimestampTz).has_value();
}

std::optional<TimeOfDay> ParseSourceTimeOfDay(std::string_view text) {
  return ParseTimeOfDay(AddMissingSeconds(absl::StripSuffix(text, "Z")));
}

std::optional<Interval> ParseSourceInterval(std::string_view text) {
  if (!absl::ConsumePrefix(&text, "P")) return ParseInterval(text);
  constexpr __int128_t kMillion = 1'000'000;
  std::array<__int128_t, 3> millionths{};  // Of months, days and seconds.
  for (bool clock = false; !text.empty();) {
    if (absl::ConsumePrefix(&text, "T")) clock = true;
    const size_t end = text.find_first_of(clock ? "HMS" : "YMWD");
    const auto amount = ParseMillionths(text.substr(0, end));
    if (end == std::string_view::npos || !amount) return std::nullopt;
    constexpr std::array<std::pair<size_t, int>, 7> kUnits{
        {{0, 12}, {0, 1}, {1, 7}, {1, 1}, {2, 3600}, {2, 60}, {2, 1}}};
    const auto [part, multiplier] =
        kUnits.at(std::string_view("YMWDHMS").find(text[end], clock ? 4 : 0));
    millionths.at(part) += __int128_t{*amount} * multiplier;
    text.remove_prefix(end + 1);
  }
  const Interval interval{static_cast<int32_t>(millionths[0] / kMillion),
                          static_cast<int32_t>(millionths[1] / kMillion),
                          static_cast<int64_t>(millionths[2])};
  const bool exact = interval.months * kMillion == millionths[0] &&
                     interval.days * kMillion == millionths[1] && interval.micros == millionths[2];
  return exact ? std::optional(interval) : std::nullopt;
}

}  // namespace tailrace::formats
