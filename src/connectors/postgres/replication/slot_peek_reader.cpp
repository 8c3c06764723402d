#include "connectors/postgres/replication/slot_peek_reader.h"

#include <fmt/format.h>

#include <utility>

#include "connectors/postgres/copy_format.h"
#include "connectors/postgres/replication/slots.h"

namespace tailrace::postgres {
namespace {

constexpr Lsn kMinSplitBytes = Lsn{4} << 20;
constexpr const char* kDecodePurpose = "decode its backlog";

std::string BuildPeekSql(const std::string& slot, const SlotOptions& options, Lsn until) {
  return fmt::format(
      "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes({}, '{}', NULL, 'proto_version', "
      "'1', 'publication_names', {}{}{})) TO STDOUT (FORMAT binary)",
      QuoteLiteral(slot), FormatLsn(until), QuoteLiteral(Quote(options.publication)),
      options.binary ? ", 'binary', 'true'" : "", options.messages ? ", 'messages', 'true'" : "");
}

// A copy of the slot would not wait for synchronized_standby_slots, as the original does.
bool MayCopySlot(Connection& connection) {
  return connection.QueryBool(
      "SELECT count(*) < current_setting('max_replication_slots')::int AND "
      "coalesce(current_setting('synchronized_standby_slots', true), '') = '' AS may "
      "FROM pg_replication_slots");
}

// True for errors that streaming avoids, such as temp_file_limit, a missing function privilege, or
// a failover slot that cannot be copied.
bool IsPeekUnavailable(const ServerError& error) {
  return error.sqlstate().starts_with("53") || error.sqlstate().starts_with("54") ||
         error.sqlstate() == "42501" || error.sqlstate() == "0A000";
}

}  // namespace

SlotPeekReader::SlotPeekReader(const Url& url, const Context& context, const SlotOptions& options,
                               Lsn from, Lsn until)
    : delivered_lsn_(from) {
  const auto add_query = [&]() -> LsnRangeQuery& {
    auto connection = std::make_unique<Connection>(url, Role::kSource, context);
    if (options.raw_text) connection->DisableEncodingConversion();
    return queries_.emplace_back(std::move(connection), until);
  };
  LsnRangeQuery& first = add_query();
  if (until - from < kMinSplitBytes || !MayCopySlot(*first.connection)) {
    first.connection->Send(BuildPeekSql(options.slot, options, until), kDecodePurpose);
    return;
  }
  // Connects before any query is sent, which a failure would leave running.
  Connection& second = *add_query().connection;
  // Splits before the midpoint, because the second query must also read through the first range.
  first.until = from + ((until - from) / 5 * 2);
  first.connection->Send(BuildPeekSql(options.slot, options, first.until), kDecodePurpose);
  const std::string copy = fmt::format("{}_{}", options.slot, second.backend_pid());
  second.Send(fmt::format("SELECT pg_copy_logical_replication_slot({0}, {1}, true); "
                          "SELECT pg_replication_slot_advance({1}, '{2}'); {3}; "
                          "SELECT pg_drop_replication_slot({1})",
                          QuoteLiteral(options.slot), QuoteLiteral(copy), FormatLsn(first.until),
                          BuildPeekSql(copy, options, until)),
              kDecodePurpose);
}

SlotPeekReader::~SlotPeekReader() { CancelAll(); }

void SlotPeekReader::CancelAll() {
  for (const LsnRangeQuery& query : queries_) query.connection->Cancel();
  queries_.clear();
}

std::optional<std::string_view> SlotPeekReader::TryReadMessage() {
  while (!queries_.empty()) {
    LsnRangeQuery& query = queries_.front();
    std::optional<std::string_view> row;
    try {
      row = TryReadRow(query);
    } catch (const ServerError& error) {
      if (query.has_rows || !IsPeekUnavailable(error)) throw;
      CancelAll();
    }
    if (!row) break;
    if (row->empty()) {
      delivered_lsn_ = query.until;
      queries_.pop_front();
      continue;
    }
    if (!std::exchange(query.has_rows, true)) ThrowIfPublicationWasSkipped(*query.connection);
    ByteReader fields(GetCopyRowFields(*row));
    if (!fields.rest().empty()) return fields.ReadBytes(fields.Read<uint32_t>());
  }
  return std::nullopt;
}

std::optional<std::string_view> SlotPeekReader::TryReadRow(LsnRangeQuery& query) {
  while (!query.copying) {
    if (query.connection->busy()) return std::nullopt;
    query.copying = PQresultStatus(query.connection->NextResult().get()) == PGRES_COPY_OUT;
  }
  return query.connection->TryCopyData();
}

void SlotPeekReader::WaitForData(Duration timeout) {
  LsnRangeQuery& query = queries_.front();
  if (!query.has_rows && wait_timer_.ShouldLog()) {
    query.connection->context().log->Info("waiting for the source to decode its backlog");
  }
  query.connection->Receive(timeout);
}

}  // namespace tailrace::postgres
