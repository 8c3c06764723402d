"""No pipeline echoes a change back to the table where it originated."""

import pytest

TABLE = "create table t (id int primary key, v int); insert into t values (1, 0);"
ROWS = "select * from t order by id"
REVERSE = ("--name", "back")


def start_pair(tailrace, primary, secondary, *options):
    tailrace.sync_once(primary, secondary, *options)
    tailrace.sync_once(secondary, primary, *REVERSE, "--mode", "none")


@pytest.mark.every_postgres
def test_bidirectional_sync_works_without_superuser(tailrace, source, postgres_target):
    primary, secondary = (
        source.create_restricted_role("east"),
        postgres_target.create_restricted_role("west"),
    )
    source.sql("alter role east replication")
    postgres_target.sql("alter role west replication")
    # Without a key, each echo would add a row.
    primary.sql("create table t (id int, v int); alter table t replica identity full")
    forward = tailrace.start_sync(primary, secondary)
    forward.wait_for_output("following")
    secondary.sql("alter table t replica identity full")
    reverse = tailrace.start_sync(secondary, primary, *REVERSE, "--mode", "none")
    reverse.wait_for_output("following")
    expected_rows = []
    for row_id, database in enumerate([primary, secondary, primary, secondary]):
        database.sql(f"insert into t values ({row_id}, 0)")
        expected_rows.append(f"{row_id}|0")
        forward.wait_for_rows(secondary, ROWS, expected_rows)
        reverse.wait_for_rows(primary, ROWS, expected_rows)
    forward.stop()
    reverse.stop()
    assert primary.sql(ROWS) == secondary.sql(ROWS) == expected_rows


def test_retry_is_not_echoed(tailrace, source, postgres_target):
    source.sql(TABLE)
    start_pair(tailrace, source, postgres_target)
    postgres_target.sql("alter table t add constraint small check (v < 5)")
    source.sql("update t set v = 5")
    tailrace.sync_once(source, postgres_target, "--on-error", "skip-row", status=3)
    postgres_target.sql("alter table t drop constraint small")
    tailrace.run("rejects", postgres_target.url, "--retry")
    assert postgres_target.sql(ROWS) == ["1|5"]
    source.sql("update t set v = 6")
    tailrace.sync_once(postgres_target, source, *REVERSE)
    assert source.sql(ROWS) == ["1|6"]

    tailrace.sync_once(source, postgres_target)
    postgres_target.sql("insert into t values (2, 0); delete from t where id = 2")
    postgres_target.sql("""
        begin; select pg_logical_emit_message(true, '_tailrace_origin', 'other');
        update t set v = 7; commit""")
    tailrace.sync_once(postgres_target, source, *REVERSE)
    assert source.sql(ROWS) == ["1|7"]


def test_repair_waits_for_reverse_pipeline_and_is_not_echoed(tailrace, source, postgres_target):
    source.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    postgres_target.sql("update t set v = 9")
    tailrace.sync_once(postgres_target, source, *REVERSE, "--mode", "none")
    postgres_target.sql("insert into t values (2, 0)")
    repair = ("verify", source.url, postgres_target.url, "--repair")
    tailrace.run(*repair, status=3).assert_output_contains("pipeline 'back'", "has yet to apply")
    assert postgres_target.sql(ROWS) == ["1|9", "2|0"]

    reverse = tailrace.start_sync(postgres_target, source, *REVERSE)
    reverse.wait_for_rows(source, ROWS, ["1|0", "2|0"])
    postgres_target.sql("insert into t values (3, 0)")
    reverse.wait_for_rows(source, ROWS, ["1|0", "2|0", "3|0"])
    tailrace.run(*repair, status=3).assert_output_contains("pipeline 'back'", "stop it first")
    reverse.stop()

    tailrace.run(*repair)
    assert postgres_target.sql(ROWS) == ["1|0", "2|0", "3|0"]
    source.sql("update t set v = 1 where id = 1")
    tailrace.sync_once(postgres_target, source, *REVERSE)
    assert source.sql(ROWS) == ["1|1", "2|0", "3|0"]


