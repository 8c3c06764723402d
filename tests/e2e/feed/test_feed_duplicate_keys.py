"""Under a key that the source does not enforce, a feed's second row never replaces the first."""

import pytest

from support.feed_helpers import Feed, make_debezium, make_maxwell, make_maxwell_insert

KEY = "--key", "id"
MERGED = "--table", "east=t", "--table", "west=t"


@pytest.fixture
def feed(tailrace, postgres_target):
    return Feed(tailrace, postgres_target)


def make_insert(value, **position):
    return make_maxwell("insert", {"id": 1, "v": value}, key=(), **position)


@pytest.mark.parametrize("has_positions", [True, False])
def test_duplicate_of_a_declared_key_is_a_row_error(tailrace, target, has_positions):
    feed = Feed(tailrace, target)
    first, second = (
        make_insert(value, **({"xid": xid, "commit": True, "ts": xid} if has_positions else {}))
        for xid, value in enumerate("ab", 1)
    )
    feed.apply(first, options=KEY)
    feed.apply(second, status=1).assert_output_contains("line 2", "--key")
    feed.sync("--on-error", "skip-row", status=3)
    assert feed.list_rows() == ["1|a"]
    assert len(feed.list_rejects()) == 1


def test_duplicate_within_the_first_snapshot_is_a_row_error(feed):
    rows = [make_debezium("r", after={"id": 1, "v": value}) for value in "ab"]
    feed.apply(*rows, options=KEY, status=1).assert_output_contains("--key does not identify a row")
    feed.sync("--allow", "partial-history", status=1)
    feed.sync("--on-error", "skip-row", status=3)
    assert feed.list_rows() == ["1|a"]


def test_merged_tables_do_not_overwrite_each_other(feed):
    feed.apply(make_maxwell_insert("east", id=1, v="east"), options=MERGED)
    feed.apply(make_maxwell_insert("west", id=1, v="west"), status=1).assert_output_contains(
        "already has a row"
    )
    assert feed.list_rows() == ["1|east"]


def test_redelivery_is_no_duplicate_but_a_later_row_is(feed):
    events = [make_maxwell_insert(key=(), id=number, v="a") for number in range(40)]
    events.append(make_maxwell("update", {"id": 1, "v": "b"}, {"v": "a"}, key=()))
    feed.apply(*events, options=KEY)
    feed.apply(*events, make_maxwell_insert(key=(), id=40, v="a"))
    feed.apply(*events[-1:], make_maxwell_insert(key=(), id=40, v="a"), make_insert("c"), status=1)
    assert feed.list_rows("select count(*), max(v) from t") == ["41|b"]


def test_later_snapshot_replaces_rows(feed):
    feed.apply(make_debezium("c", after={"id": 1, "v": "a"}, lsn=8), options=KEY)
    feed.apply(make_debezium("r", after={"id": 1, "v": "b"}))
    assert feed.list_rows() == ["1|b"]


def test_insert_replaces_a_row_under_a_key_that_the_events_declare(feed):
    feed.apply(make_maxwell_insert(id=1, v="a"), options=KEY)
    feed.apply(make_maxwell_insert(id=1, v="b"))
    assert feed.list_rows() == ["1|b"]


def test_insert_replaces_a_row_that_the_mode_has_kept(feed):
    feed.target.sql("create table t (id int primary key, v text); insert into t values (1, 'a')")
    feed.apply(make_maxwell_insert(key=(), id=2, v="a"), options=(*KEY, "--mode", "merge"))
    feed.apply(make_insert("b"))
    assert feed.list_rows() == ["1|b", "2|a"]
