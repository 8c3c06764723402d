"""The safe defaults of the ODBC vendors: TLS, read locks, row policies, triggers and offsets."""

import ssl

import pytest

from harness.clients.database import HOST
from harness.servers.host_resources import make_certificate
from harness.servers.odbc_emulators.session import Session
from support.copy_helpers import expect_query_rows, run_copy

TABLE = "create table t (id int primary key); insert into t values (1)"


def replace_function(database, signature, expression):
    database.sql(f"create or replace function vendor.{signature} return {expression}")


def test_sqlserver_verifies_the_certificate(
    tailrace, servers, duckdb_target, tmp_path, monkeypatch
):
    sqlserver = servers.vendor_emulator("sqlserver").database()
    sqlserver.sql(TABLE)
    key, certificate = make_certificate(tmp_path)
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.maximum_version = ssl.TLSVersion.TLSv1_2  # TLS 1.3 needs TDS 8.
    tls_context.load_cert_chain(certificate, key)
    monkeypatch.setattr(sqlserver.vendor_emulator, "tls_context", tls_context)
    url = sqlserver.url.removesuffix("?Encryption=off")
    (tmp_path / "freetds.conf").write_text(f"[global]\nca file = {certificate}\n")
    trusted = {"SSL_CERT_FILE": str(certificate)}

    def plan_copy(source_url, env=None, status=0):
        arguments = "copy", source_url, duckdb_target.url, "--dry-run"
        return tailrace.run(*arguments, env=env, status=status)

    plan_copy(url, status=1).assert_output_contains("certificate", "TrustServerCertificate=yes")
    plan_copy(url.replace(HOST, "localhost"), trusted, status=1).assert_output_contains(
        "cannot connect"
    )
    plan_copy(url + "?TrustServerCertificate=yes")
    plan_copy(url, {"FREETDSCONF": str(tmp_path / "freetds.conf")})
    tailrace.run("copy", url, duckdb_target.url, env=trusted)
    expect_query_rows(duckdb_target, "select * from t", "1")


@pytest.mark.parametrize("vendor", ["sqlserver", "db2i", "teradata"])
def test_reads_that_block_writers_are_rejected(tailrace, servers, postgres_target, vendor):
    database = servers.vendor_emulator(vendor).database()
    database.sql(TABLE)
    if vendor == "sqlserver":
        database.sql("""drop view sys.databases; create view sys.databases as
            select current_database()::text as name, 0 as snapshot_isolation_state""")
    endpoints = database.url, postgres_target.url
    for command in ["copy"], ["copy", "--dry-run"], ["verify"]:
        run = tailrace.run(*command, *endpoints, status=1)
        run.assert_output_contains("block its writers", "--isolation", "--allow blocking-reads")
    assert postgres_target.tables() == []
    tailrace.run("copy", *endpoints, "--isolation=read-uncommitted")
    expect_query_rows(postgres_target, "table t", "1")
    tailrace.run("verify", *endpoints, "--allow=blocking-reads")
    tailrace.run("verify", *reversed(endpoints))


def test_sqlserver_rejects_a_user_who_cannot_see_policies(tailrace, servers, postgres_target):
    sqlserver = servers.vendor_emulator("sqlserver").database()
    sqlserver.sql(f"{TABLE}; create view visible as table t")
    replace_function(sqlserver, "has_perms_by_name(text, text, text) returns int", "0")
    run_copy(tailrace, sqlserver, postgres_target, status=1).assert_output_contains(
        "GRANT VIEW DEFINITION"
    )
    assert postgres_target.tables() == []
    run_copy(tailrace, sqlserver, postgres_target, "--table visible")
    expect_query_rows(postgres_target, "table visible", "1")


def test_teradata_rejects_row_level_security(tailrace, servers, postgres_target):
    teradata = servers.vendor_emulator("teradata").database()
    teradata.sql(f"{TABLE}; alter table t enable row level security")
    run = run_copy(tailrace, teradata, postgres_target, "--allow blocking-reads", status=1)
    run.assert_output_contains("row-level security constraint")
    assert postgres_target.tables() == []


@pytest.mark.parametrize(
    ("vendor", "whole_second"), [("sqlserver", "00"), ("teradata", "00"), ("oracle", "00.0")]
)
def test_timestamp_keeps_its_offset(tailrace, servers, monkeypatch, vendor, whole_second):
    origin, target = (
        servers.vendor_emulator("sqlserver").database(),
        servers.vendor_emulator(vendor).database(),
    )
    origin.sql("""create table t (id int primary key, at timestamptz);
        insert into t values (1, '2026-01-01 02:00+00'), (2, '2026-01-01 12:00:00.25+00')""")
    # The emulator stores no offsets, so the source formats one and the target's input is recorded.
    local_time = "to_char($1 at time zone 'UTC' - interval '3:30', 'YYYY-MM-DD HH24:MI:SS.US')"
    replace_function(origin, "styled(timestamptz, int) returns text", f"{local_time} || ' -03:30'")
    replace_function(origin, "styled(timestamp, int) returns text", "vendor.as_text($1)")
    parameters = []
    run_statement = Session.run

    def record_parameters(session, sql, rows=(), binary=()):
        parameters.extend(value for row in rows for value in row)
        return run_statement(session, sql, rows, binary)

    monkeypatch.setattr(Session, "run", record_parameters)
    run_copy(tailrace, origin, target)
    assert f"2025-12-31 22:30:{whole_second}-03:30" in parameters
    assert "2026-01-01 08:30:00.25-03:30" in parameters
    assert target.sql("table t order by id") == origin.sql("table t order by id")
    tailrace.run("verify", origin.url, target.url)
