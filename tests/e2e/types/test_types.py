"""Each type's boundary values are replicated exactly, by initial load and by streaming."""

import pytest

from harness.samples.type_samples import COMMON, EXTENSIONS, OTHER
from harness.servers.postgres_installation import get_newest_installation, get_oldest_installation
from support.type_helpers import (
    create_tables,
    expect_exact_sync,
    expect_values,
    get_all_type_samples,
    get_column_name,
)


@pytest.mark.every_postgres
def test_common_types_replicate_exactly(tailrace, source, target):
    expect_exact_sync(tailrace, source, target, COMMON)


@pytest.mark.every_postgres
def test_all_builtin_types_replicate_exactly(tailrace, source, target, installation):
    expect_exact_sync(tailrace, source, target, get_all_type_samples(installation))


@pytest.fixture(params=["binary", "text"])
def samples(request, installation):
    """Returns samples of the types that are decoded in the parametrized format."""
    return COMMON if request.param == "binary" else get_all_type_samples(installation)


@pytest.mark.parametrize(
    "option", ["--send=multi-row", "--send=batch", "--send=single", "--strategy=ordered"]
)
def test_all_types_replicate_exactly_as_parameters(tailrace, source, target, samples, option):
    expect_exact_sync(tailrace, source, target, samples, option)


def test_all_types_bind_as_parameters_on_oldest_postgres(tailrace, servers, tmp_path):
    source, target = (
        servers.source(get_newest_installation()),
        servers.target("postgres", get_oldest_installation(), tmp_path),
    )
    options = "--send=batch", "--strategy=ordered"
    expect_exact_sync(
        tailrace, source, target, get_all_type_samples(get_oldest_installation()), *options
    )


def test_all_types_replicate_exactly_as_row_versions(tailrace, source, target, samples):
    options = "--strategy=insert-merge", "--fix-source"
    expect_exact_sync(tailrace, source, target, samples, *options)


def test_every_type_survives_a_reject_and_its_retry(tailrace, source, target, samples):
    def execute_for_both_tables(database, sql):
        database.sql(";".join(sql.format(table) for table in ("keyed", "keyless")))

    def reject_rows(*options):
        execute_for_both_tables(
            target, "update {0} set gate = 0; alter table {0} alter gate type smallint"
        )
        tailrace.sync_once(source, target, "--on-error=skip-row", *options, status=3)
        assert target.sql("select gate from keyed union select gate from keyless") in ([], ["0"])

    def retry_rejects():
        execute_for_both_tables(target, "alter table {} alter gate type int")
        tailrace.run("rejects", target.url, "--retry")
        expect_values(source, target, samples)
        source.assert_same_rows(
            target, "select n, gate from keyed union all select n, gate from keyless"
        )

    columns = ", ".join(map(get_column_name, samples))
    create_tables(source, samples)
    execute_for_both_tables(source, "alter table {} add gate int default 0")
    tailrace.sync_once(source, target)
    execute_for_both_tables(source, "update {} set gate = 99999")
    execute_for_both_tables(source, f"insert into {{0}} select n + 100, {columns}, gate from {{0}}")
    reject_rows()
    retry_rejects()

    # Rejects from the initial load must match the WAL row images of the same rows.
    reject_rows("--recopy=*")
    source.sql("update keyed set gate = 1 where n < 100; delete from keyless where n < 100")
    tailrace.sync_once(source, target, "--on-error=skip-row").assert_output_excludes(
        "target was missing"
    )
    retry_rejects()


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (get_oldest_installation, get_newest_installation),
        (get_newest_installation, get_oldest_installation),
    ],
    ids=["upgrade", "downgrade"],
)
def test_all_types_replicate_across_postgres_versions(tailrace, servers, tmp_path, older, newer):
    source, target = servers.source(older()), servers.target("postgres", newer(), tmp_path)
    expect_exact_sync(tailrace, source, target, get_all_type_samples(older()))


def test_extension_types_replicate_without_target_extension(tailrace, source, target):
    source.sql("create extension hstore; create extension citext; create extension ltree")
    expect_exact_sync(tailrace, source, target, EXTENSIONS)


def test_extension_types_are_kept_where_the_target_has_them(tailrace, source, postgres_target):
    for database in (source, postgres_target):
        database.sql("create extension hstore; create extension citext; create extension ltree")
    expect_exact_sync(tailrace, source, postgres_target, EXTENSIONS)
    types = ", ".join(f"pg_typeof({get_column_name(name)})" for name in EXTENSIONS)
    source.assert_same_rows(postgres_target, f"select {types} from keyed")


def test_created_postgres_columns_have_source_types(tailrace, source, postgres_target):
    create_tables(source, COMMON | OTHER)
    tailrace.sync_once(source, postgres_target)
    # The other types refer to source objects, and are mapped to text.
    source.assert_same_rows(
        postgres_target,
        """select attname, format_type(atttypid, atttypmod), attnotnull from pg_attribute
           where attrelid = 'keyed'::regclass and attname !~ '^c_(reg|aclitem)'""",
    )


@pytest.mark.parametrize("extra", [{}, {"text[]": ["{é,ÿ}"]}], ids=["binary", "text"])
def test_latin1_source_is_converted_to_utf8(tailrace, servers, installation, target, extra):
    source = servers.source(installation, "encoding LATIN1 locale 'C' template template0")
    samples = {"text": ["größe ÿ"], "character(2)": ["é"], "json": ['"é"'], "jsonb": ['{"ñ": 1}']}
    source.sql("""create table "café" ("clé" text primary key); insert into "café" values ('à')""")
    expect_exact_sync(tailrace, source, target, samples | extra)
    source.sql("""update "café" set "clé" = 'ü'""")
    tailrace.sync_once(source, target)
    assert target.sql('select "clé" from "café"') == ["ü"]
