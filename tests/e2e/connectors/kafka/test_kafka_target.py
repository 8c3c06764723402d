"""Kafka as a target: each change yields exactly one Debezium event, even after crashes."""

import base64
import json
import signal
from collections import Counter
from itertools import zip_longest

import pytest
from confluent_kafka.admin import NewPartitions

from harness.assertions import wait_until
from harness.faults.failpoints import make_failpoint_arguments
from harness.samples.type_samples import COMMON, OTHER
from harness.servers.host_resources import reserve_port
from harness.servers.kafka_server import PASSWORD, USER
from support.kafka_helpers import TopicTarget

UNAVAILABLE = "__debezium_unavailable_value"
KEYLESS = "create table bag (n int); alter table bag replica identity full;"


@pytest.fixture
def topics(kafka):
    return TopicTarget(kafka)


def get_fields(value):
    return {field["field"]: field for field in value["schema"]["fields"][1]["fields"]}


def encode_base64(data):
    return base64.b64encode(data).decode()


def kill_at(point, tailrace, source, topics, *options):
    tailrace.sync_once(source, topics, *options, **make_failpoint_arguments(point))


def test_changes_become_keyed_debezium_events(tailrace, source, kafka, topics):
    source.sql(f"""
        create table t (id int primary key, note text); {KEYLESS}
        insert into t select n, 'old' from generate_series(1, 12) n;
        insert into bag values (1), (1), (2)""")
    tailrace.sync_once(source, topics, "--dry-run").assert_output_contains(
        topics.get_topic_name("t")
    )
    assert not [t for t in kafka.admin.list_topics(timeout=30).topics if kafka.name in t]
    tailrace.sync_once(source, topics)
    source.sql("""
        insert into t values (13, 'new'); update t set note = 'changed' where id = 1;
        delete from t where id = 2; update t set id = 14 where id = 3;
        update bag set n = 3 where n = 2;
        delete from bag where ctid = (select min(ctid) from bag where n = 1)""")
    tailrace.sync_once(source, topics)

    topics.assert_same_rows(source, "t", "bag")
    messages = topics.read_messages("t")
    history = {}
    for message in messages:
        op = json.loads(message.value)["payload"]["op"] if message.value else "-"
        key = json.loads(message.key)["payload"]["id"]
        history[key] = history.get(key, "") + op
    assert {key: ops for key, ops in history.items() if ops != "r"} == {
        1: "ru",
        2: "rd-",
        3: "rd-",
        13: "c",
        14: "c",
    }
    # The expected partition is the one that Java's partitioner assigns to the key's text.
    reference_topic = kafka.create(f"{kafka.name}-witness", 3)
    kafka.produce(reference_topic, [(str(key), "") for key in history])
    assert {(json.loads(m.key)["payload"]["id"], m.partition) for m in messages} == {
        (int(m.key), m.partition) for m in kafka.read(reference_topic)
    }
    assert {(message.key, message.partition) for message in topics.read_messages("bag")} == {
        (None, 0)
    }

    value = json.loads(messages[0].value)
    assert value["schema"]["name"] == topics.get_topic_name("t") + ".Envelope"
    assert [field["field"] for field in value["schema"]["fields"]] == list(value["payload"])
    origin = value["payload"]["source"]
    assert [origin[name] for name in ("connector", "db", "schema", "table")] == [
        "tailrace",
        source.url.rpartition("/")[2],
        "public",
        "t",
    ]

    [status] = tailrace.run("status", topics.url, "--json").json()["pipelines"]
    assert (status["name"], status["running"]) == ("default", False)
    tailrace.run("drop", source.url, topics.url)
    assert source.slots() == []
    assert tailrace.run("status", topics.url, "--json").json()["pipelines"] == []
    assert topics.read_messages("t") == messages


