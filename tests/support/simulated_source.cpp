#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "support/simulation.h"

namespace tailrace::test {
namespace {

size_t GetStreamOffset(const Position& position, const std::string& stream) {
  return std::stoul(position.at(stream));
}

size_t CountTransactions(const Position& position) {
  size_t count = 0;
  for (const char* stream : Simulation::kStreams) count += GetStreamOffset(position, stream);
  return count;
}

bool CoversPosition(const Position& position, const Position& other) {
  return std::ranges::all_of(Simulation::kStreams, [&](const char* stream) {
    return GetStreamOffset(position, stream) >= GetStreamOffset(other, stream);
  });
}

class MemorySnapshot final : public Snapshot {
 public:
  MemorySnapshot(Simulation& simulation, Context context)
      : simulation_(simulation),
        context_(std::move(context)),
        position_(simulation.GetEndPosition()),
        rows_(simulation.GetSourceRows()) {
    simulation.CommitRandomTransactions(3);  // The source keeps changing during the initial load.
  }

  [[nodiscard]] Position position() const override { return position_; }

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& /*stop_token*/) override {
    WaitForStreaming(scan.table->name.table);
    const auto lock = simulation_.BeginCall("scan");
    Rows& rows = rows_.at(scan.table->name.table);
    while (!rows.empty() && batch.bytes() < bytes) {
      AppendEvent(batch, Insert(rows.extract(rows.begin()).value()));
    }
    return !rows.empty();
  }

 private:
  void WaitForStreaming(const std::string& table) {
    if (!simulation_.streams_during_loads) return;
    const Position change = simulation_.CommitChangeTo(table);
    for (;; context_.Sleep(Duration(1))) {
      const auto lock = simulation_.BeginCall("wait");
      if (CoversPosition(simulation_.state.value().checkpoint.position.value(), change)) return;
    }
  }

  Simulation& simulation_;
  Context context_;
  Position position_;
  std::map<std::string, Rows> rows_;
};

class MemoryReader final : public ChangeLogReader {
 public:
  MemoryReader(Simulation& simulation, Context context, std::span<const TableState> tables,
               Position from, std::optional<Position> until)
      : simulation_(simulation),
        context_(std::move(context)),
        tables_(tables),
        position_(std::move(from)),
        until_(std::move(until)) {}

  ReadResult Read(Batch& batch, const ReadLimit& limit) override {
    auto lock = simulation_.BeginCall("read");
    while (batch.bytes() < limit.bytes) {
      if (batch.complete && !BeginTransaction()) {
        lock.unlock();
        if (!until_) context_.Sleep(Duration(1));
        return {.finished = until_.has_value()};
      }
      if (!unread_.empty()) {
        AppendEvent(batch, unread_.front());
        unread_.erase(unread_.begin());
      }
      batch.end = position_;
      batch.complete = unread_.empty();
      if (batch.complete && limit.stop_at_commit) break;
    }
    return {};
  }

  void Acknowledge(const Position& durable) override {
    const auto lock = simulation_.BeginCall("acknowledge");
    RecordAcknowledgement(durable);
  }

  void Close(const Position& durable) override {
    const std::scoped_lock lock(simulation_.mutex);
    if (!simulation_.crashed) RecordAcknowledgement(durable);
  }

 private:
  bool BeginTransaction() {
    const size_t index = CountTransactions(position_);
    if (index >= CountTransactions(until_.value_or(simulation_.GetEndPosition()))) return false;
    const std::string& stream = simulation_.commit_order[index];
    const size_t offset = GetStreamOffset(position_, stream);
    position_[stream] = std::to_string(offset + 1);
    for (Event event : simulation_.log[stream][offset]) {
      const auto table = std::ranges::find(tables_, simulation_.tables[event.table].schema()->id,
                                           [](const TableState& t) { return t.schema->id; });
      if (table == tables_.end() || offset < GetStreamOffset(table->snapshot_position, stream))
        continue;
      event.table = table - tables_.begin();
      unread_.push_back(std::move(event));
    }
    return true;
  }

  void RecordAcknowledgement(const Position& durable) {
    const Position committed =
        simulation_.state.value_or(PipelineState()).checkpoint.position.value_or(Position());
    for (const char* stream : Simulation::kStreams) {
      EXPECT_LE(GetStreamOffset(durable, stream), GetStreamOffset(committed, stream))
          << "acknowledged before it was committed";
    }
    simulation_.acknowledged = durable;
  }

  Simulation& simulation_;
  Context context_;
  std::span<const TableState> tables_;
  Position position_;
  std::optional<Position> until_;
  Events unread_;  // Remaining events of the transaction that ends at `position_`.
};

class MemoryLog final : public ChangeLog {
 public:
  MemoryLog(Simulation& simulation, Context context)
      : simulation_(simulation), context_(std::move(context)) {}

  Diagnostics Check(const std::optional<Position>& position,
                    std::span<const Position> /*ahead*/) override {
    const std::scoped_lock lock(simulation_.mutex);
    const auto discarded = [&](const char* stream) {
      return !simulation_.acknowledged || GetStreamOffset(*position, stream) <
                                              GetStreamOffset(*simulation_.acknowledged, stream);
    };
    if (!position || std::ranges::none_of(Simulation::kStreams, discarded)) return {};
    return {{.message = "the log is gone"}};
  }

