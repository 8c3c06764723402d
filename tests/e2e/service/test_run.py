"""`tailrace run`: several pipelines, restarts and schedules."""

import os
import signal
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from harness.clients.duckdb import Duckdb
from harness.clients.sqlite import Sqlite
from support.service_helpers import Service, read_doc_example, write_pipelines

TABLES = """
    create table a (id int primary key, v text); insert into a values (1, 'one');
    create table b (id int primary key, v text); insert into b values (1, 'one');
    create table c (id int primary key, v text); insert into c values (1, 'one')"""
ALL_ROWS = " union all ".join(f"select id, v from {table}" for table in "abc")


def get_run_results(pipeline):
    return [run["result"] for run in pipeline["runs"]]


def test_failed_pipeline_is_isolated_and_restarted(tailrace, source, postgres_target):
    source.sql(TABLES)
    postgres_target.sql("create table b (id int primary key, v text check (v <> 'bad'))")
    endpoints = {"source": source.url, "target": postgres_target.url}
    service = Service.start_pipelines(
        tailrace, {name: {**endpoints, "table": name} for name in "abc"}
    )
    for name in "abc":
        service.wait_for(name, lambda pipeline: pipeline["state"] == "following")
    assert service.send_request("healthz") == (200, "ok\n")

    source.sql("insert into b values (2, 'bad')")
    failing = service.wait_for("b", lambda pipeline: len(pipeline["runs"]) >= 2)
    assert failing["health"] == "failing"
    assert "row id=2" in failing["concern"]
    assert service.send_request("healthz") == (503, "failing: b\n")
    source.sql("insert into a values (2, 'two'); insert into c values (2, 'two')")
    service.run.wait_for_same(source, postgres_target, "select * from a union all select * from c")
    service.run.wait_for_output("[b] restarting in 2 s")

    postgres_target.sql("alter table b drop constraint b_v_check")
    service.run.wait_for_same(source, postgres_target, "select * from b")
    service.wait_for("b", lambda pipeline: pipeline["health"] == "healthy")
    assert [service.get_pipeline(name)["restarts"] for name in "ac"] == [0, 0]
    service.run.stop(signal.SIGTERM)
    service.run.assert_output_contains("[b] failed: public.b, row id=2", "[b] code: row-rejected")


def test_pipelines_in_one_process_serialize_access_to_duckdb_file(tailrace, source, tmp_path):
    source.sql(TABLES)
    endpoints = {"source": source.url, "target": "all.duckdb", "interval": "0"}
    service = Service.start_pipelines(
        tailrace, {name: {**endpoints, "table": name} for name in "abc"}
    )
    for name in "abc":
        service.wait_for(name, lambda pipeline: pipeline["state"] == "following")
    with source.connect() as session:
        for number in range(2, 300):
            session.execute(";".join(f"insert into {t} values ({number}, 'x')" for t in "abc"))
            session.execute("select pg_sleep(0.003)")
    for name in "abc":
        assert service.wait_for(name, lambda pipeline: pipeline["changes"] == 298)["restarts"] == 0
    service.run.stop()
    source.assert_same_rows(Duckdb(tmp_path / "all.duckdb"), ALL_ROWS)


def test_copies_between_two_duckdb_files_do_not_deadlock(tailrace, tmp_path):
    for name in "ab":
        Duckdb(tmp_path / f"{name}.duckdb").sql(f"create table {name} as select 1 as id")
    pipelines = {
        one: {"command": "copy", "source": f"{one}.duckdb", "target": f"{two}.duckdb", "table": one}
        for one, two in ("ab", "ba")
    }
    tailrace.run("run", write_pipelines(tmp_path, pipelines), timeout=20)
    for name in "ab":
        assert Duckdb(tmp_path / f"{name}.duckdb").sql("select * from a, b") == ["1|1"]


