#include "engine/streaming/cascade_filter.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "engine/batch/cascade_segments.h"

namespace tailrace {
namespace {

using ColumnIndex = AsciiColumns::value_type;

// `cells` is scratch space with one element for each of the row's columns.
bool IsAsciiCell(Row row, size_t column, std::span<Cell> cells) {
  if (!row) return true;
  row.Unpack(cells);
  return !cells[column].has_bytes() ||
         std::ranges::all_of(cells[column].bytes(),
                             [](unsigned char byte) { return byte >= ' ' && byte <= '~'; });
}

class CascadeFilter {
 public:
  CascadeFilter(PipelineContext& pipeline, std::span<const TableMapping> mappings,
                const Batch& batch, AsciiColumns& ascii_columns)
      : pipeline_(pipeline), mappings_(mappings), batch_(batch), ascii_columns_(ascii_columns) {}

  void WriteBatch(ApplyTransaction& transaction) {
    std::erase_if(ascii_columns_, [&](ColumnIndex column) { return !WritesOnlyAscii(column); });
    SuspendUnreplayable();
    if (std::ranges::none_of(std::views::iota(size_t{0}, mappings_.size()),
                             std::bind_front(&CascadeFilter::IsSuspended, this)))
      return transaction.Write(batch_, WriteMode::kOptimistic);

    Batch filtered{.end = batch_.end, .complete = batch_.complete, .as_of = batch_.as_of};
    auto cascade = batch_.cascades.begin();
    for (size_t index = 0; index <= batch_.changes.size(); ++index) {
      for (; cascade != batch_.cascades.end() && cascade->position == index; ++cascade) {
        if (!IsSuspended(cascade->table))
          filtered.cascades.emplace_back(*cascade).position = filtered.changes.size();
      }
      if (index < batch_.changes.size() && !IsSuspended(batch_.changes[index].table))
        filtered.changes.push_back(batch_.changes[index]);
    }
    transaction.Write(filtered, WriteMode::kOptimistic);
  }

 private:
  void SuspendUnreplayable() {
    std::set<RuleIndex> first_rules;
    for (const CascadeEvent& cascade : batch_.cascades) {
      if (cascade.rule != CascadeEvent::kIncompleteChange) {
        first_rules.emplace(cascade.table, cascade.rule);
      } else if (!IsSuspended(cascade.table)) {
        SuspendTable(cascade.table, "a change whose minimal image omits a value");
      }
    }
    // To suspend the tables of one cascade may leave another incomplete, so repeat until none does.
    while (std::erase_if(first_rules, [&](const RuleIndex& first_rule) {
             const std::set<RuleIndex> rules = FindReachedRules(mappings_, {first_rule});
             const Column* stale = FindStaleGeneratedColumn(first_rule, rules);
             if (stale == nullptr && CanReplay(first_rule, rules)) return false;
             const std::string cause =
                 stale != nullptr
                     ? "a foreign key cascade that may have changed generated column " + stale->name
                     : "a foreign key cascade that the target cannot replay";
             for (const auto& [mapping_index, rule] : rules) SuspendTable(mapping_index, cause);
             return true;
           }) > 0) {
    }
  }

  // `rules` are `first_rule` and all that it triggers.
  bool CanReplay(RuleIndex first_rule, const std::set<RuleIndex>& rules) {
    CascadeReplayer* const replayer = pipeline_.connections.target.extensions().cascade_replayer;
    if (replayer == nullptr ||
        std::ranges::any_of(rules, [&](const RuleIndex& rule) { return IsSuspended(rule.first); }))
      return false;
    std::set<ColumnIndex> ascii_only;
    for (const auto& [mapping_index, rule_index] : rules) {
      const CascadeRule& rule = mappings_[mapping_index].schema->cascades[rule_index];
      for (const CascadeRule::ColumnPair& pair : rule.column_pairs) {
        const ComparableValues values =
            replayer->GetComparableValues(mappings_, mapping_index, pair);
        if (values == ComparableValues::kNone) return false;
        if (values == ComparableValues::kAll) continue;
        ascii_only.emplace(mapping_index,
                           mappings_[mapping_index].schema->GetColumnIndex(pair.column));
        // Below the first level, the parents' keys come from the target too.
        for (const size_t parent : std::views::keys(rules)) {
          const TableSchema& schema = *mappings_[parent].schema;
          if (schema.name == rule.parent && schema.HasColumn(pair.parent_column))
            ascii_only.emplace(parent, schema.GetColumnIndex(pair.parent_column));
        }
      }
    }
    return ascii_only.empty() || (HasOnlyAsciiKeys(first_rule) &&
                                  std::ranges::all_of(ascii_only, [&](ColumnIndex column) {
                                    return IsAsciiColumn(column);
                                  }));
  }

