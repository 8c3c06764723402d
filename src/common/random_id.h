#pragma once

#include <string>

namespace tailrace {

// Returns 16 random hexadecimal digits.
std::string GenerateRandomId();

}  // namespace tailrace
