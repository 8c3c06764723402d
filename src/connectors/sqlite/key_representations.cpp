#include "connectors/sqlite/key_representations.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/strings.h"
#include "connectors/sqlite/catalog.h"
#include "connectors/sqlite/dialect.h"
#include "connectors/sqlite/types.h"

namespace tailrace::sqlite {
namespace {

constexpr std::array<std::string_view, 4> kUtcSuffixes{"+00:00", "+00", "Z", ""};
constexpr size_t kDateLength = 10;
constexpr size_t kUuidLength = 36;
constexpr size_t kMaxFractionDigits = 9;

// The parts of a date, a time or a timestamp in UTC.
struct TimeParts {
  std::string_view date;  // Empty for a time.
  std::string_view minute = "00:00";
  std::string_view second = ":00";
  std::string_view fraction;  // Without the point and trailing zeros.

  [[nodiscard]] std::string Format() const {
    return fmt::format("{}{}{}{}{}{}", date, date.empty() ? "" : " ", minute, second,
                       fraction.empty() ? "" : ".", fraction);
  }
};

// Accepts exactly the texts that ListTimeFormats() produces.
std::optional<TimeParts> ParseTimeParts(std::string_view text) {
  const auto take = [&](std::string_view pattern, std::string_view& part) {
    if (!StartsWithPattern(text, pattern)) return false;
    part = text.substr(0, pattern.size());
    text.remove_prefix(pattern.size());
    return true;
  };
  TimeParts parts;
  if (take("9999-99-99", parts.date)) {
    if (text.empty()) return parts;
    if (!absl::ConsumePrefix(&text, " ") && !absl::ConsumePrefix(&text, "T")) return std::nullopt;
  }
  if (!take("99:99", parts.minute)) return std::nullopt;
  if (take(":99", parts.second) && absl::ConsumePrefix(&text, ".")) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    if (digits.empty() || digits.size() > kMaxFractionDigits) return std::nullopt;
    text.remove_prefix(digits.size());
    parts.fraction = digits.substr(0, digits.find_last_not_of('0') + 1);
  }
  return std::ranges::contains(kUtcSuffixes, text) ? std::optional(parts) : std::nullopt;
}

std::vector<std::string> ListTimeFormats(const TimeParts& parts) {
  std::vector<std::string> times;
  const std::string whole = fmt::format("{}{}", parts.minute, parts.second);
  if (parts.fraction.empty()) times.push_back(whole);
  if (parts.fraction.empty() && parts.second == ":00") times.emplace_back(parts.minute);
  for (size_t digits = std::max<size_t>(parts.fraction.size(), 1); digits <= kMaxFractionDigits;
       ++digits)
    times.push_back(fmt::format("{}.{:0<{}}", whole, parts.fraction, digits));
  std::vector<std::string> formats;
  if (!parts.date.empty() && parts.fraction.empty() && whole == "00:00:00")
    formats.emplace_back(parts.date);
  for (const std::string& time : times) {
    for (const std::string_view suffix : kUtcSuffixes) {
      if (!parts.date.empty()) formats.push_back(fmt::format("{}T{}{}", parts.date, time, suffix));
      formats.push_back(
          fmt::format("{}{}{}{}", parts.date, parts.date.empty() ? "" : " ", time, suffix));
    }
  }
  return formats;
}

bool IsUuidText(std::string_view text) {
  return text.size() == kUuidLength &&
         text.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
}

void ReturnText(sqlite3_context* call, const std::string& text) {
  sqlite3_result_text64(call, text.data(), text.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

void CallNormalizeFormat(sqlite3_context* call, int /*count*/, sqlite3_value** arguments) {
  if (sqlite3_value_type(arguments[0]) == SQLITE_TEXT) {
    const std::string_view text = GetValueBytes(arguments[0]);
    if (const auto parts = ParseTimeParts(text)) return ReturnText(call, parts->Format());
    if (IsUuidText(text)) return ReturnText(call, absl::AsciiStrToLower(text));
  }
  sqlite3_result_value(call, arguments[0]);
}

// Returns NULL for a value that has no other format.
void CallListFormats(sqlite3_context* call, int /*count*/, sqlite3_value** arguments) {
  if (sqlite3_value_type(arguments[0]) != SQLITE_TEXT) return;
  const std::vector<std::string> formats = ListFormats(GetValueBytes(arguments[0]));
  if (!formats.empty()) ReturnText(call, "[\"" + Join(formats, "\",\"") + "\"]");
}

bool IsTemporal(TypeKind kind) {
  return kind == TypeKind::kDate || kind == TypeKind::kTime || kind == TypeKind::kTimestamp ||
         kind == TypeKind::kTimestampTz;
}

enum class FormatClass : uint8_t { kCanonical, kAlternate, kUnsupported };

FormatClass ClassifyFormat(std::string_view text, const Type& type) {
  if (type.kind == TypeKind::kUuid) {
    if (!IsUuidText(text)) return FormatClass::kUnsupported;
    if (text == absl::AsciiStrToLower(text)) return FormatClass::kCanonical;
    return text == absl::AsciiStrToUpper(text) ? FormatClass::kAlternate
                                               : FormatClass::kUnsupported;
  }
  if (const auto parts = ParseTimeParts(text)) {
    const std::string canonical =
        type.kind == TypeKind::kDate ? std::string(parts->date) : parts->Format();
    return text == (type.kind == TypeKind::kTimestampTz ? canonical + "+00:00" : canonical)
               ? FormatClass::kCanonical
               : FormatClass::kAlternate;
  }
  // tailrace also writes infinity, and years that are before 1 or after 9999.
  const size_t year_digits = text.find_first_not_of("0123456789");
  const bool is_long_year = year_digits > 4 && year_digits < text.size() &&
                            text[year_digits] == '-' && text.size() > kDateLength;
  return text.ends_with("infinity") || text.ends_with(" BC") || is_long_year
             ? FormatClass::kCanonical
             : FormatClass::kUnsupported;
}

}  // namespace

bool StartsWithPattern(std::string_view text, std::string_view pattern) {
  const auto matches = [](char actual, char expected) {
    return expected == '9' ? absl::ascii_isdigit(actual) : actual == expected;
  };
  return std::ranges::equal(text.substr(0, pattern.size()), pattern, matches);
}

std::vector<std::string> ListFormats(std::string_view text) {
  if (const auto parts = ParseTimeParts(text)) return ListTimeFormats(*parts);
  if (!IsUuidText(text)) return {};
  return {std::string(text), absl::AsciiStrToLower(text), absl::AsciiStrToUpper(text)};
}

void CreateFormatFunctions(Database& database) {
  for (const auto& [name, function] : {std::pair{kNormalizeFunction, &CallNormalizeFormat},
                                       {kListFormatsFunction, &CallListFormats}}) {
    database.Check(sqlite3_create_function(database.handle(), name, 1,
                                           SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY,
                                           nullptr, function, nullptr, nullptr));
  }
}

sql::AlternateFormats FindAlternateFormats(Database& database, const sql::TargetTable& table,
                                           const sql::TargetColumn& column, const Type& source) {
  // A column that is declared as TEXT may hold times too.
  const Type& type = column.type.kind == TypeKind::kText ? source : column.type;
  const bool has_formats = type.kind == TypeKind::kUuid
                               ? source.kind == TypeKind::kUuid || source.engine != kEngine
                               : IsTemporal(type.kind) && IsTemporal(source.kind);
  // The table or the column may be yet to be created.
  if (!has_formats || sqlite3_table_column_metadata(
                          database.handle(), kSchema, table.name.table.c_str(), column.name.c_str(),
                          nullptr, nullptr, nullptr, nullptr, nullptr) != SQLITE_OK)
    return {};
  const PreparedStatement rows =
      database.Prepare(fmt::format("SELECT {0} FROM {1} WHERE {0} IS NOT NULL",
                                   GetSqliteDialect().Quote(column.name), table.own_rows));
  sql::AlternateFormats formats;
  while (database.Step(rows.get())) {
    const std::string_view text = GetValueBytes(sqlite3_column_value(rows.get(), 0));
    const FormatClass format = ClassifyFormat(text, type);
    // A SQLite source's values arrive in the format that they have there.
    formats.found = formats.found || format == FormatClass::kAlternate || source.engine == kEngine;
    if (format == FormatClass::kUnsupported && formats.unsupported.empty())
      formats.unsupported = IsUtf8(text) ? TruncateUtf8(text, kUuidLength) : "a blob";
  }
  return formats;
}

}  // namespace tailrace::sqlite
