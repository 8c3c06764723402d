"""One database on a temporary PostgreSQL server."""

from pathlib import Path

import psycopg
from psycopg.rows import TupleRow

from harness.assertions import CheckFailedError, assert_rows_equal
from harness.clients.database import HOST, LIST_TABLES, NULL, Database
from harness.processes import run_command

# Makes the text form of rows independent of any defaults that a test sets on the database.
_SESSION_OPTIONS = "-c timezone=UTC -c datestyle=ISO -c intervalstyle=postgres -c bytea_output=hex"

_TABLE_QUERIES = r"""
    select format(E'%5$s\tselect %3$s from %4$s %1$I.%2$I', nspname, relname,
                  string_agg(quote_ident(attname), ',' order by attnum),
                  case relkind when 'r' then 'only' end,
                  concat(nullif(nspname, 'public') || '.', relname))
    from pg_class c join pg_namespace n on n.oid = relnamespace
    join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped
    where relkind in ('r', 'p') and not relispartition and relname !~ '^_tailrace'
      and nspname !~ '^(pg_|information_schema|_tailrace)'
    group by nspname, relname, relkind"""


class Postgres:
    """A database accessed as one user. `url` has no query string, so one can be appended."""

    def __init__(self, programs: Path, port: int, name: str, user: str = "postgres") -> None:
        self._programs = programs
        self.port = port
        self.name = name
        self.url = f"postgres://{user}@{HOST}:{port}/{name}"

    def sql(self, text: str) -> list[str]:
        r"""Runs a psql script, so `\gexec` and `copy … from stdin` work."""
        options = ["-XAtq0", "-vON_ERROR_STOP=1", f"-Pnull={NULL}", "-F|"]
        session = {"PGOPTIONS": _SESSION_OPTIONS, "PGCLIENTENCODING": "UTF8"}
        return run_command([self._programs / "psql", *options, self.url], text, session).split(
            "\0"
        )[:-1]

    def connect(self) -> psycopg.Connection[TupleRow]:
        """Opens a session in autocommit mode, for holding a transaction or a lock open."""
        return psycopg.connect(self.url, autocommit=True, hostaddr=HOST, options=_SESSION_OPTIONS)

    def tables(self) -> list[str]:
        return self.sql(LIST_TABLES)

    def get_table_queries(self) -> dict[str, str]:
        """Returns a query for the rows of each user table, also valid on a PostgreSQL target."""
        return dict(row.split("\t", 1) for row in self.sql(_TABLE_QUERIES))

    def assert_tables_equal(self, target: Database, *tables: str) -> None:
        """Checks that the PostgreSQL `target` has the same rows in `tables`, by default in all."""
        queries = self.get_table_queries()
        if not queries:
            raise CheckFailedError("the source has no tables")
        for table in tables or queries:
            assert_rows_equal(table, target.sql(queries[table]), self.sql(queries[table]))

    def assert_same_rows(self, target: Database, query: str) -> None:
        assert_rows_equal(query, target.sql(query), self.sql(query))

    def slots(self) -> list[str]:
        return self.sql(
            "select slot_name from pg_replication_slots where database = current_database()"
        )

    def publications(self) -> list[str]:
        return self.sql("select pubname from pg_publication")

    def set_default(self, setting: str) -> None:
        """Sets a default for later sessions, such as `work_mem = '1MB'`."""
        self.sql(f"alter database {self.name} set {setting}")

    def get_url_for_login(self, login: str) -> str:
        """Returns the URL for `login`, which is USER or USER:PASSWORD."""
        return self.url.replace("postgres@", f"{login}@", 1)

    def create_restricted_role(self, role: str) -> Postgres:
        """Returns the database as a new `role` that may create tables, but may not disable foreign
        keys and triggers.
        """
        self.sql(f"""
            create role {role} login;
            grant all on database {self.name} to {role}; grant all on schema public to {role}""")
        return Postgres(self._programs, self.port, self.name, role)

    def dump_schema(self) -> str:
        return run_command(
            [self._programs / "pg_dump", "--schema-only", "--no-publications", self.url]
        )
