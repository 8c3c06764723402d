"""Changes that the binlog omits or leaves ambiguous are detected."""

import time

import pytest

from support.copy_helpers import expect_query_rows
from support.mysql_helpers import ONE_TABLE, create_synced_pair, only_on, stream_changes

pytestmark = pytest.mark.each_engine

MINIMAL = "set binlog_row_image = minimal;"
PARENT = "create table p (id int primary key); insert into p values (1), (2);"
CHILD = """create table c (p int, foreign key (p) references p (id) on delete cascade);
    insert into c values (1), (2)"""

# Table definitions, and changes that the binlog does not record explicitly.
AMBIGUOUS_CHANGES = {
    "replace": (
        "create table t (id int primary key, a int default 7, c int); insert t values (1, 1, 1)",
        f"{MINIMAL} replace into t (id, c) values (1, 5)",
    ),
    "replace-in-trigger": (
        """create table t (id int primary key, a int default 7, c int); insert t values (1, 1, 1);
        create table u (n int); insert into u values (1);
        create trigger g after update on u for each row replace into t (id, c) values (1, 5)""",
        f"{MINIMAL} update u set n = 2",
    ),
    "replace-in-trigger-behind-alias": (
        """create table t (id int primary key, a int default 7, c int); insert t values (1, 1, 1);
        create table u (n int); insert into u values (1);
        create trigger g after update on u for each row replace into t (id, c) values (1, 5)""",
        f"{MINIMAL} update u as t set n = 2",
    ),
    "replace-without-annotation": (
        "create table t (id int primary key, a int default 7, c int); insert t values (1, 1, 1)",
        """set binlog_row_image = minimal /*M! , binlog_annotate_row_events = 0 */;
        replace into t (id, c) values (1, 5)""",
    ),
    "no-column-named": (
        "create table t (id int primary key default 3, n int default 7); insert t values (1, 1)",
        f"{MINIMAL} insert into t () values ()",
    ),
    "later-default": (
        "create table t (id int primary key, n int default 1); insert into t values (1, 0)",
        f"{MINIMAL} insert into t (id) values (2); alter table t alter n set default 2",
    ),
    "shorter-list": (
        """create table t (n int) partition by list (n) (partition a values in (1, 2));
        insert into t values (1), (2)""",
        "alter table t reorganize partition a into (partition a values in (1))",
    ),
    "parent-renamed-and-back": (
        PARENT + CHILD,
        "rename table p to q; delete from q where id = 1; rename table q to p",
    ),
}


@only_on("mariadb", "mysql8")
@pytest.mark.parametrize("name", AMBIGUOUS_CHANGES)
def test_ambiguous_binlog_rows_are_replicated(tailrace, mysql, name):
    setup, changes = AMBIGUOUS_CHANGES[name]
    source, target = create_synced_pair(tailrace, mysql, setup)
    source.sql(changes)
    tailrace.sync_once(source, target)
    source.assert_tables_equal(target)


@only_on("mariadb")
@pytest.mark.parametrize("lock", ["do 0", "lock tables {source}.t write, t write"])
def test_trigger_replaces_row_of_same_named_table_in_another_database(tailrace, mysql, lock):
    source, target = create_synced_pair(tailrace, mysql, AMBIGUOUS_CHANGES["replace"][0])
    other = mysql.database()
    other.sql(f"""create table t (n int); insert into t values (1);
        create trigger g after update on t for each row
            replace into {source.name}.t (id, c) values (1, 5)""")
    other.sql(f"{MINIMAL} {lock.format(source=source.name)}; update t set n = 2")
    tailrace.sync_once(source, target)
    expect_query_rows(target, "select * from t", "1|7|5")


@only_on("mariadb")
def test_updates_with_trigger_are_not_treated_as_replace(tailrace, mysql):
    setup = """create table t (id int primary key, a int, b int); insert into t values (1, 1, 1);
        create table u (id int primary key, a int, b int); insert into u values (1, 1, 1);
        create trigger g after update on t for each row update u set a = a + 1"""
    changes = f"{MINIMAL} /* app */ update t set id = 1, a = 2"
    stream_changes(tailrace, *create_synced_pair(tailrace, mysql, setup), changes)


@only_on("mariadb")
def test_cascade_continues_through_self_referencing_row(tailrace, mysql):
    setup = f"""{PARENT}
        create table b (id int primary key, p int, root int,
            foreign key (p) references p (id) on delete cascade,
            foreign key (root) references b (id) on delete cascade);
        create table c (b int, foreign key (b) references b (id) on delete cascade);
        insert into b values (1, 1, 1), (2, 2, 2); insert into c values (1), (2)"""
    stream_changes(
        tailrace, *create_synced_pair(tailrace, mysql, setup), "delete from p where id = 1"
    )


@only_on("mariadb", "mysql8")
def test_cascade_into_the_input_of_a_generated_column_reloads_the_table(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(f"""{PARENT} create table c (p int, twice int as (p * 2) virtual,
        foreign key (p) references p (id) on delete set null); insert into c (p) values (1)""")
    tailrace.sync_once(source, target)
    stream_changes(tailrace, source, target, "insert into c (p) values (2)")
    source.sql("delete from p where id = 1")
    tailrace.sync_once(source, target).assert_output_contains(
        "generated column twice", "reloading it"
    )
    expect_query_rows(target, "select * from c", "<null>|<null>", "2|4")


@only_on("mariadb")
def test_unsupported_tables_are_rejected(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(f"""{PARENT} {CHILD};
        create table e (k enum('a', 'b') primary key);
        create table f (k enum('b', 'a'), foreign key (k) references e (k) on delete cascade);
        create table v (n int, s bigint unsigned as row start, e bigint unsigned as row end,
            period for system_time (s, e)) with system versioning;
        create user app; grant replication slave, replication client on *.* to app;
        grant select on c to app""")
    tailrace.sync_once(source, target, status=1).assert_output_contains(
        "differ in type", "transaction ids"
    )
    run = tailrace.run("sync", source.get_url_for_login("app"), target.url, "--once", status=1)
    run.assert_output_contains("cannot see", "GRANT SELECT")


@only_on("mariadb")
@pytest.mark.parametrize("change", ["analyze update t set v = 'b'", "create table x select 1"])
def test_statements_with_hidden_row_changes_fail_the_run(tailrace, mysql, change):
    source, target = create_synced_pair(tailrace, mysql)
    source.sql(f"set binlog_format = statement; {change}")
    tailrace.sync_once(source, target, status=1).assert_output_contains("as a statement")


def test_rebuilt_server_can_become_source_again(tailrace, start_mysql, duckdb_target):
    server = start_mysql("mariadb", "--server-id=5")
    source = server.database()
    source.sql(ONE_TABLE + "; flush binary logs" * 5)
    tailrace.sync_once(source, duckdb_target)
    server.sql("set global server_id = 6")
    source.sql("insert into t values (2, 'b')")
    tailrace.sync_once(source, duckdb_target)
    time.sleep(1)  # Binlog files are identified by their creation time in seconds.
    [state] = server.sql("select @@gtid_binlog_state")
    server.sql(f"reset master; set global gtid_binlog_state = '{state}', global server_id = 5")
    source.sql("insert into t values (3, 'c')")
    tailrace.sync_once(source, duckdb_target)
    source.assert_same_rows(duckdb_target, "select * from t")
