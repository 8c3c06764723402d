#include "connectors/mysql/binlog/ddl_parser.h"

#include <optional>

namespace tailrace::mysql {
namespace {

bool ContainsAnyToken(TokenStream in, std::string_view words) { return in.SkipPast(words); }

// Classifies one clause of an ALTER TABLE. A clause is kUnknown unless it is known to leave the
// rows unchanged.
DdlKind ClassifyAlterClause(TokenStream in) {
  const auto harmless_if = [](bool harmless) {
    return harmless ? DdlKind::kNone : DdlKind::kUnknown;
  };
  if (TokenStream engine = in; engine.SkipPast("engine")) {
    engine.Skip("=");
    if (!engine.NextIs("innodb")) return DdlKind::kUnknown;
  }
  if (in.Skip("add")) {
    if (ContainsAnyToken(in, "references") && ContainsAnyToken(in, "cascade null"))
      return DdlKind::kUnknown;
    return harmless_if(
        in.NextIs("index key unique fulltext spatial constraint foreign check partition") &&
        !ContainsAnyToken(in, "primary"));
  }
  if (in.Skip("drop"))
    return in.NextIs("foreign constraint") ? DdlKind::kDropsConstraint
                                           : harmless_if(in.NextIs("index key check"));
  if (in.Skip("alter"))
    return in.NextIs("index key check constraint") ? DdlKind::kNone : DdlKind::kChangesDefault;
  // A LIST partition may lose values.
  if (in.NextIs("reorganize")) return harmless_if(!ContainsAnyToken(in, "in"));
  if (in.Skip("rename")) return harmless_if(in.NextIs("index key"));
  return harmless_if(in.NextIs(
      "algorithm lock force comment auto_increment engine row_format key_block_size enable "
      "disable default character charset collate "
      "stats_persistent stats_auto_recalc stats_sample_pages analyze optimize rebuild "
      "coalesce partition remove"));
}

// `in` is at a column's default value.
bool IsConstant(TokenStream in) {
  in.Skip("- +");
  if (in.NextIs("null true false .")) return true;
  const bool has_literal_prefix = in.NextIs("b x n");
  const Token first = in.Next();
  if (first.kind != Token::Kind::kBare) return first.kind == Token::Kind::kString;
  if (has_literal_prefix || first.text.starts_with('_'))
    return in.Next().kind == Token::Kind::kString;
  return first.text[0] >= '0' && first.text[0] <= '9';
}

// Fills in `operation` if the clause is a column change that can be replicated.
void ParseColumnClause(TokenStream in, DdlOperation& operation) {
  const TokenStream verb = in;
  if (!in.Skip("add drop rename change modify alter")) return;
  if (!in.Skip("column") &&
      (verb.NextIs("rename") ||
       in.NextIs("( index key unique fulltext spatial constraint foreign check primary partition")))
    return;
  if (in.Skip("if")) in.SkipPast("exists");
  if (in.NextIs("(")) return;
  operation.column = operation.new_column = in.Next().text;
  if (verb.NextIs("rename")) in.Skip("to");
  if (verb.NextIs("rename change")) operation.new_column = in.Next().text;
  if (verb.NextIs("alter") || ContainsAnyToken(in, "primary references as versioning")) return;
  TokenStream value = in;
  operation.has_default = value.SkipPast("default");
  if (verb.NextIs("add") && (!operation.has_default || IsConstant(value)))
    operation.kind = DdlKind::kAddsColumn;
  if (verb.NextIs("drop")) operation.kind = DdlKind::kDropsColumn;
  if (verb.NextIs("rename")) operation.kind = DdlKind::kRenamesColumn;
  if (verb.NextIs("change modify")) operation.kind = DdlKind::kRedefinesColumn;
}

class DdlParser {
 public:
  DdlParser(std::span<const Token> statement, const std::string& database)
      : in_(statement), database_(database) {}

