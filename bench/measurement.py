"""The time and peak memory of one whole command, such as `tailrace sync --once`."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.assertions import CheckFailedError
from harness.clients.database import Database
from harness.processes import Argument, decode, make_child_environment, truncate_output

_RESOURCE_USAGE_SCRIPT = Path(__file__).with_name("resource_usage.py")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mib: int


def rotate_order[Runner](runners: Iterable[Runner], iteration: int) -> list[Runner]:
    """Rotates `runners` by `iteration`, so that a different one runs first each time."""
    order = list(runners)
    first = iteration % len(order)
    return order[first:] + order[:first]


def measure_sync(
    binary: Path, source: Database, target: Database, *options: str, status: int = 0
) -> Measurement:
    sync = [str(binary), "sync", source.url, target.url, "--once", *options]
    return measure(" ".join(["tailrace sync", *options]), sync, status)


def measure(
    name: str, command: Sequence[Argument], status: int = 0, env: Mapping[str, str] | None = None
) -> Measurement:
    """Measures `command`. Raises CheckFailedError unless it exits with `status`."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", _RESOURCE_USAGE_SCRIPT, *command],
        env=make_child_environment(env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode != status:
        raise CheckFailedError(
            f"{name} exited with {process.returncode}, "
            f"not {status}: {truncate_output(decode(stderr))}"
        )
    seconds, peak_kib = stdout.split()
    return Measurement(float(seconds), int(peak_kib) // 1024)
