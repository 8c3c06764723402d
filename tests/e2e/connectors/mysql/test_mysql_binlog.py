"""Binlog contents, and the position from which tailrace resumes."""

import random
from contextlib import closing, suppress

import pytest
from pymysql import IntegrityError

from harness.assertions import wait_until
from harness.clients.database import HOST
from harness.clients.mysql import run_in_session
from support.copy_helpers import expect_query_rows
from support.gap_helpers import reload_ahead_of_checkpoint
from support.mysql_helpers import ONE_TABLE, create_synced_pair, only_on, stream_changes

pytestmark = pytest.mark.each_engine

WIDE = """
    create table t (id int primary key, n int default 7, body text, e double default (rand()),
        thrice int as (n * 3) stored, at timestamp(6) null default current_timestamp(6));
    create table bag (n int default 7, body text, twice int as (n * 2) stored);
    insert into t (id, n, body) values (1, 1, repeat('a', 999)), (2, 2, 'b'), (3, 3, 'c');
    insert into bag (n, body) select n, body from t"""
WIDE_CHANGES = """
    insert into t (id) values (4); insert into t (id, n, body) values (5, 1, repeat('e', 9999));
    update t set n = 10 where id = 1; update t set id = 20 where id = 2; delete from t where id = 3;
    update t set body = 'new' where id = 4;
    insert into bag (body) values ('d'); update bag set n = 10 where n = 1;
    update bag set body = 'new' where n = 3; delete from bag where n = 2"""


def get_current_binlog(server):
    return server.sql("show binary logs")[-1].split("|")[0]


def purge_binlogs(server):
    server.sql("flush binary logs")

    def try_purge():
        server.sql(f"purge binary logs to '{get_current_binlog(server)}'")
        return len(server.sql("show binary logs")) == 1

    wait_until("the server to let go of its old files", try_purge)


@pytest.mark.parametrize("image", ["full", "minimal", "noblob"])
def test_each_row_image_format_is_replicated(tailrace, mysql, image):
    source, target = create_synced_pair(tailrace, mysql, WIDE)
    stream_changes(tailrace, source, target, f"set binlog_row_image = {image}; {WIDE_CHANGES}")


VIRTUAL = """
    create table t (id int primary key, n int, v text, twice int as (n * 2) virtual);
    create table bag (n int, twice int as (n * 2) virtual);
    insert into t (id, n) values (1, 1); insert into bag (n) values (1), (2)"""


def test_virtual_columns_do_not_go_stale(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql, VIRTUAL)
    for image in ("full", "noblob"):
        changes = "update t set n = n + 1; update bag set n = n * 3; delete from bag where n = 3"
        stream_changes(tailrace, source, target, f"set binlog_row_image = {image}; {changes}")
    stream_changes(tailrace, source, target, "set binlog_row_image = minimal; update t set v = 'a'")
    source.sql("set binlog_row_image = minimal; update t set n = 9; update bag set n = 9")
    tailrace.sync_once(source, target)
    source.assert_tables_equal(target)


@only_on("mariadb")
def test_virtual_columns_that_are_never_logged_are_evaluated(tailrace, mysql):
    mysql.set_global("binlog_row_image", "minimal")
    setup = f"""{VIRTUAL};
        create table mixed (id varchar(9) primary key, size enum('s', 'l'), price decimal(6, 2),
            name varchar(9) character set latin1, day date, ratio float, flags bit(4),
            third decimal(6, 1) as (price / 3) virtual, rounded int as (third * size) virtual,
            label varchar(40) as (concat(upper(name), size, year(day), flags + 0)) virtual,
            scaled double as (ratio * 2) virtual, next_day date as (day + interval 1 day) virtual);
        insert into mixed (id, size, price, name, day, ratio, flags)
        values ('a', 'l', 10, 'é', '2020-01-31', 0.1, 5)"""
    source, target = create_synced_pair(tailrace, mysql, setup)
    changes = """update t set n = 9; insert into t (id) values (2);
        update bag set n = 7 where n = 1; delete from bag where n = 2;
        update mixed set price = 20, name = 'ü', day = '2021-02-28', ratio = 0.3;
        insert into mixed (id, size, price, name, day, flags) values ('b', 's', 1, 'ñ', now(), 9);
        update mixed set id = 'c', size = 'l' where id = 'b'"""
    stream_changes(tailrace, source, target, changes)