  ParsedStatement Parse() && {
    if (in_.Skip("set") && !(in_.Skip("statement") && in_.SkipPast("for"))) return {};
    if (in_.Skip("truncate")) {
      in_.Skip("table");
      AddOperation(DdlKind::kTruncates);
    } else if (in_.Skip("create")) {
      ParseCreate();
    } else if (in_.Skip("alter")) {
      ParseAlter();
    } else if (in_.Skip("rename")) {
      ParseRename();
    } else if (in_.Skip("drop repair")) {
      ParseNameList();
    } else if (in_.Skip("analyze")) {
      parsed_.writes_rows = !in_.NextIs("table tables local no_write_to_binlog");
    } else {
      parsed_.writes_rows =
          !in_.done() && !in_.NextIs("grant revoke optimize flush install uninstall");
    }
    return std::move(parsed_);
  }

 private:
  void ParseCreate() {
    const bool replaces = in_.Skip("or") && in_.Skip("replace");
    if (in_.NextIs("database schema") && replaces) return ParseNameList();
    if (!in_.Skip("table")) return;
    AddOperation(SkipIfExists() ? DdlKind::kCreatesIfMissing : DdlKind::kUnknown);
    // In row format, CREATE TABLE is logged without its SELECT.
    parsed_.writes_rows = ContainsAnyToken(in_, "select");
  }

  void ParseAlter() {
    in_.Skip("online");
    const bool drops_rows = in_.Skip("ignore");
    if (!in_.Skip("table")) return;
    SkipIfExists();
    AddOperation(drops_rows ? DdlKind::kUnknown : DdlKind::kNone);
    const TableName table = parsed_.operations.back().table;
    if (in_.Skip("wait")) in_.Next();
    in_.Skip("nowait");
    std::optional<TableName> new_name;
    while (!in_.done()) {
      const TokenStream clause = NextClause();
      parsed_.operations.push_back({table, ClassifyAlterClause(clause)});
      ParseColumnClause(clause, parsed_.operations.back());
      // Finds the table's new name, or a table that is exchanged with a partition.
      TokenStream other = clause;
      if (other.Skip("rename") ? other.NextIs("index key column") : !other.SkipPast("table"))
        continue;
      other.Skip("to as =");
      const TableName name = ParseTableName(other);
      if (clause.NextIs("rename")) {
        parsed_.operations.pop_back();
        new_name = name;
      } else {
        parsed_.operations.push_back({name, DdlKind::kUnknown});
      }
    }
    if (new_name) parsed_.operations.push_back({table, DdlKind::kRenames, *new_name});
  }

  void ParseRename() {
    if (!in_.Skip("table tables")) return;
    SkipIfExists();
    do {
      const TableName from = ParseTableName(in_);
      in_.SkipPast("to");
      parsed_.operations.push_back({from, DdlKind::kRenames, ParseTableName(in_)});
    } while (in_.SkipPast(","));
  }

  // Adds a kUnknown operation for each table or schema that the statement lists.
  void ParseNameList() {
    in_.Skip("local no_write_to_binlog");
    const bool is_schema = in_.Skip("database schema");
    if (!is_schema && !in_.Skip("table tables")) return;
    SkipIfExists();
    if (is_schema) return parsed_.operations.push_back({{in_.Next().text}, DdlKind::kUnknown});
    do {
      AddOperation(DdlKind::kUnknown);
    } while (in_.SkipPast(","));
  }

  // Skips IF [NOT] EXISTS.
  bool SkipIfExists() { return in_.Skip("if") && in_.SkipPast("exists"); }

  void AddOperation(DdlKind kind) { parsed_.operations.push_back({ParseTableName(in_), kind}); }

  TableName ParseTableName(TokenStream& in) const {
    in.Skip(".");
    std::string first = in.Next().text;
    return in.Skip(".") ? TableName{std::move(first), in.Next().text}
                        : TableName{database_, std::move(first)};
  }

  TokenStream NextClause() {
    const std::span<const Token> rest = in_.rest();
    size_t size = 0;
    for (int depth = 0; !in_.done() && (depth > 0 || !in_.Skip(",")); in_.Next(), ++size)
      depth += (in_.NextIs("(") ? 1 : 0) - (in_.NextIs(")") ? 1 : 0);
    return TokenStream(rest.first(size));
  }

  TokenStream in_;
  const std::string& database_;
  ParsedStatement parsed_;
};

}  // namespace

ParsedStatement ParseStatement(std::span<const Token> statement, const std::string& database) {
  return DdlParser(statement, database).Parse();
}

}  // namespace tailrace::mysql
