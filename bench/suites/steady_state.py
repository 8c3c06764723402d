"""Measures the latency of a pipeline without a backlog, and its CPU use when idle."""

import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from bench.servers import start_server
from bench.table_checksum import check_targets
from bench.workload import Workload
from harness.cli_runner import Tailrace, TailraceProcess
from harness.clients.postgres import Postgres
from harness.faults.tcp_proxy import TcpFaultProxy
from harness.servers.postgres_installation import Installation

_CHANGES_PER_SECOND = 5000
_GOAL_SECONDS = 0.25
_IDLE_LIMIT = 0.01
_SECONDS = 20
# 50 changes, the last of which records the transaction's number.
_TRANSACTION = """do $$ declare k bigint[]; top bigint := (select max(id) from orders); begin
    call place(10);
    k := keys(34, top); update orders set amount = amount + 1 where id = any(k);
    k := keys(5, top); delete from orders where id = any(k);
    update pulse set n = n + 1; end $$"""


def measure_steady_state(installation: Installation, scale: float) -> bool:
    """Prints the results, and returns whether those without added latency meet their goals."""
    with ExitStack() as stack:
        source, target = (stack.enter_context(start_server(installation)).database() for _ in "st")
        tailrace = stack.enter_context(
            Tailrace(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        )
        source.sql(f"""{Workload.load("mixed", scale).setup}
            create table pulse (id int primary key, n int); insert into pulse values (1, 0);
            vacuum freeze analyze""")
        tailrace.sync_once(source, target)
        proxy = stack.enter_context(TcpFaultProxy(target, round_trip=0.020))
        goal_met = True
        for label, endpoint in ("", target), (", with the target 20 ms away", proxy):
            run = tailrace.start_sync(source, endpoint)
            run.wait_for_output("following")
            lags, rate = _measure_lags(source, target)
            percentile = statistics.quantiles(lags, n=100)[98]
            print(
                f"steady{label}: at {rate:,.0f} changes a second, 99% show within "
                f"{percentile * 1000:.0f} ms (goal {_GOAL_SECONDS * 1000:.0f}), and half within "
                f"{statistics.median(lags) * 1000:.0f}",
                flush=True,
            )
            if endpoint is target:
                cpu_fraction = _measure_cpu_fraction(run)
                print(f"idle: {cpu_fraction:.2%} of a core (limit {_IDLE_LIMIT:.0%})", flush=True)
                goal_met = percentile <= _GOAL_SECONDS and cpu_fraction < _IDLE_LIMIT
            run.stop()
        check_targets(source, {"steady": target})
    return goal_met


def _measure_lags(source: Postgres, target: Postgres) -> tuple[list[float], float]:
    """Returns each transaction's lag from its start to the target, and the achieved change rate."""
    first = int(source.sql("select n from pulse")[0])
    transactions_per_second = _CHANGES_PER_SECOND // 50
    start_times: list[float] = []
    arrival_times: list[float] = []
    stop = Event()

    def write() -> None:
        with source.connect() as writer:
            start = time.monotonic()
            while len(start_times) < transactions_per_second * _SECONDS:
                if stop.wait(
                    max(0, start + len(start_times) / transactions_per_second - time.monotonic())
                ):
                    return
                start_times.append(time.monotonic())
                writer.execute(_TRANSACTION)

    with target.connect() as reader, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            while len(arrival_times) < transactions_per_second * _SECONDS:
                if writing.done():
                    writing.result()
                [(number,)] = reader.execute("select n from pulse")
                arrival_times += [time.monotonic()] * (number - first - len(arrival_times))
                time.sleep(0.002)
        finally:
            stop.set()
    lags = [end - start for start, end in zip(start_times, arrival_times, strict=True)]
    return lags, 50 * (len(start_times) - 1) / (start_times[-1] - start_times[0])


def _measure_cpu_fraction(run: TailraceProcess) -> float:
    def seconds_used() -> float:
        fields = Path(f"/proc/{run.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = seconds_used()
    time.sleep(_SECONDS)
    return (seconds_used() - before) / _SECONDS
