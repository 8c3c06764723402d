#include "connectors/mysql/binlog/position.h"

#include <fmt/format.h>

#include <utility>

#include "common/strings.h"

namespace tailrace::mysql {
namespace {

constexpr const char* kStream = "binlog";

// Removes the last `marker` and its value from `text`, and returns the value.
std::string PopTrailingField(std::string& text, std::string_view marker) {
  const size_t at = text.rfind(marker);
  if (at == std::string::npos) return {};
  return std::exchange(text, text.substr(0, at)).substr(at + marker.size());
}

}  // namespace

BinlogCoordinates::BinlogCoordinates(std::string file_name, uint64_t byte_offset)
    : file(std::move(file_name)),
      number(ToNumber<uint64_t>(file.substr(file.rfind('.') + 1)).value_or(0)),
      offset(byte_offset) {}

BinlogPosition BinlogPosition::Parse(const Position& position) {
  const auto found = position.find(kStream);
  std::string text = found != position.end() ? found->second : "";
  BinlogPosition parsed{.gtids = GtidSet(PopTrailingField(text, " gtids="))};
  const std::string created = PopTrailingField(text, " created=");
  parsed.server = PopTrailingField(text, " server=");
  const std::string offset = PopTrailingField(text, ":");
  parsed.coordinates = BinlogCoordinates(text, ToNumber<uint64_t>(offset).value_or(0));
  parsed.coordinates.created = ToNumber<uint32_t>(created).value_or(0);
  return parsed;
}

Position BinlogPosition::ToPosition() const {
  return {
      {kStream, fmt::format("{}:{} server={} created={} gtids={}", coordinates.file,
                            coordinates.offset, server, coordinates.created, gtids.ToString())}};
}

}  // namespace tailrace::mysql
