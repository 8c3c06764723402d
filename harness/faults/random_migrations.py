"""Alters and writes tables at random, kills tailrace at random, and ends with `verify`."""

import random
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.cli_runner import Tailrace
from harness.clients.database import Database

_KINDS = {"int": "{}", "varchar(12)": "'v{}'", "decimal(9,2)": "{}.25"}
_WIDER = {"int": "bigint", "varchar(12)": "varchar(40)", "decimal(9,2)": "decimal(14,2)"}
_FAILPOINTS = [
    f"{side}-{step}"
    for side in ("before", "after")
    for step in ("register", "part", "copy", "drain", "adopt", "cycle")
]


@dataclass
class _Table:
    name: str
    # Maps each column other than `id` and `alt_id`, the candidate keys, to its original type.
    columns: dict[str, str] = field(default_factory=dict)
    key: str = "id"


class _Migrator:
    """Generates random statements that are valid for the source."""

    def __init__(self, rng: random.Random, mysql: bool) -> None:
        self._rng = rng
        self._mysql = mysql
        self._count = 0
        self._tables: list[_Table] = []

    def create(self) -> str:
        table = _Table(f"t{self._number()}")
        self._tables.append(table)
        return (
            f"create table {table.name} (id int not null, alt_id int not null, "
            f"constraint k{self._count} primary key (id)); "
            f"{self._add(table)}; {self._insert(table, 30)}"
        )

    def write(self) -> str:
        table = self._rng.choice(self._tables)
        some = f"id % 5 = {self._rng.randrange(5)}"
        values = [f"{name} = {self._value(kind)}" for name, kind in table.columns.items()]
        return self._rng.choice(
            [
                self._insert(table, 5),
                f"update {table.name} set {self._rng.choice(values)} where {some}",
                f"update {table.name} set id = -id, alt_id = -alt_id where {some}",
                f"delete from {table.name} where {some} and alt_id % 3 = 0",
            ]
        )

    def alter(self) -> str:
        operations = [self._add] * 3 + [self._drop, self._rename, self._widen] * 2
        operations += [self._rekey, self._move, self._swap, self._truncate]
        if self._rng.randrange(15) == 0:
            return self.create()
        return self._rng.choice(operations)(self._rng.choice(self._tables))

    def _number(self) -> int:
        self._count += 1
        return self._count

    def _value(self, kind: str) -> str:
        return _KINDS[kind].format(self._rng.randrange(1000))

    def _insert(self, table: _Table, rows: int) -> str:
        def row(number: int) -> str:
            return ", ".join([f"{number}, {number}", *map(self._value, table.columns.values())])

        values = "), (".join(row(self._number()) for _ in range(rows))
        return (
            f"insert into {table.name} (id, alt_id, {', '.join(table.columns)}) values ({values})"
        )

    # Chooses from a few names, so that names are reused.
    def _free_name(self, table: _Table) -> str:
        free = [name for name in "abcdefg" if name not in table.columns]
        return self._rng.choice(free) if free else f"c{self._number()}"

    def _add(self, table: _Table) -> str:
        name, kind = self._free_name(table), self._rng.choice(list(_KINDS))
        table.columns[name] = kind
        default = self._rng.choice(["", f"default {self._value(kind)}"])
        position = self._rng.choice(["", "first"]) if self._mysql else ""
        return f"alter table {table.name} add {name} {kind} {default} {position}"

    def _drop(self, table: _Table) -> str:
        if len(table.columns) < 2:
            return self._add(table)
        name = self._rng.choice(list(table.columns))
        del table.columns[name]
        return f"alter table {table.name} drop {name}"

    def _rename(self, table: _Table) -> str:
        old, new = self._rng.choice(list(table.columns)), self._free_name(table)
        table.columns[new] = table.columns.pop(old)
        return f"alter table {table.name} rename column {old} to {new}"

    def _widen(self, table: _Table) -> str:
        name, kind = self._rng.choice(list(table.columns.items()))
        clause = f"modify {name}" if self._mysql else f"alter {name} type"
        return f"alter table {table.name} {clause} {_WIDER[kind]}"

    def _rekey(self, table: _Table) -> str:
        table.key = "alt_id" if table.key == "id" else "id"
        if self._mysql:
            return f"alter table {table.name} drop primary key, add primary key ({table.key})"
        clauses = f"drop constraint %I, add primary key ({table.key})"
        return f"""do $$ begin execute (
            select format('alter table {table.name} {clauses}', conname) from pg_constraint
            where conrelid = '{table.name}'::regclass and contype = 'p'); end $$"""

    def _move(self, table: _Table) -> str:
        old, table.name = table.name, f"t{self._number()}"
        return f"alter table {old} rename to {table.name}"

    def _swap(self, table: _Table) -> str:
        name, new = table.name, f"t{self._number()}"
        fill = f"insert into {new} select * from {name} where id % 7 <> 0"
        if self._mysql:
            return (
                f"create table {new} like {name}; {fill}; "
                f"rename table {name} to {new}_old, {new} to {name}; drop table {new}_old"
            )
        return (
            f"create table {new} (like {name} including all); {fill}; "
            f"begin; drop table {name}; alter table {new} rename to {name}; commit"
        )

    def _truncate(self, table: _Table) -> str:
        return f"truncate table {table.name}; {self._insert(table, 10)}"


def run_random_migrations(source: Database, target: Database, seed: int, rounds: int) -> None:
    """Raises CheckFailedError if a run exits with an error, or `verify` finds differences."""
    rng = random.Random(seed)
    migrator = _Migrator(rng, mysql=source.url.startswith("mysql"))

    def operations(count: int) -> None:
        for _ in range(count):
            source.sql("; ".join([migrator.write(), migrator.alter(), migrator.write()]))

    source.sql("; ".join(migrator.create() for _ in range(3)))
    with tempfile.TemporaryDirectory() as directory, Tailrace(Path(directory)) as tailrace:
        for number in range(1, rounds + 1):
            failpoint = f"{rng.choice(_FAILPOINTS)}:{rng.randint(1, 4)}"
            run = tailrace.start_sync(
                source, target, "--interval=20ms", env={"TAILRACE_FAILPOINT": failpoint}
            )
            for _ in range(rng.randint(1, 5)):
                time.sleep(rng.random() / 4)
                operations(1)
            if run.status == 1:
                raise CheckFailedError(
                    f"seed {seed}, round {number}: tailrace failed\n{run.output}"
                )
            run.kill()
            operations(rng.randint(0, 3))
            if number % 4 == 0 or number == rounds:
                tailrace.sync_once(source, target)
                tailrace.run("verify", source.url, target.url)
