#include "formats/source_position.h"

#include <absl/strings/numbers.h>

#include "common/bytes.h"
#include "common/strings.h"
#include "formats/time_parsing.h"

namespace tailrace::formats {
namespace {

uint64_t ParseUnsigned(std::string_view digits) { return ToNumber<uint64_t>(digits).value_or(0); }

// Parses the first two hexadecimal groups of an LSN, such as "16/B374D848" (PostgreSQL) or
// "00000027:00000758:0003" (SQL Server). Returns 0 for other text.
uint64_t ParseLsn(std::string_view lsn) {
  const size_t separator = lsn.find_first_of("/:");
  if (separator == std::string_view::npos) return 0;
  const std::string_view rest = lsn.substr(separator + 1);
  uint32_t high = 0;
  uint32_t low = 0;
  return absl::SimpleHexAtoi(lsn.substr(0, separator), &high) &&
                 absl::SimpleHexAtoi(rest.substr(0, rest.find(':')), &low)
             ? (uint64_t{high} << 32) | low
             : 0;
}

// `file` is a name such as "binlog.000012".
uint64_t ComputeBinlogOrder(std::string_view file, std::string_view offset) {
  constexpr int kOffsetBits = 40;
  return (ParseUnsigned(file.substr(file.rfind('.') + 1)) << kOffsetBits) + ParseUnsigned(offset);
}

// PostgreSQL's `sequence` is the text ["LSN of the previous commit","LSN of the change"].
uint64_t ParsePreviousCommitLsn(std::string_view sequence) {
  if (!sequence.starts_with("[\"")) return 0;
  sequence.remove_prefix(2);
  return ParseUnsigned(sequence.substr(0, sequence.find('"')));
}

// Returns the microseconds since 1970, or 0 if `timestamp` is missing or invalid.
int64_t ParseSourceTime(const JsonNode& timestamp) {
  constexpr int64_t kMicrosPerSecond = 1'000'000;
  if (!timestamp.string()) return 0;
  const std::optional<Timestamp> moment =
      ParseSourceTimestamp(timestamp.text, TypeKind::kTimestampTz);
  if (!moment || moment->seconds < 0 || moment->seconds >= INT64_MAX / kMicrosPerSecond) return 0;
  return (moment->seconds * kMicrosPerSecond) + (moment->nanos / 1000);
}

}  // namespace

uint64_t CombineHash(uint64_t hash, std::string_view bytes) {
  hash = CombineHash(hash, bytes.size());
  for (; bytes.size() >= sizeof hash; bytes.remove_prefix(sizeof hash))
    hash = CombineHash(hash, LoadBigEndian<uint64_t>(&bytes.front()));
  uint64_t tail = 0;
  for (const char byte : bytes) tail = (tail << 8) | static_cast<uint8_t>(byte);
  return CombineHash(hash, tail);
}

SourcePosition ReadDebeziumPosition(const JsonNode& payload) {
  SourcePosition position;
  std::string_view file;
  std::string_view sequence;
  std::string_view offset;  // Of the change itself.
  uint64_t hash = 0;
  for (const JsonNode& field : payload["source"]) {
    const std::string_view name = field.name;
    if (field.null()) continue;
    if (name == "snapshot" && field.text != "false") return {};
    if (name == "ts_ms") position.source_time = ToNumber<int64_t>(field.text).value_or(0);
    // Its first part may differ after a restart of the connector, so it is not hashed.
    if (name == "sequence") sequence = field.text;
    if (name == "row") position.row_index = ToNumber<int32_t>(field.text).value_or(-1);
    if (name == "file") {
      file = field.text;
    } else if (name == "pos" || name == "lsn" || name == "change_lsn" || name == "scn") {
      offset = field.text;
    } else if (name == "event_serial_no") {
      position.is_unique = true;
    } else if (name == "commit_lsn" || name == "commit_scn") {
      position.order = name == "commit_lsn" ? ParseLsn(field.text) : ParseUnsigned(field.text);
    } else if (name != "txId" && name != "gtid" && name != "rs_id" && name != "ssn") {
      continue;
    }
    hash = CombineHash(hash, field.text);
  }
  if (offset.empty() && sequence.empty()) return {};
  position.id = offset.empty() ? CombineHash(hash, sequence) : hash;
  if (!file.empty()) {
    // MariaDB 11.4 writes 0 for the events inside a transaction.
    if (ToNumber<int64_t>(offset).value_or(0) <= 0) return {};
    position.id = CombineHash(position.id, static_cast<uint64_t>(position.source_time));
    position.order = ComputeBinlogOrder(file, offset);
  }
  if (position.order == 0) position.order = ParsePreviousCommitLsn(sequence);
  position.is_ordered = position.order != 0;
  // Transactions interleave in the log, so the offsets of their changes are not in commit order.
  if (!position.is_ordered) position.order = ParseUnsigned(offset);
  position.emitted_at_ms = ToNumber<int64_t>(payload["ts_ms"].text).value_or(0);
  return position;
}

SourcePosition ReadMaxwellPosition(const JsonNode& root) {
  const JsonNode& xid = root["xid"];
  const JsonNode& binlog = root["position"];
  if (xid.null() && !binlog.string()) return {};
  const JsonNode& row_index = root["xoffset"];
  const std::string_view time = root["ts"].text;
  SourcePosition position{
      .is_ordered = binlog.string(),
      .is_unique = !xid.null() && (!row_index.null() || root["commit"].is_true())};
  // A server numbers its transactions again after a restart.
  for (const std::string_view part : {xid.text, row_index.text, time, binlog.text})
    position.id = CombineHash(position.id, part);
  // The `ts` of DDL is in another unit.
  if (!xid.null()) position.source_time = ToNumber<int64_t>(time).value_or(0);
  const size_t colon = binlog.text.rfind(':');
  position.order = position.is_ordered ? ComputeBinlogOrder(binlog.text.substr(0, colon),
                                                            binlog.text.substr(colon + 1))
                                       : ParseUnsigned(time.empty() ? xid.text : time);
  return position;
}

SourcePosition ReadGoldenGatePosition(const JsonNode& root) {
  const JsonNode& trail_position = root["pos"];
  const uint64_t order = ParseUnsigned(trail_position.text);
  if (order == 0) return {};
  return {.id = CombineHash(order, root["op_ts"].text),
          .order = order,
          .source_time = ParseSourceTime(root["op_ts"]),
          .is_ordered = true,
          .is_unique = true};
}

Wal2jsonTransaction::Wal2jsonTransaction(const JsonNode& header)
    : has_header_(true),
      commit_lsn_(ParseLsn(header["nextlsn"].text)),
      xid_(ParseUnsigned(header["xid"].text)),
      commit_time_(ParseSourceTime(header["timestamp"])) {}

SourcePosition Wal2jsonTransaction::ReadNextPosition(const JsonNode& change) {
  const uint64_t lsn = ParseLsn(change["lsn"].text);
  if (lsn == 0 && commit_lsn_ == 0 && xid_ == 0) return {};
  // The rows that COPY writes in one WAL record share an LSN.
  if (has_header_) ++change_count_;
  SourcePosition position{.order = lsn != 0 ? lsn : xid_,
                          .source_time = commit_time_,
                          .is_ordered = commit_lsn_ != 0,
                          .is_unique = has_header_};
  if (position.is_ordered) position.order = commit_lsn_;
  for (const uint64_t part : {lsn, commit_lsn_, xid_, change_count_})
    position.id = CombineHash(position.id, part);
  return position;
}

}  // namespace tailrace::formats
