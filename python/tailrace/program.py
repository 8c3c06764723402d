"""Finds and runs the tailrace executable."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tailrace.options import format_arguments
from tailrace.results import Problem

Endpoint = str | os.PathLike[str]

_BUNDLED = Path(__file__).parent / "_bundle/bin/tailrace"
_STOP_TIMEOUT_SECONDS = 30
_log = logging.getLogger("tailrace")


class Error(Exception):
    """The command failed. `result` is its JSON output, such as the tables that `copy` committed."""

    def __init__(
        self,
        message: str,
        problems: Sequence[Problem] = (),
        result: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.problems = list(problems)
        self.result = result

    @property
    def code(self) -> str | None:
        """The error code of the first problem, or None if the program reported no problem."""
        return self.problems[0].get("code") if self.problems else None


class UsageError(Error):
    """An option or an endpoint is invalid, so retrying will not help."""


class IncompleteError(Error):
    """Exit status 3: rows were rejected, tables were skipped, or `verify` found differences."""


class ProgramNotFound(Error):
    pass


def find_program() -> str:
    """Returns $TAILRACE_PROGRAM, or else the wheel's executable, or else the one on the PATH."""
    named = os.environ.get("TAILRACE_PROGRAM")
    found = shutil.which(named or (str(_BUNDLED) if _BUNDLED.exists() else "tailrace"))
    if found:
        return found
    if named:
        raise ProgramNotFound(f"TAILRACE_PROGRAM is {named}, which is not an executable")
    raise ProgramNotFound(
        "the tailrace program is not installed\n"
        "  fix: install the wheel, the conda package or the archive that `./dev package` builds; "
        "or set TAILRACE_PROGRAM to its path"
    )


def run(
    command: str,
    endpoints: Mapping[str, Endpoint],
    options: Mapping[str, object],
    env: Mapping[str, str] | None,
    *,
    check: bool,
) -> dict[str, Any]:
    """Runs `command`, and returns its JSON output.

    The endpoints are passed in environment variables, which other users cannot read.
    """
    variables = {
        f"TAILRACE_{side.upper()}": os.fspath(endpoint) for side, endpoint in endpoints.items()
    }
    arguments = [*(f"env:{name}" for name in variables), "--json", *format_arguments(options)]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [find_program(), command, *arguments],
            env={**os.environ, **(env or {}), **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            stderr_tail = _forward_log(process.stderr or [])
            process.wait()
        finally:
            _stop(process)
        output.seek(0)
        return _parse_result(process.returncode, output.read(), stderr_tail, check)


def _forward_log(lines: Iterable[str]) -> str:
    """Logs `lines`, and returns the last five."""
    last: deque[str] = deque(maxlen=5)
    for line in lines:
        text = re.sub(r"^\d{4}-\S+Z ", "", line.rstrip("\n"))
        last.append(text)
        warning = text.removeprefix("warning: ")
        _log.log(logging.INFO if warning == text else logging.WARNING, "%s", warning)
    return "\n".join(last)


def _stop(process: subprocess.Popen[str]) -> None:
    """Terminates `process` if it is still running, as after a timeout or an interrupt."""
    if process.poll() is not None:
        return
    process.terminate()
    try:
        process.communicate(timeout=_STOP_TIMEOUT_SECONDS)
    finally:
        process.kill()


def _parse_result(status: int, output: bytes, stderr_tail: str, check: bool) -> dict[str, Any]:
    try:
        result: dict[str, Any] | None = json.loads(output)
    except ValueError:
        result = None
    if status == 3 and check and result is not None:
        raise IncompleteError(
            "the target is incomplete or differs from the source (exit status 3); see the "
            f"exception's `result`, or pass check=False to have it returned\n{stderr_tail}".strip(),
            result=result,
        )
    if status in (0, 3) and result is not None:
        return result
    problems = (result or {}).get("errors", [])
    message = "\n".join(map(_format_problem, problems))
    raise (UsageError if status == 2 else Error)(
        message or f"tailrace ended with status {status}\n{stderr_tail}".strip(), problems, result
    )


def _format_problem(problem: Problem) -> str:
    parts = (("", problem["table"]), ("row ", problem["key"]), ("column ", problem["column"]))
    location = ", ".join(label + name for label, name in parts if name)
    text = f"{location}: {problem['message']}" if location else problem["message"]
    return f"{text}\n  fix: {problem['fix']}" if problem["fix"] else text


def main() -> None:
    """The wheel's `tailrace` command."""
    os.execv(_BUNDLED, ["tailrace", *sys.argv[1:]])
