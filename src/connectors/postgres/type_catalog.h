#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "connectors/postgres/connection.h"
#include "model/types/type.h"

namespace tailrace::postgres {

// Maps a server's types to neutral types, resolving domains. The cache is never invalidated, so
// instances must be short-lived.
class TypeCatalog {
 public:
  explicit TypeCatalog(Connection& connection) : connection_(connection) {}

  // Prefetches every column type, to save a round trip per type. The result passed to CacheRows()
  // must outlive all lookups.
  static std::string BuildPrefetchQuery();
  void CacheRows(const Result& rows);

  // `column` is a row of pg_attribute `a`, selected with kColumnType.
  Type GetColumnType(const Record& column);

  // The number of fractional digits that the database's lc_monetary gives to money.
  int GetMoneyScale();

  static constexpr const char* kColumnType =
      "a.atttypid, a.atttypmod, EXISTS (SELECT FROM pg_collation "
      "WHERE oid = a.attcollation AND NOT collisdeterministic) AS caseless";

 private:
  const Type& Resolve(Oid oid, int32_t modifier);
  Type ParseTypeRow(const Record& row);
  std::string FormatCompositeSignature(Oid relation);

  Connection& connection_;
  std::map<std::pair<Oid, int32_t>, Record> rows_;
  std::map<std::pair<Oid, int32_t>, Type> cache_;
  std::optional<int> money_scale_;
};

}  // namespace tailrace::postgres
