#include "spill/row_spool.h"

namespace tailrace {
namespace {

// The first byte of a record.
constexpr char kRow = 'r';
constexpr char kEnd = 'e';
constexpr char kCompleteEnd = 'c';

}  // namespace

void RowSpool::Add(Row row, size_t column_count) {
  cells_.resize(column_count);
  row.Unpack(cells_);
  (record_ = kRow) += row.GetPackedBytes(cells_);
  file_.AppendRecord(record_);
  pending_bytes_ += record_.size() + Batch::kBytesPerChange;
}

void RowSpool::EndBatch(uint32_t table, bool complete) {
  record_ = complete ? kCompleteEnd : kEnd;
  AppendNative(record_, table);
  file_.AppendRecord(record_);
  pending_bytes_ = 0;
}

void RowSpool::Replay(const std::function<void(Batch&)>& consume) const {
  RecordReader reader(file_, 0, file_.size());
  Batch batch{.from_snapshot = true};
  while (const auto record = reader.Next()) {
    const std::string_view rest = record->substr(1);
    if (record->front() == kRow) {
      batch.changes.push_back({.operation = Operation::kInsert,
                               .after = Row(std::to_address(batch.arena.Copy(rest).begin()))});
      continue;
    }
    for (Change& change : batch.changes) change.table = LoadNative<uint32_t>(rest);
    batch.complete = record->front() == kCompleteEnd;
    consume(batch);
    batch = {.from_snapshot = true};
  }
}

}  // namespace tailrace
