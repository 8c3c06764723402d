#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tailrace::mysql {

struct Token {
  // kBare: a word or symbol. kQuoted: a quoted identifier. kString: a string literal.
  enum class Kind : uint8_t { kBare, kQuoted, kString };

  Kind kind = Kind::kString;
  std::string text;
};

// Omits comments, except executable ones (/*! ... */). Treats double-quoted text as an identifier.
std::vector<Token> Tokenize(std::string_view sql, bool backslash_escapes = true);

// Reads tokens sequentially. Yields empty string tokens after the last token.
class TokenStream {
 public:
  explicit TokenStream(std::span<const Token> tokens) : rest_(tokens) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] std::span<const Token> rest() const { return rest_; }
  // Returns whether the next token is one of `choices`: lowercase bare words or symbols, separated
  // by spaces.
  [[nodiscard]] bool NextIs(std::string_view choices) const;
  // Consumes the next token if NextIs(choices), and returns whether it did.
  bool Skip(std::string_view choices);
  // Consumes tokens up to and including the first that is one of `choices`.
  bool SkipPast(std::string_view choices);
  Token Next();

 private:
  std::span<const Token> rest_;
};

}  // namespace tailrace::mysql
