"""Each installation method works outside the checkout and its environment."""

import os
import re
import subprocess
import sys

import pytest

from harness import REPOSITORY_ROOT
from harness.clients.duckdb import Duckdb
from harness.processes import run_command
from support.service_helpers import get_tool_path

ENVIRONMENT = os.environ["CONDA_PREFIX"]
TABLE = "create table t (id int primary key, v text); insert into t values (1, 'one')"


def run_isolated(*command, env=()):
    """Runs `command` in a minimal environment and returns the libraries that it loaded."""
    minimal_environment = {
        "PATH": "/usr/bin:/bin",
        "LD_DEBUG": "files",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    process = subprocess.run(
        command, cwd="/", env={**minimal_environment, **dict(env)}, capture_output=True, text=True
    )
    assert process.returncode == 0, re.sub(r"(?m)^ +\d+:\t.*\n", "", process.stderr)
    return re.findall(r"calling init: (.*)", process.stderr)


@pytest.mark.further
def test_each_package_runs_sync_and_loads_drivers(servers, source, tmp_path):
    out, conda, moved, venv = (tmp_path / name for name in ("out", "conda", "a b", "venv"))
    tools = {"PATH": f"{get_tool_path('python').parent}:{os.environ['PATH']}"}
    run_command([get_tool_path("python"), "-m", "packages", "--into", out], env=tools)

    install = 'source "$0/scripts/environment.sh"; installer create --yes --quiet "$@"'
    channels = "--override-channels", "-c", out / "conda", "-c", "conda-forge"
    run_command(["bash", "-c", install, REPOSITORY_ROOT, "--prefix", conda, *channels, "tailrace"])
    moved.mkdir()
    run_command(["tar", "-xf", *out.glob("*.tar.gz"), "--strip-components=1", "-C", moved])
    run_command([sys.executable, "-m", "venv", "--without-pip", venv])
    pip = sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-index"
    run_command([*pip, "--disable-pip-version-check", *out.glob("*.whl")])

    source.sql(TABLE)
    mysql = servers.mysql("mysql8").database()
    # This user's authentication method requires a client plugin.
    mysql.sql("create user if not exists packaged identified with caching_sha2_password by 'word'")
    mysql.sql("grant all on *.* to packaged")
    login = re.sub(r"//\w+@", "//packaged:word@", mysql.url)
    for home in conda, moved, venv:
        program, file = home / "bin/tailrace", tmp_path / f"{home.name}.duckdb"
        snowflake = servers.warehouses.warehouse("snowflake")
        sqlserver = servers.vendor_emulator("sqlserver").database()
        loaded = [
            *run_isolated(program, "sync", source.url, file, "--once"),
            *run_isolated(program, "copy", file, login, "--mode=replace"),
            *run_isolated(program, "copy", file, snowflake.url, env=snowflake.environment),
            *run_isolated(program, "copy", file, sqlserver.url),
        ]
        for target in Duckdb(file), mysql, snowflake, sqlserver:
            source.assert_same_rows(target, "select id, v from t")
        assert any("caching_sha2_password" in path for path in loaded)
        # The wheel uses the environment's Python.
        assert home == venv or not [path for path in loaded if ENVIRONMENT in path]
    assert (conda / "share/bash-completion/completions/tailrace").stat().st_size > 0
    assert not any(ENVIRONMENT.encode() in path.read_bytes() for path in moved.glob("lib/**/*.so*"))

    source.sql("insert into t values (2, 'two')")
    script = "import sys, tailrace; assert tailrace.sync(*sys.argv[1:])['run']['changes'] == 1"
    run_isolated(venv / "bin/python", "-c", script, source.url, tmp_path / "venv.duckdb")


@pytest.mark.further
def test_build_from_a_git_url_runs_a_sync(source, tmp_path):
    origin, clone, prefix = tmp_path / "origin.git", tmp_path / "clone", tmp_path / "prefix"
    # The repository contains the working tree's files, including uncommitted changes.
    git = "git", "-c", "user.name=test", "-c", "user.email=", f"--git-dir={origin}"
    run_command(["git", "init", "--bare", origin])
    run_command([*git, "-C", REPOSITORY_ROOT, "--work-tree=.", "add", "--all"])
    run_command(
        [*git, "-C", REPOSITORY_ROOT, "--work-tree=.", "commit", "--no-gpg-sign", "-m", "All"]
    )
    run_command(["git", "clone", origin.as_uri(), clone])
    run_command([clone / "dev", "build"])
    run_command([clone / "dev", "run", "cmake", "--install", clone / "build", "--prefix", prefix])
    clone.rename(tmp_path / "gone")

    source.sql(TABLE)
    run_isolated(prefix / "bin/tailrace", "sync", source.url, tmp_path / "t.duckdb", "--once")
    source.assert_same_rows(Duckdb(tmp_path / "t.duckdb"), "select id, v from t")
