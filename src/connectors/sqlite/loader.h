#pragma once

#include "connectors/sqlite/database.h"
#include "sql/spi/statement_batch.h"

// Binds values so that SQLite stores them exactly, or throws a row Error.
namespace tailrace::sqlite {

int64_t ExecuteBound(Database& database, sqlite3_stmt* prepared, const sql::Statement& statement);

// Inserts all rows with one prepared statement, which is SQLite's fastest load method.
// `insert_into` is the start of the statement, with any conflict clause.
void LoadRows(Database& database, const std::string& insert_into, const sql::BulkLoadRequest& load);

}  // namespace tailrace::sqlite
