#include "sql/ddl/risk_checks.h"

#include <fmt/format.h>

#include <utility>

namespace tailrace::sql {

void AddTriggerRisk(TargetTable& table, std::string hint) {
  table.risks[Risk::kTargetTriggers] = {
      .message =
          fmt::format("triggers on the target table {} would fire, and could alter the copied "
                      "rows or repeat work that the source has done",
                      table.name.ToString()),
      .hint = std::move(hint)};
}

Diagnostics CheckRisks(const TableBinding& binding, bool is_registered, const Context& context) {
  const LoadMode mode = binding.mapping.load_mode;
  // True if rewriting a batch after an ineffective rollback could go undetected.
  const bool needs_rollback =
      binding.mapping.streams_changes ||
      (!MatchesRows(mode) && !ClearsRows(mode) && !binding.traits.key_enforced);
  Diagnostics diagnostics;
  for (const auto& [risk, diagnostic] : binding.target.risks) {
    if (context.Allows(risk)) continue;
    if (risk == Risk::kNonTransactionalTarget && !needs_rollback) continue;
    // A running pipeline is stopped only by triggers that are known to exist.
    if (risk == Risk::kTargetTriggers && binding.target.hides_triggers && is_registered) continue;
    diagnostics.emplace_back(diagnostic).hint +=
        "; or accept the risk with " + FormatAllowOption(risk);
    diagnostics.back().code = ErrorCode::kRiskNotAllowed;
  }
  return diagnostics;
}

}  // namespace tailrace::sql