# Column type, value, suffix of the field's type name, and expected JSON value.
VALUES = [
    ("bool", "true", "boolean", True),
    ("smallint", "-32768", "int16", -32768),
    ("bigint", "9223372036854775807", "int64", 2**63 - 1),
    ("real", "0.1", "float", 0.1),
    ("float8", "-0", "double", -0.0),
    ("float8", "-Infinity", "double", "-Infinity"),
    ("numeric(9,2)", "1.28", "Decimal", encode_base64(b"\x00\x80")),
    ("numeric(9,2)", "-1.28", "Decimal", encode_base64(b"\x80")),
    ("numeric(9,2)", "-2.56", "Decimal", encode_base64(b"\xff\x00")),
    ("numeric(9,2)", "0", "Decimal", encode_base64(b"\x00")),
    ("numeric(40,1)", "-1e38", "Decimal", encode_base64((-(10**39)).to_bytes(17, signed=True))),
    ("numeric(9,2)", "NaN", "string", "NaN"),
    ("numeric", "1.500", "string", "1.500"),
    ("text", 'é"\\\n\x01😀', "string", 'é"\\\n\x01😀'),
    ("bytea", r"\x00ff", "bytes", encode_base64(b"\x00\xff")),
    ("json", '{"a":  1}', "Json", '{"a":  1}'),
    ("uuid", "0" * 31 + "a", "Uuid", "00000000-0000-0000-0000-00000000000a"),
    ("date", "1969-12-31", "Date", -1),
    ("date", "infinity", "string", "infinity"),
    ("time", "24:00", "MicroTime", 86_400_000_000),
    ("timestamp", "1969-12-31 23:59:59.999999", "MicroTimestamp", -1),
    ("timestamp", "infinity", "MicroTimestamp", 9223372036825200000),
    ("timestamp", "294276-12-31", "string", "294276-12-31 00:00:00"),
    ("timestamptz", "2026-01-01 01:00:00.5+01", "ZonedTimestamp", "2026-01-01T00:00:00.5Z"),
    ("timestamptz", "-infinity", "ZonedTimestamp", "-infinity"),
    ("timestamptz", "0044-03-15 00:00+00 BC", "string", "0044-03-15 00:00:00+00 BC"),
    ("int[]", "{1,NULL}", "string", "{1,NULL}"),
    ("inet", "10.0.0.0/8", "string", "10.0.0.0/8"),
]


def test_values_are_encoded_exactly(tailrace, source, topics):
    columns = ", ".join(f"c{n} {kind}" for n, (kind, *_) in enumerate(VALUES))
    row = ", ".join(f"'{text}'" for _, text, *_ in VALUES)
    source.sql(f"create table t (id int primary key, {columns}); insert into t values (1, {row})")
    tailrace.sync_once(source, topics)
    source.sql(f"insert into t values (2, {row}); insert into t values (3)")
    tailrace.sync_once(source, topics)

    values = {value["payload"]["after"]["id"]: value for value in topics.values("t")}
    for value in values[1], values[2]:
        after, fields = value["payload"]["after"], get_fields(value)
        for n, (kind, text, form, expected) in enumerate(VALUES):
            field = fields[f"c{n}"]
            actual = field.get("name", field["type"]).rpartition(".")[2], repr(after[f"c{n}"])
            assert actual == (form, repr(expected)), (kind, text)
    # A value that must be encoded as text changes the schema of that event only.
    parameters = get_fields(values[3])["c11"]["parameters"]
    assert (parameters["scale"], json.loads(parameters["tailrace.type"])["size"]) == ("2", 9)


def test_all_types_round_trip_through_topic(tailrace, source, kafka, topics, postgres_target):
    # Money is read back as a plain number.
    samples = {kind: values for kind, values in (COMMON | OTHER).items() if kind != "money"}
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(samples))
    source.sql(
        f"create table t (id int primary key, {columns}); alter table t replica identity full"
    )
    with source.connect() as session:
        for n, row in enumerate(zip_longest(*samples.values())):
            session.execute(f"insert into t values ({n}{', %s' * len(row)})", row)
    tailrace.sync_once(source, topics)
    source.sql("update t set id = id + 100 where id % 2 = 0")
    tailrace.sync_once(source, topics)
    tailrace.run("sync", kafka.url(f"{kafka.name}.*"), postgres_target.url, "--once")
    source.assert_same_rows(postgres_target, "select * from t")


