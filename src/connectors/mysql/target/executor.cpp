#include "connectors/mysql/target/executor.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "connectors/mysql/target/json_numbers.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

constexpr const char* kSetStrictMode =
    "SET sql_mode = "
    "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION,STRICT_ALL_TABLES'";
constexpr const char* kSetNonStrictMode =
    "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'";
constexpr const char* kShowWarnings = "SHOW WARNINGS";
constexpr size_t kInfileChunkBytes = size_t{64} << 10;
// MySQL's LOAD DATA takes time quadratic in a value's length.
constexpr size_t kLongRowBytes = size_t{2} << 20;
constexpr size_t kPacketOverhead = 1024;
constexpr unsigned kDataTruncated = 1265;

bool IsDml(const sql::Statement& statement) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"INSERT ", "REPLACE ", "UPDATE ", "DELETE "},
      [&](const char* verb) { return statement.sql.starts_with(verb); });
}

// Warnings that a statement is unsafe for the target's own binlog, or is deprecated.
bool IsHarmlessWarning(unsigned code) {
  return code == 1592 || code == 1287 || code == 1681 || code == 6414;
}

// Returns the rows updated or deleted by this session so far. LOAD DATA's own count omits rows that
// were already equal.
size_t QueryChangedRowCount(Connection& connection) {
  size_t count = 0;
  for (const auto& row : connection.Query(
           "SHOW SESSION STATUS WHERE variable_name IN ('Handler_update', 'Handler_delete')"))
    count += ToNumber<size_t>(row[1]).value_or(0);
  return count;
}

Error MakeUnknownWarningError() {
  return {ErrorKind::kRow, {.message = "the target gave a warning", .hint = kRejectedRowHint}};
}

// Throws if there are more harmful warnings than `expected`. The server lists only the first few of
// `count`.
void CheckWarnings(const sql::TextRows& warnings, unsigned count, unsigned expected) {
  const auto get_code = [](const std::vector<std::string>& row) {
    return ToNumber<unsigned>(row[1]).value_or(0);
  };
  if (count <= expected + std::ranges::count_if(warnings, IsHarmlessWarning, get_code)) return;
  auto cause = std::ranges::find_if(
      warnings, [&](unsigned code) { return !IsHarmlessWarning(code) && code != kDataTruncated; },
      get_code);
  if (cause == warnings.end()) cause = std::ranges::find(warnings, kDataTruncated, get_code);
  if (cause == warnings.end()) throw MakeUnknownWarningError();
  throw MakeWarningError(get_code(*cause), (*cause)[2]);
}

}  // namespace

Executor::Executor(Connection& connection)
    : connection_(connection),
      max_packet_bytes_(
          ToNumber<size_t>(connection.QueryValue("SELECT @@max_allowed_packet")).value_or(0) -
          kPacketOverhead),
      misreads_json_(!connection.is_mariadb() && connection.QueryValue(kMisreadsNumbers) == "1") {
  connection.Query(kSetStrictMode);
}

void Executor::Execute(std::span<const sql::Statement> statements) {
  Encoders encoders;
  std::string text;
  std::string next;
  std::vector<PendingStatement> pending;
  const auto flush = [&] {
    if (!pending.empty()) SendAndCheck(text, pending);
    text.clear();
    pending.clear();
  };
  for (const sql::Statement& statement : statements) {
    next.clear();
    const unsigned enum_error_count = AppendStatement(next, statement, encoders);
    if (next.size() > max_packet_bytes_) {
      throw Error(ErrorKind::kRow,
                  {.message = fmt::format(
                       "the row's statement is {}, more than the target's max_allowed_packet",
                       FormatByteSize(std::ssize(next))),
                   .location = {.table = statement.table},
                   .hint = "increase max_allowed_packet, then run the command again"});
    }
    if (enum_error_count > 0 || text.size() + next.size() > max_packet_bytes_) flush();
    if (!pending.empty()) text += ';';
    text += next;
    if (appends_show_warnings_) (text += ';') += kShowWarnings;
    pending.push_back({&statement, enum_error_count});
    if (enum_error_count == 0) continue;
    connection_.Query(kSetNonStrictMode);
    try {
      flush();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kRow) connection_.Query(kSetStrictMode);
      throw;
    }
    connection_.Query(kSetStrictMode);
  }
  flush();
}

// Replaces each ?N with the parameter's literal. Returns the number of ENUM error values assigned.
unsigned Executor::AppendStatement(std::string& out, const sql::Statement& statement,
                                   Encoders& encoders) const {
  std::string_view rest = statement.sql;
  unsigned enum_error_count = 0;
  bool assigns = true;
  for (size_t at = 0; !statement.parameters.empty() && at < rest.size(); ++at) {
    if (rest[at] == '`') at = rest.find('`', at + 1);
    if (rest[at] == 'W' && rest.substr(at).starts_with("WHERE ")) assigns = false;
    if (rest[at] != '?') continue;
    const size_t end = std::min(rest.find_first_not_of("0123456789", at + 1), rest.size());
    const sql::Parameter& parameter = statement.parameters.at(
        ToNumber<size_t>(rest.substr(at + 1, end - at - 1)).value_or(0) - 1);
    Encoder& encoder = encoders
                           .try_emplace(parameter.column, *parameter.column, misreads_json_,
                                        connection_.is_mariadb())
                           .first->second;
    out += rest.substr(0, at);
    try {
      encoder.AppendLiteral(out, parameter.cell());
    } catch (const Error& error) {
      throw error.WithLocation(
          {.table = statement.table, .column = parameter.column->source->name});
    }
    if (assigns && encoder.IsEnumErrorValue(parameter.cell())) ++enum_error_count;
    rest.remove_prefix(end);
    at = SIZE_MAX;
  }
  out += rest;
  return enum_error_count;
}

