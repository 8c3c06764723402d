#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/event.h"
#include "formats/json_tree.h"
#include "model/types/value.h"

namespace tailrace::formats {

// Decodes JSON values into fields, and owns their text buffers and types.
class FieldDecoder {
 public:
  // Invalidates the text of all earlier fields.
  void Reset() { used_buffer_count_ = 0; }
  // Returns an empty string that is valid until Reset().
  std::string& AcquireBuffer();

  const Type& Intern(const Type& type);
  // Returns `parse(name)`, cached.
  const Type& GetDeclaredType(std::string_view name, Type (*parse)(std::string_view));

  // Returns the labels of a MySQL type such as enum('a','b'), which are parsed only once.
  const std::vector<std::string>& GetLabels(std::string_view declaration);

  // Decodes `value` with the narrowest type that can represent it.
  Field DecodeUntyped(const JsonNode& value);
  // Decodes a database's text output. Falls back to DecodeUntyped() if the text is invalid for
  // `type`.
  Field DecodeTyped(const JsonNode& value, const Type& type);
  // Widens the field's type if `value` needs more precision.
  Field MakeField(std::string_view name, const Value& value, const Type& type);

  // Appends the members of `row` to `fields`, untyped.
  void DecodeUntypedRow(const JsonNode& row, std::vector<Field>& fields);

 private:
  std::deque<std::string> buffers_;
  size_t used_buffer_count_ = 0;
  std::map<std::string, Type> types_;
  std::map<Type (*)(std::string_view), std::map<std::string, const Type*, std::less<>>> declared_;
  std::map<std::string, std::vector<std::string>, std::less<>> labels_;
};

// Parses a database's text output for `type`, including the formats of time_parsing.h.
std::optional<Value> ParseSourceText(std::string_view text, const Type& type, std::string& scratch);

// Throws a row Error unless `row` is null, missing, or an object of up to kMaxColumnCount members.
void RequireRow(const JsonNode& row);

// Returns the before image: `row`, overlaid with the old values in `changed`.
std::vector<Field> MakeBeforeImage(std::vector<Field> row, const std::vector<Field>& changed);

// Appends the strings of the array `names` to `out`.
void AddNames(const JsonNode& names, std::vector<std::string_view>& out);

}  // namespace tailrace::formats
