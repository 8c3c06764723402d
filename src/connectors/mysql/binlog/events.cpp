#include "connectors/mysql/binlog/events.h"

#include <fmt/format.h>
#define ZLIB_CONST  // As in wire.cpp, which may be compiled with it.
#include <zlib.h>

#include <algorithm>
#include <random>

#include "connectors/mysql/binlog/binlog_status.h"
#include "connectors/mysql/binlog/wire.h"
#include "connectors/mysql/charsets.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

constexpr int kDumpCommand = 18;
constexpr int kDumpByGtidCommand = 30;
constexpr size_t kChecksumSize = 4;

// Declares checksum support, and sets the heartbeat period (in nanoseconds), which bounds each
// wait.
constexpr const char* kReplicaHandshake =
    "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "
    "@master_heartbeat_period = 50000000, @source_heartbeat_period = 50000000, "
    "@mariadb_slave_capability = 4";

// The server terminates any other binlog dump with the same server id.
uint32_t GenerateServerId() { return std::random_device()() | (1U << 31); }

void ReadStatusVariables(ByteReader in, QueryEvent& query) {
  constexpr uint64_t kNoBackslashEscapes = 1 << 20;
  while (!in.rest().empty()) {
    const auto code = in.Read<uint8_t>();
    if (code == 0 || code == 3) {
      in.ReadBytes(4);
    } else if (code == 1) {
      query.backslash_escapes = (in.ReadLittleEndian(8) & kNoBackslashEscapes) == 0;
    } else if (code == 6) {
      in.ReadBytes(in.Read<uint8_t>());
    } else {  // Only the codes above precede the character set.
      if (code == 4) query.collation = in.ReadLittleEndian(2);
      return;
    }
  }
}

}  // namespace

Event::Event(std::string_view whole) : bytes(whole) {
  ByteReader in(whole);
  time = in.ReadLittleEndian(4);
  type = static_cast<EventType>(in.Read<uint8_t>());
  server = in.ReadLittleEndian(4);
  size = in.ReadLittleEndian(4);
  end = in.ReadLittleEndian(4);
  flags = in.ReadLittleEndian(2);
}

bool Event::HasRows() const {
  using enum EventType;
  return (type >= kOldWriteRows && type <= kOldDeleteRows) ||
         (type >= kWriteRows && type <= kDeleteRows) || type == kPartialUpdateRows ||
         (type >= kCompressedWriteRows && type <= kCompressedDeleteRows);
}

QueryEvent::QueryEvent(const Event& event) : uses_temporary_table((event.flags & 4) != 0) {
  ByteReader in(event.body());
  in.ReadBytes(8);
  const size_t database_size = in.Read<uint8_t>();
  in.ReadBytes(2);
  const size_t status_variables_size = in.ReadLittleEndian(2);
  if (event.type == EventType::kExecuteLoad) in.ReadBytes(13);
  ReadStatusVariables(ByteReader(in.ReadBytes(status_variables_size)), *this);
  database = in.ReadBytes(database_size);
  in.ReadBytes(1);
  text = event.type == EventType::kCompressedQuery ? Inflate(in.rest()) : std::string(in.rest());
}

std::vector<Token> QueryEvent::Tokenize(Connection& connection) const {
  const bool ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  const CharsetCodec* codec =
      ascii ? nullptr
            : GetCharsetCodec(
                  connection,
                  connection.QueryValue(fmt::format(
                      "SELECT character_set_name FROM information_schema.collations WHERE id = {}",
                      collation)));
  std::string utf8;
  return mysql::Tokenize(codec != nullptr && codec->AppendUtf8(utf8, text) ? utf8 : text,
                         backslash_escapes);
}

