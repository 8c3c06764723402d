#include "connectors/mysql/target/dialect.h"

#include <fmt/format.h>

#include "common/bytes.h"
#include "common/map_to_vector.h"
#include "connectors/mysql/connection.h"
#include "connectors/mysql/types.h"

namespace tailrace::mysql {
namespace {

class Dialect final : public sql::Dialect {
 public:
  explicit Dialect(bool mariadb)
      : features_{.max_name_bytes = 64,
                  .max_columns = 1017,
                  .deferrable_keys = false,
                  .keys_after_load = false,
                  .text_type = "longtext" + GetExactCollationClause(mariadb),
                  .fingerprint_equals = "<=>",
                  .lock_state = kLockState,
                  .set_idle_timeout = "SET wait_timeout = 60",
                  .casts_parameters = false,
                  .disable_constraints = "SET foreign_key_checks = 0",
                  .enable_constraints = "SET foreign_key_checks = 1",
                  .transactional_ddl = false,
                  .names_in_characters = true,
                  .reopens_temporary_tables = mariadb,
                  .reads_changed_table = false,
                  .indexes_expressions = false,
                  .aliases_deleted_table = false,
                  .key_text_type = "varchar(384)" + GetExactCollationClause(mariadb),
                  .flag_type = "char(1) CHARACTER SET latin1 COLLATE latin1_bin",
                  .cast_text_type = "CHAR",
                  .delete_from = "DELETE {alias} FROM {table} AS {alias} WHERE {condition}"} {}

  [[nodiscard]] const sql::DialectFeatures& features() const override { return features_; }

  [[nodiscard]] std::string FormatNonAsciiTest(const std::string& value) const override {
    return fmt::format("CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin REGEXP '[^ -~]'", value);
  }
  [[nodiscard]] std::string Quote(std::string_view name) const override {
    return mysql::Quote(name);
  }
  [[nodiscard]] std::string QuoteLiteral(std::string_view text) const override {
    return mysql::QuoteLiteral(text);
  }

  [[nodiscard]] std::string FormatConstant(std::string_view text, TypeKind kind) const override {
    if (kind == TypeKind::kBool) return std::string(text);
    return QuoteLiteral(kind == TypeKind::kTimestampTz ? text.substr(0, text.rfind('+')) : text);
  }

  [[nodiscard]] std::string FormatPlaceholder(size_t number) const override {
    return fmt::format("?{}", number);
  }

  [[nodiscard]] std::string BuildUpdateFrom(const sql::TableReference& changed,
                                            const std::vector<std::string>& assignments,
                                            const sql::TableReference& other,
                                            const std::string& condition) const override {
    return fmt::format("UPDATE {1} AS {0}, {2} AS {3} SET {0}.{4} WHERE {5}", changed.alias,
                       changed.rows, other.rows, other.alias,
                       Join(assignments, fmt::format(", {}.", changed.alias)), condition);
  }

  [[nodiscard]] std::string BuildDeleteUsing(const std::string& table, const std::string& rows,
                                             const std::string& condition,
                                             bool /*unique_match*/) const override {
    return fmt::format("DELETE t FROM {} AS s, {} AS t WHERE {}", rows, table, condition);
  }

  [[nodiscard]] std::string BuildIdentityClause(const Column& column,
                                                bool leads_key) const override {
    const bool is_integer =
        column.type.kind == TypeKind::kInteger ||
        (column.type.engine == kEngine && column.type.native.starts_with("bigint"));
    return leads_key && is_integer ? "AUTO_INCREMENT" : "";
  }

  [[nodiscard]] std::string BuildCreateIndex(const TableName& table, const std::string& name,
                                             const std::vector<std::string>& parts) const override {
    return fmt::format("CREATE INDEX {} ON {} ({})", Quote(name), QuoteTable(table), Join(parts));
  }

  [[nodiscard]] std::string BuildIndexClause(
      const std::vector<sql::TypedSql>& columns) const override {
    constexpr size_t kMaxKeyParts = 4;
    constexpr int kPrefixLength = 100;
    std::vector<std::string> parts;
    for (const auto& [name, type] : columns) {
      const ParsedColumnType native(type->native);
      const bool is_string = native.name.ends_with("char") || native.name.ends_with("binary");
      if (native.name.ends_with("text") || native.name.ends_with("blob") ||
          (is_string && native.size > kPrefixLength)) {
        parts.push_back(fmt::format("{}({})", name, kPrefixLength));
      } else if (is_string || (type->kind != TypeKind::kBytes && type->kind != TypeKind::kJson)) {
        parts.push_back(name);
      }
      if (parts.size() == kMaxKeyParts) break;
    }
    return parts.empty() ? "" : fmt::format("KEY ({})", Join(parts));
  }

  [[nodiscard]] bool NeedsExactMatch(const Type& source, const Type& target) const override {
    if (!IsRepresentedAsText(source.kind) || target.kind != TypeKind::kText) return false;
    const ParsedColumnType native(target.native);
    return native.HasInexactCollation() &&
           (source.engine != kEngine ||
            ParsedColumnType(source.native).collation != native.collation);
  }

  [[nodiscard]] std::string BuildDigest(const std::vector<std::string>& parts) const override {
    const std::vector<std::string> fields = MapToVector(parts, [](const std::string& part) {
      return fmt::format(
          "IF(LENGTH({0}) > 100, SHA2({0}, 256), IFNULL(HEX(CAST({0} AS BINARY)), '-'))", part);
    });
    return fmt::format("SHA2(CONCAT_WS(',', {}), 256)", Join(fields));
  }

  [[nodiscard]] std::vector<std::string> BuildRenameTable(const TableName& from,
                                                          const TableName& to,
                                                          bool replaces) const override {
    if (!replaces) return {fmt::format("RENAME TABLE {} TO {}", QuoteTable(from), QuoteTable(to))};
    const std::string old =
        QuoteTable({to.schema, fmt::format("_tailrace_old_{:016x}", StableHash(to.table))});
    return {
        "DROP TABLE IF EXISTS " + old,
        fmt::format("RENAME TABLE {0} TO {1}, {2} TO {0}", QuoteTable(to), old, QuoteTable(from)),
        "DROP TABLE " + old};
  }

  // TRUNCATE would commit.
  [[nodiscard]] std::string BuildReclaimTemporaryTable(const std::string& table) const override {
    return "DROP TEMPORARY TABLE IF EXISTS " + table;
  }

  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override {
    return MapToVector(values, [](const sql::TypedSql& value) {
      const auto& [sql, type] = value;
      if (const std::string charset = ParsedColumnType(type->native).charset; !charset.empty())
        return fmt::format("CAST(CONVERT({} USING {}) AS BINARY)", sql, charset);
      if (type->kind == TypeKind::kJson || type->kind == TypeKind::kBytes)
        return fmt::format("CAST({} AS BINARY)", sql);
      // A FLOAT prints only six digits.
      return type->kind == TypeKind::kFloat ? "(" + sql + " * 1e0)" : sql;
    });
  }

 private:
  sql::DialectFeatures features_;
};

}  // namespace

const sql::Dialect& GetDialect(bool mariadb) {
  static const Dialect mariadb_dialect(true);
  static const Dialect mysql_dialect(false);
  return mariadb ? mariadb_dialect : mysql_dialect;
}

}  // namespace tailrace::mysql
