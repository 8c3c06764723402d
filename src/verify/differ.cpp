#include "verify/differ.h"

#include <algorithm>
#include <utility>

namespace tailrace {
namespace {

constexpr size_t kHashBytes = sizeof(RowHash);
constexpr size_t kRepairBatchBytes = size_t{8} << 20;

// Layout: the length-prefixed canonical key, the canonical row hash, the in-scope flag and the row.
class SortRecord {
 public:
  explicit SortRecord(std::string_view bytes)
      : bytes_(bytes), key_bytes_(sizeof(uint32_t) + LoadBigEndian<uint32_t>(&bytes.front())) {}

  [[nodiscard]] std::string_view key() const { return bytes_.substr(0, key_bytes_); }
  [[nodiscard]] std::string_view key_and_hash() const {
    return bytes_.substr(0, key_bytes_ + kHashBytes);
  }
  [[nodiscard]] bool in_scope() const { return bytes_[key_bytes_ + kHashBytes] != 0; }
  [[nodiscard]] Row row() const { return Row(&bytes_[key_bytes_ + kHashBytes + 1]); }

 private:
  std::string_view bytes_;
  size_t key_bytes_;
};

class Differ {
 public:
  Differ(TablePair& pair, const CompareContext& compare_context)
      : pair_(pair), compare_context_(compare_context) {}

  void Run(ExternalSorter& source, ExternalSorter& target) && {
    auto left = source.Next();
    auto right = target.Next();
    while (left || right) {
      compare_context_.context.ThrowIfStopped();
      const bool from_source =
          left && (!right || SortRecord(*left).key_and_hash() <= SortRecord(*right).key_and_hash());
      const bool from_target =
          right && (!left || SortRecord(*right).key_and_hash() <= SortRecord(*left).key_and_hash());
      const std::string_view bytes = from_source ? *left : *right;
      if (SortRecord(bytes).key() != key_) {
        FinishKey();
        key_ = SortRecord(bytes).key();
      }
      if (from_source) last_source_ = bytes;
      if (from_source != from_target)
        BufferUnmatched(from_source ? source_row_ : target_row_, bytes);
      if (from_source) left = source.Next();
      if (from_target) right = target.Next();
    }
    FinishKey();
    std::ranges::stable_sort(diff_.row_diffs, {}, &RowDiff::kind);
    if (repair_set_ == nullptr) return;
    for (RowSpool* spool :
         {&repair_set_->to_write, &repair_set_->to_delete, &repair_set_->to_update}) {
      if (spool->pending_bytes() > 0) spool->EndBatch(0, /*complete=*/true);
    }
  }

 private:
  // Buffers an unmatched row in `pending` until it is known whether the other side has its key.
  void BufferUnmatched(std::string& pending, std::string_view bytes) {
    if (!pending.empty()) RecordUnmatchedRow(pending, &pending == &source_row_);
    pending = bytes;
  }

  void FinishKey() {
    if (!source_row_.empty() && !target_row_.empty()) {
      RecordChangedRow(SortRecord(source_row_), SortRecord(target_row_));
    } else if (!source_row_.empty() || !target_row_.empty()) {
      RecordUnmatchedRow(source_row_.empty() ? target_row_ : source_row_, target_row_.empty());
    }
    // A delete by key removes every row with that key, so the source row must be written again.
    if (deleted_ && !written_ && !last_source_.empty() && !source_schema_.key.empty())
      QueueWrite(SortRecord(last_source_));
    source_row_.clear();
    target_row_.clear();
    last_source_.clear();
    deleted_ = written_ = false;
  }

  void RecordUnmatchedRow(std::string_view bytes, bool from_source) {
    const SortRecord record(bytes);
    if (!record.in_scope()) return;
    if (CountDifference(from_source ? DiffKind::kMissing : DiffKind::kExtra)) {
      RowCanonicalizer& canonicalizer = from_source ? source_values_ : target_values_;
      canonicalizer.Read(record.row());
      diff_.row_diffs.back().key =
          FormatRowKey(from_source ? source_schema_ : target_schema_, canonicalizer.cells());
    }
    if (from_source) return QueueWrite(record);
    deleted_ = true;
    if (repair_set_ != nullptr) AppendToSpool(repair_set_->to_delete, record.row());
  }

