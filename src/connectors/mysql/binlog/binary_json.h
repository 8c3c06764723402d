#pragma once

#include <string>

namespace tailrace::mysql {

// Appends `binary` as MySQL prints a JSON value, after applying the diffs of a partial update.
void AppendJson(std::string& out, std::string_view binary, std::string_view diffs = {});

}  // namespace tailrace::mysql
