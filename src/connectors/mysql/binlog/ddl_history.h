#pragma once

#include <optional>
#include <vector>

#include "connectors/mysql/binlog/ddl_parser.h"
#include "connectors/mysql/binlog/position.h"
#include "connectors/mysql/identifier_comparator.h"
#include "model/spi/source.h"

namespace tailrace::mysql {

// The DDL statements after a binlog position. The catalog alone cannot distinguish a renamed column
// from a new one.
class DdlHistory {
 public:
  // Reads the binlog from `from` to its current end.
  DdlHistory(Connection& connection, BinlogPosition from);

  // Continues reading to the binlog's current end.
  void Extend(Connection& connection);

  [[nodiscard]] const BinlogPosition& end() const { return end_; }

  // The DDL on one table after its stored SchemaHistory, across renames.
  struct TableHistory {
    std::vector<DdlOperation> operations;
    TableName name;  // The name after the last operation.
  };
  [[nodiscard]] TableHistory GetTableHistory(const TableState& table) const;
  [[nodiscard]] std::vector<TableRename> ListRenames() const;
  [[nodiscard]] bool ChangesDefaults(const TableSchema& table, const BinlogPosition& after) const;

 private:
  struct Entry {
    BinlogCoordinates end;
    std::optional<Gtid> gtid;
    DdlOperation operation;
  };

  const IdentifierComparator comparator_;
  BinlogPosition end_;
  std::vector<Entry> entries_;
};

}  // namespace tailrace::mysql
