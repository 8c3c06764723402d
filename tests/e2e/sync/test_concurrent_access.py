"""Concurrent access to the target by a second sync, another pipeline or a reader."""

import os

from harness.faults.write_workload import run_write_workload
from support.gap_helpers import ROWS, TABLE


def test_second_process_fails_and_writes_nothing(tailrace, source, target):
    source.sql(TABLE)
    first = tailrace.start_sync(source, target, "--interval=50ms")
    first.wait_for_output("following")
    slots = source.slots()
    competitors = [
        tailrace.start_sync(source, target, "--recopy", "*", "--table", "t=stolen"),
        tailrace.start("drop", source.url, target.url),
    ]
    for competitor in competitors:
        competitor.wait(status=1)
        competitor.assert_output_contains("another process", "default")
    source.sql("insert into t values (2)")
    first.wait_for_same(source, target, ROWS)
    first.stop()
    assert source.slots() == slots
    assert target.sql("select 1 from information_schema.tables where table_name = 'stolen'") == []


def test_only_one_of_two_concurrent_first_runs_loads(tailrace, source, target):
    source.sql(TABLE)
    runs = [tailrace.start_sync(source, target, "--once", "--json") for _ in range(2)]
    for run in runs:
        run.wait()
    assert sorted(run.json()["run"]["rows_copied"] for run in runs) == [0, 1]
    assert target.sql(ROWS) == ["1"]
    assert len(source.slots()) == 1


def test_run_stops_if_checkpoint_is_modified_externally(tailrace, source, postgres_target):
    source.sql(TABLE)
    run = tailrace.start_sync(source, postgres_target)
    run.wait_for_output("following")
    postgres_target.sql("update _tailrace_pipelines set revision = revision + 1")
    source.sql("insert into t values (2)")
    run.wait(status=1)
    run.assert_output_contains("another process")
    assert postgres_target.sql(ROWS) == ["1"]


def test_two_pipelines_run_into_one_target(tailrace, servers, installation, target):
    sources = {name: servers.source(installation) for name in ("east", "west")}
    runs = {}
    for name, source in sources.items():
        source.sql(TABLE)
        options = ["--name", name, "--schema", name, "--interval=20ms"]
        runs[name] = tailrace.start_sync(source, target, *options)
    insert = "insert into t values (2)"
    with run_write_workload(sources["east"], insert), run_write_workload(sources["west"], insert):
        for name, run in runs.items():
            run.wait_for_rows(target, f"select least(count(*), 200) from {name}.t", ["200"])
    for name, run in runs.items():
        run.wait_for_rows(target, f"select n from {name}.t", sources[name].sql(ROWS))
    pipelines = tailrace.run("status", target.url, "--json").json()["pipelines"]
    assert {item["name"]: item["running"] for item in pipelines} == {"east": True, "west": True}

    runs["east"].stop()
    tailrace.run("drop", sources["east"].url, target.url, "--name", "east")
    sources["west"].sql(insert)
    runs["west"].wait_for_rows(target, "select n from west.t", sources["west"].sql(ROWS))


def test_sync_waits_for_reader_of_target_file(tailrace, source, duckdb_target):
    source.sql(TABLE)
    run = tailrace.start_sync(source, duckdb_target, "--interval=50ms")
    run.wait_for_output("following")
    with duckdb_target.connect() as reader:
        source.sql("insert into t values (2)")
        run.wait_for_output("waiting")
        run.assert_output_contains("target.duckdb", str(os.getpid()))
        assert reader.execute(ROWS).fetchall() == [(1,)]
    run.wait_for_same(source, duckdb_target, ROWS)
    with duckdb_target.connect():
        source.sql("insert into t values (3)")
        run.stop()
    tailrace.sync_once(source, duckdb_target)
    source.assert_same_rows(duckdb_target, ROWS)
