"""Benchmarks tailrace against a MariaDB replica on the same backlogs, and checks both results.

Both write to one server, in alternating order. tailrace is timed as a whole process.
"""

import statistics
import time
from pathlib import Path

from bench.measurement import measure_sync, rotate_order
from bench.workload import Workload
from harness.assertions import assert_rows_equal
from harness.clients.database import HOST
from harness.clients.mysql import Mysql
from harness.servers.mysql_server import MysqlServer

_WORKLOADS = ("mariadb/mixed", "mariadb/hot-keys")
# Durable settings, as in the server's defaults.
_SETTINGS = (
    "--innodb-buffer-pool-size=512M",
    "--innodb-log-file-size=1G",
    "--innodb-flush-method=O_DIRECT",
    "--innodb-doublewrite=1",
    "--innodb-flush-log-at-trx-commit=1",
)
_NO_GAPS = "--innodb-autoinc-lock-mode=0"  # The workloads pick random keys, so gaps would miss.
_DIGEST = """
    select count(*), sum(crc32(concat_ws('|', id, customer_id, status, amount, placed_at, note)))
    from orders"""
_FLUSH_SQL = (
    "set global innodb_max_purge_lag_wait = 0; flush tables orders for export; unlock tables"
)


def benchmark_replica(binary: Path, scale: float, iterations: int) -> bool:
    """Prints the results, and returns whether they meet the goal."""
    goal_met = [
        _benchmark_workload(binary, Workload.load(name, scale), iterations) for name in _WORKLOADS
    ]
    return all(goal_met)


def _benchmark_workload(binary: Path, workload: Workload, iterations: int) -> bool:
    times: tuple[list[float], list[float]] = ([], [])
    with (
        MysqlServer("mariadb", *_SETTINGS, _NO_GAPS) as source_server,
        MysqlServer("mariadb", *_SETTINGS, "--skip-log-bin") as target_server,
    ):
        source = source_server.database()
        source.sql(workload.setup)
        target_server.sql(f"""
            create database ours;
            change master to master_host = '{HOST}', master_port = {source_server.port},
                master_user = 'root', master_use_gtid = no""")
        targets = target_server.get_database(source.name), target_server.get_database("ours")
        _replicate(source, target_server)
        measure_sync(binary, source, targets[1])
        peak_mib = 0
        for iteration in range(iterations):
            source.sql(workload.changes)
            for side in rotate_order((0, 1), iteration):
                for database in (source, *targets):
                    database.sql(_FLUSH_SQL)
                if side == 0:
                    times[0].append(_replicate(source, target_server))
                else:
                    measured = measure_sync(binary, source, targets[1])
                    times[1].append(measured.seconds)
                    peak_mib = max(peak_mib, measured.peak_mib)
        for target in targets:
            assert_rows_equal(target.name, target.sql(_DIGEST), source.sql(_DIGEST))
    competitor_seconds, tailrace_seconds = (statistics.median(side) for side in times)
    print(
        f"{workload.name}: {competitor_seconds / tailrace_seconds:.2f}x (goal {workload.goal}x); "
        f"replica {competitor_seconds:.2f} s, tailrace {tailrace_seconds:.2f} s in {peak_mib} MiB",
        flush=True,
    )
    return competitor_seconds / tailrace_seconds >= workload.goal


def _replicate(source: Mysql, replica: MysqlServer) -> float:
    file, offset, *_ = source.sql("show master status")[0].split("|")
    start_time = time.monotonic()
    replica.sql(f"start slave; select master_pos_wait('{file}', {offset}, 600)")
    seconds = time.monotonic() - start_time
    replica.sql("stop slave")
    return seconds
