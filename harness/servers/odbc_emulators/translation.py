"""Translates vendor SQL to PostgreSQL: queries and DML with sqlglot, the rest with rules."""

import re
import zlib
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp

from harness.servers.odbc_emulators.vendors import NAME, TABLE, VENDORS, Vendor

_QUOTED = re.compile(r"""(?:\bN)?('(?:[^']|'')*')|"((?:[^"]|"")*)"|#(\w+)""")
_DDL = re.compile(r"(?:IF .* NULL )?(?:CREATE|ALTER TABLE|DROP|RENAME|DECLARE GLOBAL|TRUNCATE)\b")
_CREATE_TABLE = re.compile(
    rf"(?P<start>.*?) TABLE (?P<table>{TABLE}) \((?P<parts>.*)\)"
    r"(?: NO PRIMARY INDEX)?(?: ON COMMIT DELETE ROWS)?"
)
_COLUMN = re.compile(
    rf"(?P<name>{NAME}) (?P<type>.*?)"
    r"(?P<rest>(?: (?:NOT|NULL|DEFAULT|PRIMARY|UNIQUE|CHECK|REFERENCES|GENERATED|IDENTITY)\b.*)?)"
)
_MAX_NAME_BYTES = 63


class UnsupportedSqlError(Exception):
    """The vendor's server would reject the statement."""


@dataclass(frozen=True)
class Translation:
    sql: str
    is_ddl: bool


@lru_cache(maxsize=4096)
def translate(vendor_name: str, sql: str) -> Translation:
    return _Translator(VENDORS[vendor_name]).run(sql)


