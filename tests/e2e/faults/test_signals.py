"""SIGINT and SIGTERM stop a run at a transaction boundary, and the next run resumes."""

import signal

import duckdb
import pytest

from harness.clients.database import list_sorted_tables
from harness.faults.sync_blockers import block_initial_load

SUMMARY = "select count(*), sum(n) from t"
EITHER_SIGNAL = pytest.mark.parametrize(
    "stop_signal", [signal.SIGINT, signal.SIGTERM], ids=lambda item: item.name
)


@pytest.fixture(autouse=True)
def _create_keyless_table(source):
    source.sql("create table t (n int); alter table t replica identity full")
    source.sql("create index on t (n); insert into t values (0)")


@EITHER_SIGNAL
def test_signal_stops_streaming_and_releases_slot(tailrace, source, target, stop_signal):
    run = tailrace.start_sync(source, target, "--json", "--interval=50ms")
    run.wait_for_output("following")
    source.sql("insert into t values (1)")
    run.wait_for_same(source, target, SUMMARY)
    run.stop(stop_signal)
    assert run.json()["run"]["interrupted"]
    assert run.json()["run"]["changes"] == 1
    assert not list(tailrace.directory.glob("_tailrace*"))
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, SUMMARY)


def test_signal_during_initial_load_leaves_no_partial_table(tailrace, source, target):
    with block_initial_load(tailrace, source, target, "t") as run:
        run.stop(signal.SIGTERM)
    assert "t" not in list_sorted_tables(target)
    source.sql("insert into t values (1)")
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, SUMMARY)


def test_interrupted_once_does_not_report_caught_up(tailrace, source, postgres_target):
    with block_initial_load(tailrace, source, postgres_target, "t", "--once") as run:
        run.send(signal.SIGINT)
        run.wait(status=1)
    run.assert_output_contains("interrupted", "again")
    run.assert_output_excludes("caught up")


def test_signal_in_a_large_transaction_rolls_back_its_parts(tailrace, source, postgres_target):
    target = postgres_target
    target.sql("create table t (n int unique)")
    run = tailrace.start_sync(source, target, "--memory=256KiB")
    run.wait_for_output("following")
    with target.connect() as competitor, competitor.transaction(force_rollback=True):
        # An uncommitted duplicate of a late row blocks the run after it has written many parts.
        competitor.execute("insert into t values (49000)")
        source.sql("insert into t select generate_series(1, 50000)")
        run.wait_until_blocked(target)
        run.stop()
    assert target.sql(SUMMARY) == ["1|0"]
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, SUMMARY)


def test_large_transaction_is_atomic_under_signal(tailrace, source, duckdb_target):
    target = duckdb_target
    run = tailrace.start_sync(source, target, "--memory=64KiB")
    run.wait_for_output("following")
    source.sql("insert into t select generate_series(1, 300000)")

    def is_in_progress():
        try:
            with target.connect(timeout=0) as session:
                return session.execute(SUMMARY).fetchall() != [(1, 0)]
        except duckdb.IOException:  # tailrace holds the file lock.
            return True

    run.wait_until("the transaction to be applied", is_in_progress)
    run.stop(signal.SIGTERM)
    assert target.sql(SUMMARY) in (["1|0"], source.sql(SUMMARY))
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, SUMMARY)
