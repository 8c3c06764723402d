#include "verify/json_canonicalizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "common/json.h"
#include "common/strings.h"

namespace tailrace {
namespace {

// Returns the digits without leading or trailing zeros, and the exponent. Avoids double, which
// would lose precision.
std::string CanonicalizeNumber(std::string_view text) {
  const size_t exponent_index = std::min(text.find_first_of("eE"), text.size());
  std::string_view exponent = text.substr(std::min(exponent_index + 1, text.size()));
  if (exponent.starts_with('+')) exponent.remove_prefix(1);
  std::string digits(text.substr(0, exponent_index));
  const size_t point = std::min(digits.find('.'), digits.size() - 1);
  int64_t power =
      ToNumber<int64_t>(exponent).value_or(0) - static_cast<int64_t>(digits.size() - 1 - point);
  std::erase(digits, '.');
  digits.erase(0, digits.find_first_not_of("-0"));
  if (digits.empty()) return "0";
  for (; digits.ends_with('0'); ++power) digits.pop_back();
  return fmt::format("{}{}e{}", text.starts_with('-') ? "-" : "", digits, power);
}

class JsonCanonicalizer final : public Json::json_sax_t {
 public:
  [[nodiscard]] const std::string& result() const { return stack_[0].items[0]; }

  bool null() override { return AddItem("null"); }
  bool boolean(bool value) override { return AddItem(value ? "true" : "false"); }
  bool number_integer(int64_t value) override {
    return AddItem(CanonicalizeNumber(std::to_string(value)));
  }
  bool number_unsigned(uint64_t value) override {
    return AddItem(CanonicalizeNumber(std::to_string(value)));
  }
  bool number_float(double /*value*/, const std::string& text) override {
    return AddItem(CanonicalizeNumber(text));
  }
  bool string(std::string& value) override { return AddItem(QuoteWith(value, '"')); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return OpenContainer(); }
  bool start_array(size_t /*size*/) override { return OpenContainer(); }
  bool end_array() override { return CloseContainer("[", "]"); }

  bool key(std::string& name) override {
    stack_.back().name = QuoteWith(name, '"') + ":";
    return true;
  }

  bool end_object() override {
    std::ranges::sort(stack_.back().items);
    return CloseContainer("{", "}");
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  struct Level {
    std::vector<std::string> items;
    std::string name;  // The name of the member whose value comes next.
  };

  bool AddItem(const std::string& item) {
    stack_.back().items.push_back(stack_.back().name + item);
    return true;
  }

  bool OpenContainer() {
    stack_.emplace_back();
    return true;
  }

  bool CloseContainer(const char* before, const char* after) {
    const std::string container = before + Join(stack_.back().items, ",") + after;
    stack_.pop_back();
    return AddItem(container);
  }

  std::vector<Level> stack_ = {Level()};
};

}  // namespace

std::string CanonicalizeJson(std::string_view text) {
  JsonCanonicalizer canonicalizer;
  return Json::sax_parse(text, &canonicalizer) ? canonicalizer.result() : std::string(text);
}

}  // namespace tailrace
