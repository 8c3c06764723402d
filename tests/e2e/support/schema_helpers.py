"""Helpers for the schema change tests."""

import pytest

ENGINES = ["postgres", "duckdb", "sqlite", "mariadb"]
all_targets = pytest.mark.parametrize("target", ENGINES, indirect=True)


def get_columns(database, table):
    url = database.url
    if url.endswith(".sqlite"):
        return sorted(database.sql(f"select name from pragma_table_info('{table}')"))
    schema_filter = " and table_schema = database()" if url.startswith("mysql") else ""
    query = f"select column_name from information_schema.columns where table_name = '{table}'"
    return sorted(database.sql(query + schema_filter))


def list_loaded_tables(run):
    """Returns the names of the tables that `run` loaded."""
    lines = (line.split() for line in run.stderr.splitlines() if ": copied " in line)
    return sorted(tokens[1].rstrip(":").split(".")[-1] for tokens in lines)


def expect_equal(tailrace, source, target, *tables):
    for table in tables:
        assert get_columns(target, table) == get_columns(source, table)
    tailrace.run("verify", source.url, target.url)
