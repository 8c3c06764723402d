#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/change/batch.h"
#include "model/spi/table_mapping.h"
#include "model/state/write_stats.h"

// The abilities that only some targets have.
namespace tailrace {

// Required of every target that is not TargetInfo::append_only.
class MutableTables {
 public:
  virtual ~MutableTables() = default;

  // For a case-sensitive target: the existing tables of `schema`, and if possible those of schemas
  // whose names differ from it only in case.
  virtual std::vector<TableName> ListTables(const std::string& schema) = 0;
  // Finalizes the shadow table and renames it to `name`, replacing any table of that name.
  virtual void SwapInShadowTable(const TableMapping& shadow, const TableName& name) = 0;
  // Reserves `count` consecutive integers that `column` does not contain and that its sequence will
  // not generate. Returns the first.
  virtual int64_t ReserveKeys(const TableMapping& mapping, size_t column, int64_t count) = 0;
};

// Determines the outcome of a commit whose response was lost. `copy` needs it.
class CommitLog {
 public:
  virtual ~CommitLog() = default;

  // Returns an id for the open transaction, or an empty string if its response cannot be lost.
  virtual std::string GetTransactionId() = 0;
  // Returns whether another connection's transaction committed, or nullopt if that can no longer be
  // determined.
  virtual std::optional<bool> HasCommitted(const std::string& transaction_id) = 0;
};

// Replays the foreign key cascades that the source did not log.
class CascadeReplayer {
 public:
  virtual ~CascadeReplayer() = default;

  // Returns the values of `pair`, which belongs to a CascadeRule of `mappings[mapping_index]`, for
  // which ApplyCascades() matches the same rows as the source.
  virtual ComparableValues GetComparableValues(std::span<const TableMapping> mappings,
                                               size_t mapping_index,
                                               const CascadeRule::ColumnPair& pair) = 0;
  // Returns whether `column` of `mappings[mapping_index]` may contain a character outside printable
  // ASCII. May scan the table.
  virtual bool HasNonAsciiValues(std::span<const TableMapping> mappings, size_t mapping_index,
                                 const std::string& column) = 0;
  // Applies the referential actions of the source's foreign keys recursively, and returns the
  // statistics for each mapping. All values must be within GetComparableValues().
  virtual std::vector<WriteStats> ApplyCascades(std::span<const TableMapping> mappings,
                                                std::span<const CascadeEvent> cascades,
                                                const WriteOptions& options) = 0;
};

// Maintains the objects that accompany a database's tables. Use it outside a transaction.
class DatabaseObjects {
 public:
  virtual ~DatabaseObjects() = default;

  // Advances the sequences of `table` past its stored values and past `last_values`, which is keyed
  // by column.
  virtual void AdvanceSequences(const TableName& table,
                                const std::map<std::string, int64_t>& last_values) = 0;
  // Advances the sequence `name` past `last`, if it exists.
  virtual void AdvanceSequence(const TableName& name, int64_t last) = 0;
  // Keeps default privileges from exposing the rows of these tables, which tailrace created from
  // source tables with row-level security.
  virtual void ProtectTables(std::span<const TableName> tables) = 0;
};

// For a database that another pipeline can read.
class OriginTracking {
 public:
  virtual ~OriginTracking() = default;

  // Returns false if the pipeline with this id has no subscription to this database's log. An empty
  // id stands for any pipeline.
  virtual bool HasSubscription(const std::string& pipeline_id) = 0;
  // Returns why `reverse`, a pipeline that reads this database, cannot read this pipeline's origin
  // markers. The next method does what is needed for that, once the state is stored.
  virtual Diagnostics CheckOriginTracking(const PipelineDefinition& reverse) = 0;
  virtual void EnableOriginTracking() = 0;
};

// Lets several processes of one pipeline write concurrently.
class MultiWriter {
 public:
  virtual ~MultiWriter() = default;

  // Replaces the pipeline lock. Returns false if this database does not support multiple writers.
  virtual bool EnableMultiWriter() = 0;
  // Locks the state until the current transaction ends, and returns it without its tables. The
  // commit then requires that the table states are unchanged since they were read.
  virtual std::optional<PipelineState> LockState() = 0;
};

// Each is null if the target lacks the ability, and is otherwise valid as long as the target.
struct TargetExtensions {
  MutableTables* mutable_tables = nullptr;
  CommitLog* commit_log = nullptr;
  CascadeReplayer* cascade_replayer = nullptr;
  DatabaseObjects* database_objects = nullptr;
  OriginTracking* origin_tracking = nullptr;
  MultiWriter* multi_writer = nullptr;
};

}  // namespace tailrace
