"""Vendor-independent ODBC behaviour, tested against harness/servers/odbc_emulators."""

from urllib.parse import quote

import pytest

from harness.clients.odbc import EMULATED_VENDORS, ODBC_ENGINES
from harness.faults.failpoints import make_failpoint_arguments
from harness.servers.host_resources import reserve_port
from harness.servers.odbc_emulators.session import PASSWORD

TABLE = "create table t (id int primary key, v text); insert into t values (1, 'one')"


@pytest.fixture(params=EMULATED_VENDORS)
def odbc(request, servers):
    return servers.vendor_emulator(request.param).database()


@pytest.mark.each_engine
@pytest.mark.parametrize(
    ("scheme", "package"),
    [("oracle", "Instant Client"), ("db2i", "ibm-iaccess"), ("teradata", "tdodbc")],
)
def test_missing_driver_is_reported(tailrace, tmp_path, scheme, package):
    (tmp_path / "odbcinst.ini").write_text("[Other]\nDriver = /nowhere/other.so\n")
    env = {"ODBCSYSINI": str(tmp_path)}
    url = f"{scheme}://app:hunter2@127.0.0.1/shop"
    for option, expected_text in [
        ("", "none is installed"),
        ("?driver=Mine", "none is named 'Mine'"),
        ("?driver=other", "'Other' or one of its dependencies cannot be loaded"),
    ]:
        run = tailrace.run("status", url + option, status=1, env=env)
        run.assert_output_contains(expected_text, package, "which lists Other")
        run.assert_output_excludes("hunter2")


def test_invalid_url_is_rejected_without_exposing_secrets(tailrace):
    for url, expected_text in [
        ("sqlserver://app:hunter2@127.0.0.1", "names no database"),
        ("oracle://app:hunter2@/shop", "names no host"),
        ("oracle://app:hunter2@127.0.0.1:99999/shop", "its port"),
        ("db2i://app@127.0.0.1/shop?PWD=hunter2&cmt=0", "sets the key cmt itself"),
        ("teradata://app@127.0.0.1/shop?a%3Bb=hunter2", "a plain name with a value"),
        ("teradata://app:hunter2@127.0.0.1/shop?control_characters=drop", "keep or spaces"),
    ]:
        run = tailrace.run("status", url, status=2)
        run.assert_output_contains(expected_text)
        run.assert_output_excludes("hunter2")
    run = tailrace.run("sync", "oracle://app:hunter2@127.0.0.1/shop", "t.duckdb", status=2)
    run.assert_output_contains("tailrace copy")
    run.assert_output_excludes("hunter2")


def test_failed_login_and_closed_port_are_reported(tailrace, source, odbc):
    source.sql(TABLE)
    invalid_url = odbc.url.replace(quote(PASSWORD, safe=""), "hunter2")
    run = tailrace.run("sync", source.url, invalid_url, status=1)
    run.assert_output_contains("login failed", "check the URL's user, password")
    run.assert_output_excludes("hunter2")
    closed = odbc.url.replace(str(odbc.vendor_emulator.port), str(reserve_port()))
    run = tailrace.run("sync", source.url, closed, "--once", status=1)
    run.assert_output_contains("cannot connect to the target", "check the host and the port")
    run.assert_output_excludes(PASSWORD, quote(PASSWORD, safe=""))


def test_second_process_is_locked_out_and_status_reports_first(tailrace, source, odbc):
    source.sql(TABLE)
    first = tailrace.start_sync(source, odbc)
    first.wait_for_same(source, odbc, "select id, v from t")
    tailrace.sync_once(source, odbc, status=1).assert_output_contains("already running")
    assert tailrace.run("status", odbc.url, "--json").json()["pipelines"][0]["running"]
    first.stop()
    assert not tailrace.run("status", odbc.url, "--json").json()["pipelines"][0]["running"]


@pytest.mark.each_engine
def test_deadlock_is_retried_and_unknown_error_is_not_a_row_error(tailrace, source, odbc):
    source.sql(TABLE)
    tailrace.sync_once(source, odbc)
    source.sql("update t set v = 'two'")
    odbc.sql("""create sequence tries; create function fail() returns trigger language plpgsql as $$
        begin
          if nextval('tries') = 1 then raise 'gave way' using errcode = '40P01'; end if;
          if new.v = 'three' then raise 'out of order' using errcode = 'XX000'; end if;
          return new;
        end $$;
        create trigger fail before insert or update on t for each row execute function fail()""")
    tailrace.sync_once(source, odbc, status=1).assert_output_contains("--allow target-triggers")
    tailrace.sync_once(source, odbc, "--allow=target-triggers").assert_output_contains("gave way")
    assert odbc.sql("select v from t") == ["two"]
    source.sql("update t set v = 'three'")
    tailrace.sync_once(source, odbc, "--on-error=skip-row", status=1).assert_output_contains(
        "out of order"
    )
    odbc.sql("drop trigger fail on t")
    tailrace.sync_once(source, odbc)
    assert odbc.sql("select v from t") == ["three"]


def test_row_security_table_is_rejected_as_source_and_target(tailrace, source, servers):
    odbc = servers.vendor_emulator("oracle").database()
    source.sql(TABLE)
    odbc.sql("create table t (id int primary key, v text); alter table t enable row level security")
    for endpoints in (source.url, odbc.url), (odbc.url, "t.duckdb"):
        tailrace.run("copy", *endpoints, status=1).assert_output_contains(
            "a policy or a mask may hide"
        )


def test_signal_cancels_blocked_statement(tailrace, source, servers, installation, tmp_path):
    target = servers.target("odbc_postgres", installation, tmp_path)
    source.sql(TABLE)
    tailrace.sync_once(source, target)
    source.sql("update t set v = 'two'")
    with target.backing_database.connect() as session, session.transaction():
        session.execute("lock t in share mode")
        run = tailrace.start_sync(source, target)
        run.wait_until_blocked(target)
        run.stop()
    assert target.sql("select v from t") == ["one"]
    tailrace.sync_once(source, target)
    assert target.sql("select v from t") == ["two"]


@pytest.mark.parametrize("engine", ODBC_ENGINES)
def test_kill_between_state_table_creations_is_recovered(
    tailrace, servers, installation, source, engine
):
    source.sql(TABLE)
    target = servers.target(engine, installation, tailrace.directory)
    tailrace.sync_once(source, target, **make_failpoint_arguments("after-ddl"))
    assert [name.lower() for name in target.tables()] == ["_tailrace_tables"]
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, "select * from t")
