"""A temporary MySQL or MariaDB server on loopback, with a row-based binlog."""

import fcntl
import itertools
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Self

from harness.assertions import CheckFailedError, wait_until
from harness.clients.database import HOST
from harness.clients.mysql import Mysql
from harness.processes import run_command, start_logged, truncate_output
from harness.servers.host_resources import (
    get_environment_prefix,
    make_certificate,
    make_server_directory,
    reserve_port,
)

FLAVOURS = ("mariadb", "mysql8", "mysql9")

# These options also speed up initializing the data directory.
_FAST_IO_OPTIONS = ("--innodb-flush-method=nosync", "--innodb-use-native-aio=0")
_SETTINGS = (
    f"--bind-address={HOST}",
    "--skip-name-resolve",
    "--log-bin=binlog",
    "--binlog-format=ROW",
    "--binlog-row-metadata=FULL",
    "--max-allowed-packet=64M",
    "--local-infile=1",
    "--character-set-server=utf8mb4",
    "--default-time-zone=+00:00",
    "--performance-schema=0",
    # These settings lose data only if the host crashes, not if the process is killed.
    "--innodb-flush-log-at-trx-commit=2",
    "--sync-binlog=0",
    "--innodb-doublewrite=0",
    *_FAST_IO_OPTIONS,
)
_SYSTEM_DATABASES = "'mysql', 'information_schema', 'performance_schema', 'sys'"
_server_ids = itertools.count(1)


class MysqlServer:
    """Starts on construction. `close`, or exiting `with`, stops it and deletes its files."""

    def __init__(self, flavour: str, *settings: str, in_memory: bool = False) -> None:
        self.flavour = flavour
        self.port = reserve_port()
        self.home = make_server_directory("tailrace-mysql-", in_memory)
        self.socket = self.home / "socket"
        self.settings = [*_SETTINGS, f"--server-id={next(_server_ids)}"]
        if flavour != "mariadb":
            self.settings += ["--mysqlx=0", "--gtid-mode=ON", "--enforce-gtid-consistency"]
        self.settings += settings
        self._process: subprocess.Popen[bytes] | None = None
        self._names = (f"db{number}" for number in itertools.count(1))
        self._restore: list[str] = []
        self._path_options = [
            "--no-defaults",
            f"--datadir={self.home}/data",
            f"--tmpdir={self.home}",
        ]
        if os.geteuid() == 0:
            self._path_options.append("--user=root")
        try:
            self._initialize()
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
        shutil.rmtree(self.home, ignore_errors=True)

    def sql(self, text: str) -> list[str]:
        return self.get_database("mysql").sql(text)

    def database(self) -> Mysql:
        """Creates an empty database."""
        name = next(self._names)
        self.sql(f"create database {name}")
        return self.get_database(name)

    def get_database(self, name: str) -> Mysql:
        return Mysql(self.port, name)

    def set_global(self, name: str, value: str) -> None:
        """Sets a global variable until the next `reset`."""
        [old] = self.sql(f"select @@global.{name}; set global {name} = {value}")
        self._restore.append(f"set global {name} = {old if old.isdigit() else repr(old)}")

    def reset(self) -> None:
        """Drops every database and user that has been created."""
        for session in self.sql(
            "select id from information_schema.processlist "
            "where id <> connection_id() and command <> 'Daemon'"
        ):
            with suppress(CheckFailedError):  # The session has already ended.
                self.sql(f"kill {session}")
        rollbacks = [f"xa rollback '{row.split('|')[3]}'" for row in self.sql("xa recover")]
        drops = self.sql(f"""
            select concat('drop database `', replace(schema_name, '`', '``'), '`')
            from information_schema.schemata where schema_name not in ({_SYSTEM_DATABASES});
            select concat('drop user ', quote(user)) from user where host = '%'""")
        self.sql(";".join(["set foreign_key_checks = 0", *rollbacks, *drops, *self._restore[::-1]]))
        self._restore.clear()

    def start(self) -> None:
        command = [
            _find_server_program(self.flavour),
            *self._path_options,
            f"--port={self.port}",
            f"--socket={self.socket}",
            f"--init-file={self.home}/init.sql",
            *self.settings,
        ]
        self._process = process = start_logged(command, self.home / "log")
        wait_until(f"{self.flavour} to start", lambda: self._is_ready(process), timeout=120)

    def stop(self) -> None:
        self._terminate(signal.SIGTERM)

    def crash(self) -> None:
        self._terminate(signal.SIGKILL)

    def enable_tls(self) -> Path:
        """Restarts with TLS enabled, and returns a certificate for `ssl-ca`."""
        key, certificate = make_certificate(self.home)
        self.settings += [f"--ssl-key={key}", f"--ssl-cert={certificate}"]
        self.stop()
        self.start()
        return certificate

    def _initialize(self) -> None:
        (self.home / "init.sql").write_text(
            "set sql_log_bin = 0;\n"
            f"create user if not exists root@'{HOST}';\n"
            f"grant all on *.* to root@'{HOST}' with grant option;\n"
        )
        if self.flavour == "mariadb":
            options = ["--auth-root-authentication-method=normal", "--skip-test-db"]
            run_command(
                [
                    "mariadb-install-db",
                    *self._path_options,
                    "--skip-name-resolve",
                    *options,
                    *_FAST_IO_OPTIONS,
                ]
            )
            return
        # MySQL takes seconds to initialize, so the first data directory is cached in its
        # environment.
        server = Path(_find_server_program(self.flavour))
        empty = server.parent.parent / "empty-data"
        with server.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not empty.exists():
                run_command(
                    [server, *self._path_options, "--initialize-insecure", *_FAST_IO_OPTIONS]
                )
                (self.home / "data/auto.cnf").unlink()  # Each server needs a UUID of its own.
                partial = empty.with_suffix(".partial")
                shutil.copytree(self.home / "data", partial, dirs_exist_ok=True)
                partial.rename(empty)
                return
        shutil.copytree(empty, self.home / "data")

    def _is_ready(self, process: subprocess.Popen[bytes]) -> bool:
        if process.poll() is not None:
            log = (self.home / "log").read_text(errors="replace")
            raise CheckFailedError(f"{self.flavour} did not start: {truncate_output(log)}")
        try:
            return bool(self.sql("select 1"))
        except CheckFailedError:
            return False

    def _terminate(self, request: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(request)
            self._process.wait(timeout=120)


def _find_server_program(flavour: str) -> str:
    if flavour == "mariadb":
        if found := shutil.which("mariadbd", path=os.environ["PATH"] + ":/usr/sbin"):
            return found
        raise CheckFailedError(
            "mariadbd is missing: install Debian's mariadb-server-core, or the like"
        )
    return f"{get_environment_prefix(flavour.upper())}/bin/mysqld"
