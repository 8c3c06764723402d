#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "engine/sync/drop_pipeline.h"
#include "engine/sync/sync_runner.h"
#include "support/assertions.h"
#include "support/simulation.h"

namespace tailrace::test {
namespace {

// Runs the engine against a Simulation, as a sequence of simulated processes.
class SyncHarness {
 public:
  explicit SyncHarness(uint32_t seed = 1) : simulation(seed) {
    options.streaming_start_delay = Duration::zero();
    simulation.CreateTable(MakeKeyedTable());
    simulation.CreateTable(MakeKeylessTable());
  }

  SyncResult Run() {
    const ConnectorFactory connectors{
        .source =
            [&](const Context& source_context) {
              return OpenMemorySource(simulation, source_context);
            },
        .target = [&](const Context&) { return OpenMemoryTarget(simulation); }};
    SharedStatus shared_status;
    return Sync(connectors, options, ResetProcess(), shared_status);
  }

  void Drop() {
    DropPipeline(*OpenMemorySource(simulation, context), *OpenMemoryTarget(simulation), "default",
                 /*force=*/true, ResetProcess());
  }

  // The source commits between runs, so that a resumed run could choose different cycle bounds.
  void RunUntilNoCrash() {
    while (true) {
      try {
        Run();
        return;
      } catch (const Crash&) {
        ++crash_count;
        simulation.CommitRandomTransactions(5);
      }
    }
  }

  void CrashAt(const std::string& failpoint, const std::set<int>& hit_numbers) {
    context.failpoint = [this, failpoint, hit_numbers,
                         hit_number = std::make_shared<int>()](auto name) {
      const auto lock = simulation.BeginCall("failpoint");
      if (name != failpoint || !hit_numbers.contains(++*hit_number)) return;
      simulation.crashed = true;
      throw Crash();
    };
  }

  void FailAt(const std::string& call, int hit_number, ErrorKind kind) {
    simulation.on_call = [this, call, hit_number, kind](std::string_view name) mutable {
      if (name != call || --hit_number != 0) return;
      ++failure_count;
      throw Error(kind, {.message = "injected failure"});
    };
  }

  // Hits every sync failpoint at least twice: initial load, backlog, new table and restart.
  void RunFullScenario() {
    CatchUp();
    simulation.CommitRandomTransactions(25);
    CatchUp();
    simulation.CreateTable(MakeModelSchemas()[1]);
    simulation.CreateTable(MakeKeylessTable("second_bag"));
    simulation.CommitRandomTransactions(10);
    CatchUp();
    options.recopy = {"*"};
    CatchUp();
  }

  void CatchUp() {
    RunUntilNoCrash();
    ExpectCaughtUp();
  }

  void ExpectCaughtUp() const {
    EXPECT_EQ(simulation.target_rows, simulation.GetSourceRows());
    EXPECT_EQ(GetCommittedCheckpoint().position, simulation.GetEndPosition());
    EXPECT_TRUE(simulation.queues.empty());
    EXPECT_EQ(simulation.acknowledged, simulation.GetEndPosition());
  }

  [[nodiscard]] Checkpoint GetCommittedCheckpoint() const {
    return simulation.state.value_or(PipelineState()).checkpoint;
  }

  Simulation simulation;
  RecordingLogger log;
  Context context{.log = &log};
  // A batch holds about ten changes, so longer transactions span several batches.
  SyncOptions options{{.memory_limit_bytes = 3000}, {}, {}, {}, /*once=*/true};
  int crash_count = 0;
  int failure_count = 0;

