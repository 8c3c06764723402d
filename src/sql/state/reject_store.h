#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/spi/metadata_stores.h"
#include "sql/state/metadata_table.h"

namespace tailrace::sql {

// One pipeline's rejected rows, in a table created on first use. See docs/reference/state.md.
class SqlRejectStore final : public RejectStore, public MetadataTable {
 public:
  explicit SqlRejectStore(const MetadataConnection& connection)
      : MetadataTable(connection, "_tailrace_rejects") {}

  std::vector<int64_t> ListIds(size_t limit) override;
  std::vector<Reject> Fetch(std::span<const int64_t> ids) override;
  void Update(std::span<const Reject> added, std::span<const int64_t> removed) override;

 private:
  void Add(std::span<const Reject> rejects);
};

}  // namespace tailrace::sql
