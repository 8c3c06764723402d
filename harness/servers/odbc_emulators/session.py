"""One client session of a vendor emulator, and its connection to PostgreSQL."""

import itertools
import logging
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import psycopg
import sqlglot
from psycopg.pq import TransactionStatus

from harness.clients.database import HOST
from harness.servers.odbc_emulators import tds
from harness.servers.odbc_emulators.tds import ColumnMetadata, Done, Procedure, Request, Value
from harness.servers.odbc_emulators.translation import UnsupportedSqlError, translate
from harness.servers.odbc_emulators.vendors import NOTHING, Vendor

logging.getLogger("psycopg").setLevel(logging.ERROR)  # It logs each failed parameter array.

PASSWORD = "a;b{c}=d"
_OPTIONS = (
    "-c search_path=public,vendor,pg_catalog -c timezone=UTC -c jit=off -c join_collapse_limit=1"
)
_FORMS = {
    17: ColumnMetadata.BYTES,
    20: ColumnMetadata.INTEGER,
    21: ColumnMetadata.INTEGER,
    23: ColumnMetadata.INTEGER,
}
_FORMS |= {700: ColumnMetadata.FLOAT, 701: ColumnMetadata.FLOAT}
_FLOAT4 = 700
_TRANSACTIONS = {
    "BEGIN TRANSACTION; SET IMPLICIT_TRANSACTIONS ON": "begin",
    "COMMIT TRANSACTION WITH (DELAYED_DURABILITY = OFF); SET IMPLICIT_TRANSACTIONS OFF": "commit",
    "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION; SET IMPLICIT_TRANSACTIONS OFF": "rollback",
}


@dataclass(frozen=True)
class StatementResult:
    result: bytes = b""
    rows: int | None = None


