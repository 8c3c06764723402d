"""Temporary emulators of cloud object stores, on loopback.

Tests access them by plain HTTP, so that their observations are independent of tailrace's code.
"""

import hashlib
import hmac
import itertools
import json
import threading
from abc import abstractmethod
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from xml.etree import ElementTree

from harness.assertions import CheckFailedError
from harness.clients.database import HOST
from harness.faults.http_proxy import Proxy, Request, Response, send_request
from harness.servers.host_resources import get_environment_prefix
from harness.servers.temporary_http_server import TemporaryHttpServer

ACCOUNT = "tailrace"
SECRET = b64encode(b"the key of a temporary emulator").decode()


class Emulator(TemporaryHttpServer):
    """Base class of the object store emulators."""

    def __init__(self) -> None:
        self._buckets = (f"lake{number}" for number in itertools.count(1))
        super().__init__()

    @abstractmethod
    def url(self, bucket: str) -> str:
        """Returns the URL of `bucket` for tailrace's command line."""

    @abstractmethod
    def environment(self, port: int) -> dict[str, str]:
        """Returns the variables that give tailrace credentials and an endpoint at `port`."""

    @abstractmethod
    def keys(self, bucket: str) -> list[str]: ...

    def bucket(self) -> str:
        """Creates an empty bucket, and returns its name."""
        name = next(self._buckets)
        self._create(name)
        return name

    def read(self, bucket: str, key: str) -> bytes:
        return self._call("GET", f"/{bucket}/{key}")

    def write(self, bucket: str, key: str, content: bytes) -> None:
        self._call("PUT", f"/{bucket}/{key}", body=content)

    def delete(self, bucket: str, key: str) -> None:
        self._call("DELETE", f"/{bucket}/{key}")

    def reset(self) -> None:
        """Allows the emulator to discard all buckets created so far."""

    @abstractmethod
    def _create(self, bucket: str) -> None: ...

    def _authorize(self, request: Request) -> None:
        pass

    def _call(self, method: str, path: str, body: bytes = b"", **query: str) -> bytes:
        fields = urlencode(sorted(query.items()), quote_via=quote)
        request = Request(method, f"{quote(path)}?{fields}", body=body)
        self._authorize(request)
        response = send_request(self.port, request)
        if response.status >= 300:
            raise CheckFailedError(
                f"{method} {path}: HTTP {response.status} {response.body[:300]!r}"
            )
        return response.body


class Minio(Emulator):
    REGION = "eu-west-1"

    def url(self, bucket: str) -> str:
        return f"s3://{bucket}/"

    def environment(self, port: int) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{port}",
            "AWS_REGION": self.REGION,
            "AWS_ACCESS_KEY_ID": ACCOUNT,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": "",
        }

    def keys(self, bucket: str) -> list[str]:
        keys: list[str] = []
        while True:
            page = ElementTree.fromstring(
                self._call("GET", f"/{bucket}", marker=keys[-1] if keys else "")
            )
            keys += [key.text or "" for key in page.iterfind(".//{*}Key")]
            if page.findtext("{*}IsTruncated") != "true":
                return keys

    def _start(self) -> None:
        self._run(
            [
                "minio",
                "server",
                "--quiet",
                "--address",
                f"{HOST}:{self.port}",
                self._directory / "data",
            ],
            {
                "MINIO_ROOT_USER": ACCOUNT,
                "MINIO_ROOT_PASSWORD": SECRET,
                "MINIO_SITE_REGION": self.REGION,
                "MINIO_BROWSER": "off",
                "MINIO_CALLHOME_ENABLE": "off",
                "MINIO_UPDATE": "off",
            },
            health="/minio/health/cluster",
        )

    def _create(self, bucket: str) -> None:
        self._call("PUT", f"/{bucket}")

    def _authorize(self, request: Request) -> None:
        """Signs `request` with AWS Signature Version 4."""
        now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        scope = f"{now[:8]}/{self.REGION}/s3/aws4_request"
        payload = "UNSIGNED-PAYLOAD"
        headers = {"host": HOST, "x-amz-content-sha256": payload, "x-amz-date": now}
        lines = [f"{name}:{value}" for name, value in headers.items()]
        names = ";".join(headers)
        summary = "\n".join([request.method, *request.path.split("?"), *lines, "", names, payload])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(summary.encode()).hexdigest()}"
        signature = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), text]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        request.headers = headers | {
            "authorization": f"AWS4-HMAC-SHA256 Credential={ACCOUNT}/{scope}, "
            f"SignedHeaders={names}, Signature={signature.hex()}"
        }


