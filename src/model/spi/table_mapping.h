#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "model/plan/table_plan.h"
#include "model/state/pipeline_state.h"

// What the engine asks a target to write, and how.
namespace tailrace {

// Maps a key value to its replacement, or throws a row Error.
using KeyRemapper = std::function<Value(const Value&)>;

// Describes how to alter a target table from an earlier schema to that of its TableMapping.
struct SchemaChange {
  SchemaPtr before;
  TableName from;  // The target table's name before the change.
  std::map<std::string, std::string> previous_column_names;  // See SchemaEvolution.
  TextRowImage backfill_values;
  // The table is about to be reloaded, so existing values need not be preserved.
  bool reloads = false;
  bool keeps_columns = false;
  // For feeds, which cannot be reloaded: converts existing values to the new column types. A column
  // that the target cannot convert losslessly keeps its type.
  bool widens = false;
};

// Maps one source table to its target table, with the write options. Streamed mappings that share a
// target table have the same columns.
struct TableMapping {
  SchemaPtr schema;
  TableName target;
  ApplyStrategy strategy = ApplyStrategy::kAuto;
  SendMode send = SendMode::kAuto;
  size_t batch_size = 0;  // 0 lets the planner choose.
  std::shared_ptr<const SchemaChange> schema_change;
  // The source does not enforce the key, so an insert with an existing key is a row error, not
  // drift.
  bool rejects_duplicate_keys = false;
  // The user asked for its reload, so a lake may remove earlier files that hold an excluded column.
  bool may_discard_history = false;
  std::set<TableName> former_targets;  // See TableState.

  // The remaining fields apply to the initial load.
  LoadMode load_mode = LoadMode::kAdd;
  bool streams_changes = true;  // Changes will be streamed after the load.
  bool unlogged = false;
  // `target` is a shadow table, which has no readers before MutableTables::SwapInShadowTable().
  bool shadow = false;
  // The schema of a target table that is created for several source tables.
  SchemaPtr merged_schema;
  std::map<size_t, std::shared_ptr<const KeyRemapper>> key_remappers;  // By column index.
};

enum class WriteMode : uint8_t {
  kLoad,  // The rows of an initial load or of `copy`.
  // Changes, assuming that the target table matches the source's earlier state. If that would
  // produce wrong rows, Write() throws a row Error with `conflict` set.
  kOptimistic,
  kIdempotent,  // Changes, repairing any missing or conflicting rows.
};

struct WriteOptions {
  WriteMode mode = WriteMode::kOptimistic;
  // Overrides a plan that has an earlier mode in the fallback order.
  SendMode max_send_mode = SendMode::kAuto;
  // Some changes are being withheld, so a cascade could delete rows that still exist at the source.
  bool guard_cascades = false;
  bool defers_constraints = false;  // Deferrable foreign keys are checked at commit.
  WallTime loaded_at;
  // The first row version to assign. Each change uses at most one version.
  int64_t version = 0;
};

}  // namespace tailrace
