#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "common/strings.h"
#include "common/uri.h"
#include "connectors/kafka/url.h"
#include "connectors/mysql/binlog/ddl_parser.h"
#include "connectors/mysql/binlog/position.h"
#include "connectors/mysql/option_file.h"
#include "connectors/mysql/target/json_numbers.h"
#include "connectors/mysql/types.h"
#include "connectors/mysql/url.h"
#include "connectors/postgres/url.h"
#include "connectors/sqlite/key_representations.h"
#include "odbc/url.h"
#include "parsers.h"
#include "service/cron_schedule.h"
#include "stores/location.h"
#include "warehouse/url.h"

namespace tailrace::fuzz {
namespace {

size_t ReadUri(const std::string& text) {
  if (!text.contains('\0') && PercentDecode(PercentEncode(text)) != text)
    throw std::logic_error("percent encoding does not round-trip");
  if (!text.contains("://")) return 0;
  const Uri uri = Uri::Split(text);
  if (uri.location != uri.authority + '/' + uri.path && uri.location != uri.authority)
    throw std::logic_error("the authority and the path of a URI do not make up its location");
  return CountSuccess([&] {
    Uri::Decode(text, [](const std::string& reason) {
      return Error(ErrorKind::kUsage, {.message = reason});
    });
  });
}

size_t ReadUrl(const std::string& url) {
  // These options make the parser read a file, which may be unbounded.
  if (url.contains("config") || url.contains("option-file")) return 0;
  static const odbc::Vendor vendor{
      .scheme = "odbc",
      .database = "DATABASE",
      .make_attributes = [](const auto&, const auto&) { return odbc::ConnectionAttributes(); },
      .can_replace_control_characters = true};
  static const warehouse::UrlSyntax form{"warehouse://", "", true, 2, {"role"}, ""};
  return CountSuccess([&] {
    if (url.starts_with("postgres://")) std::ignore = postgres::Url(url);
    if (url.starts_with("mysql://")) std::ignore = mysql::Url(url).ToDisplayString();
    if (kafka::IsUrl(url))
      std::ignore = kafka::Url(url, kafka::Url::Side::kTarget).RedactSecrets(url);
    if (url.starts_with("odbc://")) std::ignore = odbc::Url(url, vendor).BuildConnectionString("");
    if (url.starts_with(form.scheme)) std::ignore = warehouse::Url(url, form);
    if (!url.starts_with('/') && url.contains("://")) stores::ParseLocation(url);
  });
}

size_t ReadSchedule(const std::string& text) {
  try {
    std::ignore = service::CronSchedule(text, absl::UTCTimeZone()).GetNextTime(WallTime());
    return 1;
  } catch (const std::invalid_argument&) {
    return 0;
  }
}

size_t ReadSqliteValue(const std::string& text) {
  const std::vector<std::string> representations = sqlite::ListFormats(text);
  if (representations.empty()) return 0;
  if (std::ranges::count(representations, text) == 0)
    throw std::logic_error("the representations of a value do not include the parsed text");
  return 1;
}

}  // namespace

size_t ReadTexts(std::string_view text) {
  size_t parsed_count = CountSuccess([&] {
    std::istringstream file{std::string(text)};
    mysql::ReadOptionFile(file);
  });
  for (const std::string& line : Split(text, '\n')) {
    parsed_count += ReadUri(line) + ReadUrl(line) + ReadSchedule(line) + ReadSqliteValue(line);
    parsed_count += CountSuccess(
        [&] { std::ignore = mysql::BinlogPosition::Parse({{"binlog", line}}).ToPosition(); });
    parsed_count += CountSuccess([&] { std::ignore = mysql::GtidSet(line).ToString(); });
    parsed_count += CountSuccess([&] { mysql::ParseStatement(mysql::Tokenize(line), "shop"); });
    parsed_count += CountSuccess([&] { mysql::ParseType(line, "latin1", "latin1_bin"); });
    parsed_count += CountSuccess([&] { mysql::RewriteJsonNumbers(line, {}, /*misreads=*/true); });
  }
  return parsed_count;
}

}  // namespace tailrace::fuzz
