"""PostgreSQL's built-in subscriber, timed only while it applies changes."""

import time

from harness.assertions import CheckFailedError
from harness.clients.postgres import Postgres


class Subscriber:
    """Subscribes to the publication `race`. Each backlog ends with a row in the table `finish`."""

    def __init__(self, source: Postgres, target: Postgres, source_url: str) -> None:
        self._source, self.target, self._source_url = source, target, source_url
        self._name = f"race_{target.name}"
        self._active = f"(select active from pg_replication_slots where slot_name = '{self._name}')"

    def time_initial_load(self) -> float:
        self.target.sql(self._source.dump_schema())
        self.target.sql(f"""
            alter table finish add at timestamptz default clock_timestamp();
            create subscription {self._name} connection '{self._source_url}'
            publication race with (binary)""")
        states = "(select array_agg(srsubstate::text) from pg_subscription_rel)"
        start_time = _wait_for_condition(self.target, f"'i' <> any({states}::text[])")
        end_time = _wait_for_condition(self.target, f"not {states} && '{{i,d}}'")
        _wait_for_condition(self.target, f"'r' = all({states}::text[])")
        self._pause()
        return end_time - start_time

    def catch_up(self, iteration: int) -> float:
        self.target.sql(f"alter subscription {self._name} enable")
        start_time = _wait_for_condition(self._source, self._active)
        for _ in range(600):
            time.sleep(0.5)
            end_time = self.target.sql(
                f"select extract(epoch from at) from finish where iteration = {iteration}"
            )
            if end_time:
                self._pause()
                return float(end_time[0]) - start_time
        raise CheckFailedError("the subscriber did not catch up")

    def _pause(self) -> None:
        self.target.sql(f"alter subscription {self._name} disable")
        _wait_for_condition(self._source, f"not {self._active}")


def _wait_for_condition(database: Postgres, condition: str) -> float:
    """Waits on the server for `condition`, and returns the server's time.

    The wait holds a snapshot, which would slow down concurrent updates.
    """
    (timestamp,) = database.sql(f"""
        set statement_timeout = '300s';
        do $$ begin while not ({condition}) loop perform pg_sleep(0.005); end loop; end $$;
        select extract(epoch from clock_timestamp())""")
    return float(timestamp)
