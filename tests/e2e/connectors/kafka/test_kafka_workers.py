"""One process writes a source's changes to Kafka, and workers apply them.

`./dev soak --workers` runs the full-length fault injection.
"""

import pytest

from harness.faults.kafka_chaos import run_worker_chaos_test
from harness.samples.type_samples import COMMON
from support.type_helpers import expect_exact_sync, get_all_type_samples


@pytest.mark.parametrize("engine", ["postgres", pytest.param("mariadb", marks=pytest.mark.further)])
def test_every_change_arrives_once_through_kills_and_pauses(
    kafka, source, servers, installation, tmp_path, engine
):
    target = servers.target(engine, installation, tmp_path)
    print(run_worker_chaos_test(kafka, source, target, seed=1, faults=5))


class KafkaPipeline:
    """Replaces the CLI runner, and routes each sync through Kafka."""

    def __init__(self, tailrace, kafka):
        self._tailrace, self._kafka = tailrace, kafka

    def sync_once(self, source, target):
        prefix, url = self._kafka.name, self._kafka.url
        # Key updates require full row images in the topics.
        source.sql("alter table keyed replica identity full")
        self._tailrace.run("sync", source.url, url(prefix, {"partitions": 3}), "--once")
        for topic in self._kafka.topics():
            self._kafka.wait_for_markers(topic)
        self._tailrace.run("sync", url(f"{prefix}.*"), target.url, "--once")


def test_all_types_replicate_exactly(tailrace, kafka, source, target, installation):
    # money becomes a decimal, which PostgreSQL prints differently.
    samples = {
        name: item
        for name, item in get_all_type_samples(installation).items()
        if "money" not in name
    }
    source.sql(f"""
        create table prices (one money primary key, many money[]);
        insert into prices
        select one, array[one] from unnest(array{COMMON["money"]}::money[]) one""")
    expect_exact_sync(KafkaPipeline(tailrace, kafka), source, target, samples)
    source.assert_same_rows(target, "select one::numeric(19, 2), many::text from prices")


@pytest.fixture
def relay_changes(tailrace, kafka, source, postgres_target):
    def sync_once(*options):
        tailrace.run("sync", source.url, kafka.url(kafka.name, {"partitions": 3}), "--once")
        kafka.wait_for_markers(f"{kafka.name}.public.t")
        tailrace.run("sync", kafka.url(f"{kafka.name}.*"), postgres_target.url, "--once", *options)

    return sync_once


def test_key_and_then_column_can_be_dropped(relay_changes, source, postgres_target):
    source.sql("create table t (a int primary key, b int); alter table t replica identity full")
    source.sql("insert into t values (1, 1), (2, 2)")
    relay_changes()
    source.sql("alter table t drop constraint t_pkey; insert into t values (2, 3)")
    relay_changes()
    source.assert_same_rows(postgres_target, "table t")
    source.sql("alter table t drop b")
    relay_changes()
    source.sql("update t set a = 3 where a = 1")
    relay_changes()
    assert sorted(postgres_target.sql("table t")) == ["2|<null>", "2|<null>", "3|<null>"]


def test_key_can_be_reformatted_and_renamed(relay_changes, source, postgres_target):
    source.sql("create table t (id interval primary key)")
    source.sql("insert into t select n * interval '24 hours' from generate_series(1, 3000) n")
    relay_changes()
    source.sql("update t set id = justify_hours(id)")
    relay_changes("--memory=1MiB")
    source.assert_same_rows(postgres_target, "select id::text from t")
    source.sql("alter table t rename id to span")
    relay_changes("--memory=1MiB")
    source.assert_same_rows(postgres_target, "select span::text from t")
    relay_changes("--memory=1MiB", "--recopy=*")
    source.assert_same_rows(postgres_target, "select span::text from t")
