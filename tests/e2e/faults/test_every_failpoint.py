"""Kills a run with changes, DDL, a new table and a reload at each of its failpoints."""

import pytest

from harness.clients.odbc import EMULATED_VENDORS
from harness.faults.failpoints import kill_at_each_failpoint
from support.failpoint_helpers import expand_failpoints

COMMON_FAILPOINTS = {*expand_failpoints("register", "copy", "cycle", "acknowledge"), "after-alter"}
EXTRA_FAILPOINTS = {
    "postgres": set(),
    "duckdb": set(),
    "sqlite": set(),
    "lake": {"after-stage", "before-publish", "after-move", "before-manifest", "after-publish"},
    **{
        engine: {"after-ddl", *expand_failpoints("intent")}
        for engine in ["mariadb", *EMULATED_VENDORS]
    },
}


@pytest.mark.parametrize(
    "engine",
    [
        pytest.param(item, marks=[pytest.mark.further] * (item != "sqlite"))
        for item in EXTRA_FAILPOINTS
    ],
)
def test_kill_at_any_failpoint_is_recovered(tailrace, servers, installation, source, engine):
    target = servers.target(engine, installation, tailrace.directory)
    assert (
        set(kill_at_each_failpoint(tailrace, source, target))
        >= COMMON_FAILPOINTS | EXTRA_FAILPOINTS[engine]
    )


@pytest.mark.further
def test_kill_after_any_ddl_in_a_warehouse_is_recovered(tailrace, source, warehouse):
    assert kill_at_each_failpoint(tailrace, source, warehouse, "after-ddl").total() >= 2
