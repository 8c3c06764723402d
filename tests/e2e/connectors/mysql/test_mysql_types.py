"""All MySQL and MariaDB types and character sets, read by query and from the binlog."""

import json
import random

import pytest

from harness.cli_runner import SEND_MODES
from support.copy_helpers import expect_query_rows, run_copy
from support.mysql_helpers import create_synced_pair, only_on, stream_changes

pytestmark = pytest.mark.each_engine

LAX_MODE = "set sql_mode = 'ALLOW_INVALID_DATES';"
MANY_LABELS = ",".join(f"'m{n}'" for n in range(1, 301))

COMMON = {
    "tinyint": "-128; 127",
    "tinyint(1)": "2; 0",
    "tinyint unsigned": "255; 0",
    "smallint": "-32768; 32767",
    "smallint(6) unsigned zerofill": "65535; 7",
    "mediumint": "-8388608; 8388607; -1",
    "mediumint unsigned": "16777215",
    "int": "-2147483648; 2147483647",
    "int unsigned": "4294967295",
    "bigint": "-9223372036854775808; 9223372036854775807",
    "bigint unsigned": "18446744073709551615; 9223372036854775808",
    "decimal(65,30)": f"-{'9' * 35}.{'9' * 30}; 0.{'0' * 29}1; 0; 1000000000.5",
    "decimal(9,0)": "-999999999; 100",
    "decimal(4,4)": "-0.0001; 0.5",
    "decimal(8,2) zerofill": "12.5",
    "float": "16777215; 1e-45; 3.402823466e38; 7.038531e-26; -0.1",
    "float(7,3)": "1234.567; -0.001",
    "double": "0.30000000000000004e0; 5e-324; -1.7976931348623157e308; 1e15; 1e-7",
    "bit(1)": "1; 0",
    "bit(13)": "8191; 258; 0",
    "bit(64)": "x'ffffffffffffffff'; 10",
    "year": "0; 1901; 2155",
    "date": "'1000-01-01'; '9999-12-31'; '0001-01-01'",
    "datetime": "'9999-12-31 23:59:59'; '1969-12-31 00:00:01'",
    "datetime(1)": "'2020-02-29 01:02:03.4'",
    "datetime(4)": "'2020-02-29 01:02:03.0004'",
    "datetime(6)": "'9999-12-31 23:59:59.999999'; '2000-01-01'",
    "timestamp null": "'1970-01-01 00:00:01'; '2038-01-19 03:14:07'",
    "timestamp(5) null": "'2020-02-29 01:02:03.00045'",
    "time": "'-838:59:59'; '838:59:59'; '00:00:00'",
    "time(2)": "'-00:00:00.01'; '-01:00:00.99'; '23:59:59.5'",
    "time(3)": "'-100:00:00.25'; '-00:00:01'",
    "time(6)": "'-00:00:00.000001'; '-12:34:56.999999'; '24:00:00'",
    "char(5)": "''; 'a b'; 'NULL'",
    "char(255)": "repeat('🌊', 255); '\\\\N'",
    "varchar(3)": "'a  '; ''; '\\t\\n\\r'",
    "varchar(300) charset latin1": "'crème €'; repeat('ÿ', 300)",
    "char(4) charset utf16": "'a🌊'; 'Ā'",
    "tinytext": "'it''s \\\\ \"so\"'",
    "mediumtext": "repeat('é', 70000)",
    "binary(4)": "x'00'; x'61002000'; x'ffffffff'; x'20202020'",
    "varbinary(300)": "x''; x'5c4e'; x'00090a0d1a275cff'",
    "blob": "x'e9ff00'; ''",
    "enum('2','1','it''s','a,b','é','x\\\\y')": "'1'; 'it''s'; 'a,b'; 'é'; 'x\\\\y'; 'no such'",
    "enum('é','ü') charset latin1": "'ü'",
    f"enum({MANY_LABELS})": "'m300'; 'm256'",
    "set('é','b','c') charset ucs2": "'c,é'; ''",
    f"set({','.join(MANY_LABELS.split(',')[:64])})": "'m1,m9,m64'",
    "json": """'{"b": [1, 2.5, null], "a": "\\\\\\\\\\\\n"}'; '"é"'; 'null'""",
    "geometry": "st_geomfromtext('linestring(0 0, 1.5 -2)'); point(1, 2)",
}
FLAVOUR_TYPES = {
    "mariadb": {
        "uuid": "'1b4e28ba-2fa1-11d2-883f-0016d3cca400'; '00000000-0000-0000-0000-000000000000'",
        "inet4": "'192.0.2.0'; '0.0.0.0'",
        "inet6": "'::'; '1:0:2:3:4:5:6:7'; '::ffff:192.0.2.7'; '::192.0.2.1'; '1:0:0:2::'; '::1'",
        "year(2)": "69; 70",
        "varchar(1000) compressed": "repeat('ab', 400); 'short'; ''",
        "blob compressed": "repeat(x'00ff', 4000)",
    },
    "mysql8": {},
    "mysql9": {"vector(3)": "string_to_vector('[1.5, 0, -2]')"},
}


