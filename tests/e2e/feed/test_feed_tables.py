"""The columns, keys and names of tables created from a feed's events."""

import pytest

from harness.clients.database import list_sorted_tables
from harness.clients.lake import Lake
from support.feed_helpers import (
    Feed,
    add_schema,
    make_canal,
    make_debezium,
    make_maxwell,
    make_maxwell_insert,
    make_wal2json,
)

TOAST = "__debezium_unavailable_value"


@pytest.fixture(params=["postgres", "duckdb", "sqlite", "mariadb"])
def feed(request, tailrace, servers, installation, tmp_path):
    return Feed(tailrace, servers.target(request.param, installation, tmp_path))


@pytest.fixture
def postgres_feed(tailrace, postgres_target):
    return Feed(tailrace, postgres_target)


def make_raw_event(data):
    return '{"database":"shop","table":"t","type":"insert","primary_key_columns":["id"],' + data


@pytest.mark.every_variant
def test_columns_widen_without_precision_loss(feed):
    feed.apply(make_maxwell_insert(id=1, n=7, later=None, mixed=9007199254740993))
    feed.apply(
        make_raw_event('"data":{"id":2,"n":0.12345678901234567890123,"later":5,"added":"new"}}')
    )
    feed.apply(make_raw_event('"data":{"id":"c","n":1.5E+30,"later":null,"mixed":{"a": [1.10]}}}'))
    feed.apply(make_maxwell("update", {"id": "1", "added": "kept"}, old={"added": None}))
    assert feed.list_rows("select id, n, later + 1, mixed, added from t") == [
        "1|7|<null>|9007199254740993|kept",
        "2|0.12345678901234567890123|6|<null>|new",
        'c|1500000000000000000000000000000|<null>|{"a":[1.10]}|<null>',
    ]


@pytest.mark.every_variant
def test_declared_types_widen_in_a_key_too(feed):
    narrow, wide = {"id": "smallint", "p": "decimal(4,2)"}, {"id": "bigint", "p": "decimal(9,3)"}
    feed.apply(make_canal("INSERT", [{"id": "1", "p": "10.25"}], narrow))
    feed.apply(make_canal("INSERT", [{"id": "5000000000", "p": "123456.125"}], wide))
    feed.apply(make_canal("DELETE", [{"id": "1", "p": "10.25"}], narrow))
    assert feed.list_rows() == ["5000000000|123456.125"]


def test_float_widened_to_text_is_not_cast(feed):
    feed.apply(make_canal("INSERT", [{"id": "1", "v": "0.30000000000000004"}], {"v": "double"}))
    run = feed.apply(make_canal("INSERT", [{"id": "2", "v": "abc"}], {"v": "text"}), status=1)
    run.assert_output_contains("line 2", "column v", "text can store any value")
    assert feed.list_rows() == ["1|0.30000000000000004"]


def test_feed_replicates_to_warehouse(tailrace, warehouse):
    feed = Feed(tailrace, warehouse)
    feed.apply(make_maxwell_insert(id=1, v=None), make_maxwell_insert(id=2, v=None))
    feed.apply(
        make_maxwell_insert(id=1, v="x", added=3),
        make_maxwell("delete", {"id": 1}),
        make_maxwell_insert(id=3, v="y"),
    )
    assert feed.list_rows("select id, v, added from t") == ["2|<null>|<null>", "3|y|<null>"]


def test_feed_replicates_to_lake(tailrace, store, duckdb_target):
    feed = Feed(tailrace, Lake(store))
    tailrace.environment = store.environment
    feed.apply(make_maxwell_insert(id=1, n=1, v=None), make_maxwell_insert(id=2, n=2, v=None))
    feed.apply(make_maxwell_insert(id=2, n=2.5, v=7, added="x"), make_maxwell("delete", {"id": 1}))
    tailrace.run("copy", feed.target.url, duckdb_target.url)
    assert duckdb_target.sql("select id, n, v, added from t") == ["2|2.5|7|x"]


