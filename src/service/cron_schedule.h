#pragma once

#include <absl/time/time.h>

#include <bitset>
#include <optional>
#include <string>
#include <string_view>

#include "model/change/position.h"

namespace tailrace::service {

// Throws std::invalid_argument that describes the expected value.
absl::TimeZone ParseTimeZone(const std::string& name);

// A cron expression, in a time zone. docs/guide/pipelines.md has the syntax.
class CronSchedule {
 public:
  // Throws std::invalid_argument that describes the expected value.
  CronSchedule(std::string_view expression, absl::TimeZone zone);

  // Returns the first scheduled time after `time`.
  [[nodiscard]] WallTime GetNextTime(WallTime time) const;

  [[nodiscard]] const std::string& expression() const { return expression_; }
  [[nodiscard]] std::string zone() const { return zone_.name(); }

 private:
  using FieldValues = std::bitset<60>;

  [[nodiscard]] bool MatchesDay(absl::CivilDay day) const;
  [[nodiscard]] std::optional<absl::CivilSecond> FindFirstMatch(absl::CivilSecond from) const;
  [[nodiscard]] absl::Time FindNextByCivilTime(absl::Time from) const;
  [[nodiscard]] absl::Time FindNextByElapsedTime(absl::Time from) const;

  std::string expression_;
  absl::TimeZone zone_;
  FieldValues seconds_;
  FieldValues minutes_;
  FieldValues hours_;
  FieldValues days_;
  FieldValues months_;
  FieldValues weekdays_;  // Index 0 is Sunday.
  // Both day of month and day of week are restricted, so either may match.
  bool either_day_ = false;
};

}  // namespace tailrace::service
