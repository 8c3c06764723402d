"""Which DDL statements in the binlog determine the values of a table's existing rows."""

import pytest

from harness.faults.tcp_proxy import TcpFaultProxy
from support.copy_helpers import execute_on_both, expect_query_rows
from support.mysql_helpers import only_on
from support.schema_helpers import expect_equal, list_loaded_tables

TABLE = """
    create table {0} (id int primary key, qty smallint unsigned not null default 0, note varchar(5),
        state enum('open', 'paid'), price decimal(5, 2));
    insert into {0} values (1, 65535, 'é', 'open', 1.5), (2, 2, 'b', 'paid', null);"""
PROVABLE = {
    "added": "alter table {} add extra int first",
    "filled": """alter table {} add a int not null default -7 after id,
        add c decimal(6, 2) default 1.5,
        add column b varchar(9) charset latin1 default 'é''s', add d datetime default '2001-02-03',
        add e int not null, add f varchar(3) not null, add g enum('x', 'y') default 'y'""",
    "dropped": "alter table {} drop note",
    "renamed": "alter table {} rename column note to memo",
    "widened": """alter table {} modify qty bigint not null default 0, change note memo text,
        modify price decimal(9, 2), modify id bigint""",
    "labelled": "alter table {} modify state enum('draft', 'paid', 'open')",
    "moved": "alter table {} modify note varchar(5) comment 'why' first",
    "several": """alter table {0} add tier int default 3; update {0} set tier = 4 where id = 1;
        alter table {0} drop price; create index i on {0} (qty);
        alter table {0} change note n char(5); alter table {0} drop n""",
}
UNPROVABLE = {
    "stamped": "alter table {} add at datetime(6) default current_timestamp(6)",
    "redefault": "alter table {0} add x int default 1; alter table {0} alter x set default 2",
    "narrowed": "set sql_mode = ''; alter table {} modify qty tinyint not null default 0",
    "back": """set sql_mode = ''; alter table {0} modify price decimal(5, 0);
        alter table {0} modify price decimal(5, 2)""",
    "required": "set sql_mode = ''; alter table {} modify price decimal(5, 2) not null default 0",
    "readded": "alter table {0} drop price; alter table {0} add price decimal(5, 2)",
    "swapped": "alter table {} rename column note to state, rename column state to note",
    "rekeyed": "alter table {} drop primary key, add primary key (id, qty)",
    "replaced": """create table _new like {0}; alter table _new add tier int default 3;
        insert into _new select *, 5 from {0};
        rename table {0} to _old, _new to {0}; drop table _old""",
}
CHANGES = PROVABLE | UNPROVABLE


def change_between_writes(source):
    for name, change in CHANGES.items():
        source.sql(f"""update {name} set qty = 40000 where id = 2;
            insert into {name} values (4, 4, 'd', 'open', 4.25); {change.format(name)};
            set sql_mode = ''; insert into {name} (id) values (3)""")


@pytest.mark.parametrize(
    ("mysql", "engine"),
    [
        *(("mariadb", engine) for engine in ("mariadb", "postgres", "duckdb", "sqlite")),
        ("mysql8", "mysql8"),
        ("mysql9", "postgres"),
    ],
    indirect=["mysql"],
)
def test_schema_changes_while_stopped_are_replicated(
    tailrace, mysql, servers, installation, engine
):
    source, target = mysql.database(), servers.target(engine, installation, tailrace.directory)
    source.sql("".join(map(TABLE.format, CHANGES)))
    tailrace.sync_once(source, target)
    change_between_writes(source)
    reloaded = set(list_loaded_tables(tailrace.sync_once(source, target)))
    # File targets cannot widen a key, and SQLite cannot widen any column.
    assert reloaded - ({"widened"} if engine in ("duckdb", "sqlite") else set()) == set(UNPROVABLE)
    source.sql("update labelled set state = 'draft'; update widened set qty = -1, id = id << 40")
    assert list_loaded_tables(tailrace.sync_once(source, target)) == []
    expect_equal(tailrace, source, target, *CHANGES)


