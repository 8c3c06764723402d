"""Append mode assigns new keys to rows and remaps every reference to them."""

import pytest

from support.copy_helpers import (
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

RELATED_TABLES = """
    create table parent (id int primary key, name text);
    create table child (id int primary key, parent int {references}, name text)"""
LINKED = RELATED_TABLES.format(references="references parent (id)")
ROWS = """
    insert into parent values (70, 'p70'), (-5, 'p-5'), (1, 'p1');
    insert into child values (1, 70, 'of p70'), (9, 1, 'of p1'), (4, null, 'orphan')"""
OLD_ROWS = "insert into parent values (1, 'old'); insert into child values (1, 1, 'of old')"
PAIRS = "select c.name, p.name from child c left join parent p on p.id = c.parent"
OLD_PAIR = "of old|old"


@pytest.mark.parametrize("declared_at", ["source", "target"])
def test_foreign_key_of_source_or_target_is_remapped(
    tailrace, source, postgres_target, declared_at
):
    target = postgres_target
    without_foreign_keys = RELATED_TABLES.format(references="")
    source.sql(f"{LINKED if declared_at == 'source' else without_foreign_keys}; {ROWS}")
    target.sql(f"{LINKED if declared_at == 'target' else without_foreign_keys}; {OLD_ROWS}")
    run = run_copy(tailrace, source, target, "--mode append")
    assert sorted(format_results(run)) == [
        f"{t} committed read=3 inserted=3" for t in ("child", "parent")
    ]
    expect_query_rows(target, "select * from parent", "1|old", "2|p-5", "3|p1", "4|p70")
    expect_query_rows(target, "select id, parent from child", "1|1", "2|4", "3|<null>", "4|3")


@every_target
def test_all_key_types_are_remapped_across_batches(tailrace, source, target):
    uuid = "text" if target.url.endswith(".sqlite") else "uuid"
    tables = """
        create table account (id bigint primary key, name text);
        create table profile (id bigint primary key references account (id), name text);
        create table line (account bigint references account (id), n int, name text,
                           primary key (account, n));
        create table note (account bigint, n int, name text,
                           foreign key (account, n) references line (account, n));
        create table token (id {uuid} primary key, profile bigint references profile (id),
                            name text);
        create table hit (token {uuid} references token (id), name text)"""
    source.sql(f"""
        {tables.format(uuid="uuid")};
        insert into account select g * g * 99991::bigint % 1000003 - 500, 'a' || g
        from generate_series(1, 400) g;
        insert into profile select * from account where id % 2 = 0;
        insert into line select id, n, name from account, generate_series(1, 2) n;
        insert into note select * from line where n = 2;
        insert into token select md5(name)::uuid, id, name from profile;
        insert into hit select id, name from token""")
    target.sql(tables.format(uuid=uuid))
    for _ in range(2):
        run_copy(tailrace, source, target, f"--mode append {SMALL_BATCHES}")
    joined = """
        select a.name, l.name, l.n, o.name, p.name, t.name, h.name
        from account a join line l on l.account = a.id
        left join note o on o.account = l.account and o.n = l.n left join profile p on p.id = a.id
        left join token t on t.profile = p.id left join hit h on h.token = t.id"""
    expect_query_rows(target, joined, *source.sql(joined) * 2)
    expect_query_rows(target, "select min(id), max(id) from account", "1|800")
    assert not set(source.sql("select id from token")) & set(target.sql("select id from token"))


def test_self_references_and_cycles_are_remapped(tailrace, source, postgres_target):
    tables = """
        create table team (id int primary key, lead int, name text);
        create table person (id int primary key, boss int references person,
                             team int not null references team, name text);
        alter table team add foreign key (lead) references person;
        insert into team select g, null, 't' || g from generate_series(1, 3) g;
        insert into person select g, least(g + 7, 900), 1 + g % 3, repeat('p', 50) || g
        from generate_series(1, 900) g;
        update team set lead = id * 100"""
    execute_on_both(source, postgres_target, tables)
    run_copy(tailrace, source, postgres_target, f"--mode append {SMALL_BATCHES}")
    joined = """
        select p.name, b.name, t.name, l.name, b.id - p.id, l.id - p.id
        from person p join person b on b.id = p.boss join team t on t.id = p.team
        join person l on l.id = t.lead"""
    expect_query_rows(postgres_target, joined, *source.sql(joined) * 2)


def test_child_references_are_remapped_in_any_mode(tailrace, source, postgres_target):
    source.sql(f"{LINKED}; {ROWS}")
    postgres_target.sql(f"{LINKED}; {OLD_ROWS}")
    run_copy(tailrace, source, postgres_target, "--mode merge --mode parent=append")
    expect_query_rows(postgres_target, PAIRS, "of p70|p70", "of p1|p1", "orphan|<null>")
    # References to a parent that keeps its keys are unchanged.
    run_copy(tailrace, source, postgres_target, "--mode append --mode parent=insert")
    expect_query_rows(
        postgres_target, "select id, parent from child where id > 9", "10|70", "11|<null>", "12|1"
    )


def test_child_of_excluded_row_is_a_row_error(tailrace, source, postgres_target):
    source.sql(f"{LINKED}; {ROWS}")
    postgres_target.sql(f"{LINKED}; {OLD_ROWS}")
    options = "--mode append --where 'parent=id <> 1'"
    run = run_copy(tailrace, source, postgres_target, options, status=1)
    run.assert_output_contains("id=9", "column parent")
    assert format_write_results(run) == ["parent rolled-back", "child rolled-back"]
    expect_query_rows(postgres_target, PAIRS, OLD_PAIR)

    run = run_copy(tailrace, source, postgres_target, f"{options} --on-error skip-row", status=3)
    assert format_write_results(run) == [
        "parent committed inserted=2",
        "child committed inserted=2 rejected=1",
    ]
    tailrace.run("rejects", postgres_target.url, "--retry", status=3).assert_output_contains(
        "not retried"
    )
    expect_query_rows(postgres_target, PAIRS, OLD_PAIR, "of p70|p70", "orphan|<null>")


def test_children_of_a_parent_that_fails_are_not_written(tailrace, source, postgres_target):
    source.sql(f"{LINKED}; {ROWS}")
    postgres_target.sql(f"""
        {RELATED_TABLES.format(references="")}; {OLD_ROWS};
        alter table parent add check (name <> 'p1')""")
    for commit in ("all", "table"):
        options = f"--mode append --on-error skip-table --commit {commit}"
        run = run_copy(tailrace, source, postgres_target, options, status=3)
        assert all(table["set_aside"] and not table["inserted"] for table in run.json()["tables"])
        expect_query_rows(postgres_target, PAIRS, OLD_PAIR)


def test_child_of_a_rejected_row_is_rejected(tailrace, source, postgres_target):
    source.sql(f"{LINKED}; {ROWS}")
    postgres_target.sql(f"""
        {RELATED_TABLES.format(references="")}; {OLD_ROWS};
        alter table parent add check (name <> 'p70')""")
    run = run_copy(tailrace, source, postgres_target, "--mode append --on-error skip-row", status=3)
    assert format_write_results(run) == [
        f"{t} committed inserted=2 rejected=1" for t in ("parent", "child")
    ]
    expect_query_rows(postgres_target, PAIRS, OLD_PAIR, "of p1|p1", "orphan|<null>")


def test_keys_that_cannot_be_regenerated_are_reported(tailrace, source, postgres_target):
    source.sql("""
        create table fine (id int primary key); insert into fine values (1);
        create table by_text (code text primary key);
        create table by_pair (x int, y int, primary key (x, y))""")
    run = run_copy(tailrace, source, postgres_target, "--mode append", status=1)
    assert [error["table"] for error in run.json()["errors"]] == [
        "public.by_pair",
        "public.by_text",
    ]
    run.assert_output_contains("code text", "x integer, y integer")
    expect_query_rows(
        postgres_target, "select tablename from pg_tables where schemaname = 'public'"
    )


def test_new_keys_advance_sequence_and_never_wrap(tailrace, source, postgres_target):
    source.sql("create table t (id int primary key); insert into t values (1), (2)")
    postgres_target.sql("""
        create table t (id int generated always as identity primary key);
        insert into t select from generate_series(1, 10); delete from t where id > 1;
        create table small (id smallint primary key); insert into small values (32766);
        create table large (id bigint primary key);
        insert into large values (9223372036854775806)""")
    run_copy(tailrace, source, postgres_target, "--mode append")
    expect_query_rows(
        postgres_target, "insert into t default values; table t", "1", "11", "12", "13"
    )
    for table in ("small", "large"):
        run_copy(tailrace, source, postgres_target, f"--mode append --table t={table}", status=1)
        expect_query_rows(postgres_target, f"select count(*) from {table}", "1")


def test_several_related_table_sets_append_to_one_target(tailrace, source, postgres_target):
    source.sql(f"{LINKED}; {ROWS}; create schema b; set search_path = b; {LINKED}; {OLD_ROWS}")
    postgres_target.sql(LINKED)
    options = "--mode append --table '*.parent=public.parent' --table '*.child=public.child'"
    run_copy(tailrace, source, postgres_target, options)
    expect_query_rows(postgres_target, PAIRS, OLD_PAIR, "of p70|p70", "of p1|p1", "orphan|<null>")


def test_references_to_partitioned_parent_or_other_column_are_remapped(
    tailrace, source, postgres_target
):
    source.sql(f"""
        create table parent (id int primary key, name text) partition by hash (id);
        create table p0 partition of parent for values with (modulus 2, remainder 0);
        create table p1 partition of parent for values with (modulus 2, remainder 1);
        create table child (id int primary key, parent smallint references parent, name text);
        {ROWS};
        create table tag (id int primary key, code int unique); insert into tag values (5, 5);
        create table tagged (code int references tag (code)); insert into tagged values (5)""")
    run_copy(tailrace, source, postgres_target, "--mode append")
    source.assert_same_rows(postgres_target, PAIRS)
    expect_query_rows(postgres_target, "select * from tag join tagged using (code)", "5|1")


@pytest.mark.parametrize("declared_at", ["source", "target"])
def test_key_referencing_unselected_table_is_not_regenerated(
    tailrace, source, postgres_target, declared_at
):
    tables = """
        create table account (id int primary key); insert into account values (1), (5);
        create table profile (id int primary key)"""
    execute_on_both(source, postgres_target, tables)
    source.sql("insert into profile values (5)")
    declaring_database = source if declared_at == "source" else postgres_target
    declaring_database.sql("alter table profile add foreign key (id) references account")
    run = run_copy(tailrace, source, postgres_target, "--mode append --table profile", status=1)
    run.assert_output_contains("cannot generate new values")
    expect_query_rows(postgres_target, "table profile")


def test_concurrent_target_inserts_do_not_collide_with_new_keys(tailrace, source, postgres_target):
    source.sql(f"{LINKED}; {ROWS}; create table a as select 1 as n")
    postgres_target.sql(LINKED.replace("id int", "id serial"))
    options = "--mode append --commit table" + make_gate_option("a")
    with block_copy_at_gate(tailrace, source, postgres_target, options) as run:
        postgres_target.sql("insert into parent (name) values ('late')")
    run.wait()
    source.assert_same_rows(postgres_target, PAIRS)
    expect_query_rows(postgres_target, "select id from parent where name = 'late'", "4")