@pytest.mark.every_variant
def test_redelivery_leaves_no_stale_row(feed):
    key_changes = [
        make_maxwell_insert(id=1, v="a"),
        make_maxwell_insert(id=2, v="b"),
        make_maxwell("update", {"id": 3}, {"id": 2}),
    ]
    feed.apply(*key_changes)
    run = feed.apply(
        *key_changes, make_maxwell("delete", {"id": 1}), make_maxwell("delete", {"id": 3})
    )
    assert feed.list_rows() == []
    run = feed.apply(
        make_maxwell_insert(id=4, v="d"),
        make_maxwell("delete", {"id": 4}),
        make_maxwell_insert(id=5, v="e"),
    )
    run.assert_output_excludes("target was missing")
    assert feed.list_rows() == ["5|e"]


def test_table_without_key_is_a_multiset(feed):
    feed.apply(*[make_maxwell_insert(key=(), a=1, b=None)] * 3)
    feed.apply(
        make_maxwell("update", {"a": 1, "b": None, "c": "x"}, {"c": None}, key=()),
        make_maxwell("delete", {"a": 1, "b": None}, key=()),
    )
    assert feed.list_rows() == ["1|<null>|<null>", "1|<null>|x"]


def test_missing_key_fails_the_run_and_can_be_declared_later(tailrace, target):
    feed = Feed(tailrace, target)
    feed.apply(
        make_debezium("r", after={"id": 1, "v": "a"}), make_debezium("r", after={"id": 2, "v": "b"})
    )
    run = feed.apply(make_debezium("d", before={"id": 1, "v": ""}), status=1)
    run.assert_output_contains("no known key", "--key")
    run = feed.apply(make_debezium("u", after={"id": 2, "v": "c"}), status=1)
    run.assert_output_contains("line 4", "--key")
    feed.sync("--key", "id")
    assert feed.list_rows() == ["2|c"]
    feed.sync("--key", "v", status=1).assert_output_contains("its key is now (v)", "--recopy")
    feed.path.write_text("")
    feed.apply(
        make_debezium("r", after={"id": 1, "v": "z"}), options=("--key", "v", "--recopy", "*")
    )
    assert feed.list_rows() == ["1|z"]


def test_existing_target_table_defines_key_and_types(postgres_feed):
    feed = postgres_feed
    feed.target.sql("""
        create type mood as enum ('sad', 'glad');
        create table t (id int primary key, at timestamp(3), m mood, note text, own int default 7);
        insert into t (id) values (9)""")
    row = {"id": 1, "at": "2024-02-29 05:33:37.523000", "m": "sad", "note": None}
    feed.apply(make_debezium("c", after=row), status=1).assert_output_contains(
        "already holds rows", "--mode"
    )
    assert list_sorted_tables(feed.target) == ["t"]
    feed.sync("--mode", "merge")
    feed.apply(make_debezium("u", after={**row, "m": "glad", "note": 5}))
    assert feed.list_rows() == ["1|2024-02-29 05:33:37.523|glad|5|7", "9|<null>|<null>|<null>|7"]
    assert feed.list_rows("select pg_typeof(note) from t where id = 1") == ["text"]
    run = feed.apply(
        make_debezium("u", after={**row, "at": "2024-02-29 05:33:37.523001"}), status=1
    )
    run.assert_output_contains("line 3", "row id=1", "column at")


def test_existing_target_column_keeps_its_type(postgres_feed):
    postgres_feed.target.sql("create table t (id int primary key, d date)")
    postgres_feed.apply(make_maxwell_insert(id=1, d=None))
    postgres_feed.apply(make_maxwell_insert(id=2, d=18000), status=1).assert_output_contains(
        "column d", "not a valid date"
    )
    assert postgres_feed.list_rows("select pg_typeof(d) from t") == ["date"]


