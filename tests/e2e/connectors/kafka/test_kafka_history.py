"""A topic's retained history is complete enough to load, and exposes no excluded column."""

import json
import re

import pytest
from confluent_kafka.admin import ConfigResource

from support.mysql_helpers import only_on

PARTIAL_HISTORY = "--allow=partial-history"
SECRET = "078-05-1120"


def read_payloads(kafka, topic):
    return [json.loads(item.value)["payload"] for item in kafka.read(topic) if item.value]


def make_insert(number):
    source = {"connector": "postgresql", "db": "shop", "schema": "public", "table": "items"}
    return {"id": number}, {"before": None, "after": {"id": number}, "source": source, "op": "c"}


def skip_offsets(kafka, topic):
    """Creates a gap of two offsets with an aborted transaction, to simulate compaction."""
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    kafka.produce(topic, [make_insert(0)], producer=producer)
    producer.abort_transaction()
    kafka.wait_for_markers(topic)


def test_created_topic_has_one_partition_and_never_expires(tailrace, source, kafka):
    source.sql("create table t (id int primary key)")
    tailrace.run("sync", source.url, kafka.url(kafka.name), "--once")
    topic = f"{kafka.name}.public.t"
    resource = ConfigResource("topic", topic)
    settings = kafka.admin.describe_configs([resource])[resource].result()
    assert [settings[name].value for name in ("retention.ms", "retention.bytes")] == ["-1", "-1"]
    assert kafka.partitions(topic) == [0]


def test_events_have_the_time_and_position_of_their_commit(tailrace, source, kafka):
    sync = "sync", source.url, kafka.url(kafka.name), "--once"
    now = "select floor(extract(epoch from clock_timestamp()) * 1000)::bigint"
    source.sql("create table t (id int primary key); insert into t values (1)")
    tailrace.run(*sync)
    [start_time] = source.sql(now)
    source.sql("insert into t values (2), (3)")
    source.sql("insert into t values (4)")
    [end_time] = source.sql(now)
    tailrace.run(*sync)

    snapshot, *changes = read_payloads(kafka, f"{kafka.name}.public.t")
    assert (snapshot["source"]["snapshot"], snapshot["source"]["position"]) == ("true", None)
    for event in changes:
        assert int(start_time) <= event["source"]["ts_ms"] <= int(end_time) < event["ts_ms"]
        assert event["source"]["snapshot"] == "false"
    first, second, third = (event["source"]["position"] for event in changes)
    assert first == second
    assert source.sql(f"select 1 where '{second}'::pg_lsn < '{third}'::pg_lsn") == ["1"]


@only_on("mariadb")
def test_binlog_events_have_the_time_and_position_of_their_commit(tailrace, mysql, kafka):
    source = mysql.database()
    sync = "sync", source.url, kafka.url(kafka.name), "--once"
    source.sql("create table t (id int primary key)")
    tailrace.run(*sync)
    source.sql("set timestamp = 1500000000; insert into t values (1); set timestamp = default")
    tailrace.run(*sync)
    [event] = read_payloads(kafka, f"{kafka.name}.public.t")
    assert event["source"]["ts_ms"] == 1_500_000_000_000
    assert re.fullmatch(r".+\.\d+:\d+", event["source"]["position"])


def test_expired_events_are_rejected_before_a_table_is_cleared(tailrace, kafka, postgres_target):
    topic = kafka.create(kafka.name)
    sync = "sync", kafka.url(topic), postgres_target.url
    kafka.produce(topic, map(make_insert, (1, 2)))
    tailrace.run(*sync, "--once")
    kafka.expire(topic, before=1)
    for options in ["--once"], []:
        run = tailrace.run(*sync, "--recopy=*", *options, status=1)
        run.assert_output_contains("earlier events are gone", "--allow partial-history")
        assert sorted(postgres_target.sql("select id from items")) == ["1", "2"]
    tailrace.run(*sync, "--once", "--recopy=*", PARTIAL_HISTORY)
    assert postgres_target.sql("select id from items") == ["2"]


def test_retained_snapshot_replaces_expired_events(tailrace, source, kafka, postgres_target):
    topic = f"{kafka.name}.public.t"
    write = "sync", source.url, kafka.url(kafka.name, {"partitions": 2}), "--once"
    read = "sync", kafka.url(topic), postgres_target.url, "--once"
    source.sql("create table t (id int primary key); insert into t select generate_series(1, 20)")
    tailrace.run(*write)
    tailrace.run(*read)
    source.sql("delete from t where id <= 10")
    tailrace.run(*write)
    kafka.wait_for_markers(topic)
    end_offsets = kafka.get_end_offsets(topic)
    for partition, end in enumerate(end_offsets):
        kafka.expire(topic, end, partition)
    tailrace.run(*read, status=1).assert_output_contains("retention")

    tailrace.run(*write, "--recopy=t")
    kafka.wait_for_markers(topic)
    for options in [], ["--recopy=*"]:
        tailrace.run(*read, *options)
        source.assert_same_rows(postgres_target, "select id from t")
    kafka.expire(topic, end_offsets[1] + 1, partition=1)
    tailrace.run(*read, "--recopy=*", status=1).assert_output_contains(
        topic, "--allow partial-history"
    )


