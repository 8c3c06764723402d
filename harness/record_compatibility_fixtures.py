"""Records this build's stored formats as fixtures that every later build must open.

Usage: python -m harness.record_compatibility_fixtures DIRECTORY

DIRECTORY receives a lake, and dumps of two databases that have applied only its first commits and
contain rejects. A lake is the only source that can be stored as files, so their pipelines can
resume.

DIRECTORY also receives a second lake, and dumps of a Snowflake schema and of Kafka topics that lag
behind that lake in the same way. Those targets have no check constraints, so other values cause
their rejects.

An existing lake is left unchanged, as are its dumps. $TAILRACE_BINARY selects the build.
"""

import json
import shutil
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

from confluent_kafka import TopicCollection
from confluent_kafka.admin import ConfigResource, ConfigSource

from harness.assertions import CheckFailedError
from harness.cli_runner import Tailrace
from harness.clients.database import Database
from harness.clients.kafka import Kafka
from harness.clients.sqlite import Sqlite
from harness.clients.warehouses import Warehouse
from harness.faults.http_proxy import Request, send_request
from harness.processes import run_command, run_main
from harness.servers.kafka_server import KafkaServer
from harness.servers.postgres_installation import get_oldest_installation
from harness.servers.server_pool import ServerPool

LAKE = "lake/"
JSON_LAKE = "json-lake/"
JSON_LAKE_OPTIONS = ("--once", "--on-error=skip-row", "--table=people", "--table=visits")

_TABLES = """
    create table orders (id int primary key, amount numeric(9, 2), placed timestamptz, note text);
    alter table orders alter note set storage external;
    insert into orders values (1, 1.5, '2024-02-29 12:00:00.25+00', repeat('long', 999)),
                              (2, null, 'infinity', 'é'), (3, 3, null, '');
    create table visits (page text, token bytea); alter table visits replica identity full;
    insert into visits values ('a', '\\x00ff'), ('a', '\\x00ff'), (null, null);
    create table people (id int primary key, age int);
    insert into people values (1, 30)"""
_CONSTRAINED_TABLE = (
    "create table people (id integer primary key, age integer constraint adult check (age > 17))"
)
_APPLIED_CHANGES = """
    insert into people values (2, 9), (3, 40); update people set age = 10 where id = 1;
    update orders set amount = 2 where id = 1"""
_PENDING_CHANGES = """
    update people set age = 11 where id = 2; delete from people where id = 3;
    alter table orders add paid boolean;
    update orders set id = 4, paid = true where id = 1; delete from orders where id = 3;
    delete from visits where ctid = (select min(ctid) from visits)"""

# Each script is one sync of JSON_LAKE, with the exit status of the targets' syncs, if they run.
_JSON_LAKE_STEPS = (
    (
        """create table people (id int primary key, born date, note text);
        insert into people values (1, '1990-01-01', 'é'), (2, null, '');
        create table visits (page text); alter table visits replica identity full;
        insert into visits values ('a'), ('a'), (null);
        create table unselected (id int primary key)""",
        0,
    ),
    # Snowflake rejects row 3 for its date, and Kafka rejects row 4 for its size.
    (
        """insert into people values (3, 'infinity', 'three'), (4, null, repeat('long', 999));
        update people set born = '1992-02-29' where id = 2; insert into visits values ('b')""",
        3,
    ),
    # Advances the position without a change, which a warehouse stores as a position note.
    ("insert into unselected values (1)", 0),
    (
        """update people set born = '1993-03-03' where id = 3; delete from people where id = 1;
        insert into people values (5, null, 'five');
        delete from visits where ctid = (select min(ctid) from visits)""",
        None,
    ),
)
_MAX_MESSAGE_BYTES = "5000"

# Dumps have these in place of the schema name and the topic prefix, which are unique to each run.
_SCHEMA_PLACEHOLDER = "{{schema}}"
_PREFIX_PLACEHOLDER = "{{prefix}}"


