"""Parses the files in workloads/.

A file contains `-- goal: RATIO`, the SQL that sets up the source, then `-- changes` and the SQL
that creates a backlog. Without changes, the initial load is timed. A number in braces is a size,
which `--scale` multiplies. `-- like: NAME` includes that workload's setup, and its changes unless
the file has its own. `-- far: source` or `target` adds network latency to that endpoint.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.clients.database import Database

_DIRECTORY = Path(__file__).parent / "workloads"


def list_workload_names() -> list[str]:
    return sorted(path.stem for path in _DIRECTORY.glob("*.sql"))


def scale_sizes(sql: str, scale: float) -> str:
    return re.sub(r"\{(\d+)\}", lambda size: str(max(1, round(int(size[1]) * scale))), sql)


def make_backlog(source: Database, changes: str) -> None:
    """Runs `changes`. The checkpoint flushes the commits, and keeps that I/O out of timed runs."""
    source.sql(f"set synchronous_commit = off; {changes} checkpoint")


@dataclass(frozen=True)
class Workload:
    name: str
    goal: float
    setup: str
    changes: str
    remote_endpoint: str | None

    @classmethod
    def load(cls, name: str, scale: float = 1) -> Self:
        text = scale_sizes((_DIRECTORY / f"{name}.sql").read_text(), scale)
        goal = re.findall(r"^-- goal: ([\d.]+)", text, re.MULTILINE)[0]
        setup, _, changes = text.partition("\n-- changes\n")
        if like := re.search(r"^-- like: (\S+)", setup, re.MULTILINE):
            other = cls.load(like[1], scale)
            setup, changes = other.setup + "\n" + setup, changes or other.changes
        far = re.search(r"^-- far: (\w+)", text, re.MULTILINE)
        return cls(name, float(goal), setup, changes, far[1] if far else None)