def test_absent_values_get_placeholder_and_invalid_rows_are_rejected(tailrace, source, topics):
    source.sql("""
        create table t (id int primary key, note text, big text, blob bytea);
        alter table t alter big set storage external, alter blob set storage external;
        insert into t select n, '', repeat('x', 3000), repeat('y', 3000)::bytea
        from generate_series(1, 3) n""")
    tailrace.sync_once(source, topics).assert_output_contains(
        "change of key", "replica identity full"
    )
    source.sql(f"""
        update t set note = 'plain' where id = 1; update t set note = '{UNAVAILABLE}' where id = 2;
        update t set id = 4 where id = 3; insert into t values (5, repeat('z', 1100000))""")
    stopped = tailrace.sync_once(source, topics, status=1)
    stopped.assert_output_contains("public.t", "key changed", "replica identity full")
    assert topics.count_operations("t") == {"r": 3}

    tailrace.sync_once(source, topics, "--on-error=skip-row", status=3)
    assert topics.count_operations("t") == {"r": 3, "u": 2}
    updates = {e["after"]["id"]: e for e in topics.read_events("t") if e["op"] == "u"}
    marks = {"big": UNAVAILABLE, "blob": encode_base64(UNAVAILABLE.encode())}
    assert updates[1]["after"] == {"id": 1, "note": "plain", **marks}
    assert updates[2]["after"] == {"id": 2, "note": UNAVAILABLE}
    assert [updates[n]["source"].get("literal") for n in (1, 2)] == [None, True]

    tailrace.run("rejects", topics.url).assert_output_contains(
        "id=4", "id=5", "the limit for topic"
    )
    topics.configure("t", "max.message.bytes", "2000000")
    tailrace.run("rejects", topics.url, "--retry", status=3).assert_output_excludes("id=5")
    assert [e["after"]["note"] for e in topics.read_events("t") if e["op"] == "c"] == [
        "z" * 1_100_000
    ]


def test_truncates_and_snapshots_start_epochs(tailrace, source, kafka, topics):
    names = "cut", "grown", "filled", "renamed", "spread"
    for name in names:
        source.sql(f"""
            create table {name} (id int primary key, v int);
            insert into {name} select n, n from generate_series(1, 4) n""")
    tailrace.sync_once(source, topics)
    source.sql("""
        insert into cut values (5, 5); truncate cut; insert into cut values (1, 6), (7, 7);
        alter table grown add extra int; insert into grown values (5, 5, 5);
        alter table filled add extra int default 9;
        alter table renamed rename v to w""")
    spread = topics.get_topic_name("spread")
    kafka.admin.create_partitions([NewPartitions(spread, 4)])[spread].result(30)
    wait_until("the new partition", lambda: len(kafka.partitions(spread)) == 4)
    tailrace.sync_once(source, topics, status=1).assert_output_contains("4 partitions", "--recopy")
    tailrace.sync_once(source, topics, "--recopy=spread")

    topics.assert_same_rows(source, "cut", "filled", "renamed", "spread")
    epochs = Counter((e["source"]["epoch"], e["op"]) for e in topics.read_events("cut"))
    first, second = sorted({epoch for epoch, _ in epochs})
    assert epochs == {(first, "r"): 4, (first, "c"): 1, (second, "t"): 1, (second, "c"): 2}
    assert topics.count_operations("grown") == {"r": 4, "c": 1}
    assert "5|5|5" in topics.rows("grown")
    assert topics.count_operations("filled") == {"r": 8, "t": 1}


def test_delivery_is_exactly_once_after_kills(tailrace, source, topics):
    source.sql(f"{KEYLESS} insert into bag values (1), (1)")
    kill_at("before-copy", tailrace, source, topics)
    for point in "after-copy", "before-cycle", "after-cycle":
        source.sql("insert into bag select 2 from generate_series(1, 2000)")
        kill_at(point, tailrace, source, topics)
    tailrace.sync_once(source, topics)
    assert topics.count_operations("bag") == {"r": 2002, "c": 4000}


def test_large_initial_load_is_chunked_and_restarts_after_failure(tailrace, source, topics):
    source.sql("""
        create table t (id int primary key, pad text);
        insert into t select n, repeat('x', 2000) from generate_series(1, 3000) n""")
    kill_at("after-part", tailrace, source, topics, "--memory=1MiB")
    wait_until("the first part", lambda: topics.count_operations("t"))
    assert topics.count_operations("t")["r"] < 3000
    source.sql("delete from t where id < 10")
    tailrace.sync_once(source, topics, "--memory=1MiB")
    topics.assert_same_rows(source, "t")
    assert topics.count_operations("t")["t"] == 1


def test_changes_during_initial_load_arrive_once(tailrace, source, topics):
    source.sql(f"""
        {KEYLESS} create table t (id int primary key, n int, pad text);
        insert into t select n, 0, repeat('x', 1000) from generate_series(1, 5000) n""")
    run = tailrace.start_sync(source, topics, "--memory=1MiB", "--table=bag", "--interval=10ms")
    run.wait_for_output("following 1 table")
    run.stop()
    run = tailrace.start_sync(source, topics, "--memory=1MiB", "--table=*", "--interval=10ms")
    with source.connect() as session:

        def write_until_copied():
            session.execute("update t set n = n + 1 where id = 1; insert into bag values (1)")
            session.commit()
            return "following 2 tables" in run.output

        run.wait_until("the copy", write_until_copied)
    run.stop()
    tailrace.sync_once(source, topics)
    topics.assert_same_rows(source, "t", "bag")


