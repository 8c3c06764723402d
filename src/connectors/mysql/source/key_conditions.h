#pragma once

#include <span>
#include <string>

#include "model/change/row.h"
#include "model/schema/table_schema.h"

// SQL predicates on the primary key, by which InnoDB clusters rows.
namespace tailrace::mysql {

// Whether the functions below support the key of `table`.
bool HasComparableKey(const TableSchema& table);

// Returns the resume token of a scan whose last row is `row`.
std::string MakeResumeToken(const TableSchema& table, Row row);
std::string FormatResumePredicate(const TableSchema& table, const std::string& resume_token);
// See Snapshot::MakeKeyPredicate().
std::string FormatKeyPredicate(const TableSchema& table, std::span<const Row> rows);

// A condition that `row` meets. It compares only the short values that a literal matches exactly,
// which include the key, so a row that differs in other columns meets it too.
std::string FormatRowCondition(const TableSchema& table, Row row);

}  // namespace tailrace::mysql
