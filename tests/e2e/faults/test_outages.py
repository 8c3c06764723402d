"""A running sync survives restarts of either server and does not delay their shutdown."""

import re

from harness.faults.write_workload import run_write_workload
from support.gap_helpers import ROWS, TABLE


def test_sync_reconnects_after_source_stop_or_crash(tailrace, start_server, target):
    server = start_server()
    source = server.database()
    source.sql(TABLE)
    run = tailrace.start_sync(source, target, "--interval=50ms")
    run.wait_for_output("following")
    for end in (server.stop, server.crash):
        source.sql("insert into t values (2)")
        retries = run.output.count("retrying")
        end()
        run.wait_until("a retry", lambda seen=retries: run.output.count("retrying") > seen)
        server.start()
        source.sql("insert into t values (3)")
        run.wait_for_same(source, target, ROWS)
    run.stop()
    assert len(source.slots()) == 1


def test_each_retry_logs_retained_wal_while_target_is_down(tailrace, source, start_server):
    # Commits that this target has acknowledged but not flushed would be lost in its crash.
    server = start_server("synchronous_commit=off", "wal_writer_delay=10s")
    target = server.database()
    source.sql(TABLE)
    run = tailrace.start_sync(source, target)
    run.wait_for_output("following")
    source.sql("insert into t values (2)")
    run.wait_for_same(source, target, ROWS)
    server.crash()
    source.sql("insert into t values (3)")
    run.wait_until("three retries", lambda: run.output.count("retrying") >= 3)
    for line in run.stderr.splitlines():
        if "retrying" in line:
            assert re.search(r"target.*the source retains [\d.,]+ ?\w*B of change log", line)
    server.start()
    run.wait_for_same(source, target, ROWS)
    server.stop()
    run.stop()


def test_source_shuts_down_while_target_is_blocked(tailrace, start_server, postgres_target):
    server, target = start_server(), postgres_target
    source = server.database()
    source.sql(TABLE)
    run = tailrace.start_sync(source, target)
    run.wait_for_output("following")
    with target.connect() as session, session.transaction():
        session.execute("lock table t")
        source.sql("insert into t values (2)")
        run.wait_until_blocked(target)
        source.sql("insert into t values (3)")
        server.stop()
        assert "database system is shut down" in server.log()
        assert "replication timeout" not in server.log()
    server.start()
    run.wait_for_same(source, target, ROWS)


def test_terminated_sessions_duplicate_no_changes(tailrace, source, postgres_target):
    source.sql(TABLE)
    end_sessions = """
        select pg_terminate_backend(pid) from pg_stat_activity
        where application_name = 'tailrace' and datname = current_database()"""
    run = tailrace.start_sync(source, postgres_target, "--interval=10ms")
    with run_write_workload(source, "insert into t values (2)"):
        for starts, database in enumerate([source, postgres_target] * 2, start=1):
            run.wait_until("it to follow", lambda n=starts: run.output.count("following") >= n)
            assert database.sql(end_sessions)
    run.wait_for_same(source, postgres_target, ROWS)
    run.stop()
