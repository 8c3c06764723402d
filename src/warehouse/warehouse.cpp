#include "warehouse/warehouse.h"

#include <fmt/format.h>

#include "common/strings.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::warehouse {

Error MakeValidationError(const ApplyStatement& step) {
  return {
      ErrorKind::kTable,
      Diagnostic{.message = step.failure,
                 .location = {.table = step.table},
                 .hint = "repair the table's rows, or reload it with --recopy or --mode replace"}};
}

Warehouse::Warehouse(TargetInfo info, Limits limits, std::unique_ptr<Dialect> dialect,
                     Context context)
    : info_(std::move(info)),
      limits_(limits),
      dialect_(std::move(dialect)),
      context_(std::move(context)) {
  info_.case_sensitive_columns = false;
  info_.interval = std::chrono::seconds(60);
  info_.idle_checkpoint_interval = std::chrono::minutes(5);
  info_.has_send_modes = false;
  info_.single_writer = true;  // Two transactions that change the state would conflict.
  info_.transactional_ddl = false;
}

sql::TextRows FetchAllRows(const Cursor& next) {
  sql::TextRows rows;
  for (TextRow row; next(row);) {
    auto& texts = rows.emplace_back();
    for (std::optional<std::string>& cell : row) texts.push_back(std::move(cell).value_or(""));
  }
  return rows;
}

void Warehouse::EnsureSchema(const std::string& name) {
  if (!DescribeSchema(name).exists)
    ExecuteDdl("CREATE SCHEMA IF NOT EXISTS " + dialect().QuoteSchema(name));
}

void Warehouse::ExecuteStatement(const ApplyStatement& step) {
  try {
    if (step.failure.empty()) {
      Execute(step.sql);
    } else if (!Query(step.sql + " LIMIT 1").empty()) {
      throw MakeValidationError(step);
    }
  } catch (const Error& error) {
    throw error.WithLocation({.table = step.table});
  }
}

sql::TargetTable Warehouse::MakeTableDescription(const TableName& name,
                                                 std::string_view kind) const {
  // Not all grants, policies and tags are visible, and a replacement table would lose them.
  sql::TargetTable table{
      .name = name, .own_rows = dialect().QuoteTable(name), .has_dependent_objects = true};
  if (!kind.empty()) {
    table.diagnostics.push_back(
        {.message = fmt::format("the target's {} is not a plain table, but of the kind {}",
                                name.ToString(), kind),
         .hint = kNameConflictHint,
         .code = ErrorCode::kSchemaMismatch});
  }
  return table;
}

std::string Warehouse::FormatStagingColumns(const StagingTable& table) const {
  return Join(MapToVector(table.fields, [&](const columnar::Field& field) {
    return dialect().Quote(field.name) + " " + field.type.native;
  }));
}

}  // namespace tailrace::warehouse
