#include "app/options.h"

#include <gtest/gtest.h>

#include "app/redaction.h"
#include "support/assertions.h"

namespace tailrace::test {
namespace {

using OptionValues = std::vector<std::pair<std::string, std::string>>;

SyncOptions ParseSyncOptions(const OptionValues& values) {
  app::Request request;
  for (const auto& [name, value] : values) {
    for (const app::Option& option : app::GetAllOptions()) {
      if (option.name == name) option.ApplyTo(request, value);
    }
  }
  return request.sync;
}

TEST(Options, ParseSizesAndDurationsWithUnits) {
  const std::vector<std::pair<const char*, size_t>> sizes = {
      {"64KiB", 65'536}, {"1mb", 1'000'000}, {"1.5 G", 1'610'612'736}, {"70000", 70'000}};
  for (const auto& [text, bytes] : sizes)
    EXPECT_EQ(ParseSyncOptions({{"memory", text}}).memory_limit_bytes, bytes);
  const std::vector<std::pair<const char*, int>> times = {
      {"0", 0}, {"100MS", 100}, {"0.25s", 250}, {"2m", 120'000}, {"24h", 86'400'000}};
  for (const auto& [text, millis] : times) {
    EXPECT_EQ(ParseSyncOptions({{"interval", text}}).interval, Duration(millis)) << text;
  }
}

TEST(Options, IgnoreCaseAndUnderscoresInChoices) {
  const SyncOptions options = ParseSyncOptions(
      {{"strategy", "IN_MEMORY_MERGE"}, {"strategy", "Log=Staged"}, {"mode", "Table_Replace"}});
  EXPECT_EQ(options.strategy, (PerTable<ApplyStrategy>{{"", ApplyStrategy::kMerge},
                                                       {"Log", ApplyStrategy::kStaged}}));
  EXPECT_EQ(options.mode, (PerTable<LoadMode>{{"", LoadMode::kReplace}}));
}

TEST(Options, AccumulateWhenRepeated) {
  const SyncOptions options = ParseSyncOptions({{"table", "a*"},
                                                {"table", "b=x.y"},
                                                {"columns", "b=one, two"},
                                                {"columns", "b=three"},
                                                {"exclude", ""},
                                                {"schema", "s=t"}});
  EXPECT_EQ(options.selection, (TableSelection{.tables = {{{"a*", ""}, {"b", "x.y"}}},
                                               .exclude = std::vector<std::string>(),
                                               .schemas = {{"s", "t"}},
                                               .columns = {{"b", {"one", "two", "three"}}}}));
}

TEST(Options, RejectInvalidValueWithNameAndHint) {
  const OptionValues cases = {
      {"memory", "256"},      {"memory", "-1GiB"},   {"memory", "1.2.3MiB"},
      {"memory", ""},         {"memory", "9999TiB"}, {"interval", "5"},
      {"interval", "25h"},    {"mode", "upsert"},    {"commit", "0"},
      {"jobs", "0"},          {"where", "t="},       {"where", "id > 1"},
      {"strategy", "=auto"},  {"table", "a="},       {"table", "a=b."},
      {"table", ""},          {"columns", "a,,b"},   {"table", "a=_Tailrace_x"},
      {"name", "two\nlines"}, {"schema", "a="}};
  for (const auto& given : cases) {
    EXPECT_TRUE(ThrowsError(ErrorKind::kUsage, {"--" + given.first, "fix: specify "}, [&] {
      ParseSyncOptions({given});
    })) << given.second;
  }
}

TEST(Redact, HidesPasswordsAndNothingElse) {
  const OptionValues cases = {
      {"postgres://u:secret@h/d", "postgres://u:***@h/d"},
      {"postgres://u:a@b/c:d@h:1/d", "postgres://u:***@h:1/d"},
      {"x://u:a@h and y://v:b@i", "x://u:***@h and y://v:***@i"},
      {"postgres://h/d?PassWord=secret&port=1", "postgres://h/d?PassWord=***&port=1"},
      {"host=h sslpassword=secret", "host=h sslpassword=***"},
      {"postgres://u@h:1/d", "postgres://u@h:1/d"},
      {"me@home: postgres://h:1/d", "me@home: postgres://h:1/d"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(app::Redact(text), expected);
}

}  // namespace
}  // namespace tailrace::test
