"""The documented privileges suffice, and a missing one is reported with its GRANT statement."""

import re

import pytest

from harness.clients.database import list_sorted_tables

TABLES = """
    create table keyed (id int primary key, v text); insert into keyed values (1, 'a');
    create table keyless (n int); insert into keyless values (1), (1)"""
WRITES = """
    update keyed set id = id + 1; insert into keyed values (0, 'b');
    update keyless set n = 2; insert into keyless select generate_series(1, 20000)"""


def revoke_privileges(*databases):
    for database in databases:
        database.sql(f"""
            create role app login;
            revoke create, temporary on database {database.name} from public;
            revoke create on schema public from public""")


@pytest.mark.every_postgres
@pytest.mark.parametrize("role", ["owner", "reader"])
def test_minimal_privileges_are_sufficient(tailrace, source, postgres_target, role):
    target = postgres_target
    revoke_privileges(source, target)
    source.sql(f"{TABLES}; alter role app replication")
    if role == "owner":
        option = "--fix-source"
        source.sql(f"""
            alter table keyed owner to app; alter table keyless owner to app;
            grant create on database {source.name} to app""")
    else:
        option = "--publication=reports"
        source.sql("""
            alter table keyless replica identity full; grant select on keyed, keyless to app;
            create publication reports for all tables""")
    target.sql(f"""
        create schema raw; grant usage, create on schema raw to app;
        grant temporary on database {target.name} to app""")
    urls = source.get_url_for_login("app"), target.get_url_for_login("app")

    tailrace.run("sync", *urls, "--once", "--schema=raw", option)
    source.sql(WRITES)
    tailrace.run("sync", *urls, "--once")
    source.sql("truncate keyless; insert into keyless values (5)")
    tailrace.run("sync", *urls, "--once", "--recopy=keyed")
    for table in ("keyed", "keyless"):
        assert sorted(target.sql(f"table raw.{table}")) == sorted(source.sql(f"table {table}"))
    tailrace.run("status", urls[1]).assert_output_contains("raw.keyed")
    tailrace.run("slots", urls[0]).assert_output_contains("_tailrace")
    tailrace.run("drop", *urls)
    assert source.slots() == []
    assert list_sorted_tables(target) == ["keyed", "keyless"]


@pytest.mark.every_postgres
def test_all_missing_privileges_are_reported_together(tailrace, source, postgres_target):
    revoke_privileges(source, postgres_target)
    source.sql(TABLES)
    urls = source.get_url_for_login("app"), postgres_target.get_url_for_login("app")
    tailrace.run("sync", *urls, "--once", status=1).assert_output_contains(
        'ALTER ROLE "app" REPLICATION',
        "GRANT CREATE ON DATABASE",
        "GRANT SELECT ON",
        "owner",
        "CREATE ON SCHEMA",
        "GRANT TEMPORARY",
    )
    assert source.slots() == source.publications() == list_sorted_tables(postgres_target) == []


def test_suggested_grant_for_rule_is_sufficient(tailrace, source, postgres_target):
    target = postgres_target
    for database in (source, target):
        database.sql("create table node (id int primary key, parent int references node)")
    source.sql("insert into node values (1, 2), (2, 1)")
    target.sql("""
        create rule swallow as on insert to node do instead nothing;
        grant all on node to public""")
    app = target.create_restricted_role("app")
    rejection = tailrace.sync_once(source, app, status=1)
    rejection.assert_output_contains("swallow")
    target.sql(re.search(r'GRANT SET ON PARAMETER \w+ TO "app"', rejection.stderr)[0])
    try:
        tailrace.sync_once(source, app).assert_output_contains("foreign keys paused")
    finally:
        # This privilege is not scoped to the database, so it would prevent dropping the role.
        target.sql("revoke set on parameter session_replication_role from app")
    source.assert_tables_equal(target)
