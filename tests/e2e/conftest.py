"""Fixtures for end-to-end tests. Each test gets new databases on servers that the run shares.

A test that uses a database has the engines in its name, as in `test_x[postgres18-duckdb]`.
"""

from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.cli_runner import Tailrace
from harness.clients.kafka import Kafka
from harness.clients.object_stores import CLOUDS, STORES, StorePool
from harness.clients.warehouses import WAREHOUSES, RecordingProxy
from harness.processes import unwind_on_signals
from harness.servers.kafka_server import SharedBroker
from harness.servers.mysql_server import FLAVOURS, MysqlServer
from harness.servers.postgres_installation import get_newest_installation, get_oldest_installation
from harness.servers.postgres_server import PostgresServer
from harness.servers.server_pool import ServerPool
from support.sampling import select_short_sample, select_wide_sample

pytest.register_assert_rewrite(
    *(f"support.{path.stem}" for path in Path(__file__).parent.glob("support/*_helpers.py"))
)


def pytest_addoption(parser):
    parser.addoption(
        "--cases",
        type=Path,
        action="append",
        help="a case file, or a directory of them, to run instead of tests/cases",
    )
    parser.addoption("--data", type=Path, help="the directory that replaces {data}")
    parser.addoption("--wide", action="store_true", help="every test, with each of its options")
    parser.addoption("--all", action="store_true", help="every variant of each test, not a sample")


def pytest_configure(config):
    unwind_on_signals()
    if not hasattr(config, "workerinput"):  # The xdist controller, which starts before the workers.
        config.add_cleanup(SharedBroker().close)


def pytest_generate_tests(metafunc):
    if "installation" in metafunc.fixturenames:
        installations = [get_newest_installation()]
        if metafunc.definition.get_closest_marker("every_postgres"):
            installations.append(get_oldest_installation())
        metafunc.parametrize("installation", installations, ids=lambda item: item.label)


def pytest_collection_modifyitems(config, items):
    if config.getoption("all") or config.getoption("keyword") or config.getoption("cases"):
        return
    kept = select_wide_sample(items) if config.getoption("wide") else select_short_sample(items)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture(scope="session")
def _shared_servers():
    with ServerPool() as pool:
        yield pool


@pytest.fixture
def servers(_shared_servers):
    """Provides additional databases and drops them after the test."""
    yield _shared_servers
    _shared_servers.reset()


@pytest.fixture
def source(servers, installation):
    return servers.source(installation)


@pytest.fixture(params=["postgres", "duckdb"])
def target(request, servers, installation, tmp_path):
    """Runs the test once with a PostgreSQL target and once with a DuckDB target."""
    return servers.target(request.param, installation, tmp_path)


@pytest.fixture
def postgres_target(servers, installation, tmp_path):
    return servers.target("postgres", installation, tmp_path)


# The single parameter adds the engine to the test ID.
@pytest.fixture(params=["duckdb"])
def duckdb_target(request, servers, installation, tmp_path):
    return servers.target(request.param, installation, tmp_path)


@pytest.fixture
def start_server(installation):
    """Returns a function that starts a dedicated PostgreSQL server with the given settings."""
    with ExitStack() as stack:
        yield lambda *settings, **options: stack.enter_context(
            PostgresServer(
                "fsync=off", *settings, installation=installation, in_memory=True, **options
            )
        )


@pytest.fixture(params=FLAVOURS)
def mysql(request, servers):
    """Runs the test once for each MySQL and MariaDB server."""
    return servers.mysql(request.param)


@pytest.fixture
def start_mysql():
    """Returns a function that starts a dedicated MySQL server from a flavour and options."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(MysqlServer(*arguments, in_memory=True))


@pytest.fixture(scope="session")
def _shared_stores():
    with StorePool() as pool:
        yield pool


@pytest.fixture
def stores(_shared_stores):
    """Provides additional object stores and resets them after the test."""
    yield _shared_stores
    _shared_stores.reset()


@pytest.fixture(params=STORES)
def store(request, stores, tmp_path):
    """Runs the test once for a local directory and once for each cloud emulator."""
    return stores.store(request.param, tmp_path)


@pytest.fixture(params=CLOUDS)
def create_cloud_store(request, stores, tmp_path):
    return stores.create_cloud_store(request.param, tmp_path)


@pytest.fixture
def kafka():
    """Yields a client of the shared broker, with a name prefix unique to the test."""
    with Kafka(SharedBroker.get_broker()) as client:
        yield client


# Depending on `servers` stops the processes before their databases are dropped.
@pytest.fixture
def tailrace(servers, tmp_path):
    """Yields the CLI runner, with `tmp_path` as its working directory."""
    with Tailrace(tmp_path) as program:
        yield program


@pytest.fixture(params=WAREHOUSES)
def warehouse(request, servers, tailrace):
    """Runs the test once for each warehouse emulator, and sets the credentials of `tailrace`."""
    warehouse = servers.warehouses.warehouse(request.param)
    tailrace.environment = warehouse.environment
    return warehouse


@pytest.fixture
def recording_proxy(warehouse, tailrace):
    with RecordingProxy(warehouse) as recording_proxy:
        tailrace.environment = warehouse.environment
        yield recording_proxy
