"""Runs the C++ object store tests and scenarios against each store."""

import subprocess
import threading
import time

import pytest

from harness.cli_runner import find_binary
from harness.clients.database import HOST
from harness.clients.object_stores import FaultProxy
from harness.faults.http_proxy import Response
from harness.processes import decode, make_child_environment
from harness.servers.object_store_emulators import ACCOUNT, SECRET, Azurite

pytestmark = pytest.mark.each_engine

DRIVER = find_binary().with_name("tailrace_store_tests")


def run_store_tests(tests, url, environment):
    process = subprocess.run(
        [DRIVER, f"--gtest_filter={tests}", "--gtest_brief=1"],
        env=make_child_environment({**environment, "TAILRACE_TEST_STORE": url}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=120,
    )
    output = decode(process.stdout)
    assert process.returncode == 0, output
    assert "[  PASSED  ] 0 " not in output
    assert SECRET not in output and "hush" not in output
    return output


def run_scenario(name, store, proxy=None, options="", **variables):
    return run_store_tests(
        f"Trial.{name}", store.url + options, (proxy or store).environment | variables
    )


@pytest.fixture
def proxy(create_cloud_store):
    """Yields a proxy that injects no faults until the test configures them."""
    with FaultProxy(create_cloud_store, rate=0) as proxy:
        yield proxy


def test_store_urls_are_parsed():
    run_store_tests("ParseLocation.*", "", {})


def test_store_conforms(store):
    run_store_tests("Store.*", store.url, store.environment)
    assert store.read("names/100% é漢😀/100% é漢😀2").decode() == "100% é漢😀"
    store.delete("list/ab")
    assert [name for name in store.names() if name.startswith(("/", "list/"))] == [
        "list/a/1",
        "list/a/b/2",
        "list/a/b/3",
    ]


def test_store_conforms_despite_faults(create_cloud_store):
    with FaultProxy(create_cloud_store, seed=1, rate=0.15) as proxy:
        run_store_tests("Store.*", create_cloud_store.url, proxy.environment)
    assert set(proxy.faults) == set(FaultProxy.FAULTS)


def test_object_larger_than_any_buffer_keeps_its_bytes(create_cloud_store):
    create_cloud_store.write("megabytes", b"9")
    assert "> done" in run_scenario("Large", create_cloud_store)


def test_listing_is_paginated_and_omits_placeholders(create_cloud_store, proxy):
    for name in ["0/", *map(str, range(1, 102))]:
        create_cloud_store.write(name, b"")
    assert "100 names" in run_scenario("List", create_cloud_store, proxy)
    assert len(proxy.requests) == 2


def test_upload_retries_are_bounded_and_leave_no_object(create_cloud_store, proxy):
    proxy.rate, proxy.kinds = 1, ("refused",)
    output = run_scenario("Upload", create_cloud_store, proxy, "?attempts=3")
    assert f"> transient: cannot write {create_cloud_store.url}a: " in output
    assert len(proxy.requests) == 3
    assert create_cloud_store.names() == []


def test_corruption_in_transit_is_detected(create_cloud_store, proxy):
    def corrupt_body(message):
        if len(message.body) > 100_000:
            corrupted = bytearray(message.body)
            corrupted[50_000] ^= 1
            message.body = bytes(corrupted)
        return message

    proxy.forward = lambda request: corrupt_body(proxy.forward_request(corrupt_body(request)))
    assert "> transient: cannot write" in run_scenario(
        "Upload", create_cloud_store, proxy, "?attempts=1"
    )
    assert create_cloud_store.names() == []
    assert "> done" in run_scenario("Upload", create_cloud_store)
    assert "> transient: cannot read" in run_scenario(
        "Get", create_cloud_store, proxy, "?attempts=1"
    )


def test_stalled_request_ends_on_timeout_or_stop(create_cloud_store, proxy):
    finished = threading.Event()
    proxy.forward = lambda _request: finished.wait(60) and None
    try:
        start_time = time.monotonic()
        assert "> stopped" in run_scenario("Stop", create_cloud_store, proxy)
        assert "> transient" in run_scenario(
            "Get", create_cloud_store, proxy, "?attempts=1&timeout=1"
        )
        assert time.monotonic() - start_time < 30
    finally:
        finished.set()


def test_store_that_ignores_conditions_is_rejected(create_cloud_store, proxy):
    def ignore_conditions(request):
        if request.headers.keys() & {"if-match", "if-none-match"}:
            return Response(201, WRITE_RESPONSE_HEADERS)
        request.path = request.path.replace("ifGenerationMatch", "ignored")
        return proxy.forward_request(request)

    create_cloud_store.write("a", b"old")
    proxy.forward = ignore_conditions
    assert "ignores the conditions of writes" in run_scenario("Swap", create_cloud_store, proxy)
    assert create_cloud_store.read("a") == b"old"


WRITE_RESPONSE_HEADERS = {
    "etag": '"1"',
    "last-modified": "Thu, 01 Jan 2026 00:00:00 GMT",
    "x-ms-request-server-encrypted": "true",
}


@pytest.mark.parametrize("action", ["Get", "Upload", "Move", "List"])
def test_missing_bucket_is_distinguished_from_missing_object(create_cloud_store, action):
    url = create_cloud_store.emulator.url("absent")
    output = run_store_tests(f"Trial.{action}", url, create_cloud_store.environment)
    assert "> fatal: cannot " in output and url in output
    assert "create absent, or correct its name" in output


def test_rejected_credentials_are_explained(create_cloud_store, proxy):
    # The GCS emulator does not authenticate requests.
    if create_cloud_store.url.startswith("gs:"):
        proxy.forward = lambda _request: Response(403, body=b"Access denied")
    invalid_credentials = {"AWS_SECRET_ACCESS_KEY": "hush", "AZURE_STORAGE_KEY": "hush"}
    output = run_scenario("Get", create_cloud_store, proxy, **invalid_credentials)
    assert f"> fatal: cannot read {create_cloud_store.url}a: " in output
    assert "HTTP 403" in output or "Access denied" in output
    assert "fix: set " in output
    assert len(proxy.requests) == 1


def test_url_endpoint_takes_precedence(create_cloud_store, proxy):
    path = f"/{ACCOUNT}" if create_cloud_store.url.startswith("abfss:") else ""
    options = f"?endpoint=http://{HOST}:{proxy.port}{path}"
    assert "> done" in run_scenario("Get", create_cloud_store, options=options)
    assert proxy.requests


def test_s3_finds_the_region_of_the_bucket(stores, tmp_path):
    assert "> done" in run_scenario(
        "Swap", stores.create_cloud_store("s3", tmp_path), AWS_REGION="us-west-2"
    )


def test_azure_accepts_token_or_connection_string(stores, tmp_path):
    store = stores.create_cloud_store("azure", tmp_path)
    endpoint = f"BlobEndpoint={store.environment['AZURE_STORAGE_SERVICE_ENDPOINT']}"
    token = Azurite.make_sas_token()
    for name, value in [
        ("SAS_TOKEN", token),
        ("CONNECTION_STRING", f"{endpoint};SharedAccessSignature={token}"),
        ("CONNECTION_STRING", f"AccountName={ACCOUNT};AccountKey={SECRET};{endpoint};"),
    ]:
        variables = {"AZURE_STORAGE_KEY": "", f"AZURE_STORAGE_{name}": value}
        assert "> done" in run_scenario("Swap", store, **variables)


def test_azure_lists_no_directories_of_a_hierarchical_namespace(stores, tmp_path):
    def mark_as_directory(request):
        reply = proxy.forward_request(request)
        mark = b"<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata>"
        body = reply.body.replace(b"/raw</Name>", b"/raw</Name>" + mark)
        return Response(reply.status, {"content-type": "application/xml"}, body)

    store = stores.create_cloud_store("azure", tmp_path)
    store.write("raw", b"")
    store.write("raw/a", b"")
    with FaultProxy(store, rate=0) as proxy:
        proxy.forward = mark_as_directory
        assert "1 names" in run_scenario("List", store, proxy)