 private:
  const Context& ResetProcess() {
    simulation.crashed = false;
    context.stop = {};
    return context;
  }
};

TEST(Sync, StreamsTwoStreamsDuringAndAfterInitialLoads) {
  for (uint32_t seed = 1; seed <= 10 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    SyncHarness harness(seed);
    harness.RunFullScenario();
    EXPECT_GT(harness.simulation.partial_batches, 0);
    EXPECT_GT(harness.simulation.queued_entries, 0);
  }
}

TEST(Sync, ReportsTheRowsAndChangesOfItsOwnRun) {
  SyncHarness harness;
  EXPECT_EQ(harness.Run().rows_copied, 16);
  const int64_t earlier = harness.GetCommittedCheckpoint().change_count;
  harness.simulation.CommitRandomTransactions(20);
  const SyncResult result = harness.Run();
  int64_t logged = 0;
  for (const auto& [stream, transactions] : harness.simulation.log) {
    for (const Events& events : transactions) logged += std::ssize(events);
  }
  EXPECT_EQ(result.rows_copied, 0);
  EXPECT_EQ(result.changes, logged - earlier);
  EXPECT_EQ(harness.GetCommittedCheckpoint().change_count, logged);
}

struct Failpoint {
  std::string name;
  std::vector<int> hit_numbers;
};

void PrintTo(const Failpoint& failpoint, std::ostream* out) {
  std::string name = failpoint.name;
  std::ranges::replace(name, '-', '_');
  *out << name;
}

std::vector<Failpoint> ListSyncFailpoints() {
  const std::vector<Failpoint> steps = {{"register", {1, 2, 3}},   {"start", {1, 2}},
                                        {"copy", {1, 2, 3, 4, 6}}, {"part", {1, 2}},
                                        {"drain", {1, 2, 4}},      {"adopt", {1, 2, 4}},
                                        {"cycle", {1, 2, 5, 9}},   {"acknowledge", {1, 2, 5}}};
  std::vector<Failpoint> failpoints;
  for (const Failpoint& step : steps) {
    for (const char* side : {"before-", "after-"}) {
      failpoints.push_back({side + step.name, step.hit_numbers});
    }
  }
  return failpoints;
}

class SyncCrash : public testing::TestWithParam<Failpoint> {};

TEST_P(SyncCrash, LosesNothingAndAppliesNothingTwice) {
  for (const int hit_number : GetParam().hit_numbers) {
    SCOPED_TRACE(fmt::format("pass and seed {}", hit_number));
    SyncHarness harness(hit_number);
    harness.CrashAt(GetParam().name, {hit_number});
    EXPECT_NO_THROW(harness.RunFullScenario());
    EXPECT_EQ(harness.crash_count, 1);
    EXPECT_GT(harness.simulation.partial_batches, 0);
    EXPECT_GT(harness.simulation.queued_entries, 0);
  }
}

TEST_P(SyncCrash, MayRecurWhileResuming) {
  SyncHarness harness;
  harness.CrashAt(GetParam().name, {1, 2});
  EXPECT_NO_THROW(harness.RunFullScenario());
  EXPECT_EQ(harness.crash_count, 2);
}

INSTANTIATE_TEST_SUITE_P(At, SyncCrash, testing::ValuesIn(ListSyncFailpoints()),
                         testing::PrintToStringParamName());

TEST(Sync, HasNoFailpointThatIsNotTested) {
  SyncHarness harness;
  std::set<std::string> passed;
  harness.context.failpoint = [&](std::string_view name) {
    const auto lock = harness.simulation.BeginCall("failpoint");
    passed.emplace(name);
  };
  harness.RunFullScenario();
  harness.Drop();
  std::set<std::string> tested = {"before-forget", "after-forget"};
  for (const Failpoint& failpoint : ListSyncFailpoints()) tested.insert(failpoint.name);
  EXPECT_EQ(passed, tested);
}

TEST(Sync, LoadsWithoutQueuesBeforeStreamingStarts) {
  SyncHarness harness;
  harness.simulation.streams_during_loads = false;
  harness.options.streaming_start_delay = std::chrono::hours(1);
  harness.RunFullScenario();
  EXPECT_EQ(harness.simulation.queued_entries, 0);
}

TEST(Sync, NeverDuplicatesPartialLoadInSharedTable) {
  SyncHarness harness;
  harness.simulation.CreateTable(MakeKeylessTable("second_bag"));
  harness.options.selection.tables = {{{"*bag", "bags"}}};
  harness.CrashAt("before-copy", {1, 2});
  harness.RunUntilNoCrash();
  EXPECT_EQ(harness.crash_count, 2);
  auto rows = harness.simulation.GetSourceRows();
  rows["bag"].merge(rows["second_bag"]);
  EXPECT_EQ(harness.simulation.target_rows["bags"], rows["bag"]);
}

TEST(Sync, RejectsNonEmptyTableWithoutSideEffects) {
  SyncHarness harness;
  harness.simulation.target_rows["bag"] = {"1|old"};
  EXPECT_TRUE(
      ThrowsError(ErrorKind::kFatal, {"main.bag already holds rows"}, [&] { harness.Run(); }));
  EXPECT_FALSE(harness.simulation.state);
  EXPECT_FALSE(harness.simulation.acknowledged);
  harness.options.mode = {{"bag", LoadMode::kReplace}};
  harness.CatchUp();
}

TEST(Sync, RejectsTargetRestoredBeforeAcknowledgedPosition) {
  SyncHarness harness;
  harness.CatchUp();
  const auto backup = std::pair(harness.simulation.state, harness.simulation.target_rows);
  harness.simulation.CommitRandomTransactions(5);
  harness.CatchUp();
  std::tie(harness.simulation.state, harness.simulation.target_rows) = backup;
  EXPECT_TRUE(ThrowsError(ErrorKind::kFatal, {"the log is gone"}, [&] { harness.Run(); }));
  harness.options.recopy = {"*"};
  harness.CatchUp();
}

TEST(Sync, RetriesTransientErrorAndReportsRetainedLog) {
  const std::vector<std::pair<const char*, int>> cases = {
      {"lock", 1},  {"fetch", 1},  {"describe", 1}, {"start", 1},   {"scan", 2},
      {"write", 2}, {"write", 20}, {"read", 9},     {"commit", 12}, {"acknowledge", 4}};
  for (const auto& [call, hit_number] : cases) {
    SCOPED_TRACE(fmt::format("{}, pass {}", call, hit_number));
    SyncHarness harness;
    harness.FailAt(call, hit_number, ErrorKind::kTransient);
    EXPECT_NO_THROW(harness.RunFullScenario());
    EXPECT_EQ(harness.failure_count, 1);
    EXPECT_TRUE(ContainsAll(harness.log.warnings(), {"injected failure; retrying", "2.0 KiB"}));
  }
}

TEST(Sync, DoesNotRepeatACommitWhoseReplyWasLost) {
  // These commits include those of the registration, cycles, initial loads and queue drains.
  for (int hit_number = 1; hit_number <= 16; ++hit_number) {
    SCOPED_TRACE(fmt::format("commit {}", hit_number));
    SyncHarness harness;
    harness.FailAt("committed", hit_number, ErrorKind::kTransient);
    EXPECT_NO_THROW(harness.RunFullScenario());
    EXPECT_EQ(harness.failure_count, 1);
  }
}

TEST(Sync, RetriesCycleIdempotentlyAfterRowError) {
  for (const auto [hit_number, supports_savepoints] :
       std::views::cartesian_product(std::views::iota(1, 9), std::array{true, false})) {
    SCOPED_TRACE(fmt::format("write {}, savepoints {}", hit_number, supports_savepoints));
    SyncHarness harness;
    harness.simulation.supports_savepoints = supports_savepoints;
    harness.CatchUp();
    harness.simulation.CommitRandomTransactions(25);
    std::vector<std::string> writes;
    harness.simulation.on_call = [&](std::string_view call) {
      if (!call.starts_with("write")) return;
      writes.emplace_back(call);
      if (std::ssize(writes) == hit_number)
        throw Error(ErrorKind::kRow, {.message = "drift", .conflict = true});
    };
    harness.CatchUp();
    EXPECT_EQ(writes.at(hit_number), "write idempotently");
    EXPECT_EQ(writes.back(), "write");
  }
}

TEST(Sync, FailsOnOtherErrorsWithoutAdvancingCheckpoint) {
  for (const ErrorKind kind :
       {ErrorKind::kRow, ErrorKind::kTable, ErrorKind::kFenced, ErrorKind::kFatal}) {
    SyncHarness harness;
    harness.CatchUp();
    const Position before = harness.simulation.GetEndPosition();
    harness.simulation.CommitRandomTransactions(10);
    harness.simulation.on_call = [&](std::string_view call) {
      if (call.starts_with("write")) throw Error(kind, {.message = "lasting failure"});
    };
    EXPECT_TRUE(ThrowsError(kind, {"lasting failure"}, [&] { harness.Run(); }));
    EXPECT_EQ(harness.GetCommittedCheckpoint().position, before);
    EXPECT_EQ(harness.simulation.acknowledged, before);
  }
}

TEST(Sync, StreamsNewCommitsUntilStopped) {
  SyncHarness harness;
  harness.options.once = false;
  harness.options.interval = Duration(1);
  int bursts = 3;
  harness.simulation.on_call = [&](std::string_view call) {
    if (call != "read" || harness.simulation.target_rows != harness.simulation.GetSourceRows())
      return;
    if (--bursts < 0) {
      harness.context.stop.request_stop();
    } else {
      harness.simulation.CommitRandomTransactions(10);
    }
  };
  EXPECT_TRUE(harness.Run().interrupted);
  EXPECT_EQ(harness.simulation.target_rows, harness.simulation.GetSourceRows());
  EXPECT_EQ(harness.simulation.acknowledged, harness.GetCommittedCheckpoint().position);
}

TEST(Sync, AStopAtAnyTimeEndsTheRunAndLosesNothing) {
  for (const char* step : {"describe", "scan", "write", "read"}) {
    SCOPED_TRACE(step);
    SyncHarness harness;
    harness.options.once = false;
    harness.simulation.on_call = [&](std::string_view call) {
      if (call == step) harness.context.stop.request_stop();
    };
    EXPECT_TRUE(harness.Run().interrupted);
    harness.simulation.on_call = [](std::string_view) {};
    harness.options.once = true;
    EXPECT_NO_THROW(harness.CatchUp());
  }
}

TEST(Sync, AStopEndsTheWaitForATargetThatIsDown) {
  SyncHarness harness;
  harness.options.once = false;
  harness.simulation.on_call = [&](std::string_view) {
    if (++harness.failure_count == 2) harness.context.stop.request_stop();
    throw Error(ErrorKind::kTransient, {.message = "down"});
  };
  EXPECT_TRUE(harness.Run().interrupted);
  EXPECT_EQ(harness.failure_count, 2);
}

TEST(Drop, CanBeRepeatedAfterCrashBeforeStateDeletion) {
  SyncHarness harness;
  harness.CatchUp();
  harness.CrashAt("before-forget", {1, 2});
  EXPECT_THROW(harness.Drop(), Crash);
  EXPECT_THROW(harness.Drop(), Crash);
  EXPECT_TRUE(ThrowsError(ErrorKind::kFatal, {"the log is gone"}, [&] { harness.Run(); }));
  harness.Drop();
  EXPECT_FALSE(harness.simulation.state);
  EXPECT_EQ(harness.simulation.target_rows, harness.simulation.GetSourceRows());
}

TEST(Drop, LeavesOnlyRowsAfterCrashAfterStateDeletion) {
  SyncHarness harness;
  harness.CatchUp();
  harness.CrashAt("after-forget", {1});
  EXPECT_THROW(harness.Drop(), Crash);
  EXPECT_FALSE(harness.simulation.acknowledged);
  EXPECT_EQ(harness.simulation.target_rows, harness.simulation.GetSourceRows());
  EXPECT_TRUE(
      ThrowsError(ErrorKind::kFatal, {"has no pipeline 'default'"}, [&] { harness.Drop(); }));
}

}  // namespace
}  // namespace tailrace::test
