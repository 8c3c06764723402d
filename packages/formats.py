"""Builds each package format from an installation. Each function returns the package's path."""

import json
import platform
import re
import shutil
import sys
from pathlib import Path

from harness.processes import run_command
from packages.environment import (
    DRIVERS,
    get_minimum_glibc,
    list_loaded_libraries,
    list_owning_packages,
    list_program_files,
)

_SUMMARY = "Copies a database and keeps the copy current, exactly once"


def build_conda_package(installed: Path, build: Path, version: str, work: Path, out: Path) -> Path:
    """Builds a package that pins the linked library versions, in the channel `out`/conda."""
    files = list_program_files(build)
    needed = run_command(["patchelf", "--print-needed", *files]).split()
    linked = [library for library in list_loaded_libraries(*files) if library.name in needed]
    requirements = [
        f"{each.name} {'>=' if each.name in ('libgcc', 'libstdcxx') else '=='}{each.version}"
        for each in list_owning_packages([*linked, *DRIVERS])
    ]
    glibc = get_minimum_glibc([*files, *installed.glob("lib/*.so")])
    recipe = {
        "package": {"name": "tailrace", "version": version},
        "source": {"path": str(installed), "use_gitignore": False},
        "build": {
            "script": 'cp -r bin lib share "$PREFIX"',
            "dynamic_linking": {"binary_relocation": False},
        },
        "requirements": {"run": [*requirements, "tzdata", "__glibc >={}.{}".format(*glibc)]},
        "about": {"summary": _SUMMARY},
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    options = ["--test=skip", "--no-include-recipe", "--package-format=conda:6", "--quiet"]
    run_command(["rattler-build", "build", "-r", work, "--output-dir", work / "conda", *options])
    shutil.copytree(
        work / "conda", out / "conda", ignore=shutil.ignore_patterns("bld", "*_cache", ".*")
    )
    (package,) = out.glob("conda/*/*.conda")
    return package


def build_archive(bundle: Path, out: Path) -> Path:
    file = out / f"{bundle.name}-linux-{platform.machine()}.tar.gz"
    run_command(["tar", "-czf", file, "--owner=0", "--group=0", "-C", bundle.parent, bundle.name])
    return file


def build_wheel(source: Path, bundle: Path, glibc: tuple[int, int], work: Path, out: Path) -> Path:
    """Builds the Python package, including the bundle and a `tailrace` command."""
    # Builds in a copy, because the build writes artifacts into the source directory.
    shutil.copytree(source, work / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    run_command(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", work, work / "source"]
    )
    run_command(["wheel", "unpack", "--dest", work / "unpacked", *work.glob("*.whl")])
    (metadata,) = work.glob("unpacked/*/*.dist-info")
    shutil.copytree(bundle, metadata.parent / "tailrace/_bundle")
    scripts = "[console_scripts]\ntailrace = tailrace.program:main\n"
    (metadata / "entry_points.txt").write_text(scripts)
    tag = "py3-none-manylinux_{}_{}_{}".format(*glibc, platform.machine())
    wheel_metadata = re.sub(r"(?m)^Tag: .*", f"Tag: {tag}", (metadata / "WHEEL").read_text())
    (metadata / "WHEEL").write_text(wheel_metadata.replace("Purelib: true", "Purelib: false"))
    run_command(["wheel", "pack", "--dest-dir", out, metadata.parent])
    (file,) = out.glob("*.whl")
    return file
