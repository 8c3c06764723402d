#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "connectors/lake/file_schema.h"
#include "model/change/position.h"

namespace tailrace::lake {

// docs/connectors/lake.md describes the format. Increment for any change that older releases would
// misread.
inline constexpr int kLakeFormat = 1;

// The contents of a data file's manifest, except the schema.
struct Manifest {
  std::string entity;
  std::string file;
  bool is_change_file = false;  // False for a snapshot file.
  std::string timestamp;
  int64_t row_count = 0;
  std::map<std::string, int64_t> operations;
  int64_t schema_version = 0;
  int64_t snapshot = 0;
  Position position;
  uint64_t size = 0;
  std::string checksum;
  int64_t commit = 0;
  int64_t index = 0;  // Among the table's files since the snapshot began.
  std::string previous_file;
};

// A committed file that may still be at its staging name.
struct PendingFile {
  Manifest manifest;
  std::string staging_name;
};

// A table in the lake, since its latest snapshot began.
struct TableMetadata {
  TableName table;
  FileSchema file_schema;
  int64_t schema_version = 0;
  int64_t snapshot = 0;
  int64_t file_count = 0;
  std::string last_file;
  int64_t last_commit = 0;
  int64_t estimated_rows = 0;  // 0 only if the table is known to be empty.
  bool has_changes = false;
  std::vector<std::string> dropped_columns;  // Columns that only older files have.
  // The next three are stored only if they are set.
  std::string audited_filter;    // A ColumnFilter::ToString() that only expired files may violate.
  int64_t expired_snapshot = 0;  // The files of the snapshots up to this one are yet to be removed.
  // From this sequence number on, an insert that matches an existing row is a duplicate key error.
  // 0 disables the check.
  int64_t unenforced_key_from = 0;

  // Returns the current and the dropped column names.
  [[nodiscard]] std::vector<std::string> ListColumnNames() const;
};

struct StoredTable {
  std::string entity;
  std::string state;
};

struct QueueEntry {
  int64_t id = 0;
  std::string object;
};

struct RejectSegment {
  std::string object;
  std::vector<int64_t> ids;  // The unresolved rejects in `object`.
};

// The string fields use the serialization of model/pipeline_state.h.
struct StoredPipeline {
  int64_t format = 0;
  int64_t revision = 0;  // The generation that last stored the state, or 0.
  bool running = false;
  std::string definition;
  std::string checkpoint;
  std::map<std::string, StoredTable> tables;
  std::map<std::string, std::vector<QueueEntry>> queues;
  std::vector<RejectSegment> rejects;
};

// The lake's metadata file. Atomically replacing this object commits a transaction.
struct LakeMetadata {
  std::string id;
  int64_t generation = 0;                    // Incremented by every transaction. 0: no lake exists.
  std::vector<std::string> transaction_ids;  // Of the most recent generations.
  int64_t commit = 0;                        // Counts the transactions that added files.
  WallTime commit_time;
  int64_t sequence = 0;                      // Upper bound on kSequenceColumn in all rows.
  std::map<std::string, int64_t> revisions;  // See LakeTransaction::GuardRevision().
  std::map<std::string, TableMetadata> tables;
  std::map<std::string, StoredPipeline> pipelines;
  std::vector<PendingFile> pending_files;

  [[nodiscard]] const TableMetadata* FindTable(const std::string& entity) const {
    const auto found = tables.find(entity);
    return found != tables.end() ? &found->second : nullptr;
  }
};

// Returns the objects that queues and rejects reference.
std::set<std::string> ListReferencedObjects(const LakeMetadata& metadata);

inline constexpr const char* kChecksumAlgorithm = "SHA-256";
// Returns Manifest::checksum for the raw `digest`.
std::string FormatChecksum(std::string_view digest);

std::string SerializeMetadata(const LakeMetadata& metadata);
std::string SerializeManifest(const Manifest& manifest, const FileSchema& file_schema);
// The parsers throw a fatal Error that names `path`.
LakeMetadata ParseMetadata(std::string_view json, const std::string& path);
Manifest ParseManifest(std::string_view json, const std::string& path);
// Returns the names of the columns that a manifest's file has.
std::vector<std::string> ParseManifestColumns(std::string_view json, const std::string& path);

// Return the fatal Errors for a corrupt or unreadable lake file.
Error MakeCorruptFileError(const std::string& path, const std::string& reason);
Error MakeUnreadableFileError(const std::string& path, const std::exception& cause);

}  // namespace tailrace::lake
