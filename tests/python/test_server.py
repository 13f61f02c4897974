"""`almacl db serve`, through Python's own HTTP client."""

import base64
import hashlib
import http.client
import os
import random
import signal
import socket
import urllib.parse

import pytest

from servers import eventually, is_listening
from signing import resign


def begin(url, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)
    connection.request(
        method, path, body, {name.replace("_", "-"): value for name, value in headers.items()}
    )
    return connection.getresponse()


def fetch(url, path, *request, **headers):
    reply = begin(url, path, *request, **headers)
    return reply.status, reply.read()


def path_of(content):
    return f"/blobs/{hashlib.sha256(content).hexdigest()}.zst"


def store(tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / f"db{path_of(content)}").write_bytes(content)
    # The server keeps only files that have settled in memory.
    os.utime(tmp_path / f"db{path_of(content)}", (0, 0))
    return path_of(content), content


@pytest.mark.parametrize("size", [1000, 3_000_000, 40_000_000])
def test_ranges_and_tags(key, serve, tmp_path, size):
    (url, _), (path, content) = serve(), store(tmp_path, size)
    head = begin(url, path, "HEAD").headers
    assert (head["content-length"], head["accept-ranges"]) == (str(size), "bytes")
    assert head["cache-control"] == "public, max-age=31536000, immutable"
    for asked, part in [
        ("5-", slice(5, None)),
        ("-7", slice(-7, None)),
        ("9-999999", slice(9, 10**6)),
    ]:
        assert fetch(url, path, range=f"bytes={asked}", if_range=head["etag"]) == (
            206,
            content[part],
        )
    assert begin(url, path, range="bytes=1-2").headers["content-range"] == f"bytes 1-2/{size}"
    assert fetch(url, path, range=f"bytes={size}-") == (416, b"")
    assert fetch(url, path, range="bytes=5-", if_range='"other"') == (200, content)
    assert fetch(url, path, range="bytes=9-1") == (200, content)
    assert fetch(url, path, if_none_match=f'"other", {head["etag"]}') == (304, b"")


def test_what_changes_on_disk_is_served_at_once(key, almacl, serve, tmp_path):
    (url, _), (path, content) = serve(), store(tmp_path, 100)
    before = begin(url, "/index.json").headers
    assert "no-cache" in before["cache-control"]
    assert fetch(url, "/index.json", if_none_match=before["etag"])[0] == 304
    assert fetch(url, path) == (200, content)
    (tmp_path / "mended").write_bytes(content[::-1])
    (tmp_path / "mended").rename(tmp_path / f"db{path}")
    assert fetch(url, path) == (200, content[::-1])
    almacl("db gc db --key secret --older-than 0s")
    after = (tmp_path / "db/index.json").read_bytes()
    assert fetch(url, "/index.json", if_none_match=before["etag"]) == (200, after)
    assert fetch(url, path)[0] == 404


def test_pipelined_requests_get_their_own_files(key, serve, tmp_path):
    (url, _), files = serve(), [store(tmp_path, size) for size in [5_000_000, 70_000, 9, 80_000]]
    with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port)) as connection:
        requests = [
            f"{method} {path} HTTP/1.1\r\nHost: db\r\n\r\n"
            for path, _ in files
            for method in ["HEAD", "GET"]
        ]
        connection.sendall("".join(requests).encode())
        replies = connection.makefile("rb")
        for _, content in files:
            for _ in ["HEAD", "GET"]:
                assert replies.readline().startswith(b"HTTP/1.1 200")
                http.client.parse_headers(replies)
            assert replies.read(len(content)) == content


def test_a_large_image_comes_over_tls(key, run, serve, tls, tmp_path):
    url, _ = serve("--tls-cert", tls / "tls.pem", "--tls-key", tls / "tls.key")
    path, content = store(tmp_path, 3_000_000)
    run("curl", "-sSf", "--cacert", tls / "tls.pem", "--range", "7-", "-o", "got", url + path[1:])
    assert (tmp_path / "got").read_bytes() == content[7:]


def test_nothing_but_the_database_is_served(key, serve, tmp_path):
    (tmp_path / "db/notes.html").write_text("private")
    url, _ = serve()
    for path in [
        "/notes.html",
        "/.lock",
        "/../secret",
        "/blobs/../../secret",
        "/blobs/..%2F..%2Fsecret",
        "//secret",
    ]:
        assert fetch(url, path)[0] == 404, path
    for method in ["PUT", "DELETE"]:
        assert fetch(url, "/index.json", method, b"")[0] == 403


