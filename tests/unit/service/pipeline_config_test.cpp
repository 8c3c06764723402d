#include "service/pipeline_config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "service/interpolation.h"

namespace tailrace::test {
namespace {

// Returns a pipelines file in which `keys` start on line 5.
std::string MakePipelineYaml(const std::string& keys) {
  return "pipelines:\n  shop:\n    source: postgres://db/shop\n    target: shop.duckdb\n" + keys;
}

std::string GetValidationErrors(const std::string& text) {
  try {
    service::ParsePipelinesFile(text, "p.yaml");
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kUsage);
    return error.what();
  }
  return "";
}

TEST(PipelinesFile, MatchesCommandLineOptions) {
  const service::PipelinesFile file = service::ParsePipelinesFile(MakePipelineYaml(R"(
    once: true
    fix_source: no
    exclude: []
    table: [orders, "people=folk"]
    Strategy: staged
    loaded-at: true
    tables:
      orders: {strategy: ordered, key: [a, b]}
      no: {exclude-columns: 007}
  check: {command: verify, source: "postgres://db/shop", target: shop.duckdb}
listen: 9470
)"),
                                                                  "p.yaml");
  const SyncOptions& options = file.pipelines.at(0).request.sync;
  EXPECT_EQ(options.name, "shop");
  EXPECT_TRUE(options.once);
  EXPECT_FALSE(options.fix_source);
  EXPECT_EQ(options.strategy, (PerTable<ApplyStrategy>{{"", ApplyStrategy::kStaged},
                                                       {"orders", ApplyStrategy::kOrdered}}));
  EXPECT_EQ(options.selection, (TableSelection{.tables = {{{"orders"}, {"people", "folk"}}},
                                               .exclude = std::vector<std::string>(),
                                               .exclude_columns = {{"no", {"007"}}},
                                               .keys = {{"orders", {"a", "b"}}},
                                               .loaded_at = {{"", true}}}));
  EXPECT_EQ(file.pipelines.at(1).request.sync.name, "shop");
  EXPECT_EQ(file.listen.address->ToString(), "127.0.0.1:9470");
}

TEST(PipelinesFile, ReportsEachErrorWithItsLine) {
  const std::vector<std::pair<std::string, std::vector<const char*>>> cases = {
      {"", {"line 1", "no pipelines"}},
      {"pipeline:\n  a: {}", {"line 1", "nearest valid key is pipelines"}},
      {"pipelines:\n  - name: a", {"line 1", "without dashes"}},
      {"pipelines:\n  a:\n    source: x.jsonl", {"line 2", "a has no target"}},
      {"pipelines:\n  a:\n    source: '-'\n    target: t.db", {"line 3", "is a pipe"}},
      {"pipelines:\n  a:\n    source: x.jsonl\n    target: t.xls", {"line 4", "not a target"}},
      {"pipelines: &all\n  a: *all", {"nested too deeply"}},
      {MakePipelineYaml("    stratgy: merge"), {"line 5", "nearest valid key is strategy"}},
      {MakePipelineYaml("    timezone: UTC"), {"nearest valid key is time-zone"}},
      {MakePipelineYaml("    commit: all"), {"line 5", "it is for copy"}},
      {MakePipelineYaml("    listen: 80"), {"top of the file"}},
      {MakePipelineYaml("    dry-run: true"), {"for the command line"}},
      {MakePipelineYaml("    mode: wipe\n    jobs: 0"),
       {"line 5: mode cannot be 'wipe'", "line 6"}},
      {MakePipelineYaml("    once: maybe"), {"line 5", "true, false"}},
      {MakePipelineYaml("    interval: [1s, 2s]"), {"takes one value"}},
      {MakePipelineYaml("    exclude:\n    once: true"), {"line 5", "has no value"}},
      {MakePipelineYaml("    on-error: stop\n    on_error: stop"), {"line 6", "twice"}},
      {MakePipelineYaml("  shop: {source: a.jsonl, target: b.db}"), {"line 5", "twice"}},
      {MakePipelineYaml("    tables: [a]"), {"line 5", "use `table: [A, B]`"}},
      {MakePipelineYaml("    tables:\n      a:"), {"line 6", "is empty"}},
      {MakePipelineYaml("    tables:\n      a:\n        colums: x"), {"line 7", "key is columns"}},
      {MakePipelineYaml("    tables:\n      a:\n        memory: 1G"), {"pipeline as a whole"}},
      {MakePipelineYaml("    schedule: '@daily'"), {"line 5", "once: true"}},
      {MakePipelineYaml("    once: true\n    schedule: 0 25 * * *"), {"line 6", "as its hour"}},
      {MakePipelineYaml("    once: true\n    schedule: */5 * * * *"), {"line 6", "starts with *"}},
      {MakePipelineYaml("    command: copy\n    schedule: '@daily'"), {"line 6", "add a mode"}},
      {"pipelines:\n  a: {source: x.jsonl, target: t.db, fix-source: yes}",
       {"only for PostgreSQL"}},
      {MakePipelineYaml("    time-zone: Mars/Olympus"), {"line 5", "tz database", "no schedule"}},
      {MakePipelineYaml("    name: ${TAILRACE_NOT_SET}"),
       {"line 5", "TAILRACE_NOT_SET is not set"}},
      {MakePipelineYaml("    name: ${file:/not/there}"), {"line 5", "cannot read /not/there"}},
      {MakePipelineYaml("    name: ${1"), {"starts no reference"}},
      {MakePipelineYaml("    exclude: !audit"), {"line 5", "in quotes"}},
      {MakePipelineYaml("\tonce: true"), {"line 5"}},
      {MakePipelineYaml("---\npipelines: {}"), {"second document"}},
      {MakePipelineYaml("  b: {source: a.jsonl, target: shop.duckdb, name: shop}"),
       {"another `name`"}}};
  for (const auto& [text, substrings] : cases) {
    const std::string errors = GetValidationErrors(text);
    for (const char* substring : substrings)
      EXPECT_THAT(errors, testing::HasSubstr(substring)) << text;
  }
}

TEST(PipelinesFile, ExpandsVariablesWithoutLeakingValues) {
  setenv("TAILRACE_SECRET", "p@ss/w: #${x}", /*overwrite=*/1);
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"a ${TAILRACE_SECRET} $$ $5 $${b}", "a p@ss/w: #${x} $$ $5 ${b}"},
      {"${TAILRACE_NOT_SET:-a:b}${TAILRACE_NOT_SET:-}", "a:b"},
      {"mysql://u:${TAILRACE_SECRET}@h/d", "mysql://u:p%40ss%2Fw%3A%20%23%24%7Bx%7D@h/d"},
      {"kafka://h/t?a=b&c=${TAILRACE_SECRET}", "kafka://h/t?a=b&c=p%40ss%2Fw%3A%20%23%24%7Bx%7D"},
      {"s3://b/${TAILRACE_NOT_SET:-x/y}/", "s3://b/x/y/"}};
  for (const auto& [text, expanded] : cases)
    EXPECT_EQ(service::VariableInterpolator().Interpolate(text), expanded);

  for (const char* keys : {"source: ${TAILRACE_SECRET}", "source: x${TAILRACE_SECRET}",
                           "source: a.jsonl\n    jobs: ${TAILRACE_SECRET}"}) {
    for (const char* secret : {"hunter2", "hunter2@home"}) {
      setenv("TAILRACE_SECRET", secret, /*overwrite=*/1);
      const std::string errors =
          GetValidationErrors(std::string("pipelines:\n  a:\n    target: t.db\n    ") + keys);
      EXPECT_THAT(errors, testing::HasSubstr("${TAILRACE_SECRET}"));
      EXPECT_THAT(errors, testing::Not(testing::HasSubstr("hunter")));
    }
  }
}

}  // namespace
}  // namespace tailrace::test
