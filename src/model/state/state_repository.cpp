#include "model/state/state_repository.h"

#include <fmt/format.h>

#include <map>
#include <ranges>

namespace tailrace {
namespace {

void AddTableChanges(std::span<const TableState> before, std::span<const TableState> after,
                     StateUpdate& update) {
  std::map<std::string_view, const TableState*> unmatched;
  for (const TableState& table : before) unmatched[table.schema->id] = &table;
  // An abandoned load may have just been committed, possibly by a process that has since exited.
  const auto expect_if_loading = [&](const TableState& table) {
    if (table.needs_load() && !table.queue.empty()) update.expected.push_back(&table);
  };
  for (const TableState& table : after) {
    const auto node = unmatched.extract(table.schema->id);
    const TableState* old = node ? node.mapped() : nullptr;
    if (old != nullptr && (*old == table || ToJson(*old) == ToJson(table))) continue;
    (old != nullptr ? update.changed : update.added).push_back(&table);
    if (old == nullptr || old->target != table.target) update.new_targets.push_back(table.target);
    if (old != nullptr && table.phase == TablePhase::kLoading) expect_if_loading(*old);
  }
  for (const TableState* table : std::views::values(unmatched)) {
    update.removed.push_back(table);
    expect_if_loading(*table);
  }
}

}  // namespace

void StateUpdate::CheckOwners(
    const std::function<std::string(const TableName&)>& find_owner) const {
  for (const TableName& target : new_targets) {
    if (const std::string owner = find_owner(target); !owner.empty())
      ThrowIfAnyError({DescribeOwnershipConflict(target, owner)});
  }
}

void StateUpdate::CheckExpected(
    const std::function<std::string(const TableState&)>& get_stored) const {
  for (const TableState* table : expected) {
    const std::string stored = get_stored(*table);
    const std::string json = ToJson(*table);
    // Reserializes unequal text, because an earlier release may have stored different JSON.
    if (stored == json || (!stored.empty() && ToJson(ParseTableState(stored)) == json)) continue;
    throw Error(
        ErrorKind::kTransient,
        {.message =
             "another connection has been loading the table, and has changed its stored state",
         .location = {.table = table->schema->name.ToString()}});
  }
}

void StateRepository::Commit(const PipelineState& state) {
  StateUpdate update{.pipeline = &state,
                     .is_new_pipeline = !saved_,
                     .has_new_definition = !saved_ || saved_->definition != state.definition};
  if (!saved_) {
    AddTableChanges({}, state.tables, update);
  } else if (saved_->tables != state.tables) {
    AddTableChanges(saved_->tables, state.tables, update);
  }
  if (IsCopyRecord(state.name)) update.new_targets.clear();
  backend_.CommitUpdate(update);
  saved_ = state;
}

void StateRepository::CommitTables(std::span<const TableState> before,
                                   std::span<const TableState> after) {
  StateUpdate update{.load_tables = after};
  for (const auto& [old, table] : std::views::zip(before, after)) {
    if (old == table) continue;
    update.expected.push_back(&old);
    update.changed.push_back(&table);
  }
  backend_.CommitUpdate(update);
}

void StateRepository::Delete() {
  backend_.DeleteState();
  saved_.reset();
}

Diagnostic DescribeOwnershipConflict(const TableName& target, const std::string& owner) {
  return {.message =
              fmt::format("the target table {} belongs to pipeline '{}'", target.ToString(), owner),
          .hint = "choose another table with --table FROM=TO, or drop that pipeline",
          .code = ErrorCode::kTableOwned};
}

}  // namespace tailrace
