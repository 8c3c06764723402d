#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "columnar/arrow_c.h"

namespace tailrace::io {

// An error message from an ADBC driver. The connector maps it to an ErrorKind.
class AdbcException : public std::runtime_error {
 public:
  AdbcException(const std::string& message, int vendor_code)
      : std::runtime_error(message), code(vendor_code) {}

  int code;  // The vendor error code, or 0.
};

// One connection through an ADBC driver, which is loaded at run time.
class AdbcSession {
 public:
  using Options = std::vector<std::pair<std::string, std::string>>;

  // `options` must include `driver`.
  explicit AdbcSession(const Options& options);
  ~AdbcSession();

  // Returns the number of affected rows, or 0 if the driver reports -1, as DuckDB does for none. A
  // stop request cancels the statement if the driver supports cancellation.
  int64_t Execute(const std::string& sql, const std::stop_token& stop = {});
  std::vector<std::vector<std::string>> Query(const std::string& sql);
  void Select(const std::string& sql, columnar::OwnedArrowStream& rows);
  // For drivers that stream results: keeps the statement alive until the next BeginSelect().
  void BeginSelect(const std::string& sql, columnar::OwnedArrowStream& rows,
                   const std::stop_token& stop);
  // Like Execute(), with the single row of `parameters` bound. For a `SELECT 1`, returns the number
  // of rows found. The statement stays prepared until ClearPreparedStatements().
  int64_t ExecutePrepared(const std::string& sql, columnar::OwnedArrowStream& parameters);
  void ClearPreparedStatements();
  // Creates a temporary table from the stream.
  void IngestTemporary(const std::string& table, columnar::OwnedArrowStream& stream);

 private:
  struct Handles;

  std::unique_ptr<Handles> handles_;
};

}  // namespace tailrace::io
