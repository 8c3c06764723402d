"""Behaviour specific to SQLite targets and to SQLite and DuckDB sources."""

from contextlib import closing

import pytest

from harness.clients.duckdb import Duckdb
from harness.clients.sqlite import Sqlite
from support.copy_helpers import execute_on_both, expect_query_rows, run_copy

TYPES = """select string_agg(format_type(atttypid, atttypmod), ', ' order by attnum)
           from pg_attribute where attrelid = 't'::regclass and attnum > 0"""


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "file.db")


def test_sync_streams_into_sqlite_without_firing_triggers(tailrace, source, sqlite):
    source.sql("""
        create schema sales; create table sales.t (id int primary key, n numeric, at timestamptz);
        insert into sales.t values (1, 12345678901234567890.10, '2026-01-31 13:00:00.5+01')""")
    tailrace.sync_once(source, sqlite)
    sqlite.sql("""create table audit (n);
        create trigger note after update on "sales.t" begin insert into audit values (1); end""")
    source.sql("update sales.t set n = n + 1")
    tailrace.sync_once(source, sqlite)
    expect_query_rows(
        sqlite, 'select * from "sales.t"', "1|12345678901234567891.10|2026-01-31 12:00:00.5+00:00"
    )
    expect_query_rows(sqlite, "select * from audit")


@pytest.mark.parametrize(
    ("kind", "value", "declared"),
    [("numeric", "0.12345678901234567890", "numeric"), ("text", "1.50", "json")],
)
def test_value_that_sqlite_would_alter_is_a_row_error(
    tailrace, source, sqlite, kind, value, declared
):
    source.sql(
        f"create table t (id int primary key, v {kind}); insert into t values (1, '{value}')"
    )
    sqlite.sql(f"create table t (id integer primary key, v {declared})")
    run_copy(tailrace, source, sqlite, status=1).assert_output_contains("row id=1", "column v")
    expect_query_rows(sqlite, "select * from t")


def test_conflict_clause_loses_no_row(tailrace, source, sqlite):
    source.sql(
        "create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'a')"
    )
    sqlite.sql("create table t (id integer primary key, v text unique on conflict replace)")
    run_copy(tailrace, source, sqlite, "--on-error skip-row", status=3)
    expect_query_rows(sqlite, "select id from t", "1")


def test_sync_waits_for_sqlite_reader_and_logs_the_wait(tailrace, source, sqlite):
    source.sql("create table t (id int primary key)")
    tailrace.sync_once(source, sqlite)
    source.sql("insert into t values (1)")
    with closing(sqlite.connect()) as reader:
        reader.execute("begin")
        reader.execute("select * from t").fetchall()
        run = tailrace.start_sync(source, sqlite, "--once")
        run.wait_for_output("waiting")
    run.wait()
    expect_query_rows(sqlite, "select id from t", "1")


def test_dynamically_typed_sqlite_columns_get_a_sufficient_type(tailrace, sqlite, postgres_target):
    sqlite.sql("""
        create table t (id integer primary key, n int, mixed int, day date, odd date, raw text);
        insert into t values (1, 9007199254740993, 1, '2020-01-02', '2020-01-02', 'a'),
                             (2, null, 'two', null, 'soon', cast(x'ff' as text))""")
    run_copy(tailrace, sqlite, postgres_target)
    expect_query_rows(postgres_target, TYPES, "bigint, bigint, text, date, text, bytea")
    expect_query_rows(
        postgres_target,
        "table t",
        r"1|9007199254740993|1|2020-01-02|2020-01-02|\x61",
        r"2|<null>|two|<null>|soon|\xff",
    )
    tailrace.run("verify", sqlite.url, postgres_target.url)


def test_blob_in_sqlite_text_column_is_not_a_hex_literal(tailrace, sqlite, postgres_target):
    sqlite.sql("""create table t (words text, binary_data text);
        insert into t values ('a', 'a'), (x'62', x'00ff')""")
    run_copy(tailrace, sqlite, postgres_target)
    expect_query_rows(postgres_target, TYPES, "text, bytea")
    expect_query_rows(postgres_target, "table t", r"a|\x61", r"b|\x00ff")


def test_sqlite_into_sqlite_keeps_each_storage_class(tailrace, sqlite, tmp_path):
    sqlite.sql("create table t (v); insert into t values (1), (1.0), ('1'), (x'31'), (null)")
    target = Sqlite(tmp_path / "copy.sqlite3")
    run_copy(tailrace, sqlite, target)
    query = "select typeof(v), quote(v) from t"
    expect_query_rows(target, query, *sqlite.sql(query))


def test_duckdb_specific_types_are_copied_losslessly(tailrace, tmp_path, postgres_target):
    source = Duckdb(tmp_path / "source.duckdb")
    source.sql("""
        create table t (u ubigint, h hugeint, l int[], s struct(a int), ns timestamp_ns);
        insert into t values (18446744073709551615, -170141183460469231731687303715884105727,
                              [1, null], {'a': 1}, '2020-01-02 03:04:05.123456789')""")
    run_copy(tailrace, source, postgres_target)
    expect_query_rows(
        postgres_target,
        "table t",
        "18446744073709551615|-170141183460469231731687303715884105727|{1,NULL}|{'a': 1}"
        "|2020-01-02 03:04:05.123456789",
    )
    tailrace.run("verify", source.url, postgres_target.url)


@pytest.mark.parametrize("name", ["absent.sqlite", "absent.duckdb"])
def test_missing_source_is_reported_and_not_created(tailrace, tmp_path, name):
    tailrace.run("copy", name, "target.db", status=None).assert_output_contains(name, "fix:")
    assert list(tmp_path.iterdir()) == []


def test_file_is_not_copied_into_itself(tailrace, sqlite):
    sqlite.sql("create table t (n); insert into t values (1)")
    run_copy(tailrace, sqlite, sqlite, "--table t=u", status=1).assert_output_contains("same file")
    assert sqlite.tables() == ["t"]


def test_duckdb_union_is_not_read_back_as_another_member(tailrace, tmp_path):
    source, new, old = (Duckdb(tmp_path / f"{name}.duckdb") for name in ("source", "new", "old"))
    execute_on_both(source, old, "create table t (u union(n int, s varchar))")
    source.sql("insert into t values (union_value(n := 1))")
    run_copy(tailrace, source, new)
    expect_query_rows(new, "select typeof(u), u from t", "VARCHAR|1")
    assert "cannot be written exactly" in run_copy(tailrace, source, old, status=1).output


def test_duckdb_where_condition_is_evaluated_in_utc(tailrace, tmp_path, sqlite):
    source = Duckdb(tmp_path / "source.duckdb")
    source.sql("create table t as select '2020-01-01 23:00:00+00'::timestamptz as at_time")
    where = "--where \"t=at_time < '2020-01-02'\""
    run_copy(tailrace, source, sqlite, where, env={"TZ": "Asia/Tokyo"})
    expect_query_rows(sqlite, "select count(*) from t", "1")
