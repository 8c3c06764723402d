#include "connectors/mysql/source/evaluator.h"

#include <fmt/format.h>

#include "common/strings.h"
#include "connectors/mysql/codecs.h"
#include "connectors/mysql/types.h"

namespace tailrace::mysql {
namespace {

// Returns one result set per row. `_tailrace_absent` has a 1 for each absent input.
constexpr const char* kEvaluationBlock = R"(
  BEGIN NOT ATOMIC
    FOR _tailrace_row IN (WITH logged ({names}) AS (VALUES {rows}) SELECT * FROM logged) DO BEGIN
      {declarations}
      DECLARE _tailrace_result {type};
      DECLARE _tailrace_found BOOL DEFAULT TRUE;
      DECLARE CONTINUE HANDLER FOR NOT FOUND SET _tailrace_found = FALSE;
      {lookups}
      IF _tailrace_found THEN {statement}; END IF;
      SELECT _tailrace_row._tailrace_index, _tailrace_found, _tailrace_result IS NULL, {result};
    END; END FOR;
  END
)";

// Declares the variable `name`, with the value of the row's cell at `index`.
std::string DeclareCellVariable(const std::string& name, const Type& type, size_t index) {
  const ParsedColumnType native(type.native);
  std::string value = fmt::format("_tailrace_row._tailrace_{}", index);
  if (native.name == "bit" || native.name == "year") {
    value = fmt::format("CAST({} AS UNSIGNED)", value);
  } else if (native.charset.empty() ? type.kind != TypeKind::kBytes
                                    : native.HasLabels() && native.charset != "binary") {
    value = fmt::format("CONVERT({} USING utf8mb4)", value);
  }
  return fmt::format("DECLARE {} {} DEFAULT {};", name, type.native, value);
}

std::string FormatCellRows(std::span<const Cell> cells, size_t row_count, size_t input_count) {
  const size_t width = cells.size() / row_count;
  std::string rows;
  for (size_t row = 0; row < row_count; ++row) {
    const std::span<const Cell> row_cells = cells.subspan(row * width, width);
    rows += fmt::format("{}({}, '", row > 0 ? ", " : "", row);
    for (const Cell cell : row_cells.first(input_count)) rows += cell.absent() ? '1' : '0';
    rows += '\'';
    for (const Cell cell : row_cells) {
      if (cell.has_bytes()) {
        AppendEscaped(rows += ", _binary'", cell.bytes());
        rows += '\'';
      } else {
        rows += ", NULL";
      }
    }
    rows += ')';
  }
  return rows;
}

std::string BuildEvaluationBlock(const TableSchema& table, const Column& output,
                                 std::span<const Cell> cells, size_t row_count) {
  const std::vector<Column>& inputs = output.source_expression->inputs;
  std::vector<std::string> names{"_tailrace_index", "_tailrace_absent"};
  std::string declarations;
  const auto add_variable = [&](const std::string& name, const Type& type) {
    const size_t index = names.size() - 2;
    names.push_back(fmt::format("_tailrace_{}", index));
    declarations += DeclareCellVariable(name, type, index);
  };
  for (const Column& input : inputs) add_variable(Quote(input.name), input.type);
  std::vector<std::string> key_matches;
  for (const size_t index : table.key) {
    const std::string name = fmt::format("_tailrace_key_{}", index);
    add_variable(name, table.columns[index].type);
    key_matches.push_back(
        fmt::format("_tailrace_table.{} = {}", Quote(table.columns[index].name), name));
  }
  std::string lookups;
  for (size_t index = 0; index < inputs.size() && !table.key.empty(); ++index) {
    lookups += fmt::format(
        "IF SUBSTRING(_tailrace_row._tailrace_absent, {0}, 1) = '1' THEN SELECT "
        "_tailrace_table.{1} INTO {1} FROM {2} AS _tailrace_table WHERE {3} LIMIT 1; END IF;",
        index + 1, Quote(inputs[index].name), Quote(table.name), Join(key_matches, " AND "));
  }
  return fmt::format(kEvaluationBlock, fmt::arg("names", Join(names)),
                     fmt::arg("rows", FormatCellRows(cells, row_count, inputs.size())),
                     fmt::arg("declarations", declarations), fmt::arg("type", output.type.native),
                     fmt::arg("lookups", lookups),
                     fmt::arg("statement", output.source_expression->sql),
                     fmt::arg("result", FormatSelectItem(output, "_tailrace_result")));
}

class MariadbEvaluator final : public ExpressionEvaluator {
 public:
  explicit MariadbEvaluator(const Connection& source) : source_(source) {}

  std::vector<Cell> Evaluate(const TableSchema& table, const Column& output,
                             std::span<const Cell> cells, size_t row_count, Arena& arena) override {
    if (!connection_) connection_ = source_.Clone();
    std::vector<Cell> values(row_count, Cell::Absent());
    const std::string block = BuildEvaluationBlock(table, output, cells, row_count);
    try {
      connection_->Send(block, "evaluate an expression of " + table.name.ToString());
      while (const std::optional<StatementResult> result = connection_->NextResult()) {
        for (const std::vector<std::string>& row : result->rows) {
          if (row[1] != "1") continue;
          const bool is_null = row[2] == "1" || (output.zero_is_null && IsZeroDate(row[3]));
          values.at(ToNumber<size_t>(row[0]).value_or(row_count)) =
              is_null ? Cell() : Cell::FromBytes(arena.Copy(row[3]));
        }
      }
    } catch (const ServerError& error) {
      if (error.kind() == ErrorKind::kTransient) throw;
      connection_.reset();
      // The server's message may quote the value of an excluded column.
      throw Error(ErrorKind::kTable,
                  {.message = fmt::format(
                       "evaluating the column's generation expression failed with error {}",
                       error.code())});
    }
    return values;
  }

 private:
  const Connection& source_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace

std::string BuildEvaluationStatement(const Attribute& column,
                                     std::span<const Attribute* const> intermediates) {
  std::string statement = "BEGIN ";
  for (const Attribute* intermediate : intermediates) {
    statement += fmt::format("DECLARE {} {} DEFAULT ({}); ", Quote(intermediate->name),
                             intermediate->type.native, intermediate->expression);
  }
  return statement + fmt::format("SET _tailrace_result = ({}); END", column.expression);
}

std::unique_ptr<ExpressionEvaluator> CreateEvaluator(const Connection& source) {
  return std::make_unique<MariadbEvaluator>(source);
}

}  // namespace tailrace::mysql
