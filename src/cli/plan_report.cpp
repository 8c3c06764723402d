#include <fmt/format.h>

#include "app/json_output.h"
#include "app/redaction.h"
#include "cli/console.h"
#include "cli/reports.h"
#include "cli/text_table.h"
#include "common/strings.h"

namespace tailrace::cli {
namespace {

template <typename T>
Json AsJson(const PlanDecision<T>& decision) {
  return {{"value", GetName(decision.value)}, {"reason", app::ToNullableJson(decision.reason)}};
}

Json AsJson(const TableName& name, const TableActionPlan& action_plan, bool verbose) {
  Json json{{"source", name.ToString()},
            {"target", action_plan.target.ToString()},
            {"action", action_plan.action}};
  if (action_plan.plan) {
    const TablePlan& plan = *action_plan.plan;
    json["key"] = {{"value", plan.identifier.value}, {"reason", plan.identifier.reason}};
    if (plan.strategy.value != ApplyStrategy::kAuto) json["strategy"] = AsJson(plan.strategy);
    json["send"] = AsJson(plan.send);
    json["batch_size"] = {
        {"value", plan.batch_size.value == 0 ? Json() : Json(plan.batch_size.value)},
        {"reason", plan.batch_size.reason}};
    json["foreign_keys"] = AsJson(plan.foreign_keys);
    json["triggers"] = AsJson(plan.triggers);
    json["columns"] = Json::array();
    for (const ColumnPlan& column : plan.columns) {
      json["columns"].push_back({{"name", column.name},
                                 {"source_type", app::ToNullableJson(column.source_type)},
                                 {"target_type", column.target_type},
                                 {"reason", column.reason}});
    }
    json["notes"] = plan.notes;
    json["warnings"] = plan.warnings;
  }
  json["source_sql"] = action_plan.source_sql;
  if (verbose) json["target_sql"] = action_plan.target_sql;
  return json;
}

std::string PrefixLines(std::string_view prefix, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text.append(prefix).append(FormatLine(line));
  return text;
}

std::string ToText(const TableName& name, const TableActionPlan& action_plan, bool verbose) {
  std::string text = FormatLine(fmt::format("{} -> {}: {}", name.ToString(),
                                            action_plan.target.ToString(), action_plan.action));
  if (action_plan.plan) {
    const TablePlan& plan = *action_plan.plan;
    TextTable decisions;
    for (const TablePlan::ExplainLine& line : plan.GetExplainLines())
      decisions.push_back({line.subject, line.choice, line.reason});
    TextTable columns;
    for (const ColumnPlan& column : plan.columns) {
      if (!verbose && column.source_type == column.target_type) continue;
      columns.push_back({"column " + column.name,
                         column.source_type.empty()
                             ? column.target_type
                             : column.source_type + " -> " + column.target_type,
                         column.reason});
    }
    text += FormatTextTable(decisions, "lll", "  ") + FormatTextTable(columns, "lll", "  ") +
            PrefixLines("  ", plan.notes) + PrefixLines("  warning: ", plan.warnings);
  }
  text += PrefixLines("  to be run on the source: ", action_plan.source_sql);
  if (verbose && !action_plan.target_sql.empty())
    text += "  SQL on the target:\n" + PrefixLines("    ", action_plan.target_sql);
  return text + "\n";
}

}  // namespace

std::string FormatPlanReport(const PipelinePlan& plan, bool verbose, Format format) {
  Diagnostics suspension_errors;
  for (const auto& [id, table] : plan.suspended)
    Append(suspension_errors, Error(ErrorKind::kTable, table.diagnostics).diagnostics());
  if (format == Format::kJson) {
    Json tables = Json::array();
    for (const auto& [name, action_plan] : plan.plans)
      tables.push_back(AsJson(name, action_plan, verbose));
    return app::FormatJsonDocument({{"tables", tables},
                                    {"notes", plan.notes},
                                    {"warnings", plan.warnings},
                                    {"set_aside", app::ToJson(suspension_errors)},
                                    {"errors", app::ToJson(plan.diagnostics)}});
  }
  std::string text;
  for (const auto& [name, action_plan] : plan.plans) text += ToText(name, action_plan, verbose);
  text += PrefixLines("", plan.notes) + PrefixLines("warning: ", plan.warnings);
  for (const Diagnostic& problem : suspension_errors)
    text += PrefixLines("would be suspended: ", {problem.ToString()});
  for (const Diagnostic& problem : plan.diagnostics)
    text +=
        PrefixLines("error: ", {app::Redact(problem.ToString())}) + FormatCodeLine(problem.code);
  return text + fmt::format("dry run of {}: {}; nothing was changed\n",
                            FormatCount(std::ssize(plan.plans), "table"),
                            plan.diagnostics.empty()
                                ? "ready"
                                : FormatCount(std::ssize(plan.diagnostics), "problem"));
}

}  // namespace tailrace::cli
