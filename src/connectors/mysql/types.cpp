#include "connectors/mysql/types.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <regex>

#include "common/strings.h"
#include "sql/spi/ansi_sql.h"

namespace tailrace::mysql {
namespace {

constexpr int kBytesPerCharacter = 4;
constexpr int kMaxKeyBytes = 3072;
// A row is limited to 65,535 bytes, and a staging table stores the key twice.
constexpr int kMaxVarcharBytes = 48'000;
constexpr int kScalarBytes = 32;
// InnoDB stores at most 8,126 bytes of a row in its page. Only columns longer than kMaxInlineBytes
// can be stored off-page.
constexpr int kPageBytes = 7000;
constexpr int kMaxInlineBytes = 255;
constexpr int kPointerBytes = 21;

// Consumes a quoted label from the front of `rest`.
std::string ConsumeLabel(std::string_view& rest) {
  constexpr std::string_view kLetters = "0nr";
  constexpr std::string_view kUnescaped("\0\n\r", 3);
  std::string label;
  size_t at = 1;
  for (; at + 1 < rest.size() && (rest[at] != '\'' || rest[at + 1] == '\''); ++at) {
    const bool escaped = rest[at] == '\\';
    if (escaped || rest[at] == '\'') ++at;
    const size_t letter = escaped ? kLetters.find(rest[at]) : std::string_view::npos;
    label += letter != std::string_view::npos ? kUnescaped[letter] : rest[at];
  }
  rest.remove_prefix(std::min(at + 1, rest.size()));
  return label;
}

std::string FindWordAfter(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + marker.size());
  return std::string(text.substr(0, text.find(' ')));
}

Type MakeIntegerType(int bits, bool is_unsigned) {
  if (is_unsigned && bits == 64) return {.kind = TypeKind::kDecimal, .size = 20};
  return {.kind = TypeKind::kInteger,
          .size = static_cast<int>(
              std::bit_ceil(std::max(8U, static_cast<unsigned>(bits + (is_unsigned ? 1 : 0)))))};
}

int GetMaxLabelLength(const ParsedColumnType& native) {
  size_t max_length = 1;
  for (const std::string& label : native.labels) {
    const size_t size = CountCharacters(label);
    max_length = native.name == "set" ? max_length + size + 1 : std::max(max_length, size);
  }
  return static_cast<int>(max_length);
}

Type ToNeutralType(const ParsedColumnType& native) {
  const std::string& name = native.name;
  const int size = std::max(native.size, 0);
  if (const int bits = native.GetIntegerBits()) return MakeIntegerType(bits, native.is_unsigned);
  if (name == "bit")
    return size == 1 ? Type{.kind = TypeKind::kBool} : MakeIntegerType(size, /*is_unsigned=*/true);
  if (name == "year") return {.kind = TypeKind::kInteger, .size = 16};
  if (name == "decimal") return {.kind = TypeKind::kDecimal, .size = size, .scale = native.scale};
  if (name == "float" || name == "double")
    return {.kind = TypeKind::kFloat, .size = name == "float" ? 32 : 64};
  if (name == "date") return {.kind = TypeKind::kDate, .modifier = kLenient};
  if (name == "datetime")
    return {.kind = TypeKind::kTimestamp, .scale = size, .modifier = kLenient};
  if (name == "timestamp")
    return {.kind = TypeKind::kTimestampTz, .scale = size, .modifier = kLenient};
  if (name == "time") return {.kind = TypeKind::kInterval, .scale = size, .modifier = kClock};
  if (name == "json") return {.kind = TypeKind::kJson, .modifier = kParsed};
  if (name == "uuid") return {.kind = TypeKind::kUuid};
  if (name == "inet4" || name == "inet6") return {.kind = TypeKind::kOther, .modifier = name};
  if (native.HasLabels()) return {.kind = TypeKind::kText, .size = GetMaxLabelLength(native)};
  if (!native.charset.empty())
    return {.kind = TypeKind::kText,
            .size = size,
            .modifier = native.HasInexactCollation() ? kCaseless : ""};
  return {.kind = TypeKind::kBytes,
          .size = name.ends_with("binary") ? size : 0};  // Geometries and vectors too.
}

// Returns the maximum bytes that `type` occupies in a row or key, or nullopt if unbounded.
std::optional<int> GetMaxStorageBytes(const Type& type) {
  const ParsedColumnType native(type.engine == kEngine ? type.native : "");
  if (native.HasLabels()) return kScalarBytes;
  if (type.kind == TypeKind::kUuid) return 36 * kBytesPerCharacter;
  if (type.kind == TypeKind::kText && type.size > 0) {
    const int character_bytes =
        native.charset.starts_with("latin") || native.charset == "ascii" ? 1 : kBytesPerCharacter;
    return type.size * (native.charset == "utf8mb3" ? 3 : character_bytes);
  }
  if (type.kind == TypeKind::kBytes) return type.size > 0 ? std::optional(type.size) : std::nullopt;
  return FormatNeutralType(type, /*mariadb=*/true).starts_with("longtext")
             ? std::nullopt
             : std::optional(kScalarBytes);
}

// Returns the bytes allotted to `column` in a key that is too long for an index, or nullopt if the
// column fits whole.
std::optional<int> AllotKeyBytes(const TableSchema& table, const std::vector<size_t>& key,
                                 const Column& column) {
  std::vector<int> part_sizes;
  std::optional<int> column_bytes;
  for (const size_t index : key) {
    part_sizes.push_back(GetMaxStorageBytes(table.columns[index].type).value_or(kMaxKeyBytes + 1));
    if (table.columns[index].name == column.name) column_bytes = part_sizes.back();
  }
  std::ranges::sort(part_sizes);
  int remaining = kMaxKeyBytes;
  for (size_t part = 0; column_bytes && part < part_sizes.size(); remaining -= part_sizes[part++]) {
    const int share = remaining / static_cast<int>(part_sizes.size() - part);
    if (part_sizes[part] > share)
      return *column_bytes > share ? std::optional(share) : std::nullopt;
  }
  return std::nullopt;
}

// Whether `column` fits within the row size limits, when space goes to the shortest columns first.
bool FitsInRow(const TableSchema& table, const Column& column) {
  const int64_t column_bytes = GetMaxStorageBytes(column.type).value_or(0);
  int64_t bytes = 0;
  int64_t in_page = 0;
  for (const Column& other : table.columns) {
    const int other_bytes = GetMaxStorageBytes(other.type).value_or(kScalarBytes);
    if (other_bytes <= column_bytes) bytes += other_bytes;
    const bool is_text = other.type.kind == TypeKind::kText;
    in_page += is_text && other_bytes <= std::min<int64_t>(column_bytes, kMaxInlineBytes)
                   ? other_bytes
                   : kPointerBytes;
  }
  return bytes <= kMaxVarcharBytes && (column_bytes > kMaxInlineBytes || in_page <= kPageBytes);
}

}  // namespace

