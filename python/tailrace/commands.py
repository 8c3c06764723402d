"""The commands as functions. Each raises `Error` if the program fails.

A run that rejects rows, skips tables or finds differences raises `IncompleteError`, which carries
the result. With `check=False` the function returns that result instead.
"""

from collections.abc import Mapping
from typing import Unpack, cast

from tailrace.options import CopyOptions, StatusOptions, SyncOptions, VerifyOptions
from tailrace.program import Endpoint, run
from tailrace.results import CopyResult, Pipeline, SyncResult, VerifyResult


def sync(
    source: Endpoint,
    target: Endpoint,
    *,
    once: bool = True,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    **options: Unpack[SyncOptions],
) -> SyncResult:
    """Runs the initial load of new tables, and applies all changes since the last call."""
    endpoints = {"source": source, "target": target}
    return cast(SyncResult, run("sync", endpoints, {**options, "once": once}, env, check=check))


def copy(
    source: Endpoint,
    target: Endpoint,
    *,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    **options: Unpack[CopyOptions],
) -> CopyResult:
    """Copies tables once."""
    endpoints = {"source": source, "target": target}
    return cast(CopyResult, run("copy", endpoints, options, env, check=check))


def verify(
    source: Endpoint,
    target: Endpoint,
    *,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    **options: Unpack[VerifyOptions],
) -> VerifyResult:
    """Compares `source` and `target` row by row."""
    endpoints = {"source": source, "target": target}
    return cast(VerifyResult, run("verify", endpoints, options, env, check=check))


def status(
    target: Endpoint, *, env: Mapping[str, str] | None = None, **options: Unpack[StatusOptions]
) -> list[Pipeline]:
    """Returns the status of the pipelines that write to `target`."""
    result = run("status", {"target": target}, options, env, check=False)
    return cast(list[Pipeline], result["pipelines"])
