"""A small object store on loopback, whose answers a test can replace.

It speaks enough of S3 for a client and a publisher, and checks no signature. The hosting tests use
real S3 servers for that.
"""

import contextlib
import hashlib
import http.server
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from pathlib import Path


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes

    @property
    def key_id(self) -> str | None:
        """The access key that signed the URL."""
        scope = self.query.get("X-Amz-Credential")
        return scope.split("/")[0] if scope else None

    @property
    def region(self) -> str:
        return self.query["X-Amz-Credential"].split("/")[2]


@dataclass
class Reply:
    status: int
    body: bytes | str = b""
    headers: dict[str, str] = field(default_factory=dict)


def s3_error(status: int, code: str, **headers: str) -> Reply:
    body = f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Message>No.</Message></Error>'
    return Reply(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


class ObjectStore(http.server.ThreadingHTTPServer):
    """Keeps objects as files in a folder. `intercept` may answer a request in its place."""

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.intercept: Callable[[Request], Reply | None] = lambda request: None

    def file_of(self, request: Request) -> Path:
        return self.folder / urllib.parse.unquote(request.path).lstrip("/")

    def answer(self, request: Request) -> Reply:
        file = self.file_of(request)
        content = file.read_bytes() if file.is_file() else None
        etag = None if content is None else f'"{hashlib.md5(content).hexdigest()}"'
        if request.method in ("GET", "HEAD"):
            if content is None or etag is None:
                return s3_error(404, "NoSuchKey")
            return Reply(200, content, {"ETag": etag})
        if request.method != "PUT":
            return s3_error(405, "MethodNotAllowed")
        if "If-Match" in request.headers and etag is None:
            return s3_error(404, "NoSuchKey")
        if request.headers.get("If-Match", etag) != etag:
            return s3_error(412, "PreconditionFailed")
        if "If-None-Match" in request.headers and etag is not None:
            return s3_error(412, "PreconditionFailed")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(request.body)
        return Reply(200)


class Handler(http.server.BaseHTTPRequestHandler):
    server: ObjectStore

    def handle_request(self) -> None:
        url = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(urllib.parse.parse_qsl(url.query))
        request = Request(self.command, url.path, query, self.headers, body)
        self.server.requests.append(request)
        reply = self.server.intercept(request) or self.server.answer(request)
        content = reply.body.encode() if isinstance(reply.body, str) else reply.body
        # A program may have exited without waiting for the answer.
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in (reply.headers | {"Content-Length": str(len(content))}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = handle_request

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[ObjectStore]:
    with ObjectStore(folder) as store:
        threading.Thread(target=store.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield store
        finally:
            store.shutdown()
