"""Chaos test: kills tailrace and its databases at random under load, then compares the tables.

Transfers between accounts keep the total constant in every source state. Each transfer also adds a
row to a table without a key, which exposes any change that is applied twice.
"""

import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from harness.assertions import CheckFailedError, assert_rows_equal
from harness.cli_runner import Tailrace, TailraceProcess
from harness.clients.database import Database
from harness.clients.lake import Lake
from harness.clients.object_stores import CLOUDS, StorePool, inject_store_faults
from harness.clients.odbc import (
    DRIVERS,
    EMULATED_VENDORS,
    ODBC_ENGINES,
    VendorEmulator,
    make_odbc_database,
)
from harness.clients.postgres import Postgres
from harness.clients.warehouses import WAREHOUSES, Warehouse, WarehousePool
from harness.processes import truncate_output
from harness.servers.mysql_server import FLAVOURS, MysqlServer
from harness.servers.postgres_installation import Installation
from harness.servers.postgres_server import PostgresServer
from harness.servers.server_pool import make_file_database

SOURCES = ("postgres", *FLAVOURS)
TARGETS = (*SOURCES, "duckdb", "sqlite", "lake", *CLOUDS, *WAREHOUSES, *ODBC_ENGINES)
_ACCOUNTS = 100_000
_DOCS = 50
_TABLES = """
    create table accounts (id int primary key, balance bigint);
    create table ledger (account int, fee int);
    create table docs (id int primary key, hits int, body text);"""
_FOR_POSTGRES = """
    alter table ledger replica identity full;
    alter table docs alter body set storage external;"""
_NUMBERS = """(
    with d (n) as (select 0 union select 1 union select 2 union select 3 union select 4
        union select 5 union select 6 union select 7 union select 8 union select 9)
    select 1 + a.n + 10 * b.n + 100 * c.n + 1000 * e.n + 10000 * f.n as n
    from d a, d b, d c, d e, d f) numbers"""
_ROWS = f"""
    insert into accounts select n, 0 from {_NUMBERS} where n <= {_ACCOUNTS};
    insert into docs select n, 0, repeat(concat('doc ', n), 600) from {_NUMBERS}
    where n <= {_DOCS};"""
_BACKLOG = f"insert into ledger select n % 10, 0 from {_NUMBERS} where n <= 50000"
_TOTAL = "select (select sum(balance) from accounts) + (select coalesce(sum(fee), 0) from ledger)"
_COMPARISON_QUERIES = (
    "select id, balance from accounts",
    "select account, fee from ledger",
    "select id, hits, body from docs",
)


class Fault(StrEnum):
    KILL = "kill"
    KILL_IN_A_BACKLOG = "kill in a backlog"
    SECOND_PROCESS = "second process"
    SOURCE_CRASH = "source crash"
    TARGET_CRASH = "target crash"


def run_chaos_test(
    target_engine: str,
    seed: int,
    seconds: float,
    installation: Installation | None = None,
    options: Sequence[str] = (),
    strategy: str = "auto",
    source_engine: str = "postgres",
    kills: int = 0,
) -> str:
    """Checks that every change is applied exactly once, and returns a summary of the faults."""
    with ExitStack() as stack:

        def new_server(engine: str) -> PostgresServer | MysqlServer:
            if engine in FLAVOURS:
                return stack.enter_context(MysqlServer(engine, "--sync-binlog=1", in_memory=True))
            return stack.enter_context(PostgresServer("fsync=off", installation=installation))

        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-chaos-")))
        servers = {Fault.SOURCE_CRASH: new_server(source_engine)}
        source = servers[Fault.SOURCE_CRASH].database()
        tailrace = Tailrace(directory)
        target: Database
        if target_engine in CLOUDS:
            store = stack.enter_context(StorePool()).store(target_engine, directory)
            tailrace.environment = stack.enter_context(inject_store_faults(store, seed, rate=0.03))
            target = Lake(store)
            options = ["--interval=200ms", *options]
        elif target_engine in WAREHOUSES:
            target = stack.enter_context(WarehousePool()).warehouse(target_engine)
            tailrace.environment = target.environment
            options = ["--interval=1s", *options]
        elif target_engine in EMULATED_VENDORS:
            backing_database = stack.enter_context(PostgresServer("fsync=off"))
            servers[Fault.TARGET_CRASH] = backing_database
            target = stack.enter_context(VendorEmulator(target_engine, backing_database)).database()
        elif target_engine in DRIVERS:
            servers[Fault.TARGET_CRASH] = new_server(DRIVERS[target_engine][0])
            target = make_odbc_database(target_engine, servers[Fault.TARGET_CRASH].database())
        elif target_engine in SOURCES:
            servers[Fault.TARGET_CRASH] = new_server(target_engine)
            target = servers[Fault.TARGET_CRASH].database()
        else:
            target = make_file_database(target_engine, directory, "target")
        stack.enter_context(tailrace)
        options = [*_get_strategy_options(strategy), *options]
        return _ChaosTest(tailrace, source, target, servers, options, seed).run(seconds, kills)