class _SnowflakeSession:
    """Runs Snowflake SQL, so that a dump does not depend on how the emulator stores tables."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._port = warehouse.server.port
        self._headers = {"content-type": "application/json"}
        path = "/session/v1/login-request?databaseName=SHOP"
        token = self._post_json(path, {"data": {"SESSION_PARAMETERS": {}}})["token"]
        self._headers["authorization"] = f'Snowflake Token="{token}"'

    def run_query(self, sql: str) -> list[list[Any]]:
        path = f"/queries/v1/query-request?requestId={uuid.uuid4()}"
        return list(self._post_json(path, {"sqlText": sql})["rowset"])

    def _post_json(self, path: str, content: object) -> Any:
        request = Request("POST", path, self._headers, json.dumps(content).encode())
        response = json.loads(send_request(self._port, request).body)
        if not response.get("success"):
            raise CheckFailedError(f"Snowflake request {content} failed: {response.get('message')}")
        return response["data"]


def _format_literal(value: str | None) -> str:
    if value is None:
        return "NULL"
    return "'" + value.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n") + "'"


def dump_snowflake(warehouse: Warehouse) -> str:
    """Returns the tables, rows and table comments of the schema, one statement on each line."""
    session = _SnowflakeSession(warehouse)
    statements = []
    for table, comment in session.run_query(
        "SELECT table_name, comment FROM information_schema.tables "
        f"WHERE table_schema = '{warehouse.schema.upper()}' ORDER BY table_name"
    ):
        name = f'{warehouse.schema}."{table}"'
        columns = session.run_query(f"DESCRIBE TABLE {name}")
        definitions = ", ".join(
            f'"{column}" {column_type}{" NOT NULL" if nullable == "N" else ""}'
            for column, column_type, _, nullable, *_ in columns
        )
        statements.append(f"CREATE TABLE {name} ({definitions});")
        casts = ", ".join(f'"{column}"::VARCHAR' for column, *_ in columns)
        rows = session.run_query(f"SELECT {casts} FROM {name} ORDER BY 1")
        if tuples := [f"({', '.join(map(_format_literal, row))})" for row in rows]:
            statements.append(f"INSERT INTO {name} VALUES {', '.join(tuples)};")
        if comment:
            statements.append(f"COMMENT ON TABLE {name} IS {_format_literal(comment)};")
    return "\n".join(statements).replace(warehouse.schema, _SCHEMA_PLACEHOLDER) + "\n"


def restore_snowflake(warehouse: Warehouse, dump: str) -> None:
    session = _SnowflakeSession(warehouse)
    session.run_query(f"CREATE SCHEMA {warehouse.schema}")
    for statement in dump.replace(_SCHEMA_PLACEHOLDER, warehouse.schema).splitlines():
        session.run_query(statement)


def get_kafka_url(kafka: Kafka) -> str:
    """Sets `batch.size`, which tailrace rejects if it exceeds a topic's `max.message.bytes`."""
    return kafka.url(kafka.name, {"batch.size": _MAX_MESSAGE_BYTES})


def _get_topic_id(kafka: Kafka, topic: str) -> str:
    return str(kafka.admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id)


def _get_topic_settings(kafka: Kafka, topic: str) -> dict[str, str]:
    """Returns the settings that override the broker's defaults."""
    resource = ConfigResource("topic", topic)
    entries = kafka.admin.describe_configs([resource])[resource].result()
    return {
        name: entry.value
        for name, entry in sorted(entries.items())
        if entry.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    }


def dump_kafka(kafka: Kafka) -> str:
    """Returns the state topic and the data topics as JSON. Each must have one partition."""
    topics = {}
    for topic in [*kafka.topics(), f"_tailrace.{kafka.name}.default"]:
        kafka.wait_for_markers(topic)
        topics[topic] = {
            "id": _get_topic_id(kafka, topic),
            "settings": _get_topic_settings(kafka, topic),
            "messages": [
                [None if part is None else part.decode() for part in (message.key, message.value)]
                for message in kafka.read(topic)
            ],
        }
    dump = json.dumps(topics, indent=1, ensure_ascii=False)
    return dump.replace(kafka.name, _PREFIX_PLACEHOLDER) + "\n"