def test_restart_does_not_recopy_again(tailrace, source, postgres_target):
    source.sql(TABLES)
    tailrace.sync_once(source, postgres_target)
    postgres_target.sql("alter table b add check (v <> 'bad')")
    sync = {"source": source.url, "target": postgres_target.url, "name": "default", "recopy": "a"}
    service = Service.start_pipelines(tailrace, {"shop": sync})
    service.run.wait_for_output("following 3 tables")
    source.sql("insert into b values (2, 'bad')")
    service.wait_for("shop", lambda shop: len(shop["runs"]) >= 2)
    assert service.run.output.count("public.a: copied") == 1

    service.run.stop()
    postgres_target.sql("alter table b drop constraint b_v_check")
    service = Service.start_pipelines(tailrace, {"shop": sync})
    service.run.wait_for_output("following 3 tables")
    service.run.assert_output_excludes("public.a: copied")


def test_schedule_fires_in_its_time_zone(tailrace, source, postgres_target, tmp_path):
    source.sql(TABLES)
    scheduled_time = datetime.now(ZoneInfo("Asia/Kathmandu")).replace(microsecond=0) + timedelta(
        seconds=4
    )
    endpoints = {"source": source.url, "target": postgres_target.url}
    copy = {"command": "copy", "source": source.url, "target": "nightly.sqlite", "mode": "merge"}
    service = Service.start_pipelines(
        tailrace,
        {
            "nightly": {
                **copy,
                "schedule": f"{scheduled_time:%S %M %H} * * *",
                "time-zone": str(scheduled_time.tzinfo),
            },
            "often": {**endpoints, "once": True, "schedule": "* * * * * *"},
            "never": {**endpoints, "command": "verify", "schedule": "0 0 29 2 *"},
        },
    )
    nightly = service.wait_for("nightly", get_run_results)
    assert get_run_results(nightly) == ["done"]
    assert datetime.fromisoformat(nightly["runs"][0]["began_at"]) >= scheduled_time
    assert datetime.fromisoformat(nightly["next_runs"][0]) == scheduled_time + timedelta(days=1)
    source.assert_same_rows(Sqlite(tmp_path / "nightly.sqlite"), ALL_ROWS)

    service.wait_for("often", lambda pipeline: "done" in get_run_results(pipeline))
    source.sql("insert into a values (2, 'two')")
    service.run.wait_for_same(source, postgres_target, "select * from a")
    never = service.get_pipeline("never")
    assert (never["state"], never["runs"]) == ("scheduled", [])
    service.run.stop()


def test_runs_of_one_pipeline_never_overlap(tailrace, source, postgres_target):
    source.sql("create view slow as select 1 as id from pg_sleep(1.3)")
    copy = {"command": "copy", "source": source.url, "target": postgres_target.url}
    service = Service.start_pipelines(
        tailrace, {"slow": {**copy, "table": "slow", "mode": "replace", "schedule": "* * * * * *"}}
    )
    service.wait_for("slow", lambda pipeline: "next run is due" in str(pipeline["concern"]))
    slow = service.wait_for("slow", lambda pipeline: get_run_results(pipeline).count("done") >= 2)
    assert "skipped" in get_run_results(slow)
    for later, earlier in pairwise(run for run in slow["runs"] if run["result"] == "done"):
        gap = datetime.fromisoformat(later["began_at"]) - datetime.fromisoformat(
            earlier["began_at"]
        )
        assert gap.total_seconds() >= max(int(earlier["seconds"]), 2)


def test_scheduled_sync_reports_retained_wal_while_waiting(tailrace, source, target):
    source.sql(TABLES)
    tailrace.sync_once(source, target)
    source.sql("insert into a select n, 'x' from generate_series(2, 20000) n")
    sync = {"source": source.url, "target": target.url, "once": True, "name": "default"}
    service = Service.start_pipelines(tailrace, {"rare": {**sync, "schedule": "0 0 29 2 *"}})
    rare = service.wait_for("rare", lambda pipeline: pipeline["retained_bytes"])
    assert rare["retained_bytes"] > 1_000_000
    assert rare["lag_seconds"] > 0


