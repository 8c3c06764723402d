"""Runs minilake, which passes SQL unchanged to DuckDB, behind a proxy.

The proxy adds Databricks SQL (through sqlglot), read_files, atomic blocks, statement states and
string values in responses, and OAuth. Only the catalog `modern` has the catalog commits that atomic
blocks need.
"""

import itertools
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import sqlglot
from minilake import app, duckdb_pool
from minilake.services import sql_statements

from harness.faults.http_proxy import Request, Response, send_request
from harness.servers.warehouse_emulators.proxy import (
    JSON,
    make_json_response,
    replace_json_body,
    serve,
    start_app,
    unquote_default,
)

_STATEMENTS = "/api/2.0/sql/statements"
_UNITY = "/api/2.1/unity-catalog"
_FEATURE = "delta.feature.catalogManaged"
_TABLE = r"`([^`]+)`\.`([^`]+)`\.`([^`]+)`"
_LOAD = re.compile(r"INSERT (\w+) (\S+) SELECT \* FROM read_files\('([^']+)'.*")
_SIGNAL = re.compile(r"IF (.*) THEN SIGNAL SQLSTATE '(\d+)' SET MESSAGE_TEXT = '(.*)'; END IF;")
_WRITTEN = re.compile(rf"(?:MERGE INTO|INSERT INTO|DELETE FROM|UPDATE) {_TABLE}")
_OPTIONS = re.compile(r" USING DELTA.* TBLPROPERTIES \([^)]*\)")
_TYPES = {"TIMESTAMP": "timestamp_ntz", "TIMESTAMP WITH TIME ZONE": "timestamp"}


class StatementError(Exception):
    def __init__(self, message: str, sqlstate: str) -> None:
        super().__init__(f"{message} SQLSTATE: {sqlstate}")


def to_duckdb(sql: str) -> str:
    return unquote_default(sqlglot.transpile(sql, read="databricks", write="duckdb")[0])


class EmulatorProxy:
    def __init__(self) -> None:
        self._port = start_app(app.create_app())
        self._count = itertools.count()
        self._finished: dict[str, Response] = {}
        self._warehouse = self._post("/api/2.0/sql/warehouses", name="tests")["id"]
        for catalog in "modern", "classic":
            self._post(f"{_UNITY}/catalogs", name=catalog)
            self._post(f"{_UNITY}/schemas", name="default", catalog_name=catalog)
            volume = {"catalog_name": catalog, "schema_name": "default", "volume_type": "MANAGED"}
            self._post(f"{_UNITY}/volumes", name="files", **volume)

    def open_cursor(self, schema: str) -> Any:
        return _connection().cursor().execute(f"USE {schema}")

    def handle_request(self, request: Request) -> Response:
        path = unquote(urlsplit(request.path).path)
        if path == "/oidc/v1/token":
            return make_json_response(
                {"access_token": "t", "token_type": "Bearer", "expires_in": 3600}
            )
        if path == _STATEMENTS:
            return self._start(request)
        if finished := self._finished.get(path.removeprefix(f"{_STATEMENTS}/")):
            return finished
        response = send_request(self._port, request)
        if path.startswith(f"{_UNITY}/tables/") and (request.method, response.status) == (
            "GET",
            200,
        ):
            return make_json_response(_add_missing_metadata(json.loads(response.body)))
        return response

    def _post(self, path: str, **body: str) -> Any:
        request = Request("POST", path, dict(JSON), json.dumps(body).encode())
        return json.loads(send_request(self._port, request).body)

    def _start(self, request: Request) -> Response:
        body = json.loads(request.body) | {"warehouse_id": self._warehouse}

        def run(sql: str) -> Any:
            response = send_request(
                self._port, replace_json_body(request, body | {"statement": sql})
            )
            if response.status != 200:
                raise StatementError(json.loads(response.body)["message"], "XX000")
            return json.loads(response.body)

        number = next(self._count)
        try:
            result = self._execute(body["statement"], run)
        except StatementError as failure:
            error = {"error_code": "BAD_REQUEST", "message": str(failure)}
            result = {"status": {"state": "FAILED", "error": error}}
        if number % 50:
            return make_json_response(result)
        self._finished[str(number)] = make_json_response(result)
        return make_json_response({"statement_id": str(number), "status": {"state": "PENDING"}})

    def _execute(self, sql: str, run: Any) -> Any:
        if sql.startswith("BEGIN ATOMIC\n"):
            return _execute_atomically(sql.split("\n")[1:-1], run)
        if load := _LOAD.fullmatch(sql):
            table = to_duckdb(f"SELECT * FROM {load[2]}").removeprefix("SELECT * FROM ")
            if load[1] == "OVERWRITE":
                run(f"DELETE FROM {table}")
            return run(f"INSERT INTO {table} FROM read_parquet('{Path.cwd()}/dbfs{load[3]}')")
        if schema := re.fullmatch(r"CREATE SCHEMA (?:IF NOT EXISTS )?`(.+)`\.`(.+)`", sql):
            self._post(f"{_UNITY}/schemas", catalog_name=schema[1], name=schema[2])
            return run("SELECT 1")
        if renamed := re.fullmatch(rf"(ALTER TABLE \S+ RENAME TO ){_TABLE}", sql):
            sql = f"{renamed[1]}`{renamed[4]}`"
        if re.match(rf"ALTER TABLE {_TABLE} SET TBLPROPERTIES", sql):
            return run("SELECT 1")
        created = re.match(rf"CREATE TABLE (?:IF NOT EXISTS )?{_TABLE}", sql)
        if not created:
            return run(to_duckdb(sql))
        if _FEATURE in sql and created[1] != "modern":
            raise StatementError("[DELTA_UNSUPPORTED_FEATURES_IN_CONFIG] catalogManaged", "56038")
        result = run(to_duckdb(_OPTIONS.sub("", sql)))
        if _FEATURE in sql:
            run('COMMENT ON TABLE "{}"."{}"."{}" IS \'{}\''.format(*created.groups(), _FEATURE))
        return result


