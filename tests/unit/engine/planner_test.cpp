#include "engine/planning/planner.h"

#include <gtest/gtest.h>

#include "common/strings.h"
#include "support/assertions.h"
#include "support/rows.h"

namespace tailrace::test {
namespace {

PlannerInput MakePlannerInput(const SchemaPtr& schema,
                              ApplyStrategy strategy = ApplyStrategy::kAuto,
                              SendMode send = SendMode::kAuto) {
  PlannerInput table{.mapping = {schema, schema->name, strategy, send},
                     .traits = {.key = schema->GetColumnNames(schema->key)}};
  for (const Column& column : schema->columns) table.types.push_back(column.type);
  return table;
}

template <typename Edit>
SchemaPtr MakeEditedSchema(const Edit& edit) {
  auto schema = std::make_shared<TableSchema>(*MakeKeyedTable());
  edit(*schema);
  return schema;
}

SchemaPtr MakeSchemaWithType(const Type& type) {
  return MakeEditedSchema([&](TableSchema& schema) { schema.columns[1].type = type; });
}

TablePlan PlanSingleTable(const PlannerInput& table, const Capabilities& target = {.merge = true}) {
  return PlanTables({&table, 1}, target).at(0);
}

void AddForeignKey(PlannerInput& child, PlannerInput& parent, ForeignKey key = {}) {
  key.child = child.mapping.target;
  key.parent = parent.mapping.target;
  if (key.columns.empty()) key.columns = {"a"};
  if (key.parent_columns.empty()) key.parent_columns = {"id"};
  child.traits.foreign_keys.push_back(key);
  if (&child != &parent) parent.traits.foreign_keys.push_back(key);
}

TEST(Planner, GivesEveryChoiceAReason) {
  const TablePlan plan = PlanSingleTable(MakePlannerInput(MakeKeyedTable()));
  EXPECT_EQ(plan.identifier.value, std::vector<std::string>{"id"});
  EXPECT_EQ(plan.strategy.value, ApplyStrategy::kMerge);
  EXPECT_EQ(plan.send.value, SendMode::kBulk);
  EXPECT_EQ(plan.batch_size.value, 0);
  EXPECT_EQ(plan.columns.size(), 3);
  for (const TablePlan::ExplainLine& line : plan.GetExplainLines())
    EXPECT_NE(line.reason, "") << line.subject;
  EXPECT_TRUE(ContainsAll(PlanSingleTable(MakePlannerInput(MakeKeyedTable()), {}).strategy.reason,
                          {"equivalent of MERGE"}));
}

TEST(Planner, ChoosesAStrategyThatKeepsEveryValue) {
  PlannerInput keyless = MakePlannerInput(MakeKeylessTable());
  EXPECT_EQ(PlanSingleTable(keyless).strategy.value, ApplyStrategy::kStaged);
  keyless.traits.has_target_only_columns = true;
  EXPECT_EQ(PlanSingleTable(keyless).strategy.value, ApplyStrategy::kOrdered);

  PlannerInput table = MakePlannerInput(MakeKeyedTable());
  table.traits.triggers = true;
  EXPECT_EQ(PlanSingleTable(table).strategy.value, ApplyStrategy::kOrdered);
  EXPECT_TRUE(ContainsAll(Join(PlanSingleTable(table).warnings), {"triggers", "fire"}));
  EXPECT_EQ(PlanSingleTable(table, {.pauses_constraints = true}).triggers.value,
            TriggerHandling::kPaused);
  table.traits.may_disable_triggers = true;
  EXPECT_EQ(PlanSingleTable(table).triggers.value, TriggerHandling::kDisabled);
  EXPECT_EQ(PlanSingleTable(table).strategy.value, ApplyStrategy::kMerge);
}

TEST(Planner, RejectsUnsupportedForcedChoice) {
  const auto get_errors = [](const PlannerInput& table, const Capabilities& target = {}) {
    return FormatDiagnostics(PlanSingleTable(table, target).diagnostics);
  };
  EXPECT_TRUE(ContainsAll(get_errors(MakePlannerInput(MakeKeylessTable(), ApplyStrategy::kMerge)),
                          {"no key", "--key"}));
  const SchemaPtr partial =
      MakeEditedSchema([](TableSchema& schema) { schema.full_row_image_hint = "do this"; });
  EXPECT_TRUE(ContainsAll(get_errors(MakePlannerInput(partial, ApplyStrategy::kInsertMerge)),
                          {"full row images", "do this"}));
  EXPECT_EQ(get_errors(MakePlannerInput(partial, ApplyStrategy::kStaged)), "");
  PlannerInput tree = MakePlannerInput(MakeKeyedTable(), ApplyStrategy::kStaged);
  AddForeignKey(tree, tree);
  EXPECT_TRUE(ContainsAll(get_errors(tree), {"staged", "foreign key"}));
  EXPECT_EQ(get_errors(tree, {.pauses_constraints = true}), "");
  EXPECT_TRUE(ContainsAll(
      get_errors(MakePlannerInput(MakeKeyedTable(), ApplyStrategy::kAuto, SendMode::kBulk),
                 {.bulk_loader = false}),
      {"bulk", "--send"}));
  EXPECT_TRUE(ContainsAll(
      get_errors(MakePlannerInput(MakeKeyedTable(), ApplyStrategy::kAuto, SendMode::kSingle),
                 {.max_parameters = 2}),
      {"2 parameters"}));
}

TEST(Planner, ChoosesFastestSupportedSendMode) {
  PlannerInput identity = MakePlannerInput(MakeKeyedTable());
  identity.traits.always_identity = true;
  const struct {
    PlannerInput table;
    Capabilities target;
    const char* reason;
    size_t batch_size;
  } cases[] = {
      {MakePlannerInput(MakeKeyedTable()), {.bulk_loader = false}, "no bulk loader", 1000},
      {MakePlannerInput(MakeSchemaWithType({.kind = TypeKind::kBytes})),
       {.bulk_large_objects = false},
       "large objects of column a",
       100},
      {MakePlannerInput(MakeSchemaWithType({.kind = TypeKind::kOther, .native = "xml"})),
       {.bulk_xml = false},
       "XML of column a",
       1000},
      {identity, {.bulk_identity = false}, "GENERATED ALWAYS", 1000},
      {MakePlannerInput(MakeEditedSchema(
           [](TableSchema& schema) { schema.replication_options.raw_text = true; })),
       {.bulk_raw_text = false, .max_parameters = 2100},
       "raw text",
       190},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(PlanSingleTable(c.table).send.value, SendMode::kBulk) << c.reason;
    const TablePlan plan = PlanSingleTable(c.table, c.target);
    EXPECT_EQ(plan.send.value, SendMode::kMultiRow) << c.reason;
    EXPECT_TRUE(ContainsAll(plan.send.reason, {c.reason}));
    EXPECT_EQ(plan.batch_size.value, c.batch_size) << c.reason;
  }
  EXPECT_EQ(PlanSingleTable(MakePlannerInput(MakeKeyedTable()),
                            {.bulk_loader = false, .max_parameters = 12})
                .send.value,
            SendMode::kBatch);
}

TEST(Planner, WarnsOfPossiblyLossyColumns) {
  PlannerInput narrow = MakePlannerInput(MakeKeyedTable());
  narrow.types[1].size = 3;
  EXPECT_TRUE(ContainsAll(Join(PlanSingleTable(narrow).warnings), {"column a may not fit"}));
  EXPECT_TRUE(ContainsAll(Join(PlanSingleTable(MakePlannerInput(MakeSchemaWithType(
                                                   {.kind = TypeKind::kOther, .native = "oid"})))
                                   .warnings),
                          {"column a", "large object"}));
}

class ForeignKeys : public testing::Test {
 protected:
  std::vector<TablePlan> PlanAllTables(bool can_disable_constraints = false) {
    return PlanTables(tables_, {.pauses_constraints = can_disable_constraints});
  }

