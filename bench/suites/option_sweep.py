"""Compares `auto` with every other value of an option, on the same backlogs.

Sweeps that run together share each workload's source, its backlogs and the timings of `auto`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.replication_fixture import BenchmarkVariant, open_replication_fixture
from bench.table_checksum import check_targets
from bench.workload import Workload
from harness.cli_runner import SEND_MODES, STRATEGIES
from harness.servers.postgres_installation import Installation

_AUTO = "auto"
_AUTO_LIMIT = 1.25
# A variant whose first iteration exceeds the fastest by this ratio is not timed again.
_CUTOFF_RATIO = 2

# Some strategies need full row images, and all variants must read the same WAL.
_LOG_FULL_ROW_IMAGES = r"""
    select format('alter table %I replica identity full', tablename)
    from pg_tables where schemaname = 'public' \gexec"""
_KEYLESS_TABLES = """
    select tablename from pg_tables where schemaname = 'public' and not exists (
        select from pg_index where indrelid = tablename::text::regclass and indisprimary)"""


@dataclass(frozen=True)
class OptionSweep:
    name: str
    option: str
    alternatives: tuple[str, ...]

    @property
    def values(self) -> tuple[str, ...]:
        return (_AUTO, *self.alternatives)

    def options(self, value: str, keyless_tables: Sequence[str]) -> list[str]:
        exceptions = keyless_tables if value == "merge" else ()  # `merge` needs a key.
        choices = [value, *(f"{table}={_AUTO}" for table in exceptions)]
        return [word for choice in choices for word in (self.option, choice)]


OPTION_SWEEPS = (
    OptionSweep("strategies", "--strategy", STRATEGIES),
    OptionSweep("send-modes", "--send", SEND_MODES),
)

# The median seconds of each value.
Times = Mapping[str, float]


def run_option_sweeps(
    binary: Path,
    installation: Installation,
    sweeps: Sequence[OptionSweep],
    workloads: Sequence[Workload],
    iterations: int,
) -> dict[str, bool]:
    """Prints a table per sweep, and returns by sweep name whether `auto` met its limit."""
    results = {
        workload.name: _run(binary, installation, sweeps, workload, iterations)
        for workload in workloads
    }
    return {sweep.name: _report(sweep, results) for sweep in sweeps}


def _run(
    binary: Path,
    installation: Installation,
    sweeps: Sequence[OptionSweep],
    workload: Workload,
    iterations: int,
) -> Times:
    with open_replication_fixture(
        workload.name, binary, installation, workload.setup + _LOG_FULL_ROW_IMAGES
    ) as fixture:
        keyless_tables = fixture.source.sql(_KEYLESS_TABLES)
        variants_by_name = {_AUTO: fixture.add_variant(_AUTO)}
        for sweep in sweeps:
            for value in sweep.alternatives:
                variants_by_name[value] = fixture.add_variant(
                    value, sweep.options(value, keyless_tables)
                )

        def check(variants: Sequence[BenchmarkVariant]) -> None:
            targets = {f"{workload.name}, {each.name}": each.target for each in variants}
            check_targets(fixture.source, targets)

        fixture.run_iteration(workload.changes, list(variants_by_name.values()))
        slow_names = _find_slow_variants(
            sweeps, {name: each.seconds for name, each in variants_by_name.items()}
        )
        check([variants_by_name[name] for name in slow_names])
        fast_variants = [each for each in variants_by_name.values() if each.name not in slow_names]
        for _ in range(iterations - 1):
            fixture.run_iteration(workload.changes, fast_variants)
        check(fast_variants)
    return {name: each.seconds for name, each in variants_by_name.items()}


def _find_slow_variants(sweeps: Sequence[OptionSweep], times: Times) -> list[str]:
    return [
        value
        for sweep in sweeps
        for value in sweep.alternatives
        if times[value] > _CUTOFF_RATIO * _get_fastest_time(sweep, times)
    ]


def _get_fastest_time(sweep: OptionSweep, times: Times) -> float:
    return min(times[value] for value in sweep.values)


def _report(sweep: OptionSweep, results: Mapping[str, Times]) -> bool:
    rows = [["workload", *sweep.values, "fastest"]]
    for workload, times in results.items():
        fastest = _get_fastest_time(sweep, times)
        ratios = [f"{times[value] / fastest:.2f}" for value in sweep.values]
        rows.append([workload, *ratios, f"{fastest:.2f} s"])
    print(f"{sweep.name}: time as a ratio to the fastest (limit for {_AUTO}: {_AUTO_LIMIT})")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:
        cells = map(str.rjust, figures, widths[1:], strict=True)
        print("", label.ljust(widths[0]), *cells, sep="  ", flush=True)
    return all(
        times[_AUTO] <= _AUTO_LIMIT * _get_fastest_time(sweep, times) for times in results.values()
    )
