"""An initial load blocks no other table, is published atomically, and resumes after a crash."""

from contextlib import contextmanager

import pytest

from harness.faults.failpoints import KILLED, make_failpoint_arguments
from harness.faults.sync_blockers import block_initial_load
from support.copy_helpers import execute_on_both, expect_query_rows
from support.mysql_helpers import only_on
from support.schema_helpers import all_targets

SMALL = "create table small (id int primary key, n int); insert into small values (1, 0)"
ROWS = 40_000
BIG = f"""create table big (id int primary key, n int unique, body text);
    alter table big alter body set storage external;
    insert into big select n, n, repeat('x', 200) from generate_series(1, {ROWS}) n;
    update big set body = repeat('y', 9000) where id % 1000 = 1; analyze"""
# Changes before and after the load's current position, including values that the WAL omits.
MIDLOAD_SQL = f"""update big set n = -n where id % 500 = 1; delete from big where id % 700 = 2;
    update big set id = -id where id % 3000 = 1; insert into big values ({ROWS + 1}, 0, 'new')"""
IN_PARTS = ("--memory", "2MiB", "--json")
SLOT = """select confirmed_flush_lsn > '{}' from pg_replication_slots
    where database = current_database()"""


def parse_resumed_row_count(run):
    return int(run.stderr.split("initial load resumes after ")[1].split()[0].replace(",", ""))


@contextmanager
def block_inserts(target, table):
    """Blocks inserts into `table`, and so its load, without blocking readers."""
    with target.connect() as session, session.transaction():
        session.execute(f"lock table {table} in share mode".encode())
        yield


def test_loaded_tables_stream_and_slot_advances_during_initial_load(tailrace, source, target):
    source.sql(f"{SMALL}; {BIG}")
    with block_initial_load(tailrace, source, target, "big", "--interval=20ms") as run:
        [before] = source.sql("select pg_current_wal_lsn()")
        source.sql("update small set n = 1")
        run.wait_for_same(source, target, "select * from small")
        run.wait_for_rows(source, SLOT.format(before), ["t"])
        assert "big" not in target.tables()
    run.wait_for_output("following")
    tailrace.run("verify", source.url, target.url)


@pytest.mark.parametrize("stop_signal", ["goes on", "before-drain", "after-drain", "before-adopt"])
def test_changes_are_queued_in_target_during_reload(tailrace, source, postgres_target, stop_signal):
    target = postgres_target
    source.sql(f"{SMALL}; {BIG}")
    tailrace.sync_once(source, target)
    with block_inserts(target, "big"):
        run = tailrace.start_sync(
            source, target, "--recopy", "big", env={"TAILRACE_FAILPOINT": stop_signal}
        )
        run.wait_until_blocked(target)
        source.sql(f"{MIDLOAD_SQL}; alter table small add m int default 3; update small set n = 1")
        run.wait_for_same(source, target, "table small")
        if stop_signal == "goes on":
            source.sql("create table fresh (id int primary key); insert into fresh values (1)")
            run.wait_for_same(source, target, "table fresh")
        expect_query_rows(target, "select count(*) > 0 from _tailrace_queues", "t")
        expect_query_rows(target, "select count(*), min(n) from big", f"{ROWS}|1")
    if stop_signal == "goes on":
        run.wait_for_output("following")
        assert run.stderr.count("big: copied") == 1
    else:
        run.wait(KILLED)
        tailrace.sync_once(source, target).assert_output_excludes(
            "big: copied", "with repairs", "target was missing"
        )
    tailrace.run("verify", source.url, target.url)
    expect_query_rows(target, "select count(*) from _tailrace_queues", "0")


def test_new_table_waiting_for_lock_or_slot_blocks_no_other_table(
    tailrace, start_server, postgres_target
):
    source = start_server("wal_level=logical", "max_replication_slots=2").database()
    source.sql(SMALL)
    run = tailrace.start_sync(source, postgres_target, "--interval=20ms")
    run.wait_for_output("following")

    def write(n):
        source.sql(f"alter table small alter n set default {n}; update small set n = {n}")
        run.wait_for_same(source, postgres_target, "table small")

    source.sql("select pg_create_physical_replication_slot('other')")
    source.sql("create table fresh (id int primary key); insert into fresh values (1)")
    with block_inserts(source, "fresh"):
        write(1)
        run.wait_for_output("the table is locked")
    write(2)
    run.wait_for_output("no free replication slot")
    write(3)
    source.sql("select pg_drop_replication_slot('other')")
    run.wait_for_same(source, postgres_target, "table fresh")