  // Whether the column holds only printable ASCII, both in the target and in the batch.
  bool IsAsciiColumn(ColumnIndex column) {
    if (ascii_columns_.contains(column)) return true;
    const auto [mapping_index, index] = column;
    if (!WritesOnlyAscii(column) ||
        pipeline_.connections.target.extensions().cascade_replayer->HasNonAsciiValues(
            mappings_, mapping_index, mappings_[mapping_index].schema->columns[index].name))
      return false;
    ascii_columns_.insert(column);
    return true;
  }

  // Also suspends the tables that the target's foreign keys link to it.
  void SuspendTable(size_t table, std::string_view cause) {
    const auto get_group = [&](const TableState& state) {
      return pipeline_.run_state.GetPlan(*state.schema).foreign_key_group.group;
    };
    const TableState& reached = pipeline_.state.tables[table];
    for (TableState& state : pipeline_.state.tables) {
      const bool is_linked = get_group(reached) != 0 && get_group(state) == get_group(reached);
      if ((&state != &reached && !is_linked) || !state.suspension_reason.empty()) continue;
      state.suspension_reason = FormatReloadReason(cause);
      pipeline_.UpdateTableStatus(
          state, [&](TableStatus& status) { status.suspension_reason = state.suspension_reason; });
    }
  }

  [[nodiscard]] bool IsSuspended(size_t table) const {
    return !pipeline_.state.tables[table].suspension_reason.empty();
  }

  bool WritesOnlyAscii(ColumnIndex column) {
    std::vector<Cell> cells(mappings_[column.first].schema->columns.size());
    return std::ranges::all_of(batch_.changes, [&](const Change& change) {
      return change.table != column.first || IsAsciiCell(change.after, column.second, cells);
    });
  }

  // Whether the parents' keys in the batch's cascades of `rule` are ASCII where a collation
  // applies.
  bool HasOnlyAsciiKeys(RuleIndex rule) {
    const TableSchema& schema = *mappings_[rule.first].schema;
    std::vector<Cell> cells(schema.columns.size());
    return std::ranges::all_of(schema.cascades[rule.second].column_pairs, [&](const auto& pair) {
      const size_t column = schema.GetColumnIndex(pair.column);
      return pair.comparable_values == ComparableValues::kAll ||
             std::ranges::all_of(batch_.cascades, [&](const CascadeEvent& cascade) {
               return RuleIndex(cascade.table, cascade.rule) != rule ||
                      (IsAsciiCell(cascade.before, column, cells) &&
                       IsAsciiCell(cascade.after, column, cells));
             });
    });
  }

  // Returns a generated column whose input the batch's cascades of `first_rule` may update, or
  // null. The log does not contain the rows that they update, so there is nothing to evaluate.
  const Column* FindStaleGeneratedColumn(RuleIndex first_rule, const std::set<RuleIndex>& rules) {
    const bool has_key_update =
        std::ranges::any_of(batch_.cascades, [&](const CascadeEvent& cascade) {
          return RuleIndex(cascade.table, cascade.rule) == first_rule && cascade.after;
        });
    for (const RuleIndex& index : rules) {
      const TableSchema& schema = *mappings_[index.first].schema;
      const CascadeRule& rule = schema.cascades[index.second];
      if (index == first_rule && !has_key_update && rule.on_delete != CascadeRule::Action::kSetNull)
        continue;
      if (const Column* column = FindColumnUpdatedByRule(schema, rule)) return column;
    }
    return nullptr;
  }

  PipelineContext& pipeline_;
  std::span<const TableMapping> mappings_;
  const Batch& batch_;
  AsciiColumns& ascii_columns_;
};

}  // namespace

void WriteReplayableChanges(PipelineContext& pipeline, std::span<const TableMapping> mappings,
                            const Batch& batch, AsciiColumns& ascii_columns,
                            ApplyTransaction& transaction) {
  CascadeFilter(pipeline, mappings, batch, ascii_columns).WriteBatch(transaction);
}

}  // namespace tailrace
