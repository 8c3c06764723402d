"""The scale of `money` depends on the database's lc_monetary."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from support.copy_helpers import expect_query_rows

YEN_LOCALE = """LC_MONETARY
int_curr_symbol "JPY "
currency_symbol "Y"
mon_decimal_point "."
mon_thousands_sep ","
mon_grouping 3
positive_sign ""
negative_sign "-"
int_frac_digits 0
frac_digits 0
END LC_MONETARY
"""
PRICES = """
    create table price (amount money primary key, history money[],
        doubled money generated always as (amount * 2) virtual);
    insert into price values (1000, array[(-1234567)::money, null])"""


@pytest.fixture
def server(start_server, monkeypatch):
    """A server that has the locale `yen`, whose currency has no fractional digits."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)  # The server may run as another user.
        # localedef exits with 1 after it has used the defaults for the other categories.
        command = ["localedef", "-c", f"{directory}/yen"]
        subprocess.run(command, input=YEN_LOCALE, text=True, check=False)
        monkeypatch.setenv("LOCPATH", directory)
        yield start_server()


def create_database(server, locale):
    database = server.database()
    database.set_default(f"lc_monetary = '{locale}'")
    return database


def test_money_keeps_its_amount_in_every_locale(tailrace, server, duckdb_target):
    source = create_database(server, "yen")
    source.sql(PRICES)
    yen_target, dollar_target = create_database(server, "yen"), create_database(server, "C")
    existing_target = create_database(server, "C")
    existing_target.sql(
        "create table price (amount money primary key, history text, doubled money)"
    )
    targets = (duckdb_target, yen_target, dollar_target, existing_target)
    for target in targets:
        tailrace.sync_once(source, target)
    source.sql("insert into price values (5, array[7::money])")
    for target in targets:
        tailrace.sync_once(source, target)
        amounts = "select amount::numeric::int, doubled::numeric::int from price"
        expect_query_rows(target, amounts, "1000|2000", "5|10")
        tailrace.run("verify", source.url, target.url)
    expect_query_rows(duckdb_target, "select history from price", '{"-1234567",NULL}', '{"7"}')
    source.assert_tables_equal(yen_target)


def test_money_inside_a_composite_keeps_its_amount(tailrace, server, duckdb_target):
    source, yen_target = create_database(server, "yen"), create_database(server, "yen")
    for database in (source, yen_target):
        database.sql("""
            create type money_range as range (subtype = money);
            create type item as (label text, price money, tax money);
            create type basket as (best item, prices money[], limits money_range);
            create table sale (id int primary key, item item, items item[], basket basket)""")
    insert = """insert into sale select {}, item, array[item],
        row(item, array[7::money], money_range(1::money, null))::basket
        from (select row('$1.00, "a"', 123456, null)::item as item) as items"""
    for row_id in (1, 2):
        source.sql(insert.format(row_id))
        for target in (duckdb_target, yen_target):
            tailrace.sync_once(source, target)
            tailrace.run("verify", source.url, target.url)
    source.assert_tables_equal(yen_target)
    expect_query_rows(duckdb_target, "select distinct item from sale", '("$1.00, ""a""",123456,)')
    rows = "from sale where items like '%,123456,%' and basket like '%,123456,%7\"\"}%[1,)%'"
    expect_query_rows(duckdb_target, f"select count(*) {rows}", "2")


def test_unsupported_currency_fraction_is_a_row_error(tailrace, server):
    source, target = create_database(server, "C"), create_database(server, "yen")
    for database in (source, target):
        database.sql("create table price (id int primary key, amount money)")
    source.sql("insert into price values (1, 10.50)")
    tailrace.run("copy", source.url, target.url, status=1).assert_output_contains("id=1", "10.50")
