import argparse
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from harness import REPOSITORY_ROOT
from harness.processes import run_command, run_main
from packages import formats
from packages.bundle import add_libraries, install


def main() -> int:
    parser = argparse.ArgumentParser("./dev package")
    parser.add_argument(
        "--into", type=Path, default=REPOSITORY_ROOT / "build/packages", metavar="DIRECTORY"
    )
    into: Path = parser.parse_args().into.absolute()
    build = REPOSITORY_ROOT / "build"
    version = run_command([build / "bin/tailrace", "--version"]).split()[-1]
    with TemporaryDirectory() as work, ThreadPoolExecutor() as pool:
        installed, bundle = Path(work, "installed"), Path(work, f"tailrace-{version}")
        install(build, installed)
        shutil.copytree(installed, bundle)
        glibc = add_libraries(build, bundle)
        out, for_conda, for_wheel = (Path(mkdtemp(dir=work)) for _ in range(3))
        packing = [
            pool.submit(formats.build_conda_package, installed, build, version, for_conda, out),
            pool.submit(formats.build_archive, bundle, out),
            pool.submit(
                formats.build_wheel, REPOSITORY_ROOT / "python", bundle, glibc, for_wheel, out
            ),
        ]
        files = [into / each.result().relative_to(out) for each in packing]
        shutil.copytree(out, into, dirs_exist_ok=True)
    for file in files:
        print(f"{file}  {file.stat().st_size / 1e6:.0f} MB")
    return 0


run_main(main)
