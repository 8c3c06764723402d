"""Each load mode produces the documented rows and exact counts."""

import random
from collections import Counter

from harness.assertions import assert_rows_equal
from harness.cli_runner import SEND_MODES
from harness.clients.database import NULL, list_sorted_tables
from harness.faults.failpoints import make_failpoint_arguments
from support.copy_helpers import (
    COUNTS,
    SMALL_BATCHES,
    every_target,
    execute_on_both,
    expect_query_rows,
    format_results,
    run_copy,
)

MODES = ("replace", "overwrite", "merge", "insert", "update", "delete", "append", "none")


def format_for_modes(modes, script):
    return ";".join(script.replace("{t}", f"t_{mode}") for mode in modes)


def format_mode_options(modes):
    return " ".join(f"--mode t_{mode}={mode}" for mode in modes)


@every_target
def test_each_mode_reports_exact_counts(tailrace, source, target):
    source.sql(
        format_for_modes(
            MODES,
            """create table {t} (id int primary key, v text);
               insert into {t} values (2, 'new'), (3, null), (4, 'new')""",
        )
    )
    target.sql(
        format_for_modes(
            MODES,
            """create table {t} (own text default 'reset', v text, id int primary key);
               insert into {t} values ('own', 'old', 1), ('own', 'old', 2), ('own', 'old', 3)""",
        )
    )
    aliases = """--mode Target_Correct --mode t_replace=table-replace --mode t_insert=APPEND-ONLY
                 --mode public.t_overwrite=source-correct """
    run = run_copy(tailrace, source, target, aliases + format_mode_options(MODES[4:]))
    assert sorted(format_results(run)) == [
        "t_append committed read=3 inserted=3",
        "t_delete committed read=3 deleted=2 discarded=1",
        "t_insert committed read=3 inserted=1 discarded=2",
        "t_merge committed read=3 inserted=1 updated=2",
        "t_none left-alone",
        "t_overwrite committed read=3 inserted=1 updated=2",
        "t_replace committed read=3 inserted=3 deleted=3",
        "t_update committed read=3 updated=2 discarded=1",
    ]
    assert all(table["source"] == f"public.t_{table['mode']}" for table in run.json()["tables"])
    old = ["1|old|own", "2|old|own", "3|old|own"]
    new_rows = ["2|new|reset", "3|<null>|reset", "4|new|reset"]
    updated = [old[0], "2|new|own", "3|<null>|own"]
    for mode, rows in {
        "replace": new_rows,
        "overwrite": [old[0], *new_rows],
        "merge": [*updated, new_rows[2]],
        "insert": [*old, new_rows[2]],
        "update": updated,
        "delete": old[:1],
        "append": [*old, "4|new|reset", "5|<null>|reset", "6|new|reset"],
        "none": old,
    }.items():
        expect_query_rows(target, f"select id, v, own from t_{mode}", *rows)


def test_only_modes_that_insert_create_a_table(tailrace, source, postgres_target):
    source.sql(
        format_for_modes(MODES, "create table {t} (id int primary key); insert into {t} values (7)")
    )
    run = run_copy(tailrace, source, postgres_target, format_mode_options(MODES))
    assert list_sorted_tables(postgres_target) == sorted(
        f"t_{mode}" for mode in (*MODES[:4], "append")
    )
    assert {"t_update committed read=1 discarded=1", "t_none left-alone"} < set(format_results(run))
    source.assert_tables_equal(postgres_target, *(f"t_{mode}" for mode in MODES[:4]))
    expect_query_rows(postgres_target, "table t_append", "1")


