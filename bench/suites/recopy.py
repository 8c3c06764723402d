"""Measures the replication lag of one table while a large table is reloaded.

Both tables receive a continuous stream of small transactions.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.servers import start_server
from bench.workload import Workload
from harness.cli_runner import Tailrace, TailraceProcess
from harness.clients.postgres import Postgres
from harness.servers.postgres_installation import Installation

_ROWS = 5_000_000
_GOAL_SECONDS = 2
# The table is reloaded in place, and then into a new table. Neither cause rewrites the source
# table, which would produce WAL of the table's size to decode, with or without a reload.
_CAUSES = {
    "asked for": ("select", ["--recopy", "orders"]),
    "after a schema change": (
        "alter table orders drop customer_id, add customer_id int default 1",
        [],
    ),
}


def measure_lag(installation: Installation, scale: float) -> bool:
    """Prints the results, and returns whether they meet the goal."""
    rows = int(_ROWS * scale)
    worst = 0.0
    with (
        start_server(installation) as source_server,
        start_server(installation) as target_server,
        tempfile.TemporaryDirectory() as directory,
        Tailrace(Path(directory)) as tailrace,
    ):
        source, target = source_server.database(), target_server.database()
        source.sql(Workload.load("first-copy", rows / 2_000_000).setup)
        source.sql(
            "create table pulse (id int primary key, n int); insert into pulse values (1, 0)"
        )
        tailrace.sync_once(source, target, timeout=600)
        for cause, (change, options) in _CAUSES.items():
            source.sql(f"{change}; checkpoint")
            target.sql("checkpoint")
            run = tailrace.start_sync(source, target, *options)
            run.wait_for_output("orders: load into")
            start_time = time.monotonic()
            during = _measure_lags(
                source, target, rows, run, lambda run, _: "following" in run.stderr
            )
            seconds = time.monotonic() - start_time
            after = _measure_lags(source, target, rows, run, lambda _, count: count == 50)
            run.stop()
            tailrace.sync_once(source, target)
            tailrace.run("verify", source.url, target.url, timeout=600)
            worst = max(worst, *during)
            print(
                f"recopy, {cause}: {rows:,} rows in {seconds:.0f} s; another table's lag at most "
                f"{max(during):.2f} s (goal {_GOAL_SECONDS}), its median "
                f"{statistics.median(during) / statistics.median(after):.1f}x that without a copy",
                flush=True,
            )
    return worst < _GOAL_SECONDS


def _measure_lags(
    source: Postgres,
    target: Postgres,
    rows: int,
    run: TailraceProcess,
    should_stop: Callable[[TailraceProcess, int], bool],
) -> list[float]:
    lags: list[float] = []
    with source.connect() as writer, target.connect() as reader:
        while not lags or not should_stop(run, len(lags)):
            heartbeat = random.randrange(2**31)
            writer.execute("update pulse set n = %s", [heartbeat])
            committed = time.monotonic()
            while not reader.execute("select from pulse where n = %s", [heartbeat]).fetchall():
                run.assert_running()
                writer.execute(
                    "update orders set status = 'paid' where id = %s", [random.randint(1, rows)]
                )
                time.sleep(0.005)
            lags.append(time.monotonic() - committed)
    return lags
