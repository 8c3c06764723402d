#include "sql/state/reject_store.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "common/strings.h"

namespace tailrace::sql {
namespace {

constexpr const char* kRejectColumns =
    "id, source_id, source_table, `operation`, row_key, `column_name`, `error`, `old_row`, "
    "`new_row`, rejected_at";
constexpr size_t kMaxIdsPerStatement = 1000;

std::vector<std::string> BuildIdConditions(std::span<const int64_t> ids) {
  std::vector<std::string> conditions;
  for (const auto chunk : std::views::chunk(ids, kMaxIdsPerStatement))
    conditions.push_back(fmt::format("id IN ({})", fmt::join(chunk, ", ")));
  return conditions;
}

// `row` has the values of kRejectColumns.
Reject ParseReject(const std::vector<std::string>& row) {
  return {.id = ParseIntegerOrZero(row[0]),
          .table_id = row[1],
          .operation = ParseOperation(row[3]),
          .before = ParseImage(row[7]),
          .after = ParseImage(row[8]),
          .diagnostic = {.message = row[6], .location = {row[2], row[4], row[5]}},
          .rejected_at = WallTime(std::chrono::microseconds(ParseIntegerOrZero(row[9])))};
}

}  // namespace

std::vector<int64_t> SqlRejectStore::ListIds(size_t limit) {
  return QueryIds(
      dialect_.LimitRows(fmt::format("SELECT id FROM {} ORDER BY id", BuildFromWhere()), limit));
}

std::vector<Reject> SqlRejectStore::Fetch(std::span<const int64_t> ids) {
  if (ids.empty()) return {};
  const std::string select = fmt::format(
      "SELECT {} FROM {} AND ", QuoteIdentifiers(dialect_, kRejectColumns), BuildFromWhere());
  return connection_.WithOpenDatabase([&] {
    std::vector<Reject> rejects;
    if (!Exists()) return rejects;
    for (const std::string& condition : BuildIdConditions(ids))
      rejects.append_range(MapToVector(session_.Query(select + condition), ParseReject));
    std::ranges::sort(rejects, {}, &Reject::id);
    return rejects;
  });
}

void SqlRejectStore::Add(std::span<const Reject> rejects) {
  if (rejects.empty()) return;
  if (!Exists()) {
    EnsureMetadataSchema(connection_.schema, session_, statement_batch_);
    statement_batch_.Add(DefineMetadataTable(
        dialect_, QuoteTable(),
        "pipeline {key} NOT NULL, id {long} NOT NULL, source_id {text} NOT NULL, "
        "source_table {text} NOT NULL, `operation` {text} NOT NULL, row_key {text}, "
        "`column_name` {text}, `error` {text} NOT NULL, `old_row` {text}, `new_row` {text}, "
        "rejected_at {long} NOT NULL, PRIMARY KEY (pipeline, id)"));
  }
  // Replaces bytes that the target cannot store with '?'. For the descriptive columns, which may
  // quote the rejected text itself.
  const auto sanitize = [&](std::string text) {
    const bool unicode = session_.info().charset != Charset::kOther && IsUtf8(text);
    std::ranges::replace_if(
        text, [&](unsigned char c) { return c == 0 || (c >= 0x80 && !unicode); }, '?');
    return text;
  };
  RowInserter rows(session_, statement_batch_, QuoteTable(),
                   std::string("pipeline, ") + kRejectColumns);
  for (const Reject& reject : rejects) {
    const ErrorLocation& location = reject.diagnostic.location;
    rows.AddRow({pipeline_, std::to_string(reject.id), dialect_.QuoteLiteral(reject.table_id),
                 dialect_.QuoteLiteral(sanitize(location.table)),
                 dialect_.QuoteLiteral(GetName(reject.operation)),
                 rows.BindText(sanitize(location.key)),
                 rows.BindText(sanitize(location.column), /*optional=*/true),
                 rows.BindText(sanitize(reject.diagnostic.message)),
                 rows.BindText(ToJson(reject.before), /*optional=*/true),
                 rows.BindText(ToJson(reject.after), /*optional=*/true),
                 std::to_string(reject.rejected_at.time_since_epoch().count())});
  }
  rows.Finish();
  statement_batch_.Flush();
}

void SqlRejectStore::Update(std::span<const Reject> added, std::span<const int64_t> removed) {
  Add(added);
  if (removed.empty() || !Exists()) return;
  for (const std::string& condition : BuildIdConditions(removed))
    statement_batch_.Add({fmt::format("DELETE FROM {} AND {}", BuildFromWhere(), condition)});
}

}  // namespace tailrace::sql
