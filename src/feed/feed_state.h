#pragma once

#include <map>
#include <string>
#include <string_view>

// Keys and encoding of Checkpoint::feed_state. docs/reference/state.md describes the entries.
namespace tailrace::feed {

using FeedState = std::map<std::string, std::string>;

inline constexpr const char* kDeliveredPrefix = "delivered ";
inline constexpr const char* kHistoryPrefix = "history ";
inline constexpr const char* kReplayPrefix = "replay ";
inline constexpr const char* kRenamePrefix = "rename ";
inline constexpr const char* kMatchedPrefix = "matched ";
inline constexpr const char* kRereadPrefix = "reread ";
inline constexpr const char* kTopicTablePrefix = "carried ";
inline constexpr const char* kKeepsNullsKey = "converter keeps nulls";
inline constexpr const char* kPipeOpenKey = "pipe open";

// Returns the entries whose keys start with `prefix`, with that prefix removed.
FeedState FindEntries(const FeedState& state, const std::string& prefix);

// Returns the bytes that StoreTableEntry() has stored as `text`.
std::string DecodeEntry(const std::string& key, const std::string& text);

// Returns one table's binary entries, by stream. `prefix` is one of the first three prefixes above.
FeedState LoadTableEntries(const FeedState& state, const char* prefix, const std::string& table_id);
void StoreTableEntry(FeedState& state, const char* prefix, const std::string& table_id,
                     const std::string& stream, std::string_view bytes);

}  // namespace tailrace::feed
