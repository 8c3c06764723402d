"""The command-line options, with _ in place of -. An option whose value is None is omitted."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypedDict

Names = str | Iterable[str]
# One value for all tables, or a mapping by table, where "*" matches all other tables.
type PerTable[T] = Mapping[str, T] | T | None


class StatusOptions(TypedDict, total=False):
    name: str | None
    staging_schema: str | None
    allow: Names | None


class _ReadOptions(StatusOptions, total=False):
    table: Names | Mapping[str, str] | None
    exclude: Names | None
    schema: str | Mapping[str, str] | None
    columns: PerTable[Names]
    exclude_columns: PerTable[Names]
    key: PerTable[Names]
    raw_text: PerTable[bool]
    jobs: int | None
    memory: str | int | None


class _WriteOptions(_ReadOptions, total=False):
    mode: PerTable[str]
    send: PerTable[str]
    loaded_at: PerTable[bool]
    format: PerTable[str]
    file_size: str | int | None
    compression: str | None
    batch_size: int | None
    on_error: str | None


class SyncOptions(_WriteOptions, total=False):
    deletes: PerTable[str]
    strategy: PerTable[str]
    feed: str | None
    recopy: Names | None
    on_schema_change: str | None
    interval: str | None
    publication: str | None
    fix_source: bool | None
    listen: str | int | None
    token_file: str | None


class CopyOptions(_WriteOptions, total=False):
    where: Mapping[str, str] | None
    commit: str | int | None
    isolation: str | None
    lock: str | None
    order: str | None
    unlogged: bool | None


class VerifyOptions(_ReadOptions, total=False):
    where: Mapping[str, str] | None
    repair: bool | None
    show: int | None


def format_arguments(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        # An empty mapping must not omit --table, which would select all tables.
        for text in _format_values([] if name == "table" and value == {} else value):
            # With --flag=value, a value that starts with a dash is not parsed as a flag.
            yield from [f"{flag}={text}"] if text else [flag, ""]


def _format_values(value: object) -> list[str]:
    if value is None:
        return []
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, Mapping):
        return [f"{table}={text}" for table, each in value.items() for text in _format_values(each)]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [text for each in value for text in _format_values(each)] or [""]
    return [str(value)]
