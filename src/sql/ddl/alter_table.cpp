#include "sql/ddl/alter_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"
#include "model/change/row_image.h"
#include "sql/ddl/create_table.h"

namespace tailrace::sql {
namespace {

using Names = std::vector<std::string>;

CreateTablePlan PlanCreateTableFor(TableMapping mapping, SchemaPtr schema, Catalog& catalog) {
  mapping.schema = std::move(schema);
  return PlanCreateTable(mapping, catalog);
}

Diagnostic MakeAlterError(const TableName& target, const TableName& source,
                          const std::string& reason) {
  return {
      .message = fmt::format("target table {} cannot be altered to match the source: {}",
                             target.ToString(), reason),
      .hint = "alter the table manually and run the command again; or " + MakeReloadHint(source),
      .code = ErrorCode::kSchemaMismatch};
}

class AlterTablePlanner {
 public:
  AlterTablePlanner(const TableMapping& mapping, Catalog& catalog, TargetTable& table)
      : mapping_(mapping), catalog_(catalog), table_(table) {}

  AlterTablePlan Run() && {
    RenameTable();
    for (const Column& column : after_.columns) {
      const Column* old = FindOriginalColumn(column);
      if (old == nullptr) continue;
      if (!old->labels.empty())
        plan_.enum_label_statements.append_range(
            catalog_.BuildAddEnumLabels(original_.name, *old, column));
      for (Names& key : planned_before_.unique_keys)
        std::ranges::replace(key, old->name, column.name);
    }
    // Drops generated columns first, since they can block changes to the columns that they use.
    for (const Column& old : before_.computed) {
      const TargetColumn* present = FindColumn(table_, old.name);
      if (present && present->generated && !HasComputedColumn(after_, old)) DropColumn(old.name);
    }
    for (const Column& column : after_.columns) RenameColumn(column);
    DropKeys();
    for (const Column& old : before_.columns) {
      if (!std::ranges::contains(std::views::values(change_.previous_column_names), old.name))
        HandleDroppedColumn(old.name);
    }
    for (const Column& column : after_.columns) {
      const Column* old = FindOriginalColumn(column);
      const bool exists = old != nullptr && FindColumn(table_, column.name) != nullptr;
      exists ? AlterExistingColumn(*old, column) : AddColumn(column);
    }
    for (const Column& column : after_.computed) AddComputedColumn(column);
    AddKeys();
    if (change_.widens && (widening_failed_ || !plan_.errors.empty())) RebuildTableIfSafe();
    if (!table_.may_alter && !plan_.statements.empty())
      AddError("only its owner may run " + Join(plan_.statements, "; "));
    return std::move(plan_);
  }

 private:
  void AddError(const std::string& reason) {
    plan_.errors.push_back(MakeAlterError(table_.name, after_.name, reason));
  }

  void AddAlterClause(const std::string& clause) {
    plan_.statements.push_back(
        fmt::format("ALTER TABLE {} {}", dialect_.QuoteTable(mapping_.target), clause));
  }

  [[nodiscard]] TargetColumn* FindColumn(TargetTable& table, const std::string& name) const {
    const auto found = catalog_.info().FindColumn(table.columns, name);
    return found != table.columns.end() ? &*found : nullptr;
  }

  [[nodiscard]] bool HasKey(const TargetTable& table, const Names& key) const {
    const auto normalize = std::bind_front(&TargetInfo::NormalizeColumnName, &catalog_.info());
    return std::ranges::any_of(table.unique_keys, [&](const Names& other) {
      return std::ranges::is_permutation(other, key, {}, normalize, normalize);
    });
  }

  [[nodiscard]] const Column* FindOriginalColumn(const Column& column) const {
    const auto origin = change_.previous_column_names.find(column.name);
    return origin != change_.previous_column_names.end()
               ? &before_.columns.at(before_.GetColumnIndex(origin->second))
               : nullptr;
  }

  static bool HasComputedColumn(const TableSchema& table, const Column& column) {
    return std::ranges::any_of(table.computed, [&](const Column& other) {
      return other.name == column.name && other.type == column.type &&
             other.expression == column.expression;
    });
  }

  [[nodiscard]] bool IsKeyColumn(const TargetColumn& column) const {
    return std::ranges::any_of(table_.unique_keys, [&](const Names& key) {
      return std::ranges::contains(key, column.name);
    });
  }

