#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "app/json_output.h"
#include "cli/reports.h"
#include "cli/text_table.h"
#include "common/strings.h"

namespace tailrace::cli {
namespace {

constexpr std::array kKinds{DiffKind::kMissing, DiffKind::kExtra, DiffKind::kChanged};

const char* ToString(DiffKind kind) {
  constexpr std::array kNames{"missing", "extra", "changed"};
  return kNames.at(static_cast<size_t>(kind));
}

const char* GetResultName(const TableDiff& table) {
  if (table.is_equal()) return "equal";
  return table.repaired ? "repaired" : "different";
}

Json AsJson(const TableDiff& table) {
  Json json{{"source", table.source},
            {"target", table.target},
            {"result", GetResultName(table)},
            {"source_rows", table.source_rows},
            {"target_rows", table.target_rows}};
  for (const DiffKind kind : kKinds) json[ToString(kind)] = table.count(kind);
  json["columns"] = table.columns;
  json["differences"] = Json::array();
  for (const RowDiff& row : table.row_diffs) {
    json["differences"].push_back(
        {{"kind", ToString(row.kind)}, {"key", row.key}, {"columns", row.columns}});
  }
  json["lacks"] = table.missing_objects;
  json["notes"] = table.notes;
  json["seconds"] = table.seconds;
  return json;
}

std::string FormatDifferences(const TableDiff& table) {
  std::vector<std::string> lines;
  if (!table.missing_objects.empty())
    lines.push_back("the target is missing " + Join(table.missing_objects));
  for (const DiffKind kind : kKinds) {
    int64_t unlisted_count = table.count(kind);
    for (const RowDiff& row : table.row_diffs) {
      if (row.kind != kind) continue;
      --unlisted_count;
      lines.push_back(fmt::format("{} {}{}{}", ToString(kind), row.key,
                                  row.columns.empty() ? "" : ": ", Join(row.columns)));
    }
    if (unlisted_count > 0 && unlisted_count < table.count(kind))
      lines.push_back(fmt::format("and {} more {}; increase --show to list more",
                                  FormatWithCommas(unlisted_count), ToString(kind)));
  }
  for (const auto& [column, rows] : table.columns)
    lines.push_back(fmt::format("column {} differs in {}", column, FormatCount(rows, "row")));
  lines.append_range(table.notes);
  if (lines.empty()) return {};
  std::string text = FormatLine(table.source + " -> " + table.target);
  for (const std::string& line : lines) text += "  " + FormatLine(line);
  return text;
}

}  // namespace

std::string FormatVerifyReport(std::span<const TableDiff> tables, double seconds, Format format) {
  const auto count = [&](std::string_view result) {
    return std::ranges::count(tables, result, GetResultName);
  };
  if (format == Format::kJson) {
    Json json{{"equal", count("different") == 0}, {"tables", Json::array()}, {"seconds", seconds}};
    for (const TableDiff& table : tables) json["tables"].push_back(AsJson(table));
    return app::FormatJsonDocument(json);
  }
  std::string details;
  TextTable rows{
      {"table", "source rows", "target rows", "missing", "extra", "changed", "time", "result"}};
  for (const TableDiff& table : tables) {
    details += FormatDifferences(table);
    std::vector<std::string>& row = rows.emplace_back(std::vector{
        table.source, FormatWithCommas(table.source_rows), FormatWithCommas(table.target_rows)});
    for (const DiffKind kind : kKinds) row.push_back(FormatWithCommas(table.count(kind)));
    row.insert(row.end(), {FormatSeconds(table.seconds), GetResultName(table)});
  }
  std::vector<std::string> parts;
  for (const char* result : {"equal", "repaired", "different"}) {
    if (count(result) > 0)
      parts.push_back(fmt::format("{} {}", FormatWithCommas(count(result)), result));
  }
  return details + (details.empty() ? "" : "\n") + FormatTextTable(rows, "lrrrrrrl") +
         fmt::format("verified {} in {}: {}\n", FormatCount(std::ssize(tables), "table"),
                     FormatSeconds(seconds), Join(parts));
}

}  // namespace tailrace::cli
