#include "engine/apply/reject_tracker.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "common/map_to_vector.h"
#include "model/change/row_image.h"
#include "model/change/row_key.h"

namespace tailrace {
namespace {

constexpr size_t kRejectPageSize = 1000;

// Hashes the identities of the rows that a change affects, independently of the values' encoding.
class RowHasher {
 public:
  RowHasher(const TableSchema& schema, const TableName& target)
      : schema_(schema), target_(target.ToString()), cells_(schema) {}

  std::vector<uint64_t> HashRows(const Change& change) {
    cells_.Read(change);
    std::vector<uint64_t> rows;
    if (change.before) rows.push_back(Hash(cells_.before()));
    if (change.after) rows.push_back(Hash(cells_.after()));
    return rows;
  }

 private:
  uint64_t Hash(std::span<const Cell> cells) {
    text_ = target_;
    const auto add = [&](size_t column) {
      text_ += '|';
      if (cells[column].has_bytes())
        text_ += FormatCellAsText(schema_.columns[column], cells[column]);
    };
    std::ranges::for_each(schema_.key, add);
    if (schema_.key.empty() ||
        std::ranges::any_of(schema_.key, [&](size_t column) { return cells[column].null(); })) {
      for (size_t column = 0; column < cells.size(); ++column) add(column);
    }
    return std::hash<std::string>()(text_);
  }

