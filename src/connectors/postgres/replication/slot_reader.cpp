#include "connectors/postgres/replication/slot_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "connectors/postgres/codecs.h"
#include "connectors/postgres/origins.h"
#include "connectors/postgres/replication/pgoutput.h"
#include "connectors/postgres/replication/slot_peek_reader.h"
#include "connectors/postgres/replication/slots.h"
#include "connectors/postgres/replication/timelines.h"
#include "connectors/postgres/source/large_objects.h"

namespace tailrace::postgres {
namespace {

constexpr Duration kCloseTimeout(2000);
// An unread peek query holds back vacuum on the source; streaming does not.
constexpr Duration kPeekIdleTimeout(60'000);
constexpr Duration kStandbyCheckInterval(2000);
constexpr int kMessagesPerClockCheck = 512;
// A local server spends more time sending each message separately than decoding it. So while the
// lag exceeds kCoalesceLagThreshold, the reader sleeps and lets its receive buffer fill, which
// coalesces messages.
constexpr Duration kCoalesceLagThreshold(500);
constexpr Duration kCoalesceDelay(50);
constexpr int kReceiveBufferBytes = 1 << 20;

const TableSchema& GetSchema(const TableState& table) { return *table.schema; }

bool StoresTextAsBytes(const TableState& table) {
  return table.schema->replication_options.stores_text_as_bytes();
}

// The publication or slot does not exist, the slot is invalidated, or a WAL segment is missing.
bool IsGapError(const ServerError& error) {
  return error.sqlstate() == "42704" || error.sqlstate() == "55000" || error.sqlstate() == "58P01";
}

// Reads the backlog, if the plan has one, and then streams.
class SlotReader final : public ChangeLogReader {
 public:
  SlotReader(Connection& sql_connection, std::span<const TableState> tables, const ReadPlan& plan,
             StreamAnomalies& anomalies)
      : stream_(sql_connection.url(), Role::kReplication, sql_connection.context()),
        // pgoutput's binary option applies to all columns, and only the common types have binary
        // codecs.
        options_{.slot = plan.slot,
                 .publication = plan.publication,
                 .binary = stream_.major_version() >= 14 &&
                           std::ranges::all_of(tables, HasOnlyBinaryColumns, GetSchema),
                 .raw_text = std::ranges::any_of(tables, StoresTextAsBytes),
                 .messages = stream_.major_version() >= kFirstVersionWithMessages &&
                             !plan.target_database_ids.empty()},
        sql_connection_(sql_connection),
        target_database_ids_(plan.target_database_ids),
        tables_(tables),
        transactions_(anomalies.transactions),
        has_oid_columns_(std::ranges::any_of(tables, HasOidColumns, GetSchema)),
        timeline_(QueryCurrentTimeline(stream_)),
        decoder_(tables, plan.from, plan.until, anomalies, plan.target_database_ids),
        durable_(plan.from) {
    if (plan.timeline && *plan.timeline != timeline_)
      throw Error(ErrorKind::kTransient, {.message = "the source has failed over"});
    if (options_.raw_text) stream_.DisableEncodingConversion();
    if (plan.peek_until <= plan.from) return;
    peek_reader_ = std::make_unique<SlotPeekReader>(stream_.url(), stream_.context(), options_,
                                                    plan.from, plan.peek_until);
  }

  ReadResult Read(Batch& batch, const ReadLimit& limit) override {
    const size_t first_change = batch.changes.size();
    try {
      if (peek_reader_) {
        ReadBacklog(batch, limit);
      } else if (!decoder_.finished()) {
        ReadStream(batch, limit);
      }
    } catch (const ServerError& error) {
      if (!IsGapError(error)) throw;
      ThrowIfAnyError(
          {{.message = "the slot can no longer be read: " + error.diagnostics()[0].message,
            .hint = kReinitializeHint,
            .code = ErrorCode::kLogGap}});
    }
    if (decoder_.has_skipped_echo() && !has_checked_echo_origin_) {
      ThrowIfAnyError(CheckEchoOrigin(sql_connection_, target_database_ids_));
      has_checked_echo_origin_ = true;
    }
    if (has_oid_columns_) {
      CheckLargeObjectReferences(sql_connection_, tables_,
                                 std::span(batch.changes).subspan(first_change), transactions_);
    }
    decoder_.SetBatchPosition(batch);
    batch.end = MakePosition(GetLsn(batch.end), timeline_);
    in_transaction_ = !batch.complete;
    last_read_time_ = Clock::now();
    return {.finished = decoder_.finished() && !peek_reader_,
            .check_catalog = decoder_.TakeCatalogStaleFlag()};
  }

  void Acknowledge(const Position& durable) override {
    durable_ = GetLsn(durable);
    if (streaming_) SendStatus(durable_, /*ask_for_reply=*/true);
    if (!in_transaction_ && Clock::now() - last_read_time_ > kPeekIdleTimeout) peek_reader_.reset();
  }

  void Close(const Position& durable) override {
    durable_ = GetLsn(durable);
    peek_reader_.reset();
    try {
      stream_.SetShutdownTimeout(kCloseTimeout);
      if (!streaming_) StartStream();
      SendStatus(durable_, /*ask_for_reply=*/false);
      // The server replies once it has processed the acknowledgement and released the slot.
      stream_.PutCopyEnd();
      while (!stream_.AwaitCopyData().empty()) {
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next run acknowledges.
    }
  }

 private:
  static Duration GetRemainingTime(const ReadLimit& limit) {
    return std::chrono::ceil<Duration>(limit.deadline - Clock::now());
  }

  static bool IsWithinLimit(const Batch& batch, const ReadLimit& limit, int message_count) {
    return batch.bytes() < limit.bytes &&
           (message_count % kMessagesPerClockCheck != 0 || Clock::now() < limit.deadline);
  }

  void ReadBacklog(Batch& batch, const ReadLimit& limit) {
    for (int messages = 1; IsWithinLimit(batch, limit, messages); ++messages) {
      const auto message = peek_reader_->TryReadMessage();
      if ((message || peek_reader_->ended()) && !std::exchange(backlog_checked_, true)) CheckSlot();
      if (message) {
        if (decoder_.Decode(*message, batch) && limit.stop_at_commit) return;
      } else if (peek_reader_->ended()) {
        decoder_.AdvanceTo(peek_reader_->delivered_lsn(), backlog_as_of_);
        peek_reader_.reset();
        // Streams even if reading is finished: the slot releases only WAL that the stream has
        // passed, and the stream can advance while the target is busy.
        return OpenStream();
      } else if (const Duration timeout = GetRemainingTime(limit); timeout > Duration::zero()) {
        peek_reader_->WaitForData(timeout);
      } else {
        return;
      }
    }
  }

  void StartStream() {
    if (stream_.url().local()) stream_.SetReceiveBufferSize(kReceiveBufferBytes);
    stream_.Query(
        fmt::format(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names {}{}{})",
            Quote(options_.slot), FormatLsn(decoder_.current_lsn()),
            QuoteLiteral(Quote(options_.publication)), options_.binary ? ", binary 'true'" : "",
            options_.messages ? ", messages 'true'" : ""),
        "start sending its log");
    streaming_ = true;
    SendStatus(durable_, /*ask_for_reply=*/true);
  }

  // The server silently starts at the slot's position. If the target has no pipeline lock, a
  // process that is about to be fenced may have re-created the slot since it was checked.
  void CheckSlot() const {
    const std::optional<Slot> slot = FindSlot(sql_connection_, options_.slot);
    if (slot && slot->confirmed_flush_lsn <= durable_) return;
    throw Error(ErrorKind::kTransient,
                {.message = "another process has moved the replication slot"});
  }

  void OpenStream() {
    StartStream();
    CheckSlot();
  }

  void ReadStream(Batch& batch, const ReadLimit& limit) {
    // The setting can change while the pipeline runs.
    if (Clock::now() >= next_standby_check_) {
      ThrowIfAnyError(CheckSynchronousStandbys(sql_connection_));
      next_standby_check_ = Clock::now() + kStandbyCheckInterval;
    }
    if (!streaming_) OpenStream();
    for (int messages = 1; IsWithinLimit(batch, limit, messages) && !decoder_.finished();
         ++messages) {
      const auto message = stream_.TryCopyData();
      ThrowIfPublicationWasSkipped(stream_);
      if (message) {
        if (HandleStreamMessage(*message, batch) && limit.stop_at_commit) return;
      } else if (const Duration timeout = GetRemainingTime(limit); timeout > Duration::zero()) {
        AwaitStream(timeout);
      } else {
        return;
      }
    }
  }

  void AwaitStream(Duration timeout) {
    if (std::exchange(is_lagging_, false) && stream_.url().local() && !stream_.has_input()) {
      std::this_thread::sleep_for(kCoalesceDelay);
    }
    stream_.Receive(timeout);
  }

  // Returns whether the message ends a transaction.
  bool HandleStreamMessage(std::string_view message, Batch& batch) {
    if (message.empty())
      throw Error(ErrorKind::kTransient, {.message = "the source ended the stream"});
    ByteReader in(message);
    if (in.Read<char>() == 'w') {
      in.ReadBytes(2 * sizeof(Lsn));
      is_lagging_ = FromPostgresTimestamp(in.Read<int64_t>()) - decoder_.commit_time() >
                    kCoalesceLagThreshold;
      return decoder_.Decode(in.rest(), batch);
    }
    const auto sent = in.Read<Lsn>();
    decoder_.AdvanceTo(sent, FromPostgresTimestamp(in.Read<int64_t>()));
    received_ = std::max(received_, sent);
    // A server that is shutting down waits until all that it sent is flushed or, if no flush
    // position is reported, received. Reporting none keeps it from waiting for the target.
    if (in.Read<uint8_t>() != 0) SendStatus(0, /*ask_for_reply=*/false);
    return false;
  }

  void SendStatus(Lsn flushed, bool ask_for_reply) {
    std::string status = "r";
    AppendBigEndian(status, std::max(received_, decoder_.current_lsn()));
    AppendBigEndian(status, flushed);
    AppendBigEndian(status, flushed);
    AppendBigEndian(status, (GetWallTime() - FromPostgresTimestamp(0)).count());
    status += ask_for_reply ? '\1' : '\0';
    stream_.PutCopyData(status);
  }

  Connection stream_;
  const SlotOptions options_;
  Connection& sql_connection_;
  const DatabaseIds target_database_ids_;
  bool has_checked_echo_origin_ = false;
  const std::span<const TableState> tables_;
  const RecentTransactions& transactions_;
  const bool has_oid_columns_;
  const int timeline_;
  std::unique_ptr<SlotPeekReader> peek_reader_;
  const WallTime backlog_as_of_ = GetWallTime();
  PgoutputDecoder decoder_;
  Lsn durable_;
  Lsn received_ = 0;
  Clock::time_point last_read_time_ = Clock::now();
  Clock::time_point next_standby_check_ = Clock::now() + kStandbyCheckInterval;
  bool in_transaction_ = false;
  bool backlog_checked_ = false;
  bool streaming_ = false;
  bool is_lagging_ = false;
};

}  // namespace

std::unique_ptr<ChangeLogReader> OpenLogReader(Connection& sql_connection,
                                               std::span<const TableState> tables,
                                               const ReadPlan& plan, StreamAnomalies& anomalies) {
  return std::make_unique<SlotReader>(sql_connection, tables, plan, anomalies);
}

}  // namespace tailrace::postgres
