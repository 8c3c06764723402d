#pragma once

#include <cstdint>
#include <string_view>

// Sentinel values in Debezium's events, shared by the Kafka target and the decoder.
namespace tailrace::formats {

// The placeholder for an unchanged TOAST value.
inline constexpr std::string_view kUnavailableValue = "__debezium_unavailable_value";

// The infinite timestamps, in microseconds.
inline constexpr int64_t kPositiveInfinityMicros = 9'223'372'036'825'200'000;
inline constexpr int64_t kNegativeInfinityMicros = -9'223'372'036'832'400'000;

}  // namespace tailrace::formats
