#include <fmt/format.h>

#include <cstring>

#include "common/bytes.h"
#include "common/strings.h"
#include "connectors/sqlserver/sqlserver.h"
#include "odbc/executor.h"

#define TDSODBC_BCP
#include <odbcss.h>

namespace tailrace::sqlserver {
namespace {

using odbc::BufferType;
using odbc::ParameterRow;

// FreeTDS allocates 4,096 bytes per value, whatever the column type, and does not check the length.
constexpr SQLLEN kMaxValueBytes = 4000;
constexpr size_t kMinBulkCopyRows = 100;
constexpr size_t kBatchBytes = size_t{8} << 20;

// A #temp table that receives values as raw bytes, so that the server does all conversions, as it
// does for parameters, and the driver does none. The table has no identity, default or constraint.
class BcpStagingTable {
 public:
  BcpStagingTable(odbc::Connection& connection, const odbc::Dialect& dialect,
                  std::vector<BufferType> buffer_types)
      : connection_(connection), buffer_types_(std::move(buffer_types)) {
    std::vector<Type> types(buffer_types_.size());
    std::vector<sql::TypedSql> columns;
    for (const BufferType buffer_type : buffer_types_) {
      const std::string name = fmt::format("c{}", columns.size());
      Type& type = types[columns.size()];
      type.native = fmt::format("VARBINARY({})", kMaxValueBytes);
      if (buffer_type == BufferType::kInteger) type.native = "BIGINT";
      if (buffer_type == BufferType::kDouble) type.native = "FLOAT";
      columns.push_back({name, &type});
      const char* text = buffer_type == BufferType::kWide ? "NVARCHAR" : "VARCHAR";
      values_.push_back(buffer_type == BufferType::kWide || buffer_type == BufferType::kAscii
                            ? fmt::format("CAST({} AS {}({}))", name, text, kMaxValueBytes)
                            : name);
    }
    table_ = dialect.QuoteTemporaryTable(
        fmt::format("_tailrace_bulk_{:016x}", StableHash(sql::FormatColumnDefinitions(columns))));
    connection_.Execute(dialect.BuildCreateTemporaryTable(table_, columns, {}).sql);
  }

  [[nodiscard]] std::string BuildSelect() const {
    return fmt::format("SELECT {} FROM {}", Join(values_), table_);
  }
  void Truncate() { connection_.Execute("TRUNCATE TABLE " + table_); }

  // `rows` holds the rows concatenated.
  void LoadRows(const ParameterRow& rows) {
    int copied = -1;
    connection_.ThrowIfTransactionFailed();
    connection_.Call(connection_.handle(), [&] {
      copied = SendRows(rows);
      return copied < 0 ? SQL_ERROR : SQL_SUCCESS;
    });
    if (std::cmp_not_equal(copied, rows.lengths.size() / buffer_types_.size()))
      ThrowIfAnyError({{.message = fmt::format("the server reported an unexpected count of {}",
                                               FormatCount(copied, "row"))}});
  }

 private:
  // Returns the server's count of rows, or -1.
  int SendRows(const ParameterRow& rows) {
    struct Buffer {
      int32_t length;  // Or SQL_NULL_DATA.
      std::array<char, kMaxValueBytes> value;
    };
    SQLHDBC handle = connection_.handle().get();
    std::vector<Buffer> buffers(buffer_types_.size());
    std::string hints = "KEEP_NULLS, TABLOCK";
    if (bcp_initA(handle, table_.c_str(), nullptr, nullptr, BCP_DIRECTION_IN) != SUCCEED ||
        bcp_control(handle, BCPHINTSA, hints.data()) != SUCCEED)
      return -1;
    for (size_t column = 0; column < buffers.size(); ++column) {
      // Type 0 means the column's own type.
      if (bcp_bind(handle, reinterpret_cast<const unsigned char*>(&buffers[column]),
                   sizeof(int32_t), SQL_VARLEN_DATA, nullptr, 0, 0,
                   static_cast<int>(column) + 1) != SUCCEED)
        return -1;
    }
    const char* next = rows.bytes.data();
    for (auto length = rows.lengths.begin(); length != rows.lengths.end();) {
      for (Buffer& buffer : buffers) {
        buffer.length = static_cast<int32_t>(*length++);
        const size_t size = std::max(buffer.length, 0);
        std::memcpy(buffer.value.data(), next, size);
        next += size;
      }
      if (bcp_sendrow(handle) != SUCCEED) return -1;
    }
    return bcp_done(handle);
  }

