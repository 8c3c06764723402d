"""External readers of a lake: the Spark job, the documented views, and plain file readers."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet
import pytest

from harness import REPOSITORY_ROOT
from harness.assertions import CheckFailedError, assert_rows_equal
from harness.clients.lake import Lake
from harness.clients.spark import PACKAGE, run_spark_submit
from harness.faults.failpoints import make_failpoint_arguments
from harness.processes import run_command
from support.feed_helpers import Feed, make_maxwell, make_maxwell_insert
from support.lake_workload import QUOTED_DIRECTORY, QUOTED_TABLE, RandomWorkload

PAGE = REPOSITORY_ROOT / "docs/connectors/lake-merging.md"
PLAIN_TABLES = ["orders", "events", "people", "ranks", "extremes", "emptied", "untouched"]


@pytest.fixture
def duckdb_connection():
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
        yield connection.execute("set timezone = 'UTC'")


def get_columns(source, table):
    return source.sql(f"""
        select attname from pg_attribute
        where attrelid = '{table}'::regclass and attnum > 0 and not attisdropped order by attnum""")


def expect_source(source, table, relation):
    """Loads DuckDB's rows into a duplicate table, so that PostgreSQL formats both results."""
    cells = [
        f"#{index}" if kind == "BLOB" else f"#{index}::text"
        for index, kind in enumerate(relation.types, 1)
    ]
    with source.connect() as connection:
        connection.execute(f"create temporary table duplicate (like {table})")
        with connection.cursor().copy("copy duplicate from stdin") as copy:
            for row in relation.select(", ".join(cells)).fetchall():
                copy.write_row(row)
        actual, expected = (
            [row for (row,) in connection.execute(f"select t::text from {name} t")]
            for name in ("duplicate", table)
        )
    assert_rows_equal(table, actual, expected)


def create_documented_view(duckdb_connection, lake, table):
    """Runs the documented SQL for `table` and returns the view."""
    usage, macros = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)
    sql = macros + usage.replace("orders", table).replace("'lake/", f"'{lake}/")
    duckdb_connection.execute(re.sub("create (macro|view)", r"create or replace \1", sql))
    return duckdb_connection.view(table)


def count_manifest_rows(directory):
    return sum(json.loads(file.read_text())["row_count"] for file in directory.rglob("_*.json"))


@pytest.mark.parametrize("seed", [1, 2])
def test_documented_views_equal_the_source(tailrace, source, duckdb_connection, tmp_path, seed):
    lake = tmp_path / "lake"
    RandomWorkload(seed).write(tailrace, source, lake)
    tailrace.run("sync", source.url, f"{lake}/", "--once")

    for table in "orders", "extremes", "emptied", "untouched", "events", "ranks":
        expect_source(source, table, create_documented_view(duckdb_connection, lake, table))
    for table, message in {
        "people": "differ only in case",
        QUOTED_DIRECTORY: "not in Parquet",
        "absent": "has no table",
    }.items():
        with pytest.raises(duckdb.InvalidInputException, match=message):
            duckdb_connection.execute(f"select lake_table('{lake}/', '{table}')")

    # pyarrow and DuckDB also read the raw directories directly.
    for directory in lake.glob("raw/*/*"):
        if directory.name == QUOTED_DIRECTORY:
            counts = [
                len(
                    duckdb_connection.read_json(f"{directory}/*/*/*.jsonl", columns={"year": "int"})
                )
            ]
        else:
            files = list(directory.rglob("*.parquet"))
            counts = [
                len(
                    duckdb_connection.read_parquet(f"{directory}/*/*/*.parquet", union_by_name=True)
                ),
                sum(len(pyarrow.parquet.ParquetFile(file).read()) for file in files),
            ]
        assert set(counts) == {count_manifest_rows(directory)}, directory


def test_view_created_before_changes_reflects_later_changes(
    tailrace, source, duckdb_connection, tmp_path
):
    source.sql("""
        create table orders (shop text, id int, operation text, note text, primary key (shop, id));
        alter table orders alter note set storage external;
        insert into orders select n % 2, n / 2, 'new', repeat(n::text, 3000)
        from generate_series(0, 3) n;
        create table events (kind text); alter table events replica identity full;
        insert into events values ('a'), ('a')""")
    tailrace.run("sync", source.url, "lake/", "--once")
    for table in "orders", "events":
        expect_source(
            source, table, create_documented_view(duckdb_connection, tmp_path / "lake", table)
        )

    source.sql("""
        update orders set shop = 'moved', operation = null where shop = '1';
        insert into events values ('b'); alter table orders add later int""")
    tailrace.run("sync", source.url, "lake/", "--once")
    for table in "orders", "events":
        expect_source(
            source, table, create_documented_view(duckdb_connection, tmp_path / "lake", table)
        )