  const TableSchema& schema_;
  const std::string target_;
  ChangeDecoder cells_;
  std::string text_;
};

Change MakeChangeFromReject(Reject reject, const TableSchema& schema, size_t mapping_index,
                            Arena& arena) {
  // A feed's table may have gained columns since the reject was stored, and a full row needs them.
  for (TextRowImage* image : {&reject.before, &reject.after}) {
    if (image->empty() || (reject.operation != Operation::kInsert && !schema.key.empty())) continue;
    for (const auto& [name, value] : schema.history.backfill_values) {
      if (!value && std::ranges::count(*image, name, &TextRowImage::value_type::first) == 0)
        image->emplace_back(name, value);
    }
  }
  return {.operation = reject.operation,
          .table = static_cast<uint32_t>(mapping_index),
          .before = reject.before.empty() ? Row() : PackTextImage(schema, reject.before, arena),
          .after = reject.operation == Operation::kDelete
                       ? Row()
                       : PackTextImage(schema, reject.after, arena)};
}

}  // namespace

RejectTracker::RejectTracker(Target& target, std::span<const TableState> tables,
                             WallTime run_start_time, std::atomic<int64_t>* last_id)
    : target_(target), run_start_time_(run_start_time), last_id_(last_id) {
  std::map<std::string, TableMapping> streamed;
  for (const TableState& table : tables) {
    if (table.phase != TablePhase::kStreaming || !table.suspension_reason.empty()) continue;
    streamed[table.schema->id] = {table.schema, table.target};
  }
  const std::vector<int64_t> ids = target.rejects().ListIds(INT64_MAX);
  for (const auto page : ids | std::views::chunk(kRejectPageSize)) {
    Arena arena;
    for (const Reject& reject : target.rejects().Fetch(page)) {
      std::vector<uint64_t> rows;
      if (const auto found = streamed.find(reject.table_id); found != streamed.end()) {
        TableMapping& mapping = found->second;
        targets_.insert(mapping.target);
        const SchemaPtr schema = MakeTextSchema(*mapping.schema);
        rows = RowHasher(*schema, mapping.target)
                   .HashRows(MakeChangeFromReject(reject, *schema, 0, arena));
      }
      AddEntry(reject, std::move(rows));
    }
  }
  if (last_id == nullptr) return;
  for (int64_t last = *last_id;
       last < next_id_ - 1 && !last_id->compare_exchange_weak(last, next_id_ - 1);) {
  }
}

std::optional<BatchWithRejects> RejectTracker::PrependRejectsForRetry(
    std::span<const TableMapping> mappings, const Batch& batch, bool all) {
  if (by_row_.empty()) return std::nullopt;
  const std::vector<Reject> rejects =
      target_.rejects().Fetch(RemoveEntries(FindAffectedRejects(mappings, batch, all)));
  if (rejects.empty()) return std::nullopt;
  BatchWithRejects combined{
      .mappings = {mappings.begin(), mappings.end()},
      .batch = {.from_snapshot = batch.from_snapshot, .complete = batch.complete},
      .reject_count = rejects.size()};
  Arena& arena = combined.batch.arena;
  std::set<TableName> as_text;
  for (const Reject& reject : rejects) {
    const auto mapping = std::ranges::find(
        mappings, reject.table_id, [](const TableMapping& other) { return other.schema->id; });
    as_text.insert(mapping->target);
    combined.batch.changes.push_back(
        MakeChangeFromReject(reject, *mapping->schema, mapping - mappings.begin(), arena));
  }
  for (TableMapping& mapping : combined.mappings) {
    if (as_text.contains(mapping.target)) mapping.schema = MakeTextSchema(*mapping.schema);
  }
  for (Change change : batch.changes) {
    const SchemaPtr& schema = mappings[change.table].schema;
    for (Row* row : {&change.before, &change.after}) {
      if (*row && combined.mappings[change.table].schema != schema)
        *row = PackTextImage(*schema, MakeTextImage(*schema, *row), arena);
    }
    combined.batch.changes.push_back(change);
  }
  return combined;
}

std::vector<int64_t> RejectTracker::FindAffectedRejects(std::span<const TableMapping> mappings,
                                                        const Batch& batch, bool all) const {
  std::deque<std::optional<RowHasher>> hashers(mappings.size());
  std::set<std::string> whole_tables;
  for (size_t index = 0; index < mappings.size(); ++index) {
    const TableMapping& mapping = mappings[index];
    if (targets_.contains(mapping.target)) hashers[index].emplace(*mapping.schema, mapping.target);
    if (all) whole_tables.insert(mapping.schema->id);
  }
  std::set<uint64_t> rows;
  for (const Change& change : batch.changes) {
    std::optional<RowHasher>& hasher = hashers[change.table];
    if (!hasher) continue;
    if (change.operation == Operation::kTruncate)
      whole_tables.insert(mappings[change.table].schema->id);
    for (const uint64_t row : hasher->HashRows(change)) {
      if (by_row_.contains(row)) rows.insert(row);
    }
  }
  auto ids = MapToVector(rows, [&](uint64_t row) { return *by_row_.at(row).begin(); });
  if (whole_tables.empty()) return ids;
  for (const auto& [id, entry] : entries_) {
    if (!entry.row_hashes.empty() && whole_tables.contains(entry.table_id)) ids.push_back(id);
  }
  return ids;
}

// Also removes every reject that transitively shares a row with those in `ids`.
std::vector<int64_t> RejectTracker::RemoveEntries(std::vector<int64_t> ids) {
  std::vector<int64_t> removed;
  while (!ids.empty()) {
    const auto entry = entries_.extract(ids.back());
    ids.pop_back();
    if (!entry) continue;
    removed.push_back(entry.key());
    if (entry.mapped().recent) --recent_[entry.mapped().table_id];
    for (const uint64_t row : entry.mapped().row_hashes) {
      if (const auto others = by_row_.extract(row)) ids.append_range(others.mapped());
    }
  }
  removed_ids_.append_range(removed);
  return removed;
}

void RejectTracker::StoreRejects(std::span<const TableMapping> mappings,
                                 std::span<const RejectedChange> rejected) {
  std::vector<Reject> rejects;
  for (const auto& [change, diagnostic] : rejected) {
    const TableMapping& mapping = mappings[change.table];
    const TableSchema& schema = *mapping.schema;
    Reject& reject = rejects.emplace_back(Reject{.id = last_id_ != nullptr ? ++*last_id_ : next_id_,
                                                 .table_id = schema.id,
                                                 .operation = change.operation,
                                                 .before = MakeTextImage(schema, change.before),
                                                 .after = MakeTextImage(schema, change.after),
                                                 .diagnostic = diagnostic,
                                                 .rejected_at = GetWallTime()});
    // A retry must not insert the row.
    if (mapping.load_mode == LoadMode::kDelete && change.operation == Operation::kInsert) {
      reject.operation = Operation::kDelete;
      std::swap(reject.before, reject.after);
    }
    ErrorLocation& location = reject.diagnostic.location;
    location.table = schema.name.ToString();
    if (const std::string key = FormatRowKey(schema, change); key != location.key) {
      reject.diagnostic.message = "blocked by rejected row " + std::exchange(location.key, key) +
                                  ": " + reject.diagnostic.message;
    }
    targets_.insert(mapping.target);
    AddEntry(reject, RowHasher(schema, mapping.target).HashRows(change));
  }
  UpdateStored(rejects, {});
}

void RejectTracker::StoreMalformedMessages(std::vector<Reject> rejects) {
  for (Reject& reject : rejects) {
    reject.id = next_id_;
    reject.rejected_at = GetWallTime();
    AddEntry(reject, {});
  }
  UpdateStored(rejects, {});
}

bool RejectTracker::HasRejects(const std::string& table_id) const {
  return std::ranges::contains(std::views::values(entries_), table_id, &Entry::table_id);
}

int64_t RejectTracker::Clear(const std::string& id, const std::string& name) {
  std::vector<int64_t> ids;
  for (const auto& [reject, entry] : entries_) {
    if (entry.table_id == id || entry.table == name) ids.push_back(reject);
  }
  return std::ssize(RemoveEntries(std::move(ids)));
}

void RejectTracker::Flush() { UpdateStored({}, std::exchange(removed_ids_, {})); }

void RejectTracker::UpdateStored(std::span<const Reject> added, std::span<const int64_t> removed) {
  if (added.empty() && removed.empty()) return;
  target_.rejects().Update(added, removed);
  ++update_count_;
}

void RejectTracker::AddEntry(const Reject& reject, std::vector<uint64_t> row_hashes) {
  for (const uint64_t row : row_hashes) by_row_[row].insert(reject.id);
  const bool recent = reject.rejected_at >= run_start_time_;
  if (recent) ++recent_[reject.table_id];
  entries_[reject.id] = {reject.table_id, reject.diagnostic.location.table, recent,
                         std::move(row_hashes)};
  next_id_ = reject.id + 1;
}

}  // namespace tailrace
