// Adds PostgreSQL and MariaDB as ODBC vendors, to test the ODBC layer with real drivers and
// servers.

#include "conformance/target/odbc_vendors.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <map>
#include <stdexcept>

#include "app/connector_registry.h"
#include "connectors/db2i/db2i.h"
#include "connectors/mysql/target/dialect.h"
#include "connectors/oracle/oracle.h"
#include "connectors/sqlserver/sqlserver.h"
#include "connectors/teradata/teradata.h"
#include "odbc/connection.h"
#include "odbc/dialect.h"
#include "odbc/odbc.h"
#include "sql/spi/ansi_sql.h"
#include "sql/spi/type_name.h"

namespace tailrace::test {
namespace {

using odbc::ColumnType;

// The type names that differ between PostgreSQL and MariaDB.
struct VendorTypeNames {
  const char* float32;
  const char* float64;
  const char* timestamp;
  const char* text;
  const char* bytes;
  const char* as_text;  // A format string.
};

constexpr VendorTypeNames kPostgresTypeNames{"REAL",  "DOUBLE PRECISION", "TIMESTAMP", "TEXT",
                                             "BYTEA", "CAST({} AS TEXT)"};
constexpr VendorTypeNames kMariadbTypeNames{"FLOAT",    "DOUBLE",   "DATETIME",
                                            "LONGTEXT", "LONGBLOB", "CAST({} AS CHAR)"};

class StandardTypes final : public odbc::TypeMap {
 public:
  explicit StandardTypes(const VendorTypeNames& type_names)
      : TypeMap(type_names.bytes, {.key_characters = 600, .fractional_second_digits = 6}),
        type_names_(type_names) {}

  [[nodiscard]] std::string FormatType(const odbc::CatalogType& type) const override {
    const std::string name = absl::AsciiStrToUpper(type.name);
    if (name == "VARCHAR" || name == "CHARACTER VARYING") return GetTextType(type.length);
    if (name == "NUMERIC" || name == "DECIMAL")
      return fmt::format("DECIMAL({},{})", type.precision, type.scale);
    if (name.starts_with("TIME") || name == "DATETIME")
      return fmt::format("{}({})", name.substr(0, name.find(' ')), type.extra);
    return name == "INT" ? "INTEGER" : name;
  }

  [[nodiscard]] std::string GetTextType(size_t characters) const override {
    return characters == 0 ? type_names_.text : fmt::format("VARCHAR({})", characters);
  }
  [[nodiscard]] std::string GetBytesType(size_t /*bytes*/) const override {
    return type_names_.bytes;
  }

  [[nodiscard]] std::string BuildTextExpression(const std::string& sql,
                                                const ColumnType& type) const override {
    // Without the cast, MariaDB returns a FLOAT with six digits.
    if (type.type.kind == TypeKind::kFloat)
      return fmt::format("CAST({} AS {})", sql, type_names_.float64);
    if (type.type.kind == TypeKind::kText || type.type.kind == TypeKind::kBytes) return sql;
    return fmt::format(fmt::runtime(type_names_.as_text), sql);
  }

 private:
  [[nodiscard]] ColumnType Parse(const std::string& native) const override {
    const sql::ParsedTypeName parsed(native);
    const int size = parsed.GetArgument(0, 0);
    const std::map<std::string, ColumnType> types{
        {"SMALLINT", MakeScalar(TypeKind::kInteger, 16)},
        {"INTEGER", MakeScalar(TypeKind::kInteger, 32)},
        {"BIGINT", MakeScalar(TypeKind::kInteger, 64)},
        {type_names_.float32, MakeScalar(TypeKind::kFloat, 32)},
        {"DOUBLE", MakeScalar(TypeKind::kFloat, 64)},
        {"DECIMAL", MakeScalar(TypeKind::kDecimal, size, parsed.GetArgument(1, 0))},
        {"DATE", MakeScalar(TypeKind::kDate)},
        {"TIME", MakeScalar(TypeKind::kTime, 0, size)},
        {type_names_.timestamp, MakeScalar(TypeKind::kTimestamp, 0, size)},
        {"VARCHAR", MakeText(size, odbc::kUtf8, 4UL * size)},
        {type_names_.text, AsLargeObject(MakeText(0, odbc::kUtf8, 0))},
        {type_names_.bytes, AsLargeObject(MakeBytes(0))}};
    ColumnType type = types.contains(parsed.name) ? types.at(parsed.name) : MakeUnreadable();
    const bool needs_no_cast =
        type.large || type.type.kind == TypeKind::kText || type.type.kind == TypeKind::kInteger;
    if (&type_names_ == &kPostgresTypeNames || !needs_no_cast) type.cast = native;
    return type;
  }

