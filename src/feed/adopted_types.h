#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/schema/table_schema.h"

// Decodes the values of schemaless Debezium events by the type of the target column.
namespace tailrace::feed {

// Returns the type to decode a column of `event_type` as, or nullopt if no decoding is needed.
std::optional<Type> ChooseDecodedType(const Type& event_type, const Type& target_type);

// Decodes an epoch count, base64 or a variable-scale decimal. `is_number` distinguishes a JSON
// number from a string. Returns nullopt for any other encoding, and throws a row Error for an
// ambiguous value. The result may point into `scratch`.
std::optional<Value> DecodeByTargetType(std::string_view text, bool is_number, const Type& type,
                                        std::string& scratch);

}  // namespace tailrace::feed
