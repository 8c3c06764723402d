"""The PostgreSQL installations that temporary servers are started from."""

import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.processes import run_command
from harness.servers.host_resources import get_environment_prefix


@dataclass(frozen=True)
class Installation:
    prefix: Path
    major: int

    @property
    def programs(self) -> Path:
        return self.prefix / "bin"

    @property
    def label(self) -> str:
        return f"postgres{self.major}"


@cache
def load_installation(prefix: Path) -> Installation:
    server = prefix / "bin/postgres"
    if not server.exists():
        raise CheckFailedError(f"{server} does not exist: run this through ./dev")
    major = re.findall(r"\d+", run_command([server, "--version"]))[0]
    return Installation(prefix.absolute(), int(major))


def get_newest_installation() -> Installation:
    return load_installation(Path(sys.prefix))


def get_oldest_installation() -> Installation:
    return load_installation(get_environment_prefix("OLDEST_POSTGRES"))
