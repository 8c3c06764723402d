#include "formats/ddl.h"

#include "common/mysql_lexer.h"
#include "common/strings.h"
#include "formats/types.h"
#include "model/types/decimal.h"

namespace tailrace::formats {
namespace {

using mysql::Token;
using mysql::TokenStream;
using Action = DdlChange::Action;

constexpr std::string_view kNonColumnKeywords =
    "index key unique fulltext spatial constraint foreign check primary partition subpartition "
    "system period supplemental";

// Skips IF [NOT] EXISTS.
bool SkipExistenceTest(TokenStream& in) { return in.Skip("if") && in.SkipPast("exists"); }

// Takes the tokens up to the next comma outside parentheses, or up to an unmatched ")".
TokenStream TakeListItem(TokenStream& in) {
  const std::span<const Token> rest = in.rest();
  size_t size = 0;
  for (int depth = 0; !in.done() && (depth > 0 || !in.Skip(", ) ;")); in.Next(), ++size)
    depth += (in.NextIs("(") ? 1 : 0) - (in.NextIs(")") ? 1 : 0);
  return TokenStream(rest.first(size));
}

// Returns the text of a string or number literal, or nothing for any other expression.
std::optional<std::string> ReadLiteral(TokenStream in) {
  if (in.NextIs("true false")) return in.NextIs("true") ? "1" : "0";
  std::string text = in.NextIs("-") ? "-" : "";
  in.Skip("- +");
  const Token first = in.Next();
  if (first.kind != Token::Kind::kBare) {
    // The tokenizer does not translate escape sequences, so a caller checks for backslashes.
    return in.NextIs("|") ? std::nullopt : std::optional(first.text);
  }
  text += first.text;
  if (in.Skip(".")) text += "." + in.Next().text;
  return SplitDecimal(text) && !in.NextIs("+ - * /") ? std::optional(text) : std::nullopt;
}

// Converts a default to the text that the source's events would have. Returns nothing for the types
// whose literals may be spelled otherwise.
std::optional<std::string> ConvertDefault(const std::string& literal, const std::string& type_name,
                                          const Type& type) {
  if (type_name == "bit") return std::nullopt;
  if (type.kind == TypeKind::kInteger) {
    const auto number = ToNumber<int64_t>(literal);
    return number ? std::optional(std::to_string(*number)) : std::nullopt;
  }
  if (type.kind == TypeKind::kDecimal || type.kind == TypeKind::kFloat) {
    const auto parts = SplitDecimal(literal);
    const bool is_rounded = parts && type.kind == TypeKind::kDecimal &&
                            std::ssize(parts->Normalize().fraction) > type.scale;
    return parts && !is_rounded ? std::optional(literal) : std::nullopt;
  }
  const bool is_text =
      type_name == "enum" || type_name.contains("char") || type_name.contains("text");
  return is_text ? std::optional(literal) : std::nullopt;
}

class DdlParser {
 public:
  DdlParser(std::string_view sql, const std::string& default_schema)
      : tokens_(mysql::Tokenize(sql)),
        in_(tokens_),
        default_schema_(default_schema),
        has_backslash_(sql.contains('\\')) {}

  std::vector<DdlChange> Parse() && {
    if (in_.Skip("create")) {
      ParseCreate();
    } else if (in_.Skip("drop")) {
      ParseDrop();
    } else if (in_.Skip("rename")) {
      ParseRename();
    } else if (in_.Skip("alter")) {
      ParseAlter();
    } else if (in_.Skip("truncate")) {
      in_.Skip("table");
      AddReplacement(ReadTableName(in_));
    }
    return std::move(changes_);
  }

 private:
  TableName ReadTableName(TokenStream& in) const {
    std::string first = in.Next().text;
    return in.Skip(".") ? TableName{std::move(first), in.Next().text}
                        : TableName{default_schema_, std::move(first)};
  }

  void AddReplacement(const TableName& table) {
    changes_.push_back({Action::kDropTable, table});
    changes_.push_back({Action::kCreateTable, table});
  }

  void ParseCreate() {
    const bool replaces = in_.Skip("or") && in_.Skip("replace");
    if (!in_.Skip("table")) return;
    const bool is_conditional = SkipExistenceTest(in_);
    const TableName table = ReadTableName(in_);
    if (replaces) return AddReplacement(table);
    changes_.push_back(
        {is_conditional ? Action::kCreateTableIfMissing : Action::kCreateTable, table});
  }

