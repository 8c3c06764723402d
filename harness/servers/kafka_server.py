"""A temporary Apache Kafka broker on loopback, which the processes of a test run can share."""

import json
import os
import shutil
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass

from harness.assertions import CheckFailedError
from harness.clients.database import HOST
from harness.faults.http_proxy import Proxy, Request, Response, send_request
from harness.servers.host_resources import make_certificate, make_server_directory, reserve_port
from harness.servers.java_process import FAST_STARTUP_OPTIONS, JavaProcess, write_properties

USER = "loader"
PASSWORD = "password-of-a-temporary-broker"

_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.secure.plain.sasl.jaas.config": (
        "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'user_{USER}="{PASSWORD}";'
    ),
    "ssl.keystore.type": "PEM",
    "auto.create.topics.enable": "false",
    "metric.reporters": "",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "log.cleaner.dedupe.buffer.size": 2**21,
    "log.index.size.max.bytes": 2**20,
    "log.segment.delete.delay.ms": 0,
}


@dataclass(frozen=True)
class Broker:
    """Where a running broker listens."""

    address: str  # HOST:PORT, without encryption or authentication.
    secure_address: str  # With TLS, and SASL PLAIN as USER.
    certificate: str  # The file for `ssl.ca.location`.


class KafkaServer(ExitStack):
    """Starts on construction. `close`, or exiting `with`, stops it and deletes its files."""

    def __init__(self, java_options: Sequence[str] = FAST_STARTUP_OPTIONS) -> None:
        super().__init__()
        self._java_options = java_options
        self._directory = make_server_directory("tailrace-kafka-", in_memory=True)
        self.callback(shutil.rmtree, self._directory, ignore_errors=True)
        try:
            self._initialize()
            self.start()
        except BaseException:
            self.close()
            raise

    def start(self) -> None:
        self._java = JavaProcess(self._directory, self._java_options, "kafka.Kafka", self._settings)
        self.callback(self._java.close)
        self._java.wait_until("Kafka to start", self._is_ready)

    def crash(self) -> None:
        self._java.close()

    def _initialize(self) -> None:
        self._port = reserve_port()
        plain, secure, controller = (
            f"{HOST}:{n}" for n in (self._port, reserve_port(), reserve_port())
        )
        key, certificate = make_certificate(self._directory)
        keystore = self._directory / "keystore.pem"
        keystore.write_text(key.read_text() + certificate.read_text())
        self.broker = Broker(plain, secure, str(certificate))
        instance_settings = {
            "listeners": f"PLAINTEXT://{plain},SECURE://{secure},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self._directory / "data",
            "ssl.keystore.location": keystore,
        }
        self._settings = write_properties(
            self._directory / "server.properties", _SETTINGS | instance_settings
        )
        # Each broker is a cluster of its own.
        options = [f"--cluster-id=tailrace-{self._port}-cluster", f"--config={self._settings}"]
        formatting = JavaProcess(
            self._directory, FAST_STARTUP_OPTIONS, "kafka.tools.StorageTool", "format", *options
        )
        self.callback(formatting.close)
        formatting.wait()

    def _is_ready(self) -> bool:
        # The broker opens its port only when it can serve requests.
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self._port)) == 0


class SharedBroker(ExitStack):
    """Starts one broker when this process or a child process first calls `get_broker`.

    Starting a broker takes several seconds of CPU time, so all tests share one.
    """

    _VARIABLE = "TAILRACE_SHARED_BROKER_PORT"

    def __init__(self) -> None:
        super().__init__()
        self._server: KafkaServer | None = None
        self._starting = threading.Lock()
        os.environ[self._VARIABLE] = str(self.enter_context(Proxy(self._handle_request)).port)

    @classmethod
    def get_broker(cls) -> Broker:
        response = send_request(int(os.environ[cls._VARIABLE]), Request("GET", "/"), timeout=300)
        if response.status != 200:
            raise CheckFailedError(response.body.decode())
        return Broker(**json.loads(response.body))

    def close(self) -> None:
        with self._starting:
            super().close()

    def _handle_request(self, _request: Request) -> Response:
        with self._starting:
            try:
                if self._server is None:
                    self._server = self.enter_context(KafkaServer())
            except CheckFailedError as failure:
                return Response(500, body=str(failure).encode())
            return Response(200, body=json.dumps(asdict(self._server.broker)).encode())
