#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "fuzz/parsers.h"

namespace tailrace::test {
namespace {

// A seed named crash-... is a regression input found by the fuzzer.
TEST(Fuzzing, EachParserHandlesItsSeedsAndTheirPrefixes) {
  for (const auto& [name, parse] : fuzz::GetParsers()) {
    EXPECT_FALSE(std::filesystem::is_empty(TAILRACE_SEEDS "/" + name)) << name;
    for (const auto& file : std::filesystem::directory_iterator(TAILRACE_SEEDS "/" + name)) {
      std::stringstream stream;
      stream << std::ifstream(file.path()).rdbuf();
      const std::string bytes = stream.str();
      EXPECT_TRUE(parse(bytes) > 0 || file.path().filename().string().starts_with("crash-"))
          << file;
      for (size_t size = 0; size < bytes.size(); ++size) parse(bytes.substr(0, size));
    }
  }
}

}  // namespace
}  // namespace tailrace::test
