"""Compares PostgreSQL tables that are too large to fetch, by a sum of their rows' hashes."""

from collections.abc import Mapping

from harness.assertions import assert_rows_equal
from harness.clients.postgres import Postgres


def compute_checksum(database: Postgres, query: str) -> list[str]:
    return database.sql(f"select count(*), sum(hashtextextended(r::text, 0)) from ({query}) r")


def check_targets(source: Postgres, targets: Mapping[str, Postgres]) -> None:
    """Raises CheckFailedError unless each target has the rows of every source table."""
    if not targets:
        return
    for table, query in source.get_table_queries().items():
        expected = compute_checksum(source, query)
        for name, target in targets.items():
            assert_rows_equal(f"{name}, {table}", compute_checksum(target, query), expected)
