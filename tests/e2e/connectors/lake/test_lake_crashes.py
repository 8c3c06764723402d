"""A lake has no transactions, but exposes each change once and only in complete files."""

import signal
import threading
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness.clients.lake import Lake
from harness.clients.object_stores import FaultProxy
from harness.faults.failpoints import make_failpoint_arguments
from harness.faults.http_proxy import Response
from support.failpoint_helpers import KEYLESS_TABLES, ROWS, expand_failpoints, write_changes

PUBLISH_FAILPOINTS = [
    "before-publish",
    "after-move",
    "after-move:2",
    "before-manifest",
    "after-publish",
]


@pytest.fixture(autouse=True)
def _create_keyless_tables(source):
    source.sql(KEYLESS_TABLES)


@pytest.fixture
def lake(store, tailrace):
    tailrace.environment = store.environment
    return Lake(store)


@pytest.fixture
def proxied_lake(create_cloud_store, tailrace):
    """Yields a lake and the fault proxy through which tailrace accesses it."""
    with FaultProxy(create_cloud_store, rate=0) as proxy:
        tailrace.environment = proxy.environment
        yield Lake(create_cloud_store), proxy


def kill_at(point, tailrace, source, lake, *options):
    tailrace.sync_once(source, lake, *options, **make_failpoint_arguments(point))
    lake.assert_no_duplicate_changes()


def expect_recovery(tailrace, source, lake):
    write_changes(source)
    tailrace.sync_once(source, lake)
    source.assert_same_rows(lake, ROWS)
    lake.assert_no_duplicate_changes()
    lake.assert_files_match_manifests()
    assert len(source.slots()) == 1


@pytest.mark.parametrize(
    "point", [*expand_failpoints("register", "start", "copy"), "before-publish", "before-manifest"]
)
def test_kill_during_the_first_run_is_recovered(tailrace, source, tmp_path, point):
    lake = Lake(tmp_path / "lake")
    kill_at(point, tailrace, source, lake)
    expect_recovery(tailrace, source, lake)
    assert len(lake.names("raw/snapshots/*.parquet")) == 2


def test_kill_around_a_cycle_is_recovered(tailrace, source, lake):
    tailrace.sync_once(source, lake)
    for point in ["before-cycle", *PUBLISH_FAILPOINTS, "before-acknowledge"]:
        before = source.sql(ROWS)
        write_changes(source)
        kill_at(point, tailrace, source, lake)
        expected = before if point == "before-cycle" else source.sql(ROWS)
        assert sorted(lake.sql(ROWS)) == sorted(expected), point
        tailrace.sync_once(source, lake)
    expect_recovery(tailrace, source, lake)


def test_kill_during_the_recovery_is_recovered(tailrace, source, lake):
    tailrace.sync_once(source, lake)
    write_changes(source)
    for point in ["before-publish", "after-move", "before-manifest"]:
        kill_at(point, tailrace, source, lake)
    expect_recovery(tailrace, source, lake)


def test_killed_copy_is_invisible_and_next_copy_cleans_up(tailrace, source, lake):
    source.sql("""
        create table t as select n, sha512(n::text::bytea) from generate_series(1, 40000) n""")
    copy = "copy", source.url, lake.url, "--table=t", "--file-size=1MB", "--memory=4MiB"
    tailrace.run(*copy, **make_failpoint_arguments("after-stage:2"))
    assert len(lake.names("_tailrace/work/*")) >= 2
    assert lake.names("raw/*") == []
    tailrace.run(*copy)
    assert lake.files("select count(*) from 'raw/snapshots/t/*/*/*.parquet'") == ["40000"]
    lake.assert_files_match_manifests()


def test_second_writer_to_directory_is_locked_out(tailrace, source, tmp_path):
    lake = Lake(tmp_path / "lake")
    tailrace.sync_once(source, lake)
    first = tailrace.start_sync(source, lake)
    write_changes(source)
    first.wait_for_same(source, lake, ROWS)
    tailrace.sync_once(source, lake, status=1).assert_output_contains("another process")
    first.stop()
    expect_recovery(tailrace, source, lake)


def test_fenced_writer_cannot_commit(tailrace, source, proxied_lake):
    lake, proxy = proxied_lake
    tailrace.sync_once(source, lake)
    staged, delayed, superseded = threading.Event(), threading.Event(), threading.Event()

    def delay_commit(request):
        if request.body.count(b"PAR1") >= 2:
            staged.set()
        elif staged.is_set() and b'"receipts"' in request.body and not delayed.is_set():
            delayed.set()
            superseded.wait(60)
        return proxy.forward_request(request)

    write_changes(source)
    proxy.forward = delay_commit
    stale_writer = tailrace.start_sync(source, lake, "--interval=50ms")
    stale_writer.wait_until("its commit", delayed.is_set)
    # The source treats the first writer as disconnected.
    stale_writer.send(signal.SIGSTOP)
    source.sql("""
        select pg_terminate_backend(pid) from pg_stat_activity
        where datname = current_database() and pid <> pg_backend_pid()""")
    write_changes(source)
    tailrace.sync_once(source, lake, env=lake.store.environment)
    names = lake.names("raw/*")

    superseded.set()
    stale_writer.send(signal.SIGCONT)
    stale_writer.wait(status=1)
    stale_writer.assert_output_contains("another process")
    assert lake.names("raw/*") == names
    expect_recovery(tailrace, source, lake)


def test_commit_with_lost_response_is_applied_once(tailrace, source, proxied_lake):
    lake, proxy = proxied_lake
    lost = []

    def drop_first_responses(request):
        reply = proxy.forward_request(request)
        if b'"receipts"' in request.body and reply.status < 300:
            lost.append(request)
            return None
        return reply

    proxy.forward = drop_first_responses
    tailrace.sync_once(source, lake)
    expect_recovery(tailrace, source, lake)
    assert len(lost) >= 4
    assert len(lake.names("raw/*.parquet")) == 4


def test_store_outage_is_retried(tailrace, source, proxied_lake):
    lake, proxy = proxied_lake
    tailrace.sync_once(source, lake)
    proxy.forward = lambda request: (
        Response(503)
        if b"PAR1" in request.body and b"\0" in request.body
        else proxy.forward_request(request)
    )
    write_changes(source)
    run = tailrace.start("sync", source.url, f"{lake.url}?attempts=2", "--interval=50ms")
    run.wait_for_output("503")
    assert lake.names("raw/changes/*") == []
    proxy.forward = proxy.forward_request
    run.wait_for_same(source, lake, ROWS)
    run.stop()
    expect_recovery(tailrace, source, lake)


def test_startup_lists_no_data_and_idle_cycles_write_nothing(tailrace, source, proxied_lake):
    lake, proxy = proxied_lake
    tailrace.sync_once(source, lake)
    expect_recovery(tailrace, source, lake)
    names = lake.names()
    proxy.requests.clear()
    tailrace.sync_once(source, lake, "--interval=10ms")
    assert lake.names() == names
    queries = [dict(parse_qsl(urlsplit(path).query)) for _, path in proxy.requests]
    assert {query["prefix"] for query in queries if "prefix" in query} == {
        "my/lake/_tailrace/work/"
    }
    assert not [path for _, path in proxy.requests if "raw" in path]
