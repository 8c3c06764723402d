"""After any failure, the result of `copy` reports exactly what was committed."""

import signal
from contextlib import contextmanager

import pytest

from harness.clients.database import list_sorted_tables
from harness.faults.failpoints import make_failpoint_arguments
from harness.faults.tcp_proxy import TcpFaultProxy
from support.copy_helpers import (
    END_SESSIONS,
    SMALL_BATCHES,
    block_copy_at_gate,
    every_target,
    execute_on_both,
    expect_query_rows,
    format_results,
    format_write_results,
    make_gate_option,
    run_copy,
)

COUNTS = "select (select count(*) from a), (select count(*) from b), (select count(*) from c)"


def create_three_tables(source, target, check="true"):
    """Creates three tables, each with 1000 source rows and one different target row."""
    source.sql("""
        create table a (id int primary key, pad text);
        insert into a select g, repeat('x', 100) from generate_series(1, 1000) g;
        create table b (like a including all); insert into b table a;
        create table c (like a including all); insert into c table a""")
    target.sql(f"""
        create table a (id int, pad text); create table c (id int, pad text);
        create table b (id int check ({check}), pad text);
        insert into a values (0, ''); insert into b values (0, ''); insert into c values (0, '')""")


def reset_target(target):
    target.sql(";".join(f"delete from {t}; insert into {t} values (0, '')" for t in "abc"))


@every_target
def test_each_commit_option_handles_row_error(tailrace, source, target):
    create_three_tables(source, target, check="id <> 901")
    committed = "committed inserted=1000 deleted=1"
    partly_committed = "b partly-committed inserted=900 deleted=1"
    for options, status, lines, counts in [
        ("", 1, [f"a {committed}", "b rolled-back", "c not-started"], "1000|1|1"),
        ("--commit all", 1, ["a rolled-back", "b rolled-back", "c not-started"], "1|1|1"),
        ("--commit 300", 1, [f"a {committed}", partly_committed, "c not-started"], "1000|900|1"),
        (
            "--on-error skip-table --commit all",
            3,
            [f"a {committed}", "b rolled-back", f"c {committed}"],
            "1000|1|1000",
        ),
        (
            "--on-error skip-table --commit 300",
            3,
            [f"a {committed}", partly_committed, f"c {committed}"],
            "1000|900|1000",
        ),
    ]:
        run = run_copy(
            tailrace, source, target, f"--mode replace {SMALL_BATCHES} {options}", status
        )
        assert format_write_results(run) == lines, options
        run.assert_output_contains("901")
        expect_query_rows(target, COUNTS, counts)
        reset_target(target)


@every_target
def test_kill_leaves_only_complete_commits(tailrace, source, target):
    create_three_tables(source, target)
    for commit, failpoint, counts in [
        ("table", "before-copy:2", "1000|1|1"),
        ("all", "before-copy", "1|1|1"),
        ("400", "after-copy:5", "1000|800|1"),
    ]:
        run_copy(
            tailrace,
            source,
            target,
            f"--mode replace --commit {commit}",
            **make_failpoint_arguments(failpoint),
        )
        expect_query_rows(target, COUNTS, counts)
        reset_target(target)


def test_interrupt_rolls_back_the_open_table(tailrace, source, postgres_target):
    create_three_tables(source, postgres_target)
    options = f"--mode replace {SMALL_BATCHES}" + make_gate_option("b", "id = 900")
    with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
        run.send(signal.SIGINT)
        run.wait(1)
    assert format_write_results(run) == [
        "a committed inserted=1000 deleted=1",
        "b rolled-back",
        "c not-started",
    ]
    expect_query_rows(postgres_target, COUNTS, "1000|1|1")


@pytest.mark.parametrize(
    ("lost", "options"),
    [
        ("target", ""),
        ("source", "--commit all"),
        ("source", "--lock table"),
        ("source", "--isolation read-committed"),
    ],
)
def test_lost_connection_duplicates_no_rows(tailrace, source, postgres_target, lost, options):
    create_three_tables(source, postgres_target)
    options += f" --mode append {SMALL_BATCHES}"
    with block_copy_at_gate(
        tailrace, source, postgres_target, options + make_gate_option("b", "id = 900")
    ) as run:
        assert (source if lost == "source" else postgres_target).sql(END_SESSIONS)
    run.wait()
    run.assert_output_contains("retrying")
    assert format_results(run) == [f"{table} committed read=1000 inserted=1000" for table in "abc"]
    expect_query_rows(postgres_target, COUNTS, "1001|1001|1001")
    expect_query_rows(postgres_target, "select count(distinct id) from b", "1001")