@only_on("mariadb", "mysql8")
def test_schema_changes_while_running_are_replicated(tailrace, mysql, postgres_target):
    source = mysql.database()
    source.sql("".join(map(TABLE.format, CHANGES)))
    run = tailrace.start_sync(source, postgres_target, "--interval=20ms")
    run.wait_for_output("following")
    change_between_writes(source)
    expect_equal(tailrace, source, postgres_target)
    run.stop()
    expect_equal(tailrace, source, postgres_target, *CHANGES)


@only_on("mariadb", "mysql8")
def test_table_rename_renames_target_table(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(TABLE.format("a") + TABLE.format("gone"))
    tailrace.sync_once(source, target)
    source.sql("""update a set qty = 1; rename table a to b; delete from b where id = 1;
        alter table b add x int default 1, rename to c; insert into c (id) values (5);
        delete from gone where id = 1; drop table gone""")
    run = tailrace.sync_once(source, target)
    run.assert_output_contains("gone was dropped")
    assert list_loaded_tables(run) == []
    source.sql(TABLE.format("a"))
    assert list_loaded_tables(tailrace.sync_once(source, target)) == ["a"]
    source.assert_tables_equal(target)
    expect_query_rows(target, "select id from gone", "2")


@only_on("mariadb", "mysql8")
def test_existing_target_column_keeps_default_and_comment(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    table = (
        "create table t (id int auto_increment primary key, v char(3) default 'x' comment 'a, b')"
    )
    execute_on_both(source, target, table)
    tailrace.sync_once(source, target)
    source.sql("""alter table t modify id bigint auto_increment,
        change v w varchar(9) default 'x' comment 'a, b'; insert into t (w) values ('long one')""")
    assert list_loaded_tables(tailrace.sync_once(source, target)) == []
    columns = """select column_name, column_type, column_default, extra, column_comment
        from information_schema.columns where table_schema = database() and table_name = 't'"""
    source.assert_same_rows(target, columns)


@only_on("mariadb")
def test_excluded_column_stays_excluded(tailrace, mysql):
    source, target = mysql.database(), mysql.database()
    source.sql(TABLE.format("t"))
    tailrace.sync_once(source, target, "--exclude-columns", "t=note")
    source.sql("alter table t add first int first")
    tailrace.sync_once(source, target)
    source.sql("alter table t rename column note to memo")
    tailrace.sync_once(source, target, status=1).assert_output_contains("note is excluded")


# The information_schema view whose queries the statements precede, one statement for each query.
CONCURRENT_DDL = {
    "table-before-columns": ("columns", ["rename table t to u"]),
    "table-before-indexes": ("statistics", ["rename table t to u"]),
    "key": ("statistics", ["alter table t rename column id to n"]),
    "key-twice": (
        "statistics",
        ["alter table t rename column id to n", "alter table t rename column n to id"],
    ),
    "child-column": ("key_column_usage", ["alter table child rename column t_id to n"]),
    "parent-column": ("key_column_usage", ["alter table t rename column id to n"]),
}


@only_on("mariadb", "mysql8")
@pytest.mark.every_variant
@pytest.mark.parametrize("command", [["copy"], ["sync", "--once"]], ids=["copy", "sync"])
@pytest.mark.parametrize(("view", "statements"), CONCURRENT_DDL.values(), ids=CONCURRENT_DDL)
def test_rename_between_catalog_queries_keeps_columns_and_keys(
    tailrace, mysql, command, view, statements
):
    source, target = mysql.database(), mysql.database()
    source.sql(f"""{TABLE.format("t")}
        create table child (id int primary key, t_id int,
            foreign key (t_id) references t (id) on delete cascade);
        insert into child values (1, 2)""")
    pending_statements = list(statements)

    def run_ddl_before_query(_connection, data):
        if pending_statements and f"FROM information_schema.{view}".encode() in data:
            source.sql(pending_statements.pop(0))

    with TcpFaultProxy(source) as proxy:
        proxy.watch = run_ddl_before_query
        tailrace.run(*command, proxy.url, target.url)
    assert pending_statements == []
    source.assert_tables_equal(target)
    source.assert_same_rows(
        target,
        """select table_name, column_name from information_schema.statistics
        where table_schema = database() and table_name in ('t', 'u', 'child')
        and index_name = 'PRIMARY'""",
    )
