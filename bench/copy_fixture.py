"""The source table for the copy benchmarks, and the verification of each target table."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from bench.measurement import Measurement
from bench.servers import start_server
from bench.table_checksum import compute_checksum
from bench.workload import Workload
from harness.assertions import assert_rows_equal
from harness.clients.postgres import Postgres
from harness.servers.postgres_installation import Installation
from harness.servers.postgres_server import PostgresServer

# Casts the columns, because other tools choose their own types and add columns.
ROWS = """select id::bigint, customer_id::int, status::text, amount::numeric(12, 2),
    placed_at::timestamptz, note::text from orders"""

# Named commands that run in order on one target. Each receives the source and that target.
Steps = Mapping[str, Callable[[Postgres, Postgres], Measurement]]


class CopyFixture:
    """A source that holds the table of first-copy.sql, and the measurements taken on it."""

    def __init__(self, sources: PostgresServer, targets: PostgresServer, scale: float) -> None:
        self._source, self._targets = sources.database(), targets
        self._source.sql(f"{Workload.load('first-copy', scale).setup}\nvacuum freeze analyze")
        self._expected = compute_checksum(self._source, ROWS)
        self._measured: dict[str, list[Measurement]] = defaultdict(list)
        self.rows = int(self._source.sql("select count(*) from orders")[0])
        self.bytes = int(self._source.sql("select pg_table_size('orders')")[0])

    def run(self, steps: Steps) -> None:
        target = self._targets.database()
        for name, step in steps.items():
            for database in (self._source, target):
                database.sql("checkpoint")
            measured = step(self._source, target)
            self._measured[name].append(measured)
            print(f"  {name}, {self.rows:,} rows: {measured.seconds:.2f} s", file=sys.stderr)
        # Verifies last, so that `verify` pays the cost of the first read of the new rows.
        assert_rows_equal(
            f"{', '.join(steps)}, orders", compute_checksum(target, ROWS), self._expected
        )
        self._targets.reset()

    def seconds(self, name: str) -> float:
        return statistics.median(each.seconds for each in self._measured[name])

    def nanoseconds_per_row(self, name: str) -> float:
        return self.seconds(name) * 1e9 / self.rows

    def peak_mib(self, name: str) -> int:
        return max(each.peak_mib for each in self._measured[name])


@contextmanager
def open_copy_fixtures(
    installation: Installation, *scales: float
) -> Iterator[Sequence[CopyFixture]]:
    with start_server(installation) as source_server, start_server(installation) as target_server:
        yield [CopyFixture(source_server, target_server, scale) for scale in scales]
