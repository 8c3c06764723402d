"""A SQLite file, opened only for as long as a query takes."""

import sqlite3
from contextlib import closing
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.clients.database import format_row


class Sqlite:
    def __init__(self, path: Path) -> None:
        self.url = str(path)

    def connect(self) -> sqlite3.Connection:
        """Opens a session in autocommit mode, which waits while tailrace locks the file."""
        return sqlite3.connect(self.url, timeout=30, isolation_level=None)

    def sql(self, text: str) -> list[str]:
        """Runs one query or a script, and formats cells with str()."""
        try:
            with closing(self.connect()) as session:
                if not text.lstrip().lower().startswith("select"):
                    session.executescript(text)
                    return []
                return [format_row(row) for row in session.execute(text)]
        except sqlite3.Error as error:
            raise CheckFailedError(f"sqlite: {error}") from None

    def tables(self) -> list[str]:
        return self.sql(
            "select name from sqlite_schema where type = 'table' and name not like 'sqlite%'"
        )