  [[nodiscard]] std::string MapScalarType(const Type& type, bool /*in_key*/) const override {
    const std::map<TypeKind, std::string> types{
        {TypeKind::kBool, "SMALLINT"},
        {TypeKind::kInteger,
         type.size <= 16 ? "SMALLINT" : (type.size <= 32 ? "INTEGER" : "BIGINT")},
        {TypeKind::kFloat, type.size == 32 ? type_names_.float32 : type_names_.float64},
        {TypeKind::kDecimal, fmt::format("DECIMAL({},{})", type.size, type.scale)},
        {TypeKind::kDate, "DATE"},
        {TypeKind::kTime, fmt::format("TIME({})", type.scale)},
        {TypeKind::kTimestamp, fmt::format("{}({})", type_names_.timestamp, type.scale)},
        {TypeKind::kTimestampTz, fmt::format("{}({})", type_names_.timestamp, type.scale)}};
    return types.contains(type.kind) ? types.at(type.kind) : "";
  }

  const VendorTypeNames& type_names_;
};

class StandardDialect : public odbc::Dialect {
 public:
  explicit StandardDialect(const VendorTypeNames& type_names)
      : odbc::Dialect(std::make_unique<StandardTypes>(type_names)) {
    features_.max_name_bytes = 63;
    options_.ignores_padding = false;
    options_.writers_block_readers = false;
    options_.create_temporary_table = "CREATE TEMPORARY TABLE IF NOT EXISTS {table} ({columns})";
  }

  [[nodiscard]] std::string QuoteTemporaryTable(std::string_view name) const override {
    return Quote(name);
  }

  [[nodiscard]] bool CanChangeType(const std::string& /*from*/,
                                   const std::string& /*to*/) const override {
    return false;
  }

  void BeginReadTransaction(odbc::Connection& connection, Isolation isolation) const override {
    connection.Begin();
    connection.Execute(
        fmt::format("SET TRANSACTION ISOLATION LEVEL {}", sql::FormatIsolationLevel(isolation)));
  }

 private:
  [[nodiscard]] std::string BuildComparableText(const std::string& sql,
                                                const ColumnType& type) const override {
    if (type.type.kind != TypeKind::kBytes) return types().BuildTextExpression(sql, type);
    return "md5(" + sql + ")";
  }
};

class PostgresDialect final : public StandardDialect {
 public:
  PostgresDialect() : StandardDialect(kPostgresTypeNames) {
    features_.row_address = {"ctid"};
    options_.schemas_share_database = true;
    options_.capabilities.max_parameters = 30'000;
  }

  [[nodiscard]] std::string BuildLockSql(odbc::LockAction action,
                                         const std::string& name) const override {
    const std::string acquire =
        fmt::format("pg_try_advisory_lock(hashtext({}))", QuoteLiteral(name));
    const std::string release = fmt::format("pg_advisory_unlock(hashtext({}))", QuoteLiteral(name));
    if (action == odbc::LockAction::kTest)
      return fmt::format("SELECT CASE WHEN {} THEN (NOT {})::int ELSE 1 END", acquire, release);
    return fmt::format("SELECT {}::int", action == odbc::LockAction::kAcquire ? acquire : release);
  }
};

// Uses lock files, as three of the supported vendors do.
class MariadbDialect final : public StandardDialect {
 public:
  MariadbDialect() : StandardDialect(kMariadbTypeNames) {
    features_.cast_text_type = "CHAR";
    features_.flags_type = "VARCHAR(1000)";
    features_.aliases_deleted_table = false;
    features_.reads_changed_table = false;
    options_.capabilities.merge = false;
  }

