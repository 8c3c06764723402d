"""Chaos test: kills, pauses and restarts the workers of a Kafka pipeline, then compares tables.

One tailrace process writes the changes of a PostgreSQL workload to topics, and three apply them.
The table without a key exposes any change that is applied twice.
"""

import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from harness.assertions import CheckFailedError, assert_rows_equal
from harness.cli_runner import Tailrace, TailraceProcess
from harness.clients.database import Database
from harness.clients.kafka import Kafka
from harness.clients.postgres import Postgres
from harness.faults.write_workload import run_write_workload

_SESSION_SECONDS = 2
FAST_REBALANCE_SETTINGS = {
    "session.timeout.ms": 1000 * _SESSION_SECONDS,
    "heartbeat.interval.ms": 300,
}
SHARED_TARGETS = ("postgres", "mariadb", "mysql8", "mysql9")

_WORKERS = 3
_TABLES = """
    create table accounts (id int primary key, balance bigint);
    create table ledger (account int, fee int);
    create table docs (id int primary key, hits int, body text);
    create table visits (id int generated always as identity primary key, account int);
    alter table ledger replica identity full;
    alter table docs replica identity full, alter body set storage external;
    insert into accounts select n, 0 from generate_series(1, 2000) n;
    insert into docs select n, 0, repeat('doc ' || n, 600) from generate_series(1, 20) n"""
# `ledger` has many duplicates of a few rows. Key updates move `docs` rows between partitions.
_WORK = """
    do $$ declare payer int := 1 + random() * 49; doc int := 1 + random() * 19; begin
        update accounts set balance = balance - 8 where id = payer;
        update accounts set balance = balance + 7 where id = (select (51 + random() * 1949)::int);
        insert into ledger values (payer % 10, 1), (payer % 7, 1);
        delete from ledger where ctid = (select ctid from ledger where account = doc limit 1);
        update ledger set fee = 2 where ctid = (
            select ctid from ledger where account = payer and fee = 1 limit 1);
        update docs set id = -id, hits = hits + 1 where id in (doc, -doc) and payer % 4 = 0;
        insert into visits (account) values (payer);
        perform pg_sleep(0.005);
    end $$"""
# Statements that run at even intervals between the faults.
_EVENTS = (
    "truncate visits",
    "alter table accounts add note text; update accounts set note = 'n' || id where id % 3 = 0",
    "truncate ledger",
)
_COMPARISON_QUERIES = (
    "select id, balance, note from accounts",
    "select account, fee from ledger",
    "select id, hits, md5(body) from docs",
    "select id, account from visits",
)


class Fault(StrEnum):
    KILL = "kill"
    PAUSE = "pause"
    RESTART = "restart"
    KILL_THE_WRITER = "kill of the writer"


def run_worker_chaos_test(
    kafka: Kafka, source: Postgres, target: Database, seed: int, faults: int
) -> str:
    """Checks that every change is applied exactly once, and returns a summary of the faults."""
    with (
        tempfile.TemporaryDirectory(prefix="tailrace-workers-") as directory,
        Tailrace(Path(directory)) as tailrace,
    ):
        return _WorkerChaosTest(tailrace, kafka, source, target, random.Random(seed)).run(faults)


class _WorkerChaosTest:
    def __init__(
        self,
        tailrace: Tailrace,
        kafka: Kafka,
        source: Postgres,
        target: Database,
        rng: random.Random,
    ) -> None:
        self._tailrace, self._source, self._target, self._rng = tailrace, source, target, rng
        self._write = "sync", source.url, kafka.url(kafka.name, {"partitions": 6})
        self._apply = (
            "sync",
            kafka.url(f"{kafka.name}.*", FAST_REBALANCE_SETTINGS),
            target.url,
            "--json",
        )
        self._workers: list[TailraceProcess] = []
        self._applied: list[int] = []  # The change count of each cleanly stopped worker.
        self._fault_counts: Counter[str] = Counter()

    def run(self, faults: int) -> str:
        self._source.sql(_TABLES)
        self._tailrace.run(*self._write, "--once")
        self._writer = self._tailrace.start(*self._write)
        self._workers = [self._tailrace.start(*self._apply) for _ in range(_WORKERS)]
        # Includes each kind of fault once, and chooses the rest at random.
        plan = [*Fault, *self._rng.choices(list(Fault), [3, 3, 1, 1], k=faults - len(Fault))]
        self._rng.shuffle(plan)
        events = {n * len(plan) // len(_EVENTS): each for n, each in enumerate(_EVENTS)}
        with run_write_workload(self._source, _WORK):
            self._wait_for_progress()
            for number, fault in enumerate(plan):
                if number in events:
                    self._source.sql(events[number])
                self._inject(fault)
                self._wait_for_progress()
        self._compare()
        busy = sum(count > 0 for count in self._applied)
        if busy < 2:
            raise CheckFailedError(
                f"the workers did not share the changes: they applied {self._applied}"
            )
        return (
            f"{busy} workers applied {sum(self._applied)} changes through "
            f"{dict(self._fault_counts)}"
        )

    def _inject(self, fault: Fault) -> None:
        time.sleep(self._rng.uniform(0, 0.5))
        self._assert_all_running()
        index = self._rng.randrange(_WORKERS)
        worker = self._workers[index]
        match fault:
            case Fault.KILL:
                worker.kill()
                self._workers[index] = self._tailrace.start(*self._apply)
            case Fault.RESTART:
                worker.wait_for_output("following")
                self._stop_worker(worker)
                self._workers[index] = self._tailrace.start(*self._apply)
            case Fault.PAUSE:
                # The worker resumes with buffered changes from reassigned partitions.
                worker.send(signal.SIGSTOP)
                time.sleep(_SESSION_SECONDS + self._rng.uniform(0.7, 1.5))
                worker.send(signal.SIGCONT)
            case Fault.KILL_THE_WRITER:
                self._writer.kill()
                self._writer = self._tailrace.start(*self._write)
        self._fault_counts[fault.value] += 1

    def _wait_for_progress(self) -> None:
        """Waits for new rows in the target, so that the next fault hits active workers."""
        [latest] = self._source.sql("select last_value from visits_id_seq")

        def has_progressed() -> bool:
            self._assert_all_running()
            with suppress(CheckFailedError):  # The table does not exist yet.
                return bool(self._target.sql(f"select 1 from visits where id > {latest} limit 1"))
            return False

        self._workers[0].wait_until("the workers to make progress", has_progressed, timeout=90)

    def _compare(self) -> None:
        for query in _COMPARISON_QUERIES:
            try:
                self._workers[0].wait_for_rows(self._target, query, self._source.sql(query), 90)
            finally:
                self._assert_all_running()
        for worker in self._workers:
            worker.wait_for_output("following")
            self._stop_worker(worker)
        self._writer.kill()
        # A final run must not apply any change a second time.
        self._tailrace.run(*self._write, "--once")
        self._tailrace.run(*self._apply, "--once")
        for query in _COMPARISON_QUERIES:
            assert_rows_equal(query, self._target.sql(query), self._source.sql(query))

    def _stop_worker(self, worker: TailraceProcess) -> None:
        worker.stop()
        self._applied.append(worker.json()["run"]["changes"])

    def _assert_all_running(self) -> None:
        for run in (self._writer, *self._workers):
            run.assert_running()
