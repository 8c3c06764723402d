"""A seeded random workload over few keys, in tables with edge cases for merging."""

import random

QUOTED_TABLE = '"a b"."_odd [x]*.`é"'
QUOTED_DIRECTORY = "a%20b.%5Fodd%20%5Bx%5D%2A%2E%60é"
OPTIONS = ("--format", "_odd*=json", "--key", "people=code")

_SCHEMA = f"""
    create table orders (id int primary key, status text, note text, "it's" bytea, year int,
                         month text, old int);
    alter table orders alter note set storage external, alter "it's" set storage external;

    create schema "a b";
    create table {QUOTED_TABLE} ("k.1" int, "`k 2`" text, "Operation" text, "A" text, a bytea,
        year int, _corrupt_record text, _metadata int, primary key ("k.1", "`k 2`"));
    alter table {QUOTED_TABLE} alter "A" set storage external, alter a set storage external;

    create table events (kind text, amount float8, old int);
    create table people (code int unique, name text, "Name" real);
    create table ranks (id int primary key deferrable, name text);
    alter table events replica identity full;
    alter table people replica identity full;
    alter table ranks replica identity full;
    insert into ranks select n, n from generate_series(1, 4) n;

    create table extremes (id int primary key, "d.d" date, "`t`" timestamp, tz timestamptz,
                           small numeric(9, 2), wide numeric(38, 10), free numeric, f real,
                           g float8, yes boolean, big bigint, j jsonb, b bytea, list int[]);
    insert into extremes values
        (1, '0044-03-15 BC', '0044-03-15 10:00:00.5 BC', '0044-03-15 10:00:00.5+00 BC', -9999999.99,
         9999999999999999999999999999.9999999999, 'NaN', '-0', '-0', true, -9223372036854775808,
         '{{"a": "\\n"}}', '\\x00ff', '{{1,null}}'),
        (2, 'infinity', 'infinity', 'infinity', 0, -0.0000000001, 1e50, 'NaN', 'Infinity', false,
         9223372036854775807, 'null', '', '{{}}'),
        (3, '-infinity', '-infinity', '-infinity', 1.5, 0, 1.50, 7.038531e-26, 5e-324, null,
         null, null, null, null),
        (4, '1582-10-10', '2026-03-08 02:30', '1582-10-10 00:00:00.000001+00', null, null, null,
         '-Infinity', 1.7976931348623157e308, null, null, null, null, null);
    alter table {QUOTED_TABLE} add f real, add g float8, add d date, add n numeric(5, 2);

    create table emptied (id int primary key);
    insert into emptied values (1);
    create table untouched (id int primary key);"""


class RandomWorkload:
    """Generates source scripts, each followed by a tailrace run."""

    def __init__(self, seed):
        self._rng = random.Random(seed)

    def write(self, tailrace, source, lake):
        """Runs every step except the last sync, whose changes stay pending at the source."""

        def sync(script, *options):
            source.sql(script + self._generate_changes(60))
            tailrace.run("sync", source.url, f"{lake}/", "--once", *options)

        sync(f"{_SCHEMA};", *OPTIONS)
        sync("delete from emptied;")
        sync("", "--recopy", "orders", "--recopy", "e*", "--recopy", "_odd*")
        # Random truncates vary which tables still contain snapshot rows.
        for table in self._rng.sample(["orders", "events", "people", QUOTED_TABLE], 2):
            source.sql(f"truncate {table}")
        sync("update extremes set id = -id;")
        source.sql("alter table orders add added int; alter table events add added int")
        sync("update orders set added = id where id % 2 = 0;")
        sync("alter table orders drop old; alter table events drop old;")
        # A long chain of key updates on a row with unchanged TOAST values.
        source.sql(f"""
            {self._generate_changes(40)}
            insert into orders (id, note, "it's")
            values (100, {self._make_large()}, {self._make_large()});
            {"update orders set id = id + 1 where id >= 100;" * 3}
            update orders set note = null where id >= 100;
            {"update orders set id = id + 1 where id >= 100;" * 3}
            insert into events values ('zero', 0), ('zero', '-0'), ('-zero', 0), ('-zero', '-0');
            delete from events where (kind, amount::text) in (('zero', '-0'), ('-zero', '0'));""")

    def _generate_changes(self, count):
        generators = [
            self._change_order,
            self._change_special_table,
            self._change_event,
            self._change_person,
        ]
        changes = [make() for _ in range(count) for make in generators]
        return ";\n".join([*changes, "update ranks set id = id % 4 + 1;"])

    def _make_large(self):
        return f"'{self._rng.randrange(10**6):06}{'x' * 2400}'"

    def _make_value(self):
        return self._rng.choice(
            ["null", "''", self._make_large(), self._make_large(), self._make_large()]
        )

    def _change_order(self):
        return self._change_keyed_table(
            "orders", "id", "status", "note", '"it\'s"', {"month": "'May'"}
        )

    def _change_special_table(self):
        others = {
            '"`k 2`"': self._rng.choice(["''", "'null'"]),
            "_corrupt_record": r"E'\r\n\u2028'",
            "f": self._rng.choice(["'-0'", "'NaN'", "7.038531e-26"]),
            "g": self._rng.choice(["'-0'", "'-Infinity'", "5e-324"]),
            "d": self._rng.choice(["'infinity'", "'0044-03-15 BC'"]),
            "n": self._rng.choice(["'NaN'", "1.5"]),
        }
        return self._change_keyed_table(QUOTED_TABLE, '"k.1"', '"Operation"', '"A"', "a", others)

    def _change_keyed_table(self, table, key, small, large, other_large, others):
        rng = self._rng
        one, two = rng.sample(range(10), 2)

        def change_key(old, new):
            return f"""update {table} set {key} = {new} where {key} = {old}
                       and not exists (select from {table} where {key} = {new})"""

        insert = f"""
            insert into {table} ({key}, year, {large}, {other_large}, {", ".join(others)})
            values ({one}, {two}, {self._make_value()}, {self._make_value()},
                    {", ".join(others.values())})
            on conflict do nothing"""
        update = f"update {table} set {{}} where {key} = {one}"
        return rng.choice(
            [
                *[insert] * 3,
                update.format(f"{small} = {rng.choice(['null', two])}"),
                update.format(f"{rng.choice([large, other_large])} = {self._make_value()}"),
                change_key(one, two),
                f"{change_key(one, -1)}; {change_key(two, one)}; {change_key(-1, two)}",
                f"delete from {table} where {key} = {one}",
            ]
        )

    def _change_event(self):
        kind = self._rng.choice(["null", "'NULL'"])
        amount = self._rng.choice(["null", "'0'", "'-0'", "'NaN'"])
        one = f"ctid = (select min(ctid) from events where amount::text = {amount})"
        return self._rng.choice(
            [
                *[f"insert into events (kind, amount) values ({kind}, {amount})"] * 2,
                f"update events set kind = {kind} where {one}",
                f"delete from events where {one}",
            ]
        )

    def _change_person(self):
        old, new = self._rng.choices(["null", "null", "null", 1, 2, 3], k=2)
        name = self._rng.choice(["null", "'a'"])
        one = f"ctid = (select min(ctid) from people where code is not distinct from {old})"
        key_is_unused = f"not exists (select from people where code = {new})"
        return self._rng.choice(
            [
                *[f"insert into people select {new}, {name}, '-0' where {key_is_unused}"] * 2,
                f"update people set name = {name} where {one}",
                f"update people set code = {new} where {one} and {key_is_unused}",
                f"delete from people where {one}",
            ]
        )
