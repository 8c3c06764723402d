#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "conformance/target/backends/databases.h"
#include "model/plan/transfer_options.h"
#include "support/assertions.h"
#include "support/rows.h"

namespace tailrace::test {

// Conformance fixture: an empty database, and a target that holds the lock of pipeline "default".
// target_fixture.cpp instantiates it for all backends.
class TargetTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;

  // Opens a target without acquiring the pipeline lock.
  std::unique_ptr<Target> OpenUnlockedTarget(const std::string& pipeline);
  // Destroys the target as a crash would, reopens it and acquires the pipeline lock.
  std::optional<PipelineState> Reconnect();

  // Maps `schema` to the target table of the same name in the default schema.
  [[nodiscard]] TableMapping MakeMapping(const SchemaPtr& schema,
                                         ApplyStrategy strategy = ApplyStrategy::kAuto) const;
  TargetTableInspection Inspect(const TableMapping& mapping);

  // Writes `events` in the open transaction.
  WriteStats Write(const TableMapping& mapping, const Events& events, WriteMode mode);
  // Each of these commits its own transaction. LoadRows() returns whether it created the table.
  bool LoadRows(const TableMapping& mapping, const Rows& rows, LoadMode load_mode = LoadMode::kAdd);
  WriteStats ApplyEvents(const TableMapping& mapping, const Events& events,
                         WriteMode mode = WriteMode::kOptimistic);
  void CommitState();

  // Adds the tables to the pipeline state, which rejected rows require.
  void RegisterTables(std::span<const TableMapping> mappings);
  // Applies one cycle as the engine does: in several batches, with drift repair and restarts.
  std::vector<WriteStats> ApplyCycle(std::span<const TableMapping> mappings,
                                     const std::vector<Events>& batches,
                                     OnError on_error = OnError::kStop);

  // These read the database directly.
  Rows ReadRows(const std::string& table, const std::vector<std::string>& columns);
  Rows ReadRows(
      const TableMapping& mapping);  // With soft deletes, each line ends with the deleted flag.
  Rows ListTables();

  RecordingLogger log_;
  std::unique_ptr<TestDatabase> database_;
  std::unique_ptr<Target> target_;
  PipelineState state_{.name = "default", .definition = {.id = "0123"}};
};

// DatabaseTest is for tests that need constraints, row-by-row inserts or the database state tables.
// WarehouseTest is for their warehouse equivalents.
class DatabaseTest : public TargetTest {};
class WarehouseTest : public TargetTest {};

}  // namespace tailrace::test
