"""A kill before or after any commit or acknowledgement neither loses nor duplicates changes."""

import pytest

from harness.clients.database import list_sorted_tables
from harness.faults.failpoints import KILLED, make_failpoint_arguments
from support.failpoint_helpers import KEYLESS_TABLES, ROWS, expand_failpoints, write_changes


@pytest.fixture(autouse=True)
def _create_keyless_tables(source):
    source.sql(KEYLESS_TABLES)


def expect_recovery(tailrace, source, target):
    write_changes(source)
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, ROWS)
    assert len(source.slots()) == len(source.publications()) == 1
    tables = [name for name in list_sorted_tables(target) if name != "_tailrace_queues"]
    assert tables == ["_tailrace_pipelines", "_tailrace_tables", "a", "b"]
    assert not list(tailrace.directory.glob("_tailrace*"))


@pytest.mark.parametrize("point", expand_failpoints("register", "start", "copy", "copy:2"))
def test_kill_during_the_first_run_is_recovered(tailrace, source, target, point):
    tailrace.sync_once(source, target, **make_failpoint_arguments(point))
    copied = {"after-copy": ["a"], "before-copy:2": ["a"], "after-copy:2": ["a", "b"]}
    assert [name for name in list_sorted_tables(target) if name in "ab"] == copied.get(point, [])
    assert bool(source.slots()) == ("register" not in point)
    expect_recovery(tailrace, source, target)


@pytest.mark.parametrize("point", expand_failpoints("cycle", "acknowledge"))
def test_kill_around_a_cycle_is_recovered(tailrace, source, target, point):
    tailrace.sync_once(source, target)
    before = source.sql(ROWS)
    write_changes(source)
    tailrace.sync_once(source, target, **make_failpoint_arguments(point))
    expected = before if point == "before-cycle" else source.sql(ROWS)
    assert sorted(target.sql(ROWS)) == sorted(expected)
    expect_recovery(tailrace, source, target)


@pytest.mark.parametrize("point", expand_failpoints("cycle:2", "acknowledge:2"))
def test_kill_while_streaming_is_recovered(tailrace, source, target, point):
    tailrace.sync_once(source, target)
    run = tailrace.start_sync(source, target, "--interval=10ms", env={"TAILRACE_FAILPOINT": point})
    run.wait_until("the kill", lambda: write_changes(source) or run.status is not None)
    assert run.status == KILLED
    expect_recovery(tailrace, source, target)


@pytest.mark.parametrize("point", expand_failpoints("register", "copy"))
def test_killed_reload_is_atomic(tailrace, source, target, point):
    tailrace.sync_once(source, target)
    write_changes(source)
    tailrace.sync_once(source, target, "--recopy", "a", **make_failpoint_arguments(point))
    expect_recovery(tailrace, source, target)


@pytest.mark.parametrize("point", expand_failpoints("forget"))
def test_killed_drop_is_completed_by_next_drop(tailrace, source, target, point):
    tailrace.sync_once(source, target)
    tailrace.run("drop", source.url, target.url, **make_failpoint_arguments(point))
    tailrace.run("drop", source.url, target.url, status=0 if point == "before-forget" else 1)
    assert source.slots() == source.publications() == []
    assert list_sorted_tables(target) == ["a", "b"]
    source.assert_same_rows(target, ROWS)


@pytest.mark.parametrize("point", expand_failpoints("retry"))
def test_kill_around_a_retry_applies_each_reject_once(tailrace, source, target, point):
    tailrace.sync_once(source, target)
    target.sql("alter table a alter n type smallint")
    before = source.sql(ROWS)
    source.sql("insert into a values (70000), (70000), (80000)")
    tailrace.sync_once(source, target, "--on-error=skip-row", status=3)
    target.sql("alter table a alter n type int")

    retry = "rejects", target.url, "--retry", "--json"
    tailrace.run(*retry, **make_failpoint_arguments(point))
    committed = point == "after-retry"
    assert sorted(target.sql(ROWS)) == sorted(source.sql(ROWS) if committed else before)
    assert tailrace.run(*retry).json() == {"rejects": [], "applied": 0 if committed else 3}
    write_changes(source)
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, ROWS)


@pytest.mark.parametrize("point", expand_failpoints("cycle"))
def test_rejects_are_stored_in_the_transaction_of_their_cycle(tailrace, source, target, point):
    tailrace.sync_once(source, target)
    target.sql("alter table a alter n type smallint")
    source.sql("insert into a values (70000), (5)")
    tailrace.sync_once(source, target, "--on-error=skip-row", **make_failpoint_arguments(point))
    tailrace.sync_once(
        source, target, "--on-error=skip-row", status=3 if point == "before-cycle" else 0
    )
    [reject] = tailrace.run("rejects", target.url, "--json").json()["rejects"]
    assert reject["new_row"] == {"n": "70000"}
    source.assert_same_rows(target, "select n from a where n <> 70000")
