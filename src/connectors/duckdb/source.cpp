#include <fmt/format.h>

#include "columnar/row_stream.h"
#include "common/file_paths.h"
#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/duckdb/backup.h"
#include "connectors/duckdb/catalog.h"
#include "connectors/duckdb/codec.h"
#include "connectors/duckdb/dialect.h"
#include "connectors/duckdb/duckdb.h"
#include "connectors/duckdb/types.h"
#include "engine/connector_support/common_errors.h"
#include "sql/spi/source_queries.h"

namespace tailrace::duckdb {
namespace {

constexpr const char* kUserTablesAndViews =
    "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = '{}' "
    "AND NOT starts_with(table_name, '_tailrace') AND NOT starts_with(table_schema, '_tailrace') "
    "ORDER BY ALL";

// Keeps the file attached, and so blocks all writers, until destruction.
class ScopedAttach {
 public:
  explicit ScopedAttach(Database& database) : database_(database) {
    database.Attach(sql::AccessMode::kRead);
    // Resolves unqualified names in views and conditions.
    database.Execute(fmt::format("USE {}", kCatalog));
  }
  ScopedAttach(const ScopedAttach&) = delete;
  ScopedAttach& operator=(const ScopedAttach&) = delete;
  ~ScopedAttach() {
    try {
      database_.Execute("USE memory");
      database_.Detach();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): closed with the engine.
    }
  }

 private:
  Database& database_;
};

std::string BuildScanQuery(const ScanRequest& scan) {
  return sql::BuildSelectQuery(Join(MapToVector(scan.table->columns, BuildSelectExpression)),
                               GetDuckdbDialect().QuoteTable(scan.table->name), scan.condition);
}

class DuckdbReader final : public TableReader {
 public:
  DuckdbReader(Database& database, const Context& context)
      : backup_(context.Allows(Risk::kBlockingReads) ? nullptr
                                                     : std::make_unique<Backup>(database, context)),
        database_(backup_ ? backup_->database() : database),
        context_(context),
        attachment_(database_) {}

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& /*stop_token*/) override {
    context_.ThrowIfStopped();
    if (!rows_) {
      columnar::OwnedArrowStream stream;
      try {
        database_.Select(BuildScanQuery(scan), stream);
      } catch (const Error& error) {
        // Not a row error of the target.
        throw Error(ErrorKind::kFatal, {.message = error.diagnostics()[0].message});
      }
      rows_.emplace(stream);
    }
    std::vector<Cell> cells(scan.table->columns.size());
    while (batch.bytes() < bytes) {
      if (!rows_->Next(cells)) {
        rows_.reset();
        return false;
      }
      batch.changes.push_back(
          {.operation = Operation::kInsert, .after = Row::Pack(cells, batch.arena)});
    }
    return true;
  }

  void AbandonScan() override { rows_.reset(); }

 private:
  const std::unique_ptr<Backup> backup_;
  Database& database_;
  const Context& context_;
  const ScopedAttach attachment_;
  std::optional<columnar::RowStream> rows_;
};

class DuckdbSource final : public Source {
 public:
  DuckdbSource(const std::filesystem::path& file, const Context& context)
      : context_(context),
        database_(io::ResolvePath(file), context),
        info_{.identity = "duckdb/" + database_.file().string(),
              .instance = io::GetFileIdentity(file),
              .display_name = file.string(),
              .default_schema = "main",
              .embedded = true} {}

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  std::vector<SourceTable> List() override {
    const ScopedAttach attachment(database_);
    std::vector<SourceTable> tables;
    for (const auto& row : database_.Query(fmt::format(kUserTablesAndViews, kCatalog))) {
      const auto table = ReadTableMetadata(database_, {row[0], row[1]});
      if (!table) continue;
      SourceTable& listed = tables.emplace_back(sql::ToSourceTable(*table, GetResultCodec()));
      listed.selected_by_default = table->diagnostics.empty();
      for (Column& column : listed.schema.columns) column.type = ToSourceType(column.type);
    }
    return tables;
  }

  Diagnostics Check(const ScanRequest& scan) override {
    if (scan.condition.empty()) return {};
    if (sql::EscapesWhereClause(scan.condition))
      return {DescribeInvalidCondition("it is not one condition")};
    const ScopedAttach attachment(database_);
    try {
      database_.Query(BuildScanQuery(scan) + " LIMIT 0");
      return {};
    } catch (const Error& error) {
      return {DescribeInvalidCondition(error.diagnostics()[0].message)};
    }
  }

  // No one can write the file or its backup meanwhile, which satisfies every isolation level.
  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> /*scans*/,
                                            Isolation /*isolation*/) override {
    return std::make_unique<DuckdbReader>(database_, context_);
  }

 private:
  const Context context_;
  Database database_;
  SourceInfo info_;
};

}  // namespace

std::unique_ptr<Source> OpenSource(const std::filesystem::path& file, const Context& context) {
  io::RequireFile(file, "database");
  return std::make_unique<DuckdbSource>(file, context);
}

}  // namespace tailrace::duckdb
