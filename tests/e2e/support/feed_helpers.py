"""Builders for the events of each CDC tool, and a feed file to write them to."""

import json


def make_maxwell(kind, data, old=None, table="t", key=("id",), database="shop", **extra_fields):
    event = {"database": database, "table": table, "type": kind, "data": data, **extra_fields}
    if old is not None:
        event["old"] = old
    if key:
        event["primary_key_columns"] = list(key)
    return event


def make_maxwell_insert(table="t", key=("id",), **row):
    return make_maxwell("insert", row, table=table, key=key)


def make_debezium(op, before=None, after=None, table="t", **source):
    source_fields = {"connector": "postgresql", "db": "shop", "schema": "public", "table": table}
    return {"before": before, "after": after, "source": {**source_fields, **source}, "op": op}


def add_schema(payload, **types):
    """Wraps `payload` in a schema; `types` maps columns to Connect type names or full fields."""
    fields = [
        {"field": name, **(kind if isinstance(kind, dict) else {"type": kind})}
        for name, kind in types.items()
    ]
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]}
    return {"schema": schema, "payload": payload}


def make_maxwell_ddl_event(kind, sql, table="t", **extra_fields):
    return {"database": "shop", "table": table, "type": kind, "sql": sql, **extra_fields}


def make_canal(kind, rows, types, old=None, key=("id",)):
    return {
        "database": "shop",
        "table": "t",
        "type": kind,
        "isDdl": kind == "TRUNCATE",
        "data": rows,
        "old": old,
        "mysqlType": types,
        "pkNames": list(key),
    }


def make_wal2json(action, columns=None, identity=None):
    """Returns a wal2json version 2 event whose columns are all integers."""
    event = {"action": action, "schema": "public", "table": "t"}
    for name, row in ("columns", columns), ("identity", identity):
        if row:
            event[name] = [{"name": k, "type": "integer", "value": v} for k, v in row.items()]
    return event


def to_json_lines(*events):
    return "".join(
        (event if isinstance(event, str) else json.dumps(event)) + "\n" for event in events
    )


class Feed:
    def __init__(self, tailrace, target, name="changes.jsonl"):
        self.tailrace, self.target = tailrace, target
        self.path = tailrace.directory / name
        self.path.touch()

    def add(self, *events):
        with self.path.open("a") as file:
            file.write(to_json_lines(*events))

    def sync(self, *options, status=0, env=None):
        arguments = "sync", self.path, self.target.url, "--once", *options
        return self.tailrace.run(*arguments, status=status, env=env)

    def apply(self, *events, options=(), status=0):
        self.add(*events)
        return self.sync(*options, status=status)

    def start_sync(self, *options):
        return self.tailrace.start("sync", self.path, self.target.url, *options)

    def list_rows(self, query="select * from t"):
        return sorted(self.target.sql(query))

    def list_rejects(self):
        return self.tailrace.run("rejects", self.target.url, "--json").json()["rejects"]
