#pragma once

#include <cstdint>
#include <string_view>

namespace tailrace::formats {

// The next message in a file's text.
struct Frame {
  enum class Status : uint8_t {
    kEmpty,       // Only whitespace and array punctuation.
    kIncomplete,  // More text may complete it.
    kComplete,    // The brackets match; nothing else is validated.
    kMalformed,
  };

  Status status = Status::kEmpty;
  std::string_view key;
  // For kMalformed, all text up to the presumed start of the next message.
  std::string_view value;
  size_t begin = 0;  // The offset of the key, if there is one.
  size_t end = 0;
};

// Whether more input may follow the buffered text.
enum class EndOfInput : uint8_t { kNone, kTemporary, kFinal };

// Frames messages that are one per line, pretty-printed, or in an array. Each may follow a key and
// other fields, as Kafka's console consumer prints them. `text` starts after the previous frame,
// and `keyed` is true if that frame had a key.
Frame ReadNextFrame(std::string_view text, EndOfInput end_of_input, bool keyed);

}  // namespace tailrace::formats
