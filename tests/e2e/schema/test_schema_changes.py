"""A schema change alters the target table if that is provably correct, and else reloads it."""

import pytest

from harness.faults.failpoints import make_failpoint_arguments
from support.copy_helpers import execute_on_both, expect_query_rows
from support.schema_helpers import all_targets, expect_equal, get_columns, list_loaded_tables

TABLES = """
    create table orders (id int primary key, code int not null, note varchar(5), qty int);
    insert into orders values (1, 10, 'a', 1), (2, 20, 'b', 2);
    create table bystander (n int); alter table bystander replica identity full"""

# Each change is applied to a separate table with those columns.
PROVABLE = {
    "added": "alter table {} add extra int",
    "filled": """alter table {0} add a int not null default 7, add b text default 'it''s ?1 \\',
        add c numeric(9, 2) default 1.5, add d timestamptz default now(), add e bool default true,
        add f bytea default '\\x00ff', add g int[] default '{{1,NULL}}', add h jsonb default '[]';
        alter table {0} alter a set default 8""",
    "tightened": """alter table {0} add x int default 7; update {0} set x = null;
        update {0} set x = 1; alter table {0} alter x set not null""",
    "dropped": "alter table {} drop note",
    "renamed": "alter table {} rename note to memo",
    "widened": "alter table {} alter note type varchar(30)",
    "several": """alter table {0} rename code to kode; alter table {0} add tier int default 3;
        alter table {0} rename kode to code; update {0} set tier = 4 where id = 1;
        alter table {0} rename note to memo; alter table {0} alter memo type text""",
}
UNPROVABLE = {
    "volatile": "alter table {} add token uuid default gen_random_uuid(), add line serial",
    "retyped": "alter table {} alter qty type text using 'x' || qty",
    "multiplied": "alter table {} alter qty type bigint using qty * 100",
    "readded": "alter table {0} drop qty; alter table {0} add qty int",
    "redeployed": """alter table {0} add x int; update {0} set x = 1; alter table {0} drop x;
        alter table {0} add x int default 2""",
    "disguised": """alter table {0} add x int; update {0} set x = 1; alter table {0} rename x to y;
        alter table {0} add x int""",
    "vacuumed": "alter table {0} add x int default 2; vacuum full {0}",
    "swapped": """alter table {0} rename qty to x; alter table {0} rename code to qty;
        alter table {0} rename x to code""",
    "undone": """alter table {0} rename note to memo; update {0} set memo = 'm';
        alter table {0} rename memo to note""",
    "rekeyed": "alter table {0} drop constraint {0}_pkey, add primary key (code)",
    "replaced": """begin; create table fresh (like {0} including all);
        insert into fresh values (9, 90, 'z', 9);
        drop table {0}; alter table fresh rename to {0}; commit""",
}
CHANGES = PROVABLE | UNPROVABLE
CREATE_ALL = "".join(
    TABLES.split("create table bystander")[0].replace("orders", n) for n in CHANGES
)


def change_between_writes(source, changes):
    source.sql(
        "".join(
            f"""update {name} set qty = 100 where id = 2; insert into {name} values (4, 40, 'd', 4);
            {change.format(name)};
            insert into {name} (id, code, qty) values (3, 30, '3');"""
            for name, change in changes.items()
        )
    )


@pytest.mark.every_postgres
@all_targets
def test_schema_changes_while_stopped_are_replicated(tailrace, source, target):
    source.sql(CREATE_ALL)
    tailrace.sync_once(source, target)
    change_between_writes(source, CHANGES)
    assert list_loaded_tables(tailrace.sync_once(source, target)) == sorted(UNPROVABLE)
    source.sql("update widened set note = repeat('w', 30); update filled set a = 9 where id = 1")
    assert list_loaded_tables(tailrace.sync_once(source, target)) == []
    expect_equal(tailrace, source, target, *CHANGES)


