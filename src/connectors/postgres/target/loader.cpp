#include "connectors/postgres/target/loader.h"

#include <fmt/format.h>

#include "connectors/postgres/copy_format.h"
#include "connectors/postgres/target/dialect.h"
#include "connectors/postgres/target/encoder.h"

namespace tailrace::postgres {
namespace {

constexpr size_t kCopyFlushBytes = size_t{128} * 1024;

class RowEncoder {
 public:
  RowEncoder(const sql::BulkLoadRequest& load, int server_version)
      : load_(load), cells_(load.columns.size()) {
    for (const sql::LoadColumn& column : load.columns) {
      const ValueEncoder& encoder = encoders_.emplace_back(column, server_version);
      binary_ = binary_ && encoder.has_binary();
      all_pass_through_ = all_pass_through_ && encoder.passes_through();
    }
  }

  [[nodiscard]] bool binary() const { return binary_; }

  void Append(std::string& out, size_t row) {
    if (binary_) AppendBigEndian(out, static_cast<int16_t>(cells_.size()));
    if (all_pass_through_) {
      load_.read_row(row, cells_);
      const size_t start = out.size();
      out.resize(start + Row::GetPackedSize(cells_));
      Row::PackInto(&out[start], cells_);
    } else if (binary_) {
      load_.VisitRow(row, cells_,
                     [&](size_t column, Cell cell) { AppendBinary(out, column, cell); });
    } else {
      load_.VisitRow(row, cells_,
                     [&](size_t column, Cell cell) { AppendField(out, column, cell); });
      out.back() = '\n';
    }
  }

 private:
  void AppendBinary(std::string& out, size_t column, Cell cell) {
    AppendBigEndian(out, cell.size);
    if (cell.null()) return;
    const size_t start = out.size();
    encoders_[column].AppendBinary(out, cell, scratch_);
    StoreBigEndian(&out[start - sizeof(int32_t)], static_cast<int32_t>(out.size() - start));
  }

  void AppendField(std::string& out, size_t column, Cell cell) {
    if (cell.null()) {
      out += "\\N\t";
      return;
    }
    text_.clear();
    encoders_[column].AppendText(text_, cell, scratch_);
    for (const char c : text_) {
      switch (c) {
        case '\\':
          out += "\\\\";
          break;
        case '\t':
          out += "\\t";
          break;
        case '\n':
          out += "\\n";
          break;
        case '\r':
          out += "\\r";
          break;
        default:
          out += c;
      }
    }
    out += '\t';
  }

  const sql::BulkLoadRequest& load_;
  std::vector<ValueEncoder> encoders_;
  bool binary_ = true;
  bool all_pass_through_ = true;

  std::vector<Cell> cells_;
  sql::ConversionBuffers scratch_;
  std::string text_;
};

// Parses the error's context, such as "COPY orders, line 7, column note: ...".
ErrorLocation ParseErrorLocation(const ServerError& error, const sql::BulkLoadRequest& load) {
  constexpr std::string_view kLine = ", line ";
  const std::string& context = error.context();
  const size_t at = context.find(kLine, context.find("COPY "));
  if (at == std::string::npos) return {};
  std::string_view rest = std::string_view(context).substr(at + kLine.size());
  const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
  rest.remove_prefix(digits.size());
  ErrorLocation location;
  const size_t line = ToNumber<size_t>(digits).value_or(0);
  if (line >= 1 && line <= load.rows) location.key = load.format_key(line - 1);
  for (const sql::LoadColumn& column : load.columns) {
    if (rest.substr(0, rest.find_first_of(":\n")) == ", column " + column.name) {
      location.column = column.source->name;
    }
  }
  return location;
}

void SendRows(Connection& connection, RowEncoder& encoder, size_t rows) {
  std::string buffer(encoder.binary() ? kCopyHeader : "");
  for (size_t row = 0; row < rows; ++row) {
    encoder.Append(buffer, row);
    if (buffer.size() < kCopyFlushBytes) continue;
    connection.PutCopyData(buffer);
    buffer.clear();
  }
  if (encoder.binary()) buffer += kCopyTrailer;
  connection.PutCopyData(buffer);
}

void AbortCopy(Connection& connection) {
  try {
    connection.PutCopyEnd("a row cannot be converted");
    connection.Finish();
  } catch (const ServerError&) {  // NOLINT(bugprone-empty-catch): the error is expected.
  }
}

}  // namespace

void CopyIn(Connection& connection, const sql::BulkLoadRequest& load) {
  RowEncoder encoder(load, connection.major_version());
  connection.Query(
      fmt::format("COPY {} ({}) FROM STDIN (FORMAT {}{})", load.table,
                  GetPostgresDialect().QuoteAll(load.GetColumnNames()),
                  encoder.binary() ? "binary" : "text", load.into_new_table ? ", FREEZE" : ""),
      "load " + load.table);
  try {
    SendRows(connection, encoder, load.rows);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kRow) AbortCopy(connection);
    throw;
  }
  try {
    connection.PutCopyEnd();
    connection.Finish();
  } catch (const ServerError& error) {
    if (error.kind() == ErrorKind::kRow) throw error.WithLocation(ParseErrorLocation(error, load));
    throw;
  }
}

}  // namespace tailrace::postgres
