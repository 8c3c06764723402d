"""A value that overflows a target column fails the run; it is never rounded or truncated."""

import pytest

from harness.clients.duckdb import Duckdb

# Source type, target type, a value valid in both, and a value that overflows the target.
IN_BOTH = [
    ("bigint", "smallint", "32767", "32768"),
    ("numeric(10,3)", "numeric(10,2)", "1.25", "1.255"),
    ("numeric(10,2)", "numeric(4,2)", "99.99", "100"),
    ("numeric(10,2)", "integer", "2", "2.5"),
    ("float8", "float4", "0.5", "0.1"),
]
IN_POSTGRES = [
    ("text", "varchar(3)", "abc", "abcd"),
    ("text", "varchar(3)", "abc", "abc  "),
    ("timestamp", "timestamp(0)", "2020-01-01 01:02:03", "2020-01-01 01:02:03.5"),
    ("time", "time(3)", "01:02:03.004", "01:02:03.0045"),
    ("bigint[]", "smallint[]", "{1}", "{1,70000}"),
    ("numeric[]", "numeric(4,1)[]", "{1.5}", "{1.55}"),
]
IN_DUCKDB = [
    ("timestamp", "timestamp_s", "2020-01-01 01:02:03", "2020-01-01 01:02:03.5"),
    ("integer", "utinyint", "255", "-1"),
    ("text", "enum('a', 'b')", "a", "c"),
]


@pytest.mark.parametrize("phase", ["copy", "changes"])
def test_overflow_is_reported_and_resolved_by_widening(tailrace, source, target, phase):
    narrowings = IN_BOTH + (IN_DUCKDB if isinstance(target, Duckdb) else IN_POSTGRES)
    columns = [f"col_{letter}" for letter, _ in zip("abcdefghijklm", narrowings, strict=False)]
    wide, narrow, valid_values, overflowing_values = (
        dict(zip(columns, item, strict=True)) for item in zip(*narrowings, strict=True)
    )
    for database, types in ((source, wide), (target, narrow)):
        definitions = ", ".join(f"{column} {types[column]}" for column in columns)
        database.sql(f"create table gauge (id int primary key, {definitions})")
    source.sql(f"insert into gauge values (1, {', '.join(map(repr, valid_values.values()))})")
    if phase == "changes":
        tailrace.sync_once(source, target)
    before = target.sql("select id from gauge")
    values = ", ".join(map(repr, overflowing_values.values()))
    source.sql(f"insert into gauge (id) values (2); insert into gauge values (4711, {values})")

    while narrow:
        run = tailrace.sync_once(source, target, "--json", status=1)
        [error] = run.json()["errors"]
        assert error["column"] in narrow, run.output
        assert "gauge" in error["table"], run.output
        assert "4711" in (error["key"] or ""), run.output
        assert error["fix"], run.output
        assert target.sql("select id from gauge") == before
        target.sql(f"alter table gauge alter {error['column']} type {wide[error['column']]}")
        del narrow[error["column"]]
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, f"select id, {'::text, '.join(columns)}::text from gauge")


@pytest.mark.parametrize(
    ("type_name", "value"), [("numeric(8,2)", "NaN"), ("timestamp", "294276-12-31 23:59:59")]
)
def test_duckdb_overflow_is_resolved_by_text_column(
    tailrace, source, duckdb_target, type_name, value
):
    source.sql(f"create table gauge (id int primary key, reading {type_name})")
    tailrace.sync_once(source, duckdb_target)
    source.sql(f"insert into gauge values (1, null), (4711, '{value}')")
    run = tailrace.sync_once(source, duckdb_target, status=1)
    run.assert_output_contains("gauge", "4711", "reading", "fix:")
    assert duckdb_target.sql("from gauge") == []
    duckdb_target.sql("alter table gauge alter reading type varchar")
    tailrace.sync_once(source, duckdb_target)
    source.assert_same_rows(duckdb_target, "select * from gauge")


@pytest.mark.parametrize("constraint", ["not null", "check (level is not null)"])
def test_constraint_violation_reports_row(tailrace, source, target, constraint):
    source.sql(
        "create table gauge (id int primary key, level int); insert into gauge values (1, 1)"
    )
    target.sql(f"create table gauge (id int primary key, level int {constraint})")
    tailrace.sync_once(source, target)
    source.sql("update gauge set level = 2; insert into gauge values (4711, null), (3, 3)")
    run = tailrace.sync_once(source, target, status=1)
    run.assert_output_contains("gauge", "level", "4711")
    assert target.sql("select * from gauge") == ["1|1"]