def test_changed_default_is_not_used_for_omitted_column(tailrace, mysql):
    setup = "create table t (id int primary key, n int default 1); insert into t values (1, 1)"
    source, target = create_synced_pair(tailrace, mysql, setup)
    source.sql("""set binlog_row_image = minimal;
        insert into t (id) values (2); alter table t alter n set default 2""")
    tailrace.sync_once(source, target)
    expect_query_rows(target, "select * from t", "1|1", "2|1")


def test_binlog_compression_and_checksums_are_supported(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql, WIDE)
    mysql.set_global("binlog_checksum", "NONE")
    if mysql.flavour == "mariadb":
        mysql.set_global("log_bin_compress", "1")
        mysql.set_global("log_bin_compress_min_len", "10")
    else:
        mysql.set_global("binlog_transaction_compression", "1")
    stream_changes(
        tailrace, source, target, f"{WIDE_CHANGES}; truncate table bag; flush binary logs"
    )
    events = "".join(
        mysql.sql(f"show binlog events in '{mysql.sql('show binary logs')[-2].split('|')[0]}'")
    )
    assert "_compressed" in events or "Transaction_payload" in events


def test_rows_and_transactions_may_exceed_packet_and_memory_limits(tailrace, mysql):
    source, target = create_synced_pair(
        tailrace, mysql, "create table t (id int primary key, v longblob)"
    )
    small = ", ".join(f"({id}, repeat('x', 9000))" for id in range(10, 2000))
    source.sql(f"""begin; insert into t values (1, repeat('0123456789abcdefg', 1000000));
        insert into t values {small}; update t set id = -id where id < 20; commit""")
    tailrace.sync_once(source, target, "--memory", "4MiB")
    source.assert_same_rows(target, "select id, sha2(v, 256) from t")


@only_on("mariadb", "mysql8")
def test_savepoints_work_with_nontransactional_table(tailrace, mysql, start_mysql):
    if mysql.flavour != "mariadb":
        mysql = start_mysql(mysql.flavour, "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF")
    setup = f"{ONE_TABLE}; create table diary (n int) engine myisam; insert into diary values (0)"
    source, target = create_synced_pair(tailrace, mysql, setup)
    changes = """
        begin; savepoint first; insert into t values (9, 'no'); insert into diary values (1);
        rollback to first; insert into t values (2, 'yes'); savepoint `a b`;
        insert into t values (3, 'no'); savepoint inner_one; delete from t; rollback to inner_one;
        insert into diary values (2); rollback to `A B`; insert into t values (4, 'yes'); commit;
        begin; delete from t; insert into diary values (3); rollback"""
    stream_changes(tailrace, source, target, changes)
    expect_query_rows(target, "select id from t", "1", "2", "4")


