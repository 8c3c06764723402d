#include "verify/spooled_snapshot.h"

#include <optional>

#include "spill/spill_file.h"

namespace tailrace {
namespace {

constexpr size_t kSpoolBatchBytes = size_t{1} << 20;

class SpooledSnapshot final : public Snapshot {
 public:
  SpooledSnapshot(Snapshot& snapshot, const ScanRequest& scan) {
    std::vector<Cell> cells(scan.table->columns.size());
    for (bool has_more_rows = true; has_more_rows;) {
      Batch batch;
      has_more_rows = snapshot.Read(scan, batch, kSpoolBatchBytes, {});
      for (const Change& change : batch.changes) {
        change.after.Unpack(cells);
        file_.AppendRecord(change.after.GetPackedBytes(cells));
      }
    }
    position_ = snapshot.GetTablePosition(*scan.table);
  }

  [[nodiscard]] Position position() const override { return position_; }

  bool Read(const ScanRequest& /*scan*/, Batch& batch, size_t bytes,
            const std::stop_token& /*stop_token*/) override {
    if (!records_) records_.emplace(file_, 0, file_.size());
    while (const auto record = records_->Next()) {
      batch.changes.push_back({.operation = Operation::kInsert,
                               .after = Row(std::to_address(batch.arena.Copy(*record).begin()))});
      if (batch.bytes() >= bytes) return true;
    }
    AbandonScan();
    return false;
  }

  void AbandonScan() override { records_.reset(); }

 private:
  SpillFile file_;
  Position position_;
  std::optional<RecordReader> records_;
};

}  // namespace

std::unique_ptr<Snapshot> SpoolScan(Snapshot& snapshot, const ScanRequest& scan) {
  return std::make_unique<SpooledSnapshot>(snapshot, scan);
}

}  // namespace tailrace
