#include "connectors/postgres/nested_money.h"

#include <vector>

#include "common/strings.h"
#include "model/types/array_literal.h"

namespace tailrace::postgres {
namespace {

constexpr std::string_view kMoneyPrefix = "money(";
constexpr std::string_view kRangePrefix = "range of ";

// Splits a composite's Type::modifier, such as "(numeric(9,2), money(0))", into those of its
// fields.
std::vector<std::string_view> SplitFieldSignatures(std::string_view signature) {
  std::vector<std::string_view> fields;
  size_t start = 1;
  int depth = 0;
  for (size_t index = 0; index < signature.size(); ++index) {
    if (signature[index] == '(') ++depth;
    if (signature[index] == ')' ? --depth == 0 : signature[index] == ',' && depth == 1) {
      fields.push_back(signature.substr(start, index - start));
      start = index + 2;
    }
  }
  return fields;
}

// Unquotes the field of a composite or range that starts at `offset`, and moves `offset` to the
// delimiter after it.
std::string ReadCompositeField(std::string_view text, size_t& offset) {
  std::string field;
  for (bool is_quoted = false; offset + 1 < text.size(); ++offset) {
    const char character = text[offset];
    if (character == ',' && !is_quoted) break;
    if (character == '\\' || (is_quoted && character == '"' && text[offset + 1] == '"')) {
      field += text[++offset];
    } else if (character == '"') {
      is_quoted = !is_quoted;
    } else {
      field += character;
    }
  }
  return field;
}

void AppendCompositeField(std::string& out, std::string_view field) {
  const bool needs_quotes = field.find_first_of("\"\\(),[] ") != std::string_view::npos;
  if (needs_quotes) out += '"';
  for (const char character : field)
    out.append(character == '"' || character == '\\' ? 2 : 1, character);
  if (needs_quotes) out += '"';
}

std::string RewriteAmounts(std::string_view text, std::string_view signature,
                           const MoneyRewriter& rewrite) {
  if (text.empty() || !signature.contains(kMoneyPrefix)) return std::string(text);
  if (signature.ends_with("[]")) {
    signature.remove_suffix(2);
    return RewriteArray(text, "{}", [&](std::string_view element) {
      return RewriteAmounts(element, signature, rewrite);
    });
  }
  std::vector<std::string_view> field_signatures;
  if (signature.starts_with(kMoneyPrefix)) {
    signature.remove_prefix(kMoneyPrefix.size());
    const int scale = ToNumber<int>(signature.substr(0, signature.find(')'))).value_or(-1);
    if (scale >= 0) return rewrite(text, scale);
  } else if (signature.starts_with(kRangePrefix) && text != "empty") {
    field_signatures.assign(2, signature.substr(kRangePrefix.size()));
  } else if (signature.starts_with('(')) {
    field_signatures = SplitFieldSignatures(signature);
  }
  std::string out;
  size_t offset = 0;
  for (const std::string_view field_signature : field_signatures) {
    if (offset + 1 >= text.size()) break;
    out += text[offset];
    const size_t start = ++offset;
    const std::string field = ReadCompositeField(text, offset);
    if (field_signature.contains(kMoneyPrefix)) {
      AppendCompositeField(out, RewriteAmounts(field, field_signature, rewrite));
    } else {
      out += text.substr(start, offset - start);
    }
  }
  return out.append(text.substr(offset));
}

}  // namespace

bool HasNestedMoney(const Type& type) {
  if (type.element) return type.element->native == "money" || HasNestedMoney(*type.element);
  return type.kind == TypeKind::kOther && type.modifier.contains(kMoneyPrefix);
}

std::string RewriteNestedMoney(std::string_view text, const Type& type,
                               const MoneyRewriter& rewrite) {
  if (type.native == "money") return rewrite(text, type.scale);
  if (!type.element) return RewriteAmounts(text, type.modifier, rewrite);
  return RewriteArray(text, "{}", [&](std::string_view element) {
    return RewriteNestedMoney(element, *type.element, rewrite);
  });
}

}  // namespace tailrace::postgres
