"""Kafka topics are applied exactly once, and any gap in their offsets is an error."""

import json
import re
import signal
import time

import pytest

from harness.assertions import CheckFailedError
from harness.clients.kafka import Kafka
from harness.faults.failpoints import make_failpoint_arguments
from harness.faults.kafka_chaos import FAST_REBALANCE_SETTINGS
from harness.servers.host_resources import make_certificate
from harness.servers.java_process import write_properties
from harness.servers.kafka_server import PASSWORD, USER, KafkaServer

ITEMS = "select id, name from items"
LOG = "select n from log"


def make_event(table, op, before=None, after=None):
    source = {"connector": "postgresql", "db": "shop", "schema": "public", "table": table}
    return {"before": before, "after": after, "source": source, "op": op}


def make_item_message(number, name="new", op="c", table="items"):
    return {"id": number}, make_event(table, op, after={"id": number, "name": name})


def make_log_messages(*numbers):
    """Returns inserts into a keyless table, where a change applied twice duplicates a row."""
    return [(None, make_event("log", "c", after={"n": number})) for number in numbers]


def read_numbers(target):
    return sorted(map(int, target.sql(LOG)))


def get_status(tailrace, target):
    [pipeline] = tailrace.run("status", target.url, "--json").json()["pipelines"]
    return pipeline


def wait_for_partitions(run, count):
    def get_partition_count():
        return re.findall(r"has given this process (\d+) partition", run.output)[-1:]

    run.wait_until(f"a share of {count} partitions", lambda: get_partition_count() == [str(count)])


@pytest.fixture(params=["postgres", "duckdb", "sqlite", "mariadb"])
def target(request, servers, installation, tmp_path):
    return servers.target(request.param, installation, tmp_path)


@pytest.fixture
def topic(kafka):
    return kafka.create(kafka.name, partitions=2)


@pytest.fixture
def sync(tailrace, kafka, target):
    def sync_once(*options, path=kafka.name, **run_options):
        return tailrace.run("sync", kafka.url(path), target.url, "--once", *options, **run_options)

    return sync_once


def test_run_resumes_from_offsets_stored_in_target(tailrace, sync, kafka, topic, target):
    kafka.produce(topic, [make_item_message(n) for n in range(5)] + make_log_messages(1, 1))
    sync()
    deleted = {"id": 1}, make_event("items", "d", before={"id": 1, "name": None})
    kafka.produce(
        topic,
        [make_item_message(0, "changed", "u"), deleted, ({"id": 1}, None), *make_log_messages(2)],
    )
    sync()
    assert sync("--json").json()["run"]["changes"] == 0

    assert sorted(target.sql(ITEMS)) == ["0|changed", "2|new", "3|new", "4|new"]
    assert read_numbers(target) == [1, 1, 2]
    position = get_status(tailrace, target)["position"]
    offsets = re.findall(rf"{topic}\[(\d)\]=(\d+)", position)
    assert offsets == [(str(n), str(end)) for n, end in enumerate(kafka.get_end_offsets(topic))]


def add_schemas(key, value):
    def make_struct(*fields, **extra_fields):
        return {"type": "struct", "fields": fields, **extra_fields}

    number = {"type": "int32", "optional": False, "field": "id"}
    columns = number, {"type": "string", "optional": True, "field": "name"}
    images = [make_struct(*columns, optional=True, field=side) for side in ("before", "after")]
    return {"schema": make_struct(number), "payload": key}, {
        "schema": make_struct(*images),
        "payload": value,
    }


def encode_maxwell(kind, row):
    names = {"database": "shop", "table": "items"}
    return {**names, "pk.id": row["id"]}, {**names, "type": kind, "data": row}


def encode_canal(kind, row):
    types = {"id": "int", "name": "varchar(9)"}
    names = {"database": "shop", "table": "items", "pkNames": ["id"], "mysqlType": types}
    data = [{name: str(value) for name, value in row.items()}]
    return None, {**names, "type": kind.upper(), "isDdl": False, "data": data, "old": None}