  void RenameTable() {
    if (table_.name == mapping_.target) {
      const auto is_other = [&](const TableName& name) {
        return catalog_.info().case_sensitive
                   ? name != mapping_.target
                   : Lowercase(name.ToString()) != Lowercase(mapping_.target.ToString());
      };
      if (is_other(change_.from) && catalog_.Describe(change_.from))
        AddError(fmt::format("table {} must be renamed to it, but that name already exists",
                             change_.from.ToString()));
      return;
    }
    plan_.statements = dialect_.BuildRenameTable(table_.name, mapping_.target, /*replaces=*/false);
    std::erase(plan_.statements, "");
    for (ForeignKey& key : table_.foreign_keys) {
      for (TableName* end : {&key.child, &key.parent}) {
        if (*end == table_.name) *end = mapping_.target;
      }
    }
    table_.name = mapping_.target;
    table_.own_rows = planned_after_.own_rows;
  }

  void RenameColumn(const Column& column) {
    const Column* old = FindOriginalColumn(column);
    TargetColumn* present =
        old != nullptr && old->name != column.name ? FindColumn(table_, old->name) : nullptr;
    if (present == nullptr) return;
    if (const TargetColumn* other = FindColumn(table_, column.name);
        other != nullptr && other != present)
      return AddError(fmt::format("column {} must be renamed to {}, which already exists",
                                  old->name, column.name));
    if (dialect_.Quote(present->name) == dialect_.Quote(column.name)) return;
    std::string rename = dialect_.BuildRenameColumn(mapping_.target, present->name, column.name);
    if (rename.empty()) {
      AddError(fmt::format("column {} must be renamed to {}", old->name, column.name));
    } else {
      plan_.statements.push_back(std::move(rename));
    }
    for (Names& key : table_.unique_keys) std::ranges::replace(key, present->name, column.name);
    std::ranges::replace(table_.primary_key, present->name, column.name);
    renamed_[column.name] = std::exchange(present->name, column.name);
  }

  // Drops only the keys that were created from the source's former keys.
  void DropKeys() {
    for (const Names& key : planned_before_.unique_keys) {
      if (HasKey(planned_after_, key) || !HasKey(table_, key)) continue;
      Names original_names = key;
      for (std::string& name : original_names)
        name = renamed_.contains(name) ? renamed_[name] : name;
      if (!table_.key_names || !table_.key_names->contains(original_names)) {
        AddError(fmt::format("the key on {} must be dropped", Join(key)));
        continue;
      }
      AddAlterClause("DROP CONSTRAINT " + dialect_.Quote(table_.key_names->at(original_names)));
      std::erase(table_.unique_keys, key);
      if (table_.primary_key == key) table_.primary_key.clear();
    }
  }

  void AddKeys() {
    for (const Names& key : planned_after_.unique_keys) {
      if (HasKey(planned_before_, key) || HasKey(table_, key)) continue;
      if (!table_.key_names) {
        AddError(fmt::format("a key on {} must be added", Join(key)));
        continue;
      }
      const bool primary = key == planned_after_.primary_key && table_.primary_key.empty();
      plan_.after_load.push_back(
          fmt::format("ALTER TABLE {} ADD {} ({}){}", dialect_.QuoteTable(mapping_.target),
                      primary ? "PRIMARY KEY" : "UNIQUE", dialect_.QuoteAll(key),
                      key == planned_after_.primary_key && after_.primary_key_deferrable
                          ? " DEFERRABLE INITIALLY DEFERRED"
                          : ""));
      table_.unique_keys.push_back(key);
    }
  }

  void HandleDroppedColumn(const std::string& name) {
    TargetColumn* column = FindColumn(table_, name);
    if (column == nullptr) return;
    if (!change_.keeps_columns) return DropColumn(name);
    if (!column->has_default) ModifyColumn(*column, column->type, /*not_null=*/false);
  }

  void DropColumn(const std::string& name) {
    const auto column = catalog_.info().FindColumn(table_.columns, name);
    const auto is_key_column = [&](const TargetColumn& later) { return IsKeyColumn(later); };
    if (!dialect_.features().drops_before_keys &&
        std::any_of(column, table_.columns.end(), is_key_column))
      AddError(fmt::format("column {} must be dropped, but it precedes a key column", name));
    AddAlterClause(dialect_.features().drop_column + " " + dialect_.Quote(column->name));
    table_.columns.erase(column);
  }

