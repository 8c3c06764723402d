"""SQLite full-text indexes, alternative key representations, and concurrent source writers."""

import sqlite3
from contextlib import closing

import pytest

from harness.clients.sqlite import Sqlite
from support.copy_helpers import SMALL_BATCHES, expect_query_rows, run_copy, start_copy

NOTES = """create table note (id int primary key, body text);
    insert into note values (1, 'red fox'), (2, 'blue jay')"""
INDEXED_NOTES = """create table note (id integer primary key, body text); create table audit (id);
    create virtual table search using fts5 (body, content = 'note', content_rowid = 'id');
    create trigger log_insert after insert on note begin insert into audit values (new.id); end;
    create trigger index_insert after insert on note begin
      insert into search (rowid, body) values (new.id, new.body); end;
    create trigger index_delete after delete on note begin
      insert into search (search, rowid, body) values ('delete', old.id, old.body); end;
    create trigger index_update after update of id, body on note begin
      insert into search (search, rowid, body) values ('delete', old.id, old.body);
      insert into search (rowid, body) values (new.id, new.body); end"""
MATCHES = "select rowid from search where search match '{}'"


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "file.db")


@pytest.mark.parametrize("strategy", ["auto", "staged", "ordered"])
def test_full_text_index_is_maintained_and_other_triggers_do_not_fire(
    tailrace, source, sqlite, strategy
):
    source.sql(NOTES)
    sqlite.sql(INDEXED_NOTES)
    tailrace.sync_once(source, sqlite, f"--strategy={strategy}")
    expect_query_rows(sqlite, MATCHES.format("fox"), "1")
    source.sql("""update note set body = 'red kite' where id = 1; delete from note where id = 2;
        insert into note values (3, 'grey fox'); alter table note add stars int""")
    tailrace.sync_once(source, sqlite, f"--strategy={strategy}")
    expect_query_rows(sqlite, MATCHES.format("fox OR jay"), "3")
    expect_query_rows(sqlite, MATCHES.format("kite"), "1")
    sqlite.sql("insert into search (search, rank) values ('integrity-check', 1)")
    expect_query_rows(sqlite, "select * from audit")


def test_index_trigger_may_replace_rows(tailrace, source, sqlite):
    source.sql(NOTES)
    sqlite.sql("""create table note (id integer primary key, body text);
        create virtual table search using fts5 (body);
        create trigger index_insert after insert on note begin
          insert or replace into search (rowid, body) values (new.id, new.body); end;
        create trigger index_update after update on note begin
          insert or replace into search (rowid, body) values (new.id, new.body); end""")
    run_copy(tailrace, source, sqlite)
    source.sql("update note set body = 'red kite' where id = 1")
    run_copy(tailrace, source, sqlite, "--mode merge")
    expect_query_rows(sqlite, MATCHES.format("kite"), "1")
    run_copy(tailrace, source, sqlite, "--mode replace")
    expect_query_rows(sqlite, "select rowid, body from search", "1|red kite", "2|blue jay")


def test_index_trigger_with_side_effects_needs_allow(tailrace, source, sqlite):
    source.sql(NOTES)
    sqlite.sql("""create table note (id integer primary key, body text); create table audit (id);
        create virtual table search using fts5 (body);
        create trigger both after insert on note begin insert into audit values (new.id);
          insert into search (rowid, body) values (new.id, new.body); end""")
    run_copy(tailrace, source, sqlite, status=1).assert_output_contains("--allow target-triggers")
    expect_query_rows(sqlite, "select * from note")
    run_copy(tailrace, source, sqlite, "--allow target-triggers")
    expect_query_rows(sqlite, MATCHES.format("fox"), "1")
    expect_query_rows(sqlite, "select * from audit", "1", "2")


UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


@pytest.mark.parametrize(
    ("source_type", "value", "target_type", "stored"),
    [
        ("timestamp", "2020-01-02 10:00:00.5", "datetime", "2020-01-02T10:00:00.500Z"),
        ("timestamp", "2020-01-02 10:00:00", "text", "2020-01-02T10:00"),
        ("timestamptz", "2020-01-02 11:00:00+01", "timestamptz", "2020-01-02 10:00:00.000000"),
        ("date", "2020-01-02", "date", "2020-01-02 00:00:00"),
        ("time", "10:00:00", "time", "10:00:00.000"),
        ("uuid", UUID, "uuid", UUID.upper()),
    ],
)
def test_merge_matches_a_key_by_value(
    tailrace, source, sqlite, source_type, value, target_type, stored
):
    source.sql(f"""create table t (n int, k {source_type}, v int, primary key (n, k));
        insert into t values (1, '{value}', 2), (2, '{value}', 3)""")
    sqlite.sql(f"""create table t (n integer, k {target_type}, v integer, primary key (n, k));
        insert into t values (1, '{stored}', 1)""")
    run_copy(tailrace, source, sqlite, "--mode merge")
    expect_query_rows(sqlite, "select n, v from t", "1|2", "2|3")
    expect_query_rows(sqlite, "select k from t where n = 1", stored)


@pytest.mark.parametrize("strategy", ["auto", "staged", "ordered"])
def test_changes_match_rows_by_value(tailrace, source, sqlite, strategy):
    source.sql("""create table t (k timestamp primary key, v int);
        insert into t values ('2020-01-01', 1), ('2020-01-02', 2), ('infinity', 9);
        create table bag as table t; alter table bag replica identity full""")
    rows = "values ('2020-01-01T00:00:00', 1), ('2020-01-02 00:00:00.000', 2), ('infinity', 9)"
    sqlite.sql(f"""create table t (k timestamp primary key, v integer);
        insert into t {rows}, ('2020-01-03T00:00:00', 0);
        create table bag (k timestamp, v integer); insert into bag {rows}""")
    tailrace.sync_once(source, sqlite, "--mode=merge", f"--strategy={strategy}")
    for table in "t", "bag":
        source.sql(f"""update {table} set v = v + 10; delete from {table} where k = '2020-01-02';
            insert into {table} values ('2020-01-03', 3)""")
    tailrace.sync_once(source, sqlite, f"--strategy={strategy}")
    for table in "t", "bag":
        expect_query_rows(sqlite, f"select v from {table}", "11", "19", "3")


@pytest.mark.parametrize("stored", ["2020-01-01T11:00:00+01:00", "1577872800"])
def test_key_that_cannot_be_matched_is_rejected(tailrace, source, sqlite, stored):
    source.sql(
        "create table t (k timestamp primary key); insert into t values ('2020-01-01 10:00')"
    )
    sqlite.sql(f"create table t (k timestamp primary key); insert into t values ('{stored}')")
    run_copy(tailrace, source, sqlite, "--mode merge", status=1).assert_output_contains(
        stored, "ISO 8601"
    )
    expect_query_rows(sqlite, "select * from t", stored)


def test_copy_does_not_block_the_writers_of_its_source(tailrace, sqlite, postgres_target):
    sqlite.sql("""create table t (id integer primary key, v text);
        with recursive n (id) as (select 1 union all select id + 1 from n where id < 6000)
        insert into t select id, hex(randomblob(500)) from n""")
    postgres_target.sql("create table t (id bigint primary key, v text)")
    with postgres_target.connect() as blocker:
        blocker.execute("begin; lock table t in share mode")
        run = start_copy(tailrace, sqlite, postgres_target, SMALL_BATCHES)
        run.wait_until_blocked(postgres_target)
        with closing(sqlite3.connect(sqlite.url, timeout=0, isolation_level=None)) as writer:
            writer.execute("delete from t")
    run.wait()
    expect_query_rows(postgres_target, "select count(*) from t", "6000")