def test_lost_snapshot_is_not_replaced_by_a_later_one(tailrace, source, postgres_target):
    create_three_tables(source, postgres_target)
    with block_copy_at_gate(
        tailrace, source, postgres_target, "--mode replace" + make_gate_option("b")
    ) as run:
        assert source.sql(END_SESSIONS)
    run.wait(1)
    run.assert_output_contains("same consistent snapshot")
    assert format_write_results(run) == [
        "a committed inserted=1000 deleted=1",
        "b rolled-back",
        "c not-started",
    ]
    expect_query_rows(postgres_target, COUNTS, "1000|1|1")


@contextmanager
def disconnect_at_commit(database, number, delivered):
    """Drops the connection at data commit `number`, after delivering it if `delivered`."""
    with TcpFaultProxy(database) as link:
        commits = link.disconnect_at_commit(b"xxxxxxxx", number, delivered)
        yield link
    assert len(commits) >= number


@pytest.mark.parametrize(
    ("delivered", "options", "number"),
    [(True, "", 2), (False, "", 2), (True, "--commit 400", 5)],
)
def test_commit_with_lost_response_is_resolved(
    tailrace, source, postgres_target, delivered, options, number
):
    create_three_tables(source, postgres_target)
    with disconnect_at_commit(postgres_target, number, delivered) as target:
        run = run_copy(tailrace, source, target, f"--mode append {options}")
    assert format_results(run) == [f"{table} committed read=1000 inserted=1000" for table in "abc"]
    expect_query_rows(postgres_target, COUNTS, "1001|1001|1001")


def test_partly_committed_table_is_not_restarted(tailrace, source, postgres_target):
    create_three_tables(source, postgres_target)
    with disconnect_at_commit(postgres_target, 6, delivered=False) as target:
        run = run_copy(tailrace, source, target, "--mode append --commit 400", status=1)
    assert format_write_results(run)[1:] == ["b partly-committed inserted=800", "c not-started"]
    expect_query_rows(postgres_target, COUNTS, "1001|801|1")


def test_lost_commit_response_stores_rejects_once(tailrace, source, postgres_target):
    create_three_tables(source, postgres_target, check="id % 300 <> 1")
    with disconnect_at_commit(postgres_target, 4, delivered=True) as target:
        run = run_copy(tailrace, source, target, "--mode merge --commit 400 --on-error skip-row", 3)
    assert format_results(run)[1] == "b committed read=1000 inserted=996 rejected=4"
    assert list_rejected_keys(tailrace, postgres_target) == ["1", "301", "601", "901"]


def list_rejected_keys(tailrace, target):
    rejects = tailrace.run("rejects", target.url, "--json").json()["rejects"]
    return sorted(str((reject["new_row"] or reject["old_row"])["id"]) for reject in rejects)


@every_target
def test_rejects_across_batches_are_stored_and_retried_in_their_mode(tailrace, source, target):
    modes = ("insert", "merge", "overwrite", "replace", "update")
    target.sql("create table allowed (v int primary key); insert into allowed values (0), (1)")
    # The constraint must be removable. DuckDB cannot isolate rows that violate a foreign key.
    in_duckdb = target.url.endswith(".duckdb")
    rules = "v int, pad text not null" if in_duckdb else "v int references allowed, pad text"
    on_source = on_target = ""
    for mode in modes:
        on_source += f"""
            create table t_{mode} (id int primary key, v int, pad text);
            insert into t_{mode}
            select g, case when bad then 99 else 1 end, case when not bad then repeat('x', 100) end
            from generate_series(1, 600) g, lateral (select g in (2, 300, 599) as bad) b;"""
        on_target += f"""
            create table t_{mode} (id int primary key, {rules}, own int default 0);
            insert into t_{mode} values (1, 0, '', 1), (300, 0, '', 1), (700, 0, '', 1);"""
    source.sql(on_source)
    target.sql(on_target)
    options = " ".join(f"--mode t_{mode}={mode}" for mode in modes)
    run = run_copy(tailrace, source, target, f"{options} {SMALL_BATCHES} --on-error skip-row", 3)
    assert format_results(run) == [
        "t_insert committed read=600 inserted=596 discarded=2 rejected=2",
        "t_merge committed read=600 inserted=596 updated=1 rejected=3",
        "t_overwrite committed read=600 inserted=596 updated=1 rejected=3",
        "t_replace committed read=600 inserted=597 deleted=3 rejected=3",
        "t_update committed read=600 updated=1 discarded=598 rejected=1",
    ], run.stderr
    keys = ["2"] * 4 + ["300"] * 4 + ["599"] * 4
    assert list_rejected_keys(tailrace, target) == keys
    expect_query_rows(target, "select v, own from t_overwrite where id = 300", "0|1")
    tailrace.run("rejects", target.url, "--retry", status=3)
    assert list_rejected_keys(tailrace, target) == keys

    drop_constraints = ";".join(f"alter table t_{mode} alter pad drop not null" for mode in modes)
    target.sql(drop_constraints if in_duckdb else "insert into allowed values (99)")
    tailrace.run("rejects", target.url, "--retry")
    assert list_rejected_keys(tailrace, target) == []
    for mode, count, row in zip(
        modes, (601, 601, 601, 600, 3), ("0|1", "99|1", "99|0", "99|0", "99|1"), strict=True
    ):
        query = f"select (select count(*) from t_{mode}), v, own from t_{mode} where id = 300"
        expect_query_rows(target, query, f"{count}|{row}")