def simulate_load(mode, keyed, old, new):
    """Reference model: source rows are (k, v), and target rows have a third, target-only column."""
    counts = Counter(read=0 if mode == "none" else len(new))
    if mode == "none":
        return old, counts
    if mode in ("replace", "append"):
        if mode == "append" and keyed:
            first = max((row[0] for row in old), default=0) + 1
            new = [(first + index, v) for index, (_, v) in enumerate(sorted(new))]
        counts.update(inserted=len(new), deleted=len(old) if mode == "replace" else 0)
        return (old if mode == "append" else []) + [(*row, 0) for row in new], counts
    unmatched, rows = {}, []
    for row in old:
        unmatched.setdefault(row[0] if keyed else row[:2], []).append(row)
    for row in new:
        matches = unmatched.get(row[0] if keyed else row)
        if not matches:
            inserts = mode in ("overwrite", "merge", "insert")
            counts["inserted" if inserts else "discarded"] += 1
            rows += [(*row, 0)] if inserts else []
            continue
        match = matches.pop()
        counts[{"insert": "discarded", "delete": "deleted"}.get(mode, "updated")] += 1
        if mode != "delete":
            rows.append({"insert": match, "overwrite": (*row, 0)}.get(mode, (*row, match[2])))
    return rows + [row for remaining in unmatched.values() for row in remaining], counts


def format_insert(table, rows):
    def quote_literal(cell):
        return "null" if cell is None else "'{}'".format(str(cell).replace("'", "''"))

    values = ",".join(f"({','.join(map(quote_literal, row))})" for row in rows)
    return f"insert into {table} values {values};" if rows else ""


@every_target
def test_random_tables_match_reference_model(tailrace, source, target):
    rng = random.Random(type(target).__name__)
    texts = [None, "", " ", "a", "A", "a ", "it's", "\\N", "é\t", "x" * 300]

    def rows(keyed):
        size = rng.choice([0, 5, 300, 700, 700, 700])
        keys = rng.sample(range(1, 1000), size)
        if not keyed:
            keys = rng.choices([None, *range(12)], k=size)
        return [(key, rng.choice(texts)) for key in keys]

    options, on_source, on_target, expected = [SMALL_BATCHES], "", "", {}
    for mode in MODES:
        for keyed in (True, False):
            table, key = f"{mode}_{keyed}".lower(), "primary key" if keyed else ""
            old, new = [(*row, 1) for row in rows(keyed)], rows(keyed)
            on_source += f"create table {table} (k int {key}, v text);" + format_insert(table, new)
            on_target += f"create table {table} (k int {key}, v text, own int default 0);"
            on_target += format_insert(table, old)
            options += [f"--mode {table}={mode} --send {table}={rng.choice(SEND_MODES[:3])}"]
            expected[table] = simulate_load(mode, keyed, old, new)
    source.sql(on_source)
    target.sql(on_target)
    options.append("--commit 250")

    run = run_copy(tailrace, source, target, " ".join(options))
    actual = {table["source"].removeprefix("public."): table for table in run.json()["tables"]}
    assert {name: [actual[name][count] for count in COUNTS] for name in actual} == {
        name: [counts[count] for count in COUNTS] for name, (_, counts) in expected.items()
    }
    assert_rows_equal(
        "all tables",
        target.sql(
            " union all ".join(f"select '{name}', k, v, own from {name}" for name in actual)
        ),
        [
            "|".join(NULL if cell is None else str(cell) for cell in (name, *row))
            for name, (table, _) in expected.items()
            for row in table
        ],
    )


