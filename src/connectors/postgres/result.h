#pragma once

#include <libpq-fe.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/map_to_vector.h"
#include "common/strings.h"

namespace tailrace::postgres {

// One row of a Result, read by column name. NULL reads as "", 0 and false.
class Record {
 public:
  Record(const PGresult* result, int row) : result_(result), row_(row) {}

  [[nodiscard]] std::string GetText(int column) const { return PQgetvalue(result_, row_, column); }
  [[nodiscard]] std::string GetText(const char* name) const {
    return GetText(PQfnumber(result_, name));
  }
  [[nodiscard]] bool GetBool(const char* name) const { return GetText(name) == "t"; }

  template <typename Int = int64_t>
  [[nodiscard]] Int GetNumber(const char* name) const {
    return ToNumber<Int>(GetText(name)).value_or(0);
  }

 private:
  const PGresult* result_;
  int row_;
};

class Result {
 public:
  explicit Result(PGresult* result) : result_(result, PQclear) {}

  explicit operator bool() const { return result_ != nullptr; }
  [[nodiscard]] PGresult* get() const { return result_.get(); }
  [[nodiscard]] int size() const { return PQntuples(get()); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  // The number of rows that the statement changed or returned.
  [[nodiscard]] int64_t affected_rows() const {
    return ToNumber<int64_t>(PQcmdTuples(get())).value_or(0);
  }
  Record operator[](int row) const { return {get(), row}; }

  [[nodiscard]] std::vector<std::string> GetFirstColumn() const {
    return MapToVector(*this, [](const Record& row) { return row.GetText(0); });
  }

  [[nodiscard]] std::vector<std::vector<std::string>> ToTextRows() const {
    std::vector<std::vector<std::string>> rows(size());
    for (int row = 0; row < size(); ++row) {
      for (int column = 0; column < PQnfields(get()); ++column)
        rows[row].push_back((*this)[row].GetText(column));
    }
    return rows;
  }

  struct Iterator {
    const Result* result;
    int row;

    Record operator*() const { return (*result)[row]; }
    void operator++() { ++row; }
    bool operator==(const Iterator&) const = default;
  };

  [[nodiscard]] Iterator begin() const { return {this, 0}; }
  [[nodiscard]] Iterator end() const { return {this, size()}; }

 private:
  std::unique_ptr<PGresult, decltype(&PQclear)> result_;
};

}  // namespace tailrace::postgres
