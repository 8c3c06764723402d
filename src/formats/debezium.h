#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "formats/connect_types.h"
#include "formats/envelopes.h"

namespace tailrace::formats {

// Caches parsed schemas, because every message repeats its schema.
class DebeziumDecoder {
 public:
  // Returns true for a Debezium change event or control message.
  static bool IsDebeziumMessage(const JsonNode& root);

  // The root's schema must have been left unparsed.
  TransactionMarker Decode(const DecodeContext& context);
  void DecodeTombstone(const DecodeContext& context);

 private:
  struct Columns {
    std::vector<ConnectField> fields;
    std::shared_ptr<const DeclaredSchema> declared;
  };

  const Columns& GetColumns(const JsonNode& schema, FieldDecoder& decoder);

  JsonTree tree_;
  absl::flat_hash_map<std::string, Columns> schemas_;
  const decltype(schemas_)::value_type* last_ = nullptr;
  bool has_warned_ = false;
};

}  // namespace tailrace::formats