def _execute_atomically(lines: list[str], run: Any) -> Any:
    if not all(_has_feature(*table.groups()) for line in lines if (table := _WRITTEN.match(line))):
        raise StatementError("[TRANSACTION_NOT_SUPPORTED] A table has no catalog commits.", "0A000")
    run("BEGIN")
    try:
        for line in lines:
            if not (signal := _SIGNAL.fullmatch(line)):
                run(to_duckdb(line))
            elif run(to_duckdb(f"SELECT 1 WHERE {signal[1]}"))["manifest"]["total_row_count"]:
                raise StatementError(f"[USER_RAISED_EXCEPTION] {signal[3]}", signal[2])
    except BaseException:
        run("ROLLBACK")
        raise
    return run("COMMIT")


def _connection() -> Any:
    return app.get_duckdb_pool()._uc_connection


def _has_feature(*name: str) -> bool:
    query = """
        SELECT comment FROM duckdb_tables()
        WHERE database_name = ? AND schema_name = ? AND lower(table_name) = lower(?)"""
    return bool(_connection().execute(query, name).fetchone() == (_FEATURE,))


def _add_missing_metadata(table: Any) -> Any:
    """Adds the metadata that minilake's catalog omits for a table created with SQL."""
    name = table["catalog_name"], table["schema_name"], table["name"]
    table["properties"] = {_FEATURE: "supported"} if _has_feature(*name) else {}
    quoted = ".".join(f'"{part}"' for part in name)
    described = _connection().execute(f"DESCRIBE {quoted}").fetchall()
    for column, (_, kind, _, _, default, _) in zip(table["columns"], described, strict=True):
        column["type_text"] = _TYPES.get(kind, column["type_text"])
        column["type_json"] = json.dumps({"metadata": {"CURRENT_DEFAULT": default}})
    views = "SELECT 1 FROM duckdb_views() WHERE (database_name, schema_name, view_name) = (?, ?, ?)"
    if _connection().execute(views, name).fetchone():
        table["table_type"] = "VIEW"
    return table


async def _do_nothing(_: Any) -> None:
    pass


def _as_string(value: Any) -> str | None:
    return None if value is None else str(value)


if __name__ == "__main__":
    # These would pull a container image, and download an extension.
    app.prewarm_spark_image = lambda: None
    duckdb_pool.DuckDBPool._init_delta_extension = _do_nothing
    sql_statements._format_value = _as_string
    sql_statements._CHUNK_SIZE = 500
    # When its cache is full, minilake evicts even results that have not been fetched.
    sql_statements.settings.statement_cache_size = 1_000_000
    proxy = EmulatorProxy()
    serve(proxy.handle_request, proxy.open_cursor)
