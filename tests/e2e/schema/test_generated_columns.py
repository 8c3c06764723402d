"""Generated columns have the source's values in every target, even if the WAL omits them."""

import json

import pytest

from harness.clients.statement_log import LOG_EVERY_STATEMENT, record_statements
from support.copy_helpers import expect_query_rows

PLANK = """
    create table plank (id int primary key, w int, area int generated always as (w * h) {}, h int);
    insert into plank (id, w, h) values (1, 2, 3), (2, 4, null)"""
WRITES = "insert into plank (id, w, h) values (3, 5, 6); update plank set h = h + 1, id = id + 10"
# PostgreSQL 18 replicates stored columns only if the publication includes them.
PUBLICATION = "create publication without_generated for all tables"
USE_PUBLICATION = ("--publication", "without_generated")


def stream_changes(tailrace, source, target, changes):
    """Executes `changes` on the source, and expects them to arrive without a reload."""
    source.sql(changes)
    run = tailrace.sync_once(source, target)
    run.assert_output_excludes("reloading it")
    return run


@pytest.mark.every_postgres
def test_stored_column_reaches_the_target(tailrace, source, target):
    source.sql(PLANK.format("stored"))
    tailrace.sync_once(source, target)
    stream_changes(tailrace, source, target, WRITES)
    source.assert_same_rows(target, "select * from plank")


def test_virtual_column_reaches_the_target(tailrace, source, target):
    source.sql(PLANK.format("virtual"))
    tailrace.sync_once(source, target)
    stream_changes(tailrace, source, target, WRITES)
    source.assert_same_rows(target, "select * from plank")


@pytest.mark.every_postgres
def test_keyless_table_with_a_stored_column_stays_writable(tailrace, source, target):
    source.sql(PLANK.format("stored").replace("primary key", ""))
    tailrace.sync_once(source, target, "--fix-source")
    stream_changes(tailrace, source, target, f"{WRITES}; delete from plank where w = 2")
    source.assert_same_rows(target, "select * from plank")


def test_keyless_table_with_a_virtual_column_is_not_published(tailrace, source, postgres_target):
    source.sql(PLANK.format("virtual").replace("primary key", ""))
    run = tailrace.sync_once(source, postgres_target, "--fix-source", status=1)
    run.assert_output_contains("plank", "area")
    source.sql(WRITES)
    assert source.publications() == []


@pytest.mark.every_postgres
def test_unchanged_toast_inputs_are_read_from_the_source(tailrace, source, duckdb_target):
    source.sql(f"""
        create table post (id int primary key, title text, body text, views int,
            body_hash text generated always as (md5(body)) stored,
            full_hash text generated always as (md5(title || body)) stored);
        alter table post alter title set storage external, alter body set storage external;
        insert into post (id, title, body)
        select n, 'title', repeat(n::text, 9000) from generate_series(1, 5) n; {PUBLICATION}""")
    columns = "id,title,views,body_hash,full_hash"
    tailrace.sync_once(source, duckdb_target, *USE_PUBLICATION, "--columns", columns)
    changes = """
        update post set title = 'new' where id = 1;
        update post set title = repeat('t', 9000) where id = 2;
        update post set id = 20 where id = 2;
        update post set views = 1 where id = 3;
        update post set title = 'deleted' where id = 4; delete from post where id = 4;
        update post set title = 'early' where id = 5;
        update post set body = repeat('b', 9000) where id = 5;
        insert into post (id, title, body) values (6, 'inserted', repeat('6', 9000));
        update post set title = 'updated' where id = 6"""
    stream_changes(tailrace, source, duckdb_target, changes)
    assert sorted(duckdb_target.sql("from post")) == sorted(
        source.sql("select id, title, views, body_hash, full_hash from post")
    )


