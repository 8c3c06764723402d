#include "common/random_id.h"

#include <fmt/format.h>

#include <random>

namespace tailrace {

std::string GenerateRandomId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace tailrace
