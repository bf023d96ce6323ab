"""S3's many errors, from a proxy that puts them in front of a real MinIO."""

import http.client
import os
import uuid
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from distsearch.runs.lease import Lease, latest_lease
from distsearch.runs.storage import Storage, StorageError
from tests.services import Minio, serving


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """The next PUT requests get the (status, code) pairs in `faults`."""
    faults = []

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command == "PUT" and faults:
                status, code = faults.pop(0)
                headers, body = [], f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            else:
                server = http.client.HTTPConnection(minio.environment["AWS_ENDPOINT_URL"].removeprefix("http://"))
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                status, headers, body = answer.status, answer.getheaders(), answer.read()
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | dict(headers) | {"Connection": "close"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_DELETE = do_POST = do_PUT

    with Minio(tmp_path_factory.mktemp("minio")) as minio, serving(Proxy) as address:
        yield SimpleNamespace(faults=faults, environment=minio.environment | {"AWS_ENDPOINT_URL": address})


@pytest.fixture
def storage(proxy, monkeypatch):
    for name, value in proxy.environment.items():
        monkeypatch.setenv(name, value)
    proxy.faults.clear()
    return Storage(f"s3://runs/{uuid.uuid4().hex}", patience=120)


@pytest.mark.parametrize(
    "fault",
    [
        *((400, code) for code in ("IncompleteBody", "BadDigest", "RequestTimeout", "ExpiredToken")),
        (403, "RequestTimeTooSkewed"),
        (409, "ConditionalRequestConflict"),
        (503, "SlowDown"),
    ],
    ids=lambda fault: fault[1],
)
def test_a_passing_error_is_waited_out_and_is_no_rival_driver(proxy, storage, fault):
    proxy.faults.append(fault)
    with Lease(storage) as lease:
        assert (latest_lease(storage)[1]["id"], storage.errors) == (lease.id, 1)


@pytest.mark.parametrize("fault", [(400, "InvalidArgument"), (403, "AccessDenied"), (501, "NotImplemented")])
def test_a_refusal_is_named_at_once(proxy, storage, fault):
    proxy.faults.append(fault)
    with pytest.raises(StorageError, match=f"cannot use .*{fault[1]}"), Lease(storage):
        pass


def test_only_one_of_two_creators_wins(storage):
    storage.write("x", b"first", create=True)
    with pytest.raises(FileExistsError):
        storage.write("x", b"second", create=True)
    assert storage.read("x") == b"first"


def test_credentials_that_one_lookup_missed_are_looked_for_again(storage, monkeypatch, tmp_path):
    keys = {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    for name in [
        name
        for name in os.environ
        if name.startswith("AWS_") and name not in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED")
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    late = Storage(storage.uri, patience=20)
    late.cancel.wait = lambda timeout: os.environ.update(keys)  # they appear during the first pause
    late.write("x", b"stored")
    assert (late.read("x"), late.errors) == (b"stored", 1)
