#include "formats/message_framing.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <bitset>

#include "formats/json_tree.h"

namespace tailrace::formats {
namespace {

using FrameStatus = Frame::Status;
constexpr size_t kNotFound = std::string_view::npos;

// Advances from a string's opening quote to its closing quote. A string cannot span lines.
FrameStatus SkipString(std::string_view text, size_t& offset) {
  for (++offset; offset < text.size(); ++offset) {
    const char c = text[offset];
    if (c == '"') return FrameStatus::kComplete;
    if (c == '\n') return FrameStatus::kMalformed;
    if (c == '\\' && offset + 1 < text.size() && text[offset + 1] != '\n') ++offset;
  }
  return FrameStatus::kIncomplete;
}

// Advances past an object or an array. Detects a truncated message when the next one begins.
FrameStatus SkipBrackets(std::string_view text, size_t& offset) {
  std::bitset<kMaxNestingDepth> in_array;
  size_t depth = 0;
  for (char last = ':'; offset < text.size(); ++offset) {
    const char c = text[offset];
    if (c == '"') {
      if (const FrameStatus string = SkipString(text, offset); string != FrameStatus::kComplete)
        return string;
    } else if (c == '{' || c == '[') {
      const bool expects_value =
          last == ':' || ((last == '[' || last == ',') && in_array[depth - 1]);
      if (!expects_value || depth == kMaxNestingDepth) return FrameStatus::kMalformed;
      in_array[depth++] = c == '[';
    } else if (c == '}' || c == ']') {
      if (in_array[--depth] != (c == ']')) return FrameStatus::kMalformed;
      if (depth == 0) {
        ++offset;
        return FrameStatus::kComplete;
      }
    }
    if (static_cast<uint8_t>(c) > ' ') last = c;
  }
  return FrameStatus::kIncomplete;
}

// Skips whitespace, byte order marks, and the punctuation of an array of messages.
size_t SkipSeparators(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    const bool opens_array =
        text[offset] == '[' && text.substr(offset + 1, 1) != "\"";  // Or Maxwell's key.
    if (opens_array || absl::StrContains(" \t\r\n,]\x1E", text[offset])) {
      ++offset;
    } else if (text.substr(offset).starts_with(kByteOrderMark)) {
      offset += kByteOrderMark.size();
    } else {
      return offset;
    }
  }
  return text.size();
}

// Returns true if `message` is pretty-printed over several lines.
bool IsPrettyPrinted(std::string_view message) {
  return message.find_first_not_of("{ \t\r") >= message.find('\n');
}

// Returns the end of the line. For a pretty-printed message, returns the end of the line before the
// next object with equal or less indentation.
size_t FindMalformedMessageEnd(std::string_view text, size_t begin) {
  const size_t first_end = text.find('\n', begin);
  if (!IsPrettyPrinted(text.substr(begin))) return first_end;
  const size_t indent = begin - (text.rfind('\n', begin) + 1);
  for (size_t end = first_end; end != kNotFound; end = text.find('\n', end + 1)) {
    const size_t next = text.find_first_not_of(" \t", end + 1);
    if (next != kNotFound && text[next] == '{' && next - end - 1 <= indent) return end;
  }
  return kNotFound;
}

// Moves past one of a line's fields.
FrameStatus SkipField(std::string_view text, size_t& offset, bool is_final) {
  if (text[offset] == '{' || text[offset] == '[') return SkipBrackets(text, offset);
  if (const std::string_view rest = text.substr(offset);
      rest.starts_with("null") && rest.size() > 4 && absl::StrContains(",]-|:;", rest[4])) {
    offset += 4;
    return FrameStatus::kComplete;
  }
  offset = std::min(text.find_first_of("\t\r\n", offset), text.size());
  return offset < text.size() || is_final ? FrameStatus::kComplete : FrameStatus::kIncomplete;
}

// Reads a line's fields. The last two are the key and the value.
FrameStatus ReadFields(std::string_view text, EndOfInput end_of_input, bool keyed, Frame& frame) {
  for (size_t offset = frame.begin;;) {
    const size_t start = offset;
    const FrameStatus field = SkipField(text, offset, end_of_input == EndOfInput::kFinal);
    if (field != FrameStatus::kComplete) return field;
    // The would-be key might be an event.
    if (frame.key.starts_with('{')) return FrameStatus::kMalformed;
    frame.key = std::exchange(frame.value, text.substr(start, offset - start));
    frame.end = offset;
    const size_t separator = text.find_first_not_of(' ', offset);
    if (separator == kNotFound) {
      const bool may_be_key =
          end_of_input == EndOfInput::kNone ||
          (end_of_input == EndOfInput::kTemporary && keyed && frame.key.empty());
      return may_be_key ? FrameStatus::kIncomplete : FrameStatus::kComplete;
    }
    if (!absl::StrContains("\t-|:;", text[separator])) return FrameStatus::kComplete;
    offset = text.find_first_not_of(' ', separator + 1);
    if (offset == kNotFound) return FrameStatus::kIncomplete;
    if (!absl::StrContains("\t\r\n", text[offset])) continue;
    frame.end = offset;
    if (keyed && frame.key.empty())
      std::swap(frame.key, frame.value);  // A tombstone in kcat's format.
    return FrameStatus::kComplete;
  }
}

}  // namespace

Frame ReadNextFrame(std::string_view text, EndOfInput end_of_input, bool keyed) {
  Frame frame{.begin = SkipSeparators(text)};
  if (frame.begin == text.size()) return frame;
  frame.status = ReadFields(text, end_of_input, keyed, frame);
  if (frame.status == FrameStatus::kComplete) return frame;
  const bool is_final = end_of_input == EndOfInput::kFinal;
  size_t end = frame.status == FrameStatus::kMalformed || is_final
                   ? FindMalformedMessageEnd(text, frame.begin)
                   : kNotFound;
  if (end == kNotFound && frame.status == FrameStatus::kMalformed && is_final) end = text.size();
  if (end == kNotFound) return {.status = FrameStatus::kIncomplete, .begin = frame.begin};
  return {
      FrameStatus::kMalformed, {}, text.substr(frame.begin, end - frame.begin), frame.begin, end};
}

}  // namespace tailrace::formats