ParsedColumnType::ParsedColumnType(std::string_view type_name)
    : name(type_name.substr(0, type_name.find_first_of("( "))) {
  type_name.remove_prefix(name.size());
  if (HasLabels()) {
    while (type_name.starts_with("('") || type_name.starts_with(",'")) {
      type_name.remove_prefix(1);
      labels.push_back(ConsumeLabel(type_name));
    }
  } else if (type_name.starts_with('(')) {
    const std::vector<std::string> numbers =
        Split(type_name.substr(1, type_name.find(')') - 1), ',');
    if (!numbers.empty()) size = ToNumber<int>(numbers[0]).value_or(-1);
    if (numbers.size() > 1) scale = ToNumber<int>(numbers[1]).value_or(-1);
  }
  is_unsigned = type_name.contains(" unsigned");
  zerofill = type_name.contains(" zerofill");
  charset = FindWordAfter(type_name, " CHARACTER SET ");
  collation = FindWordAfter(type_name, " COLLATE ");
}

int ParsedColumnType::GetIntegerBits() const {
  static const std::map<std::string, int> bits = {
      {"tinyint", 8}, {"smallint", 16}, {"mediumint", 24}, {"int", 32}, {"bigint", 64}};
  const auto found = bits.find(name);
  return found != bits.end() ? found->second : 0;
}

bool ParsedColumnType::HasInexactCollation() const {
  return !HasLabels() && !collation.empty() && !collation.ends_with("_nopad_bin") &&
         !collation.ends_with("_0900_bin");
}

