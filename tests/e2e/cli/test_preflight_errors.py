"""A failed preflight check reports all errors together and creates no objects."""

import pytest

from harness.clients.database import list_sorted_tables

# No server listens at these URLs; usage errors are detected before connecting.
SOURCE = "postgres://app:hunter2@127.0.0.1:1/shop"


def test_preflight_reports_all_errors_and_creates_nothing(tailrace, source, target):
    source.sql("""
        create table fine (id int primary key); create table no_identity (n int);
        create unlogged table not_logged (id int primary key);
        create table occupied (id int primary key);
        create table mismatch (id int primary key, x int);
        create table mistyped (id int primary key, born date)""")
    target.sql("""
        create table occupied (id int primary key); insert into occupied values (1);
        create table mismatch (id int primary key, required int not null);
        create table mistyped (id int primary key, born int)""")
    run = tailrace.sync_once(source, target, "--json", "--exclude-columns=fine=typo", status=1)
    errors = run.json()["errors"]
    assert {(item["table"], item["column"]) for item in errors} == {
        (None, None),
        ("public.no_identity", None),
        ("public.not_logged", None),
        ("public.occupied", None),
        ("public.mismatch", "x"),
        ("public.mismatch", "required"),
        ("public.mistyped", "born"),
    }
    assert all(item["message"] in run.stderr and item["fix"] for item in errors)
    assert source.slots() == source.publications() == []
    assert list_sorted_tables(target) == ["mismatch", "mistyped", "occupied"]


def test_failed_preflight_creates_no_file_and_does_not_alter_source(
    tailrace, source, duckdb_target
):
    source.sql("create table keyless (n int); create unlogged table scratch (id int primary key)")
    tailrace.sync_once(source, duckdb_target, "--fix-source", status=1).assert_output_contains(
        "scratch"
    )
    tailrace.run("drop", source.url, duckdb_target.url, status=1)
    assert list(tailrace.directory.iterdir()) == []
    assert source.sql("select relreplident from pg_class where relname = 'keyless'") == ["d"]


def test_invalid_target_file_is_reported_and_unmodified(tailrace, source):
    source.sql("create table t (id int primary key)")
    notes = tailrace.directory / "notes.duckdb"
    notes.write_text("precious")
    for path, name in (("notes.duckdb", "notes.duckdb"), ("absent/copy.duckdb", "absent")):
        tailrace.run("sync", source.url, path, "--once", status=1).assert_output_contains(
            name, "fix:"
        )
    assert list(tailrace.directory.iterdir()) == [notes]
    assert notes.read_text() == "precious"
    assert source.slots() == source.publications() == []


def test_source_without_tables_is_rejected(tailrace, source, postgres_target):
    tailrace.sync_once(source, postgres_target, status=1).assert_output_contains("no table")
    assert source.slots() == list_sorted_tables(postgres_target) == []


def test_misconfigured_server_reports_all_required_settings(
    tailrace, start_server, postgres_target
):
    source = start_server("wal_level=replica", "max_replication_slots=0").database()
    source.sql("create table keyless (n int)")
    run = tailrace.sync_once(source, postgres_target, status=1)
    run.assert_output_contains("wal_level = logical", "restart", "max_replication_slots", "keyless")
    assert source.publications() == list_sorted_tables(postgres_target) == []


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ([], "sync"),
        (["snyc", SOURCE], "snyc"),
        (["sync"], "SOURCE"),
        (["sync", SOURCE, "--onec"], "--onec"),
        (["sync", SOURCE, "a.duckdb", SOURCE], "--help"),
        (["sync", SOURCE, "copy.xlsx"], ".duckdb"),
        (["sync", "host=127.0.0.1 password=hunter2"], "postgres://"),
        (["sync", "postgres://app:hunter2@x@127.0.0.1:1/shop"], "%40"),
        (["sync", "postgres://app:hunter2%zz@127.0.0.1:1/shop"], "%25"),
        (["sync", "postgres://app:hunter2@db.invalid/shop"], "TARGET"),
        (["sync", SOURCE, "--mode", "sideways"], "replace"),
        (["sync", SOURCE, "--strategy", "t=fast"], "merge"),
        (["sync", SOURCE, "--send", "t=pigeon"], "multi-row"),
        (["sync", SOURCE, "--batch-size", "0"], "--batch-size"),
        (["sync", SOURCE, "--on-error", "ignore"], "skip-row"),
        (["sync", SOURCE, "--deletes", "t=keep"], "mark"),
        (["sync", SOURCE, "--loaded-at", "now"], "yes"),
        (["sync", SOURCE, "--key", "t=a,,b"], "--key"),
        (["sync", SOURCE, "--retry"], "--retry"),
        (["sync", SOURCE, "--interval", "5"], "100ms"),
        (["sync", SOURCE, "--memory", "1KiB"], "64KiB"),
        (["sync", SOURCE, "--table", "t="], "--table"),
        (["sync", SOURCE, "--table", "t=_tailrace_tables"], "--table"),
        (["sync", SOURCE, "--columns", "a,,b"], "--columns"),
        (["sync", SOURCE, "--name", ""], "--name"),
        (["status", "--once"], "--once"),
        (["slots", SOURCE, "--drop"], "--drop"),
    ],
)
def test_usage_error_exits_2_and_names_expected_argument(tailrace, arguments, expected_text):
    run = tailrace.run(*arguments, status=2)
    run.assert_output_contains(expected_text, "fix:")
    run.assert_output_excludes("hunter2")
    assert run.stdout == ""
    assert list(tailrace.directory.iterdir()) == []


def test_help_lists_the_options_of_each_command(tailrace):
    tailrace.run("--help").assert_output_contains("sync", "status", "slots", "drop", "Examples")
    tailrace.run("sync", "--help").assert_output_contains(
        "--once", "--recopy", "--fix-source", "Examples"
    )
    tailrace.run("slots", "--help").assert_output_excludes("--once")
    assert tailrace.run("--version").stdout.startswith("tailrace ")