@all_targets
def test_initial_load_resumes_from_last_chunk(tailrace, source, target):
    source.sql(BIG)
    tailrace.sync_once(source, target, *IN_PARTS, **make_failpoint_arguments("after-part"))
    assert "big" not in target.tables()
    source.sql(MIDLOAD_SQL)
    tailrace.sync_once(source, target, *IN_PARTS, **make_failpoint_arguments("after-part:2"))
    source.sql(
        "update big set n = n + 1000000 where id % 400 = 1; delete from big where id < -9000"
    )
    run = tailrace.sync_once(source, target, *IN_PARTS)
    assert 0 < run.json()["run"]["rows_copied"] < ROWS - parse_resumed_row_count(run) + 500
    run.assert_output_excludes("with repairs", "target was missing")
    tailrace.run("verify", source.url, target.url)
    assert [name for name in target.tables() if "_load_" in name] == []


def test_initial_load_resumes_into_existing_table(tailrace, source, postgres_target):
    source.sql(BIG)
    postgres_target.sql(BIG.split(";")[0])
    tailrace.sync_once(source, postgres_target, *IN_PARTS, **make_failpoint_arguments("after-part"))
    source.sql(MIDLOAD_SQL)
    assert parse_resumed_row_count(tailrace.sync_once(source, postgres_target, *IN_PARTS)) > 0
    source.assert_tables_equal(postgres_target)


def test_initial_load_resumes_without_waiting_for_interval(tailrace, source, postgres_target):
    source.sql(BIG)
    tailrace.sync_once(source, postgres_target, *IN_PARTS, **make_failpoint_arguments("after-part"))
    source.sql("update big set n = -1 where id = 1")
    run = tailrace.sync_once(source, postgres_target, *IN_PARTS, "--interval=1h")
    assert parse_resumed_row_count(run) > 0
    source.assert_tables_equal(postgres_target)


@pytest.mark.parametrize(
    "intervening_sql",
    [
        "delete from big where id % 2 = 0; vacuum full big",
        "truncate big; insert into big values (1, 1, 'a')",
        "alter table big add more int default 1",
        "alter table big rename n to m; update big set m = 0 where id = 1;"
        "alter table big rename m to n",
    ],
)
@pytest.mark.parametrize("precreated", [False, True])
def test_initial_load_restarts_if_it_cannot_resume(
    tailrace, source, postgres_target, intervening_sql, precreated
):
    source.sql(BIG)
    postgres_target.sql(BIG.split(";")[0] if precreated else "select")
    tailrace.sync_once(source, postgres_target, *IN_PARTS, **make_failpoint_arguments("after-part"))
    source.sql(intervening_sql)
    tailrace.sync_once(source, postgres_target, *IN_PARTS).assert_output_excludes("resumes after")
    source.assert_tables_equal(postgres_target)
    assert [name for name in postgres_target.tables() if "_load_" in name] == []


@pytest.mark.parametrize(
    ("meanwhile", "expected_message"),
    [("select", "load resumes"), (MIDLOAD_SQL, "load restarts")],
)
def test_keyless_load_resumes_only_if_table_is_unchanged(
    tailrace, source, duckdb_target, meanwhile, expected_message
):
    source.sql(BIG.replace(" primary key", "").replace(" unique", ""))
    options = (*IN_PARTS, "--fix-source")
    tailrace.sync_once(source, duckdb_target, *options, **make_failpoint_arguments("after-part"))
    source.sql(meanwhile)
    tailrace.sync_once(source, duckdb_target, *options).assert_output_contains(expected_message)
    tailrace.run("verify", source.url, duckdb_target.url)


