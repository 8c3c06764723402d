"""Random schema changes, writes and kills. `./dev soak --migrations` runs more of them."""

import pytest

from harness.faults.random_migrations import run_random_migrations


@pytest.mark.parametrize(
    ("source_engine", "target_engine"),
    [
        ("postgres", "postgres"),
        ("postgres", "duckdb"),
        ("postgres", "mariadb"),
        ("mariadb", "postgres"),
        ("mariadb", "sqlite"),
        ("mysql8", "mysql8"),
    ],
)
def test_target_equals_source_after_random_migrations(
    servers, installation, tmp_path, source_engine, target_engine
):
    source = servers.database("source", source_engine, installation, tmp_path)
    run_random_migrations(
        source, servers.target(target_engine, installation, tmp_path), seed=1, rounds=8
    )
