"""`verify` reports exactly the differences, and `--repair` repairs only those."""

import itertools
import shlex

import pytest

from harness.samples.type_samples import COMMON, OTHER
from support.copy_helpers import every_target, execute_on_both, expect_query_rows, run_copy

ENGINES = ("postgres", "duckdb", "sqlite")


def run_verify(tailrace, source, target, options="", status=0):
    return tailrace.run(
        "verify", source.url, target.url, "--json", *shlex.split(options), status=status
    )


def list_differences(run):
    """Returns sorted lines such as `changed id=1 a,b`."""
    return sorted(
        f"{item['kind']} {item['key']} {','.join(item['columns'])}".strip()
        for table in run.json()["tables"]
        for item in table["differences"]
    )


def get_counts(run):
    return [(t["missing"], t["extra"], t["changed"]) for t in run.json()["tables"]]


@pytest.mark.parametrize(
    ("source_engine", "target_engine"), list(itertools.product(ENGINES, repeat=2))
)
def test_differences_are_reported_and_repaired(
    tailrace, servers, installation, source_engine, target_engine
):
    source = servers.database("source", source_engine, installation, tailrace.directory)
    target = servers.target(target_engine, installation, tailrace.directory)
    source.sql("""
        create table t (id integer primary key, a text, b integer);
        create table bag (n integer, a text);
        insert into t values (1, 'same', 1), (2, 'lost', 2), (3, '', 3), (4, 'a', null);
        insert into bag values (1, 'x'), (1, 'x'), (1, 'x'), (2, null)""")
    run_copy(tailrace, source, target)
    assert run_verify(tailrace, source, target).json()["equal"]

    target.sql("""
        delete from t where id = 2; insert into t values (5, 'new', 5);
        update t set a = null where id = 3; update t set a = 'A', b = 0 where id = 4;
        delete from bag; insert into bag values (1, 'x'), (2, null), (2, null)""")
    run = run_verify(tailrace, source, target, "--table t", status=3)
    assert list_differences(run) == [
        "changed id=3 a",
        "changed id=4 a,b",
        "extra id=5",
        "missing id=2",
    ]
    assert run.json()["tables"][0]["columns"] == {"a": 2, "b": 1}
    assert get_counts(run_verify(tailrace, source, target, "--table bag", status=3)) == [(2, 1, 0)]

    run = run_verify(tailrace, source, target, "--repair")
    assert [table["result"] for table in run.json()["tables"]] == ["repaired", "repaired"]
    for query in ("select id, a, b from t", "select n, a from bag"):
        expect_query_rows(target, query, *source.sql(query))


@every_target
@pytest.mark.each_engine
def test_each_type_equals_only_its_replicated_value(tailrace, source, target):
    def quote_literal(value):
        return "'" + value.replace("'", "''") + "'"

    samples = COMMON | OTHER
    for number, (name, values) in enumerate(samples.items()):
        rows = ", ".join(f"({n}, {quote_literal(value)})" for n, value in enumerate(values))
        samples[name] = f"""create table t{number} (n int primary key, v {name});
                            insert into t{number} values {rows}, (-1, null)"""
    source.sql(";".join(samples.values()))
    run_copy(tailrace, source, target)
    assert run_verify(tailrace, source, target).json()["equal"]

    shift = "update t{0} set v = (select v from t{0} where n = 0) where n = -1"
    source.sql(";".join(shift.format(number) for number in range(len(samples))))
    run = run_verify(tailrace, source, target, status=3)
    assert list_differences(run) == ["changed n=-1 v"] * len(samples)


def test_values_are_compared_semantically(tailrace, source, postgres_target):
    source.sql("""
        create table t (id int primary key, n numeric, d date, j jsonb, c char(4), s int);
        insert into t values (1, 1.50, '2020-01-02', '{"a": 1, "b": [2]}', 'a', 7),
                             (2, 1.5, '2020-01-02', '{"a": 1}', 'a', 7)""")
    postgres_target.sql("""
        create table t (id bigint primary key, n float8, d timestamptz, j text, c text, s text);
        insert into t values (1, 1.5, '2020-01-02 00:00+00', '{"b":[2],"a":1}', 'a', '7'),
                             (2, 1.5000001, '2020-01-02 00:00+01', '{"a": 2}', 'A', '007')""")
    run = run_verify(tailrace, source, postgres_target, status=3)
    assert list_differences(run) == ["changed id=2 n,d,j,c,s"]


@every_target
def test_many_differences_are_repaired_in_bounded_memory(tailrace, source, target):
    source.sql("""create table t (id int primary key, v text);
                  insert into t select n, repeat('v', 50) from generate_series(1, 30000) n""")
    run_copy(tailrace, source, target)
    source.sql("""delete from t where id % 3 = 0; update t set v = 'new' where id % 3 = 1;
                  insert into t select n, 'more' from generate_series(30001, 35000) n""")
    run = run_verify(tailrace, source, target, "--memory 64KiB --show 2", status=3)
    assert get_counts(run) == [(5000, 10000, 10000)]
    assert len(list_differences(run)) == 6
    run_verify(tailrace, source, target, "--memory 64KiB --repair")
    source.assert_same_rows(target, "select id, v from t")


