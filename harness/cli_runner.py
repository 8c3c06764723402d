"""Runs the tailrace executable, to completion or in the background."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from harness import REPOSITORY_ROOT
from harness.assertions import TIMEOUT_MULTIPLIER, CheckFailedError, assert_rows_equal, wait_until
from harness.clients.database import Database
from harness.processes import Argument, decode, make_child_environment, truncate_output

# Seconds. It only detects a hang: in a parallel run, a command takes up to six times as long.
_EXIT_TIMEOUT = 180
STRATEGIES = ("staged", "merge", "insert-delete", "insert-merge", "grouped", "ordered")
SEND_MODES = ("bulk", "multi-row", "batch", "single")
BLOCKED_SESSIONS = """
    select count(*) from pg_stat_activity
    where datname = current_database() and wait_event_type = 'Lock'"""


def find_binary() -> Path:
    """Returns $TAILRACE_BINARY, or else the executable that `./dev build` produces."""
    built = REPOSITORY_ROOT / "build/bin/tailrace"
    binary = Path(os.environ.get("TAILRACE_BINARY", built)).resolve()
    if not binary.exists():
        raise CheckFailedError(f"{binary} is not built: run ./dev build")
    return binary


class TailraceProcess:
    """A running or exited tailrace process, whose output can be read at any time."""

    def __init__(
        self,
        command: Sequence[Argument],
        directory: Path,
        env: Mapping[str, str] | None,
        capture: bool,
        terminal: int | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        self._stdout, self._stderr = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            cwd=directory,
            env=make_child_environment(env),
            stdin=stdin,
            stdout=self._stdout if capture else None,
            stderr=terminal or (self._stderr if capture else None),
        )
        self.pid = self._process.pid

    @property
    def status(self) -> int | None:
        """The exit status: None while running, or minus the number of a fatal signal."""
        return self._process.poll()

    @property
    def stdout(self) -> str:
        return _read_output(self._stdout)

    @property
    def stderr(self) -> str:
        return _read_output(self._stderr)

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def json(self) -> Any:
        return json.loads(self.stdout)

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def stop(self, number: signal.Signals = signal.SIGINT, timeout: float = 30) -> None:
        """Sends the signal `number`, and expects exit status 0."""
        self.assert_running()
        self.send(number)
        self.wait(timeout=timeout)

    def wait(self, status: int | None = 0, timeout: float = _EXIT_TIMEOUT) -> None:
        """Waits for the process to exit with `status`. None accepts any status."""
        timeout *= TIMEOUT_MULTIPLIER
        try:
            exit_status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise self._make_error(f"tailrace did not finish in {timeout:g} s") from None
        if status is not None and exit_status != status:
            raise self._make_error(f"tailrace exited with {exit_status}, not {status}")

    def assert_running(self) -> None:
        if self.status is not None:
            raise self._make_error(f"tailrace has exited with {self.status}")

    def assert_output_contains(self, *substrings: str) -> None:
        """Raises CheckFailedError unless the output contains each substring, ignoring case."""
        for substring in substrings:
            if substring.lower() not in self.output.lower():
                raise self._make_error(f"the output does not contain {substring!r}")

    def assert_output_excludes(self, *substrings: str) -> None:
        for substring in substrings:
            if substring.lower() in self.output.lower():
                raise self._make_error(f"the output unexpectedly contains {substring!r}")

    def wait_until(self, label: str, condition: Callable[[], object], timeout: float = 30) -> None:
        """Waits for `condition`. Raises CheckFailedError if the process exits first."""

        def is_satisfied() -> bool:
            # Reads the status first: the condition may become true just before the process exits.
            ended = self.status is not None
            if condition():
                return True
            if ended:
                raise CheckFailedError(
                    f"tailrace exited with {self.status} while waiting for {label}"
                )
            return False

        try:
            wait_until(label, is_satisfied, timeout)
        except CheckFailedError as failure:
            raise self._make_error(str(failure)) from None

    def wait_for_output(self, phrase: str, timeout: float = 30) -> None:
        self.wait_until(f"the output to contain {phrase!r}", lambda: phrase in self.output, timeout)

    def wait_until_blocked(self, postgres: Database, sessions: int = 1) -> None:
        self.wait_for_rows(postgres, BLOCKED_SESSIONS, [str(sessions)])

    def wait_for_rows(
        self, database: Database, query: str, rows: Iterable[str], timeout: float = 30
    ) -> None:
        """Waits until `query` returns `rows`. The queried tables need not exist yet."""
        expected = list(rows)
        error_detail: CheckFailedError | None = None

        def has_expected_rows() -> bool:
            nonlocal error_detail
            try:
                assert_rows_equal(query, database.sql(query), expected)
            except CheckFailedError as failure:
                error_detail = failure
                return False
            return True

        try:
            self.wait_until("rows", has_expected_rows, timeout)
        except CheckFailedError as failure:
            raise CheckFailedError(f"{error_detail}\n{failure}") from None

    def wait_for_same(self, source: Database, target: Database, query: str) -> None:
        """Waits until `query` returns on `target` the rows that it now returns on `source`."""
        self.wait_for_rows(target, query, source.sql(query))

    def close(self) -> None:
        # Sends SIGTERM first, so that the process can restore the terminal.
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=3)
        self.kill()
        self._stdout.close()
        self._stderr.close()

    def _make_error(self, error_detail: str) -> CheckFailedError:
        return CheckFailedError(f"{error_detail}\n{truncate_output(self.output)}".strip())


def _read_output(file: IO[bytes]) -> str:
    # The writer shares the file's offset, so reading must not move it.
    return decode(os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0))


class Tailrace(ExitStack):
    """Starts tailrace in a working directory. Closing kills any process that is still running."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.binary = find_binary()
        self.directory = directory
        self.environment: Mapping[str, str] = {}  # Applies to every run.

    def start(
        self,
        *arguments: Argument,
        env: Mapping[str, str] | None = None,
        capture: bool = True,
        terminal: int | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> TailraceProcess:
        """Starts tailrace in the background.

        Without `capture`, the process inherits stdout and stderr. `terminal` is a file descriptor
        for its standard error, and `stdin` one for its standard input.
        """
        env = {**self.environment, **(env or {})}
        # Only tailrace_with_test_vendors supports the odbc-* schemes.
        needs_drivers = any(str(argument).startswith("odbc-") for argument in arguments)
        binary = (
            self.binary.with_name("tailrace_with_test_vendors") if needs_drivers else self.binary
        )
        run = TailraceProcess([binary, *arguments], self.directory, env, capture, terminal, stdin)
        self.callback(run.close)
        return run

    def run(
        self,
        *arguments: Argument,
        status: int | None = 0,
        env: Mapping[str, str] | None = None,
        timeout: float = _EXIT_TIMEOUT,
    ) -> TailraceProcess:
        run = self.start(*arguments, env=env)
        run.wait(status, timeout)
        return run

    def start_sync(
        self,
        source: Database,
        target: Database,
        *options: str,
        env: Mapping[str, str] | None = None,
    ) -> TailraceProcess:
        return self.start("sync", source.url, target.url, *options, env=env)

    def sync_once(
        self,
        source: Database,
        target: Database,
        *options: str,
        status: int | None = 0,
        env: Mapping[str, str] | None = None,
        timeout: float = _EXIT_TIMEOUT,
    ) -> TailraceProcess:
        run = self.start_sync(source, target, "--once", *options, env=env)
        run.wait(status, timeout)
        return run
