"""The PostgreSQL types that Debezium reads, and the values that it alters when writing to Kafka.

No consumer can undo those alterations. The tests check that the lists are exact: every unlisted
value must arrive unchanged, and no listed value does.
"""

from dataclasses import dataclass

from harness.samples.type_samples import COMMON, EXTENSIONS, OTHER
from harness.servers.kafka_connect import Settings

OWN_TYPES = """
    create extension hstore; create extension citext; create extension ltree;
    create type mood as enum ('sad', 'very happy');
    create domain positive as int check (value > 0);"""

# The types of OTHER that Debezium supports. It omits columns of the remaining types, and fails on a
# refcursor.
_KNOWN = """
    "char" name oid int2vector oidvector timetz point inet cidr macaddr macaddr8 bit(9) varbit xml
    tsvector int4range int8range numrange daterange tsrange tstzrange boolean[] integer[]
    numeric(6,2)[] text[] character(3)[] bytea[] jsonb[] date[] timestamptz[] uuid[] inet[]
    int4range[]"""

# Mostly less extreme than the edge values, so that each type has values that arrive unchanged.
_EXTRA_VALUES = {
    "numeric": ["Infinity"],
    "numeric(18,2)": ["NaN"],
    "date": ["2024-02-29", "0001-01-01", "1582-10-10"],
    "time(3)": ["23:59:59.999"],
    "timetz": ["01:02:03.000004+00"],
    "timestamp": ["1582-10-10 00:00", "9999-12-31 23:59:59.999999"],
    "timestamptz": ["1582-10-10 00:00+00", "200000-01-01 00:00:00.000001+00"],
    "interval": ["04:05:06.789012", "-00:00:00.000001", "3 days", "1000 years"],
    "bit(1)": ["0", "1"],
    "mood": ["sad", "very happy"],
    "positive": ["1"],
    "smallint[]": ["{-32768,NULL}"],
    "integer[]": ["{1,NULL}"],
    "bigint[]": ["{9007199254740993,NULL}"],
    "real[]": ["{0.1,NULL}"],
    "double precision[]": OTHER["double precision[]"],
    "numeric[]": ["{1.5,NULL}"],
    "numeric(6,2)[]": ["{-1.5,NULL}"],
    "json[]": ['{"[1,  2]",NULL}'],
    "date[]": ["{2020-01-01,NULL}"],
    "time[]": ["{01:02:03,NULL}", "{01:02:03.000004}"],
    "timetz[]": ["{01:02:03+00,NULL}"],
    "timestamp[]": ['{"2020-01-01 01:02:03.000004",NULL}'],
    "timestamptz[]": ['{"2020-01-01 00:00:00.000001+05:45",NULL}'],
    "mood[]": ['{sad,"very happy"}'],
}

# Debezium clamps this to 2^63 microseconds, unless interval.handling.mode=string. tailrace rejects
# the clamped value.
TOO_LONG = "178000000 years"
_FATAL = (TOO_LONG, "12:00:00+05:45:30")  # An offset with seconds stops the connector.
_EDGES = COMMON | {name: OTHER[name] for name in _KNOWN.split()} | EXTENSIONS
SAMPLES = {
    name: [
        value for value in _EDGES.get(name, []) + _EXTRA_VALUES.get(name, []) if value not in _FATAL
    ]
    for name in _EDGES | _EXTRA_VALUES
}

# PostgreSQL stores these values in TOAST, and omits them from the WAL of an update to another
# column. For a numeric, a varbit or an array of another type, Debezium then sends NULL.
LARGE = {
    "text": "repeat('long ', 900)",
    "bytea": "repeat('long ', 900)::bytea",
    "json": "to_json(repeat('long ', 900))",
    "jsonb": "to_jsonb(repeat('long ', 900))",
    "xml": "repeat('long ', 900)::xml",
    "hstore": "hstore('key', repeat('long ', 900))",
    "text[]": "array_fill('long'::text, '{900}')",
    "integer[]": "array_fill(7, '{900}')",
    "bigint[]": "array_fill(7::bigint, '{900}')",
    "uuid[]": "array_fill(md5('long')::uuid, '{900}')",
}

# A type, and one of its values in SAMPLES.
Sample = tuple[str, str]


@dataclass(frozen=True)
class ConverterMode:
    settings: Settings
    changed: set[Sample]
    # By type, SQL that converts the received value to the type's input form, where they differ.
    input_expressions: dict[str, str]
    # Types of LARGE for which Debezium sends NULL, not a placeholder, if the WAL omits the value.
    null_when_omitted: tuple[str, ...] = ()


def _flatten_samples(values: dict[str, list[str]]) -> set[Sample]:
    return {(name, value) for name, each in values.items() for value in each}


