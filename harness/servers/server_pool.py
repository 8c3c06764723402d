"""Servers shared between tests, each started on first use."""

from contextlib import ExitStack
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.clients.database import Database
from harness.clients.duckdb import Duckdb
from harness.clients.lake import Lake
from harness.clients.odbc import DRIVERS, EMULATED_VENDORS, VendorEmulator, make_odbc_database
from harness.clients.postgres import Postgres
from harness.clients.sqlite import Sqlite
from harness.clients.warehouses import WAREHOUSES, WarehousePool
from harness.servers.mysql_server import FLAVOURS, MysqlServer
from harness.servers.postgres_installation import Installation, get_newest_installation
from harness.servers.postgres_server import PostgresServer


def make_file_database(engine: str, directory: Path, name: str) -> Database:
    match engine:
        case "duckdb":
            return Duckdb(directory / f"{name}.duckdb")
        case "sqlite":
            return Sqlite(directory / f"{name}.sqlite")
        case "lake":
            return Lake(directory / name)
    raise CheckFailedError(f"unknown engine {engine}")


class ServerPool(ExitStack):
    """PostgreSQL sources and targets get separate servers, as they do in real use."""

    def __init__(self) -> None:
        super().__init__()
        self._running: dict[tuple[str, Installation], PostgresServer] = {}
        self._mysql: dict[str, MysqlServer] = {}
        self._used: set[PostgresServer | MysqlServer] = set()
        self._vendor_emulators: dict[str, VendorEmulator] = {}
        self.warehouses = self.enter_context(WarehousePool())

    def source(self, installation: Installation, options: str = "") -> Postgres:
        return self._postgres("source", installation, options)

    def target(self, engine: str, installation: Installation, directory: Path) -> Database:
        return self.database("target", engine, installation, directory)

    def database(
        self, side: str, engine: str, installation: Installation, directory: Path
    ) -> Database:
        """Creates a database. A file-based database is stored in `directory`."""
        if engine == "postgres":
            return self._postgres(side, installation)
        if engine in WAREHOUSES:
            return self.warehouses.warehouse(engine)
        if engine in FLAVOURS:
            return self.mysql(engine).database()
        if engine in EMULATED_VENDORS:
            return self.vendor_emulator(engine).database()
        if engine in DRIVERS:
            backing_database = self.database(side, DRIVERS[engine][0], installation, directory)
            return make_odbc_database(engine, backing_database)
        return make_file_database(engine, directory, side)

    def mysql(self, flavour: str) -> MysqlServer:
        if flavour not in self._mysql:
            self._mysql[flavour] = self.enter_context(MysqlServer(flavour, in_memory=True))
        self._used.add(self._mysql[flavour])
        return self._mysql[flavour]

    def vendor_emulator(self, vendor: str) -> VendorEmulator:
        server = self._server("target", get_newest_installation())
        if vendor not in self._vendor_emulators:
            self._vendor_emulators[vendor] = self.enter_context(VendorEmulator(vendor, server))
        self._vendor_emulators[vendor].watch = lambda _: None
        return self._vendor_emulators[vendor]

    def reset(self) -> None:
        """Drops every database that has been created."""
        while self._used:
            self._used.pop().reset()

    def _postgres(self, side: str, installation: Installation, options: str = "") -> Postgres:
        return self._server(side, installation).database(options)

    def _server(self, side: str, installation: Installation) -> PostgresServer:
        if (side, installation) not in self._running:
            server = PostgresServer("fsync=off", installation=installation, in_memory=True)
            self._running[side, installation] = self.enter_context(server)
        server = self._running[side, installation]
        self._used.add(server)
        return server
