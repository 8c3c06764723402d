"""Redelivered events are applied once, and no other event is skipped."""

import os
import re
import signal
from pathlib import Path

import pytest

from support.feed_helpers import (
    Feed,
    make_canal,
    make_debezium,
    make_maxwell,
    make_maxwell_insert,
    make_wal2json,
    to_json_lines,
)

ALLOW = "--allow", "partial-history"
TOTALS = "select count(*), count(distinct n) from t"


@pytest.fixture
def feed(tailrace, postgres_target):
    return Feed(tailrace, postgres_target)


def make_binlog_event(number, row, **source):
    position = {"file": f"binlog.{9 + number // 2:06}", "pos": 400, "row": number % 2}
    return [make_debezium("c", after=row, **{**position, **source})]


def make_postgres_event(number, row):
    # Transactions that commit later have earlier write positions.
    lsn = 9_000_000 - number
    return [make_debezium("c", after=row, lsn=lsn, txId=7, sequence=f'["{number + 1}","{lsn}"]')]


def make_sql_server_event(number, row):
    lsn = f"00000027:{number + 1:08x}:0003"
    return [make_debezium("c", after=row, commit_lsn=lsn, change_lsn=lsn, event_serial_no=1)]


def make_maxwell_event(number, row):
    offset = {"commit": True} if number % 2 else {"xoffset": 0}
    return [
        make_maxwell(
            "insert", row, key=(), ts=1000 + number // 2, xid=900_000 - number // 2, **offset
        )
    ]


def make_goldengate_event(number, row):
    return [{"table": "t", "op_type": "I", "pos": f"{number + 1:020}", "after": row}]


def make_wal2json_1_event(number, row):
    columns = {"columnnames": ["n"], "columntypes": ["integer"], "columnvalues": [row["n"]]}
    return [
        {"nextlsn": f"0/{number + 1:X}", "change": [{"kind": "insert", "table": "t", **columns}]}
    ]


def make_wal2json_2_event(number, row):
    change = {**make_wal2json("I", row), "lsn": f"0/{90_000 - number:X}"}
    return [{"action": "B", "nextlsn": f"1/{number:X}"}, change, {"action": "C"}]


def make_events(make_event, numbers, value=None):
    return [
        event
        for number in numbers
        for event in make_event(number, {"n": number if value is None else value})
    ]


@pytest.mark.parametrize(
    "make_event",
    [
        make_binlog_event,
        make_postgres_event,
        make_sql_server_event,
        make_maxwell_event,
        make_goldengate_event,
        make_wal2json_1_event,
        make_wal2json_2_event,
    ],
)
def test_identical_rows_arrive_once_each(feed, make_event):
    feed.apply(*make_events(make_event, [0, 1, 2, 1, 2, 3], value=5))
    assert feed.list_rows(TOTALS) == ["4|1"]
    feed.apply(*make_events(make_event, [1, 2], value=5))
    feed.apply(*make_events(make_event, [3, 4], value=5))
    assert feed.list_rows(TOTALS) == ["5|1"]


@pytest.mark.parametrize("make_event", [make_binlog_event, make_maxwell_event])
def test_redelivery_may_start_before_the_stored_window(feed, make_event):
    feed.apply(*make_events(make_event, range(5000)))
    feed.apply(*make_events(make_event, range(10, 5010)))
    assert feed.list_rows(TOTALS) == ["5010|5010"]


def test_input_that_ends_before_the_stored_window_stops_until_the_window_follows(feed):
    feed.apply(*make_events(make_binlog_event, range(5000)))
    run = feed.apply(*make_events(make_binlog_event, range(10, 100)), status=1)
    run.assert_output_contains("line 5001", "either new or redelivered")
    feed.apply(*make_events(make_binlog_event, range(100, 5010)))
    assert feed.list_rows(TOTALS) == ["5010|5010"]


def test_events_skipped_in_an_earlier_cycle_fail_the_run_unless_confirmed(feed):
    feed.apply(*make_events(make_binlog_event, range(5000)))
    feed.add(*make_events(make_binlog_event, range(10, 100)))
    feed.add(*[make_maxwell_insert("u", id=1, padding="x" * 2**20)] * 20)
    feed.sync("--memory", "16MB", status=1).assert_output_contains("were skipped", *ALLOW)
    feed.apply(*make_events(make_binlog_event, range(100, 5010)))
    assert feed.list_rows(TOTALS) == ["5010|5010"]


def test_unconfirmed_older_events_are_applied_if_allowed(feed):
    feed.apply(*make_events(make_binlog_event, range(0, 10_000, 2)))
    feed.apply(*make_events(make_binlog_event, range(1, 20, 2)), options=ALLOW)
    assert feed.list_rows(TOTALS) == ["5010|5010"]


