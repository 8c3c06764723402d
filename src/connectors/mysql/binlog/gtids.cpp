#include "connectors/mysql/binlog/gtids.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/strings.h"
#include "connectors/mysql/binlog/wire.h"
#include "model/types/value.h"

namespace tailrace::mysql {
namespace {

constexpr size_t kUuidSize = 36;
// In the tagged format, the origin count lies between two format bytes.
constexpr uint64_t kTagged = (uint64_t{1} << 56) | 1;

uint64_t ParseGtidNumber(const std::string& text) { return ToNumber<uint64_t>(text).value_or(0); }

}  // namespace

GtidSet::GtidSet(std::string_view text) {
  for (const std::string& entry : Split(text, ',')) {
    const std::vector<std::string> parts = Split(absl::StripAsciiWhitespace(entry), ':');
    if (parts.size() == 1) {
      const std::vector<std::string> numbers = Split(parts[0], '-');
      if (numbers.size() == 3) Add({numbers[0], ParseGtidNumber(numbers[2]), numbers[1]});
    }
    std::string tag;
    for (size_t part = 1; part < parts.size(); ++part) {
      if (!absl::ascii_isdigit(parts[part][0])) {
        tag = ":" + parts[part];
        continue;
      }
      const std::vector<std::string> bounds = Split(parts[part], '-');
      origins_[parts[0] + tag].Add(ParseGtidNumber(bounds.front()), ParseGtidNumber(bounds.back()));
    }
  }
}

bool GtidSet::Contains(const Gtid& gtid) const {
  const auto found = origins_.find(gtid.origin);
  return found != origins_.end() && found->second.Contains(gtid.number, gtid.number);
}

bool GtidSet::Includes(const GtidSet& other) const {
  return std::ranges::all_of(other.origins_, [&](const auto& entry) {
    const auto found = origins_.find(entry.first);
    return found != origins_.end() && std::ranges::all_of(entry.second.runs, [&](const auto& run) {
             return found->second.Contains(run.first, run.second);
           });
  });
}

std::string GtidSet::ToString() const {
  std::vector<std::string> entries;
  for (const auto& [origin, numbers] : origins_) {
    std::string& entry = entries.emplace_back(origin);
    for (const auto& [first, last] : numbers.runs)
      entry += numbers.server.empty() ? fmt::format(":{}-{}", first, last)
                                      : fmt::format("-{}-{}", numbers.server, last);
  }
  return Join(entries, ",");
}

void GtidSet::Add(const Gtid& gtid) {
  IntervalSet& intervals = origins_[gtid.origin];
  if (gtid.server.empty()) return intervals.Add(gtid.number, gtid.number);
  intervals.runs[0] = gtid.number;
  intervals.server = gtid.server;
}

std::string GtidSet::Encode() const {
  const bool tagged = std::ranges::any_of(
      origins_, [](const auto& entry) { return entry.first.size() > kUuidSize; });
  std::string out;
  AppendNative<uint64_t>(out, tagged ? (origins_.size() << 8) | kTagged : origins_.size());
  for (const auto& [origin, numbers] : origins_) {
    std::string unused;
    const Uuid uuid = std::get<Uuid>(
        ParseText(origin.substr(0, kUuidSize), {.kind = TypeKind::kUuid}, unused).value_or(Uuid()));
    out.append(uuid.bytes.begin(), uuid.bytes.end());
    const std::string tag = origin.substr(std::min(origin.size(), kUuidSize + 1));
    if (tagged) (out += static_cast<char>(tag.size() * 2)) += tag;
    AppendNative<uint64_t>(out, numbers.runs.size());
    for (const auto& [first, last] : numbers.runs) {
      AppendNative<uint64_t>(out, first);
      AppendNative<uint64_t>(out, last + 1);
    }
  }
  return out;
}

void GtidSet::AddEncoded(std::string_view bytes) {
  ByteReader in(bytes);
  const uint64_t header = in.ReadLittleEndian(8);
  const bool tagged = (header >> 56) != 0;
  for (uint64_t remaining = tagged ? (header ^ kTagged) >> 8 : header; remaining > 0; --remaining) {
    std::string origin = FormatUuid(in.ReadBytes(16));
    if (const size_t size = tagged ? in.Read<uint8_t>() / 2 : 0; size > 0)
      (origin += ':') += in.ReadBytes(size);
    for (uint64_t runs = in.ReadLittleEndian(8); runs > 0; --runs) {
      const uint64_t first = in.ReadLittleEndian(8);
      origins_[origin].Add(first, in.ReadLittleEndian(8) - 1);
    }
  }
}

void GtidSet::IntervalSet::Add(uint64_t first, uint64_t last) {
  auto next = runs.upper_bound(first);
  const bool extends = next != runs.begin() && std::prev(next)->second + 1 >= first;
  uint64_t& end = extends ? std::prev(next)->second : runs[first];
  end = std::max(end, last);
  for (; next != runs.end() && next->first <= end + 1; next = runs.erase(next))
    end = std::max(end, next->second);
}

bool GtidSet::IntervalSet::Contains(uint64_t first, uint64_t last) const {
  const auto next = runs.upper_bound(first);
  return next != runs.begin() && std::prev(next)->second >= last;
}

}  // namespace tailrace::mysql
