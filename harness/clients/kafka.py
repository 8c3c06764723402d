"""A client for topics on a temporary broker, independent of tailrace's code."""

import json
import secrets
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec

from harness.assertions import CheckFailedError, wait_until
from harness.servers.kafka_server import Broker

_TIMEOUT_SECONDS = 60

# Text and bytes are sent unchanged, None as Kafka's null, and anything else as JSON.
Content = object


@dataclass(frozen=True)
class Message:
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Kafka(ExitStack):
    """Closing deletes the topics whose names start with `name`."""

    def __init__(self, broker: Broker) -> None:
        super().__init__()
        self.broker = broker
        self.address = broker.address
        self.name = f"t{secrets.token_hex(6)}"  # A topic name, or a prefix for several.
        self._settings: dict[str, Any] = {
            "bootstrap.servers": self.address,
            "enable.metrics.push": False,
            "log_level": 2,
        }
        self.admin = AdminClient(self._settings)
        self.callback(lambda: self.delete(*self.topics()))

    def url(self, path: str, settings: Mapping[str, object] | None = None) -> str:
        """Returns a URL for tailrace. `path` may include a query string instead of `settings`."""
        query = f"?{urlencode(settings, quote_via=quote)}" if settings else ""
        return f"kafka://{self.address}/{path}{query}"

    def topics(self) -> list[str]:
        """Returns the topics whose names start with `name`."""
        all_topics = self.admin.list_topics(timeout=_TIMEOUT_SECONDS).topics
        return sorted(topic for topic in all_topics if topic.startswith(self.name))

    def create(
        self, topic: str, partitions: int = 1, settings: Mapping[str, str] | None = None
    ) -> str:
        new_topic = NewTopic(topic, partitions, config=dict(settings or {}))
        self.admin.create_topics([new_topic])[topic].result()
        self._wait_for_leaders(topic, partitions)
        return topic

    def add_partitions(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self._wait_for_leaders(topic, partitions)

    def delete(self, *topics: str) -> None:
        if topics:
            for future in self.admin.delete_topics(list(topics)).values():
                future.result()
            wait_until("the topics to be deleted", lambda: not set(topics) & set(self.topics()))

    def expire(self, topic: str, before: int, partition: int = 0) -> None:
        """Drops the messages before an offset, as retention would."""
        for future in self.admin.delete_records(
            [TopicPartition(topic, partition, before)]
        ).values():
            future.result()

    def partitions(self, topic: str) -> list[int]:
        return sorted(
            self.admin.list_topics(topic, timeout=_TIMEOUT_SECONDS).topics[topic].partitions
        )

    def get_end_offsets(
        self, topic: str, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED
    ) -> list[int]:
        """Returns the end offset of each partition."""
        latest = {TopicPartition(topic, n): OffsetSpec.latest() for n in self.partitions(topic)}
        futures = self.admin.list_offsets(latest, isolation_level=isolation) if latest else {}
        return [futures[partition].result().offset for partition in latest]

    def committed(self, group: str) -> int:
        """Returns the sum of the offsets that the consumer `group` has committed."""
        futures = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        try:
            return sum(max(each.offset, 0) for each in futures[group].result().topic_partitions)
        except KafkaException as error:
            if "COORDINATOR" not in error.args[0].name():  # A new broker has no coordinator yet.
                raise
            return 0

    def wait_for_markers(self, topic: str) -> None:
        """Waits for transaction markers, which the broker writes after acknowledging a commit."""
        wait_until(
            f"the transactions in {topic} to end",
            lambda: (
                self.get_end_offsets(topic, IsolationLevel.READ_COMMITTED)
                == self.get_end_offsets(topic)
            ),
        )

    def producer(self, settings: Mapping[str, object] | None = None) -> Producer:
        """Returns a producer that uses the Java client's partitioner."""
        defaults = {"partitioner": "murmur2_random", "enable.idempotence": True}
        return Producer({**self._settings, **defaults, **(settings or {})})

    def produce(
        self,
        topic: str,
        messages: Iterable[tuple[Content, Content]],
        partition: int = -1,
        producer: Producer | None = None,
    ) -> None:
        """Sends (key, value) pairs and waits for delivery. A `partition` of -1 hashes the key."""
        if producer is None:
            producer = self.producer()
        errors: list[KafkaError] = []

        def record_error(error: KafkaError | None, _message: object) -> None:
            if error:
                errors.append(error)

        for count, (key, value) in enumerate(messages, 1):
            producer.produce(
                topic, _encode(value), _encode(key), partition, on_delivery=record_error
            )
            if count % 20_000 == 0:
                producer.flush(_TIMEOUT_SECONDS)
        if producer.flush(_TIMEOUT_SECONDS) or errors:
            raise CheckFailedError(f"could not write to {topic}: {errors[:1] or 'timed out'}")

    def read(self, topic: str, isolation: str = "read_committed") -> list[Message]:
        """Returns all messages in `topic`, ordered by partition and offset."""
        settings = {
            "group.id": f"{self.name}-reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            "isolation.level": isolation,
        }
        unfinished = set(self.partitions(topic))
        if not unfinished:
            raise CheckFailedError(f"topic {topic} does not exist")
        messages = []
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with closing(Consumer(self._settings | settings)) as consumer:
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in unfinished])
            while unfinished:
                polled: Any = consumer.poll(max(deadline - time.monotonic(), 0))
                if polled is None:
                    raise CheckFailedError(f"did not reach the end of {topic}")
                if not polled.error():
                    position = polled.partition(), polled.offset()
                    messages.append(Message(*position, polled.key(), polled.value()))
                elif polled.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(polled.partition())
                else:
                    raise CheckFailedError(f"could not read {topic}: {polled.error()}")
        return sorted(messages, key=lambda message: (message.partition, message.offset))

    def _wait_for_leaders(self, topic: str, partitions: int) -> None:
        def has_leaders() -> bool:
            try:
                return len(self.get_end_offsets(topic)) == partitions
            except KafkaException:
                return False

        wait_until(f"the partitions of {topic}", has_leaders)


def _encode(content: Content) -> bytes | None:
    if content is None or isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()