@pytest.mark.parametrize(
    ("make_event", "time_field", "time_format"),
    [
        (make_goldengate_event, "op_ts", "2026-{}-01 00:00:00.000000"),
        (make_wal2json_1_event, "timestamp", "2026-{}-01 00:00:00.5+02"),
    ],
)
def test_later_source_time_identifies_a_reset_log(feed, make_event, time_field, time_format):
    for month, numbers in ("01", range(100, 5100)), ("06", range(10)):
        timestamp = {time_field: time_format.format(month)}
        feed.apply(*[event | timestamp for event in make_events(make_event, numbers)])
    assert feed.list_rows(TOTALS) == ["5010|5010"]


def make_transaction_event(op, before, after, emitted_at_ms=1000, **source):
    position = {"file": "binlog.000001", "pos": 400, "row": 0, "gtid": "g:1", **source}
    return {**make_debezium(op, before, after, **position), "ts_ms": emitted_at_ms}


@pytest.mark.parametrize("binlog_offset", [400, 0])
def test_updates_that_share_a_binlog_position_are_all_applied(feed, binlog_offset):
    zero, one = {"id": 1, "v": 0}, {"id": 1, "v": 1}
    changes = [("c", None, zero), ("u", zero, one), ("u", one, zero), ("u", zero, one)]
    events = [
        make_transaction_event(*change, emitted_at_ms=5000 * (index + 1), pos=binlog_offset)
        for index, change in enumerate(changes)
    ]
    feed.apply(*events, options=("--key", "id"))
    assert feed.list_rows() == ["1|1"]


def test_identical_statements_of_a_compressed_transaction_all_arrive(feed):
    statement = [make_transaction_event("c", None, {"n": 1}, row=index) for index in (0, 1)]
    next_transaction = make_transaction_event("c", None, {"n": 1}, gtid="g:2")
    feed.apply(*statement, *statement, next_transaction)
    feed.apply(*statement, *statement, next_transaction)
    assert feed.list_rows(TOTALS) == ["5|1"]


def test_identical_maxwell_rows_without_xid_all_arrive(feed):
    feed.apply(*[make_maxwell("insert", {"n": 1}, key=(), ts=1, position="binlog.000001:400")] * 3)
    assert feed.list_rows(TOTALS) == ["3|1"]


def test_unordered_positions_hold_back_an_old_redelivery_across_runs(feed):
    feed.apply(*make_events(make_maxwell_event, range(5000)))
    run = feed.apply(*make_events(make_maxwell_event, range(10, 100)), status=1)
    run.assert_output_contains("line 5001", "either new or redelivered")
    assert feed.list_rows(TOTALS) == ["5000|5000"]
    feed.apply(*make_events(make_maxwell_event, range(100, 5010)))
    assert feed.list_rows(TOTALS) == ["5010|5010"]


def test_lower_positions_of_another_partition_or_log_are_applied(feed):
    feed.apply(*make_events(make_binlog_event, range(0, 10_000, 2)))
    feed.apply(*make_events(make_binlog_event, range(1, 10_000, 2)))
    feed.apply(*make_binlog_event(0, {"n": -1}, ts_ms=5))
    assert feed.list_rows(TOTALS) == ["10001|10001"]


def test_position_may_be_a_string(feed):
    feed.apply(*[make_maxwell("insert", {"n": 1}, key=(), xid="7", xoffset="0")] * 2)
    assert feed.list_rows() == ["1"]


def test_rows_that_share_a_position_all_arrive(feed):
    def make_snapshot_event(emitted_at):
        return {**make_debezium("c", after={"n": 1}, lsn=70, txId=7), "ts_ms": emitted_at}

    snapshot_row = make_debezium("c", after={"n": 1}, snapshot="true", file="b.1", pos=4, row=0)
    feed.apply(snapshot_row, snapshot_row, make_snapshot_event(1000), make_snapshot_event(1000))
    feed.apply(make_snapshot_event(1001))
    assert feed.list_rows(TOTALS) == ["5|1"]
    feed.apply(*[make_snapshot_event(2500)] * 2, status=1).assert_output_contains(
        "line 6", "either new or redelivered"
    )
    feed.sync(*ALLOW)
    assert feed.list_rows(TOTALS) == ["7|1"]


def test_second_snapshot_of_a_keyless_table_fails_the_run(feed):
    first_row = make_debezium("r", after={"n": 1}, snapshot="first")
    feed.apply(first_row)
    feed.apply(first_row, status=1).assert_output_contains("line 2", "new snapshot")
    assert feed.list_rows() == ["1"]


def test_redelivered_key_change_takes_no_values_from_another_row(feed):
    changes = [
        make_maxwell("update", {"id": 2}, {"id": 1}, xid=2, commit=True),
        make_maxwell("insert", {"id": 1, "v": "second"}, xid=3, commit=True),
    ]
    feed.apply(make_maxwell("insert", {"id": 1, "v": "first"}, xid=1, commit=True), *changes)
    feed.apply(*changes)
    assert feed.list_rows() == ["1|second", "2|first"]


