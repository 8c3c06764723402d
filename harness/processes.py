"""Starts child processes, and cleans them up when this process receives a signal."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from harness.assertions import CheckFailedError

Argument = str | Path


def make_child_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Returns the environment without libpq's variables, which could point to a real server."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return {**inherited, "AWS_EC2_METADATA_DISABLED": "true", **(extra or {})}


def run_command(
    command: Sequence[Argument],
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    **popen_options: Any,
) -> str:
    """Runs `command`, which must succeed, and returns its standard output."""
    # Bytes, because text mode would turn carriage returns into newlines.
    done = subprocess.run(
        command,
        input=stdin.encode(),
        capture_output=True,
        cwd="/",
        env=make_child_environment(env),
        **popen_options,
    )
    if done.returncode:
        # spark-submit sends a script's standard error to its own standard output.
        output = truncate_output(decode(done.stderr)) + "\n" + truncate_output(decode(done.stdout))
        raise CheckFailedError(f"{Path(command[0]).name}: {output}")
    return decode(done.stdout)


def start_logged(
    command: Sequence[Argument],
    log: Path,
    cwd: Argument = "/",
    env: Mapping[str, str] | None = None,
    **popen_options: Any,
) -> subprocess.Popen[bytes]:
    """Starts `command` in a new session, so that on Ctrl-C it outlives its clients."""
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=cwd,
            env=make_child_environment(env),
            start_new_session=True,
            **popen_options,
        )


def decode(output: bytes) -> str:
    return output.decode(errors="backslashreplace")


def truncate_output(output: str) -> str:
    """Returns the end of `output`, short enough for a failure message."""
    return output.strip()[-2000:]


def unwind_on_signals() -> None:
    """Raises KeyboardInterrupt on the first stop signal, and ignores later ones during cleanup."""
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        for stop_signal in stop_signals:
            # Not SIG_IGN, which children would inherit.
            signal.signal(stop_signal, lambda _number, _frame: None)
        raise KeyboardInterrupt

    for stop_signal in stop_signals:
        signal.signal(stop_signal, interrupt)


def run_main(main: Callable[[], int]) -> NoReturn:
    """Exits with the status of `main`, after running its cleanup on any outcome."""
    unwind_on_signals()
    try:
        sys.exit(main())
    except CheckFailedError as failure:
        sys.exit(f"FAIL: {failure}")
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