@all_targets
def test_schema_changes_while_running_are_replicated(tailrace, source, target):
    source.sql(CREATE_ALL)
    run = tailrace.start_sync(source, target, "--interval=20ms")
    run.wait_for_output("following", timeout=120)
    change_between_writes(source, CHANGES)
    expect_equal(tailrace, source, target)
    run.stop()
    expect_equal(tailrace, source, target, *CHANGES)


def test_existing_target_table_is_altered_and_preserved(tailrace, source, postgres_target):
    target = postgres_target
    execute_on_both(source, target, CREATE_ALL)
    target.sql(
        "".join(
            f"create index on {name} (code); grant select on {name} to public;" for name in CHANGES
        )
    )
    identities = "select oid from pg_class where relkind = 'r' and relacl is not null"
    before = target.sql(identities)
    tailrace.sync_once(source, target, "--mode", "replace")
    change_between_writes(source, CHANGES)
    tailrace.sync_once(source, target)
    expect_equal(tailrace, source, target, *CHANGES)
    expect_query_rows(target, identities, *before)
    source.assert_same_rows(
        target, "select pg_get_constraintdef(oid) from pg_constraint where conname = 'rekeyed_pkey'"
    )


@pytest.mark.parametrize("strategy", ["merge", "insert-delete", "ordered"])
def test_older_rows_of_a_table_without_key_get_the_default(tailrace, source, target, strategy):
    source.sql(
        f"{TABLES}; alter table orders replica identity full; insert into bystander values (1), (1)"
    )
    tailrace.sync_once(source, target, "--strategy", f"orders={strategy}")
    source.sql("""insert into bystander values (2), (3); delete from bystander where n = 2;
        update bystander set n = 4 where n = 3; update orders set id = 5 where id = 1;
        alter table bystander add m int default 5; alter table orders add m int default 5;
        update bystander set m = 6 where n = 4""")
    run = tailrace.sync_once(source, target, "--strategy", f"orders={strategy}")
    run.assert_output_excludes(": copied ", "target was missing", "with repairs")
    tailrace.run("verify", source.url, target.url)


@all_targets
def test_column_may_become_nullable_and_a_table_be_renamed(tailrace, source, target):
    source.sql(f"{TABLES}; insert into bystander values (1)")
    tailrace.sync_once(source, target)
    source.sql("""alter table orders alter code drop not null; update orders set code = null;
        insert into bystander values (2); alter table bystander rename to onlooker;
        insert into onlooker values (3)""")
    assert "onlooker" not in list_loaded_tables(tailrace.sync_once(source, target))
    assert "bystander" not in target.tables()
    expect_equal(tailrace, source, target, "orders", "onlooker")


def test_partitions_gain_column_without_reload(tailrace, source, target):
    source.sql("""create table sale (id int primary key, qty int) partition by range (id);
        create table sale_0 partition of sale for values from (0) to (10);
        create table sale_1 (qty int, id int primary key);
        alter table sale attach partition sale_1 for values from (10) to (20);
        insert into sale values (1, 1), (11, 1)""")
    tailrace.sync_once(source, target)
    source.sql("""insert into sale values (2, 2), (12, 2); alter table sale add tax int default 19;
        insert into sale values (13, 3, 7)""")
    assert list_loaded_tables(tailrace.sync_once(source, target)) == []
    source.assert_same_rows(target, "select * from sale")


def test_new_labels_are_added_to_target_enum(tailrace, source, postgres_target):
    setup = "create type mood as enum ('low', 'high'); create table t (id int primary key, m mood)"
    execute_on_both(source, postgres_target, setup)
    run = tailrace.start_sync(source, postgres_target)
    run.wait_for_output("following")
    source.sql("insert into t values (1, 'low')")
    run.wait_for_same(source, postgres_target, "table t")
    source.sql(
        "alter type mood add value 'so''so' before 'high'; insert into t values (2, 'so''so')"
    )
    run.wait_for_same(source, postgres_target, "table t")
    source.assert_same_rows(postgres_target, "select enum_range(null::mood)")


