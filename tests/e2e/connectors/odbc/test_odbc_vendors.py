"""Vendor-specific ODBC behaviour, tested against emulators."""

import time

import pytest

from harness.faults.failpoints import make_failpoint_arguments
from harness.servers.odbc_emulators.translation import UnsupportedSqlError

LARGE_TABLE = """
    create table t (id int generated always as identity primary key, v text, n numeric(9, 2));
    insert into t (v, n) select (array[null, '', ' é😀 ', repeat('x', 2001)])[n % 4 + 1], n / 8.0
    from generate_series(1, 400) n"""
ROWS = "select id, concat(v), v is null, n from t"


def make_emulator_fixture(vendor):
    @pytest.fixture(name=vendor)
    def database(servers):
        return servers.vendor_emulator(vendor).database()

    return database


_sqlserver, _oracle, _db2i, _teradata = map(
    make_emulator_fixture, ["sqlserver", "oracle", "db2i", "teradata"]
)


def record_statements(database):
    statements = []
    database.vendor_emulator.watch = statements.append
    return statements


def test_sqlserver_bulk_copies_identities_nulls_and_long_values(tailrace, source, sqlserver):
    source.sql(LARGE_TABLE)
    statements = record_statements(sqlserver)
    tailrace.sync_once(source, sqlserver)
    source.assert_same_rows(sqlserver, ROWS)
    assert any(sql.startswith("insert bulk #") and "KEEP_NULLS" in sql for sql in statements)
    assert "SET ANSI_NULLS ON" in statements[0]
    assert sqlserver.sql("insert into t (n) values (0) returning id > 400") == ["t"]

    source.sql("update t set n = -n")
    statements.clear()
    tailrace.sync_once(source, sqlserver)
    assert sqlserver.sql(ROWS + " where id <= 400 order by id") == source.sql(ROWS + " order by id")
    assert {"insert", "MERGE"} <= {sql.split()[0] for sql in statements}


def test_sqlserver_connection_is_single_threaded_during_slow_bulk_copy(tailrace, source, sqlserver):
    source.sql(LARGE_TABLE)

    def delay_bulk_insert(sql):
        if sql.startswith("insert bulk"):
            # With the probe's delay, this exceeds the time that cycles wait for a load.
            time.sleep(0.8)

    sqlserver.vendor_emulator.watch = delay_bulk_insert
    tailrace.sync_once(source, sqlserver).assert_output_excludes("parameter arrays", "retrying")
    source.assert_same_rows(sqlserver, ROWS)


@pytest.mark.parametrize("command", ["sync", "copy"])
def test_sqlserver_falls_back_to_arrays_if_bulk_copy_fails(tailrace, source, sqlserver, command):
    source.sql(LARGE_TABLE)
    attempts = []

    def fail_after_probe(sql):
        if sql.startswith("insert bulk"):
            attempts.append(sql)
            if len(attempts) > 1:
                raise UnsupportedSqlError("no bulk loads here")

    sqlserver.vendor_emulator.watch = fail_after_probe
    run = tailrace.run(command, source.url, sqlserver.url, *["--once"] * (command == "sync"))
    run.assert_output_contains("rows are sent as parameter arrays")
    source.assert_same_rows(sqlserver, ROWS)
    assert len(attempts) == 2


def test_sqlserver_never_lets_a_column_or_an_index_alter_rows(tailrace, source, sqlserver):
    source.sql("""create table t (id int primary key, v text, at timestamp);
        insert into t values (1, 'é€', '2026-01-01 00:00:00.003'), (2, 'Ω', null),
          (3, null, '2026-01-01 00:00:00.001')""")
    sqlserver.run_vendor_sql(
        "CREATE TABLE t (id INT PRIMARY KEY, "
        "v VARCHAR(9) COLLATE Latin1_General_CI_AS, at DATETIME)"
    )
    sqlserver.sql("create unique index t_ignore_dup_key on t (v)")
    tailrace.sync_once(source, sqlserver, status=1).assert_output_contains("IGNORE_DUP_KEY")
    sqlserver.sql("drop index t_ignore_dup_key")
    tailrace.sync_once(source, sqlserver, "--on-error=skip-row", status=3)
    assert sqlserver.sql("select id, v from t") == ["1|é€"]
    rejects = tailrace.run("rejects", sqlserver.url, "--json").json()["rejects"]
    assert sorted(reject["column"] for reject in rejects) == ["at", "v"]


def test_sqlserver_does_not_write_rowversion_column(tailrace, servers, sqlserver):
    other = servers.vendor_emulator("sqlserver").database()
    for database, value in (other, 1), (sqlserver, 2):
        database.run_vendor_sql("CREATE TABLE t (id INT PRIMARY KEY, n INT, stamp ROWVERSION)")
        database.sql(f"insert into t values (1, {value}, int8send({value}))")
    statements = record_statements(sqlserver)
    tailrace.run("copy", other.url, sqlserver.url, "--mode=merge")
    assert sqlserver.sql("select n, stamp = int8send(2) from t") == ["1|t"]
    assert not any("TIMESTAMP" in sql for sql in statements)


