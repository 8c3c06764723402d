"""Reads the topics that tailrace writes."""

import json
from collections import Counter

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from harness.assertions import wait_until


class TopicTarget:
    """A topic prefix used as a target, with an epoch-aware reader."""

    def __init__(self, kafka, **settings):
        self.kafka = kafka
        self.url = kafka.url(kafka.name, {"partitions": 3, **settings})

    def get_topic_name(self, table):
        return f"{self.kafka.name}.public.{table}"

    def configure(self, table, name, value):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", self.get_topic_name(table), incremental_configs=[entry])
        admin = self.kafka.admin
        admin.incremental_alter_configs([resource])[resource].result()
        wait_until(
            name, lambda: admin.describe_configs([resource])[resource].result()[name].value == value
        )

    def read_messages(self, table):
        return self.kafka.read(self.get_topic_name(table))

    def values(self, table):
        return [json.loads(message.value) for message in self.read_messages(table) if message.value]

    def read_events(self, table):
        return [value["payload"] for value in self.values(table)]

    def count_operations(self, table):
        return Counter(event["op"] for event in self.read_events(table))

    def rows(self, table):
        """Replays the events; a duplicate, missing or reordered event fails or alters the rows."""
        events = self.read_events(table)
        epoch = max((event["source"]["epoch"] for event in events), default=0)
        rows = []
        for event in events:
            if event["source"]["epoch"] < epoch:
                continue
            if event["op"] in "ud":
                old = event["before"] or {"id": event["after"]["id"]}
                rows.remove(next(row for row in rows if old.items() <= row.items()))
            if event["after"]:
                rows.append(event["after"])
        return sorted("|".join(map(str, row.values())) for row in rows)

    def assert_same_rows(self, source, *tables):
        for table in tables:
            assert self.rows(table) == sorted(source.sql(f"select * from {table}")), table
