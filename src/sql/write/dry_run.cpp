#include "sql/write/dry_run.h"

#include <fmt/format.h>

#include <array>

#include "common/strings.h"
#include "model/change/row_image.h"
#include "sql/write/table_writer.h"

namespace tailrace::sql {
namespace {

struct RecordingExecutor final : StatementExecutor {
  std::vector<std::string> lines;

  TextRows Query(const std::string& sql) override {
    Record(sql);
    // Simulates a load in which one of two rows matches.
    return sql.starts_with("SELECT count(*)") ? TextRows{{"1"}} : TextRows();
  }

  void Execute(std::span<const Statement> statements) override {
    for (const Statement& statement : statements) Record(statement.sql);
  }

  void BulkLoad(const BulkLoadRequest& load) override {
    Record(fmt::format("-- bulk load into {} ({}){}", load.table, Join(load.GetColumnNames()),
                       load.on_replaced ? ", replacing the rows with those keys" : ""));
  }

  void Record(const std::string& sql) {
    if (lines.empty() || lines.back() != sql) lines.push_back(sql);
  }
};

}  // namespace

std::vector<std::string> GenerateDryRunSql(const TableBinding& binding, const Session& session,
                                           const Context& context) {
  Arena arena;
  const auto make_row = [&](std::string_view value, std::string_view key) {
    std::vector<Cell> cells(binding.schema().columns.size(), Cell::FromBytes(value));
    for (const size_t column : binding.schema().key) cells[column] = Cell::FromBytes(key);
    return Row::Pack(cells, arena);
  };
  const Change insert{.operation = Operation::kInsert, .after = make_row("1", "1")};
  const Change update{
      .operation = Operation::kUpdate, .before = make_row("2", "2"), .after = make_row("3", "2")};
  const Change remove{.operation = Operation::kDelete, .before = make_row("4", "4")};

  // The sample values are never decoded, but a codec might inspect a key or test for an empty
  // value.
  TableBinding sample = binding;
  sample.mapping.schema = MakeTextSchema(binding.schema());
  for (LoadColumn& column : sample.load_columns) column.type.empty_is_null = false;
  RecordingExecutor recorder;
  StatementBatch statement_batch(recorder);
  TableWriter writer(std::move(sample),
                     {statement_batch, session.dialect(), session.capabilities()});
  const WriteOptions options{.version = 1};
  MetadataValueGenerator metadata_values(options);
  WriteStats stats;
  const TableWriteContext write_context{options, metadata_values, stats, context};
  if (MatchesRows(binding.mapping.load_mode) ||
      NeedsSingleWrite(binding.mapping, binding.plan.foreign_key_group)) {
    writer.set_writer().StageRows(std::array{&insert}, write_context);
    LoadModePlan plan = writer.set_writer().BeginApplyStaged(/*rows=*/2);
    statement_batch.Add({plan.deferred_statement});
    writer.set_writer().FinishApplyStaged(plan);
  } else if (!binding.mapping.streams_changes) {
    writer.set_writer().InsertDirectly(std::array{&insert}, write_context);
  }
  if (binding.mapping.streams_changes) {
    writer.Write(std::array{&insert, &update, &remove}, write_context);
    writer.WriteDeletes(write_context);
  }
  statement_batch.Flush();
  return recorder.lines;
}

}  // namespace tailrace::sql
