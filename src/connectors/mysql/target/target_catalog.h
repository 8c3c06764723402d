#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/mysql/catalog.h"
#include "sql/spi/session.h"

namespace tailrace::mysql {

class TargetCatalog {
 public:
  TargetCatalog(Connection& connection, bool case_sensitive)
      : connection_(connection), case_sensitive_(case_sensitive) {}

  std::optional<sql::TargetTable> Describe(const TableName& name);
  sql::SchemaAccess DescribeSchema(const std::string& name);
  // Returns the part of the column's definition after its type and nullability, such as its
  // default.
  std::string ReadColumnAttributes(const TableName& table, const std::string& column);
  // Returns the source's name for `type` if this server supports it, otherwise an empty string.
  std::string GetNativeTypeName(const Type& type);

 private:
  Diagnostics CheckStagingPrivilege();
  bool IsDenied(const std::string& sql);
  bool CanSeeTriggers(const TableName& name);
  const std::vector<ForeignKeyInfo>& GetForeignKeys();
  [[nodiscard]] bool IsSameTable(const TableName& left, const TableName& right) const;

  Connection& connection_;
  const bool case_sensitive_;
  std::vector<ForeignKeyInfo> foreign_keys_;
  Clock::time_point foreign_keys_expiry_;
  std::map<std::string, bool> has_collation_;
  std::optional<bool> may_stage_;
  sql::TextRows grants_;
};

}  // namespace tailrace::mysql
