"""A full disk is reported, and after space is freed no row is missing or duplicated."""

import shlex
import subprocess

import pytest

from harness.processes import run_command

TABLE = """create table t (n int, v text); alter table t replica identity full;
    insert into t values (0, 'first')"""
# About 8 MB of incompressible data.
LARGE_INSERT = """insert into t select n, (select string_agg(md5(n || '.' || m), '')
    from generate_series(1, 64) m) from generate_series(1, 8000) n"""


def wrap_binary(tailrace, *command):
    """Makes later runs of `tailrace` start through `command`."""
    script = tailrace.directory / "wrapped"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    tailrace.binary = script


@pytest.fixture(params=["limit", pytest.param("tmpfs", marks=pytest.mark.further)])
def set_free_space(request, tailrace):
    """Limits free space in directory `disk`, by a file size limit or a small file system."""
    disk, binary = tailrace.directory / "disk", tailrace.binary
    disk.mkdir()
    if request.param == "limit":
        yield lambda mib: wrap_binary(tailrace, "prlimit", f"--fsize={mib << 20}", binary)
        return
    script = 'mount -t tmpfs none "$0" && echo && read -r line'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, disk], **pipes) as holder:
        assert holder.stdout.readline(), "this needs user namespaces"
        enter = "nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"
        wrap_binary(tailrace, *enter, binary)

        def resize_file_system(mib):
            used = int(
                run_command([*enter, "df", "--block-size=1M", "--output=used", disk]).split()[1]
            )
            run_command([*enter, "mount", f"-oremount,size={used + mib}m", "none", disk])

        yield resize_file_system


@pytest.mark.each_engine
@pytest.mark.parametrize("name", ["copy.duckdb", "copy.sqlite", "lake/"])
def test_file_target_recovers_from_full_disk(tailrace, source, set_free_space, name):
    endpoints = source.url, f"{tailrace.directory}/disk/{name}"
    source.sql(TABLE)
    for _stage in "the first copy", "a cycle":
        source.sql(LARGE_INSERT)
        set_free_space(2)
        run = tailrace.run("sync", *endpoints, "--once", "--on-error=skip-row", status=1)
        assert any(
            expected_text in run.stderr.lower()
            for expected_text in ("space", "full", "too large", "i/o")
        )
        set_free_space(500)
        tailrace.run("sync", *endpoints, "--once")
        tailrace.run("verify", *endpoints)


def test_server_with_full_disk_is_retried(tailrace, source, postgres_target):
    source.sql(TABLE)
    tailrace.sync_once(source, postgres_target)
    postgres_target.sql("""
        create function no_room() returns trigger language plpgsql as $$
          begin raise disk_full using message = 'No space left on device'; end $$;
        create trigger no_room before update on _tailrace_pipelines execute function no_room();
        alter table _tailrace_pipelines enable always trigger no_room""")
    source.sql("insert into t values (1, 'second')")
    run = tailrace.start_sync(source, postgres_target, "--on-error=skip-row")
    run.wait_for_output("No space left on device")
    postgres_target.sql("drop function no_room cascade")
    run.wait_for_same(source, postgres_target, "select n, v from t")
    run.stop()