def test_view_handles_declared_keys_new_types_and_unknown_rows(
    tailrace, source, duckdb_connection, tmp_path
):
    lake = tmp_path / "lake"
    source.sql("""
        create table codes (code int, key text, op int, image text, _seq int, operation int);
        insert into codes (code, key) values (1, 'a'), (1, 'b'), (null, 'c'), (null, 'c'), (2, 'd');
        create table retyped (id int primary key, amount float8); insert into retyped values (1, 1);
        create table notes (id int primary key, status text, note text);
        alter table notes alter note set storage external;
        insert into notes values (1, 'new', repeat('x', 3000));
        create table bag (kind text); insert into bag values ('a');
        alter table codes replica identity full; alter table bag replica identity full""")
    unloaded = "--mode=notes=none", "--mode=bag=none"
    tailrace.run(
        "sync", source.url, "lake/", "--once", "--key=codes=code", "--loaded-at", *unloaded
    )
    source.sql("""
        delete from codes where ctid = '(0,3)'; update codes set operation = 7 where code = 2;
        alter table retyped alter amount type bigint using 9007199254740993;
        update notes set status = 'paid'; delete from bag; insert into bag values ('a')""")
    tailrace.run("sync", source.url, "lake/", "--once")
    for table in "codes", "retyped", "bag":
        view = create_documented_view(duckdb_connection, lake, table)
        expect_source(source, table, view.select("* exclude _tailrace_loaded_at"))
    assert create_documented_view(duckdb_connection, lake, "notes").fetchall() == []

    source.sql("insert into bag values ('b')")
    tailrace.run(
        "sync", source.url, "lake/", "--once", **make_failpoint_arguments("before-manifest")
    )
    with pytest.raises(duckdb.InvalidInputException, match="being published"):
        create_documented_view(duckdb_connection, lake, "bag")


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ("--table=t --key=k", "insert into t values (1, 'b')"),
        ("--table=twice=t --key=k", "update twice set v = 'c' where v = 'a'"),
        ("--table=east=t --table=west=t", "insert into west values (1, 'b')"),
    ],
    ids=["declared", "in_snapshot", "shared"],
)
def test_no_merge_loses_a_row_with_a_duplicate_key(
    tailrace, source, duckdb_connection, tmp_path, options, change
):
    source.sql("""
        create table t (k int, v text); insert into t values (1, 'a');
        create table twice (like t); insert into twice values (1, 'a'), (1, 'b');
        alter table t replica identity full; alter table twice replica identity full;
        create table east (k int primary key, v text); insert into east values (1, 'a');
        create table west (like east including all)""")
    tailrace.run("sync", source.url, "lake/", "--once", *options.split())
    source.sql(change)
    tailrace.run("sync", source.url, "lake/", "--once")
    tailrace.run("copy", "lake/", "copy.duckdb", status=1).assert_output_contains(
        "two rows had this key"
    )
    with pytest.raises(duckdb.InvalidInputException, match="two rows had the key"):
        create_documented_view(duckdb_connection, tmp_path / "lake", "t").fetchall()


def test_redelivered_insert_is_no_duplicate_in_a_lake(tailrace, duckdb_connection, tmp_path):
    feed = Feed(tailrace, Lake(tmp_path / "lake"))
    feed.apply(make_maxwell_insert(key=(), id=1, v="a"), options=("--key", "id"))
    feed.apply(make_maxwell_insert(key=(), id=1, v="a"))
    assert create_documented_view(duckdb_connection, tmp_path / "lake", "t").fetchall() == [
        ("1", "a")
    ]
    feed.apply(make_maxwell_insert(key=(), id=1, v="b"))
    tailrace.run("copy", "lake/", "copy.duckdb", status=1).assert_output_contains(
        "two rows had this key"
    )


def test_year_column_that_a_feed_adds_is_null_in_older_files(tailrace, duckdb_connection, tmp_path):
    feed = Feed(tailrace, Lake(tmp_path / "lake"))
    feed.apply(make_maxwell_insert(id=1))
    feed.apply(make_maxwell_insert(id=2, year=1999))
    files = duckdb_connection.read_parquet(
        f"{tmp_path}/lake/raw/changes/t/*/*/*.parquet", union_by_name=True
    )
    assert sorted(files.select("id, year").fetchall()) == [("1", None), ("2", "1999")]


def test_feed_stops_while_its_directories_hide_a_column(tailrace, duckdb_connection, tmp_path):
    lake = tmp_path / "lake"
    feed = Feed(tailrace, Lake(lake))
    feed.apply(make_maxwell_insert(id=1, year=1999))
    # These are the directory keys that release 0.1 wrote.
    for path in lake.rglob("*.json"):
        path.write_text(path.read_text().replace("/commit_", "/"))
    for path in sorted(lake.rglob("commit_*"), reverse=True):
        path.rename(path.with_name(path.name.removeprefix("commit_")))
    feed.apply(make_maxwell_insert(id=2, year=2001), status=1).assert_output_contains(
        "column year", "--recopy '*'"
    )
    feed.sync("--recopy", "*")
    files = duckdb_connection.read_parquet(
        f"{lake}/raw/changes/t/*/*/*.parquet", union_by_name=True
    )
    assert set(files.filter("operation = 'I'").select("year").fetchall()) == {("1999",), ("2001",)}


