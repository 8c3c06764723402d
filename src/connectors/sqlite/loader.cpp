#include "connectors/sqlite/loader.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <cmath>

#include "common/strings.h"
#include "connectors/sqlite/codec.h"
#include "connectors/sqlite/dialect.h"
#include "connectors/sqlite/types.h"
#include "model/types/convert.h"

namespace tailrace::sqlite {
namespace {

bool LooksLikeNumber(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text.empty() || text.find_first_not_of("0123456789+-.eE") != std::string_view::npos)
    return false;
  double number = 0;
  // A number that is out of range also counts.
  return std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number).ptr ==
         std::to_address(text.end());
}

class Binder {
 public:
  explicit Binder(const sql::LoadColumn& column)
      : column_(&column),
        affinity_(GetAffinity(column.type.native)),
        passes_through_(column.source->codec == &GetStorageClassCodec() &&
                        column.key_remapper == nullptr &&
                        (affinity_ == Affinity::kNone ||
                         affinity_ == GetAffinity(column.source->type.native))) {}

  // The cell must outlive the statement's next step.
  void Bind(Database& database, sqlite3_stmt* statement, int number, Cell cell) {
    if (cell.null()) return database.Check(sqlite3_bind_null(statement, number));
    const Value value = ToStorageClass(cell);
    if (const auto* integer = std::get_if<int64_t>(&value))
      return database.Check(sqlite3_bind_int64(statement, number, *integer));
    if (const auto* real = std::get_if<double>(&value))
      return database.Check(sqlite3_bind_double(statement, number, *real));
    const auto* text = std::get_if<Text>(&value);
    const std::string_view bytes = text != nullptr ? text->text : std::get<Bytes>(value).bytes;
    // A null pointer would bind NULL.
    const char* data = bytes.empty() ? "" : std::to_address(bytes.begin());
    database.Check(
        text != nullptr
            ? sqlite3_bind_text64(statement, number, data, bytes.size(), SQLITE_STATIC, SQLITE_UTF8)
            : sqlite3_bind_blob64(statement, number, data, bytes.size(), SQLITE_STATIC));
  }

 private:
  // Converts `cell` to one of SQLite's four storage classes, such that the column's affinity leaves
  // it unchanged.
  Value ToStorageClass(Cell cell) {
    if (passes_through_) return DecodeStoredValue(cell.bytes());
    // A column without a declared type stores a number as a number.
    const bool untyped = column_->type.native.empty() && column_->key_remapper == nullptr &&
                         column_->invalid_utf8 == sql::InvalidUtf8Policy::kAccept;
    const Column& source = *column_->source;
    const Value value = untyped ? source.codec->Decode(cell.bytes(), source.type, scratch_.decoded)
                                : column_->ConvertCell(cell, scratch_);
    const TypeKind kind = untyped ? source.type.kind : column_->type.kind;
    if (const auto* flag = std::get_if<bool>(&value)) return int64_t{*flag ? 1 : 0};
    if (const auto* real = std::get_if<float>(&value); real && !std::isnan(*real))
      return CheckZeroSign(*real);
    if (const auto* real = std::get_if<double>(&value); real && !std::isnan(*real))
      return CheckZeroSign(*real);
    if (std::holds_alternative<int64_t>(value) || std::holds_alternative<Bytes>(value))
      return value;
    const std::string_view text = FormatAsText(value, kind);
    if (affinity_ == Affinity::kText || affinity_ == Affinity::kNone || !LooksLikeNumber(text))
      return Text{text};
    return ToExactNumber(text, kind);
  }

  // Returns `number`. Throws a row Error for -0, which a numeric affinity stores as the integer 0.
  [[nodiscard]] double CheckZeroSign(double number) const {
    if (number == 0 && std::signbit(number) && affinity_ != Affinity::kNone)
      throw MakeConversionError(number, TypeKind::kFloat, column_->type);
    return number;
  }

  std::string_view FormatAsText(const Value& value, TypeKind kind) {
    if (const auto* text = std::get_if<Text>(&value)) return text->text;
    text_.clear();
    AppendText(text_, value, kind);
    if (kind == TypeKind::kTimestampTz && text_.ends_with("+00")) text_ += kZoneMinutes;
    return text_;
  }

  // SQLite would convert `text` to a number even with loss, so this converts it exactly or throws.
  [[nodiscard]] Value ToExactNumber(std::string_view text, TypeKind kind) const {
    const auto is_exact = [&](const Value& number) {
      return kind == TypeKind::kDecimal ? IsSameNumber(FormatPlainNumber(number), text)
                                        : FormatPlainNumber(number) == text;
    };
    if (const auto integer = ToNumber<int64_t>(text.substr(0, text.find('.')));
        integer && is_exact(*integer))
      return *integer;
    if (const auto real = ToNumber<double>(text); real && is_exact(*real) && text != "-0")
      return *real;
    throw MakeConversionError(Text{text}, TypeKind::kText, column_->type);
  }

  const sql::LoadColumn* column_;
  Affinity affinity_;
  bool passes_through_;
  sql::ConversionBuffers scratch_;
  std::string text_;
};

}  // namespace

int64_t ExecuteBound(Database& database, sqlite3_stmt* prepared, const sql::Statement& statement) {
  std::vector<Binder> binders;
  binders.reserve(statement.parameters.size());
  for (const sql::Parameter& parameter : statement.parameters) {
    Binder& binder = binders.emplace_back(*parameter.column);
    try {
      binder.Bind(database, prepared, static_cast<int>(binders.size()), parameter.cell());
    } catch (const Error& error) {
      throw error.WithLocation({.column = parameter.column->source->name});
    }
  }
  return database.Run(prepared);
}

void LoadRows(Database& database, const std::string& insert_into,
              const sql::BulkLoadRequest& load) {
  const PreparedStatement insert =
      database.Prepare(fmt::format("{} {} ({}) VALUES ({})", insert_into, load.table,
                                   GetSqliteDialect().QuoteAll(load.GetColumnNames()),
                                   Join(std::vector<std::string>(load.columns.size(), "?"))));
  std::vector<Binder> binders(load.columns.begin(), load.columns.end());
  std::vector<Cell> cells(load.columns.size());
  for (size_t row = 0; row < load.rows; ++row) {
    load.VisitRow(row, cells, [&](size_t column, Cell cell) {
      binders[column].Bind(database, insert.get(), static_cast<int>(column) + 1, cell);
    });
    try {
      database.Step(insert.get());
    } catch (const Error& error) {
      throw error.kind() == ErrorKind::kRow ? error.WithLocation({.key = load.format_key(row)})
                                            : error;
    }
  }
}

}  // namespace tailrace::sqlite
