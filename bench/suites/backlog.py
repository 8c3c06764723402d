"""Measures how catch-up time and peak memory grow with the size of the backlog."""

from pathlib import Path

from bench.measurement import Measurement, measure_sync
from bench.servers import start_server
from bench.table_checksum import check_targets
from bench.workload import Workload, make_backlog
from harness.servers.postgres_installation import Installation

_GROWTH = 10
_TIME_LIMIT = 12
_MEMORY_LIMIT = 1.25


def measure_backlogs(binary: Path, installation: Installation, scale: float) -> bool:
    """Prints the ratios, and returns whether all of them meet their goals."""

    def catch_up(size: float) -> Measurement:
        with (
            start_server(installation) as source_server,
            start_server(installation) as target_server,
        ):
            source, target = source_server.database(), target_server.database()
            source.sql(f"{Workload.load('mixed', scale).setup}\nvacuum freeze analyze")
            measure_sync(binary, source, target)
            changes = Workload.load("mixed", size).changes
            make_backlog(source, changes)
            target.sql("vacuum; checkpoint")
            # Limits memory so that the smaller backlog also fills the buffers and is comparable.
            measured = measure_sync(binary, source, target, "--memory=64MiB")
            check_targets(source, {"backlog": target})
            return measured

    small, large = catch_up(scale), catch_up(scale * _GROWTH)
    time, memory = large.seconds / small.seconds, large.peak_mib / small.peak_mib
    print(
        f"backlog, {_GROWTH} times as large: {time:.1f}x the time (limit {_TIME_LIMIT}x), "
        f"{memory:.2f}x the memory (limit {_MEMORY_LIMIT}x); {small.seconds:.1f} s in "
        f"{small.peak_mib} MiB, and {large.seconds:.1f} s in {large.peak_mib} MiB",
        flush=True,
    )
    return time <= _TIME_LIMIT and memory <= _MEMORY_LIMIT
