"""Empty object stores for tests, in a directory or on an emulator, and fault injection."""

import random
import shutil
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.faults.http_proxy import Proxy, Request, Response, send_request
from harness.servers.object_store_emulators import EMULATORS, Emulator
from harness.servers.temporary_http_server import ISOLATION

CLOUDS = tuple(EMULATORS)
STORES = ("folder", *CLOUDS)


class Store(ABC):
    """The objects under one root, by names such as `raw/a/b.parquet`."""

    url: str  # Ends in a slash.
    environment: dict[str, str]  # Variables for a process that uses `url`.

    @abstractmethod
    def names(self) -> list[str]:
        """Returns the sorted object names."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def get_local_directory(self) -> Path:
        """Returns a directory that has a file with the current content of each object."""


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = f"{root}/"
        self.environment = {}

    def names(self) -> list[str]:
        files = (path for path in self.root.rglob("*") if path.is_file())
        return sorted(str(path.relative_to(self.root)) for path in files)

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content)

    def delete(self, name: str) -> None:
        (self.root / name).unlink()

    def get_local_directory(self) -> Path:
        return self.root


class CloudStore(Store):
    """A store under a prefix in a new bucket. `mirror` is the directory for local copies."""

    PREFIX = "my/lake/"

    def __init__(self, emulator: Emulator, mirror: Path) -> None:
        self.emulator = emulator
        self._mirror = LocalStore(mirror)
        self.bucket = emulator.bucket()
        self.url = emulator.url(self.bucket) + self.PREFIX
        self.environment = ISOLATION | emulator.environment(emulator.port)

    def names(self) -> list[str]:
        keys = self.emulator.keys(self.bucket)
        # Includes objects outside the prefix, so that tests detect them.
        return sorted(
            key.removeprefix(self.PREFIX) if key.startswith(self.PREFIX) else f"/{key}"
            for key in keys
        )

    def read(self, name: str) -> bytes:
        return self.emulator.read(self.bucket, self.PREFIX + name)

    def write(self, name: str, content: bytes) -> None:
        self.emulator.write(self.bucket, self.PREFIX + name, content)

    def delete(self, name: str) -> None:
        self.emulator.delete(self.bucket, self.PREFIX + name)

    def get_local_directory(self) -> Path:
        shutil.rmtree(self._mirror.root, ignore_errors=True)
        for name in self.names():
            assert not name.startswith("/"), f"{name} is outside of the prefix"
            self._mirror.write(name, self.read(name))
        return self._mirror.root


class StorePool(ExitStack):
    """Emulators shared between tests, each started on first use."""

    def __init__(self) -> None:
        super().__init__()
        self._running: dict[str, Emulator] = {}

    def store(self, kind: str, directory: Path) -> Store:
        """Returns a new, empty store of a `kind` in STORES, with its files in `directory`."""
        return (
            LocalStore(directory / "lake")
            if kind == "folder"
            else self.create_cloud_store(kind, directory)
        )

    def create_cloud_store(self, cloud: str, directory: Path) -> CloudStore:
        if cloud not in self._running:
            self._running[cloud] = self.enter_context(EMULATORS[cloud]())
        return CloudStore(self._running[cloud], directory / "mirror")

    def reset(self) -> None:
        """Releases every store that has been created."""
        for emulator in self._running.values():
            emulator.reset()


class FaultProxy(Proxy):
    """Injects faults into a fraction of the requests of a process that uses its `environment`.

    A request that is `refused` with a 5xx or 429, or `dropped`, never reaches the store. For `lost`
    and `cut`, the store executes the request, and the response is dropped or truncated.
    """

    FAULTS = ("refused", "dropped", "lost", "cut")

    def __init__(self, store: CloudStore, seed: int = 0, rate: float = 0.2) -> None:
        self.rate = rate
        self.kinds: tuple[str, ...] = self.FAULTS
        # A test may replace this to inject its own faults. The default forwards the request.
        self.forward: Callable[[Request], Response | None] = self.forward_request
        self.faults: Counter[str] = Counter()
        self.requests: list[tuple[str, str]] = []  # Method, and path with the query.
        self._store_port = store.emulator.port
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        super().__init__(self._handle_request)
        self.environment = ISOLATION | store.emulator.environment(self.port)

    def forward_request(self, request: Request) -> Response:
        return send_request(self._store_port, request)

    def _handle_request(self, request: Request) -> Response | None:
        with self._lock:
            self.requests.append((request.method, request.path))
            fault = self._random.choice(self.kinds) if self._random.random() < self.rate else None
            if fault:
                self.faults[fault] += 1
            if fault == "refused":
                return Response(self._random.choice((429, 500, 502, 503)))
        if fault == "dropped":
            return None
        reply = self.forward(request)
        if reply and fault == "cut" and reply.body:
            reply.is_truncated = True
            return reply
        return None if fault else reply


@contextmanager
def inject_store_faults(store: Store, seed: int, rate: float = 0.1) -> Iterator[dict[str, str]]:
    """Yields an environment that routes requests through a FaultProxy, unless `store` is local."""
    if not isinstance(store, CloudStore):
        yield store.environment
        return
    with FaultProxy(store, seed, rate) as proxy:
        yield proxy.environment
    if not proxy.faults:
        raise CheckFailedError(f"no fault was injected into any of {len(proxy.requests)} requests")
