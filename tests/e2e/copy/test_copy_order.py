"""`copy` keeps the target's foreign keys enforced and modifies only the requested tables."""

import pytest

from support.copy_helpers import (
    SMALL_BATCHES,
    every_target,
    execute_on_both,
    expect_query_rows,
    format_results,
    format_write_results,
    run_copy,
)

# The table names sort in reverse dependency order.
CHAIN = """
    create table c (id int primary key, v text);
    create table b (id int primary key, c int references c (id) {option}, v text);
    create table a (id int primary key, b int references b (id) {option}, v text)"""
ALL_ROWS = "select id, v from a union all select id, v from b union all select id, v from c"


def format_chain_inserts(key, value):
    return f"""
        insert into c values ({key}, '{value}'); insert into b values ({key}, {key}, '{value}');
        insert into a values ({key}, {key}, '{value}');"""


def create_chain(source, target, option=""):
    execute_on_both(source, target, CHAIN.format(option=option))
    source.sql(format_chain_inserts(1, "new") + format_chain_inserts(2, "new"))
    target.sql(format_chain_inserts(2, "old") + format_chain_inserts(3, "old"))


@pytest.mark.parametrize("target", ["postgres", "sqlite"], indirect=True)
def test_parents_are_loaded_first_and_deleted_last(tailrace, source, target):
    create_chain(source, target)
    for options, lines, rows in [
        ("--mode overwrite", "read=2 inserted=1 updated=1", ["1|new", "2|new", "3|old"]),
        ("--mode delete", "read=2 deleted=2", ["3|old"]),
        ("--mode replace", "read=2 inserted=2 deleted=1", ["1|new", "2|new"]),
        (
            "--mode replace --commit 1 --order any",
            "read=2 inserted=2 deleted=2",
            ["1|new", "2|new"],
        ),
    ]:
        order = "abc" if "delete" in options else "cba"
        run = run_copy(tailrace, source, target, options)
        assert format_results(run) == [f"{table} committed {lines}" for table in order]
        expect_query_rows(target, ALL_ROWS, *rows * 3)


def test_related_tables_are_replaced_atomically_by_default(tailrace, source, postgres_target):
    create_chain(source, postgres_target)
    postgres_target.sql("alter table b add check (v = 'old')")
    run = run_copy(tailrace, source, postgres_target, "--mode replace", status=1)
    assert format_write_results(run) == ["c rolled-back", "b rolled-back", "a not-started"]
    expect_query_rows(postgres_target, ALL_ROWS, *["2|old", "3|old"] * 3)
    run = run_copy(tailrace, source, postgres_target, "--mode replace --commit table", status=1)
    assert format_write_results(run) == [
        "c committed inserted=2 deleted=2",
        "b cleared deleted=2",
        "a cleared deleted=2",
    ]
    expect_query_rows(postgres_target, ALL_ROWS, "1|new", "2|new")


def test_listed_order_is_kept(tailrace, source, postgres_target):
    create_chain(source, postgres_target, "deferrable")
    options = "--order listed --table a --table b --table c --mode merge"
    run = run_copy(tailrace, source, postgres_target, options, status=1)
    assert format_write_results(run) == ["a rolled-back", "b not-started", "c not-started"]
    run = run_copy(tailrace, source, postgres_target, f"{options} --commit all")
    assert format_write_results(run) == [
        f"{table} committed inserted=1 updated=1" for table in "abc"
    ]
    expect_query_rows(postgres_target, ALL_ROWS, *["1|new", "2|new", "3|old"] * 3)


def test_key_that_fails_at_the_commit_is_reported_as_rolled_back(tailrace, source, postgres_target):
    create_chain(source, postgres_target, "deferrable initially deferred")
    options = "--mode merge --where c=false --commit all"
    run = run_copy(tailrace, source, postgres_target, f"{options} --order listed", status=1)
    assert format_write_results(run) == [f"{table} rolled-back" for table in "abc"]
    run = run_copy(tailrace, source, postgres_target, f"{options} --on-error skip-row", status=3)
    assert format_write_results(run)[1:] == [
        f"{table} committed updated=1 rejected=1" for table in "ba"
    ]
    postgres_target.sql("insert into c values (1, 'late')")
    tailrace.run("rejects", postgres_target.url, "--retry")
    expect_query_rows(postgres_target, "select id from a", "1", "2", "3")


