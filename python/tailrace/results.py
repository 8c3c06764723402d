"""The commands' --json output, as plain dictionaries that an orchestrator's task can return."""

from typing import TypedDict


class Problem(TypedDict):
    message: str
    table: str | None
    key: str | None
    column: str | None
    fix: str | None
    code: str


class Table(TypedDict):
    source: str
    target: str
    state: str
    rows_copied: int
    reason: str | None


class Pipeline(TypedDict):
    name: str
    source: str
    running: bool
    last_error: str | None
    position: str | None
    lag_seconds: float | None
    checkpoint_at: str
    changes: int
    rejects: int
    tables: list[Table]


class SyncedTable(TypedDict):
    source: str
    changes_read: int
    rows_written: int
    rows_discarded: int
    rows_rejected: int
    mode_planned: str | None
    modes_used: list[str]
    seconds: dict[str, float]


class SyncRun(TypedDict):
    rows_copied: int
    changes: int
    seconds: float
    interrupted: bool
    set_aside: list[str]
    retains_excluded_columns: list[str]
    rejected: int
    tables: list[SyncedTable]


class SyncResult(Pipeline):
    run: SyncRun


class CopiedTable(TypedDict):
    source: str
    target: str
    mode: str | None
    outcome: str
    read: int
    inserted: int
    updated: int
    deleted: int
    discarded: int
    rejected: int
    seconds: float
    set_aside: str | None


class CopyResult(TypedDict):
    tables: list[CopiedTable]
    seconds: float


class Difference(TypedDict):
    kind: str
    key: str
    columns: list[str]


class VerifiedTable(TypedDict):
    source: str
    target: str
    result: str
    source_rows: int
    target_rows: int
    missing: int
    extra: int
    changed: int
    columns: dict[str, int]
    differences: list[Difference]
    lacks: list[str]
    notes: list[str]
    seconds: float


class VerifyResult(TypedDict):
    equal: bool
    tables: list[VerifiedTable]
    seconds: float