  [[nodiscard]] std::string BuildUpdateFrom(const sql::TableReference& changed,
                                            const std::vector<std::string>& assignments,
                                            const sql::TableReference& other,
                                            const std::string& condition) const override {
    return native_.BuildUpdateFrom(changed, assignments, other, condition);
  }
  [[nodiscard]] std::string BuildDelete(const sql::TableReference& table,
                                        const std::string& condition) const override {
    return native_.BuildDelete(table, condition);
  }
  [[nodiscard]] std::string BuildDeleteUsing(const std::string& table, const std::string& rows,
                                             const std::string& condition,
                                             bool unique_match) const override {
    return native_.BuildDeleteUsing(table, rows, condition, unique_match);
  }

 private:
  const sql::Dialect& native_ = mysql::GetDialect(/*mariadb=*/true);
};

constexpr odbc::CatalogSql kStandardCatalog{
    .schemas =
        "SELECT schema_name AS sch FROM information_schema.schemata WHERE schema_name NOT IN "
        "('information_schema', 'pg_catalog', 'pg_toast')",
    .tables = R"(
      SELECT table_schema AS sch, table_name AS tab, CASE table_type WHEN 'VIEW' THEN 1 ELSE 0 END AS v,
        0 AS fires, 0 AS additions, 0 AS hides
      FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'VIEW'))",
    .columns = R"(
      SELECT table_schema AS sch, table_name AS tab, ordinal_position, column_name, data_type,
        character_maximum_length, numeric_precision, numeric_scale, datetime_precision,
        CASE is_nullable WHEN 'NO' THEN 1 ELSE 0 END AS required,
        CASE WHEN column_default IS NULL THEN 0 ELSE 1 END AS has_one, 0 AS computed, 0 AS numbered
      FROM information_schema.columns)"};

odbc::Vendor MakePostgresVendor() {
  odbc::Vendor vendor{
      .scheme = "odbc-postgres",
      .title = "PostgreSQL",
      .database = "DATABASE",
      .install_hint = "odbc-postgresql",
      .errors = {.transient_states = {"40", "53", "57P"}, .table_exists_state = "42P07"},
      .catalog = kStandardCatalog};
  vendor.make_attributes = [](const odbc::Url& url,
                              const std::string&) -> odbc::ConnectionAttributes {
    return {{"Servername", url.host},      {"Port", url.port},
            {"Database", url.database},    {"LFConversion", "0"},
            {"ByteaAsLongVarBinary", "1"}, {"Protocol", "7.4-1"}};
  };
  vendor.settings = {"SET client_min_messages = error"};
  vendor.catalog.unique_keys = R"(
      SELECT n.nspname AS sch, c.relname AS tab, i.indexrelid, k.pos, i.indisprimary::int, a.attname
      FROM pg_index i JOIN pg_class c ON c.oid = i.indrelid JOIN pg_namespace n ON n.oid = c.relnamespace,
        unnest(i.indkey::int2[]) WITH ORDINALITY k (number, pos), pg_attribute a
      WHERE i.indisunique AND a.attrelid = c.oid AND a.attnum = k.number)";
  vendor.catalog.foreign_keys = R"(
      SELECT c.relnamespace::regnamespace::text AS sch, c.relname AS tab, f.conname, k.pos, a.attname,
        p.relnamespace::regnamespace::text AS parent_sch, p.relname AS parent_tab, b.attname AS parent_col,
        (f.confdeltype > 'a')::int AS on_delete, (f.confupdtype > 'a')::int AS on_update, 0 AS defers
      FROM pg_constraint f JOIN pg_class c ON c.oid = f.conrelid JOIN pg_class p ON p.oid = f.confrelid,
        unnest(f.conkey, f.confkey) WITH ORDINALITY k (child, parent, pos), pg_attribute a, pg_attribute b
      WHERE (a.attrelid, a.attnum, b.attrelid, b.attnum) = (c.oid, k.child, p.oid, k.parent))";
  vendor.query_server_info = [](odbc::Connection& connection) -> odbc::ServerInfo {
    return {std::make_unique<PostgresDialect>(), connection.url().ToDisplayString(), "public",
            true};
  };
  return vendor;
}