@every_target
def test_stored_pipeline_mapping_is_honoured(tailrace, source, target):
    source.sql("""
        create table t (id int primary key, v text, secret text); create table left_out (n int);
        insert into t values (1, 'a', 's'), (2, 'b', 's'), (3, 'c', 's')""")
    options = "--table t=u --exclude-columns secret --deletes mark"
    tailrace.sync_once(source, target, *options.split())
    source.sql("delete from t where id = 2")
    tailrace.sync_once(source, target)
    assert get_counts(run_verify(tailrace, source, target)) == [(0, 0, 0)]

    target.sql("update u set v = 'x' where id = 1; insert into u (id, v) values (9, 'extra')")
    run_verify(tailrace, source, target, "--repair")
    expect_query_rows(target, "select id, v from u where not _tailrace_deleted", "1|a", "3|c")
    expect_query_rows(target, "select id from u where _tailrace_deleted", "2", "9")


def test_pipeline_with_pending_changes_is_not_repaired(tailrace, source, postgres_target):
    source.sql("create table bag (n int); alter table bag replica identity full")
    tailrace.sync_once(source, postgres_target)
    source.sql("insert into bag values (1)")
    tailrace.run(
        "verify", source.url, postgres_target.url, "--repair", status=3
    ).assert_output_contains("not repaired")
    expect_query_rows(postgres_target, "table bag")
    tailrace.sync_once(source, postgres_target)
    expect_query_rows(postgres_target, "table bag", "1")


@every_target
def test_missing_target_objects_are_differences(tailrace, source, target):
    source.sql("""create table a (id int primary key, v text); insert into a values (1, 'v');
                  create table b (id int primary key); insert into b values (1)""")
    target.sql("create table a (id int primary key, own text); insert into a values (1, 'own')")
    run = run_verify(tailrace, source, target, status=3)
    assert [table["lacks"] for table in run.json()["tables"]] == [["column v"], ["the table"]]
    run_verify(tailrace, source, target, "--repair --exclude-columns a=v")
    expect_query_rows(target, "select a.id, own, b.id from a, b", "1|own|1")


@every_target
def test_where_limits_both_the_comparison_and_the_repair(tailrace, source, target):
    execute_on_both(source, target, "create table t (id int primary key, region text)")
    source.sql("insert into t values (1, 'east'), (2, 'west'), (3, 'west')")
    target.sql("insert into t values (3, 'east'), (4, 'east'), (5, 'west')")
    where = "--where \"t=region = 'east'\""
    run = run_verify(tailrace, source, target, where, status=3)
    assert list_differences(run) == ["changed id=3 region", "extra id=4", "missing id=1"]
    run_verify(tailrace, source, target, f"{where} --repair")
    expect_query_rows(target, "select id, region from t", "1|east", "3|west", "5|west")


def test_tables_that_share_a_target_are_compared_together(tailrace, source, postgres_target):
    source.sql("""create table east (id int primary key); insert into east values (1);
                  create table west (id int primary key); insert into west values (2)""")
    tailrace.sync_once(source, postgres_target, "--table", "east=t", "--table", "west=t")
    assert get_counts(run_verify(tailrace, source, postgres_target)) == [(0, 0, 0)]
    postgres_target.sql("delete from t where id = 1")
    run_verify(tailrace, source, postgres_target, "--table east=t --repair", status=3)
    expect_query_rows(postgres_target, "table t", "2")


@every_target
def test_keyless_table_is_repaired_by_target_key(tailrace, source, target):
    source.sql("create table t (id int, v text); insert into t values (1, 'new'), (2, 'b')")
    target.sql("""create table t (id int primary key, v text, own text);
                  insert into t values (1, 'old', 'kept'), (2, 'b', 'kept')""")
    assert list_differences(run_verify(tailrace, source, target, "--repair")) == ["changed id=1 v"]
    expect_query_rows(target, "select id, v, own from t", "1|new|kept", "2|b|kept")


@pytest.mark.parametrize("target", ["sqlite"], indirect=True)
def test_repair_matches_sqlite_key_representation(tailrace, source, target):
    source.sql("""create table t (at timestamp primary key, v text);
                  insert into t values ('2020-01-02 03:04:05', 'new')""")
    target.sql("""create table t (at timestamp primary key, v text);
                  insert into t values ('2020-01-02T03:04:05', 'old'),
                                       ('2021-01-02T03:04:05', 'extra')""")
    run_verify(tailrace, source, target, "--repair")
    expect_query_rows(target, "select at, v from t", "2020-01-02T03:04:05|new")


def test_repair_skips_and_reports_rejected_row(tailrace, source, postgres_target):
    source.sql("create table t (id int primary key, n int); insert into t values (1, 1), (2, -2)")
    postgres_target.sql("create table t (id int primary key, n int check (n > 0))")
    run_verify(tailrace, source, postgres_target, "--repair", status=3).assert_output_contains(
        "row id=2"
    )
    expect_query_rows(postgres_target, "table t", "1|1")
