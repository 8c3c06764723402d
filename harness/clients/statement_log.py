"""Reads the statements that a PostgreSQL server received from its server log."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.servers.postgres_server import PostgresServer

LOG_EVERY_STATEMENT = ("log_statement=all", "log_line_prefix=''")

# The server indents the continuation lines of a log entry.
_ENTRY = re.compile(r"^LOG:  (statement|execute [^:]+): (.*(?:\n\t.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Statement:
    sql: str
    prepared: bool


@contextmanager
def record_statements(server: PostgresServer) -> Iterator[list[Statement]]:
    """Yields a list that is filled when the block exits. `server` needs LOG_EVERY_STATEMENT."""
    start = len(server.log())
    statements: list[Statement] = []
    yield statements
    for kind, text in _ENTRY.findall(server.log()[start:]):
        for sql in filter(None, map(str.strip, text.split(";\n"))):
            statements.append(Statement(sql, prepared=kind != "statement"))
