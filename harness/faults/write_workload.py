"""A continuous write workload for a source database."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from harness.clients.postgres import Postgres


@contextmanager
def run_write_workload(database: Postgres, statements: str) -> Iterator[None]:
    """Repeats `statements` as one transaction while the block runs. They must never fail."""
    done = Event()

    def repeat() -> None:
        while not done.wait(0.002):
            session.execute(statements.encode())

    with database.connect() as session, ThreadPoolExecutor(1) as pool:
        session.execute(statements.encode())
        writing = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        writing.result()
