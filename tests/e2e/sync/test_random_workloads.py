"""Seeded random changes over few keys, to produce collisions that no explicit case covers."""

import random
import re
from dataclasses import dataclass, field

import pytest

from harness.assertions import assert_rows_equal
from harness.cli_runner import SEND_MODES, STRATEGIES
from harness.clients.duckdb import Duckdb

SEED = 1
INVALID_LEVEL = 99999


@dataclass
class Model:
    """Generates changes to a keyed and a keyless table, and tracks their soft-deleted rows."""

    rng: random.Random
    invalid_ratio: float
    live: dict = field(default_factory=dict)
    marked: dict = field(default_factory=dict)
    marked_without_key: list = field(default_factory=list)

    def change(self):
        rng = self.rng
        key, other = rng.sample(range(12), 2)
        level = INVALID_LEVEL if rng.random() < self.invalid_ratio else rng.randrange(100)
        size = rng.choice([1, rng.randrange(2500, 3000)])
        if rng.random() < 0.01:
            for item in list(self.live):
                self._delete(item)
            return "truncate {t}"
        if key not in self.live:
            self._put(key, level, size)
            return f"insert into {{t}} values ({key}, {level}, repeat('x', {size}))"
        if rng.random() < 0.25:
            self._delete(key)
            return f"delete from {{t}} where id = {key}"
        _, old_size = self.live[key]
        if other not in self.live and rng.random() < 0.6:
            self.marked[key] = self.live.pop(key)
            self._put(other, level, old_size)
            return f"update {{t}} set id = {other}, level = {level} where id = {key}"
        if rng.random() < 0.7:
            self._put(key, level, old_size)
            return f"update {{t}} set level = {level} where id = {key}"
        self._put(key, level, size)
        return f"update {{t}} set level = {level}, body = repeat('x', {size}) where id = {key}"

    def list_soft_deleted_rows(self, keyed):
        rows = self.marked.items() if keyed else self.marked_without_key
        return [f"{key}|{level}|{size}" for key, (level, size) in rows]

    def _put(self, key, level, size):
        self.marked.pop(key, None)
        self.live[key] = level, size

    def _delete(self, key):
        self.marked[key] = self.live.pop(key)
        self.marked_without_key.append((key, self.marked[key]))


@pytest.mark.parametrize(("deletes", "rows"), [("apply", "bad"), ("mark", "good"), ("mark", "bad")])
def test_every_strategy_yields_same_rows(tailrace, source, target, deletes, rows):
    tables = {
        f"{item.replace('-', '_')}_{kind}": item
        for item in STRATEGIES
        for kind in ("keyed", "keyless")
        if (item, kind) != ("merge", "keyless")
    }
    options = [f"--strategy={table}={strategy}" for table, strategy in tables.items()]

    def execute_for_each_table(database, sql):
        database.sql(";".join(sql.replace("{t}", table) for table in tables))

    def expect_model():
        for table in tables:
            query = f"select id, level, length(body) from {table}"
            if deletes == "mark":
                marked = target.sql(f"{query} where _tailrace_deleted")
                assert_rows_equal(
                    f"marked in {table}", marked, model.list_soft_deleted_rows("keyed" in table)
                )
            live = f"{query} where not _tailrace_deleted" if deletes == "mark" else query
            assert_rows_equal(
                table, target.sql(live), [f"{k}|{v}|{n}" for k, (v, n) in model.live.items()]
            )

    execute_for_each_table(source, "create table {t} (id int, level int, body text)")
    execute_for_each_table(source, "alter table {t} alter body set storage external")
    source.sql(";".join(f"alter table {t} add primary key (id)" for t in tables if "keyed" in t))
    tailrace.sync_once(source, target, "--fix-source", f"--deletes={deletes}", *options)
    refuse, accept = (
        ("alter level type smallint", "alter level type int")
        if isinstance(target, Duckdb)
        else (f"add constraint low check (level < {INVALID_LEVEL})", "drop constraint low")
    )
    execute_for_each_table(target, f"alter table {{t}} {refuse}")

    model = Model(random.Random(SEED), invalid_ratio=0.1 if rows == "bad" else 0)
    for mode, memory in zip(SEND_MODES, ["64MiB", "64KiB"] * 2, strict=True):
        execute_for_each_table(
            source, ";".join(["begin", *(model.change() for _ in range(30)), "commit"])
        )
        extra_arguments = f"--send={mode}", f"--memory={memory}", "--on-error=skip-row"
        run = tailrace.sync_once(source, target, *options, *extra_arguments, status=None)
        assert run.status in ((0, 3) if rows == "bad" else (0,)), run.output
        assert not re.findall(r".*(?:upsert|target was missing).*", run.stderr)
    execute_for_each_table(target, f"alter table {{t}} {accept}")
    applied = tailrace.run("rejects", target.url, "--retry", "--json").json()["applied"]
    assert (applied > 0) == (rows == "bad")
    expect_model()


