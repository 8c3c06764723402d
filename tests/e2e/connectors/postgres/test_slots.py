"""`slots` lists a pipeline's source resources; `slots --drop` and `drop` release them."""

from harness.clients.database import list_sorted_tables

TABLE = "create table t (id int primary key); insert into t values (1)"


def list_slots(tailrace, source):
    return tailrace.run("slots", source.url, "--json").json()["slots"]


def test_slots_lists_only_tailrace_slots_with_retained_wal(tailrace, source, postgres_target):
    source.sql(TABLE)
    source.sql("select pg_create_logical_replication_slot('theirs', 'pgoutput')")
    assert list_slots(tailrace, source) == []
    run = tailrace.start_sync(source, postgres_target)
    run.wait_until(
        "an active slot",
        lambda: [item["state"] for item in list_slots(tailrace, source)] == ["active"],
    )
    run.wait_for_output("following")
    [slot] = list_slots(tailrace, source)
    tailrace.run("slots", source.url, "--drop", slot["name"], status=1).assert_output_contains(
        "stop"
    )
    tailrace.run("slots", source.url, "--drop", "theirs", status=1).assert_output_contains("theirs")
    assert (len(source.slots()), len(source.publications())) == (2, 1)
    run.stop()

    source.sql("insert into t select generate_series(2, 20000)")
    [slot] = list_slots(tailrace, source)
    assert (slot["database"], slot["state"]) == (source.name, "inactive")
    assert slot["retained_bytes"] > 1_000_000
    tailrace.run("slots", source.url).assert_output_contains(slot["name"], "inactive", "MiB")


def test_orphaned_slot_is_dropped_with_its_publication(
    tailrace, servers, installation, source, duckdb_target
):
    source.sql(TABLE)
    tailrace.sync_once(source, duckdb_target)
    [name] = source.slots()
    other_source = servers.source(installation)
    tailrace.run("slots", other_source.url, "--drop", name, status=1).assert_output_contains(
        source.name
    )
    run = tailrace.run("slots", source.url, "--drop", name, "--json")
    assert run.json() == {"dropped": {"slot": name}}
    assert source.slots() == source.publications() == []
    tailrace.run("drop", source.url, duckdb_target.url)
    assert list_sorted_tables(duckdb_target) == ["t"]


def test_drop_removes_one_pipeline_and_releases_its_tables(tailrace, source, target):
    source.sql(TABLE)
    tailrace.sync_once(source, target, "--name", "one")
    tailrace.sync_once(source, target, "--name", "two", "--table", "t=u")
    tailrace.run("drop", source.url, target.url, status=1).assert_output_contains(
        "--name", "one", "two"
    )
    run = tailrace.run("drop", source.url, target.url, "--name", "one", "--json")
    assert run.json() == {"dropped": {"pipeline": "one"}}
    assert len(source.slots()) == len(source.publications()) == 1

    source.sql("insert into t values (2)")
    tailrace.sync_once(source, target, "--name", "two")
    assert target.sql("select (select count(*) from t), (select count(*) from u)") == ["1|2"]
    tailrace.sync_once(source, target, status=1).assert_output_contains("--mode")
    tailrace.sync_once(source, target, "--mode", "replace")
    source.assert_same_rows(target, "select id from t")
