#pragma once

#include <memory>
#include <string>

#include "feed/input.h"

namespace tailrace::feed {

// Returns true for "-", or a path that ends in .jsonl, .ndjson, .json or .txt, optionally with .gz.
bool IsFeedFile(const std::string& text);

std::unique_ptr<MessageInput> OpenFile(const std::string& path, const Context& context);

}  // namespace tailrace::feed
