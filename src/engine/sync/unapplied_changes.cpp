#include "engine/sync/unapplied_changes.h"

#include "engine/runtime/generated_values.h"

namespace tailrace {

std::set<size_t> FindChangedTables(Source& source, ChangeLog& log,
                                   std::span<const TableState> tables, const Position& from,
                                   const Position& until, size_t max_count) {
  constexpr size_t kBatchBytes = size_t{4} << 20;
  constexpr Duration kReadTimeout(500);
  const std::vector<TableState> logged_tables = ToLoggedTables(tables, source);
  const std::unique_ptr<ChangeLogReader> reader = log.Read(logged_tables, from, until);
  std::set<size_t> indexes;
  for (bool finished = false; !finished && indexes.size() < max_count;) {
    Batch batch{.end = from};
    finished = reader->Read(batch, {kBatchBytes, Clock::now() + kReadTimeout}).finished;
    for (const Change& change : batch.changes) indexes.insert(change.table);
    for (const CascadeEvent& cascade : batch.cascades) indexes.insert(cascade.table);
    reader->Acknowledge(from);
  }
  reader->Close(from);
  return indexes;
}

}  // namespace tailrace
