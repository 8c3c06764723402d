"""TCP proxy that records traffic and injects latency, stalls and dropped responses."""

import queue
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from harness.clients.database import HOST
from harness.clients.mysql import Mysql
from harness.clients.postgres import Postgres

_CHUNK_BYTES = 2**20
_MAX_CHUNKS_IN_FLIGHT = 32


@dataclass
class ProxiedConnection:
    """A client connection and its corresponding server connection."""

    client: socket.socket
    server: socket.socket
    # If true, both sockets stay open and answer keepalives, but no data is forwarded.
    is_stalled: bool = False
    # If true, the connection is closed instead of forwarding the server's next bytes.
    drops_response: bool = False
    sent: bytearray = field(default_factory=bytearray)  # The client's bytes, if `records` is set.

    def disconnect(self) -> None:
        for endpoint in self.client, self.server:
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)


class TcpFaultProxy(ExitStack):
    """Proxies `url` to the database, without encryption. Closing disconnects all connections."""

    def __init__(
        self, database: Postgres | Mysql, round_trip: float = 0, records: bool = False
    ) -> None:
        super().__init__()
        self.connections: list[ProxiedConnection] = []
        # Called with the client's data before it is forwarded to the server.
        self.watch: Callable[[ProxiedConnection, bytes], None] = lambda _connection, _data: None
        self._database, self._delay, self._records = database, round_trip / 2, records
        listener = self.enter_context(socket.create_server((HOST, 0)))
        self.callback(self._close_connections)
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        plain = (
            "ssl-mode=disabled"
            if isinstance(database, Mysql)
            else "sslmode=disable&gssencmode=disable"
        )
        address = database.url.replace(f":{database.port}/", f":{listener.getsockname()[1]}/")
        self.url = f"{address}?{plain}"
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def sql(self, text: str) -> list[str]:
        return self._database.sql(text)

    def tables(self) -> list[str]:
        return self._database.tables()

    def stall_connections(self) -> None:
        """Stops forwarding on all existing connections. New connections are unaffected."""
        for connection in self.connections:
            connection.is_stalled = True

    def disconnect_at_commit(
        self, after: bytes, number: int = 1, delivered: bool = True
    ) -> list[ProxiedConnection]:
        """Disconnects at the `number`th COMMIT that follows the bytes `after`.

        The returned list receives the connection of each such COMMIT.
        """
        writing: set[int] = set()
        commits: list[ProxiedConnection] = []

        def watch(connection: ProxiedConnection, data: bytes) -> None:
            if after in data:
                writing.add(id(connection))
            if id(connection) in writing and re.search(rb"COMMIT([\0;]|$)", data):
                writing.remove(id(connection))
                commits.append(connection)
                connection.drops_response = len(commits) == number
                if connection.drops_response and not delivered:
                    connection.disconnect()

        self.watch = watch
        return commits

    def _close_connections(self) -> None:
        for connection in self.connections:
            connection.disconnect()
            connection.client.close()
            connection.server.close()

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):  # The listener has been shut down.
            while True:
                connection = ProxiedConnection(
                    listener.accept()[0], socket.create_connection((HOST, self._database.port))
                )
                self.connections.append(connection)
                for origin, destination in (
                    (connection.client, connection.server),
                    (connection.server, connection.client),
                ):
                    origin.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    in_flight = queue.Queue[tuple[float, bytes]](_MAX_CHUNKS_IN_FLIGHT)
                    for work, side in (self._receive, origin), (self._deliver, destination):
                        threading.Thread(
                            target=work, args=[connection, side, in_flight], daemon=True
                        ).start()

    def _receive(
        self,
        connection: ProxiedConnection,
        origin: socket.socket,
        in_flight: queue.Queue[tuple[float, bytes]],
    ) -> None:
        with suppress(OSError):
            while data := origin.recv(_CHUNK_BYTES):
                if origin is connection.client:
                    connection.sent += data if self._records else b""
                    self.watch(connection, data)
                elif connection.drops_response:
                    connection.disconnect()
                in_flight.put((time.monotonic() + self._delay, data))
                # Batches small messages, which would otherwise keep this process busy.
                time.sleep(self._delay / 10)
        in_flight.put((time.monotonic() + self._delay, b""))

    def _deliver(
        self,
        connection: ProxiedConnection,
        destination: socket.socket,
        in_flight: queue.Queue[tuple[float, bytes]],
    ) -> None:
        data = b"?"
        while data:
            due, data = in_flight.get()
            time.sleep(max(0, due - time.monotonic()))
            with suppress(OSError):
                if not connection.is_stalled:
                    destination.sendall(data) if data else connection.disconnect()
