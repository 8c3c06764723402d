"""The final summary reports the change counts of each table."""

import re

import pytest


@pytest.fixture
def sync(tailrace, source, target):
    """Runs a sync that collapses, discards and rejects changes, and has one idle table."""
    source.sql("""
        create table busy (id int primary key, level int); create table idle (id int primary key);
        create table calm (id int primary key, v int);
        insert into busy select generate_series(1, 4), 0; insert into calm values (1, 0)""")
    target.sql("create table busy (id int primary key, level smallint)")
    copied = tailrace.sync_once(source, target, "--json").json()["run"]["tables"]
    assert [item["rows_written"] for item in copied] == [4, 1, 0]
    assert all(item["seconds"]["copy"] > 0 for item in copied)
    target.sql("delete from busy where id = 4")
    source.sql("""
        begin;
        update busy set level = 1 where id = 1; update busy set level = 2 where id = 1;
        delete from busy where id >= 3; insert into busy values (5, 0), (6, 99999);
        update calm set v = 1; update calm set v = 2;
        commit""")
    options = "--on-error=skip-row", "--send=calm=single"
    return lambda *extra_arguments: tailrace.sync_once(
        source, target, *options, *extra_arguments, status=3
    )


def test_json_summary_reports_counts_per_table(sync):
    run = sync("--json").json()["run"]
    _, quiet_table, idle = run["tables"]
    counts = ("source", "changes_read", "rows_written", "rows_discarded", "rows_rejected")
    assert [tuple(item[count] for count in counts) for item in run["tables"]] == [
        ("public.busy", 6, 3, 1, 1),
        ("public.calm", 2, 1, 0, 0),
        ("public.idle", 0, 0, 0, 0),
    ]
    assert (run["changes"], run["rejected"]) == (8, 1)
    assert [item["mode_planned"] for item in run["tables"]] == ["bulk", "single", "bulk"]
    assert (quiet_table["modes_used"], idle["modes_used"]) == (["single"], [])
    assert [phase for phase, seconds in quiet_table["seconds"].items() if seconds > 0] == [
        "collapse",
        "load",
        "apply",
    ]


def test_text_summary_reports_counts_per_table(sync):
    *table, final_line = sync().stdout.splitlines()
    header, busy, quiet_table = (re.split(r"  +", line) for line in table)
    assert header[:7] == [
        *("table", "changes read", "written", "discarded", "rejected"),
        *("planned", "used"),
    ]
    assert header[7:] == ["copy", "collapse", "load", "apply"]
    assert busy[:6] == ["public.busy", "6", "3", "1", "1", "bulk"]
    assert quiet_table[:8] == ["public.calm", "2", "1", "0", "0", "single", "single", "-"]
    assert "8 changes" in final_line
    assert "rejected: 1" in final_line
