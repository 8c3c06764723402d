#include <algorithm>
#include <map>
#include <utility>

#include "common/bytes.h"
#include "connectors/lake/manifest_reader.h"
#include "connectors/lake/reader.h"
#include "model/change/row_key.h"
#include "spill/external_sorter.h"

namespace tailrace::lake {
namespace {

constexpr int64_t kBitsPerChange = 16;

std::string PackCells(std::span<const Cell> cells) {
  std::string packed(Row::GetPackedSize(cells), '\0');
  Row::PackInto(packed.data(), cells);
  return packed;
}

// Yields a table's current rows, using about `memory_limit_bytes` regardless of table size. The
// changes, and the snapshot rows that they may affect, are sorted by key on disk; other snapshot
// rows are streamed.
class MergeOnReadIterator {
 public:
  MergeOnReadIterator(const LakeClient& client, const std::shared_ptr<const LakeMetadata>& metadata,
                      const TableMetadata& table_metadata, size_t memory_limit_bytes,
                      const std::function<void()>& check_stop)
      : table_(ToTableSchema(table_metadata.file_schema)),
        unenforced_key_from_(
            table_metadata.file_schema.is_key_unenforced ? 1 : table_metadata.unenforced_key_from),
        check_stop_(check_stop),
        key_encoder_(table_),
        sorter_(memory_limit_bytes / 2),
        cells_(table_.columns.size()),
        older_(table_.columns.size()) {
    std::vector<Manifest> snapshot;
    std::vector<Manifest> changes;
    int64_t change_count = 0;
    for (Manifest& file : ReadManifests(table_metadata, 0, *metadata, client)) {
      if (file.is_change_file) change_count += file.row_count;
      (file.is_change_file ? changes : snapshot).push_back(std::move(file));
    }
    changed_key_bits_.resize(std::clamp<int64_t>(change_count * kBitsPerChange, 0,
                                                 static_cast<int64_t>(memory_limit_bytes)));
    snapshot_.emplace(client, metadata, table_metadata, std::move(snapshot));
    DataFileReader rows(client, metadata, table_metadata, std::move(changes));
    SortChanges(rows);
  }

  // Returns the next row, valid until the next call, or nullopt at the end.
  std::optional<std::span<const Cell>> Next() {
    while (snapshot_) {
      check_stop_();
      if (!snapshot_->Next()) {
        snapshot_.reset();
        lookahead_ = sorter_.Next();
      } else if (truncate_sequence_ == 0) {
        if (changed_key_bits_.empty()) return snapshot_->cells();
        const std::string_view key = key_encoder_.Encode(snapshot_->cells());
        if (!GetChangedBit(key)) return snapshot_->cells();
        AddToSorter(*snapshot_, key);
      }
    }
    while (!versions_.empty() || MergeNextKey()) {
      check_stop_();
      if (versions_.empty()) continue;
      current_ = versions_.back();
      if (--duplicate_count_ <= 0) versions_.pop_back();
      if (!IsPartial(current_)) return cells_;
      WriteVersion(current_, rekeyed_rows_);
    }
    if (!rekeyed_row_reader_) rekeyed_row_reader_.emplace(rekeyed_rows_, 0, rekeyed_rows_.size());
    while (const auto record = rekeyed_row_reader_->Next()) {
      current_ = ParseVersion(*record);
      if (FillFromPreviousKeys(current_)) return cells_;
    }
    return std::nullopt;
  }

 private:
  // A row version, which may be missing values that the row had under a previous key.
  struct RowVersion {
    std::string packed;
    int64_t previous_delete_sequence = 0;  // Of the D that removed the previous key.
  };

  void SortChanges(DataFileReader& changes) {
    while (changes.Next()) {
      check_stop_();
      if (changes.operation() == 'T') {
        truncate_sequence_ = changes.sequence();
        continue;
      }
      // The manifest's row count is wrong, which Next() reports at the end of the file.
      if (changed_key_bits_.empty()) continue;
      const std::string_view key = key_encoder_.Encode(changes.cells());
      GetChangedBit(key) = true;
      AddToSorter(changes, key);
      if (changes.sequence() % 2 == 1 && std::ranges::any_of(changes.cells(), &Cell::absent))
        deleted_row_ranges_[changes.sequence() - 1] = {};
    }
  }