def test_busy_nontransactional_table_is_loaded_once(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(f"{ONE_TABLE}; create table z (n int) engine myisam")
    target.sql("create table t (id int primary key, v varchar(20))")
    with closing(target.connect()) as session:
        run_in_session(session, "begin; insert into t values (1, 'in the way')")
        run = tailrace.start_sync(source, target, "--once")
        run.wait_for_output("waiting for the target")
        source.sql("insert into z values (1)")
    run.wait()
    stream_changes(tailrace, source, target, "insert into z values (2)")


def test_xa_transactions_are_applied_on_commit(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql)

    def prepare_xa(name, id):
        source.sql(
            f"xa start {name}; insert into t values ({id}, 'x'); xa end {name}; xa prepare {name}"
        )

    def finish_xa(statement):
        # The server may still be detaching the XA transaction from the closed session.
        wait_until(
            "the session",
            lambda: (
                not mysql.sql(f"""select 1 from information_schema.processlist
            where db = '{source.name}'""")
            ),
        )
        stream_changes(tailrace, source, target, statement)

    prepare_xa("'kept', 'Ä', 7", 2)
    prepare_xa("'undone'", 3)
    finish_xa("flush binary logs; insert into t values (4, 'x'); flush binary logs")
    prepare_xa("'quick'", 5)
    finish_xa("xa commit 'quick'; xa commit 'kept', 'Ä', 7; xa rollback 'undone'")
    finish_xa(
        "xa start 'one'; insert into t values (6, 'x'); xa end 'one'; xa commit 'one' one phase"
    )
    expect_query_rows(target, "select id from t", "1", "2", "4", "5", "6")


def test_every_truncate_syntax_is_replicated(tailrace, mysql):
    setup = "create table `é t` (n int); create table other (n int); insert into other values (1)"
    source, target = create_synced_pair(tailrace, mysql, setup)
    for truncate in [
        "truncate `é t`",
        f"use mysql; /* x */ TRUNCATE /*!40000 TABLE */ {source.name} . `é t` -- y",
        "set sql_mode = 'ANSI_QUOTES'; truncate table \"é t\"",
    ]:
        stream_changes(tailrace, source, target, f"insert into `é t` values (1); {truncate}")
    with closing(source.connect()) as session:
        run_in_session(session, "insert into `é t` values (1)")
        session.set_character_set("latin1")
        run_in_session(session, "truncate `é t`")
    stream_changes(tailrace, source, target, "insert into `é t` values (2)")


PARTITIONED = """
    create table t (id int primary key, v varchar(20)) partition by range (id) (
        partition low values less than (5), partition high values less than maxvalue);
    insert into t values (1, 'a'), (6, 'b'), (7, 'b')"""


def test_ddl_that_preserves_rows_needs_no_reload(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql, PARTITIONED)
    changes = """
        do sleep(1.1); create table if not exists t (n int);
        analyze table t; create view shown as select 1 as one; update t set v = 'c'"""
    stream_changes(tailrace, source, target, changes)
    changes = """create index by_v on t (v);
        alter table t drop index by_v, add key (v, id), comment 'drop partition';
        alter table t engine = InnoDB; optimize table t; insert into t values (2, 'd')"""
    stream_changes(tailrace, source, target, changes)


def test_ddl_that_changes_rows_reloads_table(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql, PARTITIONED)
    for changes in [
        "alter table t truncate partition low",
        """alter table t modify v varchar(30); update t set v = 'x';
            alter table t modify v varchar(20)""",
        """create table new (id int primary key, v varchar(20)); insert into new values (8, 'n');
        rename table t to old, new to t; drop table old""",
        "drop table t; create table if not exists t (id int primary key, v varchar(20))",
    ]:
        source.sql(changes)
        tailrace.sync_once(source, target).assert_output_contains("reloading it")
        source.assert_tables_equal(target)


def test_running_sync_discovers_new_table_and_stops_on_request(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql)
    run = tailrace.start_sync(source, target)
    run.wait_for_output("following")
    source.sql("create table later (n int); insert into later values (1); update t set v = 'b'")
    run.wait_for_rows(target, "select n, v from later, t", ["1|b"], timeout=8)
    [status] = tailrace.run("status", target.url, "--json").json()["pipelines"]
    assert status["running"]
    run.stop(timeout=5)
    tailrace.run("drop", source.url, target.url)
    assert sorted(target.tables()) == ["later", "t"]


@only_on("mariadb")
def test_system_versioned_table_replicates_current_rows(tailrace, mysql):
    setup = """
        create table t (id int primary key, n int) with system versioning;
        create table u (id int primary key, n int, since timestamp(6) as row start,
            until timestamp(6) as row end, period for system_time (since, until))
            with system versioning;
        insert into t values (1, 1), (2, 2); insert into u (id, n) select * from t;
            update t set n = 5"""
    source, target = create_synced_pair(tailrace, mysql, setup)
    changes = (
        "update {0} set n = 9 where id = 1; delete from {0} where id = 2; delete history from {0};"
    )
    stream_changes(tailrace, source, target, changes.format("t") + changes.format("u"))


@only_on("mysql8", "mysql9")
def test_server_generated_columns_are_handled(tailrace, mysql):
    setup = """set sql_generate_invisible_primary_key = 1;
        create table t (n int, j json, v int, key ((n + 1)), key ((cast(j as unsigned array))));
        alter table t add last int; insert into t values (1, '[1]', 1, 1)"""
    source, target = create_synced_pair(tailrace, mysql, setup)
    stream_changes(
        tailrace, source, target, "insert into t values (2, '[2, 3]', 2, 2); update t set v = 5"
    )


RELATED_TABLES = """
    create table a (id int primary key, code varchar(5) collate utf8mb4_general_ci unique);
    create table b (id int primary key, a int, code varchar(5) collate utf8mb4_general_ci,
        foreign key (a) references a (id) on delete cascade on update cascade,
        foreign key (code) references a (code) on delete set null on update cascade);
    create table c (b int, n int, up int, primary key (b, n),
        foreign key (b) references b (id) on delete cascade on update cascade);
    create table d (b int, n int, foreign key (b, n) references c (b, n)
        on delete cascade on update set null);
    create table tree (id int primary key, up int, a int,
        foreign key (up) references tree (id) on delete cascade,
        foreign key (a) references a (id) on delete cascade)"""
RELATED_CHANGES = [
    (4, "insert ignore into a values ({0}, 'k{1}')"),
    (8, "insert ignore into b values ({0}, {1}, elt({2} % 3, 'K{2}', 'k{2}'))"),
    (8, "insert ignore into c values ({0}, {1} % 2, null)"),
    (6, "insert ignore into d values ({0}, {1} % 2)"),
    (8, "insert ignore into tree values ({0}, nullif(least({1}, {0} - 1), 0), {2})"),
    (1, "delete from a where id = {0}"),
    (1, "delete from tree where id = {0}"),
    (
        1,
        """update a set id = {1} where id = {0} and id not in (select a from tree)
            and {1} not in (select * from (select id from a) x)""",
    ),
    (
        1,
        """update a set code = 'k{1}' where id = {0}
            and 'k{1}' not in (select * from (select code from a) x)""",
    ),
    (1, "update b set id = {1} where id = {0} and {1} not in (select * from (select id from b) x)"),
]


@pytest.mark.parametrize("engine", ["postgres", "duckdb", "sqlite", "own"])
def test_cascades_are_replicated_at_every_depth(tailrace, mysql, servers, installation, engine):
    source = mysql.database()
    source.sql(RELATED_TABLES)
    if engine == "own":
        target = mysql.database()
        target.sql(RELATED_TABLES)
    else:
        target = servers.target(engine, installation, tailrace.directory)
    tailrace.sync_once(source, target)
    rng = random.Random(engine)
    weights, statements = zip(*RELATED_CHANGES, strict=True)
    for _ in range(3):
        chosen = rng.choices(statements, weights, k=400)
        with closing(source.connect()) as session:
            for item in chosen:
                # MySQL 9.6 rejects some statements that the other servers accept.
                with suppress(IntegrityError):
                    run_in_session(session, item.format(*rng.choices(range(1, 7), k=3)))
        tailrace.sync_once(source, target).assert_output_excludes(
            ": copied ", "with repairs", "target was missing"
        )
        for table in ("a", "b", "c", "d", "tree"):
            source.assert_same_rows(target, f"select * from {table}")


@only_on("mariadb", "mysql8")
def test_cascades_from_unselected_table_are_replicated(tailrace, mysql):
    other = mysql.database()
    other.sql("create table p (id int primary key); insert into p values (1), (2), (3)")
    setup = f"""create table t (p int,
        foreign key (p) references {other.name}.p (id) on delete cascade);
        insert into t values (1), (2), (3)"""
    source, target = create_synced_pair(tailrace, mysql, setup)
    other.sql("delete from p where id = 1; set foreign_key_checks = 0; delete from p where id = 2")
    stream_changes(tailrace, source, target, "do 0")
    expect_query_rows(target, "select p from t", "2", "3")


def test_statement_based_change_fails_the_run(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql)
    mysql.database().sql(f"set binlog_format = statement; {ONE_TABLE}")
    stream_changes(tailrace, source, target, "insert into t values (2, 'b')")
    source.sql("set binlog_format = statement; insert into t values (3, 'secret')")
    run = tailrace.sync_once(source, target, status=1)
    run.assert_output_contains("binlog_format", "--recopy '*'")
    run.assert_output_excludes("secret")
    tailrace.sync_once(source, target, "--recopy", "*")
    source.assert_tables_equal(target)


def test_purged_binlog_fails_only_if_changes_were_lost(tailrace, mysql, duckdb_target):
    source = mysql.database()
    source.sql(ONE_TABLE)
    tailrace.sync_once(source, duckdb_target)
    purge_binlogs(mysql)
    source.sql("insert into t values (2, 'b')")
    run = tailrace.sync_once(source, duckdb_target)
    # Only in MariaDB does every transaction have a GTID.
    assert (": copied " in run.output) == (mysql.flavour != "mariadb")
    source.sql("insert into t values (3, 'c')")
    purge_binlogs(mysql)
    for options in ([], ["--dry-run"]):
        run = tailrace.sync_once(source, duckdb_target, *options, status=1)
        run.assert_output_contains("purged", "--recopy '*'")
    expect_query_rows(duckdb_target, "select id from t", "1", "2")


def test_purged_changes_without_a_gtid_still_arrive(tailrace, start_mysql, duckdb_target):
    server = start_mysql("mysql8")
    source = server.database()
    source.sql(ONE_TABLE)
    tailrace.sync_once(source, duckdb_target)
    source.sql("""set global gtid_mode = ON_PERMISSIVE; set gtid_next = 'ANONYMOUS';
        insert into t values (2, 'b'); set gtid_next = 'AUTOMATIC'; set global gtid_mode = ON""")
    purge_binlogs(server)
    tailrace.sync_once(source, duckdb_target)
    expect_query_rows(duckdb_target, "select id from t", "1", "2")


@only_on("mariadb", "mysql8")
def test_reset_binlog_is_detected(tailrace, mysql, duckdb_target):
    reset = "reset master" if mysql.flavour == "mariadb" else "reset binary logs and gtids"
    source = mysql.database()
    source.sql(f"{ONE_TABLE}; {reset}")
    tailrace.sync_once(source, duckdb_target)
    source.sql(f"update t set v = 'lost'; do sleep(1.1); {reset}; insert into t values (2, 'b')")
    tailrace.sync_once(source, duckdb_target, status=1).assert_output_contains(
        "reset", "--recopy '*'"
    )


@pytest.mark.parametrize(
    ("checksum", "expected_text"), [("NONE", "type 99"), ("CRC32", "checksum")]
)
def test_unknown_or_corrupt_event_fails_the_run(tailrace, start_mysql, checksum, expected_text):
    server = start_mysql("mariadb", f"--binlog-checksum={checksum}")
    source, target = create_synced_pair(tailrace, server)
    source.sql("insert into t values (2, 'b')")
    event = [row for row in server.sql("show binlog events") if "Write_rows" in row][-1]
    with (server.home / "data" / get_current_binlog(server)).open("r+b") as file:
        file.seek(int(event.split("|")[1]) + 4)
        file.write(bytes([99]))
    tailrace.sync_once(source, target, status=1).assert_output_contains(
        expected_text, "--recopy '*'"
    )


def truncate_binlog(server, source, kind, end):
    """Simulates a crash while a transaction's binlog event of type `kind` is being written."""
    source.sql("insert into t values (0, 'torn'); set sql_log_bin = 0; delete from t where id = 0")
    name = get_current_binlog(server)
    event = [row for row in server.sql(f"show binlog events in '{name}'") if f"|{kind}" in row][-1]
    end()
    with (server.home / "data" / name).open("r+b") as file:
        file.truncate(int(event.split("|")[1]) + 22)
    server.start()


def test_truncated_binlog_tail_is_skipped_only_if_no_commit_is_lost(tailrace, start_mysql):
    server = start_mysql("mariadb", "--sync-binlog=1")
    source, target = create_synced_pair(tailrace, server)
    for key, kind in enumerate(["Gtid|", "Write_rows", "Xid"], start=2):
        source.sql(f"insert into t values ({key}, '')")
        truncate_binlog(server, source, kind, server.crash)
    source.sql("insert into t values (5, '')")

    server.sql("set global sync_binlog = 0")
    tailrace.sync_once(source, target, status=1).assert_output_contains("truncated", "--recopy '*'")
    server.sql("set global sync_binlog = 1")
    tailrace.sync_once(source, target).assert_output_excludes(": copied ")
    expect_query_rows(target, "select id from t", *"12345")

    # After a clean shutdown, the server counts the transaction as committed.
    truncate_binlog(server, source, "Write_rows", server.stop)
    tailrace.sync_once(source, target, status=1).assert_output_contains("truncated", "--recopy '*'")


@only_on("mariadb", "mysql8")
def test_failover_to_replica_resumes_by_gtid(tailrace, mysql, start_mysql, duckdb_target):
    primary = start_mysql(mysql.flavour)
    replica = start_mysql(mysql.flavour, "--log-slave-updates")
    if mysql.flavour == "mariadb":
        other_origin = "set gtid_domain_id = 7"
        replica.sql(f"""change master to master_host = '{HOST}', master_port = {primary.port},
            master_user = 'root', master_use_gtid = slave_pos""")
    else:
        other_origin = "set gtid_next = 'AUTOMATIC:tagged'"
        replica.sql(f"""change replication source to source_host = '{HOST}',
            source_port = {primary.port}, source_user = 'root', source_auto_position = 1""")
    replica.sql("flush binary logs; flush binary logs; start replica")
    old = primary.database()
    new = replica.get_database(old.name)

    def replicate(changes):
        old.sql(changes)
        count = old.sql("select count(*) from bag")
        wait_until(
            "the replica",
            lambda: (
                replica.sql(f"show databases like '{old.name}'")
                and new.tables()
                and new.sql("select count(*) from bag") == count
            ),
        )

    replicate(f"create table bag (n int); {other_origin}; insert into bag values (1)")
    tailrace.sync_once(old, duckdb_target)
    replicate(f"insert into bag values (2); {other_origin}; insert into bag values (3)")
    replica.sql("stop replica")
    old.sql("insert into bag values (4)")
    reload_ahead_of_checkpoint(tailrace, old, duckdb_target, "bag")
    tailrace.sync_once(new, duckdb_target, status=1).assert_output_contains("let it catch up")
    tailrace.sync_once(old, duckdb_target)
    tailrace.sync_once(new, duckdb_target, status=1).assert_output_contains("let it catch up")
    replica.sql("start replica")
    replicate(f"insert into bag values (5); {other_origin}; insert into bag values (6)")
    primary.stop()
    for n in (7, 8):
        new.sql(f"insert into bag values ({n})")
        tailrace.sync_once(new, duckdb_target).assert_output_excludes(": copied ")
        new.assert_same_rows(duckdb_target, "select n from bag")
