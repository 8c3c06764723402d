#include "connectors/mysql/url.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "common/error.h"
#include "common/strings.h"
#include "common/uri.h"
#include "connectors/mysql/option_file.h"

namespace tailrace::mysql {
namespace {

constexpr auto kParameters = std::to_array<std::string_view>(
    {"socket", "option-file", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "user", "password"});

Error MakeMalformedUrlError(const std::string& reason) {
  return {ErrorKind::kUsage,
          Diagnostic{
              .message = "a MySQL URL is malformed: " + reason,
              .hint = "write mysql://USER@HOST:PORT/DATABASE?PARAMETER=VALUE; in a password, write "
                      "@ as %40, / as %2F, ? as %3F and % as %25, or put it in ~/.my.cnf"}};
}

Options ReadUrl(std::string_view text) {
  const Uri url = Uri::Decode(text, MakeMalformedUrlError);
  Options options{{"user", url.user.value_or("")},
                  {"host", url.host},
                  {"port", url.port},
                  {"database", url.path}};
  std::erase_if(options, [](const auto& option) { return option.second.empty(); });
  if (url.password) options["password"] = *url.password;
  for (auto [name, value] : url.parameters) {
    std::ranges::replace(name, '_', '-');
    if (!value || !std::ranges::contains(kParameters, name))
      throw MakeMalformedUrlError(
          "its parameters can be only socket, option-file, ssl-mode, ssl-ca, ssl-cert and ssl-key, "
          "each with a value");
    options[name] = *value;
  }
  return options;
}

void AddOptionFile(Options& options) {
  const char* home = std::getenv("HOME");
  const bool named = options.contains("option-file");
  if (!named && home == nullptr) return;
  const std::string path = named ? options["option-file"] : std::string(home) + "/.my.cnf";
  std::ifstream file(path);
  if (named && !file)
    throw Error(ErrorKind::kUsage, {.message = "cannot read the option file " + path,
                                    .hint = "check its path and its permissions"});
  Options file_options = ReadOptionFile(file);
  file_options.erase("database");
  if (options.contains("host")) file_options.erase("socket");
  options.merge(file_options);
}

Tls ParseTlsMode(Options& options) {
  std::string mode = Lowercase(options["ssl-mode"]);
  std::ranges::replace(mode, '_', '-');
  // MariaDB's option.
  const std::string check = Lowercase(options["ssl-verify-server-cert"]);
  const bool verifies =
      !options["ssl-ca"].empty() || check == "1" || check == "true" || check == "on";
  if (mode.empty()) return verifies ? Tls::kVerifyIdentity : Tls::kPreferred;
  if (mode == "disabled") return Tls::kDisabled;
  if (mode == "preferred") return Tls::kPreferred;
  if (mode == "required") return Tls::kRequired;
  if (mode == "verify-ca") return Tls::kVerifyCa;
  if (mode == "verify-identity") return Tls::kVerifyIdentity;
  throw MakeMalformedUrlError(
      "ssl-mode can be disabled, preferred, required, verify-ca or verify-identity");
}

std::string GetLoginName() {
  passwd entry{};
  passwd* account = nullptr;
  std::array<char, 16'384> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &account);
  return account != nullptr ? account->pw_name : "";
}

}  // namespace

Url::Url(std::string_view text) : scheme(text.substr(0, text.find(':'))) {
  Options options = ReadUrl(text);
  AddOptionFile(options);
  options.merge(Options{{"user", GetLoginName()}, {"host", "localhost"}, {"port", "3306"}});
  user = options["user"];
  if (options.contains("password")) password = options["password"];
  host = options["host"];
  port = ToNumber<uint16_t>(options["port"]).value_or(0);
  if (port == 0) throw MakeMalformedUrlError("its port is not a number from 1 to 65535");
  socket = options["socket"];
  database = options["database"];
  tls = ParseTlsMode(options);
  tls_ca = options["ssl-ca"];
  tls_certificate = options["ssl-cert"];
  tls_key = options["ssl-key"];
}

std::string Url::ToDisplayString() const {
  if (!socket.empty()) return fmt::format("{}://{}@/{}?socket={}", scheme, user, database, socket);
  return fmt::format("{}://{}@{}:{}/{}", scheme, user, host.contains(':') ? "[" + host + "]" : host,
                     port, database);
}

}  // namespace tailrace::mysql
