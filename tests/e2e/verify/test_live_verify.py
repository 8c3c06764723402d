"""`verify` during concurrent source writes and a running sync."""

import random
import threading
from contextlib import contextmanager

import pytest

from harness.assertions import wait_until
from harness.faults.failpoints import make_failpoint_arguments
from support.copy_helpers import expect_query_rows

TABLES = f"""
    create table item (id int primary key, n int, note varchar(20));
    create table part (id int primary key, item int,
        foreign key (item) references item (id) on delete cascade);
    create table bag (n int);
    insert into item values {", ".join(f"({id}, 0, 'a')" for id in range(1, 1001))};
    insert into bag values (-1), (-1), (-2)"""
PAIRS = [
    *(("postgres", target) for target in ("postgres", "duckdb", "sqlite", "mariadb")),
    ("mariadb", "postgres"),
    ("mysql8", "mysql8"),
]


@contextmanager
def write_continuously(source):
    """Continuously changes every table; in `item`, only ids up to 100 and above 1000."""
    done = threading.Event()
    iterations = []

    def write():
        rng = random.Random(1)
        with source.connect() as session:
            cursor = session.cursor()
            while not done.wait(0.003):
                new = 1001 + len(iterations)
                for statement in (
                    f"update item set n = n + 1 where id = {rng.randint(1, 100)}",
                    f"insert into item values ({new}, 0, 'b')",
                    f"insert into part values ({new}, {new})",
                    f"delete from item where id > 1000 and id < {new - 5}",
                    f"insert into bag values ({new % 7})",
                    f"delete from bag where n = {(new + 3) % 7}",
                ):
                    cursor.execute(statement)
                iterations.append(new)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until("writes", lambda: len(iterations) > 20)
        yield
        assert writer.is_alive()
    finally:
        done.set()
        writer.join()


def list_differences(run):
    return sorted(
        f"{table['source'].split('.')[1]} {row['kind']} {row['key']}"
        for table in run.json()["tables"]
        for row in table["differences"]
    )


@pytest.mark.parametrize(("source_engine", "target_engine"), PAIRS)
def test_live_verify_finds_and_repairs_only_injected_differences(
    tailrace, servers, installation, source_engine, target_engine
):
    source = servers.database("source", source_engine, installation, tailrace.directory)
    target = servers.target(target_engine, installation, tailrace.directory)
    source.sql(TABLES)
    tailrace.sync_once(source, target, "--fix-source")
    target.sql("""delete from item where id = 500; update item set note = 'A' where id = 600;
        insert into item values (-5, 0, 'x'); delete from bag where n = -2""")
    verify = ("verify", source.url, target.url, "--json")
    sync = tailrace.start_sync(source, target, "--interval=50ms")
    sync.wait_for_output("following")
    with write_continuously(source):
        for _ in range(2):
            assert list_differences(tailrace.run(*verify, status=3)) == [
                "bag missing n=-2",
                "item changed id=600",
                "item extra id=-5",
                "item missing id=500",
            ]
        tailrace.run(*verify, "--repair")
        tailrace.run(*verify)
    tailrace.run(*verify)
    sync.stop()
    sync.assert_output_excludes("with repairs", "target was missing")
    tailrace.run(*verify)


def test_repair_does_not_overwrite_newer_value(tailrace, source, postgres_target):
    source.sql(TABLES)
    sync = tailrace.start_sync(source, postgres_target, "--fix-source")
    sync.wait_for_output("following")
    postgres_target.sql(
        "update item set note = 'wrong' where id in (1, 2); delete from item where id = 3"
    )
    with postgres_target.connect() as session, session.transaction():
        session.execute("lock table item in share mode")
        repair = tailrace.start("verify", source.url, postgres_target.url, "--repair")
        repair.wait_until_blocked(postgres_target)
        source.sql("update item set n = 7 where id = 1; delete from item where id = 3")
    repair.wait()
    sync.wait_for_rows(postgres_target, "select * from item where id < 4", ["1|7|a", "2|0|a"])


def test_sync_survives_consecutive_repairs(tailrace, source, postgres_target):
    source.sql(TABLES)
    sync = tailrace.start_sync(source, postgres_target, "--fix-source", "--interval=20ms")
    sync.wait_for_output("following")
    with write_continuously(source):
        for _ in range(3):
            postgres_target.sql("update item set note = 'wrong' where id = 600")
            tailrace.run("verify", source.url, postgres_target.url, "--repair")
    sync.stop()
    sync.assert_output_excludes("another process")


def test_sync_continues_if_verify_is_killed_during_its_pause(tailrace, source, postgres_target):
    source.sql(TABLES)
    sync = tailrace.start_sync(source, postgres_target, "--fix-source")
    sync.wait_for_output("following")
    postgres_target.sql("delete from item where id = 3")
    tailrace.run(
        "verify",
        source.url,
        postgres_target.url,
        "--repair",
        **make_failpoint_arguments("before-repair"),
    )
    source.sql("update item set n = 7 where id = 1")
    sync.wait_for_rows(postgres_target, "select n from item where id = 1", ["7"])


def test_open_transaction_blocks_verify_but_not_sync(tailrace, source, postgres_target):
    source.sql(TABLES)
    sync = tailrace.start_sync(source, postgres_target, "--fix-source")
    sync.wait_for_output("following")
    with source.connect() as session, session.transaction():
        session.execute("update item set n = 1 where id = 1")
        verify = tailrace.start("verify", source.url, postgres_target.url)
        verify.wait_for_output("waiting for the source")
        source.sql("update item set n = 2 where id = 2")
        sync.wait_for_rows(postgres_target, "select n from item where id = 2", ["2"])
    verify.wait()
    expect_query_rows(postgres_target, "select n from item where id = 1", "1")
