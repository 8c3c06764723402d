"""Helpers that create tables of sample values per type and compare source with target."""

import re
from decimal import Decimal

from harness.clients.duckdb import Duckdb
from harness.samples.type_samples import COMMON, OTHER, SINCE_14

INTERVAL_PARTS = " || ' ' || ".join(
    f"extract({part} from {{0}})::bigint"
    for part in ("year", "month", "day", "hour", "minute", "microseconds")
)


def move_era_to_end(text):
    return text.replace(" (BC)", "") + " BC" if "(BC)" in text else text


# For types that the engines format differently: PostgreSQL SQL, DuckDB SQL, and a normalizer.
TEXT_FORMATS = {
    r"boolean": ("{}::text", "{}::varchar", str),
    r"real|double precision": ("{}::text", "{}::varchar", lambda text: repr(float(text))),
    r"money|numeric\(.*\)": ("{}::numeric::text", "{}::varchar", Decimal),
    r"bytea": ("encode({}, 'hex')", "lower(hex({}))", str),
    r"date|timestamp[^\[]*": ("{}::text", "{}::varchar", move_era_to_end),
    r"interval[^\[]*": (INTERVAL_PARTS, INTERVAL_PARTS, str),
    r".*": ("case when num_nulls({0}) = 0 then format('%s', {0}) end", "{}::varchar", str),
}


def get_column_name(type_name):
    return "c_" + re.sub(r"\W+", "_", type_name.replace("[]", "_array"))


def quote_literal(value):
    return "null" if value is None else "'" + value.replace("'", "''") + "'"


def create_tables(source, samples):
    definitions = ", ".join(f"{get_column_name(name)} {name}" for name in samples)
    # The last row is all NULL.
    rows = ", ".join(
        f"({n}, "
        f"{', '.join(quote_literal(dict(enumerate(item)).get(n)) for item in samples.values())})"
        for n in range(max(map(len, samples.values())) + 1)
    )
    source.sql(f"""
        create table keyed (n int primary key, {definitions});
        create table keyless (n int, {definitions});
        alter table keyless replica identity full;
        insert into keyed values {rows};
        insert into keyless table keyed union all table keyed""")


def expect_values(source, target, samples):
    """Compares column by column, so that a failure names the type."""
    in_duckdb = isinstance(target, Duckdb)
    with source.connect() as source_session, target.connect() as target_session:
        target_session.execute("set timezone = 'UTC'")
        for name in samples:
            pattern = next(item for item in TEXT_FORMATS if re.fullmatch(item, name))
            postgres, duckdb, normalize = TEXT_FORMATS[pattern if in_duckdb else ".*"]
            for table in ("keyed", "keyless"):
                results = []
                for session, text in (
                    (source_session, postgres),
                    (target_session, duckdb if in_duckdb else postgres),
                ):
                    query = (
                        f"select n, {text.format(get_column_name(name))} from {table} order by n"
                    )
                    rows = session.execute(query).fetchall()
                    results.append([(n, cell and normalize(cell)) for n, cell in rows])
                assert results[1] == results[0], f"{name} in {table}"


def expect_exact_sync(tailrace, source, target, samples, *options):
    columns = ", ".join(map(get_column_name, samples))
    create_tables(source, samples)
    tailrace.sync_once(source, target, *options)
    expect_values(source, target, samples)

    # The old row images come from the WAL, and must match the rows of the initial load.
    source.sql(f"""
        insert into keyed select n + 100, {columns} from keyed;
        update keyed set ({columns}) = (select {columns} from keyed o where o.n = keyed.n + 101)
        where n < 100;
        delete from keyless where ctid in (select min(ctid) from keyless group by n);
        update keyless set n = n + 100;
        insert into keyless select * from keyed where n < 100""")
    tailrace.sync_once(source, target, *options)
    expect_values(source, target, samples)

    source.sql("update keyed set n = n + 1000; delete from keyless where n >= 100")
    tailrace.sync_once(source, target, *options)
    expect_values(source, target, samples)


def get_all_type_samples(installation):
    return COMMON | OTHER | (SINCE_14 if installation.major >= 14 else {})
