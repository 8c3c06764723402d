"""MySQL and MariaDB as the target, and as the source of `copy`."""

from contextlib import closing

import pytest

from harness.clients.mysql import run_in_session
from harness.faults.failpoints import make_failpoint_arguments
from support.copy_helpers import execute_on_both, expect_query_rows, format_results, run_copy
from support.mysql_helpers import ONE_TABLE, create_synced_pair, only_on, stream_changes

pytestmark = pytest.mark.each_engine

# Source type, target type, a valid value, and a value that the server would alter.
LOSSY_CONVERSIONS = [
    ("text", "varchar(3)", "'abc'", "'abc '"),
    ("text", "tinytext", "repeat('é', 127)", "repeat('é', 128)"),
    ("text", "tinytext", "'a'", "'a' || repeat(' ', 300)"),
    ("text", "char(3)", "'a'", "'a '"),
    ("text", "varchar(9) charset latin1", "'é€'", "'水'"),
    ("text", "varchar(9) charset utf8mb3", "'水'", "'🌊'"),
    ("text", "varchar(9) charset ascii", "'a'", "'é'"),
    ("text", "enum('a','2')", "'2'", "'A'"),
    ("text", "enum('a','b')", "'a'", "'1'"),
    ("text", "enum('a','b')", "'b'", "''"),
    ("text", "set('a','b')", "'a,b'", "'b,a'"),
    ("bytea", "binary(2)", "'ab'", "'a'"),
    ("bytea", "varbinary(2)", "'a'", "'abc'"),
    ("int", "tinyint unsigned", "255", "256"),
    ("int", "int unsigned", "0", "-1"),
    ("int", "year", "1999", "99"),
    ("int", "bit(3)", "7", "8"),
    ("bigint", "bit(64)", "7", "-1"),
    ("numeric", "decimal(4,2)", "1.500", "1.505"),
    ("numeric", "decimal(4,2)", "1", "'NaN'"),
    ("float8", "double(6,2)", "1.25", "1.255"),
    ("float8", "float", "0.5", "0.1"),
    ("timestamp", "datetime", "'2020-01-01 00:00:01'", "'2020-01-01 00:00:01.5'"),
    ("timestamptz", "timestamp null", "'2020-01-01 00:00+00'", "'1969-01-01 00:00+00'"),
    ("timestamptz", "timestamp null", "'2020-01-01 00:00+00'", "'1970-01-01 00:00+00'"),
    ("interval", "time", "'100 hours'", "'839 hours'"),
    ("interval", "time", "'-1 hour'", "'1 day'"),
    ("int", "int check (v < 5)", "4", "5"),
]


@pytest.mark.parametrize("send", ["bulk", "multi-row"])
def test_value_that_the_server_would_alter_is_a_row_error(tailrace, source, mysql, send):
    mysql.set_global("sql_mode", "''")
    target = mysql.database()
    source.sql(
        "".join(
            f"create table t{n} (id int primary key, v {kind});"
            f"insert into t{n} values (1, {valid_value}), (2, {invalid_value});"
            for n, (kind, _, valid_value, invalid_value) in enumerate(LOSSY_CONVERSIONS)
        )
    )
    for n, (_, kind, *_) in enumerate(LOSSY_CONVERSIONS):
        target.sql(f"create table t{n} (id int primary key, v {kind})")
    run_copy(tailrace, source, target, f"--send {send} --on-error skip-row", status=3)
    assert [
        item
        for n, item in enumerate(LOSSY_CONVERSIONS)
        if target.sql(f"select id from t{n}") != ["1"]
    ] == []
    tailrace.run("verify", source.url, target.url, "--where", "*=id < 2")


def test_inserts_are_used_without_load_data(tailrace, mysql):
    mysql.set_global("local_infile", "0")
    source, target = create_synced_pair(tailrace, mysql)
    run = stream_changes(
        tailrace, source, target, "insert into t values (2, 'b'); update t set v = 'c'"
    )
    run.assert_output_contains("multi-row", "no bulk loader")


