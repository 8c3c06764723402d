"""Benchmarks competing tools on a one-time copy and on applying a backlog of changes.

Each tool is timed as a whole process, and its rows are checked against the source.
"""

import os
import socket
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.copy_fixture import ROWS, Steps, open_copy_fixtures
from bench.measurement import Measurement, measure, measure_sync, rotate_order
from bench.servers import start_server
from bench.table_checksum import compute_checksum
from bench.workload import Workload, make_backlog
from harness.assertions import CheckFailedError, assert_rows_equal
from harness.clients.database import HOST
from harness.clients.postgres import Postgres
from harness.processes import Argument
from harness.servers.postgres_installation import Installation

# Uses Arrow and COPY, the fastest method according to dlt's documentation.
_DLT = """
import sys, dlt
from dlt.sources.sql_database import sql_table
source, target = sys.argv[1:]
table = sql_table(source.replace("://", "+psycopg2://"), "orders", backend="connectorx",
                  backend_kwargs={"conn": source})
destination = dlt.destinations.postgres(target)
pipeline = dlt.pipeline("race", destination=destination, dataset_name="public")
pipeline.run(table, loader_file_format="csv")
"""


@dataclass(frozen=True)
class _CompetitorTools:
    prefix: Path
    home: str
    proxy: str

    def ingestr(self, source: Postgres, target: Postgres, slot: str = "") -> Measurement:
        origin = _url(source)
        if slot:
            origin = origin.replace("postgresql", "postgres+cdc") + f"&publication=race&slot={slot}"
        return self._run(
            "ingestr",
            *(self.prefix / "bin/ingestr", "ingest", "--yes", "--no-load-timestamp"),
            *("--source-uri", origin, "--source-table", "public.orders", "--progress", "log"),
            *("--dest-uri", _url(target), "--dest-table", "public.orders"),
        )

    def sling(self, source: Postgres, target: Postgres) -> Measurement:
        return self._run(
            "Sling",
            *(next(self.prefix.glob("lib/python*/site-packages/sling_*/bin/sling-*")), "run"),
            *("--src-conn", _url(source), "--src-stream", "public.orders"),
            *(
                "--tgt-conn",
                _url(target),
                "--tgt-object",
                "public.orders",
                "--mode",
                "full-refresh",
            ),
        )

    def dlt(self, source: Postgres, target: Postgres) -> Measurement:
        return self._run("dlt", self.prefix / "bin/python", "-c", _DLT, _url(source), _url(target))

    def _run(self, name: str, *command: Argument) -> Measurement:
        with tempfile.TemporaryDirectory(dir=self.home) as state:
            env = {
                "HOME": self.home,
                "DLT_DATA_DIR": state,
                "INGESTR_DISABLE_TELEMETRY": "true",
                "SLING_DISABLE_TELEMETRY": "true",
                "RUNTIME__DLTHUB_TELEMETRY": "false",
                **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), self.proxy),
            }
            return measure(name, command, env=env)


def benchmark_competitors(
    binary: Path, installation: Installation, scale: float, iterations: int
) -> bool:
    """Prints the ratios, and returns whether all of them meet their goals."""
    with _open_tools() as tools:
        ratios = _benchmark_copy(binary, tools, installation, scale, iterations)
        for name in ("inserts", "mixed"):
            workload = Workload.load(name, scale)
            ratios.append(_benchmark_changes(binary, tools, installation, workload, iterations))
    return min(ratios) > 1


def _benchmark_copy(
    binary: Path, tools: _CompetitorTools, installation: Installation, scale: float, iterations: int
) -> list[float]:
    def copy(source: Postgres, target: Postgres) -> Measurement:
        return measure("tailrace copy", [binary, "copy", source.url, target.url])

    competitors: Steps = {"ingestr": tools.ingestr, "Sling": tools.sling, "dlt": tools.dlt}
    runners = [("tailrace", copy), *competitors.items()]
    with open_copy_fixtures(installation, scale) as (fixture,):
        for iteration in range(iterations):
            for name, step in rotate_order(runners, iteration):
                fixture.run({name: step})
    tailrace_seconds = fixture.seconds("tailrace")
    for name, _ in runners:
        seconds = fixture.seconds(name)
        print(
            f"peers, copy, {name}: {seconds / tailrace_seconds:.2f}x tailrace's time; "
            f"{seconds:.2f} s in {fixture.peak_mib(name)} MiB",
            flush=True,
        )
    return [fixture.seconds(name) / tailrace_seconds for name in competitors]


def _benchmark_changes(
    binary: Path,
    tools: _CompetitorTools,
    installation: Installation,
    workload: Workload,
    iterations: int,
) -> float:
    times: tuple[list[float], list[float]] = ([], [])
    with start_server(installation) as source_server, start_server(installation) as target_server:
        source, targets = (
            source_server.database(),
            (target_server.database(), target_server.database()),
        )
        source.sql(
            f"{workload.setup} create publication race for all tables; vacuum freeze analyze"
        )
        runners: tuple[Callable[[], Measurement], ...] = (
            lambda: tools.ingestr(source, targets[0], slot="race"),
            lambda: measure_sync(binary, source, targets[1]),
        )
        for run in runners:
            run()
        for iteration in range(iterations):
            make_backlog(source, workload.changes)
            for side in rotate_order((0, 1), iteration):
                targets[side].sql("vacuum; checkpoint")
                times[side].append(runners[side]().seconds)
        expected = compute_checksum(source, ROWS)
        assert_rows_equal(
            "ingestr", compute_checksum(targets[0], f"{ROWS} where not _cdc_deleted"), expected
        )
        assert_rows_equal("tailrace", compute_checksum(targets[1], ROWS), expected)
    competitor_seconds, tailrace_seconds = (statistics.median(side) for side in times)
    print(
        f"peers, {workload.name}, "
        f"ingestr: {competitor_seconds / tailrace_seconds:.2f}x tailrace's time; "
        f"{competitor_seconds:.2f} s against {tailrace_seconds:.2f} s",
        flush=True,
    )
    return competitor_seconds / tailrace_seconds


@contextmanager
def _open_tools() -> Iterator[_CompetitorTools]:
    prefix = os.environ.get("TAILRACE_PEERS_PREFIX")
    if not prefix:
        raise CheckFailedError("TAILRACE_PEERS_PREFIX is not set: run ./dev bench peers")
    # Directs the tools' update checks to a closed port.
    with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as home, socket.socket() as closed:
        closed.bind((HOST, 0))
        yield _CompetitorTools(Path(prefix), home, f"http://{HOST}:{closed.getsockname()[1]}")


def _url(database: Postgres) -> str:
    """Includes a password, which dlt requires although the server ignores it."""
    return f"postgresql://postgres:unused@{HOST}:{database.port}/{database.name}?sslmode=disable"
