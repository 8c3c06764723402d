"""tailrace neither exhausts a target's lock table nor lets its DDL block the target's readers."""

from contextlib import closing

import pytest

from harness.clients.mysql import run_in_session
from support.copy_helpers import expect_query_rows
from support.mysql_helpers import ONE_TABLE, create_synced_pair, only_on

TABLE_COUNT = 50
MAX_LOCKS = 150  # max_locks_per_transaction times max_connections.
# The state is updated just before each commit, when the transaction holds all of its locks.
RECORD_LOCKS = """create table lock_counts (locks bigint, tables bigint);
    create function record_locks() returns trigger language plpgsql as $$ begin
      insert into lock_counts select count(distinct (relation, classid, objid)),
        count(distinct relation) filter (where relation::regclass::text ~ '^t[0-9]+$')
      from pg_locks where pid = pg_backend_pid() and coalesce(relation, objid) >= 16384;
      return new; end $$;
    create trigger record_locks before update on _tailrace_pipelines
      for each row execute function record_locks();
    alter table _tailrace_pipelines enable always trigger record_locks"""


def format_for_tables(template, separator=";"):
    return separator.join(template.format(index) for index in range(TABLE_COUNT))


def test_backlog_over_many_tables_fits_in_the_lock_table(tailrace, source, start_server):
    settings = "max_locks_per_transaction=10", "max_connections=15", "max_prepared_transactions=0"
    target = start_server(*settings).database()
    create = "create table t{0} (id int primary key, v text); insert into t{0} values (1), (2)"
    source.sql(format_for_tables(create))
    tailrace.sync_once(source, target)
    target.sql(RECORD_LOCKS)
    changes = format_for_tables("""update t{0} set v = concat(v, 'x');
        delete from t{0} where id = 2; insert into t{0} values (2)""")
    # A cycle ends at a quarter of MAX_LOCKS tables, but never inside a source transaction.
    for script, max_tables in (changes, MAX_LOCKS // 4), (f"begin; {changes}; commit", TABLE_COUNT):
        source.sql(script)
        tailrace.sync_once(source, target)
        source.assert_same_rows(target, format_for_tables("table t{0}", " union all "))
        # With a staging table for each table there would be 300 locks. A few are on the state.
        query = f"select max(locks) <= {MAX_LOCKS + 10}, max(tables) <= {max_tables}"
        expect_query_rows(target, f"{query} from lock_counts", "t|t")


def test_retry_logs_server_hint(tailrace, source, postgres_target):
    source.sql("create table t (id int primary key)")
    tailrace.sync_once(source, postgres_target)
    postgres_target.sql("""create sequence attempts;
        create function fail_once() returns trigger language plpgsql as $$ begin
          if nextval('attempts') = 1 then raise out_of_memory using hint = 'Raise a limit.'; end if;
          return new; end $$;
        create trigger fail_once before insert on t for each row execute function fail_once();
        alter table t enable replica trigger fail_once""")
    source.sql("insert into t values (1)")
    tailrace.sync_once(source, postgres_target).assert_output_contains("Raise a limit.", "retrying")
    expect_query_rows(postgres_target, "table t", "1")


@pytest.mark.parametrize(
    ("ddl", "query"),
    [
        ("alter table b add n int default 7", "select * from b"),
        ("alter table b rename to c", "select * from c"),
        ("alter table a add n int default 7; alter table b add n int", "select * from a, b"),
    ],
    ids=["add column", "rename", "two tables"],
)
def test_postgres_readers_do_not_queue_behind_ddl(tailrace, source, postgres_target, ddl, query):
    source.sql(
        "create table a (id int primary key); create table b (id int primary key);"
        "insert into a values (1); insert into b values (1)"
    )
    tailrace.sync_once(source, postgres_target)
    source.sql(ddl)
    with postgres_target.connect() as reader:
        reader.execute("begin; table b")
        run = tailrace.start_sync(source, postgres_target, "--once")
        run.wait_for_output("lock timeout")
        run.assert_output_contains(f"blocked by process {reader.info.backend_pid}")
        expect_query_rows(postgres_target, "select a.id, b.id from a, b", "1|1")
    run.wait()
    source.assert_same_rows(postgres_target, query)


@pytest.mark.each_engine
@only_on("mariadb", "mysql8")
def test_mysql_readers_do_not_queue_behind_ddl(tailrace, mysql):
    source, target = create_synced_pair(tailrace, mysql, ONE_TABLE)
    source.sql("alter table t add n int; update t set n = 7")
    with closing(target.connect()) as reader:
        run_in_session(reader, "begin; select * from t")
        run = tailrace.start_sync(source, target, "--once")
        run.wait_for_output("lock timeout")
        expect_query_rows(target, "select id from t", "1")
    run.wait()
    expect_query_rows(target, "select id, n from t", "1|7")