class Azurite(Emulator):
    def url(self, bucket: str) -> str:
        return f"abfss://{bucket}@{ACCOUNT}.dfs.core.windows.net/"

    def environment(self, port: int) -> dict[str, str]:
        return {
            "AZURE_STORAGE_SERVICE_ENDPOINT": f"http://{HOST}:{port}/{ACCOUNT}",
            "AZURE_STORAGE_KEY": SECRET,
            "AZURE_STORAGE_CONNECTION_STRING": "",
        }

    def keys(self, bucket: str) -> list[str]:
        keys: list[str] = []
        marker = ""
        while True:
            page = ElementTree.fromstring(
                self._call("GET", f"/{bucket}", restype="container", comp="list", marker=marker)
            )
            keys += [name.text or "" for name in page.iterfind(".//Blob/Name")]
            if not (marker := page.findtext("NextMarker", "")):
                return keys

    @staticmethod
    def make_sas_token() -> str:
        """Returns a SAS token that grants all permissions on the account."""
        fields = {"sp": "rwdlc", "ss": "b", "srt": "sco", "se": "2999-01-01", "sv": "2019-12-12"}
        text = "{0}\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format(ACCOUNT, **fields)
        signature = hmac.digest(b64decode(SECRET), text.encode(), "sha256")
        return urlencode({**fields, "sig": b64encode(signature)})

    def _start(self) -> None:
        options = "--skipApiVersionCheck --disableTelemetry --inMemoryPersistence --silent"
        self._run(
            ["azurite-blob", "--blobHost", HOST, "--blobPort", str(self.port), *options.split()],
            {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{SECRET}"},
        )

    def _create(self, bucket: str) -> None:
        self._call("PUT", f"/{bucket}", restype="container")

    def _authorize(self, request: Request) -> None:
        request.path = f"/{ACCOUNT}{request.path}&{self.make_sas_token()}"
        request.headers = {"x-ms-blob-type": "BlockBlob"}


class GcsEmulator(Emulator):
    """gcp-storage-emulator, behind a proxy that adds the missing support for generations."""

    def url(self, bucket: str) -> str:
        return f"gs://{bucket}/"

    def environment(self, port: int) -> dict[str, str]:
        return {"STORAGE_EMULATOR_HOST": f"http://{HOST}:{port}"}

    def keys(self, bucket: str) -> list[str]:
        listing = json.loads(self._call("GET", f"/storage/v1/b/{bucket}/o"))
        return [item["name"] for item in listing.get("items", [])]

    def read(self, bucket: str, key: str) -> bytes:
        return self._call("GET", f"/storage/v1/b/{bucket}/o/{key}", alt="media")

    def write(self, bucket: str, key: str, content: bytes) -> None:
        # Uses a resumable upload, because the emulator's simpler uploads fail on an empty object.
        start = Request("POST", f"/upload/storage/v1/b/{bucket}/o?uploadType=resumable")
        start.headers, start.body = _JSON, json.dumps({"name": key}).encode()
        upload_url = urlsplit(send_request(self.port, start).headers["location"])
        self._call("PUT", upload_url.path, content, **dict(parse_qsl(upload_url.query)))

    def delete(self, bucket: str, key: str) -> None:
        self._call("DELETE", f"/storage/v1/b/{bucket}/o/{key}")

    def reset(self) -> None:
        # The emulator's write time is proportional to the total size of its objects.
        self._call("GET", "/wipe")

    def _start(self) -> None:
        options = f"start --host {HOST} --port {self.port} --in-memory --quiet"
        python = get_environment_prefix("STORES") / "bin/python"
        self._run([python, "-m", "gcp_storage_emulator", *options.split()], {})
        self._inner_port = self.port
        self._lock = threading.Lock()
        self.port = self.enter_context(Proxy(self._handle_request)).port

    def _create(self, bucket: str) -> None:
        settings = {"name": bucket, "softDeletePolicy": {"retentionDurationSeconds": "0"}}
        send_request(
            self.port, Request("POST", "/storage/v1/b", _JSON, json.dumps(settings).encode())
        )

    def _handle_request(self, request: Request) -> Response:
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        with self._lock:
            if expected_generation := query.get("ifGenerationMatch"):
                path = f"{url.path.removeprefix('/upload')}/{quote(query['name'], safe='')}"
                if expected_generation != self._get_generation(path):
                    return Response(412, body=b"Precondition Failed")
            response = send_request(self._inner_port, request)
            if query.get("alt") == "media" and response.status == 200:
                response.headers["x-goog-generation"] = self._get_generation(url.path)
            return response

    def _get_generation(self, path: str) -> str:
        response = send_request(self._inner_port, Request("GET", path))
        return json.loads(response.body)["generation"] if response.status == 200 else "0"


_JSON = {"content-type": "application/json"}

EMULATORS: dict[str, type[Emulator]] = {"s3": Minio, "gcs": GcsEmulator, "azure": Azurite}
