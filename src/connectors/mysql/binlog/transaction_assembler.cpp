#include "connectors/mysql/binlog/transaction_assembler.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "common/mysql_lexer.h"
#include "common/strings.h"
#include "connectors/mysql/binlog/wire.h"
#include "engine/connector_support/common_errors.h"

namespace tailrace::mysql {
namespace {

constexpr size_t kMaxAnnotationBytes = 1024;

// Reads the varint of MySQL's newer events: the trailing 1 bits of the first byte count the bytes
// that follow.
uint64_t ReadVarint(ByteReader& in) {
  const auto first = in.Read<uint8_t>();
  const int extra_bytes = std::countr_one(first);
  if (extra_bytes == 8) return in.ReadLittleEndian(8);
  return (in.ReadLittleEndian(extra_bytes) << (7 - extra_bytes)) | (first >> (extra_bytes + 1));
}

// The event has three header varints, then these fields, each after its id: flags, UUID, sequence
// number, tag.
Gtid ReadTaggedGtid(ByteReader in) {
  for (int skipped = 0; skipped < 6; ++skipped) ReadVarint(in);
  std::string uuid;
  while (uuid.size() < 16) uuid += static_cast<char>(ReadVarint(in));
  ReadVarint(in);
  Gtid gtid{FormatUuid(uuid), ReadVarint(in) >> 1};
  if (ReadVarint(in) == 3) {
    if (const std::string_view tag = in.ReadBytes(ReadVarint(in)); !tag.empty())
      (gtid.origin += ':') += tag;
  }
  return gtid;
}

// True for events that change no rows, or only supply context for a following statement.
bool IsIgnorableEvent(EventType type) {
  using enum EventType;
  return std::ranges::contains(
      std::initializer_list<EventType>{kStop, kRotate, kIntegerVariable, kAppendBlock, kDeleteFile,
                                       kRandomSeed, kUserVariable, kBeginLoad, kHeartbeat,
                                       kRowsQuery, kPreviousGtids, kViewChange, kCheckpoint,
                                       kGtidList, kStartEncryption},
      type);
}

std::string ParseSavepointName(const std::string& statement) {
  return Lowercase(Tokenize(statement).back().text);
}

}  // namespace

bool TransactionAssembler::AddEvent(const Event& event) {
  using enum EventType;
  const bool was_in_transaction = in_transaction_;
  ByteReader in(event.body());
  switch (event.type) {
    case kFormat:  // A crash may have truncated the previous file's last transaction.
      in_transaction_ = false;
      return false;
    case kMariadbGtid: {
      is_mariadb_ = true;
      const uint64_t number = in.ReadLittleEndian(8);
      const uint64_t domain = in.ReadLittleEndian(4);
      BeginGroup(Gtid{std::to_string(domain), number, std::to_string(event.server)},
                 (in.Read<uint8_t>() & 1) == 0);
      break;
    }
    case kGtid: {
      std::string origin = FormatUuid(in.ReadBytes(17).substr(1));
      BeginGroup(Gtid{std::move(origin), in.ReadLittleEndian(8)}, /*explicit_end=*/false);
      break;
    }
    case kTaggedGtid:
    case kAnonymousGtid:
      BeginGroup(event.type == kTaggedGtid ? std::optional(ReadTaggedGtid(in)) : std::nullopt,
                 /*explicit_end=*/false);
      break;
    case kTableMap:
      HandleTableMap(event);
      break;
    case kQuery:
    case kCompressedQuery:
    case kExecuteLoad:
      HandleQuery(event);
      break;
    case kAnnotateRows:
      annotation_ = event.bytes.substr(0, kMaxAnnotationBytes);
      break;
    case kCommit:
      in_transaction_ = false;
      break;
    case kXaPrepare:
      HandleXaPrepare(event);
      break;
    case kPayload:
      HandlePayload(event);
      break;
    case kIncident:
      throw MakeCorruptBinlogError(
          "an incident event, which means that the server has lost changes");
    default:
      if (event.HasRows()) {
        HandleRows(event);
      } else if (!IsIgnorableEvent(event.type)) {
        ThrowIfAnyError(
            {{.message = fmt::format("the source's binary log has an event of type {}, which this "
                                     "release does not support",
                                     static_cast<int>(event.type)),
              .hint = fmt::format(
                  "upgrade tailrace; or disable the feature that writes the event, and {}",
                  kReinitializeHint),
              .code = ErrorCode::kUnreadableLog}});
      }
  }
  return was_in_transaction && !in_transaction_;
}

void TransactionAssembler::BeginGroup(std::optional<Gtid> gtid, bool explicit_end) {
  group_ = {.gtid = std::move(gtid), .events = std::make_unique<EventSpool>()};
  in_transaction_ = true;
  explicit_end_ = explicit_end;
  EndStatement();
  captured_table_ids_.clear();
  savepoints_.clear();
}

void TransactionAssembler::SpoolEvent(const Event& event) {
  if (!in_transaction_) throw MakeCorruptBinlogError("a change outside any transaction");
  group_.events->Add(event);
}

void TransactionAssembler::HandleTableMap(const Event& event) {
  ByteReader in(event.body());
  TableMap::Header header(in);
  if (is_captured_(header.name)) {
    captured_table_ids_.insert(header.id);
    SpoolEvent(event);
  }
  if (!first_table_) {
    first_table_ = std::move(header);
  } else if (header.id != first_table_->id &&
             Lowercase(header.name.table) == Lowercase(first_table_->name.table)) {
    annotation_.clear();  // It lacks the default database, so it may name either table.
  }
}

void TransactionAssembler::HandleRows(const Event& event) {
  constexpr uint64_t kEndsStatement = 0x1;
  using enum EventType;
  ByteReader in(event.body());
  if (const uint64_t table_id = in.ReadLittleEndian(6); captured_table_ids_.contains(table_id)) {
    const bool is_update = event.type == kOldUpdateRows || event.type == kUpdateRows ||
                           event.type == kCompressedUpdateRows;
    if (is_mariadb_ && is_update && std::exchange(annotated_table_id_, table_id) != table_id)
      KeepAnnotation(table_id);
    SpoolEvent(event);
  }
  if ((in.ReadLittleEndian(2) & kEndsStatement) != 0) EndStatement();
}

// A statement maps its own table before those of its triggers and functions.
void TransactionAssembler::KeepAnnotation(uint64_t table_id) {
  if (!annotation_.empty() && first_table_ && first_table_->id == table_id)
    return SpoolEvent(Event(annotation_));
  std::string empty_annotation(Event::kHeaderSize, '\0');
  empty_annotation[sizeof(Event::time)] = static_cast<char>(EventType::kAnnotateRows);
  SpoolEvent(Event(empty_annotation));
}

void TransactionAssembler::EndStatement() {
  annotation_.clear();
  first_table_.reset();
  annotated_table_id_.reset();
}

// The server generates transaction control statements itself, so their text is fixed.
void TransactionAssembler::HandleQuery(const Event& event) {
  if (!in_transaction_) throw MakeCorruptBinlogError("a statement outside any transaction");
  const std::string text = QueryEvent(event).text;
  EventSpool& events = *group_.events;
  if (text == "BEGIN" || text.starts_with("XA START ")) {
    explicit_end_ = true;
  } else if (text == "COMMIT" || text == "ROLLBACK") {
    if (text == "ROLLBACK") events.RollBackTo(0);
    in_transaction_ = false;
  } else if (text.starts_with("SAVEPOINT ")) {
    savepoints_[ParseSavepointName(text)] = events.count();
  } else if (text.starts_with("ROLLBACK TO ")) {
    const auto is_ascii = [](const std::string& name) {
      return CountCharacters(name) == name.size();
    };
    const std::string name = ParseSavepointName(text);
    if (!savepoints_.empty() && !savepoints_.contains(name) &&
        !(is_ascii(name) && std::ranges::all_of(std::views::keys(savepoints_), is_ascii)))
      throw MakeCorruptBinlogError(
          "a rollback to a savepoint whose non-ASCII name cannot be matched");
    // A savepoint that was set before the first change is not logged, and defaults to index 0.
    events.RollBackTo(savepoints_[name]);
  } else if (text.starts_with("XA COMMIT ") || text.starts_with("XA ROLLBACK ")) {
    in_transaction_ = false;
    group_.xid = Lowercase(text.substr(text.rfind(' ') + 1));
    auto prepared_entry = prepared_.extract(group_.xid);
    if (text.starts_with("XA COMMIT "))
      group_.events = prepared_entry ? std::move(prepared_entry.mapped()) : nullptr;
  } else if (!text.starts_with("XA END ")) {
    SpoolEvent(event);
    in_transaction_ = explicit_end_;
  }
}

void TransactionAssembler::HandleXaPrepare(const Event& event) {
  if (!std::exchange(in_transaction_, false))
    throw MakeCorruptBinlogError("an XA PREPARE outside any transaction");
  ByteReader in(event.body());
  const bool commits = in.Read<uint8_t>() != 0;
  if (commits) return;
  const uint64_t format = in.ReadLittleEndian(4);
  const size_t global_size = in.ReadLittleEndian(4);
  const size_t branch_size = in.ReadLittleEndian(4);
  const std::string global = absl::BytesToHexString(in.ReadBytes(global_size));
  prepared_[fmt::format("x'{}',x'{}',{}", global, absl::BytesToHexString(in.ReadBytes(branch_size)),
                        format)] = std::exchange(group_.events, std::make_unique<EventSpool>());
}

// A payload event holds a whole transaction, which may exceed memory, so it is decompressed
// incrementally.
void TransactionAssembler::HandlePayload(const Event& event) {
  constexpr uint64_t kCompression = 2;
  ByteReader in(event.body());
  bool compressed = true;
  while (const uint64_t field = ReadPackedInteger(in)) {
    ByteReader value(ReadPackedText(in));
    if (field == kCompression) compressed = ReadPackedInteger(value) == 0;
  }
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decompressor(ZSTD_createDCtx(),
                                                                          ZSTD_freeDCtx);
  ZSTD_inBuffer input{in.rest().data(), in.rest().size(), 0};
  std::string inner;
  const auto fill_to = [&](size_t size) {
    const size_t initial_size = inner.size();
    if (size < initial_size) return false;
    if (!compressed)
      return (inner += in.rest().empty() ? "" : in.ReadBytes(size - initial_size)).size() == size;
    for (ZSTD_outBuffer output{.pos = initial_size}; output.pos < size;) {
      // Grows the buffer gradually, because `size` may be corrupt.
      inner.resize(std::min(size, (2 * output.pos) + (size_t{1} << 20)));
      output = {inner.data(), inner.size(), output.pos};
      const size_t before = input.pos + output.pos;
      if (ZSTD_isError(ZSTD_decompressStream(decompressor.get(), &output, &input)) != 0 ||
          input.pos + output.pos == before)
        return false;
    }
    return true;
  };
  for (; in_transaction_; inner.clear()) {
    if (!fill_to(Event::kHeaderSize) || !fill_to(Event(inner).size) ||
        Event(inner).type == EventType::kPayload)
      throw MakeCorruptBinlogError("a compressed transaction that cannot be decompressed");
    AddEvent(Event(inner));
  }
}

}  // namespace tailrace::mysql
