#include "app/redaction.h"

#include <vector>

#include "app/connector_registry.h"
#include "common/strings.h"

namespace tailrace::app {

std::string Redact(std::string text) {
  constexpr std::string_view kMask = "***";
  // Masks the whole query string: many driver settings are secret, and a private key contains
  // spaces and line breaks.
  std::vector<std::string> schemes;
  for (const ConnectorDescriptor& connector : ListConnectors()) {
    if (!connector.has_secret_query) continue;
    schemes.append_range(connector.schemes);
    schemes.append_range(connector.scheme_aliases);
  }
  for (const std::string& scheme : schemes) {
    for (size_t offset = 0; (offset = text.find(scheme, offset)) != std::string::npos;) {
      offset = text.find_first_of("? \n", offset);
      if (offset != std::string::npos && text[offset] == '?')
        text.replace(offset + 1, std::string::npos, kMask);
    }
  }
  for (size_t offset = 0; (offset = text.find("://", offset)) != std::string::npos;) {
    offset += 3;
    const size_t colon = text.find(':', offset);
    const size_t end = text.rfind('@', text.find_first_of(" \n", offset));
    if (end != std::string::npos && colon < end) text.replace(colon + 1, end - colon - 1, kMask);
  }
  constexpr std::string_view kKey = "password=";
  for (size_t offset = 0; (offset = Lowercase(text).find(kKey, offset)) != std::string::npos;) {
    offset += kKey.size();
    text.replace(offset, text.find_first_of("& \n", offset) - offset, kMask);
  }
  return text;
}

}  // namespace tailrace::app
