"""Each vendor's unsupported syntax, and rules for the SQL that sqlglot does not translate.

Patterns match a statement whose strings and quoted names have been replaced by `§N§`.
"""

from dataclasses import dataclass

Rules = tuple[tuple[str, str], ...]

NAME = r"(?:§\d+§|[#\w]+)"
TABLE = rf"{NAME}(?:\.{NAME})?"
NOTHING = "-- nothing"

_UNSUPPORTED_BY_ALL = (
    r"\bLIMIT\b|\bTRUE\b|\bFALSE\b|IF NOT EXISTS|IF EXISTS|::|NULLS FIRST|DISTINCT FROM|"
    r"CREATE TEMPORARY|SAVEPOINT|SELECT \*,|GROUP BY \d"
)
_NO_FROM = r"^SELECT (?!.*\bFROM\b)"
_BARE_UNDERSCORE = r"(?<![\w#§])_\w"
_SEVERAL_ROWS = r"\) VALUES \((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\), \("


@dataclass(frozen=True)
class Vendor:
    name: str
    sqlglot: str
    unsupported_syntax: str
    # Maps vendor types to PostgreSQL's. `bpchar` ignores trailing spaces, as three vendors do.
    types: Rules
    # Rewrites whole statements into PostgreSQL's SQL.
    statements: Rules
    # Rewrites parts of statements before sqlglot parses them.
    fragments: Rules
    # Maps PostgreSQL's SQLSTATEs, or their prefixes, to the vendor's error codes.
    codes: dict[str, int]
    folds_names: bool = False
    ddl_in_transactions: bool = True


SQLSERVER = Vendor(
    name="sqlserver",
    sqlglot="tsql",
    unsupported_syntax=rf"{_UNSUPPORTED_BY_ALL}|"
    r"\|\||\bsubstr\(|FETCH FIRST|ADD COLUMN|^MERGE .*[^;]$|, \w\.§\d+§\) IN",
    types=(
        (r"N?VARCHAR\(\w+\)(?: COLLATE \w+)?", "bpchar"),
        (r"N?CHAR(\(\d+\))(?: COLLATE \w+)?", r"char\1"),
        (r"(?:VAR)?BINARY\(\w+\)|ROWVERSION", "bytea"),
        (r"BIT|TINYINT", "smallint"),
        (r"FLOAT", "float8"),
        (r"MONEY", "numeric(19,4)"),
        (r"DATETIME2(\(\d\))", r"timestamp\1"),
        (r"DATETIMEOFFSET(\(\d\))", r"timestamptz\1"),
        (r"(?:SMALL)?DATETIME", "timestamp(3)"),
        (r"UNIQUEIDENTIFIER", "uuid"),
        (r"SQL_VARIANT", "text"),
    ),
    statements=(
        (r"SET ANSI_NULLS .*|SET TRANSACTION ISOLATION LEVEL .*", NOTHING),
        (
            r"SET NOCOUNT ON; .* sp_getapplock @Resource = (§\d+§).*",
            r"SELECT pg_try_advisory_lock(hashtext(\1))::int",
        ),
        (
            r"EXEC sp_releaseapplock @Resource = (§\d+§).*",
            r"SELECT pg_advisory_unlock(hashtext(\1))",
        ),
        (r"EXEC sp_rename (§\d+§), (§\d+§)(, §\d+§)?", r"CALL sp_rename(\1, \2\3)"),
        (
            r"BEGIN TRANSACTION; (DROP TABLE \S+); EXEC sp_rename (.*); COMMIT TRANSACTION",
            r"\1; CALL sp_rename(\2)",
        ),
        (r"DBCC CHECKIDENT \((§\d+§), RESEED, (\d+)\).*", r"SELECT setval(counter(\1), \2)"),
    ),
    fragments=(
        (r"CONVERT\(VARCHAR\(\w+\), ", "styled("),
        (r" COLLATE Latin1_General_100_BIN2\b(?= \+)", ""),
        (r"CAST\((c\d+) AS NVARCHAR\(4000\)\)", r"from_utf16(\1)"),
        (r"CAST\((c\d+) AS VARCHAR\(4000\)\)", r"from_ascii(\1)"),
        (r"\b(SCHEMA_NAME|DB_NAME|OBJECT_ID)\(", r"\1_("),
    ),
    codes={
        "23505": 2627,
        "23502": 515,
        "23": 547,
        "22": 8115,
        "P0001": 50000,
        "40": 1205,
        "42P07": 2714,
        "28": 18456,
        "": 102,
    },
)

