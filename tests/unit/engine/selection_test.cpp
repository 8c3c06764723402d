#include <gtest/gtest.h>

#include "engine/reconcile/table_selector.h"
#include "model/schema/table_pattern.h"
#include "support/assertions.h"
#include "support/rows.h"

namespace tailrace::test {
namespace {

using Names = std::vector<std::string>;
using Patterns = std::vector<TablePattern>;

TEST(Patterns, MatchATableWithOrWithoutItsSchema) {
  for (const char* pattern : {"orders", "sales.orders", "*", "ord?rs", "sales.*", "*.[op]rders"}) {
    EXPECT_TRUE(Matches(pattern, {"sales", "orders"})) << pattern;
  }
  for (const char* pattern : {"", "Orders", "order", "s*", "sales", "public.orders"}) {
    EXPECT_FALSE(Matches(pattern, {"sales", "orders"})) << pattern;
  }
  EXPECT_TRUE(Matches("a[1]", {"public", "a[1]"}));
}

TEST(Patterns, NameOverridesGlobWhichOverridesDefault) {
  const PerTable<int> values = {{"", 1}, {"l*", 2}, {"public.lo*", 3}, {"log", 4}};
  EXPECT_EQ(*FindTableOption(values, {"public", "other"}), 1);
  EXPECT_EQ(*FindTableOption(values, {"public", "list"}), 2);
  EXPECT_EQ(*FindTableOption(values, {"public", "logs"}), 3);
  EXPECT_EQ(*FindTableOption(values, {"public", "log"}), 4);
  EXPECT_EQ(FindTableOption(PerTable<int>{{"log", 4}}, {"public", "other"}), nullptr);
}

class SelectorTest : public testing::Test {
 protected:
  SelectorTest() {
    for (const TableName& name : std::vector<TableName>{
             {"public", "items"}, {"public", "log"}, {"sales", "items"}, {"public", "hidden"}}) {
      catalog_.push_back(
          {.schema = *MakeKeyedTable(), .selected_by_default = name.table != "hidden"});
      catalog_.back().schema.name = name;
    }
    catalog_[1].partitions = {{.id = "99", .name = {"public", "log_2026"}}};
  }

  [[nodiscard]] TableSelector MakeSelector(const TableSelection& selection) const {
    return {selection, catalog_, source_, target_};
  }

  std::vector<SourceTable> catalog_;
  SourceInfo source_{.instance = "source", .default_schema = "public"};
  TargetInfo target_{.instance = "target", .default_schema = "main"};
};

TEST_F(SelectorTest, ChoosesTablesAndTheirTargets) {
  const std::vector<std::pair<TableSelection, Names>> cases = {
      {{}, {"main.items", "main.log", "sales.items"}},
      {{.tables = Patterns{{"items"}}}, {"main.items"}},
      {{.tables = Patterns{{"h*"}}}, {}},
      {{.tables = Patterns{{"hidden"}}}, {"main.hidden"}},
      {{.tables = Patterns{{"*.items", "x.all"}, {"log", "l"}}}, {"x.all", "main.l", "x.all"}},
      {{.exclude = Names{"items"}}, {"main.log"}},
      {{.schemas = {{"", "raw"}, {"sales", "s"}}}, {"raw.items", "raw.log", "s.items"}},
  };
  for (const auto& [selection, expected] : cases) {
    Names targets;
    for (const SelectedTable& selected : MakeSelector(selection).SelectTables())
      targets.push_back(selected.target.ToString());
    EXPECT_EQ(targets, expected);
  }
}

TEST_F(SelectorTest, DoesNotSelectItsOwnTargetTables) {
  target_.instance = source_.instance;
  const auto selected =
      MakeSelector({.exclude = Names{"log"}, .schemas = {{"", "sales"}}}).SelectTables();
  ASSERT_EQ(selected.size(), 1);
  EXPECT_EQ(selected[0].schema->name.ToString(), "public.items");
}

TEST_F(SelectorTest, ExcludesColumnsAndKeysThatUseThem) {
  catalog_[0].schema.key = catalog_[1].schema.key = {1, 2};
  const auto selected =
      MakeSelector({.columns = {{"log", {"id", "a"}}}, .exclude_columns = {{"items", {"id"}}}})
          .SelectTables();
  const TableSchema& items = *selected.at(0).schema;
  EXPECT_EQ(items.columns.size(), 2);
  EXPECT_EQ(items.GetColumnNames(items.key), (Names{"a", "b"}));
  EXPECT_TRUE(items.primary_key.empty());
  EXPECT_EQ(selected.at(1).schema->columns.size(), 2);
  EXPECT_TRUE(selected.at(1).schema->key.empty());
}

TEST_F(SelectorTest, ReportsAllNewValidationErrors) {
  const TableSelection selection{.tables = Patterns{{"Items"}, {"log_2026"}},
                                 .exclude = Names{"gone"},
                                 .schemas = {{"sale", "x"}},
                                 .exclude_columns = {{"items", {"secret"}}}};
  RecordingLogger log;
  EXPECT_EQ(FormatDiagnostics(MakeSelector(selection).Validate(selection, log)) + log.warnings(),
            "");
  EXPECT_TRUE(ContainsAll(FormatDiagnostics(MakeSelector(selection).Validate({}, log)),
                          {"--table Items", "partitions of public.log", "schema sale", "secret"}));
  EXPECT_TRUE(ContainsAll(log.warnings(), {"--exclude gone"}));
}

TEST(Selection, KeepsStoredValueOfOmittedOption) {
  const TableSelection stored{.exclude = Names{"secrets"},
                              .exclude_columns = {{"users", {"hash"}}}};
  EXPECT_EQ(MergeSelection(stored, {}), stored);
  EXPECT_EQ(MergeSelection(stored, {.exclude = Names{}, .exclude_columns = {{"cards", {"pan"}}}}),
            (TableSelection{.exclude = Names{},
                            .exclude_columns = {{"users", {"hash"}}, {"cards", {"pan"}}}}));
}

}  // namespace
}  // namespace tailrace::test
