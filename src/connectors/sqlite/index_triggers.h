#pragma once

#include <set>
#include <string>

#include "common/strings.h"
#include "connectors/sqlite/database.h"

namespace tailrace::sqlite {

// A target's connection has triggers disabled, since the source has done their work. That leaves
// TEMP triggers enabled, so the triggers that maintain a virtual table, such as a full-text index,
// are re-created as TEMP triggers.
class IndexTriggers {
 public:
  // Updates the TEMP triggers if the schema has changed. Must be called outside a transaction.
  // `allows_side_effects`: also enable the triggers that write to ordinary tables as well.
  void Refresh(Database& database, bool allows_side_effects);

  // Whether a trigger of `table` maintains an index but also writes to an ordinary table, or cannot
  // be compiled.
  [[nodiscard]] bool HasUnsafeTrigger(const std::string& table) const {
    return unsafe_tables_.contains(Lowercase(table));
  }
  // Whether statements should have no conflict clause, which would override those in the triggers.
  // That is safe if no table declares an ON CONFLICT of its own.
  [[nodiscard]] bool keeps_conflict_clauses() const { return keeps_conflict_clauses_; }

 private:
  bool keeps_conflict_clauses_ = false;
  std::string refreshed_for_;
  std::set<std::string> unsafe_tables_;  // In lower case.
};

}  // namespace tailrace::sqlite