def test_key_is_not_cast_to_another_representation(feed):
    feed.apply(make_maxwell_insert(id=True, v=1))
    feed.apply(make_maxwell_insert(id="x", v=2), status=1).assert_output_contains("column id")
    assert feed.list_rows("select v from t") == ["1"]


def test_truncate_alone_empties_existing_target_table(postgres_feed):
    postgres_feed.target.sql("create table t (id int primary key); insert into t values (9)")
    postgres_feed.apply(
        make_debezium("t"), make_debezium("t", table="unknown"), options=("--mode", "merge")
    )
    assert postgres_feed.list_rows() == []
    postgres_feed.apply(make_debezium("c", after={"id": 1}), make_debezium("u", after={"id": 1}))
    assert postgres_feed.list_rows() == ["1"]


def test_identity_of_wal2json_is_the_key(postgres_feed):
    postgres_feed.apply(
        make_wal2json("I", {"id": 1, "v": 1}), make_wal2json("I", {"id": 2, "v": 2})
    )
    postgres_feed.apply(
        make_wal2json("U", {"id": 3, "v": 1}, {"id": 1}), make_wal2json("D", None, {"id": 2})
    )
    assert postgres_feed.list_rows() == ["3|1"]
    postgres_feed.apply(
        make_wal2json("U", {"id": 4, "v": 1}, {"v": 1}), status=1
    ).assert_output_contains("identifies no row")


def test_changed_key_keeps_its_large_values(postgres_feed):
    postgres_feed.apply(make_debezium("r", after={"id": 1, "v": "large"}), options=("--key", "id"))
    postgres_feed.apply(
        make_debezium("d", before={"id": 1, "v": None}, lsn=7),
        "null",
        make_debezium("c", after={"id": 2, "v": TOAST}, lsn=7),
    )
    assert postgres_feed.list_rows() == ["2|large"]
    run = postgres_feed.apply(make_debezium("c", after={"id": 3, "v": TOAST}, lsn=8), status=1)
    run.assert_output_contains("line 5", "column v", "REPLICA IDENTITY FULL")


def test_zero_date_becomes_null_and_is_reported(postgres_feed):
    rows = [{"id": "1", "d": "0000-00-00"}, {"id": "2", "d": "2024-02-29"}]
    postgres_feed.apply(
        make_canal("INSERT", rows, {"id": "int", "d": "date"})
    ).assert_output_contains("zero date")
    assert postgres_feed.list_rows("select id, d + 1 from t") == ["1|<null>", "2|2024-03-01"]
    postgres_feed.apply(make_canal("TRUNCATE", None, None))
    assert postgres_feed.list_rows() == []


def test_same_named_tables_are_merged_only_on_request(tailrace, target):
    feed = Feed(tailrace, target)
    feed.add(make_maxwell("insert", {"id": 1, "a": 1}, database="east"))
    feed.add(make_maxwell("insert", {"id": 2, "b": "x"}, database="west"))
    feed.sync(status=1).assert_output_contains("east.t and west.t", "--schema")
    feed.sync("--table", "*.t=t")
    feed.apply(make_maxwell("insert", {"id": 3, "a": 0.5}, database="north"))
    assert feed.list_rows() == ["1|1|<null>", "2|<null>|x", "3|0.5|<null>"]


def test_excluded_data_is_never_written(postgres_feed):
    feed = postgres_feed
    feed.add(
        make_maxwell_insert(id=1, ssn="secret"),
        make_maxwell_insert("audit", id=1),
        make_maxwell_insert(id=None, ssn="secret"),
    )
    feed.sync("--exclude-columns", "SSN", status=1).assert_output_contains("case-sensitive")
    options = "--exclude-columns", "ssn", "--exclude", "audit", "--on-error", "skip-row"
    run = feed.apply('{"ssn": "secret', options=options, status=3)
    feed.apply(make_maxwell_insert(id=2, ssn="secret"), make_maxwell_insert("audit", id=2))
    assert feed.list_rows() == ["1", "2"]
    assert "audit" not in list_sorted_tables(feed.target)
    assert len(feed.list_rejects()) == 2
    assert "secret" not in run.output + str(feed.list_rejects()) + str(
        feed.list_rows("table _tailrace_tables")
    )


