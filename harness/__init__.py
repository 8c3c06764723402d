"""Temporary databases and a runner for tailrace, shared by the tests, benchmarks and demo."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parent.parent