@pytest.mark.parametrize(("retention_ms", "status"), [(1, 1), (3_600_000, 0)])
def test_gap_older_than_the_tombstone_retention_is_rejected(
    tailrace, kafka, postgres_target, retention_ms, status
):
    settings = {"cleanup.policy": "compact", "delete.retention.ms": str(retention_ms)}
    topic = kafka.create(kafka.name, settings=settings)
    sync = "sync", kafka.url(topic), postgres_target.url, "--once"
    kafka.produce(topic, [make_insert(1)])
    tailrace.run(*sync)
    kafka.produce(topic, [make_insert(2)])
    tailrace.run(*sync)
    skip_offsets(kafka, topic)
    kafka.produce(topic, [make_insert(3)])
    for _ in range(2):
        run = tailrace.run(*sync, status=status)
    if status:
        run.assert_output_contains("offsets 2 to 3", "delete.retention.ms", "--recopy '*'")
        tailrace.run(*sync, PARTIAL_HISTORY)
    assert sorted(postgres_target.sql("select id from items")) == ["1", "2", "3"]


def test_partition_increase_of_compacted_topic_is_rejected(tailrace, kafka, postgres_target):
    topic = kafka.create(kafka.name, 2, {"cleanup.policy": "compact"})
    sync = "sync", kafka.url(topic), postgres_target.url, "--once"
    kafka.produce(topic, [make_insert(1)])
    tailrace.run(*sync)
    tailrace.run(*sync)
    kafka.add_partitions(topic, 3)
    tailrace.run(*sync, status=1).assert_output_contains(
        "gained partitions", "--allow partial-history"
    )


def test_tombstone_deletes_from_the_table_that_its_topic_carries(tailrace, kafka, postgres_target):
    topic = kafka.create(f"{kafka.name}.routed", settings={"cleanup.policy": "compact"})
    sync = "sync", kafka.url(topic), postgres_target.url, "--once"
    kafka.produce(topic, map(make_insert, (1, 2)))
    tailrace.run(*sync)
    skip_offsets(kafka, topic)
    kafka.produce(topic, [({"id": 1}, None)])
    tailrace.run(*sync)
    assert postgres_target.sql("select id from items") == ["2"]


@pytest.mark.parametrize("option", ["--exclude-columns=t=ssn", "--columns=t=id"])
def test_events_with_an_excluded_column_are_reported_until_deleted(tailrace, source, kafka, option):
    topic = f"{kafka.name}.public.t"
    sync = "sync", source.url, kafka.url(kafka.name, {"partitions": 2}), "--once"
    source.sql(f"""
        create table t (id int primary key, ssn text);
        insert into t select generate_series(1, 9), '{SECRET}'""")
    tailrace.run(*sync)
    tailrace.run(*sync, option, "--recopy=t", status=3).assert_output_contains(
        topic, "excluded column ssn"
    )
    run = tailrace.run(*sync, status=3)

    offsets = re.search(r"kafka-delete-records: (\d+), (\d+)", run.output).groups()
    for partition, offset in enumerate(offsets):
        kafka.expire(topic, int(offset), partition)
    tailrace.run(*sync)
    events = read_payloads(kafka, topic)
    assert SECRET not in json.dumps(events)
    assert sorted(event["after"]["id"] for event in events if event["after"]) == list(range(1, 10))


def test_events_under_former_names_are_reported(tailrace, source, kafka):
    sync = "sync", source.url, kafka.url(kafka.name), "--once"
    source.sql(
        f"create table t (id int primary key, ssn text); insert into t values (1, '{SECRET}')"
    )
    tailrace.run(*sync)
    source.sql("alter table t rename ssn to tax_id; alter table t rename to u")
    run = tailrace.run(*sync, "--exclude-columns=u=tax_id", "--recopy=u", status=3)
    run.assert_output_contains(f"{kafka.name}.public.t has events with the excluded column ssn")


def test_reject_with_an_excluded_column_is_reported(tailrace, source, kafka):
    sync = "sync", source.url, kafka.url(kafka.name), "--once", "--on-error=skip-row"
    source.sql(f"""
        create table t (id int primary key, ssn text);
        insert into t values (1, '{SECRET}' || repeat('x', 2000000))""")
    tailrace.run(*sync, status=3)
    for options in ["--exclude-columns=t=ssn", "--recopy=t"], []:
        run = tailrace.run(*sync, *options, status=3)
        run.assert_output_contains(f"_tailrace.{kafka.name}", "max.compaction.lag.ms")
