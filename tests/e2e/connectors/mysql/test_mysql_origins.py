"""Origin markers in a MySQL target prevent replication loops but allow chained pipelines."""

import pytest

from support.copy_helpers import expect_query_rows
from support.mysql_helpers import ONE_TABLE, create_synced_pair, only_on, stream_changes

pytestmark = only_on("mariadb")


def test_chain_forwards_changes_alongside_reverse_pipeline(tailrace, mysql):
    first, second = create_synced_pair(tailrace, mysql)
    third = mysql.database()
    tailrace.sync_once(second, first, "--name", "back", "--mode", "none")
    tailrace.sync_once(second, third)
    stream_changes(tailrace, first, second, "update t set v = 'b'")
    stream_changes(tailrace, second, third, "do 0")
    expect_query_rows(third, "select v from t", "b")
    expect_query_rows(second, "select distinct pipeline from _tailrace_tables", "default")
    tailrace.run("drop", second.url, third.url)
    assert third.tables() == ["t"]


def test_changes_before_rename_are_not_echoed(tailrace, mysql):
    first, second = create_synced_pair(tailrace, mysql)
    tailrace.sync_once(second, first, "--name", "back", "--mode", "none")
    stream_changes(tailrace, first, second, "update t set v = 'b'")
    stream_changes(tailrace, first, second, "rename table t to u")
    first.sql("update u set v = 'c'")
    tailrace.sync_once(second, first, "--name", "back")
    expect_query_rows(first, "select v from u", "c")


def test_repair_waits_for_reverse_pipeline(tailrace, mysql):
    first, second = create_synced_pair(tailrace, mysql)
    tailrace.sync_once(second, first, "--name", "back", "--mode", "none")
    second.sql("update t set v = 'b'")
    tailrace.run("verify", first.url, second.url, "--repair", status=3).assert_output_contains(
        "'back'"
    )
    expect_query_rows(second, "select v from t", "b")


def test_nontransactional_table_is_rejected_in_reverse_pipeline(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(ONE_TABLE)
    target.sql("create table t (id int primary key, v varchar(20)) engine myisam")
    tailrace.sync_once(source, target, "--allow", "non-transactional-target")
    run = tailrace.sync_once(target, source, "--name", "back", "--mode", "none", status=1)
    run.assert_output_contains("opposite direction", "ENGINE = InnoDB")


@pytest.mark.parametrize("failover_count", [1, 2])
def test_unread_markers_stay_valid_after_a_failover(tailrace, mysql, start_mysql, failover_count):
    server = start_mysql("mariadb", "--server-id=5")
    first, second = server.database(), mysql.database()
    first.sql(ONE_TABLE)
    tailrace.sync_once(first, second)
    tailrace.sync_once(second, first, "--name", "back", "--mode", "none")
    for index in range(failover_count):
        stream_changes(tailrace, first, second, f"update t set v = 'old {index}'")
        server.sql(f"set global server_id = {6 + index}")
    reverse = tailrace.start_sync(second, first, "--name", "back")
    reverse.wait_for_output("has last read the former one")
    reverse.stop()
    tailrace.sync_once(first, second)
    first.sql("update t set v = 'new'")
    second.sql("insert into t values (2, 'back')")
    tailrace.sync_once(second, first, "--name", "back")
    expect_query_rows(first, "select v from t", "new", "back")
