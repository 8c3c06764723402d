#pragma once

#include <string>

#include "connectors/mysql/connection.h"
#include "model/schema/table_schema.h"

namespace tailrace::mysql {

// A cell of this source, from a query or the binlog, has the format that FormatSelectItem()
// selects: the server's text in UTC, or the column's bytes. Column::encoding is their character
// set, unless that is UTF-8.

std::string FormatSelectItem(const Column& column, const std::string& expression);

const Codec& SelectColumnCodec(Connection& connection, const Column& column);
// Returns the codec for text that must not be converted.
const Codec& GetPassthroughCodec();

inline bool IsZeroDate(std::string_view cell) {
  return cell.starts_with("0000-00-00") &&
         cell.find_first_not_of("0-: .") == std::string_view::npos;
}

}  // namespace tailrace::mysql
