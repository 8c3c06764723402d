"""Merges the snapshots and changes of a tailrace lake into current tables, with Spark.

docs/connectors/lake.md specifies the files. This module imports nothing else from the package and
runs no Python on the executors, so it is the only file that spark-submit has to ship.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce
from operator import or_
from typing import Any

from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession, Window, functions, types
from pyspark.sql.functions import col, lit, when

__all__ = ["LakeError", "current_table", "main"]

_FORMAT_VERSION = 1
_METADATA_FILE = "_tailrace/state.json"
_LOADED_AT = "_tailrace_loaded_at"

# Spark's defaults would confuse `a` with `A`, and write timestamps in a form without infinity.
_JOB_SETTINGS = {
    "spark.sql.caseSensitive": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}
_READ_OPTIONS = {
    "recursiveFileLookup": "true",  # Disables partition discovery for year= and month=.
    "ignoreMissingFiles": "false",
    "ignoreCorruptFiles": "false",
    "datetimeRebaseMode": "CORRECTED",
    # For JSON Lines.
    "mode": "FAILFAST",
    "maxStringLen": str(2**31 - 1),
    "columnNameOfCorruptRecord": "\0",  # No table has this column.
}
_TYPES: dict[str, types.DataType] = {
    "boolean": types.BooleanType(),
    "int32": types.IntegerType(),
    "int64": types.LongType(),
    "float": types.FloatType(),
    "double": types.DoubleType(),
    "date": types.DateType(),
    "timestamp": types.TimestampNTZType(),
    "timestamptz": types.TimestampType(),
    "string": types.StringType(),
    "json": types.StringType(),
    "binary": types.BinaryType(),
}
# These types stay text, since JSON Lines holds values that Spark's types cannot, such as a NaN
# decimal.
_TEXT_IN_JSON = {"decimal", "date", "timestamp", "timestamptz"}


class LakeError(Exception):
    """The lake cannot be merged as requested. The message names the location, cause and fix."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(f"{message}\n  fix: {fix}")


def current_table(spark: SparkSession, lake: str, table: str) -> DataFrame:
    """Returns the rows of `table` as of the last commit of the lake at the path or URL `lake`.

    `table` is TABLE, SCHEMA.TABLE or the name of its directory. The call checks the table's files,
    which runs Spark jobs, and changes none of the session's settings. Raises LakeError.
    """
    opened = _Lake(spark, lake)
    found = opened.find_table(table)
    if found is None:
        raise opened.make_missing_table_error(table)
    with _translate_spark_errors(f"{found.entity} cannot be merged"):
        return _merge_table(spark, found, opened.list_files(found))


def _make_corruption_error(location: str, message: str) -> LakeError:
    return LakeError(
        f"{location} {message}",
        "restore the file from a backup, or reload the table into a new lake",
    )


