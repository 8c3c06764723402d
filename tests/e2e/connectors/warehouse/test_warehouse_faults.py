"""Kills, request failures and lost responses neither lose nor duplicate warehouse rows."""

import json
import re

import pytest

from harness.clients.warehouses import extract_statement
from harness.faults.failpoints import KILLED, make_failpoint_arguments
from harness.faults.http_proxy import Request, Response
from support.warehouse_helpers import (
    ROWS,
    create_tables,
    is_commit_request,
    list_staging_objects,
    only_on_warehouses,
    write_changes,
)


@pytest.fixture(autouse=True)
def _create_tables(source):
    create_tables(source)


def make_json_response(content, status=200, **headers):
    return Response(
        status, {"content-type": "application/json", **headers}, json.dumps(content).encode()
    )


def inject_faults(recording_proxy, predicate, *faults):
    """Applies one fault to each request that matches `predicate`. Returns the pending faults."""
    remaining = list(faults)
    recording_proxy.forward = lambda request: (
        remaining.pop(0) if remaining and predicate(request) else recording_proxy.forward_request
    )(request)
    return remaining


@pytest.mark.every_variant
@pytest.mark.further
def test_kill_at_any_point_is_recovered_and_cleaned_up(tailrace, source, warehouse):
    def kill_at(point):
        tailrace.sync_once(source, warehouse, **make_failpoint_arguments(point))

    for point in "after-register", "after-stage", "before-copy", "after-copy":
        kill_at(point)
    tailrace.sync_once(source, warehouse)
    points = ["after-stage:2", "before-cycle", "after-cycle", "before-acknowledge"]
    if warehouse.kind == "databricks_steps":
        points += ["before-step", "after-step", "after-step:2", "after-step:3"]
    for point in points:
        before = source.sql(ROWS)
        write_changes(source)
        kill_at(point)
        if "step" not in point:
            expected = before if point in points[:2] else source.sql(ROWS)
            assert sorted(warehouse.sql(ROWS)) == sorted(expected), point
        tailrace.sync_once(source, warehouse)
        source.assert_same_rows(warehouse, ROWS)
    write_changes(source)
    tailrace.sync_once(source, warehouse)
    assert list_staging_objects(warehouse) == []


def test_throttling_and_outages_are_retried(tailrace, source, warehouse, recording_proxy):
    tailrace.sync_once(source, warehouse)
    write_changes(source)
    remaining = inject_faults(
        recording_proxy,
        is_commit_request,
        lambda _: make_json_response({"message": "slow down"}, 429, **{"retry-after": "1"}),
        lambda _: make_json_response({"message": "unavailable"}, 503),
    )
    tailrace.sync_once(source, warehouse)
    assert remaining == []
    source.assert_same_rows(warehouse, ROWS)


@pytest.mark.each_engine
@pytest.mark.parametrize("request_kind", ["commit", "load"])
def test_lost_response_after_execution_is_recovered(
    tailrace, source, warehouse, recording_proxy, request_kind
):
    def is_load(request):
        sql = extract_statement(request)
        return sql.startswith("COPY") or "read_files" in sql or "upload_id" in request.path

    predicate = is_commit_request if request_kind == "commit" else is_load
    for command in ["sync", "--once"], ["copy", "--table=b=c"]:
        remaining = inject_faults(
            recording_proxy,
            predicate,
            lambda request: recording_proxy.forward_request(request) and None,
        )
        tailrace.run(command[0], source.url, warehouse.url, command[1])
        assert remaining == []
    assert sorted(warehouse.sql("select n from c")) == sorted(source.sql("select n from b"))
    write_changes(source)
    remaining = inject_faults(
        recording_proxy,
        predicate,
        lambda request: recording_proxy.forward_request(request) and None,
    )
    tailrace.sync_once(source, warehouse)
    assert remaining == []
    source.assert_same_rows(warehouse, ROWS)