_ALWAYS = _flatten_samples(
    {
        # A snapshot drops the era, and moves the days that the Gregorian reform skipped.
        "date": ["4713-01-01 BC", "0001-12-31 BC", "1582-10-10"],
        "date[]": ['{infinity,"0001-01-01 BC"}'],
        # Values from the WAL become NULL.
        "name": SAMPLES["name"],
        # Values become empty, or NULL.
        "int2vector": SAMPLES["int2vector"],
        "oidvector": SAMPLES["oidvector"],
        # Times move to UTC, and into the day. In an array they lose their fractions.
        "timetz": ["24:00:00+00", "00:00:00.000001-15:59"],
        "time[]": ["{01:02:03.000004}"],
        # Leading zeros are lost.
        "varbit": ["0", "0010"],
        # Bounds are lost, and with a second dimension so are the elements.
        "integer[]": ["[0:2]={1,2,3}", "[-2:-1][5:6]={{1,2},{3,NULL}}", "{{{{{{1}}}}}}"],
        "text[]": ["[2:2]={ß}"],
        # The whole array becomes NULL.
        "numeric(6,2)[]": ["{1.5,NaN}"],
    }
)
# decimal.handling.mode=precise has NULL for what is no number, and drops trailing zeros.
_PRECISE = _flatten_samples(
    {"numeric": ["NaN", "Infinity", "0.000", "1.2300"], "numeric(18,2)": ["NaN"]}
)
# interval.handling.mode=numeric turns months and days into microseconds.
_DURATIONS = _flatten_samples(
    {
        "interval": ["-1 mon +3 days -00:00:00.000001", "3 days", "1000 years"],
        "interval year to month": SAMPLES["interval year to month"],
    }
)
# time.precision.mode=isostring has no 24:00.
_ISO = _flatten_samples({"time": ["24:00:00"]})
# decimal.handling.mode=double keeps 17 digits at most, and no trailing zeros.
_DOUBLES = _flatten_samples(
    {
        "numeric": ["0.000", "1.2300"],
        "numeric(18,2)": ["9999999999999999.99"],
        "numeric(38,10)": SAMPLES["numeric(38,10)"][:1],
        "numeric(50,0)": ["9" * 50],
        "money": ["-92233720368547758.08", "92233720368547758.07"],
    }
)
# time.precision.mode=connect rounds down to milliseconds.
_MILLISECONDS = _flatten_samples(
    {
        "time": ["23:59:59.999999"],
        "timestamp": ["1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"],
        "timestamp[]": SAMPLES["timestamp[]"],
    }
)
# time.precision.mode=nanoseconds has NULL before 1677 and after 2262.
_NANOSECONDS = _flatten_samples(
    {
        "timestamp": [
            "4713-01-01 00:00 BC",
            "1582-10-10 00:00",
            "9999-12-31 23:59:59.999999",
            "200000-02-29 01:02:03",
        ]
    }
)

_INPUT_EXPRESSIONS = {
    "bit(1)": "%s::text::boolean::int",
    "hstore": """
        select case when j is not null then coalesce(
            (select hstore(array_agg(key), array_agg(value)) from json_each_text(j)), '') end
        from cast(%s as json) j""",
}


def _make_decode_expressions(encoding: str) -> dict[str, str]:
    """binary.handling.mode produces strings that are indistinguishable from text values."""
    return _INPUT_EXPRESSIONS | {
        "bytea": f"decode(%s, '{encoding}')",
        "bytea[]": f"""
            select array_agg(decode(each, '{encoding}')) from unnest(%s::text::text[]) each""",
    }


_STRINGS = {
    "decimal.handling.mode": "string",
    "interval.handling.mode": "string",
    "time.precision.mode": "isostring",
    "binary.handling.mode": "hex",
    "hstore.handling.mode": "map",
}
MODES = {
    "default": ConverterMode({}, _ALWAYS | _PRECISE | _DURATIONS, _INPUT_EXPRESSIONS),
    "strings": ConverterMode(
        _STRINGS,
        _ALWAYS | _ISO,
        _make_decode_expressions("hex") | {"numeric": "replace(%s, 'POSITIVE_', '')"},
    ),
    "rounded": ConverterMode(
        {
            "decimal.handling.mode": "double",
            "time.precision.mode": "connect",
            "binary.handling.mode": "base64",
        },
        _ALWAYS | _DOUBLES | _DURATIONS | _MILLISECONDS,
        _make_decode_expressions("base64"),
        null_when_omitted=("bytea",),
    ),
    "nanoseconds": ConverterMode(
        {"time.precision.mode": "nanoseconds", "column.propagate.source.type": ".*"},
        _ALWAYS | _PRECISE | _DURATIONS | _NANOSECONDS,
        _INPUT_EXPRESSIONS,
    ),
}
