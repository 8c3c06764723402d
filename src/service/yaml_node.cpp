#include "service/yaml_node.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "common/strings.h"

namespace tailrace::service {
namespace {

// A YAML alias may be recursive, or expand to far more than the size of the file.
constexpr int kMaxYamlDepth = 16;
constexpr size_t kMaxYamlBytes = size_t{64} << 20;

int GetLineNumber(const YAML::Node& node) { return node.Mark().line + 1; }

struct YamlConverter {
  YamlNode Convert(const YAML::Node& node, int line, int depth) {
    using enum YamlNode::Kind;
    YamlNode converted{.line = line, .text = node.IsScalar() ? node.Scalar() : ""};
    CountAndValidateText(converted.text, line);
    if (depth > kMaxYamlDepth)
      ThrowError(line, "the YAML is nested too deeply", "check the indentation");
    if (node.Tag().size() > 1 && node.Tag()[0] == '!')
      ThrowError(line, "a value starts with !, which makes it a tag", "put the value in quotes");
    if (node.IsScalar()) converted.kind = kScalar;
    if (node.IsSequence()) converted.kind = kList;
    if (node.IsMap()) converted.kind = kMap;
    for (const auto& child : node) {
      if (node.IsSequence()) {
        converted.children.push_back(Convert(child, GetLineNumber(child), depth + 1));
        continue;
      }
      if (!child.first.IsScalar())
        ThrowError(GetLineNumber(child.first), "a key is not text", "put it in quotes");
      CountAndValidateText(child.first.Scalar(), line);
      converted.children.push_back(Convert(child.second, GetLineNumber(child.first), depth + 1));
      converted.children.back().key = child.first.Scalar();
    }
    return converted;
  }

  [[noreturn]] void ThrowError(int line, const std::string& message, const char* hint) const {
    throw Error(ErrorKind::kUsage, MakeValidationError(path, line, message, hint));
  }

  void CountAndValidateText(const std::string& text, int line) {
    total_bytes += sizeof(YamlNode) + text.size();
    if (total_bytes > kMaxYamlBytes)
      ThrowError(line, "the YAML aliases expand to too much data", "use fewer aliases");
    if (!IsUtf8(text) || text.contains('\0'))
      ThrowError(line, "the file is not UTF-8 text", "save the file as UTF-8");
  }

  const std::string& path;
  size_t total_bytes = 0;
};

}  // namespace

YamlNode ParseYaml(const std::string& text, const std::string& path) {
  YamlConverter converter{path};
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) {
      converter.ThrowError(GetLineNumber(documents[1]), "a second document starts here",
                           "remove the ---, and put all pipelines in one section");
    }
    return documents.empty() ? YamlNode() : converter.Convert(documents[0], 1, 0);
  } catch (const YAML::Exception& error) {
    // Drops the part of the message after the colon, which quotes the file.
    converter.ThrowError(
        error.mark.line + 1,
        "the file is not valid YAML: " + error.msg.substr(0, error.msg.find(':')),
        "indent with spaces, and put in quotes a value that starts with * or @, has ': ' "
        "in it, or has ${ inside [ ]");
  }
}

Diagnostic MakeValidationError(const std::string& path, int line, const std::string& message,
                               std::string hint) {
  return {.message = fmt::format("{}, line {}: {}", path, std::max(line, 1), message),
          .hint = std::move(hint),
          .code = ErrorCode::kInvalidPipelinesFile};
}

}  // namespace tailrace::service
