"""Runs clang-tidy on each translation unit that has not passed it with the same content before.

Usage: run_clang_tidy.py BUILD_DIRECTORY CACHE_DIRECTORY, from the repository's root.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

# The environment's g++ searches its include directory by default; clang needs the option.
_COMMAND = (
    "clang-tidy",
    "--quiet",
    "--warnings-as-errors=*",
    f"--extra-arg=-isystem{os.environ['CONDA_PREFIX']}/include",
)


def compute_cache_key(unit: dict[str, str]) -> str:
    """Hashes the configuration and the unit's preprocessed text, with its comments and macros."""
    arguments = shlex.split(unit["command"])
    arguments[arguments.index("-o") + 1] = "-"
    text = subprocess.check_output([*arguments, "-E", "-P", "-C", "-dD"], cwd=unit["directory"])
    text += Path(".clang-tidy").read_bytes() + shlex.join([*_COMMAND, *arguments]).encode()
    return hashlib.sha256(text.replace(bytes(Path.cwd()), b"")).hexdigest()


def lint_unit(build_directory: Path, cache_directory: Path, unit: dict[str, str]) -> bool:
    marker = cache_directory / compute_cache_key(unit)
    if marker.exists():
        return True
    passed = subprocess.call([*_COMMAND, "-p", build_directory, unit["file"]]) == 0
    if passed:
        marker.touch()
    return passed


def main() -> int:
    build_directory, cache_directory = map(Path, sys.argv[1:])
    cache_directory.mkdir(parents=True, exist_ok=True)
    units = json.loads((build_directory / "compile_commands.json").read_text())
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        results = list(pool.map(partial(lint_unit, build_directory, cache_directory), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