@pytest.mark.every_postgres
def test_chain_delivers_and_cycle_is_rejected(tailrace, servers, installation, postgres_target):
    first, third = servers.source(installation), servers.source(installation)
    first.sql(TABLE)
    for statement in ["insert into t values (2, 0)", "update t set v = 1"]:
        first.sql(statement)
        tailrace.sync_once(first, postgres_target)
        tailrace.sync_once(postgres_target, third)
        first.assert_tables_equal(third)
    tailrace.sync_once(third, first, "--mode", "none", status=1).assert_output_contains("cycle")
    assert third.slots() == []


def test_clone_of_the_origin_receives_its_changes(tailrace, start_server, postgres_target):
    server = start_server()
    origin = server.database()
    origin.sql(TABLE)
    clone = start_server(standby_of=server).get_database(origin.name)
    clone.sql("select pg_promote()")
    tailrace.sync_once(origin, postgres_target)
    tailrace.sync_once(postgres_target, clone, "--mode", "none")
    origin.sql("update t set v = 1")
    tailrace.sync_once(origin, postgres_target)
    tailrace.run("drop", origin.url, postgres_target.url)
    tailrace.sync_once(postgres_target, clone)
    assert clone.sql(ROWS) == ["1|1"]


def test_unreadable_state_is_rejected_only_for_a_possible_echo(
    tailrace, start_server, postgres_target, servers, installation
):
    server = start_server()
    origin = server.database()
    origin.sql(TABLE)
    clone = start_server(standby_of=server).get_database(origin.name)
    clone.sql("select pg_promote()")
    unrelated = servers.source(installation)
    tailrace.sync_once(origin, postgres_target)
    reader = postgres_target.create_restricted_role("relay")
    postgres_target.sql("alter role relay replication; alter table t owner to relay")
    tailrace.sync_once(reader, clone, "--mode", "none")
    tailrace.sync_once(reader, unrelated)
    origin.sql("update t set v = 1")
    tailrace.sync_once(origin, postgres_target)
    tailrace.sync_once(reader, unrelated)
    assert unrelated.sql(ROWS) == ["1|1"]
    tailrace.sync_once(reader, clone, status=1).assert_output_contains("clone", "GRANT SELECT")
    postgres_target.sql("grant select on _tailrace_pipelines, _tailrace_tables to relay")
    tailrace.sync_once(reader, clone)
    assert clone.sql(ROWS) == ["1|1"]


def test_unmarked_writer_is_rejected(tailrace, source, postgres_target):
    source.sql(TABLE)
    postgres_target.sql("""
        select format('revoke execute on function %s from public', oid::regprocedure)
        from pg_proc where proname = 'pg_logical_emit_message' \\gexec""")
    tailrace.sync_once(source, postgres_target.create_restricted_role("loader"))
    run = tailrace.sync_once(postgres_target, source, *REVERSE, "--mode", "none", status=1)
    run.assert_output_contains("opposite direction")
    assert postgres_target.slots() == []


@pytest.mark.every_postgres
def test_pipelines_with_different_roles_do_not_echo(tailrace, source, postgres_target):
    source.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    reader = postgres_target.create_restricted_role("reader")
    postgres_target.sql("alter role reader replication; alter table t owner to reader")
    has_messages = int(source.sql("show server_version_num")[0]) >= 140000
    run = tailrace.sync_once(
        reader, source, *REVERSE, "--mode", "none", status=0 if has_messages else 1
    )
    if not has_messages:
        run.assert_output_contains("same role")
        return
    source.sql("update t set v = 1")
    tailrace.sync_once(source, postgres_target)
    source.sql("update t set v = 2")
    tailrace.sync_once(reader, source, *REVERSE, status=1).assert_output_contains("GRANT SELECT")
    postgres_target.sql("grant select on _tailrace_pipelines, _tailrace_tables to reader")
    tailrace.sync_once(reader, source, *REVERSE)
    assert source.sql(ROWS) == ["1|2"]
