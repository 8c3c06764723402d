#include "connectors/postgres/target/dialect.h"

#include <fmt/format.h>

#include <ranges>

#include "common/bytes.h"
#include "common/map_to_vector.h"
#include "common/strings.h"

namespace tailrace::postgres {
namespace {

class Dialect final : public sql::Dialect {
 public:
  [[nodiscard]] const sql::DialectFeatures& features() const override { return features_; }

  [[nodiscard]] std::string FormatNonAsciiTest(const std::string& value) const override {
    return fmt::format(R"(CAST({} AS text) COLLATE "C" ~ '[^ -~]')", value);
  }

  [[nodiscard]] std::vector<std::string> CombineStatements(
      std::vector<std::string> statements) const override {
    if (statements.size() < 2) return statements;
    for (auto [index, sql] : std::views::enumerate(statements))
      sql = fmt::format("_tailrace_{} AS ({})", index, sql);
    return {fmt::format("WITH {} SELECT", Join(statements))};
  }

  [[nodiscard]] std::string BuildIdentityClause(const Column& column,
                                                bool /*leads_key*/) const override {
    if (column.type.kind != TypeKind::kInteger) return {};
    return fmt::format("GENERATED {} AS IDENTITY",
                       column.identity == IdentityGeneration::kAlways ? "ALWAYS" : "BY DEFAULT");
  }

  [[nodiscard]] std::string BuildCreateIndex(const TableName& table, const std::string& name,
                                             const std::vector<std::string>& parts) const override {
    return fmt::format("CREATE INDEX {} ON {} ({})", Quote(name), QuoteTable(table), Join(parts));
  }

  // `may_exist` tells the session to revoke the default privileges on the table.
  [[nodiscard]] sql::Statement BuildCreateMetadataTable(
      const std::string& table, const std::string& definitions) const override {
    sql::Statement statement = sql::Dialect::BuildCreateMetadataTable(table, definitions);
    statement.may_exist = true;
    return statement;
  }

  [[nodiscard]] std::string QuoteTemporaryTable(std::string_view name) const override {
    return "pg_temp." + Quote(name);
  }

  [[nodiscard]] std::string BuildReclaimTemporaryTable(const std::string& table) const override {
    return "TRUNCATE " + table;
  }

  // Text works for types whose equality is missing or inexact, and unlike IS NOT DISTINCT FROM it
  // allows a hash join.
  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override {
    return {fmt::format("ROW({})::text", Join(MapToVector(values, &sql::TypedSql::sql)))};
  }

  // Without statistics on a staging table, the planner would scan a large target table for a few
  // rows. But if stale statistics make the target look tiny, it may become the outer side of a
  // nested loop, which is quadratic; nested loops are disabled in that case.
  [[nodiscard]] std::string GetJoinHint(sql::JoinMethod method,
                                        const std::string& table) const override {
    // A prepared statement keeps its plan while its table grows.
    if (method == sql::JoinMethod::kByKey) {
      return "SELECT set_config('enable_nestloop', 'on', true), set_config('enable_seqscan', "
             "'off', true)";
    }
    return fmt::format(
        "SELECT set_config('enable_nestloop', (NOT tiny AND {})::text, true), "
        "set_config(other, (tiny OR {})::text, true) "
        "FROM (SELECT relkind = 'r' AND relpages > 0 AND "
        "reltuples * (pg_relation_size(oid) / 8192) < 100.0 * relpages AS tiny "
        "FROM pg_class WHERE oid = {}::regclass) AS target, "
        "unnest('{{enable_hashjoin,enable_mergejoin,enable_seqscan,enable_material}}'::text[]) AS "
        "other",
        method != sql::JoinMethod::kByScan, method != sql::JoinMethod::kByIndex,
        QuoteLiteral(table));
  }

 private:
  sql::DialectFeatures features_{
      .max_name_bytes = 63,
      .max_columns = 1600,

      .deferrable_keys = true,
      .keys_after_load = true,
      .text_type = "text",
      .insert_override = " OVERRIDING SYSTEM VALUE",
      .row_address = {"tableoid", "ctid"},
      .fingerprint_equals = "=",
      .lock_state = fmt::format("SELECT pg_advisory_xact_lock({})", StableHash("tailrace") >> 1),
      .set_idle_timeout =
          "SELECT set_config(name, '60s', false) FROM pg_settings WHERE name IN "
          "('idle_in_transaction_session_timeout', 'idle_session_timeout')",
      .unlogged_tables = true,
      .defer_constraints = "SET CONSTRAINTS ALL DEFERRED",
      .check_constraints = "SET CONSTRAINTS ALL IMMEDIATE",
      .converts_to_any_type = true,
      .instant_defaults = true,
      .drop_temporary_tables = "DISCARD TEMP"};
};

}  // namespace

const sql::Dialect& GetPostgresDialect() {
  static const Dialect dialect;
  return dialect;
}

}  // namespace tailrace::postgres
