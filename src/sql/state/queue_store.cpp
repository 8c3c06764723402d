#include "sql/state/queue_store.h"

#include <fmt/format.h>

#include <algorithm>

namespace tailrace::sql {
namespace {

Error MakeEntryRemovedError() {
  return {
      ErrorKind::kTransient,
      {.message = "an entry of the pending-change queue was removed by a concurrent transaction"}};
}

}  // namespace

void SqlQueueStore::Append(const std::string& queue, const std::string& text) {
  CreateTable();
  // DuckDB 1.5 fails on a plain max(id) when its statistics rule out every stored row.
  const std::string id = statement_batch_.Flush().Query("SELECT coalesce(max(id + 1), 1) FROM " +
                                                        BuildQueueFromWhere(queue))[0][0];
  RowInserter row(session_, statement_batch_, QuoteTable(), "pipeline, `queue`, id, `body`");
  row.AddRow({pipeline_, dialect_.QuoteLiteral(queue), id, row.BindText(text)});
  row.Finish();
  statement_batch_.Flush();
}

std::vector<int64_t> SqlQueueStore::ListIds(const std::string& queue) {
  return QueryIds(fmt::format("SELECT id FROM {} ORDER BY id", BuildQueueFromWhere(queue)));
}

std::string SqlQueueStore::Fetch(const std::string& queue, int64_t id) {
  TextRows found = connection_.WithOpenDatabase([&] {
    return statement_batch_.Flush().Query(fmt::format(
        "SELECT {} FROM {} AND id = {}", dialect_.Quote("body"), BuildQueueFromWhere(queue), id));
  });
  if (found.empty()) throw MakeEntryRemovedError();
  return std::move(found[0][0]);
}

std::optional<std::string> SqlQueueStore::FindLast(const std::string& queue) {
  const TextRows rows = QueryIfExists(fmt::format(
      "SELECT {} FROM {} ORDER BY id", dialect_.Quote("body"), BuildQueueFromWhere(queue)));
  return rows.empty() ? std::nullopt : std::optional(rows.back()[0]);
}

void SqlQueueStore::Remove(const std::string& queue, int64_t id) {
  statement_batch_.Add(
      {.sql = fmt::format("DELETE FROM {} AND id = {}", BuildQueueFromWhere(queue), id),
       .on_count = [](int64_t rows) {
         if (rows != 1) throw MakeEntryRemovedError();
       }});
}

void SqlQueueStore::Clear(const std::string& queue) {
  if (Exists()) statement_batch_.Add({"DELETE FROM " + BuildQueueFromWhere(queue)});
}

void SqlQueueStore::CreateTable() {
  if (Exists()) return;
  statement_batch_.Add(DefineMetadataTable(
      dialect_, QuoteTable(),
      "pipeline {key} NOT NULL, `queue` VARCHAR(32) NOT NULL, id {long} NOT NULL, "
      "`body` {text} NOT NULL, PRIMARY KEY (pipeline, `queue`, id)"));
}

// Called for each entry, so the cheap catalog lookup comes first.
bool SqlQueueStore::Exists() {
  statement_batch_.Flush();
  return std::ranges::contains(session_.FindSchemasWithTable(name_), connection_.schema) ||
         MetadataTable::Exists();
}

std::string SqlQueueStore::BuildQueueFromWhere(const std::string& queue) const {
  return fmt::format("{} AND {} = {}", BuildFromWhere(), dialect_.Quote("queue"),
                     dialect_.QuoteLiteral(queue));
}

}  // namespace tailrace::sql
