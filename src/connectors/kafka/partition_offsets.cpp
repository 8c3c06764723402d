#include "connectors/kafka/partition_offsets.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "common/bytes.h"
#include "connectors/kafka/admin.h"
#include "connectors/kafka/epoch_start.h"
#include "model/schema/table_pattern.h"

namespace tailrace::kafka {
namespace {

std::string FormatOffsetToken(const PartitionOffset& cursor) {
  return std::to_string(cursor.next_offset) + cursor.topic_id_suffix;
}

Diagnostic DescribeRecreatedTopic(const std::string& topic) {
  return {.message = fmt::format(
              "topic {} has been deleted and re-created, so the stored offsets are invalid", topic),
          .hint = feed::kRereadFeedHint,
          .code = ErrorCode::kLogGap};
}

Diagnostic DescribeExpiredOffsets(const PartitionOffset& cursor, int64_t low, bool is_first_read) {
  const std::string allow = FormatAllowOption(Risk::kPartialHistory);
  if (is_first_read) {
    return {
        .message = fmt::format("{} starts at offset {}: its earlier events are gone, so its tables "
                               "would be missing the rows that have not changed since",
                               cursor.stream, low),
        .hint = fmt::format(
            "have the producer send a new snapshot. If that is tailrace, give its pipeline "
            "--recopy '*'; otherwise, or to accept partial tables, give {} here",
            allow),
        .code = ErrorCode::kPartialHistory};
  }
  return {
      .message =
          fmt::format("{} has lost the offsets {} to {} to retention before they were applied",
                      cursor.stream, cursor.next_offset, low - 1),
      .hint = fmt::format(
          "have the producer send its tables again; unless that is tailrace, also give {}, and {}",
          allow, feed::kRereadFeedHint),
      .code = ErrorCode::kLogGap};
}

// Returns the Position key that stores PartitionOffset::caught_up_at, in Unix milliseconds.
std::string GetCaughtUpKey(const PartitionOffset& cursor) { return "#caught up " + cursor.stream; }

std::optional<WallTime> ReadCaughtUpTime(const Position& position, const PartitionOffset& cursor) {
  const int64_t milliseconds = feed::GetOffset(position, GetCaughtUpKey(cursor));
  if (milliseconds < 0) return std::nullopt;
  return WallTime(Duration(milliseconds));
}

}  // namespace

void CheckCompactionGap(const PartitionOffset& cursor, int64_t offset, const Context& context) {
  // A delete and its tombstone take two offsets. A transaction's marker takes one.
  if (!cursor.tombstone_retention || cursor.next_offset == 0 || offset - cursor.next_offset < 2 ||
      context.Allows(Risk::kPartialHistory) ||
      std::chrono::floor<Duration>(GetWallTime() - cursor.caught_up_at) <
          *cursor.tombstone_retention)
    return;
  const std::string cause = fmt::format(
      "{} is missing the offsets {} to {}, and was last read to its end more than "
      "delete.retention.ms ({}{}) ago, so compaction may have removed deletes that were not "
      "applied",
      cursor.stream, cursor.next_offset, offset - 1, cursor.tombstone_retention->count(),
      cursor.compacted ? "" : " by default; this user may not describe the topic's configuration");
  ThrowIfAnyError(
      {{.message = cause,
        .hint = fmt::format("add --recopy '*' to empty the tables and read the topics from their "
                            "start; or keep the rows that may have been deleted with {}",
                            FormatAllowOption(Risk::kPartialHistory)),
        .code = ErrorCode::kPartialHistory}});
}

std::vector<Partition> PartitionOffsets::DiscoverPartitions(Client& client,
                                                            const feed::InputStartOptions& start,
                                                            bool expects_new_topics) {
  std::vector<Partition> found;
  topics_.clear();
  const std::map<std::string, TopicInfo> topics = FindTopics(client);
  for (const auto& [topic, info] : topics) {
    topics_.push_back(topic);
    const std::string id_suffix =
        info.id.empty() ? "" : fmt::format("@{:08x}", static_cast<uint32_t>(StableHash(info.id)));
    for (int index = 0; index < info.partition_count; ++index) {
      const auto [entry, is_new] =
          offsets_.try_emplace({topic, index}, fmt::format("{}[{}]", topic, index), id_suffix);
      if (entry->second.topic_id_suffix != id_suffix)
        ThrowIfAnyError({DescribeRecreatedTopic(topic)});
      entry->second.is_only_partition = info.partition_count == 1;
      if (is_new) found.push_back(entry->first);
    }
  }
  if (found.empty()) return found;
  const Position stored = start.get_stored_position();
  LoadCompactionConfig(client, found);
  RestoreOffsets(found, stored, start.as_of);
  CheckAddedPartitions(found, stored, client.context());
  CheckOffsets(client, found, topics, stored, expects_new_topics);
  return found;
}

std::map<std::string, TopicInfo> PartitionOffsets::FindTopics(Client& client) const {
  std::set<std::string> names;
  for (const std::string& pattern : patterns_) {
    if (!IsGlob(pattern)) {
      names.insert(pattern);
      continue;
    }
    for (const std::string& topic : ListTopics(client)) {
      const bool internal = topic.starts_with("__") || topic.starts_with("_tailrace");
      if (!internal && fnmatch(pattern.c_str(), topic.c_str(), 0) == 0) names.insert(topic);
    }
  }
  auto topics = DescribeTopics(client, {names.begin(), names.end()});
  for (const std::string& pattern : patterns_) {
    if (IsGlob(pattern) || topics.contains(pattern)) continue;
    ThrowIfAnyError(
        {{.message = fmt::format("Kafka at {} has no topic {}", client.url().brokers, pattern),
          .hint = "check the topic name; a glob such as 'shop.*' also matches topics created later",
          .code = ErrorCode::kNoMatch}});
  }
  return topics;
}

void PartitionOffsets::LoadCompactionConfig(Client& client,
                                            const std::vector<Partition>& partitions) {
  std::vector<std::string> topics;
  for (const Partition& partition : partitions) {
    if (topics.empty() || topics.back() != partition.topic) topics.push_back(partition.topic);
  }
  std::map<std::string, TopicConfig> configs;
  try {
    configs = GetTopicConfigs(client, topics);
  } catch (const Error& error) {
    // Without the DescribeConfigs permission, assume that the topics may be compacted.
    if (error.kind() != ErrorKind::kFatal) throw;
  }
  for (const Partition& partition : partitions) {
    PartitionOffset& cursor = offsets_.at(partition);
    const bool is_known = !configs.empty();
    const TopicConfig topic = is_known ? configs.at(partition.topic) : TopicConfig();
    cursor.compacted = topic.compacted;
    if (topic.compacted || !is_known) cursor.tombstone_retention = topic.tombstone_retention;
  }
}

void PartitionOffsets::RestoreOffsets(const std::vector<Partition>& partitions,
                                      const Position& stored, WallTime as_of) {
  for (const Partition& partition : partitions) {
    PartitionOffset& cursor = offsets_.at(partition);
    if (const auto token = stored.find(cursor.stream); token != stored.end()) {
      cursor.next_offset = feed::ParseOffset(token->second);
      if (token->second != FormatOffsetToken(cursor))
        ThrowIfAnyError({DescribeRecreatedTopic(partition.topic)});
    }
    cursor.caught_up_at =
        cursor.next_offset == 0 ? GetWallTime() : ReadCaughtUpTime(stored, cursor).value_or(as_of);
  }
}

// A key's older messages stay in its old partition, where no later tombstone removes them, and
// where an older tombstone may be read after the key's newer row.
void PartitionOffsets::CheckAddedPartitions(const std::vector<Partition>& partitions,
                                            const Position& stored, const Context& context) const {
  if (context.Allows(Risk::kPartialHistory)) return;
  for (const Partition& partition : partitions) {
    const PartitionOffset& cursor = offsets_.at(partition);
    const Partition first{partition.topic, 0};
    const bool is_known_topic = stored.contains(offsets_.at(first).stream) ||
                                !std::ranges::binary_search(partitions, first);
    if (!cursor.compacted || !is_known_topic || stored.contains(cursor.stream)) continue;
    ThrowIfAnyError(
        {{.message =
              fmt::format("the compacted topic {} has gained partitions, so a key's tombstone "
                          "and its row may be in different ones",
                          partition.topic),
          .hint = fmt::format("have the producer send its tables to a new topic, and {}; or "
                              "accept missing or extra rows with {}",
                              feed::kRereadFeedHint, FormatAllowOption(Risk::kPartialHistory)),
          .code = ErrorCode::kPartialHistory}});
  }
}

void PartitionOffsets::CheckOffsets(Client& client, const std::vector<Partition>& partitions,
                                    const std::map<std::string, TopicInfo>& topics,
                                    const Position& stored, bool expects_new_topics) {
  const auto high_watermarks = GetWatermarks(client, partitions, Watermark::kHigh);
  // By topic, the low watermark of each partition whose unread messages have expired.
  std::map<std::string, std::vector<int64_t>> first_offsets;
  for (const auto& [partition, low] : GetWatermarks(client, partitions, Watermark::kLow)) {
    const PartitionOffset& cursor = offsets_.at(partition);
    if (cursor.next_offset > high_watermarks.at(partition)) {
      ThrowIfAnyError({{.message = fmt::format(
                            "{} ends at offset {}, but has been applied up to {}", cursor.stream,
                            high_watermarks.at(partition), cursor.next_offset),
                        .hint = feed::kRereadFeedHint}});
    }
    if (cursor.next_offset >= low) continue;
    first_offsets.try_emplace(partition.topic, topics.at(partition.topic).partition_count)
        .first->second.at(partition.index) = low;
  }

  Diagnostics diagnostics;
  for (const auto& [topic, lows] : first_offsets) {
    const auto epoch_start = FindRetainedEpoch(client, topic, topics.at(topic), lows);
    const bool is_first_read =
        (stored.empty() || expects_new_topics) && !stored.contains(topic + "[0]");
    for (int index = 0; index < std::ssize(lows); ++index) {
      if (lows[index] == 0) continue;
      PartitionOffset& cursor = offsets_.at({topic, index});
      if (epoch_start) {
        cursor.next_offset = (*epoch_start)[index];
      } else if (is_first_read && client.context().Allows(Risk::kPartialHistory)) {
        cursor.next_offset = lows[index];
        client.context().log->Warn(fmt::format(
            "{} starts at offset {}: its earlier events are gone", cursor.stream, lows[index]));
      } else {
        diagnostics.push_back(DescribeExpiredOffsets(cursor, lows[index], is_first_read));
        break;
      }
    }
  }
  ThrowIfAnyError(diagnostics);
}

void PartitionOffsets::AdvanceTo(const Position& stored) {
  for (auto& [partition, cursor] : offsets_) {
    cursor.next_offset = std::max(cursor.next_offset, feed::GetOffset(stored, cursor.stream));
    cursor.MarkCaughtUp(ReadCaughtUpTime(stored, cursor).value_or(WallTime()));
  }
}

Position PartitionOffsets::position() const {
  Position position;
  for (const auto& [partition, cursor] : offsets_) {
    position[cursor.stream] = FormatOffsetToken(cursor);
    if (!cursor.tombstone_retention) continue;
    // Rounded down, so that the position of an idle pipeline seldom changes.
    const Duration step =
        std::clamp<Duration>(*cursor.tombstone_retention / 16, Duration(1), std::chrono::hours(1));
    const auto time = std::chrono::floor<Duration>(cursor.caught_up_at.time_since_epoch());
    position[GetCaughtUpKey(cursor)] = std::to_string((time - time % step).count());
  }
  return position;
}

}  // namespace tailrace::kafka
