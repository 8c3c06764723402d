"""After failover, sync resumes without a gap or fails with recovery instructions."""

import pytest

from harness.assertions import wait_until
from harness.clients.database import HOST
from support.gap_helpers import (
    ROWS,
    TABLE,
    expect_gap_error_then_reload,
    reload_ahead_of_checkpoint,
)


@pytest.fixture
def primary(start_server):
    return start_server()


def start_standby(start_server, primary, *settings):
    primary.get_database("postgres").sql(
        "select pg_create_physical_replication_slot('standby', true)"
    )
    return start_server(
        "primary_slot_name=standby", "hot_standby_feedback=on", *settings, standby_of=primary
    )


def wait_for_replay(primary, standby):
    [end] = primary.get_database("postgres").sql("select pg_current_wal_lsn()")
    replayed = f"select pg_last_wal_replay_lsn() >= '{end}'"
    wait_until("the standby", lambda: standby.get_database("postgres").sql(replayed) == ["t"])


def persist_standby_slot(tailrace, primary, standby, source, target):
    """Advances the slot past the standby's start position, so that the standby persists it."""

    def is_persisted():
        source.sql("insert into t values (0); select pg_log_standby_snapshot()")
        tailrace.sync_once(source, target)
        wait_for_replay(primary, standby)
        return (
            standby.get_database("postgres").sql("""
            select pg_sync_replication_slots();
            select count(*) from pg_replication_slots where synced and not temporary""")[-1]
            == "1"
        )

    wait_until("the slot to be kept", is_persisted)


def fail_over(primary, standby, source):
    primary.crash()
    standby.get_database("postgres").sql("select pg_promote()")
    return standby.get_database(source.name)


def test_running_sync_resumes_from_standby_with_synced_slot(
    tailrace, start_server, primary, postgres_target
):
    source = primary.database()
    source.sql(TABLE)
    standby = start_standby(start_server, primary)
    persist_standby_slot(tailrace, primary, standby, source, postgres_target)
    both = source.url.replace(f":{primary.port}/", f":{primary.port},{HOST}:{standby.port}/")
    run = tailrace.start("sync", f"{both}?target_session_attrs=read-write", postgres_target.url)
    # The standby's slot is behind the target and will redeliver these changes.
    source.sql("insert into t values (2), (2)")
    run.wait_for_same(source, postgres_target, ROWS)
    source.sql("insert into t values (3)")
    wait_for_replay(primary, standby)
    source = fail_over(primary, standby, source)
    source.sql("insert into t values (4)")
    run.wait_for_same(source, postgres_target, ROWS)
    run.stop()
    run.assert_output_contains("stopped: 0 rows copied")


def test_standby_without_the_slot_is_rejected(tailrace, start_server, primary, postgres_target):
    source = primary.database()
    source.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    standby = start_standby(start_server, primary)
    source = fail_over(primary, standby, source)
    expect_gap_error_then_reload(tailrace, source, postgres_target, "no longer exists")


@pytest.mark.parametrize("ahead", ["the checkpoint", "one table's copy"])
def test_standby_behind_target_is_rejected(tailrace, start_server, primary, postgres_target, ahead):
    source = primary.database()
    source.sql(TABLE)
    standby = start_standby(start_server, primary)
    persist_standby_slot(tailrace, primary, standby, source, postgres_target)
    standby.stop()
    source.sql("insert into t values (2)")
    if ahead == "the checkpoint":
        tailrace.sync_once(source, postgres_target)
    else:
        reload_ahead_of_checkpoint(tailrace, source, postgres_target, "t")
    primary.crash()
    standby.start()
    source = fail_over(primary, standby, source)
    # The promoted standby's WAL soon passes the target's position.
    source.sql("insert into t select generate_series(10, 999)")
    expect_gap_error_then_reload(tailrace, source, postgres_target, "failover")


def test_former_primary_is_rejected(tailrace, start_server, primary, postgres_target):
    source = primary.database()
    source.sql(TABLE)
    standby = start_standby(start_server, primary)
    persist_standby_slot(tailrace, primary, standby, source, postgres_target)
    new_primary = fail_over(primary, standby, source)
    new_primary.sql("insert into t values (2)")
    tailrace.sync_once(new_primary, postgres_target, "--recopy", "t")
    tailrace.sync_once(new_primary, postgres_target)
    primary.start()
    source.sql("insert into t select generate_series(10, 9999)")
    expect_gap_error_then_reload(tailrace, source, postgres_target, "timeline 2")
