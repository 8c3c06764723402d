#include "common/file_paths.h"
#include "common/map_to_vector.h"
#include "common/strings.h"
#include "connectors/sqlite/backup.h"
#include "connectors/sqlite/catalog.h"
#include "connectors/sqlite/codec.h"
#include "connectors/sqlite/dialect.h"
#include "connectors/sqlite/sqlite.h"
#include "connectors/sqlite/type_inference.h"
#include "engine/connector_support/common_errors.h"
#include "sql/spi/source_queries.h"

namespace tailrace::sqlite {
namespace {

constexpr const char* kUserTablesAndViews =
    "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type <> 'shadow' "
    "AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_tailrace*' ORDER BY name";

std::string BuildScanQuery(const TableSchema& table, const std::string& condition) {
  const sql::Dialect& dialect = GetSqliteDialect();
  // SQLite would treat the unqualified name of a missing column as a string literal.
  const auto items = MapToVector(table.columns, [&](const Column& column) {
    return dialect.Quote(table.name.table) + "." + dialect.Quote(column.name);
  });
  return sql::BuildSelectQuery(Join(items), dialect.QuoteTable(table.name), condition);
}

class SqliteReader final : public TableReader {
 public:
  explicit SqliteReader(std::shared_ptr<Database> database) : database_(std::move(database)) {}
  ~SqliteReader() override { database_->SetStopToken({}); }

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& stop_token) override {
    database_->SetStopToken(stop_token);
    if (!rows_) rows_ = database_->Prepare(BuildScanQuery(*scan.table, scan.condition));
    std::vector<std::string> values(scan.table->columns.size());
    std::vector<Cell> cells(values.size());
    while (batch.bytes() < bytes) {
      if (!database_->Step(rows_.get())) {
        AbandonScan();
        return false;
      }
      for (size_t index = 0; index < cells.size(); ++index) {
        values[index].clear();
        cells[index] = AppendCell(values[index], rows_.get(), static_cast<int>(index))
                           ? Cell::FromBytes(values[index])
                           : Cell();
      }
      batch.changes.push_back(
          {.operation = Operation::kInsert, .after = Row::Pack(cells, batch.arena)});
    }
    return true;
  }

  void AbandonScan() override { rows_.reset(); }

 private:
  const std::shared_ptr<Database> database_;
  PreparedStatement rows_{nullptr, sqlite3_finalize};
};

class SqliteSource final : public Source {
 public:
  SqliteSource(const std::filesystem::path& file, const Context& context)
      : file_(io::ResolvePath(file)),
        context_(context),
        database_(file_, sql::AccessMode::kRead, context),
        info_{.identity = "sqlite/" + file_.string(),
              .instance = io::GetFileIdentity(file),
              .display_name = file.string(),
              .default_schema = kSchema,
              .embedded = true,
              .loosely_typed = true} {
    database_.Execute("PRAGMA query_only = ON");
  }

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  std::vector<SourceTable> List() override {
    std::vector<SourceTable> tables;
    for (const auto& row : database_.Query(kUserTablesAndViews)) {
      const TableName name{kSchema, row[0]};
      try {
        const sql::TargetTable table =
            ReadTableMetadata(database_, name).value_or(sql::TargetTable{.name = name});
        tables.push_back(sql::ToSourceTable(table, GetStorageClassCodec()));
        tables.back().selected_by_default = table.diagnostics.empty();
      } catch (const Error& error) {
        // For example, a view of a dropped table, or a virtual table whose module is not built in.
        if (error.kind() != ErrorKind::kFatal || IsOrdinaryTable(name)) throw;
        context_.log->Warn(name.ToString() + " cannot be read: " + error.diagnostics()[0].message);
      }
    }
    return tables;
  }

  void InferColumnTypes(TableSchema& table, const std::string& condition) override {
    if (!backup_ && NeedsBackup()) RefreshBackup();
    InferTypesFromRows(backup_ ? *backup_ : database_, BuildScanQuery(table, condition), table);
  }

  Diagnostics Check(const ScanRequest& scan) override {
    if (scan.condition.empty()) return {};
    if (sql::EscapesWhereClause(scan.condition))
      return {DescribeInvalidCondition("it is not one condition")};
    try {
      database_.Prepare(BuildScanQuery(*scan.table, scan.condition));
      return {};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal) throw;
      return {DescribeInvalidCondition(error.diagnostics()[0].message)};
    }
  }

  // SQLite's transactions are serializable, which satisfies every isolation level.
  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> /*scans*/,
                                            Isolation /*isolation*/) override {
    if (NeedsBackup()) {
      RefreshBackup();
      return std::make_unique<SqliteReader>(backup_);
    }
    const auto database = std::make_shared<Database>(file_, sql::AccessMode::kRead, context_);
    database->Execute("PRAGMA query_only = ON");
    database->Execute("BEGIN");
    // The snapshot starts at the first read.
    database->Execute("SELECT count(*) FROM sqlite_schema");
    return std::make_unique<SqliteReader>(database);
  }

 private:
  // Outside WAL mode, a reader blocks all writers until its transaction ends.
  bool NeedsBackup() {
    return !context_.Allows(Risk::kBlockingReads) &&
           database_.Query("PRAGMA journal_mode")[0][0] != "wal";
  }

  void RefreshBackup() {
    const std::string version = database_.Query("PRAGMA data_version")[0][0];
    if (backup_ && version == backup_version_) return;
    backup_.reset();
    backup_ = CreateBackup(database_, context_);
    backup_->Execute("PRAGMA query_only = ON");
    backup_version_ = version;
  }

  bool IsOrdinaryTable(const TableName& name) {
    return database_.HasRows("SELECT 1 FROM sqlite_schema WHERE rootpage > 0 AND name = " +
                             GetSqliteDialect().QuoteLiteral(name.table));
  }

  const std::filesystem::path file_;
  const Context context_;
  Database database_;
  SourceInfo info_;
  std::shared_ptr<Database> backup_;
  std::string backup_version_;  // The file's data_version before backup_ was made.
};

}  // namespace

std::unique_ptr<Source> OpenSource(const std::filesystem::path& file, const Context& context) {
  io::RequireFile(file, "database");
  return std::make_unique<SqliteSource>(file, context);
}

}  // namespace tailrace::sqlite
