#include <gtest/gtest.h>

#include <algorithm>

#include "spill/external_sorter.h"
#include "spill/row_spool.h"
#include "support/rows.h"
#include "support/table_model.h"

namespace tailrace::test {
namespace {

TEST(Sorter, SortsInputLargerThanMemoryLimit) {
  SeededRandom random(1);
  std::vector<std::string> records = {"", "", std::string(3 << 20, 'x')};
  for (int count = 0; count < 30'000; ++count) {
    records.push_back(std::string(1, static_cast<char>(random.NextBelow(256))) +
                      std::string(random.NextBelow(400), static_cast<char>(random.NextBelow(256))));
  }
  ExternalSorter sorter(0);
  for (const std::string& record : records) sorter.Add(record);
  std::vector<std::string> sorted;
  while (const auto record = sorter.Next()) sorted.emplace_back(*record);
  std::ranges::sort(records);
  EXPECT_TRUE(sorted == records);
}

TEST(Sorter, HandlesEmptyInput) { EXPECT_FALSE(ExternalSorter(0).Next()); }

TEST(RowSpool, ReplaysEachBatchAsItWas) {
  const SchemaPtr table = MakeKeylessTable();
  const std::vector<Events> batches = {{Insert("1|NULL"), Insert("2|" + std::string(100'000, 'x'))},
                                       {Insert("3|")}};
  RowSpool spool;
  for (uint32_t index = 0; index < batches.size(); ++index) {
    const Batch batch = MakeBatch(batches[index]);
    for (const Change& change : batch.changes) spool.Add(change.after, table->columns.size());
    spool.EndBatch(index, /*complete=*/index == 1);
  }
  std::vector<Events> replayed;
  spool.Replay([&](const Batch& batch) {
    EXPECT_EQ(batch.complete, replayed.size() == 1);
    Events events;
    for (const Change& change : batch.changes) {
      EXPECT_EQ(change.table, replayed.size());
      events.push_back(Insert(FormatLine(*table, change.after)));
    }
    replayed.push_back(events);
  });
  EXPECT_EQ(replayed, batches);
}

}  // namespace
}  // namespace tailrace::test
