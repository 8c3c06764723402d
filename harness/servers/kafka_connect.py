"""Debezium's PostgreSQL connector and its JDBC sink, under a temporary Kafka Connect."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from harness.assertions import CheckFailedError
from harness.clients.database import HOST
from harness.clients.postgres import Postgres
from harness.faults.http_proxy import Request, send_request
from harness.servers.host_resources import make_server_directory, reserve_port
from harness.servers.java_process import FAST_STARTUP_OPTIONS, JavaProcess, write_properties

Settings = Mapping[str, object]

_JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
_SETTINGS = {
    "key.converter": _JSON_CONVERTER,
    "value.converter": _JSON_CONVERTER,
    "plugin.discovery": "service_load",  # The default scans every class, which is slow.
    "offset.flush.interval.ms": 100,
    "metric.reporters": "",
    "topic.tracking.enable": "false",
    **{f"{client}.enable.metrics.push": "false" for client in ("admin", "consumer", "producer")},
}
WITHOUT_SCHEMAS = {
    "key.converter": _JSON_CONVERTER,
    "key.converter.schemas.enable": "false",
    "value.converter": _JSON_CONVERTER,
    "value.converter.schemas.enable": "false",
}


class KafkaConnectServer(ExitStack):
    """Starts on construction. `close`, or exiting `with`, stops it and deletes its files."""

    def __init__(self, address: str, java_options: Sequence[str] = FAST_STARTUP_OPTIONS) -> None:
        super().__init__()
        self._port = reserve_port()
        self._connectors: list[str] = []
        home = make_server_directory("tailrace-connect-", in_memory=True)
        self.callback(shutil.rmtree, home, ignore_errors=True)
        instance_settings = {
            "bootstrap.servers": address,
            "listeners": f"http://{HOST}:{self._port}",
            "offset.storage.file.filename": home / "offsets",
        }
        try:
            settings = write_properties(home / "connect.properties", _SETTINGS | instance_settings)
            main = "org.apache.kafka.connect.cli.ConnectStandalone"
            self._java = JavaProcess(home, java_options, main, settings)
            self.callback(self._java.close)
            self._java.wait_until("Kafka Connect to start", self._is_ready)
        except BaseException:
            self.close()
            raise

    def capture(self, source: Postgres, prefix: str, settings: Settings | None = None) -> None:
        """Starts to write each table's rows, and then its changes, to PREFIX.SCHEMA.TABLE."""
        source.sql(f"create publication {prefix} for all tables")
        defaults = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": HOST,
            "database.port": source.port,
            "database.user": "postgres",
            "database.dbname": source.name,
            "plugin.name": "pgoutput",
            "slot.name": prefix,
            "publication.name": prefix,
            "poll.interval.ms": 50,
            "status.update.interval.ms": 100,
            "errors.max.retries": 0,  # Otherwise it retries forever and reports RUNNING.
            "topic.prefix": prefix,
            "topic.creation.default.partitions": 1,
            "topic.creation.default.replication.factor": 1,
        }
        self._add(prefix, {**defaults, **(settings or {})})

    def catch_up(self, source: Postgres, timeout: float = 120) -> None:
        """Waits until Kafka has all that `source` has committed, the snapshots included."""
        count = str(len(source.publications()))

        def wait_for_slots_beyond(lsn: str) -> None:
            # A connector confirms an LSN only after an event, so this emits one to PREFIX.message.
            query = f"""
                select pg_logical_emit_message(true, 'nudge', '');
                select count(*) from pg_replication_slots
                where database = current_database() and confirmed_flush_lsn > '{lsn}'"""
            self.wait_until("Debezium to catch up", lambda: source.sql(query)[-1] == count, timeout)

        wait_for_slots_beyond("0/0")
        wait_for_slots_beyond(source.sql("select pg_current_wal_insert_lsn()")[0])

    def sink(
        self, name: str, topics: Sequence[str], target: Postgres, settings: Settings | None = None
    ) -> None:
        """Starts to apply the topics, each to the table that its events name."""
        defaults = {
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics": ",".join(topics),
            "connection.url": make_jdbc_url(target),
            "connection.username": "postgres",
            "connection.password": "unused",
            "collection.name.format": "${source.table}",
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": "true",
        }
        self._add(name, {**defaults, **(settings or {})})

    def pause(self, name: str) -> None:
        """A paused sink stays in its group and keeps its connections."""
        self._call("PUT", f"/connectors/{name}/pause")
        self.wait_until(f"{name} to pause", lambda: set(self._get_states(name)) == {"PAUSED"})

    def resume(self, name: str) -> None:
        self._call("PUT", f"/connectors/{name}/resume")

    def wait_until(self, label: str, condition: Callable[[], object], timeout: float = 120) -> None:
        """Waits for `condition`. Raises CheckFailedError if a connector fails first."""

        def is_satisfied() -> object:
            for name in self._connectors:
                self._get_states(name)
            return condition()

        self._java.wait_until(label, is_satisfied, timeout)

    def _add(self, name: str, settings: Settings) -> None:
        as_text = {key: str(value) for key, value in settings.items()}
        self._call("PUT", f"/connectors/{name}/config", as_text)
        self._connectors.append(name)

    def _get_states(self, name: str) -> list[str]:
        """Returns the states of a connector and its tasks. Raises if any has failed."""
        status = self._call("GET", f"/connectors/{name}/status")
        parts = [status["connector"], *status["tasks"]]
        for part in parts:
            if part["state"] == "FAILED":
                causes = [line for line in part["trace"].splitlines() if not line.startswith("\t")]
                raise CheckFailedError("\n".join([f"the connector {name} failed", *causes]))
        return [part["state"] for part in parts]

    def _call(self, method: str, path: str, body: object = None) -> Any:
        content = json.dumps(body).encode() if body else b""
        request = Request(method, path, {"content-type": "application/json"}, content)
        response = send_request(self._port, request)
        if response.status >= 300:
            raise CheckFailedError(
                f"{method} {path}: HTTP {response.status} {response.body[:1000]!r}"
            )
        return json.loads(response.body or "null")

    def _is_ready(self) -> bool:
        try:
            return send_request(self._port, Request("GET", "/health")).status == 200
        except ConnectionError:
            return False


def make_jdbc_url(database: Postgres) -> str:
    return f"jdbc:postgresql://{HOST}:{database.port}/{database.name}"
