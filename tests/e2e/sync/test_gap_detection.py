"""Any possible gap in the change stream is an error with recovery instructions."""

import shutil

import pytest

from support.gap_helpers import ROWS, TABLE, expect_gap_error_then_reload


def test_target_restored_from_a_backup_is_rejected(tailrace, source, duckdb_target, tmp_path):
    source.sql(TABLE)
    tailrace.sync_once(source, duckdb_target)
    backup = shutil.copy(duckdb_target.url, tmp_path / "backup")
    source.sql("insert into t values (2)")
    tailrace.sync_once(source, duckdb_target)
    shutil.copy(backup, duckdb_target.url)
    expect_gap_error_then_reload(tailrace, source, duckdb_target, "restored")


def test_target_restored_under_a_running_sync_stops_it(tailrace, source, duckdb_target, tmp_path):
    source.sql(TABLE)
    tailrace.sync_once(source, duckdb_target)
    backup = shutil.copy(duckdb_target.url, tmp_path / "backup")
    run = tailrace.start_sync(source, duckdb_target, "--interval=50ms")
    source.sql("insert into t values (2)")
    run.wait_for_same(source, duckdb_target, ROWS)
    with duckdb_target.connect() as session:
        session.execute("checkpoint")
        shutil.move(backup, duckdb_target.url)
    source.sql("insert into t values (3)")
    run.wait(status=1)
    assert duckdb_target.sql(ROWS) == ["1"]


@pytest.mark.every_postgres
def test_externally_advanced_slot_is_rejected(tailrace, source, postgres_target):
    source.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    source.sql("""
        insert into t values (2);
        select pg_replication_slot_advance(slot_name, pg_current_wal_lsn())
        from pg_replication_slots""")
    expect_gap_error_then_reload(tailrace, source, postgres_target, "something else")


@pytest.mark.parametrize("rows", [1, 30000], ids=["stream", "backlog"])
def test_slot_that_moves_after_its_check_is_rejected(tailrace, source, postgres_target, rows):
    source.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    source.sql(f"""
        insert into t select generate_series(2, {rows + 1});
        create table other (id int primary key)""")
    with postgres_target.connect() as blocker:
        blocker.execute("begin; lock _tailrace_tables in share mode")
        run = tailrace.start_sync(source, postgres_target, "--once")
        run.wait_until_blocked(postgres_target)
        source.sql("""
            select pg_replication_slot_advance(slot_name, pg_current_wal_lsn())
            from pg_replication_slots""")
    run.wait(status=1)
    run.assert_output_contains("something else", "--recopy")


@pytest.mark.every_postgres
def test_dropped_publication_stops_the_sync(tailrace, source, postgres_target):
    source.sql(TABLE)
    run = tailrace.start_sync(source, postgres_target)
    run.wait_for_output("following")
    source.sql(f"drop publication {source.publications()[0]}; insert into t values (2)")
    run.wait(status=1)
    run.assert_output_contains("publication", "--recopy '*'")
    expect_gap_error_then_reload(tailrace, source, postgres_target, "publication")


@pytest.mark.every_postgres
def test_slot_that_outgrew_max_slot_wal_keep_size_is_rejected(
    tailrace, start_server, postgres_target
):
    source = start_server("max_slot_wal_keep_size=1MB").database()
    source.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    source.sql("insert into t values (2); select pg_switch_wal();" * 3 + "checkpoint")
    [slot] = tailrace.run("slots", source.url, "--json").json()["slots"]
    assert slot["state"] == "lost"
    expect_gap_error_then_reload(tailrace, source, postgres_target, "max_slot_wal_keep_size")


def test_another_source_is_rejected(tailrace, servers, installation, source, target):
    other = servers.source(installation)
    for database in (source, other):
        database.sql(TABLE)
    tailrace.sync_once(source, target)
    for command in (["sync", "--once"], ["drop"]):
        run = tailrace.run(*command, other.url, target.url, status=1)
        run.assert_output_contains("different source", source.url, other.url)
    assert other.slots() == other.publications() == []
    source.sql("insert into t values (2)")
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, ROWS)


def test_pipeline_can_be_reinitialized_from_another_source(
    tailrace, start_server, source, postgres_target
):
    other = start_server().database()
    for database in (source, other):
        database.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    expect_gap_error_then_reload(tailrace, other, postgres_target, "different source")


def test_state_in_a_newer_format_is_rejected(tailrace, source, target):
    source.sql(TABLE)
    tailrace.sync_once(source, target)
    source.sql("insert into t values (2)")
    target.sql("update _tailrace_pipelines set format_version = 999")
    for command in (["sync", source.url, "--once", "--recopy=*"], ["drop", source.url], ["status"]):
        tailrace.run(*command, target.url, status=1).assert_output_contains(
            "format", "999", "default"
        )
    assert target.sql(ROWS) == ["1"]
    assert len(source.slots()) == 1


def test_server_restored_from_a_backup_is_rejected(tailrace, source, start_server):
    server = start_server()
    target = server.database()
    source.sql(TABLE)
    tailrace.sync_once(source, target)
    backup = server.database(f"template {target.name}")
    source.sql("insert into t values (2)")
    tailrace.sync_once(source, target)
    expect_gap_error_then_reload(tailrace, source, backup, "restored")


def test_restored_target_catches_up_from_retained_binlog(
    tailrace, servers, duckdb_target, tmp_path
):
    source = servers.mysql("mariadb").database()
    source.sql("create table t (n int); insert into t values (1)")
    tailrace.sync_once(source, duckdb_target)
    backup = shutil.copy(duckdb_target.url, tmp_path / "backup")
    source.sql("insert into t values (2)")
    tailrace.sync_once(source, duckdb_target)
    shutil.copy(backup, duckdb_target.url)
    tailrace.sync_once(source, duckdb_target)
    source.assert_same_rows(duckdb_target, ROWS)
