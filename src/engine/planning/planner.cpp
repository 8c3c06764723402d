#include "engine/planning/planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/strings.h"
#include "engine/connector_support/append_only_target.h"
#include "engine/planning/foreign_key_graph.h"

namespace tailrace {
namespace {

constexpr const char* kRequested = "as requested";
constexpr size_t kLargeObjectBatchSize = 100;

bool IsLargeObject(const Type& type) { return type.kind == TypeKind::kBytes && type.size == 0; }
bool IsXml(const Type& type) {
  return type.kind == TypeKind::kOther && Lowercase(type.native) == "xml";
}

// Returns whether `to` is as good as the column type that tailrace would create for `from`.
bool IsAdequateType(Type from, const Type& to) {
  if (from.modifier == kLenient) from.modifier.clear();
  const bool is_date_or_timestamptz =
      from.kind == TypeKind::kDate || from.kind == TypeKind::kTimestampTz;
  if (is_date_or_timestamptz && to.kind == TypeKind::kTimestamp) from.kind = to.kind;
  if (from.kind == TypeKind::kTime && to.modifier == kClock) return to.scale >= from.scale;
  if (from.kind == TypeKind::kInteger && to.kind == TypeKind::kDecimal)
    from = {.kind = to.kind,
            .size = static_cast<int>(std::to_string(uint64_t{1} << (from.size - 1)).size())};
  if (from.kind == TypeKind::kFloat) from.size = std::max(from.size, to.size);
  return (from.kind == TypeKind::kBool && to.kind == TypeKind::kInteger) ||
         GetTypeCompatibility(from, to) == TypeCompatibility::kAssignable;
}

class TablePlanner {
 public:
  TablePlanner(const PlannerInput& table, const Capabilities& target, TablePlan& plan)
      : mapping_(table.mapping),
        schema_(*table.mapping.schema),
        types_(table.types),
        traits_(table.traits),
        target_(target),
        plan_(plan) {}

  void Run() && {
    if (!mapping_.streams_changes && plan_.foreign_key_group.group != 0)
      plan_.foreign_keys = {ForeignKeyHandling::kSorted, "they remain enforced"};
    ChooseIdentifier();
    ChooseTriggerHandling();
    if (mapping_.streams_changes) ChooseStrategy();
    ChooseSendMode();
    ChooseBatchSize();
    MapTypes();
    AddWarnings();
  }

 private:
  void AddError(std::string message, std::string hint, ErrorCode code = ErrorCode::kFailed) {
    plan_.diagnostics.push_back(
        {.message = std::move(message), .hint = std::move(hint), .code = code});
  }

  void ChooseIdentifier() {
    std::string reason = "a unique key without nullable columns";
    if (schema_.key.empty()) {
      reason = schema_.primary_key.empty() ? "the table has no key"
                                           : "the key may be duplicated until commit";
    } else if (schema_.has_unenforced_key()) {
      reason = schema_.unenforced_key_reason;
    } else if (schema_.key == schema_.primary_key) {
      reason = "its primary key";
    }
    plan_.identifier = {schema_.GetColumnNames(schema_.key), reason};
  }

  void ChooseTriggerHandling() {
    if (!traits_.triggers) return;
    if (target_.pauses_triggers) {
      plan_.triggers = {TriggerHandling::kPaused, "they have already fired at the source"};
    } else if (traits_.may_disable_triggers) {
      plan_.triggers = {
          TriggerHandling::kDisabled,
          mapping_.streams_changes
              ? "this user may not disable them for the connection, but owns the table; other "
                "sessions never see them disabled"
              : "they have already fired at the source; other sessions never see them disabled"};
    } else if (target_.triggers_always_fire) {
      plan_.triggers = {TriggerHandling::kFire, "this target cannot disable them"};
    } else {
      plan_.triggers = {TriggerHandling::kFire, mapping_.streams_changes
                                                    ? "this user may not disable them"
                                                    : "only the table's owner may disable them"};
    }
  }

