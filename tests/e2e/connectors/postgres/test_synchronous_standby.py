"""The source never treats tailrace as a synchronous standby."""

import pytest


def set_standby_names(database, names):
    database.sql(f"alter system set synchronous_standby_names = '{names}'; select pg_reload_conf()")


@pytest.mark.every_postgres
def test_matching_standby_names_are_rejected(tailrace, start_server, postgres_target):
    # No standby exists, so the test's own commits must not wait for one.
    source = start_server("synchronous_commit=local").database()
    source.sql("create table t (id int primary key); insert into t values (1)")
    for names in ["*", 'ANY 1 (east, "TailRace")']:
        set_standby_names(source, names)
        run = tailrace.sync_once(source, postgres_target, status=1)
        run.assert_output_contains("synchronous_standby_names")
        assert source.slots() == []

    set_standby_names(source, 'FIRST 1 (east, "tailrace, *")')
    run = tailrace.start_sync(source, postgres_target)
    run.wait_for_rows(postgres_target, "select id from t", ["1"])
    set_standby_names(source, "east, *")
    run.wait(status=1)
    run.assert_output_contains("synchronous_standby_names")