  Diagnostics CheckTable(const TableSchema& /*table*/) override { return {}; }
  LogContinuity CheckContinuity(const TableSchema& /*stored*/) override { return {}; }
  bool Publish(std::span<const TableState> /*tables*/) override { return false; }

  SchemaEvolution TraceSchemaChanges(const TableState& /*stored*/, const TableSchema& /*now*/,
                                     const std::optional<Position>& /*from*/) override {
    return {.reload_reason = "it is never altered"};
  }

  [[nodiscard]] bool Covers(const Position& position, const Position& other) const override {
    return CoversPosition(position, other);
  }

  std::unique_ptr<Snapshot> Start(std::span<const SchemaPtr> tables,
                                  const Context& context) override {
    const auto lock = simulation_.BeginCall("start");
    EXPECT_TRUE(simulation_.state)
        << "the change log is retained for a pipeline that has no target state";
    simulation_.acknowledged = simulation_.GetEndPosition();
    return MakeSnapshotFactory(tables)(context);
  }

  SnapshotFactory MakeSnapshotFactory(std::span<const SchemaPtr> /*tables*/) override {
    return [&simulation = simulation_](const Context& context) {
      const auto lock = simulation.BeginCall("snapshot");
      return std::make_unique<MemorySnapshot>(simulation, context);
    };
  }

  Position GetCurrentPosition() override {
    const std::scoped_lock lock(simulation_.mutex);
    return simulation_.GetEndPosition();
  }

  std::unique_ptr<ChangeLogReader> Read(std::span<const TableState> tables, const Position& from,
                                        const std::optional<Position>& until) override {
    const std::scoped_lock lock(simulation_.mutex);
    return std::make_unique<MemoryReader>(simulation_, context_, tables, from, until);
  }

  std::optional<int64_t> GetRetainedBytes() override { return 2048; }
  void Drop() override { simulation_.acknowledged.reset(); }

 private:
  Simulation& simulation_;
  Context context_;
};

class MemorySource final : public Source {
 public:
  MemorySource(Simulation& simulation, Context context)
      : simulation_(simulation), context_(std::move(context)) {}

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  std::vector<SourceTable> Describe(const Subscription& /*subscription*/) override {
    const auto lock = simulation_.BeginCall("describe");
    std::vector<SourceTable> tables;
    tables.reserve(simulation_.tables.size());
    for (const TableModel& table : simulation_.tables)
      tables.push_back({.schema = *table.schema()});
    return tables;
  }

  std::vector<SourceTable> List() override { return Describe({}); }
  Diagnostics Check(const ScanRequest& /*scan*/) override { return {}; }
  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> /*scans*/,
                                            Isolation /*isolation*/) override {
    return std::make_unique<MemorySnapshot>(simulation_, context_);
  }

  std::unique_ptr<ChangeLog> OpenLog(const Subscription& /*subscription*/) override {
    return std::make_unique<MemoryLog>(simulation_, context_);
  }

 private:
  Simulation& simulation_;
  Context context_;
  SourceInfo info_{.identity = "source",
                   .instance = "source",
                   .display_name = "source",
                   .default_schema = "public"};
};

}  // namespace

void Simulation::CreateTable(const SchemaPtr& schema) {
  tables.emplace_back(schema, tables.size(), random);
  Events unlogged;
  while (tables.back().rows().size() < 8) tables.back().ApplyRandomStatement(unlogged);
}

void Simulation::CommitRandomTransactions(int count) {
  const std::scoped_lock lock(mutex);
  for (; count > 0; --count) {
    const size_t stream = random.NextBelow(2);
    Events& events = log[commit_order.emplace_back(kStreams[stream])].emplace_back();
    for (size_t steps = random.OneIn(4) ? 40 : 3; steps > 0; --steps) {
      const size_t table = random.NextBelow(tables.size());
      if (table % 2 == stream) tables[table].ApplyRandomStatement(events);
    }
  }
}

Position Simulation::CommitChangeTo(const std::string& table) {
  const std::scoped_lock lock(mutex);
  const auto model = std::ranges::find(
      tables, table, [](const TableModel& candidate) { return candidate.schema()->name.table; });
  Events& events =
      log[commit_order.emplace_back(kStreams[(model - tables.begin()) % 2])].emplace_back();
  while (events.empty()) model->ApplyRandomStatement(events);
  return GetEndPosition();
}

Position Simulation::GetEndPosition() const {
  Position end;
  for (const char* stream : kStreams) {
    end[stream] = std::to_string(log.contains(stream) ? log.at(stream).size() : 0);
  }
  return end;
}

std::map<std::string, Rows> Simulation::GetSourceRows() const {
  std::map<std::string, Rows> rows;
  for (const TableModel& table : tables) rows[table.schema()->name.table] = table.rows();
  return rows;
}

std::unique_lock<std::recursive_mutex> Simulation::BeginCall(std::string_view call) {
  std::unique_lock lock(mutex);
  if (crashed) throw Crash();
  on_call(call);
  return lock;
}

std::unique_ptr<Source> OpenMemorySource(Simulation& simulation, const Context& context) {
  return std::make_unique<MemorySource>(simulation, context);
}

}  // namespace tailrace::test
