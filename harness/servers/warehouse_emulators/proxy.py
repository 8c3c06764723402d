"""Code shared by the three warehouse emulator proxies."""

import json
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

import uvicorn

from harness.assertions import wait_until
from harness.clients.database import HOST, format_row
from harness.faults.http_proxy import Proxy, Request, Response
from harness.servers.host_resources import reserve_port

JSON = {"content-type": "application/json"}


def make_json_response(content: Any, status: int = 200) -> Response:
    return Response(status, dict(JSON), json.dumps(content).encode())


def replace_json_body(request: Request, content: Any) -> Request:
    kept = {k: v for k, v in request.headers.items() if not k.startswith("content-")}
    return Request(request.method, request.path, kept | JSON, json.dumps(content).encode())


def unquote_default(sql: str) -> str:
    """Unquotes DEFAULT, which sqlglot parses as a column name."""
    return sql.replace(' = "DEFAULT"', " = DEFAULT")


def start_app(app: Any) -> int:
    """Serves `app` on a background thread, and returns its port."""
    port = reserve_port()
    server = uvicorn.Server(uvicorn.Config(app, HOST, port, log_level="error"))
    threading.Thread(target=server.run, daemon=True).start()
    wait_until("the emulator to start", lambda: server.started, timeout=120)
    return port


def serve(handle_request: Callable[[Request], Response], open_cursor: Callable[[str], Any]) -> None:
    """Handles one request at a time, until the process is killed.

    Tests use `/sql/SCHEMA`, which runs the request body in the emulator's DuckDB.
    """
    lock = threading.Lock()

    def run_test_query(request: Request) -> Response:
        with open_cursor(request.path.removeprefix("/sql/")) as cursor:
            return make_json_response(
                list(map(format_row, cursor.execute(request.body.decode()).fetchall()))
            )

    def respond(request: Request) -> Response:
        with lock:
            try:
                return (
                    run_test_query(request)
                    if request.path.startswith("/sql/")
                    else handle_request(request)
                )
            except Exception as error:
                traceback.print_exc()
                return make_json_response({"message": f"the test proxy has failed: {error!r}"}, 400)

    Proxy(respond, port=int(sys.argv[1]))
    threading.Event().wait()