def test_it_listens_on_loopback_unless_told_otherwise(almacl):
    assert "[default: 127.0.0.1:8420]" in almacl("db serve --help")


def test_health_and_metrics(key, serve, tmp_path):
    (url, _), (path, _) = serve(), store(tmp_path, 1234)
    assert [fetch(url, each)[0] for each in ["/healthz", path, path, path_of(b"")]] == [
        200,
        200,
        200,
        404,
    ]
    lines = fetch(url, "/metrics")[1].decode().splitlines()
    for line in [
        'almacl_db_requests_total{kind="blob",status="200"} 2',
        'almacl_db_requests_total{kind="blob",status="404"} 1',
        "almacl_db_served_bytes_total 2468",
        "almacl_db_index_sequence 2",
    ]:
        assert line in lines
    index = tmp_path / "db/index.json"
    index.write_bytes(resign(index.read_bytes(), tmp_path / "secret", expires=1))
    assert fetch(url, "/healthz") == (503, b"the index has expired\n")


def test_tokens_guard_everything_but_the_health_check(key, almacl, serve, tmp_path):
    (tmp_path / "readers").write_text("\ufeff# Customers\r\n\r\none\r\n two # paid up\r\n")
    (tmp_path / "publishers").write_text("three")
    (url, _), (path, _) = (
        serve("--tokens", "readers", "--publish-tokens", "publishers"),
        store(tmp_path, 9),
    )
    browser = "Basic " + base64.b64encode(b"anyone:one").decode()
    for each in [path, "/index.json", "/", "/metrics"]:
        tries = [
            "",
            "Bearer ",
            "Bearer on",
            "Bearer paid",
            "Bearer one",
            "bearer two",
            "Bearer three",
            browser,
        ]
        assert [fetch(url, each, authorization=token)[0] for token in tries] == [401] * 4 + [
            200
        ] * 4
    assert fetch(url, "/healthz")[0] == 200
    assert begin(url, path, authorization=browser).headers["cache-control"].startswith("private")
    assert fetch(url, path, "DELETE", authorization="Bearer one")[0] == 403
    assert "401" in almacl("kernels", fails=True, ALMACL_DB=url, ALMACL_DB_KEY=key)
    assert "pocl.add.i32" in almacl(
        "kernels", ALMACL_DB=url, ALMACL_DB_KEY=key, ALMACL_DB_TOKEN="two"
    )
    (tmp_path / "nobody").write_text("# All have left.\n")
    assert "it has no token" in almacl(
        "db serve db --tokens nobody --listen 127.0.0.1:0", fails=True
    )


def test_a_token_alone_can_forge_nothing(key, almacl, serve, tmp_path):
    (tmp_path / "publishers").write_text("three")
    url, _ = serve("--publish-tokens", "publishers")
    old = (tmp_path / "db/index.json").read_bytes()
    almacl("db refresh db --key secret")
    almacl("db init other --key other_key")
    current, foreign = ((tmp_path / name / "index.json").read_bytes() for name in ["db", "other"])
    for path, body, status, words in [
        ("/index.json", old, 400, b"older"),
        ("/index.json", foreign, 400, b"expected a signature"),
        (path_of(b"this"), b"that", 400, b"expected SHA-256"),
        ("/blobs/../outside", b"", 404, b""),
        ("/index.html", b"", 404, b""),
    ]:
        reply = fetch(url, path, "PUT", body, authorization="Bearer three")
        assert reply[0] == status and words in reply[1]
    assert (tmp_path / "db/index.json").read_bytes() == current
    assert fetch(url, path_of(b"this"))[0] == 404


def test_a_shutdown_finishes_the_transfers_under_way(key, serve, tmp_path):
    (url, process), (path, content) = serve(), store(tmp_path, 40_000_000)
    reply = begin(url, path)
    process.send_signal(signal.SIGTERM)
    eventually("the port to close", lambda: not is_listening(urllib.parse.urlsplit(url).port))
    assert process.poll() is None
    assert reply.read() == content
    assert process.wait() == 0
