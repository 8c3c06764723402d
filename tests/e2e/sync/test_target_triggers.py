"""A trigger that is added to the target while `sync` runs changes no row."""

import pytest

from support.copy_helpers import expect_query_rows
from support.mysql_helpers import ONE_TABLE, create_synced_pair, only_on

STAMP_TRIGGER = """
    create function stamp() returns trigger language plpgsql
      as $$ begin new.v = 'stamped'; return new; end $$;
    create trigger stamp before insert on t for each row execute function stamp()"""


def expect_refusal_of_new_trigger(tailrace, source, target, trigger_sql):
    run = tailrace.start_sync(source, target, "--interval=50ms")
    source.sql("insert into t values (2, 'b')")
    run.wait_for_same(source, target, "select * from t")
    target.sql(trigger_sql)
    source.sql("insert into t values (3, 'c')")
    run.wait(status=1)
    run.assert_output_contains("a trigger was added", "--allow target-triggers")
    expect_query_rows(target, "select * from t", "1|a", "2|b")


@pytest.mark.every_postgres
def test_new_postgres_trigger_stops_the_pipeline(tailrace, source, postgres_target):
    source.sql(ONE_TABLE)
    trigger_sql = f"{STAMP_TRIGGER}; alter table t enable always trigger stamp"
    expect_refusal_of_new_trigger(tailrace, source, postgres_target, trigger_sql)


@only_on("mariadb", "mysql9")
def test_new_mysql_trigger_stops_the_pipeline(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql)
    trigger_sql = "create trigger stamp before insert on t for each row set new.v = 'stamped'"
    expect_refusal_of_new_trigger(tailrace, source, target, trigger_sql)
