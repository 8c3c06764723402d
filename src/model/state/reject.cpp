#include "model/state/reject.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <array>

#include "common/json.h"
#include "common/strings.h"

namespace tailrace {
namespace {

constexpr std::array kOperations{"insert", "update", "delete", "truncate"};

[[noreturn]] void ThrowCorruptReject(std::string_view reason) {
  throw Error(ErrorKind::kFatal,
              {.message = fmt::format("a stored reject is corrupt: {}", reason),
               .hint = "correct or delete its row in the target's _tailrace_rejects",
               .code = ErrorCode::kCorruptState});
}

std::optional<std::string> ParseValue(const Json& value) {
  if (value.is_null()) return std::nullopt;
  if (value.is_string()) return value.get<std::string>();
  std::string bytes;
  if (!absl::HexStringToBytes(value.at("hex").get<std::string>(), &bytes))
    ThrowCorruptReject("invalid hexadecimal value");
  return bytes;
}

}  // namespace

std::string ToJson(const TextRowImage& image) {
  if (image.empty()) return {};
  Json json = Json::object();
  for (const auto& [name, value] : image) {
    if (!value) {
      json[name] = nullptr;
    } else if (IsUtf8(*value)) {
      json[name] = *value;
    } else {
      json[name]["hex"] = absl::BytesToHexString(*value);
    }
  }
  // ASCII can be stored in a target of any encoding.
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

TextRowImage ParseImage(std::string_view json) {
  TextRowImage image;
  if (json.empty()) return image;
  try {
    const Json object = Json::parse(json);
    for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
      image.emplace_back(name, ParseValue(value));
    }
  } catch (const Json::exception& error) {
    ThrowCorruptReject(error.what());
  }
  return image;
}

const char* GetName(Operation operation) { return kOperations.at(static_cast<size_t>(operation)); }

Operation ParseOperation(std::string_view name) {
  for (const Operation operation : {Operation::kInsert, Operation::kUpdate, Operation::kDelete}) {
    if (name == GetName(operation)) return operation;
  }
  ThrowCorruptReject(fmt::format("unknown operation '{}'", name));
}

}  // namespace tailrace
