#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "sql/spi/session.h"

namespace tailrace::sql {

// Detects the triggers that are added to a pipeline's target tables after their inspection.
class TriggerMonitor {
 public:
  explicit TriggerMonitor(Session& session) : session_(session) {}

  // Records the triggers of the streamed mappings' tables. Call it before they are inspected.
  void RecordTriggers(std::span<const TableMapping> mappings);
  // Call it before committing rows. Throws ErrorKind::kTransient if a table has a new trigger, so
  // that the transaction is rolled back and the table is inspected again.
  void ThrowIfTriggerAdded();

 private:
  using TriggersByTable = std::map<TableName, std::set<std::string>>;

  // Replaces each table's value with its current triggers.
  void ReadTriggers(TriggersByTable& tables);

  Session& session_;
  TriggersByTable known_triggers_;
  Clock::time_point next_check_;
};

}  // namespace tailrace::sql