  void ChooseStrategy() {
    const ApplyStrategy requested = mapping_.strategy;
    if (requested == ApplyStrategy::kAuto) {
      plan_.strategy = SelectBestStrategy();
    } else {
      plan_.strategy = {requested, kRequested};
      CheckStrategy(requested);
    }
    const ApplyStrategy chosen = plan_.strategy.value;
    if (schema_.key.empty() && traits_.has_target_only_columns &&
        !target_.supports_single_row_dml) {
      AddError("without a key, an update would reset the columns that only the target has",
               "name a key with --key", ErrorCode::kNoRowIdentifier);
    }
    if (!target_.supports_row_by_row_dml && chosen == ApplyStrategy::kOrdered)
      RejectOrderedStrategy();
    const bool merges = chosen == ApplyStrategy::kMerge || chosen == ApplyStrategy::kGrouped ||
                        chosen == ApplyStrategy::kInsertMerge;
    if (merges && !schema_.key.empty() && (!target_.merge || traits_.rules)) {
      plan_.strategy.reason +=
          fmt::format("; with the equivalent of MERGE, {}",
                      target_.merge ? "which a table with rules does not support"
                                    : "which this target does not support");
    }
  }

  void RejectOrderedStrategy() {
    const std::string reason = "a warehouse takes seconds for each statement, and bills for them";
    if (mapping_.strategy == ApplyStrategy::kOrdered) {
      AddError("strategy ordered cannot work: " + reason, "use --strategy auto for this table",
               ErrorCode::kUnusableStrategy);
    } else {
      AddError(fmt::format("the table needs its changes applied one by one ({}), but {}",
                           plan_.strategy.reason, reason),
               "name a key with --key, or let tailrace create the table",
               ErrorCode::kNoRowIdentifier);
    }
    plan_.strategy.value = ApplyStrategy::kStaged;
  }

  [[nodiscard]] PlanDecision<ApplyStrategy> SelectBestStrategy() const {
    using enum ApplyStrategy;
    const bool referenced = plan_.foreign_key_group.referenced;
    if (plan_.triggers.value == TriggerHandling::kFire)
      return {kOrdered, "its triggers should see each change"};
    if (plan_.foreign_keys.value == ForeignKeyHandling::kSourceOrder)
      return {kOrdered, "its foreign keys need the source's order"};
    if (target_.orders_related_tables && !traits_.foreign_keys.empty())
      return {kOrdered,
              "the table has or is referenced by a foreign key, and this target applies changes to "
              "such tables one by one"};
    if (schema_.key.empty()) {
      if (traits_.has_target_only_columns)
        return {kOrdered,
                "without a key, only this strategy preserves target-only columns in an update"};
      return {kStaged, "the table has no key"};
    }
    if (schema_.replication_options.soft_deletes && traits_.caseless_key)
      return {kOrdered, "a new row may reuse the key of a soft-deleted row in a different case"};
    if (referenced) return {kMerge, "a foreign key would act on a delete and an insert"};
    if (!traits_.updatable_columns)
      return {kStaged, "the table has only key columns, so there is nothing to merge"};
    return {kMerge, "updates in place cost least"};
  }

  void CheckStrategy(ApplyStrategy requested) {
    const auto add_error = [&](const char* reason, const std::string& hint) {
      AddError(fmt::format("strategy {} cannot work: {}", GetName(requested), reason),
               hint + "use --strategy auto for this table", ErrorCode::kUnusableStrategy);
    };
    const bool keyless = schema_.key.empty();
    const bool reinserts = requested == ApplyStrategy::kStaged || IsVersioned(requested);
    if (requested == ApplyStrategy::kMerge && keyless)
      add_error("the table has no key", "name one with --key, or ");
    if (IsVersioned(requested) && !schema_.full_row_image_hint.empty()) {
      add_error("it needs full row images, and the change log omits an update's unchanged values",
                schema_.full_row_image_hint + "; or ");
    }
    if (plan_.foreign_key_group.referenced && requested != ApplyStrategy::kOrdered &&
        (reinserts || keyless || schema_.replication_options.soft_deletes)) {
      add_error(
          "it would delete rows and insert them again, and a foreign key on the target would act "
          "on the deletes",
          "");
    }
    if (keyless && traits_.has_target_only_columns && requested != ApplyStrategy::kOrdered) {
      add_error("without a key, an update would reset the columns that only the target has",
                "name one with --key, or ");
    }
  }

