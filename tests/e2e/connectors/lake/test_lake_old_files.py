"""Old lake files expose no excluded column, and their directory names mislead no reader."""

import json
import shutil

import duckdb
import pytest

from harness.clients.lake import Lake
from harness.faults.failpoints import make_failpoint_arguments

SECRET = "078-05-1120"
EXCLUSION = "--exclude-columns=people=ssn"


@pytest.fixture
def lake(tailrace, source, tmp_path):
    """Returns a lake whose snapshot and changes of `people` contain SECRET in plain text."""
    source.sql(f"""
        create table people (id int primary key, name text, ssn text);
        insert into people values (1, 'Ann', '{SECRET}');
        create table pets (id int primary key); insert into pets values (1)""")
    lake = Lake(tmp_path / "lake")
    tailrace.sync_once(source, lake, "--format=json")
    source.sql(f"insert into people values (2, 'Bob', '{SECRET}'); insert into pets values (2)")
    tailrace.sync_once(source, lake)
    assert len(list_files_with_secret(lake)) == 2
    return lake


def list_files_with_secret(lake):
    return [
        path
        for path in lake.get_local_directory().rglob("*")
        if path.is_file() and SECRET in path.read_text()
    ]


@pytest.mark.parametrize("option", [EXCLUSION, "--columns=people=id,name"])
def test_new_snapshot_removes_the_files_with_an_excluded_column(tailrace, source, lake, option):
    other_files = lake.names("raw/*/pets/*")
    tailrace.sync_once(source, lake, "--recopy=people")
    assert len(list_files_with_secret(lake)) == 3

    tailrace.sync_once(source, lake, option, "--recopy=people").assert_output_contains(
        "removed 3 files"
    )
    assert list_files_with_secret(lake) == []
    assert lake.names("raw/*/pets/*") == other_files
    source.assert_same_rows(lake, "select id, name from people")
    lake.assert_files_match_manifests()

    # Snapshots without the excluded column are retained.
    tailrace.sync_once(source, lake, "--recopy=people")
    assert len(lake.names("raw/snapshots/people/*.jsonl")) == 2


@pytest.mark.parametrize("syncs_after_rename", [False, True])
def test_files_with_a_former_name_of_the_column_are_removed(
    tailrace, source, lake, syncs_after_rename
):
    source.sql("alter table people rename ssn to tax_id")
    if syncs_after_rename:
        tailrace.sync_once(source, lake)
    tailrace.sync_once(source, lake, "--exclude-columns=people=tax_id", "--recopy=people")
    assert list_files_with_secret(lake) == []
    source.assert_same_rows(lake, "select id, name from people")


def test_table_files_under_former_name_are_reported(tailrace, source, lake):
    source.sql("alter table people rename to persons")
    tailrace.sync_once(source, lake)
    options = "--exclude-columns=persons=ssn", "--recopy=persons"
    run = tailrace.sync_once(source, lake, *options, status=3)
    run.assert_output_contains("earlier copy people holds the excluded column ssn")
    tailrace.sync_once(source, lake, status=3)
    for directory in lake.get_local_directory().glob("raw/*/people"):
        shutil.rmtree(directory)
    tailrace.sync_once(source, lake)
    assert list_files_with_secret(lake) == []


def test_next_run_finishes_an_interrupted_removal(tailrace, source, lake):
    tailrace.sync_once(
        source, lake, EXCLUSION, "--recopy=people", **make_failpoint_arguments("after-remove")
    )
    tailrace.sync_once(source, lake)
    assert list_files_with_secret(lake) == []
    source.assert_same_rows(lake, "select id, name from people")
    lake.assert_files_match_manifests()


def test_copy_removes_the_snapshot_that_it_replaces(tailrace, source, lake, tmp_path):
    copy = Lake(tmp_path / "copy")
    tailrace.run("copy", source.url, copy.url, "--format=json")
    assert list_files_with_secret(copy)
    tailrace.run("copy", source.url, copy.url, "--format=json", "--mode=replace", EXCLUSION)
    assert list_files_with_secret(copy) == []


def test_files_that_release_0_1_left_are_reported(tailrace, source, lake, tmp_path):
    backup = shutil.copytree(lake.get_local_directory() / "raw", tmp_path / "backup")
    tailrace.sync_once(source, lake, EXCLUSION, "--recopy=people")
    shutil.copytree(backup, lake.get_local_directory() / "raw", dirs_exist_ok=True)
    metadata_path = lake.get_local_directory() / "_tailrace/state.json"
    metadata = json.loads(metadata_path.read_text())
    del metadata["entities"]["people"]["audited_filter"]
    metadata_path.write_text(json.dumps(metadata))

    source.sql("insert into people values (3, 'Cy', null)")
    run = tailrace.sync_once(source, lake, "--json", status=3)
    run.assert_output_contains("excluded column ssn is in 2 files", "--recopy")
    assert run.json()["run"]["retains_excluded_columns"] == ["public.people"]
    source.assert_same_rows(lake, "select id, name from people")

    for path in list_files_with_secret(lake):
        path.unlink()
    tailrace.sync_once(source, lake)


def test_table_with_release_0_1_partition_keys_is_reloaded(tailrace, source, tmp_path):
    source.sql("create table t (id int primary key, year int); insert into t values (1, 1984)")
    lake = Lake(tmp_path / "lake")
    tailrace.sync_once(source, lake)
    for path in lake.get_local_directory().rglob("*.json"):
        path.write_text(path.read_text().replace("/commit_", "/"))
    for path in sorted(lake.get_local_directory().rglob("commit_*"), reverse=True):
        path.rename(path.with_name(path.name.removeprefix("commit_")))
    query = (
        f"select distinct year from '{lake.get_local_directory()}/raw/snapshots/t/*/*/*.parquet'"
    )
    assert duckdb.sql(query).fetchall() != [(1984,)]

    tailrace.sync_once(source, lake).assert_output_contains("reloading it")
    assert duckdb.sql(query).fetchall() == [(1984,)]