def encode_wal2json(kind, row):
    types = {"id": "integer", "name": "text"}
    columns = [{"name": name, "type": types[name], "value": value} for name, value in row.items()]
    change = {"action": kind[0].upper(), "schema": "public", "table": "items"}
    if kind != "delete":
        change["columns"] = columns
    if kind != "insert":
        change["identity"] = columns[:1]
    return {"id": row["id"]}, change


def encode_goldengate(kind, row):
    image = {"before" if kind == "delete" else "after": row}
    return None, {"table": "items", "op_type": kind[0].upper(), "primary_keys": ["id"], **image}


def encode_debezium(kind, row):
    image = {"before" if kind == "delete" else "after": row}
    return {"id": row["id"]}, make_event("items", {"insert": "c"}.get(kind, kind[0]), **image)


def encode_connect(kind, row):
    return add_schemas(*encode_debezium(kind, row))


@pytest.mark.parametrize(
    "encode",
    [
        encode_debezium,
        encode_connect,
        encode_maxwell,
        encode_canal,
        encode_wal2json,
        encode_goldengate,
    ],
    ids=lambda encode: encode.__name__.removeprefix("encode_"),
)
def test_each_format_creates_table_with_primary_key(sync, kafka, target, encode):
    changes = [("insert", 1, "a"), ("insert", 2, "b"), ("update", 1, "c"), ("delete", 2, "b")]
    messages = [encode(kind, {"id": number, "name": name}) for kind, number, name in changes]
    kafka.produce(kafka.create(kafka.name), messages)
    sync()
    assert target.sql(ITEMS) == ["1|c"]
    with pytest.raises(CheckFailedError, match=r"(?i)duplicate|unique"):
        target.sql("insert into items (id, name) values (1, 'again')")


def test_topics_are_selected_by_lists_and_globs(sync, kafka, target):
    for name in ("shop.a", "shop.b", "c", "left_out"):
        kafka.produce(kafka.create(f"{kafka.name}.{name}"), [make_item_message(1, table=name[-1])])
    sync(path=f"{kafka.name}.shop.*,{kafka.name}.c")
    assert sorted(name for name in target.tables() if name[0] != "_") == ["a", "b", "c"]


def test_running_process_finds_new_topics_and_partitions(tailrace, kafka, postgres_target):
    first = kafka.create(f"{kafka.name}.first")
    kafka.produce(first, make_log_messages(1))
    run = tailrace.start(
        "sync", kafka.url(f"{kafka.name}.*", FAST_REBALANCE_SETTINGS), postgres_target.url
    )
    run.wait_for_rows(postgres_target, LOG, ["1"])
    kafka.add_partitions(first, partitions=2)
    kafka.produce(first, make_log_messages(2), partition=1)
    kafka.produce(kafka.create(f"{kafka.name}.second"), make_log_messages(3))
    run.wait_for_rows(postgres_target, LOG, ["1", "2", "3"])
    run.stop()


def test_only_committed_transactions_are_read(sync, kafka, target):
    topic = kafka.create(kafka.name)
    producer = kafka.producer({"transactional.id": kafka.name})
    producer.init_transactions()
    for number, end in (1, producer.commit_transaction), (2, producer.abort_transaction), (3, None):
        producer.begin_transaction()
        kafka.produce(topic, make_log_messages(number), producer=producer)
        if end:
            end()
    sync().assert_output_contains("a transaction is open")
    assert read_numbers(target) == [1]

    producer.commit_transaction()
    kafka.wait_for_markers(topic)
    sync()
    assert read_numbers(target) == [1, 3]


def test_every_compression_is_read(sync, kafka, topic, target):
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        producer = kafka.producer({"compression.type": codec})
        kafka.produce(topic, make_log_messages(number) * 50, partition=0, producer=producer)
    sync()
    assert read_numbers(target) == sorted([0, 1, 2, 3] * 50)