def build_samples(server):
    """Returns column definitions for all types, and sample rows as SQL without the id."""
    types = {
        name: text.split("; ") for name, text in (COMMON | FLAVOUR_TYPES[server.flavour]).items()
    }
    row_count = max(map(len, types.values())) + 1
    rows = [
        ", ".join(values[row] if row < len(values) else "null" for values in types.values())
        for row in range(row_count)
    ]
    return ", ".join(f"c{index} {name}" for index, name in enumerate(types)), rows


def format_insert(table, rows, first):
    values = ", ".join(f"({first + index}, {row})" for index, row in enumerate(rows))
    return f"{LAX_MODE} insert into {table} values {values};"


@pytest.mark.parametrize("send", ["bulk", "batch"])
def test_all_types_replicate_to_same_server_flavour(tailrace, mysql, send):
    columns, rows = build_samples(mysql)
    source, target = mysql.database(), mysql.database()
    source.sql(
        f"create table t (id int primary key, {columns}); create table bag (id int, {columns})"
    )
    source.sql(format_insert("t", rows, 0) + format_insert("bag", rows, 0) * 3)
    tailrace.sync_once(source, target, "--send", send)
    source.assert_tables_equal(target)
    types = """select column_name, substring_index(column_type, ' /*', 1), collation_name
        from information_schema.columns where table_schema = database() and table_name = 't'"""
    source.assert_same_rows(target, types)
    delete_one_per_id = "".join(
        f"delete from bag where id = {id} limit 1;" for id in range(len(rows))
    )
    changes = (
        format_insert("t", rows, 100)
        + "update t set id = id + 50 where id < 50;"
        + delete_one_per_id
    )
    stream_changes(tailrace, source, target, changes, "--send", send)
    changes = f"update t set c0 = 5; {delete_one_per_id} update bag set id = id + 1"
    stream_changes(tailrace, source, target, changes, "--strategy", "ordered")
    tailrace.run("verify", source.url, target.url)


@pytest.mark.parametrize("engine", ["postgres", "duckdb", "sqlite", "another"])
def test_all_types_replicate_to_other_engines(tailrace, mysql, servers, installation, engine):
    if engine == "another":
        engine = "mysql8" if mysql.flavour == "mariadb" else "mariadb"
    columns, rows = build_samples(mysql)
    source, target = mysql.database(), servers.target(engine, installation, tailrace.directory)
    source.sql(f"create table t (id int primary key, {columns});" + format_insert("t", rows, 0))
    tailrace.sync_once(source, target)
    source.sql(format_insert("t", rows, 100))
    tailrace.sync_once(source, target)
    tailrace.run("verify", source.url, target.url)
    # Rows read from the binlog must equal rows read by query.
    item = "c{}::varchar" if engine == "duckdb" else "c{}"
    values = ", ".join(
        item.format(index) for index in range(len(COMMON | FLAVOUR_TYPES[mysql.flavour]))
    )
    copied, streamed = (
        target.sql(f"select id % 100, {values} from t where id {operator} 100 order by id")
        for operator in ("<", ">=")
    )
    assert len(copied) == len(rows)
    assert streamed == copied


def test_every_character_set_decodes_as_on_server(tailrace, mysql, postgres_target):
    names = [row.split("|")[0] for row in mysql.sql("show character set")]
    names.remove("binary")
    text = "".join(map(chr, [*range(1, 0x700), *range(0xE00, 0xE60), *range(0x2010, 0x2200)]))
    text = (text + "水車乗한글ｱかな丂€🌊𠀋").encode().hex()
    columns = ", ".join(f"c_{name} text charset {name}" for name in names)
    values = ", ".join(f"convert(_utf8mb4 x'{text}' using {name})" for name in names)
    source = mysql.database()
    source.sql(f"create table t (id int primary key, {columns})")
    target = mysql.database()
    for id in (1, 2):
        source.sql(f"{LAX_MODE} insert into t values ({id}, {values})")
        tailrace.sync_once(source, postgres_target)
        tailrace.sync_once(source, target)
    for name in names:
        decoded = postgres_target.sql(
            f"select upper(encode(convert_to(c_{name}, 'utf8'), 'hex')) from t"
        )
        assert decoded == source.sql(f"select hex(convert(c_{name} using utf8mb4)) from t"), name
    source.assert_same_rows(
        target, f"select {', '.join(f'hex(c_{name})' for name in names)} from t"
    )


@only_on("mariadb")
def test_text_without_unicode_mapping_is_not_substituted(tailrace, mysql, postgres_target):
    source, target = mysql.database(), mysql.database()
    source.sql("""
        create table t (id int primary key, v varchar(9) charset cp1250, w text charset cp932);
        insert into t values (1, x'4181', x'8790'), (2, 'a', x'81e0')""")
    run_copy(tailrace, source, target)
    source.assert_same_rows(target, "select hex(v), hex(w) from t")
    run_copy(tailrace, source, postgres_target, status=1).assert_output_contains(
        "id=1", "column v", "not UTF-8"
    )
    run_copy(tailrace, source, postgres_target, "--raw-text yes")
    expect_query_rows(postgres_target, "select v from t", r"\x4181", r"\x61")


