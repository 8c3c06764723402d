"""Benchmarks tailrace against the built-in subscriber, and checks both results.

tailrace is timed as a whole process. The two run in alternating order.
"""

import statistics
from contextlib import ExitStack
from pathlib import Path

from bench.measurement import measure_sync, rotate_order
from bench.servers import start_server
from bench.subscriber import Subscriber
from bench.table_checksum import check_targets
from bench.workload import Workload
from harness.clients.database import Database
from harness.clients.postgres import Postgres
from harness.faults.tcp_proxy import TcpFaultProxy
from harness.servers.postgres_installation import Installation

_ROUND_TRIP = 0.020
# Secondary indexes, which the subscriber's target gets from the schema dump.
_OTHER_INDEXES = """select pg_get_indexdef(indexrelid) from pg_index join pg_class on oid = indrelid
    where not indisprimary and relnamespace = 'public'::regnamespace"""


class Tailrace:
    def __init__(
        self, binary: Path, endpoints: tuple[Database, Database], target: Postgres
    ) -> None:
        self._binary, self._endpoints, self.target = binary, endpoints, target
        self.peak_mib = 0

    def time_initial_load(self) -> float:
        return self.catch_up(0)

    def catch_up(self, _iteration: int) -> float:
        measured = measure_sync(self._binary, *self._endpoints)
        self.peak_mib = max(self.peak_mib, measured.peak_mib)
        return measured.seconds


def benchmark_subscriber(
    binary: Path, installation: Installation, workload: Workload, iterations: int
) -> bool:
    """Prints the results, and returns whether they meet the goal."""
    times: tuple[list[float], list[float]] = ([], [])
    with (
        start_server(installation) as source_server,
        start_server(installation) as target_server,
        ExitStack() as proxies,
    ):

        def add_latency(database: Postgres, is_remote: bool) -> Database:
            return (
                proxies.enter_context(TcpFaultProxy(database, _ROUND_TRIP))
                if is_remote
                else database
            )

        source = source_server.database()
        source.sql(f"""{workload.setup}
            create table finish (iteration int primary key);
            create publication race for all tables;
            vacuum freeze analyze""")
        for iteration in range(iterations):
            if iteration == 0 or not workload.changes:
                target, remote = target_server.database(), workload.remote_endpoint
                endpoints = (
                    add_latency(source, remote == "source"),
                    add_latency(target, remote == "target"),
                )
                tailrace = Tailrace(binary, endpoints, target)
                # The subscriber runs in the target, so latency always applies to its source.
                subscriber = Subscriber(
                    source, target_server.database(), add_latency(source, bool(remote)).url
                )
                runners = subscriber, tailrace
            if workload.changes:
                if iteration == 0:
                    for runner in runners:
                        runner.time_initial_load()
                    for index in source.sql(_OTHER_INDEXES):
                        target.sql(index)
                source.sql(f"""set synchronous_commit = off; {workload.changes}
                    set synchronous_commit = on; insert into finish values ({iteration})""")
            for side in rotate_order((0, 1), iteration):
                runner = runners[side]
                runner.target.sql("vacuum; checkpoint")
                seconds = (
                    runner.catch_up(iteration) if workload.changes else runner.time_initial_load()
                )
                times[side].append(seconds)
        check_targets(source, {type(runner).__name__: runner.target for runner in runners})
    competitor_seconds, tailrace_seconds = (statistics.median(side) for side in times)
    print(
        f"{workload.name}: {competitor_seconds / tailrace_seconds:.2f}x (goal {workload.goal}x); "
        f"subscriber {competitor_seconds:.2f} s, "
        f"tailrace {tailrace_seconds:.2f} s in {tailrace.peak_mib} MiB",
        flush=True,
    )
    return competitor_seconds / tailrace_seconds >= workload.goal