  odbc::Connection& connection_;
  const std::vector<BufferType> buffer_types_;
  std::vector<std::string> values_;
  std::string table_;
};

class BulkCopy {
 public:
  BulkCopy(odbc::Connection& connection, const odbc::Dialect& dialect)
      : connection_(connection), dialect_(dialect) {}

  bool operator()(const sql::BulkLoadRequest& load, std::vector<odbc::Encoder>& encoders) {
    if (load.rows < kMinBulkCopyRows || *connection_.url().loader_failed) return false;
    if (!std::exchange(has_run_self_test_, true)) RunOrDisableBulkCopy([&] { RunSelfTest(); });
    const auto get_buffer_type = [](const odbc::Encoder& encoder) {
      return encoder.descriptor().buffer_type;
    };
    BcpStagingTable staging_table(connection_, dialect_, MapToVector(encoders, get_buffer_type));
    const std::string insert =
        dialect_.WrapStatement(dialect_.BuildLoadPrefix(load) + " " + staging_table.BuildSelect(),
                               /*has_parameters=*/false);
    odbc::ArraySender long_rows(connection_, dialect_, odbc::BuildSingleRowInsert(load, dialect_),
                                encoders);
    std::vector<Cell> cells;
    ParameterRow row;
    ParameterRow rows;
    for (size_t index = 0; index < load.rows; ++index) {
      odbc::EncodeRow(load, index, encoders, cells, row);
      if (std::ranges::max(row.lengths) > kMaxValueBytes) {
        long_rows.Add(row);
      } else {
        rows.Append(row);
      }
      if (rows.lengths.empty() || (rows.bytes.size() < kBatchBytes && index + 1 < load.rows))
        continue;
      RunOrDisableBulkCopy([&] { staging_table.LoadRows(rows); });
      rows.Clear();
    }
    connection_.Execute(insert);
    staging_table.Truncate();
    long_rows.Finish();
    return true;
  }

 private:
  // Checks a round trip, since bulk copy can trim text or convert an empty string to NULL.
  void RunSelfTest() {
    BcpStagingTable staging_table(connection_, dialect_, {BufferType::kInteger, BufferType::kWide});
    ParameterRow rows;
    const std::array<std::optional<std::string>, 3> texts{std::nullopt, "", " é😀 "};
    for (int64_t id = INT64_MIN; const std::optional<std::string>& text : texts) {
      AppendNative(rows.bytes, id++);
      const size_t start = rows.bytes.size();
      odbc::AppendWide(rows.bytes, text.value_or(""));
      rows.lengths.insert(
          rows.lengths.end(),
          {sizeof id, text ? static_cast<SQLLEN>(rows.bytes.size() - start) : SQL_NULL_DATA});
    }
    staging_table.LoadRows(rows);
    bool is_exact = true;
    odbc::Cursor cursor(connection_, staging_table.BuildSelect() + " ORDER BY c0");
    for (int64_t id = INT64_MIN; const std::optional<std::string>& text : texts) {
      std::array<std::string, 2> read;
      is_exact = is_exact && cursor.Next() && cursor.Read(0, BufferType::kWide, read[0]) &&
                 read[0] == std::to_string(id++) &&
                 cursor.Read(1, BufferType::kWide, read[1]) == text.has_value() &&
                 read[1] == text.value_or("");
    }
    cursor.Finish();
    if (!is_exact) ThrowIfAnyError({{.message = "the self-test values were altered"}});
    staging_table.Truncate();
  }

  // Disables bulk copy if `operation` fails. The connection state is then unknown, so the
  // transaction is retried on a new connection.
  void RunOrDisableBulkCopy(const std::function<void()>& operation) {
    try {
      operation();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kStopped) throw;
      *connection_.url().loader_failed = true;
      throw Error(
          ErrorKind::kTransient,
          {.message = "bulk copy has failed, so rows are sent as parameter arrays from now on: " +
                      error.diagnostics()[0].message});
    }
  }

  odbc::Connection& connection_;
  const odbc::Dialect& dialect_;
  bool has_run_self_test_ = false;
};

}  // namespace

odbc::BulkLoader CreateBcpLoader(odbc::Connection& connection, const odbc::Dialect& dialect) {
  if (!connection.GetDriverName().contains("tdsodbc") ||
      !SQL_SUCCEEDED(SQLSetConnectAttr(connection.handle().get(), SQL_COPT_SS_BCP,
                                       odbc::AsAttribute(SQL_BCP_ON), SQL_IS_UINTEGER)))
    return nullptr;
  return BulkCopy(connection, dialect);
}

}  // namespace tailrace::sqlserver