  void AddToSorter(const DataFileReader& row, std::string_view key) {
    record_.clear();
    AppendBigEndian(record_, static_cast<uint32_t>(key.size()));
    record_ += key;
    AppendBigEndian(record_, row.sequence());
    record_ += row.operation();
    record_ += PackCells(row.cells());
    sorter_.Add(record_);
  }

  std::vector<bool>::reference GetChangedBit(std::string_view key) {
    return changed_key_bits_[std::hash<std::string_view>()(key) % changed_key_bits_.size()];
  }

  bool MergeNextKey() {
    if (!lookahead_) return false;
    const std::string key(
        lookahead_->substr(0, sizeof(uint32_t) + LoadBigEndian<uint32_t>(&lookahead_->front())));
    duplicate_count_ = 0;
    for (; lookahead_ && lookahead_->starts_with(key); lookahead_ = sorter_.Next()) {
      ByteReader record(lookahead_->substr(key.size()));
      const auto sequence = record.Read<int64_t>();
      const char operation = record.ReadBytes(1)[0];
      if (sequence >= truncate_sequence_) ApplyChange(operation, sequence, record.rest());
    }
    return true;
  }

  void ApplyChange(char operation, int64_t sequence, std::string_view packed) {
    RowVersion version{.packed = std::string(packed),
                       .previous_delete_sequence = sequence % 2 == 1 ? sequence - 1 : 0};
    Row(version.packed.data()).Unpack(cells_);
    const bool is_multiset =
        table_.key.empty() ||
        std::ranges::any_of(table_.key, [&](size_t column) { return cells_[column].null(); });
    if (unenforced_key_from_ != 0 && sequence >= unenforced_key_from_ && !is_multiset &&
        versions_.size() > (operation == 'I' ? 0U : 1U)) {
      throw Error(
          ErrorKind::kTable,
          {.message = "two rows had this key at the same time, so a merge would lose one",
           .location = {.key = FormatRowKey(table_, cells_)},
           .hint = "run the sync that writes the lake with --recopy, and with a unique --key, "
                   "or a separate target for each table",
           .code = ErrorCode::kDuplicateKey});
    }
    if (operation == 'D') {
      if (const auto range = deleted_row_ranges_.find(sequence);
          range != deleted_row_ranges_.end() && !versions_.empty()) {
        const uint64_t begin = deleted_row_values_.size();
        WriteVersion(versions_.back(), deleted_row_values_);
        range->second = {begin, deleted_row_values_.size()};
      }
      duplicate_count_ = is_multiset ? std::max<int64_t>(duplicate_count_ - 1, 0) : 0;
      if (duplicate_count_ == 0) versions_.clear();
      return;
    }
    if (operation == 'U' && !versions_.empty()) FillAbsentCells(version, versions_.back());
    if (is_multiset || sequence != 0) versions_.clear();
    versions_.push_back(std::move(version));
    duplicate_count_ = is_multiset && operation == 'I' ? duplicate_count_ + 1
                                                       : std::max<int64_t>(duplicate_count_, 1);
  }

  // Fills the absent cells of `newer` from `older`.
  void FillAbsentCells(RowVersion& newer, const RowVersion& older) {
    Row(newer.packed.data()).Unpack(cells_);
    Row(older.packed.data()).Unpack(older_);
    for (size_t column = 0; column < cells_.size(); ++column) {
      if (cells_[column].absent()) cells_[column] = older_[column];
    }
    newer = {PackCells(cells_), older.previous_delete_sequence};
  }

  bool IsPartial(const RowVersion& version) {
    Row(version.packed.data()).Unpack(cells_);
    return std::ranges::any_of(cells_, &Cell::absent);
  }

  // Fills absent cells from the row's previous keys. Returns false if the lake never had the full
  // row, as after --mode none.
  bool FillFromPreviousKeys(RowVersion& version) {
    while (IsPartial(version)) {
      const auto range = deleted_row_ranges_.find(version.previous_delete_sequence);
      if (range == deleted_row_ranges_.end()) return false;
      RecordReader reader(deleted_row_values_, range->second.first, range->second.second);
      const std::optional<std::string_view> record = reader.Next();
      if (!record) return false;
      FillAbsentCells(version, ParseVersion(*record));
    }
    return true;
  }

