"""Interoperability with Debezium's source connector and its JDBC sink."""

from contextlib import suppress

import psycopg
import pytest

from harness.assertions import CheckFailedError
from harness.samples.debezium_samples import LARGE, MODES, OWN_TYPES, SAMPLES, TOO_LONG
from harness.servers.kafka_connect import WITHOUT_SCHEMAS, KafkaConnectServer, make_jdbc_url
from support.type_helpers import create_tables, get_column_name

COLUMNS = ", ".join(map(get_column_name, SAMPLES))
# Debezium uses the last topic for logical decoding messages, which belong to no table.
TOPICS = "public.key*", "public.large", "public.emptied", "message"
# Without these expected types, a target that stored everything as text would pass.
CREATED_TYPES = {
    "smallint": "smallint",
    "real": "real",
    "numeric": "numeric",
    "numeric(18,2)": "numeric",
    "bytea": "bytea",
    "date": "date",
    "time": "time without time zone",
    "timestamp": "timestamp without time zone",
    "timestamptz": "timestamp with time zone",
    "interval": "interval",
    "uuid": "uuid",
    "json": "json",
    "integer[]": "integer[]",
}


@pytest.fixture
def connect(kafka, servers):
    """Depends on `kafka` and `servers`, so that Connect stops before they are cleaned up."""
    with KafkaConnectServer(kafka.address) as connect:
        yield connect


def create_source(source):
    source.sql(OWN_TYPES)
    create_tables(source, SAMPLES)
    definitions = ", ".join(f"{get_column_name(name)} {name} storage external" for name in LARGE)
    # Debezium decodes some values differently in a snapshot and in the WAL. Keyless rows are
    # matched by value, so they must all come from the WAL.
    source.sql(f"""
        truncate keyless;
        create table large (n int primary key, hits int, {definitions});
        insert into large select n, 0, {", ".join(LARGE.values())} from generate_series(1, 3) n;
        create table emptied (n int primary key); insert into emptied values (1), (2);
        create table ages as select 1 as n, interval '{TOO_LONG}' as age""")


def write_changes(source):
    source.sql(f"""
        insert into keyed select n + 100, {COLUMNS} from keyed;
        insert into keyed (n) select n + 200 from keyed where n < 100;
        update keyed set ({COLUMNS}) = (select {COLUMNS} from keyed o where o.n = keyed.n - 200)
        where n >= 200;
        update keyed set n = n + 200 where n between 100 and 199;
        insert into keyed (n) values (999); delete from keyed where n = 999;

        insert into keyless select keyed.* from keyed, generate_series(1, 2) where n < 100;
        delete from keyless where ctid in (select min(ctid) from keyless group by n);
        update keyless set n = n + 100;

        update large set hits = 1 where n < 3; update large set n = 4 where n = 2;
        truncate emptied; insert into emptied values (3)""")


def list_differences(source, target, table, types, cast_templates):
    """Returns the types and rows whose target value, cast to the source type, differs."""
    found = {}
    with source.connect() as source_session, target.connect() as target_session:
        for name in types:
            column = get_column_name(name)
            expected = source_session.execute(
                f"select n, {column}::text from {table} order by n"
            ).fetchall()
            actual = target_session.execute(
                f"select n, {column}::text from {table} order by n"
            ).fetchall()
            assert [n for n, _ in actual] == [n for n, _ in expected], table
            cast_template = cast_templates.get(name, "%s::text")
            for (n, value), (_, arrived) in zip(expected, actual, strict=True):
                try:
                    [read] = source_session.execute(
                        f"select ({cast_template})::{name}::text", [arrived]
                    ).fetchone()
                except psycopg.DataError:
                    read = arrived
                if read != value:
                    found[name, n] = arrived
    return found


def expect_arrival(source, target, mode):
    changed = {}
    for table in ("keyed", "keyless"):
        for (name, n), arrived in list_differences(
            source, target, table, SAMPLES, mode.input_expressions
        ).items():
            value = dict(enumerate(SAMPLES[name])).get(n % 100)
            changed.setdefault((name, value), set()).add(arrived)
    assert {item: changed[item] for item in changed.keys() - mode.changed} == {}
    assert mode.changed - changed.keys() == set()
    assert list_differences(source, target, "large", LARGE, mode.input_expressions) == {
        (name, updated): None for name in mode.null_when_omitted for updated in (1, 4)
    }
    source.assert_same_rows(target, "select n, hits from large")
    source.assert_same_rows(target, "table emptied")


def expect_created_types(target):
    types = ", ".join(f"pg_typeof({get_column_name(name)})" for name in CREATED_TYPES)
    [found] = target.sql(f"select {types} from keyed limit 1")
    assert found.split("|") == list(CREATED_TYPES.values())


