#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "common/context.h"
#include "common/strings.h"
#include "model/schema/table_schema.h"

namespace tailrace {

// The properties of a target that the engine depends on.
struct TargetInfo {
  std::string instance;      // See SourceInfo::instance.
  std::string display_name;  // Contains no secrets.
  std::string default_schema;
  bool case_sensitive = true;
  bool case_sensitive_columns = case_sensitive;
  bool has_schemas = true;           // If false, the schema name becomes part of the table name.
  bool supports_savepoints = false;  // See Target::SetSavepoint().
  Charset charset = Charset::kUnicode;
  Duration interval;  // The default of --interval.
  // If set, an idle pipeline stores only a position that has advanced, and only at this interval.
  std::optional<Duration> idle_checkpoint_interval;
  bool has_zero_dates = false;
  bool has_send_modes = true;  // Supports send modes other than bulk.
  bool single_writer = false;  // Two connections cannot write concurrently.
  bool transactional_ddl = true;
  // The target stores each change as a record. It has no tables that could be renamed, loaded as
  // shadow tables or repaired.
  bool append_only = false;
  bool fixed_types = false;  // A column's type can be changed only by reloading the table.
  // For an append-only target: a load is committed in several transactions, and restarts from the
  // beginning if it is interrupted.
  bool short_transactions = false;
  std::string database_id;    // See SourceInfo::database_id. Empty if it cannot be a source.
  bool marks_origin = false;  // A pipeline's transactions start with an origin marker.
  // The capacity of a lock table that all sessions share, if a transaction can exhaust it.
  std::optional<size_t> max_locks;

  // Returns a lookup key that is equal for all names that the target resolves to one column.
  [[nodiscard]] std::string NormalizeColumnName(const std::string& name) const {
    return case_sensitive_columns ? name : Lowercase(name);
  }
  // Returns an iterator to the first of `columns` that `name` resolves to, or the end iterator.
  template <typename Columns>
  [[nodiscard]] auto FindColumn(Columns& columns, const std::string& name) const {
    return std::ranges::find(columns, NormalizeColumnName(name), [this](const auto& column) {
      return NormalizeColumnName(column.name);
    });
  }
};

}  // namespace tailrace
