#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "model/spi/source.h"
#include "model/spi/target.h"
#include "support/table_model.h"

// An in-memory source with two streams and an in-memory transactional target. They use no
// connector code, and fail the test when the engine violates an interface contract.
namespace tailrace::test {

// Simulates a process crash. It does not derive from Error, so the engine does not catch it.
struct Crash : std::exception {};

// The source and target state that survives a process crash.
struct Simulation {
  static constexpr const char* kStreams[] = {"left", "right"};

  explicit Simulation(uint32_t seed) : random(seed) {}

  // Assigns tables to the streams round-robin.
  void CreateTable(const SchemaPtr& schema);
  // Commits random transactions at the source, some of them long.
  void CommitRandomTransactions(int count);
  // Commits a transaction that changes `table`, and returns the position after it.
  Position CommitChangeTo(const std::string& table);
  // Returns the end position, which holds each stream's transaction count.
  [[nodiscard]] Position GetEndPosition() const;

  // By table name.
  [[nodiscard]] std::map<std::string, Rows> GetSourceRows() const;

  // Every source and target call starts here. Locks `mutex`, and throws Crash if `crashed` is set.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> BeginCall(std::string_view call);

  std::recursive_mutex mutex;  // Guards the rest while an engine runs.
  bool crashed = false;
  // Called with each call's name, and with "committed" after a commit takes effect. May throw.
  std::function<void(std::string_view)> on_call = [](std::string_view) {};

  // The source.
  SeededRandom random;
  std::vector<TableModel> tables;
  std::map<std::string, std::vector<Events>> log;  // Each stream's transactions.
  std::optional<Position> acknowledged;            // Unset if the change log is not retained.
  std::vector<std::string> commit_order;           // The stream of each transaction.
  // If true, a scan changes its table and waits until streaming has committed that change.
  bool streams_during_loads = true;

  // The target.
  std::map<std::string, Rows> target_rows;
  std::optional<PipelineState> state;
  int64_t revision = 0;  // Of `state`.
  std::map<std::string, std::map<int64_t, std::string>> queues;
  bool supports_savepoints = true;
  int partial_batches = 0;  // Batches that did not end their cycle.
  int queued_entries = 0;   // Committed queue entries, including removed ones.
};

std::unique_ptr<Source> OpenMemorySource(Simulation& simulation, const Context& context);
std::unique_ptr<Target> OpenMemoryTarget(Simulation& simulation);

}  // namespace tailrace::test
