"""A short chaos test for each target. `./dev soak` runs the full-length version."""

import pytest

from harness.clients.odbc import DRIVERS, EMULATED_VENDORS
from harness.faults.chaos import run_chaos_test

pytestmark = pytest.mark.each_engine


@pytest.mark.parametrize("target_engine", ["postgres", "duckdb", "sqlite", "lake"])
def test_every_change_arrives_once_through_kills_and_crashes(installation, target_engine):
    print(run_chaos_test(target_engine, seed=1, seconds=8, installation=installation))


@pytest.mark.parametrize(
    ("target_engine", "strategy"), [("postgres", "ordered"), ("duckdb", "insert-merge")]
)
def test_other_strategies_survive_kills_and_crashes(installation, target_engine, strategy):
    print(
        run_chaos_test(
            target_engine, seed=2, seconds=5, installation=installation, strategy=strategy
        )
    )


@pytest.mark.parametrize(("source", "target"), [("mariadb", "mysql9"), ("mysql8", "mariadb")])
def test_mysql_and_mariadb_survive_kills_and_crashes(source, target):
    print(run_chaos_test(target, seed=3, seconds=10, source_engine=source))


@pytest.mark.parametrize(
    "target",
    [*DRIVERS, *(pytest.param(vendor, marks=pytest.mark.further) for vendor in EMULATED_VENDORS)],
)
def test_odbc_targets_survive_kills_and_crashes(target):
    print(run_chaos_test(target, seed=4, seconds=5))