  void RecordChangedRow(const SortRecord& source, const SortRecord& target) {
    if (!source.in_scope() && !target.in_scope()) return;
    source_values_.Read(source.row());
    target_values_.Read(target.row());
    const bool reported = CountDifference(DiffKind::kChanged);
    if (reported) diff_.row_diffs.back().key = FormatRowKey(source_schema_, source_values_.cells());
    for (size_t column = 0; column < source_schema_.columns.size(); ++column) {
      if (source_values_.CanonicalizeColumn(column) == target_values_.CanonicalizeColumn(column))
        continue;
      ++diff_.columns[source_schema_.columns[column].name];
      if (reported) diff_.row_diffs.back().columns.push_back(source_schema_.columns[column].name);
    }
    if (!pair_.keeps_keys || deleted_ || repair_set_ == nullptr) return QueueWrite(source);
    std::vector<Cell> cells(source_values_.cells().begin(), source_values_.cells().end());
    for (const size_t column : source_schema_.key) cells[column] = target_values_.cells()[column];
    std::string packed(Row::GetPackedSize(cells), 0);
    AppendToSpool(repair_set_->to_update, Row::PackInto(packed.data(), cells));
  }

  // Counts a difference. Returns true if it was also added to the reported rows.
  bool CountDifference(DiffKind kind) {
    const int64_t count = ++diff_.counts.at(static_cast<size_t>(kind));
    // The rows of a missing target table are only counted.
    if (pair_.target.selected.empty() ||
        std::cmp_greater(count, compare_context_.max_reported_rows))
      return false;
    diff_.row_diffs.push_back({.kind = kind});
    return true;
  }

  void QueueWrite(const SortRecord& source) {
    written_ = true;
    if (repair_set_ != nullptr) AppendToSpool(repair_set_->to_write, source.row());
  }

  void AppendToSpool(RowSpool& spool, Row row) const {
    if (spool.pending_bytes() >=
        std::min(kRepairBatchBytes, compare_context_.options.memory_limit_bytes / 4))
      spool.EndBatch(0, /*complete=*/false);
    spool.Add(row, source_schema_.columns.size());
  }

  TablePair& pair_;
  const CompareContext& compare_context_;
  TableDiff& diff_ = pair_.diff;
  RepairSet* const repair_set_ = pair_.repair_set.get();
  const TableSchema& source_schema_ = *pair_.source.schema;
  const TableSchema& target_schema_ = *pair_.target.schema;
  RowCanonicalizer source_values_{source_schema_, target_schema_, Endpoint::kSource};
  RowCanonicalizer target_values_{target_schema_, source_schema_, Endpoint::kTarget};

  // State of the current key. Each row is a sort record, or empty.
  std::string key_;
  std::string source_row_;
  std::string target_row_;
  std::string last_source_;
  bool deleted_ = false;
  bool written_ = false;
};

}  // namespace

std::string EncodeSortRecord(Row row, RowCanonicalizer& canonicalizer, bool keyless,
                             bool in_scope) {
  std::string hash;
  AppendNative(hash, canonicalizer.ComputeExactHash());
  const std::string_view key = keyless ? std::string_view(hash) : canonicalizer.CanonicalizeKey();
  std::string record;
  AppendBigEndian(record, static_cast<uint32_t>(key.size()));
  (((record += key) += hash) += in_scope ? '\1' : '\0') +=
      row.GetPackedBytes(canonicalizer.cells());
  return record;
}

void DiffSortedRecords(ExternalSorter& source, ExternalSorter& target, TablePair& pair,
                       const CompareContext& compare_context) {
  Differ(pair, compare_context).Run(source, target);
}

}  // namespace tailrace
