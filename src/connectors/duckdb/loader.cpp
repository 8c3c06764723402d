#include "connectors/duckdb/loader.h"

#include <fmt/format.h>

#include <utility>

#include "columnar/batch_builder.h"
#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/duckdb/dialect.h"
#include "model/types/array_literal.h"
#include "model/types/convert.h"

namespace tailrace::duckdb {
namespace {

constexpr size_t kBatchBytes = size_t{16} << 20;
constexpr const char* kIngestTable = "_tailrace_arrow";

// Formats the values that are sent as text so that DuckDB's cast parses them without loss.
Value FormatForCast(const Value& value, const Type& type, std::string& scratch) {
  if (type.kind == TypeKind::kArray) {
    scratch = RewriteArray(std::get<Text>(value).text, "[]",
                           [](std::string_view element) { return std::string(element); });
  } else if (const auto* interval = std::get_if<Interval>(&value)) {
    if (interval->infinite()) throw MakeConversionError(value, type.kind, type);
    scratch = fmt::format("{} months {} days {} microseconds", interval->months, interval->days,
                          interval->micros);
  } else {
    return value;
  }
  return Text{scratch};
}

// Returns true if `type` is narrower than its neutral type, so that DuckDB's cast may reject a
// value.
bool CanCastFail(const Type& type) {
  return type.kind == TypeKind::kJson || type.native.starts_with("ENUM") ||
         type.native == "TIMESTAMP_NS" ||
         (type.kind == TypeKind::kDecimal && !type.native.starts_with("DECIMAL"));
}

// Finds a failing cast in advance, since DuckDB's error would not identify the row. `first_row` is
// the index in `load` of the first row of `ingest_table`.
void CheckCasts(Database& database, const sql::BulkLoadRequest& load,
                const std::string& ingest_table, size_t first_row) {
  for (size_t index = 0; index < load.columns.size(); ++index) {
    const sql::LoadColumn& column = load.columns[index];
    if (!CanCastFail(column.type)) continue;
    const sql::TextRows found =
        database.Query(fmt::format("SELECT n, CAST(v AS VARCHAR) FROM (SELECT row_number() OVER () "
                                   "- 1 AS n, c{} AS v FROM {}) "
                                   "WHERE v IS NOT NULL AND TRY_CAST(v AS {}) IS NULL LIMIT 1",
                                   index, ingest_table, column.type.native));
    if (found.empty()) continue;
    const size_t row = first_row + ToNumber<size_t>(found[0][0]).value_or(0);
    throw MakeConversionError(Text{found[0][1]}, TypeKind::kText, column.type)
        .WithLocation({.key = load.format_key(row), .column = column.source->name});
  }
}

// Turns cells into the columns c0, c1 and so on of an Arrow batch.
class CellBuilder {
 public:
  explicit CellBuilder(std::vector<const sql::LoadColumn*> columns)
      : columns_(std::move(columns)), builder_(MakeFields()) {}

  void Append(size_t index, Cell cell) {
    if (cell.null()) return builder_.AppendNull(index);
    const sql::LoadColumn& column = *columns_[index];
    const Value value = column.ConvertCell(cell, scratch_);
    builder_.Append(index, FormatForCast(value, column.type, cast_text_));
  }

  // Executes `sql` with the appended row as its parameters.
  int64_t ExecutePrepared(Database& database, const std::string& sql) {
    columnar::OwnedArrowStream stream;
    builder_.Export(stream);
    return database.ExecutePrepared(sql, stream);
  }

  columnar::BatchBuilder& batch() { return builder_; }

 private:
  [[nodiscard]] std::vector<columnar::Field> MakeFields() const {
    std::vector<columnar::Field> fields;
    fields.reserve(columns_.size());
    for (const sql::LoadColumn* column : columns_)
      fields.push_back({fmt::format("c{}", fields.size()), column->type});
    return fields;
  }

  const std::vector<const sql::LoadColumn*> columns_;
  columnar::BatchBuilder builder_;
  sql::ConversionBuffers scratch_;
  std::string cast_text_;
};

// Runs the cast separately, since an error from the full statement would not identify the column.
void CheckCast(Database& database, const sql::Parameter& parameter) {
  CellBuilder builder({parameter.column});
  builder.Append(0, parameter.cell());
  builder.ExecutePrepared(database,
                          fmt::format("SELECT CAST($1 AS {})", parameter.column->type.native));
}

}  // namespace

int64_t ExecuteBound(Database& database, const sql::Statement& statement) {
  const auto columns = MapToVector(statement.parameters, &sql::Parameter::column);
  CellBuilder builder(columns);
  for (size_t index = 0; index < columns.size(); ++index) {
    try {
      builder.Append(index, statement.parameters[index].cell());
      if (CanCastFail(columns[index]->type)) CheckCast(database, statement.parameters[index]);
    } catch (const Error& error) {
      throw error.WithLocation({.column = columns[index]->source->name});
    }
  }
  return builder.ExecutePrepared(database, statement.sql);
}

void LoadArrow(Database& database, const sql::BulkLoadRequest& load) {
  const sql::Dialect& dialect = GetDuckdbDialect();
  CellBuilder cell_builder(MapToVector(load.columns, [](const auto& column) { return &column; }));
  columnar::BatchBuilder& builder = cell_builder.batch();
  std::vector<Cell> cells(load.columns.size());
  const auto append = [&](size_t index, Cell cell) { cell_builder.Append(index, cell); };
  const std::string ingest_table = dialect.QuoteTemporaryTable(kIngestTable);
  for (size_t row = 0, first = 0; row < load.rows; ++row) {
    load.VisitRow(row, cells, append);
    if (builder.bytes() < kBatchBytes && row + 1 < load.rows) continue;
    // Ingesting directly into the target table could not apply column defaults.
    columnar::OwnedArrowStream stream;
    builder.Export(stream);
    database.Ingest(kIngestTable, stream);
    CheckCasts(database, load, ingest_table, std::exchange(first, row + 1));
    database.Execute(fmt::format("INSERT INTO {} ({}) SELECT * FROM {}", load.table,
                                 dialect.QuoteAll(load.GetColumnNames()), ingest_table));
    database.Execute("DROP TABLE " + ingest_table);
  }
}

}  // namespace tailrace::duckdb
