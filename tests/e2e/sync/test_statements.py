"""Each strategy and send mode sends its own statements to the target."""

import re
import signal

import pytest

from harness.cli_runner import SEND_MODES
from harness.clients.statement_log import LOG_EVERY_STATEMENT, record_statements
from harness.faults.tcp_proxy import TcpFaultProxy

WRITE = re.compile(
    r'(COPY|INSERT|UPDATE|DELETE|MERGE) (?:INTO |FROM )?(?:ONLY )?("public"\."t"|pg_temp\.)'
)


def count_executions_per_round_trip(link):
    """Returns the number of prepared DML executions in each round trip."""
    counts, on_rows = [0], {}
    for stream in (line.sent for line in link.connections):
        offset = int.from_bytes(stream[:4])  # The startup message has no type byte.
        while offset < len(stream):
            end = offset + 1 + int.from_bytes(stream[offset + 1 : offset + 5])
            kind, texts = chr(stream[offset]), bytes(stream[offset + 5 : end]).split(b"\0")
            if kind == "P":
                on_rows[texts[0]] = b"pg_class" not in texts[1]
            elif kind == "B":
                counts[-1] += on_rows[texts[1]]
            elif kind == "S":
                counts.append(0)
            offset = end
    return [count for count in counts if count]


@pytest.fixture
def server(start_server):
    return start_server(*LOG_EVERY_STATEMENT)


def parse_steps(statements):
    """Returns the operations on table `t` (lowercase if prepared) and its staging table loads."""
    steps = []
    for statement in statements:
        if not (write := WRITE.match(statement.sql)):
            continue
        verb, table = write.groups()
        if table != "pg_temp.":
            steps.append(verb.lower() if statement.prepared else verb)
        elif verb == "COPY":
            steps.append("stage")
    return " ".join(steps)


def parse_loads(statements):
    """Returns `COPY`, or the INSERT's row count, for each statement that carries values."""
    return [
        "COPY" if item.sql.startswith("COPY") else item.sql.count("($")
        for item in statements
        if WRITE.match(item.sql) and (item.prepared or item.sql.startswith("COPY"))
    ]


@pytest.mark.every_postgres
def test_each_strategy_sends_its_own_statements(tailrace, source, server, installation):
    # The steps with MERGE, those without it, and the rows written.
    paths = {
        "staged": ("stage DELETE INSERT COPY", "stage DELETE INSERT COPY", 4),
        "merge": ("stage MERGE COPY", "stage DELETE UPDATE COPY", 4),
        "grouped": (
            "stage MERGE stage MERGE stage DELETE COPY",
            "stage UPDATE stage UPDATE stage DELETE COPY",
            5,
        ),
        "ordered": ("update update update delete insert", "update update update delete insert", 5),
        "insert-delete": ("stage DELETE INSERT", "stage DELETE INSERT", 5),
        "insert-merge": ("stage MERGE INSERT", "stage DELETE INSERT", 5),
    }
    has_merge = installation.major >= 15
    target = server.database()
    source.sql("""
        create table t (id serial primary key, v int); alter table t replica identity full;
        insert into t (v) values (0), (0), (0)""")
    tailrace.sync_once(source, target)
    for strategy, (with_merge, without_merge, rows) in paths.items():
        source.sql("""
            begin;
            update t set v = v + 1 where id = 1; update t set v = v + 1 where id = 1;
            update t set v = v + 1 where id = 2;
            delete from t where id > 2; insert into t (v) values (0);
            commit""")
        with record_statements(server) as sent:
            run = tailrace.sync_once(source, target, f"--strategy={strategy}", "--json")
        assert parse_steps(sent) == (with_merge if has_merge else without_merge), strategy
        assert run.json()["run"]["tables"][0]["rows_written"] == rows, strategy
        text = "\n".join(item.sql for item in sent)
        assert ("pg_temp." in text) == (strategy != "ordered"), strategy
        assert ('ORDER BY "REPLICATE_IO_VERSION' in text) == ("insert-" in strategy), strategy
        emulates_merge = "MERGE" in with_merge and not has_merge
        assert ("equivalent of MERGE" in run.stderr) == emulates_merge, strategy
        source.assert_tables_equal(target)


