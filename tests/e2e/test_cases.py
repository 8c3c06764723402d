"""Runs each case variant on the newest PostgreSQL, and each first variant also on the oldest."""

import pytest

from harness import REPOSITORY_ROOT
from harness.cases.case_file import find_cases
from harness.cases.case_runner import CaseRunner
from harness.clients.lake import Lake
from harness.clients.object_stores import inject_store_faults
from harness.clients.warehouses import Warehouse
from harness.servers.postgres_installation import get_newest_installation, get_oldest_installation


def format_case_id(case, postgres):
    """Returns the test ID, such as `sync/collapse-postgres18-to-duckdb`."""
    engines = case.source_engine, case.target_engine
    choices = [choice for choice in case.choices if choice not in engines]
    source, target = (postgres.label if engine == "postgres" else engine for engine in engines)
    return "-".join([f"{case.path.parent.name}/{case.path.stem}", *choices, source, "to", target])


def select_installations(case, cases):
    first = next(other for other in cases if other.path == case.path)
    if case is not first or "postgres" not in (case.source_engine, case.target_engine):
        return [get_newest_installation()]
    return [
        item
        for item in (get_newest_installation(), get_oldest_installation())
        if item.major >= case.oldest_postgres
    ]


def get_marks(case):
    """Marks value cases `each_engine`, because each engine coerces values differently."""
    return [pytest.mark.each_engine] if "value" in case.path.stem else []


def pytest_generate_tests(metafunc):
    variants = []
    for path in metafunc.config.getoption("cases") or [REPOSITORY_ROOT / "tests/cases"]:
        cases = list(find_cases(path.resolve()))
        assert cases, f"{path} holds no cases"
        variants += [
            pytest.param(case, postgres, id=format_case_id(case, postgres), marks=get_marks(case))
            for case in cases
            for postgres in select_installations(case, cases)
        ]
    metafunc.parametrize(("case", "postgres"), variants)


def test_case(case, postgres, servers, stores, tailrace, pytestconfig):
    # A path that is never created represents a missing source.
    engine = "sqlite" if case.source_engine == "none" else case.source_engine
    source = servers.database("source", engine, postgres, tailrace.directory)
    target = servers.target(case.target_engine, postgres, tailrace.directory)
    lake = Lake(stores.store(case.store, tailrace.directory))
    with inject_store_faults(lake.store, seed=1) as tailrace.environment:
        if isinstance(target, Warehouse):
            tailrace.environment = target.environment
        data = pytestconfig.getoption("data")
        CaseRunner(tailrace, source, target, lake, data and data.resolve()).run(case)