void Executor::SendAndCheck(const std::string& text, std::span<const PendingStatement> pending) {
  const bool has_show_warnings = text.ends_with(kShowWarnings);
  std::vector<StatementResult> results;
  const size_t results_per_statement = has_show_warnings ? 2 : 1;
  try {
    const std::string& table = pending.back().statement->table;
    connection_.Send(text, table.empty() ? "commit" : "write " + table);
    while (std::optional<StatementResult> result = connection_.NextResult())
      results.push_back(std::move(*result));
  } catch (const Error& error) {
    const sql::Statement& failed =
        *pending[std::min(results.size() / results_per_statement, pending.size() - 1)].statement;
    if (error.kind() != ErrorKind::kRow || !failed.sql.starts_with("CREATE TEMPORARY "))
      throw error.WithLocation({.table = failed.table});
    throw Error(ErrorKind::kTable,
                {.message = "the table cannot be staged: " + error.diagnostics()[0].message,
                 .location = {.table = failed.table},
                 .hint = "use --strategy ordered, or exclude some columns"});
  }
  for (size_t index = 0; index < pending.size(); ++index) {
    const auto& [statement, expected] = pending[index];
    const StatementResult& result = results.at(index * results_per_statement);
    try {
      if (result.warning_count > 0 && IsDml(*statement)) {
        appends_show_warnings_ = true;
        if (!has_show_warnings && index + 1 < pending.size()) throw MakeUnknownWarningError();
        CheckWarnings(has_show_warnings ? results[(index * results_per_statement) + 1].rows
                                        : connection_.Query(kShowWarnings),
                      result.warning_count, expected);
      }
    } catch (const Error& error) {
      throw error.WithLocation({.table = statement->table});
    }
    if (statement->on_count) statement->on_count(result.affected_rows);
  }
}

void Executor::InsertRow(const sql::BulkLoadRequest& load, size_t row) {
  sql::Statement insert;
  std::vector<Cell> cells(load.columns.size());
  std::vector<std::string> names;
  std::vector<std::string> values;
  load.VisitRow(row, cells, [&](size_t column, Cell cell) {
    insert.parameters.emplace_back(load.columns[column], cell);
    names.push_back(Quote(load.columns[column].name));
    values.push_back(fmt::format("?{}", column + 1));
  });
  insert.sql = fmt::format("{} INTO {} ({}) VALUES ({})", load.on_replaced ? "REPLACE" : "INSERT",
                           load.table, Join(names), Join(values));
  Execute({&insert, 1});
}

void Executor::Load(const sql::BulkLoadRequest& load) {
  std::vector<Encoder> encoders;
  std::vector<std::string> fields;
  std::vector<std::string> assignments;
  for (const sql::LoadColumn& column : load.columns) {
    const std::string variable = fmt::format("@v{}", fields.size());
    const std::string value =
        encoders.emplace_back(column, misreads_json_, connection_.is_mariadb())
            .FormatAssignment(variable);
    fields.push_back(value.empty() ? Quote(column.name) : variable);
    if (!value.empty()) assignments.push_back(Quote(column.name) + " = " + value);
  }
  const std::string sql =
      fmt::format("LOAD DATA LOCAL INFILE 'tailrace' {}INTO TABLE {} CHARACTER SET binary ({}){}{}",
                  load.on_replaced ? "REPLACE " : "", load.table, Join(fields),
                  assignments.empty() ? "" : " SET ", Join(assignments));

  const size_t changed_before = load.on_replaced ? QueryChangedRowCount(connection_) : 0;
  std::string buffer;
  std::vector<Cell> cells(load.columns.size());
  // The protocol's warning count has 16 bits, so expected warnings must not saturate it and hide
  // another.
  constexpr unsigned kMaxEnumErrors = 30'000;
  for (size_t row = 0; row < load.rows;) {
    const size_t first = row;
    bool found_long_row = false;
    unsigned enum_error_count = 0;
    const auto append = [&](size_t column, Cell cell) {
      encoders[column].AppendField(buffer, cell);
      enum_error_count += encoders[column].IsEnumErrorValue(cell) ? 1 : 0;
      buffer += column + 1 < cells.size() ? '\t' : '\n';
    };
    const StatementResult result =
        connection_.LoadData(sql, "accept rows", [&]() -> std::string_view {
          connection_.context().ThrowIfStopped();
          buffer.clear();
          while (row < load.rows && buffer.size() < kInfileChunkBytes &&
                 enum_error_count < kMaxEnumErrors && !found_long_row) {
            const std::pair before(buffer.size(), enum_error_count);
            load.VisitRow(row, cells, append);
            const size_t size = buffer.size() - before.first;
            found_long_row =
                !connection_.is_mariadb() && size > kLongRowBytes && size < max_packet_bytes_ / 2;
            if (found_long_row) {
              buffer.resize(before.first);
              enum_error_count = before.second;
            } else {
              ++row;
            }
          }
          return buffer;
        });
    if (result.warning_count > 0)
      CheckWarnings(connection_.Query(kShowWarnings), result.warning_count, enum_error_count);
    // A server can be configured to skip duplicates without a warning.
    if (std::cmp_less(result.affected_rows, row - first) && !load.on_replaced) {
      throw Error(ErrorKind::kRow, {.message = "the target skipped a row, probably as a duplicate",
                                    .hint = kRejectedRowHint,
                                    .conflict = true});
    }
    if (found_long_row) InsertRow(load, row++);
  }
  if (load.on_replaced)
    load.on_replaced(load.rows,
                     std::min(QueryChangedRowCount(connection_) - changed_before, load.rows));
}

}  // namespace tailrace::mysql
