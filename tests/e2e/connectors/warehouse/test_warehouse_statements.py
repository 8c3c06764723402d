"""The SQL, statement counts and files sent to a warehouse."""

import os
import re
import time

import pytest
import sqlglot

from harness import REPOSITORY_ROOT
from harness.clients.warehouses import extract_statement
from harness.faults.failpoints import make_failpoint_arguments
from support.warehouse_helpers import (
    ROWS,
    create_tables,
    list_staging_objects,
    only_on_warehouses,
    write_changes,
)

GOLDEN = REPOSITORY_ROOT / "tests/data/golden_sql"


def normalize_sql(sql, warehouse):
    for pattern, word in [
        (rf"(?i){warehouse.schema}\b", "sales"),
        (r"(?i)(_stage|_load)_[0-9a-f_]+(-\w+)?", r"\1"),
        (r"\b([0-9a-f]{16,}|\d{11,})\b", "1"),
        (r"IS '1 \{.*", "IS '1 {}'"),
        (r"/proc/\w+/fd/\d+", "/file"),
        (r"FILES = \('\d+'\)", "FILES = ('file')"),
        (r"'\{(?:[^'\\]|\\.)*'", "'{}'"),
        (r"state/table/\d+", "state/table/1"),
    ]:
        sql = re.sub(pattern, word, sql)
    return sql


def extract_statements(script):
    """Yields the statements without the scripting syntax, which sqlglot cannot parse."""
    for line in script.splitlines():
        if condition := re.fullmatch(r"IF (.*) THEN (RAISE|SIGNAL) .*; END IF;", line):
            yield f"SELECT {condition[1]}"
        elif line not in ("BEGIN ATOMIC", "END"):
            yield line


@pytest.mark.every_variant
def test_sql_matches_golden_file_and_parses(tailrace, source, warehouse, recording_proxy):
    """Set TAILRACE_RECORD=1 to regenerate the golden file."""
    source.sql("""
        create table item (
            id int primary key, flag bool, big bigint, ratio real, price numeric(9, 2), body text,
            bytes bytea, day date, clock time, seen timestamp, moment timestamptz, doc jsonb);
        alter table item alter body set storage external;
        insert into item (id, body) select n, repeat('x', 9000) from generate_series(1, 3) n;
        create table bag (n int); alter table bag replica identity full;
        insert into bag values (1), (1)""")
    tailrace.sync_once(source, warehouse)
    source.sql("""
        update item set id = 9 where id = 1; delete from item where id = 2;
        delete from bag where ctid = '(0,1)'""")
    tailrace.sync_once(source, warehouse)
    source.sql("""
        alter table item add more int default 7, drop flag, alter price type numeric(12, 2);
        alter table item rename big to large""")
    tailrace.sync_once(source, warehouse)
    tailrace.run("verify", source.url, warehouse.url)
    source.sql("alter table item replica identity full")
    for strategy in "staged", "insert-delete", "insert-merge":
        tailrace.sync_once(source, warehouse)
        source.sql("update item set large = 1")
        tailrace.sync_once(source, warehouse, f"--strategy=item={strategy}")

    lines = {
        line
        for sql in recording_proxy.statements
        for line in normalize_sql(sql, warehouse).splitlines()
    }
    text = "".join(f"{line}\n" for line in sorted(lines))
    file = GOLDEN / f"{warehouse.kind}.sql"
    if os.environ.get("TAILRACE_RECORD"):
        file.write_text(text)
    assert text.splitlines() == file.read_text().splitlines()
    for sql in extract_statements(text):
        parsed = sqlglot.parse_one(sql, read=warehouse.server.vendor)
        assert not isinstance(parsed, sqlglot.exp.Command) or sql.startswith("ALTER"), sql