def restore_kafka(kafka: Kafka, dump: str) -> None:
    """The broker assigns new topic ids, so they replace the recorded ones in the messages."""
    dump = dump.replace(_PREFIX_PLACEHOLDER, kafka.name)
    for topic, content in json.loads(dump).items():
        kafka.create(topic, settings=content["settings"])
        if not topic.startswith(kafka.name):
            kafka.callback(kafka.delete, topic)
        dump = dump.replace(content["id"], _get_topic_id(kafka, topic))
    producer = kafka.producer({"batch.size": _MAX_MESSAGE_BYTES})
    for topic, content in json.loads(dump).items():
        kafka.produce(topic, content["messages"], producer=producer)


def record_snowflake_and_kafka(
    output_directory: Path, servers: ServerPool, kafka: Kafka, tailrace: Tailrace
) -> None:
    source = servers.source(get_oldest_installation())
    warehouse = servers.warehouses.warehouse("snowflake")
    tailrace.environment = warehouse.environment
    kafka.create(f"{kafka.name}.public.people", settings={"max.message.bytes": _MAX_MESSAGE_BYTES})
    for script, status in _JSON_LAKE_STEPS:
        source.sql(script)
        tailrace.run("sync", source.url, JSON_LAKE, "--once", "--format=json")
        if status is not None:
            for url in warehouse.url, get_kafka_url(kafka):
                tailrace.run("sync", JSON_LAKE, url, *JSON_LAKE_OPTIONS, status=status)

    shutil.copytree(tailrace.directory / JSON_LAKE, output_directory / JSON_LAKE)
    (output_directory / "snowflake.sql").write_text(dump_snowflake(warehouse))
    (output_directory / "kafka.json").write_text(dump_kafka(kafka))


def record_postgres_and_sqlite(directory: Path, servers: ServerPool, tailrace: Tailrace) -> None:
    # Every later version loads the oldest one's dump.
    source, postgres = (
        servers.source(get_oldest_installation()),
        servers.source(get_oldest_installation()),
    )
    sqlite = Sqlite(tailrace.directory / "copy.sqlite")
    targets: list[Database] = [postgres, sqlite]
    for target in targets:
        target.sql(_CONSTRAINED_TABLE)
    for script, status in (_TABLES, 0), (_APPLIED_CHANGES, 3), (_PENDING_CHANGES, None):
        source.sql(script)
        tailrace.run("sync", source.url, LAKE, "--once", "--format=visits=json")
        for target in targets if status is not None else []:
            tailrace.run("sync", LAKE, target.url, "--once", "--on-error=skip-row", status=status)

    shutil.copytree(tailrace.directory / LAKE, directory / LAKE)
    with closing(sqlite.connect()) as session:
        (directory / "sqlite.sql").write_text("\n".join(session.iterdump()) + "\n")
    dump = run_command(
        [get_oldest_installation().programs / "pg_dump", "--no-owner", "--inserts", postgres.url]
    )
    statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
    (directory / "postgres.sql").write_text("\n".join(statements) + "\n")


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    output_directory = Path(sys.argv[1])
    with (
        ServerPool() as servers,
        tempfile.TemporaryDirectory() as scratch,
        Tailrace(Path(scratch)) as tailrace,
    ):
        if not (output_directory / LAKE).exists():
            record_postgres_and_sqlite(output_directory, servers, tailrace)
        if not (output_directory / JSON_LAKE).exists():
            with KafkaServer() as server, Kafka(server.broker) as kafka:
                record_snowflake_and_kafka(output_directory, servers, kafka, tailrace)
    return 0


if __name__ == "__main__":
    run_main(main)
