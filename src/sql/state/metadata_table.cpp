#include "sql/state/metadata_table.h"

#include <fmt/format.h>

#include "common/strings.h"

namespace tailrace::sql {

std::string QuoteIdentifiers(const Dialect& dialect, std::string_view sql) {
  std::string quoted;
  for (bool is_name = false; const std::string& part : Split(sql, '`'))
    quoted += std::exchange(is_name, !is_name) ? dialect.Quote(part) : part;
  return quoted;
}

Statement DefineMetadataTable(const Dialect& dialect, const std::string& table,
                              std::string_view columns) {
  const DialectFeatures& features = dialect.features();
  return dialect.BuildCreateMetadataTable(
      table,
      fmt::format(fmt::runtime(QuoteIdentifiers(dialect, columns)),
                  fmt::arg("text", features.text_type), fmt::arg("key", features.key_text_type),
                  fmt::arg("long", features.long_type)));
}

void EnsureMetadataSchema(const std::string& schema, Session& session,
                          StatementBatch& statement_batch) {
  statement_batch.Run({session.dialect().features().lock_state});
  if (!session.DescribeSchema(schema).exists)
    statement_batch.AddDdl("CREATE SCHEMA " + session.dialect().QuoteSchema(schema));
}

RowInserter::RowInserter(const Session& session, StatementBatch& statement_batch,
                         const std::string& table, const std::string& columns)
    : session_(session),
      statement_batch_(statement_batch),
      prefix_(fmt::format("INSERT INTO {} ({}) VALUES ", table,
                          QuoteIdentifiers(session.dialect(), columns))) {}

std::string RowInserter::BindText(std::string_view text, bool optional) {
  return optional && text.empty() ? "NULL" : session_.dialect().FormatLongText(text, insert_);
}

void RowInserter::AddRow(const std::vector<std::string>& values) {
  insert_.sql += fmt::format("{}({})", row_count_++ == 0 ? prefix_ : ", ", Join(values));
  const Capabilities& limits = session_.capabilities();
  if (row_count_ < limits.max_insert_rows && insert_.sql.size() < StatementBatch::kMaxBytes &&
      insert_.parameters.size() + values.size() <= limits.max_parameters)
    return;
  Finish();
  statement_batch_.Flush();
}

void RowInserter::Finish() {
  statement_batch_.Add(std::exchange(insert_, {}));
  row_count_ = 0;
}

void MetadataTable::DeletePipelineRows() {
  if (Exists()) statement_batch_.Add({"DELETE FROM " + BuildFromWhere()});
}

void MetadataTable::Drop() {
  if (Exists()) statement_batch_.Add(dialect_.BuildDropMetadataTable(QuoteTable()));
}

bool MetadataTable::Exists() {
  statement_batch_.Flush();
  return session_.Describe({connection_.schema, name_}).has_value();
}

std::string MetadataTable::BuildFromWhere() const {
  return fmt::format("{} WHERE pipeline = {}", QuoteTable(), pipeline_);
}

TextRows MetadataTable::QueryIfExists(const std::string& select) {
  return connection_.WithOpenDatabase(
      [&] { return Exists() ? session_.Query(select) : TextRows(); });
}

std::vector<int64_t> MetadataTable::QueryIds(const std::string& select) {
  return MapToVector(QueryIfExists(select),
                     [](const auto& row) { return ParseIntegerOrZero(row[0]); });
}

}  // namespace tailrace::sql
