#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "common/error.h"

// The libFuzzer targets. Each accepts arbitrary bytes and returns the number of items parsed. An
// Error is a valid rejection; any other exception or a crash is a bug.
namespace tailrace::fuzz {

// A file of any capture tool's events.
size_t ReadFeed(std::string_view text);
// Messages, each after its size in two bytes.
size_t ReadPgoutput(std::string_view bytes);
// The events of a file, without its first four bytes and without checksums.
size_t ReadBinaryLog(std::string_view bytes);
// A document, after its size in two bytes, and then the edits of a partial update.
size_t ReadBinaryJson(std::string_view bytes);
// One value, parsed as every type in both text and PostgreSQL binary format.
size_t ReadValue(std::string_view bytes);
// Each line is parsed as a URL, a binlog position, a schedule and MySQL SQL.
size_t ReadTexts(std::string_view text);
// A SQLite CREATE TABLE statement.
size_t ReadSqliteTable(std::string_view sql);

// Returns the parsers, keyed by seed directory name.
inline const std::map<std::string, size_t (*)(std::string_view)>& GetParsers() {
  static const std::map<std::string, size_t (*)(std::string_view)> parsers{
      {"feeds", ReadFeed},
      {"pgoutput", ReadPgoutput},
      {"binary-log", ReadBinaryLog},
      {"values", ReadValue},
      {"binary-json", ReadBinaryJson},
      {"texts", ReadTexts},
      {"sqlite-table", ReadSqliteTable}};
  return parsers;
}

// Returns 1 if `action` succeeds and 0 if it throws an Error.
inline size_t CountSuccess(const std::function<void()>& action) {
  try {
    action();
    return 1;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace tailrace::fuzz
