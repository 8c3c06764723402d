#include "warehouse/staging_loader.h"

#include <fmt/format.h>

#include "common/strings.h"

namespace tailrace::warehouse {
namespace {

constexpr size_t kRowGroupBytes = size_t{16} << 20;
constexpr size_t kFileBytes = size_t{128} << 20;
constexpr size_t kFilesPerLoad = 8;

}  // namespace

void StagingLoader::EndRow() {
  if (std::cmp_equal(++row_count_ - rows_in_closed_files_, file_rows_)) {
    EndFile();
  } else if (batch_.bytes() >= kRowGroupBytes) {
    Spill();
    if (files_.back().size() >= kFileBytes) EndFile();
  }
}

void StagingLoader::Spill() {
  if (std::exchange(spilled_rows_, row_count_) == row_count_) return;
  if (!writer_) writer_.emplace(files_.emplace_back(FileHandle::CreateTemporary()));
  writer_->AddRowGroup(batch_);
}

void StagingLoader::EndFile() {
  Spill();
  if (!writer_) return;
  writer_->Close();
  writer_.reset();
  rows_in_closed_files_ = row_count_;
  if (files_.size() == kFilesPerLoad) LoadFiles();
}

void StagingLoader::Flush() {
  EndFile();
  if (!files_.empty()) LoadFiles();
}

void StagingLoader::LoadFiles() {
  load_count_ += static_cast<int>(files_.size());
  const int64_t loaded = warehouse_.LoadFiles(table_, files_, /*replaces=*/loaded_rows_ == 0);
  files_.clear();
  const int64_t sent = rows_in_closed_files_ - std::exchange(loaded_rows_, rows_in_closed_files_);
  if (loaded == sent) return;
  throw Error(ErrorKind::kTransient,
              {.message = fmt::format("the warehouse has loaded {} of {}, so none was applied",
                                      FormatWithCommas(loaded), FormatCount(sent, "staged row"))});
}

void StagingLoader::Reset() {
  batch_.Clear();
  writer_.reset();
  files_.clear();
  row_count_ = spilled_rows_ = rows_in_closed_files_ = loaded_rows_ = 0;
}

}  // namespace tailrace::warehouse
