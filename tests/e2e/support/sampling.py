"""Selects the test variants that run without --all."""

import re
import zlib
from collections import defaultdict

from harness.clients.object_stores import STORES
from harness.clients.odbc import ODBC_ENGINES
from harness.clients.warehouses import WAREHOUSES
from harness.servers.mysql_server import FLAVOURS

_EQUIVALENT_ENGINES = r"postgres\d*|duckdb|(?<=mysql)\d+|_steps(?=[]-])"
_ENGINES = "|".join(
    [*ODBC_ENGINES, r"postgres\d*|duckdb|sqlite", *FLAVOURS, *STORES, *WAREHOUSES[::-1]]
)

# Variants that are many times slower than another variant of the same test.
_SLOW_VARIANTS = "|".join(
    [
        r"every_strategy_yields_same_rows\[duckdb.*bad",
        r"kill_around_a_cycle_is_recovered\[(s3|gcs|azure)",
        r"schema_changes_while_stopped_are_replicated\[.*mariadb-duckdb",
        r"other_strategies_survive_kills_and_crashes\[.*duckdb",
        r"odbc_targets_survive_kills_and_crashes\[odbc_mariadb",
        r"test_case\[warehouse/(schema-changes|bad-rows|values)-.*snowflake",
        r"test_case\[strategies/(marked-rows-keep|bad-value-replaced|what-clears).*duckdb",
        r"kafka_workers.*all_types_replicate_exactly\[duckdb",
    ]
)


def select_short_sample(items):
    """Returns one variant of each test that is not marked `further`."""
    kept, seen = set(), set()
    for item in sorted(items, key=lambda item: (_is_deprioritized(item), _hash_name(item))):
        if item.get_closest_marker("further") or re.search(_SLOW_VARIANTS, item.nodeid):
            continue
        if _get_test_id(item) not in seen or item.get_closest_marker("every_variant"):
            kept.add(item)
        seen.add(_get_test_id(item))
    return kept


def select_wide_sample(items):
    """Returns variants that cover each option of each test, rotating through the engines."""
    kept, seen = set(), defaultdict(set)
    for item in sorted(items, key=_hash_name):
        rotated_pattern = (
            _EQUIVALENT_ENGINES if item.get_closest_marker("each_engine") else _ENGINES
        )
        choices = set(re.split(r"[][-]", re.sub(rotated_pattern, "", item.name)))
        if not choices <= seen[_get_test_id(item)] or item.get_closest_marker("every_variant"):
            kept.add(item)
        seen[_get_test_id(item)] |= choices
    return kept


def _get_test_id(item):
    spec = getattr(item, "callspec", None)
    case = spec.params["case"].path if spec and "case" in spec.params else None
    return item.path, item.originalname, case


def _hash_name(item):
    return zlib.crc32(item.name.encode())


def _is_deprioritized(item):
    """DuckDB and Snowflake are twice as slow, so two thirds of their variants sort last."""
    return bool(re.search("duckdb|snowflake", item.name)) and _hash_name(item) % 3 > 0