@every_target
def test_rejected_deletes_and_keyless_rows_are_retried(tailrace, source, target):
    execute_on_both(
        source, target, "create table gone (id int primary key); insert into gone values (1), (2)"
    )
    source.sql("create table bag (id int); insert into bag values (1), (3), (3), (3)")
    target.sql("""
        create table holder (id int references gone); insert into holder values (2);
        create table allowed (id int primary key); insert into allowed values (1);
        create table bag (id int references allowed); insert into bag values (1)""")
    run = run_copy(
        tailrace, source, target, "--mode merge --mode gone=delete --on-error skip-row", 3
    )
    assert format_results(run) == [
        "bag committed read=4 updated=1 rejected=3",
        "gone committed read=2 deleted=1 rejected=1",
    ]
    target.sql("delete from holder; insert into allowed values (3)")
    tailrace.run("rejects", target.url, "--retry")
    expect_query_rows(target, "select * from gone")
    source.assert_same_rows(target, "select * from bag")


def test_retry_completes_a_keyless_merge(tailrace, source, postgres_target):
    target = postgres_target
    source.sql("create table bag (id int); insert into bag values (3), (3), (3)")
    target.sql("create table bag (id int constraint once unique); insert into bag values (3)")
    run = run_copy(tailrace, source, target, "--mode merge --on-error skip-row", 3)
    [table] = run.json()["tables"]
    assert table["updated"] + table["rejected"] == 3
    target.sql("alter table bag drop constraint once")
    tailrace.run("rejects", target.url, "--retry")
    source.assert_tables_equal(target)


def test_rejects_persist_until_next_copy_into_table(tailrace, source, postgres_target):
    target = postgres_target
    create_three_tables(source, target, check="id <> 5")
    skipping = "--mode replace --on-error skip-row"
    for _ in range(2):
        run_copy(tailrace, source, target, f"{skipping} --table b", 3)
    run_copy(tailrace, source, target, "--mode replace --table a")
    run_copy(tailrace, source, target, "--mode replace --table b", 1)
    assert list_rejected_keys(tailrace, target) == ["5"]
    run_copy(tailrace, source, target, "--mode replace --table b --where 'b=id > 5'")
    assert list_sorted_tables(target) == ["a", "b", "c"]

    run_copy(tailrace, source, target, skipping, 3)
    tailrace.run("drop", source.url, target.url, "--name", "_tailrace_copy", "--force")
    assert list_sorted_tables(target) == ["a", "b", "c"]
    expect_query_rows(target, COUNTS, "1000|999|1000")


def test_source_error_in_one_table_is_reported(tailrace, source, postgres_target):
    create_three_tables(source, postgres_target)
    options = f"--mode replace {SMALL_BATCHES} --where 'b=1 / (id - 900) < 5'"
    run = run_copy(tailrace, source, postgres_target, options, 1)
    run.assert_output_contains("division by zero")
    assert format_write_results(run) == [
        "a committed inserted=1000 deleted=1",
        "b rolled-back",
        "c not-started",
    ]
    expect_query_rows(postgres_target, COUNTS, "1000|1|1")


def test_table_is_unlogged_only_during_load(tailrace, source, postgres_target):
    target = postgres_target
    source.sql("""
        create table t (id int primary key); insert into t values (1), (2);
        create table fresh as table t; create table scratch as table t""")
    target.sql("""
        create function persistence() returns text language sql
        as $$select relpersistence::text from pg_class where relname = 't'$$;
        create table t (id int primary key check (id < 3), seen text default persistence());
        create unlogged table scratch (id int)""")
    state = (
        "select relname, relpersistence from pg_class where relname in ('t', 'fresh', 'scratch')"
    )
    options = "--unlogged --mode replace"

    def expect_restored():
        expect_query_rows(target, "table t", "1|u", "2|u")
        expect_query_rows(target, state, "t|p", "fresh|p", "scratch|u")

    run_copy(tailrace, source, target, options)
    expect_restored()
    for failpoint in ("before-copy", "after-copy"):
        run_copy(
            tailrace, source, target, f"{options} --table t", **make_failpoint_arguments(failpoint)
        )
        expect_restored()
    source.sql("insert into t values (3)")
    for extra_arguments, status in [
        ("", 1),
        ("--on-error skip-table", 3),
        ("--on-error skip-row", 3),
    ]:
        run_copy(tailrace, source, target, f"{options} {extra_arguments}", status)
        expect_restored()
    run_copy(tailrace, source, target, f"{options} --commit 2", 1).assert_output_contains(
        "has no effect"
    )
    expect_query_rows(target, "table t", "1|p", "2|p")
