#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/postgres/connection.h"
#include "model/schema/table_schema.h"
#include "model/spi/source.h"

namespace tailrace::postgres {

struct Attribute {
  Column column;
  char generated = 0;  // 's' for stored, 'v' for virtual.
  bool has_default = false;
  bool readable = false;
  // attmissingval as text: the value in rows that predate the column.
  std::optional<std::string> missing_value;
  bool has_custom_collation = false;  // Not the database default.
  std::string collation;              // Quoted and qualified. Empty if the type has none.
  std::string expression;             // Of a generated column.
  bool is_merged = false;             // It is both inherited and defined by the relation itself.
};

struct UniqueIndex {
  std::vector<int> columns;  // Column ids.
  bool primary = false;
  bool replica_identity = false;
  bool deferrable = false;
};

// A table or a partition.
struct Relation {
  Oid oid = 0;
  TableName name;
  std::string primary_key_name;
  char kind = 'r';  // 'p' if partitioned, 'f' if foreign, 'v' or 'm' for a view.
  bool unlogged = false;
  char replica_identity = 'd';
  int64_t estimated_rows = 0;
  bool hides_rows = false;
  bool owned = false;
  bool has_schema_usage = false;
  std::vector<Attribute> attributes;
  int max_column_id = 0;  // Including dropped columns.
  std::vector<UniqueIndex> unique_indexes;
  std::vector<ForeignKey> foreign_keys;  // Outgoing only.
  std::vector<std::string> extras;
  // Of the enums that the columns use, at any depth.
  std::map<Oid, std::string> enum_labels;
  // Field ids of the composite types that the columns use.
  std::map<Oid, std::string> composites;

  const Relation* parent = nullptr;
  std::vector<const Relation*> partitions;
  bool created_as_partition = false;  // Not attached later.

  std::vector<Oid> child_oids;                   // Direct inheritance children.
  std::vector<const Relation*> folded_children;  // At any depth. See inheritance.h.
  int fold_count = 0;                            // The number of tables that it is folded into.
  bool has_row_security = false;

  // Change detectors: the xmin of the pg_inherits row, relfilenode, reltoastrelid, and the xmins of
  // the pg_attribute rows.
  std::string attachment_xmin;
  std::string relfilenode;
  std::string toast_oid;  // "0" if there is no TOAST table.
  std::string column_definitions;

  bool in_all_tables = false;     // The publication is FOR ALL TABLES.
  std::string membership;         // The pg_publication_rel oid, or empty if not a member.
  std::string schema_membership;  // Likewise from pg_publication_namespace.
  bool row_filter = false;
  std::optional<std::vector<int>> column_list;

  [[nodiscard]] const Attribute* FindColumn(int id) const;
  [[nodiscard]] const Attribute* FindColumn(const std::string& column_name) const;
  // Whether the publication includes the relation directly; IsPublished() also considers its
  // ancestors.
  [[nodiscard]] bool IsPublishedDirectly() const;
  [[nodiscard]] bool IsPublished() const;
  // Returns the relations that store the rows: the leaf partitions, or this relation and its folded
  // children.
  [[nodiscard]] std::vector<const Relation*> GetLeaves() const;
};

// Names one of the leaves of `table` in a message about the table.
std::string FormatLeafSubject(const Relation& table, const Relation& leaf);

struct Publication {
  std::string name;
  std::string oid;        // Empty if the publication does not exist.
  std::string options;    // The row's xmin, which changes with the options.
  bool via_root = false;  // publish_via_partition_root.
  // Stored generated columns are published, or will be once the publication is created.
  bool generated_columns = false;
};

// A consistent snapshot of the source's tables and their membership in one publication.
struct Catalog {
  Catalog() = default;
  Catalog(Connection& connection, const std::string& publication_name);
  // For one-time reads: includes views and foreign keys, and no publication.
  explicit Catalog(Connection& connection);
  Catalog(const Catalog&) = delete;
  Catalog& operator=(Catalog&&) = default;

  // Returns null if `table` has been dropped.
  [[nodiscard]] const Relation* Find(const TableSchema& table) const;

  std::map<Oid, Relation> relations;
  Publication publication;
};

// Formats a column's type as pgoutput identifies it, for Column::encoding.
std::string FormatTypeEncoding(Oid type, int32_t modifier);

// Converts the server's text output to a cell of `column`. The result may point into `text` or
// `scratch`.
std::string_view ConvertTextToCell(const Column& column, std::string_view text,
                                   std::string& scratch);

std::vector<SequenceValue> ReadSequenceValues(Connection& connection);

}  // namespace tailrace::postgres