@every_target
def test_rows_that_repeat_a_key_are_row_errors(tailrace, source, target):
    modes = MODES[1:6]
    source.sql(
        format_for_modes(
            modes,
            """create table {t} (k int, n int, pad text);
               insert into {t} select 1 + g % 2, g, repeat('x', 99)
               from generate_series(1, 600) g""",
        )
    )
    target.sql(
        format_for_modes(
            modes,
            "create table {t} (k int primary key, n int, pad text);"
            "insert into {t} values (1, 0, '')",
        )
    )
    # The last two adopt the target's primary key.
    keys = " ".join(f"--key t_{mode}=k" for mode in modes[:3])
    options = f"{SMALL_BATCHES} {keys} {format_mode_options(modes)}"
    run_copy(tailrace, source, target, options, status=1).assert_output_contains(
        "another row has this key"
    )
    expect_query_rows(target, "select k, n from t_merge", "1|0")
    run = run_copy(tailrace, source, target, f"{options} --on-error skip-row", status=3)
    tailrace.run("rejects", target.url, "--retry", status=3).assert_output_contains("not retried")
    for mode, rows in {
        "overwrite": ["1|2", "2|1"],
        "merge": ["1|2", "2|1"],
        "insert": ["1|0", "2|1"],
        "update": ["1|2"],
        "delete": [],
    }.items():
        expect_query_rows(target, f"select k, n from t_{mode}", *rows)
    for table in run.json()["tables"]:
        assert table["read"] == sum(table[count] for count in COUNTS[1:]) == 600
        assert table["inserted"] == (table["mode"] in modes[:3])
        assert table["deleted"] == (table["mode"] == "delete")


def test_repeated_key_is_found_across_commits_and_in_an_initial_load(
    tailrace, source, postgres_target
):
    target = postgres_target
    execute_on_both(
        source, target, "create table t (k int, v text); alter table t replica identity full"
    )
    source.sql("insert into t values (1, 'a'), (2, 'b'), (1, 'c')")
    options = "--mode merge --key k"
    tailrace.sync_once(source, target, *options.split(), status=1).assert_output_contains(
        "another row"
    )
    tailrace.run("drop", source.url, target.url, "--force")
    run = run_copy(tailrace, source, target, f"{options} --commit 2 --on-error skip-row", status=3)
    assert run.json()["tables"][0]["rejected"] == 1
    expect_query_rows(target, "table t", "1|a", "2|b")


def test_rows_are_matched_by_effective_key(tailrace, source, postgres_target):
    target = postgres_target
    source.sql("""
        create table by_unique (loose int unique, code text not null unique, v int);
        insert into by_unique values (1, 'a', 5), (2, 'b', 5);
        create table by_option (id int primary key, a int, b text, v int);
        insert into by_option values (10, 1, 'x', 5), (20, 1, '', 5), (30, 2, 'x', 5);
        create table key_only (a int, b int, primary key (b, a));
        insert into key_only values (1, 2), (2, 1);
        create table twice (id int primary key, v int); insert into twice values (1, 5)""")
    target.sql("""
        create table by_unique (loose int, code text, v int);
        insert into by_unique values (2, 'a', 0);
        create table by_option (id int, a int, b text, v int);
        insert into by_option values (1, 1, 'x', 0), (2, 1, '', 0), (3, 1, 'y', 0);
        create table key_only (a int, b int, primary key (b, a));
        insert into key_only values (1, 2);
        create table twice (id int, v int); insert into twice values (1, 0), (1, 1), (2, 0)""")
    run = run_copy(tailrace, source, target, "--mode merge --key by_option=a,b")
    assert format_results(run)[:3] == [
        "by_option committed read=3 inserted=1 updated=2",
        "by_unique committed read=2 inserted=1 updated=1",
        "key_only committed read=2 inserted=1 updated=1",
    ]
    expect_query_rows(target, "select * from by_unique", "1|a|5", "2|b|5")
    expect_query_rows(target, "select id, v from by_option", "10|5", "20|5", "30|5", "3|0")
    expect_query_rows(target, "select * from key_only", "1|2", "2|1")
    expect_query_rows(target, "select * from twice", "1|5", "1|5", "2|0")


