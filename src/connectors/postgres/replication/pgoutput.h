#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/bytes.h"
#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/replication/lsn.h"
#include "model/change/batch.h"
#include "model/change/origin_marker.h"
#include "model/state/pipeline_state.h"

namespace tailrace::postgres {

// Decodes pgoutput messages (protocol version 1) into changes. Cells are in the format of their
// column's codec, whether the server sends text or binary.
class PgoutputDecoder {
 public:
  // Decodes the transactions in the range [`from`, `until`). `tables` and `anomalies` must outlive
  // the decoder. For `target_database_ids`, see ChangeLog::FilterEchoes().
  PgoutputDecoder(std::span<const TableState> tables, Lsn from, Lsn until,
                  StreamAnomalies& anomalies, const DatabaseIds& target_database_ids = {});

  // Returns whether the message ends a transaction.
  bool Decode(std::string_view message, Batch& batch);
  // Records that the server has sent everything before `lsn`, as of `time`.
  void AdvanceTo(Lsn lsn, WallTime time);

  // Sets the end position, completeness and time of `batch`.
  void SetBatchPosition(Batch& batch) const;
  [[nodiscard]] Lsn current_lsn() const { return current_lsn_; }
  // The commit time of the latest transaction to begin.
  [[nodiscard]] WallTime commit_time() const { return commit_time_; }
  [[nodiscard]] bool finished() const { return current_lsn_ >= until_; }
  [[nodiscard]] bool has_skipped_echo() const { return has_skipped_echo_; }
  // Whether the catalog may have changed since the last call. The server sends a Relation message
  // after any DDL.
  bool TakeCatalogStaleFlag() { return std::exchange(is_catalog_stale_, false); }

 private:
  // How one relation's rows map onto a table's.
  struct RelationMapping {
    uint32_t table = 0;
    Lsn snapshot_lsn = 0;
    bool is_partition = false;  // Or an inheritance child.
    bool is_folded = false;     // The table has inheritance children folded into it.
    bool identifies_rows = false;
    std::vector<int> columns;                              // Column index of each field, or -1.
    std::vector<std::pair<size_t, Cell>> backfill_values;  // For columns added later.
    std::string mismatch;
  };

  void ReadBegin(ByteReader& in);
  void ReadRelationMessage(ByteReader& in);
  void ReadMarkerMessage(ByteReader& in);
  void ReadMarkerRow(ByteReader& in);
  bool SkipEcho(const RelationMapping& mapping);
  // Returns which of the table's columns are in the identity.
  std::vector<bool> ReadFields(ByteReader& in, RelationMapping& mapping) const;
  void ReadRow(Operation operation, ByteReader& in, Batch& batch);
  void ReadTruncate(ByteReader& in, Batch& batch);
  void ReadTuple(ByteReader& in, const RelationMapping& mapping, std::vector<Cell>& cells);
  // Returns false if the before-image is missing the key.
  bool CompleteImages(const RelationMapping& mapping, char old_kind, bool has_new);
  // Returns false if another relation of the inheritance tree holds the change's old or new key
  // within the batch. The collapse would merge their changes, as if they were of one row.
  bool RecordChildKeys(uint32_t table, uint32_t relation, std::span<const Cell> before,
                       std::span<const Cell> after);
  // Returns null if the relation's changes in this transaction are to be skipped.
  [[nodiscard]] const RelationMapping* FindActiveMapping(uint32_t relation) const;
  // Records `mismatch` and stops decoding the table. The catalog is checked before any of the batch
  // is written.
  void ReportGap(const RelationMapping& mapping, const std::string& mismatch);

  std::span<const TableState> tables_;
  std::map<uint32_t, uint32_t> table_by_relation_;
  std::unordered_map<uint32_t, RelationMapping> mappings_;
  const Lsn until_;
  Lsn current_lsn_;
  std::optional<Lsn> open_commit_;  // Commit LSN of the transaction being read.
  WallTime commit_time_;
  std::string commit_position_;  // The text of open_commit_.
  std::optional<WallTime> as_of_;
  bool is_catalog_stale_ = false;
  // The partitioned table in the previous Relation message.
  std::optional<uint32_t> parent_;
  StreamAnomalies& anomalies_;
  EchoFilter echo_filter_;
  bool has_skipped_echo_ = false;
  std::set<uint32_t> state_relations_;  // Other pipelines' state tables, which may carry markers.
  absl::flat_hash_map<std::string, uint32_t> relations_by_key_;  // See RecordChildKeys().
  std::vector<Cell> before_;
  std::vector<Cell> after_;
  std::vector<std::string> encoded_;  // Buffers for cells that arrived as text.
  size_t encoded_in_use_ = 0;         // Buffers used by the current message.
};

WallTime FromPostgresTimestamp(int64_t micros);

}  // namespace tailrace::postgres
