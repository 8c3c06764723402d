#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "model/schema/table_schema.h"

// The properties of a target that the planner uses.
namespace tailrace {

// The capabilities of one version of one engine, for one user.
struct Capabilities {
  bool merge = false;
  bool bulk_loader = true;
  // What the bulk loader supports.
  bool bulk_large_objects = true;
  bool bulk_xml = true;
  bool bulk_identity = true;  // Values for a GENERATED ALWAYS identity column.
  bool bulk_raw_text = true;
  bool bulk_replaces = false;  // See sql::BulkLoadRequest::on_replaced.

  size_t max_parameters = 65'535;
  size_t max_insert_rows = SIZE_MAX;  // In one VALUES list.
  size_t max_statement_bytes = size_t{1} << 29;

  // Whether constraints and triggers are disabled for this connection.
  bool pauses_constraints = false;
  bool pauses_triggers = pauses_constraints;
  bool triggers_always_fire = false;    // For any user.
  bool orders_related_tables = false;   // Tables with foreign keys default to `ordered`.
  bool enforces_keys = true;            // If false, a table can have no unique index.
  bool supports_row_by_row_dml = true;  // If false, changes are applied only as sets.
  bool loads_only_from_files = false;   // The bulk loader is the only send mode.
  // A statement can update or delete just one of two duplicate rows.
  bool supports_single_row_dml = true;
};

struct TableTraits {
  std::vector<std::string> key;        // The row identifier, by target column names.
  bool key_enforced = true;            // A unique index covers the key.
  bool other_unique_keys = false;      // Besides the row identifier.
  bool always_identity = false;        // The table has a column that an UPDATE may not set.
  bool has_immutable_columns = false;  // It has such a column outside the key.
  bool updatable_columns = true;       // It has an updatable column outside the key.
  bool has_target_only_columns = false;
  bool triggers = false;
  bool rules = false;  // It has rewrite rules, whether or not they are enabled.
  bool may_disable_triggers = false;
  std::vector<ForeignKey> foreign_keys;  // Outgoing and incoming.
  bool caseless_key = false;             // Keys that differ in case may compare as equal.
  bool key_conflates_values = false;     // The index may treat two distinct source keys as equal.
};

}  // namespace tailrace
