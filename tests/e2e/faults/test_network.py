"""Lost commit responses and stalled connections neither lose nor duplicate changes."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from harness.clients.postgres import Postgres
from harness.faults.tcp_proxy import TcpFaultProxy

ROWS = "select n, v from t"


def create_table(source):
    """Creates a keyless table, where a change applied twice duplicates a row."""
    source.sql("create table t (n int, v text); insert into t values (1, 'first')")
    if isinstance(source, Postgres):
        source.sql("alter table t replica identity full")


@pytest.mark.each_engine
@pytest.mark.parametrize("target", ["postgres", "mariadb"], indirect=True)
def test_commit_with_lost_response_is_applied_once(tailrace, source, target):
    create_table(source)
    for value, delivered in ("first", True), ("made", True), ("never-made", False):
        source.sql(f"insert into t values (2, '{value}'), (2, '{value}')")
        with TcpFaultProxy(target) as link:
            commits = link.disconnect_at_commit(value.encode(), delivered=delivered)
            tailrace.sync_once(source, link).assert_output_contains("retrying")
        assert len(commits) == (1 if delivered else 2)
        source.assert_same_rows(target, ROWS)


def connect_as_restricted_user(database):
    """Uses a user who cannot see its own session, due to a default role or a root trigger."""
    user = f"{database.name}_user"
    if isinstance(database, Postgres):
        role = f"{database.name}_role"
        database.create_restricted_role(role)
        database.sql(f"create role {user} login in role {role}; alter role {user} set role {role}")
    else:
        database.sql(f"create user {user}; grant all on {database.name}.* to {user}")
    return SimpleNamespace(url=database.get_url_for_login(user))


# The pipelines run concurrently, because detecting each stall takes 20 s.
def test_stalled_connections_are_replaced_but_slow_ones_are_not(
    tailrace, servers, installation, tmp_path
):
    def start_pipeline(engine, wrap_source, wrap_target, trigger_sql=None):
        source, target = (
            servers.database(side, engine, installation, tmp_path) for side in ("source", "target")
        )
        create_table(source)
        endpoints = wrap_source(source), wrap_target(target)
        if trigger_sql:
            tailrace.sync_once(*endpoints)
            target.sql(trigger_sql)
        run = tailrace.start_sync(*endpoints, "--allow=target-triggers")
        run.wait_for_output("following")
        return run, source, target

    with ExitStack() as stack:
        links = []

        def connect_via_proxy(database):
            links.append(stack.enter_context(TcpFaultProxy(database)))
            return links[-1]

        def connect_directly(database):
            return database

        engines = "postgres", "mariadb"
        routes = (connect_via_proxy, connect_directly), (connect_directly, connect_via_proxy)
        stalled = [start_pipeline(engine, *wrappers) for engine in engines for wrappers in routes]
        trigger_sql = "create trigger w before insert on t for each row do get_lock('gate', 600)"
        slow = [
            start_pipeline("postgres", connect_directly, connect_directly),
            start_pipeline("mariadb", connect_directly, connect_directly),
            start_pipeline("postgres", connect_directly, connect_as_restricted_user),
            start_pipeline("mariadb", connect_directly, connect_as_restricted_user, trigger_sql),
        ]
        with ExitStack() as locks:
            for (_, _, target), lock in zip(
                slow,
                ["begin; lock t", "lock tables t write", "begin; lock t", "do get_lock('gate', 0)"],
                strict=True,
            ):
                locks.enter_context(target.connect()).cursor().execute(lock)
            for link in links:
                link.stall_connections()
            for _, source, _ in stalled + slow:
                source.sql("insert into t values (2, 'second')")
            for run, source, target in stalled:
                run.wait_for_rows(target, ROWS, source.sql(ROWS), timeout=90)
                run.assert_output_contains("lost the", "retrying")
        for run, source, target in slow:
            run.wait_for_same(source, target, ROWS)
            run.assert_output_contains("waiting for the target")
            run.assert_output_excludes("retrying")