  void ParseDrop() {
    const bool is_schema = in_.Skip("database schema");
    if (!is_schema && !in_.Skip("table tables")) return;
    SkipExistenceTest(in_);
    if (is_schema) return changes_.push_back({Action::kDropSchema, {in_.Next().text}});
    do {
      changes_.push_back({Action::kDropTable, ReadTableName(in_)});
    } while (in_.Skip(","));
  }

  void ParseRename() {
    in_.Skip("table tables");
    if (in_.NextIs("user")) return;
    SkipExistenceTest(in_);
    do {
      const TableName table = ReadTableName(in_);
      if (!in_.SkipPast("to")) return;
      changes_.push_back({Action::kRenameTable, table, ReadTableName(in_)});
    } while (in_.Skip(","));
  }

  void ParseAlter() {
    in_.Skip("online");
    const bool deletes_duplicates = in_.Skip("ignore");
    if (!in_.Skip("table")) return;
    SkipExistenceTest(in_);
    const TableName table = ReadTableName(in_);
    if (in_.Skip("wait")) in_.Next();
    in_.Skip("nowait");
    if (deletes_duplicates) changes_.push_back({Action::kChangeRows, table});
    std::optional<TableName> new_table;
    while (!in_.done()) {
      TokenStream clause = TakeListItem(in_);
      if (TokenStream name = clause;
          name.Skip("rename") && !name.NextIs("column index key constraint partition")) {
        name.Skip("to as =");
        new_table = ReadTableName(name);
      } else if (!ParsePartitionClause(clause, table)) {
        ParseColumnClause(clause, table);
      }
    }
    if (new_table) changes_.push_back({Action::kRenameTable, table, *new_table});
  }

  bool ParsePartitionClause(TokenStream in, const TableName& table) {
    const bool converts = in.NextIs("convert");
    if (!in.Skip("drop truncate exchange discard import convert") ||
        !(in.NextIs("partition subpartition tablespace") || (converts && in.NextIs("table"))))
      return false;
    changes_.push_back({Action::kChangeRows, table});
    if (in.SkipPast("table")) changes_.push_back({Action::kChangeRows, ReadTableName(in)});
    return true;
  }

  void ParseColumnClause(TokenStream in, const TableName& table) {
    const TokenStream verb = in;
    if (!in.Skip("add drop rename change")) return;
    if (!in.Skip("column") && in.NextIs(kNonColumnKeywords)) return;
    SkipExistenceTest(in);
    const bool is_list = in.Skip("(");
    do {
      TokenStream item = TakeListItem(in);
      if (is_list && item.NextIs(kNonColumnKeywords)) continue;
      DdlChange change{.action = Action::kDropColumn, .table = table, .column = item.Next().text};
      if (verb.NextIs("add")) ParseColumnDefinition(item, change);
      if (verb.NextIs("rename change")) {
        item.Skip("to");
        change.action = Action::kRenameColumn;
        change.new_column = item.Next().text;
      }
      if (!change.column.empty() && change.column != change.new_column)
        changes_.push_back(std::move(change));
    } while (is_list && !in.done());
  }

  void ParseColumnDefinition(TokenStream in, DdlChange& change) const {
    change.action = Action::kAddColumn;
    const bool is_computed = TokenStream(in).SkipPast("as auto_increment serial identity primary");
    const std::string type_name = Lowercase(in.Next().text);
    std::string declaration = type_name;
    if (in.NextIs("(")) {
      while (!in.done() && !declaration.ends_with(')')) declaration += in.Next().text;
    }
    if (in.NextIs("unsigned")) declaration += " unsigned";
    change.column_type = ParseMysqlType(declaration);

    bool is_required = false;
    for (TokenStream rest = in; !is_required && rest.SkipPast("not");)
      is_required = rest.NextIs("null");
    if (is_computed || !in.SkipPast("default") || in.NextIs("null")) {
      change.backfill.is_known = !is_computed && !is_required;
      return;
    }
    if (const auto literal = ReadLiteral(in); literal && !has_backslash_)
      change.backfill.text = ConvertDefault(*literal, type_name, change.column_type);
    change.backfill.is_known = change.backfill.text.has_value();
  }

  const std::vector<Token> tokens_;
  TokenStream in_;
  const std::string& default_schema_;
  const bool has_backslash_;
  std::vector<DdlChange> changes_;
};

}  // namespace

std::vector<DdlChange> ParseDdl(std::string_view sql, const std::string& default_schema) {
  return DdlParser(sql, default_schema).Parse();
}

}  // namespace tailrace::formats
