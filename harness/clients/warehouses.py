"""Warehouse emulators on loopback, and a proxy that records requests and injects faults."""

import gzip
import itertools
import json
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from harness import REPOSITORY_ROOT
from harness.assertions import CheckFailedError
from harness.clients.database import HOST
from harness.faults.http_proxy import Proxy, Request, Response, send_request
from harness.processes import run_command
from harness.servers.host_resources import get_environment_prefix
from harness.servers.temporary_http_server import ISOLATION, TemporaryHttpServer

# `databricks` has tables with transactions, and `databricks_steps` has none.
WAREHOUSES = ("snowflake", "bigquery", "databricks", "databricks_steps")
TOKEN = "the-token-of-an-emulator"
_CATALOGS = {"databricks": "modern", "databricks_steps": "classic"}


class WarehouseServer(TemporaryHttpServer):
    def __init__(self, vendor: str) -> None:
        self.vendor = vendor
        super().__init__()

    @property
    def home(self) -> Path:
        return self._directory

    def _start(self) -> None:
        prefix = get_environment_prefix("SNOWFLAKE" if self.vendor == "snowflake" else "WAREHOUSES")
        self._run(
            [
                f"{prefix}/bin/python",
                "-m",
                f"harness.servers.warehouse_emulators.{self.vendor}",
                str(self.port),
            ],
            {
                "PYTHONPATH": str(REPOSITORY_ROOT),
                "TZ": "UTC",
                "TMPDIR": str(self._directory),
                "GCS_ADDRESS_FILE": str(self._directory / "gcs"),
                "MINILAKE_DATA_DIR": str(self._directory),
                "MINILAKE_NOTEBOOK": "0",
                "OTEL_SDK_DISABLED": "true",
            },
        )

    def key_file(self) -> Path:
        """Returns the path of a PKCS #8 private key."""
        file = self._directory / "key.p8"
        if not file.exists():
            file.write_text(run_command(["openssl", "genpkey", "-algorithm", "RSA"]))
        return file


class Warehouse:
    """A schema that does not exist yet. tailrace connects to `port`, using `environment`."""

    def __init__(self, kind: str, server: WarehouseServer, schema: str) -> None:
        self.kind = kind
        self.server = server
        self.schema = schema
        self.port = server.port
        self.options = ""  # Extra URL parameters, each preceded by &.

    @property
    def url(self) -> str:
        options = f"endpoint=http://{HOST}:{self.port}{self.options}"
        if self.kind == "snowflake":
            return f"snowflake://loader@acme/shop/{self.schema}?warehouse=small&{options}"
        if self.kind == "bigquery":
            return f"bigquery://shop/{self.schema}?{options}"
        location = f"acme.example/{_CATALOGS[self.kind]}/{self.schema}"
        return f"databricks://{location}?warehouse=small&volume=default.files&{options}"

    @property
    def environment(self) -> dict[str, str]:
        return ISOLATION | self.credentials

    @property
    def credentials(self) -> dict[str, str]:
        if self.kind != "bigquery":
            return {f"{self.server.vendor.upper()}_TOKEN": TOKEN}
        file = self.server.home / f"account-{self.port}.json"
        account = {
            "type": "service_account",
            "project_id": "shop",
            "private_key_id": "1",
            "private_key": self.server.key_file().read_text(),
            "client_email": "loader@shop.example",
            "token_uri": f"http://{HOST}:{self.port}/token",
        }
        file.write_text(json.dumps(account))
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(file)}

    def sql(self, text: str) -> list[str]:
        """Runs DuckDB SQL directly on the emulator's backing database."""
        location = (
            f"{_CATALOGS[self.kind]}.{self.schema}" if self.kind in _CATALOGS else self.schema
        )
        reply = send_request(
            self.server.port, Request("POST", f"/sql/{location}", body=text.encode())
        )
        if reply.status != 200:
            raise CheckFailedError(f"{self.kind}: {reply.body[:500]!r}")
        return list(json.loads(reply.body))

    def tables(self) -> list[str]:
        return self.sql("""
            select lower(table_name) from duckdb_tables()
            where database_name = current_database()
                and lower(schema_name) = lower(current_schema())""")


class WarehousePool(ExitStack):
    """Emulators shared between tests, each started on first use."""

    def __init__(self) -> None:
        super().__init__()
        self._running: dict[str, WarehouseServer] = {}
        # Includes the PID, because tailrace's locks are per schema name and host-wide.
        self._schemas = (f"sales{os.getpid()}x{number}" for number in itertools.count(1))

    def warehouse(self, kind: str) -> Warehouse:
        vendor = kind.partition("_")[0]
        if vendor not in self._running:
            self._running[vendor] = self.enter_context(WarehouseServer(vendor))
        return Warehouse(kind, self._running[vendor], next(self._schemas))


def extract_statement(request: Request) -> str:
    """Returns the SQL that `request` executes, or an empty string."""
    if request.method != "POST" or "json" not in request.headers.get("content-type", ""):
        return ""
    zipped = request.headers.get("content-encoding") == "gzip"
    body = json.loads((gzip.decompress(request.body) if zipped else request.body) or "{}")
    query = body.get("configuration", {}).get("query", {}).get("query")
    return str(body.get("sqlText") or body.get("statement") or query or "")


class RecordingProxy(Proxy):
    """Records all later requests to `warehouse`. A test may replace `forward` to inject faults."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.requests: list[Request] = []
        self.forward: Callable[[Request], Response | None] = self.forward_request
        self._warehouse = warehouse
        self._lock = threading.Lock()
        super().__init__(self._handle_request)
        warehouse.port = self.port

    @property
    def statements(self) -> list[str]:
        return [sql for sql in map(extract_statement, self.requests) if sql]

    def forward_request(self, request: Request) -> Response:
        return send_request(self._warehouse.server.port, request)

    def _handle_request(self, request: Request) -> Response | None:
        with self._lock:
            self.requests.append(request)
            return self.forward(request)
