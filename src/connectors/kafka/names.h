#pragma once

#include <string>
#include <string_view>

#include "model/schema/table_schema.h"

namespace tailrace::kafka {

inline constexpr size_t kMaxTopicLength = 249;
inline constexpr const char* kDefaultSchema = "public";

// Replaces each byte that is invalid in a topic name with _.
std::string SanitizeTopicName(std::string_view name);

// Returns the sanitized PREFIX.SCHEMA.TABLE, which may exceed kMaxTopicLength.
std::string MakeTopicName(const std::string& prefix, const TableName& table);

// Returns equal keys for topic names that collide: Kafka treats . and _ as the same character.
std::string MakeCollisionKey(std::string topic);

// _tailrace.PREFIX.PIPELINE, which is also the pipeline's transactional.id.
std::string MakeStateTopicName(const std::string& prefix, const std::string& pipeline);

// The prefix in the name of a state topic. Empty for other topics.
std::string ParseStateTopicPrefix(std::string_view topic);

}  // namespace tailrace::kafka