  // A target type derived from the source follows the source's change. A type that the user chose
  // changes only if the new source type fits it less well than the old one.
  void AlterExistingColumn(const Column& old, const Column& column) {
    TargetColumn& present = *FindColumn(table_, column.name);
    if (present.generated) return;
    const Type& old_type = FindColumn(planned_before_, old.name)->type;
    const Type& new_type = FindColumn(planned_after_, column.name)->type;
    const bool retypes = old.type.native != column.type.native &&
                         present.type.native != new_type.native &&
                         (present.type.native == old_type.native ||
                          GetTypeCompatibility(column.type, present.type) >
                              GetTypeCompatibility(old.type, present.type));
    const bool relaxes = column.nullable && !old.nullable;
    const bool cannot_widen = retypes && change_.widens &&
                              (!CastsExactly(old, column) || !CanChangeType(present, new_type));
    widening_failed_ = widening_failed_ || cannot_widen;
    ModifyColumn(present, retypes && !cannot_widen ? new_type : present.type,
                 present.not_null && !relaxes);
  }

  // Some engines lose digits when they cast a float to text, or format bytes differently. A value
  // that identifies rows must also get exactly the text that later changes will carry.
  [[nodiscard]] bool CastsExactly(const Column& old, const Column& column) const {
    using enum TypeKind;
    const TypeKind kind = old.type.kind;
    if (kind == column.type.kind || kind == kInteger || kind == kDecimal || kind == kText ||
        kind == kJson || kind == kUuid)
      return true;
    const bool identifies =
        after_.key.empty() || std::ranges::contains(after_.key, after_.GetColumnIndex(column.name));
    return !identifies && kind != kFloat && kind != kBytes;
  }

  [[nodiscard]] bool CanModifyColumn(const TargetColumn& column) const {
    const DialectFeatures& features = dialect_.features();
    return features.alters_columns && (features.alters_keyed_columns || !IsKeyColumn(column));
  }

  [[nodiscard]] bool CanChangeType(const TargetColumn& column, const Type& type) const {
    return CanModifyColumn(column) && dialect_.CanChangeType(column.type.native, type.native);
  }

  // Rebuilds a table of an embedded database by copying its rows into a new table, provided that
  // the table is exactly as tailrace created it.
  void RebuildTableIfSafe() {
    const auto casts = [&](const Column& old) {
      return after_.HasColumn(old.name) &&
             CastsExactly(old, after_.columns[after_.GetColumnIndex(old.name)]);
    };
    if (!catalog_.info().single_writer || !catalog_.info().transactional_ddl ||
        original_.has_dependent_objects || original_.has_triggers ||
        !original_.foreign_keys.empty() ||
        original_.columns.size() != planned_before_.columns.size() ||
        !create_before_.IsSatisfiedBy(original_, catalog_.info()) ||
        !std::ranges::all_of(before_.columns, casts))
      return;
    TableMapping mapping = mapping_;
    mapping.target.table = "_tailrace_widened";
    const Names columns = MapToVector(original_.columns, &TargetColumn::name);
    plan_ = {.statements = {PlanCreateTable(mapping, catalog_).create,
                            fmt::format("INSERT INTO {0} ({1}) SELECT {1} FROM {2}",
                                        dialect_.QuoteTable(mapping.target),
                                        dialect_.QuoteAll(columns), original_.own_rows)}};
    plan_.statements.append_range(
        dialect_.BuildRenameTable(mapping.target, mapping_.target, /*replaces=*/true));
    std::erase(plan_.statements, "");
    table_ = planned_after_;
  }

  void ModifyColumn(TargetColumn& column, const Type& type, bool not_null) {
    const bool retypes = type.native != column.type.native;
    const bool relaxes = not_null != column.not_null;
    if (!retypes && !relaxes) return;
    const DialectFeatures& features = dialect_.features();
    if (retypes ? !CanChangeType(column, type) : !CanModifyColumn(column)) {
      AddError(fmt::format("column {} must {}", column.name,
                           retypes ? "be of type " + type.native : "allow NULL"));
    }
    const bool discards =
        retypes && mapping_.load_mode == LoadMode::kReplace && features.converts_to_any_type;
    plan_.requires_empty_table = plan_.requires_empty_table || discards;
    column.type = type;
    column.not_null = not_null;
    const std::string name = dialect_.Quote(column.name);
    TargetColumn as_found = column;
    if (renamed_.contains(column.name)) as_found.name = renamed_[column.name];
    if (const std::string definition = catalog_.BuildColumnDefinition(original_.name, as_found);
        !definition.empty())
      return AddAlterClause(fmt::format("MODIFY {} {}", name, definition));
    std::string values = discards ? " USING NULL" : "";
    if (change_.widens && features.converts_to_any_type)
      values = fmt::format(" USING CAST({} AS {})", name, type.native);
    for (const std::string& clause :
         dialect_.BuildModifyColumn({name, type.native + values, not_null, retypes, relaxes}))
      AddAlterClause(clause);
  }