def test_names_are_treated_as_literal_text(tailrace, target):
    feed = Feed(tailrace, target)
    special_name = "a\"; drop table t; --'"
    types = {"id": "int); drop table t; --", special_name: "x"}
    feed.apply(
        make_maxwell_insert(id=1),
        {
            **make_canal("INSERT", [{"id": "1", special_name: special_name}], types),
            "table": special_name,
        },
    )
    quoted = '"' + special_name.replace('"', '""') + '"'
    assert feed.list_rows(f"select {quoted} from {quoted}") == [special_name]
    assert feed.list_rows() == ["1"]


def test_rejected_row_reports_its_line_and_is_retried_after_new_columns(postgres_feed):
    feed = postgres_feed
    feed.target.sql("create table t (id int primary key, n int constraint small check (n < 9))")
    feed.add(
        make_maxwell_insert(id=1, n=1),
        make_maxwell_insert(id=2, n=10),
        make_maxwell_insert(id=3, n=3),
    )
    feed.sync(status=1).assert_output_contains("line 2", "row id=2")
    feed.sync("--on-error", "skip-row", status=3)
    assert [reject["message"][:7] for reject in feed.list_rejects()] == ["line 2:"]
    feed.apply(make_maxwell_insert(id=4, n=4, added="x"))
    feed.target.sql("alter table t drop constraint small")
    feed.tailrace.run("rejects", feed.target.url, "--retry")
    assert feed.list_rows() == ["1|1|<null>", "2|10|<null>", "3|3|<null>", "4|4|x"]


def test_table_stays_suspended_until_feed_is_reread(postgres_feed):
    feed = postgres_feed
    feed.target.sql("create table t (id int primary key constraint small check (id < 9))")
    feed.apply(
        make_maxwell_insert(id=10),
        make_maxwell_insert("u", id=1),
        options=("--on-error", "skip-table"),
        status=3,
    )
    feed.target.sql("alter table t drop constraint small")
    feed.apply(
        make_maxwell_insert(id=2), make_maxwell_insert("u", id=2), status=3
    ).assert_output_contains("--recopy")
    assert (feed.list_rows(), feed.list_rows("table u")) == ([], ["1", "2"])
    feed.sync("--recopy", "*")
    assert (feed.list_rows(), feed.list_rows("table u")) == (["10", "2"], ["1", "2"])


@pytest.mark.parametrize("strategy", ["staged", "insert-delete", "grouped", "ordered"])
def test_strategies_and_soft_deletes_yield_same_rows(tailrace, target, strategy):
    feed = Feed(tailrace, target)
    options = "--strategy", strategy, "--deletes", "mark"
    feed.apply(make_maxwell_insert(id=1, v="a"), make_maxwell_insert(id=2, v="b"), options=options)
    feed.apply(
        make_maxwell_insert(id=2, v="b"),
        make_maxwell("update", {"id": 3, "v": "c"}, {"id": 2, "v": "b"}),
        make_maxwell("delete", {"id": 1, "v": "a"}),
        make_maxwell("update", {"id": 4, "v": "d"}, {}),
        options=options,
    )
    assert feed.list_rows("select id, v from t where _tailrace_deleted") == ["1|a", "2|b"]
    assert feed.list_rows("select id, v from t where not _tailrace_deleted") == ["3|c", "4|d"]


def test_new_epoch_empties_table_despite_late_events(postgres_feed):
    def row(key, epoch):
        return add_schema(make_debezium("c", after={"id": key}, epoch=epoch), id="int32")

    postgres_feed.apply(row(1, epoch=5), options=("--key", "id"))
    postgres_feed.apply(row(2, epoch=5), row(3, epoch=6))
    postgres_feed.apply(row(4, epoch=5), make_debezium("t", epoch=6), row(5, epoch=6))
    assert postgres_feed.list_rows() == ["3", "5"]


