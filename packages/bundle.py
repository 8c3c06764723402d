"""Bundles the executable and everything that it loads into a relocatable directory."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from harness.processes import run_command
from packages.environment import (
    BUNDLED_DRIVERS,
    DRIVERS,
    PREFIX,
    Package,
    get_minimum_glibc,
    list_bundled_driver_packages,
    list_loaded_libraries,
    list_owning_packages,
    list_program_files,
)

# The executable opens its installation directory as this descriptor: see src/app/environment.cpp.
_HOME = b"/proc/self/fd/213"
_PLUGINS = ("lib/mariadb/plugin/*.so", "lib/sasl2/*.so", "lib/ossl-modules/*.so")
_DATA = ("ssl/*.pem", "ssl/openssl.cnf", "share/zoneinfo/**/*")


def install(build: Path, directory: Path) -> None:
    """Installs the program with relative RPATHs, and the drivers that conda lacks."""
    run_command(["cmake", "--install", build, "--strip", "--prefix", directory])
    program, *modules = list_program_files(directory)
    rpath = "$ORIGIN/../lib/mariadb:$ORIGIN/../lib"
    run_command(["patchelf", "--force-rpath", "--set-rpath", rpath, program])
    for module in modules:
        rpath = "$ORIGIN:$ORIGIN/../mariadb:$ORIGIN/.."
        run_command(["patchelf", "--force-rpath", "--set-rpath", rpath, module])
        # Assertions in the libraries' headers contain the headers' paths.
        module.write_bytes(_relocate_prefix(module.read_bytes()))
    _copy_files(BUNDLED_DRIVERS, directory)
    _copy_licences(list_bundled_driver_packages(), directory)


def add_libraries(build: Path, directory: Path) -> tuple[int, int]:
    """Adds all other dependencies to an installation, and returns the minimum glibc version."""
    loaded = [*DRIVERS, *_glob_files(_PLUGINS)]
    libraries = {*loaded, *list_loaded_libraries(*list_program_files(build), *loaded)}
    files = [*libraries, *_glob_files(_DATA)]
    _copy_files(files, directory)
    _copy_licences(list_owning_packages(files), directory)
    return get_minimum_glibc([*list_program_files(directory), *BUNDLED_DRIVERS, *libraries])


def _glob_files(patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in PREFIX.glob(pattern) if path.is_file()]


def _copy_files(files: Iterable[Path], directory: Path) -> None:
    for file in files:
        copy = directory / file.relative_to(PREFIX)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(_relocate_prefix(file.read_bytes()))


def _relocate_prefix(content: bytes) -> bytes:
    """Replaces the environment's path in each C string, and pads it to the original length."""
    old = bytes(PREFIX)
    if not content.startswith(b"\x7fELF"):
        return content.replace(old, _HOME)
    return re.sub(
        re.escape(old) + rb"[^\0]*",
        lambda found: found[0].replace(old, _HOME).ljust(len(found[0]), b"\0"),
        content,
    )


def _copy_licences(packages: Iterable[Package], directory: Path) -> None:
    credits = directory / "share/doc/tailrace/third-party"
    credits.mkdir(parents=True, exist_ok=True)
    with (credits / "index.txt").open("a") as index:
        for package in packages:
            print(package.name, package.version, package.licence, file=index)
            if package.licence_texts.is_dir():
                shutil.copytree(package.licence_texts, credits / package.name)
            elif package.licence_texts.is_file():
                shutil.copy(package.licence_texts, credits / f"{package.name}.txt")
