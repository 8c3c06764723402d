"""A keyless table that exposes lost and duplicated changes, and gap recovery helpers."""

TABLE = "create table t (n int); alter table t replica identity full; insert into t values (1)"
ROWS = "select n from t"


def expect_gap_error_then_reload(tailrace, source, target, *expected_texts):
    before = target.sql(ROWS)
    source.sql("insert into t values (8)")
    tailrace.sync_once(source, target, status=1).assert_output_contains(
        "--recopy '*'", *expected_texts
    )
    assert target.sql(ROWS) == before
    tailrace.sync_once(source, target, "--recopy", "*")
    source.sql("insert into t values (9)")
    tailrace.sync_once(source, target)
    source.assert_same_rows(target, ROWS)
    assert len(source.slots()) == len(source.publications()) == 1


def reload_ahead_of_checkpoint(tailrace, source, target, table):
    """Simulates a stop between the commit of a reload and the next cycle."""
    [checkpoint] = target.sql("select checkpoint from _tailrace_pipelines")
    tailrace.sync_once(source, target, "--recopy", table)
    target.sql(f"update _tailrace_pipelines set checkpoint = $${checkpoint}$$")
