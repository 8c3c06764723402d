"""A table is reloaded after a cascade that the target cannot replay exactly."""

import pytest

from support.copy_helpers import expect_query_rows
from support.kafka_helpers import TopicTarget
from support.mysql_helpers import only_on, write_continuously

pytestmark = only_on("mariadb")

TEAMS = """
    create table team (id int primary key);
    create table member (id int primary key, team int,
        foreign key (team) references team (id) on delete cascade);
    create table note (id int primary key);
    insert into team values (1), (2); insert into member values (1, 1), (2, 2)"""
CASCADE_SCRIPT = """
    begin; insert into team values ({n}); insert into member values ({n}, {n});
    delete from team where id between 1000 and {n} - 3; commit; do sleep(0.02)"""
TAGS = """
    create table tag (name varchar(20) collate {collation} primary key);
    create table post (id int primary key, tag varchar(20) collate {collation},
        foreign key (tag) references tag (name) on delete cascade on update cascade);
    insert into tag values ('cafe'), ('strasse'), ('tea'), ('ice');
    insert into post values (1, 'cafe'), (2, 'TEA '), (3, 'ice')"""


def test_once_ends_with_consistent_rows_under_frequent_cascades(tailrace, mysql, duckdb_target):
    source = mysql.database()
    source.sql(TEAMS)
    tailrace.run("sync", source.url, "lake/", "--once")
    with write_continuously(source, CASCADE_SCRIPT):
        source.sql("delete from team where id = 1")
        run = tailrace.run("sync", source.url, "lake/", "--once")
    assert run.output.count("member: copied") == 1
    tailrace.run("copy", "lake/", duckdb_target.url)
    expect_query_rows(duckdb_target, "select id from member where id < 1000", "2")
    expect_query_rows(
        duckdb_target, "select count(*) from member where team not in (from team)", "0"
    )


def test_other_tables_stream_and_reloads_stop_when_cascades_stop(tailrace, mysql, kafka):
    source, topics = mysql.database(), TopicTarget(kafka)
    source.sql(TEAMS)
    run = tailrace.start_sync(source, topics)
    run.wait_for_output("following")
    with write_continuously(source, CASCADE_SCRIPT):
        run.wait_until("two reloads", lambda: run.output.count("member: copied") >= 3)
        source.sql("insert into note values (1)")
        run.wait_until("the note", lambda: topics.rows("note") == ["1"])
    expected_rows = sorted(source.sql("select * from member"))
    run.wait_until("the last reload", lambda: topics.rows("member") == expected_rows)
    run.stop()
    tailrace.sync_once(source, topics)
    tailrace.sync_once(source, topics).assert_output_excludes(": copied ")
    topics.assert_same_rows(source, "team", "member", "note")


def test_warehouse_child_table_is_reloaded(tailrace, mysql, warehouse):
    source = mysql.database()
    source.sql(TEAMS)
    tailrace.sync_once(source, warehouse)
    source.sql("delete from team where id = 1")
    tailrace.sync_once(source, warehouse)
    expect_query_rows(warehouse, "select id, team from member", "2|2")


@pytest.mark.parametrize("engine", ["postgres", "duckdb", "sqlite", "odbc_postgres"])
def test_only_keys_outside_ascii_need_a_reload(tailrace, mysql, servers, installation, engine):
    source = mysql.database()
    target = servers.target(engine, installation, tailrace.directory)
    source.sql(TAGS.format(collation="utf8mb4_unicode_ci"))
    tailrace.sync_once(source, target)

    def apply_changes(changes):
        source.sql(changes)
        run = tailrace.sync_once(source, target)
        source.assert_same_rows(target, "select id, tag from post")
        return "post: copied" in run.output

    assert apply_changes("delete from tag where name = 'tea'") == engine.startswith("odbc")
    # The differing key representation is in the same batch, then the target, then the parent.
    assert apply_changes("insert into post values (4, 'CAFÉ'); delete from tag where name = 'cafe'")
    assert not apply_changes("insert into post values (5, 'Straße')")
    assert apply_changes("update tag set name = 'street' where name = 'strasse'")
    apply_changes("insert into tag values ('thé'); insert into post values (6, 'the')")
    assert apply_changes("delete from tag where name = 'thé'")


def test_collation_that_equates_ascii_letters_needs_reload(tailrace, mysql, duckdb_target):
    source = mysql.database()
    source.sql(TAGS.format(collation="utf8mb4_roman_ci") + ", (4, 'jce')")
    tailrace.sync_once(source, duckdb_target)
    source.sql("delete from tag where name = 'ice'")
    tailrace.sync_once(source, duckdb_target)
    expect_query_rows(duckdb_target, "select id from post", "1", "2")


def test_same_collation_in_the_target_needs_no_reload(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(TAGS.format(collation="utf8mb4_unicode_ci") + ", (4, 'Straße')")
    tailrace.sync_once(source, target)
    source.sql("delete from tag where name = 'strasse'")
    tailrace.sync_once(source, target).assert_output_excludes(": copied ")
    expect_query_rows(target, "select id from post", "1", "2", "3")


def test_another_collation_in_a_mysql_target_needs_a_reload(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(TAGS.format(collation="utf8mb4_unicode_ci") + ", (4, 'Straße')")
    target.sql("create table post (id int primary key, tag varchar(20) collate utf8mb4_bin)")
    tailrace.sync_once(source, target)
    source.sql("delete from tag where name = 'strasse'")
    tailrace.sync_once(source, target)
    expect_query_rows(target, "select id from post", "1", "2", "3")


# Table definitions, and a script whose effect on table `c` is absent from the binlog.
UNLOGGED_WORKLOADS = {
    "cascade-into-generated-column": (
        """create table p (id int primary key);
        create table c (id int primary key, p int, twice int as (p * 2) virtual,
            foreign key (p) references p (id) on delete set null)""",
        """begin; insert into p values ({n}); insert into c (id, p) values ({n}, {n});
        delete from p where id = {n} - 1; commit; do sleep(0.01)""",
    ),
    "replace-with-minimal-image": (
        "create table c (id int primary key, a int default 7, b int)",
        """set binlog_row_image = minimal; begin; insert into c values ({n}, 1, 1);
        replace into c (id, b) values ({n}, 2); commit; do sleep(0.01)""",
    ),
}


@pytest.mark.parametrize("workload", UNLOGGED_WORKLOADS)
def test_load_finishes_under_frequent_unlogged_changes(tailrace, mysql, workload):
    setup, script = UNLOGGED_WORKLOADS[workload]
    source, target = mysql.database(), mysql.database()
    source.sql(f"{setup}; insert into c (id) select -cast(seq as signed) from seq_1_to_20000")
    with write_continuously(source, script):
        tailrace.sync_once(source, target)
        run = tailrace.start_sync(source, target)
        run.wait_for_output("c: copied")
    run.wait_for_same(source, target, "select * from c where id > 0")
    run.stop()
    tailrace.sync_once(source, target)
    source.assert_tables_equal(target)


def test_second_level_cascade_into_an_excluded_input_reloads(tailrace, mysql, duckdb_target):
    source = mysql.database()
    source.sql(f"""{TEAMS}; create table badge (id int primary key, member int,
        twice int as (member * 2) virtual,
        foreign key (member) references member (id) on delete set null);
        insert into badge (id, member) values (1, 1), (2, 2)""")
    tailrace.sync_once(source, duckdb_target, "--columns", "badge=id,twice")
    source.sql("delete from team where id = 1")
    tailrace.sync_once(source, duckdb_target)
    expect_query_rows(duckdb_target, "select * from badge", "1|<null>", "2|4")
