#include "engine/batch/collapse.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "support/assertions.h"
#include "support/table_model.h"

namespace tailrace::test {
namespace {

// Owns the batch that `net` points into.
struct CollapseResult {
  CollapseResult(const TableSchema& schema, const Events& events) : batch(MakeBatch(events)) {
    std::vector<const Change*> changes;
    changes.reserve(batch.changes.size());
    for (const Change& change : batch.changes) changes.push_back(&change);
    const std::vector<ChangeSpan> runs = SplitAtTruncates(changes, /*all=*/false);
    truncated = runs.size() > 1;
    net = Collapse(schema, runs.back());
  }

  Batch batch;
  bool truncated;
  CollapsedChanges net;
};

std::string FormatLatestRow(const TableSchema& schema, const NetChange& row) {
  if (!row.latest) return "";
  std::vector<Cell> cells(schema.columns.size());
  row.UnpackLatest(cells);
  return FormatLine(cells);
}

// Each net change as "ORIGINAL KEY|>LATEST ROW".
Rows FormatNetChanges(const TableSchema& schema, const Events& events) {
  const CollapseResult result(schema, events);
  Rows lines;
  if (result.truncated) lines.insert("truncate");
  for (const NetChange& row : result.net.rows) {
    lines.insert((row.origin ? GetRowKey(schema, FormatLine(schema, row.origin)) : "") + ">" +
                 FormatLatestRow(schema, row));
  }
  return lines;
}

struct Case {
  const char* name;
  Events input;
  Rows expected;
};

TEST(Collapse, KeepsOnlyTheNetChangePerKey) {
  const std::vector<Case> cases = {
      {"insert, update", {Insert("1|a|b"), Update("1|?|c")}, {">1|a|c"}},
      {"insert, delete", {Insert("1|a|b"), Delete("1|?|?")}, {}},
      {"update, update", {Update("1|a|b"), Update("1|?|c")}, {"1|>1|a|c"}},
      {"update, delete", {Update("1|?|?", "2|a|b"), Delete("2|?|?")}, {"1|>"}},
      {"delete, insert", {Delete("1|?|?"), Insert("1|a|b")}, {"1|>", ">1|a|b"}},
      {"truncate", {Update("1|a|b"), Truncate(), Insert("2|c|d")}, {"truncate", ">2|c|d"}},
      {"absent stays absent", {Update("1|a|?"), Update("1|c|?")}, {"1|>1|c|?"}},
      {"NULL is a value", {Update("1|a|b"), Update("1|NULL|?")}, {"1|>1|NULL|b"}},
      {"absent key", {Update("1|?|?", "?|a|?")}, {"1|>1|a|?"}},
      {"chain", {Update("1|?|?", "2|a|?"), Update("2|?|?", "3|?|?")}, {"1|>3|a|?"}},
      {"swap",
       {Update("1|?|?", "9|?|?"), Update("2|?|?", "1|?|?"), Update("9|?|?", "2|?|?")},
       {"1|>2|?|?", "2|>1|?|?"}},
      {"insert twice", {Insert("1|a|b"), Insert("1|c|d")}, {">1|c|d"}},
      {"full update of a deleted row", {Delete("1|?|?"), Update("1|a|b")}, {"1|>", ">1|a|b"}},
      {"the same, to another key",
       {Delete("1|?|?"), Update("1|?|?", "2|a|b"), Update("3|c|d")},
       {"1|>", ">2|a|b", "3|>3|c|d"}},
  };
  for (const Case& c : cases)
    EXPECT_EQ(FormatNetChanges(*MakeKeyedTable(), c.input), c.expected) << c.name;
}

TEST(Collapse, CountsDuplicateKeylessRows) {
  const std::vector<Case> cases = {
      {"one of two goes", {Insert("1|a"), Insert("1|a"), Delete("1|a")}, {">1|a"}},
      {"two go", {Delete("1|NULL"), Delete("1|NULL")}, {"1|NULL>", "1|NULL>"}},
      {"NULL is not empty", {Update("1|NULL", "1|")}, {"1|NULL>", ">1|"}},
      {"there and back", {Update("1|a", "2|a"), Update("2|a", "1|a")}, {}},
  };
  for (const Case& c : cases)
    EXPECT_EQ(FormatNetChanges(*MakeKeylessTable(), c.input), c.expected) << c.name;
}

TEST(Collapse, CountsKeyCollisionsAsUpserts) {
  const Events events = {Insert("1|a|b"), Insert("1|c|d"), Update("2|?|?", "1|e|f")};
  EXPECT_EQ(CollapseResult(*MakeKeyedTable(), events).net.upserts, 2);
}

TEST(Collapse, FindsARowAgainAfterManyOthers) {
  Events events;
  Rows expected;
  for (int id = 0; id < 15'000; ++id) events.push_back(Insert(std::to_string(id) + "|a|b"));
  for (int id = 0; id < 15'000; ++id) {
    events.push_back(Update(std::to_string(id) + "|?|c"));
    expected.insert(">" + std::to_string(id) + "|a|c");
  }
  EXPECT_TRUE(FormatNetChanges(*MakeKeyedTable(), events) == expected);
}

TEST(Collapse, RejectsChangesWithMissingValues) {
  EXPECT_TRUE(ThrowsError(ErrorKind::kRow, {"id=1"}, [] {
    FormatNetChanges(*MakeKeyedTable(), {Delete("1|?|?"), Update("1|a|?")});
  }));
  EXPECT_TRUE(ThrowsError(ErrorKind::kTable, {"column id"},
                          [] { FormatNetChanges(*MakeKeyedTable(), {Update("?|a|b")}); }));
  EXPECT_TRUE(ThrowsError(ErrorKind::kTable, {"old values"},
                          [] { FormatNetChanges(*MakeKeylessTable(), {Update("1|a")}); }));
}

// Applies `net` as a target does: deletes all original rows, then inserts all latest rows.
void Apply(const TableSchema& schema, const CollapsedChanges& net, Rows& rows) {
  Rows new_rows;
  for (const NetChange& row : net.rows) {
    const std::string old =
        row.origin ? ExtractRow(schema, rows, FormatLine(schema, row.origin)) : "";
    if (!row.latest) continue;
    const std::string new_row = FillAbsentCells(FormatLatestRow(schema, row), old);
    new_rows.insert(new_row);
    if (row.origin) {
      EXPECT_EQ(row.key_changed, GetRowKey(schema, old) != GetRowKey(schema, new_row)) << new_row;
    }
  }
  rows.merge(new_rows);
}

void CheckHistory(const SchemaPtr& schema, uint32_t seed) {
  SeededRandom random(seed);
  TableModel model(schema, 0, random);
  Events log;
  for (int step = 0; step < 100; ++step) model.ApplyRandomStatement(log);
  const size_t max_batch_size = 1 + random.NextBelow(log.size());
  Rows target_rows;
  for (auto begin = log.begin(); begin != log.end();) {
    const auto end =
        begin + std::min<ptrdiff_t>(static_cast<ptrdiff_t>(1 + random.NextBelow(max_batch_size)),
                                    log.end() - begin);
    const CollapseResult result(*schema, {begin, end});
    EXPECT_EQ(result.net.upserts, 0);
    EXPECT_TRUE(std::ranges::is_sorted(result.net.rows, {}, &NetChange::key));
    if (result.truncated) target_rows.clear();
    Apply(*schema, result.net, target_rows);
    begin = end;
  }
  EXPECT_EQ(target_rows, model.rows()) << testing::PrintToString(log);
}

TEST(Collapse, RandomHistoriesMatchModelForAnyBatching) {
  for (const SchemaPtr& schema : MakeModelSchemas()) {
    for (uint32_t seed = 1; seed <= 250 && !HasFailure(); ++seed) {
      SCOPED_TRACE(schema->name.table + ", seed " + std::to_string(seed));
      EXPECT_NO_THROW(CheckHistory(schema, seed));
    }
  }
}

}  // namespace
}  // namespace tailrace::test