@pytest.mark.parametrize(
    "modes",
    [
        pytest.param(["default", "strings"], id="default_and_strings"),
        pytest.param(["rounded", "nanoseconds"], id="others", marks=pytest.mark.further),
    ],
)
@pytest.mark.further
def test_every_type_arrives_as_debezium_captured_it(
    tailrace, connect, kafka, source, servers, installation, subtests, modes
):
    # The modes share a test, since starting Kafka Connect is most of its cost.
    create_source(source)
    prefixes = {mode: f"{kafka.name}_{mode}" for mode in modes}
    for mode, prefix in prefixes.items():
        connect.capture(source, prefix, {"skipped.operations": "none", **MODES[mode].settings})
    connect.catch_up(source)
    write_changes(source)
    connect.catch_up(source)

    for mode, prefix in prefixes.items():
        with subtests.test(mode):
            target = servers.target("postgres", installation, tailrace.directory)
            topics = ",".join(f"{prefix}.{topic}" for topic in TOPICS)
            tailrace.run("sync", kafka.url(topics), target.url, "--once")
            expect_arrival(source, target, MODES[mode])
            if mode == "default":
                expect_created_types(target)

            ages = "sync", kafka.url(f"{prefix}.public.ages"), target.url, "--once", "--name=ages"
            if mode == "strings":
                tailrace.run(*ages)
                source.assert_same_rows(target, "table ages")
            else:
                tailrace.run(*ages, status=1).assert_output_contains("column age", "interval")


@pytest.mark.further
def test_events_without_schemas_arrive(tailrace, connect, kafka, source, postgres_target):
    # Without a schema, dates are indistinguishable from numbers and decimal scales are unknown.
    source.sql("""
        create table plain (
            id bigint primary key, done boolean, share float8, name text,
            body text storage external);
        insert into plain values (9007199254740993, true, 0.1, 'ß水🌊', repeat('long ', 900)),
            (1, null, 1e300, '', null), (2, false, 5e-324, null, 'short')""")
    connect.capture(source, kafka.name, WITHOUT_SCHEMAS)
    connect.catch_up(source)
    source.sql("""
        update plain set done = not done; update plain set id = -id where id > 2;
        delete from plain where id = 2; insert into plain values (3)""")
    connect.catch_up(source)
    tailrace.run("sync", kafka.url(f"{kafka.name}.*"), postgres_target.url, "--once")
    source.assert_same_rows(
        postgres_target, "select id, done, share::float8, name, body from plain"
    )


@pytest.mark.further
def test_debezium_sink_reads_tailrace_events(tailrace, connect, kafka, source, postgres_target):
    definitions = """
        create table orders (
            id bigint primary key, paid boolean, few smallint, many int, share float8, note text,
            code varchar(9), amount numeric(12, 2), ratio numeric, scan bytea, day date, hour time,
            seen timestamp, placed timestamptz, token uuid, detail jsonb, tags text[]);
        create table emptied (id int primary key)"""
    postgres_target.sql(definitions)
    source.sql(f"""
        {definitions}; alter table orders replica identity full; insert into emptied values (1);
        insert into orders
        select n, true, -32768, n, 0.1, 'ß水🌊', '', -1234.5, 1e-20, '\\x00ff', '2024-02-29',
            '23:59:59.999999', '1969-12-31 23:59:59.999999', '2024-03-31 02:30:00.000001+05:45',
            md5(n::text)::uuid, '{{"a": [1.5]}}', '{{a,"b c"}}'
        from generate_series(1, 9) n""")
    write = "sync", source.url, kafka.url(kafka.name, {"partitions": 3}), "--once"
    tailrace.run(*write)
    source.sql("""
        insert into orders (id) values (10); update orders set note = null, many = 0 where id < 4;
        update orders set id = -id where id in (3, 4); delete from orders where id = 5;
        truncate emptied; insert into emptied values (2)""")
    tailrace.run(*write)

    topics = [f"{kafka.name}.public.{table}" for table in ("orders", "emptied")]
    settings = {"truncate.enabled": "true", "consumer.override.isolation.level": "read_committed"}
    # Arrays and numerics without a scale arrive as strings, which the server must cast.
    settings["connection.url"] = make_jdbc_url(postgres_target) + "?stringtype=unspecified"
    connect.sink(kafka.name, topics, postgres_target, settings)

    def has_arrived():
        with suppress(CheckFailedError):
            source.assert_tables_equal(postgres_target)
            return True
        return False

    try:
        connect.wait_until("the sink to catch up", has_arrived, timeout=60)
    finally:  # Reports which rows differ.
        source.assert_tables_equal(postgres_target)
