#pragma once

#include <cstdint>
#include <string>

#include "model/spi/table_reader.h"
#include "model/state/pipeline_state.h"

namespace tailrace {

enum class CommitScope : uint8_t { kAuto, kAll, kTable, kRows };
enum class TableOrder : uint8_t { kForeignKeys, kListed, kAny };

// Options specific to `copy`, in addition to TransferOptions.
struct CopyOptions {
  CommitScope commit = CommitScope::kAuto;
  size_t commit_rows = 0;
  Isolation isolation = Isolation::kRepeatableRead;
  bool lock_all = true;
  TableOrder order = TableOrder::kForeignKeys;
  bool unlogged = false;
};

// Returns the pipeline name under which copies with this --name store their rejected rows.
inline std::string GetCopyPipelineName(const std::string& name) {
  return std::string(kCopyRecord) + (name == "default" ? "" : "_" + name);
}

}  // namespace tailrace
