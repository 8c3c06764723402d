"""The interface that the harness requires of a database of any engine."""

from collections.abc import Iterable
from typing import Protocol

HOST = "127.0.0.1"
NULL = "<null>"
LIST_TABLES = """
    select table_name from information_schema.tables
    where table_schema not in ('pg_catalog', 'information_schema') and table_type = 'BASE TABLE'"""


class Database(Protocol):
    @property
    def url(self) -> str:
        """The URL or path to pass on tailrace's command line."""

    def sql(self, text: str) -> list[str]:
        """Runs `text` in a new session, and returns rows formatted like `1|a|<null>`.

        Raises CheckFailedError if a statement fails.
        """

    def tables(self) -> list[str]:
        """Returns the unqualified names of all tables, including tailrace's metadata tables."""


def format_row(row: Iterable[object]) -> str:
    return "|".join(NULL if cell is None else str(cell) for cell in row)


def list_sorted_tables(database: Database) -> list[str]:
    return sorted(database.tables())