ORACLE = Vendor(
    name="oracle",
    sqlglot="oracle",
    unsupported_syntax=rf"{_UNSUPPORTED_BY_ALL}|{_NO_FROM}|{_BARE_UNDERSCORE}|"
    rf"{_SEVERAL_ROWS}|[§)] AS [stcpo]\b|\bTOP\b|"
    r"ADD COLUMN|\bBIGINT\b|WHEN MATCHED AND|CREATE SCHEMA",
    types=(
        (r"N?VARCHAR2\((\d+)(?: \w+)?\)", r"varchar(\1)"),
        (r"CHAR\((\d+) \w+\)", r"char(\1)"),
        (r"N?CLOB", "text"),
        (r"RAW\(\d+\)|BLOB", "bytea"),
        (r"NUMBER(\([-\d,]+\))?", r"numeric\1"),
        (r"BINARY_FLOAT", "float4"),
        (r"BINARY_DOUBLE", "float8"),
        (r"DATE", "timestamp(0)"),
        (r"TIMESTAMP(\(\d\)) WITH TIME ZONE", r"timestamptz\1"),
    ),
    statements=(
        (r"ALTER SESSION SET .*", NOTHING),
        (r"SET TRANSACTION READ ONLY", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"),
        (r"SET CONSTRAINTS ALL \w+", r"\g<0>"),
        (
            rf"(ALTER TABLE {TABLE}) MODIFY \(({NAME}) GENERATED .* \(START WITH (\d+)\)\)",
            r"\1 ALTER COLUMN \2 RESTART WITH \3",
        ),
    ),
    fragments=(
        (r"\bTO_CHAR\(", "as_text("),
        (r"DBMS_LOB\.SUBSTR\(", "lob_start("),
        (r"\.ROWID\b", ".ctid"),
        (r"= USER\b", "= 'PUBLIC'"),
    ),
    codes={
        "23505": 1,
        "23502": 1400,
        "23503": 2291,
        "23": 2290,
        "22": 1438,
        "21": 30926,
        "P0001": 20001,
        "40": 60,
        "42P07": 955,
        "28": 1017,
        "": 900,
    },
    folds_names=True,
    ddl_in_transactions=False,
)

DB2I = Vendor(
    name="db2i",
    sqlglot="",
    unsupported_syntax=rf"{_UNSUPPORTED_BY_ALL}|{_NO_FROM}|{_BARE_UNDERSCORE}|"
    r"\bTOP\b|RENAME COLUMN|SELECT @P",
    types=(
        (r"CHAR(\(\d+\)) CCSID \d+", r"char\1"),
        (r"(?:VARCHAR|CLOB)\(\d+\)(?: CCSID \d+)?", "bpchar"),
        (r"(?:VARBINARY|BLOB)\(\d+\)", "bytea"),
        (r"DOUBLE", "float8"),
        (r"DECFLOAT\(\d+\)", "numeric"),
    ),
    statements=(
        (r"SET TRANSACTION ISOLATION LEVEL .*", r"\g<0>"),
        (rf"RENAME TABLE ({TABLE}) TO ({NAME})", r"ALTER TABLE \1 RENAME TO \2"),
    ),
    fragments=(
        (r"CURRENT SERVER", "current_database()"),
        (r"\bCHAR\((\S+|CAST\(\S+ AS \w+\)), JIS\)", r"as_text(\1)"),
        (r"\bHEX\(", "as_hex("),
        (r"\bRRN\(t\)", "t.ctid"),
        (r"\bDATAPARTITIONNUM\(t\)", "t.tableoid"),
        (r"TABLE\((qsys2\.object_statistics\([^()]*\))\)", r"\1"),
    ),
    codes={
        "23505": 803,
        "23502": 407,
        "23503": 530,
        "23": 545,
        "22": 406,
        "21": 788,
        "P0001": 438,
        "40": 913,
        "42P07": 601,
        "28": 8002,
        "": 104,
    },
    folds_names=True,
)

TERADATA = Vendor(
    name="teradata",
    sqlglot="teradata",
    unsupported_syntax=rf"{_UNSUPPORTED_BY_ALL}|{_SEVERAL_ROWS}|"
    r"^MERGE|FETCH FIRST|TRUNCATE|(?:ADD|DROP) COLUMN|"
    r"CREATE SCHEMA|\(SELECT TOP|^INSERT .* SELECT (?!.*\bFROM\b)",
    types=(
        (r"CHAR(\(\d+\)) CHARACTER SET \w+", r"char\1"),
        (r"(?:VARCHAR|CLOB)\(\d+\)(?: CHARACTER SET \w+)?(?: CASESPECIFIC)?", "bpchar"),
        (r"(?:VARBYTE|BLOB)\(\d+\)", "bytea"),
        (r"BYTEINT", "smallint"),
        (r"FLOAT", "float8"),
        (r"NUMBER", "numeric"),
        (r"TIMESTAMP(\(\d\)) WITH TIME ZONE", r"timestamptz\1"),
    ),
    statements=(
        (r"SET (?:SESSION|TIME ZONE) .*", NOTHING),
        (rf"(DROP TABLE {TABLE}) ALL", r"\1"),
        (rf"RENAME TABLE ({TABLE}) TO {NAME}\.({NAME})", r"ALTER TABLE \1 RENAME TO \2"),
        (rf"CREATE INDEX ({NAME}) (\(.*\)) ON ({TABLE})", r"CREATE INDEX \1 ON \3 \2"),
    ),
    fragments=(
        (r"(\S+) \(NOT CASESPECIFIC\)", r"lower(\1)"),
        (r"\bTO_CHAR\(", "as_text("),
        (r"\bSUBSTR\(", "start_of("),
    ),
    codes={
        "23505": 2801,
        "23502": 3604,
        "23503": 2700,
        "23": 5317,
        "22": 2616,
        "40": 2631,
        "42P07": 3803,
        "28": 8017,
        "": 3706,
    },
    ddl_in_transactions=False,
)

VENDORS = {vendor.name: vendor for vendor in (SQLSERVER, ORACLE, DB2I, TERADATA)}
