"""File compatibility with other DuckDB versions."""

import os
from pathlib import Path

import pytest

from harness.clients.duckdb import Duckdb
from harness.processes import run_command

TABLE = "create table t (id int primary key, v text); insert into t values (1, 'one')"
OLD_DUCKDB_SCRIPT = """
import duckdb, sys
assert duckdb.__version__.startswith("1."), duckdb.__version__
connection = duckdb.connect(sys.argv[1])
connection.execute("pragma disable_checkpoint_on_shutdown")
print(connection.execute(sys.argv[2]).fetchall())"""


def run_in_duckdb_1(path, sql):
    """Runs `sql` in the warehouse emulators' DuckDB, leaving the changes in the WAL file."""
    prefix = Path(os.environ["TAILRACE_WAREHOUSES_PREFIX"])
    command = [prefix / "bin/python", "-c", OLD_DUCKDB_SCRIPT, path, sql]
    return run_command(command).strip()


@pytest.mark.every_variant
@pytest.mark.parametrize("creator", ["duckdb_1", "tailrace"])
def test_duckdb_1_can_read_the_target(tailrace, source, tmp_path, creator):
    path = tmp_path / "target.duckdb"
    if creator == "duckdb_1":
        run_in_duckdb_1(path, "create table own as select 7 as id")
    source.sql(TABLE)
    tailrace.sync_once(source, Duckdb(path))
    source.sql("update t set v = 'two'")
    tailrace.sync_once(source, Duckdb(path))
    assert run_in_duckdb_1(path, "select * from t") == "[(1, 'two')]"
    if creator == "duckdb_1":
        assert run_in_duckdb_1(path, "select * from own") == "[(7,)]"


def test_file_of_the_current_duckdb_is_a_valid_target(tailrace, source, tmp_path):
    target = Duckdb(tmp_path / "target.duckdb")
    target.sql("create table own (id int)")
    source.sql(TABLE)
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, "select * from t")


def test_invalid_file_is_not_reported_as_permission_error(tailrace, source, tmp_path):
    (tmp_path / "notes.duckdb").write_text("not a database" * 1000)
    run = tailrace.run("copy", source.url, "notes.duckdb", status=1)
    run.assert_output_contains("name a DuckDB database file")