@contextmanager
def _translate_parse_errors(location: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise _make_corruption_error(
            location, f"cannot be read: {error} is missing or unknown"
        ) from None
    except (ValueError, TypeError, AttributeError) as error:
        raise _make_corruption_error(location, f"cannot be read: {error}") from None


@contextmanager
def _translate_spark_errors(message: str) -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        raise LakeError(
            f"{message}: {_format_cause(error)}",
            "if that names a file of the lake, restore it from a backup; otherwise see Spark's log",
        ) from error


def _validate_path(directory: str, name: str) -> str:
    if not name.startswith(directory) or {"", ".", ".."} & set(name.split("/")):
        raise ValueError(f"it names the file {name}, which is not in {directory}")
    return name


class _Directory:
    """A directory in any of Hadoop's file systems."""

    def __init__(self, spark: SparkSession, url: str) -> None:
        java: Any = spark._jvm
        self._path = java.org.apache.hadoop.fs.Path
        # A URL may hold a password.
        self.url = re.sub(r"(?<=://)[^/@]*:[^@]*@", "", url)
        with self._translate_io_errors():
            path = self._path(url)
            self._files = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
            self.url = self._files.makeQualified(path).toString().removesuffix("/")

    def get_url(self, name: str) -> str:
        return f"{self.url}/{name}"

    def size(self, name: str) -> int | None:
        with self._translate_io_errors():
            return int(self._files.getFileStatus(self._path(self.get_url(name))).getLen())
        return None

    def read(self, name: str) -> bytes | None:
        with self._translate_io_errors():
            stream = self._files.open(self._path(self.get_url(name)))
            try:
                return bytes(stream.readAllBytes())
            finally:
                stream.close()
        return None

    def list_names(self, name: str) -> list[str]:
        with self._translate_io_errors():
            entries = self._files.listStatus(self._path(self.get_url(name)))
            return [entry.getPath().getName() for entry in entries]
        return []

    @contextmanager
    def _translate_io_errors(self) -> Iterator[None]:
        """Suppresses a missing-file error, and converts other Spark errors to LakeError."""
        try:
            yield
        except (Py4JJavaError, PySparkException) as error:
            cause = _format_cause(error)
            if not cause.startswith("java.io.FileNotFoundException"):
                raise LakeError(
                    f"Spark cannot reach {self.url}: {cause}",
                    "specify a path, or an s3a://, gs:// or abfss:// URL for which Spark has the "
                    "connector and the credentials",
                ) from error


def _format_cause(error: Exception) -> str:
    java = getattr(error, "java_exception", None)
    return str(error if java is None else java.toString()).partition("\n")[0]


@dataclass(frozen=True)
class _Table:
    entity: str
    schema: str
    name: str
    format: str
    columns: list[types.StructField]
    loaded_at: bool
    key: list[str]
    unenforced_key_from: int  # The first sequence number that may duplicate a key, or 0.
    dropped: list[str]
    snapshot: int
    file_count: int
    last_file: str


@dataclass(frozen=True)
class _File:
    location: str
    rows: int


def _parse_table(entity: str, stored: Any) -> _Table:
    definition = stored["shape"]
    if definition["format"] not in ("parquet", "json"):
        raise KeyError(definition["format"])
    if "/" in entity or not set(definition["key"]) <= {
        column["name"] for column in definition["columns"]
    }:
        raise ValueError(f"{entity} has an invalid name or key")

    def field(column: Any) -> types.StructField:
        kind: types.DataType
        if definition["format"] == "json" and column["stored"] in _TEXT_IN_JSON:
            kind = types.StringType()
        elif column["stored"] == "decimal":
            kind = types.DecimalType(column["type"]["size"], column["type"]["scale"])
        else:
            kind = _TYPES[column["stored"]]
        return types.StructField(column["name"], kind)

    own = [{"name": _LOADED_AT, "stored": "timestamptz"}] if definition["loaded_at"] else []
    return _Table(
        entity=entity,
        schema=stored["table"]["schema"],
        name=stored["table"]["table"],
        format=definition["format"],
        columns=[field(column) for column in definition["columns"] + own],
        loaded_at=definition["loaded_at"],
        key=definition["key"],
        unenforced_key_from=1
        if definition["key_on_trust"]
        else stored.get("unenforced_key_from", 0),
        dropped=stored["dropped"],
        snapshot=stored["snapshot"],
        file_count=int(stored["files"]),
        last_file=_validate_path("raw/", stored["last_file"]),
    )


class _Lake:
    """A lake as of its last commit at construction time."""

    def __init__(self, spark: SparkSession, url: str) -> None:
        self.directory = _Directory(spark, url)
        metadata = self._load(_METADATA_FILE)
        if metadata is None:
            raise LakeError(
                f"{self.directory.url} is not a lake: it has no {_METADATA_FILE}",
                "specify the directory that tailrace writes to, which has raw/ in it",
            )
        with _translate_parse_errors(self.directory.get_url(_METADATA_FILE)):
            self.tables = [_parse_table(*entry) for entry in sorted(metadata["entities"].items())]
            pending = {each["manifest"]["file"]: each for each in metadata["pending"]}
            self._manifests = {name: each["manifest"] for name, each in pending.items()}
            self._staged = {
                name: _validate_path("_tailrace/work/", each["staged"])
                for name, each in pending.items()
            }

    def find_table(self, name: str) -> _Table | None:
        names = {f"{table.schema}.{table.name}": table for table in self.tables}
        names |= {table.entity: table for table in self.tables}
        return names.get(name) or names.get(f"public.{name}")

    def match_tables(self, glob: str) -> list[_Table]:
        if table := self.find_table(glob):
            return [table]
        tables = [
            table
            for table in self.tables
            if fnmatchcase(f"{table.schema}.{table.name}" if "." in glob else table.name, glob)
        ]
        if not tables:
            raise self.make_missing_table_error(glob)
        return tables

    def make_missing_table_error(self, name: str) -> LakeError:
        return LakeError(
            f"{self.directory.url} has no table {name}",
            f"specify a table that has a directory in {self.directory.get_url('raw/snapshots/')}",
        )

    def list_files(self, table: _Table) -> list[_File]:
        """Returns the files of the latest snapshot of `table`, and of the changes since."""
        files = []
        name = table.last_file
        for index in reversed(range(table.file_count)):
            directory, _, base = name.rpartition("/")
            manifest_name = f"{directory}/_{base}.json"
            location = self.directory.get_url(manifest_name)
            manifest = self._manifests.get(name) or self._load(manifest_name)
            if manifest is None:
                raise _make_corruption_error(location, "is missing")
            with _translate_parse_errors(location):
                found = [manifest[key] for key in ("entity", "file", "snapshot", "index")]
                if found != [table.entity, name, table.snapshot, index]:
                    raise _make_corruption_error(
                        location, "or the manifest that leads to it has been altered"
                    )
                files.append(_File(self._find(name, manifest["size"]), int(manifest["row_count"])))
                if index > 0:
                    name = _validate_path("raw/", manifest["previous"])
        return files

    def _find(self, name: str, size: int) -> str:
        # A file of the last commit may be moved from its staged path between two checks.
        for candidate in (name, self._staged[name], name) if name in self._staged else (name,):
            found = self.directory.size(candidate)
            if found == size:
                return self.directory.get_url(candidate)
            if found is not None:
                raise _make_corruption_error(
                    self.directory.get_url(candidate),
                    f"has {found} bytes, but its manifest says {size}",
                )
        raise _make_corruption_error(self.directory.get_url(name), "is missing")

    def _load(self, name: str) -> Any:
        text = self.directory.read(name)
        if text is None:
            return None
        with _translate_parse_errors(self.directory.get_url(name)):
            stored = json.loads(text)
            if stored["format_version"] > _FORMAT_VERSION:
                raise LakeError(
                    f"{self.directory.get_url(name)} is in format version "
                    f"{stored['format_version']}, "
                    f"from a newer tailrace; this job reads up to version {_FORMAT_VERSION}",
                    "upgrade the Python package tailrace",
                )
        return stored


def _merge_table(spark: SparkSession, table: _Table, files: list[_File]) -> DataFrame:
    # Renames the columns to c0, c1, ... until the end, so that Spark never parses a user's name.
    alias = {field.name: f"c{index}" for index, field in enumerate(table.columns)}
    # Spark groups -0.0 with 0.0, but not their texts.
    exact = {
        field.name: col(alias[field.name]).cast("string")
        if field.dataType in (types.FloatType(), types.DoubleType())
        else col(alias[field.name])
        for field in table.columns
    }
    key = [exact[name] for name in table.key]
    full_row = [exact[name] for name in alias if not (table.loaded_at and name == _LOADED_AT)]
    keyless = reduce(or_, (part.isNull() for part in key), lit(not key))

    log = _read(spark, table, files).toDF(*alias.values(), "op", "seq", "missing")
    log = log.withColumn("keyless", keyless)
    stats = _collect_stats(log, table, files)
    log = log.fillna({"op": "I", "seq": 0}).where(col("seq") > stats.truncated_at)
    if not stats.changed:
        rows = log
    elif not key:
        rows = _merge_keyless_rows(log, full_row)
    else:
        gaps = {alias[name]: name for name in alias if name in stats.missing}
        if table.unenforced_key_from:
            _check_unique_keys(log.where(~col("keyless")), key, table)
        rows = _select_latest_versions(log.where(~col("keyless")), key, gaps)
        if stats.keyless:
            counted = _merge_keyless_rows(log.where("keyless"), full_row)
            rows = rows.unionByName(counted, allowMissingColumns=True)
    return rows.select(*alias.values()).toDF(*alias)


def _read(spark: SparkSession, table: _Table, files: list[_File]) -> DataFrame:
    """Reads the table's columns, then the operation, sequence number and missing columns."""
    names = [field.name.lower() for field in table.columns]
    names += [name.lower() for name in table.dropped]
    if len(set(names)) < len(names) and spark.conf.get("spark.sql.caseSensitive") != "true":
        raise LakeError(
            f"{table.entity} has, or has had, columns whose names differ only in case",
            "set spark.sql.caseSensitive to true",
        )
    has_operation = any(field.name.lower() == "operation" for field in table.columns)
    schema = (
        types.StructType(list(table.columns))
        .add("_tailrace_operation" if has_operation else "operation", types.StringType())
        .add("_tailrace_seq", types.LongType())
        .add("_tailrace_missing", types.ArrayType(types.StringType()))
    )
    # Escapes the paths, because Spark treats every path as a glob.
    paths = [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", file.location) for file in files]
    return spark.read.options(**_READ_OPTIONS).load(paths, table.format, schema)


@dataclass(frozen=True)
class _ChangeStats:
    truncated_at: int  # The sequence number of the last truncate, or -1.
    changed: bool  # Whether there are other changes than truncates.
    keyless: bool  # Whether some row has no key, or NULL in it.
    missing: set[str]  # The columns missing from some insert or update.


def _collect_stats(log: DataFrame, table: _Table, files: list[_File]) -> _ChangeStats:
    """Checks the row counts, and finds which steps the merge needs. Collects one row per file."""
    op, seq = col("op"), col("seq")
    names = functions.array(*(lit(field.name) for field in table.columns))
    unknowable = col("keyless") & (op != "T") & functions.arrays_overlap("missing", names)
    # The files' base names are unique.
    last_name = functions.substring_index(functions.input_file_name(), "/", -1)
    per_file = (
        log.withColumn("file", last_name)
        .groupBy("file")
        .agg(
            functions.count("*").alias("rows"),
            functions.max(when(op == "T", seq).otherwise(-1)).alias("truncated_at"),
            functions.max(when(unknowable, seq).otherwise(-1)).alias("unknowable_at"),
            functions.bool_or(op != "T").alias("changed"),
            functions.bool_or(col("keyless") & ~op.eqNullSafe("T")).alias("keyless"),
            functions.array_distinct(
                functions.flatten(functions.collect_set(when(op != "D", col("missing"))))
            ).alias("missing"),
        )
    )
    found = {row.file: row for row in per_file.collect()}
    for file in files:
        row = found.get(file.location.rpartition("/")[2])
        if (rows := row.rows if row else 0) != file.rows:
            raise _make_corruption_error(
                file.location, f"has {rows} rows, but its manifest says {file.rows}"
            )

    truncated_at = max((row.truncated_at for row in found.values()), default=-1)
    if any(row.unknowable_at > truncated_at for row in found.values()):
        raise LakeError(
            f"{table.entity} has a change to a row without a key that omits some of the row's "
            "values, so the row cannot be identified",
            "reload the table with tailrace sync --recopy",
        )
    return _ChangeStats(
        truncated_at=truncated_at,
        changed=any(row.changed for row in found.values()),
        keyless=any(row.keyless for row in found.values()),
        missing={name for row in found.values() for name in row.missing},
    )


def _check_unique_keys(log: DataFrame, key: list[Column], table: _Table) -> None:
    """Raises a LakeError if a change inserts a duplicate key, or may mean either of two rows."""
    op, seq = col("op"), col("seq")
    previous_op = functions.lag(op, 1, "D").over(Window.partitionBy(*key).orderBy("seq"))
    snapshot_row_count = functions.count_if(seq == 0).over(Window.partitionBy(*key))
    is_duplicate = ((op == "I") & (previous_op != "D")) | (snapshot_row_count > 1)
    changes = log.withColumn("duplicate", is_duplicate).where(seq >= table.unenforced_key_from)
    if not changes.where("duplicate").isEmpty():
        raise LakeError(
            f"two rows of {table.entity} had the same key at the same time, so a merge would "
            "lose one",
            "run the sync that writes the lake with --recopy, and with a unique --key, or a "
            "separate target for each table",
        )


def _merge_keyless_rows(log: DataFrame, full_row: list[Column]) -> DataFrame:
    """Returns the inserts that no delete cancels.

    A delete cancels one earlier equal row, if any.
    """
    newest_first = Window.partitionBy(*full_row).orderBy(col("seq").desc())
    since = newest_first.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    after = newest_first.rowsBetween(Window.unboundedPreceding, -1)
    # Summed from the newest change back, the balance reaches a new maximum at each surviving
    # insert.
    return (
        log.withColumn(
            "balance", functions.sum(when(col("op") == "D", -1).otherwise(1)).over(since)
        )
        .withColumn("record", functions.greatest(functions.max("balance").over(after), lit(0)))
        .where(col("balance") > col("record"))
    )


def _select_latest_versions(log: DataFrame, key: list[Column], gaps: dict[str, str]) -> DataFrame:
    """Returns the last row of each key that is not deleted.

    `gaps` maps each column that can be missing to its name in the files. A row is omitted if the
    lake never had one of its values.
    """
    op, seq = col("op"), col("seq")
    history = Window.partitionBy(*key).orderBy("seq")
    # Not the last row alone: a snapshot can have several rows with the same --key.
    log = log.withColumn("last", seq == functions.max(seq).over(Window.partitionBy(*key)))
    alive = col("last") & (op != "D")
    if not gaps:
        return log.where(alive)

    # A gap's value is wrapped in a struct, which tells a NULL from a value that is not known.
    # Each row gets the values that its key has after it, or for a delete, before it.
    starts = (op == "I") | (functions.lag(op, 1, "D").over(history) == "D")
    log = log.withColumn("starts", starts)
    so_far = history.rowsBetween(Window.unboundedPreceding, Window.currentRow)

    def carry_forward(changes: Column, value: Column) -> Column:
        new_value = when(col("starts") | changes, functions.struct(value.alias("value")))
        return functions.last(new_value, ignorenulls=True).over(so_far)["value"]

    filled = {"parent": carry_forward(lit(False), when(seq % 2 == 1, seq - 1))}
    for column, name in gaps.items():
        missing = functions.coalesce(functions.array_contains("missing", name), lit(False))
        logged = (op != "D") & ~missing
        filled[column] = carry_forward(
            logged, when(logged, functions.struct(col(column).alias("value")))
        )
    log = log.withColumns(filled)

    rows = _inherit(log.where(alive), _resolve_ancestors(log, list(gaps)), list(gaps))
    return rows.where(~_has_missing_value(list(gaps))).withColumns(
        {gap: col(gap)["value"] for gap in gaps}
    )


def _has_missing_value(gaps: list[str]) -> Column:
    return reduce(or_, (col(gap).isNull() for gap in gaps))


def _resolve_ancestors(log: DataFrame, gaps: list[str]) -> DataFrame:
    """Returns the rows that a key update removed, each with all the values that can be recovered.

    `parent` is the sequence number of the delete from which a row inherits. Each iteration doubles
    the length of the chains that have been resolved.
    """
    required_parents = log.where(_has_missing_value(gaps)).select(col("parent").alias("seq"))
    rows = (
        log.where(col("op") == "D")
        .select("seq", "parent", *gaps)
        .join(required_parents, "seq", "semi")
    )
    while True:
        # Without a checkpoint, the query plan would double in size in each iteration.
        if rows.sparkSession.sparkContext.getCheckpointDir():
            rows = rows.checkpoint()
        else:
            rows = rows.localCheckpoint()
        if rows.where(_has_missing_value(gaps) & col("parent").isNotNull()).isEmpty():
            return rows
        rows = _inherit(rows, rows, gaps)


def _inherit(rows: DataFrame, ancestors: DataFrame, gaps: list[str]) -> DataFrame:
    """Fills each row's gaps from its parent, and replaces its parent by its grandparent."""
    parents = ancestors.select(
        col("seq").alias("parent_seq"), functions.struct("parent", *gaps).alias("older")
    )
    older = col("older")
    filled = {gap: functions.coalesce(gap, older[gap]) for gap in gaps}
    return (
        rows.join(parents, col("parent") == col("parent_seq"), "left")
        .withColumns({"parent": older["parent"], **filled})
        .drop("parent_seq", "older")
    )


def _check_output(output: _Directory, lake: _Directory, tables: list[_Table]) -> None:
    """Raises LakeError if writing would overwrite or mix with anything but an earlier result."""
    for table in tables:
        location = output.get_url(table.entity)
        if f"{location}/".startswith((lake.get_url("raw/"), lake.get_url("_tailrace/"))):
            raise LakeError(
                f"{location} is among the lake's own files", "specify another output directory"
            )
        for name in output.list_names(table.entity):
            if not name.startswith(("part-", "_", ".")):
                raise LakeError(
                    f"{location} would be replaced, but holds {name}, which Spark did not write",
                    "specify another output directory, or move that file",
                )


def _write(spark: SparkSession, lake: _Lake, table: _Table, location: str) -> None:
    files = lake.list_files(table)
    while True:
        try:
            return _merge_table(spark, table, files).write.parquet(location, mode="overwrite")
        except LakeError, Py4JJavaError, PySparkException:
            # A running sync may have moved a staged file to its final path.
            before, files = files, lake.list_files(table)
            if files == before:
                raise


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the job, in the active session if there is one, and returns its exit status."""
    parser = argparse.ArgumentParser(
        prog="spark-submit tailrace/spark.py",
        description="Writes a lake's current tables as Parquet, all as of one commit.",
        epilog="example: %(prog)s s3a://acme/shop s3a://acme/current 'order*'",
    )
    parser.add_argument("lake", metavar="LAKE", help="the directory that tailrace writes to")
    parser.add_argument("output", metavar="OUTPUT", help="each table replaces OUTPUT/TABLE/")
    parser.add_argument("globs", metavar="GLOB", nargs="*", default=[], help="which tables (all)")
    options = parser.parse_args(arguments)

    spark = SparkSession.builder.getOrCreate()
    for name, value in _JOB_SETTINGS.items():
        spark.conf.set(name, value)
    try:
        lake, output = _Lake(spark, options.lake), _Directory(spark, options.output)
        selected = {table.entity for glob in options.globs for table in lake.match_tables(glob)}
        tables = [table for table in lake.tables if table.entity in selected or not options.globs]
        _check_output(output, lake.directory, tables)
        for table in tables:
            location = output.get_url(table.entity)
            with _translate_spark_errors(f"{table.entity} cannot be merged into {location}"):
                _write(spark, lake, table, location)
            print(f"{table.schema}.{table.name} -> {location}", flush=True)
    except LakeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
