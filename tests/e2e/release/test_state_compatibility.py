"""Later releases can read each release's stored state.

Never modify the files in tests/data/releases.
"""

import json
import shutil

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from harness import REPOSITORY_ROOT
from harness.assertions import assert_rows_equal
from harness.record_compatibility_fixtures import (
    JSON_LAKE,
    JSON_LAKE_OPTIONS,
    LAKE,
    get_kafka_url,
    restore_kafka,
    restore_snowflake,
)

STORED = REPOSITORY_ROOT / "tests/data/releases"
DROP_CHECK = {
    "postgres": "alter table people drop constraint adult",
    "sqlite": """alter table people rename to old;
        create table people (id integer primary key, age integer);
        insert into people select * from old; drop table old""",
}

pytestmark = pytest.mark.every_variant


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda directory: directory.name)
def stored(request, tailrace):
    shutil.copytree(request.param / LAKE, tailrace.directory / LAKE)
    return request.param


@pytest.fixture
def json_lake(stored, tailrace):
    shutil.copytree(stored / JSON_LAKE, tailrace.directory / JSON_LAKE)


def test_stored_lake_returns_all_rows(tailrace, stored, postgres_target):
    tailrace.run("copy", LAKE, postgres_target.url)
    for query, rows in {
        "select id, amount, placed, left(note, 4), length(note), paid from orders": [
            "2|<null>|infinity|é|1|<null>",
            "4|2.00|2024-02-29 12:00:00.25+00|long|3996|t",
        ],
        "select * from visits": [r"a|\x00ff", "<null>|<null>"],
        "select * from people": ["1|10", "2|11"],
    }.items():
        assert_rows_equal(query, postgres_target.sql(query), rows)
    assert tailrace.run("status", LAKE, "--json").json()["pipelines"][0]["changes"] == 9


@pytest.mark.parametrize("engine", DROP_CHECK)
def test_pipeline_resumes_with_its_rejects(tailrace, stored, servers, installation, engine):
    target = servers.target(engine, installation, tailrace.directory)
    target.sql((stored / f"{engine}.sql").read_text())
    rejects = tailrace.run("rejects", target.url, "--json").json()["rejects"]
    assert sorted((item["operation"], item["new_row"]["age"]) for item in rejects) == [
        ("insert", "9"),
        ("update", "10"),
    ]
    run = tailrace.run("sync", LAKE, target.url, "--once", "--on-error=skip-row", status=3)
    run.assert_output_contains("0 rows copied")
    target.sql(DROP_CHECK[engine])
    tailrace.run("rejects", target.url, "--retry")
    tailrace.run("verify", LAKE, target.url)


def list_rejected_rows(tailrace, url):
    rejects = tailrace.run("rejects", url, "--json").json()["rejects"]
    return [(reject["operation"], reject["new_row"]) for reject in rejects]


def read_events(kafka, table):
    """Returns the operation and the row of each event in the table's topic, without tombstones."""
    topic = f"{kafka.name}.public.{table}"
    kafka.wait_for_markers(topic)
    events = [json.loads(item.value)["payload"] for item in kafka.read(topic) if item.value]
    assert len({event["source"]["epoch"] for event in events}) == 1
    return [(event["op"], *(event["after"] or event["before"]).values()) for event in events]


def test_snowflake_pipeline_resumes_with_its_rejects(tailrace, stored, json_lake, servers):
    warehouse = servers.warehouses.warehouse("snowflake")
    tailrace.environment = warehouse.environment
    restore_snowflake(warehouse, (stored / "snowflake.sql").read_text())
    assert list_rejected_rows(tailrace, warehouse.url) == [
        ("insert", {"id": "3", "born": "infinity", "note": "three"})
    ]
    # The state table has position 4; only the position note has 5.
    (pipeline,) = tailrace.run("status", warehouse.url, "--json").json()["pipelines"]
    assert pipeline["position"] == "5"
    # The lake's last commit corrects the rejected row.
    tailrace.run("sync", JSON_LAKE, warehouse.url, *JSON_LAKE_OPTIONS).assert_output_contains(
        " 0 rows copied"
    )
    for query, expected in {
        "select id, born::varchar, left(note, 5), length(note) from people": [
            "2|1992-02-29||0",
            "3|1993-03-03|three|5",
            "4|<null>|longl|3996",
            "5|<null>|five|4",
        ],
        "select * from visits": ["a", "b", "<null>"],
    }.items():
        assert_rows_equal(query, warehouse.sql(query), expected)


def test_kafka_pipeline_resumes_with_its_rejects(tailrace, stored, json_lake, kafka):
    url = get_kafka_url(kafka)
    restore_kafka(kafka, (stored / "kafka.json").read_text())
    long_note = "long" * 999
    assert list_rejected_rows(tailrace, url) == [
        ("insert", {"id": "4", "born": None, "note": long_note})
    ]
    run = tailrace.run("sync", JSON_LAKE, url, *JSON_LAKE_OPTIONS)
    run.assert_output_contains(" 0 rows copied")

    limit = ConfigEntry("max.message.bytes", "100000", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", f"{kafka.name}.public.people", incremental_configs=[limit])
    kafka.admin.incremental_alter_configs([topic])[topic].result()
    tailrace.run("rejects", url, "--retry")

    # Dates are days since 1970.
    assert read_events(kafka, "people") == [
        ("r", 1, 7305, "é"),
        ("r", 2, None, ""),
        ("c", 3, "infinity", "three"),
        ("u", 2, 8094, ""),
        ("u", 3, 8462, "three"),
        ("d", 1),
        ("c", 5, None, "five"),
        ("c", 4, None, long_note),
    ]
    assert read_events(kafka, "visits") == [
        ("r", "a"),
        ("r", "a"),
        ("r", None),
        ("c", "b"),
        ("d", "a"),
    ]
