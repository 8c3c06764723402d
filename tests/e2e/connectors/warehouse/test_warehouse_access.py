"""Warehouse URLs, authentication, and unsupported options."""

import base64
import json
from urllib.parse import parse_qs

import pytest

from harness.clients.warehouses import TOKEN
from harness.faults.http_proxy import Response
from harness.processes import run_command
from harness.servers.temporary_http_server import ISOLATION
from support.warehouse_helpers import ROWS, create_tables, only_on_warehouses


@pytest.fixture(autouse=True)
def _create_tables(source):
    create_tables(source)


def decode_claims(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def list_logins(recording_proxy):
    return [
        json.loads(item.body)["data"]
        for item in recording_proxy.requests
        if "login-request" in item.path
    ]


@only_on_warehouses("snowflake")
def test_snowflake_accepts_key_pair_or_token(
    tailrace, source, warehouse, recording_proxy, tmp_path
):
    key = warehouse.server.key_file()
    locked = run_command(["openssl", "pkcs8", "-topk8", "-in", key, "-passout", "pass:sesame"])
    (tmp_path / "locked.p8").write_text(locked)
    (tmp_path / "token").write_text("from-a-file\n")
    passphrase = {"SNOWFLAKE_PRIVATE_KEY_PASSPHRASE": "sesame"}
    for options, env, authenticator, token in [
        ("", {}, "PROGRAMMATIC_ACCESS_TOKEN", TOKEN),
        ("&token_file=token&authenticator=oauth", {}, "OAUTH", "from-a-file"),
        (f"&private_key_file={key}", {}, "SNOWFLAKE_JWT", None),
        ("&private_key_file=locked.p8", passphrase, "SNOWFLAKE_JWT", None),
    ]:
        warehouse.options = options
        tailrace.sync_once(source, warehouse, env=env).assert_output_excludes(TOKEN, "sesame")
        login = list_logins(recording_proxy)[-1]
        assert login["AUTHENTICATOR"] == authenticator
        assert login["TOKEN"] == token or decode_claims(login["TOKEN"])["sub"] == "ACME.LOADER"
    source.assert_same_rows(warehouse, ROWS)
    assert not any("telemetry" in item.path for item in recording_proxy.requests)
    tailrace.sync_once(source, warehouse, status=1).assert_output_excludes("PRIVATE KEY")


@only_on_warehouses("snowflake")
def test_missing_driver_or_key_is_reported_with_the_fix(tailrace, source, warehouse):
    run = tailrace.sync_once(
        source, warehouse, env={"TAILRACE_SNOWFLAKE_DRIVER": "./no.so"}, status=1
    )
    run.assert_output_contains("pip install adbc-driver-snowflake")
    run = tailrace.sync_once(source, warehouse, env={"SNOWFLAKE_TOKEN": ""}, status=1)
    run.assert_output_contains("private_key_file=")
    warehouse.options = "&private_key_file=nowhere.p8"
    tailrace.sync_once(source, warehouse, status=1).assert_output_contains("nowhere.p8")


@only_on_warehouses("bigquery")
def test_bigquery_accepts_service_account_or_user_login(
    tailrace, source, warehouse, recording_proxy
):
    tailrace.sync_once(source, warehouse)
    assertion = parse_qs(recording_proxy.requests[0].body.decode())["assertion"][0]
    assert decode_claims(assertion)["iss"] == "loader@shop.example"
    assert {
        item.headers["authorization"] for item in recording_proxy.requests if item.path != "/token"
    } == {"Bearer t"}
    login = {"type": "authorized_user", "client_id": "i", "client_secret": "s"}
    login |= {
        "refresh_token": "fresh",
        "token_uri": f"http://127.0.0.1:{recording_proxy.port}/token",
    }
    (tailrace.directory / "login.json").write_text(json.dumps(login))
    recording_proxy.requests.clear()
    env = {"GOOGLE_APPLICATION_CREDENTIALS": "login.json"}
    tailrace.run("verify", source.url, warehouse.url, env=env)
    assert parse_qs(recording_proxy.requests[0].body.decode())["refresh_token"] == ["fresh"]


@only_on_warehouses("databricks")
def test_databricks_accepts_token_or_service_principal(
    tailrace, source, warehouse, recording_proxy
):
    tailrace.sync_once(source, warehouse)
    assert {item.headers["authorization"] for item in recording_proxy.requests} == {
        f"Bearer {TOKEN}"
    }
    tailrace.environment = ISOLATION
    tailrace.sync_once(source, warehouse, status=1).assert_output_contains("DATABRICKS_CLIENT_ID")
    recording_proxy.requests.clear()
    env = {"DATABRICKS_CLIENT_ID": "id", "DATABRICKS_CLIENT_SECRET": "sesame"}
    tailrace.sync_once(source, warehouse, env=env).assert_output_excludes("sesame")
    first = recording_proxy.requests[0]
    assert base64.b64decode(first.headers["authorization"].split()[1]) == b"id:sesame"
    assert parse_qs(first.body.decode())["scope"] == ["all-apis"]


@only_on_warehouses("snowflake", "bigquery", "databricks")
def test_invalid_credentials_fail_the_run(tailrace, source, warehouse, recording_proxy):
    rejection = {"success": False, "code": "390144", "message": "Not you."}
    reply = Response(
        200 if warehouse.kind == "snowflake" else 401, body=json.dumps(rejection).encode()
    )
    recording_proxy.forward = lambda request: (
        recording_proxy.forward_request(request) if request.path == "/token" else reply
    )
    run = tailrace.sync_once(source, warehouse, status=1)
    run.assert_output_contains("Not you.", "fix:")
    run.assert_output_excludes(TOKEN)
    assert source.slots() == []


def test_invalid_urls_are_usage_errors_without_secrets(tailrace, source):
    closed_endpoint = "endpoint=http://127.0.0.1:1"
    for url, expected_text in [
        (f"snowflake://acme/shop/sales?{closed_endpoint}", "USER@ACCOUNT/DATABASE/SCHEMA"),
        (f"snowflake://me:sesame@acme/shop/sales?{closed_endpoint}", "SNOWFLAKE_TOKEN"),
        (f"snowflake://me@acme/shop/sales?{closed_endpoint}&token=sesame", "token_file"),
        (f"bigquery://shop?{closed_endpoint}", "PROJECT/DATASET"),
        (f"bigquery://shop/sales?{closed_endpoint}&region=eu", "location"),
        (f"databricks://host/main/sales?{closed_endpoint}&warehouse=1", "volume"),
        (
            f"databricks://host/main/sales?{closed_endpoint}&warehouse=1&volume=a.b.c.d",
            "SCHEMA.NAME",
        ),
    ]:
        run = tailrace.run("sync", source.url, url, status=2, env=ISOLATION)
        run.assert_output_contains(expected_text)
        run.assert_output_excludes("sesame")


@only_on_warehouses("bigquery")
def test_interval_that_exceeds_load_quota_is_rejected(tailrace, source, warehouse):
    run = tailrace.run("sync", source.url, warehouse.url, "--interval=57s", status=2)
    run.assert_output_contains("1,500 loads", "--interval 58s")


def test_row_by_row_options_are_rejected_with_reason(tailrace, source, warehouse):
    for option in "--strategy=ordered", "--send=multi-row", "--send=batch", "--send=single":
        tailrace.sync_once(source, warehouse, option, status=1).assert_output_contains(
            "warehouse", "fix:"
        )
    tailrace.run("copy", warehouse.url, source.url, status=2).assert_output_contains(
        "only be the target"
    )
    assert source.slots() == []
