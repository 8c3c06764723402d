"""The guarantees of --isolation, --lock and --jobs under concurrent source writes."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.clients.database import list_sorted_tables
from harness.faults.write_workload import run_write_workload
from support.copy_helpers import (
    block_copy_at_gate,
    execute_on_both,
    expect_query_rows,
    format_results,
    make_gate_option,
    run_copy,
    start_copy,
)

LEVELS = ("read-uncommitted", "read-committed", "repeatable-read", "serializable")
THREE_TABLES = """
    create table a (id int primary key, v text); insert into a values (1, 'before');
    create table b (id int primary key, v text); insert into b values (1, 'before');
    insert into b values (2, 'before');
    create table c (id int primary key, v text); insert into c values (1, 'before');
    create view level as select current_setting('transaction_isolation') as name"""
IN_ORDER = "--table a --table b --table c --order listed"
LARGE = """
    create table big (id int primary key, n int, pad text) with (fillfactor = 50);
    insert into big select g, 0, repeat('x', 200) from generate_series(1, 30000) g; analyze big"""
IN_RANGES = "--jobs 3 --memory 8MiB"
READERS = """
    select count(*) from pg_stat_activity
    where application_name = 'tailrace' and datname = current_database()"""


def can_alter(source, table):
    with source.connect() as session, session.transaction(force_rollback=True):
        try:
            session.execute(f"lock table {table} in access exclusive mode nowait")
        except psycopg.errors.LockNotAvailable:
            return False
    return True


@pytest.mark.parametrize("lock", ["all", "table"])
@pytest.mark.parametrize("level", LEVELS)
def test_isolation_and_lock_options_determine_visible_writes_and_locks(
    tailrace, source, postgres_target, level, lock
):
    source.sql(THREE_TABLES)
    other = "serializable" if level in LEVELS[:3] else "read committed"
    source.set_default(f"default_transaction_isolation = '{other}'")
    options = f"{IN_ORDER} --table level --isolation {level} --lock {lock}" + make_gate_option(
        "b", "id = 1"
    )
    with source.connect() as writer, writer.transaction(force_rollback=True):
        with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
            source.sql("; ".join(f"update {table} set v = 'during'" for table in "abc"))
            assert [can_alter(source, table) for table in "abc"] == [
                lock == "table",
                False,
                lock == "table",
            ]
            # A serializable reader would wait for a serializable writer.
            writer.execute("set transaction isolation level read committed")
            writer.execute("insert into c values (2, 'never committed')")
        run.wait()
    one_snapshot = lock == "all" and level in LEVELS[2:]
    expect_query_rows(postgres_target, "select v from a union all select v from b", *["before"] * 3)
    expect_query_rows(postgres_target, "select v from c", "before" if one_snapshot else "during")
    expect_query_rows(postgres_target, "table level", level.replace("-", " "))


def test_serializable_waits_for_safe_snapshot(tailrace, source, postgres_target):
    source.sql("""
        create table open_batch (n int); insert into open_batch values (1);
        create table receipt (batch int)""")
    with source.connect() as application_session, application_session.transaction():
        application_session.execute("set transaction isolation level serializable")
        application_session.execute("insert into receipt select n from open_batch")
        source.sql("begin isolation level serializable; update open_batch set n = 2; commit")
        # This transaction sees the first batch closed, although a receipt is still to be added.
        run_copy(tailrace, source, postgres_target, "--schema early")
        run = start_copy(tailrace, source, postgres_target, "--isolation serializable")
        waiting = "select count(*) from pg_stat_activity where wait_event = 'SafeSnapshot'"
        run.wait_for_rows(source, waiting, ["1"])
    run.wait()
    expect_query_rows(postgres_target, "table early.open_batch union all table early.receipt", "2")
    expect_query_rows(postgres_target, "table open_batch union all table receipt", "2", "1")


@pytest.mark.parametrize(
    "change",
    [
        "truncate c; insert into c values (5, 'during')",
        "alter table c alter id type int using id + 4; update c set v = 'during'",
    ],
    ids=["truncate", "rewrite"],
)
def test_rewrite_that_commits_as_the_copy_starts_does_not_empty_the_table(
    tailrace, source, postgres_target, change
):
    source.sql(THREE_TABLES)
    with source.connect() as session, session.transaction():
        session.execute(change)
        run = start_copy(tailrace, source, postgres_target)
        run.wait_until_blocked(source)
    run.wait()
    expect_query_rows(postgres_target, "table c", "5|during")


def test_table_altered_before_its_load_is_not_misread(tailrace, source, postgres_target):
    source.sql(THREE_TABLES)
    options = f"{IN_ORDER} --lock table" + make_gate_option("b")
    with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
        # Both types take four bytes.
        source.sql("alter table c alter id type real")
    run.wait(1)
    assert format_results(run)[2] in ("c rolled-back", "c not-started")
    assert list_sorted_tables(postgres_target) == ["a", "b"]


def test_ranges_share_one_snapshot_and_arrive_in_order(tailrace, source, postgres_target):
    source.sql(f"{LARGE}; create table a (n int); insert into a values (1)")
    options = f"{IN_RANGES} --table a --table big" + make_gate_option("a")
    with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
        source.sql("""
            update big set n = 1 where id % 7 = 0; delete from big where id % 11 = 0;
            insert into big select -g, 1, '' from generate_series(1, 1000) g""")
    run.wait()
    assert format_results(run)[1] == "big committed read=30000 inserted=30000"
    in_place = "select id = row_number() over (order by ctid), n from big"
    expect_query_rows(postgres_target, f"select distinct * from ({in_place}) rows", "t|0")


def test_ranges_preserve_invariant_under_concurrent_writes(tailrace, source, postgres_target):
    source.sql(LARGE)
    transfer = """
        update big set n = n + 1 where id = (select 1 + (random() * 999)::int);
        update big set n = n - 1 where id = (select 29000 + (random() * 999)::int)"""
    totals = "select count(*), count(distinct id), sum(n) from big"
    with run_write_workload(source, transfer):
        for level in LEVELS[1:3]:
            options = f"{IN_RANGES} --mode replace --lock table --isolation {level}"
            run_copy(tailrace, source, postgres_target, options)
            expect_query_rows(postgres_target, totals, "30000|30000|0")


def test_alter_that_queues_behind_the_copy_does_not_block_its_workers(
    tailrace, source, postgres_target
):
    source.sql(f"{LARGE}; create table a (n int); insert into a values (1)")
    options = f"{IN_RANGES} --table a --table big" + make_gate_option("a")
    with ThreadPoolExecutor(1) as pool:
        with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
            alter = pool.submit(source.sql, "alter table big drop pad")
            run.wait_until_blocked(source, sessions=2)
        run.wait(timeout=30)
        alter.result()
    expect_query_rows(postgres_target, "select count(*), min(length(pad)) from big", "30000|200")


def test_commit_row_count_applies_across_ranges(tailrace, source, postgres_target):
    source.sql(LARGE)
    postgres_target.sql("create table big (id int check (id <> 25500), n int, pad text)")
    options = f"{IN_RANGES} --commit 1000" + make_gate_option("big", "id = 1")
    with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
        run.wait_until("the workers", lambda: int(source.sql(READERS)[0]) >= 3)
    run.wait(1)
    [table] = run.json()["tables"]
    assert (table["outcome"], table["inserted"]) == ("partly-committed", 25000)
    expect_query_rows(
        postgres_target,
        "select count(distinct id), count(*), max(id) from big",
        "25000|25000|25000",
    )


@pytest.mark.every_postgres
def test_partitions_and_inheritance_are_read_once(tailrace, source, postgres_target):
    source.sql("""
        create table part (id int primary key, pad text) partition by range (id);
        create table low partition of part for values from (0) to (20000) with (fillfactor = 50);
        create table high partition of part default;
        insert into part select g, repeat('x', 200) from generate_series(1, 25000) g;
        create table elder (n int); create table inheritor (m int) inherits (elder);
        insert into elder values (1); insert into inheritor values (2, 2); analyze""")
    assert format_results(run_copy(tailrace, source, postgres_target, IN_RANGES)) == [
        "elder committed read=1 inserted=1",
        "inheritor committed read=1 inserted=1",
        "part committed read=25000 inserted=25000",
    ]
    source.assert_tables_equal(postgres_target)


def test_readers_of_the_target_see_the_old_rows_until_the_commit(tailrace, source, postgres_target):
    execute_on_both(source, postgres_target, THREE_TABLES)
    source.sql("update a set v = 'new'; update b set v = 'new'")
    options = f"{IN_ORDER} --mode replace --commit all" + make_gate_option("c")
    rows = "set lock_timeout = '5s'; select v from a union select v from b"
    with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
        expect_query_rows(postgres_target, rows, "before")
    run.wait()
    expect_query_rows(postgres_target, rows, "new")


def test_target_table_populated_before_its_load_is_merged(tailrace, source, postgres_target):
    source.sql(THREE_TABLES)
    postgres_target.sql("create table c (id int, v text)")
    with block_copy_at_gate(
        tailrace, source, postgres_target, "--mode merge" + make_gate_option("a")
    ) as run:
        postgres_target.sql("insert into c values (1, 'late')")
    run.wait()
    assert format_results(run)[2] == "c committed read=1 updated=1"
    expect_query_rows(postgres_target, "table c", "1|before")


def test_alter_does_not_block_initial_load_workers(tailrace, source, postgres_target):
    source.sql(LARGE + "; insert into big select id + 30000, n, pad from big")
    postgres_target.sql("create table big (id int primary key, n int, pad text)")
    with postgres_target.connect() as session, ThreadPoolExecutor(1) as pool:
        with session.transaction():
            session.execute("lock table big in share mode")
            run = tailrace.start(
                "sync", source.url, postgres_target.url, "--once", *IN_RANGES.split()
            )
            run.wait_until_blocked(postgres_target)
            alter = pool.submit(source.sql, "alter table big alter n set default 1")
            run.wait_until_blocked(source)
        run.wait(timeout=30)
        alter.result()
    source.assert_tables_equal(postgres_target)


def test_condition_that_raw_text_would_corrupt_is_rejected(
    tailrace, servers, installation, postgres_target
):
    source = servers.source(installation, "encoding LATIN1 locale 'C' template template0")
    source.sql("create table t (v text); insert into t values ('é')")
    run = run_copy(
        tailrace, source, postgres_target, "--raw-text yes --where \"t=v = 'é'\"", status=1
    )
    assert "must be ASCII" in run.output
