"""Copies a conda environment's PostgreSQL for a user who cannot access the original directory."""

import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from harness.assertions import CheckFailedError


def relocate_postgres(prefix: Path, destination: Path) -> None:
    """Installs a server that any user can run in `destination`. `prefix` is not modified."""
    for name in _list_required_files("postgresql", prefix):
        if not name.startswith("include/") and not name.endswith(".a"):
            _link_or_copy(prefix / name, destination / name)
    for program in ("initdb", "postgres"):
        _redirect_paths(destination / "bin" / program, prefix, destination)
    for directory, _, _ in os.walk(destination):
        Path(directory).chmod(0o755)


def _list_required_files(package: str, prefix: Path) -> Iterator[str]:
    records = {path.name.rsplit("-", 2)[0]: path for path in prefix.glob("conda-meta/*.json")}
    if package not in records:
        raise CheckFailedError(f"{prefix} is not a conda environment with {package}")
    pending = [package]
    while pending:
        if path := records.pop(pending.pop(), None):
            record = json.loads(path.read_text())
            pending += [dependency.split()[0] for dependency in record["depends"]]
            yield from record["files"]


def _link_or_copy(original: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_symlink():
        copy.symlink_to(original.readlink())
        return
    if original.stat().st_mode & stat.S_IROTH:
        try:
            copy.hardlink_to(original)
            return
        except OSError:
            pass  # Another file system.
    shutil.copyfile(original, copy)
    copy.chmod(0o755)


def _redirect_paths(program: Path, prefix: Path, destination: Path) -> None:
    """Rewrites the built-in paths by which a program finds its modules, catalogs and time zones.

    conda leaves NUL padding after each path that it writes into a program, so a longer one fits.
    """

    def redirect(padded_path: re.Match[bytes]) -> bytes:
        path, capacity = bytes(destination) + padded_path[1], len(padded_path[0])
        if len(path) >= capacity:
            raise CheckFailedError(f"the path of {destination} is too long to hold a server")
        return path.ljust(capacity, b"\0")

    pattern = re.escape(bytes(prefix)) + rb"(/lib|/share|/share/zoneinfo)\x00+"
    patched = re.sub(pattern, redirect, program.read_bytes())
    program.unlink()  # Writing through the hard link would change the original.
    program.write_bytes(patched)
    program.chmod(0o755)