def test_table_without_transactions_is_reported(tailrace, source, mysql):
    target = mysql.database()
    source.sql(ONE_TABLE)
    target.sql("create table t (id int primary key, v varchar(20)) engine myisam")
    run = tailrace.sync_once(source, target, "--allow=non-transactional-target")
    run.assert_output_contains("not exactly-once", "MyISAM")
    source.sql("update t set v = 'b'")
    tailrace.sync_once(source, target)
    expect_query_rows(target, "select * from t", "1|b")


@pytest.mark.parametrize("strategy", ["merge", "staged"])
def test_nothing_commits_before_cycle_commit(tailrace, mysql, strategy):
    setup = f"""{ONE_TABLE}; create table bag (n int); create table emptied (n int);
        insert into bag values (1), (1); insert into emptied values (1)"""
    source, target = create_synced_pair(tailrace, mysql, setup)
    rows = ", ".join(f"({id}, 'x')" for id in range(2, 22000))
    source.sql(f"insert into t values {rows}")
    options = ["--strategy", f"t={strategy}", "--interval", "1h"]
    tailrace.sync_once(source, target, *options)
    source.sql(
        """update t set v = 'y'; delete from t where id > 9; delete from bag limit 1;
            truncate emptied"""
    )
    all_rows_query = (
        "select count(*) from t where v <> 'y'; select n from bag; select n from emptied"
    )
    before = target.sql(all_rows_query)
    tailrace.sync_once(source, target, *options, **make_failpoint_arguments("before-cycle"))
    assert target.sql(all_rows_query) == before
    stream_changes(tailrace, source, target, "do 0", *options)