  static void WriteVersion(const RowVersion& version, SpillFile& file) {
    std::string record;
    AppendBigEndian(record, version.previous_delete_sequence);
    file.AppendRecord(record + version.packed);
  }

  static RowVersion ParseVersion(std::string_view record) {
    ByteReader reader(record);
    const auto previous_delete_sequence = reader.Read<int64_t>();
    return {std::string(reader.rest()), previous_delete_sequence};
  }

  const TableSchema table_;
  const int64_t unenforced_key_from_;  // See TableMetadata.
  const std::function<void()> check_stop_;
  KeyEncoder key_encoder_;
  ExternalSorter sorter_;
  std::vector<bool> changed_key_bits_;  // By the hash of a key. Empty if there are no changes.
  int64_t truncate_sequence_ = 0;
  std::optional<DataFileReader> snapshot_;

  std::optional<std::string_view> lookahead_;  // The first record of the next key.
  std::vector<RowVersion> versions_;  // Of one key. Several only if the snapshot has it twice.
  int64_t duplicate_count_ = 0;       // Of versions_.back().
  SpillFile deleted_row_values_;
  // Byte ranges in deleted_row_values_, by the sequence number of the D.
  std::map<int64_t, std::pair<uint64_t, uint64_t>> deleted_row_ranges_;
  SpillFile rekeyed_rows_;
  std::optional<RecordReader> rekeyed_row_reader_;

  std::vector<Cell> cells_;
  std::vector<Cell> older_;
  RowVersion current_;
  std::string record_;
};

class LakeSnapshot final : public Snapshot {
 public:
  LakeSnapshot(std::unique_ptr<LakeClient> client, std::shared_ptr<const LakeMetadata> metadata,
               size_t memory_limit_bytes, Context context)
      : client_(std::move(client)),
        metadata_(std::move(metadata)),
        memory_limit_bytes_(memory_limit_bytes),
        context_(std::move(context)) {}

  [[nodiscard]] Position position() const override { return ToPosition(metadata_->commit); }

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& stop_token) override {
    stop_token_ = stop_token;
    const TableMetadata* table = metadata_->FindTable(scan.table->id);
    if (table == nullptr || GetStorageFingerprint(*table) != scan.table->storage_fingerprint)
      throw MakeTableChangedError(*scan.table);
    // The change log would not contain the values that a new column already has.
    for (const Field& field : table->file_schema.columns) {
      if (scan.table->IsMissingColumn(field.name)) throw MakeTableChangedError(*scan.table);
    }
    Projection projection(*scan.table, table->file_schema);
    if (!merge_) {
      merge_.emplace(*client_, metadata_, *table, memory_limit_bytes_ / 2, [this] {
        if (stop_token_.stop_requested() || context_.stop.stop_requested())
          throw MakeInterruptedError();
      });
    }
    while (const auto cells = merge_->Next()) {
      batch.changes.push_back(
          {.operation = Operation::kInsert, .after = projection.Pack(*cells, batch.arena)});
      if (batch.bytes() >= bytes) return true;
    }
    merge_.reset();
    return false;
  }

  void AbandonScan() override { merge_.reset(); }

 private:
  const std::unique_ptr<LakeClient> client_;
  const std::shared_ptr<const LakeMetadata> metadata_;
  const size_t memory_limit_bytes_;
  const Context context_;
  std::stop_token stop_token_;
  std::optional<MergeOnReadIterator> merge_;
};

}  // namespace

std::unique_ptr<Snapshot> OpenLakeSnapshot(std::unique_ptr<LakeClient> client,
                                           std::shared_ptr<const LakeMetadata> metadata,
                                           size_t memory_limit_bytes, const Context& context) {
  return std::make_unique<LakeSnapshot>(std::move(client), std::move(metadata), memory_limit_bytes,
                                        context);
}

}  // namespace tailrace::lake
