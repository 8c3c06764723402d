"""Helpers that run `tailrace copy`, parse its results, and block it."""

import shlex
from contextlib import contextmanager

import pytest

from harness.assertions import assert_rows_equal
from harness.cli_runner import BLOCKED_SESSIONS

COUNTS = ("read", "inserted", "updated", "deleted", "discarded", "rejected")
SMALL_BATCHES = "--memory 64KiB"
END_SESSIONS = """
    select pg_terminate_backend(pid) from pg_stat_activity
    where application_name = 'tailrace' and datname = current_database()"""

# For tests that take the `target` fixture.
every_target = pytest.mark.parametrize("target", ["postgres", "duckdb", "sqlite"], indirect=True)


def start_copy(tailrace, source, target, options="", env=None):
    return tailrace.start("copy", source.url, target.url, "--json", *shlex.split(options), env=env)


def run_copy(tailrace, source, target, options="", status=0, env=None):
    run = start_copy(tailrace, source, target, options, env)
    run.wait(status)
    return run


def format_results(run, counts=COUNTS):
    """Returns a line per table, such as `t committed read=2 inserted=2`, omitting zero counts."""
    return [
        " ".join(
            [
                table["source"].removeprefix("public."),
                table["outcome"],
                *(f"{count}={table[count]}" for count in counts if table[count]),
            ]
        )
        for table in run.json()["tables"]
    ]


def format_write_results(run):
    """Returns the results without `read`, which depends on batch boundaries after a failure."""
    return format_results(run, COUNTS[1:])


def expect_query_rows(database, query, *rows):
    assert_rows_equal(query, database.sql(query), rows)


def execute_on_both(source, target, script):
    source.sql(script)
    target.sql(script)


def make_gate_option(table, condition="true"):
    """Returns a --where option that blocks reading `table` at a row matching `condition`."""
    wait = "pg_advisory_xact_lock_shared(1) is not null"
    return f' --where "{table}=case when {condition} then {wait} else true end"'


@contextmanager
def block_copy_at_gate(tailrace, source, target, options):
    """Starts a copy that blocks at its `make_gate_option` condition until the context exits."""
    with source.connect() as session:
        session.execute("select pg_advisory_lock(1)")
        run = start_copy(tailrace, source, target, options)
        run.wait_until("the gate", lambda: source.sql(BLOCKED_SESSIONS) != ["0"])
        yield run