@pytest.mark.every_postgres
def test_each_send_mode_uses_its_own_statement_form(tailrace, source, server):
    forms = {"bulk": ["COPY"] * 3, "multi-row": [4, 4, 2], "batch": [1] * 10, "single": [1] * 10}
    target = server.database()
    source.sql("create table t (id int primary key, v int)")
    source.sql("insert into t select generate_series(1, 10), 0")
    for mode in SEND_MODES:
        options = f"--send={mode}", "--batch-size=4", "--json"
        for writes, extra in (("", ["--recopy=t"]), ("update t set v = v + 1", [])):
            source.sql(writes)
            with record_statements(server) as sent:
                run = tailrace.sync_once(source, target, *options, *extra)
            assert parse_loads(sent) == forms[mode], (mode, writes)
            [summary] = run.json()["run"]["tables"]
            assert (summary["mode_planned"], summary["modes_used"]) == (mode, [mode])
            source.assert_tables_equal(target)


@pytest.mark.parametrize("strategy", ["merge", "ordered"])
def test_batch_shares_round_trip_and_single_statement_does_not(
    tailrace, source, postgres_target, strategy
):
    source.sql("create table t (id int primary key, v int)")
    source.sql("insert into t select generate_series(1, 10), 0")
    tailrace.sync_once(source, postgres_target)
    for options, round_trips, max_count in (
        (["--send=batch"], 1, 10),
        (["--send=batch", "--batch-size=4"], 3, 4),
        (["--send=single"], 10, 1),
    ):
        source.sql("update t set v = v + 1")
        with TcpFaultProxy(postgres_target, records=True) as link:
            tailrace.sync_once(source, link, f"--strategy={strategy}", *options)
        counts = count_executions_per_round_trip(link)
        assert (sum(counts), len(counts), max(counts)) == (10, round_trips, max_count), options
    source.assert_tables_equal(postgres_target)


def test_wide_table_stays_within_the_limit_on_parameters(tailrace, source, target):
    columns = ", ".join(f"c{n} int default {n}" for n in range(400))
    source.sql(f"""
        create table t (id int primary key, {columns});
        insert into t (id) select generate_series(1, 200)""")
    options = "--send=multi-row", "--batch-size=1000"
    tailrace.sync_once(source, target, *options)
    source.sql("update t set c399 = id")
    tailrace.sync_once(source, target, *options).assert_output_excludes("falling back")
    source.assert_same_rows(target, "select * from t")


def test_row_error_downgrades_send_mode_for_one_batch(tailrace, source, server):
    target = server.database()
    source.sql("create table t (id int primary key, v int)")
    target.sql("create table t (id int primary key, v int constraint sane check (v >= 0))")
    run = tailrace.start_sync(source, target, "--on-error=skip-row", "--json")
    run.wait_for_output("following")
    valid_rows_query = "select * from t where v >= 0"

    with record_statements(server) as sent:
        source.sql("insert into t select n, -(n = 40)::int from generate_series(1, 64) n")
        run.wait_for_same(source, target, valid_rows_query)
    assert parse_loads(sent)[:3] == ["COPY", 32, 32]
    assert parse_loads(sent)[3:] == [1] * len(parse_loads(sent)[3:])
    with record_statements(server) as sent:
        source.sql("insert into t select generate_series(101, 164), 0")
        run.wait_for_same(source, target, valid_rows_query)
    assert parse_loads(sent) == ["COPY"]

    run.send(signal.SIGINT)
    run.wait(3)
    fallbacks = re.findall(r"public\.t: falling back to send mode ([\w-]+).*sane", run.stderr)
    assert fallbacks == ["multi-row", "batch", "single"]
    [summary] = run.json()["run"]["tables"]
    assert (summary["mode_planned"], summary["modes_used"]) == ("bulk", list(SEND_MODES))
    assert (summary["rows_written"], summary["rows_rejected"]) == (127, 1)


def test_forced_send_mode_falls_back_but_never_upgrades(tailrace, source, server):
    target = server.database()
    source.sql("""
        create table t (id int primary key, v int);
        insert into t select n, -(n = 5)::int from generate_series(1, 8) n""")
    target.sql("create table t (id int primary key, v int check (v >= 0))")
    with record_statements(server) as sent:
        run = tailrace.sync_once(source, target, "--send=batch", "--on-error=skip-row", status=3)
    assert set(parse_loads(sent)) == {1}
    assert re.findall(r"falling back to send mode ([\w-]+)", run.stderr) == ["single"]
    source.assert_same_rows(target, "select * from t where v >= 0")
