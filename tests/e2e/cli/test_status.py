"""The output of `status`, `--json` and the progress display."""

import os
import pty
import re
import select

from harness.assertions import wait_until
from harness.faults.sync_blockers import block_initial_load

TABLES = """
    create table apples (id int primary key); insert into apples values (1), (2), (3);
    create table pears (id int primary key); insert into pears values (1)"""


def get_status(tailrace, target):
    [pipeline] = tailrace.run("status", target.url, "--json").json()["pipelines"]
    return pipeline


def get_table_states(pipeline):
    return {item["source"]: (item["state"], item["rows_copied"]) for item in pipeline["tables"]}


def test_status_reports_each_pipeline_phase(tailrace, source, target):
    source.sql(TABLES)
    with block_initial_load(tailrace, source, target, "pears", "--interval=50ms") as run:
        copying = get_status(tailrace, target)
        assert copying["running"]
        assert copying["lag_seconds"] is None
        assert get_table_states(copying) == {
            "public.apples": ("following", 3),
            "public.pears": ("copying", 0),
        }
        assert re.search(r"pears .* copying", tailrace.run("status", target.url).stdout)

    run.wait_for_output("following 2 tables")
    source.sql("insert into pears values (2), (3)")
    run.wait_for_same(source, target, "select id from pears")
    streaming = get_status(tailrace, target)
    assert (streaming["name"], streaming["source"]) == ("default", source.url)
    assert (streaming["running"], streaming["changes"]) == (True, 2)
    assert streaming["lag_seconds"] >= 0
    assert streaming["position"] != copying["position"]
    tailrace.run("status", target.url).assert_output_contains(
        "(running)", "position", "lag", "apples"
    )

    run.kill()
    wait_until("status to notice", lambda: not get_status(tailrace, target)["running"])
    tailrace.run("status", target.url).assert_output_contains("not running")


def test_status_reports_missing_pipeline(tailrace, source, target):
    source.sql(TABLES)
    tailrace.run("status", "absent.duckdb", status=1).assert_output_contains("absent.duckdb")
    assert list(tailrace.directory.iterdir()) == []
    target.sql("select 1")
    assert tailrace.run("status", target.url, "--json").json() == {"pipelines": []}
    tailrace.sync_once(source, target, "--name", "fruit")
    tailrace.run("status", target.url, "--name", "friut", status=1).assert_output_contains(
        "friut", "fruit"
    )


def test_default_target_is_duckdb_file_in_working_directory(tailrace, source):
    source.sql(TABLES)
    tailrace.run("sync", source.url, "--once")
    assert [path.name for path in tailrace.directory.iterdir()] == ["tailrace.duckdb"]
    tailrace.run("status").assert_output_contains("apples")
    tailrace.run("drop", source.url)
    assert source.slots() == []


def test_logs_are_plain_text_and_separate_from_results(tailrace, source, target):
    source.sql(TABLES + ';create table "esc\x1b[31m\nape" (id int primary key)')
    run = tailrace.sync_once(source, target, "--json")
    assert run.json()["run"]["rows_copied"] == 4
    assert "apples: copied 3 rows" in run.stderr
    for line in run.stderr.splitlines():
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ [^\x00-\x1f]+", line)
    assert "\x1b" not in tailrace.run("status", target.url).output


def test_terminal_shows_each_table_and_then_the_lag(tailrace, source, postgres_target):
    source.sql(TABLES)
    screen, terminal = pty.openpty()
    tailrace.callback(os.close, screen)
    tailrace.callback(os.close, terminal)
    output = bytearray()

    def output_matches(pattern):
        while select.select([screen], [], [], 0)[0]:
            output.extend(os.read(screen, 65536))
        return re.search(pattern, output)

    arguments = ["sync", source.url, postgres_target.url]
    run = tailrace.start(*arguments, env={"TERM": "xterm"}, terminal=terminal)
    run.wait_until(
        "a table's line", lambda: output_matches(rb"apples +3 +[\d,.]+\w?/s +0 +following")
    )
    source.sql("insert into pears values (2), (3)")
    run.wait_until("the lag", lambda: output_matches(rb"lag [^;]+; 2 changes applied"))
    run.stop()
    assert output_matches(rb"\x1b\[\d+A"), "the lines are redrawn in place"
    assert output.rfind(b"\x1b[?7h") > output.rfind(b"\x1b[?7l"), "line wrapping is back on"
    assert "\x1b" not in run.stdout


def test_status_and_the_log_show_the_lag_of_a_blocked_pipeline(tailrace, source, postgres_target):
    source.sql(TABLES)
    run = tailrace.start_sync(source, postgres_target)
    run.wait_for_output("following 2 tables")
    with postgres_target.connect() as session, session.transaction():
        session.execute("lock table pears")
        source.sql("insert into pears values (2)")
        run.wait_until_blocked(postgres_target)
        # Without the lagging flag, the stored checkpoint gives a lag near 0 for 35 s.
        run.wait_until(
            "status to show the lag",
            lambda: get_status(tailrace, postgres_target)["lag_seconds"] > 2,
            timeout=20,
        )
        run.wait_until("the log to show the lag", lambda: re.search(r"lag [1-9]", run.stderr))
    run.wait_for_same(source, postgres_target, "select id from pears")
    run.wait_until(
        "the lag to fall", lambda: get_status(tailrace, postgres_target)["lag_seconds"] < 2
    )
