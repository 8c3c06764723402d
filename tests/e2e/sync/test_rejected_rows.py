"""How each --on-error value handles a row that the target rejects, in each phase."""

import signal

import pytest

from harness.clients.database import list_sorted_tables
from harness.faults.write_workload import run_write_workload

# One row violates a target constraint; the other is rejected before it is sent.
INVALID_ROWS = {"id=1711": -1, "id=2999": 99999}
VALID_ROWS = "select id, level from gauge where level between 0 and 9"


@pytest.fixture(params=["copy", "cycle", "large-copy", "large-transaction"])
def sync(request, tailrace, source, target):
    """Runs a sync with INVALID_ROWS among 3,000 valid rows, and a second table without errors."""
    source.sql("""
        create table gauge (id int primary key, level int, pad text);
        create table other (id int primary key)""")
    target.sql("""
        create table gauge (id int primary key, level smallint check (level >= 0), pad text);
        create table other (id int primary key)""")
    if "copy" not in request.param:
        tailrace.sync_once(source, target)
    source.sql("""
        begin;
        insert into other values (1);
        insert into gauge select n, case n when 1711 then -1 when 2999 then 99999 else 0 end,
            repeat('.', 200) from generate_series(1, 3000) n;
        update gauge set level = 1 where id % 100 = 0; delete from gauge where id % 100 = 1;
        insert into other values (2);
        commit""")
    memory = "--memory=128KiB" if "large" in request.param else "--memory=64MiB"
    return lambda *options, status: tailrace.sync_once(
        source, target, memory, "--json", *options, status=status
    )


def list_rejects(tailrace, target, *options):
    return tailrace.run("rejects", target.url, "--json", *options).json()["rejects"]


def get_status(tailrace, target):
    [pipeline] = tailrace.run("status", target.url, "--json").json()["pipelines"]
    return pipeline


def test_stop_reports_row_and_rolls_back_its_transaction(request, sync, source, target):
    [error] = sync(status=1).json()["errors"]
    assert error["table"] == "public.gauge"
    assert error["key"] in INVALID_ROWS
    assert "level" in f"{error['column']} {error['message']}"
    assert error["fix"]
    assert target.sql("select id from gauge") == []
    # An initial load commits each table separately.
    if "copy" not in request.node.callspec.params["sync"]:
        assert target.sql("select id from other") == []
    assert "_tailrace_rejects" not in list_sorted_tables(target)


def test_skip_row_stores_rejects_and_applies_other_rows(sync, tailrace, source, target):
    run = sync("--on-error=skip-row", status=3)
    run.assert_output_contains(*INVALID_ROWS)
    assert run.json()["run"]["rejected"] == get_status(tailrace, target)["rejects"] == 2
    source.assert_same_rows(target, VALID_ROWS)
    source.assert_same_rows(target, "select id from other")
    rejects = list_rejects(tailrace, target)
    assert {item["key"]: int(item["new_row"]["level"]) for item in rejects} == INVALID_ROWS

    sync("--on-error=skip-row", status=0)
    source.sql("update gauge set level = 9 where level not between 0 and 9")
    sync("--on-error=skip-row", status=0)
    assert list_rejects(tailrace, target) == []
    source.assert_same_rows(target, "select * from gauge")


def test_skip_table_suspends_table_and_reloads_it_on_next_start(sync, tailrace, source, target):
    assert sync("--on-error=skip-table", status=3).json()["run"]["set_aside"] == ["public.gauge"]
    assert target.sql("select id from gauge") == []
    source.assert_same_rows(target, "select id from other")
    gauge, other = get_status(tailrace, target)["tables"]
    assert (gauge["state"], other["state"], other["reason"]) == ("set-aside", "following", None)
    assert any(key in gauge["reason"] for key in INVALID_ROWS)

    source.sql("insert into other values (3)")
    sync("--on-error=skip-table", status=3)
    source.sql("update gauge set level = 9 where level not between 0 and 9")
    sync(status=0)
    source.assert_same_rows(target, "select * from gauge")
    source.assert_same_rows(target, "select id from other")
    assert {item["state"] for item in get_status(tailrace, target)["tables"]} == {"following"}


def create_narrow_target(source, target, name="gauge"):
    source.sql(f"create table {name} (id int primary key, level int, note text)")
    target.sql(f"create table {name} (id int primary key, level smallint, note text)")


def test_running_sync_continues_without_suspended_table(tailrace, source, target):
    create_narrow_target(source, target)
    source.sql("create table other (id int primary key)")
    run = tailrace.start_sync(source, target, "--on-error=skip-table", "--interval=20ms")
    run.wait_for_output("following")
    for level in (99999, 1):
        source.sql(
            f"insert into gauge values ({level}, {level}); insert into other values ({level})"
        )
        run.wait_for_same(source, target, "select id from other")
    run.send(signal.SIGINT)
    run.wait(3)
    assert target.sql("select id from gauge") == []
    tailrace.run("status", target.url).assert_output_contains(
        "set-aside", "gauge is suspended", "id=99999"
    )


