"""Kills tailrace at each failpoint in turn, and checks that the next run recovers."""

import itertools
import re
import signal
from collections import Counter
from typing import Any

from harness.assertions import CheckFailedError
from harness.cli_runner import Tailrace
from harness.clients.database import Database
from harness.clients.postgres import Postgres

KILLED = -signal.SIGKILL

_TABLES = """
    create table bag (n int); alter table bag replica identity full;
    create table altered (id int primary key, c0 int);
    create table recopied (id int primary key);
    insert into bag values (0), (0); insert into altered values (0, 0)"""


def make_failpoint_arguments(point: str) -> dict[str, Any]:
    """Returns the keyword arguments for a run that must be killed at the failpoint `point`."""
    return {"status": KILLED, "env": {"TAILRACE_FAILPOINT": point}}


def _make_migration_sql(n: int) -> str:
    """Returns migration `n`. All have the same structure, so runs pass the same failpoints."""
    return f"""
        insert into bag values ({n}), ({n}); insert into recopied values ({n});
        delete from bag where ctid = (select min(ctid) from bag where n = {n - 1});
        insert into altered values ({n}, {n});
        alter table altered add c{n} int default {n};
        update altered set c{n} = -c{n} where id = {n};
        create table new{n} (id int primary key); insert into new{n} values ({n});
        drop table if exists new{n - 1}"""


def kill_at_each_failpoint(
    tailrace: Tailrace, source: Postgres, target: Database, point: str = "any"
) -> Counter[str]:
    """Checks that `source` equals `target` after each recovery. Returns kills by failpoint."""
    source.sql(_TABLES)
    tailrace.sync_once(source, target)
    kills: Counter[str] = Counter()
    for number in itertools.count(1):
        source.sql(_make_migration_sql(number))
        env = {"TAILRACE_FAILPOINT": f"{point}:{number}"}
        run = tailrace.sync_once(source, target, "--recopy=recopied", env=env, status=None)
        if run.status not in (0, KILLED):
            run.wait()
        names = re.findall(r"killed at failpoint (\S+)", run.stderr)
        kills.update(names)
        try:
            tailrace.sync_once(source, target)
            tailrace.run("verify", source.url, target.url)
        except CheckFailedError as failure:
            raise CheckFailedError(f"after a kill at {names}, pass {number}: {failure}") from None
        if run.status == 0:
            break
    return kills
