"""Runs the Java programs of environments/kafka.yml."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from harness.assertions import CheckFailedError, wait_until
from harness.processes import Argument, start_logged, truncate_output
from harness.servers.host_resources import get_environment_prefix

# For a process that exits before the optimizing JIT compiler would pay off.
FAST_STARTUP_OPTIONS = (
    "-Xms128m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)
HIGH_THROUGHPUT_OPTIONS = ("-Xms2g", "-Xmx2g", "-XX:+UseParallelGC")


class JavaProcess:
    """A JVM process, with its files and its log in the directory `home`."""

    def __init__(self, home: Path, options: Sequence[str], main: str, *arguments: Argument) -> None:
        prefix = get_environment_prefix("KAFKA")
        self._main = main
        self._log = home / f"{main}.log"
        command: list[Argument] = [
            prefix / "lib/jvm/bin/java",
            "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={home}",
            "-Djava.net.preferIPv4Stack=true",
            "-Duser.timezone=UTC",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *options,
            f"--class-path={prefix}/jars/*",
        ]
        self._process = start_logged([*command, main, *arguments], self._log, home)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait(self) -> None:
        """Waits for the process to exit, and raises CheckFailedError unless its status is 0."""
        if self._process.wait(timeout=120):
            raise CheckFailedError(f"{self._main} failed: {truncate_output(self.log())}")

    def wait_until(self, label: str, condition: Callable[[], object], timeout: float = 120) -> None:
        """Waits for `condition`. Raises CheckFailedError if the process exits first."""

        def is_satisfied() -> object:
            if self._process.poll() is not None:
                raise CheckFailedError(f"{self._main} ended while waiting for {label}")
            return condition()

        try:
            wait_until(label, is_satisfied, timeout)
        except CheckFailedError as failure:
            raise CheckFailedError(f"{failure}\n{truncate_output(self.log())}") from None


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path
