#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/error.h"

namespace tailrace::service {

// A node of a YAML document, with its line number.
struct YamlNode {
  enum class Kind : uint8_t { kEmpty, kScalar, kList, kMap };

  Kind kind = Kind::kEmpty;
  int line = 1;
  std::string key;   // Set if the parent is a map.
  std::string text;  // The literal text, also for YAML numbers and booleans.
  std::vector<YamlNode> children;
};

// Throws a usage Error that gives the line number and quotes nothing from `text`.
YamlNode ParseYaml(const std::string& text, const std::string& path);

// Formats the message as "PATH, line N: MESSAGE".
Diagnostic MakeValidationError(const std::string& path, int line, const std::string& message,
                               std::string hint);

}  // namespace tailrace::service
