"""Feed files and pipes: formats, growth and replacement."""

import gzip
import json
import os
import signal
from contextlib import suppress

import pytest

from harness.clients.database import list_sorted_tables
from harness.faults.failpoints import make_failpoint_arguments
from support.feed_helpers import (
    Feed,
    make_debezium,
    make_maxwell,
    make_maxwell_insert,
    make_wal2json,
    to_json_lines,
)

EVENTS = [
    make_debezium("c", after={"id": 1, "v": 'a}"\n{', "j": {"x": [1]}}),
    make_debezium("c", after={"id": 2, "v": "b", "j": None}),
    make_debezium("u", after={"id": 1, "v": "é\\", "j": {"x": [1, {}]}}),
    make_debezium("d", before={"id": 2}),
    None,
]
KEYS = [{"id": 1}, {"id": 2}, {"id": 1}, {"id": 2}, {"id": 2}]
PLAIN = to_json_lines(*EVENTS)


def format_keyed_lines(prefix="", separator="\t", null="null"):
    return "".join(
        f"{prefix}{json.dumps(key)}{separator}{json.dumps(event) if event else null}\n"
        for key, event in zip(KEYS, EVENTS, strict=True)
    )


FORMATS = {
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n\r\n"),
    "no_final_newline": PLAIN.rstrip(),
    "pretty": "\n".join(json.dumps(event, indent="\t") for event in EVENTS),
    "array": json.dumps(EVENTS),
    "pretty_array": json.dumps(EVENTS, indent=0),
    "keyed": format_keyed_lines(),
    "keyed_with_more": format_keyed_lines("CreateTime:17\tPartition:0\t"),
    "keyed_by_kcat": format_keyed_lines(separator="|", null=""),
}


@pytest.fixture
def feed(tailrace, postgres_target):
    return Feed(tailrace, postgres_target)


@pytest.mark.parametrize("form", FORMATS)
def test_every_file_format_yields_same_rows(feed, form):
    feed.path.write_bytes(FORMATS[form].encode())
    options = [] if "keyed" in form else ["--key", "id"]
    feed.sync(*options)
    assert feed.sync("--json").json()["run"]["changes"] == 0
    assert feed.list_rows() == ['1|é\\|{"x":[1,{}]}']


def test_growing_file_is_tailed_across_partial_events(feed):
    feed.apply(make_maxwell_insert(id=1))
    text = to_json_lines(make_maxwell_insert(id=2), make_maxwell_insert(id=3))
    with feed.path.open("a", buffering=1) as file:
        file.write(text[:-20])
        file.flush()
        feed.sync().assert_output_contains("line 3 is not finished")
        assert feed.list_rows() == ["1", "2"]
        run = feed.start_sync()
        run.wait_for_output("following")
        file.write(text[-20:])
    run.wait_for_rows(feed.target, "select id from t", ["1", "2", "3"])
    assert feed.tailrace.run("status", feed.target.url, "--json").json()["pipelines"][0]["running"]

    # An editor replaces the file with a longer one.
    longer_file = feed.path.with_suffix(".new")
    longer_file.write_text(feed.path.read_text() + to_json_lines(make_maxwell_insert(id=4)))
    longer_file.rename(feed.path)
    run.wait_for_rows(feed.target, "select max(id) from t", ["4"])
    feed.path.write_text(to_json_lines(*[make_maxwell_insert(id=9)] * 9))
    run.wait(1)
    run.assert_output_contains("replaced", "--recopy")


