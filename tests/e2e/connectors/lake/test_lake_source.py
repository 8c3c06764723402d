"""Reading a lake returns exactly the written data, and reports any corrupt file."""

import json
import shutil

import pytest

from harness.clients.lake import Lake
from harness.faults.failpoints import make_failpoint_arguments
from harness.faults.random_migrations import run_random_migrations
from harness.faults.write_workload import run_write_workload
from support.gap_helpers import reload_ahead_of_checkpoint
from support.type_helpers import create_tables, expect_values, get_all_type_samples, get_column_name

ROWS = "select id, v from t"


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")


@pytest.mark.parametrize("file_format", ["parquet", "json"])
def test_all_types_round_trip(
    tailrace, source, postgres_target, lake, servers, installation, file_format
):
    samples = get_all_type_samples(installation)
    columns = ", ".join(map(get_column_name, samples))
    create_tables(source, samples)
    tailrace.sync_once(source, lake, f"--format={file_format}")
    tailrace.sync_once(lake, postgres_target)
    source.sql(f"""
        insert into keyed select n + 100, {columns} from keyed;
        update keyed set n = n + 1000 where n < 100;
        delete from keyless where ctid in (select min(ctid) from keyless group by n);
        update keyless set n = n + 100""")
    tailrace.sync_once(source, lake)
    tailrace.sync_once(lake, postgres_target)
    expect_values(source, postgres_target, samples)
    tailrace.run("verify", source.url, lake.url)
    types = """
        select format_type(atttypid, atttypmod) from pg_attribute
        where attrelid = 'keyed'::regclass order by attnum"""
    direct = servers.target("postgres", installation, tailrace.directory)
    tailrace.run("copy", source.url, direct.url, "--table=keyed")
    assert postgres_target.sql(types) == direct.sql(types)


def test_merge_handles_data_larger_than_memory(tailrace, source, lake):
    source.sql("""
        create table t (id int primary key, v text, big text);
        alter table t alter big set storage external;
        insert into t select n, n, case when n % 50 = 0 then repeat(n::text, 2000) end
        from generate_series(1, 20000) n""")
    tailrace.sync_once(source, lake)
    source.sql("""
        update t set id = -id where id % 2 = 0; update t set v = 'new' where id % 3 = 0;
        update t set id = id - 50000 where id % 4 = 0; delete from t where id % 7 = 0""")
    tailrace.sync_once(source, lake, "--memory=1MiB")
    tailrace.run("verify", source.url, lake.url, "--memory=256KiB")


def test_database_streams_from_lake_during_writes(tailrace, source, postgres_target, lake):
    source.sql("create table t (id serial primary key, v int); insert into t (v) values (0)")
    tailrace.sync_once(source, lake)
    writer = tailrace.start_sync(source, lake, "--interval=30ms")
    reader = tailrace.start_sync(lake, postgres_target)
    with run_write_workload(
        source, "insert into t (v) values (1); update t set v = v - 1 where id = 1"
    ):
        reader.wait_for_rows(postgres_target, "select count(*) > 20, sum(v) from t", ["t|0"])
        source.sql("alter table t add w int")
        reader.wait_for_rows(postgres_target, "select count(w), sum(v) from t", ["0|0"])
        source.sql("alter table t add x int default 1")
        reader.wait_for_rows(postgres_target, "select min(x), sum(v) from t", ["1|0"])
        tailrace.run("verify", source.url, lake.url)
    source.sql("create table late (id int primary key); insert into late values (1)")
    reader.wait_for_same(source, postgres_target, f"{ROWS} union all select id, 0 from late")
    writer.stop()
    reader.stop()


def test_lake_survives_random_schema_changes_and_kills(source, lake):
    run_random_migrations(source, lake, seed=1, rounds=8)