  std::vector<PlannerInput> tables_{
      MakePlannerInput(MakeKeyedTable("child")), MakePlannerInput(MakeKeyedTable("parent")),
      MakePlannerInput(MakeKeyedTable("root")), MakePlannerInput(MakeKeyedTable("apart"))};
  PlannerInput& child_ = tables_[0];
  PlannerInput& parent_ = tables_[1];
  PlannerInput& root_ = tables_[2];
};

TEST_F(ForeignKeys, AreDisabledOrElseDeferred) {
  AddForeignKey(child_, parent_, {.deferrable = true});
  EXPECT_EQ(PlanAllTables(/*can_disable_constraints=*/true)[0].foreign_keys.value,
            ForeignKeyHandling::kPaused);
  EXPECT_EQ(PlanAllTables(/*can_disable_constraints=*/true)[0].foreign_key_group.group, 0);
  EXPECT_EQ(PlanAllTables()[1].foreign_keys.value, ForeignKeyHandling::kDeferred);
  EXPECT_FALSE(PlanAllTables()[1].foreign_key_group.referenced);
  EXPECT_EQ(PlanAllTables()[3].foreign_keys.value, ForeignKeyHandling::kNone);
}

TEST_F(ForeignKeys, WithReferentialActionsOrderParentsFirst) {
  AddForeignKey(
      child_, parent_,
      {.columns = {"id"}, .deferrable = true, .acts_on_delete = true, .acts_on_update = true});
  AddForeignKey(parent_, parent_);
  AddForeignKey(parent_, root_);
  const std::vector<TablePlan> plans = PlanAllTables();
  EXPECT_EQ(plans[0].foreign_keys.value, ForeignKeyHandling::kSorted);
  EXPECT_EQ(plans[0].foreign_key_group.group, plans[2].foreign_key_group.group);
  EXPECT_GT(plans[0].foreign_key_group.rank, plans[1].foreign_key_group.rank);
  EXPECT_GT(plans[1].foreign_key_group.rank, plans[2].foreign_key_group.rank);
  EXPECT_TRUE(plans[0].foreign_key_group.key_updated_by_cascade);
  EXPECT_EQ(plans[1].foreign_key_group.cycle_size, 1);
  EXPECT_EQ(plans[1].foreign_key_group.delete_cascade_tables, std::vector{child_.mapping.target});
  EXPECT_EQ(plans[1].strategy.value, ApplyStrategy::kMerge);
}

TEST_F(ForeignKeys, InACycleRequireSourceOrder) {
  AddForeignKey(child_, parent_);
  AddForeignKey(parent_, root_);
  AddForeignKey(root_, parent_);
  const std::vector<TablePlan> plans = PlanAllTables();
  EXPECT_EQ(plans[0].strategy.value, ApplyStrategy::kOrdered);
  EXPECT_TRUE(ContainsAll(plans[0].foreign_keys.reason, {"parent is in a cycle"}));
  EXPECT_EQ(plans[1].foreign_key_group.rank, plans[2].foreign_key_group.rank);
  EXPECT_EQ(plans[3].strategy.value, ApplyStrategy::kMerge);
}

}  // namespace
}  // namespace tailrace::test