def test_expired_token_is_renewed(tailrace, source, warehouse, recording_proxy):
    oauth = {"DATABRICKS_TOKEN": "", "DATABRICKS_CLIENT_ID": "id", "DATABRICKS_CLIENT_SECRET": "s"}
    tailrace.sync_once(source, warehouse)
    write_changes(source)
    expired = make_json_response({"message": "expired"}, 401)
    if warehouse.kind == "snowflake":
        expired = make_json_response(
            {"success": False, "code": "390114", "message": "Token has expired."}
        )
    remaining = inject_faults(
        recording_proxy, is_commit_request, lambda _: recording_proxy.requests.clear() or expired
    )
    tailrace.sync_once(source, warehouse, env=oauth)
    assert remaining == []
    assert any("/token" in item.path or "login" in item.path for item in recording_proxy.requests)
    source.assert_same_rows(warehouse, ROWS)


def make_failed_job(warehouse, request, transient):
    if warehouse.kind == "snowflake":
        code = "000604" if transient else "100038"
        data = {"errorCode": code, "sqlState": "57014"}
        return make_json_response(
            {"success": False, "code": code, "message": "It broke.", "data": data}
        )
    if warehouse.kind == "bigquery":
        error = {"reason": "backendError" if transient else "invalidQuery", "message": "It broke."}
        status = {"state": "DONE", "errorResult": error}
        return make_json_response(json.loads(request.body) | {"status": status})
    error = {"error_code": "INTERNAL_ERROR" if transient else "BAD_REQUEST", "message": "It broke."}
    return make_json_response({"statement_id": "1", "status": {"state": "FAILED", "error": error}})


def test_failed_job_is_retried_or_reported(tailrace, source, warehouse, recording_proxy):
    def is_merge(request):
        return "MERGE INTO" in extract_statement(request)

    tailrace.sync_once(source, warehouse)
    write_changes(source)
    remaining = inject_faults(
        recording_proxy,
        is_merge,
        lambda request: make_failed_job(warehouse, request, transient=True),
    )
    tailrace.sync_once(source, warehouse)
    assert remaining == []
    source.assert_same_rows(warehouse, ROWS)

    write_changes(source)
    inject_faults(
        recording_proxy,
        is_merge,
        *[lambda request: make_failed_job(warehouse, request, transient=False)] * 99,
    )
    tailrace.sync_once(source, warehouse, status=1).assert_output_contains("It broke.")
    recording_proxy.forward = recording_proxy.forward_request
    tailrace.sync_once(source, warehouse)
    source.assert_same_rows(warehouse, ROWS)


@pytest.mark.each_engine
def test_incomplete_load_is_not_applied(tailrace, source, warehouse, recording_proxy):
    tailrace.sync_once(source, warehouse)
    write_changes(source)
    remaining = [1]

    def forward(request):
        reply, sql = recording_proxy.forward_request(request), extract_statement(request)
        if remaining and b"outputRows" in reply.body:
            reply.body = reply.body.replace(b'"outputRows": "', b'"outputRows": "1')
        elif remaining and (sql.startswith("COPY") or "read_files" in sql):
            body = json.loads(request.body)
            body["sqlText" if "sqlText" in body else "statement"] = "SELECT 0"
            headers = {k: v for k, v in request.headers.items() if k != "content-length"}
            path = request.path.replace("requestId=", "requestId=0")
            reply = recording_proxy.forward_request(
                Request("POST", path, headers, json.dumps(body).encode())
            )
        else:
            return reply
        remaining.clear()
        reply.headers.pop("content-length")
        return reply

    recording_proxy.forward = forward
    tailrace.sync_once(source, warehouse).assert_output_contains("so none was applied")
    source.assert_same_rows(warehouse, ROWS)


@only_on_warehouses("bigquery", "databricks", "databricks_steps")
def test_stale_statements_of_killed_process_are_fenced(
    tailrace, source, warehouse, recording_proxy
):
    """The killed process's staging tables are kept, so only fencing stops its statements."""
    tailrace.sync_once(source, warehouse)
    write_changes(source)
    recording_proxy.requests.clear()
    recording_proxy.forward = lambda item: (
        make_json_response({}) if item.method == "DELETE" else recording_proxy.forward_request(item)
    )
    tailrace.sync_once(source, warehouse, **make_failpoint_arguments("after-cycle"))
    late = [
        item for item in recording_proxy.requests if "_tailrace_state" in extract_statement(item)
    ]
    assert any("MERGE INTO" in extract_statement(item) for item in late)
    write_changes(source)
    tailrace.sync_once(source, warehouse)
    for request in late:
        # Resubmits it as a new job.
        request.body = request.body.replace(b'"tailrace_', b'"tailracE_')
        assert recording_proxy.forward_request(request).status == 200
    source.assert_same_rows(warehouse, ROWS)
    write_changes(source)
    recording_proxy.forward = recording_proxy.forward_request
    tailrace.sync_once(source, warehouse)
    source.assert_same_rows(warehouse, ROWS)
    assert list_staging_objects(warehouse) == []