@pytest.mark.parametrize(
    ("column", "value", "change"),
    [
        (
            "int",
            "1",
            "alter table t drop v; alter table t add v int; update t set v = 2;"
            "alter table t rename v to w",
        ),
        (
            "mood[]",
            "'{low}'",
            """alter type mood add value 'so so'; commit; update t set v = '{"so so"}';
            alter type mood rename value 'so so' to 'fair'""",
        ),
        ("pair", "(1, 2)", "alter type pair drop attribute b, add attribute b int"),
    ],
)
def test_values_are_correct_after_barely_detectable_schema_changes(
    tailrace, source, postgres_target, column, value, change
):
    source.sql(f"""create type mood as enum ('low'); create type pair as (a int, b int);
        create table t (id int primary key, v {column}); insert into t values (1, {value})""")
    tailrace.sync_once(source, postgres_target)
    source.sql(change)
    tailrace.sync_once(source, postgres_target)
    source.assert_same_rows(postgres_target, "table t")


@all_targets
def test_new_column_overwrites_no_values_that_only_the_target_has(tailrace, source, target):
    source.sql(TABLES)
    tailrace.sync_once(source, target)
    target.sql("alter table orders add tier int")
    target.sql("update orders set tier = id")
    source.sql("alter table orders add tier int default 1")
    tailrace.sync_once(source, target, status=1).assert_output_contains(
        "tier", "overwritten", "--recopy"
    )
    expect_query_rows(target, "select tier from orders", "1", "2")
    target.sql("update orders set tier = null where id = 2")
    assert list_loaded_tables(tailrace.sync_once(source, target)) == []
    target.sql("alter table orders add line int default 9")
    source.sql("alter table orders add line serial")
    tailrace.sync_once(source, target, status=1).assert_output_contains(
        "only the target has", "--recopy"
    )
    tailrace.sync_once(source, target, "--recopy", "orders")
    expect_equal(tailrace, source, target, "orders")


def test_each_migration_may_use_the_same_names(tailrace, source, target):
    source.sql(TABLES)
    tailrace.sync_once(source, target)
    for number in range(2):
        source.sql(f"""create table fresh (like orders including all);
            insert into fresh values ({number}, 0, 'n', 0)""")
        tailrace.sync_once(source, target)
        source.sql("drop table orders; alter table fresh rename to orders")
        tailrace.sync_once(source, target).assert_output_contains("target table", "fresh is kept")
        expect_equal(tailrace, source, target, "orders")


@pytest.mark.parametrize("option", ["--exclude-columns={}=note", "--columns={}=id,code,qty"])
@pytest.mark.parametrize("intervening_sql", ["", "create table orders (like old including all)"])
def test_renamed_table_keeps_column_exclusions(
    tailrace, source, duckdb_target, option, intervening_sql
):
    source.sql(TABLES)
    tailrace.sync_once(source, duckdb_target, option.format("orders"))
    source.sql(f"alter table orders rename to old; {intervening_sql}")
    tailrace.sync_once(source, duckdb_target)
    assert get_columns(duckdb_target, "old") == ["code", "id", "qty"]


def test_stop_policy_alters_nothing_until_switched_to_follow(tailrace, source, target):
    source.sql(TABLES)
    run = tailrace.start_sync(source, target, "--on-schema-change", "stop")
    run.wait_for_output("following")
    source.sql("alter table orders drop note; insert into orders values (3, 30, 3)")
    run.wait(status=1)
    run.assert_output_contains(
        "orders", "note was dropped", "--on-schema-change follow", "--recopy"
    )
    plan = tailrace.run("sync", source.url, target.url, "--dry-run", "--verbose")
    plan.assert_output_contains("alter the target table", "DROP COLUMN")
    expect_query_rows(target, "select id, note from orders", "1|a", "2|b")
    assert list_loaded_tables(tailrace.sync_once(source, target)) == []
    expect_equal(tailrace, source, target, "orders")