def test_foreign_key_tables_are_ordered_by_default(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    execute_on_both(
        source,
        target,
        """create table p (id int primary key, n int, at timestamp default now() on update now());
        create table c (id int primary key, p int,
            foreign key (p) references p (id) on delete cascade)""",
    )
    source.sql(
        """insert into p values (1, 0, '2001-01-01'), (2, 0, '2001-01-01');
            insert into c values (1, 1), (2, 2)"""
    )
    tailrace.sync_once(source, target).assert_output_contains(
        "strategy ordered (the table has or is referenced by a foreign key"
    )
    for strategy in ("auto", "staged", "merge"):
        changes = """set binlog_row_image = minimal; update p set n = n + 1, at = at;
            update c set p = 3 - p"""
        stream_changes(tailrace, source, target, changes, "--strategy", strategy)


def test_triggers_fire_and_can_detect_replication(tailrace, source, mysql):
    target = mysql.database()
    source.sql(ONE_TABLE)
    target.sql("""create table t (id int primary key, v varchar(20)); create table seen (by_us int);
        create trigger note after update on t for each row insert into seen values (@tailrace)""")
    tailrace.sync_once(source, target).assert_output_contains("will fire")
    source.sql("update t set v = 'b'; update t set v = 'c'")
    tailrace.sync_once(source, target)
    expect_query_rows(target, "select * from seen", "1", "1")


def test_keys_equal_under_target_collation_are_not_merged(tailrace, source, mysql):
    target = mysql.database()
    source.sql("create table t (k text primary key, n int); insert into t values ('a', 1)")
    target.sql("create table t (k varchar(9) collate utf8mb4_general_ci primary key, n int)")
    tailrace.sync_once(source, target).assert_output_contains("ignores differences")
    source.sql("insert into t values ('A', 2); update t set n = 3 where k = 'a'")
    tailrace.sync_once(source, target, "--on-error", "skip-row", status=3)
    source.sql("delete from t where k = 'A'")
    tailrace.sync_once(source, target, "--on-error", "skip-row")
    expect_query_rows(target, "select * from t", "a|3")


def test_created_tables_hold_long_keys_and_wide_rows(tailrace, source, mysql):
    target = mysql.database()
    wide = ", ".join(f"c{n} varchar(4000)" for n in range(9))
    source.sql(f"""
        create table "a `b?1" (k text, b bytea, n int, "?2 `" text, {wide}, primary key (k, b, n));
        insert into "a `b?1" values (repeat('🌊', 300), 'a', 1, '?1'), ('e', 'a', 1, ''),
            ('E', 'a', 1, ''), ('e ', 'a', 1, '')""")
    for strategy in ("auto", "staged", "ordered"):
        tailrace.sync_once(source, target, "--strategy", strategy)
        tailrace.run("verify", source.url, target.url)
        source.sql("""update "a `b?1" set n = n + 1, c8 = repeat('é', 4000) where k <> 'E'""")


def test_copy_enforces_foreign_keys_and_appends_with_new_keys(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    execute_on_both(
        source,
        target,
        """

            create table p (id bigint unsigned auto_increment primary key, boss bigint unsigned,
            foreign key (boss) references p (id));
        create table c (id int auto_increment primary key, p bigint unsigned,
            foreign key (p) references p (id))""",
    )
    source.sql(
        """set foreign_key_checks = 0; insert into p values (1, 2), (2, 1);
            insert into c values (1, 2)"""
    )
    for mode in ("insert", "replace", "merge", "overwrite"):
        run_copy(tailrace, source, target, f"--mode {mode} --commit all")
        source.assert_tables_equal(target)
    run_copy(tailrace, source, target, "--mode append")
    target.sql("insert into c (p) values (1)")
    expect_query_rows(target, "select * from p", "1|2", "2|1", "3|4", "4|3")
    expect_query_rows(target, "select * from c", "1|2", "2|4", "3|1")
    source.sql(
        "set foreign_key_checks = 0; insert into c values (9, 9); insert into p values (9, 8)"
    )
    run_copy(tailrace, source, target, "--mode merge --table c", status=1).assert_output_contains(
        "id=9"
    )
    run_copy(tailrace, source, target, "--mode merge --table p", status=1)
    expect_query_rows(target, "select count(*) from p", "4")


def test_copy_selects_rows_views_and_other_databases(tailrace, mysql, postgres_target):
    source, other = mysql.database(), mysql.database()
    source.sql(f"{ONE_TABLE}, (2, 'b;)'); create view shown as select id + 1 as n from t")
    other.sql(ONE_TABLE)
    options = (
        f"--table t --table shown --table '{other.name}.*' --where \"{source.name}.t=v = 'b;)'\""
    )
    assert len(format_results(run_copy(tailrace, source, postgres_target, options))) == 3
    expect_query_rows(postgres_target, f"table t union all table {other.name}.t", "2|b;)", "1|a")
    expect_query_rows(postgres_target, "table shown", "2", "3")
    run = run_copy(tailrace, source, postgres_target, "--where 't=1) or (1' --mode merge", status=1)
    run.assert_output_contains("--where")


@only_on("mariadb", "mysql8")
def test_lock_wait_is_logged_and_interruptible(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql)
    source.sql("update t set v = 'b'")
    with closing(target.connect()) as session:
        run_in_session(session, "begin; select * from t for update")
        run = tailrace.start_sync(source, target)
        run.wait_for_output("waiting for the target")
        run.stop(timeout=5)
    stream_changes(tailrace, source, target, "do 0")


@only_on("mariadb", "mysql8")
def test_soft_deletes_rejects_and_repairs_work(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(f"{ONE_TABLE}, (2, 'b'), (3, 'c')")
    options = ["--deletes", "mark", "--loaded-at", "yes", "--on-error", "skip-row"]
    tailrace.sync_once(source, target, *options)
    target.sql(
        "alter table t add constraint short check (length(v) < 3); delete from t where id = 3"
    )
    source.sql("delete from t where id = 1; update t set v = 'löng' where id = 2")
    tailrace.sync_once(source, target, *options, status=3)
    tailrace.run("rejects", target.url).assert_output_contains("id=2")
    target.sql("alter table t drop constraint short")
    tailrace.run("rejects", target.url, "--retry")
    tailrace.run("verify", source.url, target.url, status=None).assert_output_contains("id=3")
    tailrace.run("verify", source.url, target.url, "--repair", status=None)
    expect_query_rows(
        target, "select id, v, _tailrace_deleted from t", "1|a|1", "2|löng|0", "3|c|0"
    )


def create_account(mysql, target, privileges):
    mysql.sql(f"create user app; grant {privileges} on {target.name}.* to app")
    return target.get_url_for_login("app")


@only_on("mariadb", "mysql8")
def test_dry_run_checks_staging_privilege(tailrace, source, mysql):
    source.sql(ONE_TABLE)
    url = create_account(mysql, mysql.database(), "select, insert, update, delete, create")
    run = tailrace.run("sync", source.url, url, "--dry-run", status=1)
    run.assert_output_contains("GRANT CREATE TEMPORARY TABLES")


@only_on("mariadb", "mysql8")
def test_triggers_invisible_to_user_still_receive_updates(tailrace, source, mysql):
    target = mysql.database()
    source.sql(ONE_TABLE)
    target.sql("""create table t (id int primary key, v varchar(20)); create table seen (v text);
        create trigger note after update on t for each row insert into seen values (new.v)""")
    url = create_account(
        mysql, target, "select, insert, update, delete, create, create temporary tables"
    )
    tailrace.run("sync", source.url, url, "--once", status=1).assert_output_contains(
        "TRIGGER", "--allow"
    )
    tailrace.run("sync", source.url, url, "--once", "--allow=target-triggers")
    source.sql("update t set v = 'b'")
    tailrace.run("sync", source.url, url, "--once")
    expect_query_rows(target, "select * from seen", "b")


@only_on("mysql8")
def test_pipeline_resumes_without_the_privilege_to_see_triggers(tailrace, source, mysql):
    target = mysql.database()
    source.sql(ONE_TABLE)
    privileges = "select, insert, update, delete, create, create temporary tables, alter, drop"
    url = create_account(mysql, target, privileges)
    tailrace.run("sync", source.url, url, "--once")
    source.sql("update t set v = 'b'")
    tailrace.run("sync", source.url, url, "--once")
    expect_query_rows(target, "select v from t", "b")


@only_on("mariadb", "mysql8")
def test_triggers_see_one_delete_per_keyless_row(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql, "create table t (n int)")
    target.sql("""create table seen (n int);
        create trigger note after delete on t for each row insert into seen values (old.n)""")
    source.sql(f"insert into t values {', '.join(['(1)'] * 30)}; delete from t limit 10")
    tailrace.sync_once(source, target, "--allow=target-triggers")
    expect_query_rows(target, "select count(*) from seen", "10")


@only_on("mariadb")
def test_merge_does_not_auto_update_timestamp_key(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    table = "create table t (at timestamp default now() on update now() primary key, n int)"
    execute_on_both(source, target, f"{table}; insert into t values ('2001-01-01', 1)")
    source.sql("update t set n = 2, at = at")
    run_copy(tailrace, source, target, "--mode merge")
    source.assert_tables_equal(target)


@only_on("mariadb")
def test_soft_deleted_row_is_restored_with_new_key_representation(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql("create table t (k varchar(9) primary key, n int); insert into t values ('a', 1)")
    tailrace.sync_once(source, target, "--deletes", "mark")
    source.sql("delete from t; insert into t values ('A', 2)")
    tailrace.sync_once(source, target)
    expect_query_rows(target, "select * from t", "A|2|0")


@only_on("mariadb")
def test_silently_skipped_duplicate_is_detected(tailrace, source, mysql):
    mysql.set_global("old_mode", "'NO_DUP_KEY_WARNINGS_WITH_IGNORE'")
    target = mysql.database()
    source.sql(f"{ONE_TABLE}, (2, 'a')")
    target.sql("create table t (id int primary key, v varchar(20) unique)")
    run_copy(tailrace, source, target, "", status=1).assert_output_contains("id=2")


@only_on("mariadb", "mysql8")
def test_many_short_text_columns_and_unindexed_key_are_supported(tailrace, source, mysql):
    target = mysql.database()
    names = [f"c{n}" for n in range(150)]
    source.sql(f"""create table wide (id int primary key, {" varchar(60), ".join(names)} text);
        insert into wide values (1, {", ".join(["repeat('🌊', 60)"] * len(names))});
        create table t (k text, b bytea, n int, primary key (k, b));
        insert into t select n, 'b', n from generate_series(1, 500) n""")
    target.sql("create table t (k text collate utf8mb4_bin, b blob, n int)")
    tailrace.sync_once(source, target)
    source.sql("update wide set id = 2; update t set n = -n; delete from t where n < -400")
    tailrace.sync_once(source, target)
    tailrace.run("verify", source.url, target.url)
