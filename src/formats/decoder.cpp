#include "formats/decoder.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

namespace tailrace::formats {
namespace {

constexpr std::array kToolNames{"", "Debezium", "Maxwell", "Canal", "wal2json", "GoldenGate"};

// Returns kAuto if no format matches.
Format DetectFormat(const JsonNode& root) {
  if (DebeziumDecoder::IsDebeziumMessage(root)) return Format::kDebezium;
  if (root["op_type"].string()) return Format::kGoldenGate;
  if (root["action"].string() || root["change"].array()) return Format::kWal2json;
  if (!root["type"].string() || !root["database"].present()) return Format::kAuto;
  return root["isDdl"].present() || root["data"].array() ? Format::kCanal : Format::kMaxwell;
}

// Returns true if `root` is an event with row data, which a key never has.
bool HasRows(const JsonNode& root) {
  const JsonNode& event = root["payload"].object() ? root["payload"] : root;
  for (const JsonNode& member : event) {
    if (member.object() || member.array()) return DetectFormat(root) != Format::kAuto;
  }
  return false;
}

}  // namespace

const JsonNode& Decoder::ParseKey(std::string_view key) {
  if (!key.starts_with('{') && !key.starts_with('[')) return kMissingNode;
  const JsonNode* parsed = &kMissingNode;
  try {
    parsed = &keys_.Parse(key, "schema");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a key may be anything.
  }
  if (HasRows(*parsed))
    throw MakeMessageError("the message has an event in the place of a key",
                           "put one event on each line");
  return *parsed;
}

DecodeContext Decoder::MakeContext(const JsonNode& root, const JsonNode& key, Listener& listener) {
  field_decoder_.Reset();
  event_ = {.before = std::move(event_.before),
            .after = std::move(event_.after),
            .key = std::move(event_.key)};
  event_.before.clear();
  event_.after.clear();
  event_.key.clear();
  return {root, key, field_decoder_, listener, event_};
}

TransactionMarker Decoder::Decode(std::string_view key, std::string_view value,
                                  Listener& listener) {
  event_.table = {};
  value = absl::StripAsciiWhitespace(absl::StripPrefix(value, kByteOrderMark));
  if (value.empty() || value == "null") {  // A tombstone.
    ParseKey(key);
    return TransactionMarker::kInside;
  }
  if (value.size() > kMaxMessageBytes) throw MakeMessageError("the message is larger than 256 MiB");
  const JsonNode& root = values_.Parse(value, "schema");
  const Format found = DetectFormat(root);
  if (format_ != Format::kAuto && found != Format::kAuto && found != format_) {
    throw MakeMessageError(fmt::format("the message is an event of {}, not of {}",
                                       kToolNames.at(static_cast<size_t>(found)),
                                       kToolNames.at(static_cast<size_t>(format_))),
                           "correct --feed, or remove the option");
  }
  const DecodeContext context = MakeContext(root, ParseKey(key), listener);
  switch (format_ != Format::kAuto ? format_ : found) {
    case Format::kDebezium:
      return debezium_.Decode(context);
    case Format::kMaxwell:
      return DecodeMaxwell(context);
    case Format::kCanal:
      DecodeCanal(context);
      return TransactionMarker::kNone;
    case Format::kWal2json:
      return DecodeWal2json(context, wal2json_transaction_);
    case Format::kGoldenGate:
      DecodeGoldenGate(context);
      return TransactionMarker::kNone;
    default:
      throw MakeMessageError(
          "the message is not an event of Debezium, Maxwell, Canal, wal2json or GoldenGate",
          "have the producer write whole events, without a transform that flattens them");
  }
}

void Decoder::DecodeTombstone(std::string_view key, Listener& listener) {
  const JsonNode& parsed = ParseKey(key);
  debezium_.DecodeTombstone(MakeContext(parsed, parsed, listener));
}

}  // namespace tailrace::formats