def rewrite_manifest(path, **changes):
    manifest = path.with_name(f"_{path.name}.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


CORRUPTIONS = {
    "is missing": lambda path: path.unlink(),
    "checksum": flip_bit,
    "has been altered": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    ".json is missing": lambda path: path.with_name(f"_{path.name}.json").unlink(),
    "cannot be read": lambda path: path.with_name(f"_{path.name}.json").write_text("{"),
    "but its manifest says 9": lambda path: rewrite_manifest(path, row_count=9),
    "invalid file name": lambda path: rewrite_manifest(path, previous="raw/../../outside"),
    ".json has been altered|.json or the manifest": lambda path: rewrite_manifest(path, index=7),
    "upgrade tailrace": lambda path: rewrite_manifest(path, format_version=2),
}


def test_corruption_error_names_the_file(tailrace, source, postgres_target, lake, tmp_path):
    source.sql("create table t (id int primary key, v int); insert into t values (1, 1)")
    tailrace.sync_once(source, lake)
    tailrace.sync_once(lake, postgres_target)
    before = source.sql(ROWS)
    for change in ("insert into t values (2, 2)", "update t set v = 3"):
        source.sql(change)
        tailrace.sync_once(source, lake)
    intact_copy = shutil.copytree(lake.get_local_directory(), tmp_path / "whole")
    snapshot, changes, _ = (lake.get_local_directory() / item["file"] for item in lake.manifests())

    for expected_text, corrupt in CORRUPTIONS.items():
        for path, command in ((snapshot, ["verify"]), (changes, ["sync", "--once"])):
            corrupt(path)
            run = tailrace.run(*command, lake.url, postgres_target.url, status=1)
            run.assert_output_contains(path.name)
            assert any(item in run.stderr for item in expected_text.split("|")), run.stderr
            shutil.copytree(intact_copy, lake.get_local_directory(), dirs_exist_ok=True)
    assert postgres_target.sql(ROWS) == before
    tailrace.sync_once(lake, postgres_target)
    source.assert_same_rows(postgres_target, ROWS)


def test_another_lake_or_an_older_one_is_rejected(tailrace, source, duckdb_target, lake, tmp_path):
    source.sql("create table t (id int primary key, v int)")
    tailrace.sync_once(source, lake)
    tailrace.sync_once(lake, duckdb_target)
    backup = Lake(shutil.copytree(lake.get_local_directory(), tmp_path / "backup"))
    source.sql("insert into t values (1, 1)")
    tailrace.sync_once(source, lake)
    reload_ahead_of_checkpoint(tailrace, lake, duckdb_target, "t")
    tailrace.sync_once(backup, duckdb_target, status=1).assert_output_contains(
        "is older than", "--recopy"
    )
    tailrace.sync_once(lake, duckdb_target)

    tailrace.sync_once(backup, duckdb_target, status=1).assert_output_contains(
        "is older than", "--recopy"
    )
    tailrace.sync_once(source, backup, status=1).assert_output_contains("--recopy")
    other = Lake(tmp_path / "other")
    tailrace.run("copy", source.url, other.url)
    tailrace.sync_once(other, duckdb_target, status=1).assert_output_contains("source")
    source.assert_same_rows(duckdb_target, ROWS)


def test_directory_with_untracked_files_is_rejected(tailrace, source, lake):
    source.sql("create table t (id int primary key, v int); insert into t values (1, 1)")
    tailrace.run("copy", source.url, lake.url)
    (lake.get_local_directory() / "_tailrace/state.json").unlink()
    names = lake.names()
    tailrace.sync_once(source, lake, status=1).assert_output_contains(
        "snapshot.parquet", "is not listed in"
    )
    assert lake.names() == names
    assert source.slots() == []


def test_column_backfilled_just_before_snapshot_is_replicated(
    tailrace, source, postgres_target, lake
):
    source.sql("create table first (id int primary key)")
    tailrace.sync_once(source, lake)
    tailrace.sync_once(lake, postgres_target)
    source.sql("create table t (id int primary key); insert into t values (1), (2)")
    tailrace.sync_once(source, lake)
    with postgres_target.connect() as blocker:
        blocker.execute("begin; lock _tailrace_tables in share mode")
        run = tailrace.start_sync(lake, postgres_target, "--once")
        run.wait_until_blocked(postgres_target)
        source.sql("alter table t add v text; update t set v = 'new'")
        tailrace.sync_once(source, lake)
    run.wait()
    assert sorted(postgres_target.sql(ROWS)) == ["1|new", "2|new"]


def test_new_not_null_column_can_be_read_before_its_values_arrive(
    tailrace, source, postgres_target, lake
):
    source.sql("create table t (id int primary key); insert into t values (1)")
    tailrace.sync_once(source, lake)
    source.sql("alter table t add v int; update t set v = 1; alter table t alter v set not null")
    tailrace.sync_once(source, lake, **make_failpoint_arguments("after-register"))
    tailrace.run("copy", lake.url, postgres_target.url)
    assert postgres_target.sql(ROWS) == ["1|<null>"]


def test_failed_publish_is_not_reported_as_rollback(tailrace, source, lake, tmp_path):
    source.sql("create table t (id int primary key); insert into t values (1)")
    (tmp_path / "lake").mkdir()
    (tmp_path / "lake/raw").symlink_to(tmp_path / "nowhere")
    run = tailrace.run("copy", source.url, lake.url, "--json", status=1)
    assert [table["outcome"] for table in run.json()["tables"]] == ["unknown"]
