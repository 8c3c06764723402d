#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "connectors/mysql/binlog/event_spool.h"
#include "connectors/mysql/binlog/table_map.h"

namespace tailrace::mysql {

// Groups binlog events into transactions. The binlog may contain rows that were rolled back or only
// XA-prepared, which is known only from a later event.
class TransactionAssembler {
 public:
  using PreparedTransactions = std::map<std::string, std::unique_ptr<EventSpool>>;  // By XID.

  struct EventGroup {
    std::optional<Gtid> gtid;
    // The group's statements, and the table maps and rows of the captured tables. In MariaDB, each
    // statement's truncated annotation precedes its updates. The annotation is empty if the log has
    // none or the table may not be the statement's own. Null if the group commits an XA transaction
    // whose prepare was not seen.
    std::unique_ptr<EventSpool> events;
    std::string xid;
  };

  explicit TransactionAssembler(std::function<bool(const TableName&)> is_captured)
      : is_captured_(std::move(is_captured)) {}

  // Returns true if `event` completes group().
  bool AddEvent(const Event& event);

  [[nodiscard]] bool in_transaction() const { return in_transaction_; }
  EventGroup& group() { return group_; }
  PreparedTransactions& prepared() { return prepared_; }

 private:
  void BeginGroup(std::optional<Gtid> gtid, bool explicit_end);
  void SpoolEvent(const Event& event);
  void HandleTableMap(const Event& event);
  void HandleRows(const Event& event);
  void KeepAnnotation(uint64_t table_id);
  void EndStatement();
  void HandleQuery(const Event& event);
  void HandleXaPrepare(const Event& event);
  void HandlePayload(const Event& event);

  const std::function<bool(const TableName&)> is_captured_;
  EventGroup group_;
  bool in_transaction_ = false;
  bool explicit_end_ = false;  // If false, the group ends with its first statement.
  bool is_mariadb_ = false;
  std::string annotation_;                       // The current statement's event.
  std::optional<TableMap::Header> first_table_;  // The first that this statement maps.
  std::optional<uint64_t> annotated_table_id_;   // For which an annotation was kept last.
  std::set<uint64_t> captured_table_ids_;
  std::map<std::string, size_t> savepoints_;
  PreparedTransactions prepared_;
};

}  // namespace tailrace::mysql
