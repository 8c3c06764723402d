"""The servers that the benchmarks run on: durable, and with no background work to add noise."""

from harness.servers.postgres_installation import Installation
from harness.servers.postgres_server import PostgresServer


def start_server(installation: Installation) -> PostgresServer:
    return PostgresServer(
        "shared_buffers=512MB",
        "max_wal_size=8GB",
        "autovacuum=off",
        "wal_retrieve_retry_interval=10ms",
        "max_logical_replication_workers=8",
        installation=installation,
    )
