#pragma once

#include <string>
#include <string_view>

// Keeps secrets out of messages.
namespace tailrace::app {

// Masks anything that looks like a password in `text`, which may quote a user's argument.
std::string Redact(std::string text);

// Returns the offset at which a password could begin in an unrecognized `endpoint` without a
// scheme, or npos. A message may quote only the text before that offset.
inline size_t FindSafePrefixEnd(std::string_view endpoint) { return endpoint.find_first_of(":=@"); }

}  // namespace tailrace::app