def test_rejects_shows_each_change_with_its_reason(tailrace, source, target):
    create_narrow_target(source, target)
    source.sql("alter table gauge replica identity full; insert into gauge values (1, 1, null)")
    tailrace.sync_once(source, target)
    assert tailrace.run("rejects", target.url).stdout == "no rejects\n"
    source.sql(r"""
        update gauge set level = 70000;
        insert into gauge values (2, 80000, E'it''s "ß"\n\x1b[31m\\')""")
    tailrace.sync_once(source, target, "--on-error=skip-row", status=3)

    update, insert = list_rejects(tailrace, target)
    assert update.pop("rejected_at").endswith("Z")
    assert "70000" in update.pop("message")
    assert update.pop("id") < insert["id"]
    assert update == {
        "pipeline": "default",
        "table": "public.gauge",
        "key": "id=1",
        "operation": "update",
        "column": "level",
        "old_row": {"id": "1", "level": "1", "note": None},
        "new_row": {"id": "1", "level": "70000", "note": None},
    }
    assert (insert["operation"], insert["old_row"]) == ("insert", None)
    assert insert["new_row"]["note"] == 'it\'s "ß"\n\x1b[31m\\'
    _, *lines = tailrace.run("rejects", target.url).stdout.splitlines()
    assert [line.split()[:4] for line in lines] == [
        ["public.gauge", "id=1", "update", "level"],
        ["public.gauge", "id=2", "insert", "level"],
    ]


def test_retry_requires_stopped_pipeline_and_reports_remaining_rejects(tailrace, source, target):
    source.sql("""
        create table gauge (id int primary key, level bigint);
        insert into gauge values (1, 70000), (2, 7000000000)""")
    target.sql("create table gauge (id int primary key, level smallint)")
    run = tailrace.start_sync(source, target, "--on-error=skip-row")
    run.wait_for_output("following")
    assert len(list_rejects(tailrace, target)) == 2
    tailrace.run("rejects", target.url, "--retry", status=1).assert_output_contains("fix:", "stop")
    run.assert_running()
    run.kill()

    target.sql("alter table gauge alter level type int")
    outcome = tailrace.run("rejects", target.url, "--retry", "--json", status=3).json()
    assert (outcome["applied"], [item["key"] for item in outcome["rejects"]]) == (1, ["id=2"])
    assert get_status(tailrace, target)["rejects"] == 1
    assert target.sql("select * from gauge") == ["1|70000"]


def test_each_pipeline_has_its_own_rejects_until_it_is_dropped(tailrace, source, target):
    for name in ("east", "west"):
        create_narrow_target(source, target, name)
        source.sql(f"insert into {name} values (1, 99999)")
        options = f"--name={name}", f"--table={name}", "--on-error=skip-row"
        tailrace.sync_once(source, target, *options, status=3)
        target.sql(f"alter table {name} alter level type int")

    def list_reject_pipelines(*options):
        return [item["pipeline"] for item in list_rejects(tailrace, target, *options)]

    assert (list_reject_pipelines(), list_reject_pipelines("--name=west")) == (
        ["east", "west"],
        ["west"],
    )
    tailrace.run("rejects", target.url, "--name=wset", status=1).assert_output_contains(
        "wset", "west"
    )
    tailrace.run("rejects", target.url, "--name=east", "--retry")
    assert target.sql("select count(*) from east union all select count(*) from west") == ["1", "0"]
    tailrace.run("drop", source.url, target.url, "--name=east")
    assert list_reject_pipelines() == ["west"]
    tailrace.run("drop", source.url, target.url, "--name=west", "--force")
    assert list_sorted_tables(target) == ["east", "west"]


def test_lost_connection_is_not_a_row_error(tailrace, source, postgres_target):
    target = postgres_target
    source.sql("create table t (id int primary key)")
    target.sql("""
        create sequence calls;
        create function hang_up_once() returns boolean language sql as $$
            select case nextval('public.calls') when 2 then pg_terminate_backend(pg_backend_pid())
                   else true end $$;
        create table t (id int primary key check (hang_up_once()))""")
    tailrace.sync_once(source, target)
    source.sql("insert into t select generate_series(1, 5)")
    run = tailrace.sync_once(source, target, "--on-error=skip-row")
    run.assert_output_contains("retrying")
    run.assert_output_excludes("falling back")
    source.assert_tables_equal(target)


def test_text_outside_target_encoding_is_stored_exactly(tailrace, servers, installation, source):
    target = servers.source(installation, "encoding LATIN1 locale 'C' template template0")
    source.sql("create table t (name text primary key); insert into t values ('café'), ('水é')")
    tailrace.sync_once(source, target, "--on-error=skip-row", status=3)
    source.sql("insert into t values ('🌊')")
    tailrace.sync_once(source, target, "--on-error=skip-row", status=3)
    assert [item["new_row"]["name"] for item in list_rejects(tailrace, target)] == ["水é", "🌊"]
    source.sql("update t set name = 'eau' where name = '水é'; delete from t where name = '🌊'")
    tailrace.sync_once(source, target).assert_output_excludes("target was missing")
    source.assert_tables_equal(target)
    assert list_rejects(tailrace, target) == []


def test_load_finishes_while_rejected_row_keeps_changing(tailrace, source, target):
    source.sql("""
        create table gauge (id int primary key, level int, turn int, pad text);
        insert into gauge select n, 0, 0, repeat('.', 200) from generate_series(1, 5000) n;
        insert into gauge values (0, 99999, 0, '')""")
    target.sql("create table gauge (id int primary key, level smallint, turn int, pad text)")
    with run_write_workload(source, "update gauge set turn = turn + 1 where id = 0"):
        tailrace.sync_once(source, target, "--on-error=skip-row", "--memory=256KiB", status=3)
    source.assert_same_rows(target, VALID_ROWS)
    assert [item["key"] for item in list_rejects(tailrace, target)] == ["id=0"]
