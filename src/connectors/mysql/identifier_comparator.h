#pragma once

#include <string>

#include "common/strings.h"
#include "connectors/mysql/connection.h"

namespace tailrace::mysql {

// Compares database and table names according to lower_case_table_names.
class IdentifierComparator {
 public:
  explicit IdentifierComparator(Connection& connection)
      : lower_case_table_names_(connection.QueryValue("SELECT @@lower_case_table_names")) {}

  // The name as the server stores it.
  [[nodiscard]] TableName Normalize(const TableName& name) const {
    return lower_case_table_names_ == "1" ? TableName{Lowercase(name.schema), Lowercase(name.table)}
                                          : name;
  }

  [[nodiscard]] bool Equals(const std::string& left, const std::string& right) const {
    return lower_case_table_names_ == "0" ? left == right : Lowercase(left) == Lowercase(right);
  }

  // A `name` with an empty table matches every table in its database.
  [[nodiscard]] bool MatchesTable(const TableName& name, const TableName& table) const {
    return Equals(name.schema, table.schema) &&
           (name.table.empty() || Equals(name.table, table.table));
  }

 private:
  std::string lower_case_table_names_;
};

}  // namespace tailrace::mysql