def test_oracle_reports_empty_string_as_null(tailrace, source, oracle):
    source.sql("""create table t (id int primary key, v text not null, b bytea);
        insert into t values (1, '', ''), (2, ' ', 'x');
        create table bag (v varchar(9)); alter table bag replica identity full;
        insert into bag values (''), (null), ('a');
        create table named (id uuid primary key, doc jsonb not null)""")
    tailrace.sync_once(source, oracle).assert_output_contains("empty")
    assert oracle.sql("select id from t where v is null and b is null") == ["1"]
    source.sql("delete from bag where v = ''")
    tailrace.sync_once(source, oracle)
    assert sorted(oracle.sql("select v from bag")) == ["<null>", "a"]
    tailrace.run("verify", source.url, oracle.url)


@pytest.mark.each_engine
@pytest.mark.parametrize("vendor", ["oracle", "teradata"])
def test_temporary_tables_orphaned_by_kill_are_dropped(tailrace, source, servers, vendor):
    target = servers.vendor_emulator(vendor).database()

    def list_staging_tables():
        return [name for name in target.tables() if "stage" in name]

    source.sql(LARGE_TABLE)
    tailrace.sync_once(source, target)
    source.sql("update t set n = 0")
    tailrace.sync_once(source, target, **make_failpoint_arguments("before-cycle"))
    assert list_staging_tables()
    tailrace.sync_once(source, target)
    assert not list_staging_tables()
    source.assert_same_rows(target, "select count(*) from t where n = 0")


def test_oracle_defers_foreign_keys_that_form_a_cycle(tailrace, source, oracle):
    for database in source, oracle:
        database.sql("""create table a (id int primary key, b int);
            create table b (id int primary key, a int references a deferrable initially deferred);
            alter table a add foreign key (b) references b deferrable initially deferred""")
    oracle.sql("""alter table a alter constraint a_b_fkey deferrable initially immediate;
        alter table b alter constraint b_a_fkey deferrable initially immediate""")
    source.sql("begin; insert into a values (1, 1); insert into b values (1, 1); commit")
    tailrace.sync_once(source, oracle).assert_output_contains("deferred")
    source.sql("begin; update a set id = 2, b = 2; update b set id = 2, a = 2; commit")
    tailrace.sync_once(source, oracle)
    source.assert_same_rows(oracle, "select * from a, b")


def test_db2i_rejects_unjournaled_table(tailrace, source, db2i):
    source.sql("create table t (id int primary key); insert into t values (1)")
    db2i.sql("comment on schema public is 'not journaled'")
    tailrace.sync_once(source, db2i, status=1).assert_output_contains("STRJRNLIB")
    db2i.sql("""comment on schema public is null;
        create table t (id int primary key); comment on table t is 'not journaled'""")
    tailrace.sync_once(source, db2i, status=1).assert_output_contains(
        "is not journaled", "STRJRNPF"
    )
    assert db2i.tables() == ["t"]
    db2i.sql("comment on table t is null")
    tailrace.sync_once(source, db2i)
    assert db2i.sql("select id from t") == ["1"]


def test_db2i_rejects_multi_member_file(tailrace, db2i, duckdb_target):
    db2i.sql("create table t (id int primary key); comment on table t is 'two members'")
    run = tailrace.run("copy", db2i.url, duckdb_target.url, "--allow=blocking-reads", status=1)
    run.assert_output_contains("a second member")


def test_db2i_keeps_a_row_within_its_limit_with_large_objects(tailrace, source, db2i):
    source.sql("""create table t (
          id int primary key, a varchar(7000), b varchar(6000), c varchar(9));
        insert into t values (1, repeat('😀', 7000), repeat('😀', 6000), 'c')""")
    plan = tailrace.run("sync", source.url, db2i.url, "--dry-run", "--json").json()["tables"][0]
    types = [column["target_type"].split()[0] for column in plan["columns"]]
    assert types == ["INTEGER", "CLOB(67108864)", "VARCHAR(24000)", "VARCHAR(36)"]
    tailrace.sync_once(source, db2i)
    source.assert_same_rows(db2i, "select * from t")


def test_teradata_keeps_control_characters_by_default(tailrace, source, teradata):
    source.sql(r"""create table t (k varchar(9) primary key, v text);
        insert into t values (E'a\tb', E'c\r\nd\x7f')""")
    tailrace.run("copy", source.url, teradata.url).assert_output_excludes("control")
    source.assert_same_rows(teradata, "select md5(k), md5(v) from t")
    spaces = teradata.url + "&control_characters=spaces"
    run = tailrace.run("copy", source.url, spaces, "--mode=replace")
    run.assert_output_contains("replaced 3 control characters with spaces")
    assert teradata.sql(r"select k = E'a\tb', concat(v) = 'c  d ' from t") == ["t|t"]


def test_teradata_arrays_fit_request_size_limit(tailrace, source, teradata):
    source.sql("""create table t (id int primary key, v varchar(1000));
        insert into t select n, repeat('x', 1000) from generate_series(1, 1000) n""")
    statements = record_statements(teradata)
    tailrace.run("copy", source.url, teradata.url)
    # Two bytes for each character.
    assert sum(sql.startswith("INSERT") and "@P2" in sql for sql in statements) >= 3
    source.assert_same_rows(teradata, "select * from t")