def test_service_exits_with_its_pipelines_and_never_appends_twice(
    tailrace, source, postgres_target
):
    source.sql(TABLES)
    postgres_target.sql("""
        create table a (id serial primary key, v text);
        create table b (id serial primary key, v text check (v <> 'one'))""")
    copy = {"command": "copy", "source": source.url}
    append = {**copy, "target": postgres_target.url, "table": ["a", "b"], "mode": "append"}
    pipelines = {"append": {**append, "order": "listed"}, "file": {**copy, "target": "out.sqlite"}}
    (tailrace.directory / "etc").mkdir()
    run = tailrace.run(
        "run", write_pipelines(tailrace.directory / "etc", pipelines), "--json", status=1
    )
    assert [item["state"] for item in run.json()["pipelines"]] == ["failed", "finished"]
    run.assert_output_contains("[append] the run is not retried")
    assert postgres_target.sql("select v from a") == ["one"]
    source.assert_same_rows(Sqlite(tailrace.directory / "etc/out.sqlite"), ALL_ROWS)


def test_differences_are_logged_and_give_status_3(tailrace, source, postgres_target):
    source.sql(TABLES)
    postgres_target.sql(TABLES + "; update b set v = 'other'")
    verify = {"command": "verify", "source": source.url, "target": postgres_target.url}
    run = tailrace.run("run", write_pipelines(tailrace.directory, {"check": verify}), status=3)
    run.assert_output_contains("changed id=1", "incomplete")


def test_dry_run_checks_every_pipeline_and_changes_nothing(tailrace, source, postgres_target):
    source.sql(TABLES)
    postgres_target.sql("create table b (id int primary key, v text); insert into b values (1)")
    endpoints = {"source": source.url, "target": postgres_target.url}
    pipelines = {
        "full": {**endpoints, "table": "b"},
        "fine": {**endpoints, "table": "a", "tables": {"a": {"strategy": "ordered"}}},
        "check": {**endpoints, "command": "verify", "schedule": "@daily"},
        "lost": {**endpoints, "command": "verify", "target": "lost.sqlite"},
    }
    file = write_pipelines(tailrace.directory, pipelines)
    tailrace.run("run", file, "--dry-run", status=1).assert_output_contains(
        "--mode", "problems in full, lost"
    )
    checked = tailrace.run("run", file, "--dry-run", "--json", status=1).json()["pipelines"]
    assert [len(item["errors"]) for item in checked] == [1, 0, 0, 1]
    assert checked[1]["tables"][0]["strategy"]["value"] == "ordered"
    assert datetime.fromisoformat(checked[2]["next_run_at"]) > datetime.now(UTC)
    assert (source.slots(), postgres_target.tables()) == ([], ["b"])


def test_validation_error_prevents_all_pipelines_from_starting(tailrace, source, tmp_path):
    source.sql(TABLES)
    valid_pipeline = {"command": "copy", "source": source.url, "target": "out.sqlite"}
    file = write_pipelines(
        tmp_path, {"fine": valid_pipeline, "wrong": {**valid_pipeline, "mdoe": "merge"}}
    )
    tailrace.run("run", file, status=2).assert_output_contains(
        "pipelines.yaml, line 12", "key is mode"
    )
    assert not (tmp_path / "out.sqlite").exists()
    os.mkfifo(tmp_path / "pipe.jsonl")
    write_pipelines(tmp_path, {"piped": {"source": "pipe.jsonl", "target": "out.sqlite"}})
    tailrace.run("run", file, status=2).assert_output_contains("line 4", "is a pipe")
    file.write_text("#" * (2**20 + 1))
    tailrace.run("run", file, status=2).assert_output_contains("larger than 1 MiB")


def test_documented_pipelines_file_is_valid(tailrace, tmp_path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/shop-password").write_text("secret\n")
    # An added validation error prevents connections to the example's hosts.
    (tmp_path / "p.yaml").write_text(
        read_doc_example("guide/pipelines.md", "yaml") + "surplus: 1\n"
    )
    env = {"COPY_URL": "postgres://127.0.0.1:1/copy"}
    [error] = tailrace.run("run", "p.yaml", "--json", env=env, status=2).json()["errors"]
    assert "no key surplus" in error["message"]