def _get_strategy_options(strategy: str) -> list[str]:
    if strategy == "auto":
        return []
    # The table `ledger` has no key to merge on.
    exceptions = ["--strategy=ledger=auto"] if strategy == "merge" else []
    return ["--fix-source", f"--strategy={strategy}", *exceptions]


@dataclass
class _ChaosTest:
    tailrace: Tailrace
    source: Database
    target: Database
    server_to_crash: dict[Fault, PostgresServer | MysqlServer]
    options: Sequence[str]
    seed: int
    fault_counts: Counter[str] = field(default_factory=Counter)

    def run(self, seconds: float, kills: int) -> str:
        rng = random.Random(self.seed)
        faults = [Fault.KILL] * 4 + [Fault.KILL_IN_A_BACKLOG, Fault.SECOND_PROCESS]
        faults += self.server_to_crash
        settings = _FOR_POSTGRES if isinstance(self.source, Postgres) else ""
        self.source.sql(_TABLES + settings + _ROWS)
        with _run_writers(self.source, self.seed):
            # The target's total is meaningless until the initial load completes.
            for _ in range(4):
                self._inject(Fault.KILL, rng)
            self._catch_up()
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline or self.fault_counts.total() < kills:
                fault = rng.choice(faults)
                self._inject(fault, rng)
                if isinstance(self.target, Lake):
                    self.target.assert_no_duplicate_changes()
                if self._kind != "databricks_steps" and self.target.sql(_TOTAL) != ["0"]:
                    raise CheckFailedError(
                        f"after a {fault}, the target shows a state the source never had"
                    )
        self._catch_up()
        for query in _COMPARISON_QUERIES:
            assert_rows_equal(query, self.target.sql(query), self.source.sql(query))
        if isinstance(self.target, Lake):
            self.target.assert_files_match_manifests()
        transfers = int(self.source.sql("select count(*) from ledger where fee = 1")[0])
        if not transfers:
            raise CheckFailedError("the writers committed nothing")
        return f"{transfers} transfers arrived exactly once through {dict(self.fault_counts)}"

    @property
    def _kind(self) -> str:
        return self.target.kind if isinstance(self.target, Warehouse) else ""

    def _start(self, once: bool) -> TailraceProcess:
        return self.tailrace.start_sync(self.source, self.target, *self.options, *["--once"] * once)

    def _catch_up(self) -> None:
        self._start(once=True).wait(timeout=600 if self._kind else 120)

    def _inject(self, fault: Fault, rng: random.Random) -> None:
        once = fault is Fault.KILL_IN_A_BACKLOG
        if once:  # A large backlog may be read by a different code path than the stream.
            self.source.sql(_BACKLOG)
        once = once or self._kind == "bigquery"  # BigQuery needs --once for a short interval.
        runs = [self._start(once)]
        time.sleep(rng.uniform(0.05, 3.0 if self._kind else 1.0))  # Emulators are slow.
        if fault is Fault.SECOND_PROCESS:
            runs.append(self._start(once))
        elif server := self.server_to_crash.get(fault):
            server.crash()
            server.start()
        if fault not in (Fault.KILL, Fault.KILL_IN_A_BACKLOG):
            time.sleep(rng.uniform(0.3, 1.0))
        if not any(run.status is None or (once and run.status == 0) for run in runs):
            outputs = "\n".join(f"exit {run.status}: {truncate_output(run.output)}" for run in runs)
            raise CheckFailedError(f"tailrace exited unexpectedly after a {fault}\n{outputs}")
        for run in runs:
            run.kill()
        self.fault_counts[fault.value] += 1


@contextmanager
def _run_writers(source: Database, seed: int) -> Iterator[None]:
    stop = threading.Event()

    def write(rng: random.Random) -> None:
        while not stop.wait(0.05):
            with suppress(CheckFailedError):  # The source is down, or the writers conflicted.
                source.sql("\n".join(_make_transfer_sql(rng) for _ in range(100)))

    with ThreadPoolExecutor() as threads:
        try:
            writers = [threads.submit(write, random.Random(n)) for n in (seed, seed + 1)]
            yield
        finally:
            stop.set()
    for writer in writers:
        writer.result()


def _make_transfer_sql(rng: random.Random) -> str:
    payer, payee = sorted(rng.sample(range(1, rng.choice([50, _ACCOUNTS])), 2))
    doc = rng.randint(1, _DOCS)
    return f"""begin;
        update accounts set balance = balance - 8 where id = {payer};
        update accounts set balance = balance + 7 where id = {payee};
        insert into ledger values ({payer % 10}, 1);
        update docs set id = -id, hits = hits + 1 where id in ({doc}, -{doc});
        {rng.choices(["commit", "rollback"], [9, 1])[0]};"""
