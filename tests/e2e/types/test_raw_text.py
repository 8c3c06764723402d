"""Text that is not UTF-8, with and without --raw-text."""

import pytest

BYTES = "encoding SQL_ASCII locale 'C' template template0"
WINDOWS = "encoding WIN1252 locale 'C' template template0"


def format_raw_text(hex_digits):
    return f"convert_from('\\x{hex_digits}', getdatabaseencoding())"


def read_hex_values(target, table):
    digits = "encode(v, 'hex')" if target.url.startswith("postgres") else "lower(hex(v))"
    return sorted(target.sql(f"select id || ':' || {digits} from {table}"))


@pytest.mark.parametrize("encoding", [BYTES, WINDOWS], ids=["sql_ascii", "win1252"])
def test_raw_text_is_replicated_bytewise(tailrace, servers, installation, target, encoding):
    source = servers.source(installation, encoding)
    source.sql(f"""create table t (id int primary key, v varchar(9));
                   insert into t values (1, {format_raw_text("e981")})""")
    tailrace.sync_once(source, target, "--raw-text")
    source.sql(f"insert into t values (2, {format_raw_text('ff5c78')})")
    tailrace.sync_once(source, target)
    # Enough WAL for a backlog, which is read by a query.
    source.sql(f"""insert into t select n, {format_raw_text("fe")} from generate_series(3, 20000) n;
                   delete from t where id > 3""")
    tailrace.sync_once(source, target, "--send", "multi-row")
    assert read_hex_values(target, "t") == ["1:e981", "2:ff5c78", "3:fe"]


def test_text_that_is_not_utf8_is_a_row_error(tailrace, servers, installation, target):
    source = servers.source(installation, BYTES)
    source.sql(
        "create table t (id int primary key, v text); create table raw (like t including all)"
    )
    tailrace.sync_once(source, target, "--raw-text", "raw=yes")
    source.sql(f"""insert into t values (1, {format_raw_text("c3a9")}),
                                        (2, {format_raw_text("e9")});
                   insert into raw table t""")
    tailrace.sync_once(source, target, status=1).assert_output_contains(
        "id=2", "column v", "--raw-text"
    )
    tailrace.sync_once(source, target, "--on-error", "skip-row", status=3)
    assert target.sql("select v from t") == ["é"]
    assert read_hex_values(target, "raw") == ["1:c3a9", "2:e9"]
    [reject] = tailrace.run("rejects", target.url, "--retry", "--json", status=3).json()["rejects"]
    assert reject["new_row"] == {"id": "2", "v": {"hex": "e9"}}


def test_target_without_encoding_validation_stores_raw_text(tailrace, servers, installation):
    source, target = servers.source(installation, BYTES), servers.source(installation, BYTES)
    source.sql(
        "create table t (id int primary key, v text); "
        f"insert into t values (1, {format_raw_text('e9')})"
    )
    tailrace.sync_once(source, target, "--raw-text", "yes")
    source.sql(f"update t set v = v || {format_raw_text('ff')}")
    tailrace.sync_once(source, target)
    assert target.sql("select encode(convert_to(v, 'SQL_ASCII'), 'hex') from t") == ["e9ff"]


def test_raw_text_that_would_be_converted_is_rejected(tailrace, servers, installation):
    source, target = servers.source(installation, WINDOWS), servers.source(installation, WINDOWS)
    for database in (source, target):
        database.sql(
            "create table a (id int primary key, v text); create table b (id int primary key)"
        )
    run = tailrace.sync_once(source, target, "--raw-text", "a=yes", status=1)
    run.assert_output_contains("only some tables", "would convert the column's raw text")
    assert source.slots() == []