@pytest.mark.parametrize(
    "point", ["before-register", "after-register", "before-cycle", "after-cycle"]
)
def test_delivery_is_exactly_once_after_kill(sync, kafka, topic, target, point):
    kafka.produce(topic, make_log_messages(1, 1), partition=0)
    if point.endswith("cycle"):
        sync()
    kafka.produce(topic, make_log_messages(2), partition=1)
    sync(**make_failpoint_arguments(point))
    kafka.produce(topic, make_log_messages(3), partition=0)
    sync()
    assert read_numbers(target) == [1, 1, 2, 3]


def test_missing_topic_fails_and_creates_nothing(sync, kafka, topic, target):
    sync(path=f"{topic},{topic}.missing", status=1).assert_output_contains(
        f"no topic {topic}.missing"
    )
    sync(path=f"{topic}.*", status=1).assert_output_contains("no topic", f"{topic}.*")
    assert kafka.topics() == [topic]
    assert target.tables() == []


def test_offsets_lost_to_retention_are_an_error(sync, kafka, topic, target):
    kafka.produce(topic, make_log_messages(0, 1), partition=0)
    sync()
    kafka.expire(topic, before=2)
    kafka.produce(topic, make_log_messages(2, 3, 4), partition=0)
    kafka.expire(topic, before=4)
    sync(status=1).assert_output_contains(f"{topic}[0]", "2 to 3", "retention", "--recopy '*'")
    assert read_numbers(target) == [0, 1]

    sync("--recopy=*", "--allow=partial-history").assert_output_contains("earlier events are gone")
    assert read_numbers(target) == [4]


def test_retention_may_delete_applied_messages(sync, kafka, topic, target):
    kafka.produce(topic, make_log_messages(0, 1), partition=0)
    sync()
    kafka.produce(topic, make_log_messages(2), partition=0)
    kafka.expire(topic, before=2)
    sync()
    assert read_numbers(target) == [0, 1, 2]


def test_retention_of_unread_messages_fails_running_process(
    tailrace, kafka, topic, postgres_target
):
    kafka.produce(topic, make_log_messages(0), partition=0)
    run = tailrace.start("sync", kafka.url(topic, {"fetch.wait.max.ms": 10}), postgres_target.url)
    run.wait_for_rows(postgres_target, LOG, ["0"])
    run.send(signal.SIGSTOP)
    # An in-flight fetch may still return the first of these messages.
    for number in (1, 2, 3):
        kafka.produce(topic, make_log_messages(number), partition=0)
        time.sleep(0.1)
    kafka.expire(topic, before=3)
    run.send(signal.SIGCONT)
    run.wait(status=1)
    run.assert_output_contains("retention")
    assert read_numbers(postgres_target) in ([0], [0, 1])


def test_recreated_topic_is_an_error(sync, kafka, topic, target):
    kafka.produce(topic, make_log_messages(1), partition=0)
    sync()
    kafka.delete(topic)
    kafka.produce(kafka.create(topic, partitions=2), make_log_messages(7, 8, 9), partition=0)
    sync(status=1).assert_output_contains(topic, "re-created", "--recopy '*'")
    assert read_numbers(target) == [1]

    sync("--recopy=*")
    sync()
    assert read_numbers(target) == [7, 8, 9]


def test_invalid_message_is_reported_or_rejected(tailrace, sync, kafka, topic, target):
    kafka.produce(
        topic,
        [*make_log_messages(1), (None, '{"op": "c", "aft'), *make_log_messages(2)],
        partition=1,
    )
    location = f"{topic}[1] offset 1"
    sync(status=1).assert_output_contains(location)
    sync(status=1).assert_output_contains(location)
    sync("--on-error=skip-row", status=3)
    sync("--on-error=skip-row")
    assert read_numbers(target) == [1, 2]
    [reject] = tailrace.run("rejects", target.url, "--json").json()["rejects"]
    assert location in json.dumps(reject)


