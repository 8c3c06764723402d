#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "common/error.h"
#include "model/schema/table_schema.h"

// The planner's decisions on how to write a table, with their reasons. See docs/guide/planning.md.
namespace tailrace {

enum class ApplyStrategy : uint8_t {
  kAuto,
  kStaged,
  kMerge,
  kInsertDelete,
  kInsertMerge,
  kGrouped,
  kOrdered,
};

// Insert methods, in fallback order.
enum class SendMode : uint8_t { kAuto, kBulk, kMultiRow, kBatch, kSingle };

enum class ForeignKeyHandling : uint8_t {
  kNone,
  kPaused,
  kDeferred,
  kSorted,       // Parent rows are written first and deleted last.
  kSourceOrder,  // Changes to tables related by foreign keys are applied in source order.
};

enum class TriggerHandling : uint8_t {
  kNone,
  kPaused,
  kDisabled,  // Disabled by DDL, which each transaction reverts before it commits.
  kFire,
};

// These return the names used on the command line.
const char* GetName(ApplyStrategy strategy);
const char* GetName(SendMode mode);
const char* GetName(ForeignKeyHandling handling);
const char* GetName(TriggerHandling handling);

// Returns whether `strategy` inserts each version of a row, which requires full row images and a
// version column.
bool IsVersioned(ApplyStrategy strategy);

template <typename T>
struct PlanDecision {
  T value{};
  std::string reason;
};

// A table's position in the graph of the target's foreign keys that remain enforced.
struct ForeignKeyGroupInfo {
  // Connected component of the graph. 0 if the table has no such foreign key.
  int group = 0;
  // Greater than the ranks of its parents. Equal only for the tables of one cycle.
  size_t rank = 0;
  // Number of tables in its cycle. 1 if the table only references itself.
  size_t cycle_size = 0;
  // Deleting and reinserting a row would fail, or would cascade to other rows.
  bool referenced = false;
  bool key_updates_cascade = false;  // Updating a key modifies other rows.
  bool key_updated_by_cascade = false;
  std::vector<TableName> delete_cascade_tables;  // The tables that its deletes cascade to.
};

struct ColumnPlan {
  std::string name;
  std::string source_type;  // Empty for a column that only the target has.
  std::string target_type;
  std::string reason;
};

struct TablePlan {
  PlanDecision<std::vector<std::string>> identifier;  // Empty means all columns.
  // kAuto only if no changes are streamed. `send` and `load` are never kAuto.
  PlanDecision<ApplyStrategy> strategy;
  PlanDecision<SendMode> send;
  // For loads and runs of inserts. Equals `send` unless the strategy is kOrdered.
  SendMode load = SendMode::kBulk;
  PlanDecision<size_t> batch_size;  // 0 means unlimited.
  PlanDecision<ForeignKeyHandling> foreign_keys;
  PlanDecision<TriggerHandling> triggers;
  ForeignKeyGroupInfo foreign_key_group;
  std::vector<ColumnPlan> columns;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  Diagnostics diagnostics;  // Why a user-forced choice is not possible.
  // Older files or events of the table hold a column that is now excluded. A warning names them.
  bool retains_excluded_columns = false;

  struct ExplainLine {
    std::string subject;
    std::string choice;
    std::string reason;
  };

  void AddRetainedColumn(const Diagnostic& diagnostic) {
    warnings.push_back(diagnostic.message + "; " + diagnostic.hint);
    retains_excluded_columns = true;
  }

  // Returns the applicable decisions as text.
  [[nodiscard]] std::vector<ExplainLine> GetExplainLines() const;
};

}  // namespace tailrace