@pytest.mark.parametrize("paused", [False, True])
def test_second_process_fences_the_first(tailrace, source, topics, paused):
    source.sql(KEYLESS)
    old = tailrace.start_sync(source, topics)
    old.wait_for_output("following 1 table")
    tailrace.run("status", topics.url).assert_output_contains("running")
    old.assert_running()
    if paused:
        old.send(signal.SIGSTOP)
        source.sql("""
            select pg_terminate_backend(active_pid) from pg_replication_slots
            where database = current_database()""")
    source.sql("insert into bag values (1)")
    new = tailrace.start_sync(source, topics)
    if paused:
        new.wait_for_output("following 1 table")
        old.send(signal.SIGCONT)
    old.wait(status=1, timeout=20)
    old.assert_output_contains("another process")
    source.sql("insert into bag values (2)")
    new.wait_until("both rows", lambda: topics.rows("bag") == ["1", "2"])
    new.stop()


def test_run_from_another_source_does_not_fence_running_process(tailrace, source, topics):
    source.sql(KEYLESS)
    running = tailrace.start_sync(source, topics)
    running.wait_for_output("following 1 table")
    (tailrace.directory / "other.jsonl").touch()
    tailrace.run("sync", "other.jsonl", topics.url, status=1).assert_output_contains(
        "different source"
    )
    source.sql("insert into bag values (1)")
    running.wait_until("the row", lambda: topics.rows("bag") == ["1"])
    running.stop()


def test_compacted_topic_gets_a_snapshot_for_a_wider_key(tailrace, source, topics):
    source.sql("create table t (id varchar(5) primary key); insert into t values ('a')")
    tailrace.sync_once(source, topics)
    topics.configure("t", "cleanup.policy", "compact")
    source.sql("alter table t alter id type varchar(9)")
    tailrace.sync_once(source, topics)
    assert topics.count_operations("t") == {"r": 2, "t": 1}


def test_duplicate_of_a_declared_key_stays_in_the_topic(
    tailrace, source, kafka, topics, postgres_target
):
    source.sql(KEYLESS + "alter table bag add v text; insert into bag values (1, 'a')")
    reader = "sync", kafka.url(topics.get_topic_name("bag")), postgres_target.url, "--once"
    tailrace.sync_once(source, topics, "--key=n")
    tailrace.run(*reader)
    source.sql("insert into bag values (1, 'b')")
    tailrace.sync_once(source, topics)
    tailrace.run(*reader, status=1).assert_output_contains("another row has this key")
    assert postgres_target.sql("table bag") == ["1|a"]

    topics.configure("bag", "cleanup.policy", "compact")
    tailrace.sync_once(source, topics, status=1).assert_output_contains(
        "compaction would lose a row"
    )
    tailrace.sync_once(source, topics, "--allow=partial-history")


def test_compacted_topic_is_refused_if_updates_may_omit_values(tailrace, source, topics):
    source.sql("create table t (id int primary key, v text); insert into t values (1, 'a')")
    tailrace.sync_once(source, topics)
    topics.configure("t", "cleanup.policy", "compact")
    tailrace.sync_once(source, topics, status=1).assert_output_contains("later events omit")
    tailrace.sync_once(source, topics, "--allow=partial-history")


def test_null_in_a_key_is_a_row_error(tailrace, source, topics):
    source.sql(KEYLESS + "insert into bag values (1), (null)")
    tailrace.sync_once(source, topics, "--key=n", status=1).assert_output_contains(
        "column n", "NULL"
    )
    tailrace.sync_once(source, topics, "--key=n", "--on-error=skip-row", status=3)
    assert topics.rows("bag") == ["1"]


def test_transaction_timeout_is_an_error(tailrace, source, kafka, topics):
    source.sql(KEYLESS)
    tailrace.sync_once(source, topics)
    source.sql("insert into bag select generate_series(1, 2000)")
    # Each event is sent separately, after a delay.
    slow = {"queue.buffering.max.messages": 1, "linger.ms": 20, "transaction.timeout.ms": 1000}
    run = tailrace.start_sync(source, TopicTarget(kafka, **slow))
    run.wait(status=1)
    run.assert_output_contains("took longer", "transaction.timeout.ms")
    tailrace.sync_once(source, topics)
    assert topics.count_operations("bag") == {"c": 2000}


