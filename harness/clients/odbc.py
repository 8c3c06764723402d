"""Databases that tailrace accesses through ODBC, and that tests query directly."""

import socket
import ssl
import sysconfig
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

import psycopg

from harness import REPOSITORY_ROOT
from harness.assertions import CheckFailedError
from harness.clients.database import HOST, Database
from harness.clients.mysql import Mysql
from harness.clients.postgres import Postgres
from harness.servers.host_resources import reserve_port
from harness.servers.odbc_emulators.session import PASSWORD, Session
from harness.servers.odbc_emulators.tds import Channel
from harness.servers.odbc_emulators.vendors import VENDORS
from harness.servers.postgres_server import PostgresServer

EMULATED_VENDORS = tuple(VENDORS)
# Debian's drivers, for the servers that run locally. Only tailrace's test build supports them.
DRIVERS = {
    "odbc_postgres": ("postgres", "psqlodbcw.so"),
    "odbc_mariadb": ("mariadb", "libmaodbc.so"),
}
ODBC_ENGINES = (*EMULATED_VENDORS, *DRIVERS)


class OdbcDatabase:
    def __init__(self, url: str, backing_database: Database) -> None:
        self.url = url
        self.backing_database = backing_database

    def sql(self, text: str) -> list[str]:
        return self.backing_database.sql(text)

    def tables(self) -> list[str]:
        return self.backing_database.tables()


def make_odbc_database(engine: str, database: Database) -> OdbcDatabase:
    assert isinstance(database, Postgres | Mysql)
    driver = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "odbc", DRIVERS[engine][1])
    if not driver.exists():
        raise CheckFailedError(f"{driver} is missing: install odbc-postgresql and odbc-mariadb")
    if isinstance(database, Mysql):
        database.sql(f"alter database {database.name} collate utf8mb4_nopad_bin")
    address = database.url.partition("://")[2]
    return OdbcDatabase(f"{engine.replace('_', '-')}://{address}?driver={driver}", database)


class VendorEmulator(ExitStack):
    """Emulates one vendor on a PostgreSQL server. See harness/servers/odbc_emulators."""

    def __init__(self, vendor: str, server: PostgresServer) -> None:
        super().__init__()
        self.vendor = VENDORS[vendor]
        self.port = reserve_port()
        self.watch: Callable[[str], None] = lambda _: None
        self.tls_context: ssl.SSLContext | None = None
        self._server = server
        self._names = (f"{vendor}_{number}" for number in count())
        server.get_database("postgres").sql(f"create database {vendor} is_template true")
        directory = REPOSITORY_ROOT / "harness/servers/odbc_emulators"
        first, rest = (directory / f"{vendor}.sql").read_text().split("-- catalog\n")
        script = first + (directory / "common.sql").read_text() + rest
        server.get_database(vendor).sql(f"create schema vendor; set search_path = vendor; {script}")
        listener = self.enter_context(socket.create_server((HOST, self.port)))
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def database(self) -> EmulatedDatabase:
        name = next(self._names)
        self._server.get_database("postgres").sql(
            f"create database {name} template {self.vendor.name}"
        )
        return EmulatedDatabase(self, self._server.get_database(name))

    def session(self) -> Session:
        return Session(self.vendor, self._server.port, lambda sql: self.watch(sql))

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):  # The listener has been shut down.
            while True:
                threading.Thread(
                    target=self._serve, args=[listener.accept()[0]], daemon=True
                ).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError, psycopg.Error):  # The client or the server disconnected.
            try:
                self.session().serve(Channel(client, self.tls_context))
            finally:
                client.shutdown(socket.SHUT_RDWR)


class EmulatedDatabase(OdbcDatabase):
    def __init__(self, vendor_emulator: VendorEmulator, backing_database: Postgres) -> None:
        self.vendor_emulator = vendor_emulator
        self.kind = vendor_emulator.vendor.name
        self._name = backing_database.name
        start = f"{self.kind}://tester:{quote(PASSWORD, safe='')}@{HOST}:{vendor_emulator.port}"
        if self.kind == "sqlserver":
            super().__init__(f"{start}/{backing_database.name}?Encryption=off", backing_database)
            return
        # FreeTDS ignores the connection keys of the vendor's driver, and needs its own.
        driver = Path(sysconfig.get_config_var("LIBDIR"), "libtdsodbc.so")
        keys = (
            f"Server={HOST},{vendor_emulator.port}&Database={backing_database.name}"
            "&TDS_Version=7.4&Encryption=off"
        )
        super().__init__(f"{start}/public?driver={driver}&{keys}", backing_database)

    def tables(self) -> list[str]:
        return self.sql("select tablename from pg_tables where schemaname = 'public'")

    def run_vendor_sql(self, *statements: str) -> None:
        """Runs statements in the vendor's own SQL, for tables with its own types."""
        session = self.vendor_emulator.session()
        with session.connect(self._name):
            for statement in statements:
                session.run(statement)