@pytest.mark.parametrize(
    ("target", "action"), [("postgres", "set null"), ("sqlite", "cascade")], indirect=["target"]
)
def test_cascade_does_not_reach_unselected_rows(tailrace, source, target, action):
    create_chain(source, target, f"on delete {action}")
    for options in [
        "--mode replace --exclude a",
        "--mode replace --mode a=none --commit table",
        "--mode replace --mode a=merge",
        "--mode delete --exclude a",
    ]:
        run_copy(tailrace, source, target, options, status=1)
        expect_query_rows(target, ALL_ROWS, *["2|old", "3|old"] * 3)
    run_copy(tailrace, source, target, "--mode overwrite --exclude a")
    expect_query_rows(target, "select * from a", "2|2|old", "3|3|old")
    expect_query_rows(target, "select * from b", "1|1|new", "2|2|new", "3|3|old")


def test_cascade_does_not_reach_suspended_table(tailrace, source, postgres_target):
    create_chain(source, postgres_target, "on delete cascade")
    postgres_target.sql("alter table a add check (v = 'old')")
    run = run_copy(
        tailrace, source, postgres_target, "--mode replace --on-error skip-table", status=3
    )
    assert all(table["set_aside"] and not table["deleted"] for table in run.json()["tables"])
    expect_query_rows(postgres_target, ALL_ROWS, *["2|old", "3|old"] * 3)


def test_on_update_action_is_executed(tailrace, source, postgres_target):
    execute_on_both(
        source, postgres_target, "create table t (id int primary key, code text unique)"
    )
    source.sql("insert into t values (1, 'new')")
    postgres_target.sql("""
        insert into t values (1, 'old');
        create table outside (code text references t (code) on update cascade);
        insert into outside values ('old')""")
    run_copy(tailrace, source, postgres_target, "--mode merge")
    expect_query_rows(postgres_target, "table outside", "new")


@pytest.mark.parametrize("target", ["postgres", "sqlite"], indirect=True)
def test_rows_may_reference_later_ones(tailrace, source, target):
    node = "create table node (id int primary key, next int references node (id), pad text);"
    first_table = "create table hen (id int primary key, egg int not null {});"
    second_table = "create table egg (id int primary key, hen int not null references hen (id));"
    cycle = (
        f"{first_table.format('')} {second_table} "
        "alter table hen add foreign key (egg) references egg;"
    )
    source.sql(f"""
        {node} {cycle}
        insert into node select g, 1 + g % 400, repeat('x', 99) from generate_series(1, 400) g;
        with laid as (insert into egg select id, next from node)
        insert into hen select id, next from node""")
    in_sqlite = target.url.endswith(".sqlite")
    target.sql(
        node + (first_table.format("references egg (id)") + second_table if in_sqlite else cycle)
    )
    for options, work in [
        ("--commit 100", "inserted=400"),
        ("--mode replace", "inserted=400 deleted=400"),
        ("--mode overwrite", "updated=400"),
        ("--mode delete", "deleted=400"),
        ("--mode merge", "inserted=400"),
    ]:
        run = run_copy(tailrace, source, target, f"{options} {SMALL_BATCHES}")
        assert sorted(format_write_results(run)) == [
            f"{t} committed {work}" for t in ("egg", "hen", "node")
        ]
    for table in ("node", "hen", "egg"):
        source.assert_same_rows(target, f"select * from {table}")


def test_delete_does_not_cascade_within_its_table(tailrace, source, postgres_target):
    tree = "create table tree (id int primary key, up int references tree on delete cascade)"
    execute_on_both(source, postgres_target, f"{tree}; insert into tree values (1, null), (2, 1)")
    postgres_target.sql("insert into tree values (3, 2)")
    run_copy(tailrace, source, postgres_target, "--mode delete", status=1)
    expect_query_rows(postgres_target, "select id from tree", "1", "2", "3")
    source.sql("insert into tree values (3, 2)")
    run = run_copy(tailrace, source, postgres_target, "--mode delete")
    assert format_results(run) == ["tree committed read=3 deleted=3"]


@every_target
def test_related_tables_are_merged_in_every_engine(tailrace, source, target):
    create_chain(source, target)
    run = run_copy(tailrace, source, target, "--mode merge")
    assert format_write_results(run) == [
        f"{table} committed inserted=1 updated=1" for table in "cba"
    ]
    expect_query_rows(target, ALL_ROWS, *["1|new", "2|new", "3|old"] * 3)
