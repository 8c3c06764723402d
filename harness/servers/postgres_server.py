"""A temporary PostgreSQL server on loopback, ready for logical replication."""

import atexit
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, Self

from harness.assertions import CheckFailedError, wait_until
from harness.clients.database import HOST
from harness.clients.postgres import Postgres
from harness.processes import Argument, run_command, start_logged, truncate_output
from harness.servers.host_resources import make_certificate, make_server_directory, reserve_port
from harness.servers.postgres_installation import Installation, get_newest_installation
from harness.servers.postgres_relocation import relocate_postgres

_SETTINGS = (
    f"listen_addresses='{HOST}'",
    "unix_socket_directories=''",
    "timezone=UTC",
    "wal_level=logical",
    "max_replication_slots=20",
    "max_prepared_transactions=10",
)


class PostgresServer:
    """Starts on construction. `close`, or exiting `with`, stops it and deletes its files."""

    def __init__(
        self,
        *settings: str,
        installation: Installation | None = None,
        standby_of: PostgresServer | None = None,
        in_memory: bool = False,
    ) -> None:
        self.installation = installation or get_newest_installation()
        self.port = reserve_port()
        self._account = get_server_account()
        self._programs = _get_server_programs(self.installation)
        self._process: subprocess.Popen[bytes] | None = None
        self._names = (f"db{number}" for number in itertools.count(1))
        self._directory = make_server_directory("tailrace-postgres-", in_memory)
        self._data = self._directory / "data"
        try:
            self._initialize(standby_of)
            self.configure(*_SETTINGS, f"port={self.port}", *settings)
            self.start()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self._directory, ignore_errors=True)

    def database(self, options: str = "") -> Postgres:
        """Creates an empty database, with the CREATE DATABASE `options`."""
        name = next(self._names)
        self.get_database("postgres").sql(f"create database {name} {options}")
        return self.get_database(name)

    def get_database(self, name: str) -> Postgres:
        """Returns a client for the existing database `name`."""
        return Postgres(self.installation.programs, self.port, name)

    def reset(self) -> None:
        """Drops every database, slot and role that has been created."""
        admin = self.get_database("postgres")
        for row in admin.sql("select database, quote_literal(gid) from pg_prepared_xacts"):
            name, transaction = row.split("|", 1)
            self.get_database(name).sql(f"rollback prepared {transaction}")
        end_senders = (
            "select pg_terminate_backend(active_pid) from pg_replication_slots where active"
        )
        wait_until("the slots to be released", lambda: not admin.sql(end_senders))
        admin.sql(r"""
            select pg_drop_replication_slot(slot_name) from pg_replication_slots;
            select format('drop database %I with (force)', datname) from pg_database
            where not datistemplate and datname <> 'postgres' \gexec
            select format('drop role %I', rolname) from pg_roles
            where rolname !~ '^pg_' and rolname <> 'postgres' \gexec""")

    def start(self) -> None:
        command: list[Argument] = [self._programs / "postgres", "-D", self._data]
        self._process = process = start_logged(command, self._directory / "log", **self._account)
        wait_until("PostgreSQL to start", lambda: self._is_ready(process), timeout=120)

    def stop(self) -> None:
        """Shuts down cleanly, as `pg_ctl stop` does."""
        self._terminate(signal.SIGINT)

    def crash(self) -> None:
        """Shuts down immediately, without a checkpoint, so that the next start runs recovery."""
        self._terminate(signal.SIGQUIT)

    def configure(self, *settings: str) -> None:
        """Adds settings such as `fsync=off`, which take effect at the next start."""
        with (self._data / "postgresql.conf").open("a") as file:
            print(*settings, sep="\n", file=file)

    def write_file(self, name: str, text: str) -> None:
        """Puts a file, such as pg_hba.conf, in the data directory, for the next start."""
        path = self._data / name
        path.write_text(text)
        path.chmod(0o600)
        self._change_owner(path)

    def enable_tls(self) -> Path:
        """Restarts with TLS enabled, and returns a certificate for `sslrootcert`."""
        key, certificate = make_certificate(self._directory)
        for path in (key, certificate):
            self.write_file(path.name, path.read_text())
        self.configure("ssl=on")
        self.stop()
        self.start()
        return certificate

    def log(self) -> str:
        return (self._directory / "log").read_text(errors="replace")

    def _change_owner(self, path: Path) -> None:
        if self._account:
            os.chown(path, self._account["user"], self._account["group"])

    def _initialize(self, primary: PostgresServer | None) -> None:
        self._change_owner(self._directory)
        if primary:
            backup = [
                "--no-sync",
                "--checkpoint=fast",
                "-R",
                "-d",
                primary.get_database("postgres").url,
            ]
            run_command(
                [self._programs / "pg_basebackup", *backup, "-D", self._data], **self._account
            )
            return
        options = "--no-sync --username=postgres --auth=trust --encoding=UTF8 --locale=C.UTF-8"
        run_command([self._programs / "initdb", *options.split(), self._data], **self._account)

    def _is_ready(self, process: subprocess.Popen[bytes]) -> bool:
        if process.poll() is not None:
            raise CheckFailedError(f"PostgreSQL did not start: {truncate_output(self.log())}")
        try:
            # Unlike connecting, reading the PID file works with any pg_hba.conf.
            words = (self._data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return words[:1] == [str(process.pid)] and words[-1] in ("ready", "standby")

    def _terminate(self, request: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(request)
            self._process.wait(timeout=120)


@cache
def _get_server_programs(installation: Installation) -> Path:
    """Returns a directory of executables that the server's account can run.

    If a copy is needed, it is deleted when this process exits.
    """
    if not subprocess.call(
        ["test", "-x", installation.programs / "postgres"], **get_server_account()
    ):
        return installation.programs
    copy = Path(tempfile.mkdtemp(prefix="tailrace-programs-", dir="/tmp"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    relocate_postgres(installation.prefix, copy)
    return copy / "bin"


def get_server_account() -> dict[str, Any]:
    """Returns Popen options to run a server as `nobody`, since PostgreSQL cannot run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