def test_topics_in_use_are_rejected(tailrace, source, kafka, topics):
    source.sql("""
        create table t (id int primary key); insert into t values (1);
        create table "a b" (id int primary key); create table "a.b" (id int primary key)""")
    kafka.create(topics.get_topic_name("t"), settings={"cleanup.policy": "compact"})
    kafka.produce(topics.get_topic_name("t"), [("foreign", None)])
    refused = tailrace.sync_once(source, topics, status=1)
    refused.assert_output_contains(
        "already holds rows", "collides in Kafka", "public.a b", "public.a.b"
    )
    assert source.slots() == []
    options = "--table=t", "--mode=merge", "--deletes=mark", "--loaded-at=yes", "--strategy=merge"
    refused = tailrace.sync_once(source, topics, *options, status=1)
    refused.assert_output_contains(
        "no --mode merge", "no --deletes mark", "no --loaded-at", "--strategy"
    )

    tailrace.sync_once(source, topics, "--table=t", "--mode=replace")
    assert [event["op"] for event in topics.read_events("t")] == ["t", "r"]
    other = tailrace.sync_once(source, topics, "--table=t", "--mode=replace", "--name=b", status=1)
    other.assert_output_contains("belongs to pipeline 'default'")
    kafka.delete(topics.get_topic_name("t"))
    tailrace.sync_once(source, topics, status=1).assert_output_contains(
        "does not exist", "--recopy"
    )


def test_usage_errors_are_reported_without_secrets(tailrace):
    broker_url, secret = f"kafka://127.0.0.1:{reserve_port()}", "sasl.password=hunter2"
    source = f"postgres://127.0.0.1:{reserve_port()}/db"
    for arguments, expected_text in [
        (
            ["status", f"{broker_url}/p?{secret}&sasl.pasword=hunter2"],
            "No such configuration property",
        ),
        (["status", f"{broker_url}/p?{secret}&request.required.acks=1"], "sets acks"),
        (["status", f"{broker_url}/p?{secret}&transactional.id=x"], "sets transactional.id"),
        (["status", f"{broker_url}/p?sasl.password=a&hunter2"], "without a value"),
        (["status", f"{broker_url}/p?partitions=0"], "invalid value for partitions"),
        (["status", f"{broker_url}/p?config=missing"], "cannot be read"),
        (["status", f"{broker_url}/a*"], "not a valid topic prefix"),
        (["status", broker_url], "has no prefix"),
        (["status", "kafka://me:hunter2@127.0.0.1/p"], "credentials"),
        (
            ["status", f"{broker_url}/p", f"{broker_url}/p?ssl.key.pem=a b\nhunter2"],
            "unexpected argument",
        ),
        (["copy", source, f"{broker_url}/p"], "tailrace sync"),
        (["verify", source, f"{broker_url}/p"], "no rows to verify"),
    ]:
        run = tailrace.run(*arguments, status=2)
        assert expected_text in run.output
        assert "hunter2" not in run.output


def test_authentication_succeeds_or_fails_immediately(tailrace, source, kafka, tmp_path):
    source.sql(KEYLESS)
    (tmp_path / "login").write_text(
        f"# A comment.\nsecurity.protocol = sasl_ssl\nsasl.mechanism=PLAIN\n"
        f"sasl.username={USER}\nsasl.password={PASSWORD}\n"
    )
    url = f"kafka://{kafka.broker.secure_address}/{kafka.name}?config=login"
    url_with_ca = f"{url}&ssl.ca.location={kafka.broker.certificate}"
    tailrace.run("sync", source.url, url, status=1).assert_output_contains(
        "certificate", "ssl.ca.location"
    )
    failed_run = tailrace.run("sync", source.url, f"{url_with_ca}&sasl.password=hunter2", status=1)
    failed_run.assert_output_contains("authentication", "sasl.username")
    failed_run.assert_output_excludes("hunter2", "retrying")
    tailrace.run("sync", source.url, url_with_ca, "--once").assert_output_excludes(PASSWORD)
    state = b"".join(m.value or b"" for m in kafka.read(f"_tailrace.{kafka.name}.default"))
    assert b"bag" in state
    assert PASSWORD.encode() not in state


def test_unavailable_brokers_are_reported_and_retried(tailrace, source):
    address = f"127.0.0.1:{reserve_port()}"
    run = tailrace.start("sync", source.url, f"kafka://{address}/p")
    run.wait_for_output("retrying")
    run.assert_output_contains(f"cannot reach Kafka at {address}", "refused")
    run.stop(timeout=5)
    assert source.slots() == []
