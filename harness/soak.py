"""Runs the full-length chaos test for every target and strategy, with several seeds."""

import argparse
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.cli_runner import STRATEGIES
from harness.clients.kafka import Kafka
from harness.clients.object_stores import CLOUDS
from harness.clients.warehouses import WAREHOUSES
from harness.faults.chaos import SOURCES, TARGETS, run_chaos_test
from harness.faults.kafka_chaos import SHARED_TARGETS, run_worker_chaos_test
from harness.faults.random_migrations import run_random_migrations
from harness.processes import run_main
from harness.servers.kafka_server import KafkaServer
from harness.servers.postgres_installation import get_newest_installation
from harness.servers.server_pool import ServerPool

# These targets stop at some migrations, or need credentials.
_UNSUPPORTED_MIGRATION_TARGETS = (*CLOUDS, *WAREHOUSES, "db2i")


def soak_workers(targets: Sequence[str], seeds: Sequence[int], faults: int) -> int:
    status = 0
    with KafkaServer() as server, ServerPool() as servers:
        for engine, seed in itertools.product(targets, seeds):
            source, target = (
                servers.source(get_newest_installation()),
                servers.target(engine, get_newest_installation(), Path()),
            )
            with Kafka(server.broker) as kafka:
                try:
                    outcome = run_worker_chaos_test(kafka, source, target, seed, faults)
                except CheckFailedError as failure:
                    outcome, status = f"FAIL: {failure}", 1
            servers.reset()
            print(f"{engine}, seed {seed}: {outcome}", flush=True)
    return status


def main() -> int:
    strategies = ("auto", *STRATEGIES)
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--source", choices=SOURCES, default="postgres")
    parser.add_argument("--target", choices=TARGETS, action="append", help="default: all")
    parser.add_argument("--strategy", choices=strategies, action="append", help="default: all")
    parser.add_argument("--seed", type=int, action="append", help="default: 1; for auto, 1 to 5")
    parser.add_argument("--seconds", type=float, default=25, help="duration of faults in each run")
    parser.add_argument("--kills", type=int, default=0, help="minimum number of faults in each run")
    parser.add_argument(
        "--migrations",
        type=int,
        metavar="ROUNDS",
        help="instead, alter tables at random between kills",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="FAULTS",
        help="instead, kill, pause and restart three processes that share Kafka's topics",
    )
    parser.add_argument("options", nargs="*", help="after --: more options for tailrace sync")
    arguments = parser.parse_args()

    if arguments.migrations:
        for target, seed in itertools.product(
            arguments.target
            or [each for each in TARGETS if each not in _UNSUPPORTED_MIGRATION_TARGETS],
            arguments.seed or range(1, 6),
        ):
            with ServerPool() as servers, tempfile.TemporaryDirectory() as directory:
                source_database = servers.database(
                    "source", arguments.source, get_newest_installation(), Path(directory)
                )
                target_database = servers.target(target, get_newest_installation(), Path(directory))
                run_random_migrations(source_database, target_database, seed, arguments.migrations)
            print(f"{target}, seed {seed}: equal", flush=True)
        return 0

    if arguments.workers is not None:
        targets = arguments.target or SHARED_TARGETS
        if not set(targets) <= set(SHARED_TARGETS):
            parser.error(f"workers can share only {', '.join(SHARED_TARGETS)}")
        return soak_workers(targets, arguments.seed or range(1, 6), arguments.workers)

    status = 0
    for target, strategy in itertools.product(
        arguments.target or TARGETS, arguments.strategy or strategies
    ):
        if target in ("lake", *CLOUDS) and strategy != "auto":  # A lake has no strategies.
            continue
        if target in WAREHOUSES and strategy == "ordered":
            continue
        for seed in arguments.seed or (range(1, 6) if strategy == "auto" else [1]):
            try:
                outcome = run_chaos_test(
                    target,
                    seed,
                    arguments.seconds,
                    options=arguments.options,
                    strategy=strategy,
                    source_engine=arguments.source,
                    kills=arguments.kills,
                )
            except CheckFailedError as failure:
                outcome, status = f"FAIL: {failure}", 1
            print(f"{target}, {strategy}, seed {seed}: {outcome}", flush=True)
    return status


if __name__ == "__main__":
    run_main(main)
