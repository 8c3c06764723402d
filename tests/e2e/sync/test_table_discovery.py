"""Tables and partitions that are created or dropped while a sync runs."""

import pytest

from harness.faults.sync_blockers import block_slot_creation

PARTITIONED = """
    create table sale (id int, qty int, primary key (id)) partition by range (id);
    create table sale_0 partition of sale for values from (0) to (10);
    create table sale_1 partition of sale for values from (10) to (20);
    insert into sale values (1, 1), (11, 1)"""
ROWS = "select id, qty from sale"


@pytest.mark.every_postgres
def test_new_partition_is_streamed_without_reload(tailrace, source, target):
    source.sql(PARTITIONED)
    run = tailrace.start_sync(source, target, "--interval=50ms", "--json")
    run.wait_for_output("following")
    source.sql("""
        create table sale_2 partition of sale for values from (20) to (30);
        insert into sale values (21, 1); update sale set id = 22 where id = 1""")
    run.wait_for_same(source, target, ROWS)
    source.sql("update sale set qty = 2")
    run.wait_for_same(source, target, ROWS)
    run.stop()
    assert run.json()["run"]["rows_copied"] == 2


def test_unlogged_catalog_changes_are_detected_without_restart(tailrace, source, target):
    source.sql(PARTITIONED + "; create table brief (id int primary key)")
    run = tailrace.start_sync(source, target, "--interval=50ms")
    run.wait_for_output("following")
    source.sql("""
        begin;
        create table sale_2 (like sale including all); insert into sale_2 values (21, 1);
        alter table sale attach partition sale_2 for values from (20) to (30);
        drop table sale_0;
        create table newcomer (id int primary key); insert into newcomer values (1);
        create table keyless (n int); insert into keyless values (1);
        insert into brief values (1); drop table brief;
        commit""")
    run.wait_for_same(source, target, ROWS)
    source.sql("insert into newcomer values (2); update sale set qty = 3; update keyless set n = 2")
    run.wait_for_same(source, target, ROWS)
    run.wait_for_same(source, target, "select id from newcomer")
    run.assert_output_contains("keyless", "REPLICA IDENTITY FULL", "brief")
    assert target.sql("select id from brief") == ["1"]


def test_new_table_is_discovered_while_others_are_idle(tailrace, source, postgres_target):
    source.sql(PARTITIONED)
    run = tailrace.start_sync(source, postgres_target)
    run.wait_for_output("following")
    source.sql("create table newcomer (id int primary key); insert into newcomer values (1)")
    run.wait_for_same(source, postgres_target, "table newcomer")
    source.sql("update newcomer set id = 2")
    run.wait_for_same(source, postgres_target, "table newcomer")


def test_column_retyped_while_the_slot_is_awaited_is_not_misread(tailrace, source, target):
    source.sql("create table t (id int primary key, n int); insert into t values (1, 7)")
    with block_slot_creation(tailrace, source, target, "--once") as (run, _):
        source.sql("alter table t alter n type real using n + 0.5")
    run.wait(0)
    assert target.sql("select id, n from t") == ["1|7.5"]


def test_lock_on_one_table_does_not_block_others(tailrace, source, postgres_target):
    source.sql("create table busy (id int primary key); create table free (id int primary key)")
    tailrace.sync_once(source, postgres_target)
    with source.connect() as session, session.transaction():
        session.execute("lock table busy")
        source.sql("insert into free values (1)")
        tailrace.sync_once(source, postgres_target)
    assert postgres_target.sql("table free") == ["1"]