def test_redelivered_snapshot_row_is_followed_by_its_changes(feed):
    events = (
        make_debezium("r", after={"id": 1, "v": "a"}),
        make_debezium("u", after={"id": 1, "v": "b"}, lsn=8),
    )
    feed.apply(*events, options=("--key", "id"))
    feed.apply(*events)
    assert feed.list_rows() == ["1|b"]


def test_table_selected_later_is_backfilled_without_duplicating_others(feed):
    feed.add(make_maxwell_insert(key=(), n=1), "unreadable", make_maxwell_insert("u", key=(), n=1))
    feed.sync("--table", "t", "--on-error", "skip-row", status=3)
    both_tables = "--table", "t", "--table", "u"
    feed.add(make_maxwell_insert(key=(), n=2), make_maxwell_insert("u", key=(), n=2))
    feed.sync(*both_tables, "--dry-run").assert_output_contains("shop.u")
    feed.sync(*both_tables)
    feed.sync()
    assert feed.list_rows() == feed.list_rows("table u") == ["1", "2"]
    assert len(feed.list_rejects()) == 1


def test_table_selected_again_gets_all_its_events(feed):
    def make_insert(table, number):
        return make_maxwell("insert", {"id": number}, table=table, xid=number, commit=True)

    feed.apply(make_insert("t", 1), make_insert("u", 2))
    feed.apply(make_insert("u", 3), make_insert("t", 4), options=("--table", "t"))
    feed.sync("--table", "t", "--table", "u", "--mode", "replace")
    assert feed.list_rows("table u") == ["2", "3"]


def test_invalid_event_of_table_selected_later_fails_the_run(feed):
    bad_event = {**make_canal("INSERT", [{"id": "1", "v": "7"}], {"v": "enum('x')"}), "table": "u"}
    feed.apply(make_maxwell_insert(id=1), bad_event, options=("--table", "t"))
    feed.sync("--table", "t", "--table", "u", status=1).assert_output_contains("line 2", "no label")


def test_replaced_file_is_not_read_again_for_a_new_table(feed):
    feed.apply(make_maxwell_insert(id=1), make_maxwell_insert("u", id=1), options=("--table", "t"))
    feed.path.write_text(to_json_lines(make_maxwell_insert(id=7), make_maxwell_insert("u", id=7)))
    feed.sync("--table", "*", status=1).assert_output_contains("replaced or edited")


def sync_pipe(feed, text, *options, status=0):
    read_end, write_end = os.pipe()
    os.write(write_end, text.encode())
    os.close(write_end)
    run = feed.tailrace.start("sync", "-", feed.target.url, *options, stdin=read_end)
    os.close(read_end)
    run.wait(status)
    return run


def test_pipe_cannot_be_read_again_for_a_new_table(feed):
    sync_pipe(
        feed,
        to_json_lines(make_maxwell_insert(id=1), make_maxwell_insert("u", id=1)),
        "--table",
        "t",
    )
    later_events = to_json_lines(make_maxwell_insert("u", id=2))
    sync_pipe(feed, later_events, "--table", "*", status=1).assert_output_contains(*ALLOW)
    sync_pipe(feed, later_events, "--table", "*", *ALLOW)
    assert feed.list_rows("table u") == ["2"]


def test_failed_pipe_saves_its_unapplied_input(feed, tmp_path):
    feed.tailrace.environment = {"TMPDIR": str(tmp_path)}
    sync_pipe(feed, to_json_lines(make_maxwell_insert(id=1)))
    run = sync_pipe(
        feed,
        to_json_lines(make_maxwell_insert(id=2), "unreadable", make_maxwell_insert(id=3)),
        status=1,
    )
    [path] = re.findall(r"\S+tailrace-unapplied-\w+\.jsonl", run.output)
    sync_pipe(feed, to_json_lines(make_maxwell_insert(id=4)), status=1).assert_output_contains(
        "are missing", *ALLOW
    )
    sync_pipe(feed, Path(path).read_text().replace("unreadable", ""), *ALLOW)
    assert feed.list_rows() == ["1", "2", "3"]


def test_failed_pipe_saves_no_excluded_value(feed, tmp_path):
    feed.tailrace.environment = {"TMPDIR": str(tmp_path)}
    events = to_json_lines(make_maxwell_insert(id=1, ssn="secret"), "unreadable")
    sync_pipe(feed, events, "--exclude-columns", "ssn", status=1).assert_output_contains("are lost")
    assert list(tmp_path.glob("tailrace-unapplied-*")) == []


def test_killed_pipe_is_not_resumed_silently(feed):
    read_end, write_end = os.pipe()
    run = feed.tailrace.start("sync", "-", feed.target.url, stdin=read_end)
    run.wait_for_output("following")
    run.send(signal.SIGKILL)
    run.wait(-signal.SIGKILL)
    os.close(read_end)
    os.close(write_end)
    sync_pipe(feed, to_json_lines(make_maxwell_insert(id=1)), status=1).assert_output_contains(
        "was killed"
    )
    sync_pipe(feed, to_json_lines(make_maxwell_insert(id=1)), "--recopy", "*")
    assert feed.list_rows() == ["1"]
