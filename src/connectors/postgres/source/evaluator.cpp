#include "connectors/postgres/source/evaluator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>
#include <ranges>
#include <set>

#include "common/bytes.h"
#include "connectors/postgres/codecs.h"
#include "connectors/postgres/replication/gap_detection.h"
#include "connectors/postgres/source/catalog.h"

namespace tailrace::postgres {
namespace {

// $1 has one string per row, with a 1 for each absent input. Each further parameter has the values
// of one column. OFFSET 0 keeps the planner from repeating a cast for each use of its input.
constexpr const char* kEvaluationQuery = R"(
  SELECT _tailrace_found, CASE WHEN _tailrace_found THEN ({expression})::{type} END
  FROM (SELECT {items} FROM unnest({arrays}) WITH ORDINALITY AS logged ({names}, ordinal)
        {lookup} OFFSET 0) AS inputs
  ORDER BY _tailrace_ordinal
)";

constexpr const char* kCurrentRowLookup = R"(
  LEFT JOIN LATERAL (SELECT {columns} FROM {table} AS t
    WHERE logged.absent LIKE '%1%' AND t.tableoid IN ({relations}) AND {key_match} LIMIT 1)
    AS stored ON true
)";

// Returns a text[] parameter in the binary format. `get_element(index)` returns nullopt for NULL.
BoundParameter EncodeTextArray(size_t element_count, const auto& get_element) {
  constexpr int32_t kTextOid = 25;
  std::string bytes;
  // The dimension count, a flag for NULLs, the element type, the length and the lower bound.
  for (const int32_t field : {1, 1, kTextOid, static_cast<int32_t>(element_count), 1})
    AppendBigEndian(bytes, field);
  for (size_t index = 0; index < element_count; ++index) {
    const std::optional<std::string> element = get_element(index);
    AppendBigEndian(bytes, element ? static_cast<int32_t>(element->size()) : Cell::kNull);
    if (element) bytes += *element;
  }
  return {.bytes = std::move(bytes), .binary = true};
}

// `absent_inputs` has the indexes of the inputs that are absent from some row.
std::string BuildEvaluationQuery(const TableSchema& table, const Column& output,
                                 size_t parameter_count, const std::set<size_t>& absent_inputs) {
  const std::vector<Column>& inputs = output.source_expression->inputs;
  std::vector<std::string> arrays{"$1::text[]"};
  std::vector<std::string> names{"absent"};
  for (size_t index = 0; index + 1 < parameter_count; ++index) {
    arrays.push_back(fmt::format("${}::text[]", index + 2));
    names.push_back(fmt::format("c{}", index));
  }
  std::vector<std::string> items{
      "logged.ordinal AS _tailrace_ordinal",
      absent_inputs.empty()
          ? "true AS _tailrace_found"
          : "(logged.absent NOT LIKE '%1%' OR stored.found IS NOT NULL) AS _tailrace_found"};
  std::vector<std::string> stored_columns{"true AS found"};
  for (const auto [index, input] : std::views::enumerate(inputs)) {
    std::string value = fmt::format("logged.c{}::{}", index, input.type.native);
    if (absent_inputs.contains(index)) {
      stored_columns.push_back(fmt::format("t.{} AS c{}", Quote(input.name), index));
      value = fmt::format("CASE substr(logged.absent, {}, 1) WHEN '1' THEN stored.c{} ELSE {} END",
                          index + 1, index, value);
    }
    items.push_back(fmt::format("{} AS {}", value, Quote(input.name)));
  }
  std::string lookup;
  if (!absent_inputs.empty()) {
    std::vector<std::string> key_matches;
    for (size_t part = 0; part < table.key.size(); ++part) {
      const Column& column = table.columns[table.key[part]];
      key_matches.push_back(fmt::format("t.{} = logged.c{}::{}", Quote(column.name),
                                        inputs.size() + part, column.type.native));
    }
    lookup = fmt::format(
        kCurrentRowLookup, fmt::arg("columns", Join(stored_columns)),
        fmt::arg("table", Quote(table.name)),
        fmt::arg("relations", fmt::to_string(fmt::join(ListFingerprintedRelations(table), ", "))),
        fmt::arg("key_match", Join(key_matches, " AND ")));
  }
  return fmt::format(kEvaluationQuery, fmt::arg("expression", output.source_expression->sql),
                     fmt::arg("type", output.type.native), fmt::arg("items", Join(items)),
                     fmt::arg("arrays", Join(arrays)), fmt::arg("names", Join(names)),
                     fmt::arg("lookup", lookup));
}

