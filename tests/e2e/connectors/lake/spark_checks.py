"""Short checks that share one JVM. test_lake_merging.py runs them with spark-submit."""

import contextlib
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession
from tailrace.spark import LakeError, current_table, main

spark = SparkSession.builder.getOrCreate()
lake, scratch = map(Path, sys.argv[1:])


def run_job(*arguments):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        status = main([str(argument) for argument in arguments])
    return f"{status}: {output.getvalue()}"


def get_lake_error(directory, table):
    try:
        current_table(spark, str(directory), table)
    except LakeError as error:
        return str(error)
    return "not refused"


def merge_after_corruption(corrupt, glob):
    """Returns the error from merging `ranks` after corrupting a file in a copy of the lake."""
    copy = shutil.copytree(lake, Path(tempfile.mkdtemp(dir=scratch)) / "lake")
    corrupt(min(copy.glob(glob)))
    return get_lake_error(copy, "ranks")


def make_replacer(old, new):
    return lambda file: file.write_bytes(file.read_bytes().replace(old, new))


def count_raw_rows(directory):
    rows = spark.read.load(str(scratch / "plain/raw" / directory), mergeSchema=True)
    return rows.count()


DATA = "raw/snapshots/ranks/*/*/*.parquet"
MANIFEST = "raw/snapshots/ranks/*/*/_*.json"
METADATA_FILE = "_tailrace/state.json"
(scratch / "taken/untouched").mkdir(parents=True)
(scratch / "taken/untouched/thesis.txt").touch()
results = {
    "snapshots": count_raw_rows("snapshots/orders"),
    "changes": count_raw_rows("changes/orders"),
    "rows": [
        [row.id, row.name, row._tailrace_loaded_at is not None]
        for row in current_table(spark, str(scratch / "timed"), "public.ranks").collect()
    ],
    "case": get_lake_error(lake, "people"),
    "no table": get_lake_error(lake, "x' or `y"),
    "no lake": get_lake_error(scratch, "ranks"),
    "no connector": get_lake_error("nosuch://user:secret@lake", "ranks"),
    "no file": merge_after_corruption(Path.unlink, DATA),
    "no manifest": merge_after_corruption(Path.unlink, MANIFEST),
    "size": merge_after_corruption(make_replacer(b"PAR1", b""), DATA),
    "not parquet": merge_after_corruption(make_replacer(b"PAR1", b"RAP1"), DATA),
    "row count": merge_after_corruption(
        make_replacer(b'"row_count":4', b'"row_count":5'), MANIFEST
    ),
    "order": merge_after_corruption(make_replacer(b'"index":0', b'"index":1'), MANIFEST),
    "not json": merge_after_corruption(make_replacer(b"{", b""), MANIFEST),
    "outside": merge_after_corruption(
        make_replacer(b'"last_file":"raw/', b'"last_file":"raw/../../'), METADATA_FILE
    ),
    "newer": merge_after_corruption(
        make_replacer(b'"format_version":1', b'"format_version":2'), METADATA_FILE
    ),
    "into the lake": run_job(lake, lake / "raw/changes", "untouched"),
    "over other files": run_job(lake, scratch / "taken", "untouched"),
    "no match": run_job(lake, scratch / "some", "untouched", "z*"),
    "globs": run_job(lake, scratch / "some", "unt*", "public.unt*"),
    "again": run_job(lake, scratch / "some", "untouched"),
}
(scratch / "answers.json").write_text(json.dumps(results))
