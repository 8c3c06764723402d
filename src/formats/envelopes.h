#pragma once

#include "formats/event.h"
#include "formats/field_decoder.h"
#include "formats/json_tree.h"

// One decoding function per capture tool. They throw row Errors.
namespace tailrace::formats {

struct DecodeContext {
  const JsonNode& root;
  const JsonNode& key;  // Missing unless the message has a JSON key.
  FieldDecoder& field_decoder;
  Listener& listener;
  Event& event;  // Initially empty; reused to avoid allocations.

  // Passes `event` to the listener, then clears its row images and key.
  void Emit() const;
  // Passes the effects of a DDL statement to the listener. `event` names the table that the message
  // reports, if any.
  void EmitSchemaChanges(std::vector<DdlChange> changes) const;

  // Returns the result of `decode`, or a NULL if that fails for a column that is not copied.
  template <typename Decode>
  Field DecodeField(const JsonNode& value, const Decode& decode) const {
    try {
      return decode();
    } catch (const Error&) {
      if (!listener.IsColumnExcluded(event, value.name)) throw;
      return {value.name};
    }
  }
};

TransactionMarker DecodeMaxwell(const DecodeContext& context);
void DecodeCanal(const DecodeContext& context);
void DecodeGoldenGate(const DecodeContext& context);
TransactionMarker DecodeWal2json(const DecodeContext& context, Wal2jsonTransaction& transaction);

Error MakeUnknownOperationError(std::string_view operation);

// For capture tools that support several databases.
inline bool IsDefaultSchema(std::string_view schema) {
  return schema.empty() || schema == "public" || schema == "dbo";
}

}  // namespace tailrace::formats