@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
def test_processes_share_the_partitions(tailrace, kafka, topic, servers, installation, engine):
    target = servers.target(engine, installation, tailrace.directory)
    command = "sync", kafka.url(topic, FAST_REBALANCE_SETTINGS), target.url, "--json"
    first, second = tailrace.start(*command), tailrace.start(*command)
    for run in (first, second):
        wait_for_partitions(run, 1)
    for partition in (0, 1):
        kafka.produce(topic, make_log_messages(partition), partition)
    first.wait_for_rows(target, LOG, ["0", "1"])

    second.stop()
    for partition in (0, 1):
        kafka.produce(topic, make_log_messages(partition + 2), partition)
    first.wait_for_rows(target, LOG, ["0", "1", "2", "3"])
    first.stop()
    assert first.json()["run"]["changes"] + second.json()["run"]["changes"] == 4


def test_worker_continues_after_another_changes_a_column_type(
    tailrace, kafka, topic, postgres_target
):
    command = "sync", kafka.url(topic, FAST_REBALANCE_SETTINGS), postgres_target.url
    worker = tailrace.start(*command)
    kafka.produce(topic, [make_item_message(1, name=None)])
    worker.wait_for_rows(postgres_target, ITEMS, ["1|<null>"])
    worker.send(signal.SIGSTOP)
    kafka.produce(topic, [make_item_message(2, name=5)])
    tailrace.run(*command, "--once")
    kafka.produce(topic, [make_item_message(3, name=None)])
    worker.send(signal.SIGCONT)
    worker.wait_for_rows(postgres_target, ITEMS, ["1|<null>", "2|5", "3|<null>"])
    worker.stop()


def test_tombstone_without_delete_event_deletes_row(tailrace, kafka, postgres_target):
    topic = f"{kafka.name}.public.items"
    kafka.create(topic)
    command = "sync", kafka.url(topic), postgres_target.url, "--once"
    kafka.produce(topic, [make_item_message(1), make_item_message(2)])
    tailrace.run(*command)
    # An aborted transaction leaves the same gap as compaction.
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    kafka.produce(topic, [({"id": 1}, make_event("items", "d"))], producer=producer)
    producer.abort_transaction()
    kafka.wait_for_markers(topic)
    kafka.produce(topic, [({"id": 1}, None)])
    tailrace.run(*command)
    assert postgres_target.sql(ITEMS) == ["2|new"]


def test_once_is_safe_with_concurrent_worker(tailrace, kafka, topic, postgres_target):
    command = "sync", kafka.url(topic, FAST_REBALANCE_SETTINGS), postgres_target.url
    worker = tailrace.start(*command, "--interval=1s")
    wait_for_partitions(worker, 2)
    for number in range(3):
        # The worker buffers these messages for its interval, then finds them already applied.
        kafka.produce(topic, make_log_messages(number), partition=number % 2)
        tailrace.run(*command, "--once")
        assert read_numbers(postgres_target) == list(range(number + 1))
    kafka.produce(topic, make_log_messages(3))
    worker.wait_for_rows(postgres_target, LOG, ["0", "1", "2", "3"])
    worker.stop()


@pytest.mark.parametrize("target", ["duckdb", "sqlite"], indirect=True)
def test_file_target_allows_only_one_process(tailrace, kafka, topic, target):
    kafka.produce(topic, make_log_messages(1))
    first = tailrace.start("sync", kafka.url(topic), target.url, "--interval=50ms")
    first.wait_until("its first cycle", lambda: has_changes(tailrace, target))
    tailrace.run("sync", kafka.url(topic), target.url, status=1)
    first.stop()
    assert read_numbers(target) == [1]


def has_changes(tailrace, target):
    status = tailrace.run("status", target.url, "--json", status=None)
    return status.status == 0 and any(entry["tables"] for entry in status.json()["pipelines"])


@pytest.mark.further
def test_running_process_survives_broker_crash(tailrace, postgres_target):
    with KafkaServer() as server, Kafka(server.broker) as kafka:
        topic = kafka.create(kafka.name, partitions=2)
        kafka.produce(topic, make_log_messages(1, 1))
        run = tailrace.start("sync", kafka.url(topic, FAST_REBALANCE_SETTINGS), postgres_target.url)
        run.wait_for_rows(postgres_target, LOG, ["1", "1"])
        server.crash()
        server.start()
        kafka.produce(topic, make_log_messages(2))
        run.wait_for_rows(postgres_target, LOG, ["1", "1", "2"], timeout=90)
        run.stop()


