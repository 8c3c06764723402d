"""Benchmarks `copy` and `verify` against other tools, and on a table ten times as large.

Each measurement covers a whole process, which copies into a new database after a checkpoint.
"""

import os
import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.copy_fixture import CopyFixture, Steps, open_copy_fixtures
from bench.measurement import Measurement, measure, rotate_order
from harness.assertions import CheckFailedError
from harness.clients.postgres import Postgres
from harness.processes import run_command
from harness.servers.postgres_installation import Installation

_GOAL = 1.7
_VERIFY_LIMIT = 1
_GROWTH = 10
_GROWTH_LIMIT = 1.25
_JOBS = min(os.cpu_count() or 1, 4)  # tailrace's default.
_DUMP_AND_RESTORE = 'pg_dump "$1" | psql -Xq -v ON_ERROR_STOP=1 "$2"'


def require_pgcopydb() -> None:
    if not shutil.which("pgcopydb"):
        raise CheckFailedError(
            "the benchmark `copy` requires pgcopydb, which is not on PATH\n"
            "  fix: install it (Debian and Ubuntu: apt-get install pgcopydb), "
            "or name only other benchmarks"
        )


def benchmark_copy_tools(
    binary: Path, installation: Installation, scale: float, iterations: int
) -> bool:
    """Prints the ratios, and returns whether `copy` and `verify` both meet their goals."""
    with open_copy_fixtures(installation, scale) as (fixture,):
        competitors = _make_competitor_steps(installation, fixture.bytes)
        runners = [
            _make_tailrace_steps(binary),
            *({name: competitor} for name, competitor in competitors.items()),
        ]
        for iteration in range(iterations):
            for steps in rotate_order(runners, iteration):
                fixture.run(steps)
    copy, verify = fixture.seconds("copy"), fixture.seconds("verify")
    version = run_command(["pgcopydb", "--version"]).splitlines()[0]
    print(
        f"copy: {fixture.rows:,} rows, {_JOBS} jobs, {version}; "
        f"tailrace {copy:.2f} s in {fixture.peak_mib('copy')} MiB"
    )
    for name in competitors:
        competitor_seconds = fixture.seconds(name)
        print(
            f"copy, compared with {name}: {competitor_seconds / copy:.2f}x (goal {_GOAL}x); "
            f"{competitor_seconds:.2f} s"
        )
    print(
        f"verify: {verify / copy:.2f}x the time of copy (limit {_VERIFY_LIMIT}x); "
        f"{verify:.2f} s in {fixture.peak_mib('verify')} MiB",
        flush=True,
    )
    return min(map(fixture.seconds, competitors)) / copy >= _GOAL and verify / copy <= _VERIFY_LIMIT


def measure_growth(binary: Path, installation: Installation, scale: float, iterations: int) -> bool:
    """Prints the ratios, and returns whether all of them meet their goals."""
    steps = _make_tailrace_steps(binary)
    with open_copy_fixtures(installation, scale, scale * _GROWTH) as (small, large):
        for iteration in range(iterations):
            for fixture in rotate_order((small, large), iteration):
                fixture.run(steps)
    figures = (
        ("time per row", CopyFixture.nanoseconds_per_row, "ns"),
        ("peak memory", CopyFixture.peak_mib, "MiB"),
    )
    goal_met = True
    for name in steps:
        for label, figure, unit in figures:
            before, after = figure(small, name), figure(large, name)
            goal_met &= after / before <= _GROWTH_LIMIT
            print(
                f"copy-scale, {name}, {label}: {after / before:.2f}x (limit {_GROWTH_LIMIT}x); "
                f"{before:,.0f} {unit} at {small.rows:,} rows, "
                f"{after:,.0f} {unit} at {large.rows:,}",
                flush=True,
            )
    return goal_met


def _make_tailrace_steps(binary: Path) -> Steps:
    def run(command: str, source: Postgres, target: Postgres) -> Measurement:
        arguments = [command, source.url, target.url, "--jobs", str(_JOBS)]
        return measure(f"tailrace {command}", [binary, *arguments])

    return {command: partial(run, command) for command in ("copy", "verify")}


def _make_competitor_steps(installation: Installation, table_bytes: int) -> Steps:
    # Both tools must find the pg_dump, pg_restore and psql of the servers' version.
    env = {"PATH": f"{installation.programs}{os.pathsep}{os.environ['PATH']}"}

    def dump(source: Postgres, target: Postgres) -> Measurement:
        shell = ["bash", "-o", "pipefail", "-c", _DUMP_AND_RESTORE, "bash"]
        return measure("pg_dump | psql", [*shell, source.url, target.url], env=env)

    def clone(source: Postgres, target: Postgres, options: Sequence[str] = ()) -> Measurement:
        with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as directory:
            endpoint_options = [
                "--source",
                source.url,
                "--target",
                target.url,
                "--dir",
                f"{directory}/work",
            ]
            command = ["pgcopydb", "clone", *endpoint_options, "--table-jobs", str(_JOBS), *options]
            return measure("pgcopydb clone", command, env=env)

    # One part per job. Splitting adds concurrency but disables COPY FREEZE, so both variants run.
    split = ["--split-tables-larger-than", f"{table_bytes // _JOBS // 1024 + 1}kB"]
    return {
        "pg_dump | psql": dump,
        "pgcopydb": clone,
        "pgcopydb with the table split": partial(clone, options=split),
    }