def test_dry_run_and_schema_change_stop_alter_nothing(tailrace, target):
    feed = Feed(tailrace, target)
    feed.apply(make_maxwell_insert(id=1), options=["--dry-run"]).assert_output_contains(
        "shop.t", "new table"
    )
    feed.sync()
    feed.apply(make_maxwell_insert(id=2, v=1), options=["--dry-run"]).assert_output_contains(
        "column v is new"
    )
    feed.sync("--on-schema-change", "stop", status=1).assert_output_contains("column v is new")
    assert feed.list_rows() == ["1"]


def test_canal_enums_and_sets_arrive_as_labels(postgres_feed):
    types = {"id": "int", "e": "ENUM('2','it''s, )')", "s": "set('a','b','c')"}
    values = [("1", "5"), ("2", "0"), ("0", None), ("it's, )", "a,b")]
    rows = [{"id": str(index), "e": e, "s": s} for index, (e, s) in enumerate(values)]
    postgres_feed.apply(make_canal("INSERT", rows, types))
    assert postgres_feed.list_rows() == ["0|2|a,c", "1|it's, )|", "2||<null>", "3|it's, )|a,b"]
    run = postgres_feed.apply(make_canal("INSERT", [{"id": "9", "s": "8"}], types), status=1)
    run.assert_output_contains("column s", "no label")


def test_decimal_keys_match_by_value(feed):
    feed.apply(
        make_raw_event('"data":{"id":1.50,"v":"a"}}'), make_raw_event('"data":{"id":20.0,"v":"b"}}')
    )
    feed.apply(
        make_maxwell("delete", {"id": 1.5}),
        make_maxwell("update", {"id": 20, "v": "c"}, {"v": "b"}),
    )
    assert feed.list_rows() == ["20|c"]


def test_wal2json_1_old_row_is_not_treated_as_key(postgres_feed):
    def make_message(kind, **fields):
        return {"change": [{"kind": kind, "schema": "public", "table": "t", **fields}]}

    inserts = [
        make_message("insert", columnnames=["a", "b"], columnvalues=[1, b]) for b in (None, 2)
    ]
    delete = make_message("delete", oldkeys={"keynames": ["a"], "keyvalues": [1]})
    postgres_feed.apply(*inserts, delete)
    assert postgres_feed.list_rows() == ["1|2"]
    postgres_feed.apply(delete, status=1).assert_output_contains("no known key", "--key")


def test_debezium_values_without_a_schema_are_decoded_by_the_target_types(postgres_feed):
    postgres_feed.target.sql("""
        create table t (id int primary key, price numeric(9, 2), ratio numeric, day date,
            millis timestamp(3), micros timestamp, scan bytea)""")
    row = {"id": 1, "price": "+y4=", "ratio": {"scale": 3, "value": "BNI="}, "day": 365}
    row |= {"millis": 1_700_000_000_123, "micros": 1_700_000_000_000_001, "scan": "AP8="}
    postgres_feed.apply(make_debezium("c", after=row))
    assert postgres_feed.list_rows() == [
        "1|-12.34|1.234|1971-01-01|2023-11-14 22:13:20.123|2023-11-14 22:13:20.000001|\\x00ff"
    ]
    run = postgres_feed.apply(make_debezium("u", after={**row, "micros": row["millis"]}), status=1)
    run.assert_output_contains("column micros", "unit")


def test_event_with_too_many_columns_is_invalid(postgres_feed):
    wide_row = {f"c{number}": number for number in range(4096)}
    postgres_feed.add(make_maxwell_insert(id=1, **wide_row), make_maxwell_insert(id=2))
    postgres_feed.sync(status=1).assert_output_contains("line 1", "4,096 columns")
    postgres_feed.sync("--on-error", "skip-row", status=3)
    assert postgres_feed.list_rows() == ["2"]