class _Translator:
    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor
        self._masked: list[str] = []

    def run(self, sql: str) -> Translation:
        text = " ".join(_QUOTED.sub(self._mask, sql).split())
        if unsupported := re.search(self._vendor.unsupported_syntax, text):
            raise UnsupportedSqlError(f"{self._vendor.name} has no '{unsupported[0][:40]}': {sql}")
        is_ddl = bool(_DDL.match(text))
        for pattern, replacement in self._vendor.statements:
            if found := re.fullmatch(pattern, text):
                return Translation(self._unmask(found.expand(replacement)), is_ddl)
        text = text.replace("SESSION.", "pg_temp.")
        return Translation(self._unmask(self._ddl(text)) if is_ddl else self._dml(text), is_ddl)

    def _mask(self, found: re.Match[str]) -> str:
        self._masked.append(found[1] or f'"{self._name(found[2] or found[3])}"')
        return f"§{len(self._masked) - 1}§"

    def _name(self, name: str) -> str:
        """Stores simple names in lowercase, so that tests can query the tables without quoting."""
        if self._vendor.folds_names and re.fullmatch(r"[A-Z\d_]+|[a-z\d_]+", name):
            name = name.swapcase()
        elif self._vendor.name == "teradata":
            name = name.lower()
        too_long = len(name.encode()) > _MAX_NAME_BYTES
        return f"long_{zlib.crc32(name.encode())}" if too_long else name

    def _unmask(self, text: str) -> str:
        return re.sub(r"§(\d+)§", lambda found: self._masked[int(found[1])], text)

    def _type(self, type_name: str) -> str:
        for pattern, replacement in self._vendor.types:
            if found := re.fullmatch(pattern, type_name):
                return found.expand(replacement)
        return type_name

    def _dml(self, text: str) -> str:
        for pattern, replacement in self._vendor.fragments:
            text = re.sub(pattern, replacement, text)
        text, overrides = re.subn(
            r"^SET IDENTITY_INSERT \S+ ON; | OVERRIDING SYSTEM VALUE", "", text
        )
        text, just_one = re.subn(r"^(UPDATE|DELETE) TOP \(1\)", r"\1", text)
        types: list[str] = []

        def mask_type(found: re.Match[str]) -> str:
            types.append(self._type(found[1]))
            return f" AS type_{len(types) - 1})"

        text = re.sub(r" AS ([A-Z][A-Z_2]+(?:\([\w, -]+\))?[\w ]*)\)", mask_type, text)
        text = re.sub(r"@P(\d+)", r"parameter_\1", text)
        tree = sqlglot.parse_one(self._unmask(text), read=self._vendor.sqlglot)
        sql = _with_plain_target(tree, bool(just_one)).sql("postgres")
        if overrides:
            sql = re.sub(r"\) (VALUES|SELECT) ", r") OVERRIDING SYSTEM VALUE \1 ", sql, count=1)
        sql = re.sub(r"\btype_(\d+)\)", lambda found: types[int(found[1])] + ")", sql)
        return re.sub(r"\bparameter_(\d+)", r"$\1", sql)

    def _ddl(self, text: str) -> str:
        if found := _CREATE_TABLE.fullmatch(text):
            return self._create_table(found["start"], found["table"], found["parts"])
        if found := re.fullmatch(rf"ALTER TABLE ({TABLE}) (.*)", text):
            return self._alter_table(found[1], found[2])
        if found := re.fullmatch(rf"(CREATE VIEW {TABLE} AS )(.*)", text):
            return found[1] + self._dml(found[2])
        return re.sub(rf"(?<=CREATE INDEX ){NAME}\.", "", text)

    def _create_table(self, start: str, table: str, parts: str) -> str:
        if self._vendor.name == "teradata" and "MULTISET" not in start:
            raise UnsupportedSqlError("the table is not declared MULTISET")
        columns = [self._column(table, part) for part in _split(parts)]
        definitions, comments = zip(*columns, strict=True)
        if start.startswith(("IF OBJECT_ID", "DECLARE")):
            unless = "IF NOT EXISTS" if start.startswith("IF") else ""
            return f"CREATE TEMPORARY TABLE {unless} {table} ({', '.join(definitions)})"
        # A global temporary table becomes a regular table, because only one session uses it.
        noted = () if "TEMPORARY" in start else comments
        return ";".join([f"CREATE TABLE {table} ({', '.join(definitions)})", *noted])

    def _column(self, table: str, definition: str) -> tuple[str, str]:
        """Returns the column definition, and the comment from which the catalog reads its type."""
        found = _COLUMN.fullmatch(definition)
        if not found or found["name"] in ("PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "CONSTRAINT"):
            return definition, ""
        rest = re.sub(r"(?<!AS) IDENTITY", " GENERATED ALWAYS AS IDENTITY", found["rest"])
        kind = "bigint" if "IDENTITY" in rest else self._type(found["type"])
        return (
            f"{found['name']} {kind}{rest.removesuffix(' WITH VALUES')}",
            f"COMMENT ON COLUMN {table}.{found['name']} IS '{found['type']}'",
        )

    def _alter_table(self, table: str, clause: str) -> str:
        alter = f"ALTER TABLE {table} "
        change = re.fullmatch(
            rf"(?P<verb>ADD COLUMN |ADD |ALTER COLUMN |MODIFY \()(?!PRIMARY|UNIQUE|CONSTRAINT)"
            rf"(?P<name>{NAME}) (?:SET DATA TYPE )?(?P<to>(?!DROP|RESTART).*)",
            clause.removesuffix(")") if clause.startswith("MODIFY") else clause,
        )
        if not change:
            return alter + clause
        name, to = change["name"], change["to"]
        type_name = re.sub(r" ?(NOT )?NULL$", "", to)
        definition, comment = self._column(table, f"{name} {to}")
        steps = []
        if change["verb"].startswith("ADD"):
            if self._vendor.name != "teradata" or "DEFAULT" in to:
                return f"{alter} ADD {definition}; {comment}"
            # In Teradata, ADD also alters an existing column.
            steps += [f"{alter} ADD IF NOT EXISTS {definition}"] if type_name else []
        if type_name:
            steps += [f"{alter} ALTER {name} TYPE {self._type(type_name)}", comment]
        if to.endswith("NULL"):
            steps.append(f"{alter} ALTER {name} {'SET' if 'NOT NULL' in to else 'DROP'} NOT NULL")
        return ";".join(steps)


def _split(parts: str) -> list[str]:
    """Splits `parts` at the commas outside parentheses."""
    found, depth = [""], 0
    for piece in re.split(r"([(),])", parts):
        depth += {"(": 1, ")": -1}.get(piece, 0)
        if piece == "," and depth == 0:
            found.append("")
        else:
            found[-1] += piece
    return [part.strip() for part in found]


def _with_plain_target(tree: exp.Expr, just_one: bool) -> exp.Expr:
    """`UPDATE t ... FROM a t, b s` and `DELETE t FROM a t, b s` name their table by its alias."""
    if isinstance(tree, exp.Update) and tree.args.get("from_"):
        table, slot = tree.args["from_"].this, "from_"
    elif isinstance(tree, exp.Delete) and tree.args.get("tables"):
        table, slot = tree.this, "using"
        tree.set("tables", None)
    else:
        return tree
    others = [join.this for join in table.args.get("joins") or []]
    table.set("joins", None)
    tree.set("this", table)
    tree.set(slot, exp.From(this=others[0]) if others and slot == "from_" else others or None)
    if just_one:
        first = exp.select("t.ctid").from_(table.copy()).where(tree.args["where"].this).limit(1)
        tree.set("where", exp.Where(this=exp.column("ctid", "t").isin(query=first)))
    return tree
