"""A WAL backlog over 1 MiB is read by a query, and streaming continues from its end."""

import pytest

from harness.faults.write_workload import run_write_workload

SUMMARY = "select count(*), sum(n), sum(length(pad)) from t"


def build_backlog(tailrace, source, target, rows=20_000, width=50):
    source.sql("create table t (n int, pad text); alter table t replica identity full")
    tailrace.sync_once(source, target)
    source.sql(f"""
        insert into t select n, repeat('x', {width}) from generate_series(1, {rows}) n;
        delete from t where n % 1000 = 0;
        insert into t values (-1, 'last')""")


@pytest.mark.every_postgres
def test_once_applies_a_backlog_and_acknowledges_it(tailrace, source, target):
    build_backlog(tailrace, source, target)
    [end] = source.sql("select pg_current_wal_lsn()")
    tailrace.sync_once(source, target, "--memory=1MiB")
    source.assert_same_rows(target, SUMMARY)
    assert source.sql(f"select confirmed_flush_lsn >= '{end}' from pg_replication_slots") == ["t"]
    assert tailrace.sync_once(source, target, "--json").json()["run"]["changes"] == 0


@pytest.mark.every_postgres
def test_stream_continues_exactly_where_the_backlog_ends(tailrace, source, postgres_target):
    build_backlog(tailrace, source, postgres_target)
    with run_write_workload(source, "insert into t values (1, 'live')"):
        run = tailrace.start_sync(source, postgres_target)
        run.wait_for_rows(source, "select state from pg_stat_replication", ["streaming"])
    run.wait_for_same(source, postgres_target, SUMMARY)
    run.stop()
    source.assert_same_rows(postgres_target, SUMMARY)


def test_backlog_beyond_temp_file_limit_is_streamed(tailrace, source, postgres_target):
    # Compressed in the WAL, but about 100 MB when decoded, which the query must spill.
    build_backlog(tailrace, source, postgres_target, rows=5_000, width=20_000)
    source.set_default("temp_file_limit = '64kB'")
    tailrace.sync_once(source, postgres_target)
    source.assert_same_rows(postgres_target, SUMMARY)


def test_backlog_is_streamed_for_a_user_who_may_not_query_it(tailrace, source, postgres_target):
    build_backlog(tailrace, source, postgres_target)
    source.sql("""
        create role reader login replication; grant select on t to reader;
        revoke execute on function pg_logical_slot_peek_binary_changes from public""")
    tailrace.run("sync", source.get_url_for_login("reader"), postgres_target.url, "--once")
    source.assert_same_rows(postgres_target, SUMMARY)


def test_table_with_stale_statistics_keeps_up(tailrace, source, postgres_target):
    def execute_for_each_table(database, statements):
        database.sql(";".join(statements.format(name) for name in "abcd"))

    execute_for_each_table(
        source, "create table {0} (id int primary key, v int); insert into {0} values (1)"
    )
    tailrace.sync_once(source, postgres_target)
    execute_for_each_table(postgres_target, "alter table {} set (autovacuum_enabled = off)")
    # At this size the planner would choose a nested loop join, which takes minutes.
    for change in ("insert into {} select generate_series(2, 30000)", "update {} set id = -id"):
        execute_for_each_table(source, change)
        tailrace.sync_once(source, postgres_target, timeout=30)
    source.assert_tables_equal(postgres_target)
