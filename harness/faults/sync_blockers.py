"""Blocks a sync at startup or in its initial load, so that tests avoid race conditions."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg.rows import TupleRow

from harness.cli_runner import Tailrace, TailraceProcess
from harness.clients.database import Database
from harness.clients.postgres import Postgres

_BLOCKED = """
    select count(*) from pg_stat_activity
    where datname = current_database() and wait_event_type = 'Lock' and wait_event = '{}'"""
_SLOT_READY = """
    select count(confirmed_flush_lsn) from pg_replication_slots
    where database = current_database()"""


@contextmanager
def block_slot_creation(
    tailrace: Tailrace, source: Postgres, target: Database, *options: str
) -> Iterator[tuple[TailraceProcess, psycopg.Connection[TupleRow]]]:
    """Starts a first sync whose slot creation waits for a transaction that ends with the block."""
    with source.connect() as session, session.transaction():
        session.execute("select pg_current_xact_id()")
        run = tailrace.start_sync(source, target, *options)
        run.wait_for_rows(source, _BLOCKED.format("transactionid"), ["1"])
        yield run, session


@contextmanager
def block_initial_load(
    tailrace: Tailrace, source: Postgres, target: Database, table: str, *options: str
) -> Iterator[TailraceProcess]:
    """Starts a sync whose initial load of `table` is blocked until the block exits.

    The table needs an index. Locking the index blocks queries of the rows, but not of the catalog.
    """
    index, *_ = source.sql(
        f"select indexrelid::regclass from pg_index where indrelid = '{table}'::regclass"
    )
    # A lock acquired before the slot exists would block slot creation instead, so slot creation is
    # delayed until the process has been paused.
    with block_slot_creation(tailrace, source, target, *options) as (run, _):
        run.send(signal.SIGSTOP)
    run.wait_for_rows(source, _SLOT_READY, ["1"])
    with source.connect() as session, session.transaction():
        session.execute(f"alter index {index} set tablespace pg_default".encode())
        run.send(signal.SIGCONT)
        run.wait_for_rows(source, _BLOCKED.format("relation"), ["1"])
        yield run
