#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "connectors/kafka/cluster.h"

// Start offsets of the epochs in tailrace's topics. See docs/connectors/kafka-target.md.
namespace tailrace::kafka {

// The truncate event's header that contains the start offsets of the new epoch.
inline constexpr const char* kEpochStartHeader = "tailrace.epoch.start";

// Returns that header's value. No event of the epoch has a lower offset than `offsets[partition]`.
std::string FormatEpochStart(const TopicInfo& info, std::span<const int64_t> offsets);

// Returns the start offsets, by partition, of an epoch whose unread events are all retained: each
// is at least `required[partition]`. Returns nullopt if there is no such epoch, or if tailrace did
// not write the topic.
std::optional<std::vector<int64_t>> FindRetainedEpoch(const Client& client,
                                                      const std::string& topic,
                                                      const TopicInfo& info,
                                                      std::span<const int64_t> required);

}  // namespace tailrace::kafka