@pytest.mark.further
def test_spark_refuses_a_duplicate_key(tailrace, tmp_path):
    feed = Feed(tailrace, Lake(tmp_path / "lake"))
    feed.apply(make_maxwell_insert(key=(), id=1, v="a"), options=("--key", "id"))
    feed.apply(make_maxwell_insert(key=(), id=1, v="b"))
    job = PACKAGE / "tailrace/spark.py", tmp_path / "lake", tmp_path / "current"
    with pytest.raises(CheckFailedError, match="had the same key"):
        run_spark_submit(tmp_path, {}, *job)


def test_package_is_imported_without_spark():
    script = "import sys, tailrace; print('pyspark' in sys.modules)"
    assert (
        run_command([sys.executable, "-c", script], env={"PYTHONPATH": str(PACKAGE)}) == "False\n"
    )


@pytest.fixture
def unpublished_lake(tailrace, source, tmp_path):
    RandomWorkload(seed=3).write(tailrace, source, tmp_path / "plain")
    lake = shutil.copytree(tmp_path / "plain", tmp_path / "lake {a,b} [1]* %41")
    # The last commit is left with some files published, some staged, and no manifests.
    tailrace.run(
        "sync", source.url, f"{lake}/", "--once", **make_failpoint_arguments("before-publish")
    )
    first, *others = json.loads((lake / "_tailrace/state.json").read_text())["pending"]
    assert others
    os.renames(lake / first["staged"], lake / first["manifest"]["file"])
    return lake


@pytest.mark.further
def test_spark_merges_a_lake(unpublished_lake, source, duckdb_connection, tmp_path):
    output = tmp_path / "current"
    zone = {"spark.sql.session.timeZone": "America/New_York"}
    run_spark_submit(tmp_path, zone, PACKAGE / "tailrace/spark.py", unpublished_lake, output)
    tables = {QUOTED_DIRECTORY: QUOTED_TABLE, **{table: table for table in PLAIN_TABLES}}
    assert {directory.name for directory in output.iterdir()} == set(tables)
    for entity, table in tables.items():
        files = [str(file) for file in (output / entity).glob("*.parquet")]
        assert pyarrow.parquet.read_schema(files[0]).names == get_columns(source, table)
        expect_source(source, table, duckdb_connection.read_parquet(files))


@pytest.mark.further
def test_spark_rejects_corrupt_lake(unpublished_lake, tailrace, source, tmp_path):
    tailrace.run("copy", source.url, "timed/", "--table", "ranks", "--loaded-at")
    probe = Path(__file__).with_name("spark_checks.py")
    run_spark_submit(
        tmp_path, {"spark.sql.ansi.enabled": "false"}, probe, unpublished_lake, tmp_path
    )
    results = json.loads((tmp_path / "answers.json").read_text())
    for kind in "snapshots", "changes":
        assert results.pop(kind) == count_manifest_rows(tmp_path / "plain/raw" / kind / "orders")
    rows = [f"{key}|{name}" for key, name, has_timestamp in results.pop("rows") if has_timestamp]
    assert_rows_equal("current_table", rows, source.sql("select * from ranks"))
    for case, pattern in {
        "case": "people has.* differ only in case\n  fix: set spark.sql.caseSensitive",
        "no table": "has no table x' or `y\n  fix:",
        "no lake": "is not a lake",
        "no connector": "cannot reach nosuch://lake: .*\n  fix:",
        "no file": r"ranks/.*/snapshot.parquet is missing\n  fix: restore",
        "no manifest": "/_snapshot.parquet.json is missing",
        "size": r"/snapshot.parquet has \d+ bytes, but",
        "not parquet": "ranks cannot be merged: .*/snapshot.parquet",
        "row count": "/snapshot.parquet has 4 rows, but its manifest says 5",
        "order": "/_snapshot.parquet.json .* has been altered",
        "not json": "/_snapshot.parquet.json cannot be read",
        "outside": "state.json cannot be read: .* not in raw/",
        "newer": "state.json is in format version 2.*\n  fix: upgrade",
        "into the lake": "^1: error: .* among the lake's own files",
        "over other files": "^1: error: .* holds thesis.txt",
        "no match": r"^1: error: .* has no table z\*",
        "globs": r"^0: public.untouched -> .*/some/untouched\n$",
        "again": "^0: public.untouched",
    }.items():
        assert re.search(pattern, results[case]), f"{case}: {results[case]}"


def test_redelivered_key_change_is_no_duplicate_in_a_lake(tailrace, duckdb_connection, tmp_path):
    feed = Feed(tailrace, Lake(tmp_path / "lake"))
    events = [
        make_maxwell_insert(key=(), id=1, v="a"),
        make_maxwell("update", {"id": 2, "v": "a"}, {"id": 1}, key=()),
    ]
    feed.apply(*events, options=("--key", "id"))
    feed.apply(*events)
    view = create_documented_view(duckdb_connection, tmp_path / "lake", "t")
    assert view.fetchall() == [("2", "a")]
    tailrace.run("copy", "lake/", "copy.duckdb")