  // Returns why `mode` cannot be used, or an empty string.
  [[nodiscard]] std::string GetUnsupportedReason(SendMode mode) const {
    if (mode != SendMode::kBulk) {
      if (target_.loads_only_from_files)
        return "a warehouse takes seconds for each statement, so rows are uploaded as files";
      const size_t rows = mode == SendMode::kMultiRow ? 2 : 1;
      if (rows * GetMaxRowParameters() <= target_.max_parameters) return {};
      return fmt::format("a statement can have only {} parameters", target_.max_parameters);
    }
    if (!target_.bulk_loader) return "this target has no bulk loader";
    const auto format_unsupported = [](const std::string& feature) {
      return "the bulk loader does not support " + feature;
    };
    if (!target_.bulk_raw_text && schema_.replication_options.raw_text)
      return format_unsupported("raw text");
    if (!target_.bulk_identity && traits_.always_identity)
      return format_unsupported("a GENERATED ALWAYS column");
    for (size_t column = 0; column < types_.size(); ++column) {
      const std::string& name = schema_.columns[column].name;
      if (!target_.bulk_large_objects && IsLargeObject(types_[column]))
        return format_unsupported("the large objects of column " + name);
      if (!target_.bulk_xml && IsXml(types_[column]))
        return format_unsupported("the XML of column " + name);
    }
    return {};
  }

  void ChooseSendMode() {
    using enum SendMode;
    if (mapping_.send == kAuto) {
      plan_.send = {kBulk, "the target's fastest path"};
      for (const SendMode fallback : {kMultiRow, kBatch}) {
        const std::string reason = GetUnsupportedReason(plan_.send.value);
        if (!reason.empty()) plan_.send = {fallback, reason};
      }
    } else {
      plan_.send = {mapping_.send, kRequested};
    }
    plan_.load = plan_.send.value;
    if (plan_.strategy.value == ApplyStrategy::kOrdered && plan_.load < kBatch) {
      plan_.send = {
          kBatch,
          fmt::format("statements are pipelined; the initial load and runs of inserts use {}",
                      GetName(plan_.load))};
    }
    for (const SendMode mode : {plan_.load, plan_.send.value}) {
      const std::string reason = GetUnsupportedReason(mode);
      if (reason.empty()) continue;
      AddError(fmt::format("send mode {} cannot work: {}", GetName(mode), reason),
               "choose another mode with --send, or exclude columns", ErrorCode::kUnusableStrategy);
      break;
    }
  }

  void ChooseBatchSize() {
    const SendMode mode = plan_.send.value;
    PlanDecision<size_t>& size = plan_.batch_size;
    if (mode == SendMode::kSingle) {
      size = {1, "each statement is sent by itself"};
    } else if (mapping_.batch_size != 0) {
      size = {mapping_.batch_size, kRequested};
    } else if (mode == SendMode::kBulk) {
      size = {0, mapping_.streams_changes ? "the loader streams all of a cycle's rows"
                                          : "the loader streams the rows"};
    } else if (std::ranges::any_of(types_, IsLargeObject)) {
      size = {kLargeObjectBatchSize, "its rows may hold large objects"};
    } else {
      size = {kDefaultBatchSize, "the default"};
    }
    if (mode == SendMode::kMultiRow && size.value > target_.max_insert_rows) {
      size = {target_.max_insert_rows,
              "an INSERT can have only " +
                  FormatCount(static_cast<int64_t>(target_.max_insert_rows), "row")};
    }
    if (mode == SendMode::kMultiRow &&
        size.value > target_.max_parameters / GetMaxRowParameters()) {
      size = {std::max<size_t>(target_.max_parameters / GetMaxRowParameters(), 1),
              fmt::format("a statement can have only {} parameters", target_.max_parameters)};
    }
  }

  // Returns the maximum number of parameters per row: each column with its old key or flag, plus
  // the metadata columns.
  [[nodiscard]] size_t GetMaxRowParameters() const { return (2 * schema_.columns.size()) + 5; }

