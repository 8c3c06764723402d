"""Benchmarks a local lake against PostgreSQL only sending the same table or changes."""

import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.measurement import Measurement, measure, measure_sync, rotate_order
from bench.servers import start_server
from bench.workload import Workload, make_backlog
from harness.clients.lake import Lake
from harness.clients.postgres import Postgres
from harness.processes import Argument
from harness.servers.postgres_installation import Installation

_SNAPSHOT_LIMIT = 1.5
_CHANGES_GOAL = 300_000
_MEMORY_LIMIT = 1.25
_BACKLOGS = ("inserts", "mixed")

Runners = Mapping[str, Callable[[], Measurement]]
MeasurementsByName = dict[str, list[Measurement]]


def measure_lake(binary: Path, installation: Installation, scale: float, iterations: int) -> bool:
    """Prints the results, and returns whether they meet the goal."""
    goal_met = []
    for name in ("first-copy", *_BACKLOGS):
        workload = Workload.load(name, scale)
        with (
            start_server(installation) as server,
            tempfile.TemporaryDirectory(prefix="tailrace-bench-") as directory,
        ):
            source, lake = server.database(), Lake(Path(directory) / "lake")
            source.sql(f"{workload.setup}\nvacuum freeze analyze; checkpoint")
            time = _time_changes if workload.changes else _time_snapshot
            goal_met.append(time(binary, installation, workload, source, lake, iterations))
            measure("tailrace verify", [binary, "verify", source.url, lake.url])
    return all(goal_met)


def _time_snapshot(
    binary: Path,
    installation: Installation,
    workload: Workload,
    source: Postgres,
    lake: Lake,
    iterations: int,
) -> bool:
    def copy(*options: str) -> Measurement:
        shutil.rmtree(lake.get_local_directory(), ignore_errors=True)
        return measure("tailrace copy", [binary, "copy", source.url, lake.url, *options])

    def send(form: str) -> Measurement:
        query = f"copy orders to stdout (format {form})"
        return measure(
            "psql", [installation.programs / "psql", "-Xo", os.devnull, "-c", query, source.url]
        )

    runners: Runners = {
        "text": lambda: send("text"),
        "binary": lambda: send("binary"),
        "snapshot": copy,
        "64MB": lambda: copy("--file-size=64MB"),
        "4GiB": lambda: copy("--file-size=4GiB"),
    }
    measured: MeasurementsByName = defaultdict(list)
    for iteration in range(iterations):
        _run_iteration(runners, iteration, measured)
    seconds = _seconds(measured["snapshot"])
    for form in ("text", "binary"):
        base_seconds = _seconds(measured[form])
        print(
            f"lake, {workload.name}: {seconds / base_seconds:.2f}x "
            f"the time of COPY TO as {form} "
            f"(limit {_SNAPSHOT_LIMIT}x); psql {base_seconds:.2f} s, "
            f"tailrace {seconds:.2f} s"
        )
    small, large = (max(each.peak_mib for each in measured[size]) for size in ("64MB", "4GiB"))
    print(
        f"lake, peak memory: {large / small:.2f}x (limit {_MEMORY_LIMIT}x); "
        f"{small} MiB with --file-size 64MB, {large} MiB with 4GiB",
        flush=True,
    )
    fastest = min(_seconds(measured[form]) for form in ("text", "binary"))
    return seconds / fastest <= _SNAPSHOT_LIMIT and large / small <= _MEMORY_LIMIT


def _time_changes(
    binary: Path,
    installation: Installation,
    workload: Workload,
    source: Postgres,
    lake: Lake,
    iterations: int,
) -> bool:
    source.sql("""
        create publication peer for all tables;
        select pg_create_logical_replication_slot('peer', 'pgoutput')""")

    def receive() -> Measurement:
        [end] = source.sql("select pg_current_wal_lsn()")
        command: list[Argument] = [installation.programs / "pg_recvlogical", "-d", source.url]
        command += ["--slot=peer", "--start", f"--endpos={end}", "--no-loop"]
        command += ["-F0", "-f", os.devnull]
        command += ["-oproto_version=1", "-opublication_names=peer", "-obinary=true"]
        return measure("pg_recvlogical", command)

    runners: Runners = {"peer": receive, "tailrace": lambda: measure_sync(binary, source, lake)}
    measured: MeasurementsByName = defaultdict(list)
    for iteration in range(iterations):
        # Advances the slots past a new checkpoint, so that they skip the previous backlog.
        source.sql("checkpoint")
        for runner in runners.values():
            runner()
        make_backlog(source, workload.changes)
        _run_iteration(runners, iteration, measured)
    changes = (
        sum(int(each["row_count"]) for each in lake.manifests() if each["changes"]) / iterations
    )
    seconds, base_seconds = (
        _seconds(measured["tailrace"]),
        _seconds(measured["peer"]),
    )
    print(
        f"lake, {workload.name}: {changes / seconds:,.0f} changes a second "
        f"(goal {_CHANGES_GOAL:,}), "
        f"{base_seconds / seconds:.2f}x the "
        f"{changes / base_seconds:,.0f} of pg_recvlogical",
        flush=True,
    )
    return changes / seconds >= min(_CHANGES_GOAL, changes / base_seconds)


def _run_iteration(runners: Runners, iteration: int, measured: MeasurementsByName) -> None:
    for name in rotate_order(runners, iteration):
        measured[name].append(runners[name]())
        print(f"  {name}: {measured[name][-1].seconds:.2f} s", file=sys.stderr)


def _seconds(iterations: list[Measurement]) -> float:
    return statistics.median(each.seconds for each in iterations)
