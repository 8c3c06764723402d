"""Row comparison and polling, with descriptive failure messages."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable

# Multiplies the timeouts of condition waits and process runs, for slow builds.
TIMEOUT_MULTIPLIER = float(os.environ.get("TAILRACE_TEST_TIMEOUT_MULTIPLIER", "1"))


class CheckFailedError(Exception):
    """A check or a command produced an unexpected result."""


def assert_rows_equal(label: str, actual: Iterable[str], expected: Iterable[str]) -> None:
    """Raises CheckFailedError unless `actual` and `expected` are equal as multisets."""
    actual_counts, expected_counts = Counter(actual), Counter(expected)
    missing, extra = expected_counts - actual_counts, actual_counts - expected_counts
    if missing or extra:
        raise CheckFailedError(
            f"{label}: {missing.total()} rows missing {_sample_rows(missing)}, "
            f"{extra.total()} extra {_sample_rows(extra)}"
        )


def _sample_rows(rows: Counter[str]) -> list[str]:
    return [row[:200] for row in list(rows)[:3]]


def wait_until(label: str, condition: Callable[[], object], timeout: float = 30) -> None:
    start = time.monotonic()
    timeout *= TIMEOUT_MULTIPLIER
    while not condition():
        if (waited := time.monotonic() - start) > timeout:
            raise CheckFailedError(f"timed out after {timeout:g} s waiting for {label}")
        # Backs off, because polling takes CPU time from the process under test.
        time.sleep(min(0.05 + waited / 8, 0.5))
