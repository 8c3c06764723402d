#include <gtest/gtest.h>

#include <limits>
#include <string>
#include <vector>

#include "common/retry_policy.h"
#include "common/strings.h"

namespace tailrace {
namespace {

TEST(RetryPolicy, DoublesTheDelayUpToTheMaximum) {
  const RetryPolicy policy{.initial_delay = Duration(100), .max_delay = Duration(500)};
  std::vector<Duration::rep> delays;
  for (const int failure_count : {1, 2, 3, 4, std::numeric_limits<int>::max()})
    delays.push_back(policy.GetDelay(failure_count).count());
  EXPECT_EQ(delays, (std::vector<Duration::rep>{100, 200, 400, 500, 500}));
}

TEST(RetryPolicy, LimitsTheAttemptsAndTheJitter) {
  const RetryPolicy policy{.initial_delay = Duration(100),
                           .max_delay = Duration(500),
                           .max_attempts = 3,
                           .has_jitter = true};
  EXPECT_TRUE(policy.AllowsRetry(2));
  EXPECT_FALSE(policy.AllowsRetry(3));
  EXPECT_GE(policy.GetDelay(2), Duration(200));
  EXPECT_LE(policy.GetDelay(2), Duration(300));
}

TEST(AppendJsonString, UsesOnlyTheRequestedShortEscapes) {
  const std::string text = "é\"\\\b\f\n\r\t\x1f/";
  std::string all_short;
  AppendJsonString(all_short, text);
  EXPECT_EQ(all_short, R"("é\"\\\b\f\n\r\t\u001f/")");
  std::string newline_short;
  AppendJsonString(newline_short, text, "\n");
  EXPECT_EQ(newline_short, R"("é\"\\\u0008\u000c\n\u000d\u0009\u001f/")");
}

TEST(IsUtf8, RejectsOverlongTruncatedAndOutOfRangeSequences) {
  for (const char* text : {"", "a", "é", "\xF4\x8F\xBF\xBF"}) EXPECT_TRUE(IsUtf8(text)) << text;
  for (const char* text : {"\x80", "\xC0\x80", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80"})
    EXPECT_FALSE(IsUtf8(text)) << text;
}

}  // namespace
}  // namespace tailrace
