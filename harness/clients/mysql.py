"""One database on a temporary MySQL or MariaDB server."""

import re
from contextlib import closing
from typing import Any

import pymysql
from pymysql.constants import CLIENT
from pymysql.converters import escape_bool, escape_str

from harness.assertions import CheckFailedError, assert_rows_equal
from harness.clients.database import HOST, Database, format_row

_TABLES = """
    select table_name from information_schema.tables
    where table_schema = database() and table_type in ('BASE TABLE', 'SYSTEM VERSIONED')"""

_COLUMNS = """
    select table_name, column_name, data_type from information_schema.columns
    where table_schema = database() order by ordinal_position"""

# Expressions that return the exact value, for types whose default text form is lossy.
_LOSSLESS_EXPRESSIONS = {"float": "{} * 1e0", "bit": "{} + 0"} | dict.fromkeys(
    ("blob", "varbinary", "vector"), "hex({})"
)


class Mysql:
    """A database accessed as root. `url` has no query string, so one can be appended."""

    def __init__(self, port: int, name: str) -> None:
        self.port = port
        self.name = name
        self.url = f"mysql://root@{HOST}:{port}/{name}"

    def connect(self) -> pymysql.Connection[Any]:
        """Opens a session in autocommit mode, which returns cells as text or bytes."""
        return pymysql.connect(
            host=HOST,
            port=self.port,
            user="root",
            database=self.name,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            conv={str: escape_str, bool: escape_bool},  # No decoders, so that results remain text.
            init_command="set time_zone = '+00:00'",
            ssl_disabled=True,
            max_allowed_packet=2**28,
        )

    def sql(self, text: str) -> list[str]:
        """Runs a script, which may have the client's DELIMITER lines."""
        try:
            with closing(self.connect()) as session:
                return run_in_session(session, _strip_delimiters(text))
        except pymysql.MySQLError as error:
            raise CheckFailedError(f"mysql: {error}") from None

    def tables(self) -> list[str]:
        return self.sql(_TABLES)

    def assert_tables_equal(self, target: Database, *tables: str) -> None:
        """Checks that the MySQL `target` has the same rows in `tables`, by default in all."""
        items: dict[str, list[str]] = {}
        for table, column, kind in (row.split("|") for row in self.sql(_COLUMNS)):
            items.setdefault(table, []).append(
                _LOSSLESS_EXPRESSIONS.get(kind, "{}").format(_quote_identifier(column))
            )
        names = tables or [name for name in self.tables() if not name.startswith("_tailrace")]
        if not names:
            raise CheckFailedError("the source has no tables")
        for table in names:
            self.assert_same_rows(
                target, f"select {', '.join(items[table])} from {_quote_identifier(table)}"
            )

    def assert_same_rows(self, target: Database, query: str) -> None:
        assert_rows_equal(query[:200], target.sql(query), self.sql(query))

    def get_url_for_login(self, login: str) -> str:
        """Returns the URL for `login`, which is USER or USER:PASSWORD."""
        return self.url.replace("root@", f"{login}@", 1)


def run_in_session(session: pymysql.Connection[Any], text: str) -> list[str]:
    """Runs `text` in `session`, and returns the rows of all its statements."""
    cursor = session.cursor()
    cursor.execute(text.strip())
    rows = list(cursor.fetchall())
    while cursor.nextset():
        rows += cursor.fetchall()
    return [format_row(_decode_cell(cell) for cell in row) for row in rows]


def _decode_cell(cell: object) -> object:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell


def _quote_identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _strip_delimiters(script: str) -> str:
    first, *rest = re.split(r"(?im)^delimiter +(\S+) *\r?$", script)
    parts = zip(rest[::2], rest[1::2], strict=True)
    return first + "".join(part.replace(delimiter, ";") for delimiter, part in parts)