class Session:
    """Calls `watch` with each untranslated statement. `watch` may raise to reject it."""

    def __init__(self, vendor: Vendor, port: int, watch: Callable[[str], None]) -> None:
        self._vendor = vendor
        self._port = port
        self._watch = watch
        self._prepared: dict[int, str] = {}
        self._handles = itertools.count(1)
        self._bulk_table = ""

    def connect(self, database: str) -> psycopg.Connection[tuple[object, ...]]:
        self._postgres = psycopg.connect(
            host=HOST,
            port=self._port,
            user="postgres",
            dbname=database,
            options=_OPTIONS,
            autocommit=True,
        )
        return self._postgres

    def serve(self, channel: tds.Channel) -> None:
        requests = channel.requests()
        for kind, body in requests:
            if kind is Request.LOGIN:
                login = tds.read_login(body)
                break
            channel.answer_prelogin()
        else:
            return
        if login.password != PASSWORD:
            login_error = tds.error(
                self._vendor.codes["28"], f"Login failed for user '{login.user}'."
            )
            channel.reply(login_error + tds.done(Done.BATCH, failed=True))
            return
        with self.connect(login.database):
            channel.reply(tds.encode_login_ack())
            try:
                for kind, body in requests:
                    channel.reply(self._handle_request(kind, body))
            finally:
                self._postgres.close()  # Leaving the block would commit.

    def run(
        self, sql: str, rows: Sequence[Sequence[Value]] = (), binary: Sequence[bool] = ()
    ) -> StatementResult:
        self._watch(sql)
        translation = translate(self._vendor.name, sql)
        if translation.sql == NOTHING:
            return StatementResult()
        # A NULL has no type of its own.
        text = (
            re.sub(
                r"\$(\d+)",
                lambda found: found[0] + "::bytea" * binary[int(found[1]) - 1],
                translation.sql,
            )
            if any(binary)
            else translation.sql
        )
        cursor = psycopg.RawCursor(self._postgres)
        if translation.is_ddl:
            if self._in_transaction and not self._vendor.ddl_in_transactions:
                raise UnsupportedSqlError(f"DDL cannot be part of a transaction: {sql}")
            with self._postgres.transaction():
                cursor.execute(text.encode())
            return StatementResult()
        if len(rows) > 1:
            cursor.executemany(text.encode(), rows)
            return StatementResult(rows=1)
        # The catalog's queries take longer to plan than to run.
        cursor.execute(text.encode(), rows[0] if rows else None, prepare=") x WHERE " in sql)
        if cursor.pgresult is None or cursor.description is None:
            return StatementResult(rows=cursor.rowcount if cursor.rowcount >= 0 else None)
        types = [column.type_code for column in cursor.description]
        cells = cursor.pgresult.get_value
        found = (
            [_parse_value(cells(row, column), kind) for column, kind in enumerate(types)]
            for row in range(cursor.rowcount)
        )
        forms = [_FORMS.get(kind, ColumnMetadata.TEXT) for kind in types]
        return StatementResult(tds.result(forms, found), cursor.rowcount)

    @property
    def _in_transaction(self) -> bool:
        return self._postgres.info.transaction_status != TransactionStatus.IDLE

    def _handle_request(self, kind: Request, body: bytes) -> bytes:
        if kind is Request.ATTENTION:
            return tds.encode_attention_ack()
        if kind is Request.CALL:
            return b"".join(self._calls(list(tds.read_calls(body))))
        try:
            if kind is Request.TRANSACTION:
                statement_result = self._transact(*tds.read_transaction(body))
            elif kind is Request.BULK_LOAD:
                statement_result = self._load(tds.read_bulk_load(body))
            else:
                statement_result = self._batch(tds.read_batch(body))
        except (psycopg.Error, UnsupportedSqlError, sqlglot.errors.SqlglotError) as error:
            return self._encode_error(error) + tds.done(Done.BATCH, failed=True)
        return statement_result.result + tds.done(Done.BATCH, statement_result.rows)

    def _encode_error(self, error: Exception) -> bytes:
        if self._postgres.broken:
            raise error
        if self._vendor.name == "sqlserver":  # XACT_ABORT
            self._postgres.execute("rollback")
        state = getattr(error, "sqlstate", None) or ""
        code = next(code for start, code in self._vendor.codes.items() if state.startswith(start))
        return tds.error(code, str(error).replace("check constraint", "CHECK constraint"))

    def _transact(self, verb: str, stays_open: bool = False) -> StatementResult:
        self._watch(verb)
        if verb == "commit" and not self._in_transaction:
            raise UnsupportedSqlError("there is no transaction to commit")
        self._postgres.execute(verb.encode())
        if stays_open and verb != "begin":
            self._postgres.execute("begin")
        return StatementResult()

    def _batch(self, sql: str) -> StatementResult:
        if re.match(r"\s*(set textsize|use |select @@spid)", sql):  # Sent by the driver.
            return StatementResult()
        if sql in _TRANSACTIONS:
            return self._transact(_TRANSACTIONS[sql])
        if found := re.fullmatch(r"EXEC sp_executesql N'(.*)'", sql, re.DOTALL):
            return self.run(found[1].replace("''", "'"))
        if sql.startswith("SET IDENTITY_INSERT"):
            raise UnsupportedSqlError("IDENTITY_INSERT would stay on for the session")
        if found := re.fullmatch(r"SET FMTONLY ON select \* from #(\w+) SET FMTONLY OFF", sql):
            self._bulk_table = found[1]
            columns = self._postgres.execute(f"select * from {found[1]}".encode()).description or []
            forms = [_FORMS[column.type_code] for column in columns]
            short = [
                ColumnMetadata.SHORT_BYTES if form is ColumnMetadata.BYTES else form
                for form in forms
            ]
            return StatementResult(tds.result(short, []), 0)
        if sql.startswith("insert bulk "):
            self._watch(sql)
            return StatementResult()
        return self.run(sql)

    def _load(self, rows: Iterator[list[Value]]) -> StatementResult:
        cursor = self._postgres.cursor()
        with cursor.copy(f"copy {self._bulk_table} from stdin".encode()) as copy:
            for row in rows:
                copy.write_row(row)
        return StatementResult(rows=cursor.rowcount)

    def _calls(self, calls: list[tds.RpcRequest]) -> Iterator[bytes]:
        """Executes RPC requests. Several requests are the rows of one parameter array."""
        first, handle, statement_result, failure = calls[0], None, StatementResult(), b""
        sql_index, start = {
            Procedure.EXECUTE_SQL: (0, 2),
            Procedure.PREPARE: (2, 4),
            Procedure.PREPARE_AND_EXECUTE: (2, 3),
        }.get(first.procedure, (None, 1))
        sql = (
            self._prepared.get(int(first.values[0] or 0), "")
            if sql_index is None
            else str(first.values[sql_index])
        )
        if first.procedure in (Procedure.PREPARE, Procedure.PREPARE_AND_EXECUTE):
            self._prepared[handle := next(self._handles)] = sql
        if first.procedure is Procedure.UNPREPARE:
            self._prepared.pop(int(first.values[0] or 0), None)
        elif first.procedure is not Procedure.PREPARE:
            try:
                statement_result = self.run(
                    sql, [call.values[start:] for call in calls], first.binary[start:]
                )
            except (psycopg.Error, UnsupportedSqlError, sqlglot.errors.SqlglotError) as error:
                failure = self._encode_error(error)
        for call in calls:
            yield failure + statement_result.result
            yield tds.done(Done.IN_CALL, statement_result.rows, more=True, failed=bool(failure))
            yield tds.encode_return_status(handle)
            yield tds.done(Done.CALL, more=call is not calls[-1], failed=bool(failure))


def _parse_value(text: bytes | None, kind: int) -> Value:
    form = _FORMS.get(kind)
    if text is None:
        return None
    if form is ColumnMetadata.FLOAT:
        narrow = kind == _FLOAT4
        return float(struct.unpack("f", struct.pack("f", float(text)))[0] if narrow else text)
    if form is ColumnMetadata.BYTES:
        return bytes.fromhex(text[2:].decode())
    return int(text) if form is ColumnMetadata.INTEGER else text.decode()
