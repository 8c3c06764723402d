#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tailrace {

// Returns the dense rank of each key: the number of distinct keys that precede it in bytewise
// order.
std::vector<uint32_t> ComputeRanks(std::span<const std::string_view> keys);

}  // namespace tailrace