def test_gzip_is_tailed_and_file_may_be_compressed_later(feed):
    feed.apply(make_maxwell_insert(key=(), n=1))
    compressed_feed = Feed(feed.tailrace, feed.target, "changes.jsonl.gz")
    many_events = to_json_lines(*[make_maxwell_insert(key=(), n=2)] * 30_000)
    compressed_feed.path.write_bytes(gzip.compress(feed.path.read_bytes() + many_events.encode()))
    run = compressed_feed.start_sync()
    run.wait_for_rows(feed.target, "select count(*) from t", ["30001"])
    member = gzip.compress(to_json_lines(make_maxwell_insert(key=(), n=3)).encode())
    with compressed_feed.path.open("ab") as file:
        file.write(member)
    run.wait_for_rows(feed.target, "select sum(n) from t", ["60004"])
    run.stop()
    with compressed_feed.path.open("ab") as file:
        file.write(member[:-12])
    compressed_feed.sync(status=1).assert_output_contains("is truncated")


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (to_json_lines(make_maxwell_insert(id=1)), "shortened"),
        (
            to_json_lines(
                make_maxwell_insert(id=7), make_maxwell_insert(id=2), make_maxwell_insert(id=3)
            ),
            "edited",
        ),
    ],
    ids=["shortened", "edited"],
)
def test_replaced_file_is_rejected_without_explicit_option(feed, text, expected_text):
    feed.apply(make_maxwell_insert(id=1), make_maxwell_insert(id=2))
    feed.path.write_text(text)
    feed.sync(status=1).assert_output_contains(expected_text, "--recopy")
    feed.sync("--recopy", "*", "--mode", "merge")
    assert {"1", "2"} <= set(feed.list_rows())
    feed.path.write_text(to_json_lines(make_maxwell_insert(id=5)))
    feed.sync("--recopy", "*")
    assert feed.list_rows() == ["5"]


def test_pipe_input_survives_lost_connection_and_stop(feed):
    read_end, write_end = os.pipe()
    run = feed.tailrace.start("sync", "-", feed.target.url, "--interval", "1h", stdin=read_end)
    run.wait_for_output("following")
    feed.target.sql("""
        select pg_terminate_backend(pid) from pg_stat_activity
        where datname = current_database() and application_name like 'tailrace%'""")
    # The input exceeds the pipe buffer, so the events have been read when this returns.
    os.write(
        write_end,
        to_json_lines(make_maxwell_insert(id=1), make_maxwell_insert(id=2), " " * 200_000).encode(),
    )
    run.stop()
    os.close(write_end)
    os.close(read_end)
    run.assert_output_contains("retrying")
    assert feed.list_rows() == ["1", "2"]

    feed.add(make_maxwell_insert(id=3))
    with feed.path.open() as file:
        feed.tailrace.start("sync", "-", feed.target.url, stdin=file.fileno()).wait()
    assert feed.list_rows() == ["1", "2", "3"]
    feed.sync(status=1).assert_output_contains("different source")


def test_stop_loses_no_events_read_from_pipe(feed):
    read_end, write_end = os.pipe()
    run = feed.tailrace.start("sync", "-", feed.target.url, stdin=read_end)
    os.set_blocking(write_end, False)
    sent = 0
    while run.status is None:
        with suppress(BlockingIOError):
            os.write(
                write_end, to_json_lines(*[make_maxwell_insert(key=(), n=1)] * 40).encode()
            )  # The batch is atomic.
            sent += 40
            if sent == 20_000:
                run.send(signal.SIGTERM)
    os.close(write_end)
    with os.fdopen(read_end) as pipe:
        unread_count = pipe.read().count("\n")
    run.wait()
    assert feed.list_rows("select count(*) from t") == [str(sent - unread_count)]


def test_last_events_of_a_rotated_file_are_applied(feed):
    run = feed.start_sync("--interval", "1h", "--on-error", "skip-row")
    run.wait_for_output("following")
    with feed.path.open("a") as old:
        old.write(to_json_lines(make_maxwell_insert(id=1), "oops"))
    feed.path.rename(feed.path.with_suffix(".1"))
    feed.add(make_maxwell_insert(id=2))
    run.wait(1)
    feed.sync(status=1).assert_output_contains("replaced")
    feed.sync("--recopy", "*", "--mode", "merge")
    assert feed.list_rows() == ["1", "2"]
    assert len(feed.list_rejects()) == 1


def test_tombstone_is_recognized_after_restart(feed):
    feed.apply('{"id":1}\t' + json.dumps(make_debezium("c", after={"id": 1})))
    feed.apply('{"id":2}\t')
    feed.apply(json.dumps(make_maxwell_insert(id=3)) + "\t", status=1).assert_output_contains(
        "in the place of a key"
    )
    assert feed.list_rows() == ["1"]