odbc::Vendor MakeMariadbVendor() {
  odbc::Vendor vendor{
      .scheme = "odbc-mariadb",
      .title = "MariaDB",
      .database = "DATABASE",
      .install_hint = "odbc-mariadb",
      .errors = {.transient = {1053, 1205, 1213, 1927, 2002, 2006, 2013}, .invalid_values = {4025}},
      .catalog = kStandardCatalog};
  // Option=2 makes UPDATE report matched rows instead of changed rows.
  vendor.make_attributes = [](const odbc::Url& url,
                              const std::string&) -> odbc::ConnectionAttributes {
    return {{"Server", url.host},
            {"Port", url.port},
            {"Database", url.database},
            {"Charset", "utf8mb4"},
            {"Option", "2"}};
  };
  vendor.settings = {
      "SET sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES', "
      "collation_connection = utf8mb4_nopad_bin, tx_isolation = 'READ-COMMITTED'"};
  vendor.catalog.unique_keys = R"(
      SELECT table_schema AS sch, table_name AS tab, index_name, seq_in_index, index_name = 'PRIMARY',
        column_name FROM information_schema.statistics WHERE non_unique = 0)";
  vendor.catalog.foreign_keys = R"(
      SELECT table_schema AS sch, table_name AS tab, constraint_name, ordinal_position, column_name,
        referenced_table_schema AS parent_sch, referenced_table_name AS parent_tab,
        referenced_column_name, 0 AS on_delete, 0 AS on_update, 0 AS defers
      FROM information_schema.key_column_usage
      WHERE table_schema = database() AND referenced_table_name IS NOT NULL)";
  vendor.query_server_info = [](odbc::Connection& connection) -> odbc::ServerInfo {
    return {std::make_unique<MariadbDialect>(), connection.url().ToDisplayString(),
            connection.url().database, true};
  };
  return vendor;
}

template <odbc::Vendor (*MakeVendor)()>
const odbc::Vendor& GetTestVendor() {
  static const odbc::Vendor vendor = MakeVendor();
  return vendor;
}

template <odbc::Vendor (*MakeVendor)()>
void RegisterVendor() {
  const odbc::Vendor& vendor = GetTestVendor<MakeVendor>();
  app::RegisterConnector({.name = std::string(vendor.scheme),
                          .title = vendor.title,
                          .kind = app::ConnectorKind::kServer,
                          .schemes = {fmt::format("{}://", vendor.scheme)},
                          .has_secret_query = true,
                          .linked_module = &odbc::kVendorModule<GetTestVendor<MakeVendor>>});
}

[[gnu::constructor]] void RegisterTestVendors() {
  RegisterVendor<MakePostgresVendor>();
  RegisterVendor<MakeMariadbVendor>();
}

}  // namespace

odbc::Url ParseOdbcUrl(const std::string& url) {
  for (const odbc::Vendor* vendor :
       {&sqlserver::GetVendor(), &oracle::GetVendor(), &db2i::GetVendor(), &teradata::GetVendor(),
        &GetTestVendor<MakePostgresVendor>(), &GetTestVendor<MakeMariadbVendor>()}) {
    if (url.starts_with(fmt::format("{}://", vendor->scheme))) return {url, *vendor};
  }
  throw std::invalid_argument("the URL has no ODBC vendor's scheme");
}

}  // namespace tailrace::test
