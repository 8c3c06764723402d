#include <cstdlib>

#include "parsers.h"

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): libFuzzer calls it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("TAILRACE_FUZZ");
  static const auto parse = tailrace::fuzz::GetParsers().at(name != nullptr ? name : "");
  parse({reinterpret_cast<const char*>(data), size});
  return 0;
}
