"""Base class of temporary HTTP servers on loopback."""

import os
import shutil
from abc import ABC, abstractmethod
from contextlib import ExitStack

from harness.assertions import CheckFailedError, wait_until
from harness.clients.database import HOST
from harness.faults.http_proxy import Request, send_request
from harness.processes import Argument, start_logged, truncate_output
from harness.servers.host_resources import (
    get_environment_prefix,
    make_server_directory,
    reserve_port,
)

# Isolates a process from the user's credentials and from cloud metadata servers.
ISOLATION = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
    "NO_GCE_CHECK": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "no_proxy": HOST,
}


class TemporaryHttpServer(ExitStack, ABC):
    """Starts on construction. `close`, or exiting `with`, stops it and deletes its files."""

    def __init__(self) -> None:
        super().__init__()
        self.port = reserve_port()
        self._directory = make_server_directory("tailrace-emulator-", in_memory=True)
        self.callback(shutil.rmtree, self._directory, ignore_errors=True)
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _start(self) -> None: ...

    def _run(self, command: list[Argument], variables: dict[str, str], health: str = "/") -> None:
        log = self._directory / "log"
        path = f"{get_environment_prefix('STORES')}/bin:{os.environ['PATH']}"
        env = {**ISOLATION, "HOME": str(self._directory), "PATH": path, **variables}
        process = start_logged(command, log, self._directory, env)
        self.callback(process.wait)
        self.callback(process.kill)

        def is_ready() -> bool:
            if process.poll() is not None:
                raise CheckFailedError(
                    f"{command} did not start: {truncate_output(log.read_text(errors='replace'))}"
                )
            try:
                return send_request(self.port, Request("GET", health)).status < 500
            except ConnectionError:
                return False

        wait_until(f"{type(self).__name__} to start", is_ready, timeout=120)
