#pragma once

#include <optional>
#include <string>
#include <vector>

#include "odbc/connection.h"
#include "odbc/dialect.h"
#include "sql/spi/session.h"

namespace tailrace::odbc {

// A table or a view. All names are catalog names, as returned by Dialect::ToCatalogName().
struct Relation {
  sql::TargetTable table;
  bool is_view = false;
  bool has_access_policy = false;  // A policy or mask may hide rows or values from this user.
  std::vector<IdentityGeneration> identities;  // One per column.
};

// Runs the vendor's CatalogSql. All name parameters are catalog names.
class Catalog {
 public:
  // `connection` and `dialect` must outlive this object.
  Catalog(Connection& connection, const Dialect& dialect)
      : connection_(connection), dialect_(dialect) {}

  std::vector<std::string> ListSchemas();
  bool HasSchema(const std::string& name);
  // Searches all schemas if `name.schema` is empty.
  std::vector<TableName> FindTablesByName(const TableName& name);
  std::vector<TableName> FindTablesByPrefix(const TableName& prefix);

  // Each relation includes only its outgoing foreign keys.
  std::vector<Relation> ListRelations(const std::string& schema);
  std::optional<Relation> FindRelation(const TableName& name);

 private:
  sql::TextRows Select(const char* query, const std::string& condition, const char* order_by);
  [[nodiscard]] std::string BuildNameCondition(const TableName& name,
                                               const char* prefix = "") const;
  std::vector<TableName> QueryTableNames(const std::string& condition);
  std::vector<Relation> ReadRelations(const std::string& condition);
  std::vector<ForeignKey> ReadForeignKeys(const std::string& condition);

  Connection& connection_;
  const Dialect& dialect_;
  const CatalogSql& sql_ = connection_.url().vendor->catalog;
};

// Converts each name in `table` to its display name, except a column name that would then collide
// with another column's.
void ConvertToDisplayNames(sql::TargetTable& table, const Dialect& dialect);

}  // namespace tailrace::odbc