@every_target
def test_rows_can_swap_unique_values(tailrace, source, target):
    modes = ("overwrite", "merge", "update")
    execute_on_both(
        source,
        target,
        format_for_modes(modes, "create table {t} (id int primary key, u int unique)"),
    )
    source.sql(format_for_modes(modes, "insert into {t} values (1, 20), (2, 30), (3, 10)"))
    target.sql(format_for_modes(modes, "insert into {t} values (1, 10), (2, 20), (3, 30)"))
    run = run_copy(tailrace, source, target, format_mode_options(modes))
    assert format_results(run) == [f"t_{mode} committed read=3 updated=3" for mode in sorted(modes)]
    for mode in modes:
        source.assert_same_rows(target, f"select * from t_{mode}")


def test_keyless_rows_match_for_all_types(tailrace, source, postgres_target):
    execute_on_both(
        source, postgres_target, "create table t (j json, p point, f float8, n numeric, a int[])"
    )
    row = """insert into t values ('{"a": 1}', '(1,2)', 'NaN', 1.50, '{1,null}');"""
    source.sql(row * 3 + "insert into t default values")
    postgres_target.sql(row + "insert into t default values")
    run = run_copy(tailrace, source, postgres_target, "--mode merge")
    assert format_results(run) == ["t committed read=4 inserted=2 updated=2"]
    source.assert_tables_equal(postgres_target)
    postgres_target.sql(row)
    run = run_copy(tailrace, source, postgres_target, "--mode delete")
    assert format_results(run) == ["t committed read=4 deleted=4"]
    expect_query_rows(postgres_target, "select p from t", "(1,2)")


@every_target
def test_sync_applies_mode_to_initial_load_only(tailrace, source, target):
    modes = MODES[:6]
    source.sql(
        format_for_modes(
            modes,
            "create table {t} (id int primary key, v text);"
            "insert into {t} values (2, 'new'), (3, 'new')",
        )
        + """; create table t_append (id int, v text); alter table t_append replica identity full;
        insert into t_append values (2, 'old'), (3, 'new')"""
    )
    target.sql(
        format_for_modes(modes, "create table {t} (id int primary key, v text, own int default 0)")
        + "; create table t_append (id int, v text, own int default 0);"
        + format_for_modes(MODES[:7], "insert into {t} values (1, 'old', 1), (2, 'old', 1)")
    )
    first = {
        "replace": ["2|new|0", "3|new|0"],
        "overwrite": ["1|old|1", "2|new|0", "3|new|0"],
        "merge": ["1|old|1", "2|new|1", "3|new|0"],
        "insert": ["1|old|1", "2|old|1", "3|new|0"],
        "update": ["1|old|1", "2|new|1"],
        "delete": ["1|old|1"],
        "append": ["1|old|1", "2|old|1", "2|old|0", "3|new|0"],
    }
    options = format_mode_options(first).split()
    tailrace.sync_once(source, target, *options)
    for mode, rows in first.items():
        expect_query_rows(target, f"select * from t_{mode}", *rows)

    changes = """insert into {t} values (4, 'added'), (5, 'added'); delete from {t} where id = 5;
                 update {t} set v = 'changed' where id = 3"""
    source.sql(format_for_modes(first, changes))
    tailrace.sync_once(source, target, *options)
    for mode, rows in first.items():
        kept = [row for row in rows if not row.startswith("3|")]
        expect_query_rows(target, f"select * from t_{mode}", *kept, "3|changed|0", "4|added|0")


def test_sync_appends_once_and_only_without_key(tailrace, source, postgres_target):
    target = postgres_target
    execute_on_both(
        source, target, "create table keyed (id int primary key); create table log (n int)"
    )
    execute_on_both(source, target, "insert into keyed values (1); insert into log values (1)")
    source.sql("alter table log replica identity full")
    tailrace.sync_once(source, target, "--mode=append", status=1).assert_output_contains(
        "keyed", "append"
    )
    assert source.slots() == source.publications() == []
    options = "--mode=append", "--table=log"
    for failpoint in ("before-copy", "after-copy"):
        tailrace.sync_once(source, target, *options, **make_failpoint_arguments(failpoint))
    tailrace.sync_once(source, target, *options)
    expect_query_rows(target, "table log", "1", "1")