def test_invalid_dates_are_handled(tailrace, mysql, postgres_target):
    setup = f"""{LAX_MODE} create table t (id int primary key, d date not null,
        dt datetime(3), ts timestamp null);
        insert into t values (1, '0000-00-00', '0000-00-00', 0)"""
    source, target = create_synced_pair(tailrace, mysql, setup)
    tailrace.sync_once(source, postgres_target).assert_output_contains("a zero date becomes NULL")
    stream_changes(tailrace, source, target, f"{LAX_MODE} insert into t select 2, d, dt, ts from t")
    tailrace.sync_once(source, postgres_target)
    expect_query_rows(
        postgres_target, "table t", "1|<null>|<null>|<null>", "2|<null>|<null>|<null>"
    )
    tailrace.run("verify", source.url, postgres_target.url)
    invalid_insert = (
        f"{LAX_MODE} insert into t values (3, '2021-02-31', '1987-00-00 01:02:03.5', null)"
    )
    stream_changes(tailrace, source, target, invalid_insert)
    tailrace.run("verify", source.url, target.url)
    tailrace.sync_once(source, postgres_target, status=1).assert_output_contains(
        "id=3", "2021-02-31"
    )


@only_on("mariadb")
def test_legacy_temporal_format_is_decoded(tailrace, mysql):
    mysql.set_global("mysql56_temporal_format", "0")
    row = "'-838:59:59', '9999-12-31 23:59:59', '2038-01-19 03:14:07'"
    setup = "create table t (a time, b datetime, c timestamp null)"
    source, target = create_synced_pair(tailrace, mysql, setup)
    stream_changes(tailrace, source, target, f"insert into t values ({row})")
    source.sql("create table fine (a time(3))")
    tailrace.sync_once(source, mysql.database(), status=1).assert_output_contains("fine", "FORCE")


DOCUMENTS = [
    "cast('[1e-7, 1e-15, 1.5e-16, 1e14, 1e15, 1234567890123456.7, -0.0, 1.0, 1e308]' as json)",
    "cast('[-1, 65535, -32769, 4294967295, -9223372036854775808, 18446744073709551615]' as json)",
    r"""cast('{"": {}, "b": [[], true, false], "é\\"": "\\u0001\\t\\\\/🌊"}' as json)""",
    "json_array(-1.50, date '2020-01-02', time '-100:00:01.5', timestamp '2020-01-02 03:04:05')",
    "json_array(cast(repeat('x', 100) as binary), b'101')",
    """json_object('big', repeat('x', 70000), 'n', -70000,
        'list', json_array(repeat('y', 70000), 1))""",
]
EDITS = [
    """json_set(j, '$.a', 'new', '$."b c"[1]', 5)""",
    """json_remove(j, '$."b c"[0]', '$.z.y')""",
    """json_replace(j, '$."b c"[last]', true, '$.z', 7)""",
    """json_set(j, '$.z[0]', 8)""",
    """json_remove(j, '$.a')""",
    """json_set(j, '$.a', 'n')""",
]


@only_on("mysql8", "mysql9")
def test_binary_json_decodes_to_server_text(tailrace, mysql, duckdb_target):
    source = mysql.database()
    mysql.sql("flush binary logs")  # Limits the listing below to this test's events.
    source.sql("create table t (id int auto_increment primary key, i json, j json)")
    tailrace.sync_once(source, duckdb_target)
    source.sql("insert into t (j) values " + ", ".join(f"({element})" for element in DOCUMENTS))
    document = {"a": "a longer text", "b c": [1, 2, 3, 4], "z": {"y": 1}, "pad": "x" * 500}
    source.sql(f"insert into t values (99, '[1]', '{json.dumps(document)}')")
    for edit in EDITS:
        source.sql(f"""set binlog_row_value_options = 'PARTIAL_JSON';
            update t set j = {edit} where id = 99;
                insert into t (j) select j from t where id = 99""")
        tailrace.sync_once(source, duckdb_target).assert_output_excludes(": copied ")
        source.assert_same_rows(duckdb_target, "select id, i, j from t")
    log = mysql.sql("show binary log status")[0].split("|")[0]
    assert any("Update_rows_partial" in row for row in mysql.sql(f"show binlog events in '{log}'"))


@only_on("mysql8", "mysql9")
@pytest.mark.parametrize("send", SEND_MODES[:2])
def test_json_column_keeps_every_number(tailrace, source, mysql, send):
    rng = random.Random(1)
    numbers = [rng.uniform(-180, 180) for _ in range(500)] + [0.9999999999999999, 1e-300, 2**64 - 1]
    source.sql(f"""create table t (id int primary key, j json);
        insert into t values (1, '{json.dumps(numbers)}'), (2, '[0.12345678901234567890]')""")
    target = mysql.database()
    target.sql("create table t (id int primary key, j json)")
    run_copy(tailrace, source, target, f"--send {send} --on-error skip-row", status=3)
    assert [json.loads(row) for row in target.sql("select j from t")] == [numbers]
