#include "connectors/duckdb/dialect.h"

#include <fmt/format.h>

#include "common/map_to_vector.h"
#include "connectors/duckdb/database.h"

namespace tailrace::duckdb {
namespace {

class Dialect final : public sql::Dialect {
 public:
  [[nodiscard]] const sql::DialectFeatures& features() const override { return features_; }

  [[nodiscard]] std::string FormatNonAsciiTest(const std::string& value) const override {
    return fmt::format("regexp_matches(CAST({} AS VARCHAR), '[^ -~]')", value);
  }

  [[nodiscard]] std::string QuoteSchema(std::string_view name) const override {
    return fmt::format("{}.{}", kCatalog, Quote(name));
  }

  [[nodiscard]] std::string QuoteTemporaryTable(std::string_view name) const override {
    return "temp.main." + Quote(name);
  }

  [[nodiscard]] std::vector<std::string> BuildFingerprint(
      const std::vector<sql::TypedSql>& values) const override {
    return MapToVector(values, [](const sql::TypedSql& value) {
      const auto& [sql, type] = value;
      if (type->modifier == kCaseless) return fmt::format("encode({})", sql);
      // Intervals are compared as text, since 1 day equals 24 hours. Floats are not, since -0 must
      // equal 0: DuckDB's compression may store either as the other.
      const bool compare_as_text =
          type->kind == TypeKind::kInterval ||
          (type->kind == TypeKind::kArray && type->element->kind != TypeKind::kFloat);
      return compare_as_text ? fmt::format("CAST({} AS VARCHAR)", sql) : sql;
    });
  }

 private:
  sql::DialectFeatures features_{.max_name_bytes = 1 << 16,
                                 .max_columns = 1 << 16,

                                 .deferrable_keys = false,
                                 .keys_after_load = false,
                                 .text_type = "VARCHAR",
                                 .row_address = {"rowid"},
                                 .fingerprint_equals = "IS NOT DISTINCT FROM",
                                 .updates_reinsert = true,
                                 .alters_keyed_columns = false,
                                 .drops_before_keys = false,
                                 .skips_equal_updates = true};
};

}  // namespace

const sql::Dialect& GetDuckdbDialect() {
  static const Dialect dialect;
  return dialect;
}

}  // namespace tailrace::duckdb