  void MapTypes() {
    std::vector<std::string> as_text;
    std::vector<std::string> never_empty;
    for (size_t index = 0; index < types_.size(); ++index) {
      const Column& column = schema_.columns[index];
      const Type& type = types_[index];
      const char* reason = "holds every value";
      if (type.kind == TypeKind::kText && column.type.kind != TypeKind::kText && type.size == 0) {
        reason = "kept as text, which holds every value";
        as_text.push_back(fmt::format("{} ({})", column.name, column.type.native));
      } else if (schema_.replication_options.stores_text_as_bytes() &&
                 column.type.kind == TypeKind::kText && type.kind == TypeKind::kBytes) {
        reason = "raw text, kept as its bytes";
      } else if (!IsAdequateType(column.type, type)) {
        reason = "each value is checked";
        plan_.warnings.push_back(
            fmt::format("column {} may not fit: a value of type {} that the target's {} cannot "
                        "store exactly is a row error",
                        column.name, column.type.native, type.native));
      }
      if (type.empty_is_null && CanBeEmpty(column.type)) never_empty.push_back(column.name);
      if (column.type.kind == TypeKind::kOther && column.type.native == "oid") {
        plan_.warnings.push_back(fmt::format(
            "column {} is an OID: its number is copied, but no large object that it names",
            column.name));
      }
      plan_.columns.push_back({column.name, column.type.native, type.native, reason});
    }
    if (schema_.replication_options.raw_text) {
      plan_.notes.emplace_back(
          schema_.replication_options.allows_invalid_utf8
              ? "raw text: its bytes are not converted"
              : "raw text: the source's text is UTF-8, which is not converted anyway");
    }
    if (!never_empty.empty()) {
      plan_.warnings.push_back(
          "the target has no empty string, so one becomes NULL, or is a row error where NULL is "
          "not allowed: " +
          Join(never_empty));
    }
    if (!as_text.empty()) plan_.notes.push_back("kept as text: " + Join(as_text));
  }

  void AddWarnings() {
    const auto warn_if = [&](bool condition, std::string warning) {
      if (condition) plan_.warnings.push_back(std::move(warning));
    };
    const std::string key = Join(plan_.identifier.value);
    const bool matches = mapping_.streams_changes || MatchesRows(mapping_.load_mode);
    if (!target_.enforces_keys && traits_.caseless_key) {
      AddError(fmt::format(
                   "key ({}) of {} has a collation that can compare distinct source keys as equal",
                   key, mapping_.target.ToString()),
               "remove the collation from those columns");
    }
    warn_if(
        matches && !key.empty() && !traits_.key_enforced && target_.enforces_keys,
        fmt::format("{} has no unique index on {}, so every {} scans it",
                    mapping_.target.ToString(), key, mapping_.streams_changes ? "cycle" : "batch"));
    warn_if(key.empty() && plan_.strategy.value == ApplyStrategy::kOrdered &&
                mapping_.strategy == ApplyStrategy::kAuto,
            "without a key, every single update scans its copy; name one with --key");
    warn_if(matches && traits_.key_conflates_values,
            "the target's key ignores differences that the source's does not, so one of two such "
            "rows is a row error");
    for (const CascadeRule& rule : schema_.cascades) {
      if (!mapping_.streams_changes || !schema_.CanApplyCascade(rule)) continue;
      if (!target_.supports_row_by_row_dml) {
        plan_.warnings.push_back(FormatCascadeWarning("a warehouse"));
        break;
      }
      const bool may_reload = std::ranges::any_of(rule.column_pairs, [](const auto& pair) {
        return pair.comparable_values != ComparableValues::kAll;
      });
      plan_.notes.push_back(fmt::format(
          "the actions of the foreign key to {} are not logged, and are replayed on the target{}",
          rule.parent.ToString(),
          may_reload ? "; the table is reloaded if that depends on the source's collation" : ""));
    }
    std::vector<std::string> nulled;
    for (const Column& column : schema_.columns) {
      if (column.zero_is_null) nulled.push_back(column.name);
    }
    if (!nulled.empty())
      plan_.notes.push_back("a zero date becomes NULL, as the target has no such date: " +
                            Join(nulled));
    warn_if(plan_.triggers.value == TriggerHandling::kFire,
            "its triggers on the target will fire, and may change its rows or repeat work that is "
            "copied");
    warn_if(
        schema_.replication_options.soft_deletes && traits_.other_unique_keys,
        "a soft-deleted row keeps its unique values, so a new row that reuses one is a row error");
  }

  const TableMapping& mapping_;
  const TableSchema& schema_;
  const std::vector<Type>& types_;
  const TableTraits& traits_;
  const Capabilities& target_;
  TablePlan& plan_;
};

}  // namespace

std::vector<TablePlan> PlanTables(std::span<const PlannerInput> tables,
                                  const Capabilities& target) {
  std::vector<TablePlan> plans = PlanForeignKeys(tables, target);
  for (auto&& [table, plan] : std::views::zip(tables, plans))
    TablePlanner(table, target, plan).Run();
  return plans;
}

}  // namespace tailrace
