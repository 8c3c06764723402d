#include "feed/feed_state.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "common/error.h"
#include "feed/input.h"

namespace tailrace::feed {

FeedState FindEntries(const FeedState& state, const std::string& prefix) {
  FeedState entries;
  for (auto entry = state.lower_bound(prefix);
       entry != state.end() && entry->first.starts_with(prefix); ++entry)
    entries.emplace(entry->first.substr(prefix.size()), entry->second);
  return entries;
}

std::string DecodeEntry(const std::string& key, const std::string& text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) {
    ThrowIfAnyError({{.message = fmt::format(
                          "the pipeline's state is damaged: its entry for '{}' is not Base64", key),
                      .hint = kRereadFeedHint,
                      .code = ErrorCode::kCorruptState}});
  }
  return bytes;
}

FeedState LoadTableEntries(const FeedState& state, const char* prefix,
                           const std::string& table_id) {
  FeedState entries;
  for (const auto& [stream, text] : FindEntries(state, prefix + table_id + " ")) {
    // A key with another space belongs to a table whose id starts with `table_id`.
    if (!stream.contains(' ')) entries[stream] = DecodeEntry(table_id, text);
  }
  return entries;
}

void StoreTableEntry(FeedState& state, const char* prefix, const std::string& table_id,
                     const std::string& stream, std::string_view bytes) {
  state[fmt::format("{}{} {}", prefix, table_id, stream)] = absl::Base64Escape(bytes);
}

}  // namespace tailrace::feed
