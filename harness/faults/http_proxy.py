"""Plain HTTP on loopback: a one-request client, and a server that calls a handler function."""

import http.client
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from harness.clients.database import HOST

# These headers apply to one connection, and are not forwarded.
_HOP_BY_HOP_HEADERS = ("connection", "keep-alive", "expect", "transfer-encoding")


@dataclass
class Request:
    method: str
    path: str  # Includes the query string, still encoded.
    headers: dict[str, str] = field(default_factory=dict)  # Keyed by lowercase name.
    body: bytes = b""


@dataclass
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    is_truncated: bool = False  # The connection closes halfway through the body.


def send_request(port: int, request: Request, timeout: float = 60) -> Response:
    with closing(http.client.HTTPConnection(HOST, port, timeout=timeout)) as connection:
        connection.request(request.method, request.path, request.body or None, request.headers)
        response = connection.getresponse()
        return Response(response.status, _filter_headers(response.headers), response.read())


class Proxy:
    """Starts on construction. Drops the connection when `handle_request` returns None."""

    def __init__(self, handle_request: Callable[[Request], Response | None], port: int = 0) -> None:
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(ConnectionError):  # The client was killed, or timed out.
                    super().handle()

            def read_chunk(self) -> bytes:
                return self.rfile.read(int(self.rfile.readline() or b"0", 16) + 2)[:-2]

            def serve(self) -> None:
                size = int(self.headers.get("content-length", 0))
                body = self.rfile.read(size)
                while "transfer-encoding" in self.headers and (chunk := self.read_chunk()):
                    body, size = body + chunk, size + len(chunk)
                request = Request(self.command, self.path, _filter_headers(self.headers), body)
                response = handle_request(request) if len(body) == size else None
                if response is None or response.is_truncated:
                    self.close_connection = True
                if response is None:
                    return
                self.send_response_only(response.status)
                for name, value in {
                    "content-length": str(len(response.body)),
                    **response.headers,
                }.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(
                    response.body[: len(response.body) // 2 if response.is_truncated else None]
                )

            do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = serve  # noqa: N815

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server((HOST, port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _filter_headers(headers: Message) -> dict[str, str]:
    return {
        name.lower(): text
        for name, text in headers.items()
        if name.lower() not in _HOP_BY_HOP_HEADERS
    }
