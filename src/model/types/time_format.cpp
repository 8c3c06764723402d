#include "model/types/time_format.h"

#include <absl/time/civil_time.h>
#include <fmt/format.h>

#include <iterator>
#include <utility>

#include "common/strings.h"

namespace tailrace {
namespace {

constexpr absl::CivilSecond kEpoch(1970, 1, 1, 0, 0, 0);
constexpr int64_t kNanosPerSecond = 1'000'000'000;

struct TimeComponents {
  uint64_t seconds = 0;
  int32_t nanos = 0;
};

void AppendTimeComponents(std::string& out, TimeComponents clock) {
  fmt::format_to(std::back_inserter(out), "{:02}:{:02}:{:02}", clock.seconds / 3600,
                 clock.seconds / 60 % 60, clock.seconds % 60);
  if (clock.nanos == 0) return;
  fmt::format_to(std::back_inserter(out), ".{:09}", clock.nanos);
  out.erase(out.find_last_not_of('0') + 1);
}

// Yields zeros after a syntax error, so that callers need to check matched() only at the end.
class TimeLexer {
 public:
  explicit TimeLexer(std::string_view text) : rest_(text) {}

  bool Skip(std::string_view expected) {
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  void Expect(std::string_view expected) { Require(Skip(expected)); }
  void Require(bool condition) { ok_ = ok_ && condition; }

  int64_t ReadNumber(int64_t max_value) {
    const auto number = ToNumber<int64_t>(ReadDigits());
    Require(number && *number <= max_value);
    return ok_ ? number.value_or(0) : 0;
  }

  TimeComponents ReadTime(int64_t max_hours) {
    int64_t seconds = ReadNumber(max_hours);
    for (int part = 0; part < 2; ++part) {
      Expect(":");
      seconds = (seconds * 60) + ReadNumber(59);
    }
    TimeComponents clock{.seconds = static_cast<uint64_t>(seconds)};
    if (!Skip(".")) return clock;
    const std::string_view digits = ReadDigits();
    Require(!digits.empty() && digits.size() <= 9);
    for (size_t i = 0; i < 9; ++i) {
      clock.nanos = (clock.nanos * 10) + (i < digits.size() ? digits[i] - '0' : 0);
    }
    return clock;
  }

  [[nodiscard]] bool IsAtTime() const { return rest_.find(':') < rest_.find(' '); }
  [[nodiscard]] bool has_more() const { return ok_ && !rest_.empty(); }
  [[nodiscard]] bool matched() const { return ok_ && rest_.empty(); }

 private:
  std::string_view ReadDigits() {
    size_t count = 0;
    while (count < rest_.size() && rest_[count] >= '0' && rest_[count] <= '9') ++count;
    const std::string_view digits = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return digits;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace

void AppendTimestampText(std::string& out, Timestamp timestamp, TypeKind kind) {
  if (timestamp.infinite()) {
    out += timestamp.seconds > 0 ? "infinity" : "-infinity";
    return;
  }
  const absl::CivilSecond civil = kEpoch + timestamp.seconds;
  const bool before_christ = civil.year() <= 0;
  fmt::format_to(std::back_inserter(out), "{:04}-{:02}-{:02}",
                 before_christ ? 1 - civil.year() : civil.year(), civil.month(), civil.day());
  if (kind != TypeKind::kDate) {
    out += ' ';
    const int64_t seconds = FloorModulo(timestamp.seconds, Timestamp::kSecondsPerDay);
    AppendTimeComponents(out,
                         {.seconds = static_cast<uint64_t>(seconds), .nanos = timestamp.nanos});
  }
  if (kind == TypeKind::kTimestampTz) out += "+00";
  if (before_christ) out += " BC";
}

void AppendTimeOfDay(std::string& out, TimeOfDay time) {
  AppendTimeComponents(out, {.seconds = static_cast<uint64_t>(time.nanos / kNanosPerSecond),
                             .nanos = static_cast<int32_t>(time.nanos % kNanosPerSecond)});
}

void AppendInterval(std::string& out, Interval interval) {
  if (interval.infinite()) {
    out += interval.months > 0 ? "infinity" : "-infinity";
    return;
  }
  const size_t start = out.size();
  bool after_negative = false;
  const auto separate = [&](int64_t amount) {
    if (out.size() > start) out += ' ';
    if (after_negative && amount > 0) out += '+';
    after_negative = amount < 0;
  };
  for (const auto& [amount, unit] : {std::pair{interval.months / 12, "year"},
                                     {interval.months % 12, "mon"},
                                     {interval.days, "day"}}) {
    if (amount == 0) continue;
    separate(amount);
    fmt::format_to(std::back_inserter(out), "{} {}{}", amount, unit, amount == 1 ? "" : "s");
  }
  if (interval.micros == 0 && out.size() > start) return;
  separate(interval.micros);
  auto micros = static_cast<uint64_t>(interval.micros);
  if (interval.micros < 0) {
    out += '-';
    micros = -micros;
  }
  AppendTimeComponents(out, {.seconds = micros / 1'000'000,
                             .nanos = static_cast<int32_t>(micros % 1'000'000 * 1000)});
}

std::optional<Timestamp> ParseTimestampText(std::string_view text, TypeKind kind) {
  if (text == "infinity") return Timestamp{.seconds = Timestamp::kInfinity};
  if (text == "-infinity") return Timestamp{.seconds = -Timestamp::kInfinity};
  TimeLexer in(text);
  const int64_t year = in.ReadNumber(9'999'999);
  in.Require(year > 0);
  in.Expect("-");
  const int64_t month = in.ReadNumber(12);
  in.Expect("-");
  const int64_t day = in.ReadNumber(31);
  TimeComponents clock;
  if (kind != TypeKind::kDate) {
    in.Expect(" ");
    clock = in.ReadTime(23);
  }
  if (kind == TypeKind::kTimestampTz) in.Expect("+00");
  const absl::CivilSecond midnight(in.Skip(" BC") ? 1 - year : year, month, day, 0, 0, 0);
  if (!in.matched() || midnight.month() != month || midnight.day() != day) return std::nullopt;
  return Timestamp{.seconds = midnight - kEpoch + static_cast<int64_t>(clock.seconds),
                   .nanos = clock.nanos};
}

std::optional<TimeOfDay> ParseTimeOfDay(std::string_view text) {
  TimeLexer in(text);
  const TimeComponents clock = in.ReadTime(24);
  const int64_t nanos = (static_cast<int64_t>(clock.seconds) * kNanosPerSecond) + clock.nanos;
  if (!in.matched() || nanos > Timestamp::kSecondsPerDay * kNanosPerSecond) return std::nullopt;
  return TimeOfDay{nanos};
}

std::optional<Interval> ParseInterval(std::string_view text) {
  if (text == "infinity") return kInfiniteInterval;
  if (text == "-infinity") return kMinusInfiniteInterval;
  TimeLexer in(text);
  int64_t months = 0;
  int64_t days = 0;
  int64_t micros = 0;
  for (bool first = true; first || in.has_more(); first = false) {
    if (!first) in.Expect(" ");
    const int64_t sign = !in.Skip("+") && in.Skip("-") ? -1 : 1;
    if (in.IsAtTime()) {
      const TimeComponents clock = in.ReadTime(INT64_MAX / 3'600'000'000);
      const uint64_t size = (clock.seconds * 1'000'000) + (clock.nanos / 1000);
      micros = static_cast<int64_t>(sign < 0 ? -size : size);
      in.Require(clock.nanos % 1000 == 0 && (size == 0 || (micros < 0) == (sign < 0)));
      break;
    }
    const int64_t amount = sign * in.ReadNumber(int64_t{1} << 31);
    if (in.Skip(" year")) {
      months += amount * 12;
    } else if (in.Skip(" mon")) {
      months += amount;
    } else {
      in.Expect(" day");
      days += amount;
    }
    in.Skip("s");
  }
  if (!in.matched() || !std::in_range<int32_t>(months) || !std::in_range<int32_t>(days)) {
    return std::nullopt;
  }
  return Interval{static_cast<int32_t>(months), static_cast<int32_t>(days), micros};
}

}  // namespace tailrace