@only_on_warehouses("snowflake", "databricks")
def test_cycle_sends_planned_statements_and_idle_cycle_sends_none(
    tailrace, source, warehouse, recording_proxy
):
    source.sql("create table a (id int primary key, n int); create table other (n int)")
    plan = tailrace.sync_once(source, warehouse, "--dry-run", "--table=a").output
    planned = re.search(r"per cycle: (\d+) if it has changed, and (\d+) for the whole", plan)
    run = tailrace.start_sync(source, warehouse, "--interval=50ms", "--table=a")
    for count in 1, 2, 3:
        before = len(recording_proxy.statements)
        source.sql(f"insert into a values ({count}, 0); update a set n = n + 1")
        run.wait_for_same(source, warehouse, "select * from a")
        time.sleep(1)
    cycle = set(recording_proxy.statements[before:])  # The driver sends a PUT twice.
    assert len(cycle) <= int(planned[1]) + int(planned[2])
    assert any("BETWEEN 1 AND 3" in sql and "MERGE" in sql for sql in cycle)

    before = len(recording_proxy.requests)
    for _ in range(12):
        source.sql("insert into other values (1)")
        time.sleep(0.25)
    assert recording_proxy.requests[before:] == []
    run.stop()


def test_large_batch_is_split_into_uniquely_named_files(
    tailrace, source, warehouse, recording_proxy
):
    source.sql("create table a as select n as id from generate_series(1, 1100) n")
    tailrace.run("copy", source.url, warehouse.url, "--batch-size=100")
    uploads = [extract_statement(item) or item.path for item in recording_proxy.requests]
    uploads = [item for item in uploads if re.match(r"PUT|.*(upload_id|parquet\?over)", item)]
    assert len(set(uploads)) == 11
    assert list_staging_objects(warehouse) == []
    assert warehouse.tables() == ["a"]
    tailrace.run("verify", source.url, warehouse.url)  # The query result has several pages.
    warehouse.sql("delete from a where id = 1050")
    tailrace.run("verify", source.url, warehouse.url, status=3).assert_output_contains("1050")


@only_on_warehouses("bigquery")
def test_files_are_staged_in_bucket_and_removed(tailrace, source, warehouse, stores, tmp_path):
    store = stores.create_cloud_store("gcs", tmp_path)
    (warehouse.server.home / "gcs").write_text(store.environment["STORAGE_EMULATOR_HOST"])
    tailrace.environment = store.environment | warehouse.environment
    warehouse.options = f"&bucket={store.url}"
    create_tables(source)
    tailrace.sync_once(source, warehouse, **make_failpoint_arguments("after-stage"))
    assert len(store.names()) == 1
    store.write("tailrace/another.parquet", b"not ours")
    tailrace.sync_once(source, warehouse, "--batch-size=2")
    write_changes(source)
    tailrace.sync_once(source, warehouse)
    source.assert_same_rows(warehouse, ROWS)
    assert store.names() == ["tailrace/another.parquet"]


@pytest.mark.further
@only_on_warehouses("bigquery")
def test_commit_of_over_a_hundred_tables_is_finished_after_a_kill(tailrace, source, warehouse):
    names = [f"t{number}" for number in range(101)]
    source.sql("".join(f"create table {name} (n int primary key);" for name in names))
    tailrace.sync_once(source, warehouse, "--mode=none", timeout=200)
    source.sql("".join(f"insert into {name} values (1);" for name in names))
    tailrace.sync_once(source, warehouse, **make_failpoint_arguments("before-step"), timeout=200)
    rows = " union all ".join(f"select '{name}', n from {name}" for name in names)
    assert len(warehouse.sql(rows)) == 99
    tailrace.sync_once(source, warehouse, timeout=200)
    source.assert_same_rows(warehouse, rows)


@only_on_warehouses("databricks")
def test_large_transaction_is_split_into_blocks_within_size_limit(
    tailrace, source, warehouse, recording_proxy
):
    source.sql("create table a (id int primary key, text text)")
    tailrace.sync_once(source, warehouse)
    source.sql("insert into a select n, repeat('x', 1000) from generate_series(1, 60000) n")
    tailrace.sync_once(source, warehouse, "--memory=1MiB")
    writes = [
        len(re.findall(r"(?m)^MERGE INTO \S+`a` ", sql)) for sql in recording_proxy.statements
    ]
    assert max(writes) < 100 < sum(writes)
    source.assert_same_rows(warehouse, "select count(*), sum(id) from a")
