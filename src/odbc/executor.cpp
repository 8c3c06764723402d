#include "odbc/executor.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "common/strings.h"

namespace tailrace::odbc {
namespace {

// A statement whose numbered parameters are rewritten as ODBC's positional markers.
struct PositionalStatement {
  PositionalStatement(const sql::Statement& statement, const TypeMap& types) {
    const std::string& text = statement.sql;
    char quote = 0;
    for (size_t offset = 0; offset < text.size(); ++offset) {
      const char c = text[offset];
      if (quote != 0 || c != '?') {
        if (c == quote || (quote == 0 && (c == '\'' || c == '"'))) quote = quote == 0 ? c : '\0';
        sql += c;
        continue;
      }
      size_t number = 0;
      while (offset + 1 < text.size() && absl::ascii_isdigit(text[offset + 1]))
        number = (number * 10) + (text[++offset] - '0');
      parameter_indexes.push_back(number - 1);
      // The Encoder guarantees that the cast truncates nothing.
      const Type& type = statement.parameters.at(number - 1).column->type;
      sql += types.GetColumnType(type.native).FormatMarker();
    }
  }

  std::string sql;
  std::vector<size_t> parameter_indexes;  // The parameter index of each marker.
};

// Oracle requires large objects to be bound last.
sql::BulkLoadRequest MoveLargeColumnsLast(const sql::BulkLoadRequest& load, const TypeMap& types) {
  std::vector<size_t> order(load.columns.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_partition(order, [&](size_t column) {
    return !types.GetColumnType(load.columns[column].type.native).large;
  });
  sql::BulkLoadRequest sorted = load;
  if (std::ranges::is_sorted(order)) return sorted;
  for (size_t column = 0; column < order.size(); ++column)
    sorted.columns[column] = load.columns[order[column]];
  sorted.read_row = [&load, order, all = std::vector<Cell>(order.size())](
                        size_t row, std::span<Cell> cells) mutable {
    load.read_row(row, all);
    for (size_t column = 0; column < order.size(); ++column) cells[column] = all[order[column]];
  };
  return sorted;
}

}  // namespace

ArraySender::ArraySender(Connection& connection, const Dialect& dialect, const std::string& sql,
                         const std::vector<Encoder>& encoders)
    : connection_(connection),
      sql_(dialect.WrapStatement(sql, /*has_parameters=*/true)),
      max_bytes_(dialect.options().max_array_bytes),
      array_(MapToVector(encoders, &Encoder::descriptor)) {}

void ArraySender::Add(const ParameterRow& row) {
  if (!array_.CanAdd(row, max_bytes_)) {
    connection_.context().ThrowIfStopped();
    Finish();
  }
  array_.Add(row);
}

int64_t ArraySender::Finish() {
  const int64_t rows = array_.rows() == 0 ? 0 : connection_.Execute(sql_, &array_);
  array_.Clear();
  return rows;
}

std::string BuildSingleRowInsert(const sql::BulkLoadRequest& load, const Dialect& dialect) {
  return fmt::format("{} VALUES ({})", dialect.BuildLoadPrefix(load),
                     Join(std::vector<std::string>(load.columns.size(), "?")));
}

void EncodeRow(const sql::BulkLoadRequest& load, size_t row, std::vector<Encoder>& encoders,
               std::vector<Cell>& cells, ParameterRow& out) {
  out.Clear();
  cells.resize(encoders.size());
  load.VisitRow(row, cells, [&](size_t column, Cell cell) { encoders[column].Append(cell, out); });
}

size_t Executor::Run(std::span<const sql::Statement> statements) {
  const sql::Statement& first = statements[0];
  if (first.parameters.empty()) {
    const int64_t rows =
        connection_.Execute(dialect_.WrapStatement(first.sql, /*has_parameters=*/false));
    if (first.on_count) first.on_count(rows);
    return 1;
  }
  // A statement with on_count runs alone, since not every driver reports a row count per array
  // element.
  const auto differs = [&](const sql::Statement& other) {
    return other.on_count || other.sql != first.sql ||
           !std::ranges::equal(other.parameters, first.parameters, {}, &sql::Parameter::column,
                               &sql::Parameter::column);
  };
  statements = statements.first(
      std::max<size_t>(std::ranges::find_if(statements, differs) - statements.begin(), 1));
  const PositionalStatement positional(first, dialect_.types());
  std::vector<Encoder> encoders = MapToVector(positional.parameter_indexes, [&](size_t index) {
    return MakeEncoder(*first.parameters[index].column);
  });
  ArraySender sender(connection_, dialect_, positional.sql, encoders);
  ParameterRow row;
  for (const sql::Statement& statement : statements) {
    row.Clear();
    for (size_t marker = 0; marker < encoders.size(); ++marker) {
      const sql::Parameter& parameter = statement.parameters[positional.parameter_indexes[marker]];
      try {
        encoders[marker].Append(parameter.cell(), row);
      } catch (const Error& error) {
        throw error.WithLocation({.column = parameter.column->source->name});
      }
    }
    sender.Add(row);
  }
  const int64_t rows = sender.Finish();
  if (first.on_count) first.on_count(rows);
  return statements.size();
}

void Executor::Load(const sql::BulkLoadRequest& load) {
  const sql::BulkLoadRequest sorted = MoveLargeColumnsLast(load, dialect_.types());
  std::vector<Encoder> encoders =
      MapToVector(sorted.columns, std::bind_front(&Executor::MakeEncoder, this));
  if (loader_ && loader_(sorted, encoders)) return;
  ArraySender sender(connection_, dialect_, BuildSingleRowInsert(sorted, dialect_), encoders);
  std::vector<Cell> cells;
  ParameterRow values;
  for (size_t row = 0; row < sorted.rows; ++row) {
    EncodeRow(sorted, row, encoders, cells, values);
    sender.Add(values);
  }
  sender.Finish();
}

Encoder Executor::MakeEncoder(const sql::LoadColumn& column) {
  return {column, dialect_.types(),
          connection_.url().controls_to_spaces ? &replacement_count_ : nullptr};
}

}  // namespace tailrace::odbc
