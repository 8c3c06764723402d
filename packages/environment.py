"""Queries the conda environment about the libraries that the executable loads."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.processes import run_command

PREFIX = Path(os.environ["CONDA_PREFIX"])
# The executable loads these drivers on demand.
DRIVERS = (PREFIX / "lib/libtdsodbc.so",)
# These drivers come from a wheel and an npm package, so no conda package has them.
BUNDLED_DRIVERS = (PREFIX / "lib/libadbc_driver_snowflake.so", PREFIX / "lib/libduckdb.so")


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    licence: str
    licence_texts: Path


@cache
def _load_file_owners() -> dict[Path, Package]:
    owners: dict[Path, Package] = {}
    for record in (json.loads(path.read_text()) for path in PREFIX.glob("conda-meta/*.json")):
        texts = Path(record.get("extracted_package_dir", "")) / "info/licenses"
        package = Package(record["name"], record["version"], record.get("license", ""), texts)
        owners |= {PREFIX / file: package for file in record["files"]}
    return owners


def list_bundled_driver_packages() -> list[Package]:
    (metadata,) = PREFIX.glob("lib/python3.??/site-packages/adbc_driver_snowflake-*.dist-info")
    name, version = metadata.stem.split("-")
    duckdb_directory = (PREFIX / "lib/libduckdb.so").resolve().parent
    duckdb = json.loads((duckdb_directory / "package.json").read_text())
    return [
        Package(name, version, "Apache-2.0", metadata / "licenses"),
        Package("duckdb", duckdb["version"], "MIT", duckdb_directory / "LICENSE"),
    ]


def list_owning_packages(files: Iterable[Path]) -> list[Package]:
    return sorted({_load_file_owners()[file] for file in files if file in _load_file_owners()})


def list_program_files(prefix: Path) -> list[Path]:
    """Returns the executable and its modules, in a build directory or an installation."""
    return [prefix / "bin/tailrace", *sorted(prefix.glob("lib/tailrace/*.so"))]


def list_loaded_libraries(*files: Path) -> set[Path]:
    """Returns the environment's libraries that `files` load, directly or transitively."""
    found = (
        os.path.normpath(path) for path in re.findall(r"=> (.+) \(0x", run_command(["ldd", *files]))
    )
    return {Path(path) for path in found if Path(path).is_relative_to(PREFIX)}


def get_minimum_glibc(files: Iterable[Path]) -> tuple[int, int]:
    """Returns the oldest glibc version on which all `files` load."""
    needs = run_command(["readelf", "--version-info", "--wide", *files])
    return max((2, int(minor)) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", needs))
