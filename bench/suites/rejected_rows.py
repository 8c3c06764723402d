"""Measures the cost of ten rejected rows in a million changes, relative to a run with none."""

import json
from pathlib import Path

from bench.replication_fixture import open_replication_fixture
from bench.table_checksum import check_targets, compute_checksum
from bench.workload import Workload, scale_sizes
from harness.assertions import assert_rows_equal
from harness.clients.postgres import Postgres
from harness.processes import run_command
from harness.servers.postgres_installation import Installation

_LIMIT = 3
_BAD_ROWS = 10
_EXIT_INCOMPLETE = 3  # tailrace's exit status.

# Ten groups of 100,000 changes, half inserts and half updates, each with one invalid change in the
# middle: alternately an insert with a negative id and an update of an even id. Valid updates use
# only positive odd ids, so no other change touches a rejected row.
_CHANGES = """
    do $$ declare k bigint[]; half bigint; n bigint; begin for stretch in 1..10 loop
      n := nextval('bad_rows');
      for i in 1..{1000} loop
        call place(50); half := (select max(id) / 2 from orders);
        k := array(select 2 * key - 1 from unnest(keys(50, half)) key);
        update orders set status = 'paid', amount = amount + 1 where id = any(k);
        if i = {500} and n % 2 = 1 then insert into orders (id, status) values (-n, 'bad'); end if;
        if i = {500} and n % 2 = 0 then update orders set status = 'bad' where id = n; end if;
        commit;
      end loop;
    end loop; end $$;"""
_BAD_CHANGES = """
    select case when id < 0 then 'insert' else 'update' end, id from orders where status = 'bad'"""
_ROWS = "select id, customer_id, status, amount, placed_at, note from orders"
_ROWS_WITHOUT_BAD_CHANGES = """
    select id, customer_id, replace(status, 'bad', 'new'), amount, placed_at, note
    from orders where id > 0"""


def measure_rejected_rows(
    binary: Path, installation: Installation, scale: float, iterations: int
) -> bool:
    """Prints the results, and returns whether they meet the goal."""
    setup = Workload.load("mixed", scale).setup + "create sequence bad_rows;"
    with open_replication_fixture("bad-rows", binary, installation, setup) as fixture:
        clean = fixture.add_variant("clean")
        strict = fixture.add_variant(
            "skip-row", ("--on-error", "skip-row"), status=_EXIT_INCOMPLETE
        )
        strict.target.sql("alter table orders add check (status <> 'bad')")
        for iteration in range(1, iterations + 1):
            fixture.run_iteration(scale_sizes(_CHANGES, scale), (clean, strict))
            bad_changes = fixture.source.sql(_BAD_CHANGES)
            assert_rows_equal(
                "bad rows made", [str(len(bad_changes))], [str(iteration * _BAD_ROWS)]
            )
            assert_rows_equal("rejects", _list_rejects(binary, strict.target), bad_changes)
        check_targets(fixture.source, {clean.name: clean.target})
        expected = compute_checksum(fixture.source, _ROWS_WITHOUT_BAD_CHANGES)
        assert_rows_equal(
            f"{strict.name}, orders", compute_checksum(strict.target, _ROWS), expected
        )
    ratio = strict.seconds / clean.seconds
    print(
        f"bad-rows: {ratio:.2f}x the clean run (limit {_LIMIT}x); "
        f"clean {clean.seconds:.2f} s, with {_BAD_ROWS} bad rows {strict.seconds:.2f} s",
        flush=True,
    )
    return ratio <= _LIMIT


def _list_rejects(binary: Path, target: Postgres) -> list[str]:
    report = json.loads(run_command([binary, "rejects", target.url, "--json"]))
    return [f"{each['operation']}|{each['new_row']['id']}" for each in report["rejects"]]