def test_transaction_waits_for_commit_and_is_applied_once(feed):
    begin, commit = {"action": "B"}, {"action": "C"}
    run = feed.apply(
        begin, make_wal2json("I", {"n": 1}), commit, begin, make_wal2json("I", {"n": 2})
    )
    run.assert_output_contains("no commit")
    assert feed.list_rows() == ["1"]
    run = feed.apply(begin, make_wal2json("I", {"n": 2}), make_wal2json("I", {"n": 3}), commit)
    run.assert_output_contains("line 6", "skipped with its 1 event")
    assert feed.list_rows() == ["1", "2", "3"]


@pytest.mark.parametrize(
    "point", ["before-register", "after-register", "before-cycle:2", "after-cycle"]
)
def test_kill_duplicates_no_rows(tailrace, target, point):
    feed = Feed(tailrace, target)
    feed.add(*[make_maxwell_insert(key=(), n=n % 10) for n in range(9000)])
    feed.add(*[make_maxwell("delete", {"n": 3}, key=())] * 100, make_maxwell_insert(key=(), n=0.5))
    feed.sync("--memory", "1MiB", **make_failpoint_arguments(point))
    feed.sync("--memory", "1MiB")
    assert feed.list_rows("select count(*), sum(cast(n as decimal(9, 1))) from t") == [
        "8901|40200.5"
    ]


BAD_LINES = {
    '{"database":"shop","data":': "not valid JSON",
    "Processed a total of 2 messages": "not a JSON object",
    '{"id": 5}': "not an event",
    '{"a":' * 1025 + "1" + "}" * 1025: "deeper than 1,024",
    json.dumps(make_maxwell("upsert", {"id": 5})): "operation 'upsert'",
    json.dumps(make_maxwell_insert(id=5)).replace("5", '5, "id": 6'): "two values",
    json.dumps(make_maxwell_insert(id=5)).replace("5", "05"): "not valid JSON",
    "\t".join([json.dumps(make_maxwell_insert(id=5))] * 2): "in the place of a key",
    json.dumps(make_maxwell_insert(v=5)): "identifies no row",
}


def test_invalid_lines_are_rejected_and_adjacent_lines_applied(feed):
    for number, line in enumerate(BAD_LINES):
        feed.add(line, make_maxwell_insert(id=number))
    feed.sync(status=1).assert_output_contains("line 1:", "--on-error skip-row")
    assert list_sorted_tables(feed.target) == []
    feed.sync("--on-error", "skip-row", status=3)
    assert len(feed.list_rows()) == len(BAD_LINES)
    rejects = feed.list_rejects()
    for number, (reject, expected_text) in enumerate(zip(rejects, BAD_LINES.values(), strict=True)):
        assert reject["message"].startswith(f"line {2 * number + 1}:")
        assert expected_text in reject["message"]
    assert rejects[2]["new_row"] == {"message": '{"id": 5}'}
    feed.tailrace.run("drop", feed.path, feed.target.url, "--force")
    assert list_sorted_tables(feed.target) == ["t"]


def test_unsupported_feed_options_are_rejected(feed):
    feed.add(make_maxwell_insert(id=1))
    feed.sync("--feed", "canal", status=1).assert_output_contains("of Maxwell, not of Canal")
    feed.sync("--recopy", "t", status=2).assert_output_contains("--recopy '*'")
    feed.sync("--mode", "append", status=2).assert_output_contains("--mode merge")
    feed.tailrace.run("copy", feed.path, status=2).assert_output_contains("tailrace sync")
    feed.tailrace.run("sync", "nowhere.jsonl", feed.target.url, status=1).assert_output_contains(
        "nowhere"
    )
    feed.tailrace.run("sync", feed.target.url, "--feed", "canal", status=2).assert_output_contains(
        "--feed"
    )
    feed.path.write_text(to_json_lines(make_maxwell_insert(id=1)), encoding="utf-16")
    feed.sync(status=1).assert_output_contains("UTF-16")
    assert list_sorted_tables(feed.target) == []
