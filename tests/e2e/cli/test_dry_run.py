"""--dry-run reports the plan and all errors, and modifies neither source nor target."""

import re
from pathlib import Path

import pytest

from harness.clients.database import list_sorted_tables
from harness.clients.duckdb import Duckdb

TABLES = """
    create table keyed (id int primary key, level bigint, spot point);
    create table keyless (n int);
    create table coded (code text not null unique, v int);
    create table forced (a int, b int, v int);
    insert into keyed values (1, 1, '(0,0)')"""
OPTIONS = (
    "--fix-source",
    "--key=forced=a,b",
    "--strategy=forced=insert-delete",
    "--send=forced=multi-row",
    "--batch-size=50",
)
SUBJECTS = {
    "key": "rows identified by",
    "strategy": "strategy",
    "send": "send mode",
    "batch_size": "batch size",
}


def run_dry_run(tailrace, source, target, *options, status=0):
    return tailrace.run("sync", source.url, target.url, "--dry-run", *options, status=status)


def parse_plans(run):
    return {item["source"].removeprefix("public."): item for item in run.json()["tables"]}


def dump_database(database):
    """Returns all database state that tailrace could modify."""
    if isinstance(database, Duckdb):
        return Path(database.url).read_bytes()
    rows = [database.sql(f"table {table}") for table in list_sorted_tables(database)]
    schema = [line for line in database.dump_schema().splitlines() if not line.startswith("\\")]
    slots = database.sql("select slot_name, confirmed_flush_lsn from pg_replication_slots")
    return rows, schema, slots, database.sql("table pg_publication_tables")


@pytest.mark.every_postgres
def test_dry_run_plan_matches_logged_plan(tailrace, source, target):
    source.sql(TABLES)
    plans = parse_plans(run_dry_run(tailrace, source, target, *OPTIONS, "--json"))
    assert {name: [plan[item]["value"] for item in SUBJECTS] for name, plan in plans.items()} == {
        "keyed": [["id"], "merge", "bulk", 50],
        "keyless": [[], "staged", "bulk", 50],
        "coded": [["code"], "merge", "bulk", 50],
        "forced": [["a", "b"], "insert-delete", "multi-row", 50],
    }
    text = run_dry_run(tailrace, source, target, *OPTIONS).stdout
    assert text.endswith("dry run of 4 tables: ready; nothing was changed\n")
    log = tailrace.sync_once(source, target, *OPTIONS).stderr

    for plan in plans.values():
        head = f"{plan['source']} -> {plan['target']}: {plan['action']}"
        [section] = [item for item in text.split("\n\n") if item.startswith(head)]
        [logged] = [line for line in log.splitlines() if head in line]
        for field, subject in SUBJECTS.items():
            value, reason = plan[field]["value"], plan[field]["reason"]
            choice = (", ".join(value) or "all columns") if field == "key" else value
            assert f"{subject} {choice} ({reason})" in logged
            assert f"{subject} {choice} {reason}" in " ".join(section.split())
        assert all(item in log and item in section for item in plan["notes"] + plan["warnings"])


def test_target_sql_is_printed_on_request_and_source_ddl_always(tailrace, source, target):
    source.sql(TABLES)
    brief = run_dry_run(tailrace, source, target, *OPTIONS)
    brief.assert_output_contains(
        '"keyless" REPLICA IDENTITY FULL', '"forced" REPLICA IDENTITY FULL'
    )
    brief.assert_output_excludes('"keyed" REPLICA', "CREATE TABLE", "MERGE INTO")
    assert "target_sql" not in run_dry_run(tailrace, source, target, *OPTIONS, "--json").stdout

    verbose = run_dry_run(tailrace, source, target, *OPTIONS, "-v").stdout
    assert re.search(r"column level +bigint", verbose)
    plans = parse_plans(run_dry_run(tailrace, source, target, *OPTIONS, "-v", "--json"))
    assert all(sql in verbose for plan in plans.values() for sql in plan["target_sql"])
    sql = {name: "\n".join(plan["target_sql"]) for name, plan in plans.items()}
    assert all(item.startswith("CREATE TABLE") for item in sql.values())
    assert {name for name in sql if "MERGE INTO" in sql[name]} == {"keyed", "coded"}
    assert {name for name in sql if "REPLICATE_IO_VERSION_METADATA" in sql[name]} == {"forced"}


def test_duckdb_file_is_not_created(tailrace, source, duckdb_target):
    source.sql(TABLES)
    before = dump_database(source)
    run = run_dry_run(tailrace, source, duckdb_target, *OPTIONS, "-v")
    run.assert_output_contains("kept as text: spot (point)")
    assert list(tailrace.directory.iterdir()) == []
    assert dump_database(source) == before


