"""Helpers for failpoint tests. The tables are keyless, so a repeated change duplicates a row."""

KEYLESS_TABLES = """
    create table a (n int); alter table a replica identity full;
    create table b (n int); alter table b replica identity full;
    insert into a values (1), (1), (2), (2), (2); insert into b values (1), (1)"""
ROWS = "select 'a', n from a union all select 'b', n from b"


def expand_failpoints(*steps):
    return [f"{side}-{step}" for step in steps for side in ("before", "after")]


def write_changes(source):
    source.sql("""
        insert into a values (3), (3); insert into b values (4);
        delete from a where ctid = (select min(ctid) from a where n = 2)""")
