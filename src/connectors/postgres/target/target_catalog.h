#pragma once

#include <map>
#include <optional>
#include <string>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/type_catalog.h"
#include "sql/spi/session.h"

namespace tailrace::postgres {

// The part of a target's session that handles tables and schemas, and the privileges on them.
class CatalogSession : public sql::Session {
 public:
  CatalogSession(const Url& url, bool may_disable_triggers, const Context& context)
      : connection_(url, Role::kTarget, context), may_disable_triggers_(may_disable_triggers) {}

  std::optional<sql::TargetTable> Describe(const TableName& name) override;
  sql::SchemaAccess DescribeSchema(const std::string& name) override;
  std::string FindSequence(const TableName& name) override;
  std::vector<std::string> BuildAddEnumLabels(const TableName& table, const Column& before,
                                              const Column& after) override;
  std::string MapType(const Type& type) override;

  // Defined in privileges.cpp.
  void ProtectOwnTables() override;
  std::string BuildProtectionSql(const TableName& table, bool is_private) override;
  std::string BuildInheritedProtectionSql(const TableName& table) override;
  void ProtectTables(std::span<const TableName> tables) override;

 protected:
  Connection connection_;
  // The command disables triggers if the user has the privilege.
  const bool may_disable_triggers_;

 private:
  bool HasType(const std::string& native);

  TypeCatalog types_{connection_};
  std::map<std::string, bool> has_type_;
};

}  // namespace tailrace::postgres