@only_on_warehouses("bigquery", "databricks", "databricks_steps")
def test_delayed_commit_during_next_run_is_handled(tailrace, source, warehouse, recording_proxy):
    tailrace.sync_once(source, warehouse)
    write_changes(source)
    held = []
    run = tailrace.start_sync(source, warehouse, "--once")
    inject_faults(
        recording_proxy, is_commit_request, lambda request: held.append(request) or run.kill()
    )
    run.wait(KILLED)
    remaining = inject_faults(
        recording_proxy,
        is_commit_request,
        lambda request: (
            recording_proxy.forward_request(held[0]) and recording_proxy.forward_request(request)
        ),
    )
    tailrace.sync_once(source, warehouse).assert_output_contains("has only now taken effect")
    assert remaining == []
    source.assert_same_rows(warehouse, ROWS)


@only_on_warehouses("snowflake", "databricks_steps")
def test_running_pipeline_allows_verify_and_locks_out_second_process(tailrace, source, warehouse):
    run = tailrace.start_sync(source, warehouse, "--interval=100ms")
    run.wait_for_same(source, warehouse, ROWS)
    second = tailrace.start_sync(source, warehouse)
    write_changes(source)
    tailrace.run("verify", source.url, warehouse.url)
    write_changes(source)
    run.wait_for_same(source, warehouse, ROWS)
    second.wait(1)
    second.assert_output_contains("already running")
    # Waits for the last commit to end: a stop during a commit keeps its staging tables.
    tailrace.run("verify", source.url, warehouse.url)
    run.stop()
    assert list_staging_objects(warehouse) == []


@only_on_warehouses("bigquery")
@pytest.mark.parametrize("machine", ["same", "other"])
def test_copies_into_one_table_lose_no_rows(
    tailrace, source, warehouse, recording_proxy, machine, tmp_path
):
    source.sql("create table t as select generate_series(1, 20) as id")
    copy = "copy", source.url, warehouse.url, "--table=t", "--mode=append", "--batch-size=2"
    tailrace.run(*copy, "--where=t=id = 0")
    warehouse.port = warehouse.server.port
    other = "copy", source.url, warehouse.url, "--table=t", "--mode=append", "--where=t=id = 20"
    env = warehouse.environment | ({"TMPDIR": str(tmp_path)} if machine == "other" else {})
    remaining = inject_faults(
        recording_proxy,
        lambda request: request.method == "POST" and "uploadType" in request.path,
        *[recording_proxy.forward_request] * 8,
        lambda request: tailrace.run(*other, env=env) and recording_proxy.forward_request(request),
    )
    tailrace.run(*copy, "--where=t=id < 20", status=0 if machine == "same" else 1)
    assert remaining == []
    assert warehouse.sql("select count(*) from t") == ["20" if machine == "same" else "1"]
    assert list_staging_objects(warehouse) == []


@only_on_warehouses("bigquery", "databricks")
def test_delayed_commit_of_killed_copy_duplicates_no_rows(
    tailrace, source, warehouse, recording_proxy
):
    held = []
    run = tailrace.start("copy", source.url, warehouse.url)
    inject_faults(
        recording_proxy, is_commit_request, lambda request: held.append(request) or run.kill()
    )
    run.wait(KILLED)
    remaining = inject_faults(
        recording_proxy,
        is_commit_request,
        lambda request: (
            recording_proxy.forward_request(held[0]) and recording_proxy.forward_request(request)
        ),
    )
    tailrace.run("copy", source.url, warehouse.url)
    assert remaining == []
    source.assert_same_rows(warehouse, ROWS)
    assert list_staging_objects(warehouse) == []


