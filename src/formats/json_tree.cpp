#include "formats/json_tree.h"

#include <absl/strings/ascii.h>
#include <simdjson.h>

#include <algorithm>
#include <list>
#include <vector>

#include "common/strings.h"
#include "formats/event.h"

namespace tailrace::formats {

namespace ondemand = simdjson::ondemand;

namespace {

bool IsJsonNumber(std::string_view text) {
  if (!text.empty() && text[0] != '0' &&
      std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; }))
    return true;
  const auto skip = [&](std::string_view any) {
    const bool found = !text.empty() && std::ranges::contains(any, text[0]);
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto digits = [&] {
    const size_t count = std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin();
    text.remove_prefix(count);
    return count > 0;
  };
  skip("-");
  if (!skip("0") && !digits()) return false;
  if (skip(".") && !digits()) return false;
  if (!skip("eE")) return text.empty();
  skip("+-");
  return digits() && text.empty();
}

}  // namespace

void JsonNode::AppendJson(std::string& out) const {
  if (string()) return AppendJsonString(out, text);
  if (!array() && !object()) {
    out += text;
    return;
  }
  out += array() ? '[' : '{';
  for (const JsonNode& child : *this) {
    if (&child != this + 1) out += ',';
    if (object()) {
      AppendJsonString(out, child.name);
      out += ':';
    }
    child.AppendJson(out);
  }
  out += array() ? ']' : '}';
}

// The On-Demand API, since the DOM would turn numbers into doubles.
struct JsonTree::Parser {
  Parser() { std::ignore = parser.allocate(0, kMaxNestingDepth + 2); }

  void AddValue(ondemand::value value, std::string_view name, size_t depth) {
    using enum JsonNode::Kind;
    const ondemand::json_type type = value.type();
    if (type == ondemand::json_type::string) {
      nodes.push_back({kString, 1, name, value.get_string()});
    } else if (type != ondemand::json_type::object && type != ondemand::json_type::array) {
      AddLiteral(value.raw_json_token(), name);
    } else if (depth == 1 && type == ondemand::json_type::object && !name.empty() &&
               name == unparsed) {
      nodes.push_back({kUnparsed, 1, name, value.raw_json()});
    } else {
      AddChildren(value, type == ondemand::json_type::object, name, depth);
    }
  }

  void AddLiteral(std::string_view token, std::string_view name) {
    using enum JsonNode::Kind;
    while (!token.empty() && static_cast<uint8_t>(token.back()) <= ' ') token.remove_suffix(1);
    JsonNode::Kind kind = kNumber;
    if (token == "null") {
      kind = kNull;
    } else if (token == "true" || token == "false") {
      kind = kBool;
    } else if (!IsJsonNumber(token)) {
      throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    }
    nodes.push_back({kind, 1, name, token});
  }

  void AddChildren(ondemand::value value, bool object, std::string_view name, size_t depth) {
    if (depth == kMaxNestingDepth)
      throw MakeMessageError("the message's JSON is nested deeper than 1,024");
    const size_t index = nodes.size();
    nodes.push_back({object ? JsonNode::Kind::kObject : JsonNode::Kind::kArray, 1, name});
    if (object) {
      for (ondemand::field field : value.get_object()) {
        const std::string_view escaped = field.escaped_key();
        const bool plain = std::ranges::none_of(
            escaped, [](char c) { return c == '\\' || static_cast<uint8_t>(c) < ' '; });
        const std::string_view key = plain ? escaped : std::string_view(field.unescaped_key());
        AddValue(field.value(), key, depth + 1);
      }
    } else {
      for (ondemand::value element : value.get_array()) AddValue(element, {}, depth + 1);
    }
    nodes[index].subtree_size = static_cast<uint32_t>(nodes.size() - index);
  }

  // Copies `json` to `padded`. If it starts with a cached schema, replaces that with an empty
  // object and returns the schema's text; otherwise returns an empty string.
  std::string_view Load(std::string_view json) {
    const auto is_prefix = [&](const CachedSchemaPrefix& known) {
      return json.starts_with(known.text);
    };
    const auto found =
        unparsed.empty() ? prefixes.end() : std::ranges::find_if(prefixes, is_prefix);
    if (found == prefixes.end()) {
      padded.assign(json);
      return {};
    }
    prefixes.splice(prefixes.begin(), prefixes, found);
    padded.assign(json.substr(0, found->value_offset))
        .append("{}")
        .append(json.substr(found->text.size()));
    return std::string_view(found->text).substr(found->value_offset);
  }

  void CachePrefix(const JsonNode& first) {
    constexpr size_t kMaxCachedPrefixes = 16;
    constexpr size_t kMaxPrefixBytes = size_t{1} << 20;
    const size_t value_offset = std::to_address(first.text.begin()) - padded.data();
    if (first.text.size() > kMaxPrefixBytes) return;
    prefixes.push_front({padded.substr(0, value_offset + first.text.size()), value_offset});
    if (prefixes.size() > kMaxCachedPrefixes) prefixes.pop_back();
  }

  struct CachedSchemaPrefix {
    std::string text;
    size_t value_offset;
  };

  std::list<CachedSchemaPrefix> prefixes;  // Most recently used first.
  ondemand::parser parser;
  std::string padded;
  std::string_view unparsed;
  std::vector<JsonNode> nodes;
};

JsonTree::JsonTree() : parser_(std::make_unique<Parser>()) {}
JsonTree::~JsonTree() = default;

const JsonNode& JsonTree::Parse(std::string_view json, std::string_view unparsed) {
  if (json.starts_with('\0'))
    throw MakeMessageError("the message is not JSON, and may be Avro or Protobuf",
                           "have the producer write JSON");
  Parser& state = *parser_;
  state.nodes.clear();
  state.unparsed = unparsed;
  const std::string_view skipped = state.Load(json);
  const size_t size = state.padded.size();
  state.padded.append(simdjson::SIMDJSON_PADDING, ' ');
  try {
    ondemand::document document =
        state.parser.iterate(state.padded.data(), size, state.padded.size());
    if (document.is_scalar()) throw MakeMessageError("the message is not a JSON object");
    state.AddValue(document.get_value(), {}, 0);
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  } catch (const simdjson::simdjson_error& error) {
    throw MakeMessageError(error.error() == simdjson::UTF8_ERROR ? "the message is not UTF-8"
                                                                 : "the message is not valid JSON");
  }
  if (state.nodes.size() > 1 && state.nodes[1].kind == JsonNode::Kind::kUnparsed)
    skipped.empty() ? state.CachePrefix(state.nodes[1]) : void(state.nodes[1].text = skipped);
  return state.nodes.front();
}

}  // namespace tailrace::formats
