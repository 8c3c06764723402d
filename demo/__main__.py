"""Replicates a temporary shop database from PostgreSQL to DuckDB under load, then compares them."""

import argparse
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from demo.comparison import compare
from demo.shop import create_shop, format_event_counts, generate_orders
from harness.cli_runner import Tailrace, TailraceProcess
from harness.clients.duckdb import Duckdb
from harness.clients.postgres import Postgres
from harness.processes import run_main
from harness.servers.postgres_server import PostgresServer


def print_line(text: str) -> None:
    print(text, flush=True)


def start_command(tailrace: Tailrace, *arguments: str) -> TailraceProcess:
    print_line(f"$ tailrace {' '.join(arguments)}")
    return tailrace.start(*arguments, capture=False)


def sync_during_workload(tailrace: Tailrace, shop: Postgres, seconds: float) -> None:
    sync = start_command(tailrace, "sync", shop.url)
    events: Counter[str] = Counter()
    for event in generate_orders(shop, seconds):
        events[event] += 1
        sync.assert_running()
    sync.stop()
    print_line(f"Orders meanwhile: {format_event_counts(events)}.")


def compare_tables(shop: Postgres, copy: Duckdb) -> bool:
    print_line(f"{'table':<12} {'PostgreSQL':>10} {'DuckDB':>10}")
    all_equal = True
    for table in sorted(shop.get_table_queries()):
        found = compare(table, shop, copy)
        differences = f"{found.only_in_source:,} missing, {found.only_in_target:,} extra"
        verdict = "identical" if found.equal else f"DIFFERENT: {differences}"
        print_line(f"{table:<12} {found.source_rows:>10,} {found.target_rows:>10,}  {verdict}")
        all_equal &= found.equal
    return all_equal


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="duration of the write workload")
    seconds = parser.parse_args().seconds

    with ExitStack() as stack:
        print_line("\n1. Starting a temporary PostgreSQL server with a small shop database")
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-demo-")))
        shop = stack.enter_context(PostgresServer("fsync=off")).database()
        tailrace = stack.enter_context(Tailrace(directory))
        create_shop(shop)

        print_line(
            f"\n2. Syncing it into ./tailrace.duckdb while it takes orders for {seconds:g} seconds"
        )
        sync_during_workload(tailrace, shop, seconds)

        print_line("\n3. Resuming from the checkpoint, to apply the last orders")
        start_command(tailrace, "sync", shop.url, "--once").wait()
        start_command(tailrace, "status").wait()

        print_line("\n4. Comparing the source and the target, row by row")
        equal = compare_tables(shop, Duckdb(directory / "tailrace.duckdb"))

    print_line(
        "\nDuckDB holds exactly the rows of PostgreSQL." if equal else "\nFAIL: the tables differ."
    )
    print_line("The server has been stopped and its files removed.")
    return 0 if equal else 1


run_main(main)