def test_failed_evaluation_reloads_the_table_and_hides_its_inputs(tailrace, source, duckdb_target):
    function = "create or replace function parse(text) returns int immutable return {}"
    source.sql(f"""{function.format("length($1)")};
        create table t (id int primary key, ssn text,
            n int generated always as (parse(ssn)) stored);
        {PUBLICATION}""")
    tailrace.sync_once(source, duckdb_target, *USE_PUBLICATION, "--columns", "id,n")
    source.sql(f"insert into t (id, ssn) values (1, 'secret'); {function.format('$1::int')}")
    run = tailrace.sync_once(source, duckdb_target)
    run.assert_output_contains("22P02", "reloading it")
    run.assert_output_excludes("secret")
    expect_query_rows(duckdb_target, "from t", "1|6")


def test_virtual_column_schema_changes_are_replicated(tailrace, source, duckdb_target):
    source.sql("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)")
    tailrace.sync_once(source, duckdb_target)
    for change in (
        "add scaled int generated always as (n * 2) virtual",
        "drop scaled, add scaled int generated always as (n * 3) virtual",
        "rename n to amount",
        "drop scaled",
    ):
        source.sql(f"alter table t {change}; update t set id = id + 10 where id % 10 = 1")
        tailrace.sync_once(source, duckdb_target)
        source.assert_same_rows(duckdb_target, "select * from t")


def test_one_query_evaluates_a_batch(tailrace, start_server, duckdb_target):
    server = start_server(*LOG_EVERY_STATEMENT)
    source = server.database()
    source.sql(PLANK.format("virtual"))
    tailrace.sync_once(source, duckdb_target)
    inserts = "insert into plank (id, w, h) select n, n, 2 from generate_series(10, 2000) n"
    with record_statements(server) as statements:
        stream_changes(tailrace, source, duckdb_target, inserts)
    assert sum("(w * h)" in statement.sql for statement in statements) == 1
    source.assert_same_rows(duckdb_target, "select sum(area) from plank")


def test_last_changes_of_a_dropped_table_are_evaluated(tailrace, source, duckdb_target):
    source.sql(PLANK.format("virtual"))
    tailrace.sync_once(source, duckdb_target)
    stream_changes(tailrace, source, duckdb_target, "update plank set h = 7; drop table plank")
    expect_query_rows(duckdb_target, "select id, area from plank", "1|14", "2|28")


def test_expression_over_a_system_column_is_rejected(tailrace, source, duckdb_target):
    source.sql(f"""create table t (id int primary key,
        relation bigint generated always as (tableoid::bigint) stored); {PUBLICATION}""")
    run = tailrace.sync_once(source, duckdb_target, *USE_PUBLICATION, status=1)
    run.assert_output_contains("column relation", "--exclude-columns")


def test_ordinary_column_of_existing_table_is_populated(tailrace, source, postgres_target):
    source.sql(PLANK.format("virtual"))
    postgres_target.sql("create table plank (id int primary key, w int, area int not null, h int)")
    source.sql("update plank set h = 1")
    tailrace.sync_once(source, postgres_target)
    stream_changes(tailrace, source, postgres_target, WRITES)
    source.assert_tables_equal(postgres_target)


def test_missing_generated_column_is_added_to_existing_pipeline(tailrace, source, postgres_target):
    source.sql(PLANK.format("virtual"))
    postgres_target.sql("create table plank (id int primary key, w int, area int, h int)")
    tailrace.sync_once(source, postgres_target)
    # Rewrites the target to what release 0.1.0 stored when it omitted the column.
    state = json.loads(postgres_target.sql("select state from _tailrace_tables")[0])
    omitted_column = state["schema"]["columns"].pop(2)
    del omitted_column["source_expression"]
    state["schema"]["computed"] = [omitted_column]
    postgres_target.sql(f"""alter table plank drop area;
        update _tailrace_tables set state = $${json.dumps(state, separators=(",", ":"))}$$""")

    tailrace.sync_once(source, postgres_target).assert_output_contains("column area")
    stream_changes(tailrace, source, postgres_target, WRITES)
    source.assert_same_rows(postgres_target, "select id, area from plank")
