"""Compares a PostgreSQL table with its DuckDB target table row by row, without using tailrace."""

from dataclasses import dataclass

import duckdb

from harness.assertions import CheckFailedError
from harness.clients.duckdb import Duckdb
from harness.clients.postgres import Postgres


@dataclass(frozen=True)
class Comparison:
    source_rows: int
    target_rows: int
    only_in_source: int
    only_in_target: int

    @property
    def equal(self) -> bool:
        return not (self.only_in_source or self.only_in_target)


def compare(table: str, source: Postgres, target: Duckdb) -> Comparison:
    """Loads the target rows into the source's types, so that values are compared, not text."""
    with source.connect() as session:
        columns = session.execute(
            """select column_name, data_type = 'ARRAY' from information_schema.columns
               where table_schema = 'public' and table_name = %s order by ordinal_position""",
            [table],
        ).fetchall()
        cells = ", ".join(_as_text(name, is_array) for name, is_array in columns)
        try:
            with target.connect() as reader:
                copied = reader.execute(f"select {cells} from {table}").fetchall()
        except duckdb.Error as error:
            raise CheckFailedError(f"cannot read the target table {table}: {error}") from None

        session.execute(f"create temporary table copied as table {table} with no data")
        with session.cursor().copy("copy copied from stdin") as loader:
            for row in copied:
                loader.write_row(row)
        (counts,) = session.execute(f"""
            select (select count(*) from {table}), (select count(*) from copied),
                   (select count(*) from (table {table} except all table copied) missing),
                   (select count(*) from (table copied except all table {table}) extra)""")
        return Comparison(*counts)


def _as_text(column: str, is_array: bool) -> str:
    # DuckDB prints a list in square brackets, and PostgreSQL reads an array in curly ones.
    return f"translate({column}::varchar, '[]', '{{}}')" if is_array else f"{column}::varchar"
