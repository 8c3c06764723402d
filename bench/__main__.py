"""Benchmarks tailrace against other tools, and measures its lag, memory use and scaling.

docs/internals/benchmarks.md describes each benchmark. Exits with status 1 if a goal is missed.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from bench.suites.backlog import measure_backlogs
from bench.suites.competitors import benchmark_competitors
from bench.suites.copy_and_verify import benchmark_copy_tools, measure_growth, require_pgcopydb
from bench.suites.kafka import benchmark_jdbc_sink
from bench.suites.lake import measure_lake
from bench.suites.mariadb_replica import benchmark_replica
from bench.suites.memory import measure_memory
from bench.suites.option_sweep import OPTION_SWEEPS, run_option_sweeps
from bench.suites.postgres_subscriber import benchmark_subscriber
from bench.suites.recopy import measure_lag
from bench.suites.rejected_rows import measure_rejected_rows
from bench.suites.steady_state import measure_steady_state
from bench.workload import Workload, list_workload_names
from harness.cli_runner import find_binary
from harness.processes import run_main
from harness.servers.postgres_installation import get_newest_installation, load_installation

_OTHERS = (
    "bad-rows",
    "memory",
    "copy",
    "copy-scale",
    "mariadb",
    "recopy",
    "lake",
    "kafka",
    "steady",
    "backlog",
    "peers",
)


def parse_arguments() -> argparse.Namespace:
    sweeps = [sweep.name for sweep in OPTION_SWEEPS]
    known = [*list_workload_names(), *sweeps, *_OTHERS]
    backlogs = [name for name in list_workload_names() if Workload.load(name).changes]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(known)}")
    parser.add_argument(
        "--workload",
        action="append",
        choices=backlogs,
        dest="workloads",
        help="restrict strategies and send-modes to this workload; may be repeated",
    )
    parser.add_argument(
        "--iterations", type=int, default=3, help="runs per timing; the median is reported"
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="multiplies the workloads' sizes; 0.01 for a smoke test",
    )
    parser.add_argument(
        "--rows", type=int, default=10_000_000, help="transaction size of the memory benchmark"
    )
    parser.add_argument(
        "--postgres", type=Path, metavar="PREFIX", help="use the server in PREFIX/bin"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(known)}")
    if arguments.iterations < 1:
        parser.error("--iterations must be at least 1")
    if not arguments.scale >= 0.001:
        parser.error("--scale must be at least 0.001")
    arguments.names = arguments.names or known
    arguments.workloads = arguments.workloads or ["inserts", "mixed", "hot-keys", "bank"]
    return arguments


def main() -> int:
    arguments = parse_arguments()
    scale, iterations = arguments.scale, arguments.iterations
    binary = find_binary()
    if "copy" in arguments.names:
        require_pgcopydb()
    installation = (
        load_installation(arguments.postgres) if arguments.postgres else get_newest_installation()
    )
    print(f"Against PostgreSQL {installation.major}", flush=True)

    others: dict[str, Callable[[], bool]] = {
        "backlog": lambda: measure_backlogs(binary, installation, scale),
        "bad-rows": lambda: measure_rejected_rows(binary, installation, scale, iterations),
        "copy": lambda: benchmark_copy_tools(binary, installation, scale, iterations),
        "copy-scale": lambda: measure_growth(binary, installation, scale, iterations),
        "kafka": lambda: benchmark_jdbc_sink(binary, installation, scale, iterations),
        "lake": lambda: measure_lake(binary, installation, scale, iterations),
        "mariadb": lambda: benchmark_replica(binary, scale, iterations),
        "memory": lambda: measure_memory(binary, installation, arguments.rows),
        "peers": lambda: benchmark_competitors(binary, installation, scale, iterations),
        "recopy": lambda: measure_lag(installation, scale),
        "steady": lambda: measure_steady_state(installation, scale),
    }
    goal_met: dict[str, bool] = {}
    for name in arguments.names:
        if name in goal_met:
            continue
        if name in others:
            goal_met[name] = others[name]()
        elif name in list_workload_names():
            goal_met[name] = benchmark_subscriber(
                binary, installation, Workload.load(name, scale), iterations
            )
        else:
            sweeps = [sweep for sweep in OPTION_SWEEPS if sweep.name in arguments.names]
            workloads = [Workload.load(each, scale) for each in arguments.workloads]
            goal_met |= run_option_sweeps(binary, installation, sweeps, workloads, iterations)

    missed = [name for name in goal_met if not goal_met[name]]
    print(f"goals missed: {', '.join(missed) or 'none'}")
    return 1 if missed else 0


run_main(main)
