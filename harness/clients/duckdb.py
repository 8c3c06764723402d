"""A DuckDB file, opened only for as long as a query takes, since opening locks it."""

import time
from pathlib import Path

import duckdb

from harness.assertions import CheckFailedError
from harness.clients.database import LIST_TABLES, format_row

_LOCKED = "Could not set lock"
_CONFIG = {"autoinstall_known_extensions": False}


class Duckdb:
    def __init__(self, path: Path) -> None:
        self.url = str(path)

    def connect(self, timeout: float = 30) -> duckdb.DuckDBPyConnection:
        """Opens a session, which locks the file. Waits up to `timeout` for tailrace's lock."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                return duckdb.connect(self.url, config=dict(_CONFIG))
            except duckdb.IOException as error:
                if _LOCKED not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def sql(self, text: str) -> list[str]:
        """Runs `text`, and formats cells with str(). Cast a `timestamptz`, as to `varchar`."""
        try:
            with self.connect() as session:
                rows = session.execute(text).fetchall()
        except duckdb.Error as error:
            raise CheckFailedError(f"duckdb: {error}") from None
        return [format_row(row) for row in rows]

    def tables(self) -> list[str]:
        return self.sql(LIST_TABLES)
