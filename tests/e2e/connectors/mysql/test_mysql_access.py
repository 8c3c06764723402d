"""Connecting to MySQL and MariaDB, and the required settings and privileges."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.clients.database import HOST
from harness.servers.host_resources import make_certificate
from support.copy_helpers import expect_query_rows, run_copy
from support.mysql_helpers import ONE_TABLE, only_on

PASSWORD = "p@ss/w#rd 'x"
IN_URL = "p%40ss%2Fw%23rd%20'x"


def create_source_with_user(server, privileges):
    source = server.database()
    source.sql(f"""{ONE_TABLE}; create user reader identified by "{PASSWORD}";
        grant {privileges} on {source.name}.* to reader""")
    return source


def test_dry_run_reports_each_missing_setting_and_privilege(tailrace, mysql, duckdb_target):
    source = create_source_with_user(mysql, "select")
    sync = ["sync", source.get_url_for_login(f"reader:{IN_URL}"), duckdb_target.url, "--once"]
    mysql.set_global("binlog_format", "MIXED")
    mysql.set_global("binlog_row_metadata", "MINIMAL")
    run = tailrace.run(*sync, "--dry-run", status=1)
    run.assert_output_contains(
        "binlog_format = ROW", "binlog_row_metadata = FULL", "GRANT REPLICATION SLAVE"
    )
    run.assert_output_excludes(IN_URL, PASSWORD)
    fixes = [line.split("fix: ")[1] for line in run.output.splitlines() if "fix: GRANT" in line]
    assert len(fixes) == 1
    mysql.sql(";".join(fixes))
    mysql.sql("set global binlog_format = ROW, global binlog_row_metadata = FULL")
    source.sql("""create table c (t int, foreign key (t) references t (id) on delete cascade);
        insert into c values (1)""")
    tailrace.run(*sync)
    source.sql("delete from t")
    tailrace.run(*sync)
    expect_query_rows(duckdb_target, "select count(*) from c", "0")


@pytest.mark.parametrize(
    ("setting", "expected_text"),
    [("--skip-log-bin", "log_bin"), ("--binlog-ignore-db=db1", "binlog_ignore_db")],
)
def test_source_without_binlog_supports_only_copy(
    tailrace, start_mysql, duckdb_target, setting, expected_text
):
    source = start_mysql("mariadb", setting).database()
    source.sql(ONE_TABLE)
    tailrace.sync_once(source, duckdb_target, status=1).assert_output_contains(expected_text)
    run_copy(tailrace, source, duckdb_target)
    expect_query_rows(duckdb_target, "select * from t", "1|a")


def test_binlog_filters_are_rejected_until_allowed(tailrace, start_mysql, duckdb_target):
    source = start_mysql("mariadb", "--binlog-do-db=db1").database()
    source.sql(ONE_TABLE)
    tailrace.sync_once(source, duckdb_target, status=1).assert_output_contains(
        "--allow binlog-filters"
    )
    tailrace.sync_once(source, duckdb_target, "--allow", "binlog-filters")
    source.sql("update t set v = 'b'")
    tailrace.sync_once(source, duckdb_target)
    expect_query_rows(duckdb_target, "select * from t", "1|b")


def test_replica_is_recognised_without_slave_monitor(tailrace, start_mysql, duckdb_target):
    server = start_mysql("mariadb")
    source = create_source_with_user(server, "select")
    server.sql("grant replication slave, replication client on *.* to reader")
    sync = ["sync", source.get_url_for_login(f"reader:{IN_URL}"), duckdb_target.url, "--once"]
    tailrace.run(*sync)
    server.sql(f"change master to master_host = '{HOST}', master_port = {server.port}")
    tailrace.run(*sync, status=1).assert_output_contains("log_slave_updates", "SLAVE MONITOR")
    server.sql("reset slave all; grant slave monitor on *.* to reader")
    tailrace.run(*sync)


@only_on("mariadb", "mysql8")
def test_column_privileges_need_a_list_of_columns(tailrace, mysql, duckdb_target):
    source = mysql.database()
    source.sql("""create table p (id int primary key); insert into p values (1), (2);
        create table t (id int primary key, p int, secret int,
            foreign key (p) references p (id) on delete cascade);
        insert into t values (1, 1, 0), (2, 2, 0);
        create user reader; grant replication slave, replication client on *.* to reader;
        grant select on p to reader; grant select (id, p) on t to reader""")
    endpoints = [source.get_url_for_login("reader"), duckdb_target.url]
    for command in (["copy"], ["sync", "--once"]):
        tailrace.run(*command, *endpoints, status=1).assert_output_contains(
            "only some of the table's columns"
        )
    tailrace.run("copy", *endpoints, "--columns", "t=id,p")
    tailrace.run("verify", *endpoints, status=1).assert_output_contains(
        "only some of the table's columns"
    )
    tailrace.run("verify", *endpoints, "--columns", "t=id,p")

    sync = ["sync", *endpoints, "--once", "--columns", "t=id,p", "--mode", "replace"]
    tailrace.run(*sync, status=1).assert_output_contains("GRANT REFERENCES")
    source.sql("grant references on t to reader")
    tailrace.run(*sync)
    source.sql("delete from p where id = 1")
    tailrace.run(*sync)
    expect_query_rows(duckdb_target, "select * from t", "2|2")


@only_on("mariadb", "mysql8")
@pytest.mark.parametrize("restricted_table", ["middle", "leaf"])
def test_column_privileges_hide_no_cascade(tailrace, mysql, duckdb_target, restricted_table):
    source = mysql.database()
    source.sql("""create table root (id int primary key);
        create table middle (id int primary key, n int,
            foreign key (id) references root (id) on delete cascade);
        create table leaf (id int primary key, n int,
            foreign key (id) references middle (id) on delete cascade);
        create user reader; grant replication slave, replication client on *.* to reader""")
    for table in ("root", "middle", "leaf"):
        source.sql(f"grant select {'(id)' * (table == restricted_table)} on {table} to reader")
    endpoints = [source.get_url_for_login("reader"), duckdb_target.url]
    run = tailrace.run(
        "sync", *endpoints, "--once", "--table", "leaf", "--columns", "leaf=id", status=1
    )
    run.assert_output_contains(f"GRANT REFERENCES ON `{source.name}`.`{restricted_table}`")


def test_passwords_sockets_and_option_files_are_supported(tailrace, mysql, tmp_path):
    source = create_source_with_user(mysql, "select")
    (tmp_path / ".my.cnf").write_text(f"""
        [client]
        user = nobody
        password = "{PASSWORD}"  # A comment.
        socket = /nowhere
        [mysqld]
        password = wrong""")
    (tmp_path / "own.cnf").write_text(f"[tailrace]\nuser=root\nsocket={mysql.socket}")
    plain = source.get_url_for_login("reader")
    for number, (url, env) in enumerate(
        [
            # Without TLS, the first MySQL login requires the server's public key.
            (source.get_url_for_login(f"reader:{IN_URL}") + "?ssl-mode=disabled", {}),
            (plain, {"MYSQL_PWD": PASSWORD}),
            (plain.replace("mysql:", "mariadb:"), {"HOME": str(tmp_path)}),
            (f"mysql://root@/{source.name}?socket={mysql.socket}", {}),
            (f"mysql:///{source.name}?option-file={tmp_path}/own.cnf", {}),
        ]
    ):
        tailrace.run("copy", url, f"{number}.sqlite", env=env).assert_output_contains("committed")
    run = tailrace.run("copy", source.get_url_for_login("reader:guess"), "none.sqlite", status=1)
    run.assert_output_contains("Access denied", "~/.my.cnf")
    run.assert_output_excludes("guess")


def test_certificates_are_verified_as_configured(tailrace, start_mysql, tmp_path):
    server = start_mysql("mariadb")
    source = server.database()
    source.sql(ONE_TABLE)

    def connect(parameters, status=0, host=HOST):
        url = f"{source.url.replace(HOST, host)}?{parameters}"
        return tailrace.run("copy", url, "t.sqlite", "--mode", "replace", status=status)

    connect("ssl-mode=required", status=1).assert_output_contains("SSL is required")
    trusted, untrusted_certificate = server.enable_tls(), make_certificate(tmp_path)[1]
    server.sql("set global require_secure_transport = 1")
    connect("ssl-mode=disabled", status=1)
    for parameters in ("ssl-mode=preferred", "ssl-mode=required", f"ssl-ca={trusted}"):
        connect(parameters)
    for parameters in ("ssl-mode=verify-identity", f"ssl-ca={untrusted_certificate}"):
        connect(parameters, status=1).assert_output_contains("not trusted")
    connect(f"ssl-ca={trusted}", status=1, host="localhost").assert_output_contains(
        "does not name localhost"
    )
    connect(f"ssl-ca={trusted}&ssl-mode=verify-ca", host="localhost")


@only_on("mariadb")
def test_local_infile_request_from_server_is_denied(tailrace, mysql, source, tmp_path):
    """A proxy replaces one server response with a LOCAL INFILE request."""
    source.sql(ONE_TABLE)
    (tmp_path / "private").write_text("keep me here")
    request = b"\xfb" + bytes(tmp_path / "private")
    sent = bytearray()

    def relay_connection(client):
        with client, socket.create_connection((HOST, mysql.port)) as server:
            client.sendall(server.recv(65536))
            while b"@@local_infile" not in (message := client.recv(65536)):
                server.sendall(message)
                client.sendall(server.recv(65536))
            client.sendall(len(request).to_bytes(3, "little") + b"\1" + request)
            sent.extend(client.recv(65536))

    with socket.create_server((HOST, 0)) as listener, ThreadPoolExecutor(1) as pool:
        url = f"mysql://root@{HOST}:{listener.getsockname()[1]}/{mysql.database().name}"
        tailrace.start("copy", source.url, url)
        pool.submit(relay_connection, listener.accept()[0]).result(timeout=20)
    assert sent == b"\0\0\0\2"  # An empty file.


def test_missing_write_privilege_on_target_is_reported(tailrace, mysql, source):
    target = create_source_with_user(mysql, "select")
    target.sql("delete from t")
    source.sql(f"{ONE_TABLE}; create table new (n int)")
    url = target.get_url_for_login(f"reader:{IN_URL}")
    run = tailrace.run("copy", source.url, url, "--dry-run", status=1)
    run.assert_output_contains("may not write", "may not create tables")
    mysql.sql(f"grant all on {target.name}.* to reader")
    tailrace.run("sync", source.url, url, "--once", "--fix-source")
    source.sql("update t set v = 'b'; insert into new values (1); delete from new")
    tailrace.run("sync", source.url, url, "--once", "--strategy", "staged")
    expect_query_rows(target, "select * from t", "1|b")
