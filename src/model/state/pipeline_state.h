#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "common/risk.h"
#include "model/change/position.h"
#include "model/plan/load_mode.h"
#include "model/schema/table_schema.h"
#include "model/schema/table_selection.h"

namespace tailrace {

// See docs/reference/state.md. Increment it for any format change that older releases would
// misread.
inline constexpr int kStateFormat = 4;

// Prefix of the name under which `copy` stores its rejects. Such a record is not a pipeline, and
// owns no table.
inline constexpr std::string_view kCopyRecord = "_tailrace_copy";
inline bool IsCopyRecord(std::string_view name) { return name.starts_with(kCopyRecord); }

enum class TablePhase : uint8_t { kLoading, kStreaming };

// Progress of an initial load that is committed in several transactions.
struct LoadProgress {
  static constexpr const char* kScanComplete = "all";

  // The loaded rows reflect all changes before this position. The queue has the later ones.
  Position snapshot_position;
  std::string resume_token;  // The last committed Batch::resume_token, kScanComplete, or empty.
  // Rows are loaded directly into the target table, which was empty, rather than into a shadow
  // table.
  bool in_place = false;
  int64_t version = 0;  // Upper bound of the row versions.

  bool operator==(const LoadProgress&) const = default;
  // Returns `resume_token` as a value for ScanRequest::up_to.
  [[nodiscard]] std::string up_to() const {
    return resume_token == kScanComplete ? "" : resume_token;
  }
};

struct TableState {
  SchemaPtr schema;
  TableName target;
  TablePhase phase = TablePhase::kLoading;
  LoadMode load_mode = LoadMode::kAdd;
  bool created = false;        // tailrace created the target table, and may therefore rebuild it.
  Position snapshot_position;  // The target table reflects all changes before this position.
  int64_t rows_copied = 0;
  std::string suspension_reason;  // If not empty, the table is suspended until the next start.

  // Name of the queue for the table's pending changes. Set from the scheduling of its load until
  // the table has caught up. Tables that are loaded together share one queue.
  std::string queue;
  LoadProgress load_progress;
  // If set, the target table may have this schema instead. Before a reload it is the old schema.
  // For a streaming table it is the schema that non-transactional DDL was being applied for.
  SchemaPtr alternate_schema;
  bool dropped = false;                 // At the source.
  bool rejects_duplicate_keys = false;  // See TableMapping.
  // For an append-only target, whose old files or events keep these names.
  std::set<TableName> former_targets;
  std::map<std::string, std::set<std::string>> former_column_names;  // By current name.

  bool operator==(const TableState&) const = default;
  [[nodiscard]] bool needs_load() const {
    return phase == TablePhase::kLoading && suspension_reason.empty();
  }
  // Returns the name of the shadow table, into which rows are loaded if they must appear
  // atomically.
  [[nodiscard]] TableName GetShadowTableName() const;
};

// Returns the TableState::suspension_reason of a table that is suspended until its reload.
std::string FormatReloadReason(std::string_view cause);
bool NeedsReload(const TableState& table);

// Returns null if none of `tables` has this id.
template <typename Tables>
auto* FindTable(Tables& tables, std::string_view id) {
  const auto found =
      std::ranges::find_if(tables, [&](const TableState& table) { return table.schema->id == id; });
  return found != tables.end() ? &*found : nullptr;
}

// The part of the state that every cycle writes.
struct Checkpoint {
  // nullopt until the source retains its change log for the pipeline.
  std::optional<Position> position;
  // The target has all transactions that the source committed before this time.
  WallTime as_of;
  WallTime written_at;
  int64_t change_count = 0;
  int64_t version = 0;  // Upper bound of the row versions.
  int64_t reject_count = 0;
  // The remaining fields are for change feeds. `generation` is incremented whenever the feed's
  // tables, rejects or epochs change.
  int64_t generation = 0;
  std::map<std::string, int64_t> epochs;  // By table id: see docs/connectors/kafka-target.md.
  // What the feed's earlier events imply for later ones. docs/reference/state.md lists the keys.
  std::map<std::string, std::string> feed_state;
};

// A selected table that cannot be replicated, and so has no TableState.
struct SkippedTable {
  TableName source;
  TableName target;
  std::string reason;

  bool operator==(const SkippedTable&) const = default;
};

// The current and former ids of one database.
using DatabaseIds = std::set<std::string>;

// What a pipeline stores about where its changes come from, so that no pipeline returns a change to
// the table in which it was made.
struct Origin {
  std::string source_database_id;
  std::string target_database_id;
  // Earlier ids of the two databases, which unread markers may have. A MySQL server's id changes
  // in a failover.
  DatabaseIds former_source_ids;
  DatabaseIds former_target_ids;
  bool is_marked = false;  // The pipeline's target transactions start with an origin marker.
  // Set once a pipeline into the source has been seen whose own source has the database id of this
  // pipeline's target. True if the target is only a physical clone of that database.
  std::optional<bool> target_is_clone;
  // By target table: hashes of the tables whose changes other pipelines write to its source table.
  std::map<std::string, std::set<std::string>> upstream_tables;

  bool operator==(const Origin&) const = default;
};

struct PipelineDefinition {
  std::string id;  // Random. Identifies the pipeline at the source.
  std::string source_identity;
  std::string source;  // Display name. Contains no secrets.
  TableSelection selection;
  RiskNames allowed_risks;
  Origin origin;
  std::vector<SkippedTable> skipped_tables;
  std::vector<std::string> applied_recopy;  // The `recopy` key of the pipelines file, once applied.
  std::string last_error;  // The error that ended the last run. The next run clears it.

  bool operator==(const PipelineDefinition&) const = default;
};

// The persistent state of a pipeline, which is stored in the target.
struct PipelineState {
  std::string name;
  PipelineDefinition definition;
  Checkpoint checkpoint;
  std::vector<TableState> tables;
};

// Conversions to and from the stored format. After parsing, the source must set the columns'
// codecs.
std::string ToJson(const PipelineDefinition& definition);
std::string ToJson(const Checkpoint& checkpoint);
std::string ToJson(const TableState& table);
std::string ToJson(const Position& position);
Position ParsePosition(std::string_view json);
PipelineDefinition ParseDefinition(std::string_view json);
Checkpoint ParseCheckpoint(std::string_view json);
TableState ParseTableState(std::string_view json);

// Returns the fatal Error for stored state that cannot be parsed.
Error MakeCorruptStateError(std::string_view cause);
// Throws if `format` is newer than kStateFormat.
void CheckStateFormat(std::string_view pipeline, int64_t format);

}  // namespace tailrace
