"""A connection pooler is rejected unless it uses session pooling and the user allows it."""

import psycopg
import pytest

from harness.clients.database import HOST
from harness.servers.pgbouncer import run_pgbouncer

TABLE = "create table t (id int primary key); insert into t values (1)"
ALLOW = ("--allow", "session-pooler")
# PgBouncer itself sets application_name for each client.
CHANGED_SETTINGS = """
    select name from pg_settings where source = 'session' and name <> 'application_name'
    order by 1"""


def list_session_settings(url):
    with psycopg.connect(url, autocommit=True, hostaddr=HOST) as connection:
        return connection.execute(CHANGED_SETTINGS).fetchall()


@pytest.mark.parametrize("pool_mode", ["transaction", "statement"])
def test_shared_sessions_are_rejected_unchanged(tailrace, source, postgres_target, pool_mode):
    source.sql(TABLE)
    with (
        run_pgbouncer(source, pool_mode, pool_size=1) as source_url,
        run_pgbouncer(postgres_target, pool_mode, pool_size=1) as target_url,
    ):
        expected_settings = list_session_settings(source_url)
        for arguments in [
            ("copy", source_url, postgres_target.url),
            ("copy", source_url, postgres_target.url, *ALLOW),
            ("sync", source.url, target_url, "--once", *ALLOW),
            ("verify", source.url, target_url),
            ("status", target_url),
            ("slots", source_url),
        ]:
            tailrace.run(*arguments, status=1).assert_output_contains(
                "transaction mode", "direct URL"
            )
        assert list_session_settings(source_url) == expected_settings
        assert list_session_settings(target_url) == expected_settings
    assert postgres_target.tables() == []


def test_session_pooler_needs_the_option_for_copy(tailrace, source, postgres_target):
    source.sql(TABLE)
    with (
        run_pgbouncer(source, "session") as source_url,
        run_pgbouncer(postgres_target, "session") as target_url,
    ):
        tailrace.run("copy", source_url, target_url, status=1).assert_output_contains(
            " ".join(ALLOW)
        )
        assert postgres_target.tables() == []
        tailrace.run("copy", source_url, target_url, *ALLOW)
        tailrace.run("verify", source_url, target_url, *ALLOW)
    source.assert_tables_equal(postgres_target)


def test_neon_proxy_is_accepted_unless_it_shares_sessions(tailrace, source, postgres_target):
    source.sql(TABLE)
    source.sql(f"alter database {source.name} set neon.timeline_id = '0123abcd'")
    with run_pgbouncer(source, "transaction", pool_size=1) as url:
        tailrace.run("copy", url, postgres_target.url, status=1).assert_output_contains(
            "transaction mode"
        )
    # Like Neon's proxy, a session pooler reports its own process ID.
    with run_pgbouncer(source, "session") as url:
        pooled_url = url.replace(HOST, "ep-pooler.invalid") + f"?hostaddr={HOST}"
        tailrace.run("copy", pooled_url, postgres_target.url, status=1).assert_output_contains(
            ALLOW[1]
        )
        tailrace.run("copy", url, postgres_target.url)
    source.assert_tables_equal(postgres_target)


def test_sync_stores_the_option(tailrace, source, postgres_target):
    source.sql(TABLE)
    with (
        run_pgbouncer(source, "session") as source_url,
        run_pgbouncer(postgres_target, "session") as target_url,
    ):
        tailrace.run("sync", source.url, target_url, "--once", status=1).assert_output_contains(
            ALLOW[1]
        )
        tailrace.run("sync", source.url, target_url, "--once", *ALLOW)
        source.sql("insert into t values (2)")
        tailrace.run("sync", source.url, target_url, "--once")
        source.assert_tables_equal(postgres_target)
        tailrace.run("status", target_url)
        tailrace.run("verify", source_url, postgres_target.url)
        tailrace.run("drop", source.url, target_url)
    assert source.slots() == []