def test_invalid_setting_is_a_usage_error(tailrace, kafka, duckdb_target):
    for setting in (
        "no.such.setting=1",
        "fetch.min.bytes=many",
        "isolation.level=read_uncommitted",
    ):
        url = kafka.url(f"{kafka.name}?{setting}")
        run = tailrace.run("sync", url, duckdb_target.url, "--once", status=2)
        run.assert_output_contains(setting.partition("=")[0])


@pytest.mark.parametrize("secret_location", ["url", "file"])
def test_tls_and_sasl_keep_the_password_secret(
    tailrace, kafka, topic, postgres_target, secret_location
):
    def sync(status, **changed):
        settings = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": kafka.broker.certificate,
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        } | {name.replace("_", "."): value for name, value in changed.items()}
        if secret_location == "file":
            settings = {
                "config": write_properties(tailrace.directory / "kafka.properties", settings)
            }
        url = kafka.url(topic, settings).replace(kafka.address, kafka.broker.secure_address)
        run = tailrace.run("sync", url, postgres_target.url, "--once", "--json", status=status)
        run.assert_output_excludes(PASSWORD)
        return run

    kafka.produce(topic, make_log_messages(1))
    sync(1, sasl_password=f"not-{PASSWORD}").assert_output_contains("authentication")
    untrusted_certificate = make_certificate(tailrace.directory)[1]
    sync(1, ssl_ca_location=untrusted_certificate).assert_output_contains("certificate")
    assert postgres_target.tables() == []

    sync(0)
    assert read_numbers(postgres_target) == [1]
    tailrace.run("status", postgres_target.url, "--json").assert_output_excludes(PASSWORD)
    for table in postgres_target.tables():
        assert PASSWORD not in "".join(postgres_target.sql(f"table {table}"))


def test_redelivery_to_another_partition_is_skipped(tailrace, kafka, topic, postgres_target):
    def make_message(row_index):
        message = make_event("log", "c", after={"n": 1})
        message["source"] |= {"file": "binlog.000001", "pos": 400, "row": row_index}
        return None, message

    command = "sync", kafka.url(topic), postgres_target.url, "--once"
    kafka.produce(topic, [make_message(1)], partition=0)
    tailrace.run(*command)
    kafka.produce(topic, [make_message(0), make_message(1)], partition=1)
    tailrace.run(*command)
    assert read_numbers(postgres_target) == [1, 1]


def test_table_selected_later_is_read_from_the_start(tailrace, kafka, topic, postgres_target):
    command = "sync", kafka.url(topic), postgres_target.url, "--once"
    kafka.produce(topic, [make_item_message(1), *make_log_messages(1)])
    tailrace.run(*command, "--table=log")
    kafka.produce(topic, [make_item_message(2), *make_log_messages(2)])
    tailrace.run(*command, "--table=*")
    assert sorted(postgres_target.sql(ITEMS)) == ["1|new", "2|new"]
    assert read_numbers(postgres_target) == [1, 2]


def test_table_recreated_in_another_topic_fails_the_run(tailrace, kafka, postgres_target):
    command = "sync", kafka.url(f"{kafka.name}.*"), postgres_target.url, "--once"
    kafka.produce(kafka.create(f"{kafka.name}.log"), make_log_messages(1))
    tailrace.run(*command)
    source = make_event("log", "c")["source"]
    statements = "DROP TABLE log", "CREATE TABLE log (n int)"
    messages = [(None, {"source": source, "ddl": sql}) for sql in statements]
    kafka.produce(kafka.create(f"{kafka.name}.ddl"), messages)
    tailrace.run(*command, status=1).assert_output_contains("created again", "partial-history")
    assert read_numbers(postgres_target) == [1]
