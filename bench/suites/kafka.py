"""Benchmarks tailrace against Debezium's JDBC sink on the same topic, and checks both results.

Debezium's connector fills the topic. Both consumers write to one server, in alternating order.
tailrace is timed as a whole process, and the sink only while it applies changes.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from bench.measurement import Measurement, measure, rotate_order
from bench.servers import start_server
from bench.table_checksum import check_targets
from bench.workload import Workload, make_backlog
from harness.clients.kafka import Kafka
from harness.clients.postgres import Postgres
from harness.servers.java_process import HIGH_THROUGHPUT_OPTIONS
from harness.servers.kafka_connect import KafkaConnectServer
from harness.servers.kafka_server import KafkaServer
from harness.servers.postgres_installation import Installation

_WORKLOADS = ("inserts", "mixed")
_GOAL = 5
_TABLE = "orders"
# The sink runs one task per partition.
_PARTITIONS = min(len(os.sched_getaffinity(0)), 4)
_BATCH = 5000
_CAPTURE = {
    "tombstones.on.delete": "false",
    "topic.creation.default.partitions": _PARTITIONS,
    "topic.creation.default.segment.bytes": 2**26,  # Only whole segments are freed.
    "producer.override.batch.size": 2**19,
}
_SINK = {
    "collection.name.format": _TABLE,
    "tasks.max": _PARTITIONS,
    "batch.size": _BATCH,
    "use.reduction.buffer": "true",
    "dialect.postgres.unnest.insert.enabled": "true",
    "consumer.override.max.poll.records": _BATCH,
    # With the default, a fetch would return a fraction of a batch.
    "consumer.override.max.partition.fetch.bytes": 2**25,
    "consumer.override.receive.buffer.bytes": -1,
}


class _Sink:
    """The JDBC sink. It is paused between iterations, which keeps its JVM warm and preserves its
    group membership and connections.
    """

    def __init__(
        self, connect: KafkaConnectServer, kafka: Kafka, topic: str, target: Postgres
    ) -> None:
        self._connect, self._kafka, self._topic = connect, kafka, topic
        connect.sink("sink", [topic], target, _SINK)

    def catch_up(self) -> float:
        end = sum(self._kafka.get_end_offsets(self._topic))
        self._connect.resume("sink")
        start_time = time.monotonic()

        def has_finished() -> bool:
            # Polls offsets often but Kafka Connect's health rarely, as that slows down the sink.
            for _ in range(100):
                if self._kafka.committed("connect-sink") == end:
                    return True
                time.sleep(0.05)
            return False

        self._connect.wait_until("the sink to catch up", has_finished, timeout=1200)
        seconds = time.monotonic() - start_time
        self._connect.pause("sink")
        return seconds


def benchmark_jdbc_sink(
    binary: Path, installation: Installation, scale: float, iterations: int
) -> bool:
    """Prints the results, and returns whether they meet the goal."""
    goal_met = [
        _benchmark_workload(binary, installation, Workload.load(name, scale), iterations)
        for name in _WORKLOADS
    ]
    return all(goal_met)


def _benchmark_workload(
    binary: Path, installation: Installation, workload: Workload, iterations: int
) -> bool:
    competitor_seconds: list[float] = []
    tailrace_measurements: list[Measurement] = []
    with (
        start_server(installation) as source_server,
        start_server(installation) as target_server,
        KafkaServer(HIGH_THROUGHPUT_OPTIONS) as server,
        Kafka(server.broker) as kafka,
        KafkaConnectServer(kafka.address, HIGH_THROUGHPUT_OPTIONS) as connect,
    ):
        source = source_server.database()
        source.sql(workload.setup)
        targets = {"the sink": target_server.database(), "tailrace": target_server.database()}
        for target in targets.values():
            target.sql(source.dump_schema())
        topic = f"{kafka.name}.public.{_TABLE}"
        sync = [str(binary), "sync", kafka.url(topic), targets["tailrace"].url, "--once"]

        # The snapshot is not timed, and warms up the JIT compiler.
        connect.capture(source, kafka.name, _CAPTURE)
        connect.catch_up(source, timeout=1200)
        sink = _Sink(connect, kafka, topic, targets["the sink"])
        sink.catch_up()
        measure("tailrace sync", sync)

        for iteration in range(iterations):
            for partition, end in enumerate(kafka.get_end_offsets(topic)):
                kafka.expire(topic, end, partition)
            make_backlog(source, workload.changes)
            connect.catch_up(source, timeout=1200)
            for name in rotate_order(targets, iteration):
                # Prevents autovacuum from processing one target while the other is timed.
                for database in source, *targets.values():
                    database.sql("vacuum analyze; checkpoint")
                if name == "tailrace":
                    tailrace_measurements.append(measure("tailrace sync", sync))
                else:
                    competitor_seconds.append(sink.catch_up())
            tailrace_seconds = tailrace_measurements[-1].seconds
            times = f"sink {competitor_seconds[-1]:.2f} s, tailrace {tailrace_seconds:.2f} s"
            print(f"  kafka/{workload.name}, iteration {iteration + 1}: {times}", file=sys.stderr)
        check_targets(source, targets)

    sink_median, tailrace_median = (
        statistics.median(competitor_seconds),
        statistics.median(m.seconds for m in tailrace_measurements),
    )
    print(
        f"kafka/{workload.name}: {sink_median / tailrace_median:.2f}x (goal {_GOAL}x); "
        f"sink {sink_median:.2f} s, "
        f"tailrace {tailrace_median:.2f} s in {max(m.peak_mib for m in tailrace_measurements)} MiB",
        flush=True,
    )
    return sink_median / tailrace_median >= _GOAL
