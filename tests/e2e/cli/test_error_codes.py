"""Every error has a code, in text and in JSON, and every code is documented."""

import re

import pytest

from harness import REPOSITORY_ROOT
from harness.clients.sqlite import Sqlite

COPY = ("copy", "source.db", "target.db")
EMPTY_TABLE = "create table t (id int primary key, v int)"


def parse_error_codes(output: str) -> list[str]:
    """Returns the code of each error in `output` that has the documented line format."""
    return re.findall(r"^error: .*\n(?:  fix: .*\n)?  code: (.*)$", output, re.M)


@pytest.fixture(autouse=True)
def create_source(tmp_path):
    Sqlite(tmp_path / "source.db").sql(f"{EMPTY_TABLE}; insert into t values (1, 5), (2, 5)")


@pytest.mark.parametrize(
    ("expected_code", "status", "target_sql", "arguments"),
    [
        ("usage", 2, "", (*COPY, "--mode=wipe")),
        ("file-access", 1, "", ("copy", "absent.db", "target.db")),
        ("no-match", 1, EMPTY_TABLE, (*COPY, "--table=t", "--table=absent")),
        ("non-empty-target", 1, f"{EMPTY_TABLE}; insert into t values (3, 5)", COPY),
        ("schema-mismatch", 1, "create table t (id int primary key)", COPY),
        ("row-rejected", 1, "create table t (id int primary key, v int check (v < 5))", COPY),
        ("unknown-pipeline", 1, EMPTY_TABLE, ("status", "target.db", "--name=absent")),
    ],
)
def test_error_has_code_in_text_and_json(
    tailrace, tmp_path, expected_code, status, target_sql, arguments
):
    Sqlite(tmp_path / "target.db").sql(target_sql)
    run = tailrace.run(*arguments, "--json", status=status)
    assert parse_error_codes(run.stderr) == [expected_code]
    assert [error["code"] for error in run.json()["errors"]] == [expected_code]


def test_dry_run_reports_code(tailrace, tmp_path):
    Sqlite(tmp_path / "target.db").sql(f"{EMPTY_TABLE}; insert into t values (3, 5)")
    run = tailrace.run(*COPY, "--dry-run", status=1)
    assert parse_error_codes(run.stdout) == ["non-empty-target"]
    [error] = tailrace.run(*COPY, "--dry-run", "--json", status=1).json()["errors"]
    assert error["code"] == "non-empty-target"


def test_invalid_pipelines_file_has_code(tailrace, tmp_path):
    (tmp_path / "pipelines.yaml").write_text("pipelines: [")
    run = tailrace.run("run", "pipelines.yaml", status=2)
    assert parse_error_codes(run.stderr) == ["invalid-pipelines-file"]


def test_troubleshooting_headings_equal_error_code_table():
    header = (REPOSITORY_ROOT / "src/common/error_code.h").read_text()
    names = re.findall(r'"([a-z-]+)"', header)
    # The table is indexed by the enum, so both must have the same order.
    enumerators = re.findall(r"^  k(\w+),$", header, re.M)
    assert [name.title().replace("-", "") for name in names] == enumerators
    page = (REPOSITORY_ROOT / "docs/reference/troubleshooting.md").read_text()
    assert re.findall(r"^## `(.*)`$", page, re.M) == names
    assert "log-gap" in names
