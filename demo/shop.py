"""Creates the schema of shop.sql, and generates a write workload for it."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness.clients.postgres import Postgres

# Each order event, the query that causes it, and its relative frequency.
_EVENTS = (
    ("placed", "select place_order()", 10),
    ("paid", "select pay_order()", 8),
    ("shipped", "select ship_order()", 7),
    ("cancelled", "select cancel_order()", 1),
)
_PAUSE_SECONDS = 0.002


def create_shop(database: Postgres) -> None:
    database.sql(Path(__file__).with_name("shop.sql").read_text())


def generate_orders(database: Postgres, seconds: float) -> Iterator[str]:
    """Commits transactions for `seconds`, and yields the order event of each."""
    weights = [weight for _, _, weight in _EVENTS]
    deadline = time.monotonic() + seconds
    with database.connect() as session:
        while time.monotonic() < deadline:
            ((event, query, _),) = random.choices(_EVENTS, weights)
            if session.execute(query).fetchone() != (None,):
                yield event
            time.sleep(_PAUSE_SECONDS)


def format_event_counts(events: Counter[str]) -> str:
    return ", ".join(f"{events[event]:,} {event}" for event, _, _ in _EVENTS)
