#include "connectors/postgres/replication/lsn.h"

#include <fmt/format.h>

#include <string>

#include "common/error.h"
#include "common/strings.h"

namespace tailrace::postgres {
namespace {

constexpr const char* kStream = "wal";
constexpr const char* kTimeline = "#timeline";

}  // namespace

Lsn ParseLsn(std::string_view text) {
  if (text.empty()) return 0;
  const size_t slash = text.find('/');
  if (slash == 0 || slash >= text.size() - 1 ||
      text.find_first_not_of("0123456789ABCDEF/") != std::string_view::npos) {
    ThrowIfAnyError(
        {{.message = fmt::format("'{}' is not a position in PostgreSQL's write-ahead log", text)}});
  }
  const auto parse_hex = [](std::string_view hex) {
    return std::stoull(std::string(hex), nullptr, 16);
  };
  return (parse_hex(text.substr(0, slash)) << 32) | parse_hex(text.substr(slash + 1));
}

std::string FormatLsn(Lsn lsn) { return fmt::format("{:X}/{:X}", lsn >> 32, lsn & 0xFFFFFFFF); }

Lsn GetLsn(const Position& position) {
  const auto found = position.find(kStream);
  return found == position.end() ? 0 : ParseLsn(found->second);
}

int GetTimeline(const Position& position) {
  const auto found = position.find(kTimeline);
  return found == position.end() ? 1 : ToNumber<int>(found->second).value_or(1);
}

Position MakePosition(Lsn lsn, int timeline) {
  Position position{{kStream, FormatLsn(lsn)}};
  if (timeline > 1) position[kTimeline] = std::to_string(timeline);
  return position;
}

}  // namespace tailrace::postgres
