#include "connectors/postgres/url.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <algorithm>
#include <map>
#include <memory>

#include "common/error.h"
#include "common/localhost.h"
#include "common/strings.h"
#include "common/uri.h"

namespace tailrace::postgres {
namespace {

using Parameters = std::map<std::string, std::string>;

// Takes ownership of `options`. Existing entries of `parameters` are kept.
void AddParameters(PQconninfoOption* options, Parameters& parameters) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> owner(options, PQconninfoFree);
  for (const PQconninfoOption* option = options; option && option->keyword; ++option) {
    if (option->val != nullptr) parameters.emplace(option->keyword, option->val);
  }
}

[[noreturn]] void ThrowMalformed(const std::string& reason) {
  throw Error(ErrorKind::kUsage,
              {.message = "a PostgreSQL URL is malformed: " + reason,
               .hint = "write postgres://USER@HOST:PORT/DATABASE?PARAMETER=VALUE; in a password, "
                       "write @ as %40, / as %2F and % as %25, or put it in ~/.pgpass"});
}

}  // namespace

Url::Url(std::string text) : text_(std::move(text)) {
  char* error_message = nullptr;
  PQconninfoOption* parsed = PQconninfoParse(text_.c_str(), &error_message);
  if (parsed == nullptr) {
    // The text that libpq quotes may be the password.
    const std::string reason = error_message != nullptr ? error_message : "";
    PQfreemem(error_message);
    ThrowMalformed(reason.substr(0, reason.find_first_of(":\"\n")));
  }
  Parameters parameters;
  AddParameters(parsed, parameters);
  // An unescaped @ or / in a password shifts the rest of it into URL parts that messages display.
  const Uri uri = Uri::Split(text_);
  if (uri.path.contains('@') || std::ranges::count(uri.authority, '@') > 1)
    ThrowMalformed("it has a stray @ or /");
  const bool by_service = parameters.contains("service");
  AddParameters(PQconndefaults(), parameters);
  if (parameters["port"].find_first_not_of("0123456789,") != std::string::npos) {
    ThrowMalformed("its port is not a number");
  }
  const std::string& host = parameters[parameters["hostaddr"].empty() ? "host" : "hostaddr"];
  local_ = !by_service && std::ranges::all_of(Split(host, ','), IsLocalHost);
  display_ = by_service ? "postgres://?service=" + parameters["service"]
                        : fmt::format("postgres://{}@{}:{}/{}", parameters["user"], host,
                                      parameters["port"], parameters["dbname"]);
}

}  // namespace tailrace::postgres