class PostgresEvaluator final : public ExpressionEvaluator {
 public:
  PostgresEvaluator(const Connection& source, const RecentTransactions& transactions)
      : source_(source), transactions_(transactions) {}

  std::vector<Cell> Evaluate(const TableSchema& table, const Column& output,
                             std::span<const Cell> cells, size_t row_count, Arena& arena) override {
    std::vector<Column> columns = output.source_expression->inputs;
    const size_t input_count = columns.size();
    for (const size_t index : table.key) columns.push_back(table.columns[index]);

    std::set<size_t> absent_inputs;
    PreparedExecution execution;
    execution.parameters.push_back(EncodeTextArray(row_count, [&](size_t row) {
      std::string flags(input_count, '0');
      for (size_t index = 0; index < input_count; ++index) {
        if (!cells[(row * columns.size()) + index].absent()) continue;
        flags[index] = '1';
        absent_inputs.insert(index);
      }
      return flags;
    }));
    const size_t sent_count = absent_inputs.empty() ? input_count : columns.size();
    for (size_t index = 0; index < sent_count; ++index) {
      execution.parameters.push_back(EncodeTextArray(row_count, [&](size_t row) {
        const Cell cell = cells[(row * columns.size()) + index];
        return cell.has_bytes()
                   ? std::optional(FormatCellAsInput(columns[index].type, cell.bytes()))
                   : std::nullopt;
      }));
    }
    const std::string sql =
        BuildEvaluationQuery(table, output, execution.parameters.size(), absent_inputs);
    execution.sql = sql;

    Connection& connection = GetConnection(table);
    if (!absent_inputs.empty()) transactions_.WaitUntilVisible(connection);
    std::vector<Result> results;
    try {
      connection.ExecutePipeline({&execution, 1},
                                 "evaluate an expression of " + table.name.ToString(), results);
    } catch (const ServerError& error) {
      if (error.kind() == ErrorKind::kTransient) throw;
      // The server's message may quote the value of an excluded column.
      throw Error(
          ErrorKind::kTable,
          {.message = "evaluating the column's generation expression failed with SQLSTATE " +
                      error.sqlstate()});
    }
    return ReadResults(results.at(0), output, arena);
  }

 private:
  Connection& GetConnection(const TableSchema& table) {
    if (!connection_) {
      connection_.emplace(source_.url(), Role::kSource, source_.context());
      // The bodies of user-defined functions may rely on the default search path.
      connection_->Query("SET search_path TO DEFAULT; SET default_transaction_read_only = on");
      // The source converts the text of all of a pipeline's tables, or of none.
      if (table.replication_options.stores_text_as_bytes())
        connection_->DisableEncodingConversion();
    }
    return *connection_;
  }

  static std::vector<Cell> ReadResults(const Result& result, const Column& output, Arena& arena) {
    std::vector<Cell> values(result.size());
    std::string scratch;
    for (int row = 0; row < result.size(); ++row) {
      if (result[row].GetText(0) != "t") {
        values[row] = Cell::Absent();
      } else if (PQgetisnull(result.get(), row, 1) == 0) {
        values[row] =
            Cell::FromBytes(arena.Copy(ConvertTextToCell(output, result[row].GetText(1), scratch)));
      }
    }
    return values;
  }

  const Connection& source_;
  const RecentTransactions& transactions_;
  std::optional<Connection> connection_;
};

}  // namespace

std::unique_ptr<ExpressionEvaluator> CreateEvaluator(const Connection& source,
                                                     const RecentTransactions& transactions) {
  return std::make_unique<PostgresEvaluator>(source, transactions);
}

}  // namespace tailrace::postgres