@only_on("mariadb", "mysql8")
def test_mysql_initial_load_resumes_by_key(tailrace, mysql, postgres_target):
    source = mysql.database()
    rows = ", ".join(
        f"('{'aBcé'[n % 4]}{n % 50}', {2**63 + n}, repeat('x', 200))" for n in range(ROWS)
    )
    source.sql(f"""create table big (k varchar(9) charset latin1, n bigint unsigned, body text,
        primary key (k, n)); insert into big values {rows}""")
    tailrace.sync_once(
        source, postgres_target, *IN_PARTS, **make_failpoint_arguments("after-part:2")
    )
    source.sql("""update big set body = 'new' where n % 300 = 1; delete from big where n % 700 = 2;
        update big set k = if(k < 'c', 'z', 'A') where n % 900 = 3""")
    assert parse_resumed_row_count(tailrace.sync_once(source, postgres_target, *IN_PARTS)) > 0
    tailrace.run("verify", source.url, postgres_target.url)


def test_chunked_load_gets_final_object_names(tailrace, source, postgres_target):
    source.sql(BIG.replace("primary key", "generated by default as identity primary key"))
    tailrace.sync_once(source, postgres_target, *IN_PARTS)
    names = "select relname from pg_class where relname ~ '^(big|_tailrace_load)'"
    expect_query_rows(postgres_target, names, "big", "big_pkey", "big_id_seq")
    expect_query_rows(postgres_target, "select nextval('big_id_seq')", str(ROWS + 1))


@pytest.mark.parametrize("row_security", ["enable", "disable"])
def test_default_privileges_expose_no_shadow_or_queue(
    tailrace, source, postgres_target, row_security
):
    source.sql(f"{BIG}; alter table big {row_security} row level security")
    postgres_target.sql("alter default privileges grant select on tables to public")
    tables = "select relname from pg_class where relkind = 'r' and relname ~ '^(big|_tailrace)'"
    exposed = (
        f"{tables} and has_table_privilege('pg_monitor', oid, 'select') and not relrowsecurity"
    )
    tailrace.sync_once(
        source, postgres_target, *IN_PARTS, **make_failpoint_arguments("after-part:2")
    )
    assert any(name.startswith("_tailrace_load") for name in postgres_target.sql(tables))
    assert postgres_target.sql(exposed) == []
    source.sql("delete from big where id = 2")
    assert parse_resumed_row_count(tailrace.sync_once(source, postgres_target, *IN_PARTS)) > 0
    source.assert_tables_equal(postgres_target)
    assert "_tailrace_queues" in postgres_target.sql(tables)
    assert postgres_target.sql(exposed) == (["big"] if row_security == "disable" else [])


def test_drop_removes_unfinished_load(tailrace, source, target):
    source.sql(BIG)
    tailrace.sync_once(source, target, *IN_PARTS, **make_failpoint_arguments("after-part"))
    tailrace.run("drop", source.url, target.url, status=1).assert_output_contains(
        "load is unfinished"
    )
    tailrace.run("drop", source.url, target.url, "--force")
    assert target.tables() == []


def test_sequences_advance_to_source_values(tailrace, source, postgres_target):
    setup = """create sequence ticket; create sequence down increment -1; create sequence restarted;
        create table t (id serial primary key, n bigint generated always as identity,
            d int default nextval('down'))"""
    execute_on_both(source, postgres_target, setup)
    tailrace.sync_once(source, postgres_target)
    source.sql("""insert into t select from generate_series(1, 50); delete from t where id > 9;
        select setval('ticket', 700); alter sequence restarted restart with 90""")
    tailrace.sync_once(source, postgres_target)
    next_values_query = (
        "insert into t default values returning *, nextval('ticket'), nextval('restarted')"
    )
    expect_query_rows(postgres_target, next_values_query, "51|51|-51|701|90")


@only_on("mariadb", "mysql8")
@pytest.mark.parametrize("engine", ["own", "postgres"])
def test_auto_increment_advances_to_source_value(tailrace, mysql, postgres_target, engine):
    source, target = mysql.database(), mysql.database() if engine == "own" else postgres_target
    source.sql("create table t (id int auto_increment primary key, n int)")
    tailrace.sync_once(source, target)
    source.sql("insert into t (n) values (1), (2), (3); delete from t where n > 1")
    tailrace.sync_once(source, target)
    target.sql("insert into t (n) values (9)")
    expect_query_rows(target, "select id from t", "1", "4")


def test_slot_is_a_failover_slot(tailrace, source, duckdb_target):
    source.sql(SMALL)
    tailrace.sync_once(source, duckdb_target)
    expect_query_rows(
        source, "select failover from pg_replication_slots where database = current_database()", "t"
    )
