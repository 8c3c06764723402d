#include <fmt/format.h>

#include <set>

#include "columnar/physical_encoding.h"
#include "common/strings.h"
#include "engine/connector_support/common_errors.h"
#include "sql/spi/source_queries.h"
#include "warehouse/target.h"

namespace tailrace::warehouse {
namespace {

// Decodes the results of Dialect::CastToText().
class TextResultCodec final : public Codec {
 public:
  Value Decode(std::string_view bytes, const Type& type, std::string& scratch) const override {
    if (type.kind == TypeKind::kTimestamp || type.kind == TypeKind::kTimestampTz) {
      if (const auto micros = ToNumber<int64_t>(bytes)) return columnar::DecodeTimestamp(*micros);
    }
    return GetTextCodec().Decode(bytes, type, scratch);
  }
};

std::string BuildScanSql(const ScanRequest& scan, const Dialect& dialect) {
  std::vector<std::string> items;
  items.reserve(scan.table->columns.size());
  for (const Column& column : scan.table->columns) {
    items.push_back(fmt::format("{} AS _tailrace_{}",
                                dialect.CastToText("t." + dialect.Quote(column.name), column.type),
                                items.size()));
  }
  return sql::BuildSelectQuery(Join(items), dialect.QuoteTable(scan.table->name) + " AS t",
                               scan.condition);
}

class WarehouseReader final : public TableReader {
 public:
  explicit WarehouseReader(Warehouse& warehouse) : warehouse_(warehouse) {}

  bool Read(const ScanRequest& scan, Batch& batch, size_t bytes,
            const std::stop_token& /*stop_token*/) override {
    if (!next_) next_ = warehouse_.Select(BuildScanSql(scan, warehouse_.dialect()));
    std::vector<Cell> cells(scan.table->columns.size());
    for (TextRow row; batch.bytes() < bytes;) {
      if (!next_(row)) {
        AbandonScan();
        return false;
      }
      for (size_t column = 0; column < cells.size(); ++column)
        cells[column] = row.at(column) ? Cell::FromBytes(*row[column]) : Cell();
      batch.changes.push_back(
          {.operation = Operation::kInsert, .after = Row::Pack(cells, batch.arena)});
    }
    return true;
  }

  void AbandonScan() override { next_ = nullptr; }

 private:
  Warehouse& warehouse_;
  Cursor next_;
};

class WarehouseSource final : public Source {
 public:
  explicit WarehouseSource(std::unique_ptr<Warehouse> warehouse)
      : warehouse_(std::move(warehouse)),
        info_{.identity = warehouse_->info().instance,
              .instance = warehouse_->info().instance,
              .display_name = warehouse_->info().display_name,
              .default_schema = warehouse_->info().default_schema} {}

  [[nodiscard]] const SourceInfo& info() const override { return info_; }

  // Lists only the requested tables, since a schema may have thousands and each needs a request.
  void IncludeTable(const TableName& table) override { needed_.insert(table); }

  std::vector<SourceTable> List() override {
    static const TextResultCodec codec;
    std::vector<SourceTable> tables;
    for (const TableName& name : needed_) {
      if (const auto table = warehouse_->Describe(name))
        tables.push_back(sql::ToSourceTable(*table, codec));
    }
    return tables;
  }

  Diagnostics Check(const ScanRequest& scan) override {
    if (scan.condition.empty()) return {};
    // In a warehouse literal, a backslash can escape a quote.
    if (sql::EscapesWhereClause(scan.condition) ||
        scan.condition.find_first_of("\\`$#") != std::string::npos)
      return {DescribeInvalidCondition("it is not one plain condition")};
    try {
      warehouse_->Query(BuildScanSql(scan, warehouse_->dialect()) + " LIMIT 0");
      return {};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kFatal) throw;
      return {DescribeInvalidCondition(error.diagnostics()[0].message)};
    }
  }

  std::unique_ptr<TableReader> BeginReading(std::span<const ScanRequest> /*scans*/,
                                            Isolation /*isolation*/) override {
    return std::make_unique<WarehouseReader>(*warehouse_);
  }

 private:
  const std::unique_ptr<Warehouse> warehouse_;
  const SourceInfo info_;
  std::set<TableName> needed_;
};

}  // namespace

std::unique_ptr<Source> OpenSource(const WarehouseFactory& open, const Context& context) {
  return std::make_unique<WarehouseSource>(open(context));
}

}  // namespace tailrace::warehouse
