"""TLS, passwords and standbys work as they do for any libpq client."""

from urllib.parse import quote

from harness.clients.database import list_sorted_tables
from harness.faults.write_workload import run_write_workload

TABLE = "create table t (id int primary key); insert into t values (1)"
PASSWORD = "hunter2@/ %:x"


def test_tls_verifies_source_and_target_certificates(tailrace, start_server):
    servers = start_server(), start_server()
    source, target = (server.database() for server in servers)
    source.sql(TABLE)
    for server in servers:
        server.write_file("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n")
    source_query, target_query = (
        f"?sslmode=verify-full&sslrootcert={item.enable_tls()}" for item in servers
    )

    for side, urls in (
        ("source", [source.url + target_query, target.url + target_query]),
        ("target", [source.url + source_query, target.url + source_query]),
    ):
        tailrace.run("sync", *urls, status=1).assert_output_contains(side, "certificate")
    run = tailrace.start("sync", source.url + source_query, target.url + target_query)
    run.wait_for_output("following")
    source.sql("insert into t select generate_series(2, 30000)")
    run.wait_for_same(source, target, "select count(*) from t")
    run.stop()
    source.sql("insert into t select -id from t")
    tailrace.run("sync", source.url + source_query, target.url + target_query, "--once")
    source.assert_tables_equal(target)


def test_passwords_use_libpq_sources_and_are_never_printed_or_stored(tailrace, start_server):
    server = start_server("password_encryption='scram-sha-256'")
    source, target = server.database(), server.database()
    source.sql(f"{TABLE}; create role app superuser login password '{PASSWORD}'")
    server.write_file(
        "pg_hba.conf",
        "host all postgres 127.0.0.1/32 trust\nhost all app 127.0.0.1/32 scram-sha-256\n",
    )
    server.stop()
    server.start()
    passfile = tailrace.directory / "passwords"
    passfile.write_text("127.0.0.1:*:*:app:" + PASSWORD.replace(":", "\\:"))
    passfile.chmod(0o600)
    encoded = quote(PASSWORD, safe="")

    runs = []
    for login, query, env in (
        (f"app:{encoded}", "", {}),
        ("app", f"?password={encoded}", {}),
        ("app", "", {"PGPASSWORD": PASSWORD}),
        ("app", "", {"PGPASSFILE": str(passfile)}),
    ):
        urls = [database.get_url_for_login(login) + query for database in (source, target)]
        source.sql("insert into t select max(id) + 1 from t")
        runs.append(tailrace.run("sync", *urls, "--once", "--json", env=env))
        source.assert_tables_equal(target)
        runs.append(tailrace.run("status", urls[1], env=env))
        runs.append(tailrace.run("status", urls[1], "--name=absent", "--json", env=env, status=1))
        assert "hunter2" not in str(target.sql("table _tailrace_pipelines; table _tailrace_tables"))
    for login in ("app", "app:hunter2-wrong"):
        env = {"PGPASSFILE": str(tailrace.directory / "absent")}
        runs.append(
            tailrace.run("sync", source.get_url_for_login(login), target.url, env=env, status=1)
        )
        runs[-1].assert_output_contains("source", "password")
    for run in runs:
        run.assert_output_excludes("hunter2")


def test_once_fails_if_server_is_down(tailrace, start_server, duckdb_target):
    server = start_server()
    source = server.database()
    server.stop()
    run = tailrace.sync_once(source, duckdb_target, status=1)
    run.assert_output_contains("cannot connect to the source", str(server.port))
    assert list(tailrace.directory.iterdir()) == []


def test_standby_source_uses_primary_publication(tailrace, start_server, postgres_target):
    server = start_server("hot_standby_feedback=on")
    primary = server.database()
    primary.sql(f"{TABLE}; create publication everything for all tables")
    standby = start_server(standby_of=server).get_database(primary.name)
    refused = tailrace.sync_once(standby, postgres_target, status=1)
    refused.assert_output_contains("standby", "--publication")
    assert list_sorted_tables(postgres_target) == []
    # A standby can create a slot only after the primary logs its running transactions.
    with run_write_workload(primary, "select pg_log_standby_snapshot()"):
        run = tailrace.start_sync(standby, postgres_target, "--publication=everything")
        run.wait_for_output("following")
    primary.sql("insert into t values (2)")
    run.wait_for_same(primary, postgres_target, "table t")
    run.stop()
    tailrace.sync_once(standby, postgres_target)
    tailrace.run("drop", standby.url, postgres_target.url)
    assert standby.slots() == []