@only_on_warehouses("bigquery")
def test_job_failure_after_commit_counts_as_committed(tailrace, source, warehouse, recording_proxy):
    remaining = inject_faults(
        recording_proxy,
        is_commit_request,
        lambda item: (
            recording_proxy.forward_request(item)
            and make_failed_job(warehouse, item, transient=True)
        ),
    )
    tailrace.run("copy", source.url, warehouse.url)
    assert remaining == []
    source.assert_same_rows(warehouse, ROWS)


@only_on_warehouses("databricks_steps")
def test_verify_finishes_a_commit_before_it_compares(tailrace, source, warehouse):
    tailrace.sync_once(source, warehouse)
    write_changes(source)
    tailrace.sync_once(source, warehouse, **make_failpoint_arguments("before-step"))
    tailrace.run("verify", source.url, warehouse.url, "--repair")
    source.assert_same_rows(warehouse, ROWS)


@only_on_warehouses("databricks_steps")
@pytest.mark.parametrize("recovery", ["repair", "recopy", "skip", "drop"])
def test_step_failure_after_commit_is_recoverable(
    tailrace, source, warehouse, recording_proxy, recovery
):
    def is_merge_into_a(request):
        return re.match(r"MERGE INTO \S+`a` ", extract_statement(request))

    tailrace.sync_once(source, warehouse)
    write_changes(source)
    inject_faults(
        recording_proxy,
        is_merge_into_a,
        *[lambda request: make_failed_job(warehouse, request, transient=False)] * 99,
    )
    tailrace.sync_once(source, warehouse, status=1).assert_output_contains(
        "public.a", "It broke.", "--recopy"
    )
    if recovery == "drop":
        tailrace.run("drop", source.url, warehouse.url, "--force").assert_output_contains(
            "is suspended"
        )
        assert source.slots() == []
        assert sorted(warehouse.tables()) == ["a", "b"]
        return
    if recovery == "skip":
        write_changes(source)
        tailrace.sync_once(source, warehouse, "--on-error=skip-table", status=3)
        source.assert_same_rows(warehouse, "select n from b")
        tailrace.run("status", warehouse.url).assert_output_contains("public.a is suspended")
    if recovery == "recopy":
        inject_faults(
            recording_proxy,
            is_merge_into_a,
            lambda request: make_failed_job(warehouse, request, transient=False),
        )
    else:
        recording_proxy.forward = recording_proxy.forward_request
    options = ["--recopy=a"] if recovery == "recopy" else []
    run = tailrace.sync_once(source, warehouse, *options)
    assert (": 0 rows copied" in run.output) == (recovery == "repair")
    write_changes(source)
    tailrace.sync_once(source, warehouse).assert_output_contains(": 0 rows copied")
    source.assert_same_rows(warehouse, ROWS)


@only_on_warehouses("databricks_steps")
def test_read_only_commands_report_an_unfinished_commit(
    tailrace, source, warehouse, recording_proxy
):
    tailrace.sync_once(source, warehouse)
    before = sorted(warehouse.sql(ROWS))
    write_changes(source)
    tailrace.sync_once(source, warehouse, **make_failpoint_arguments("before-step"))
    recording_proxy.requests.clear()
    for command in ["sync", "--dry-run"], ["verify"]:
        run = tailrace.run(command[0], source.url, warehouse.url, *command[1:], status=1)
        run.assert_output_contains("unfinished", "tailrace sync")
    assert {extract_statement(item).partition(" ")[0] for item in recording_proxy.requests} <= {
        "",
        "SELECT",
    }
    assert sorted(warehouse.sql(ROWS)) == before
    tailrace.sync_once(source, warehouse)
    tailrace.run("verify", source.url, warehouse.url)


@only_on_warehouses("databricks_steps")
def test_killed_replace_leaves_the_old_or_the_new_rows(tailrace, source, warehouse):
    copy = "copy", source.url, warehouse.url, "--mode=replace"
    tailrace.run(*copy)
    warehouse.sql("insert into a values (1, 0); insert into b values (null)")
    old_rows = warehouse.sql("select n from b")
    write_changes(source)
    tailrace.run(*copy, **make_failpoint_arguments("after-step"))
    source.assert_same_rows(warehouse, "select id, n from a")
    assert sorted(warehouse.sql("select n from b")) == sorted(old_rows)
    tailrace.run(*copy)
    source.assert_same_rows(warehouse, ROWS)
