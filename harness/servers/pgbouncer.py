"""A temporary PgBouncer on loopback, in front of one PostgreSQL database."""

import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.assertions import CheckFailedError, wait_until
from harness.clients.database import HOST
from harness.clients.postgres import Postgres
from harness.processes import start_logged, truncate_output
from harness.servers.host_resources import make_server_directory, reserve_port
from harness.servers.postgres_server import get_server_account

_CONFIGURATION = """
[databases]
{name} = host={host} port={server_port} user=postgres
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {pool_mode}
default_pool_size = {pool_size}
"""


@contextmanager
def run_pgbouncer(database: Postgres, pool_mode: str, pool_size: int = 20) -> Iterator[str]:
    """Yields the pooled URL of `database`."""
    port = reserve_port()
    with ExitStack() as stack:
        directory = make_server_directory("tailrace-pgbouncer-", in_memory=True)
        stack.callback(shutil.rmtree, directory, ignore_errors=True)
        directory.chmod(0o755)
        configuration_path, log_path = directory / "pgbouncer.ini", directory / "log"
        configuration_path.write_text(
            _CONFIGURATION.format(
                name=database.name,
                host=HOST,
                server_port=database.port,
                port=port,
                pool_mode=pool_mode,
                pool_size=pool_size,
            )
        )
        configuration_path.chmod(0o644)
        process = start_logged(["pgbouncer", configuration_path], log_path, **get_server_account())
        stack.callback(process.wait)
        stack.callback(process.kill)

        def is_listening() -> bool:
            if process.poll() is not None:
                raise CheckFailedError(
                    f"PgBouncer did not start: {truncate_output(log_path.read_text())}"
                )
            with socket.socket() as client:
                return client.connect_ex((HOST, port)) == 0

        wait_until("PgBouncer to listen", is_listening)
        yield f"postgres://postgres@{HOST}:{port}/{database.name}"
