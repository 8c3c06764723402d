"""A source with concurrent writes is loaded consistently without blocking its writers."""

import pytest

from harness.faults.sync_blockers import block_initial_load, block_slot_creation
from harness.faults.write_workload import run_write_workload


@pytest.mark.every_postgres
def test_initial_load_is_consistent_with_later_changes(tailrace, source, target):
    source.sql("""
        create table account (id int primary key, balance int);
        create table ledger (amount int); alter table ledger replica identity full;
        insert into account select generate_series(1, 50000), 0""")
    payment = """
        update account set balance = balance + 1 where id = (select (random() * 49999)::int + 1);
        insert into ledger values (1)"""
    totals_query = "select (select sum(balance) from account), (select count(*) from ledger)"
    with run_write_workload(source, payment):
        run = tailrace.start_sync(source, target, "--interval=20ms")
        run.wait_for_output("following")
        seen = set()
        run.wait_until(
            "several cycles", lambda: seen.update(target.sql(totals_query)) or len(seen) > 3
        )
    assert all(len(set(row.split("|"))) == 1 for row in seen), seen
    run.wait_for_same(source, target, totals_query)
    source.assert_same_rows(target, "select * from account")


def test_table_rewritten_just_before_load_is_not_read_as_empty(tailrace, source, postgres_target):
    source.sql("""
        create table a (id int primary key); create table b (id int primary key);
        insert into b values (1), (2)""")
    with block_initial_load(tailrace, source, postgres_target, "a", "--once") as run:
        source.sql("alter table b alter id type int using id + 10")
    run.wait()
    source.assert_tables_equal(postgres_target)


def test_slot_creation_reports_blocking_transaction(tailrace, source, postgres_target):
    source.sql("create table t (id int primary key)")
    with block_slot_creation(tailrace, source, postgres_target, "--once") as (run, session):
        session.execute("insert into t values (1)")
        run.wait_for_output("waiting")
        run.assert_output_contains("slot", f"process {session.info.backend_pid}")
    run.wait()
    assert postgres_target.sql("table t") == ["1"]


def test_fix_source_does_not_block_application_writes(tailrace, source, postgres_target):
    source.sql("create table journal (n int)")
    with source.connect() as report, report.transaction():
        report.execute("table journal")
        # A write queued behind the ALTER TABLE would wait for the report and time out.
        write = "set lock_timeout = '5s'; insert into journal values (1); update journal set n = 2"
        with run_write_workload(source, write):
            run = tailrace.start_sync(source, postgres_target, "--fix-source")
            run.wait_until("two retries", lambda: run.output.count("retrying") >= 2)
        run.assert_output_contains("lock", "journal")
    run.wait_for_same(source, postgres_target, "table journal")


def test_idle_pipeline_advances_its_slot(tailrace, servers, installation, source, target):
    source.sql("create table t (id int primary key)")
    run = tailrace.start_sync(source, target)
    run.wait_for_output("following")
    other_source = servers.source(installation)
    [end] = other_source.sql("create table noise as select 1; select pg_current_wal_lsn()")
    slot_advanced_query = f"select confirmed_flush_lsn >= '{end}' from pg_replication_slots"
    run.wait_for_rows(source, slot_advanced_query, ["t"])
    run.kill()
    tailrace.sync_once(source, target)


@pytest.mark.every_postgres
def test_once_includes_commits_that_are_not_flushed_yet(tailrace, start_server, postgres_target):
    source = start_server("synchronous_commit=off", "wal_writer_delay=10s").database()
    source.sql("create table t (id int primary key)")
    for n in range(3):
        source.sql(f"insert into t values ({n})")
        tailrace.sync_once(source, postgres_target)
        source.assert_tables_equal(postgres_target)


def test_once_neither_waits_for_an_open_transaction_nor_loses_it(tailrace, source, target):
    source.sql("create table t (id int primary key)")
    tailrace.sync_once(source, target)
    with source.connect() as session, session.transaction():
        session.execute("insert into t values (1)")
        source.sql("begin; insert into t values (2); prepare transaction 'later'")
        source.sql("insert into t values (3)")
        tailrace.sync_once(source, target)
        assert target.sql("select id from t") == ["3"]
    source.sql("commit prepared 'later'")
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, "select id from t")
