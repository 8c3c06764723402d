"""Reads a lake, either as raw files or as the tables that tailrace merges from them."""

import fnmatch
import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from harness.assertions import CheckFailedError, assert_rows_equal
from harness.cli_runner import find_binary
from harness.clients.database import format_row
from harness.clients.duckdb import Duckdb
from harness.clients.object_stores import LocalStore, Store
from harness.processes import run_command


class Lake:
    def __init__(self, location: Store | Path) -> None:
        self.store = LocalStore(location) if isinstance(location, Path) else location
        self.url = self.store.url

    def get_local_directory(self) -> Path:
        return self.store.get_local_directory()

    def names(self, pattern: str = "*") -> list[str]:
        """Returns the object names that match `pattern`, in which `*` also matches slashes."""
        return fnmatch.filter(self.store.names(), pattern)

    def manifests(self, entity: str = "*") -> list[dict[str, Any]]:
        """Returns the manifests of `entity` in commit order."""
        found = [
            json.loads(path.read_text())
            for path in self.get_local_directory().glob(f"raw/*/{entity}/*/*/_*.json")
        ]
        return sorted(found, key=lambda each: (each["commit"], each["index"]))

    def files(self, query: str) -> list[str]:
        """Runs `query` in DuckDB, with file paths relative to the lake's root."""
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as session:
                session.execute("set file_search_path = ?", [str(self.get_local_directory())])
                return [format_row(row) for row in session.execute(query).fetchall()]
        except duckdb.Error as error:
            raise CheckFailedError(f"duckdb: {error}") from None

    def sql(self, text: str) -> list[str]:
        """Copies the lake's current tables into DuckDB, and runs `text` there."""
        with tempfile.TemporaryDirectory() as directory:
            merged = Duckdb(Path(directory) / "merged.duckdb")
            run_command([find_binary(), "copy", self.url, merged.url], env=self.store.environment)
            return merged.sql(text)

    def tables(self) -> list[str]:
        return sorted({each["entity"] for each in self.manifests()})

    def assert_no_duplicate_changes(self) -> None:
        """Checks that all Parquet files are readable by glob, and contain no change twice."""
        if self.names("raw/*.parquet"):
            self.files(
                "select count(*) from read_parquet('raw/*/*/*/*/*.parquet', union_by_name = true)"
            )
        if self.names("raw/changes/*.parquet"):
            query = """
                select _tailrace_seq
                from read_parquet('raw/changes/*/*/*/*.parquet', union_by_name = true)
                group by all having count(*) > 1"""
            assert_rows_equal("duplicate changes", self.files(query), [])

    def assert_files_match_manifests(self) -> None:
        """Checks that the lake has only its metadata file, manifests and matching data files."""
        directory, expected = self.get_local_directory(), ["_tailrace/state.json"]
        for path in directory.glob("raw/*/*/*/*/_*.json"):
            manifest = json.loads(path.read_text())
            checksum = hashlib.sha256((directory / manifest["file"]).read_bytes()).hexdigest()
            assert_rows_equal(manifest["file"], [f"sha256:{checksum}"], [manifest["checksum"]])
            expected += [manifest["file"], str(path.relative_to(directory))]
        assert_rows_equal("the lake's objects", self.names(), expected)
