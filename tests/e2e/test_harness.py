"""Tests of the harness itself, including that its checks can fail."""

import psycopg
import pytest

from harness.assertions import CheckFailedError, assert_rows_equal
from harness.cases.case_file import find_cases
from harness.servers.postgres_installation import get_newest_installation, get_oldest_installation
from harness.servers.postgres_server import PostgresServer


def parse_cases(directory, text):
    (directory / "example.case").write_text(text)
    return list(find_cases(directory))


def test_row_comparison_ignores_order_but_counts_duplicates():
    assert_rows_equal("t", ["a", "b", "a"], ["b", "a", "a"])
    with pytest.raises(CheckFailedError, match=r"1 rows missing \['a'\], 0 extra"):
        assert_rows_equal("t", ["a", "b"], ["b", "a", "a"])


def test_case_has_a_variant_for_each_combination(tmp_path):
    text = "@each engine postgres duckdb\n@each n 1 2\n@engines postgres {engine}\n@same select {n}"
    assert [(case.target_engine, case.steps[0].head) for case in parse_cases(tmp_path, text)] == [
        ("postgres", "select 1"),
        ("postgres", "select 2"),
        ("duckdb", "select 1"),
        ("duckdb", "select 2"),
    ]


def test_every_directive_repeats_scripts_checks_and_options_in_one_variant(tmp_path):
    text = (
        "@every t a b\n@engines postgres duckdb\n"
        "@source\ntruncate {t}\n@sync --json --recopy={t}\n{t}: copied\n@same table {t}"
    )
    [case] = parse_cases(tmp_path, text)
    assert [(step.head, step.body) for step in case.steps] == [
        ("", "truncate a\n;\ntruncate b\n"),
        ("--json --recopy=a --recopy=b", "a: copied\nb: copied\n"),
        ("table a", ""),
        ("table b", ""),
    ]


def test_case_that_checks_no_rows_is_rejected(tmp_path):
    with pytest.raises(CheckFailedError, match="checks no rows"):
        parse_cases(tmp_path, "@engines postgres duckdb\n@sync\n")


@pytest.mark.parametrize("find_installation", [get_newest_installation, get_oldest_installation])
def test_server_has_time_zones_and_tls_and_survives_a_crash(find_installation):
    with PostgresServer("fsync=off", installation=find_installation()) as server:
        database = server.database()
        database.sql("create table t as select timestamptz '2024-01-01 00:00 Asia/Kolkata' as at")
        server.crash()
        server.start()
        assert database.sql("table t") == ["2023-12-31 18:30:00+00"]
        certificate = server.enable_tls()
        psycopg.connect(database.url, sslmode="verify-full", sslrootcert=str(certificate)).close()
    with pytest.raises(CheckFailedError, match="refused"):
        database.sql("select")


def test_broker_hides_aborted_transactions(kafka):
    topic = kafka.create(kafka.name, partitions=2)
    producer = kafka.producer({"transactional.id": kafka.name})
    producer.init_transactions()
    for value, end in ("lost", producer.abort_transaction), ("kept", producer.commit_transaction):
        producer.begin_transaction()
        kafka.produce(topic, [("key", value)], producer=producer)
        end()
    assert [message.value for message in kafka.read(topic, "read_uncommitted")] == [
        b"lost",
        b"kept",
    ]
    kafka.wait_for_markers(topic)
    assert [message.value for message in kafka.read(topic)] == [b"kept"]