ComparableValues ParsedColumnType::GetComparableValues() const {
  if (!HasInexactCollation() || collation.ends_with("_bin")) return ComparableValues::kAll;
  // A language's collation may equate ASCII letters, or sequences of them. The wide character sets
  // have no ASCII bytes.
  static const std::regex language_neutral(
      "(ascii|latin1|utf8|utf8mb3|utf8mb4)_(general|swedish|unicode|unicode_520|0900|uca1400)"
      "(_nopad)?(_a[is])?_c[is]");
  return std::regex_match(collation, language_neutral) ? ComparableValues::kPrintableAscii
                                                       : ComparableValues::kNone;
}

std::string GetExactCollationClause(bool mariadb) {
  return fmt::format(" CHARACTER SET utf8mb4 COLLATE {}",
                     mariadb ? "utf8mb4_nopad_bin" : "utf8mb4_0900_bin");
}

Type ParseType(std::string_view column_type, const std::string& charset,
               const std::string& collation) {
  // MariaDB appends the storage format as a comment.
  std::string type_name(
      column_type.ends_with("*/") ? column_type.substr(0, column_type.rfind(" /*")) : column_type);
  // Only MariaDB shows the insignificant display width of integers.
  if (const ParsedColumnType bare(type_name);
      bare.GetIntegerBits() != 0 && !bare.zerofill && type_name != "tinyint(1)") {
    type_name = bare.name + (bare.is_unsigned ? " unsigned" : "");
  } else if (type_name == "year(4)") {
    type_name = "year";
  }
  if (!charset.empty())
    type_name += fmt::format(" CHARACTER SET {} COLLATE {}", charset, collation);
  const ParsedColumnType native(type_name);
  Type type = ToNeutralType(native);
  type.engine = kEngine;
  type.native = type_name;
  // The catalog shows a question mark for characters outside utf8mb3.
  type.portable = std::ranges::none_of(
      native.labels, [](const std::string& label) { return label.contains('?'); });
  return type;
}

std::string FormatNeutralType(const Type& type, bool mariadb) {
  switch (type.kind) {
    case TypeKind::kBool:
      return "tinyint(1)";
    case TypeKind::kInteger:
      if (type.size <= 16) return type.size <= 8 ? "tinyint" : "smallint";
      return type.size <= 32 ? "int" : "bigint";
    case TypeKind::kFloat:
      return type.size == 32 ? "float" : "double";
    case TypeKind::kDecimal: {
      const Type plain = sql::NormalizeScale(type);
      if (type.size == 0 || plain.size > 65 || plain.scale > 30) break;
      return fmt::format("decimal({},{})", plain.size, plain.scale);
    }
    case TypeKind::kText:
      if (type.size == 0 || type.size > kMaxVarcharBytes / kBytesPerCharacter) break;
      return fmt::format("varchar({}){}", type.size, GetExactCollationClause(mariadb));
    case TypeKind::kBytes:
      return "longblob";
    case TypeKind::kDate:
      return "date";
    case TypeKind::kTime:
    case TypeKind::kTimestamp:
    case TypeKind::kTimestampTz:  // A TIMESTAMP ends in 2038.
      if (type.scale > 6) break;
      return (type.kind == TypeKind::kTime ? "time" : "datetime") +
             (type.scale > 0 ? fmt::format("({})", type.scale) : "");
    case TypeKind::kUuid:
      return "char(36)" + GetExactCollationClause(mariadb);
    default:  // JSON too, whose numbers MySQL would round.
      break;
  }
  return "longtext" + GetExactCollationClause(mariadb);
}

std::string FormatColumnType(const TableSchema& table, const Column& column,
                             const std::string& native_name, bool mariadb) {
  bool in_key = false;
  for (const std::vector<size_t>* key : {&table.key, &table.primary_key}) {
    in_key = in_key || std::ranges::contains(table.GetColumnNames(*key), column.name);
    const std::optional<int> share = AllotKeyBytes(table, *key, column);
    if (!share) continue;
    if (column.type.kind == TypeKind::kBytes) return fmt::format("varbinary({})", *share);
    return fmt::format("varchar({}){}", *share / kBytesPerCharacter,
                       GetExactCollationClause(mariadb));
  }
  if (!native_name.empty()) return native_name;
  if (column.type.kind == TypeKind::kText && !in_key && !FitsInRow(table, column))
    return "longtext" + GetExactCollationClause(mariadb);
  return FormatNeutralType(column.type, mariadb);
}

}  // namespace tailrace::mysql
