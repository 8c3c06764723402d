#include "service/cron_schedule.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "common/strings.h"

namespace tailrace::service {
namespace {

struct CronField {
  const char* label;
  int first;
  int last;
  std::string_view names;  // Space-separated names of the values, starting at `first`.

  [[noreturn]] void ThrowInvalidValue() const {
    throw std::invalid_argument(fmt::format(
        "as its {} a number from {} to {}, or *, a list such as 1,2, a range such as 1-5, or a "
        "step such as */2",
        label, first, last));
  }

  [[nodiscard]] int ParseValue(std::string_view text) const {
    const std::vector<std::string> known = Split(names, ' ');
    if (const auto name = std::ranges::find(known, text); name != known.end())
      return first + static_cast<int>(name - known.begin());
    const int value = ToNumber<int>(text).value_or(-1);
    if (value < first || value > last) ThrowInvalidValue();
    return value;
  }

  [[nodiscard]] std::bitset<60> Parse(std::string_view text) const {
    std::bitset<60> values;
    for (const std::string_view item : absl::StrSplit(text, ',')) {
      const std::vector<std::string_view> stepped = absl::StrSplit(item, absl::MaxSplits('/', 1));
      const std::vector<std::string_view> bounds =
          absl::StrSplit(stepped[0], absl::MaxSplits('-', 1));
      const bool all = stepped[0] == "*";
      const int step = stepped.size() > 1 ? ToNumber<int>(stepped[1]).value_or(0) : 1;
      const int from = all ? first : ParseValue(bounds[0]);
      int to = all || bounds.size() < stepped.size() ? last : ParseValue(bounds.back());
      if (to < from && bounds.back() == "sun") to = last;
      if (step < 1 || step > last || to < from) ThrowInvalidValue();
      for (int value = from; value <= to; value += step) values.set(value);
    }
    return values;
  }
};

std::vector<std::string> SplitCronFields(std::string_view expression) {
  const std::map<std::string, std::string> shorthands{
      {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
      {"@weekly", "0 0 * * 0"},  {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
      {"@annually", "0 0 1 1 *"}};
  std::string text = Lowercase(expression);
  if (shorthands.contains(text)) text = shorthands.at(text);
  std::vector<std::string> fields = absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (fields.size() == 5) fields.insert(fields.begin(), "0");
  if (fields.size() != 6) {
    throw std::invalid_argument(
        "minute, hour, day, month and weekday, such as '30 2 * * mon-fri'; or @hourly, @daily, "
        "@weekly, @monthly or @yearly");
  }
  return fields;
}

}  // namespace

absl::TimeZone ParseTimeZone(const std::string& name) {
  absl::TimeZone zone;
  if (!absl::LoadTimeZone(name, &zone))
    throw std::invalid_argument("a name from the tz database, such as Europe/Berlin or UTC");
  return zone;
}

CronSchedule::CronSchedule(std::string_view expression, absl::TimeZone zone)
    : expression_(expression), zone_(zone) {
  const std::vector<std::string> fields = SplitCronFields(expression);
  seconds_ = CronField{"second", 0, 59}.Parse(fields[0]);
  minutes_ = CronField{"minute", 0, 59}.Parse(fields[1]);
  hours_ = CronField{"hour", 0, 23}.Parse(fields[2]);
  days_ = CronField{"day", 1, 31}.Parse(fields[3]);
  months_ =
      CronField{"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"}.Parse(fields[4]);
  weekdays_ = CronField{"weekday", 0, 7, "sun mon tue wed thu fri sat"}.Parse(fields[5]);
  if (weekdays_[7]) weekdays_.set(0);
  either_day_ = !fields[3].starts_with('*') && !fields[5].starts_with('*');
  if (!FindFirstMatch(absl::CivilSecond())) throw std::invalid_argument("a day that its month has");
}

WallTime CronSchedule::GetNextTime(WallTime time) const {
  const absl::Time from =
      absl::FromChrono(std::chrono::floor<std::chrono::seconds>(time) + std::chrono::seconds(1));
  const absl::Time next =
      hours_.count() == 24 ? FindNextByElapsedTime(from) : FindNextByCivilTime(from);
  return WallTime(std::chrono::seconds(absl::ToUnixSeconds(next)));
}

bool CronSchedule::MatchesDay(absl::CivilDay day) const {
  const bool by_month = days_[day.day()];
  const bool by_week = weekdays_[(static_cast<size_t>(absl::GetWeekday(day)) + 1) % 7];
  return months_[day.month()] && (either_day_ ? by_month || by_week : by_month && by_week);
}

std::optional<absl::CivilSecond> CronSchedule::FindFirstMatch(absl::CivilSecond from) const {
  // The maximum interval between two 29 Februaries that fall on the same weekday.
  constexpr int kMaxSearchYears = 40;
  for (absl::CivilSecond candidate = from; candidate.year() <= from.year() + kMaxSearchYears;) {
    if (!MatchesDay(absl::CivilDay(candidate))) {
      candidate = absl::CivilDay(candidate) + 1;
    } else if (!hours_[candidate.hour()]) {
      candidate = absl::CivilHour(candidate) + 1;
    } else if (!minutes_[candidate.minute()]) {
      candidate = absl::CivilMinute(candidate) + 1;
    } else if (!seconds_[candidate.second()]) {
      ++candidate;
    } else {
      return candidate;
    }
  }
  return std::nullopt;
}

// A time that a daylight saving transition skips fires at the transition, and a repeated time fires
// once.
absl::Time CronSchedule::FindNextByCivilTime(absl::Time from) const {
  for (absl::CivilSecond civil_time = absl::ToCivilSecond(from - absl::Seconds(1), zone_);;) {
    civil_time = FindFirstMatch(civil_time + 1).value();
    if (const absl::Time time = absl::FromCivil(civil_time, zone_); time >= from) return time;
  }
}

// A schedule that matches every hour keeps its interval across daylight saving transitions.
absl::Time CronSchedule::FindNextByElapsedTime(absl::Time from) const {
  for (;;) {
    const absl::CivilSecond civil_time = absl::ToCivilSecond(from, zone_);
    const absl::Time time = from + absl::Seconds(FindFirstMatch(civil_time).value() - civil_time);
    absl::TimeZone::CivilTransition transition;
    if (!zone_.NextTransition(from, &transition) || zone_.At(transition.to).trans > time)
      return time;
    from = zone_.At(transition.to).trans;
  }
}

}  // namespace tailrace::service
