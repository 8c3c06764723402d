#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace tailrace::formats {

inline constexpr size_t kMaxMessageBytes = size_t{256} << 20;
inline constexpr size_t kMaxNestingDepth = 1024;
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A JSON value, followed in memory by its descendants. A number keeps its original digits.
struct JsonNode {
  enum class Kind : uint8_t {
    kMissing,
    kNull,
    kBool,
    kNumber,
    kString,
    kArray,
    kObject,
    kUnparsed
  };

  struct Iterator {
    const JsonNode* node;
    const JsonNode& operator*() const { return *node; }
    void operator++() { node += node->subtree_size; }
    bool operator==(const Iterator&) const = default;
  };

  Kind kind = Kind::kMissing;
  uint32_t subtree_size = 1;  // Includes this node.
  std::string_view name;      // The member name, within an object.
  std::string_view text;      // Unescaped, for a string.

  [[nodiscard]] Iterator begin() const { return {this + 1}; }
  [[nodiscard]] Iterator end() const { return {this + subtree_size}; }
  // Returns `member`, or kMissingNode.
  const JsonNode& operator[](std::string_view member) const;
  // Returns the child at `next` and advances `next`, or returns kMissingNode at the end.
  const JsonNode& TakeNext(Iterator& next) const;

  [[nodiscard]] bool present() const { return kind != Kind::kMissing; }
  [[nodiscard]] bool null() const { return kind <= Kind::kNull; }
  [[nodiscard]] bool number() const { return kind == Kind::kNumber; }
  [[nodiscard]] bool string() const { return kind == Kind::kString; }
  [[nodiscard]] bool array() const { return kind == Kind::kArray; }
  [[nodiscard]] bool object() const { return kind == Kind::kObject; }
  [[nodiscard]] bool is_true() const { return kind == Kind::kBool && text == "true"; }

  // Appends this value as compact JSON.
  void AppendJson(std::string& out) const;
};

inline constexpr JsonNode kMissingNode;

// Inlined, so that a literal name is compared as a few machine words.
[[gnu::always_inline]] inline const JsonNode& JsonNode::operator[](std::string_view member) const {
  if (!object()) return kMissingNode;
  for (const JsonNode& child : *this) {
    if (child.name.size() == member.size() &&
        std::memcmp(child.name.data(), member.data(), member.size()) == 0)
      return child;
  }
  return kMissingNode;
}

inline const JsonNode& JsonNode::TakeNext(Iterator& next) const {
  return next == end() ? kMissingNode : *std::exchange(next, (*next).end());
}

class JsonTree {
 public:
  JsonTree();
  ~JsonTree();

  // The result is valid until the next call. A top-level object member named `unparsed` is kept as
  // raw text. Throws a row Error.
  const JsonNode& Parse(std::string_view json, std::string_view unparsed = {});

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace tailrace::formats
