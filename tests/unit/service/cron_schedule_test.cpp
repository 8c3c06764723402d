#include "service/cron_schedule.h"

#include <gtest/gtest.h>

#include "common/strings.h"
#include "service/metrics_history.h"

namespace tailrace::test {
namespace {

// Returns the next `count` run times after `from`, in the local time of `zone_name`.
std::string FormatNextRunTimes(const char* expression, const char* zone_name, const char* from,
                               size_t count) {
  const absl::TimeZone zone = service::ParseTimeZone(zone_name);
  const service::CronSchedule schedule(expression, zone);
  absl::Time start;
  EXPECT_TRUE(absl::ParseTime("%Y-%m-%d %H:%M:%E*S%Ez", from, &start, nullptr)) << from;
  std::vector<std::string> times;
  for (WallTime time(std::chrono::microseconds(absl::ToUnixMicros(start))); times.size() < count;) {
    time = schedule.GetNextTime(time);
    times.push_back(absl::FormatTime("%y-%m-%d %H:%M:%S%Ez", absl::FromChrono(time), zone));
  }
  return Join(times);
}

TEST(Schedule, ParsesCronSyntax) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"* * * * *", "27-01-01 10:21:00+00:00, 27-01-01 10:22:00+00:00"},
      {"*/20 * * * * *", "27-01-01 10:20:40+00:00, 27-01-01 10:21:00+00:00"},
      {"5/30 9-17/4 * * *", "27-01-01 13:05:00+00:00, 27-01-01 13:35:00+00:00"},
      {"0  2\t* * MON-fri", "27-01-04 02:00:00+00:00, 27-01-05 02:00:00+00:00"},
      {"0 0 * * 7", "27-01-03 00:00:00+00:00, 27-01-10 00:00:00+00:00"},
      {"0 0 * * sat-sun", "27-01-02 00:00:00+00:00, 27-01-03 00:00:00+00:00"},
      {"0 0 31 jan,apr,may *", "27-01-31 00:00:00+00:00, 27-05-31 00:00:00+00:00"},
      {"0 0 29 2 *", "28-02-29 00:00:00+00:00, 32-02-29 00:00:00+00:00"},
      {"0 0 2 * mon", "27-01-02 00:00:00+00:00, 27-01-04 00:00:00+00:00"},
      {"0 0 */2 * mon", "27-01-11 00:00:00+00:00, 27-01-25 00:00:00+00:00"},
      {"@Monthly", "27-02-01 00:00:00+00:00, 27-03-01 00:00:00+00:00"}};
  for (const auto& [expression, times] : cases)
    EXPECT_EQ(FormatNextRunTimes(expression, "UTC", "2027-01-01 10:20:20.5Z", 2), times)
        << expression;
}

TEST(Schedule, NeitherSkipsNorRepeatsARunAtDstTransitions) {
  const struct {
    const char* expression;
    const char* zone;
    const char* from;
    const char* times;
  } cases[] = {{"30 2 * * *", "Europe/Berlin", "2027-03-27 12:00:00Z",
                "27-03-28 03:00:00+02:00, 27-03-29 02:30:00+02:00, 27-03-30 02:30:00+02:00"},
               {"0,30 2,3 * * *", "Europe/Berlin", "2027-03-27 12:00:00Z",
                "27-03-28 03:00:00+02:00, 27-03-28 03:30:00+02:00, 27-03-29 02:00:00+02:00"},
               {"30 2 * * *", "Europe/Berlin", "2027-10-30 12:00:00Z",
                "27-10-31 02:30:00+02:00, 27-11-01 02:30:00+01:00, 27-11-02 02:30:00+01:00"},
               {"30 2 * * *", "Europe/Berlin", "2027-10-31 02:10:00+01:00",
                "27-11-01 02:30:00+01:00, 27-11-02 02:30:00+01:00, 27-11-03 02:30:00+01:00"},
               {"30 * * * *", "Europe/Berlin", "2027-03-28 01:00:00+01:00",
                "27-03-28 01:30:00+01:00, 27-03-28 03:30:00+02:00, 27-03-28 04:30:00+02:00"},
               {"0 * * * *", "America/New_York", "2027-11-07 00:30:00-04:00",
                "27-11-07 01:00:00-04:00, 27-11-07 01:00:00-05:00, 27-11-07 02:00:00-05:00"},
               {"@daily", "America/Santiago", "2027-09-03 12:00:00Z",
                "27-09-04 00:00:00-04:00, 27-09-05 01:00:00-03:00, 27-09-06 00:00:00-03:00"},
               {"15 2 * * *", "Australia/Lord_Howe", "2027-10-02 00:00:00Z",
                "27-10-03 02:30:00+11:00, 27-10-04 02:15:00+11:00, 27-10-05 02:15:00+11:00"}};
  for (const auto& each : cases)
    EXPECT_EQ(FormatNextRunTimes(each.expression, each.zone, each.from, 3), each.times)
        << each.expression;
}

TEST(Schedule, RejectsInvalidExpressions) {
  for (const char* expression :
       {"", "* * * *", "* * * * * * *", "60 * * * *", "* 24 * * *", "* * 0 * *", "* * * 13 *",
        "* * * * 8", "*/0 * * * *", "*/90 * * * *", "5-1 * * * *", "1,,2 * * * *", "-1 * * * *",
        "1- * * * *", "0 0 30 2 *", "0 0 12 ? * 2", "0 0 L * *", "@reboot", "jan * * * *"}) {
    EXPECT_THROW(service::CronSchedule(expression, absl::UTCTimeZone()), std::invalid_argument)
        << expression;
  }
}

TEST(History, PreservesTotalsInBoundedMemory) {
  service::MetricsHistory history;
  PipelineStatus status;
  for (int second = 0; second <= 1000; ++second) {
    history.Add(status, WallTime(std::chrono::seconds(second)));
    status.cycles.change_count += 7;
  }
  EXPECT_EQ(history.GetSamples(service::TimeWindow::kFiveMinutes).size(), 151);
  int64_t changes = 0;
  for (const service::MetricsSample& point : history.GetSamples(service::TimeWindow::kDay))
    changes += point.counters.changes;
  EXPECT_EQ(changes, 7000);
}

}  // namespace
}  // namespace tailrace::test
