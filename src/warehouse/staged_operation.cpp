#include "warehouse/staged_operation.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "columnar/physical_encoding.h"
#include "common/strings.h"

namespace tailrace::warehouse {
namespace {

constexpr size_t kMaxNameBytes = 100;
constexpr size_t kMaxBoundBytes = 200;

}  // namespace

StagingLayout::StagingLayout(sql::TableBinding bound, const Dialect& target_dialect)
    : StagingSchema(bound, {.max_name_bytes = kMaxNameBytes, .needs_simple_names = true}),
      binding(std::move(bound)),
      dialect(target_dialect),
      is_new_key(GenerateName("ARRIVES")),
      row_number(GenerateName("LINE")),
      found(GenerateName("FOUND")),
      rank(GenerateName("NTH")),
      row_count(GenerateName("COPIES")) {
  // A staging type is Parquet-compatible, and lacks the limits that are checked before staging.
  const auto add_field = [&](const std::string& name, Type type) {
    if (type.kind == TypeKind::kInteger) type.size = std::max(type.size, 32);
    type.native = dialect.MapType(type);
    if (!name.empty()) fields.push_back({name, std::move(type)});
  };
  for (const auto& [name, column] : std::views::zip(values, binding.columns))
    add_field(name, column.type);
  for (const auto& [name, column] : std::views::zip(old_key, binding.schema().key))
    add_field(name, binding.columns[column].type);
  for (const std::string& flag : flags) add_field(flag, {});
  add_field(operation, {});
  add_field(is_new_key, {});
  add_field(row_number, {.kind = TypeKind::kInteger, .size = 64});
  while (target_only_columns.size() < binding.target_only_columns.size())
    target_only_columns.push_back(GenerateName("OWN"));
}

void KeyRange::Add(const Value& value, const Type& type) {
  if (unbounded_) return;
  kind_ = type.kind;
  std::optional<int64_t> number;
  std::string_view text;
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    number = *integer;
  } else if (const auto* decimal = std::get_if<Decimal>(&value)) {
    number = ToNumber<int64_t>(decimal->digits);
  } else if (std::holds_alternative<Timestamp>(value)) {
    number = columnar::EncodeTimestamp<int64_t>(value, type);
  } else if (const auto* characters = std::get_if<Text>(&value)) {
    number = 0;
    text = characters->text;
  }
  unbounded_ = !number;
  if (unbounded_) return;
  const auto order = [&](const Bound& bound) {
    return std::pair(*number, text) <=>
           std::pair<int64_t, std::string_view>(bound.number, bound.text);
  };
  const bool first = !bounds_;
  if (first) bounds_ = {Bound(), Bound()};
  if (first || std::is_lt(order(bounds_->first))) bounds_->first = {*number, std::string(text)};
  if (first || std::is_gt(order(bounds_->second))) bounds_->second = {*number, std::string(text)};
}

std::string KeyRange::BuildCondition(const std::string& column, const sql::Dialect& dialect) const {
  if (unbounded_ || !bounds_) return "";
  for (const Bound* bound : {&bounds_->first, &bounds_->second}) {
    if (bound->text.size() > kMaxBoundBytes ||
        std::ranges::any_of(bound->text, absl::ascii_iscntrl))
      return "";
  }
  const auto format_bound = [&](const Bound& bound) {
    std::string text = bound.text;
    if (kind_ == TypeKind::kInteger || kind_ == TypeKind::kDecimal) {
      text = std::to_string(bound.number);
    } else if (kind_ != TypeKind::kText) {
      AppendText(text, columnar::DecodeTimestamp(bound.number), kind_);
    }
    return dialect.FormatConstant(text, kind_);
  };
  return fmt::format("{} BETWEEN {} AND {}", column, format_bound(bounds_->first),
                     format_bound(bounds_->second));
}

}  // namespace tailrace::warehouse
