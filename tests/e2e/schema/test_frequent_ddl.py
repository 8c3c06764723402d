"""A source whose catalog changes more than once per cycle."""

import pytest

from harness.faults.write_workload import run_write_workload

TABLES = """
    create table heartbeat (id int primary key, count int); insert into heartbeat values (1, 0);
    create table events (id int primary key) partition by list (id);
    create sequence numbers"""
DDL = {
    "partition": "create table events_%s partition of events for values in (%1$s)",
    "keyless": "create table scratch_%s as select 1 as id",
    "keyed": "create table tenant_%s (id int primary key)",
}


@pytest.mark.parametrize("kind", DDL)
def test_changes_arrive_while_tables_are_being_created(tailrace, source, postgres_target, kind):
    source.sql(TABLES)
    tailrace.sync_once(source, postgres_target)
    step = f"""
        select pg_sleep(0.2);
        update heartbeat set count = count + 1;
        do $$ begin execute format('{DDL[kind]}', nextval('numbers')); end $$"""

    def get_count(database):
        return int(database.sql("select count from heartbeat")[0])

    with run_write_workload(source, step):
        run = tailrace.start_sync(source, postgres_target, "--interval=1s")
        expected = get_count(source) + 10
        run.wait_until("later updates", lambda: get_count(postgres_target) >= expected)
        run.kill()
        expected = get_count(source)
        tailrace.sync_once(source, postgres_target, status=3 if kind == "keyless" else 0)
        assert get_count(postgres_target) >= expected
