"""Runs bqemulator behind a proxy.

The proxy adds tokens, HTTP 409 for a duplicate job id, a load job's own row count, files in a GCS
emulator, ALTER TABLE, precision, scale and defaults in the catalog, RAISE, DEFAULT, and the limit
of 100 tables per transaction.
"""

import asyncio
import json
import os
import re
import threading
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import pyarrow.parquet
from bqemulator.catalog import ddl_sync
from bqemulator.config import Settings
from bqemulator.jobs import executor
from bqemulator.server import EmulatorServer
from bqemulator.storage.engine import DuckDBEngine
from bqemulator.versioning.snapshots import SnapshotManager

from harness.faults.http_proxy import Request, Response, send_request
from harness.servers.warehouse_emulators.proxy import (
    make_json_response,
    replace_json_body,
    serve,
    unquote_default,
)

PROJECT = "shop"
_PAGE = 500
_TABLE = rf"`{PROJECT}`\.`(\w+)`\.`([^`]+)`"
_ALTERED = re.compile(rf"ALTER TABLE {_TABLE}(?: RENAME TO `([^`]+)`)?")
_CHANGED = re.compile(rf"^(?:MERGE INTO|INSERT INTO|DELETE FROM|UPDATE) {_TABLE}", re.MULTILINE)


class EmulatorProxy:
    def __init__(self) -> None:
        # These would download extensions, and keep each version of each table.
        DuckDBEngine._load_spatial = lambda _: None
        SnapshotManager.record_change = lambda *_, **__: None
        execute = DuckDBEngine.execute
        DuckDBEngine.execute = lambda engine, sql, *others: execute(
            engine, unquote_default(sql), *others
        )
        self._loaded = 0
        load = executor._load_path_into_target

        def load_and_count(path: str, job: Any, context: Any) -> None:
            for field in pyarrow.parquet.read_schema(path):
                if pyarrow.types.is_decimal(field.type):
                    digits = f"DECIMAL({field.type.precision}, {field.type.scale})"
                    context.engine.execute(
                        f'ALTER TABLE {job.target_ref} ALTER "{field.name}" TYPE {digits}'
                    )
            load(path, job, context)
            self._loaded += pyarrow.parquet.read_metadata(path).num_rows

        executor._load_path_into_target = load_and_count
        self._server = EmulatorServer(
            Settings(
                rest_port=0,
                grpc_port=0,
                gcs_local_root=Path.cwd(),
                upload_staging_dir=Path.cwd(),
                enable_format_extensions=False,
                log_level="error",
            )
        )
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._server.start(), loop).result()
        self._context = self._server._context
        self._output_rows: dict[str, int] = {}

    def open_cursor(self, dataset: str) -> Any:
        return self._context.engine.connection.cursor().execute(f'USE "{PROJECT}__{dataset}"')

    def handle_request(self, request: Request) -> Response:
        path = urlsplit(request.path).path
        if path == "/token":
            return make_json_response(
                {"access_token": "t", "token_type": "Bearer", "expires_in": 3600}
            )
        if "/queries/" in path:
            request.path += f"&maxResults={_PAGE}"
        if request.method == "GET" and (named := re.search(r"/datasets/(\w+)/tables/(.+)", path)):
            return self._add_missing_metadata(self._forward(request), named[1], unquote(named[2]))
        if request.method != "POST" or not path.endswith("/jobs"):
            return self._forward(request)
        job = json.loads(request.body.replace(b'"type":"BIGNUMERIC"', b'"type":"NUMERIC"'))
        if self._context.catalog.get_job(PROJECT, job["jobReference"]["jobId"]):
            return make_json_response({"error": {"message": "Already Exists: Job"}}, 409)
        for uri in job["configuration"].get("load", {}).get("sourceUris", []):
            _download(uri)
        query = job["configuration"].get("query", {})
        sql = query.get("query", "")
        if sql:
            query["query"] = re.sub(r"RAISE USING MESSAGE = ('.*?')", r"SELECT ERROR(\1)", sql)
        if len(set(_CHANGED.findall(sql))) > 100 or len(sql) > 1_024_000:
            query["query"] = "SELECT ERROR('The transaction is too large')"
        response = self._forward(replace_json_body(request, job))
        if (altered := _ALTERED.match(sql)) and b"errorResult" not in response.body:
            dataset, table, new_name = altered.groups()
            self._context.catalog.delete_table(PROJECT, dataset, table)
            created = f"CREATE TABLE `{PROJECT}`.`{dataset}`.`{new_name or table}` (a INT64)"
            ddl_sync.sync_created_table(created, PROJECT, self._context)
        return response

    def _add_missing_metadata(self, response: Response, dataset: str, name: str) -> Response:
        """Adds the column defaults, precision and scale that the emulator's catalog omits."""
        if response.status != 200:
            return response
        table = json.loads(response.body)
        columns = self.open_cursor(dataset).execute(f'DESCRIBE "{name}"').fetchall()
        for field, (_, kind, _, _, default, _) in zip(
            table["schema"]["fields"], columns, strict=True
        ):
            field["defaultValueExpression"] = default
            if digits := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", kind):
                big = int(digits[2]) > 9 or int(digits[1]) - int(digits[2]) > 29
                field.update(type="BIG" * big + "NUMERIC", precision=digits[1], scale=digits[2])
        return make_json_response(table)

    def _forward(self, request: Request) -> Response:
        self._loaded = 0
        response = send_request(self._server.rest_port, request)
        if b'"outputRows"' not in response.body:
            return response
        job = json.loads(response.body)
        rows = self._output_rows.setdefault(job["jobReference"]["jobId"], self._loaded)
        job["statistics"]["load"]["outputRows"] = str(rows)
        return make_json_response(job)


def _download(uri: str) -> None:
    bucket, name = uri.removeprefix("gs://").split("/", 1)
    port = urlsplit(Path(os.environ["GCS_ADDRESS_FILE"]).read_text()).port or 0
    response = send_request(
        port, Request("GET", f"/storage/v1/b/{bucket}/o/{quote(name)}?alt=media")
    )
    if response.status == 200:
        Path(bucket, name).parent.mkdir(parents=True, exist_ok=True)
        Path(bucket, name).write_bytes(response.body)


if __name__ == "__main__":
    proxy = EmulatorProxy()
    serve(proxy.handle_request, proxy.open_cursor)