  void AddColumn(const Column& column) {
    const auto backfill =
        std::ranges::find(change_.backfill_values, column.name, &TextRowImage::value_type::first);
    const bool has_backfill = backfill != change_.backfill_values.end();
    if (!has_backfill && !change_.reloads)
      return AddError(fmt::format("column {} no longer exists in the target", column.name));
    if (const TargetColumn* present = FindColumn(table_, column.name)) {
      if (present->generated || change_.widens) return;
      if (has_backfill) plan_.backfill_values.push_back(*backfill);
      const std::string non_null_rows =
          fmt::format("{} WHERE {} IS NOT NULL", original_.own_rows, dialect_.Quote(present->name));
      if (FindOriginalColumn(column) == nullptr && catalog_.HasRows(non_null_rows))
        plan_.populated_columns.push_back(column.name);
      return;
    }
    TargetColumn added{.name = column.name, .type = FindColumn(planned_after_, column.name)->type};
    const std::string name = dialect_.Quote(column.name);
    std::string definition = name + " " + added.type.native;
    // The meaning of a money literal depends on the session's locale.
    const bool is_money = added.type.native == "money" || added.type.native == "money[]";
    const std::optional<std::string> constant =
        has_backfill && !is_money ? FormatDefaultLiteral(column, backfill->second) : std::nullopt;
    if (constant) {
      // The column is nullable, because unapplied changes may contain NULL.
      definition += " DEFAULT " + *constant;
    } else if (has_backfill && backfill->second) {
      plan_.backfill_values.push_back(*backfill);
    }
    AddAlterClause(dialect_.features().add_column + " " + definition);
    if (constant) AddAlterClause(fmt::format("ALTER COLUMN {} DROP DEFAULT", name));
    table_.columns.push_back(std::move(added));
  }

  [[nodiscard]] std::optional<std::string> FormatDefaultLiteral(
      const Column& column, const std::optional<std::string>& cell) const {
    if (!cell || !dialect_.features().instant_defaults ||
        after_.replication_options.stores_text_as_bytes())
      return std::nullopt;
    const std::string text = FormatCellAsText(column, Cell::FromBytes(*cell));
    if (!IsUtf8(text) || text.contains('\0')) return std::nullopt;
    return dialect_.QuoteLiteral(text);
  }

  void AddComputedColumn(const Column& column) {
    const TargetColumn* planned = FindColumn(planned_after_, column.name);
    if (planned == nullptr || HasComputedColumn(before_, column) ||
        FindColumn(table_, column.name) != nullptr)
      return;
    AddAlterClause(fmt::format("ADD COLUMN {} {} {}", dialect_.Quote(column.name),
                               planned->type.native, catalog_.BuildGeneratedClause(column)));
    table_.columns.push_back(*planned);
  }

  const TableMapping& mapping_;
  Catalog& catalog_;
  TargetTable& table_;
  const SchemaChange& change_ = *mapping_.schema_change;
  const TableSchema& before_ = *change_.before;
  const TableSchema& after_ = *mapping_.schema;
  const Dialect& dialect_ = catalog_.dialect();
  const TargetTable original_ = table_;
  // The table as tailrace would create it, before and after the change.
  const CreateTablePlan create_before_ = PlanCreateTableFor(mapping_, change_.before, catalog_);
  TargetTable planned_before_ = create_before_.table;
  TargetTable planned_after_ = PlanCreateTable(mapping_, catalog_).table;
  // Maps each new column name to the original name.
  std::map<std::string, std::string> renamed_;
  AlterTablePlan plan_;
  bool widening_failed_ = false;  // A column that should be widened cannot be.
};

}  // namespace

void WrapAlterErrors(const TableMapping& mapping, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kTransient || error.kind() == ErrorKind::kStopped ||
        error.kind() == ErrorKind::kFenced)
      throw;
    const TableName& source = mapping.schema->name;
    throw Error(ErrorKind::kTable,
                MakeAlterError(mapping.target, source, error.diagnostics()[0].message))
        .WithLocation({.table = source.ToString()});
  }
}

std::optional<TargetTable> DescribeBeforeAlter(const TableMapping& mapping, Catalog& catalog) {
  std::optional<TargetTable> table = catalog.Describe(mapping.target);
  if (table || !mapping.schema_change || mapping.schema_change->from == mapping.target)
    return table;
  return catalog.Describe(mapping.schema_change->from);
}

AlterTablePlan PlanAlterTable(const TableMapping& mapping, Catalog& catalog, TargetTable& table) {
  return mapping.schema_change ? AlterTablePlanner(mapping, catalog, table).Run()
                               : AlterTablePlan();
}

}  // namespace tailrace::sql
