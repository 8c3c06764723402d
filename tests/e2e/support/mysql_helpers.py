"""Helpers for the MySQL and MariaDB tests."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from harness.clients.mysql import run_in_session

ONE_TABLE = "create table t (id int primary key, v varchar(20)); insert into t values (1, 'a')"


def only_on(*flavours):
    """Restricts a test that uses the `mysql` fixture to `flavours`."""
    return pytest.mark.parametrize("mysql", flavours, indirect=True)


def create_synced_pair(tailrace, server, setup=ONE_TABLE):
    """Returns a source and a target on `server`, after the initial load."""
    source, target = server.database(), server.database()
    source.sql(setup)
    tailrace.sync_once(source, target)
    return source, target


def stream_changes(tailrace, source, target, changes, *options):
    """Executes `changes`, and expects them to be streamed from the binlog without repairs."""
    source.sql(changes)
    run = tailrace.sync_once(source, target, *options)
    run.assert_output_excludes(": copied ", "with repairs", "target was missing")
    source.assert_tables_equal(target)
    return run


@contextmanager
def write_continuously(database, *scripts):
    """Runs each script in a loop on its own connection, with `{n}` replaced by a unique number.

    Every script has run once when the block starts. An error in any of them fails the test.
    """
    stop_event = threading.Event()
    numbers = itertools.count(1000)
    started = threading.Barrier(len(scripts) + 1, timeout=30)

    def run_loop(script):
        with closing(database.connect()) as session:
            run_in_session(session, script.format(n=next(numbers)))
            started.wait()
            while not stop_event.is_set():
                run_in_session(session, script.format(n=next(numbers)))

    with ThreadPoolExecutor(len(scripts)) as pool:
        writers = [pool.submit(run_loop, script) for script in scripts]
        try:
            started.wait()
            yield
        finally:
            stop_event.set()
            for writer in writers:
                writer.result()
