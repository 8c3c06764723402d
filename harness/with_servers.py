"""Runs a command, such as the C++ tests, with variables that point to temporary databases.

A warehouse or ODBC variable that is already set is kept, and points to a real service.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.clients.odbc import ODBC_ENGINES
from harness.clients.warehouses import WAREHOUSES
from harness.processes import make_child_environment, run_main
from harness.servers.mysql_server import FLAVOURS
from harness.servers.postgres_installation import get_newest_installation, get_oldest_installation
from harness.servers.server_pool import ServerPool


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit("usage: python -m harness.with_servers COMMAND...")
    with ServerPool() as servers, tempfile.TemporaryDirectory() as temporary_directory:
        urls = {
            "TAILRACE_TEST_POSTGRES": servers.source(get_newest_installation()).url,
            "TAILRACE_TEST_POSTGRES_OLDEST": servers.source(get_oldest_installation()).url,
        }
        for flavour in FLAVOURS:
            urls[f"TAILRACE_TEST_{flavour.upper()}"] = servers.mysql(flavour).database().url
        for engine in ODBC_ENGINES:
            if (variable := f"TAILRACE_TEST_{engine.upper()}") not in os.environ:
                urls[variable] = servers.target(engine, get_newest_installation(), Path()).url
        credentials: dict[str, str] = {}
        for kind in WAREHOUSES:
            if (variable := f"TAILRACE_TEST_{kind.upper()}") not in os.environ:
                warehouse = servers.warehouses.warehouse(kind)
                urls[variable] = warehouse.url
                credentials |= warehouse.credentials
        # Emulators of one vendor report the same database id, so concurrent runs would otherwise
        # contend for one local lock file.
        variables = urls | credentials | {"TMPDIR": temporary_directory}
        status = subprocess.call(sys.argv[1:], env=make_child_environment(variables))
    if status < 0:
        sys.exit(f"error: {sys.argv[1]} was ended by signal {-status}")
    return status


if __name__ == "__main__":
    run_main(main)