EventStream::EventStream(std::unique_ptr<Connection> connection, const BinlogPosition& from)
    : connection_(std::move(connection)) {
  const bool by_gtid = from.coordinates.file.empty();
  if (connection_->is_mariadb() && !by_gtid) server_ = QueryServerId(*connection_);
  connection_->Query(kReplicaHandshake);
  std::string arguments;
  if (by_gtid && !connection_->is_mariadb()) {
    const std::string gtids = from.gtids.Encode();
    AppendNative<uint16_t>(arguments, 0);
    AppendNative<uint32_t>(arguments, GenerateServerId());
    AppendNative<uint32_t>(arguments, 0);
    AppendNative<uint64_t>(arguments, BinlogCoordinates::kFirstOffset);
    AppendNative<uint32_t>(arguments, gtids.size());
    connection_->SendCommand(kDumpByGtidCommand, arguments + gtids, "send its log");
    return;
  }
  if (by_gtid)
    connection_->Query("SET @slave_connect_state = " + QuoteLiteral(from.gtids.ToString()));
  AppendNative<uint32_t>(arguments,
                         by_gtid ? BinlogCoordinates::kFirstOffset : from.coordinates.offset);
  constexpr int kSendAnnotateRows = 2;
  AppendNative<uint16_t>(arguments, connection_->is_mariadb() ? kSendAnnotateRows : 0);
  AppendNative<uint32_t>(arguments, GenerateServerId());
  connection_->SendCommand(kDumpCommand, arguments + from.coordinates.file, "send its log");
}

Event EventStream::Next(bool in_transaction) {
  if (!in_transaction) transaction_end_offset_ = coordinates_.offset;
  const std::string_view packet = NextPacket();
  if (!packet.starts_with('\0'))
    throw Error(ErrorKind::kTransient, {.message = "the source has stopped sending its binlog"});
  Event event(packet.substr(1));
  idle_ = connection_->TakeWaitedFlag() && event.type == EventType::kHeartbeat;
  if (event.type == EventType::kFormat) {
    has_checksums_ = event.bytes.at(event.bytes.size() - kChecksumSize - 1) != 0;
    coordinates_.created = event.time;
  } else if (has_checksums_) {
    const uint64_t checksum =
        ByteReader(packet.substr(packet.size() - kChecksumSize)).ReadLittleEndian(kChecksumSize);
    event = Event(event.bytes.substr(0, event.bytes.size() - kChecksumSize));
    if (crc32_z(0, reinterpret_cast<const Bytef*>(event.bytes.data()), event.bytes.size()) !=
        checksum)
      throw MakeCorruptBinlogError(fmt::format("an event with a wrong checksum, after {}:{}",
                                               coordinates_.file, coordinates_.offset));
  }
  Advance(event);
  return event;
}

std::string_view EventStream::NextPacket() {
  while (true) {
    try {
      return connection_->NextPacket();
    } catch (const ServerError& error) {
      if (error.code() != kCannotReadLog) throw;
      if (SkipTruncatedEvent()) continue;
      throw ServerError(
          ErrorKind::kFatal,
          {.message = "reading the binary log failed: " + error.diagnostics()[0].message,
           .hint = kReinitializeHint,
           .code = ErrorCode::kUnreadableLog},
          error.code());
    }
  }
}

// A crash can leave a partial event at the end of a file. MySQL truncates it; MariaDB does not.
bool EventStream::SkipTruncatedEvent() {
  if (server_.empty() || coordinates_.file.empty()) return false;
  std::unique_ptr<Connection> new_connection = connection_->Clone();
  if (QueryServerId(*new_connection) != server_) return false;
  const std::optional<BinlogCoordinates> next =
      FindNextFileWithoutGap(*new_connection, {coordinates_.file, transaction_end_offset_});
  if (next) *this = EventStream(std::move(new_connection), {.coordinates = *next});
  return next.has_value();
}

void EventStream::Advance(const Event& event) {
  if (event.type == EventType::kRotate) {
    ByteReader in(event.body());
    const uint64_t offset = in.ReadLittleEndian(8);
    coordinates_ = BinlogCoordinates(std::string(in.rest()), offset);
  } else if (event.end != 0 &&
             (event.type != EventType::kHeartbeat || event.body().ends_with(coordinates_.file))) {
    // One transaction can extend a file past 4 GiB, where Event::end wraps around.
    const auto distance =
        static_cast<int32_t>(event.end - static_cast<uint32_t>(coordinates_.offset));
    coordinates_.offset += std::max(distance, 0);
  } else if (event.HasRows()) {
    coordinates_.offset += event.size;  // Newer MariaDB gives no offsets inside a transaction.
  }
}

}  // namespace tailrace::mysql
