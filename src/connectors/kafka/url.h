#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace tailrace::kafka {

inline constexpr std::string_view kScheme = "kafka://";
inline bool IsUrl(std::string_view text) { return text.starts_with(kScheme); }

// librdkafka configuration properties, by name.
using Settings = std::map<std::string, std::string>;

// kafka://HOST:PORT[,HOST:PORT]/PATH, then settings as a query.
struct Url {
  enum class Side : uint8_t { kSource, kTarget };

  // Reads the file that `config` names. Throws a usage Error, which quotes no secret.
  Url(const std::string& text, Side side);

  // Returns `text` with the values of secret settings masked.
  [[nodiscard]] std::string RedactSecrets(std::string text) const;

  std::string brokers;
  std::string path;   // Decoded, and never empty: topics to read, or the prefix of those to write.
  Settings settings;  // User settings. The query overrides the config file.
  // For the topics that a target creates. A truncate is ordered for all consumers only with one
  // partition.
  int partitions = 1;
  int replication_factor = -1;  // -1: the broker's default.
  std::string display;          // Has no secrets.
};

}  // namespace tailrace::kafka
