"""Runs fakesnow behind a proxy.

The proxy adds deduplication by request id, ALTER SESSION, views in INFORMATION_SCHEMA.TABLES, and
aborting a transaction that blocks another.
"""

import gzip
import json
import re
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

from fakesnow import copy_into
from fakesnow.catalog import binder, views
from fakesnow.engine import FakeSnow
from fakesnow.wire.connector_api import ConnectorApi, ServerError
from starlette.applications import Starlette  # type: ignore[import-not-found]

from harness.faults.http_proxy import Request, Response, send_request
from harness.servers.warehouse_emulators.proxy import (
    make_json_response,
    replace_json_body,
    serve,
    start_app,
)

DATABASE = "SHOP"
_TIME_OUTPUT_FORMAT = re.compile(r"\bTIME_OUTPUT_FORMAT = '[^']*'")
_TABLES_AND_VIEWS = """from (
    select *, 'BASE TABLE' as kind from duckdb_tables union all by name
    select database_name, schema_name, view_name as table_name, 'VIEW' as kind from duckdb_views
) tables"""


def make_catalog_sql(database: str) -> str:
    """Returns fakesnow's catalog DDL for `database`, with its views listed among its tables."""
    sql: str = views.per_db_init_sql(database)
    sql = sql.replace("'BASE TABLE' AS", "tables.kind AS", 1)
    return sql.replace("from duckdb_tables tables", _TABLES_AND_VIEWS, 1)


def make_error_response(code: str, message: str) -> Response:
    data = {"errorCode": code, "sqlState": "57014"}
    return make_json_response({"success": False, "code": code, "message": message, "data": data})


class EmulatorProxy:
    def __init__(self) -> None:
        # fakesnow does not quote the Parquet column of `$1:"ORDER"`, which may be a reserved word.
        copy_into.raw_identifier = partial(copy_into.raw_identifier, quoted=True)
        self._emulator = FakeSnow()
        self._emulator.open_session(DATABASE).close()
        api = ConnectorApi(self._emulator)
        self._sessions = api.sessions
        handlers = {ServerError: lambda _, error: error.response()}
        self._port = start_app(Starlette(routes=api.routes, exception_handlers=handlers))
        self._responses: dict[str, Response] = {}  # Each session's last response, by request id.
        self._in_transaction: set[str] = set()

    def handle_request(self, request: Request) -> Response:
        url = urlsplit(request.path)
        if url.path != "/queries/v1/query-request":
            return send_request(self._port, request)
        session = request.headers["authorization"].split('"')[1]
        if session not in self._sessions:
            return make_error_response("390111", "Session no longer exists.")
        key = session + parse_qs(url.query)["requestId"][0]
        if key not in self._responses:
            self._responses = {
                k: v for k, v in self._responses.items() if not k.startswith(session)
            }
            self._responses[key] = self._run(request, session)
        return self._responses[key]

    def open_cursor(self, schema: str) -> Any:
        """Returns a cursor of the underlying DuckDB, with `schema` as its default."""
        return self._emulator._backend.conn.cursor().execute(f'USE {DATABASE}."{schema}"')

    def _run(self, request: Request, session: str) -> Response:
        zipped = request.headers.get("content-encoding") == "gzip"
        body = json.loads(gzip.decompress(request.body) if zipped else request.body)
        sql = body["sqlText"]
        if sql.startswith("ALTER SESSION"):
            # fakesnow refuses most parameters, but without this one it omits fractional seconds.
            setting = _TIME_OUTPUT_FORMAT.search(sql)
            sql = f"ALTER SESSION SET {setting[0]}" if setting else "SELECT 'OK' AS status"
        if sql == "BEGIN":
            self._in_transaction.add(session)
        elif sql in ("COMMIT", "ROLLBACK"):
            self._in_transaction.discard(session)
        response = send_request(self._port, replace_json_body(request, body | {"sqlText": sql}))
        if response.status != 500:
            return response
        blockers = self._in_transaction - {session}
        self._in_transaction -= blockers
        for blocker in blockers & self._sessions.keys():
            self._sessions.pop(blocker).session.close()
        if blockers:
            return make_error_response("000625", "The statement has waited too long for a lock.")
        return make_error_response(
            "100072", "The statement has failed; the emulator's log says why."
        )


if __name__ == "__main__":
    binder.per_db_init_sql = make_catalog_sql
    proxy = EmulatorProxy()
    serve(proxy.handle_request, proxy.open_cursor)