def test_dry_run_modifies_nothing_before_or_after_first_run(tailrace, source, target):
    source.sql(TABLES)
    target.sql("""
        create table keyed (id int primary key, level smallint, spot text);
        insert into keyed values (9, 9, null)""")
    before = dump_database(source), dump_database(target)
    run = run_dry_run(tailrace, source, target, *OPTIONS, "--mode=replace", "--loaded-at=yes")
    run.assert_output_contains(
        "replacing its rows", "column level may not fit", "_tailrace_loaded_at"
    )
    assert (dump_database(source), dump_database(target)) == before

    tailrace.sync_once(source, target, *OPTIONS, "--mode=replace")
    source.sql("insert into keyed values (2, 2); create table newcomer (n int)")
    before = dump_database(source), dump_database(target)
    options = "--fix-source", "--recopy=coded", "--strategy=keyed=insert-merge", "--json"
    plans = parse_plans(run_dry_run(tailrace, source, target, *options))
    assert plans["keyed"]["action"] == "stream changes"
    assert plans["coded"]["action"].startswith("load into")
    assert plans["newcomer"]["action"] == "load into a new table"
    assert plans["forced"]["key"]["value"] == ["a", "b"]
    assert (dump_database(source), dump_database(target)) == before


def test_dry_run_works_while_pipeline_is_running(tailrace, source, target):
    source.sql("create table t (id int primary key)")
    run = tailrace.start_sync(source, target, "--interval=20ms")
    run.wait_for_output("following")
    run_dry_run(tailrace, source, target).assert_output_contains("stream changes", "ready")
    source.sql("insert into t values (1)")
    run.wait_for_same(source, target, "select id from t")
    run.stop()


def test_dry_run_reports_same_errors_as_real_run(tailrace, start_server, target):
    source = start_server("wal_level=replica", "max_replication_slots=0").database()
    source.sql("""
        create table fine (id int primary key); create table no_identity (n int);
        create table unmergeable (n int); alter table unmergeable replica identity full;
        create table partial (id int primary key, body text);
        create table occupied (id int primary key)""")
    target.sql("create table occupied (id int primary key); insert into occupied values (1)")
    options = "--strategy=unmergeable=merge", "--strategy=partial=insert-merge"
    run = run_dry_run(tailrace, source, target, *options, "--json", status=1)
    errors = run.json()["errors"]
    assert sorted(item["table"] or "" for item in errors) == [
        *("", ""),
        *("public.no_identity", "public.occupied", "public.partial", "public.unmergeable"),
    ]
    assert parse_plans(run)["fine"]["strategy"]["value"] == "staged"
    text = run_dry_run(tailrace, source, target, *options, status=1)
    text.assert_output_contains(
        "wal_level = logical", "6 problems", *(item["fix"] for item in errors)
    )
    assert (
        tailrace.sync_once(source, target, *options, "--json", status=1).json()["errors"] == errors
    )


def test_dry_run_warns_unless_wal_retention_is_limited(
    tailrace, source, start_server, duckdb_target
):
    limited_database = start_server("max_slot_wal_keep_size=1GB").database()
    for database, warnings in ((source, 1), (limited_database, 0)):
        database.sql("create table t (id int primary key)")
        reported = run_dry_run(tailrace, database, duckdb_target, "--json").json()["warnings"]
        assert sum("max_slot_wal_keep_size" in item for item in reported) == warnings


def test_foreign_key_and_trigger_handling_depends_on_privileges(tailrace, source, postgres_target):
    app = postgres_target.create_restricted_role("app")
    for database in (source, app):
        database.sql("""
            create table lax (id int primary key, up int references lax deferrable);
            create table firm (id int primary key, up int references firm);
            create table hen (id int primary key, egg int);
            create table egg (id int primary key, hen int references hen);
            alter table hen add foreign key (egg) references egg;
            create table watched (id int primary key, v int);
            create trigger watch before update on watched
                for each row execute function suppress_redundant_updates_trigger();
            grant all on lax, firm, hen, egg, watched to public""")

    def get_constraint_handling(target):
        plans = parse_plans(
            run_dry_run(tailrace, source, target, "--json", "--allow=target-triggers")
        )
        keys = [plans[name]["foreign_keys"]["value"] for name in ("lax", "firm", "hen", "watched")]
        return keys, plans["watched"]["triggers"]["value"]

    enforced_handling = ["deferred", "parents-first", "source-order", "none"]
    assert get_constraint_handling(postgres_target) == (["paused"] * 3 + ["none"], "paused")
    assert get_constraint_handling(app) == (enforced_handling, "disabled")
    assert get_constraint_handling(postgres_target.create_restricted_role("guest")) == (
        enforced_handling,
        "fire",
    )
