"""Host resources for temporary servers: ports, directories and certificates."""

import os
import random
import shutil
import socket
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.clients.database import HOST
from harness.processes import run_command

# Creating and deleting a server's thousands of files takes seconds on some disks.
_TMPFS_DIRECTORY = "/dev/shm"
_MIN_FREE_BYTES = 4 * 2**30
# Below the ephemeral range, so that no outgoing connection takes a stopped server's port.
_PORTS = range(12000, 32000)
_port_locks = ExitStack()


def get_environment_prefix(name: str) -> Path:
    """Returns the prefix where ./dev installed the environment `name`, such as KAFKA."""
    variable = f"TAILRACE_{name}_PREFIX"
    if not (prefix := os.environ.get(variable)):
        raise CheckFailedError(f"{variable} is not set: run this through ./dev run")
    return Path(prefix)


def reserve_port() -> int:
    """Returns a free port, reserved against other test processes until this process exits."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        with ExitStack() as on_failure, socket.socket() as probe, suppress(OSError):
            port_lock = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            port_lock.bind(f"\0tailrace-port-{port}")
            probe.bind((HOST, port))
            _port_locks.push(on_failure.pop_all())
            return port
    raise CheckFailedError(f"found no free port on {HOST}")


def make_server_directory(prefix: str, in_memory: bool) -> Path:
    # Root's temporary directory may be inaccessible to a server's account.
    parent = "/tmp" if os.geteuid() == 0 else None
    if in_memory and _has_free_space(_TMPFS_DIRECTORY):
        parent = _TMPFS_DIRECTORY
    return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))


def make_certificate(directory: Path) -> tuple[Path, Path]:
    """Creates a key and a self-signed certificate for HOST in `directory`."""
    key, certificate = directory / "server.key", directory / "server.crt"
    request = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    subject = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=IP:{HOST}"]
    run_command([*request.split(), *subject, "-keyout", key, "-out", certificate])
    return key, certificate


def _has_free_space(directory: str) -> bool:
    return os.access(directory, os.W_OK) and shutil.disk_usage(directory).free >= _MIN_FREE_BYTES
