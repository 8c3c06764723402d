#include "model/plan/table_plan.h"

#include <array>

#include "common/strings.h"

namespace tailrace {

const char* GetName(ApplyStrategy strategy) {
  constexpr std::array kNames{"auto",         "staged",  "merge",  "insert-delete",
                              "insert-merge", "grouped", "ordered"};
  return kNames.at(static_cast<size_t>(strategy));
}

const char* GetName(SendMode mode) {
  constexpr std::array kNames{"auto", "bulk", "multi-row", "batch", "single"};
  return kNames.at(static_cast<size_t>(mode));
}

const char* GetName(ForeignKeyHandling handling) {
  constexpr std::array kNames{"none", "paused", "deferred", "parents-first", "source-order"};
  return kNames.at(static_cast<size_t>(handling));
}

const char* GetName(TriggerHandling handling) {
  constexpr std::array kNames{"none", "paused", "disabled", "fire"};
  return kNames.at(static_cast<size_t>(handling));
}

bool IsVersioned(ApplyStrategy strategy) {
  return strategy == ApplyStrategy::kInsertDelete || strategy == ApplyStrategy::kInsertMerge;
}

std::vector<TablePlan::ExplainLine> TablePlan::GetExplainLines() const {
  std::vector<ExplainLine> lines{{"rows identified by",
                                  identifier.value.empty() ? "all columns" : Join(identifier.value),
                                  identifier.reason}};
  const auto add_line = [&](const char* subject, const auto& decision) {
    lines.push_back({subject, GetName(decision.value), decision.reason});
  };
  if (strategy.value != ApplyStrategy::kAuto) add_line("strategy", strategy);
  add_line("send mode", send);
  const auto batch_rows = static_cast<int64_t>(batch_size.value);
  lines.push_back({"batch size", batch_rows == 0 ? "unlimited" : FormatWithCommas(batch_rows),
                   batch_size.reason});
  if (foreign_keys.value != ForeignKeyHandling::kNone) add_line("foreign keys", foreign_keys);
  if (triggers.value != TriggerHandling::kNone) add_line("triggers", triggers);
  return lines;
}

}  // namespace tailrace
