"""Peak memory while applying one source transaction that is far larger than `--memory`."""

import tempfile
from pathlib import Path

from bench.measurement import measure_sync
from bench.servers import start_server
from bench.workload import Workload
from harness.assertions import assert_rows_equal
from harness.clients.database import Database
from harness.clients.duckdb import Duckdb
from harness.servers.postgres_installation import Installation

_BUDGET_MIB = 256
_ALLOWANCE_MIB = 150

# The same sum of row hashes in each engine's SQL.
_POSTGRES_DIGEST = """
    select count(*), sum(('x' || left(md5(concat_ws('|', id, customer_id, status, amount, note,
        (extract(epoch from placed_at) * 1000000)::bigint)), 15))::bit(60)::bigint) from orders"""
_DUCKDB_DIGEST = """
    select count(*), sum(('0x' || left(md5(concat_ws('|', id, customer_id, status, amount, note,
        epoch_us(placed_at))), 15))::bigint) from orders"""


def measure_memory(binary: Path, installation: Installation, rows: int) -> bool:
    """Prints each target's peak memory, and returns whether PostgreSQL's is under the limit."""
    with (
        start_server(installation) as source_server,
        start_server(installation) as target_server,
        tempfile.TemporaryDirectory(prefix="tailrace-bench-") as directory,
    ):
        source = source_server.database()
        postgres, duckdb = target_server.database(), Duckdb(Path(directory) / "target.duckdb")
        source.sql(Workload.load("inserts").setup)
        for target in (postgres, duckdb):
            measure_sync(binary, source, target)
        source.sql(f"call place({rows})")
        expected = source.sql(_POSTGRES_DIGEST)

        def peak_mib(engine: str, target: Database, checksum_query: str, remark: str) -> int:
            measured = measure_sync(binary, source, target, "--memory", f"{_BUDGET_MIB}MiB")
            assert_rows_equal(f"{engine}, orders", target.sql(checksum_query), expected)
            print(
                f"memory, {engine}: {measured.peak_mib} MiB ({remark}); "
                f"one transaction of {rows:,} rows in {measured.seconds:.1f} s",
                flush=True,
            )
            return measured.peak_mib

        limit = _BUDGET_MIB + _ALLOWANCE_MIB
        remark = f"limit {limit} MiB: --memory {_BUDGET_MIB}MiB plus {_ALLOWANCE_MIB}"
        peak = peak_mib("postgres", postgres, _POSTGRES_DIGEST, remark)
        peak_mib("duckdb", duckdb, _DUCKDB_DIGEST, "no limit: DuckDB runs inside the process")
    return peak < limit
