#include "engine/streaming/pending_change_codec.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <utility>

#include "common/bytes.h"
#include "common/error.h"
#include "common/strings.h"

namespace tailrace {
namespace {

// Indexed by Operation.
constexpr std::string_view kOperationTags = "IUDT";
// The metadata keys under which a queued position stores its SourceCommit.
constexpr const char* kCommitTimeKey = "#commit time";
constexpr const char* kCommitPositionKey = "#commit position";

void AppendLengthPrefixed(std::string& out, std::string_view bytes) {
  AppendBigEndian(out, static_cast<uint32_t>(bytes.size()));
  out += bytes;
}

std::string_view ReadLengthPrefixed(ByteReader& in) { return in.ReadBytes(in.Read<uint32_t>()); }

// Removes the commit's metadata keys from `end`, and returns that commit.
SourceCommit ExtractCommit(Position& end, Arena& arena) {
  const auto time = end.extract(kCommitTimeKey);
  const auto position = end.extract(kCommitPositionKey);
  if (!time || !position) return {};
  const std::chrono::microseconds since_1970(ToNumber<int64_t>(time.mapped()).value_or(0));
  return {WallTime(since_1970), position.mapped(), arena};
}

}  // namespace

void PendingChangeSerializer::Add(const Change& change, const TableSchema& table,
                                  const Position& end) {
  AppendHeader(kOperationTags[static_cast<size_t>(change.operation)], table, end, change.commit);
  AddRow(change.before, table);
  AddRow(change.after, table);
}

void PendingChangeSerializer::Add(const CascadeEvent& cascade, const TableSchema& table,
                                  const Position& end) {
  AppendHeader('C', table, end, {});
  AppendBigEndian(bytes_, cascade.rule);
  AddRow(cascade.before, table);
  AddRow(cascade.after, table);
}

std::string PendingChangeSerializer::Take() {
  return absl::Base64Escape(std::exchange(*this, {}).bytes_);
}

void PendingChangeSerializer::AppendHeader(char tag, const TableSchema& table, const Position& end,
                                           SourceCommit commit) {
  if (end != end_ || (commit && !has_commit_)) {
    Position annotated = end_ = end;
    has_commit_ = static_cast<bool>(commit);
    if (commit) {
      annotated[kCommitTimeKey] = std::to_string(commit.time().time_since_epoch().count());
      annotated[kCommitPositionKey] = commit.position();
    }
    AppendLengthPrefixed(bytes_ += 'P', ToJson(annotated));
  }
  if (table.id != table_id_) AppendLengthPrefixed(bytes_ += 'N', table_id_ = table.id);
  bytes_ += tag;
}

void PendingChangeSerializer::AddRow(Row row, const TableSchema& table) {
  cells_.resize(table.columns.size());
  if (row) row.Unpack(cells_);
  AppendLengthPrefixed(bytes_, row ? row.GetPackedBytes(cells_) : "");
}

void DeserializePendingChanges(
    std::string_view text, std::span<const TableState> tables,
    const std::function<bool(const TableState&, const Position&)>& should_include, Batch& batch) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) {
    ThrowIfAnyError({{.message = "the queued changes in the target's _tailrace_queues are corrupt",
                      .hint = "reload the tables that were being loaded, with --recopy",
                      .code = ErrorCode::kCorruptState}});
  }
  Position end;
  SourceCommit commit;
  const TableState* table = nullptr;
  bool is_included = false;
  for (ByteReader in(bytes); !in.rest().empty();) {
    const char tag = in.Read<char>();
    if (tag == 'P' || tag == 'N') {
      const std::string_view value = ReadLengthPrefixed(in);
      if (tag == 'P') {
        end = ParsePosition(value);
        commit = ExtractCommit(end, batch.arena);
      }
      if (tag == 'N') table = FindTable(tables, value);
      is_included = table != nullptr && should_include(*table, end);
      continue;
    }
    const auto read_row = [&] {
      const std::string_view packed = ReadLengthPrefixed(in);
      return packed.empty() || !is_included
                 ? Row()
                 : Row(std::to_address(batch.arena.Copy(packed).begin()));
    };
    const uint32_t rule = tag == 'C' ? in.Read<uint32_t>() : 0;
    const Row before = read_row();
    const Row after = read_row();
    if (!is_included) continue;
    const auto index = static_cast<uint32_t>(table - tables.data());
    if (tag == 'C') {
      batch.cascades.push_back({batch.changes.size(), index, rule, before, after});
    } else {
      batch.changes.push_back(
          {static_cast<Operation>(kOperationTags.find(tag)), index, before, after, commit});
    }
  }
}

}  // namespace tailrace
