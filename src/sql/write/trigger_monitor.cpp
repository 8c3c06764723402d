#include "sql/write/trigger_monitor.h"

#include <algorithm>

#include "common/strings.h"

namespace tailrace::sql {

void TriggerMonitor::RecordTriggers(std::span<const TableMapping> mappings) {
  TriggersByTable tables;
  for (const TableMapping& mapping : mappings) {
    if (mapping.streams_changes) tables.try_emplace(mapping.target);
  }
  ReadTriggers(tables);
  for (auto& [name, triggers] : tables) known_triggers_[name] = std::move(triggers);
}

void TriggerMonitor::ThrowIfTriggerAdded() {
  if (Clock::now() < next_check_) return;
  TriggersByTable tables = known_triggers_;
  ReadTriggers(tables);
  for (const auto& [name, triggers] : tables) {
    if (std::ranges::includes(known_triggers_.at(name), triggers)) continue;
    throw Error(ErrorKind::kTransient,
                {.message = "a trigger was added to the target table " + name.ToString()});
  }
}

void TriggerMonitor::ReadTriggers(TriggersByTable& tables) {
  // Describing the tables is slow, so it may take only this fraction of the time.
  constexpr int kDescribeTimeDivisor = 50;
  const Clock::time_point start_time = Clock::now();
  const auto get_key = [&](const std::string& schema, const std::string& table) {
    return TableName{schema, session_.info().case_sensitive ? table : Lowercase(table)};
  };
  std::map<std::string, bool> is_listed;  // By schema.
  TriggersByTable listed;
  for (auto& [name, triggers] : tables) {
    if (!is_listed.contains(name.schema)) {
      const std::optional<TextRows> rows = session_.ListTriggers(name.schema);
      is_listed[name.schema] = rows.has_value();
      for (const auto& row : rows.value_or(TextRows()))
        listed[get_key(name.schema, row[0])].insert(row[1]);
    }
    triggers = listed[get_key(name.schema, name.table)];
    if (is_listed[name.schema]) continue;
    const std::optional<TargetTable> table = session_.Describe(name);
    if (table && table->risks.contains(Risk::kTargetTriggers)) triggers.emplace("any");
    next_check_ = start_time + kDescribeTimeDivisor * (Clock::now() - start_time);
  }
}

}  // namespace tailrace::sql
