"""Connector modules are loaded on demand, and only from the program's installation."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def copy_module(tailrace, tmp_path):
    """Installs the program without modules, and returns a function that adds one."""
    built = tailrace.binary.parent.parent / "lib/tailrace"
    installed = tmp_path / "prefix/lib/tailrace"
    installed.mkdir(parents=True)
    (tmp_path / "prefix/bin").mkdir()
    tailrace.binary = shutil.copy(tailrace.binary, tmp_path / "prefix/bin/tailrace")
    with closing(sqlite3.connect(tailrace.directory / "source.db")) as database:
        database.executescript("create table t (id int primary key); insert into t values (1)")

    def copy(name, directory=installed):
        file = f"libtailrace_{name}.so"
        return shutil.copy(built / file, directory / file)

    return copy


def test_missing_module_is_named_with_its_fix(tailrace, copy_module):
    working_directory_modules = tailrace.directory / "lib/tailrace"
    working_directory_modules.mkdir(parents=True)
    for name in "io", "sqlite":
        copy_module(name, tailrace.directory)
        copy_module(name, working_directory_modules)
    error = tailrace.run("copy", "source.db", "target.db", status=1).stderr
    assert "cannot load the sqlite module" in error
    assert "prefix/lib/tailrace/libtailrace_sqlite.so" in error
    assert "./dev build" in error

    for name in "io", "sqlite":
        copy_module(name)
    tailrace.run("copy", "source.db", "target.db")
    with closing(sqlite3.connect(tailrace.directory / "target.db")) as database:
        assert database.execute("select id from t").fetchall() == [(1,)]


def test_module_that_other_users_can_replace_is_refused(tailrace, copy_module):
    copy_module("io")
    directory = copy_module("sqlite").parent
    directory.chmod(0o777)
    error = tailrace.run("copy", "source.db", "target.db", status=1).stderr
    assert f"other users can write to {directory}" in error


@pytest.mark.usefixtures("copy_module")
def test_missing_module_is_not_blamed_on_the_pipelines_file(tailrace):
    (tailrace.directory / "pipelines.yaml").write_text(
        "pipelines:\n  a: {command: copy, source: source.db, target: target.db}\n"
    )
    assert "code: missing-module" in tailrace.run("run", "pipelines.yaml", status=1).stderr


def test_module_of_another_version_is_refused(tailrace, copy_module):
    version = tailrace.run("--version").stdout.split()[-1]
    other_version = re.sub(r"\d", "9", version)
    copy_module("io")
    module = copy_module("sqlite")
    module.write_bytes(
        module.read_bytes().replace(f"{version}\0".encode(), f"{other_version}\0".encode())
    )
    error = tailrace.run("copy", "source.db", "target.db", status=1).stderr
    assert f"has version {other_version}, but the program has version {version}" in error


@pytest.mark.usefixtures("copy_module")
def test_secrets_are_redacted_without_the_module(tailrace):
    for url in "kafka://127.0.0.1/t?sasl.token=hunter2", "oracle://127.0.0.1/db?token=hunter2":
        error = tailrace.run("status", "target.db", "--allow", url, status=2).stderr
        assert url.replace(url.split("?")[1], "***") in error
        assert "hunter2" not in error


def test_version_loads_no_client_library(tailrace):
    log = tailrace.run("--version", env={"LD_DEBUG": "files"}).stderr
    loaded = re.findall(r"calling init: .*/lib(\w+)", log)
    assert "fmt" in loaded
    assert not {"arrow", "curl", "mariadb", "odbc", "pq", "rdkafka", "sqlite3"} & set(loaded)


def test_each_module_loads_and_parses_its_url(tailrace):
    servers = "postgres", "mysql", "sqlserver", "oracle", "db2i", "teradata"
    for scheme in *servers, "s3", "kafka", "snowflake", "bigquery", "databricks":
        error = tailrace.run("status", f"{scheme}://a:b@c@127.0.0.1/d", status=2).stderr
        assert " URL " in error, scheme


def test_hints_list_the_registered_connectors(tailrace):
    assert (
        "specify postgres://USER@HOST:PORT/DATABASE (likewise mysql://, sqlserver://, oracle://, "
        "db2i:// or teradata://), a path ending in .duckdb, .sqlite, .sqlite3 or .db, a lake "
        "(s3://, gs://, abfss:// or a path ending in /), or as the target kafka://, snowflake://, "
        "bigquery:// or databricks://"
    ) in tailrace.run("status", "unknown://", status=2).stderr
    assert (
        "specify postgres://USER@HOST:PORT/DATABASE (likewise mysql://), a lake, or a feed "
        "(kafka://, - or a file ending in .jsonl, .json or .txt); only copy and verify read DuckDB "
        "and SQLite"
    ) in tailrace.run("sync", "source.db", status=2).stderr
