#pragma once

#include <iosfwd>
#include <map>
#include <string>

namespace tailrace::mysql {

// Keyed by option name, with dashes instead of underscores.
using Options = std::map<std::string, std::string>;

// Reads the groups [client] and [tailrace]. The client library's parser is not used, because it
// would let a file override the URL and disable its checks.
Options ReadOptionFile(std::istream& file);

}  // namespace tailrace::mysql
