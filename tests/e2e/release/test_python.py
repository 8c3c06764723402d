"""The Python front end."""

import logging
import re
from pathlib import Path

import pytest
import tailrace as front_end
from tailrace import options, results

from harness.cli_runner import find_binary

TABLES = """
    create table a (id int primary key, v text, secret text); insert into a values (1, 'x', 's');
    create table "-b" (id int primary key); insert into "-b" values (1), (2)"""


@pytest.fixture(autouse=True)
def _set_program_path(monkeypatch):
    monkeypatch.setenv("TAILRACE_PROGRAM", str(find_binary()))


def expect_shape(value, shape):
    assert set(value) == set(shape.__annotations__)


def test_each_command_returns_its_result(source, postgres_target, tmp_path, caplog):
    source.sql(TABLES)
    caplog.set_level(logging.INFO, "tailrace")
    endpoints = source.url, postgres_target.url
    synced = front_end.sync(
        *endpoints, exclude=[], exclude_columns={"a": {"secret"}}, loaded_at=False, name=None
    )
    assert synced["run"]["rows_copied"] == 3
    assert postgres_target.sql("select count(*) from pg_attribute where attname = 'secret'") == [
        "0"
    ]
    assert "public.a -> public.a" in caplog.text
    [pipeline] = front_end.status(postgres_target.url)
    assert pipeline["position"] == synced["position"]

    postgres_target.sql("update a set v = 'y'")
    verified = front_end.verify(*endpoints, table="a", repair=False, check=False)
    assert not verified["equal"]
    assert front_end.verify(*endpoints, repair=True)["equal"]

    file = tmp_path / "copy.sqlite"
    copied = front_end.copy(source.url, file, table={"-b": "b"}, where={"-b": "id = 2"}, jobs=1)
    assert [(table["target"], table["inserted"]) for table in copied["tables"]] == [("main.b", 1)]

    expect_shape(synced, results.SyncResult)
    expect_shape(synced["run"], results.SyncRun)
    expect_shape(synced["run"]["tables"][0], results.SyncedTable)
    expect_shape(pipeline["tables"][0], results.Table)
    expect_shape(verified["tables"][0], results.VerifiedTable)
    expect_shape(verified["tables"][0]["differences"][0], results.Difference)
    expect_shape(copied["tables"][0], results.CopiedTable)


def test_exit_status_3_raises_an_error_with_the_result(source, postgres_target):
    source.sql(TABLES)
    postgres_target.sql('create table "-b" (id int primary key check (id = 1))')
    endpoints = source.url, postgres_target.url
    with pytest.raises(front_end.IncompleteError, match="check=False") as failure:
        front_end.sync(*endpoints, on_error="skip-row")
    assert failure.value.result["run"]["rejected"] == 1
    with pytest.raises(front_end.IncompleteError) as failure:
        front_end.verify(*endpoints)
    assert not failure.value.result["equal"]
    copy_options = {"table": {"-b": "narrow"}, "mode": "replace", "on_error": "skip-row"}
    postgres_target.sql('create table narrow (like "-b" including all)')
    with pytest.raises(front_end.IncompleteError):
        front_end.copy(*endpoints, **copy_options)
    assert front_end.copy(*endpoints, check=False, **copy_options)["tables"][0]["rejected"] == 1
    assert front_end.status(postgres_target.url, name="default")[0]["rejects"] == 1


def test_errors_include_location_and_fix(source, postgres_target, monkeypatch):
    source.sql(TABLES)
    postgres_target.sql("create table a (id int primary key, v int, secret text)")
    with pytest.raises(front_end.Error, match=r"public\.a.*column v") as failure:
        front_end.copy(source.url, postgres_target.url)
    assert failure.type is front_end.Error
    expect_shape(failure.value.problems[0], results.Problem)
    assert failure.value.code == "row-rejected"
    with pytest.raises(front_end.UsageError, match="fix: specify one of replace"):
        front_end.copy(source.url, postgres_target.url, mode="wipe")
    with pytest.raises(front_end.UsageError, match="--table cannot be"):
        front_end.copy(source.url, postgres_target.url, table={})
    with pytest.raises(front_end.UsageError, match="unknown option --moed"):
        front_end.copy(source.url, postgres_target.url, moed="merge")
    with pytest.raises(front_end.Error, match="status -9"):
        env = {"TAILRACE_FAILPOINT": "before-register"}
        front_end.sync(source.url, postgres_target.url, table="-b", mode="merge", env=env)
    monkeypatch.delenv("TAILRACE_PROGRAM")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(front_end.ProgramNotFound, match="install the wheel"):
        front_end.status("copy.duckdb")


def test_password_is_not_on_command_line_and_timeout_kills_process(source, tmp_path):
    source.sql(TABLES)
    seen = {}

    class CommandLineRecorder(logging.Handler):
        def emit(self, record):
            if "following" not in record.getMessage():
                return
            for child in Path("/proc/thread-self/children").read_text().split():
                if b"env:TAILRACE" in (line := Path(f"/proc/{child}/cmdline").read_bytes()):
                    seen[child] = line
            raise TimeoutError

    log = logging.getLogger("tailrace")
    log.setLevel(logging.INFO)
    log.addHandler(watcher := CommandLineRecorder())
    try:
        with pytest.raises(TimeoutError):
            front_end.sync(
                source.get_url_for_login("postgres:hunter2"), tmp_path / "t.sqlite", once=False
            )
    finally:
        log.removeHandler(watcher)
    [(child, line)] = seen.items()
    assert b"hunter2" not in line
    assert not Path(f"/proc/{child}").exists()


@pytest.mark.parametrize("command", ["sync", "copy", "verify", "status"])
def test_keyword_arguments_match_command_options(tailrace, command):
    flags = re.findall(r"^ +(?:-\w, +)?--([\w-]+)", tailrace.run(command, "-h").stdout, re.M)
    keywords = getattr(options, f"{command.title()}Options").__annotations__
    excluded_flags = {"help", "json", "dry-run", "verbose", "once"}
    assert {keyword.replace("_", "-") for keyword in keywords} == set(flags) - excluded_flags
