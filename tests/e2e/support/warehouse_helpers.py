"""Helpers for the warehouse tests."""

import pytest

from harness.clients.warehouses import extract_statement

ROWS = "select 'a', id, n from a union all select 'b', 0, n from b"


def only_on_warehouses(*kinds):
    return pytest.mark.parametrize("warehouse", kinds, indirect=True)


def create_tables(source):
    """Creates a keyed table and a keyless one, where a change applied twice duplicates a row."""
    source.sql("""
        create table a (id int primary key, n int); insert into a values (1, 1), (2, 2);
        create table b (n int); alter table b replica identity full;
        insert into b values (1), (1), (2), (2), (2), (2)""")


def write_changes(source):
    source.sql("""
        update a set id = -id, n = n + 1; insert into a select max(abs(id)) + 1, 0 from a;
        insert into b values (3), (3);
        delete from b where ctid = (select min(ctid) from b where n = 2)""")


def is_commit_request(request):
    """Returns whether `request` is the one that makes a commit take effect."""
    sql = extract_statement(request)
    return sql == "COMMIT" if request.path.startswith("/queries/") else "body = " in sql


def list_staging_objects(warehouse):
    """Returns the remaining staging tables and volume files."""
    files = warehouse.server.home.glob("dbfs/**/*.parquet")
    return [name for name in warehouse.tables() if "_tailrace_stage" in name] + list(files)