# Each table and the parent that its column `up` references. Tables with one prefix are related.
TABLE_GROUPS = {
    "cascade_a": "",
    "cascade_b": "cascade_a on delete cascade on update cascade",
    "cascade_c": "cascade_b on delete cascade on update cascade",
    "nulling_a": "",
    "nulling_b": "nulling_a on delete set null on update set null",
    "firm_a": "",
    "firm_b": "firm_a on delete restrict on update restrict",
    "firm_c": "firm_b",
    "lax_a": "lax_b deferrable",
    "lax_b": "lax_a deferrable",
    "tree_a": "tree_a on delete cascade on update cascade",
    "list_a": "list_a",
    "ring_a": "ring_b on delete set null on update cascade",
    "ring_b": "ring_a on delete cascade on update cascade",
    "owned_a": "",
    "owned_b": "owned_a on delete cascade on update cascade",
}
# The source rejects many of the changes, and the script continues.
ATTEMPT = """
    create procedure attempt(change text) language plpgsql as $$
    begin execute change; exception when integrity_constraint_violation then null; end $$"""


def generate_related_change(rng, invalid_ratio, rekeys):
    table = rng.choice(list(TABLE_GROUPS))
    key, other = rng.randrange(8), rng.randrange(8)
    parent_key = rng.choice(["null", *range(8)])
    level = INVALID_LEVEL if rng.random() < invalid_ratio else rng.randrange(100)
    changes = [
        *[f"insert into {table} values ({key}, {parent_key}, {level})"] * 4,
        f"insert into {table} values ({key}, {other}, {level}), ({other}, {parent_key}, 0)",
        f"update {table} set level = {level} where id = {key}",
        f"update {table} set level = {level} where up = {key}",
        f"update {table} set up = {parent_key} where id = {key}",
        f"delete from {table} where id = {key}",
        f"delete from {table} where id in ({key}, {other})",
    ]
    if rekeys:
        changes += [f"update {table} set id = {other} where id = {key}"] * 2
    return f"call attempt('{rng.choice(changes)}')"


@pytest.fixture
def unprivileged_target(source, postgres_target):
    """Returns a target of TABLE_GROUPS that rejects INVALID_LEVEL.

    Its user may not disable foreign keys.
    """
    target = postgres_target.create_restricted_role("app")
    keys = dict.fromkeys(TABLE_GROUPS, "id") | {"owned_b": "up, id"}
    schema = [
        f"create table {t} (id int, up int, level int, primary key ({keys[t]}))" for t in keys
    ]
    for table, parent in TABLE_GROUPS.items():
        if parent:
            schema.append(f"alter table {table} add foreign key (up) references {parent}")
    checks = [
        f"alter table {t} add constraint low check (level < {INVALID_LEVEL})" for t in TABLE_GROUPS
    ]
    source.sql(";".join([*schema, ATTEMPT]))
    target.sql(";".join(schema + checks))
    return target


def generate_related_scripts(invalid_ratio):
    """Yields scripts; every second one updates keys, which forces source order for its batch."""
    rng = random.Random(SEED)
    for iteration in range(8):
        yield ";".join(
            generate_related_change(rng, invalid_ratio, rekeys=iteration % 2) for _ in range(400)
        )


def expect_same_rows(source, target, tables):
    query = " union all ".join(f"select '{table}', * from {table}" for table in tables)
    assert_rows_equal("linked tables", target.sql(query), source.sql(query))


@pytest.mark.every_postgres
def test_enforced_foreign_keys_never_reject_valid_rows(tailrace, source, unprivileged_target):
    for script in generate_related_scripts(invalid_ratio=0):
        source.sql(script)
        tailrace.sync_once(source, unprivileged_target)
        expect_same_rows(source, unprivileged_target, TABLE_GROUPS)


@pytest.mark.further
def test_related_tables_converge_or_report_rejects(tailrace, source, unprivileged_target):
    def get_table_group(table):
        return table.removeprefix("public.").split("_")[0]

    statuses = set()
    for script in generate_related_scripts(invalid_ratio=0.04):
        source.sql(script)
        run = tailrace.sync_once(source, unprivileged_target, "--on-error=skip-row", status=None)
        assert run.status in (0, 3), run.output
        statuses.add(run.status)
    assert 3 in statuses
    unprivileged_target.sql(
        ";".join(f"alter table {table} drop constraint low" for table in TABLE_GROUPS)
    )
    tailrace.sync_once(source, unprivileged_target, "--on-error=skip-row")
    retry = tailrace.run(
        "rejects", unprivileged_target.url, "--retry", "--json", status=None
    ).json()

    # A rejected delete cannot be applied after new children reference its key.
    blocked_groups = {get_table_group(item["table"]) for item in retry["rejects"]}
    expect_same_rows(
        source,
        unprivileged_target,
        [table for table in TABLE_GROUPS if get_table_group(table) not in blocked_groups],
    )
    tailrace.sync_once(
        source, unprivileged_target, *(f"--recopy={group}_*" for group in blocked_groups)
    )
    expect_same_rows(source, unprivileged_target, TABLE_GROUPS)
    assert tailrace.run("rejects", unprivileged_target.url).stdout == "no rejects\n"
