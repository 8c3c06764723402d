"""Times several pipelines on the same WAL of one source, each with its own slot and target."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.measurement import measure_sync, rotate_order
from bench.servers import start_server
from bench.workload import make_backlog
from harness.clients.postgres import Postgres
from harness.servers.postgres_installation import Installation
from harness.servers.postgres_server import PostgresServer


@dataclass
class BenchmarkVariant:
    name: str
    target: Postgres
    options: Sequence[str]
    status: int  # The expected exit status of a timed run.
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


class ReplicationFixture:
    def __init__(self, name: str, binary: Path, source: Postgres, targets: PostgresServer) -> None:
        self._name, self._binary, self.source, self._targets = name, binary, source, targets
        self._iteration_count = 0

    def add_variant(
        self, name: str, options: Sequence[str] = (), status: int = 0
    ) -> BenchmarkVariant:
        """Runs the initial load, without `options`, which could only slow it down."""
        target = self._targets.database()
        measure_sync(self._binary, self.source, target)
        return BenchmarkVariant(name, target, options, status)

    def run_iteration(self, changes: str, variants: Sequence[BenchmarkVariant]) -> None:
        """Creates one backlog and times each variant on it, in rotating order."""
        self._advance_slots(variants)
        make_backlog(self.source, changes)
        for variant in rotate_order(variants, self._iteration_count):
            self._time_variant(variant)
        self._iteration_count += 1
        times = ", ".join(f"{each.name} {each.times[-1]:.2f} s" for each in variants)
        print(f"  {self._name}, iteration {self._iteration_count}: {times}", file=sys.stderr)

    def _advance_slots(self, variants: Sequence[BenchmarkVariant]) -> None:
        """Advances the slots past a new checkpoint, so that they skip the previous backlog."""
        self.source.sql("checkpoint")
        for variant in variants:
            measure_sync(self._binary, self.source, variant.target, *variant.options)

    def _time_variant(self, variant: BenchmarkVariant) -> None:
        variant.target.sql("vacuum; checkpoint")
        measured = measure_sync(
            self._binary, self.source, variant.target, *variant.options, status=variant.status
        )
        variant.times.append(measured.seconds)


@contextmanager
def open_replication_fixture(
    name: str, binary: Path, installation: Installation, setup: str
) -> Iterator[ReplicationFixture]:
    """Yields a fixture on new servers, after running the SQL `setup` on the source."""
    with start_server(installation) as source_server, start_server(installation) as target_server:
        source = source_server.database()
        source.sql(f"{setup}\nvacuum freeze analyze; checkpoint")
        yield ReplicationFixture(name, binary, source, target_server)
