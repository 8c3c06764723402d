#include "odbc/parameters.h"

#include <algorithm>
#include <bit>

namespace tailrace::odbc {
namespace {

constexpr size_t kMaxArrayRows = 32'000;  // The limit of a Db2 blocked insert.
constexpr size_t kMinBufferWidth = 8;
constexpr size_t kMaxVarcharBytes = 4000;  // Oracle treats a longer value as a LONG.

size_t GetBufferWidth(SQLLEN length) { return std::max<SQLLEN>(length, kMinBufferWidth); }

}  // namespace

bool ParameterArray::CanAdd(const ParameterRow& row, size_t max_bytes) const {
  if (rows_ == 0) return true;
  size_t width = 0;
  for (size_t index = 0; index < descriptors_.size(); ++index)
    width += std::max(buffers_[index].width, GetBufferWidth(row.lengths[index]));
  return rows_ < kMaxArrayRows && (rows_ + 1) * width <= max_bytes && !has_long_value_ &&
         !HasLongValue(row);
}

void ParameterArray::Add(const ParameterRow& row) {
  for (size_t index = 0; index < descriptors_.size(); ++index)
    buffers_[index].width = std::max(buffers_[index].width, GetBufferWidth(row.lengths[index]));
  has_long_value_ = HasLongValue(row);
  buffered_rows_.Append(row);
  ++rows_;
}

void ParameterArray::Clear() {
  buffered_rows_.Clear();
  rows_ = 0;
  for (ColumnBuffer& buffer : buffers_) buffer.width = 0;
}

bool ParameterArray::HasLongValue(const ParameterRow& row) const {
  for (size_t index = 0; index < descriptors_.size(); ++index) {
    if (std::cmp_greater(row.lengths[index], descriptors_[index].lob_threshold_bytes)) return true;
  }
  return false;
}

SQLRETURN ParameterArray::BindTo(SQLHSTMT statement) {
  FillColumnBuffers();
  SQLRETURN result = SQL_SUCCESS;
  row_statuses_.assign(rows_, SQL_PARAM_SUCCESS);
  processed_ = rows_;
  if (rows_ > 1) {
    SQLSetStmtAttr(statement, SQL_ATTR_PARAMS_PROCESSED_PTR, &processed_, 0);
    result = SQLSetStmtAttr(statement, SQL_ATTR_PARAMSET_SIZE, AsAttribute(rows_), 0);
    // A warning means that the driver substituted another array size.
    if (result != SQL_SUCCESS) return SQL_ERROR;
    result = SQLSetStmtAttr(statement, SQL_ATTR_PARAM_STATUS_PTR, row_statuses_.data(), 0);
  }
  for (size_t index = 0; index < descriptors_.size() && SQL_SUCCEEDED(result); ++index)
    result = Bind(statement, index);
  return result;
}

bool ParameterArray::AllSucceeded() const {
  return std::ranges::none_of(row_statuses_, [](SQLUSMALLINT status) {
    return status == SQL_PARAM_ERROR || status == SQL_PARAM_UNUSED;
  });
}

void ParameterArray::FillColumnBuffers() {
  for (ColumnBuffer& buffer : buffers_) {
    // Some drivers search for a null terminator regardless of the length indicator.
    buffer.values.assign((buffer.width * rows_) + sizeof(SQLWCHAR), 0);
    buffer.lengths.resize(rows_);
  }
  const char* next = buffered_rows_.bytes.data();
  auto length = buffered_rows_.lengths.begin();
  for (size_t row = 0; row < rows_; ++row) {
    for (ColumnBuffer& buffer : buffers_) {
      const SQLLEN size = std::max<SQLLEN>(buffer.lengths[row] = *length++, 0);
      std::copy_n(next, size, &buffer.values[row * buffer.width]);
      next += size;
    }
  }
}

SQLRETURN ParameterArray::Bind(SQLHSTMT statement, size_t index) {
  const ParameterDescriptor& descriptor = descriptors_[index];
  ColumnBuffer& buffer = buffers_[index];
  const bool is_long = buffer.width > descriptor.lob_threshold_bytes;
  const auto bind = [&](int c_type, int sql_type, size_t size) {
    // Rounds small sizes up, since a server caches one plan per declared size.
    constexpr size_t kMaxRoundedSize = 512;
    if (size > 0 && size <= kMaxRoundedSize) size = std::bit_ceil(size);
    return SQLBindParameter(statement, index + 1, SQL_PARAM_INPUT, static_cast<SQLSMALLINT>(c_type),
                            static_cast<SQLSMALLINT>(sql_type), size, 0, buffer.values.data(),
                            static_cast<SQLLEN>(buffer.width), buffer.lengths.data());
  };
  switch (descriptor.buffer_type) {
    case BufferType::kInteger:
      return bind(SQL_C_SBIGINT, SQL_BIGINT, 0);
    case BufferType::kDouble:
      return bind(SQL_C_DOUBLE, SQL_DOUBLE, 0);
    case BufferType::kAscii:
      return bind(SQL_C_CHAR, SQL_VARCHAR, buffer.width);
    case BufferType::kBytes:
      return bind(SQL_C_BINARY, is_long ? SQL_LONGVARBINARY : SQL_VARBINARY, buffer.width);
    default: {
      const size_t units = buffer.width / sizeof(SQLWCHAR);
      if (descriptor.national)
        return bind(SQL_C_WCHAR, is_long ? SQL_WLONGVARCHAR : SQL_WVARCHAR, units);
      // A driver may interpret this size as bytes, and truncate the value to it.
      if (is_long) return bind(SQL_C_WCHAR, SQL_LONGVARCHAR, 3 * units);
      return bind(SQL_C_WCHAR, SQL_VARCHAR, std::min(3 * units, std::max(units, kMaxVarcharBytes)));
    }
  }
}

}  // namespace tailrace::odbc