def test_keep_policy_drops_no_column(tailrace, source, target):
    source.sql(TABLES)
    tailrace.sync_once(source, target)
    source.sql("alter table orders drop code; insert into orders values (3, 'c', 3)")
    tailrace.sync_once(source, target, "--on-schema-change", "keep")
    source.sql("update orders set qty = 0")
    tailrace.sync_once(source, target)
    expect_query_rows(target, "select id, code, qty from orders", "1|10|0", "2|20|0", "3|<null>|0")


@pytest.mark.parametrize(
    ("option", "change"),
    [
        ("--exclude-columns=orders=note", "rename note to memo"),
        ("--exclude-columns=note", "rename note to memo; alter table orders add note text"),
        ("--columns=orders=id,qty", "rename qty to memo"),
    ],
)
def test_rename_never_changes_which_columns_are_copied(
    tailrace, source, duckdb_target, option, change
):
    source.sql(TABLES)
    tailrace.sync_once(source, duckdb_target, option)
    before = get_columns(duckdb_target, "orders")
    source.sql(f"alter table orders {change}")
    tailrace.sync_once(source, duckdb_target, status=1).assert_output_contains(
        option.split("=")[0], "again, and"
    )
    assert get_columns(duckdb_target, "orders") == before


def test_soft_deleted_rows_survive_reload(tailrace, source, target):
    source.sql(TABLES)
    tailrace.sync_once(source, target, "--deletes", "mark")
    source.sql("delete from orders where id = 1")
    tailrace.sync_once(source, target)
    source.sql("alter table orders alter qty type bigint using qty * 10000000000")
    tailrace.sync_once(source, target)
    rows = "select id, qty, _tailrace_deleted::int from orders"
    expect_query_rows(target, rows, "1|1|1", "2|20000000000|0")


def test_dependent_view_is_reported_without_data_loss(tailrace, source, postgres_target):
    source.sql(TABLES)
    tailrace.sync_once(source, postgres_target)
    postgres_target.sql("create view notes as select note from orders")
    source.sql("update orders set qty = 9; alter table orders drop note")
    run = tailrace.sync_once(source, postgres_target, status=1)
    run.assert_output_contains("orders", "view notes", "manually")
    postgres_target.sql("drop view notes")
    assert list_loaded_tables(tailrace.sync_once(source, postgres_target)) == []
    expect_equal(tailrace, source, postgres_target, "orders")


@pytest.mark.parametrize("target", ["postgres", "mariadb"], indirect=True)
@pytest.mark.parametrize("failpoint", ["before-register", "after-register", "before-copy"])
def test_crash_during_schema_change_loses_nothing(tailrace, source, target, failpoint):
    source.sql(CREATE_ALL)
    tailrace.sync_once(source, target)
    change_between_writes(source, CHANGES)
    tailrace.sync_once(source, target, **make_failpoint_arguments(failpoint))
    source.sql("alter table filled rename a to z; alter table retyped add more int default 1")
    tailrace.sync_once(source, target)
    assert [name for name in target.tables() if "_load_" in name or "_old_" in name] == []
    tailrace.run("verify", source.url, target.url)


@pytest.mark.every_postgres
def test_ddl_outside_selected_columns_does_not_stop_sync(tailrace, source, target):
    source.sql(TABLES)
    run = tailrace.start_sync(source, target, "--columns=orders=id,qty", "--interval=50ms")
    run.wait_for_output("following")
    rows = "select id, qty from orders"
    for change in (
        "alter table orders add extra int default 7",
        "alter table orders rename note to memo",
        "alter table orders alter code type bigint",
        "alter table orders drop memo",
        "create index on orders (qty); alter table orders alter qty set default 0",
        "alter table orders replica identity full",
        "vacuum full orders",
    ):
        source.sql(f"update orders set qty = qty + 1; {change}; update orders set id = id + 10")
        run.wait_for_same(source, target, rows)
    run.stop()
    source.sql("update orders set qty = 0; alter table orders drop code; delete from orders")
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, rows)
