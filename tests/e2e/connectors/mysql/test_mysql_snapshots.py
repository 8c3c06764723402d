"""A snapshot of MySQL has an exact binlog position, and does not block the application."""

from contextlib import closing

import pytest

from harness.clients.mysql import run_in_session
from support.copy_helpers import expect_query_rows
from support.mysql_helpers import only_on, stream_changes, write_continuously

TABLES = """
    create table counter (id int primary key, n int); insert into counter values (1, 0), (2, 0);
    create table item (id int primary key); create table bag (n int); create table bag2 (n int)"""
WORKLOADS = {
    "keyed": [
        "begin; insert into item values ({n}); insert into bag values (1); commit",
        "update counter set n = {n} where id = 1",
        "begin; insert into bag values (2); update counter set n = n + 1 where id = 2; commit",
    ],
    "keyless": ["insert into bag values (1)", "insert into bag2 values (1)"],
}


@only_on("mysql8")
def test_open_transaction_does_not_delay_the_load(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(f"""{TABLES}; create user reader; grant select on {source.name}.* to reader;
        grant replication slave, replication client on *.* to reader""")
    with closing(source.connect()) as session:
        run_in_session(session, "begin; insert into bag values (1); insert into item values (1)")
        tailrace.run("sync", source.get_url_for_login("reader"), target.url, "--once")
        expect_query_rows(target, "select count(*) from bag", "0")
        run_in_session(session, "commit")
    stream_changes(tailrace, source, target, "insert into bag values (1)")


@pytest.mark.parametrize("gtid_mode", ["ON", "OFF"])
def test_commits_in_progress_arrive_exactly_once(tailrace, start_mysql, gtid_mode):
    server = start_mysql("mysql8", f"--gtid-mode={gtid_mode}")
    for scripts in WORKLOADS.values():
        source, target = server.database(), server.database()
        source.sql(TABLES)
        # Each transaction is then in the binlog for 5 ms before it is visible to a snapshot.
        server.sql("set global binlog_group_commit_sync_delay = 5000")
        with write_continuously(source, *scripts):
            tailrace.sync_once(source, target).assert_output_excludes(
                "with repairs", "target was missing"
            )
        server.sql("set global binlog_group_commit_sync_delay = 0")
        stream_changes(tailrace, source, target, "do 0")


@only_on("mariadb")
def test_large_table_without_transactions_needs_blocking_reads(tailrace, mysql, duckdb_target):
    source = mysql.database()
    source.sql("create table t (n int) engine myisam; insert into t select * from seq_1_to_100001")
    for command in (["copy"], ["sync", "--once"], ["sync", "--dry-run"]):
        run = tailrace.run(*command, source.url, duckdb_target.url, status=1)
        run.assert_output_contains("--allow blocking-reads", "ENGINE = InnoDB")
    tailrace.run("copy", source.url, duckdb_target.url, "--allow", "blocking-reads")

    # A table that is already loaded is only streamed, whatever its size.
    tailrace.sync_once(source, duckdb_target, "--mode", "none")
    source.sql("insert into t values (0)")
    tailrace.sync_once(source, duckdb_target)
    expect_query_rows(duckdb_target, "select count(*) from t", "100002")


@only_on("mariadb", "mysql8")
def test_live_verify_aligns_tables_without_transactions(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql("""create table a (id int primary key); create table b (n int) engine myisam;
        create table c (n int) engine myisam;
        insert into b values (-1); insert into c values (-1)""")
    tailrace.sync_once(source, target)
    target.sql("delete from b")
    sync = tailrace.start_sync(source, target, "--interval=50ms")
    sync.wait_for_output("following")
    verify = ["verify", source.url, target.url, "--json"]
    scripts = [f"insert into {table} values ({{n}}); do sleep(0.03)" for table in "abc"]
    with write_continuously(source, *scripts):
        tables = tailrace.run(*verify, status=3).json()["tables"]
        assert [(table["missing"], table["extra"]) for table in tables] == [(0, 0), (1, 0), (0, 0)]
        tailrace.run(*verify, "--repair")
    sync.stop()
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, "select * from b")
