#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "support/rows.h"

namespace tailrace::test {

// Generates the same sequence with every standard library, so that a seed reproduces a history.
class SeededRandom {
 public:
  explicit SeededRandom(uint32_t seed, bool allow_empty_strings = true)
      : engine_(seed), allow_empty_strings_(allow_empty_strings) {}

  size_t NextBelow(size_t limit) { return engine_() % limit; }
  bool OneIn(size_t odds) { return NextBelow(odds) == 0; }
  const char* NextText();

 private:
  std::mt19937 engine_;
  bool allow_empty_strings_;
};

// Returns four schemas: single-column key, composite key, key columns only, and no key.
std::vector<SchemaPtr> MakeModelSchemas();

// Splits `log` into one or more batches at random offsets.
std::vector<Events> SplitRandomly(const Events& log, SeededRandom& random);

SchemaPtr EnableSoftDeletes(const SchemaPtr& schema);

// Reference model: a table that changes at random and logs the changes in every form that a source
// may use. Its key and value domains are small, so changes often affect the same rows.
class TableModel {
 public:
  // `index` is the table index in events. With `full_row_images`, after images have no absent cell.
  TableModel(SchemaPtr schema, uint32_t index, SeededRandom& random, bool full_row_images = false);

  // Makes one statement's changes, perhaps none, and appends them to `log`.
  void ApplyRandomStatement(Events& log);

  [[nodiscard]] const SchemaPtr& schema() const { return schema_; }
  [[nodiscard]] const Rows& rows() const { return rows_; }
  // Returns the expected target rows. With soft deletes, each line ends with the deleted flag.
  [[nodiscard]] Rows GetExpectedRows() const;

 private:
  using Values = std::vector<std::string>;

  Values GenerateRow();
  Values PickRandomRow();
  [[nodiscard]] bool IsKeyColumn(size_t column) const;
  [[nodiscard]] bool IsKeyUnused(const Values& row) const;
  [[nodiscard]] Values ReplaceKey(Values row, const Values& other) const;
  std::string MakeBeforeImage(const Values& row);

  void InsertRow(const Values& row, Events& log);
  void DeleteRow(const Values& row, Events& log);
  // Gives the row the key of `key`, changes some of its other values, and returns the result.
  Values UpdateRow(const Values& row, const Values& key, Events& log);
  void RecordDeletedRow(const std::string& row);
  void ShiftKeys(Events& log);
  void LogEvent(Event event, Events& log) const;

  SchemaPtr schema_;
  uint32_t index_;
  SeededRandom& random_;
  bool full_row_images_;
  Rows rows_;
  Rows deleted_rows_;  // The last values of deleted rows and of keys vacated by updates.
};

}  // namespace tailrace::test
