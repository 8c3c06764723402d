#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/spi/metadata_stores.h"
#include "sql/state/metadata_table.h"

namespace tailrace::sql {

// One pipeline's pending-change queues, in a table created on first use. See
// docs/reference/state.md.
class SqlQueueStore final : public QueueStore, public MetadataTable {
 public:
  explicit SqlQueueStore(const MetadataConnection& connection)
      : MetadataTable(connection, "_tailrace_queues") {}

  void Append(const std::string& queue, const std::string& text) override;
  std::vector<int64_t> ListIds(const std::string& queue) override;
  std::string Fetch(const std::string& queue, int64_t id) override;
  void Remove(const std::string& queue, int64_t id) override;
  void Clear(const std::string& queue) override;
  // Returns the last entry of a short queue, which another connection may be clearing.
  std::optional<std::string> FindLast(const std::string& queue);
  void CreateTable();

 protected:
  bool Exists() override;

 private:
  [[nodiscard]] std::string BuildQueueFromWhere(const std::string& queue) const;
};

}  // namespace tailrace::sql
