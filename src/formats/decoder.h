#pragma once

#include <cstdint>
#include <string_view>

#include "formats/debezium.h"

namespace tailrace::formats {

enum class Format : uint8_t { kAuto, kDebezium, kMaxwell, kCanal, kWal2json, kGoldenGate };

// Turns a capture tool's messages into events.
class Decoder {
 public:
  explicit Decoder(Format format) : format_(format) {}

  // Calls `listener` for each change in the message. `key` may be empty or arbitrary bytes. May
  // throw a row Error after delivering some of the changes.
  TransactionMarker Decode(std::string_view key, std::string_view value, Listener& listener);
  // If `key` is a Debezium key, calls `listener` with a delete that names no table.
  void DecodeTombstone(std::string_view key, Listener& listener);
  // The event that the last Decode() was reading when it threw. Its `table` is empty if that was
  // not known yet. Valid as long as the message.
  [[nodiscard]] const Event& GetCurrentEvent() const { return event_; }

 private:
  const JsonNode& ParseKey(std::string_view key);
  DecodeContext MakeContext(const JsonNode& root, const JsonNode& key, Listener& listener);

  Format format_;
  JsonTree keys_;
  JsonTree values_;
  FieldDecoder field_decoder_;
  DebeziumDecoder debezium_;
  Wal2jsonTransaction wal2json_transaction_;
  Event event_;
};

}  // namespace tailrace::formats
