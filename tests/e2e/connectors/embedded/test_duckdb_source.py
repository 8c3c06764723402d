"""Reading a DuckDB file does not lock out its writers."""

from support.copy_helpers import SMALL_BATCHES, expect_query_rows, start_copy

ROW_COUNT = 6000


def test_writer_opens_the_file_during_a_copy(tailrace, duckdb_target, postgres_target):
    source = duckdb_target
    source.sql(f"""pragma disable_checkpoint_on_shutdown;
        create table t as select range as id, repeat('x', 1000) as v from range({ROW_COUNT})""")
    postgres_target.sql("create table t (id bigint primary key, v text)")
    with postgres_target.connect() as blocker:
        blocker.execute("begin; lock table t in share mode")
        run = start_copy(tailrace, source, postgres_target, SMALL_BATCHES)
        run.wait_until_blocked(postgres_target)
        with source.connect(0) as writer:
            writer.execute("delete from t")
    run.wait()
    expect_query_rows(postgres_target, "select count(*) from t", str(ROW_COUNT))


def test_backup_is_removed_and_can_be_declined(tailrace, duckdb_target, tmp_path):
    duckdb_target.sql("create table t as select 1 as id")
    temporary_directory = tmp_path / "backups"
    environment = {"TMPDIR": str(temporary_directory)}
    copy = ["copy", duckdb_target.url, "copy.sqlite", "--mode", "replace"]
    tailrace.run(*copy, env=environment, status=1).assert_output_contains(
        "TMPDIR", "blocking-reads"
    )
    tailrace.run(*copy, "--allow", "blocking-reads", env=environment)
    temporary_directory.mkdir()
    tailrace.run(*copy, env=environment)
    assert list(temporary_directory.iterdir()) == []
